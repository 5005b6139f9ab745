"""Reading text files, however they were encoded or compressed."""

import codecs
import io
import lzma
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC, decompressor

MAX_LINE_CHARACTERS = 64 << 20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_MOST_BLANK_LINES = 1000
_WORKBOOKS = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
_OR_WINDOWS = "rlkit_data.windows-1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error(_OR_WINDOWS, _as_windows)


def numbered_lines(
    path: Path, progress: Callable[[int], object] = int
) -> Generator[tuple[int, str], None, None]:
    """Each line with its number, from 1, and its end as a newline. `progress` gets the stored bytes read.

    The file may be UTF-8, -16 or -32, and compressed. Bytes that are not UTF-8 are read as Windows-1252.

    Raises:
        FormatError: if it cannot be read or is not text.
    """
    try:
        with path.open("rb") as file:
            decompress = decompressor(file.peek(8))
            stream = decompress(file) if decompress else file
            head = stream.peek(8)[:8]
            if head.startswith(_WORKBOOKS):
                raise FormatError(f"{path}: it is a workbook or a zip archive. Save or unpack it as CSV.")
            text = io.TextIOWrapper(stream, _encoding(head), errors=_OR_WINDOWS)
            position = 0
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
                if "\0" in line:
                    raise FormatError(f"{path}: line {number} holds binary data. Save the file as text.")
                if len(line) == MAX_LINE_CHARACTERS:
                    raise FormatError(
                        f"{path}: line {number} is longer than {MAX_LINE_CHARACTERS:,} characters. "
                        "Put each row on a line of its own."
                    )
                if number % 1024 == 0:
                    progress(file.tell() - position)
                    position = file.tell()
                yield number, line.removeprefix("\ufeff")  # Joined files have a mark in the middle too.
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise FormatError(
                f"{path}: it cannot be read ({cause}). Check the path and its permissions."
            ) from None
        raise FormatError(f"{path}: it is damaged or cut off ({error}). Copy it again.") from None


def first_line(path: Path) -> str:
    """The first that is not blank, stripped; nothing if this is not a text file."""
    try:
        with closing(numbered_lines(path)) as lines:
            return next(filter(None, (line.strip() for _, line in islice(lines, _MOST_BLANK_LINES))), "")
    except FormatError:
        return ""


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if high and not any(high) and all(low):
            return encoding
    return "utf-8"
