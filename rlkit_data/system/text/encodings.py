"""Which encoding some bytes of text are in."""

import codecs
import re
from dataclasses import dataclass

from rlkit_data.errors import FormatError, RlkitError

_NAME_IT = "Name its encoding, as in --encoding shift_jis"

_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_GUESSED = (
    "its text is not Unicode and was read as Windows-1252, which turns other encodings into nonsense. "
    "Confirm it with --encoding cp1252, or name another, as in --encoding shift_jis."
)
_LEAD_BYTES, _SAMPLE_BYTES = 256, 64 << 10
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


@dataclass(frozen=True)
class Encoding:
    """A codec's name, and a warning if it was a guess that the user should confirm."""

    name: str
    warning: str | None = None

    def decode(self, data: bytes) -> str:
        """Without a last character that was cut in two."""
        try:
            return codecs.getincrementaldecoder(self.name)().decode(data)
        except UnicodeError as error:
            raise self.misfit(1 + data.count(b"\n", 0, getattr(error, "start", 0))) from None

    def misfit(self, line: int) -> FormatError:
        return FormatError(f"line {line} is not in {self.name}. {_NAME_IT}, or save it all as UTF-8.")


def encoding_of(data: bytes, given: str | None = None) -> Encoding:
    """The encoding of text that starts with `data`, which may stop inside a character.

    Raises:
        FormatError: if none fits.
        RlkitError: if the user has `given` one that does not exist.
    """
    if given is not None:
        return _named(given)
    if _is_utf_8(data):  # The detector ranks by looks, and takes the UTF-8 of `Δt` for `Î”t`.
        return Encoding("utf_8")
    import charset_normalizer

    best = charset_normalizer.from_bytes(_sample(data), threshold=1.0, cp_isolation=_CANDIDATES).best()
    if best is None or not _is_text(str(best)):
        cause = "line 1 holds binary data, or text that" if is_wide(data) else "its text"
        raise FormatError(f"{cause} is neither Unicode nor Windows-1252. {_NAME_IT}.")
    return Encoding(best.encoding, _GUESSED if best.encoding == "cp1252" else None)


def is_wide(data: bytes) -> bool:
    """Whether it starts like UTF-16 or UTF-32, in which an ASCII character has zero bytes."""
    return b"\0" in data[:8]


def _named(name: str) -> Encoding:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise RlkitError(
            f"--encoding is '{name}', which is no text encoding. Give one such as utf-8, cp1252 or shift_jis."
        ) from None
    return Encoding(name)


def _is_utf_8(data: bytes) -> bool:
    try:
        text, used = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return False
    # A last `é` of Windows-1252 looks like the start of a character that was cut off.
    return not is_wide(data) and (used == len(data) or not text.isascii())


def _is_text(text: str) -> bool:
    """Nearly any two bytes are a character in UTF-16, but a log has digits or line ends among them."""
    return "\0" not in text[:8] and any(map(str.isascii, text))


def _sample(data: bytes) -> bytes:
    """From just before the first byte that is not ASCII, to a place where no encoding is in mid-character."""
    first = None if is_wide(data) else _NOT_ASCII.search(data)
    start = max(first.start() - _LEAD_BYTES, 0) if first else 0
    ends = range(start + _SAMPLE_BYTES, start + _LEAD_BYTES, -4) if len(data) > start + _SAMPLE_BYTES else ()
    return data[start : next((end for end in ends if data[end - 2 : end].isascii()), start + _SAMPLE_BYTES)]
