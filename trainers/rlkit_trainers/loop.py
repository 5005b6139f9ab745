"""`fit`: the one loop that trains every algorithm."""

import math
import os
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlkit_data import Dataset
from rlkit_data.progress import progress_bar
from rlkit_schemas.fields import flatten
from rlkit_trainers import processes
from rlkit_trainers.algorithm import Algorithm, Batch
from rlkit_trainers.checkpoints import Progress, load_checkpoint, resumables, save_checkpoint
from rlkit_trainers.curves import draw_curves
from rlkit_trainers.errors import DivergenceError, SettingError, UnsuitableError
from rlkit_trainers.optimizer import Optimizer
from rlkit_trainers.plan import plan_run
from rlkit_trainers.runs import CURVES, WEIGHTS, Run

MIN_EPOCHS, MAX_EPOCHS = 4, 300  # Bounds on the epochs that follow from `Config.updates`.
MAX_VALIDATIONS = 25  # A run of more epochs validates every few of them.
CHECKPOINT_SECONDS = 30
WARM_UP = 0.05  # of all updates


def fit(
    algorithm: str | type[Algorithm],
    dataset: Dataset | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    seed: int | None = None,
    max_minutes: float | None = None,
    device: str = "cpu",
    resume: bool = False,
    init: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Run:
    """Train an algorithm on a dataset or a view, into the run folder `output`.

    Args:
        algorithm: a name such as "bc", or an `Algorithm` class.
        seed: of the weights, the validation split and the order of the batches; 0 by default.
        max_minutes: stop after this long. The learning rate falls to zero over the second half of it.
        resume: continue the run in `output`, if there is one, with its seed, settings and revision.
        init: a run whose best weights to start from.
        settings: fields of the algorithm's config, such as `epochs=10`.
    """
    if max_minutes is not None and not max_minutes > 0:
        raise SettingError(f"max_minutes is {max_minutes}. Give a time above 0.")
    clock = _Clock(time.monotonic(), 60 * (max_minutes or math.inf))
    run, where = Run(output), processes.find_device(device)
    with processes.joined(where), torch.random.fork_rng(devices=[]):
        resuming = processes.from_first(resume and run.can_resume())
        plan = plan_run(algorithm, dataset, run if resuming else None, seed, settings)
        torch.manual_seed(plan.seed)
        try:
            train, valid = plan.split()
            earlier = run if resuming else None if init is None else Run(init)
            learner = plan.algorithm(plan.config, plan.schema(earlier)).to(where)
            training = _Training(learner, train, valid, plan.seed, run)
            if resuming:
                training.progress = load_checkpoint(run, learner, training.batches)
            elif earlier is not None:
                earlier.load_weights(learner)
            else:
                learner.prepare(train)
            with run.writing(plan.describe(learner.schema), resume) if training.leads else nullcontext():
                training.complete(clock)
        except UnsuitableError as error:
            raise UnsuitableError(
                f"{plan.dataset.url} does not suit {plan.algorithm.name}: {error}"
            ) from None
    return run


@dataclass(frozen=True)
class _Clock:
    start: float
    limit: float

    def share_left(self) -> float:
        return processes.from_first(1 - (time.monotonic() - self.start) / self.limit)


class _Training:
    """One call of `fit`. Only the first process validates and writes."""

    def __init__(self, algorithm: Algorithm, train: Dataset, valid: Dataset, seed: int, run: Run) -> None:
        self.algorithm, self.valid, self.seed, self.run = algorithm, valid, seed, run
        self.leads = processes.rank() == 0
        self.batches = algorithm.batches(train, seed)
        if len(self.batches) == 0:
            raise UnsuitableError("it has no step with a known outcome to learn from. Log longer episodes.")
        config = algorithm.config
        epochs = config.epochs or min(max(round(config.updates / len(self.batches)), MIN_EPOCHS), MAX_EPOCHS)
        self.total = epochs * len(self.batches)
        self.validate_every = math.ceil(epochs / MAX_VALIDATIONS) * len(self.batches)
        self.optimizers = [part for part in resumables(algorithm).values() if isinstance(part, Optimizer)]
        self.progress = Progress()

    def complete(self, clock: _Clock) -> None:
        if self.leads and self.progress.updates == 0:
            save_checkpoint(self.run, self.algorithm, self.batches, self.progress)
        self._loop(clock)
        if self.leads:
            self.run.write_metrics(self.progress.rows)
            self.run.write(CURVES, draw_curves(self.progress.rows, self.algorithm.name))
            self.run.load_weights(self.algorithm)
            with torch.no_grad():
                self.algorithm.eval().illustrate(self.valid, self.run.path)
        processes.from_first(None)  # No process returns before the run is whole.

    def _loop(self, clock: _Clock) -> None:
        progress, saved_at, time_left = self.progress, time.monotonic(), 1.0
        with progress_bar(self.total - progress.updates, self.algorithm.name, "update") as bar:
            bar.disable = bar.disable or not self.leads
            while progress.updates < self.total and not progress.finished:
                for batch in self.batches:
                    self._update(batch, time_left)
                    bar.update()
                    time_left = clock.share_left()
                    stop = time_left <= 0 or progress.updates == self.total
                    due = stop or progress.updates % self.validate_every == 0
                    if due:
                        bar.set_postfix(self._validate(), refresh=False)
                    if self.leads and (due or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                        save_checkpoint(self.run, self.algorithm, self.batches, progress)
                        saved_at = time.monotonic()
                    if stop or progress.finished:
                        return

    def _update(self, batch: Batch, time_left: float) -> None:
        done = self.progress.updates
        # Seeding each update anew means that a checkpoint needs no generator's state.
        torch.manual_seed(np.random.SeedSequence([self.seed, processes.rank(), done]).generate_state(1)[0])
        if self.algorithm.config.schedule == "linear":
            scale = min((done + 1) / (WARM_UP * self.total), 1 - done / self.total, 2 * time_left)
            for optimizer in self.optimizers:
                optimizer.rate_scale = scale
        try:
            self.progress.log(self.algorithm.update(batch))
        except DivergenceError as error:
            raise DivergenceError(
                f"Training stopped at update {done + 1}: {error}. {_diagnose(batch)}"
            ) from None

    def _validate(self) -> dict[str, float]:
        """Add a row of metrics, and keep the weights if they are the best so far."""
        algorithm, progress = self.algorithm, self.progress
        with torch.no_grad():
            metrics = processes.from_first(algorithm.eval().assess(self.valid) if self.leads else {})
        algorithm.train()
        for name, value in metrics.items():
            if not math.isfinite(value) and algorithm.objective in (name, None):
                raise DivergenceError(
                    f"Training stopped at update {progress.updates}: the validation {name} is {value}. "
                    "Run `rlkit-data check` on the dataset, or lower --learning-rate."
                )
        rating = (
            0
            if algorithm.objective is None
            else metrics[algorithm.objective] * (-1 if algorithm.maximise else 1)
        )
        best = progress.best is None or rating <= progress.best
        train = {name: total / count for name, (total, count) in progress.logged.items()}
        where = {"epoch": progress.updates / len(self.batches), "updates": progress.updates}
        progress.rows.append({**where, "best": best, "train": train, "validation": metrics})
        progress.logged, progress.finished = {}, algorithm.is_finished(metrics)
        if best:
            progress.best = rating
        if self.leads:
            if best:
                self.run.write_tensors(WEIGHTS, algorithm.state_dict())
            self.run.write_metrics(progress.rows)
        return dict(list(metrics.items())[:2])


def _diagnose(batch: Batch) -> str:
    """The likely cause of a NaN loss on `batch`, and the fix."""
    for path, values in flatten(batch).items():
        if isinstance(values, torch.Tensor) and not values.isfinite().all():
            return (
                f"Field '{path}' holds NaN or infinity. `rlkit-data check` names the episodes to leave out."
            )
    return "The batch is finite, so lower --learning-rate."
