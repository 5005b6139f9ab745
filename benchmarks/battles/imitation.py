"""How often `train battle` predicts the choices in replays that it has not seen, beside trivial guesses.

    python -m benchmarks.battles.imitation FOLDER...

Each folder holds logs of one action space. Only their events are read, as a spectator would have them. The
battles are dealt into folds, and each fold is predicted by a run that learnt from the others.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.battles.replays import replays_in
from rlkit_converters.showdown import BattleRecord, Embedder, codec_of
from rlkit_converters.showdown.episodes import to_episodes
from rlkit_converters.showdown.parsing.protocol import SIDES
from rlkit_data import Dataset, DatasetWriter, load_dataset
from rlkit_trainers import fit
from rlkit_trainers.battle import analyze, load_battle_model


class AnyShownMove:
    """Picks a move that the state shows, at random and without a gimmick, or a switch if there is none.

    Hindsight shows only the moves that will be used, so on replays this is the guess to beat.
    """

    def __init__(self, dataset: Dataset) -> None:
        names, codec = dataset.schema.fields["states"].feature_names or (), codec_of(dataset.schema)
        self.rng, self.codec = np.random.default_rng(0), codec
        self.plain = np.array([option.verb == "move" and not option.gimmick for option in codec.options])
        self.columns = [
            [
                names.index(f"own.{slot}.move.{o.number if o.verb == 'move' else 1}.move_id")
                for o in codec.options
            ]
            for slot in range(1, codec.slots + 1)
        ]

    def probabilities(self, states: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        first, *second = (1.0 * ((states[:, columns] >= 0) & self.plain) for columns in self.columns)
        turns = (first[:, :, None] + second[0][:, None]).reshape(len(states), -1) if second else first
        return np.pad(turns, ((0, 0), (0, self.codec.size - turns.shape[1]))) + self.rng.random(
            action_masks.shape
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--folds", type=int, default=3)
    args, embedder = parser.parse_args(), Embedder()
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            with DatasetWriter(f"{scratch}/data") as writer:
                for number, lines in enumerate(replays_in(folder)):
                    for episode in to_episodes(BattleRecord.from_lines(lines), SIDES, embedder):
                        writer.add(episode, metadata={**episode.metadata, "fold": number % args.folds})
            dataset, hits = load_dataset(f"{scratch}/data"), Counter[str]()
            for fold in range(args.folds):
                run = fit("battle", dataset.filter(pl.col("fold") != fold), f"{scratch}/{fold}")
                unseen = dataset.filter(pl.col("fold") == fold)
                found = analyze(load_battle_model(run), unseen)["actions"]
                found["any_shown_move"] = analyze(AnyShownMove(dataset), unseen)["actions"]["top_1"]
                names = ("top_1", "commonest_top_1", "any_shown_move", "random_top_1")
                hits.update({name: found[name] * found["steps"] for name in names}, steps=found["steps"])
        steps = hits.pop("steps")
        print(folder, f"{steps:,} choices:", ", ".join(f"{name} {n / steps:.1%}" for name, n in hits.items()))


if __name__ == "__main__":
    main()
