"""Clone a teacher with plain torch, fed by a prefetching loader.

python examples/behavior_cloning.py teacher.rlkit
"""

import argparse
import time

import torch
from torch import nn

from rlkit_data import Dataset, RlkitError, load_dataset
from rlkit_data.progress import progress_bar
from rlkit_schemas import Discrete


def small_network(shape: tuple[int, ...], actions: int) -> nn.Module:
    """A CNN for [channels, height, width] states, and an MLP for anything else."""
    layers: list[nn.Module] = []
    if len(shape) == 3:
        layers += [nn.Conv2d(shape[0], 32, 3, padding=1), nn.ReLU()]
        layers += [nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(2)]
    layers += [nn.Flatten()] if shape else [nn.Unflatten(0, (-1, 1))]
    network = nn.Sequential(*layers, nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, actions))
    network(torch.zeros(1, *shape))  # Gives the lazy layer its size.
    return network


def network_for(dataset: Dataset) -> nn.Module:
    space, states = dataset.schema.action_space, dataset.schema.fields.get("states")
    if not isinstance(space, Discrete) or space.start != 0 or states is None:
        raise RlkitError(f"{dataset.url}: this example needs array states, and actions numbered from 0.")
    return small_network(states.shape, space.n)


def main(path: str, epochs: int) -> None:
    torch.manual_seed(0)
    dataset = load_dataset(path)
    network = network_for(dataset)
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)
    train, valid = (
        part.transitions(256, keep="all", fields=["states", "teacher_actions"], device="cpu")
        for part in dataset.split(0.9, 0.1, seed=0)
    )
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        with progress_bar(len(train), f"epoch {epoch}", " batches") as bar:
            for batch in train:
                logits, labels = network(batch["states"].float()), batch["teacher_actions"].long()
                loss = nn.functional.cross_entropy(logits, labels, ignore_index=-1)  # -1: hidden by the log
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                bar.update()
        with torch.no_grad():
            pairs = [
                (network(batch["states"].float()).argmax(1), batch["teacher_actions"]) for batch in valid
            ]
        chosen, labels = map(torch.cat, zip(*pairs, strict=True))
        chosen, labels = chosen[labels >= 0], labels[labels >= 0].long()
        accuracy, guessing = (chosen == labels).float().mean(), labels.bincount().max() / len(labels)
        print(
            f"epoch {epoch}: held-out accuracy {accuracy:.1%} (always the commonest action: {guessing:.1%}), "
            f"{time.perf_counter() - start:.1f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="train for one epoch")
    arguments = parser.parse_args()
    try:
        main(arguments.dataset, 1 if arguments.quick else arguments.epochs)
    except RlkitError as error:
        raise SystemExit(f"Error: {error}") from None
