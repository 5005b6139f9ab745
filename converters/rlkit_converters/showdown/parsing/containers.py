"""The files in which battles are saved, told apart by their content."""

import codecs
import json
import re
from typing import Any

from rlkit_converters.showdown.parsing.protocol import SIDES
from rlkit_data.errors import FormatError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OPENING = r"\|(?:player\|p[1-4]\||gametype\||switch\|p[12]a)"
_TEXT_LOG = re.compile(rf"(?:^|\r)[ \t]*{_OPENING}", re.MULTILINE)
_JSON_LOG = re.compile(rf'(?:"|\\n){_OPENING}|"(?:p1team|inputLog|p1_team)"\s*:')
_PAGE_LOG = re.compile(r'<script[^<>]{0,200}(?:battle-log-data|class="log")[^<>]{0,200}>', re.IGNORECASE)
_PAGE_LOG_END = re.compile(r"</script", re.IGNORECASE)
_PAGE_ID = re.compile(r'name="replayid" value="([\w-]+)"')
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def decode(data: bytes) -> str:
    """Text in UTF-8, -16 or -32. Other bytes are read as Latin-1: only names can be affected."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    if data[:8].count(0) >= 3:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data)  # Drops a character cut in two.
    except UnicodeDecodeError:
        return data.decode("latin-1")


def looks_like_log(head: bytes) -> bool:
    """Whether a file that begins with these bytes is meant to hold a battle."""
    text = decode(head)
    if "\0" in text[:512] or text[:1] == "\x80":  # Binary data; the second is how a pickle starts.
        return False
    if _JSON_START.match(text):
        return bool(_JSON_LOG.search(text))
    return bool(_PAGE_LOG.search(text) if text.lstrip()[:1] == "<" else _TEXT_LOG.search(text))


def parse_container(text: str) -> dict[str, Any]:
    """The arguments of `BattleRecord.from_lines` for the battle in this text."""
    text = text.removeprefix("\ufeff")
    if _JSON_START.match(text):
        return _parse_json(text)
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


def _parse_json(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except RecursionError:
        raise FormatError("its JSON is nested too deeply to be a battle log. Leave it out.") from None
    except ValueError as error:
        raise FormatError(
            f"its JSON is cut off or invalid ({error}). Save it again, with one battle in the file."
        ) from error
    if isinstance(data, list):
        raise FormatError("it is a JSON list. Save each battle in a file of its own.")

    def first(*keys: str) -> Any:
        """Server logs, replays and EliteFurretAI's BattleData each have their own key for a thing."""
        return next((data[key] for key in keys if data.get(key)), None)

    log = first("log", "logs")
    if log is None:
        raise FormatError("field 'log' is missing or empty. Pass a server log, a replay or BattleData.")
    lines = _as_lines(log, "log")
    if "logs" in data and data.get("winner") in SIDES:  # BattleData from self-play has no |win| line.
        lines = [*lines, f"|win|{data['winner']}"]
    ratings = {side: _rating(first(f"{side}rating", f"{side}_rating", "rating")) for side in SIDES}
    return {
        "lines": lines,
        "teams": {side: first(f"{side}team", f"{side}_team") for side in SIDES},
        "input_log": _as_lines(first("inputLog", "inputlog", "input_logs") or [], "inputLog"),
        "battle": str(first("roomid", "id", "battle_tag") or ""),
        "format": str(first("formatid", "format") or ""),
        "ratings": {side: rating for side, rating in ratings.items() if rating},
    }


def _as_lines(value: object, field: str) -> list[str]:
    if isinstance(value, str):
        return _lines(value)
    if isinstance(value, list) and set(map(type, value)) <= {str}:
        return value
    raise FormatError(f"field '{field}' is neither text nor a list of lines. Save the log again.")


def _rating(value: object) -> float | None:
    if isinstance(value, dict):
        value = value.get("elo") or value.get("rpr")
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except (OverflowError, ValueError):
        return None
