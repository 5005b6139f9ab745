"""An Excel workbook, as the CSV that its one sheet of data would be saved as."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, BinaryIO

from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC
from rlkit_data.system.wording import some

WORKBOOK_MAGICS = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
MAX_WORKBOOK_BYTES = 256 << 20  # Both unpacked and as CSV.

_MOST_ROWS = 1 << 20  # Excel's own limit.
_BLOCK_ROWS, _JUDGED_ROWS = 64, 1000
_SAVE_IT = "Save the sheet as CSV."


def workbook_as_csv(file: BinaryIO, progress: Callable[[int], object]) -> Iterator[str]:
    """Some rows at a time, so that a line has the number of its row. A formula gives its stored result."""
    _check_archive(file)
    import openpyxl  # Slow to import.

    with _explained():
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        rows, count, size, position, width = _only_sheet(book).values, 0, 0, 0, 0
        while True:
            with _explained():
                block = list(islice(rows, _BLOCK_ROWS))
            if not block:
                return
            text = io.StringIO()
            width = max(width, *map(len, block))  # A sheet leaves out the empty cells at the end of a row.
            csv.writer(text).writerows([*row, *[None] * (width - len(row))] for row in block)
            count, size = count + len(block), size + text.tell()
            if count > _MOST_ROWS or size > MAX_WORKBOOK_BYTES:
                raise FormatError(f"this Excel workbook has too many cells to be read. {_SAVE_IT}")
            progress(max(file.tell() - position, 0))
            position = max(file.tell(), position)
            yield text.getvalue()


def _check_archive(file: BinaryIO) -> None:
    """zipfile unpacks no more of a member than the directory claims."""
    try:
        with zipfile.ZipFile(file) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        sizes = {}
    if "xl/workbook.xml" not in sizes:
        raise FormatError("it is a zip archive, or a workbook other than .xlsx. Save or unpack it as CSV.")
    if sum(sizes.values()) > MAX_WORKBOOK_BYTES:
        raise FormatError(f"this Excel workbook unpacks to over {MAX_WORKBOOK_BYTES >> 20} MiB. {_SAVE_IT}")


def _only_sheet(book: Any) -> Any:
    with _explained():
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state them wrongly, and rows outside would be lost.
        filled = [sheet for sheet in book.worksheets if _is_filled(sheet)]
    if len(filled) != 1:
        names = f"the sheets {some([sheet.title for sheet in filled])}" if filled else "no cells"
        raise FormatError(f"this Excel workbook has {names}. Save the sheet with the table as CSV.")
    return filled[0]


def _is_filled(sheet: Any) -> bool:
    return any(cell is not None for row in islice(sheet.values, _JUDGED_ROWS) for cell in row)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, which no value needs.
            yield
    except Exception as error:  # openpyxl passes on whatever its zip, XML and number parsers raise.
        cause = str(error).partition("\n")[0][:200]
        raise FormatError(f"this Excel workbook cannot be read ({cause}). {_SAVE_IT}") from None
