"""Many battles between two players on a private server, for `evaluate` and `collect`."""

import asyncio
import logging
import random
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from poke_env import AccountConfiguration, ServerConfiguration
from poke_env.battle import AbstractBattle
from poke_env.concurrency import POKE_LOOP
from poke_env.player import MaxBasePowerPlayer, RandomPlayer, SimpleHeuristicsPlayer

from rlkit_converters.showdown.episodes import to_episodes
from rlkit_converters.showdown.features.embedder import load_embedder
from rlkit_converters.showdown.parsing.protocol import OPPONENT, to_id
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_converters.showdown.play.player import USUAL_FORMATS, BattlePolicy, PolicyPlayer
from rlkit_converters.showdown.play.recovery import RecoveringPlayer
from rlkit_converters.showdown.play.server import local_server
from rlkit_converters.showdown.play.teams import TeamPool
from rlkit_converters.showdown.schema import codec_of, embedder_of
from rlkit_data.episode import Episode
from rlkit_data.errors import RlkitError
from rlkit_schemas import Schema

SCRIPTS = {"random": RandomPlayer, "max-power": MaxBasePowerPlayer, "heuristics": SimpleHeuristicsPlayer}
_AT_ONCE = 48  # Battles in progress, which is also the most that a policy gets in one batch.
_PATIENCE_SECONDS = 180  # For the next battle to end.
_PLAYER, _OPPONENT = "Player", "Opponent"  # How their names begin.

logger = logging.getLogger(__name__)

News = SimpleQueue[str | RlkitError | None]
"""From other threads: the log of a battle, a player's failure, or None for the end of the server."""


@dataclass(frozen=True)
class Game:
    """A finished battle, and the side that the first player had in it."""

    record: BattleRecord
    side: str

    @property
    def outcome(self) -> int:
        return {self.side: 1, OPPONENT[self.side]: -1}.get(self.record.winner or "", 0)

    def episodes(self, like: Schema | None, both: bool) -> list[Episode]:
        """The first player's view, or `both`, with the features and actions of `like` or the usual ones."""
        embedder, codec = (embedder_of(like), codec_of(like)) if like else (load_embedder(), None)
        return to_episodes(self.record, (self.side, OPPONENT[self.side])[: 1 + both], embedder, codec)


class Arena:
    """Two players, each a policy or the name of one of poke-env's in `SCRIPTS`.

    Args:
        format: its id, or an action space for its usual one; by default that of the policy.
        team: for a format without random teams, a file with a team or a folder of such. Both draw from it.
        epsilons: for each player that is scripted, the chance that it makes a random choice instead.
    """

    def __init__(
        self,
        player: BattlePolicy | str,
        opponent: BattlePolicy | str,
        *,
        format: str | None = None,
        team: Path | None = None,
        epsilons: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        spaces = [codec_of(who.schema).name for who in (player, opponent) if not isinstance(who, str)]
        format = to_id(format or [*spaces, "singles"][0])
        self.format = USUAL_FORMATS.get(format, format)
        self.refusals = {"invalid_choices": 0, "unavailable_choices": 0}
        self._player, self._opponent, self._team, self._epsilons = player, opponent, team, epsilons

    def play(self, battles: int, seed: int) -> Iterator[Game]:
        """Each battle as it ends. `refusals` counts those of a first player that is a policy."""
        news: News = SimpleQueue()
        teams = TeamPool(self._team, seed) if self._team else None
        with local_server(seed, news.put) as server, ExitStack() as stack:
            player = self._join(self._player, _PLAYER, server, teams, news, self._epsilons[0])
            opponent = self._join(self._opponent, _OPPONENT, server, teams, news, self._epsilons[1])
            stack.callback(_leave, player, opponent)
            match = asyncio.run_coroutine_threadsafe(
                player.battle_against(opponent, n_battles=battles), POKE_LOOP
            )
            stack.callback(match.cancel)
            for _ in range(battles):
                record = BattleRecord.from_text(_next_log(news))
                self.refusals = {name: getattr(player, name, 0) for name in self.refusals}
                yield Game(record, "p1" if record.header.players["p1"] == player.username else "p2")

    def _join(
        self,
        who: BattlePolicy | str,
        name: str,
        server: ServerConfiguration,
        teams: TeamPool | None,
        news: News,
        epsilon: float,
    ) -> "_Contestant":
        options: dict[str, Any] = {
            "account_configuration": AccountConfiguration(f"{name} {uuid.uuid4().hex[:6]}", None),
            "server_configuration": server,
            "battle_format": self.format,
            "max_concurrent_battles": _AT_ONCE,
            "ping_interval": None,
            "team": teams,
        }
        base = SCRIPTS[who] if isinstance(who, str) else PolicyPlayer
        options |= {} if isinstance(who, str) else {"policy": who}
        player: _Contestant = type(base.__name__, (_Contestant, base), {})(**options)
        player.epsilon = epsilon if isinstance(who, str) else 0.0
        player.logger.handlers, player.logger.propagate = [_Failures(news)], False
        player.logger.setLevel(logging.WARNING)
        return player


class _Contestant(RecoveringPlayer):
    """Goes before a player's own class, to let it stray, and to forget the battles that it has left."""

    epsilon = 0.0

    def choose_move(self, battle: AbstractBattle) -> Any:
        if random.random() < self.epsilon:
            return self.choose_random_move(battle)
        return super().choose_move(battle)  # type: ignore[safe-super]

    async def _handle_battle_message(self, split_messages: list[list[str]]) -> None:
        await super()._handle_battle_message(split_messages)
        if ["", "deinit"] in split_messages:
            self.battles.pop(split_messages[0][0][1:], None)


class _Failures(logging.Handler):
    """poke-env only logs what goes wrong, and then waits for ever."""

    def __init__(self, news: News) -> None:
        super().__init__()
        self.news = news

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if isinstance(error, RlkitError):
            self.news.put(error)
        elif error:
            failure = RlkitError(f"{record.name.split()[0]} failed in a battle: {error!r}")
            failure.__cause__ = error
            self.news.put(failure)
        elif popup := record.getMessage().partition("|popup|")[2]:
            reason = " ".join(popup.replace("|", " ").split())
            self.news.put(RlkitError(f"The server refused: {reason} Check --format and --team."))


def _next_log(news: News) -> str:
    try:
        item = news.get(timeout=_PATIENCE_SECONDS)
    except Empty:
        raise RlkitError(
            f"No battle has ended for {_PATIENCE_SECONDS} seconds. Check that --format is for two."
        ) from None
    if item is None:
        raise RlkitError("The Showdown server stopped before the battles were over. Run this again.")
    if isinstance(item, RlkitError):
        raise item
    return item


def _leave(*players: _Contestant) -> None:
    for player in players:
        if count := player.default_choices:
            logger.warning(
                "poke-env failed on %d requests of %s, which the server answered.",
                count,
                player.username.split()[0],
            )
        player.logger.disabled = True
        player.ps_client._listening_coroutine.cancel()
