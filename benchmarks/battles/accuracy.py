"""Decisions, choices and masks against the simulator's own record of them.

    python -m benchmarks.battles.accuracy FOLDER...

Each folder holds NNN.log.json and NNN.truth.json pairs. Every battle is read twice: as the server log it
is, and as the replay that a spectator would have saved.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.battles import oracle
from benchmarks.battles.rates import print_rates
from rlkit_converters.showdown import ActionCodec, BattleIterator, BattleRecord, Decision, choose_codec
from rlkit_converters.showdown.parsing.choice_strings import parse_choice
from rlkit_converters.showdown.parsing.protocol import SIDES
from rlkit_data.errors import FormatError

Truth = dict[str, Any]
RATES = {
    "server log: decisions found, choices recovered": ("recovered", "decisions"),
    "server log: action number as under the true request": ("numbered", "decisions"),
    "server log: logged choice legal": ("legal", "decisions"),
    "server log: mask equal where the request is exact": ("equal", "exact requests"),
    "replay: decisions found": ("replay found", "decisions"),
    "replay: choice known": ("replay known", "decisions"),
    "replay: known choice right": ("replay right", "replay known"),
}


def score_folder(folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for path in sorted(folder.glob("*.log.json")):
        truth = json.loads(path.with_name(path.name.replace(".log.", ".truth.")).read_text("utf-8"))
        record = BattleRecord.from_file(path)
        replay = BattleRecord.from_lines(json.loads(path.read_text("utf-8"))["log"])
        codec = choose_codec(record)
        for side in SIDES:
            counts["decisions"] += len(truth[side])
            counts["exact requests"] += sum(oracle.is_exact(entry["request"]) for entry in truth[side])
            for decision, entry in _pairs(record, side, truth[side]):
                counts.update(_score_logged(codec, decision, entry))
            for decision, entry in _pairs(replay, side, truth[side]):
                counts.update(_score_seen(codec, decision, entry))
    return counts


def _pairs(record: BattleRecord, side: str, truth: list[Truth]) -> list[tuple[Decision, Truth]]:
    """None of a side's decisions count unless all are found, in order, and no others."""
    decisions = list(BattleIterator(record, side))
    found = [(d.kind, d.turn) for d in decisions] == [(entry["kind"], entry["turn"]) for entry in truth]
    return list(zip(decisions, truth, strict=True)) if found else []


def _score_logged(codec: ActionCodec, decision: Decision, entry: Truth) -> dict[str, int]:
    request, mask = entry["request"], codec.mask(decision.request)
    try:
        action = codec.encode(decision.choice or "", decision.request)
        meaning = _meaning(codec, decision.choice or "", decision.request)
    except FormatError:
        action, meaning = -1, []
    allowed = {codec.encode(choice) for choice in oracle.legal_choices(request)}
    return {
        "recovered": action >= 0 and meaning == _meaning(codec, entry["choice"], request),
        "numbered": action == codec.encode(entry["choice"], request),
        "legal": action >= 0 and bool(mask[action]) and "amended" not in decision.request,
        "equal": oracle.is_exact(request) and allowed == set(np.flatnonzero(mask)),
    }


def _score_seen(codec: ActionCodec, decision: Decision, entry: Truth) -> dict[str, int]:
    if decision.choice is None:
        return {"replay found": 1}
    seen = _meaning(codec, decision.choice, decision.request)
    true = _meaning(codec, entry["choice"], entry["request"])
    # A move or Pokemon that shows itself for the first time has no name in the request yet.
    right = all(ours in (theirs, "unknown", "") for ours, theirs in zip(seen, true, strict=True))
    return {"replay found": 1, "replay known": 1, "replay right": right}


def _meaning(codec: ActionCodec, choice: str, request: oracle.Request) -> list[str]:
    """A choice by names, as numbers depend on the request."""
    action = codec.encode(choice, request)
    if request.get("teamPreview"):
        return [str(action)]
    words = []
    for slot, part in enumerate(parse_choice(codec.decode(action))):
        name = "-"
        if part.verb == "move":
            name = request["active"][slot]["moves"][part.number - 1]["id"]
        elif part.verb == "switch":
            name = request["side"]["pokemon"][part.number - 1]["details"].split(",")[0].split("-")[0]
        words += [f"{part.verb} {part.target} {part.gimmick}", name]
    return words


if __name__ == "__main__":
    print_rates(__doc__, score_folder, RATES)
