"""The policy gradient with a chart's networks."""

from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from rlkit_trainers.charts.neural import networks
from rlkit_trainers.charts.settings import NETWORKS
from rlkit_trainers.config import setting
from rlkit_trainers.teachers.reinforce import Reinforce, ReinforceConfig


@dataclass(frozen=True)
class ChartPGConfig(ReinforceConfig):
    # A chart's states are histories already.
    online_only: ClassVar[tuple[str, ...]] = (*ReinforceConfig.online_only, *ReinforceConfig.history_settings)

    learning_rate: float = 1e-3
    entropy: float = 0.1  # In control one window is nearly always best, and the policy would settle on it.
    network: str = setting(NETWORKS[0], "The policy's network.", choices=NETWORKS)


class ChartPG(Reinforce):
    """The policy gradient on histories [L, F]. `chart train pg` makes those from a chart's log."""

    name = "chart-pg"
    config_class = ChartPGConfig
    config: ChartPGConfig

    def make_actor(self) -> nn.Module:
        return networks.make_actor(self.config.network, self.schema, self.actions.count)


ALGORITHM = ChartPG
