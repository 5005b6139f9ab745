"""Tables in text files (CSV, TSV, columns of numbers), read as people save them and written safely."""

from rlkit_data.delimited.cells import Column
from rlkit_data.delimited.table import Rows, Table, open_table
from rlkit_data.delimited.writing import write_csv

__all__ = ["Column", "Rows", "Table", "open_table", "write_csv"]
