"""Plan from a log of a tabular task, and compare the plan's exact value with the optimum.

rlkit-data collect --env FrozenLake-v1 --policy random --episodes 3000 -o lake.rlkit
python examples/plan_tabular.py lake.rlkit
"""

import argparse

import numpy as np

from rlkit_data import load_dataset
from rlkit_trainers.tabular import FiniteMDP, estimate_mdp, policy_evaluation, value_iteration

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", help="episodes of an environment with a table `P`, such as FrozenLake or Taxi")
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--quick", action="store_true", help="use the first 100 episodes")
arguments = parser.parse_args()
gamma = arguments.gamma

dataset = load_dataset(arguments.dataset)[: 100 if arguments.quick else None]
estimate = estimate_mdp(dataset, gamma)
truth = FiniteMDP.from_env(dataset[0].metadata["env"])

policy = np.zeros(len(truth.rewards), int)  # The estimate has only the states that were logged.
policy[estimate.states[:, 0]] = value_iteration(estimate.mdp, gamma).policy
print(f"logged pairs       {np.count_nonzero(estimate.counts)} of {truth.rewards.size}")
print(f"value of the plan  {truth.start @ policy_evaluation(truth, policy, gamma):.3f}")
print(f"the optimum        {truth.start @ value_iteration(truth, gamma).values:.3f}")
