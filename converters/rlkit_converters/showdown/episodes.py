"""One side's view of a battle as an episode."""

from contextlib import suppress
from typing import Any

import numpy as np

from rlkit_converters.showdown.choices.codec import ActionCodec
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
) -> Episode:
    """One step for each decision of `side`. The codec defaults to `choose_codec(record)`."""
    codec = codec or choose_codec(record)
    if codec.slots != record.header.slots:
        raise FormatError(
            f"it is a {record.header.game_type} battle, which the {codec.name} action space cannot describe. "
            "Leave it out with --format."
        )
    iterator = BattleIterator(record, side, omniscient=omniscient)
    decisions, snapshots = [], []
    for decision in iterator.decisions():
        decisions.append(decision)
        snapshots.append(embedder.snapshot(iterator.state))
    if not decisions:
        raise FormatError("the battle ends before its first decision. Leave it out.")
    states = embedder.embed_snapshots(
        [*snapshots, embedder.snapshot(iterator.state)], record.header.generation
    )
    actions, masks, exact = zip(*(_act(codec, decision) for decision in decisions), strict=True)

    outcome = {side: 1.0, OPPONENT[side]: -1.0}.get(record.winner or "", 0.0)
    last = np.arange(len(decisions)) == len(decisions) - 1
    fields = {
        "states": states,
        "actions": np.array(actions, np.int64),
        "action_masks": np.stack(masks),
        "action_known": np.array(actions) >= 0,
        "mask_exact": np.array(exact),
        "rewards": np.where(last, outcome, 0).astype(np.float32),
        "terminations": last & (record.winner is not None),
        "wins": np.full(len(decisions), outcome, np.float32),
        **label_steps(record.events, [decision.position for decision in decisions]),
        "decision_kinds": np.array([DECISION_KINDS.index(decision.kind) for decision in decisions], np.int8),
        "turns": np.array([decision.turn for decision in decisions], np.int32),
    }
    return build_episode(fields, _metadata(record, side), schema=battle_schema(codec, embedder.feature_names))


def _act(codec: ActionCodec, decision: Decision) -> tuple[int, np.ndarray, bool]:
    """The action or -1, the mask, and whether the mask is exact."""
    action, mask = -1, codec.mask(decision.request)
    if decision.choice is not None:
        with suppress(FormatError):  # A seventh Pokemon or a fifth move has no number.
            action = codec.encode(decision.choice, decision.request)
    if mask[action] if action >= 0 else mask.any():
        return action, mask, decision.exact
    # The server took a choice that the usual rules forbid, so this format has its own and none is trusted.
    return action, codec.loosest_mask(decision.kind), False


def _metadata(record: BattleRecord, side: str) -> dict[str, Any]:
    header = record.header
    return {
        "battle": record.battle,
        "side": side,
        "format": header.format,
        "generation": header.generation,
        "game_type": header.game_type,
        "winner": record.winner,
        "rating": header.ratings.get(side),
        "opponent_rating": header.ratings.get(OPPONENT[side]),
    }
