"""A formula whose variables are to be taken one at a time, on data of any width.

Typing a column costs far more than a vectorised test of it. So the plain numbers among the dot's
columns are read as one matrix, and only those that a guard might refuse are typed singly.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Booleans, Floats, Integers
from kstat.errors import KstatError
from kstat.formula.columns import as_table, name_level, read_column
from kstat.formula.counts import MOST_COLUMNS, MOST_ROWS, ROW_NAMES
from kstat.formula.design import DesignColumns
from kstat.formula.misreads import FOOT_ROWS, LEAST_RATIO, LEAST_ROWS, MISSING_CODES
from kstat.formula.parse import Formula, parse
from kstat.formula.rows import MIN_ROWS
from kstat.formula.terms import Term, Terms, tidy_text


class SpreadTable(Mapping[Any, Any]):
    """A table in which some 2-D entries stand as their columns, which are cut out on demand."""

    def __init__(self, table: Any, arrays: Mapping[str, Any]) -> None:
        self.table, self.arrays = table, arrays
        self.names: dict[str, list[str]] = {}
        self._keys: list[Any] = []
        taken = set(map(tidy_text, table))
        for key in table:
            if key not in arrays:
                self._keys.append(key)
                continue
            array = arrays[key]
            headings = list(map(name_level, getattr(array, "columns", ())))
            is_named = len(set(headings) - taken) == array.shape[1]
            if not is_named or all(map(str.isdigit, headings)):
                headings = [f"{key}[{at}]" for at in range(array.shape[1])]
            self.names[key] = headings
            self._keys += headings
            taken.update(headings if len(arrays) > 1 else ())
        self._places: dict[str, dict[str, int]] = {}

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, key: Any) -> Any:
        if key in self.table:
            return self.table[key]
        for name, array in self.arrays.items():
            if name not in self._places:
                self._places[name] = dict(zip(self.names[name], range(len(self)), strict=False))
            if (at := self._places[name].get(key)) is not None:
                return getattr(array, "iloc", array)[:, at]
        raise KeyError(key)


@dataclass(frozen=True, eq=False)
class WideFormula:
    """A ``formula`` and ``data`` for `Source`, and the ``side`` whose terms are taken singly.

    ``names`` and ``values`` are the plain columns of that side's dot, with a row of ``values`` for
    each. The formula's own dot keeps two of them, so that it is never empty, and ``data`` lacks
    most. ``whole`` has every column; ``places`` says where in it those of ``names`` stand, and
    ``others`` where those of ``data`` do.
    """

    formula: Formula
    data: Any
    side: str
    whole: Any
    names: list[str] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    places: Integers = field(default_factory=lambda: np.empty(0, np.intp))
    others: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, text: str, data: Any, design: DesignColumns, *, splits: bool, gaps: bool
    ) -> "WideFormula":
        """An array that is alone on its side stands for its columns, and if it ``splits`` any does.

        A plain column may have ``gaps``, or not.
        """
        formula, options = parse(text), [term.name for term in design.terms]
        table = as_table(data, None if formula.has_dot else {*formula.columns, *options}, MOST_ROWS)
        if constants := formula.constants(table):
            formula = parse(text, constants)
        side = _side(formula, table)
        items, named = getattr(formula, side), {*formula.columns, *options}
        arrays = {i[0].name: a for i in items if (a := _array(i, table)) is not None}
        count = len(items)
        if () in items and isinstance(table, Mapping):
            rest = [key for key in table if key not in named]
            count += len(rest) - 1
            arrays |= {key: table[key] for key in rest if _is_wide(table[key])}
        if arrays and (splits or count == 1):
            table = SpreadTable(table, arrays)
            formula = _with_columns(formula, side, table)
        found = cls(formula, table, side, table)
        is_dotted = () in getattr(formula, side) and not (formula.given or options)
        return found._narrowed(gaps) if is_dotted else found

    def _narrowed(self, gaps: bool) -> "WideFormula":
        table = self.whole
        keys = table.columns.tolist() if isinstance(table, pd.DataFrame) else list(table)
        names = keys if _are_tidy(keys) else list(map(tidy_text, keys))
        is_plain, values = _numbers(table, len(keys))
        distinct, places = set(names), np.flatnonzero(is_plain)
        if len(distinct) < len(names) or len(values) < 3 or len(values[0]) <= 2 * LEAST_ROWS:
            return self
        is_plain[places] = _are_unremarkable(values, gaps)
        odd = {*self.formula.columns, *(m[0] for m in ROW_NAMES.finditer(" ".join(names)))}
        is_plain[[names.index(name) for name in odd & distinct]] = False
        if len(rows := np.flatnonzero(is_plain[places])) < 3:
            return self
        is_run = rows[-1] - rows[0] == len(rows) - 1
        values, places = values[rows[0] : rows[-1] + 1] if is_run else values[rows], places[rows]
        plain = list(compress(names, is_plain.tolist()))
        # Enough stay for the table to count as wide, in which no column of counts is sought.
        is_plain[places[: MOST_COLUMNS + 1]] = False
        kept = np.flatnonzero(~is_plain).tolist()
        is_frame = isinstance(table, pd.DataFrame)
        return replace(
            self,
            formula=replace(
                self.formula, removed=(*self.formula.removed, *plain[2 : MOST_COLUMNS + 1])
            ),
            data=table.iloc[:, kept] if is_frame else {keys[at]: table[keys[at]] for at in kept},
            names=plain,
            values=values,
            places=places,
            others={names[at]: at for at in kept},
        )


def _side(formula: Formula, table: Any) -> str:
    """The right side, unless that is one variable and the left is several."""
    left, right = formula.left, formula.right

    def is_several(items: tuple[Terms, ...]) -> bool:
        return len(items) > 1 or () in items or _array(items[0], table) is not None

    if left == ((),) and len(right) == 1:
        return "left"
    return "left" if left and right and is_several(left) and not is_several(right) else "right"


def _is_wide(values: Any) -> bool:
    return isinstance(values, np.ndarray | pd.DataFrame) and values.shape[1:] > (1,)


def _array(item: Terms, table: Any) -> Any:
    """The entry that the item names, if it has several columns."""
    if len(item) != 1 or not item[0].is_column or item[0].name not in table:
        return None
    values = table[item[0].name]
    if isinstance(table, Mapping) and _is_wide(values):
        return values if values.ndim == 2 else values.reshape(len(values), -1)
    with suppress(KstatError):  # Source will say what is wrong with it.
        column = read_column(item[0].name, values[:1000] if isinstance(values, list) else values)
        if column.values.ndim == 2 and not isinstance(values, pd.DataFrame):
            column = read_column(column.name, values)
            return pd.DataFrame(column.values, columns=list(column.headings) or None)
    return None


def _with_columns(formula: Formula, side: str, table: SpreadTable) -> Formula:
    """The formula with the arrays' columns in their place: as the dot, unless that is in use."""
    items: tuple[Terms, ...] = getattr(formula, side)
    is_array = [len(i) == 1 and i[0].is_column and i[0].name in table.names for i in items]
    others = tuple(compress(items, (not each for each in is_array)))
    changes: dict[str, Any] = {side: others}
    if not formula.has_dot:
        unnamed = {tidy_text(key) for key in table.table} - set(formula.columns)
        changes = {side: (*others, ()), "removed": tuple(unnamed)}
    elif () not in items:
        names = (name for own in table.names.values() for name in own)
        changes = {side: (*others, *((Term.of_column(tidy_text(name)),) for name in names))}
    return replace(formula, **changes)


