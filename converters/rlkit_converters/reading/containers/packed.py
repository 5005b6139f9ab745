"""RLlib's packed cells: a pickle in an LZ4 frame, in base64."""

import base64
import binascii
import io
from typing import Any

from rlkit_converters.reading.containers import pickles
from rlkit_converters.reading.limits import Budget
from rlkit_data.errors import FormatError

_FRAME = b"\x04\x22\x4d\x18"
_STARTS = ("BCJNG", b"BCJNG", _FRAME)
_PIECE_BYTES = 1 << 20


def is_packed(cell: Any) -> bool:
    return isinstance(cell, str | bytes) and (cell[:5] in _STARTS or cell[:4] == _FRAME)


def unpacked(cell: str | bytes, where: str, budget: Budget, trusted: bool) -> Any:
    import lz4.frame

    pickled = io.BytesIO()
    try:
        data = cell if cell[:4] == _FRAME else base64.b64decode(cell, validate=True)
        with lz4.frame.open(io.BytesIO(data)) as frame:  # type: ignore[arg-type]
            while piece := frame.read(_PIECE_BYTES):
                budget.check_piece("the packed cell", pickled.tell() + len(piece))
                pickled.write(piece)
        pickled.seek(0)
        return pickles.load_one(pickled, trusted)
    except FormatError as error:
        raise FormatError(f"{where}: {error}") from None
    except (binascii.Error, ValueError, RuntimeError, EOFError) as error:
        raise FormatError(
            f"{where}: the packed cell is cut off or damaged ({error}). Log it again."
        ) from None
