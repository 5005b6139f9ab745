"""Finding the segments that hold an episode's id or a converted file, without parsing every index."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import xxhash

from rlkit_data.store.manifest import SegmentLine
from rlkit_data.store.segment import Segment
from rlkit_data.system.cache import Cache

_WORTH_CACHING = 256  # episodes


class Lookup:
    """Keeps a digest of each id, path and folder in a segment, here and in the local cache."""

    def __init__(self) -> None:
        self._digests: dict[SegmentLine, np.ndarray] = {}

    def holding(self, segments: Sequence[Segment], keys: Iterable[str]) -> list[Segment]:
        """The segments with any of these ids, source paths or source folders, and very rarely another."""
        wanted = _digests(keys)
        if not (segments and len(wanted)):
            return []
        unread = [segment for segment in segments if segment.line not in self._digests]
        read = segments[0].reader.storage.map(self._read, unread) if unread else []
        known = self._digests | {segment.line: digests for segment, digests in zip(unread, read, strict=True)}
        self._digests = {segment.line: known[segment.line] for segment in segments}
        return [segment for segment in segments if _overlap(self._digests[segment.line], wanted)]

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    def _read(self, segment: Segment) -> np.ndarray:
        entry, is_large = f"keys {segment.line.index_sha256}", segment.line.episodes >= _WORTH_CACHING
        if is_large and (cached := self._cache.get(entry)) is not None:
            return cached.view("<u8").copy()
        sources = segment.index["sources"]
        names = {source.get(key, "") for source in sources for key in ("path", "folder")}
        digests = _digests([*segment.table["id"], *names])
        if is_large:
            self._cache.put(entry, [digests.data])
        return digests


def _digests(keys: Iterable[str]) -> np.ndarray:
    encoded = (key.encode(errors="surrogatepass") for key in keys)
    return np.sort(np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), "<u8"))


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Of two sorted arrays, at the cost of the shorter."""
    few, many = sorted((first, second), key=len)
    return bool((many.take(many.searchsorted(few), mode="clip") == few).any())
