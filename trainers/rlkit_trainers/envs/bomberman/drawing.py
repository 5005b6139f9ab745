"""Pictures of Bomberman states."""

import numpy as np

from rlkit_trainers.envs.bomberman.encoding import (
    AGENT,
    BOMBS,
    COINS,
    CRATES,
    ENEMIES,
    FIRE_SCALE,
    FIRES,
    TEAMMATE,
    WALLS,
)

TILE = 20  # pixels
_BACKGROUND = (236, 232, 222)
_U, _V = np.meshgrid(*2 * [np.linspace(-1, 1, TILE)])
_SQUARE, _DISC = np.maximum(abs(_U), abs(_V)), np.hypot(_U, _V)

# Channel, the value at which it is opaque, its shape on a tile, and its colour; bottom layer first.
_LAYERS = (
    (WALLS, 1, _SQUARE <= 1, (74, 78, 88)),
    (CRATES, 1, _SQUARE < 0.9, (190, 148, 96)),
    (FIRES, 1 / FIRE_SCALE, _SQUARE <= 1, (250, 140, 50)),
    (COINS, 1, _DISC < 0.5, (235, 190, 0)),
    (ENEMIES, 1, _DISC < 0.85, (205, 50, 60)),
    (TEAMMATE, 1, _DISC < 0.85, (110, 195, 170)),
    (AGENT, 1, _DISC < 0.85, (30, 100, 225)),
    (BOMBS, 0.25, _DISC < 0.55, (15, 15, 15)),
)


def draw(state: np.ndarray) -> np.ndarray:
    """A state [C, X, Y] as an image [Y * TILE, X * TILE, 3] uint8. Predicted, partial values show faintly."""
    image = np.full((state.shape[2] * TILE, state.shape[1] * TILE, 3), _BACKGROUND, np.float32)
    for channel, opaque, shape, colour in _LAYERS:
        opacity = np.kron((state[channel].T / opaque).clip(0, 1), shape).astype(np.float32)[..., None]
        image += opacity * (np.array(colour, np.float32) - image)
    return image.round().astype(np.uint8)
