"""Numbers that are no observations: a row of totals, and codes such as -999."""

import re

import numpy as np

from kstat.formula.columns import Column

SUMMARY = re.compile(
    r"(((grand|sub)[- ]?)?totals?|sum|summe|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE
)
_MISSING_CODES = frozenset(sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 8))
# With fewer rows, or a last value nearer to the others, a sum could be chance.
_LEAST_ROWS = 6
_LEAST_RATIO = 2


def is_total(column: Column, row: int) -> bool:
    """Whether a row holds the sum of those above it, up to rounding."""
    if not column.is_measured or row < _LEAST_ROWS:
        return False
    total = float(column.values[row])
    # The first few values clear nearly every column.
    bound = abs(total) / _LEAST_RATIO
    if any(abs(value) >= bound for value in column.values[:_LEAST_ROWS].tolist()):
        return False
    above = column.values[:row].astype(np.float64)
    above = above if column.missing is None else above[~column.missing[:row]]
    with np.errstate(all="ignore"):
        return bool((np.abs(above) < bound).all() and abs(above.sum() / total - 1) < 1e-3)


def code_notes(column: Column) -> tuple[str, ...]:
    """A note on each extreme that is all nines and lies far from the other values."""
    if not column.is_measured or len(column.values) < _LEAST_ROWS:
        return ()
    values = column.values
    ends = {float(extreme.reduce(values)) for extreme in (np.fmin, np.fmax)}
    return tuple(
        f"{column.name} has the value {code:.0f}, far from all others, and it was taken as a "
        f"number. If it means missing, say so: na_values=[{code:.0f}] in pandas.read_csv(), or "
        f"--na={code:.0f} on the command line."
        for code in sorted(ends & _MISSING_CODES)
        if not ((values / np.float64(code) > 0.5) & (values != code)).any()
    )
