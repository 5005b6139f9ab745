"""Bomberman for four players: the environment, its encoder, and pictures of its states."""

from rlkit_trainers.envs.bomberman.drawing import draw
from rlkit_trainers.envs.bomberman.encoding import encode
from rlkit_trainers.envs.bomberman.env import BombermanEnv
from rlkit_trainers.envs.bomberman.opponents import OPPONENTS

__all__ = ["OPPONENTS", "BombermanEnv", "draw", "encode"]
