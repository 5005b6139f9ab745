"""A trained policy as a poke-env player."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from poke_env.battle import AbstractBattle
from poke_env.player import SingleBattleOrder

from rlkit_converters.showdown.iterator import Decision
from rlkit_converters.showdown.live import LiveBattle
from rlkit_converters.showdown.play.recovery import RecoveringPlayer
from rlkit_converters.showdown.schema import codec_of, embedder_of
from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Schema

USUAL_FORMATS = {
    "singles": "gen9randombattle",
    "doubles": "gen9randomdoublesbattle",
    "vgc": "gen9vgc2025regi",
}
_GATHERING_SECONDS = 0.002  # For which a decision waits for those of other battles to join its batch.


class BattlePolicy(Protocol):
    """What a player needs of the model that `rlkit_trainers.battle.load_battle_model` gives."""

    schema: Schema

    def new_history(self) -> Any: ...

    def act(
        self, states: np.ndarray, action_masks: np.ndarray, *, histories: Sequence[Any]
    ) -> np.ndarray: ...


@dataclass
class _Game:
    """One battle in progress, with the decision at hand."""

    history: Any
    battle: LiveBattle = field(default_factory=LiveBattle)
    decision: Decision | None = None
    mask: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))


class PolicyPlayer(RecoveringPlayer):
    """Plays singles or doubles by a policy, which sees the features that it learnt from.

    Args:
        battle_format: by default one that suits the policy.
        options: the others of poke-env's `Player`.

    Attributes:
        invalid_choices: how many choices the server refused as against the rules.
        unavailable_choices: how many it had offered, and then refused for something hidden, such as Imprison.
    """

    def __init__(self, policy: BattlePolicy, *, battle_format: str | None = None, **options: Any) -> None:
        self.policy, self._codec = policy, codec_of(policy.schema)
        self._embedder = embedder_of(policy.schema)
        self.invalid_choices = self.unavailable_choices = 0
        self._games: dict[str, _Game] = {}
        self._batch: list[tuple[_Game, asyncio.Future[int]]] = []
        super().__init__(battle_format=battle_format or USUAL_FORMATS[self._codec.name], **options)

    async def choose_move(self, battle: AbstractBattle) -> SingleBattleOrder:
        return SingleBattleOrder(await self._choose(battle))

    async def teampreview(self, battle: AbstractBattle) -> str:
        return await self._choose(battle)

    async def _handle_battle_message(self, split_messages: list[list[str]]) -> None:
        room, lines = split_messages[0][0][1:], ["|".join(parts) for parts in split_messages]
        if "|init|battle" in lines:
            self._games[room] = _Game(self.policy.new_history())
        if game := self._games.get(room):
            game.battle.feed(lines)
        self.invalid_choices += sum(line.startswith("|error|[Invalid") for line in lines)
        self.unavailable_choices += sum(line.startswith("|error|[Unavailable") for line in lines)
        await super()._handle_battle_message(split_messages)
        if "|deinit" in lines:
            self._games.pop(room, None)

    async def _answer_after_failure(self, battle: AbstractBattle) -> None:
        await self._handle_battle_request(battle)  # The policy goes by a tracker of its own.

    async def _choose(self, battle: AbstractBattle) -> str:
        """Asked again after a refusal, it makes its next best choice."""
        game = self._games[battle.battle_tag]
        if decision := game.battle.decision():
            game.decision, game.mask = decision, self._mask(decision, game.battle)
        if game.decision is None or not game.mask.any():
            return "/choose default"
        loop = asyncio.get_running_loop()
        if not self._batch:
            loop.call_later(_GATHERING_SECONDS, self._decide)
        self._batch.append((game, answer := loop.create_future()))
        action = await answer
        if not game.mask[action]:
            raise UnsuitableError(f"The policy chose action {action}, which its mask forbids.")
        game.mask[action] = False
        return f"/choose {self._codec.decode(action, game.decision.kind)}"

    def _mask(self, decision: Decision, battle: LiveBattle) -> np.ndarray:
        if (header := battle.state.header).slots != self._codec.slots:
            raise UnsuitableError(
                f"The policy learnt {self._codec.name}, but {self.format} is {header.game_type}. "
                f"Choose a format such as {USUAL_FORMATS[self._codec.name]}."
            )
        for slot in filter(None, decision.request.get("active", ())):
            # A switch that a hidden ability may forbid is not worth a refusal.
            slot["trapped"] = slot.get("trapped") or slot.get("maybeTrapped")
        return self._codec.mask(decision.request)

    def _decide(self) -> None:
        (games, answers), self._batch = zip(*self._batch, strict=True), []
        try:
            snapshots = [self._embedder.snapshot(game.battle.state) for game in games]
            states = self._embedder.embed_snapshots(snapshots, games[0].battle.state.header.generation)
            masks, histories = np.stack([game.mask for game in games]), [game.history for game in games]
            actions = self.policy.act(states, masks, histories=histories)
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for history, state, action, answer in zip(histories, states, actions, answers, strict=True):
            history.add(state, action, 0.0)
            answer.set_result(int(action))
