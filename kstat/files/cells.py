"""A column of cells becomes numbers, dates or labels, or says which line stands in the way.

Each column is a Series of text that is named, and indexed by line.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.errors import OutOfBoundsDatetime, OutOfBoundsTimedelta

from kstat.codes import FEW_LEVELS
from kstat.errors import KstatError, shorten
from kstat.files.options import HEAD_ROWS, FileOptions
from kstat.files.workbook import TypedCell, Uncalculated
from kstat.formula.misreads import MISSING_SPELLINGS, missing_marks
from kstat.formula.terms import quote

CellColumn: TypeAlias = "pd.Series[Any]"

_SYMBOLS = "%$€£¥₹"
# The signs that may group thousands, for each decimal mark.
_GROUPING = {".": "[' ’,]", ",": "[' ’.]"}
_SIGNED = r"[-+]?(?:(?:{})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
_PLAIN = _SIGNED.format(r"[0-9]+\.?[0-9]*|\.[0-9]+")
_NUMBERS = {
    mark: _SIGNED.format(
        f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
        f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    )
    for mark, group in _GROUPING.items()
}
_NUMBER = "(?:{})|(?:{})".format(*_NUMBERS.values())
# These may have three decimals, or thousands.
_EITHER = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|[a-z]{3,4}|[-+]\d\d:?\d\d)?"
_DAY = "|".join(
    (
        r"\d{4}[-/.]\s?\d\d?[-/.]\s?\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?(?:\d\d){1,2}",
        r"(?:19|20)\d\d(?:[-/]\d\d?|[- ]?[qw]\d\d?)|\d\d?/(?:19|20)\d\d",
        rf"\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*\d{{2,4}})?",
        r"\d\d?\.? [^\W\d]{3,10}\.? \d{4}",
        rf"{_MONTH}[-/ ]\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?",
        r"-?\d+ days?",
    )
)
_DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[t, ]+{_CLOCK})?|{_CLOCK}", re.IGNORECASE)
_NUMERIC_DAY = r"^([0-9]{1,2})([-/.]) ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{2})\b(.*)$"
_FIELDS = {"dmy": [3, 2, 0], "mdy": [3, 0, 2], "ymd": [0, 2, 3]}
_DURATION = r"(?:-?[0-9]+ days?,? ?)?(?:[0-9]+:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?"
_ZONED = r"(?i):[0-9]{2}(?:\.[0-9]+)? ?(?:z|utc|gmt|[-+][0-9]{2}:?[0-9]{2})$"
_DOTTED_CODE = r"(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]+"


def read_cells(cells: CellColumn, options: FileOptions, shown: set[str], *, as_labels: bool) -> Any:
    """The column's values, as an array.

    ``shown`` has the decimal marks of the used columns. With ``as_labels``, codes such as "c168"
    may stand among numbers. ``options.sep`` is None for a worksheet.
    """
    text = cells.str.strip()
    filled = ~text.isin(["", *options.na]) if options.na else text.ne("")
    if options.sep is None:
        typed = _read_sheet_cells(cells[filled], options, shown, as_labels)
    else:
        typed = _read_text(text[filled], options, shown, as_labels)
    if options.na and typed.dtype.kind == "f":  # -999 also stands for -999.00
        typed = typed[~typed.isin(pd.to_numeric(list(options.na), errors="coerce"))]
    return typed.reindex(cells.index).array


def read_plainly(cells: CellColumn) -> CellColumn:
    """Numbers if all are plain, and else text. It never fails."""
    text = cells.astype("string").str.strip()
    numbers = _plain_numbers(text)
    return text if numbers is None else numbers.reindex(text.index)


def are_words(cells: CellColumn) -> CellColumn:
    """Which cells are neither numbers nor dates nor missing."""
    text = cells.astype("string").str.strip()
    return ~(_bare(text).str.fullmatch(_NUMBER) | _look_dated(text) | _is_gap(text))


def _fault(cells: CellColumn, line: Any, what: str) -> KstatError:
    return KstatError(f"Line {line}: {shorten(cells[line])!r} in {cells.name!r} {what}")


def _is_gap(cells: CellColumn) -> CellColumn:
    """Which cells would stand for a missing value among numbers or dates."""
    return cells.str.lower().isin(MISSING_SPELLINGS | {"missing", ""}) | cells.eq("None")


def _look_dated(cells: CellColumn) -> CellColumn:
    return cells.str[:60].map(_DATE.fullmatch).notna()


def _read_text(
    cells: CellColumn, options: FileOptions, shown: set[str], as_labels: bool
) -> CellColumn:
    has_point = "." in {options.decimal, *shown} or not cells.str.fullmatch(_EITHER).any()
    typed = _plain_numbers(cells) if has_point and options.decimal != "," else None
    if typed is not None:
        return typed
    values = cells[~_is_gap(cells)]
    sample = values.iloc[:: max(1, len(values) // HEAD_ROWS)]
    if 2 * _look_dated(sample).sum() > len(sample):
        try:
            typed = _read_dates(values, options.date_order)
        except (OutOfBoundsDatetime, OutOfBoundsTimedelta, OverflowError) as error:
            raise KstatError(
                f"{cells.name!r} has a date or duration out of range ({error}). "
                "If it means missing, name it with --na."
            ) from None
    elif 2 * _bare(sample).str.fullmatch(_NUMBER).sum() > len(sample):
        typed = _read_numbers(values, options, shown, as_labels)
    return _read_labels(cells) if typed is None else typed


def _read_labels(cells: CellColumn) -> CellColumn:
    levels = cells.unique().tolist()
    marks = missing_marks(levels)
    labels = cells[~cells.isin(marks)] if marks else cells
    if all(level.lower() in ("true", "false") for level in levels if level not in marks):
        return labels.str.lower().eq("true").astype("boolean")
    return labels


def _read_sheet_cells(
    cells: CellColumn, options: FileOptions, shown: set[str], as_labels: bool
) -> CellColumn:
    """A worksheet's cells keep their type. Only those of text are read as in a text file."""
    kinds = cells.map(type)
    if (uncalculated := kinds.isin([Uncalculated])).any():
        remedy = "Open the workbook in a spreadsheet program and save it again."
        raise _fault(cells, uncalculated.idxmax(), f"is a formula with no stored value. {remedy}")
    stored = cells[kinds.isin([TypedCell])]
    typed = (
        pd.Series([cell.value for cell in stored], stored.index, object).dropna().infer_objects()
    )
    text = cells[kinds.isin([str])].astype("string").str.strip()
    if typed.empty:
        are_codes = _are_codes(text, as_labels)
        return _read_labels(text) if are_codes else _read_text(text, options, shown, as_labels)
    if typed.dtype != object:
        dtype: Any = {"b": "boolean", "i": "float64"}.get(typed.dtype.kind, typed.dtype)
        typed = typed.dt.tz_localize("UTC") if typed.dtype.kind == "M" else typed.astype(dtype)
        rest = _read_text(text[~_is_gap(text)], options, shown, as_labels).dropna()
        if rest.empty:
            return typed
        # A cell that shows 12% holds 0.12, so the text "12%" is in another unit.
        if rest.dtype.kind == typed.dtype.kind and not text.str.contains("%").any():
            return pd.Series(pd.concat([typed, rest]))
    return _read_text(cells.astype("string").str.strip(), options, shown, as_labels)


