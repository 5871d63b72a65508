"""The wild bootstrap: independent units of rows, each multiplied by a random sign.

A draw is Σ w_u w_v M_uv, where M sums the statistic's terms over the pairs of rows in units u and
v, and each multiplier w is ±1. Chwialkowski, Sejdinovic and Gretton (2014) use such draws for
kernel tests, and Cameron, Gelbach and Miller (2008) give one sign to each cluster.

Under weights a row's terms are multiplied by its mass, so a heavy row acts as a large cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import dense_codes, owners, summing_matrix
from kstat.masses import Masses, mass_of
from kstat.nulls.resampled import SINGLE, tie_margin
from kstat.nulls.weights import PairedWeights
from kstat.runtime import require_memory

# Set by judgement, and checked by the panels clusters-level and dependence-level.
# More units than this add nothing to a bootstrap, so they are bundled at random.
MOST_UNITS = 512
# Weighted rows are many as a rule, so they get fewer, for time. The panel weights-level checks it.
MOST_WEIGHTED_UNITS = 128
# Counted cases are dealt into as many clusters as leave about so many rows. Any number keeps the
# level; with the fewest, the power is about that of a t-test on as many degrees of freedom.
DEALT_ROWS, FEWEST_DEALT = 20_000, 32
# A cluster that holds this share of a stratum cannot be told from the stratum's mean.
DOMINANT_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """A centred Gram matrix summed over each cluster's ``pairs`` of rows, and over its diagonal.

    Both have a row for each cluster and a column for each kernel. Under weights each case's
    features are multiplied by its weight, and ``unweighted`` has the sums without them,
    and ``rows`` each row's own diagonal.
    """

    pairs: Floats
    diagonal: Floats
    unweighted: "ClusterSums | None" = None
    rows: Floats | None = None

    def with_unweighted(self, plain: "ClusterSums", rows: Floats, masses: Masses) -> "ClusterSums":
        """With the ``plain`` sums, scaled to the features' mean square under squared weights.

        The implied variance of independent rows is then Σw²‖f‖²·Σw²‖g‖²/Σw². That is right if the
        weights are a product of a function of y and one of x, as when either is oversampled.
        """
        square = self.diagonal.sum(axis=0) / masses.squares.sum()
        gain = square * masses.cases / (plain.diagonal.sum(axis=0) + 1e-300)
        return replace(
            self, rows=rows, unweighted=ClusterSums(plain.pairs * gain, plain.diagonal * gain)
        )

    def variance_components(self, sizes: Floats) -> tuple[Floats, Floats]:
        """The traces of the features' covariance between clusters and within them."""
        if self.unweighted is not None:
            return self.unweighted.variance_components(sizes)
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


@dataclass(frozen=True, eq=False)
class Multipliers:
    """Each row's unit, and the units' signs: as observed, and then in each draw.

    The units are bundles of ``clusters``, and the variance is taken given the ``fixed`` side. With
    a ``transform``, which must be orthogonal, the units are of the transformed rows. With
    ``masses``, a unit's score is the sum of its rows' scores times their `mass`.
    """

    units: Integers
    signs: Floats
    clusters: Integers
    fixed: int = 1
    transform: Callable[[Floats], Floats] | None = None
    masses: Masses | None = None
    paired: PairedWeights | None = None

    @property
    def mass(self) -> Floats | None:
        """Each row's mass, or None if all have 1."""
        return mass_of(self.masses)

    @property
    def sizes(self) -> Floats:
        """The units' rows, for `few_units_factor`; with masses, the rows that vary as much."""
        if self.masses is None:
            return np.bincount(self.units).astype(float)
        # As there, midway between the variance of independent cases and that of equal ones.
        totals, squares = (np.bincount(self.clusters, m) for m in (self.mass, self.masses.squares))
        variances = np.bincount(owners(self.clusters, self.units), totals * np.sqrt(squares))
        return np.asarray(variances ** (1 / 1.5))

    def implied_variance(self, y: ClusterSums, x: ClusterSums) -> Floats:
        """The `independent_variance` given the fixed side, for each kernel of y by each of x."""
        counts = None if self.masses is None else self.masses.counts
        sizes = np.bincount(self.clusters, counts).astype(float)
        implied = (
            independent_variance(x, y, sizes).T if self.fixed else independent_variance(y, x, sizes)
        )
        if self.masses is None or self.paired is None or y.rows is None or x.rows is None:
            return implied
        # It grows by as much as the heavy rows that did not occur would add to independent ones.
        mass, squares = self.masses.values, self.masses.squares
        seen = np.outer(squares @ y.rows, squares @ x.rows) / squares.sum()
        whole = np.outer(mass @ y.rows, mass @ x.rows) / mass.sum()
        return implied * variance_ratio(whole * self.paired.mean(y.rows, x.rows), seen)


