"""A worksheet's column keeps its cells' type. Only cells of text are read as in a text file."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from kstat.errors import KstatError
from kstat.files.numbers import is_gap
from kstat.files.places import place
from kstat.files.workbook import Typed, Uncalculated
from kstat.formula.labels import FEW_LEVELS

Reader = Callable[["pd.Series[str]"], "pd.Series[Any]"]


def read_sheet_column(
    cells: "pd.Series[str]", read_text: Reader, read_labels: Reader, *, as_labels: bool
) -> "pd.Series[Any]":
    """Type the filled cells of a column, which are indexed by line."""
    kinds = cells.map(type)
    if (uncalculated := kinds.isin([Uncalculated])).any():
        raise KstatError(
            f"{place(cells, uncalculated.idxmax())} is a formula with no stored value. "
            "Open the workbook in a spreadsheet program and save it again."
        )
    typed = _values(cells[kinds.isin([Typed])])
    text = cells[kinds.isin([str])].astype("string").str.strip()
    if typed.empty:
        return read_labels(text) if _are_codes(text, as_labels) else read_text(text)
    if typed.dtype != object:
        rest = read_text(text[~is_gap(text)]).dropna()
        if rest.empty:
            return typed
        # A cell that shows 12% holds 0.12, so the text "12%" is in another unit.
        if rest.dtype.kind == typed.dtype.kind and not text.str.contains("%").any():
            return pd.Series(pd.concat([typed, rest]))
    return read_text(cells.astype("string").str.strip())


def _values(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    values: Any = pd.Series([cell.value for cell in cells], cells.index, object)
    values = values.dropna().infer_objects()
    if values.dtype.kind == "M":
        values = values.dt.tz_localize("UTC")
    dtype = {"b": "boolean", "i": "float64"}.get(values.dtype.kind, values.dtype)
    return pd.Series(values, dtype=dtype)


def _are_codes(text: "pd.Series[str]", as_labels: bool) -> bool:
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
