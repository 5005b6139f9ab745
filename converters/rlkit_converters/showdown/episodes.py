"""One side's view of a battle as an episode."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from rlkit_converters.showdown.choices.amending import amend
from rlkit_converters.showdown.choices.codec import ActionCodec
from rlkit_converters.showdown.choices.requests import Request
from rlkit_converters.showdown.features.embedder import Embedder
from rlkit_converters.showdown.iterator import BattleIterator, Decision
from rlkit_converters.showdown.labels import label_steps
from rlkit_converters.showdown.parsing.choice_strings import DECISION_KINDS
from rlkit_converters.showdown.parsing.protocol import OPPONENT
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.schema import battle_schema, choose_codec
from rlkit_data.episode import Episode, build_episode
from rlkit_data.errors import FormatError


def to_episode(
    record: BattleRecord,
    side: str,
    embedder: Embedder,
    codec: ActionCodec | None = None,
    *,
    omniscient: bool = False,
    hindsight: bool = True,
) -> Episode:
    """One step for each decision of `side`. The codec defaults to `choose_codec(record)`."""
    return to_episodes(record, [side], embedder, codec, omniscient=omniscient, hindsight=hindsight)[0]


def to_episodes(
    record: BattleRecord,
    sides: Sequence[str],
    embedder: Embedder,
    codec: ActionCodec | None = None,
    *,
    omniscient: bool = False,
    hindsight: bool = True,
) -> list[Episode]:
    """`to_episode` for each side. Their states are embedded together, which is cheaper."""
    codec = codec or choose_codec(record)
    if codec.slots != record.header.slots:
        raise FormatError(
            f"it is a {record.header.game_type} battle, which the {codec.name} action space cannot describe. "
            "Leave it out with --format."
        )
    decisions: list[list[Decision]] = []
    snapshots = []
    for side in sides:
        iterator = BattleIterator(record, side, omniscient=omniscient, hindsight=hindsight)
        decisions.append([])
        for decision in iterator.decisions(brief=True):
            decisions[-1].append(decision)
            snapshots.append(embedder.snapshot(iterator.state))
        if not decisions[-1]:
            raise FormatError("the battle ends before its first decision. Leave it out.")
        snapshots.append(embedder.snapshot(iterator.state))
    states = embedder.embed_snapshots(snapshots, record.header.generation)
    schema, starts = battle_schema(codec, embedder), accumulate(len(d) + 1 for d in decisions)
    return [
        build_episode(
            _fields(record, side, codec, own, rows), _metadata(record, side, hindsight), schema=schema
        )
        for side, own, rows in zip(sides, decisions, np.split(states, list(starts)), strict=False)
    ]


def _fields(
    record: BattleRecord, side: str, codec: ActionCodec, decisions: Sequence[Decision], states: np.ndarray
) -> dict[str, np.ndarray]:
    actions, masks, exact = zip(*(_act(codec, decision) for decision in decisions), strict=True)
    outcome = {side: 1.0, OPPONENT[side]: -1.0}.get(record.winner or "", 0.0)
    last = np.arange(len(decisions)) == len(decisions) - 1
    return {
        "states": states,
        "actions": np.array(actions, np.int64),
        "action_masks": np.array(masks),
        "action_known": np.array(actions) >= 0,
        "mask_exact": np.array(exact),
        "rewards": np.where(last, outcome, 0).astype(np.float32),
        "terminations": last & (record.winner is not None),
        "wins": np.full(len(decisions), outcome, np.float32),
        **label_steps(record.events, [decision.position for decision in decisions]),
        "decision_kinds": np.array([DECISION_KINDS.index(decision.kind) for decision in decisions], np.int8),
        "turns": np.array([decision.turn for decision in decisions], np.int32),
    }


def _act(codec: ActionCodec, decision: Decision) -> tuple[int, np.ndarray, bool]:
    """The action or -1, the mask, and whether the mask is exact."""
    action, mask = -1, codec.mask(decision.request)
    if decision.choice is not None:
        action = _number(codec, decision.choice, decision.request)
        if action < 0 or not mask[action]:
            amend(decision.request, decision.choice, codec.slots)
            action, mask = _number(codec, decision.choice, decision.request), codec.mask(decision.request)
    if mask[action] if action >= 0 else mask.any():
        return action, mask, decision.exact
    # Not even an amended request offers what the server took, as with one gimmick in both slots.
    return action, codec.loosest_mask(decision.kind), False


def _number(codec: ActionCodec, choice: str, request: Request) -> int:
    try:
        return codec.encode(choice, request)
    except FormatError:  # A seventh Pokemon or a fifth move has none.
        return -1


def _metadata(record: BattleRecord, side: str, hindsight: bool) -> dict[str, Any]:
    header = record.header
    return {
        "battle": record.battle,
        "side": side,
        "own_team": "given" if side in record.teams else "hindsight" if hindsight else "as seen",
        "format": header.format,
        "generation": header.generation,
        "game_type": header.game_type,
        "winner": record.winner,
        "rating": header.ratings.get(side),
        "opponent_rating": header.ratings.get(OPPONENT[side]),
    }
