"""The real-time-contrasts statistic: how well a classifier tells a window of rows from the reference."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlkit_data.errors import MissingExtraError, SettingError, require
from rlkit_trainers.charts.forest import balanced_statistics, build_index, full_statistics
from rlkit_trainers.charts.settings import Design

FOLDS = 5

Backend = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Windows [B, w, d] float32 and random states [B] uint64, to statistics [B] that rise under a change."""
_Learner = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
"""Training rows, their classes, other rows and a seed, to the other rows' probability of class 1."""


def make_backend(reference: np.ndarray, design: Design) -> Backend:
    tries, balanced = max(1, round(math.sqrt(reference.shape[1]))), design.forest == "balanced"
    if design.backend == "compiled":
        index, kernel = build_index(reference), balanced_statistics if balanced else full_statistics
        return lambda windows, states: kernel(index, windows, states, design.trees, tries)
    if design.backend == "sklearn":
        statistic = partial(_sklearn_balanced if balanced else _sklearn_full, design.trees, tries)
    else:
        learner = _lightgbm(design) if design.backend == "lightgbm" else _cuml(design.trees, tries)
        statistic = partial(_out_of_fold, learner, balanced)
    return lambda windows, states: np.array(
        [
            statistic(reference, window, np.random.default_rng(state))
            for window, state in zip(windows, states, strict=True)
        ]
    )


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))


def _labelled(reference: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([reference, window]), np.repeat([0, 1], [len(reference), len(window)])


def _sklearn_full(
    trees: int, tries: int, reference: np.ndarray, window: np.ndarray, random: np.random.Generator
) -> float:
    forest = require("sklearn.ensemble", "train").RandomForestClassifier(
        trees, max_features=tries, oob_score=True, random_state=_seed(random)
    )
    shares = forest.fit(*_labelled(reference, window)).oob_decision_function_[: len(reference)]
    return shares[:, 0].sum() / shares.sum()  # A row that every tree drew has no share of either class.


def _sklearn_balanced(
    trees: int, tries: int, reference: np.ndarray, window: np.ndarray, random: np.random.Generator
) -> float:
    make_tree = require("sklearn.tree", "train").DecisionTreeClassifier
    votes, voters = np.zeros(len(reference)), np.zeros(len(reference))
    for _ in range(trees):
        drawn = random.integers(len(reference), size=len(window))
        tree = make_tree(max_features=tries, random_state=_seed(random))
        tree.fit(*_labelled(reference[drawn], random.choice(window, len(window))), check_input=False)
        held_out = np.bincount(drawn, minlength=len(reference)) == 0
        votes += held_out * tree.predict_proba(reference, check_input=False)[:, 0]
        voters += held_out
    return (votes[voters > 0] / voters[voters > 0]).mean()


def _out_of_fold(
    learner: _Learner, balanced: bool, reference: np.ndarray, window: np.ndarray, random: np.random.Generator
) -> float:
    """The held-out probability of a row's own class: the mean of the reference's and the window's.

    The reference's alone can fall under a shift, as the learner then claims a larger region for the window.
    """
    rows, classes = _labelled(reference, window)
    count = min(FOLDS, len(window))
    folds = np.concatenate([random.permutation(len(part)) % count for part in (reference, window)])
    probabilities = np.empty(len(rows))
    for fold in range(count):
        others, recent = (np.flatnonzero((folds != fold) & (classes == label)) for label in (0, 1))
        train = np.append(random.permutation(others)[: len(recent)] if balanced else others, recent)
        probabilities[folds == fold] = learner(
            rows[train], classes[train], rows[folds == fold], _seed(random)
        )
    return (1 - probabilities[classes == 0].mean() + probabilities[classes == 1].mean()) / 2


def _lightgbm(design: Design) -> _Learner:
    lightgbm = require("lightgbm", "train")
    parameters: dict[str, Any] = {"objective": "binary", "learning_rate": 0.05, "lambda_l2": 1, "verbose": -1}
    parameters |= {"bagging_fraction": 0.9, "bagging_freq": 1, "feature_fraction": 0.9}
    parameters |= {"num_threads": 1, "device_type": design.device}
    if design.forest == "balanced":
        parameters |= {"min_data_in_leaf": 1, "min_data_in_bin": 1}

    def learn(rows: np.ndarray, classes: np.ndarray, others: np.ndarray, seed: int) -> np.ndarray:
        weights = np.where(classes, (classes == 0).sum() / classes.sum(), 1)
        data = lightgbm.Dataset(rows, classes, weight=weights)
        try:
            return lightgbm.train(parameters | {"seed": seed}, data, design.trees).predict(
                others, num_threads=1
            )
        except lightgbm.basic.LightGBMError as error:
            raise SettingError(f"LightGBM failed on the device {design.device!r}: {error}") from None

    return learn


def _cuml(trees: int, tries: int) -> _Learner:
    try:
        from cuml.ensemble import RandomForestClassifier
    except ImportError:
        raise MissingExtraError(
            "The cuml back end needs cuML and an NVIDIA GPU. Install it as https://docs.rapids.ai/install "
            "says, or use --backend compiled, which needs neither."
        ) from None

    def learn(rows: np.ndarray, classes: np.ndarray, others: np.ndarray, seed: int) -> np.ndarray:
        forest = RandomForestClassifier(
            n_estimators=trees, max_features=tries, n_streams=1, random_state=seed
        )
        return np.asarray(forest.fit(rows, classes.astype(np.int32)).predict_proba(others))[:, 1]

    return learn
