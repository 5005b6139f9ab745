"""Control charts: real-time contrasts with a learned window, MEWMA and Hotelling's T2."""

from typing import TYPE_CHECKING

from rlkit_data.system.lazy import lazy_names

if TYPE_CHECKING:
    from rlkit_trainers.charts.fitted.chart import Chart, load_chart
    from rlkit_trainers.charts.fitted.fitting import ReferenceWarning, fit_chart
    from rlkit_trainers.charts.fitted.watching.incidents import Incident, Score
    from rlkit_trainers.charts.fitted.watching.monitor import Alarm
    from rlkit_trainers.charts.pictures.incidents import draw_chart
    from rlkit_trainers.charts.policies import load_rule
    from rlkit_trainers.charts.settings import QUICK, Design, Effort
    from rlkit_trainers.charts.statistics.detector import Detector
    from rlkit_trainers.charts.study.calibration import calibrate
    from rlkit_trainers.charts.study.env import ChartEnv
    from rlkit_trainers.charts.study.log import log, read_log
    from rlkit_trainers.charts.study.pipeline import run_study
    from rlkit_trainers.charts.study.plant.learning import learn_chart
    from rlkit_trainers.charts.study.results import evaluate
    from rlkit_trainers.charts.study.simulation import Process
    from rlkit_trainers.charts.study.training import train

__all__ = [
    "QUICK",
    "Alarm",
    "Chart",
    "ChartEnv",
    "Design",
    "Detector",
    "Effort",
    "Incident",
    "Process",
    "ReferenceWarning",
    "Score",
    "calibrate",
    "draw_chart",
    "evaluate",
    "fit_chart",
    "learn_chart",
    "load_chart",
    "load_rule",
    "log",
    "read_log",
    "run_study",
    "train",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "statistics.detector": ["Detector"],
        "fitted.chart": ["Chart", "load_chart"],
        "fitted.fitting": ["ReferenceWarning", "fit_chart"],
        "fitted.watching.incidents": ["Incident", "Score"],
        "fitted.watching.monitor": ["Alarm"],
        "pictures.incidents": ["draw_chart"],
        "policies": ["load_rule"],
        "settings": ["QUICK", "Design", "Effort"],
        "study.calibration": ["calibrate"],
        "study.env": ["ChartEnv"],
        "study.log": ["log", "read_log"],
        "study.pipeline": ["run_study"],
        "study.plant.learning": ["learn_chart"],
        "study.results": ["evaluate"],
        "study.simulation": ["Process"],
        "study.training": ["train"],
    },
    extra="train",
)
