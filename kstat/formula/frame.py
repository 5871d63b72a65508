"""One view of any frame or dict of arrays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import pandas as pd

from kstat.errors import KstatError
from kstat.formula.alignment import as_square, require_same_order
from kstat.formula.columns import Column
from kstat.formula.libraries import as_table, read_any
from kstat.formula.messages import first_few, shorten
from kstat.formula.terms import quote, tidy_text


class Frame:
    """The caller's data, each column typed on first use.

    ``matrices`` gives the marker of each column that is one between rows.
    """

    def __init__(self, data: Any, matrices: dict[str, str] | None = None) -> None:
        self._data = as_table(data)
        self._matrices = matrices or {}
        self._keys: dict[str, list[Any]] = {}
        for key in self._data:
            self._keys.setdefault(tidy_text(key), []).append(key)
        self._typed: dict[str, Column] = {}
        self._columns: dict[str, Column] = {}
        self._indexes: dict[str, pd.Index] = {}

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
        """A column whose rows are those of the columns taken before it."""
        if name not in self._columns:
            column = self.alone(name)
            first = next(iter(self._columns.values()), column)
            if len(column.values) != len(first.values):
                raise KstatError(
                    f"{name!r} has {len(column.values):,} rows but {first.name!r} has "
                    f"{len(first.values):,}. Give each variable one entry a row; samples to "
                    "compare go in one column, with their group labels in another, and the "
                    "output of pdist in dist()."
                )
            if column.index is not None:
                require_same_order(name, column.index, self._indexes)
            self._columns[name] = column
        return self._columns[name]

    def alone(self, name: str) -> Column:
        """A column, whether or not it fits the others."""
        if name not in self._typed:
            self.require(name)
            key, *others = self._keys[name]
            if others:
                raise KstatError(
                    f"{len(others) + 1} columns are named {name!r}; rename all but one."
                )
            values = given = self._data[key]
            if name in self._matrices:
                values = as_square(name, given, self._matrices[name])
            column = read_any(name, values)
            if getattr(given, "ndim", 0) == 1 and values.ndim == 2:
                note = f"{name} was read as the distances among {len(values):,} rows."
                column = replace(column, notes=(note,))
            if isinstance(values, pd.Series | pd.DataFrame) and isinstance(self._data, Mapping):
                column = replace(column, index=values.index)
            self._typed[name] = column
        return self._typed[name]

    def single_columns(self) -> dict[str, Column]:
        """All that can be read as one value for each row."""
        found = {}
        for name in self._keys:
            with suppress(KstatError):
                if self.alone(name).values.shape == (self.n_rows,):
                    found[name] = self.alone(name)
        return found

    def key(self, name: str) -> Any:
        """What the caller's data calls a column."""
        return self._keys[name][0]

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
