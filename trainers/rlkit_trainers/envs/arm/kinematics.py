"""Forward kinematics of a seven-joint arm with the published dimensions of the Franka Emika Panda."""

import numpy as np

JOINTS = 7
# Modified Denavit-Hartenberg parameters (Craig's convention) of the joints and the flange, in m and rad.
LINK_LENGTHS = np.array([0, 0, 0, 0.0825, -0.0825, 0, 0.088, 0])
LINK_OFFSETS = np.array([0.333, 0, 0.316, 0, 0.384, 0, 0, 0.107])
LINK_TWISTS = np.array([0, -1, 1, 1, -1, 1, 1, 0]) * np.pi / 2

_COS, _SIN = np.cos(LINK_TWISTS).round(), np.sin(LINK_TWISTS).round()
_LINKS = np.array(
    [
        [[1, 0, 0, length], [0, cos, -sin, -sin * offset], [0, sin, cos, cos * offset], [0, 0, 0, 1]]
        for length, offset, cos, sin in zip(LINK_LENGTHS, LINK_OFFSETS, _COS, _SIN, strict=True)
    ]
)


def frames(angles: np.ndarray) -> np.ndarray:
    """[8, 4, 4]: the pose of each joint, which turns about its own z axis, and last that of the hand.

    T[i] = T[i - 1] * RotX(twist[i]) * TransX(length[i]) * TransZ(offset[i]) * RotZ(angles[i]).
    """
    cos, sin, poses = np.cos(angles)[:, None], np.sin(angles)[:, None], _LINKS.copy()
    x, y = _LINKS[:JOINTS, :, 0], _LINKS[:JOINTS, :, 1]
    poses[:JOINTS, :, 0], poses[:JOINTS, :, 1] = cos * x + sin * y, cos * y - sin * x
    for joint in range(1, len(poses)):
        poses[joint] = poses[joint - 1] @ poses[joint]
    return poses


def hand_position(angles: np.ndarray) -> np.ndarray:
    """[3] from angles [7]."""
    return frames(angles)[-1, :3, 3]


def jacobian(angles: np.ndarray) -> np.ndarray:
    """[3, 7]: how the hand moves as each joint turns. J[:, i] = axis[i] x (hand - origin[i])."""
    poses = frames(angles)
    return np.cross(poses[:JOINTS, :3, 2], poses[-1, :3, 3] - poses[:JOINTS, :3, 3]).T