def _are_codes(text: CellColumn, as_labels: bool) -> bool:
    """Whether digits were saved as text on purpose, and not as by a careless export."""
    digits = text[text.str.fullmatch(r"[0-9]+(\.[0-9]+|[eE][0-9]+)?")]
    if 2 * len(digits) <= len(text):
        return False
    if as_labels or digits.str.match("0[0-9]").any():
        return True
    levels = digits.drop_duplicates()
    few = len(levels) <= FEW_LEVELS and levels.str.isdigit().all()
    would_merge = levels.astype(float).duplicated().any()  # As sections 1.1 and 1.10 would.
    return 2 * len(levels) <= len(digits) and bool(few or would_merge)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    point, comma = (re.compile(pattern).fullmatch for pattern in _NUMBERS.values())
    readings = {(bool(point(cell)), bool(comma(cell))) for cell in set(cells)}
    return {"." if dot else "," for dot, other in readings if dot != other}


def shown_marks(cells: pd.DataFrame, separator: str | None) -> set[str]:
    """Decimal marks that a tenth of some used column shows. Commas between cells imply points."""
    shown = {"."} if separator == "," else set()
    for _, column in cells.iloc[:HEAD_ROWS, :HEAD_ROWS].items():
        text = [cell.strip() for cell in column if type(cell) is str and cell]
        marks = Counter(mark for cell in text for mark in decimal_marks([cell]))
        shown.update(mark for mark, count in marks.items() if 10 * count > len(text))
    return shown


