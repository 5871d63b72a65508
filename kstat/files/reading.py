"""A file's name becomes a frame, by the reader that its suffix calls for."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from kstat import datasets
from kstat.errors import KstatError
from kstat.files.bulk import Bulk
from kstat.files.lines import TextLines
from kstat.files.options import FileOptions, Wanted
from kstat.files.stored import READERS
from kstat.files.table import read_table
from kstat.files.text import text_rows
from kstat.files.workbook import workbook_rows
from kstat.formula.design import DesignColumns
from kstat.runtime.partitions import is_dask

_UNREAD_FORMATS = frozenset(
    {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".zst", ".json", ".jsonl"}
    | {".rda", ".rdata", ".pkl", ".npy"}
)


def read_data(
    source: str,
    formula: str,
    options: FileOptions,
    *,
    pass_over: Callable[[str], None] | None = None,
    partition: Callable[[str], None] | None = None,
    **design: str | Sequence[str],
) -> Any:
    """Read the columns that a test needs from a file or a data set.

    ``pass_over`` is told of a fault in a column that only the dot stands for, which is not raised.
    With ``partition``, Parquet that exceeds memory becomes a Dask DataFrame, of which it is told.
    ``design`` holds the options that name columns, such as ``cluster``.
    """
    wanted = Wanted(formula, DesignColumns.of(**design), pass_over, partition)
    if source in datasets.NAMES and not Path(source).is_file():
        options.refuse("a data set that ships with kstat")
        return datasets.load(source)
    try:
        return _read_file(source, wanted, options)
    except FileNotFoundError:
        raise KstatError(
            f"There is no file {source!r}, and the data sets that ship with kstat are: "
            f"{', '.join(datasets.NAMES)}."
        ) from None
    except OSError as error:
        raise KstatError(f"Cannot read {source!r}: {error.strerror or error}.") from None
    except MemoryError:
        raise KstatError(f"{source} does not fit in memory. Save the columns needed.") from None


def _read_file(source: str, wanted: Wanted, options: FileOptions) -> Any:
    path = Path(source)
    is_partitioned = path.is_dir() and (any(path.glob("*=*/")) or any(path.glob("*.parquet")))
    suffix = ".parquet" if is_partitioned else path.suffix.lower()
    if suffix in _UNREAD_FORMATS:
        raise KstatError(f"{suffix} files cannot be read. Save {source} as CSV, xlsx or Parquet.")
    if suffix in READERS:
        replace(options, na=()).refuse(f"a {suffix} file")
        library, read = READERS[suffix]
        path.stat()
        with _reading(path, library):
            frame = read(path, wanted)
            if options.na and is_dask(frame):
                return frame.map_partitions(_masked, options.na, meta=frame, enforce_metadata=False)
            return _masked(frame, options.na) if options.na else frame
    if suffix in (".xlsx", ".xlsm"):
        options.refuse("a workbook", "encoding", "sep")
        with _reading(path, "openpyxl"):
            sheet = workbook_rows(path, wanted, options.sheet)
        return read_table(sheet, len(sheet), wanted, options)
    options.refuse("a text file", "sheet")
    with _reading(path):
        lines = TextLines.read(source, options.encoding)
    rows, separator = text_rows(lines, wanted, options)
    bulk = Bulk.of(lines, separator)
    return read_table(rows, len(lines), wanted, replace(options, sep=separator), bulk)


def _masked(frame: pd.DataFrame, spellings: Sequence[str]) -> pd.DataFrame:
    numbers = pd.to_numeric(pd.Series(spellings, dtype=object), errors="coerce").dropna()
    return frame.mask(frame.isin([*spellings, *numbers]))


@contextmanager
def _reading(path: Path, library: str | None = None) -> Iterator[None]:
    if library and find_spec(library) is None:
        raise KstatError(f"Reading {path} needs {library}: pip install {library}")
    try:
        # The libraries warn of every style and class that they skip.
        with warnings.catch_warnings(action="ignore"):
            yield
    except (KstatError, OSError, MemoryError):
        raise
    except Exception as error:  # A damaged file fails in as many ways as it has layers.
        raise KstatError(f"{path} cannot be read as a {path.suffix} file: {error}") from error
