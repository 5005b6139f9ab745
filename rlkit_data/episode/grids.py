"""Which states are grids: boards and images, as opposed to lists of numbers."""

MIN_SIDE = 3
MAX_COLOURS = 4  # A last axis this short, after longer ones, holds the channels.


def has_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= MAX_COLOURS < min(shape[:2])


def grid_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """[C, X, Y] for a state of shape [C, X, Y], [X, Y] or [X, Y, C], and None for any other."""
    grid = (shape[2], *shape[:2]) if has_channels_last(shape) else (1, *shape)[-3:]
    return grid if len(shape) in (2, 3) and min(grid[1:]) >= MIN_SIDE else None
