"""A column of cells becomes numbers, dates or labels, or says which line stands in the way."""

from functools import partial
from typing import Any

import pandas as pd

from kstat.files.dates import DATE, read_dates
from kstat.files.numbers import EITHER, PLAIN, are_numbers, convert, is_gap, read_numbers
from kstat.files.options import FileOptions
from kstat.files.sheet_cells import read_sheet_column
from kstat.formula.labels import missing_marks


def read_cells(
    cells: "pd.Series[str]", options: FileOptions, shown: set[str], *, as_labels: bool
) -> Any:
    """Type a named column of cells that is indexed by line.

    ``shown`` has the decimal marks of the used columns. With ``as_labels``, codes such as "c168"
    may stand among numbers.
    """
    read = partial(_read_text, options=options, shown=shown, as_labels=as_labels)
    text = cells.str.strip()
    filled = ~text.isin(["", *options.na]) if options.na else text.ne("")
    if options.sep is None:
        typed = read_sheet_column(cells[filled], read, _read_labels, as_labels=as_labels)
    else:
        typed = read(text[filled])
    if options.na and typed.dtype.kind == "f":  # -999 also stands for -999.00
        typed = typed[~typed.isin(pd.to_numeric(list(options.na), errors="coerce"))]
    return typed.reindex(cells.index).array


def read_plainly(cells: "pd.Series[str]") -> "pd.Series[Any]":
    """Numbers if all are plain, and else text. It never fails."""
    text = cells.astype("string").str.strip()
    numbers = text.str.fullmatch(PLAIN)
    others = text[~numbers].drop_duplicates()
    is_plain = numbers.any() and (is_gap(others) | others.eq("")).all()
    return convert(text[numbers]).reindex(text.index) if is_plain else text


def are_words(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells are neither numbers nor dates nor missing."""
    text = cells.astype("string").str.strip()
    is_date = text.str[:60].map(DATE.fullmatch).notna()
    return ~(are_numbers(text) | is_date | is_gap(text) | text.eq(""))


def _read_text(
    cells: "pd.Series[str]", options: FileOptions, shown: set[str], as_labels: bool
) -> "pd.Series[Any]":
    plain = cells.str.fullmatch(PLAIN)
    others = cells[~plain]
    gaps = others[is_gap(others)]
    values = cells.drop(gaps.index) if len(gaps) else cells
    is_plain = plain.any() and len(gaps) == len(others) and options.decimal != ","
    if is_plain and ("." in {options.decimal, *shown} or not values.str.fullmatch(EITHER).any()):
        return convert(values)
    sample = values.iloc[:: max(1, len(values) // 200)]
    typed = None
    if 2 * sum(bool(DATE.fullmatch(cell[:60])) for cell in sample) > len(sample):
        typed = read_dates(values, options.date_order)
    elif 2 * are_numbers(sample).sum() > len(sample):
        typed = read_numbers(values, options, shown, as_labels)
    return _read_labels(cells) if typed is None else typed


def _read_labels(cells: "pd.Series[str]") -> "pd.Series[Any]":
    levels = cells.unique().tolist()
    marks = missing_marks(levels)
    labels = cells[~cells.isin(marks)] if marks else cells
    if all(level.lower() in ("true", "false") for level in levels if level not in marks):
        return labels.str.lower().eq("true").astype("boolean")
    return labels
