import pytest
import torch

from rlkit_trainers.training import loop, source

torch.set_num_threads(1)  # The networks here are too small to gain from more.


@pytest.fixture(autouse=True)
def quick_runs(monkeypatch):
    """Curves and validations would take longer than these runs do."""
    monkeypatch.setattr(source, "MAX_VALIDATIONS", 2)
    monkeypatch.setattr(loop, "draw_curves", lambda *_: b"")
