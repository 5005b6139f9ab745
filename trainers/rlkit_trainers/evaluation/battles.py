"""`evaluate --env showdown`: judge a player by the battles that it wins."""

import os
from typing import Any

from rlkit_data.progress import progress_bar
from rlkit_trainers.battle.arena import SHOWDOWN, TEACHER, Contestant, name_of, open_arena
from rlkit_trainers.play.episodes import mean_and_error


def evaluate_battles(
    player: Contestant,
    opponent: Contestant | None,
    battles: int,
    seed: int,
    *,
    format: str | None,
    team: str | os.PathLike[str] | None,
    device: str,
) -> dict[str, Any]:
    """A battle's return is +1, -1, or 0 for a tie."""
    arena, outcomes = open_arena(player, opponent, format=format, team=team, device=device), []
    with progress_bar(battles, "play", "battle") as bar:
        for game in arena.play(battles, seed):
            outcomes.append(game.outcome)
            bar.update()
    result = {"env": SHOWDOWN, "format": arena.format, "opponent": name_of(opponent or TEACHER)}
    result |= {"episodes": battles, "seed": seed}
    result |= {name: outcomes.count(outcome) for name, outcome in (("wins", 1), ("losses", -1), ("ties", 0))}
    result["win_rate"], result["win_rate_standard_error"] = mean_and_error([o > 0 for o in outcomes])
    result["mean_return"], result["standard_error"] = mean_and_error(outcomes)
    return result | arena.refusals
