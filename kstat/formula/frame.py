"""One view of pandas, polars and pyarrow frames and of dicts of arrays."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.formula.columns import Column, collation, from_labels, read_column
from kstat.formula.messages import first_few, shorten
from kstat.formula.strays import SUMMARY, code_notes
from kstat.formula.terms import quote, tidy_text
from kstat.runtime.partitions import is_dask


class Frame:
    """The caller's data, each column typed on first use."""

    def __init__(self, data: Any) -> None:
        self._native = isinstance(data, pd.DataFrame | Mapping)
        self._data = data if self._native else _through_narwhals(data)
        self._keys: dict[str, list[Any]] = {}
        for key in data if self._native else self._data.columns:
            self._keys.setdefault(tidy_text(key), []).append(key)
        self._columns: dict[str, Column] = {}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    @property
    def n_rows(self) -> int:
        """The length of the columns read so far."""
        return len(next(iter(self._columns.values())).values)

    def require(self, name: str) -> None:
        """Refuse a name that is no column."""
        if name not in self._keys:
            raise KstatError(f"The data has no column {shorten(name)!r}. {self._advice(name)}")

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def _read(self, name: str) -> Column:
        self.require(name)
        key, *others = self._keys[name]
        if others:
            raise KstatError(f"{len(others) + 1} columns are named {name!r}; rename all but one.")
        values = self._data[key]
        column = (read_column if self._native else _read_series)(name, values)
        first = next(iter(self._columns.values()), column)
        if len(column.values) != len(first.values):
            raise KstatError(
                f"{name!r} has {len(column.values):,} rows but {first.name!r} has "
                f"{len(first.values):,}. Give each variable one entry a row; samples to "
                "compare go in one column, with their group labels in another."
            )
        notes = code_notes(column)
        return replace(column, notes=(*column.notes, *notes)) if notes else column

    def summary_label(self, row: int) -> str | None:
        """A word such as "Total" in any cell of this row of a pandas frame, or in its index."""
        if not isinstance(self._data, pd.DataFrame):
            return None
        cells = (self._data.index[row], *self._data.iloc[row])
        words = (cell.strip() for cell in cells if isinstance(cell, str))
        return next(filter(SUMMARY.fullmatch, words), None)

    def _advice(self, name: str) -> str:
        if isinstance(self._data, pd.DataFrame) and name in self._data.index.names:
            return "It is the frame's index: pass data.reset_index()."
        if name in ("0", "1"):
            return "A test has no intercept: name a variable on each side of the ~."
        if len(self._keys) == 1 and re.search(r"[;\t,|]|\s\s", self.names[0]):
            return (
                f"Its only column is {first_few(self.names)}: "
                "the file seems to have been read with the wrong separator (sep= in "
                "pandas.read_csv(), --sep on the command line), or has each whole line in quotes."
            )
        if sum(known.startswith("Unnamed: ") for known in self._keys) * 2 > len(self._keys):
            return (
                "Most columns are unnamed: skip the title rows above the file's header, "
                "as with skiprows= in pandas.read_csv()."
            )
        folded = {known.casefold(): known for known in self._keys}
        wanted = name.casefold()[:100]
        near = get_close_matches(wanted, folded, 1 if wanted in folded else 3)
        near = near or [key for key in folded if wanted in key][:3]
        if near:
            return f"Did you mean {' or '.join(quote(folded[key]) for key in near)}?"
        return f"Its columns are {first_few(self.names, 12)}." if self._keys else "It is empty."


def _through_narwhals(data: Any) -> Any:
    import narwhals as nw

    if is_dask(data):
        raise KstatError(
            "This function cannot take a Dask DataFrame; pass data.compute(). Only kernel_test, "
            "mmd_test, energy_test, hsic_test, dcov_test and hsnic_test run on partitions."
        )
    try:
        return nw.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        if hasattr(type(data), "columns"):
            advice = "Collect a lazy frame first, and give each column its own name."
        elif isinstance(data, str):
            advice = "Read the file first, as with pandas.read_csv()."
        else:
            advice = "Name arrays in a dict, as in {'x': x, 'y': y}."
        raise KstatError(
            "data must be a pandas, polars or pyarrow frame, or a dict of arrays; "
            f"got {type(data).__name__}. {advice}"
        ) from error


def _read_series(name: str, series: Any) -> Column:
    import narwhals as nw

    if series.implementation.is_pyarrow():
        return read_column(name, pd.arrays.ArrowExtensionArray(series.to_native()))
    if series.dtype in (nw.String, nw.Categorical, nw.Enum) and series.null_count() < len(series):
        ordered = series.dtype == nw.Enum
        text = series.cast(nw.String)
        labels = list(series.dtype.categories) if ordered else text.drop_nulls().unique().to_list()
        declared = series.dtype != nw.String
        if declared and not ordered:
            labels.sort(key=collation)
        codes = text.replace_strict(labels, [*range(len(labels))], return_dtype=nw.Int32)
        return from_labels(
            name, codes.fill_null(-1).to_numpy(), labels, ordered=ordered, declared=declared
        )
    if series.dtype.is_integer() and series.null_count():
        filled = series.fill_null(0).to_numpy()
        return read_column(name, np.ma.masked_array(filled, series.is_null().to_numpy()))
    return read_column(name, series.to_numpy())
