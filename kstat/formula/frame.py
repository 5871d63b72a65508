"""One view of any frame or dict of arrays.

The entries of a dict are matched by position, so their labels must not say otherwise.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kstat.arrays import Booleans, Integers
from kstat.errors import KstatError, first_few, shorten
from kstat.formula.columns import RawColumn, as_table, is_table, name_level, read_column
from kstat.formula.grid import Grid
from kstat.formula.terms import Term, quote, tidy_text


class Frame:
    """The caller's data, each column typed on first use.

    ``matrices`` gives the marker of each column that is one between rows, or "gower" for a table
    that may mix types; those are kept in ``mixed``. ``sizes`` is how many cases each row stands
    for, unless all stand for one. ``grid`` places the rows in time, and ``gaps`` remembers where
    computed terms are missing. ``tables`` names what the formula takes for several columns.
    """

    def __init__(
        self, data: Any, matrices: dict[str, str] | None = None, tables: Collection[str] = ()
    ) -> None:
        self._data = as_table(data)
        self._matrices, self._tables = matrices or {}, tables
        self._keys: dict[str, list[Any]] = {}
        self._is_pandas = isinstance(self._data, pd.DataFrame)
        for key in self._data.columns.tolist() if self._is_pandas else self._data:
            self._keys.setdefault(tidy_text(key), []).append(key)
        self._typed: dict[str, RawColumn] = {}
        self._columns: dict[str, RawColumn] = {}
        self._indexes: dict[str, pd.Index] = {}
        #: The length of the columns read so far.
        self.n_rows = 0
        self.sizes: Integers | None = None
        self.grid: Grid | None = None
        self.gaps: dict[Term, Booleans] = {}
        self.mixed: dict[str, Frame] = {}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def sizes_of(self, rows: Integers | Booleans | slice) -> Integers | None:
        """The ``sizes`` of some rows."""
        return None if self.sizes is None else self.sizes[rows]

    def cases(self, rows: Integers | Booleans | slice = slice(None)) -> int:
        """How many cases these rows stand for."""
        if self.sizes is not None:
            return int(self.sizes[rows].sum())
        if isinstance(rows, slice):
            return self.n_rows
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    def require(self, name: str) -> None:
        """Refuse a name that is no column."""
        if name not in self._keys and name not in self._typed:
            raise KstatError(f"The data has no column {shorten(name)!r}. {self._advice(name)}")

    def __getitem__(self, name: str) -> RawColumn:
        """A column whose rows are those of the columns taken before it."""
        if name not in self._columns:
            column = self.alone(name)
            if self._columns and len(column.values) != self.n_rows:
                first = next(iter(self._columns.values()))
                raise KstatError(
                    f"{name!r} has {len(column.values):,} rows but {first.name!r} has "
                    f"{len(first.values):,}. Give each variable one entry a row. Samples to "
                    "compare go in one column, as from kstat.stack(a=a, b=b), or are passed "
                    "themselves, as in mmd_test(a, b); the output of pdist goes in dist()."
                )
            if column.index is not None:
                require_same_order(name, column.index, self._indexes)
            self._columns[name], self.n_rows = column, len(column.values)
        return self._columns[name]

    def alone(self, name: str) -> RawColumn:
        """A column, whether or not it fits the others."""
        if name not in self._typed:
            self.require(name)
            key, *others = self._keys[name]
            if others:
                raise KstatError(
                    f"{len(others) + 1} columns are named {name!r}; rename all but one."
                )
            values = given = self._data[key]
            marker = self._matrices.get(name)
            if marker in ("gram", "dist"):
                values = _as_square(name, given, marker)
            is_mixed = marker == "gower" and is_table(values)
            column = self._mixed(name, values) if is_mixed else read_column(name, values)
            if marker and getattr(given, "ndim", 0) == 1 and values.ndim == 2:
                note = f"{name} was read as the distances among {len(values):,} rows."
                column = replace(column, notes=(note,))
            if not self._is_pandas and isinstance(values, (pd.Series, pd.DataFrame)):
                column = replace(column, index=values.index)
            self._typed[name] = column
        return self._typed[name]

    def read_floats(self) -> None:
        """Type all the float columns of a wide frame, which pandas is slow to hand over singly."""
        data = self._data
        if not self._is_pandas or not len(data) < len(self._keys) == data.shape[1]:
            return
        is_float = (data.dtypes == np.dtype(float)).to_numpy()
        columns = np.ascontiguousarray(data.iloc[:, is_float].to_numpy().T)
        for name, values in zip(compress(self._keys, is_float), columns, strict=True):
            if name not in self._typed:
                self._typed[name] = read_column(name, values)

    def _mixed(self, name: str, table: Any) -> RawColumn:
        """A column that stands for the table's rows, and is missing where any of its own is."""
        inner = self.mixed[name] = Frame(table)
        parts = [inner[heading] for heading in inner.names]
        gaps = np.zeros(table.shape[0], bool)
        gaps = np.logical_or.reduce([gaps, *(p.missing for p in parts if p.missing is not None)])
        column = read_column(name, np.where(gaps[:, None], np.nan, np.zeros(len(parts))))
        return replace(column, notes=tuple(note for part in parts for note in part.notes))

    def admit(self, name: str, values: Any) -> None:
        """Take in a column that the data lack."""
        if name not in self._keys and name not in self._typed:
            self._typed[name] = read_column(name, values)

    def admit_index(self, name: str) -> None:
        """Let a name that is no column stand for a level of the index; "index" for its only one."""
        entries = self._data.values() if isinstance(self._data, Mapping) else [self._data]
        indexes = (each.index for each in entries if isinstance(each, pd.Series | pd.DataFrame))
        if name in self._keys or (index := next(indexes, None)) is None:
            return
        names = [tidy_text(level) for level in index.names]
        if name in names or (name == "index" and len(names) == 1):
            level = index.get_level_values(names.index(name) if name in names else 0)
            self._typed[name] = read_column(name, level)

    def matrix(self, term: Term) -> NDArray[Any]:
        """The column of a term in gram() or dist()."""
        matrix = self[term.columns[0]].values
        if matrix.shape != (len(matrix),) * 2 or matrix.dtype.kind not in "biuf":
            raise KstatError(
                f"{term.text} needs a numeric matrix with a row and a column for each observation, "
                f"but its shape is {matrix.shape}. Pass it, or the output of pdist, in a dict, "
                f"as in {{'K': K, 'y': y}}."
            )
        return matrix

    def single_columns(self, names: Iterable[str]) -> dict[str, RawColumn]:
        """Those of these columns that can be read as one value for each row."""
        found = {}
        for name in names:
            with suppress(KstatError):
                if (column := self.alone(name)).values.shape == (self.n_rows,):
                    found[name] = column
        return found

    def declared_labels(self) -> set[str]:
        """Columns whose type alone shows that they hold no numbers, so they need not be read."""
        types = self._data.dtypes.items() if self._is_pandas else ()
        labels = pd.StringDtype, pd.CategoricalDtype
        return {tidy_text(key) for key, dtype in types if isinstance(dtype, labels)}

    def _advice(self, name: str) -> str:
        if isinstance(self._data, pd.DataFrame) and name in self._data.index.names:
            return "It is the frame's index: pass data.reset_index()."
        if name in ("0", "1"):
            return (
                "A test has no intercept: name a variable on each side of the ~. Only t_test and "
                "wilcox_test take y ~ 1."
            )
        if len(self._keys) == 1 and re.search(r"[;\t,|]|\s\s", self.names[0]):
            return (
                f"Its only column, {first_few(self.names)}, seems to be several with a separator."
            )
        if sum(known.startswith("Unnamed: ") for known in self._keys) * 2 > len(self._keys):
            return "Most columns are unnamed: their names may be in one of the first rows."
        folded = {known.casefold(): known for known in self._keys}
        wanted = name.casefold()[:100]
        near = get_close_matches(wanted, folded, 1 if wanted in folded else 3)
        near = near or [key for key in folded if wanted in key][:3]
        if near:
            return f"Did you mean {' or '.join(quote(folded[key]) for key in near)}?"
        known = f"Its columns are {first_few(self.names, 12)}." if self._keys else "It is empty."
        if name not in self._tables or not self._is_pandas:
            return known
        return f"{known} To add a matrix or a table, pass a dict: {{{name!r}: ..., **data}}."


