"""Convert, train with the defaults, and play a random legal player in the simulator, which needs node.

    NODE_PATH=... python -m benchmarks.battles.strength FOLDER...

Each folder holds server logs of one format.
"""

import argparse
import json
import tempfile
from pathlib import Path

from examples.play_battles import play
from rlkit_data import convert, load_dataset
from rlkit_trainers import evaluate, fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--battles", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            data, run = f"{scratch}/data", f"{scratch}/run"
            convert(folder, data, workers=1)
            dataset = load_dataset(data)
            fit("battle", dataset, run, seed=args.seed)
            report = evaluate(run, dataset=dataset)
            played = play(run, dataset[0].metadata["format"], args.battles, args.seed)
            print(
                json.dumps({"folder": str(folder), **played, **{k: report[k] for k in ("actions", "wins")}})
            )


if __name__ == "__main__":
    main()
