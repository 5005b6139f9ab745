"""Compiled passes from steps to rows. `table` is that of `cache.blocks.Layout`."""

import numpy as np

from rlkit_data.system.compiling import compiled


@compiled(nogil=True)
def spell_out(
    episodes: np.ndarray, starts: np.ndarray, counts: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """The episode and the step at each place of [batches, B] sequences; step -1 is padding."""
    shape = (*episodes.shape, length)
    episode, step = np.empty(shape, np.int64), np.empty(shape, np.int64)
    for item in np.ndindex(episodes.shape):
        number, start, count, numbers, steps = (
            episodes[item],
            starts[item],
            counts[item],
            episode[item],
            step[item],
        )
        for t in range(length):
            numbers[t], steps[t] = number, start + t if t < count else -1
    return episode, step


@compiled(nogil=True)
def locate(
    table: np.ndarray, episodes: np.ndarray, steps: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The `batches.Places` of flat steps. `spans` is the most to sum, for each step or one for all."""
    blocks, rows, summed, next_rows = np.empty((4, len(steps)), np.int64)
    has_next, reaches_end = np.empty((2, len(steps)), np.bool_)
    for i in range(len(steps)):
        episode, step = np.uint64(episodes[i]), steps[i]
        first, length, final = table[episode, 1], table[episode, 2], table[episode, 3]
        blocks[i] = table[episode, 0]
        if step < 0:
            rows[i], summed[i], next_rows[i], has_next[i], reaches_end[i] = -1, 0, -1, False, False
            continue
        # A truncated episode with no final state can be followed only to its last logged state.
        reach = length - 1 + ((final >= 0) | table[episode, 4])
        span = max(1, min(spans[i if len(spans) > 1 else 0], reach - step))
        rows[i], summed[i], reaches_end[i] = first + step, span, step + span >= length
        if step + span < length:
            next_rows[i], has_next[i] = first + step + span, True
        else:
            next_rows[i], has_next[i] = final if final >= 0 else first + step, final >= 0
    return blocks, rows, summed, next_rows, has_next, reaches_end
