import pytest

from rlkit_trainers import charts


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A folder with small `limits` for an ARL0 of 50, and a `log` made with them."""
    folder = tmp_path_factory.mktemp("study")
    limits = charts.calibrate(
        folder / "limits", arl0=50, runs=400, design=charts.Design(trees=20), reference_rows=300, workers=1
    )
    charts.log(limits, folder / "log", episodes=200)
    return folder


@pytest.fixture(scope="session")
def combined(study):
    return charts.train("lightgbm-combined", study / "log", study / "combined")
