"""Signs that a frame is not what was meant: totals, shifted columns, a bare matrix."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.formula.frame import Frame
from kstat.formula.messages import first_few
from kstat.formula.strays import is_total
from kstat.formula.terms import Name, Terms

_FOOT_ROWS = 4


def total_notes(frame: Frame, columns: Collection[str], rows: Integers) -> tuple[str, ...]:
    """A note on a row at the foot that adds up the others, or a refusal if that is no chance."""
    for row in rows[-_FOOT_ROWS:].tolist():
        if sums := [name for name in columns if is_total(frame[name], row)]:
            found = f"In {first_few(sums)}, a row at the foot holds the sum of the rows above"
            remedy = "leave it out, as with skipfooter= in pandas.read_csv() or --ignore-lines."
            if label := frame.summary_label(row):
                raise KstatError(f"{found}, and is labelled {label!r}. It is no data: {remedy}")
            if len(sums) > 1:
                raise KstatError(f"{found}. It is no data: {remedy}")
            return (f"{found}. If it is a row of totals, {remedy}",)
    return ()


def require_no_bare_matrix(frame: Frame, block: Terms) -> None:
    """Refuse a symmetric matrix between rows, be it one variable or all the block's columns."""
    columns = [frame[t.name] for t in block if isinstance(t.expression, Name) and not t.marker]
    n = frame.n_rows if columns else 0
    squares = {c.name: c.values for c in columns if c.values.shape == (n, n)}
    if len(columns) == n > 3 and all(column.is_measured for column in columns):
        squares["D"] = np.array([column.values for column in columns])
    for name, matrix in squares.items():
        if matrix.dtype.kind in "iuf" and np.allclose(matrix, matrix.T, atol=0, equal_nan=True):
            marker = (
                "gram"
                if np.nanmax(matrix.diagonal(), initial=0) > 1e-6 * np.nanmax(matrix)
                else "dist"
            )
            raise KstatError(
                f"{first_few(c.name for c in columns) if name not in frame.names else repr(name)} "
                "is a symmetric matrix with a row and a column for each observation. Pass it in a "
                f"dict and write {marker}({name}), or I({name}) if its columns are variables."
            )


def shift_notes(data: Any) -> tuple[str, ...]:
    """Where rows end in a separator and the header does not, pandas moves every name along."""
    if not isinstance(data, pd.DataFrame) or data.empty or any(data.index.names):
        return ()
    index, last = data.index, str(data.columns[-1])
    # Other whole numbers are the row numbers that remain after a filter.
    if index.dtype.kind in "iu" and not index.equals(pd.RangeIndex(1, len(data) + 1)):
        return ()
    if last.startswith("Unnamed: ") or data.iloc[:, -1].notna().any():
        return ()
    return (
        f"The last column, {last}, is empty and the index holds values. If the file's rows end in "
        "a separator, each column has its neighbour's values: read it with index_col=False.",
    )
