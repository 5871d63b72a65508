"""The entries of a dict are matched by position, so their labels must not say otherwise."""

from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.formula.columns import name_level
from kstat.formula.libraries import is_table, read_any


def as_square(name: str, values: Any, marker: str) -> Any:
    """A matrix from SciPy's condensed form, or with its columns put in its rows' order."""
    if marker == "dist" and isinstance(values, np.ndarray) and values.ndim == 1:
        from scipy.spatial.distance import is_valid_y, squareform

        return squareform(values) if values.dtype.kind in "iuf" and is_valid_y(values) else values
    if not is_table(values) or values.shape[0] != values.shape[1]:
        return values
    column = read_any(name, values)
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
                f"To match rows by label, reorder one, as in data[{name!r}].loc[data[{other!r}]"
                ".index] (and the columns of a matrix); to match by position, pass .to_numpy()."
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
