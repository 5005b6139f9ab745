"""Learn a model of the environment, and compare it with predicting that nothing changes.

python examples/train_world_model.py DATASET RUN [--quick]
"""

import argparse

from rlkit_data import load_dataset
from rlkit_trainers import evaluate, fit, load_world_model

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("run", help="the folder to write")
parser.add_argument("--quick", action="store_true", help="train for one epoch")
arguments = parser.parse_args()
epochs = 1 if arguments.quick else None

dataset = load_dataset(arguments.dataset)
run = fit("world-model", dataset, arguments.run, epochs=epochs)
report = evaluate(run, dataset=dataset)
for step, errors in enumerate(
    zip(report["rollout_errors"], report["rollout_copy_errors"], strict=True), start=1
):
    print("{} steps ahead: error {:.3g}, copying the state {:.3g}".format(step, *errors))

batch = next(iter(dataset.transitions(5)))
_, rewards = load_world_model(run).predict(batch["states"], batch["actions"])
print("predicted rewards", rewards.round(2), "logged", batch["rewards"].round(2))
print("pictures:", run.path / "predictions.png")
