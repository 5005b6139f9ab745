"""Items: what one row of a batch is. An item is named by its episode and its first step.

A history is named by its last.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from rlkit_data.loader.options import Keep, check_counts
from rlkit_data.store.view import View


@dataclass(frozen=True, eq=False)
class Items:
    """
    Attributes:
        counts: [episodes]. Item j of an episode starts at step j * stride.
        length: of a sequence. A transition has no time axis, and an episode's is the longest in its batch.
        description: tells apart loaders whose states must not be exchanged.
    """

    kind: Literal["transitions", "sequences", "histories", "episodes"]
    counts: np.ndarray
    description: str
    stride: int = 1
    length: int = 1


def transitions(view: View, keep: Keep) -> Items:
    if keep not in get_args(Keep):
        raise ValueError(f"keep is {keep!r}. Choose from {get_args(Keep)}.")
    keeps_last = view.table("has_final_state").astype(bool) | (keep == "all")
    if keep == "learnable":
        keeps_last |= view.table("terminated").astype(bool)
    return Items("transitions", view.table("length") - 1 + keeps_last, f"transitions, keep={keep}")


def sequences(view: View, length: int, stride: int | None) -> Items:
    """Sequences follow one another until one reaches the episode's end."""
    stride = length if stride is None else stride
    check_counts(1, length=length, stride=stride)
    steps = view.table("length")
    counts = np.minimum(1 + -(-np.maximum(steps - length, 0) // stride), -(-steps // stride))
    return Items(
        "sequences", counts, f"sequences, length={length}, stride={stride}", int(stride), int(length)
    )


def histories(view: View, length: int) -> Items:
    check_counts(1, length=length)
    return Items("histories", view.table("length"), f"histories, length={length}", length=int(length))


def episodes(view: View) -> Items:
    return Items("episodes", np.ones(len(view.numbers), int), "padded episodes")
