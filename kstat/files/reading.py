"""A file's name becomes a frame, by the reader that its suffix calls for."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from kstat import datasets
from kstat.errors import KstatError
from kstat.files.options import FileOptions
from kstat.files.rows import text_rows, workbook_rows
from kstat.files.table import read_table
from kstat.files.wanted import Wanted
from kstat.formula.terms import tidy_text

MAX_TEXT_BYTES = 2**31
_OTHER_FORMATS = frozenset(
    {".xls", ".xlsb", ".ods", ".numbers", ".gz", ".bz2", ".xz", ".zip", ".json", ".jsonl"}
    | {".sav", ".dta", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".feather", ".pkl", ".npy"}
)


def read_data(
    source: str,
    formula: str,
    options: FileOptions,
    *,
    cluster: str | None = None,
    time: str | None = None,
) -> Any:
    """Read the columns that a test needs from a file or a data set."""
    wanted = Wanted.of(formula, cluster, time)
    path = Path(source)
    if source in datasets.NAMES and not path.is_file():
        options.refuse("a data set that ships with kstat")
        return datasets.load(source)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise KstatError(f"{suffix} files cannot be read. Save {source} as CSV, xlsx or Parquet.")
    try:
        if suffix in (".parquet", ".pq"):
            options.refuse("a Parquet file")
            return _with_library("pyarrow", path, lambda: _read_parquet(path, wanted))
        if suffix in (".xlsx", ".xlsm"):
            options.refuse("a workbook", "encoding", "sep")
            rows = _with_library(
                "openpyxl", path, lambda: workbook_rows(path, wanted.names, options)
            )
            return read_table(rows, wanted, options)
        options.refuse("a text file", "sheet")
        rows, separator = text_rows(_read_text(path, options.encoding), wanted.names, options)
    except FileNotFoundError:
        raise KstatError(
            f"There is no file {source!r}, and the data sets that ship with kstat are: "
            f"{', '.join(datasets.NAMES)}."
        ) from None
    except OSError as error:
        raise KstatError(f"Cannot read {source!r}: {error.strerror or error}.") from None
    return read_table(rows, wanted, options, separator)


def _read_text(path: Path, encoding: str | None) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise KstatError(f"{path} is over the limit of 2 GiB for text. Save it as Parquet.")
    try:
        return path.read_text(encoding=encoding or "utf-8-sig")
    except UnicodeError:
        raise KstatError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding: Excel on Windows "
            "writes --encoding cp1252, and its Unicode Text --encoding utf-16."
        ) from None
    except LookupError:
        raise KstatError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None


def _with_library(library: str, path: Path, read: Callable[[], Any]) -> Any:
    if find_spec(library) is None:
        raise KstatError(f"Reading {path} needs {library}: pip install {library}")
    try:
        return read()
    except (KstatError, OSError, MemoryError):
        raise
    except Exception as error:  # A damaged file fails in as many ways as it has layers.
        raise KstatError(f"{path} is damaged or not a {path.suffix} file: {error}") from error


def _read_parquet(path: Path, wanted: Wanted) -> pd.DataFrame:
    from pyarrow.parquet import ParquetDataset

    path.stat()
    dataset = ParquetDataset(path)
    columns = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    if not wanted.rest and set(wanted.names) <= set(map(tidy_text, columns)):
        columns = [name for name in columns if tidy_text(name) in wanted.names]
    frame: pd.DataFrame = dataset.read(columns).to_pandas(ignore_metadata=True)
    return frame
