"""The files in which battles are saved, told apart by their content."""

import json
import re
from typing import Any

from rlkit_converters.showdown.parsing.protocol import SIDES
from rlkit_data.errors import FormatError
from rlkit_data.system.text import encoding_of

MAX_LOG_BYTES = 16 << 20
# The columns of a dump that are read.
KEYS = frozenset({"log", "inputlog", "id", "roomid", "formatid", "format", "rating", "players", "p1", "p2"})

_OPENING = r"\|(?:player\|p[1-4]\||gametype\||switch\|p[12]a?:)"
_TEXT_LOG = re.compile(rf"(?:^|\r)[ \t]*{_OPENING}", re.MULTILINE)
_JSON_LOG = re.compile(rf'(?:"|\\n){_OPENING}|"(?:p1team|inputLog|p1_team)"\s*:')
_PAGE_LOG = re.compile(r'<script[^<>]{0,200}(?:battle-log-data|class="log")[^<>]{0,200}>', re.IGNORECASE)
_PAGE_LOG_END = re.compile(r"</script", re.IGNORECASE)
_PAGE_ID = re.compile(r'name="replayid" value="([\w-]+)"')
_GROUPED = re.compile(r"\d\D\d{3}")  # A rating as a spreadsheet writes it, for none is as low as 1.500.
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def looks_like_log(head: bytes, quoted: bool = False) -> bool:
    """Whether a file that begins with these bytes is meant to hold a battle, or has one `quoted` in it."""
    if head.startswith(b"\x80") or not _has_signs(head, quoted):  # The first is how a pickle starts.
        return False
    try:
        return b"\0" not in head[:512] or "\0" not in head[:512].decode(encoding_of(head).name, "ignore")
    except FormatError:
        return False


def _has_signs(head: bytes, quoted: bool) -> bool:
    """They are ASCII, which all encodings share but for zero bytes and a byte-order mark."""
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").decode("latin-1")
    if quoted or _JSON_START.match(text):
        return bool(_JSON_LOG.search(text))
    return bool(_PAGE_LOG.search(text) if text.lstrip()[:1] == "<" else _TEXT_LOG.search(text))


def parse_container(text: str) -> dict[str, Any]:
    """The arguments of `BattleRecord.from_lines` for the battle in this text."""
    text = text.removeprefix("\ufeff")
    if _JSON_START.match(text):
        return parse_object(load_json(text))
    if text.lstrip()[:1] == "<" and (opening := _PAGE_LOG.search(text)):
        closing = _PAGE_LOG_END.search(text, opening.end())
        log = text[opening.end() : closing.start() if closing else None]
        # Bots fill in a template whose own id stays the same, and name the room in the log.
        id = None if ">battle-" in log[:200] else _PAGE_ID.search(text)
        return {"lines": _lines(log), "battle": id and id[1]}
    return {"lines": _lines(text)}


def _lines(log: str) -> list[str]:
    # Not splitlines(), which also cuts at characters that a nickname may hold.
    return log.replace("\\/", "/").replace("\r\n", "\n").split("\n" if "\n" in log.strip() else "\r")


def load_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise FormatError("its JSON is nested too deeply to be a battle log. Leave it out.") from None
    except ValueError as error:
        raise FormatError(f"its JSON is cut off or invalid ({error}). Save it again.") from error


def parse_object(data: Any) -> dict[str, Any]:
    """Like `parse_container`, for a JSON object or the row of a dump."""
    if isinstance(data, list):
        raise FormatError("it is a JSON list. Give one of its battles.")

    def first(*keys: str) -> Any:
        """Server logs, replays and EliteFurretAI's BattleData each have their own key for a thing."""
        values = (data[key] for key in keys if data.get(key))
        return next((value for value in values if value == value), None)  # pandas writes NaN for none.

    log = first("log", "logs")
    if log is None:
        raise FormatError("field 'log' is missing or empty. Pass a server log, a replay or BattleData.")
    lines = _as_lines(log, "log")
    if "logs" in data and data.get("winner") in SIDES:  # BattleData from self-play has no |win| line.
        lines = [*lines, f"|win|{data['winner']}"]
    ratings = {side: _rating(first(f"{side}rating", f"{side}_rating", "rating")) for side in SIDES}
    listed = data["players"] if isinstance(data.get("players"), list) else map(data.get, SIDES)
    return {
        "lines": lines,
        "players": {side: name for side, name in zip(SIDES, listed, strict=False) if isinstance(name, str)},
        "teams": {side: first(f"{side}team", f"{side}_team") for side in SIDES},
        "input_log": _as_lines(first("inputLog", "inputlog", "input_logs") or [], "inputLog"),
        "battle": str(first("roomid", "id", "battle_tag") or "").strip(),
        "format": str(first("formatid", "format") or ""),
        "ratings": {side: rating for side, rating in ratings.items() if rating},
    }


def _as_lines(value: object, field: str) -> list[str]:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        # A table may hold a log in one line, with `\n` written out.
        return _lines(value if "\n" in value.strip() else value.replace("\\n", "\n"))
    if isinstance(value, list) and set(map(type, value)) <= {str}:
        return value
    raise FormatError(f"field '{field}' is neither text nor a list of lines. Save the log again.")


def _rating(value: object) -> float | None:
    if isinstance(value, dict):
        value = value.get("elo") or value.get("rpr")
    if isinstance(value, str) and _GROUPED.fullmatch(value.strip()):
        value = re.sub(r"\D", "", value)
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except (OverflowError, ValueError):
        return None
