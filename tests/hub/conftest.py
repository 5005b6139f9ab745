import contextlib
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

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
        yield hub
