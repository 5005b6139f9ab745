"""Clone a teacher, and ask the student what it would do.

python examples/train_bc.py DATASET RUN [--quick]
"""

import argparse

from rlkit_data import load_dataset
from rlkit_trainers import evaluate, fit, load_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("run", help="the folder to write")
parser.add_argument("--quick", action="store_true", help="train for one epoch")
arguments = parser.parse_args()
epochs = 1 if arguments.quick else None

dataset = load_dataset(arguments.dataset)
run = fit("bc", dataset, arguments.run, epochs=epochs)
print(evaluate(run, dataset=dataset))  # On the episodes that training held out.

episode = dataset[0]
print("teacher", episode["teacher_actions"][:20])
print("student", load_policy(run).act(episode["states"], episode.get("action_masks"))[:20])
