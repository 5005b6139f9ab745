"""Pieces in the cache: laid out to be mapped, or compressed for data that streams."""

from collections.abc import Callable

import numpy as np
from numcodecs import lz4

from rlkit_data.loader.cache.narrowing import Lane, Piece
from rlkit_data.loader.kernels.lanes import SLACK
from rlkit_data.store import irregular
from rlkit_data.system.cache import Cache

_LAYOUT = 3  # Part of every key: raise it with any change to narrowing or to `_joined`.


def mapped(cache: Cache, identity: str, decode: Callable[[], list[Piece]]) -> list[Piece]:
    """What `decode` gives, mapped from the cache, which is filled first if need be."""
    key = f"pieces {_LAYOUT} {identity}"
    if (entry := cache.get(key)) is None:
        pieces = decode()
        cache.put(key, _joined(pieces))
        if (entry := cache.get(key)) is None:
            return pieces
    return _split(entry)


def unpacked(cache: Cache, identity: str, decode: Callable[[], list[Piece]]) -> list[Piece]:
    """What `decode` gives, in memory, by way of a compressed copy in the cache."""
    key = f"packed pieces {_LAYOUT} {identity}"
    if (entry := cache.get(key)) is not None:
        return _split(np.frombuffer(lz4.decompress(entry), np.uint8))
    pieces = decode()
    cache.put(key, [packed(pieces)])
    return pieces


def packed(pieces: list[Piece]) -> bytes:
    return lz4.compress(b"".join(_joined(pieces)))


def _joined(pieces: list[Piece]) -> list[bytes | memoryview]:
    """The codes of each piece, slack, a header, and its size."""
    header = irregular.encode([(list(map(tuple, piece.recipe)), piece.codes.shape) for piece in pieces])
    codes = [piece.codes.data for piece in pieces if piece.codes.size]
    return [*codes, bytes(SLACK), header, len(header).to_bytes(8, "little")]


def _split(entry: np.ndarray) -> list[Piece]:
    header_size = int.from_bytes(entry[-8:].tobytes(), "little")
    pieces, at = [], 0
    for lanes, (rows, size) in irregular.decode(entry[-8 - header_size : -8].tobytes()):
        pieces.append(Piece(tuple(map(Lane._make, lanes)), entry[at : at + rows * size].reshape(rows, size)))
        at += rows * size
    return pieces
