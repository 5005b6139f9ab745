"""Turns a battle state into a vector of named features, the same for a log and a live battle."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import cache, lru_cache

import numpy as np

from rlkit_converters.showdown.dex import LATEST_GENERATION
from rlkit_converters.showdown.features.blocks import Block
from rlkit_converters.showdown.features.engineered import engineered_blocks
from rlkit_converters.showdown.features.raw import raw_blocks
from rlkit_converters.showdown.features.snapshot import SNAPSHOT_BYTES, Snapshots, take_snapshot
from rlkit_converters.showdown.features.tables import load_tables
from rlkit_converters.showdown.state.battle import BattleState
from rlkit_data.errors import FormatError

FEATURE_SETS = ("simple", "raw", "full")
_SIMPLE = re.compile(
    r"decision\..*|battle\.(turn|as_p2)"
    r"|(own|foe)\.\d\.(hp|fainted|active|revealed|stat\.spe|type\..*|move\.\d\.(power|pp|type\..*))"
)


class Embedder:
    """Features of a battle state. -1 means absent or not known.

    Args:
        features: `simple`, `raw`, `full`, feature names, or patterns such as `own.*.hp`; several as a list
            or joined by commas. They come in the order asked for, each once.

    Attributes:
        feature_names: one for each entry of the vector.
    """

    def __init__(self, features: str | Iterable[str] = "full") -> None:
        wanted = features.split(",") if isinstance(features, str) else features
        self.feature_names = tuple(dict.fromkeys(name for item in wanted for name in _expand(item.strip())))
        if not self.feature_names:
            raise FormatError(f"no features were chosen. Name some, or one of {', '.join(FEATURE_SETS)}.")
        columns = [_columns()[name] for name in self.feature_names]
        self._engineered = max(columns) >= len(_names(engineered=False))
        self._columns = None if self.feature_names == _names(self._engineered) else np.array(columns)

    def __len__(self) -> int:
        return len(self.feature_names)

    def embed(self, state: BattleState) -> np.ndarray:
        """[len(self)] float32"""
        return self.embed_snapshots([self.snapshot(state)], state.header.generation)[0]

    @staticmethod
    def snapshot(state: BattleState) -> bytes:
        """What `embed_snapshots` needs of a state, which is about to change."""
        return take_snapshot(state)

    def embed_snapshots(self, snapshots: Sequence[bytes], generation: int) -> np.ndarray:
        """[T, len(self)] float32. Many at once is far cheaper than `embed` on each."""
        values, start = np.empty((len(snapshots), len(_names(self._engineered))), np.float32), 0
        for block in _blocks(snapshots, generation, self._engineered):
            start += block.write(values[:, start:])
        return values if self._columns is None else values.take(self._columns, axis=1)


@lru_cache(maxsize=4)
def load_embedder(features: str | tuple[str, ...] = "full") -> Embedder:
    return Embedder(features)


def _blocks(rows: Sequence[bytes], generation: int, engineered: bool) -> list[Block]:
    snapshots, tables = Snapshots(rows), load_tables(generation)
    return raw_blocks(snapshots, tables) + (engineered_blocks(snapshots, tables) if engineered else [])


@cache
def _names(engineered: bool) -> tuple[str, ...]:
    blocks = _blocks([bytes(SNAPSHOT_BYTES)], LATEST_GENERATION, engineered)
    return tuple(name for block in blocks for name in block.names)


@cache
def _columns() -> dict[str, int]:
    return {name: column for column, name in enumerate(_names(engineered=True))}


def _expand(item: str) -> Sequence[str]:
    if item in ("raw", "full"):
        return _names(engineered=item == "full")
    if item in _columns():
        return [item]
    pattern = _SIMPLE if item == "simple" else re.compile(translate(item))
    if names := [name for name in _columns() if pattern.fullmatch(name)]:
        return names
    raise FormatError(
        f"no feature is named like '{item}'. Choose {', '.join(FEATURE_SETS)}, or names and patterns "
        "such as 'own.*.hp'; Embedder().feature_names lists them all."
    )
