"""The arm as a picture: from the side, and from above."""

import numpy as np

from rlkit_data.errors import require
from rlkit_trainers.envs.arm.kinematics import frames
from rlkit_trainers.envs.arm.limits import Limits

SIDE, PIXELS_PER_METRE = 264, 220
VIEWS = (("from the side", 2, (60, 240)), ("from above", 1, (SIDE + 60, 132)))  # The upward axis, the origin.


def draw(angles: np.ndarray, goal: np.ndarray, tolerance: float, limits: Limits) -> np.ndarray:
    """[height, width, 3] uint8."""
    picture = require("PIL.Image", "train").new("RGB", (2 * SIDE, SIDE), "white")
    pen = require("PIL.ImageDraw", "train").Draw(picture)
    joints = np.vstack([np.zeros(3), frames(angles)[:, :3, 3]])
    points = np.vstack([limits.box_low, limits.box_high, goal, joints]).clip(-2, 2)
    for title, up, origin in VIEWS:
        low, high, target, *arm = map(tuple, origin + points[:, [0, up]] * (1, -1) * PIXELS_PER_METRE)
        pen.text((origin[0] - 52, 4), title, fill="grey")
        pen.rectangle((low[0], high[1], high[0], low[1]), outline="lightgrey")
        pen.ellipse(_around(target, tolerance * PIXELS_PER_METRE), fill="lightgreen")
        pen.line(arm, fill="slategrey", width=6, joint="curve")
        for joint in arm[:-1]:
            pen.ellipse(_around(joint, 4), fill="black")
        pen.ellipse(_around(arm[-1], 4), fill="orangered")
    return np.asarray(picture)


def _around(centre: tuple[float, ...], radius: float) -> list[float]:
    return [centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius]
