"""Data files as people save them: delimited text, workbooks, and the formats of other programs."""

from kstat.files.options import FileOptions
from kstat.files.reading import read_data

__all__ = ["FileOptions", "read_data"]
