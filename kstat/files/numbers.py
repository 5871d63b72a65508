"""Numbers in the spellings that people and spreadsheets use."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.options import FileOptions
from kstat.files.places import place
from kstat.formula.labels import FEW_LEVELS, MISSING_SPELLINGS
from kstat.formula.messages import shorten
from kstat.formula.terms import quote

_SAMPLE = 200
_SYMBOLS = "%$€£¥₹"
PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
# These may have three decimals, or thousands.
EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"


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


def shown_marks(cells: pd.DataFrame, separator: str | None) -> set[str]:
    """Decimal marks that a tenth of some used column shows. Commas between cells imply points."""
    shown = {"."} if separator == "," else set()
    for _, column in cells.iloc[:_SAMPLE, :_SAMPLE].items():
        text = [cell.strip() for cell in column if type(cell) is str and cell]
        marks = Counter(mark for cell in text for mark in decimal_marks([cell]))
        shown.update(mark for mark, count in marks.items() if 10 * count > len(text))
    return shown


def is_gap(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells would stand for a missing value among numbers or dates."""
    return cells.str.lower().isin(MISSING_SPELLINGS | {"missing"}) | cells.eq("None")


def are_numbers(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells are numbers in any spelling."""
    return _is_number(_bare(cells))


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


def read_numbers(
    cells: "pd.Series[str]", options: FileOptions, shown: set[str], as_labels: bool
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
    decimal = options.decimal or _decimal_mark(bare, shown, options.sep)
    fits = bare.str.fullmatch(_NUMBERS[decimal])
    if not fits.all():
        raise KstatError(
            f"{place(cells, fits.idxmin())} is not a number with the decimal mark {decimal!r}. "
            "Use one mark throughout, and name it with --decimal."
        )
    grouping = "[' ’,]" if decimal == "." else "[' ’.]"
    return convert(bare.str.replace(grouping, "", regex=True).str.replace(",", "."))


def convert(cells: "pd.Series[str]") -> "pd.Series[Any]":
    # The nullable type is parsed without a Python object for each cell, but not past a plus sign.
    floats = cells.str.lstrip("+").astype("Float64").astype(np.float64)
    if floats.abs().max() >= 2**53:  # Long identifiers and timestamps need every digit.
        with suppress(ValueError, OverflowError):
            return cells.map(int).astype(np.int64).astype("Int64")
    return floats


def _are_labels(cells: "pd.Series[str]", numeric: "pd.Series[bool]") -> bool:
    """A few levels whose words each recur, or whole numbers beside several codes such as 136A."""
    words = cells[~numeric]
    if cells.nunique() <= FEW_LEVELS and words.value_counts().min() > 1:
        return True
    return len(words) > 1 and bool(cells.str.fullmatch("[0-9]+[A-Za-z]?").all())


def _require_one_unit(cells: "pd.Series[str]", bare: "pd.Series[str]") -> None:
    units = cells.str.replace(f"[^{_SYMBOLS}]", "", regex=True)
    units = units[bare.str.contains("[1-9]")]
    if units.nunique() > 1:
        raise KstatError(
            f"{place(cells, units.ne(units.iloc[0]).idxmax())} is not in the unit of "
            f"{cells[units.index[0]]!r} above it. Use one unit throughout."
        )


def _decimal_mark(cells: "pd.Series[str]", shown: set[str], separator: str | None) -> str:
    """The mark that the column proves, or other used columns show, or the separator implies."""
    point, comma = (cells.str.fullmatch(pattern).sum() for pattern in _NUMBERS.values())
    if point != comma:
        return "." if point > comma else ","
    either = cells[cells.str.fullmatch(EITHER)]
    if either.empty:
        return "."
    mark = either.iloc[0][-4]
    if shown:
        return mark if mark in shown else min(shown)
    has_whole = cells.str.fullmatch("[-+]?[1-9][0-9]*").any()
    if separator == ";":  # Semicolons are the sign of a locale that writes decimal commas.
        if mark == "," and not has_whole:
            return ","
    # A program that writes 1.200 for 1.2 would not write 950 for 950.000.
    elif not (mark == "." and has_whole and either.str.endswith("0").any()):
        return "."
    raise KstatError(
        f"{place(cells, either.index[0])} may have decimals or thousands. "
        "Name the decimal mark: --decimal . or --decimal ,"
    )
