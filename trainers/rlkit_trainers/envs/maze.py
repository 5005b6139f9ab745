"""A small maze whose shortest paths are known: the Dyna maze of Sutton and Barto."""

from typing import Any

import gymnasium
import numpy as np

LAYOUT = (
    ".......#G",
    "..#....#.",
    "..#....#.",
    "..#......",
    ".....#...",
    ".........",
)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # (row, column) of up, right, down and left
MAX_STEPS = 40
CELL_PIXELS = 32
COLOURS = {".": (245, 245, 240), "#": (70, 70, 80), "G": (60, 170, 90), "agent": (40, 110, 220)}

_CELLS = {
    (row, column): mark for row, line in enumerate(LAYOUT) for column, mark in enumerate(line) if mark != "#"
}
_PLACES, _MARKS = list(_CELLS), list(_CELLS.values())
_GOAL = _MARKS.index("G")


def _neighbour(cell: int, move: tuple[int, int]) -> int:
    place = (_PLACES[cell][0] + move[0], _PLACES[cell][1] + move[1])
    return _PLACES.index(place) if place in _CELLS else cell


_NEXT = np.array([[_neighbour(cell, move) for move in MOVES] for cell in range(len(_PLACES))])


class MazeEnv(gymnasium.Env[int, Any]):
    """The state numbers the agent's cell, at first a random one. The goal pays 1 and ends the episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Discrete(len(_PLACES))  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self._distances = np.where(np.arange(len(_PLACES)) == _GOAL, 0, np.inf)
        for _ in _PLACES:
            self._distances = np.minimum(self._distances, 1 + self._distances[_NEXT].min(axis=1))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell, self._steps = int(self.np_random.choice(np.flatnonzero(self._distances))), 0
        return self._cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._cell, self._steps = int(_NEXT[self._cell, action]), self._steps + 1
        arrived = self._cell == _GOAL
        return self._cell, float(arrived), arrived, not arrived and self._steps >= MAX_STEPS, {}

    def render(self) -> Any:
        cells = np.array([[COLOURS[mark] for mark in line] for line in LAYOUT], np.uint8)
        cells[_PLACES[self._cell]] = COLOURS["agent"]
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def teacher_action(self) -> int:
        """The first move of a shortest path."""
        return int(self._distances[_NEXT[self._cell]].argmin())
