"""Reading FlatBuffers, in which Arrow writes its headers."""

import struct
from typing import NamedTuple


class FlatTable(NamedTuple):
    """Slots are numbered as in the schema of the buffer. A damaged one raises struct.error."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "FlatTable":
        return cls(data, struct.unpack_from("<I", data)[0])

    def number(self, slot: int, code: str) -> int:
        return self._at(position, code) if (position := self._position(slot)) else 0

    def table(self, slot: int) -> "FlatTable | None":
        return FlatTable(self.data, self._target(position)) if (position := self._position(slot)) else None

    def tables(self, slot: int) -> list["FlatTable"]:
        return [FlatTable(self.data, self._target(position)) for position in self._items(slot, 4)]

    def structs(self, slot: int, layout: str) -> list[tuple[int, ...]]:
        positions = self._items(slot, struct.calcsize(layout))
        return [struct.unpack_from(layout, self.data, position) for position in positions]

    def text(self, slot: int) -> str:
        items = self._items(slot, 1)
        return self.data[items.start : items.stop].decode()

    def _items(self, slot: int, size: int) -> range:
        if not (position := self._position(slot)):
            return range(0)
        start = self._target(position)
        return range(start + 4, start + 4 + size * self._at(start, "I"), size)

    def _position(self, slot: int) -> int:
        slots = self.start - self._at(self.start, "i")
        offset = self._at(slots + 4 + 2 * slot, "H") if 4 + 2 * slot < self._at(slots, "H") else 0
        return offset and self.start + offset

    def _target(self, position: int) -> int:
        return position + self._at(position, "I")

    def _at(self, position: int, code: str) -> int:
        return struct.unpack_from(f"<{code}", self.data, position)[0]
