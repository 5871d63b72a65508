"""A column of cells becomes numbers, dates or labels, or says which line stands in the way."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.dates import read_dates
from kstat.files.options import FileOptions
from kstat.files.places import place
from kstat.files.spellings import DATE, MISSING, missing_marks
from kstat.formula.messages import shorten
from kstat.formula.terms import quote

# Up to this many repeated numbers, such as doses or years, may be labels.
FEW_LEVELS = 20
_NO_VALUE = MISSING | {"missing"}
_SYMBOLS = "%$€£¥₹"
_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
_EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def _number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), "[' ’," if decimal == "." else "[' ’."
    whole = (
        f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    )
    digits = f"(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+"
    return f"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


_NUMBERS = {decimal: _number_pattern(decimal) for decimal in ".,"}


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    point, comma = (re.compile(pattern).fullmatch for pattern in _NUMBERS.values())
    readings = {(bool(point(cell)), bool(comma(cell))) for cell in set(cells)}
    return {"." if dot else "," for dot, other in readings if dot != other}


def read_cells(
    cells: "pd.Series[str]", options: FileOptions, usual_decimal: str | None, *, as_labels: bool
) -> Any:
    """Type a named column of text that is indexed by line.

    With ``as_labels``, codes such as "c168" may stand among numbers.
    """
    present = cells.str.strip()
    present = present[~present.isin(["", *options.na]) if options.na else present.ne("")]
    typed = _read_values(present, options, usual_decimal, as_labels)
    if options.na and typed.dtype.kind == "f":  # -999 also stands for -999.00
        typed = typed[~typed.isin(pd.to_numeric(list(options.na), errors="coerce"))]
    return typed.reindex(cells.index).array


def _read_values(
    cells: "pd.Series[str]", options: FileOptions, usual: str | None, as_labels: bool
) -> "pd.Series[Any]":
    plain = cells.str.fullmatch(_PLAIN)
    others = cells[~plain]
    gaps = others[others.str.lower().isin(_NO_VALUE) | others.eq("None")]
    values = cells.drop(gaps.index) if len(gaps) else cells
    if (options.decimal or usual) == "." and plain.any() and len(gaps) == len(others):
        return _convert(values)
    sample = values.iloc[:: max(1, len(values) // 200)]
    typed = None
    if 2 * sum(bool(DATE.fullmatch(cell[:60])) for cell in sample) > len(sample):
        typed = read_dates(values, options.date_order)
    elif 2 * _is_number(_bare(sample)).sum() > len(sample):
        typed = _read_numbers(values, options.decimal, usual, as_labels)
    return _read_labels(cells) if typed is None else typed


def _read_labels(cells: "pd.Series[str]") -> "pd.Series[Any]":
    levels = cells.unique().tolist()
    marks = missing_marks(levels)
    labels = cells[~cells.isin(marks)] if marks else cells
    if all(level.lower() in ("true", "false") for level in levels if level not in marks):
        return labels.str.lower().eq("true").astype("boolean")
    return labels


def _bare(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Undo what spreadsheets do to a number: symbols, odd spaces and the ways to write minus."""
    return (
        cells.str.replace(f"^'| ?[{_SYMBOLS}] ?", "", regex=True)
        .str.replace("[\u00a0\u202f\u2009]", " ", regex=True)
        .str.strip()
        .str.replace("^[−–]", "-", regex=True)
        .str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        .str.replace("^([0-9.,]+)-$", r"-\1", regex=True)
    )


def _is_number(cells: "pd.Series[str]") -> "pd.Series[bool]":
    return cells.str.fullmatch("|".join(f"(?:{pattern})" for pattern in _NUMBERS.values()))


def _read_numbers(
    cells: "pd.Series[str]", decimal: str | None, usual: str | None, as_labels: bool
) -> "pd.Series[Any] | None":
    """The numbers, or None for labels such as "1", "2", "3+"."""
    bare = _bare(cells)
    numeric = _is_number(bare)
    if not numeric.all():
        if as_labels or _are_labels(cells, numeric):
            return None
        line: Any = numeric.idxmin()
        raise KstatError(
            f"{place(cells, line)} is not a number like the rest. If it means missing, give "
            f"--na {shorten(cells[line])!r}; if the line is no data, --ignore-lines {line}. "
            f"If the column holds codes, write C({quote(cells.name)})."
        )
    _require_one_unit(cells, bare)
    decimal = decimal or _decimal_mark(bare, usual)
    fits = bare.str.fullmatch(_NUMBERS[decimal])
    if not fits.all():
        raise KstatError(
            f"{place(cells, fits.idxmin())} is not a number with the decimal mark {decimal!r}. "
            "Use one mark throughout, and name it with --decimal."
        )
    grouping = "[' ’,]" if decimal == "." else "[' ’.]"
    return _convert(bare.str.replace(grouping, "", regex=True).str.replace(",", "."))


def _convert(cells: "pd.Series[str]") -> "pd.Series[Any]":
    # The nullable type is parsed without a Python object for each cell, but not past a plus sign.
    floats = cells.str.lstrip("+").astype("Float64").astype(np.float64)
    if floats.abs().max() >= 2**53:  # Long identifiers and timestamps need every digit.
        with suppress(ValueError, OverflowError):
            return cells.map(int).astype(np.int64).astype("Int64")
    return floats


def _are_labels(cells: "pd.Series[str]", numeric: "pd.Series[bool]") -> bool:
    """A few levels, with each word among them used more than once."""
    return cells.nunique() <= FEW_LEVELS and bool(cells[~numeric].value_counts().min() > 1)


def _require_one_unit(cells: "pd.Series[str]", bare: "pd.Series[str]") -> None:
    units = cells.str.replace(f"[^{_SYMBOLS}]", "", regex=True)
    units = units[bare.str.contains("[1-9]")]
    if units.nunique() > 1:
        raise KstatError(
            f"{place(cells, units.ne(units.iloc[0]).idxmax())} is not in the unit of "
            f"{cells[units.index[0]]!r} above it. Use one unit throughout."
        )


def _decimal_mark(cells: "pd.Series[str]", usual: str | None) -> str:
    """The mark that the column proves, or else the one that the rest of the file uses."""
    point, comma = (cells.str.fullmatch(pattern).sum() for pattern in _NUMBERS.values())
    if point != comma:
        return "." if point > comma else ","
    either = cells.str.fullmatch(_EITHER)
    if not either.any():
        return "."
    if usual is None:
        raise KstatError(
            f"{place(cells, either.idxmax())} may have decimals or thousands. "
            "Name the decimal mark: --decimal . or --decimal ,"
        )
    return usual
