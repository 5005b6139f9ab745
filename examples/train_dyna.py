"""Improve on a log by planning with a learnt model, and look ahead with that model when acting.

python examples/train_dyna.py DATASET RUN [--quick]
"""

import argparse

from rlkit_data import load_dataset
from rlkit_trainers import fit, load_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("run", help="the folder to write")
parser.add_argument("--quick", action="store_true", help="train for one epoch")
arguments = parser.parse_args()
epochs = 1 if arguments.quick else None

dataset = load_dataset(arguments.dataset)
run = fit("dyna", dataset, arguments.run, epochs=epochs)

episode = dataset[0]
print("logged     ", episode["actions"][:20])
for lookahead in (0, 1):
    policy = load_policy(run, lookahead=lookahead)
    print(f"lookahead {lookahead}", policy.act(episode["states"], episode.get("action_masks"))[:20])
