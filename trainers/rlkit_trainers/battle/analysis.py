"""How well any model predicts the choices and outcomes of logged battles, beside trivial baselines."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from rlkit_data import Dataset, load_dataset
from rlkit_data.errors import UnsuitableError
from rlkit_trainers.algorithm import Algorithm
from rlkit_trainers.algorithms.imitation import rivals
from rlkit_trainers.batches.history import with_history
from rlkit_trainers.batches.sampling import scan
from rlkit_trainers.battle.model import BattleModel
from rlkit_trainers.battle.numbering import ACTION_KINDS, Numbering
from rlkit_trainers.distributed import find_device
from rlkit_trainers.inference.policy import Policy
from rlkit_trainers.runs.run import Run
from rlkit_trainers.training.split import held_out

TOP = (1, 3, 5)
STAGES = ("early", "middle", "late")
_CHOICES = ("actions", "action_known", "decision_kinds")
_LABELS = (*_CHOICES, "wins", "move_orders", "kos", "switches")

Columns = Mapping[str, np.ndarray]


class Model(Protocol):
    """It may also have `forecast(states)`, giving any of what `BattleModel.forecast` gives."""

    def probabilities(self, states: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        """[B, A]. Only their order among the legal actions matters."""


def analyze(model: Model, dataset: Dataset) -> dict[str, Any]:
    """Top-k accuracy by kind of decision and of action, and the forecasts' quality, as JSON data.

    Each `top_k` stands beside `random_top_k`, that of a random legal choice, and `commonest_top_k`, that
    of ranking the legal actions by how often these same episodes take them. A tie for a place
    is no hit for the model, while a baseline draws lots. Steps whose action the log
    hides are left out. Wins are judged by thirds of each episode, beside always forecasting the share won.
    """
    numbering = Numbering(dataset.schema)
    if len(dataset) == 0:
        raise UnsuitableError("it has no episodes.")
    steps = _score_steps(model, with_history(dataset, getattr(model, "history", 0)))
    known, kinds = steps["action_known"], steps["decision_kinds"]
    action_kinds = numbering.action_kinds(steps["actions"], kinds)
    stages = len(STAGES) * steps["step"] // dataset.episodes["length"].to_numpy()[steps["episode"]]
    decided = steps["wins"] != 0

    def by(names: Any, groups: np.ndarray, rows: np.ndarray, summary: Any) -> dict[str, Any]:
        chosen = {name: rows & (groups == number) for number, name in enumerate(names)}
        return {name: summary(steps, members) for name, members in chosen.items() if members.any()}

    return {
        "actions": _accuracies(steps, known),
        "by_decision": by(numbering.decision_kinds, kinds, known, _accuracies),
        "by_action": by(ACTION_KINDS, action_kinds, known, _accuracies),
        "wins": _win_quality(steps, decided),
        "wins_by_stage": by(STAGES, stages, decided, _win_quality),
        **_event_quality(steps),
    }


def analyze_run(path: str, source: str | None, device: str) -> dict[str, Any]:
    """`analyze` for a run folder. The default dataset is its own, less the training episodes."""
    run = Run(path)
    algorithm, learnt = run.load(find_device(device)), run.description["dataset"]
    whole = load_dataset(source) if source else load_dataset(learnt["path"], learnt["revision"])
    dataset, split = held_out(run, algorithm, whole)
    try:
        return {"split": split, "episodes": len(dataset), **analyze_algorithm(algorithm, dataset)}
    except UnsuitableError as error:
        raise UnsuitableError(f"{path} cannot be analyzed on {whole.url}: {error}") from None


def analyze_algorithm(algorithm: Algorithm, dataset: Dataset) -> dict[str, Any]:
    """`analyze` for a trained algorithm, once the dataset is known to have the features that it learnt."""
    model = BattleModel(algorithm)
    learnt, offered = (schema.fields.get("states") for schema in (model.schema, dataset.schema))
    if not learnt or not offered or learnt.feature_names != offered.feature_names:
        raise UnsuitableError("it has other features than the run learnt. Convert with the same --features.")
    return analyze(model, dataset)


def top_k_hits(scores: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[B, len(TOP)] bool: whether each action is among the k best legal ones. A tie is no hit."""
    count = rivals(torch.tensor(scores), torch.tensor(masks), torch.tensor(actions)).numpy()
    return count[:, None] < np.array(TOP)


