"""Rows numbered by their values: codes, mid-ranks, and the rows that share a code."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from kstat.arrays import Booleans, Floats, Integers
from kstat.masses import mean

# Up to this many repeated numbers, such as doses, scores or years, may be meant as levels. It is
# set by judgement. A method that needs another bound names it, with its reason.
FEW_LEVELS = 20


def extremes(values: NDArray[Any]) -> tuple[Any, Any]:
    """The least and the greatest of some numbers. On few this is quicker than ``min`` and ``max``.

    >>> extremes(np.array([2, -1, 5]))
    (-1, 5)
    """
    return values.item(values.argmin()), values.item(values.argmax())


def are_levels(values: NDArray[Any], most: float = FEW_LEVELS, rows_each: float = 1) -> bool:
    """Whether these are one column of numbers that takes at most ``most`` distinct values.

    There must also be ``rows_each`` rows or more to a value, on average.

    >>> are_levels(np.arange(90.0) % 3), are_levels(np.arange(90.0) % 3, 2)
    (True, False)
    """
    most = min(most, len(values) / rows_each)
    if values.size != len(values):
        return False
    # For a continuous variable, the first rows settle it.
    parts = [values[:1000], values] if most < 1000 < len(values) else [values]
    return all(len(np.unique(part)) <= most for part in parts)


def dense_codes(*columns: NDArray[Any]) -> Integers:
    """Number the distinct rows of these columns from 0, in sorted order.

    >>> dense_codes(np.array([7, 2, 7, 7]), np.array([0.5, 9.0, 0.1, 0.5]))
    array([2, 0, 1, 2])
    """
    codes, *others = map(_column_codes, columns)
    for other in others:
        codes = _column_codes(codes * (int(other.max()) + 1) + other)
    return codes


def _column_codes(column: NDArray[Any]) -> Integers:
    if column.dtype.kind == "i" and len(column):
        low, high = extremes(column)
        if low >= 0 and high < 4 * len(column):
            # Small whole numbers can be counted, which is quicker than sorting them.
            return np.asarray(((np.bincount(column) > 0).cumsum() - 1)[column])
    if column.ndim > 1 or column.dtype.kind not in "iuf" or not len(column):
        return np.unique(column, return_inverse=True)[1]
    order = column.argsort()
    ascending, codes = column[order], np.zeros(len(column), np.intp)
    is_new = ascending[1:] != ascending[:-1]
    if math.isnan(ascending[-1]):  # NaNs come last, and are one value.
        is_new &= ~np.isnan(ascending[:-1])
    codes[order[1:]] = np.add.accumulate(is_new, dtype=np.intp)
    return codes


def by_first_row(codes: Integers) -> Integers:
    """The codes renumbered in the order in which they first occur."""
    return np.asarray(pd.factorize(codes)[0])


def midranks(*columns: NDArray[Any], mass: Floats | None = None) -> Floats:
    """Each row's rank from 1; tied rows share the mean of theirs. A row counts ``mass`` times.

    >>> midranks(np.array([3.0, 1.0, 3.0]))
    array([2.5, 1. , 2.5])
    """
    codes = dense_codes(*columns)
    counts = np.bincount(codes, mass)
    return codes + 1.0 if mass is None and len(counts) == len(codes) else midranks_of(counts)[codes]


def midranks_of(counts: Integers | Floats) -> Floats:
    """The mid-rank of each level, from the levels' counts."""
    return np.asarray(counts.cumsum() - (counts - 1) / 2)


def rank_quantiles(column: NDArray[Any], mass: Floats | None = None) -> Floats:
    """The share of the rows below each, counting half of those tied with it.

    >>> rank_quantiles(np.array([5, 1, 5, 9]))
    array([0.5  , 0.125, 0.5  , 0.875])
    """
    return (midranks(column, mass=mass) - 0.5) / (len(column) if mass is None else mass.sum())


