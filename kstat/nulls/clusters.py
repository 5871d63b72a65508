"""Clusters: permuting them whole, and the variance that independence implies for their sums."""

from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.nulls.permutations import Permutations, permutations


@dataclass(frozen=True, eq=False)
class WholeClusters:
    """Clusters of one size in one stratum are exchangeable, if a side is constant within them.

    ``classes`` numbers each cluster's size and stratum, and ``values`` its value on that ``side``.
    """

    codes: Integers
    classes: Integers
    values: Integers
    side: int

    def permutations(self, count: int, rng: np.random.Generator, balance: float) -> Permutations:
        """Pairings of the rows in which each cluster meets a whole one of its class."""
        alike = (None, self.values) if self.side else (self.values, None)
        strata = self.classes if self.classes.any() else None
        drawn = permutations(
            len(self.classes), count, rng, strata=strata, classes=alike, balance=balance
        )
        left, right = self._rows(drawn.left), self._rows(drawn.right)
        return Permutations(left, right, drawn.cells, drawn.exhaustive)

    def _rows(self, orders: Integers) -> Integers:
        rows, sizes = np.argsort(self.codes, kind="stable"), np.bincount(self.codes)
        starts, places = np.cumsum(sizes) - sizes, np.empty_like(rows)
        places[rows] = np.arange(len(rows)) - np.repeat(starts, sizes)
        return rows.astype(np.int32)[starts[orders][:, self.codes] + places]


def exchangeable_classes(clusters: Integers, strata: Integers | None) -> Integers | None:
    """Each cluster's class of size and stratum, unless some cluster spans two strata."""
    sizes = np.bincount(clusters)
    if strata is None:
        return dense_codes(sizes)
    homes = cluster_values(clusters, strata)
    return None if homes is None else dense_codes(sizes, homes)


def cluster_values(clusters: Integers, codes: Integers) -> Integers | None:
    """Each cluster's one code, unless the codes vary within some cluster."""
    values = np.empty(clusters.max() + 1, dtype=np.intp)
    values[clusters] = codes
    return values if np.array_equal(values[clusters], codes) else None


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """A centred Gram matrix summed over each cluster's ``pairs`` of rows, and over its diagonal.

    Both have a row for each cluster and a column for each kernel.
    """

    pairs: Floats
    diagonal: Floats

    def variance_components(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The traces of the features' covariance between clusters and within them."""
        n, m = sizes[:, None], len(sizes)
        within = np.maximum((self.diagonal - self.pairs / n).sum(axis=0), 0) / max(n.sum() - m, 1)
        shown = self.pairs / n**2 * m / (m - 1) - within / n
        between = shown.mean(axis=0)
        # Weights by precision, as in restricted maximum likelihood; two steps all but converge.
        for _ in range(2):
            variances = np.maximum(between, 0) + within / n + 1e-100
            weights = np.square(variances.min(axis=0) / variances)
            between = (weights * shown).sum(axis=0) / weights.sum(axis=0)
        return between, within


def independent_variance(fixed: ClusterSums, random: ClusterSums, sizes: Floats) -> Floats:
    """E Σ_c ‖F_c'G_c‖² given F, if G is independent of F and exchangeable within clusters.

    It is tr Σ_between·Σ_c ‖F_c'1‖² + tr Σ_within·‖F‖², for each kernel of ``fixed`` by each of
    ``random``. The products that occurred have the same mean, but fall far short of it when two
    rare values happen never to meet, or when a few clusters carry one side.
    """
    between, within = random.variance_components(sizes)
    return np.outer(fixed.pairs.sum(axis=0), between) + np.outer(fixed.diagonal.sum(axis=0), within)