def _are_tidy(keys: list[Any]) -> bool:
    try:
        text = "".join(keys)
    except TypeError:
        return False
    return text.isascii() and text.isprintable() and " " not in text


def _numbers(table: Any, width: int) -> tuple[Booleans, Floats]:
    """Which columns NumPy holds as numbers, and a row of floats for each of them."""
    if isinstance(table, pd.DataFrame):
        types = table.dtypes.to_numpy()
        is_number = types == np.dtype(float)
        others = types[~is_number]
        is_number[~is_number] = [isinstance(t, np.dtype) and t.kind in "iuf" for t in others]
        return is_number, table.iloc[:, is_number].to_numpy(float).T
    if isinstance(table, SpreadTable) and len(table.arrays) == 1:
        [(key, array)], is_number = table.arrays.items(), np.zeros(width, dtype=bool)
        own = is_number[list(table.table).index(key) :][: array.shape[1]]
        if type(array) is np.ndarray and array.dtype.kind in "iuf":
            own[:], values = True, array.T.astype(float, copy=False)
        else:
            own[:], values = _numbers(pd.DataFrame(array), len(own))
        return is_number, values
    columns = list(table.values())
    are = [type(c) is np.ndarray and c.ndim == 1 and c.dtype.kind in "iuf" for c in columns]
    numbers = list(compress(columns, are))
    if len(set(map(len, numbers))) != 1:
        return np.zeros(width, dtype=bool), np.empty((0, 0))
    return np.array(are), np.array(numbers, dtype=float)


def _are_unremarkable(values: Floats, gaps: bool) -> Booleans:
    """Whether each column varies, and surely holds no infinity, total or code for missing."""
    low, high, sums = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1), values.sum(axis=1)
    codes, rows = list(MISSING_CODES), values.shape[1]
    is_plain = (low < high) & (low > -(2**53)) & (high < 2**53)
    is_plain &= ~(np.isin(low, codes) | np.isin(high, codes))
    is_plain &= ~_may_hold_total(values, FOOT_ROWS, sums)
    holed = np.flatnonzero(np.isnan(sums))
    if len(holed):
        absent = np.isnan(own := values[holed])
        lost, own = absent.sum(axis=1), np.where(absent, 0, own)
        is_total = _may_hold_total(own, FOOT_ROWS + lost.max(), own.sum(axis=1))
        is_plain[holed] &= gaps & (rows - lost >= MIN_ROWS) & ~is_total
    return np.asarray(is_plain)


def _may_hold_total(values: Floats, last: int, sums: Floats) -> Booleans:
    """Whether one of the ``last`` rows is the sum of those above it, and dwarfs the first few."""
    foot, head = values.T[::-1][:last].copy(), np.abs(values.T[:LEAST_ROWS].copy()).max(axis=0)
    above, sizes = sums - np.cumsum(foot, axis=0), np.abs(foot)
    return np.asarray(((np.abs(above - foot) < 2e-3 * sizes) & (LEAST_RATIO * head < sizes)).any(0))
