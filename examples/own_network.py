"""Clone a hand-written rule for CartPole with a network of your own, and export the result.

python examples/own_network.py FOLDER [--quick]
"""

import argparse
from pathlib import Path

import gymnasium
import torch
from torch import nn

from rlkit_data import DatasetWriter
from rlkit_trainers import evaluate, export_policy, fit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="where to write the log, the run and the policy")
parser.add_argument("--quick", action="store_true", help="train for a few updates")
arguments = parser.parse_args()
folder, updates = arguments.folder, 5 if arguments.quick else 300


def lean(states):
    return states[..., 2] + states[..., 3] > 0


def make_network(schema):
    (features,) = schema.fields["states"].shape
    return nn.Sequential(nn.Linear(features, 32), nn.Tanh(), nn.Linear(32, schema.action_space.n))


def on_metrics(row):
    print(f"after {row['updates']} updates, accuracy {row['validation']['accuracy']:.3f}")


with DatasetWriter(folder / "log.rlkit") as writer, gymnasium.make("CartPole-v1") as env:
    for seed in range(10):
        states = [env.reset(seed=seed)[0]]
        while not any((step := env.step(int(lean(states[-1]))))[2:4]):
            states.append(step[0])
        writer.add({"states": states, "actions": [int(lean(state)) for state in states]})

run = fit(
    "bc", folder / "log.rlkit", folder / "run", network=make_network, callbacks=[on_metrics], updates=updates
)
print("the rule", evaluate(lean, env="CartPole-v1", episodes=5)["mean_return"])
print("its clone", evaluate(run, env="CartPole-v1", episodes=5, network=make_network)["mean_return"])

export_policy(run, folder / "policy.pt2", network=make_network)
print(torch.export.load(folder / "policy.pt2").module()(torch.tensor([[0, 0, 0.1, 0], [0, 0, -0.1, 0]])))
