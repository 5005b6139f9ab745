"""Discrete SAC with a chart's networks."""

from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from rlkit_trainers.charts.neural import networks
from rlkit_trainers.charts.settings import NETWORKS
from rlkit_trainers.config import setting
from rlkit_trainers.teachers.discrete_sac import DiscreteSAC, DiscreteSACConfig


@dataclass(frozen=True)
class ChartSACConfig(DiscreteSACConfig):
    # A chart's states are histories already.
    online_only: ClassVar[tuple[str, ...]] = (
        *DiscreteSACConfig.online_only,
        *DiscreteSACConfig.history_settings,
    )

    learning_rate: float = 1e-3
    network: str = setting(NETWORKS[0], "The actor's network.", choices=NETWORKS)


class ChartSAC(DiscreteSAC):
    """Discrete SAC on histories [L, F]. `chart train sac` makes those from a chart's log."""

    name = "chart-sac"
    config_class = ChartSACConfig
    config: ChartSACConfig

    def make_actor(self) -> nn.Module:
        return networks.make_actor(self.config.network, self.schema, self.actions.count)

    def make_critic(self) -> nn.Module:
        return networks.make_critic(self.schema, self.actions.count)


ALGORITHM = ChartSAC
