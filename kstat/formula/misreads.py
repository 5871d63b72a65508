"""Signs that a frame is not what its file meant: a row of totals, or columns out of step."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.formula.frame import Frame
from kstat.formula.messages import first_few
from kstat.formula.strays import is_total

_FOOT_ROWS = 4


def total_notes(frame: Frame, columns: Collection[str], rows: Integers) -> tuple[str, ...]:
    """A note on a row at the foot that adds up the others, or a refusal if it is labelled so."""
    for row in rows[-_FOOT_ROWS:].tolist():
        if sums := [name for name in columns if is_total(frame[name], row)]:
            found = f"In {first_few(sums)}, a row at the foot holds the sum of the rows above"
            remedy = "leave it out, as with skipfooter= in pandas.read_csv() or --ignore-lines."
            if label := frame.summary_label(row):
                raise KstatError(f"{found}, and is labelled {label!r}. It is no data: {remedy}")
            return (f"{found}. If it is a row of totals, {remedy}",)
    return ()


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
