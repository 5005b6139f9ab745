"""Reading text files, however they were encoded or compressed."""

from rlkit_data.system.text.encodings import Encoding, encoding_of
from rlkit_data.system.text.lines import (
    MAX_LINE_CHARACTERS,
    find_encoding,
    first_line,
    numbered_lines,
    text_blocks,
)

__all__ = [
    "MAX_LINE_CHARACTERS",
    "Encoding",
    "encoding_of",
    "find_encoding",
    "first_line",
    "numbered_lines",
    "text_blocks",
]
