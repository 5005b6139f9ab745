"""poke-env's tracker fails on a few rare events, and its player then never answers. This one plays on."""

from poke_env.battle import AbstractBattle
from poke_env.player import Player

from rlkit_data.errors import RlkitError

_ANSWERED = (["request"], ["error"])


class RecoveringPlayer(Player):
    """Takes a message line by line, so that one that fails costs no other.

    Attributes:
        default_choices: how often the server chose for it, after such a failure.
    """

    default_choices = 0

    async def _handle_battle_message(self, split_messages: list[list[str]]) -> None:
        room, *lines = split_messages
        for line in lines:
            try:
                await super()._handle_battle_message([room, line])
            except Exception as error:
                battle = self.battles.get(room[0][1:])
                if battle is None or isinstance(error, RlkitError):
                    raise
                if line[1:2] in _ANSWERED:
                    await self._answer_after_failure(battle)

    async def _answer_after_failure(self, battle: AbstractBattle) -> None:
        if not battle.wait:
            self.default_choices += 1
            await self.ps_client.send_message(self.choose_default_move().message, battle.battle_tag)