def _bare(cells: CellColumn) -> CellColumn:
    """Undo what spreadsheets do to a number: symbols, odd spaces and the ways to write minus."""
    return (
        cells.str.replace(f"^'| ?[{_SYMBOLS}] ?", "", regex=True)
        .str.replace("[\u00a0\u202f\u2009]", " ", regex=True)
        .str.strip()
        .str.replace("^[−–]", "-", regex=True)
        .str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        .str.replace("^([0-9.,]+)-$", r"-\1", regex=True)
    )


def _plain_numbers(cells: CellColumn) -> "CellColumn | None":
    """The numbers, if each cell is missing or is spelt as programs spell numbers."""
    head = cells.iloc[:HEAD_ROWS]
    if not (head.str.fullmatch(_PLAIN) | _is_gap(head)).all():
        return None
    # Among digits, points and minus signs the parser is as strict as the pattern, and quicker.
    is_simple = cells.str.strip("0123456789.-").eq("") & cells.str.lstrip(".-").ne("")
    plain = is_simple.to_numpy(bool, copy=True, na_value=False)
    plain[~plain] = cells[~plain].str.fullmatch(_PLAIN).to_numpy(bool, na_value=False)
    if plain.any() and _is_gap(cells[~plain]).all():
        with suppress(ValueError):
            return _to_numbers(cells[plain])
    return None


def _to_numbers(cells: CellColumn) -> CellColumn:
    # The nullable type is parsed without a Python object for each cell, but not past a plus sign.
    floats = cells.str.lstrip("+").astype("Float64").astype(np.float64)
    if floats.abs().max() >= 2**53:  # Long identifiers and timestamps need every digit.
        with suppress(ValueError, OverflowError):
            return cells.map(int).astype(np.int64).astype("Int64")
    return floats


def _read_numbers(
    cells: CellColumn, options: FileOptions, shown: set[str], as_labels: bool
) -> "CellColumn | None":
    """Numbers in any spelling, or None for labels such as "1", "2", "3+"."""
    bare = _bare(cells)
    fits = {mark: bare.str.fullmatch(pattern) for mark, pattern in _NUMBERS.items()}
    if len(words := cells[~(fits["."] | fits[","])]):
        # A few levels whose words each recur, or whole numbers beside several codes such as 136A.
        are_levels = cells.nunique() <= FEW_LEVELS and words.value_counts().min() > 1
        are_codes = len(words) > 1 and cells.str.fullmatch("[0-9]+[A-Za-z]?").all()
        if as_labels or are_levels or are_codes:
            return None
        line = words.index[0]
        raise _fault(
            cells,
            line,
            f"is not a number like the rest. If it means missing, give "
            f"--na {shorten(words[line])!r}; if the line is no data, --ignore-lines {line}. "
            f"If the column holds codes, write C({quote(cells.name)}).",
        )
    units = cells.str.replace(f"[^{_SYMBOLS}]", "", regex=True)[bare.str.contains("[1-9]")]
    if units.nunique() > 1:
        what = f"is not in the unit of {cells[units.index[0]]!r} above it. Use one unit throughout."
        raise _fault(cells, units.ne(units.iloc[0]).idxmax(), what)
    lead = fits["."].sum() - fits[","].sum()
    mark = options.decimal or (
        "." if lead > 0 else "," if lead else _implied_mark(bare, shown, options.sep)
    )
    if not fits[mark].all():
        what = f"is not a number with the decimal mark {mark!r}. Use one mark throughout"
        raise _fault(cells, fits[mark].idxmin(), f"{what}, and name it with --decimal.")
    return _to_numbers(bare.str.replace(_GROUPING[mark], "", regex=True).str.replace(",", "."))


