import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from rlkit_converters.showdown import Embedder
from tests.running import ROOT


@pytest.fixture(scope="session")
def full() -> Embedder:
    return Embedder("full")


@pytest.fixture(scope="session")
def simulated(shared, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("simulated")
    with tarfile.open(shared / "battles" / "simulated.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "simulated"


@pytest.fixture(scope="session")
def simulator() -> None:
    probe = ["node", "-e", "require.resolve('pokemon-showdown')"]
    if not shutil.which("node") or subprocess.run(probe, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs node, with pokemon-showdown on NODE_PATH")
