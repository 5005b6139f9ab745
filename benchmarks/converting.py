"""Converting a teacher folder: size on disk, time and memory, and how fast the command starts.

python -m benchmarks.converting [--teacher FOLDER]
"""

import contextlib
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.loading.timing import files, memory
from benchmarks.loading.workloads import teacher_folder
from benchmarks.reporting import arguments, row, table
from rlkit_data import load_dataset
from rlkit_data.system.wording import size

COMMAND = Path(sys.executable).with_name("rlkit-data")
BARE_LOOP = """
import pathlib, pickle, sys
for path in sorted(pathlib.Path(sys.argv[1]).glob("*/*.pt")):
    with path.open("rb") as file:
        pickle.load(file)
"""


def main() -> None:
    options = arguments(__doc__).parse_args()
    teacher = teacher_folder(options.work, options.teacher).absolute()
    work = options.work / "converting"
    shutil.rmtree(work, ignore_errors=True)
    (work / "ten").mkdir(parents=True)
    for number in range(10):
        (work / f"ten/copy{number}").symlink_to(teacher)

    _, one_peak = run(COMMAND, "convert", teacher, "-o", work / "one.rlkit", "--time-limit", 400)
    bare, _ = run(sys.executable, "-c", BARE_LOOP, work / "ten")
    seconds, ten_peak = run(COMMAND, "convert", work / "ten", "-o", work / "ten.rlkit", "--time-limit", 400)
    dataset = load_dataset(work / "one.rlkit")
    assert len(load_dataset(work / "ten.rlkit")) == 10 * len(dataset)
    raw, stored = (
        sum(path.stat().st_size for path in files(folder)) for folder in (teacher, work / "one.rlkit")
    )

    table("what", "measured")
    row(
        "size on disk",
        f"{size(stored)}, {raw / stored:.0f} times smaller; {stored / dataset.num_steps:.0f} B a step",
    )
    row("converting ten copies", f"{seconds:.1f} s, {seconds / bare:.1f} times a bare pickle.load loop")
    row("peak memory of any process", f"{size(ten_peak)}, {ten_peak / one_peak:.2f} times that for one copy")
    for words in (["--help"], ["info", work / "one.rlkit"]):
        row(f"rlkit-data {words[0]}", f"{statistics.median(timed(COMMAND, *words) for _ in range(9)):.2f} s")


def timed(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def run(*command: object) -> tuple[float, int]:
    """Wall seconds, and the highest peak of resident memory among the process and its children."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, KeyError):  # It has just ended.
            peak = max(peak, *(memory("VmHWM", p.pid) for p in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    main()
