"""Time and memory of `rlkit-data convert` on one dump of many replays.

    python -m benchmarks.battles.dump FOLDER --replays 1000 100000

The dump repeats the events of the logs in FOLDER under new ids. Time is that of the whole command.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.battles.replays import replays_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replays", type=int, nargs="+", default=[1000, 10_000])
    args = parser.parse_args()
    logs = ["\n".join(lines) for lines in replays_in(args.folder)]
    for count in args.replays:
        with tempfile.TemporaryDirectory() as scratch:
            with gzip.open(f"{scratch}/dump.jsonl.gz", "wt", compresslevel=1, encoding="utf-8") as dump:
                for number, log in zip(range(count), cycle(logs)):
                    print(json.dumps({"id": f"replay-{number}", "rating": 1500, "log": log}), file=dump)
            command = [sys.executable, "-m", "rlkit_data", "convert", dump.name, "-o", f"{scratch}/data"]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
        if status:
            sys.exit("convert failed")
        rate, megabytes = 2 * count / (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024
        print(f"{count:,} replays: {rate:.0f} perspectives a CPU-second, peak {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
