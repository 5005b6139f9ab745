"""A teacher's medium level: the weights, on the way to the best, that play about halfway from random to them.

Halfway is known only at the end, so until then the weights of every validation wait in a hidden folder.
"""

import logging
import shutil
from collections.abc import Mapping

import torch

from rlkit_trainers.runs.curves import draw_curves
from rlkit_trainers.runs.run import CURVES, WEIGHTS, Run

STAGES = ".stages"
NEAR = 0.3  # How far from halfway a medium level may lie without a warning, as a share of the whole way.

logger = logging.getLogger(__name__)


def save_stage(run: Run, steps: int, weights: Mapping[str, torch.Tensor]) -> None:
    (run.path / STAGES).mkdir(exist_ok=True)
    run.write_tensors(f"{STAGES}/{steps}", weights)


def keep_medium(run: Run, random_return: float) -> None:
    """Write `run.medium`, and delete the stages."""
    rows, medium = run.metrics, run.medium
    files = {row["steps"]: medium.path / WEIGHTS for row in medium.metrics[-1:]}  # From before a resume.
    files |= {int(file.name): file for file in (run.path / STAGES).glob("[0-9]*")}
    returns = [row["validation"]["mean_return"] for row in rows]
    best = max(index for index, row in enumerate(rows) if row["best"])
    way = returns[best] - random_return
    misses = {
        index: abs(returns[index] - random_return - way / 2)
        for index in range(best + 1)
        if rows[index]["steps"] in files
    }
    if misses:
        chosen = min(misses, key=misses.__getitem__)
        rows = [*rows[:chosen], rows[chosen] | {"best": True}]
        medium.path.mkdir(exist_ok=True)
        medium.write(WEIGHTS, files[rows[-1]["steps"]].read_bytes())
        medium.write_metrics(rows)
        medium.write(CURVES, draw_curves(rows, f"{run.description['algorithm']}, medium"))
        medium.write_description(run.description)
        if misses[chosen] > NEAR * way:
            logger.warning(
                "No checkpoint plays near halfway: %s returns %.4g, random play %.4g and the best %.4g. "
                "Train for more --steps, or lower --validate-every.",
                *(medium.path, returns[chosen], random_return, returns[best]),
            )
    shutil.rmtree(run.path / STAGES, ignore_errors=True)
