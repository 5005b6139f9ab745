"""From a stored file to its lines, in little memory."""

import codecs
import io
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from rlkit_data.errors import FormatError
from rlkit_data.system.compression import decompressor
from rlkit_data.system.text.encodings import Encoding, encoding_of, is_wide
from rlkit_data.system.text.workbooks import WORKBOOK_MAGICS, workbook_as_csv

MAX_LINE_CHARACTERS = 64 << 20

_PIECE_BYTES = 64 << 10
_MOST_BLANK_LINES = 1000
_UTF_8 = Encoding("utf_8")

_Piece = tuple[bytes, Encoding | None]
"""Some bytes of a file. They have no encoding as long as all is ASCII, which needs no choice."""


def find_encoding(path: Path, encoding: str | None = None) -> Encoding:
    """What the file is read in: `encoding`, or else what its first bytes outside ASCII show, however late."""
    with _explained(path), closing(_pieces(path, int, encoding)) as pieces:
        return next((found for _, found in pieces if found), _UTF_8)


def numbered_lines(
    path: Path, progress: Callable[[int], object] = int, encoding: str | None = None
) -> Generator[tuple[int, str], None, None]:
    """Each line of `text_blocks` with its number."""
    with closing(text_blocks(path, progress, encoding)) as blocks:
        for number, block in blocks:
            yield from enumerate(io.StringIO(block), start=number)


def first_line(path: Path) -> str:
    """The first that is not blank, stripped; nothing if this is not a text file."""
    try:
        with closing(numbered_lines(path)) as lines:
            return next(filter(None, (line.strip() for _, line in islice(lines, _MOST_BLANK_LINES))), "")
    except FormatError:
        return ""


def text_blocks(
    path: Path, progress: Callable[[int], object] = int, encoding: str | None = None
) -> Generator[tuple[int, str], None, None]:
    """Runs of whole lines, each with the number of its first, from 1. All line ends become newlines.

    The file may be compressed, and an Excel workbook reads as CSV. `progress` gets the stored bytes read.

    Raises:
        FormatError: if it cannot be read or is not text.
    """
    number, size = 1, 0
    started: list[str] = []  # The parts of a line whose end is still to come.
    with _explained(path), closing(_pieces(path, progress, encoding)) as pieces:
        for text in _decoded(pieces):
            text, binary, _ = text.partition("\0")
            if end := text.rfind("\n") + 1:
                _check_length(number, size + text.find("\n"))
                yield number, _unmarked("".join([*started, text[:end]]))
                number, size, started = number + text.count("\n"), 0, []
            if binary:
                raise FormatError(f"line {number} holds binary data. Save the file as text.")
            started.append(text[end:])
            size += len(text) - end
            _check_length(number, size)
    if size:
        yield number, _unmarked("".join(started))


def _pieces(
    path: Path, progress: Callable[[int], object], given: str | None
) -> Generator[_Piece, None, None]:
    encoding = None if given is None else encoding_of(b"", given)
    with path.open("rb") as file:
        decompress = decompressor(file.peek(8))
        stream = decompress(file) if decompress else file
        if stream.peek(8).startswith(WORKBOOK_MAGICS):
            yield from ((text.encode(), _UTF_8) for text in workbook_as_csv(file, progress))
            return
        position = 0
        for place, piece in enumerate(iter(lambda: stream.read(_PIECE_BYTES), b"")):
            if encoding is None and (not piece.isascii() or (place == 0 and is_wide(piece))):
                piece += stream.read(_PIECE_BYTES)
                encoding = encoding_of(piece)
            progress(file.tell() - position)
            position = file.tell()
            yield piece, encoding


def _decoded(pieces: Iterator[_Piece]) -> Iterator[str]:
    newlines, decoder, line = io.IncrementalNewlineDecoder(None, translate=True), None, 1
    for piece, encoding in pieces:
        if encoding and not decoder:
            decoder = codecs.getincrementaldecoder(encoding.name)()
        try:
            text = newlines.decode(decoder.decode(piece) if decoder else piece.decode("ascii"))
        except UnicodeError as error:
            before = piece.count(b"\n", 0, getattr(error, "start", 0))
            raise (encoding or _UTF_8).misfit(line + before) from None
        line += text.count("\n")
        yield text
    is_cut = decoder and decoder.getstate()[0]  # A logger was stopped inside a character.
    yield newlines.decode("\N{REPLACEMENT CHARACTER}" if is_cut else "", final=True)


def _unmarked(block: str) -> str:
    """Joined files have a byte-order mark in the middle too."""
    return block.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _check_length(number: int, characters: int) -> None:
    if characters >= MAX_LINE_CHARACTERS:
        raise FormatError(
            f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters. "
            "Put each row on a line of its own."
        )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise FormatError(
                f"{path}: it cannot be read ({cause}). Check the path and its permissions."
            ) from None
        raise FormatError(f"{path}: it is damaged or cut off ({error}). Copy it again.") from None
