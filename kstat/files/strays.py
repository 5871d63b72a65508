"""Rows that are no data: comments, types or units below the header, and totals at the foot."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.cells import are_words
from kstat.files.rows import Row
from kstat.formula.messages import first_few

_HEADING_LINES = 3
# In a smaller table, labels that occur only once are no surprise.
_LEAST_ROWS = 8
_SUM_OR_MEAN = re.compile(
    r"(((grand|sub)[- ]?)?totals?|sum|summe|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE
)
# These could be a name or a state, so they count only below a sum or a mean.
_STATISTIC = re.compile(
    r"n|count|min(imum)?|max(imum)?|median|var(iance)?|s\.?[de]\.?m?|std?\.? ?(dev)?\.?",
    re.IGNORECASE,
)


def without_comments(cells: pd.DataFrame, marked: dict[int, str]) -> pd.DataFrame:
    """Leave out the comments that happen to have a row's width, such as "#q2:types".

    ``marked`` has the first cell of each line that starts with "#". Comments are few, follow the
    header or have a space after the sign, and have no used cell that is like any other row's.
    """
    leading = set(takewhile(marked.__contains__, cells.index))
    lines = [line for line, first in marked.items() if line in leading or first.startswith("# ")]
    if not 0 < len(lines) <= min(len(cells) - 1, max(_HEADING_LINES, len(cells) / 10)):
        return cells
    candidates, others = cells.loc[lines], cells.drop(lines)
    foreign = candidates.apply(
        lambda column: (
            column.str.strip().eq("") | (are_words(column) & ~column.isin(others[column.name]))
        )
    )
    return cells.drop(candidates.index[foreign.all(axis=1)])


def refuse_headings(cells: pd.DataFrame, kept_lines: Container[int]) -> None:
    """Types or units are words that occur nowhere else, in every used column of the first rows."""
    if len(cells) < _LEAST_ROWS or not are_words(cells.iloc[0]).all():
        return
    alone = cells[~cells.apply(lambda column: column.duplicated(keep=False)).any(axis=1)]
    odd = alone.index[alone.apply(are_words).all(axis=1)] if len(alone) else alone.index
    lines = [line for line in odd if line not in kept_lines]
    if lines and odd.equals(cells.index[: min(len(odd), _HEADING_LINES)]):
        raise KstatError(
            f"Line {lines[0]} holds {first_few(cells.loc[lines[0]])}, unlike every row below it, "
            f"and seems to give types or units. {_remedy(lines)}"
        )


@dataclass(frozen=True)
class Summary:
    """Lines at the foot that are labelled as totals, and the first one's label and its column."""

    lines: list[int]
    line: int
    label: str
    column: int

    @classmethod
    def among(cls, last: list[Row]) -> "Summary | None":
        columns = [next(i for i, cell in enumerate(cells) if cell.strip()) for _, cells in last]
        labels = [row[1][i].strip().rstrip(":") for row, i in zip(last, columns, strict=True)]
        foot = len(labels) - len(list(takewhile(_STATISTIC.fullmatch, reversed(labels))))
        subtotals = {i for i, label in enumerate(labels) if _is_subtotal(label, labels)}
        sums = [
            i
            for i, label in enumerate(labels)
            if (_SUM_OR_MEAN.fullmatch(label) or i in subtotals) and labels.count(label) == 1
        ]
        if not (final := [i for i in sums if i >= foot - 3]):
            return None
        found = sorted({*subtotals.intersection(sums), *final, *range(foot, len(labels))})
        first = final[0]
        return cls([last[i][0] for i in found], last[first][0], labels[first], columns[first])

    def is_observation(self, frame: pd.DataFrame) -> bool:
        """Whether the used columns show an ordinary row, whatever an unused one calls it."""
        row, above = frame.loc[[self.line]], frame[frame.index < self.line]
        if len(self.lines) > 1 or row.isna().any(axis=None) or len(above) < _LEAST_ROWS:
            return False
        ordinary = False
        for name, column in above.dropna().items():
            value = row[name].iloc[0]
            if column.dtype.kind != "f":
                ordinary |= bool(column.eq(value).any())
            elif abs(value) > 2 * column.abs().max() or np.isclose(value, column.sum(), 0.01):
                return False
            else:  # A mean, even a weighted one, lies near the centre.
                ordinary |= abs(value - column.mean()) > column.std() / 4
        return ordinary

    def refusal(self) -> KstatError:
        return KstatError(
            f"Line {self.line} starts with {self.label!r} and seems to sum up the rows above. "
            f"{_remedy(self.lines)}"
        )


def _is_subtotal(label: str, labels: Container[str]) -> bool:
    """Whether a label is another with "Total" after it, as spreadsheets write subtotals."""
    group, _, word = label.rpartition(" ")
    return word.lower() in ("total", "subtotal") and group in labels


def _remedy(lines: Iterable[int]) -> str:
    listed = ",".join(map(str, lines))
    return f"If it is data, give --keep-lines {listed}; if not, --ignore-lines {listed}."
