"""How often `check` finds shifted actions and hidden resets, and how often it reports them in sound logs."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from benchmarks.checks.logs import beginning, joined, logs_of, shifted
from benchmarks.reporting import row, table
from rlkit_data import Episode, check
from rlkit_schemas import FieldSpec, Schema

TASKS = {
    "tuning": [
        *("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "FrozenLake-v1"),
        *("CliffWalking-v0", "InvertedPendulum-v5", "Hopper-v5", "HalfCheetah-v5", "Reacher-v5"),
    ],
    "held-out": [
        *("MountainCar-v0", "Taxi-v3", "Blackjack-v1", "InvertedDoublePendulum-v5"),
        *("Swimmer-v5", "Walker2d-v5", "Ant-v5", "Pusher-v5"),
    ],
}
SIZES = (300, 1500)
SHIFTED, RESET = "shifted-actions", "hidden-reset"
COLUMNS = ("false alarms", "late", "early", "a third late", "joined in pairs", "all joined")


class InMemory(list):
    """As much of a dataset as `check` uses, without the time that storing takes."""

    @property
    def schema(self) -> Schema:
        return replace(self[0].schema, fields={"states": FieldSpec("float64", self[0]["states"].shape[1:])})

    def read(self, index: int, fields: Collection[str]) -> Episode:
        return self[index]


def named(log: Sequence[Episode]) -> dict[str, list[int]]:
    findings = check(InMemory(log))
    return defaultdict(list, {one.code: one.episodes for one in findings if one.code in (SHIFTED, RESET)})


def trials(log: list[Episode]) -> dict[str, bool]:
    """For each column that the log is long enough for, whether it counts."""
    outcomes = {"false alarms": bool(named(log))}
    for name, rows in (("late", 1), ("early", -1)):
        outcomes[name] = bool(named([shifted(episode, rows) for episode in log])[SHIFTED])
    if len(log) >= 3:
        files = [replace(episode, metadata={"source": number % 3}) for number, episode in enumerate(log)]
        mixed = [shifted(episode, int(episode.metadata["source"] == 1)) for episode in files]
        outcomes["a third late"] = named(mixed)[SHIFTED] == list(range(1, len(log), 3))
        pairs = [joined(log[start : start + 2]) for start in range(0, len(log), 2)]
        outcomes["joined in pairs"] = bool(named(pairs)[RESET])
        outcomes["all joined"] = bool(named([joined(log)])[RESET])
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", choices=TASKS, help="the thresholds were chosen on seeds 0 to 2 of tuning")
    parser.add_argument("--seed", type=int, default=10)
    arguments = parser.parse_args()

    by_task, by_policy = defaultdict(Counter), defaultdict(Counter)
    for task in TASKS[arguments.tasks]:
        for policy, log in logs_of(task, arguments.seed, max(SIZES)).items():
            for size in SIZES:
                outcomes = trials(beginning(log, size)).items()
                kind = (
                    "random"
                    if "random" in policy
                    else "noisy expert"
                    if "nois" in policy
                    else "deterministic expert"
                )
                by_task[task].update(outcomes)
                by_policy[kind].update(outcomes)
    for title, groups in (("task", by_task), ("policy", by_policy)):
        table(title, *COLUMNS)
        for name, counts in sorted(groups.items()):
            row(name, *(f"{counts[c, True]} of {counts[c, True] + counts[c, False]}" for c in COLUMNS))
        print()


if __name__ == "__main__":
    main()