def _implied_mark(cells: CellColumn, shown: set[str], separator: str | None) -> str:
    """Where a column proves no decimal mark, the one that others show or the separator implies."""
    either = cells[cells.str.fullmatch(_EITHER)]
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
    what = "may have decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
    raise _fault(cells, either.index[0], what)


def _read_dates(cells: CellColumn, order: str | None) -> "CellColumn | None":
    """Dates or durations, or None for labels, such as weeks, that name no one moment."""
    spans = cells.str.replace("^([0-9]+:[0-9]{2})$", r"\1:00", regex=True)
    if spans.str.fullmatch(_DURATION).all():
        # Beside 1:02:03, a race time of 47:03 is not 47 hours.
        beyond_a_day = cells.str.fullmatch("(?:2[5-9]|[3-5][0-9]):[0-9]{2}")
        if beyond_a_day.any() and len(full := cells[spans.eq(cells)]):
            what = f"may be minutes or hours, beside {full.iloc[0]!r}. Write every time as"
            raise _fault(cells, beyond_a_day.idxmax(), f"{what} hours:minutes:seconds.")
        return pd.to_timedelta(spans)
    # 1.2.10 is a version or a section, unless a leading zero, a full year or a clock is in sight.
    may_be_codes = order is None and cells.str.fullmatch(_DOTTED_CODE).any()
    if may_be_codes and not cells.str.contains(r"\b0[0-9]|[0-9]{4}|:").any():
        return None
    if (zoned := cells.str.contains(_ZONED)).nunique() > 1:
        what = "has no time zone, but others have. Give all of them one, or none."
        raise _fault(cells, zoned.idxmin(), what)
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        spelt = _year_first(cells[dates.isna()], order)
        # Without a year, or with an unknown zone, the parser would fill in a guess.
        complete = spelt.str.contains("[0-9]{4}|[0-9].*[-/ ][0-9]{2}$|^[0-9]+:")
        spelt = spelt[complete & ~spelt.str.contains(" [A-Z]{1,3}[SDE]T$")]
        others = pd.to_datetime(spelt, format="mixed", errors="coerce", utc=True)
        dates = pd.concat([dates.dropna(), others]).reindex(cells.index)
    if dates.isna().all():
        return None
    if dates.isna().any():
        line = dates.isna().idxmax()
        remedy = f"Mend it, or give --date-order, --na or --ignore-lines {line}."
        raise _fault(cells, line, f"is not a date like the rest. {remedy}")
    return dates


def _year_first(cells: CellColumn, order: str | None) -> CellColumn:
    """Respell dates such as 31/01/2024, in one order for the whole column."""
    parts = cells.str.extract(_NUMERIC_DAY).dropna(subset=0)
    if parts.empty:
        return cells
    fields = _FIELDS[order or _proven_order(cells, parts)]
    year, month, day = (parts[field].astype(int) for field in fields)
    if (short := year < 100).any():
        year = year.mask(short, (year + 31) % 100 + 1969)
        if year.max() - year.min() > 50:
            raise _fault(cells, short.idxmax(), "leaves its century open. Write years in full.")
    # A month above 12 must fail, where the parser would swap it with the day.
    day_text = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
    spelt = (day_text + parts[4].fillna("")).where(month.between(1, 12), "")
    return spelt.reindex(cells.index).fillna(cells)


def _proven_order(cells: CellColumn, parts: pd.DataFrame) -> str:
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = first.max() > 12, second.max() > 12
    # Two digits at the end may be the day of a date that starts with its year.
    year_last = month_first or (parts[3].astype(int) > 31).any() or parts[1].eq(".").all()
    if year_last and day_first != month_first:
        return "dmy" if day_first else "mdy"
    if not month_first and (parts[1].eq(".").all() or (year_last and first.eq(second).all())):
        return "dmy"
    what = "can be read in more than one order. Give --date-order dmy, mdy or ymd."
    raise _fault(cells, parts.index[0], what)
