"""Perspectives a CPU-second, from the text of a server log in memory, beside poke-env.

    python -m benchmarks.battles.speed FOLDER...

All contestants get the same logs: those that poke-env reads without an error. Each has one pass to warm
up, and then the passes alternate, so that a slow moment falls on all. The figure is the median pass.
"""

import argparse
import json
import logging
import statistics
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from poke_env.battle import Battle, DoubleBattle

from rlkit_converters.showdown import BattleIterator, BattleRecord, Embedder
from rlkit_converters.showdown.episodes import to_episodes
from rlkit_converters.showdown.parsing import choice_strings, protocol, teams
from rlkit_converters.showdown.parsing.protocol import SIDES

FULL = Embedder("full")
LOGGER = logging.getLogger("poke-env")
LOGGER.disabled = True


def parse_with_poke_env(text: str) -> None:
    """What poke-env's own player does with each line."""
    log = json.loads(text)
    kind = DoubleBattle if "|gametype|doubles" in log["log"] else Battle
    messages = [line.split("|") for line in log["log"]]
    for side in SIDES:
        battle = kind("battle", log[side], LOGGER, gen=int(log["format"][3]))
        for message in messages:
            if len(message) < 2 or message[1] in ("", "t:", "showteam", "uhtml", "uhtmlchange"):
                continue
            if message[1] == "win":
                battle.won_by(message[2])
            elif message[1] == "tie":
                battle.tied()
            else:
                battle.parse_message(message)


def parse(text: str) -> None:
    record = BattleRecord.from_text(text)
    for side in SIDES:
        deque(BattleIterator(record, side).events(), maxlen=0)


def parse_with_requests(text: str) -> None:
    record = BattleRecord.from_text(text)
    for side in SIDES:
        deque(BattleIterator(record, side).decisions(), maxlen=0)


def make_episodes(text: str) -> None:
    to_episodes(BattleRecord.from_text(text), SIDES, FULL)


def make_episodes_of_replay(text: str) -> None:
    to_episodes(BattleRecord.from_lines(json.loads(text)["log"]), SIDES, FULL)


CONTESTANTS: dict[str, Callable[[str], None]] = {
    "poke-env, parsing": parse_with_poke_env,
    "ours, parsing": parse,
    "ours, with requests": parse_with_requests,
    "ours, with full features and masks": make_episodes,
    "the same, from its events alone": make_episodes_of_replay,
}


def suits_poke_env(text: str) -> bool:
    try:
        parse_with_poke_env(text)
    except Exception:
        return False
    return True


def rate(work: Callable[[str], None], texts: list[str]) -> float:
    for module in (choice_strings, protocol, teams):  # No pass may profit from having seen these very lines.
        for member in vars(module).values():
            if hasattr(member, "cache_clear"):
                member.cache_clear()
    start = time.process_time()
    for text in texts:
        work(text)
    return len(SIDES) * len(texts) / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--battles", type=int, default=200, help="at most this many from each folder")
    parser.add_argument("--passes", type=int, default=3)
    args = parser.parse_args()
    for folder in args.folders:
        found = [path.read_text("utf-8") for path in sorted(folder.glob("*.log.json"))[: args.battles]]
        texts = list(filter(suits_poke_env, found))
        print(f"{folder}: {len(texts)} of {len(found)} battles")
        if texts:
            passes = [
                {name: rate(work, texts) for name, work in CONTESTANTS.items()}
                for _ in range(args.passes + 1)
            ]
            for name in CONTESTANTS:
                print(f"  {name:<38}{statistics.median(rates[name] for rates in passes[1:]):8,.0f}")


if __name__ == "__main__":
    main()
