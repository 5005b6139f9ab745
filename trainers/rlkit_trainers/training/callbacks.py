"""Who hears of each validation: the user's functions, and TensorBoard."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from rlkit_data.errors import SettingError, require
from rlkit_trainers.runs.run import TENSORBOARD, Run

Row = dict[str, Any]
Callback = Callable[[Row], object]


class Callbacks:
    """Made before training, so that a missing library or a wrong argument costs nothing."""

    def __init__(
        self, functions: Iterable[Callback] | Callback | None = (), tensorboard: bool = False
    ) -> None:
        given: Any = functions or ()
        self._functions = list(given) if isinstance(given, Iterable) else [given]
        if not all(map(callable, self._functions)):
            raise SettingError(f"callbacks is {functions!r}. Give a list of functions that take the metrics.")
        self._tensorboard = tensorboard and require("tensorboard", "tensorboard")

    @contextmanager
    def listening(self, run: Run, earlier: Sequence[Row]) -> Iterator[Callback]:
        """A function to call with each new row of metrics."""
        if not self._tensorboard:
            yield self._call
            return
        from torch.utils.tensorboard import SummaryWriter

        # A killed run may have logged past its checkpoint, so the events are written anew.
        shutil.rmtree(run.path / TENSORBOARD, ignore_errors=True)
        with SummaryWriter(str(run.path / TENSORBOARD)) as writer:

            def write(row: Row) -> None:
                for split in ("train", "validation"):
                    for name, value in row[split].items():
                        writer.add_scalar(f"{split}/{name}", value, row.get("steps", row["updates"]))
                writer.flush()

            def write_and_call(row: Row) -> None:
                write(row)
                self._call(row)

            for row in earlier:
                write(row)
            yield write_and_call

    def _call(self, row: Row) -> None:
        for function in self._functions:
            with torch.random.fork_rng(devices=[]):  # Whatever it draws or edits, the run stays the same.
                function(deepcopy(row))