def variance_ratio(implied: Floats | float, shown: Floats | float) -> Floats:
    """The variance that independence implies over the one that the units show, and at least 1."""
    return np.asarray(np.maximum(implied / (shown + 1e-9 * np.abs(implied) + 1e-300), 1))


def signs(count: int, units: int, rng: np.random.Generator) -> Floats:
    """A row of ones, for the observed statistic, and then ``count`` rows of random signs."""
    require_memory(16.0 * count * units, f"{count:,} bootstrap draws", "lower n_resamples")
    out = (2 * rng.integers(2, size=(count + 1, units), dtype=np.int8) - 1).astype(np.float32)
    out[0] = 1
    return out


def quadratic_forms(multipliers: Floats, matrix: Floats, *, is_factor: bool = False) -> Floats:
    """The draws w'Mw, one for each row w of the units' multipliers.

    ``matrix`` is M, the statistic's terms summed over each two units. If it ``is_factor`` it is U,
    a row of sums for each unit, with M = UU'.
    """
    products = multipliers @ matrix
    return np.asarray(np.vecdot(products, products if is_factor else multipliers))


def bundled(clusters: Integers, rng: np.random.Generator, most: int = MOST_UNITS) -> Integers:
    """Each row's unit: its cluster, or one of ``most`` random bundles of clusters."""
    count = int(clusters.max()) + 1
    return clusters if count <= most else rng.permutation(count)[clusters] % most


def dealt(counts: Integers) -> tuple[Integers, Integers, Integers]:
    """Independent cases dealt at random into clusters: each new row's source, cluster and count."""
    parts = int(np.clip(DEALT_ROWS // len(counts), FEWEST_DEALT, MOST_WEIGHTED_UNITS))
    table = np.random.default_rng(0).multinomial(counts, np.full(parts, 1 / parts))
    rows, clusters = np.nonzero(table)
    return rows, dense_codes(clusters), table[rows, clusters]


def dominated_strata(
    clusters: Integers, strata: Integers, mass: Floats | None
) -> tuple[Booleans, sparse.csr_array]:
    """The strata of which one cluster holds the `DOMINANT_SHARE`, and their mass by cluster."""
    counts = summing_matrix(strata, mass) @ summing_matrix(clusters).T
    is_dominated = counts.max(axis=1).toarray().ravel() >= DOMINANT_SHARE * counts.sum(axis=1)
    return is_dominated, counts[is_dominated]


def bound_by_strata(clusters: Integers, strata: Integers, mass: Floats | None = None) -> Integers:
    """Join the clusters of each stratum that one of them dominates, since centring ties them."""
    ties = dominated_strata(clusters, strata, mass)[1]
    return np.asarray(connected_components(ties.T @ ties, directed=False)[1][clusters])


def centring_bias(
    y_own: Floats, x_own: Floats, sizes: Floats, counts: Integers | None = None
) -> Floats:
    """What centring adds to the sum of A∘B over pairs of rows in different units.

    It is the product of the two matrices' projections on additive effects of the units, so what is
    left has mean 0 under the null. ``y_own`` is the sum of A over each unit's own pairs, one
    column a kernel; the result has one entry for each pair of kernels. With ``counts`` there are
    that many of each unit.
    """
    used = sizes > 0
    y_own, x_own, sizes = y_own[used], x_own[used], sizes[used, None]
    times = 1 if counts is None else counts[used, None]
    total = (times * sizes).sum()
    if sizes.max() >= total / 2:
        return np.zeros((y_own.shape[1], x_own.shape[1]))
    others = (total - 2 * sizes) / times
    overall = (x_own / others).sum(axis=0) / (1 + (sizes / others).sum())
    return np.asarray(2 * y_own.T @ ((x_own / sizes - overall) / others))


def few_units_factor(sizes: Floats | Integers) -> float:
    """What the variance of the draws must grow by, as centring takes up degrees of freedom."""
    # A unit's variance grows as its size if its rows are independent, and as the square if alike.
    # The power between them is set by judgement, and checked by the panel clusters-level.
    variances = sizes**1.5
    effective = max(variances.sum() ** 2 / (variances @ variances), 4)
    return float(np.sqrt((effective - 1) / (effective - 3)))


def recentred(values: Floats, own: Floats, bias: Floats, sizes: Floats, stretch: Floats) -> Floats:
    """Bootstrap draws, after the observed value, moved to the statistic's null mean and spread.

    ``own`` is the part of each that comes from pairs within units, which no sign changes.
    The rest is stretched by the `variance_ratio`, here ``stretch``.
    """
    draws = own + bias + stretch * few_units_factor(sizes) * (values[1:] - own)
    # Signs that are all alike give back the data, and must tie with them.
    alike = np.abs(values[1:] - values[0]) <= tie_margin(values[0] - own, 0, SINGLE)
    return np.concatenate([values[:1], np.where(alike, values[0], draws)])
