"""The command `chart`. Loading this module imports neither NumPy nor torch."""

import click

from rlkit_trainers.charts.cli.fit import fit
from rlkit_trainers.charts.cli.monitor import monitor
from rlkit_trainers.charts.cli.study import calibrate, evaluate, log, study, train


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, commands=[fit, monitor, study, calibrate, log, train, evaluate])
def chart() -> None:
    """Watch a process with a control chart, or learn one.

    `fit` and `monitor` are for your own process. `study` runs the four steps after it on a simulated one.
    """
