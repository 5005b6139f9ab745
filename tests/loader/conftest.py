import pytest

from rlkit_data.loader.cache import blocks
from tests.episodes import write
from tests.loader.oracle import random_episodes


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Tiny datasets get many blocks, as large ones have."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 8000)


@pytest.fixture(scope="session")
def episodes():
    return random_episodes(0, [1 + seed * 7 % 23 for seed in range(60)])


@pytest.fixture(scope="session")
def dataset(episodes, tmp_path_factory):
    return write(tmp_path_factory.mktemp("loader"), episodes, segment_bytes=100_000)


@pytest.fixture(params=["cached", "streaming"])
def mode(request, monkeypatch):
    """The options that put a loader in each mode."""
    if request.param == "cached":
        return {}
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "1")
    return {"shuffle_bytes": 5000}