def commonest_accuracy(dataset: Dataset) -> float:
    """The `commonest_top_1` of `analyze`, which needs no model."""
    counts = _count_actions(dataset)
    hits = [
        _baseline_hits(counts[batch["decision_kinds"]], batch)[batch["action_known"], 0]
        for batch in scan(dataset, ["action_masks", *_CHOICES])
    ]
    return float(np.concatenate(hits).mean())


def _count_actions(dataset: Dataset) -> np.ndarray:
    """[kinds of decision, A]"""
    numbering = Numbering(dataset.schema)
    counts = np.zeros((len(numbering.decision_kinds), numbering.size), np.float32)
    for batch in scan(dataset, _CHOICES):
        np.add.at(counts, (batch["decision_kinds"], batch["actions"]), batch["action_known"])
    return counts


def _baseline_hits(scores: np.ndarray, batch: Columns) -> np.ndarray:
    """[B, len(TOP)]: the chance of a hit for a player who ranks by `scores`, and draws lots among equals."""
    masks, own = batch["action_masks"], np.take_along_axis(scores, batch["actions"].clip(0)[:, None], axis=1)
    better, level = ((scores > own) & masks).sum(axis=1), ((scores == own) & masks).sum(axis=1)
    return np.clip((np.array(TOP) - better[:, None]) / np.maximum(level, 1)[:, None], 0, 1)


def _score_steps(model: Model, dataset: Dataset) -> dict[str, np.ndarray]:
    counts, columns = _count_actions(dataset), defaultdict(list)
    # Probabilities that are too small to tell apart would tie.
    rank = model.scores if isinstance(model, Policy) else model.probabilities
    for batch in scan(dataset, ["states", "action_masks", *_LABELS]):
        masks = batch["action_masks"]
        scores = np.ascontiguousarray(rank(batch["states"], masks), float)
        if scores.shape != masks.shape or np.isnan(scores).any():
            raise UnsuitableError(
                f"the model gave scores of shape {list(scores.shape)} for masks of {list(masks.shape)}. "
                "Give one number for each action, and no NaN."
            )
        results = {
            "hits": top_k_hits(scores, masks, batch["actions"].clip(0)),
            "random_hits": _baseline_hits(masks, batch),
            "commonest_hits": _baseline_hits(counts[batch["decision_kinds"]], batch),
        }
        forecasts = model.forecast(batch["states"]) if hasattr(model, "forecast") else {}
        results |= {f"forecast_{name}": np.asarray(values) for name, values in forecasts.items()}
        for name, values in (results | {name: batch[name] for name in (*_LABELS, "episode", "step")}).items():
            columns[name].append(values)
    return {name: np.concatenate(parts) for name, parts in columns.items()}


def _accuracies(steps: Columns, rows: np.ndarray) -> dict[str, Any]:
    result: dict[str, Any] = {"steps": int(rows.sum())}
    for column, k in enumerate(TOP):
        for name in ("", "random_", "commonest_"):
            result[f"{name}top_{k}"] = _mean(steps[f"{name}hits"][rows, column])
    return result


def _win_quality(steps: Columns, rows: np.ndarray) -> dict[str, Any]:
    won = steps["wins"][rows] > 0
    forecasts = {"baseline_": np.full(len(won), _mean(won) or 0.0)}
    if "forecast_wins" in steps:
        forecasts[""] = steps["forecast_wins"][rows]
    result: dict[str, Any] = {"steps": len(won), "accuracy": None, "brier": None}
    for name, forecast in forecasts.items():
        result[f"{name}accuracy"] = _mean(np.where(forecast == 0.5, 0.5, (forecast > 0.5) == won))
        result[f"{name}brier"] = _mean((forecast - won) ** 2)
    return result


def _event_quality(steps: Columns) -> dict[str, Any]:
    result = {}
    if "forecast_move_orders" in steps:
        orders = steps["move_orders"][labelled := steps["move_orders"] >= 0]
        result["move_orders"] = {
            "accuracy": _mean(steps["forecast_move_orders"][labelled].argmax(axis=1) == orders),
            "baseline_accuracy": _mean(orders == np.bincount(orders, minlength=1).argmax()),
        }
    for name in ("kos", "switches"):
        if f"forecast_{name}" in steps:
            result[name] = {
                "brier": _mean((steps[f"forecast_{name}"] - steps[name]) ** 2),
                "baseline_brier": _mean(steps[name].var(axis=0)),
            }
    return result


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
