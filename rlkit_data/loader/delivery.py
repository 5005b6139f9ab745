"""Finishing batches: gathering their rows, and handing them over as NumPy arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from rlkit_data.loader.batches import Rows
from rlkit_data.loader.buffers import Buffers
from rlkit_data.loader.options import Batch
from rlkit_schemas.fields import nest

Task = Callable[[], list[Batch]]

_WIDE_BYTES = (
    1 << 17
)  # A field this large in one batch is gathered batch by batch, to stay in the CPU's cache.


class Delivery:
    """Subclasses change what arrays become: see `device`."""

    def __init__(self, transform: Callable[[Batch], Any] | None) -> None:
        self._transform = transform
        self._buffers = Buffers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Delivery, (self._transform,)

    def tasks(self, contents: Mapping[str, np.ndarray | Rows]) -> Iterator[Task]:
        """Work for the workers, which gives a bundle's batches in order."""
        wide = {
            path: rows
            for path, rows in contents.items()
            if isinstance(rows, Rows) and rows.rows[0].size * rows.column.row_bytes >= _WIDE_BYTES
        }
        if not wide and self._transform is None:
            yield partial(self._all_batches, contents)
            return
        small = {path: value for path, value in contents.items() if path not in wide}
        for number, batch in enumerate(self._split(small)):
            yield partial(self._one_batch, dict.fromkeys(contents) | batch, wide, number)

    def receive(self, batch: Batch) -> Batch:
        """Called in the thread that will use the batch."""
        return batch

    def _all_batches(self, contents: Mapping[str, np.ndarray | Rows]) -> list[Batch]:
        batches = self._split(contents)
        return list(map(nest, batches)) if _is_nested(contents) else batches

    def _one_batch(self, batch: Batch, wide: Mapping[str, Rows], number: int) -> list[Batch]:
        for path, rows in wide.items():
            batch[path] = self._from_rows(rows[number])
        batch = nest(batch) if _is_nested(batch) else batch
        return [batch if self._transform is None else self._transform(batch)]

    def _split(self, contents: Mapping[str, np.ndarray | Rows]) -> list[Batch]:
        values = [
            self._from_rows(v) if isinstance(v, Rows) else self._from_array(v) for v in contents.values()
        ]
        return [
            dict(zip(contents, batch, strict=True)) for batch in zip(*map(self._unbind, values), strict=True)
        ]

    def _from_rows(self, rows: Rows) -> Any:
        return self._from_array(rows.gather(self._buffers.empty(rows.shape, rows.column.dtype)))

    def _from_array(self, array: np.ndarray) -> Any:
        return array

    def _unbind(self, batches: Any) -> Iterable[Any]:
        return batches


def _is_nested(paths: Mapping[str, Any]) -> bool:
    text = "".join(paths)
    return "/" in text or "%" in text
