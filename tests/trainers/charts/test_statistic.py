import sys
import types

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from rlkit_data.errors import MissingExtraError, SettingError, UnsuitableError
from rlkit_trainers.charts import Design, Detector

FORESTS = ["balanced", "full"]


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def statistics(reference, windows, **design):
    detector = Detector(reference, Design(**design))
    return np.array([detector.statistic(window, seed) for seed, window in enumerate(windows)])


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("case", ["in control", "shifted", "tied", "long window"])
def test_the_compiled_forest_has_scikit_learns_distribution(forest, case):
    reference, window = normal(0, 130, 4), normal(1, 20 if case == "long window" else 7, 4)
    window[:, 0] += 1.5 * (case == "shifted")
    if case == "tied":
        reference, window = (np.round(rows * 0.7) for rows in (reference, window))
    ours = statistics(reference, [window] * 150, forest=forest, trees=60)
    theirs = statistics(reference, [window] * 8, forest=forest, trees=60, backend="sklearn")
    assert abs(ours.mean() - theirs.mean()) < 3.5 * ours.std() * (1 / 150 + 1 / 8) ** 0.5
    assert 0.35 < theirs.std(ddof=1) / ours.std() < 1.9


@pytest.mark.parametrize(
    ("forest", "size", "shift", "mean", "deviation"),
    [
        ("balanced", 5, 0, 0.597, 0.031),
        ("balanced", 15, 0, 0.606, 0.018),
        ("balanced", 10, 2, 0.719, 0.033),
        ("full", 10, 0, 0.99232, 0.00050),
        ("full", 10, 2, 0.99339, 0.00068),
    ],
)
def test_the_default_statistic_has_its_known_mean_and_spread(forest, size, shift, mean, deviation):
    windows = normal(3, 100, size, 10)
    windows[..., 0] += shift
    found = statistics(normal(2, 1500, 10), windows, forest=forest)
    assert found.mean() == pytest.approx(mean, abs=0.45 * deviation)
    assert found.std() == pytest.approx(deviation, rel=0.25)


@pytest.mark.parametrize(
    ("rows", "size", "trees"), [(10, 2, 10), (64, 16, 160), (65, 17, 161), (1500, 32, 400)]
)
def test_values_that_can_be_worked_out(rows, size, trees):
    """A window far off is told from every reference row; one that equals them all, from none."""
    reference = normal(4, rows, 1)
    for forest in FORESTS:
        assert statistics(reference, [np.full((size, 1), 99)], forest=forest, trees=trees) == 1
    same = np.ones((rows, 3)), [np.ones((size, 3))]
    assert statistics(*same, trees=trees) == pytest.approx(0.5)
    assert statistics(*same, forest="full", trees=400) == pytest.approx(rows / (rows + size), abs=0.03)


def test_neighbouring_floats_are_told_apart():
    low = np.float32(1 + 2**-23)
    high = np.nextafter(low, np.float32(2))
    for forest in FORESTS:
        assert statistics(np.full((20, 1), low), [np.full((8, 1), high)], forest=forest) == 1


@pytest.fixture
def cuml(monkeypatch):
    """No GPU is at hand, so scikit-learn's forest stands in for cuML's, whose interface it shares."""
    ensemble = types.SimpleNamespace(
        RandomForestClassifier=lambda n_streams, **rest: RandomForestClassifier(**rest)
    )
    monkeypatch.setitem(sys.modules, "cuml", types.ModuleType("cuml"))
    monkeypatch.setitem(sys.modules, "cuml.ensemble", ensemble)


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("backend", ["compiled", "sklearn", "lightgbm", "cuml"])
def test_every_back_ends_statistic_rises_under_a_shift(backend, forest, cuml):
    design = {"backend": backend, "forest": forest, "trees": 10 if backend == "cuml" else 30}
    reference, windows = normal(5, 150, 3), normal(6, 3, 10, 3)
    calm, shifted = (statistics(reference, np.add(windows, [shift, 0, 0]), **design) for shift in (0, 3))
    assert shifted.min() > calm.max()
    assert statistics(reference, windows[:1], **design) == calm[0]


def test_without_cuml_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.ensemble", None)
    with pytest.raises(MissingExtraError, match=r"needs cuML and an NVIDIA GPU.*--backend compiled"):
        Detector(normal(0, 20, 2), Design(backend="cuml"))


@pytest.mark.parametrize("forest", FORESTS)
def test_results_depend_on_the_seed_and_not_on_threads_or_batches(forest):
    reference, rows, design = normal(7, 100, 3), normal(8, 2, 70, 3), Design(forest=forest, trees=10)
    one, many = (Detector(reference, design, workers) for workers in (1, 3))
    whole = one.contrasts(rows, np.uint64(1))
    np.testing.assert_array_equal(whole, many.contrasts(rows, np.uint64(1)))
    np.testing.assert_array_equal(whole[:, 50:], one.contrasts(rows[:, 30:], np.uint64(1), skip=20, start=30))
    assert np.isnan(whole).sum(axis=1).tolist() == [[4, 9, 14]] * 2
    assert (whole != one.contrasts(rows, np.uint64(2)))[:, 14:].mean() > 0.95


def test_what_the_compiled_code_cannot_take_is_refused():
    detector = Detector(normal(0, 20, 2))
    for window in (np.zeros((5, 3)), np.full((5, 2), np.nan), np.zeros(5)):
        with pytest.raises(UnsuitableError, match="finite numbers of shape"):
            detector.statistic(window)
    with pytest.raises(SettingError, match="length is 33"):
        detector.statistic(np.zeros((33, 2)))
    with pytest.raises(SettingError, match="reference rows is 1501"):
        Detector(normal(0, 1501, 2))
    with pytest.raises(SettingError, match="A window is 40"):
        Design(windows=(5, 40))
