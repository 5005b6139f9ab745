import tarfile
from pathlib import Path

import pytest

from rlkit_converters.showdown import Embedder


@pytest.fixture(scope="session")
def full() -> Embedder:
    return Embedder("full")


@pytest.fixture(scope="session")
def simulated(shared, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("simulated")
    with tarfile.open(shared / "battles" / "simulated.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "simulated"
