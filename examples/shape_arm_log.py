"""Relabel a log of the arm with shaped rewards. That adds a revision, and keeps the raw rewards.

rlkit-data collect --env arm-sparse --policy random -o reach.rlkit
python examples/shape_arm_log.py reach.rlkit
"""

import argparse

from rlkit_data import load_dataset
from rlkit_trainers.envs.arm import Shaping, shape_rewards

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("--energy", type=float, default=Shaping.energy, help="the cost of a squared action")
parser.add_argument("--quick", action="store_true", help="print only the first episode")
arguments = parser.parse_args()

revision = shape_rewards(arguments.dataset, Shaping(energy=arguments.energy))
print(f"revision {revision}\nraw return  shaped return  steps that the filter changed")
for episode in load_dataset(arguments.dataset)[: 1 if arguments.quick else 10]:
    changed = (episode["actions"] != episode.get("proposed_actions", episode["actions"])).any(axis=1)
    print(f"{episode['raw_rewards'].sum():10.2f} {episode['rewards'].sum():14.2f} {changed.sum():30}")
