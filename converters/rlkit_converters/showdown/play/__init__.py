"""Battles on a Showdown server: a policy as a poke-env player, and a private server to play on."""

from typing import TYPE_CHECKING

from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_converters.showdown.play.player import PolicyPlayer
    from rlkit_converters.showdown.play.server import local_server

__all__ = ["PolicyPlayer", "local_server"]

__getattr__, __dir__ = lazy_names(
    __name__, {"player": ["PolicyPlayer"], "server": ["local_server"]}, extra="showdown"
)
