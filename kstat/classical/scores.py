"""Scores of the rows within strata, and their sums over groups under a batch of permutations.

``strata`` and ``labels`` hold each row's stratum and group, as codes from 0, and ``mass`` its
number of cases or its weight.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from kstat.arrays import Floats, Integers
from kstat.classical.orders import Mass, Orders, Permuted
from kstat.codes import cross_table, extremes, midranks
from kstat.kernels.pca import whitening
from kstat.masses import spelt_out

# An infinity that can be subtracted: two of them differ by 0, and no finite value moves one.
FAR = 1e300
# An eigenvalue of a covariance is taken for 0 below this share of the largest.
RANK_FLOOR = 1e-11


def total(values: NDArray[Any], mass: Mass) -> float:
    """The sum of a column over the cases."""
    return float(np.add.reduce(values, None) if mass is None else mass @ values)


def mass_at(mass: Mass, rows: NDArray[Any]) -> Mass:
    """The masses of some rows."""
    return None if mass is None else mass[rows]


def ranks(values: NDArray[Any], strata: Integers, mass: Mass = None) -> Floats:
    """Mid-ranks from 1, within each stratum."""
    if not np.count_nonzero(strata):
        return midranks(values, mass=mass)
    sizes = np.bincount(strata, mass)
    return np.asarray(midranks(strata, values, mass=mass) - (sizes.cumsum() - sizes)[strata])


def rank_shares(values: NDArray[Any], strata: Integers, mass: Mass = None) -> Floats:
    """Mid-ranks as shares of their stratum, which puts all strata on one scale.

    The divisor is m + 1 for m rows, as in van Elteren's weights; `rank_quantiles` has (r - ½)/m.
    """
    return np.asarray(ranks(values, strata, mass) / (np.bincount(strata, mass) + 1)[strata])


def twice_centred(values: NDArray[Any], strata: Integers, mass: Mass = None) -> Floats:
    """As `kstat.codes.centred`, in two passes: the second takes off the rounding of an offset."""
    if values.ndim == 2:
        return np.column_stack([twice_centred(column, strata, mass) for column in values.T])
    if not np.count_nonzero(strata):
        size = len(values) if mass is None else mass.sum()
        values = values.astype(float, copy=False) - total(values, mass) / size
        values -= total(values, mass) / size
        return np.asarray(values)
    sizes = np.bincount(strata, mass)
    for _ in range(2):
        sums = np.bincount(strata, values if mass is None else mass * values)
        values = values - (sums / sizes)[strata]
    return values


def peak(values: Floats) -> float:
    """The largest size among the values."""
    low, high = extremes(values)
    return float(max(high, -low))


def unit_range(values: Floats) -> Floats:
    """Each centred column over its largest size, so that no power of it overflows."""
    if values.ndim == 1:
        return values / (peak(values) or 1.0)
    peaks = np.abs(values).max(axis=0)
    return np.asarray(values / np.where(peaks > 0, peaks, 1))


def points_and_slack(
    columns: Floats, strata: Integers, scale: bool, mass: Mass = None
) -> tuple[Floats, float]:
    """The columns centred, and scaled if asked; and the rounding error of a distance."""
    middle = twice_centred(columns, strata, mass)
    spread = np.ones(columns.shape[1])
    if scale:
        squares = np.average(unit_range(middle) ** 2, axis=0, weights=mass)
        spread = np.abs(middle).max(axis=0) * np.sqrt(squares)
        spread[spread == 0] = np.inf
    return np.ascontiguousarray(middle / spread), rounding_error(columns / spread)


def rounding_error(values: Floats) -> float:
    """How far apart rounding alone can put two equal differences between these values."""
    return float(8 * np.finfo(float).eps * np.abs(values).max())


def snapped(values: Floats, slack: float) -> Floats:
    """The values, with those that differ by no more than ``slack`` made equal to their least."""
    distinct, codes = np.unique(values, return_inverse=True)
    is_new = np.append(True, np.diff(distinct) > slack)
    return np.asarray(distinct[is_new][is_new.cumsum() - 1][codes])


def within_reach(values: Floats) -> Floats:
    """The values, with 0 for those that stand for infinities."""
    return np.where(np.abs(values) < FAR / 8, values, 0)


def orthonormal(columns: Floats, strata: Integers, mass: Mass = None) -> Floats:
    """A basis of what the columns span once centred within strata, orthonormal over the cases."""
    if columns.shape[1] == 0:
        return columns
    spread, root = np.ptp(columns, axis=0), np.sqrt(spelt_out(mass, len(strata)))[:, None]
    scaled = twice_centred(columns, strata, mass) / np.where(spread > 0, spread, 1)
    return np.asarray(orth(root * scaled, rcond=1e-9) / root)


class GroupSums:
    """The linear statistic S: each group's sum of scores that are centred within strata.

    Under permutation a stratum of m rows, mₐ of them in group a, adds σ²mₐ(δ_ab - m_b/m) to the
    covariance of S, where σ² is the variance of its scores.
    """

    def __init__(self, scores: Floats, labels: Integers, strata: Integers, mass: Mass) -> None:
        self.scores, self.labels, self.strata, self.mass = scores, labels, strata, mass
        self.table = cross_table(strata, labels, mass)
        self.stratum_sizes = self.table.sum(axis=1)

    def sums(self, orders: Orders) -> Floats:
        """An array of orders by columns of scores by groups."""
        labels, groups = self.labels[orders.right], self.table.shape[1]
        columns = self.scores[orders.left].T
        return np.stack([orders.sums(labels, groups, column) for column in columns], axis=1)

    def variances(self) -> Floats:
        """The variance of the scores in each stratum, added over their columns."""
        mass = spelt_out(self.mass, len(self.strata))
        squares = np.bincount(self.strata, mass * (self.scores**2).sum(axis=1))
        return np.asarray(squares / np.maximum(self.stratum_sizes - 1, 1))

    def spreads(self, weights: Floats) -> Floats:
        """The variance of each group's sum, were these the variances in the strata."""
        return np.asarray(weights @ (self.table * (1 - self.table / self.stratum_sizes[:, None])))

    def quadratic(self, weights: Floats) -> tuple[Permuted, int]:
        """S'V⁻S for the sums S and their covariance V under these variances; and V's rank."""
        totals = weights @ self.table
        if len(self.table) == 1:
            return partial(self._squares, totals**-0.5), len(totals) - 1
        root = group_whitening(self.table, weights)
        return partial(self._squares, root), root.shape[1]

    def _squares(self, root: Floats, orders: Orders) -> Floats:
        sums = self.sums(orders)
        return np.asarray(((sums * root if root.ndim == 1 else sums @ root) ** 2).sum(axis=(1, 2)))


def group_whitening(table: Floats, variances: Floats) -> Floats:
    """What whitens the `GroupSums` of a table of strata by groups, under the strata's variances."""
    shared = table.T @ (table * (variances / table.sum(axis=1))[:, None])
    return whitening(np.diag(variances @ table) - shared, floor=RANK_FLOOR)
