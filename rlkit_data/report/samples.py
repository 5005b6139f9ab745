"""The episodes that the player steps through."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rlkit_data.checks import Finding
from rlkit_data.converter import installed_converters
from rlkit_data.dataset import Dataset
from rlkit_data.episode import Episode
from rlkit_data.report import panels
from rlkit_data.report.bounds import clipped, within
from rlkit_data.report.histograms import action_name
from rlkit_data.report.overview import spaced
from rlkit_schemas import Discrete, Schema
from rlkit_schemas.fields import flatten
from rlkit_schemas.named import NAMED_SCHEMAS

MOST, MOST_STEPS, MOST_PARTS, MOST_OPTIONS, MOST_METADATA = 8, 1000, 8, 20, 16
SAMPLE_BYTES = 500_000
_FIELDS = (
    "states",
    "actions",
    "teacher_actions",
    "rewards",
    "terminations",
    "action_masks",
    "action_known",
    "mask_exact",
)

Narrator = Callable[[Episode, int], tuple[str, Callable[[int], str]]]
"""Of one step: the state as text, and a function that puts an action into words."""


def choose(dataset: Dataset, findings: Sequence[Finding], asked: Sequence[int]) -> dict[int, str]:
    """Episodes, each with why it was chosen."""
    by_return = np.argsort(dataset.episodes["return"].to_numpy(), kind="stable").tolist()
    ranked = {"median return": by_return[len(dataset) // 2], "best": by_return[-1], "worst": by_return[0]}
    candidates = [
        *((int(index), "asked for") for index in asked),
        *((index, why) for why, index in ranked.items()),
        *((one.episodes[0], one.code) for one in findings if len(one.episodes) < len(dataset)),
        *((index, "") for index in spaced(len(dataset), MOST)),
    ]
    chosen: dict[int, str] = {}
    for index, why in candidates:
        if len(chosen) < MOST:
            chosen.setdefault(index, why)
    return chosen


def sample(dataset: Dataset, index: int, why: str) -> dict[str, Any]:
    """An episode's first steps: as many as fit its share of the page."""
    narrate = _narrator(dataset.schema)
    episode = dataset.read(
        index, None if narrate else [name for name in _FIELDS if dataset.schema.paths(name)]
    )
    length = len(episode["rewards"])
    metadata = [(clipped(k, 40), clipped(v, 80)) for k, v in list(episode.metadata.items())[:MOST_METADATA]]
    ending = "terminated" if episode["terminations"][-1] else "truncated"
    about = {"episode": index, "why": why, "length": length, "end": ending, "metadata": metadata}
    content = partial(_first_steps, episode, dataset.schema, narrate)
    return about | within(SAMPLE_BYTES, min(length, MOST_STEPS), content)


def _first_steps(episode: Episode, schema: Schema, narrate: Narrator | None, count: int) -> dict[str, Any]:
    """With all of an episode's steps, its panels show the final state too."""
    states = {path: steps[:count] for path, steps in flatten({"states": episode["states"]}).items()}
    has_final = count == len(episode["rewards"]) and episode.final_state is not None and not narrate
    if has_final:
        finals = flatten({"states": episode.final_state})
        states = {path: np.concatenate([steps, [finals[path]]]) for path, steps in states.items()}
    space, actions = schema.action_space, episode["actions"][:count]
    names: list[Callable[[Any], str]]
    if narrate:
        texts, names = map(list, zip(*(narrate(episode, step) for step in range(count)), strict=True))
        shown = [{"kind": "text", "texts": [clipped(text, 4000) for text in texts]}]
    else:
        names = [partial(action_name, space) if isinstance(space, Discrete) else _numbers] * count
        shown = [panels.of_states(path, steps, schema) for path, steps in list(states.items())[:MOST_PARTS]]
    if not isinstance(space, Discrete):
        shown.append(panels.lines("actions", actions, None))
    rewards = episode["rewards"][:count].astype(float)
    masks = _masks(episode, schema)
    return {
        "frames": count + has_final,
        "panels": shown,
        "rewards": rewards.tolist(),
        "steps": [_step(episode, schema, step, name, masks) for step, name in enumerate(names)],
    }


def _step(
    episode: Episode, schema: Schema, step: int, name: Callable[[Any], str], masks: np.ndarray | None
) -> dict[str, Any]:
    """`options` are [name, legal, taken]: every action of a small space, or else the first legal ones."""
    action, advice = (episode[field][step].tolist() for field in ("actions", "teacher_actions"))
    known = "action_known" not in episode or episode["action_known"][step]
    shown: dict[str, Any] = {"action": clipped(name(action)) if known else None}
    if advice != action and (known or advice != -1):
        shown["teacher"] = clipped(name(advice))
    if masks is None or not isinstance(space := schema.action_space, Discrete):
        return shown
    legal, taken = masks[step], action - space.start if known else None
    listed = (
        range(len(legal)) if len(legal) <= MOST_OPTIONS else np.flatnonzero(legal)[:MOST_OPTIONS].tolist()
    )
    inexact = "mask_exact" in episode and not episode["mask_exact"][step]
    notes = [f"{legal.sum():,} of {len(legal):,} legal"]
    notes += ["by the rules"] * ("action_masks" not in episode) + ["maybe fewer"] * inexact
    return shown | {
        "mask": ", ".join(notes),
        "illegal": taken is not None and not legal[int(taken)],
        "unlisted": max(int(legal.sum()) - MOST_OPTIONS, 0),
        "options": [[clipped(name(i + space.start)), int(legal[i]), int(i == taken)] for i in listed],
    }


def _masks(episode: Episode, schema: Schema) -> np.ndarray | None:
    named = NAMED_SCHEMAS.get(schema.name or "")
    return episode.get("action_masks", named.legal_actions(episode) if named else None)


def _numbers(action: Any) -> str:
    return "  ".join(f"{value:.3g}" for value in np.ravel(action)[:32].tolist())


def _narrator(schema: Schema) -> Narrator | None:
    """A converter named like the schema, up to its first hyphen, may put its episodes into words."""
    family = (schema.name or "").partition("-")[0]
    return getattr(installed_converters().get(family), "narrate", None) if family else None
