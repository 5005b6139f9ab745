"""d3rlpy 1: only `episode_terminals` ends an episode, and `terminals` counts only on that row."""

from rlkit_converters.reading.log import Log

NAME, QUESTION = "d3rlpy", None


def read(log: Log) -> list[Log] | None:
    if log.source("dones").lower() != "episode_terminals" or not log.flags.keys() >= {
        "dones",
        "terminations",
    }:
        return None
    ends = log.flags["dones"].copy()
    ends[-1:] = True
    if (log.flags["terminations"] & ~ends).any():
        log.note(f"took '{log.source('terminations')}' only where 'episode_terminals' ends an episode")
    return [log.assigned(terminations=log.flags["terminations"] & ends)]
