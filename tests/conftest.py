import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.running import ROOT, SHARED

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("soak", settings.get_profile("seeded"), derandomize=False, print_blob=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """No test touches the user's own cache."""
    os.environ["RLKIT_DATA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("RLKIT_DATA_CACHE_SIZE", None)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder for one test."""
    monkeypatch.setenv("RLKIT_DATA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def archive(shared, tmp_path_factory):
    """archive("teacher") is the unpacked folder of that real Bomberman archive."""
    folder = tmp_path_factory.mktemp("archives")

    def unpack(name) -> Path:
        if not (folder / name).exists():
            with tarfile.open(shared / "bomberman" / f"{name}.tar.xz") as tar:
                tar.extractall(folder, filter="data")
        return folder / name

    return unpack


@pytest.fixture(scope="session")
def simulator() -> None:
    probe = ["node", "-e", "require.resolve('pokemon-showdown')"]
    if not shutil.which("node") or subprocess.run(probe, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs node, with pokemon-showdown on NODE_PATH")