def _as_square(name: str, values: Any, marker: str) -> Any:
    """A matrix from SciPy's condensed form, or with its columns put in its rows' order."""
    if marker == "dist" and isinstance(values, np.ndarray) and values.ndim == 1:
        from scipy.spatial.distance import is_valid_y, squareform

        return squareform(values) if values.dtype.kind in "iuf" and is_valid_y(values) else values
    if not is_table(values) or values.shape[0] != values.shape[1]:
        return values
    column = read_column(name, values)
    rows, headings = getattr(values, "index", None), pd.Index(column.headings, dtype=object)
    if column.values.shape != (len(headings),) * 2:
        return values
    matrix = pd.DataFrame(column.values, headings, headings)
    if rows is None or (_is_default(rows) and set(headings) != set(_texts(rows))):
        return matrix
    if not _is_default(values.columns) and _differ(rows, headings):
        order = headings.get_indexer(_texts(rows)) if headings.is_unique else np.array([-1])
        if order.min() < 0:
            raise KstatError(f"The rows and columns of {name!r} must have the same labels.")
        matrix = matrix.iloc[:, order]
    return matrix.set_axis(rows)


def require_same_order(name: str, index: pd.Index, earlier: dict[str, pd.Index]) -> None:
    """Refuse an index that has an earlier one's labels in other rows, and else add it to them."""
    for other, known in earlier.items():
        if index.equals(known):
            return
        if _differ(index, known):
            raise KstatError(
                f"{name!r} and {other!r} have row labels in common, but not in the same order. "
                "To match rows by label, reorder one, as in b.loc[a.index] "
                "(and the columns of a matrix); to match by position, pass .to_numpy()."
            )
    earlier[name] = index


def _differ(a: pd.Index, b: pd.Index) -> bool:
    """Whether two indexes put a label in different rows. 0, 1, 2... counts only if shuffled."""
    is_default = _is_default(a) or _is_default(b)
    if a.dtype != b.dtype and not all(isinstance(i, pd.DatetimeIndex) for i in (a, b)):
        a, b = _texts(a), _texts(b)
    a, b = a.to_flat_index(), b.to_flat_index()
    shared = a.isin(b)
    moved = shared & (a.to_numpy() != b.to_numpy()) & a.notna()
    return bool(moved.any() and (shared.all() or not is_default))


def _texts(index: pd.Index) -> pd.Index:
    return pd.Index([name_level(label) for label in index], dtype=object)


def _is_default(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
