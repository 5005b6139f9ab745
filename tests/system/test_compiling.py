import os
import resource
import shutil
import subprocess
import sys

import pytest

from tests.running import ROOT

USE_KERNELS = """
import rlkit_data.loader.loader, rlkit_trainers.charts.statistics.classical
import rlkit_trainers.charts.forest.balanced
import rlkit_trainers.charts.forest.full, rlkit_trainers.envs.bomberman
from rlkit_data import returns
print(returns.monte_carlo([1, 1], [0, 1], [0, 0], 0.5).tolist())
"""


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize("disk", ["read-only", "full"])
def test_kernels_run_where_they_cannot_be_saved(tmp_path, disk):
    for package in (ROOT / "rlkit_data", ROOT / "trainers" / "rlkit_trainers"):
        shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    if disk == "read-only":  # A file in a folder's place stops root too.
        for folder in {file.parent for file in tmp_path.rglob("*.py")} | {tmp_path}:
            (folder / "__pycache__").touch()
    home = str(tmp_path / "__pycache__")
    done = subprocess.run(
        [sys.executable, "-B", "-c", USE_KERNELS],
        cwd=tmp_path,
        env=os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""},
        preexec_fn=fill_the_disk if disk == "full" else None,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[1.5, 1.0]\n" and done.stderr.count("Set NUMBA_CACHE_DIR") == 1, done.stderr


def test_no_kernel_asks_numba_itself_for_a_cache():
    sources = [
        file for top in ("rlkit_data", "converters", "trainers") for file in (ROOT / top).rglob("*.py")
    ]
    assert not [file for file in sources if "cache=True" in file.read_text() and "numba" in file.read_text()]
