"""What a chart computes, and the sizes of a study. Commands read these, so NumPy is not imported here."""

from dataclasses import dataclass

from rlkit_trainers.config import check_choice, check_range

BACKENDS = ("compiled", "sklearn", "lightgbm", "cuml")
FORESTS = ("balanced", "full")
PROCESSES = ("gaussian", "two-mode")
CHARTS = ("combined", "forest", "mewma", "t2")
LEARNERS = ("mixture", "lightgbm", "lightgbm-combined", "pg", "sac")
NETWORKS = ("cnn-lstm", "cnn")
REWARDS = ("alg1", "morl", "run-length")
INPUTS = ("distances", "rows")
MAX_WINDOW, MAX_WINDOWS, MAX_TREES = 32, 8, 10_000
MAX_REFERENCE_ROWS, MAX_VARIABLES = 1500, 2000
MIN_ARL0, MAX_ARL0 = 20, 20_000
GAP = 20  # Rows between alarms that are still one incident.


def check_arl0(arl0: float) -> None:
    check_range("arl0", arl0, MIN_ARL0, MAX_ARL0)


@dataclass(frozen=True)
class Design:
    """The statistics of a chart: a forest's for each window, then MEWMA's and Hotelling's T2.

    Attributes:
        windows: in rows, rising. With none, there is no forest.
        forest: `balanced` trees draw as many reference rows as window rows; `full` ones bootstrap all rows.
        trees: of a forest. LightGBM boosts for as many rounds.
        smoothing: MEWMA's weight on the newest row.
        device: where LightGBM runs: cpu, gpu or cuda.
    """

    windows: tuple[int, ...] = (5, 10, 15)
    forest: str = "balanced"
    backend: str = "compiled"
    trees: int = 150
    smoothing: float = 0.1
    device: str = "cpu"

    def __post_init__(self) -> None:
        object.__setattr__(self, "windows", tuple(sorted(set(map(int, self.windows)))))
        check_range("The number of windows", len(self.windows), 0, MAX_WINDOWS)
        for window in self.windows:
            check_range("A window", window, 2, MAX_WINDOW)
        check_choice("forest", self.forest, FORESTS)
        check_choice("backend", self.backend, BACKENDS)
        check_range("trees", self.trees, 10, MAX_TREES)
        check_range("smoothing", self.smoothing, 0.05, 1)

    @property
    def names(self) -> list[str]:
        return [*(f"window {window}" for window in self.windows), "MEWMA", "T2"]


@dataclass(frozen=True)
class Effort:
    """How much a study simulates and trains.

    Attributes:
        calibration_runs, in_control_runs: about how many runs set the limits, and check them afresh.
        episodes: in the log.
        shifted_runs: for each fault.
        updates: of each neural learner.
        learners: as `chart study --learner` takes them.
    """

    calibration_runs: int = 1300
    episodes: int = 1200
    in_control_runs: int = 700
    shifted_runs: int = 160
    updates: int = 1000
    learners: tuple[str, ...] = (
        "mixture",
        "lightgbm",
        "lightgbm-combined",
        "pg/cnn-lstm/alg1",
        "sac/cnn/morl",
    )


QUICK = Effort(60, 120, 40, 10, 20, ("mixture", "lightgbm", "lightgbm-combined"))
