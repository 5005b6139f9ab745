"""A column named like next states, such as `new_obs`, that shows ends which would otherwise be missed."""

from rlkit_converters.reading.cutting.ends import marked, numbered
from rlkit_converters.reading.evidence import breaks
from rlkit_converters.reading.layouts.keys.spellings import NEXT_STATES
from rlkit_converters.reading.log import Log

NAME, QUESTION = "other names", None

_PLAIN = {"step-dicts", "episodes"}  # Any other layout is a buffer's, whose ends may be unmarked.


def read(log: Log) -> list[Log] | None:
    free = (key for key in log.values if isinstance(key, str) and key not in log.options.renames)
    key = next((key for key in free if key.lower() in NEXT_STATES), None)
    if key is None or "next_states" in log.keys or (unequal := breaks(log.states, log.values[key])) is None:
        return None
    is_chained, ends = 2 * unequal.sum() < log.length, marked(log)
    shows_ends = (unequal & ~ends).any() or (log.is_episode and (ends[:-1].any() or numbered(log)))
    if is_chained and (shows_ends or not set(log.layouts) <= _PLAIN):
        return [log.renamed({key: "next_states"})]
    log.note(f"kept '{key}' as a field; if it holds the next states, --map {key}=next_states says so")
    return None
