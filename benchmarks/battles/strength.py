"""Collect, train with the defaults, and play poke-env's players on a private server, which needs node.

NODE_PATH=... python -m benchmarks.battles.strength [--format gen9randomdoublesbattle]
"""

import argparse
import json
import tempfile
import time

from rlkit_trainers import collect, evaluate, fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="gen9randombattle")
    parser.add_argument("--episodes", type=int, default=4000, help="to collect, two from each battle")
    parser.add_argument("--battles", type=int, default=400, help="to judge by")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clone", action="store_true", help="also train and judge a policy that only clones")
    args = parser.parse_args()
    where = {"env": "showdown", "format": args.format, "seed": args.seed}
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        collect(f"{scratch}/data", opponent="self", episodes=args.episodes, **where)
        print(json.dumps({"minutes collecting": round((time.monotonic() - start) / 60, 1)}), flush=True)
        for name, settings in (
            {"default": {}} | ({"clone": {"advantage_weight": 0}} if args.clone else {})
        ).items():
            start = time.monotonic()
            run = fit("battle", f"{scratch}/data", f"{scratch}/{name}", seed=args.seed, **settings)
            result = {"run": name, "minutes training": round((time.monotonic() - start) / 60, 1)}
            print(json.dumps(result | evaluate(run, episodes=args.battles, **where)), flush=True)


if __name__ == "__main__":
    main()
