"""A DataFrame as cells of text, and those cells as plain text, Markdown or LaTeX; and JSON."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from kstat.render.numbers import number, p_bounded
from kstat.render.text import abridged, printable

MISSING = "–"
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 30, 24, 100
_PVALUE = re.compile(r"pvalue|p|p[_ -].*|.*[_ ]p|.*p[_-]value")
_GREEK = "αβγδελμνρστχξ"
_GREEK_NAMES = "alpha beta gamma delta epsilon lambda mu nu rho sigma tau chi xi"
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "−": "$-$",
    "×": r"$\times$",
    "∞": r"$\infty$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "→": r"$\to$",
    **{letter: f"$\\{name}$" for letter, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)},
}


@dataclass(frozen=True)
class TableText:
    """A table's texts; ``numeric`` marks the columns to set flush right."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    omitted: str = ""


class _UpperBound(float):
    """A p-value that is only known to be no larger."""


def with_bounds(frame: pd.DataFrame, rows: Sequence[int]) -> pd.DataFrame:
    """The frame, with the p-values of these rows marked so that their cells show them as bounds."""
    marked = frame.copy(deep=False)
    for name in frame.columns:
        if rows and _PVALUE.fullmatch(str(name)):
            values = frame[name].to_numpy(dtype=object)
            values[list(rows)] = [_UpperBound(values[row]) for row in rows]
            marked[name] = pd.Series(values, frame.index, dtype=object)
    return marked


def cells(
    frame: pd.DataFrame, most: int | None = None, rest: str = "rows; tidy() has them all"
) -> TableText:
    """Format the first rows of a frame, and say what was left out."""
    header = [str(name) for name in frame.columns]
    columns = [column.tolist() for _, column in frame.iloc[:most].items()]
    texts = [_column(column, name) for name, column in zip(header, columns, strict=True)]
    numeric = [any(_is_number(value) for value in column) for column in columns]
    rows = [list(row) for row in zip(*texts, strict=True)]
    omitted = f"The first {most} of {len(frame):,} {rest}."
    return TableText(header, rows, numeric, omitted if most and len(frame) > most else "")


def on_screen(frame: pd.DataFrame) -> TableText:
    """As much of a frame as a console or a notebook shows."""
    table = cells(frame.iloc[:, :_MOST_COLUMNS], _MOST_ROWS)
    header, *rows = (
        [abridged(t, _LONGEST_CELL) for t in row] for row in [table.header, *table.rows]
    )
    width = frame.shape[1]
    unseen = f"The first {_MOST_COLUMNS} of {width:,} columns." if width > _MOST_COLUMNS else ""
    return TableText(header, rows, table.numeric, f"{unseen} {table.omitted}".strip())


def _column(values: list[Any], name: str) -> list[str]:
    """Settings such as 0.25 and 1 share their decimals; measurements get three digits each."""
    if not _PVALUE.fullmatch(name) and all(type(v) is float and abs(v) < 1e9 for v in values):
        for decimals in range(4):
            if all(math.isclose(round(value, decimals), value, rel_tol=1e-12) for value in values):
                return [f"{value + 0.0:,.{decimals}f}".replace("-", "−") for value in values]
    return [_cell(value, name) for value in values]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not pd.isna(float(value))


def _cell(value: Any, column: str) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(_cell(item, column) for item in value) or MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}".replace("-", "−")
    if _is_number(value):
        is_pvalue = _PVALUE.fullmatch(column) and 0 < value <= 1
        return p_bounded(value, isinstance(value, _UpperBound)) if is_pvalue else number(value)
    return MISSING if pd.isna(value) is True else " ".join(str(value).split())


def _padded(table: TableText, rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shapes = list(zip(widths, table.numeric, strict=True))
    return [
        [t.rjust(w) if right else t.ljust(w) for t, (w, right) in zip(row, shapes, strict=True)]
        for row in rows
    ]


def plain(table: TableText) -> list[str]:
    """Lines of aligned columns."""
    rows = [list(map(printable, row)) for row in [table.header, *table.rows]]
    lines = ["  ".join(row).rstrip() for row in _padded(table, rows)]
    return [*lines, table.omitted] if table.omitted else lines


def markdown(table: TableText) -> str:
    """A pipe table in which no cell is read as markup or as mathematics."""
    header, *rows = (
        [re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(" ".join(text.split()))) for text in row]
        for row in [table.header, *table.rows]
    )
    rule = ["--:" if right else ":--" for right in table.numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in _padded(table, [header, rule, *rows]))


def latex(table: TableText) -> str:
    """A ``tabular`` that needs no package."""
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in [table.header, *table.rows])
    sides = "".join("r" if right else "l" for right in table.numeric)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex(text: str) -> str:
    def raised(match: re.Match[str]) -> str:
        return "$^{" + unicodedata.normalize("NFKC", match[0]).replace("−", "-") + "}$"

    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    return re.sub("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", raised, escaped)


def python_scalar(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def strict_json(record: Mapping[str, Any]) -> str:
    """JSON with null for whatever is missing or infinite."""
    return json.dumps(_strict(record), indent=2, default=str)


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, tuple | list | np.ndarray):
        return [_strict(item) for item in value]
    value = python_scalar(value)
    is_missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if is_missing else value
