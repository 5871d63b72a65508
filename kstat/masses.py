"""What each row stands for, under ``counts=`` and ``weights=``.

A row is c equal *cases*, each of weight w. Its *mass* is c·w. Functions that take a ``mass`` read
None as 1 for every row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kstat.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Masses:
    """The rows' counts, their weights, or both.

    >>> masses = Masses.of(np.array([2, 1]), np.array([10.0, 40.0]))
    >>> masses.cases, masses.values.tolist(), masses.effective_size
    (3, [1.0, 2.0], 2.0)
    """

    counts: Integers | None
    weights: Floats | None

    @classmethod
    def of(cls, counts: Integers | None, weights: Floats | None) -> "Masses | None":
        """With the weights scaled to a mean of 1 over the cases. Equal weights are no weights."""
        if weights is None or weights.min() == weights.max():
            return None if counts is None else cls(counts, None)
        weights = weights / weights.max()
        return cls(counts, weights / np.average(weights, weights=counts))

    @cached_property
    def values(self) -> Floats:
        """Each row's mass, c·w."""
        return self._power(1)

    @cached_property
    def squares(self) -> Floats:
        """The sum of the squared weights of each row's cases, c·w²."""
        return self._power(2)

    def _power(self, power: int) -> Floats:
        weights = 1.0 if self.weights is None else self.weights**power
        return np.asarray(weights if self.counts is None else self.counts * weights)

    @property
    def cases(self) -> int:
        """The sum of the counts, or else the number of rows."""
        return len(self.values) if self.counts is None else int(self.counts.sum())

    @property
    def effective_size(self) -> float:
        """Kish's (Σw)²/Σw², over the cases."""
        return float(self.values.sum() ** 2 / self.squares.sum())

    def take(self, rows: slice | Integers) -> "Masses":
        """Those of some rows, on the same scale, so that sums over parts add up."""
        counts, weights = self.counts, self.weights
        return Masses(
            None if counts is None else counts[rows], None if weights is None else weights[rows]
        )


def mass_of(masses: Masses | None) -> Floats | None:
    """The rows' masses, if they have any."""
    return None if masses is None else masses.values


def by_mass(rows: Integers, masses: Masses, size: int) -> Integers:
    """So many of these rows, each repeated in proportion to its mass."""
    return rows[holders(masses.values[rows], np.arange(size), size)]


def holders(mass: NDArray[Any], parts: Integers, size: int) -> Integers:
    """The rows that hold the middles of these ``parts``, if the mass is cut into ``size`` alike.

    >>> holders(np.array([3.0, 1.0]), np.arange(4), 4)
    array([0, 0, 0, 1])
    """
    ends = np.cumsum(mass)
    return np.asarray(np.searchsorted(ends[:-1], (parts + 0.5) * (ends[-1] / size)))


def weighed(values: Any, mass: Floats | None) -> Any:
    """Each row of a dense or sparse array times its mass."""
    if mass is None:
        return values
    product = values * (mass if values.ndim == 1 else mass[:, None])
    return product.tocsr() if hasattr(product, "tocsr") else product


def mean(values: Any, mass: Floats | None = None) -> Floats:
    """The mean row of a dense or sparse array.

    >>> float(mean(np.array([1.0, 5.0]), np.array([3.0, 1.0])))
    2.0
    """
    return np.asarray(values.mean(axis=0) if mass is None else (mass / mass.sum()) @ values)


def quantiles(column: NDArray[Any], shares: ArrayLike, mass: Floats | None = None) -> Floats:
    """NumPy's quantiles, R's type 7, of the table in which each row occurs ``mass`` times.

    That is the mean of the sorted values over one unit of mass, from (N - 1)·share on. So the
    masses must add up to the number of cases N, as `Masses.values` do.

    >>> quantiles(np.array([1.0, 3.0]), [0.5, 0.75], np.array([3.0, 1.0]))
    array([1. , 1.5])
    """
    if mass is None:
        return np.asarray(np.quantile(column, np.asarray(shares)))
    order = np.argsort(column)
    values, ends = column[order], np.cumsum(mass[order])

    def at(start: float) -> float:
        first, last = np.minimum(np.searchsorted(ends, [start, start + 1]), len(ends) - 1)
        parts = np.diff(ends[first:last] - start, prepend=0, append=1)
        return float(values[first] + parts @ (values[first : last + 1] - values[first]))

    return np.asarray(np.vectorize(at, otypes=[float])(max(ends[-1] - 1, 0) * np.asarray(shares)))


def spelt_out(mass: Floats | Integers | None, shape: int | tuple[int, ...]) -> Floats:
    """The masses, or ones."""
    return np.ones(shape) if mass is None else np.ascontiguousarray(mass, dtype=float)


def order_statistics(
    values: Floats, mass: Floats | Integers | None, places: NDArray[Any]
) -> Floats:
    """The values at these places among the sorted cases, counted from 0."""
    if mass is None:
        places = places.astype(np.intp)
        return np.asarray(np.partition(values, places)[places])
    order = np.argsort(values)
    at = np.searchsorted(mass[order].cumsum()[:-1], places, side="right")
    return np.asarray(values[order[at]])


def median(values: Floats, mass: Floats | Integers | None) -> float:
    """The median of the cases."""
    n = len(values) if mass is None else mass.sum()
    return float(order_statistics(values, mass, np.array([(n - 1) // 2, n // 2])).mean())