def rows_by_code(codes: Integers) -> list[Integers]:
    """The rows of each code from 0 to the largest, in their order.

    >>> rows_by_code(np.array([1, 0, 1]))
    [array([1]), array([0, 2])]
    """
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def runs(rows: Integers, keys: NDArray[Any]) -> list[Integers]:
    """The rows, cut wherever their key changes.

    >>> runs(np.array([4, 5, 6]), np.array([9, 9, 0]))
    [array([4, 5]), array([6])]
    """
    return np.split(rows, np.flatnonzero(np.diff(keys)) + 1) if len(rows) else []


def owners(codes: Integers, strata: Integers) -> Integers:
    """The stratum of each code, for codes that do not cross strata."""
    found = np.empty(int(codes.max()) + 1, dtype=np.intp)
    found[codes] = strata
    return found


def one_row_each(codes: Integers) -> Integers:
    """For each code, a row that has it.

    >>> one_row_each(np.array([2, 0, 1]))
    array([1, 2, 0])
    """
    return owners(codes, np.arange(len(codes)))


def commonest(sizes: NDArray[Any], most: int, above: float = 0) -> Booleans:
    """At most so many of the largest levels, if ``above`` a size. Equal ones stay or go together.

    >>> commonest(np.array([5, 3, 9, 3]), 3).tolist()
    [True, False, True, False]
    """
    return np.asarray(sizes > np.sort(sizes)[::-1][most:].max(initial=above))


def one_hot(codes: Integers, heights: Floats) -> sparse.csr_array:
    """A row for each observation and a column for each level, with its height on its own rows.

    >>> one_hot(np.array([1, 0]), np.array([2.0, 3.0])).toarray().tolist()
    [[0.0, 3.0], [2.0, 0.0]]
    """
    entries = (heights[codes], codes, np.arange(len(codes) + 1))
    return sparse.csr_array(entries, shape=(len(codes), len(heights)))


def summing_matrix(codes: Integers, mass: Floats | None = None, size: int = 0) -> sparse.csr_array:
    """The matrix that sums the observations of each code. It has at least ``size`` rows."""
    entries = np.ones(len(codes), np.float32) if mass is None else mass
    shape = max(size, int(codes.max()) + 1), len(codes)
    return sparse.csr_array((entries, (codes, np.arange(len(codes)))), shape=shape)


def cross_table(rows: Integers, columns: Integers, mass: Floats | None = None) -> Floats:
    """The counts of two sets of codes against each other."""
    height, width = int(extremes(rows)[1]) + 1, int(extremes(columns)[1]) + 1
    sums = np.bincount(rows.astype(np.intp) * width + columns, mass, height * width)
    return np.asarray(sums.reshape(height, width), dtype=float)


def stratum_means(values: Floats, strata: Integers, mass: Floats | None = None) -> Floats:
    """The mean row of ``values`` in each stratum."""
    shares = (1 if mass is None else mass) / np.bincount(strata, mass)[strata]
    if isinstance(values, np.ndarray) and not strata.any():
        # On few rows, to build a sparse matrix takes far longer than its product.
        return np.asarray(shares[None] @ values, dtype=values.dtype)
    return np.asarray(summing_matrix(strata, shares.astype(values.dtype)) @ values)


def centred(values: Floats, strata: Integers | None = None, mass: Floats | None = None) -> Floats:
    """A column of floats, or each column, less its mean or its stratum's mean.

    >>> centred(np.array([1.0, 3.0, 7.0]), np.array([0, 0, 1])).tolist()
    [-1.0, 1.0, 0.0]
    """
    means = mean(values, mass) if strata is None else stratum_means(values, strata, mass)[strata]
    return np.asarray(values - means)


def indicators(codes: Integers, rows: Integers | slice = slice(None), levels: int = 0) -> Floats:
    """On these rows, a column for each level: 1 on that level's rows and 0 elsewhere."""
    return np.asarray(codes[rows] == np.arange(levels or codes.max() + 1)[:, None], dtype=float).T
