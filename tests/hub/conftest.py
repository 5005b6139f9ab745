import contextlib
import shutil
import time
import warnings
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from tests.episodes import make_episode, write
from tests.hub.stand_in import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in that the clients of this process and of its children talk to, with an empty cache."""
    with contextlib.closing(Hub()) as hub:
        for name, value in hub.variables(tmp_path / "hf").items():
            monkeypatch.setenv(name, value)
        for name, value in {  # The client has read its environment already.
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
            "HF_TOKEN_PATH": str(tmp_path / "hf" / "token"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(_http, "time", SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None}))
        warnings.filterwarnings(
            "ignore", category=DeprecationWarning, module="httpx"
        )  # The client's own use.
        yield hub


@pytest.fixture
def walks(tmp_path):
    return write(tmp_path / "walks", map(make_episode, range(3))).url


@pytest.fixture(scope="session")
def _twelve_segments(tmp_path_factory):
    return write(tmp_path_factory.mktemp("twelve"), map(make_episode, range(12)), segment_bytes=1).url


@pytest.fixture
def many(_twelve_segments, tmp_path):
    """Over 200 files."""
    return shutil.copytree(_twelve_segments, tmp_path / "many")
