"""Train the recursive network on the teacher's actions, then fit its value head to the returns.

python examples/train_deep_supervision.py DATASET RUN [--quick]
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
policy = fit("deep-supervision", dataset, f"{arguments.run}/policy", epochs=epochs)
for step, accuracy in enumerate(evaluate(policy, dataset=dataset)["accuracy_by_supervision_step"], start=1):
    print(f"supervision step {step}: accuracy {accuracy:.1%}")

both = fit(
    "deep-supervision", dataset, f"{arguments.run}/value", init=policy, phase="value", epochs=epochs or 4
)
print("values along an episode", load_policy(both).values(dataset[0]["states"])[:10].round(2))
