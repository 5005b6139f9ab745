"""`study`: every step in turn, into one folder. Steps that are there already are not done again."""

from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from rlkit_data.errors import RunError, SettingError
from rlkit_data.system.atomic import atomic_output
from rlkit_trainers.charts.saved import ChartFolder, Location
from rlkit_trainers.charts.settings import NETWORKS, REWARDS, Design, Effort, check_arl0
from rlkit_trainers.charts.study.calibration import calibrate
from rlkit_trainers.charts.study.log import log
from rlkit_trainers.charts.study.results import Results, evaluate
from rlkit_trainers.charts.study.simulation import Process
from rlkit_trainers.charts.study.training import check_learner, is_neural, train
from rlkit_trainers.config import check_choice
from rlkit_trainers.registry import canonical_name

ALL = (
    "mixture",
    "lightgbm",
    "lightgbm-combined",
    *map("/".join, product(("pg", "sac"), NETWORKS, ("alg1", "morl"))),
)


def run_study(
    output: Location,
    effort: Effort | None = None,
    *,
    arl0: float = 200,
    design: Design | None = None,
    process: Process | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Results:
    """Write `limits`, `log.rlkit`, `policies/NAME` and `results` into the folder `output`."""
    folder, effort = Path(output).expanduser(), effort or Effort()
    check_arl0(arl0)
    names = dict.fromkeys(name for given in effort.learners for name in (ALL if given == "all" else [given]))
    learners = {name.replace("/", "-").replace(":", "-"): _parse(name, effort) for name in names}
    sizes = {"episodes": effort.episodes, "updates": effort.updates}
    if ChartFolder(folder, "study").exists():
        with ChartFolder(folder, "study").opened() as (earlier, _):
            differing = [f"{name} {earlier[name]}" for name, size in sizes.items() if earlier[name] != size]
        if differing:
            raise RunError(
                f"{folder} holds a study with {differing[0]}. Keep that, or choose another folder."
            )
    else:
        ChartFolder(folder, "study").check_replaceable(overwrite=False)
        with atomic_output(folder) as draft:
            ChartFolder(draft, "study").save(sizes)
    common: dict[str, Any] = {"seed": seed, "workers": workers}
    limits = calibrate(
        folder / "limits", arl0=arl0, runs=effort.calibration_runs, design=design, process=process, **common
    )
    if not (folder / "log.rlkit").exists():
        log(limits, folder / "log.rlkit", episodes=effort.episodes, **common)
    for name, (learner, settings) in learners.items():
        if not ChartFolder(folder / "policies" / name, "policy").exists():
            train(learner, folder / "log.rlkit", folder / "policies" / name, seed=seed, **settings)
    runs = {name: asdict(effort)[name] for name in ("in_control_runs", "shifted_runs")}
    policies = [folder / "policies" / name for name in learners]
    return evaluate(limits, policies, folder / "results", overwrite=True, **runs, **common)


def _parse(name: str, effort: Effort) -> tuple[str, dict[str, Any]]:
    """A learner and its settings, from a name such as sac/cnn/morl."""
    learner, *parts = name.split("/")
    check_learner(learner := canonical_name(learner))
    if not is_neural(learner):
        if parts:
            raise SettingError(f"{learner} takes no network and no reward. Write it alone.")
        return learner, {}
    for part in parts:
        check_choice(
            f"A part of {name}", part, REWARDS if learner.startswith("d3rlpy") else (*NETWORKS, *REWARDS)
        )
    return learner, {"network" if part in NETWORKS else "reward": part for part in parts} | {
        "updates": effort.updates
    }
