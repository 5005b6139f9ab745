"""Arrow IPC files and streams, some batches at a time. Sizes are checked before memory is taken for them."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from rlkit_converters.reading.containers.tables.frames import explained
from rlkit_converters.reading.limits import Budget
from rlkit_data.episode.arrays import MAX_NESTING
from rlkit_data.errors import FormatError
from rlkit_schemas.fields import flatten

_FILE_MAGIC = b"ARROW1"
_FRAME_BYTES = 16 << 20
_CODEC_MAGICS = (0xFD2FB52, 0x184D220, 0x184D2A5)  # Zstandard, LZ4, and a frame that both skip; 28 bits.
_ADDRESSABLE_BYTES = 1 << 48


def read_frames(path: Path) -> Iterator[pl.DataFrame]:
    group: list[pa.RecordBatch] = []
    size = 0
    with _opened(path) as (_, batches):
        for batch in batches:
            group.append(batch)
            size += batch.get_total_buffer_size() + batch.num_rows
            if size >= _FRAME_BYTES:
                yield _frame(group)
                group, size = [], 0
        if group:
            yield _frame(group)


def column_names(path: Path) -> list[str]:
    with _opened(path) as (schema, _):
        return schema.names


def field_metadata(path: Path) -> dict[str, dict[str, str]]:
    with _opened(path) as (schema, _):
        return metadata_in(schema)


def metadata_in(fields: Iterable[pa.Field], prefix: str = "", depth: int = 0) -> dict[str, dict[str, str]]:
    """By path, for the columns and the members of structs. polars drops it."""
    found = {}
    for field in fields if depth < MAX_NESTING else ():
        (name,) = flatten({field.name: None}, prefix)
        found[name] = decoded(field.metadata)
        if pa.types.is_struct(field.type):
            found |= metadata_in(field.type, f"{name}/", depth + 1)
    return found


def decoded(metadata: dict[bytes, bytes] | None) -> dict[str, str]:
    pairs = (metadata or {}).items()
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turns what pyarrow raises for a bad file of this `kind` into a FormatError."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        if isinstance(error, pa.ArrowNotImplementedError):
            raise FormatError(
                f"its {kind} data cannot be read ({cause}). Cast such columns to a common type, as Int64."
            ) from None
        raise FormatError(
            f"its {kind} data is cut off or damaged ({cause}). Copy or save it again."
        ) from None


class _CheckedFile(io.BufferedReader):
    """pyarrow reads each batch in one piece and unpacks it with no limit, so the pieces are checked here."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.budget = Budget(path.stat().st_size)

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > self.budget.stored:
            raise pa.ArrowInvalid(f"a batch claims {size:,} bytes, more than the file holds")
        piece = super().read(size)
        self.budget.check_piece("a batch of rows", len(piece) + _unpacked_bytes(piece))
        return piece


@contextmanager
def _opened(path: Path) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with _CheckedFile(path) as file, parsing("Arrow"):
        if file.peek().startswith(_FILE_MAGIC):
            reader = pa.ipc.open_file(file, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(file, options=options)
        yield reader.schema, (_checked(batch, file.budget) for batch in batches)


def _unpacked_bytes(piece: bytes) -> int:
    """A compressed buffer is aligned to 8 bytes, and has its true size in front of its codec's magic."""
    words = np.frombuffer(piece, "<u8", len(piece) // 8)
    magics = words[1:].view("<u4")[::2] >> 4
    sizes = words[:-1][np.isin(magics, _CODEC_MAGICS, kind="sort")]
    return sum(sizes[sizes < _ADDRESSABLE_BYTES].tolist())  # Others are data that look like a magic.


def _checked(batch: pa.RecordBatch, budget: Budget) -> pa.RecordBatch:
    budget.check_piece("a batch of rows", batch.num_rows)
    batch.validate(full=True)  # polars trusts the offsets that it is handed.
    budget.check_piece("a batch of rows", max(map(_most_values, batch.columns), default=0))
    return batch


def _most_values(array: pa.Array) -> int:
    """At any depth. Nulls need no buffer, so a small file can claim any number of them."""
    if isinstance(array, pa.ExtensionArray):
        return _most_values(array.storage)
    if isinstance(array, pa.StructArray):
        inner = list(map(array.field, range(array.type.num_fields)))
    else:
        inner = [getattr(array, name) for name in ("values", "dictionary") if hasattr(array, name)]
    return max([len(array), *map(_most_values, inner)])


def _frame(batches: list[pa.RecordBatch]) -> pl.DataFrame:
    with explained():
        return pl.DataFrame(pa.Table.from_batches(batches))
