"""Two ways to d3rlpy's CQL: its own `fit` on our buffer, and our `fit`, whose policy obeys masks.

python examples/train_d3rlpy.py DATASET RUN [--quick]
"""

import argparse

import d3rlpy

from rlkit_data import load_dataset
from rlkit_trainers import evaluate, fit, load_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("run", help="the folder to write")
parser.add_argument("--quick", action="store_true", help="train for a few updates")
arguments = parser.parse_args()
updates = 5 if arguments.quick else 2000

dataset = load_dataset(arguments.dataset)
episode = dataset[0]

buffer = dataset.to_d3rlpy(seed=0)
encoder = buffer.encoder_factory()
if buffer.dataset_info.action_space == d3rlpy.ActionSpace.DISCRETE:
    algo = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=encoder).create()
else:
    algo = d3rlpy.algos.CQLConfig(
        actor_encoder_factory=encoder,
        critic_encoder_factory=encoder,
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(),
    ).create()
algo.fit(
    buffer, n_steps=updates, n_steps_per_epoch=updates, logger_adapter=d3rlpy.logging.NoopAdapterFactory()
)
predicted = buffer.actions(algo.predict(buffer.observations(episode["states"])))

run = fit("d3rlpy:cql", dataset, arguments.run, epochs=1 if arguments.quick else None)
print(evaluate(run, dataset=dataset))  # On the episodes that training held out.

print("logged    ", episode["actions"][:20])
print("d3rlpy fit", predicted[:20])
print("our fit   ", load_policy(run).act(episode["states"], episode.get("action_masks"))[:20])
