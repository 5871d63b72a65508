"""Feature maps of one block, and the kernels of the adaptive test that are built on them.

Every kernel tried, a *member* of the block's dictionary, is k(i, j) = Σ_a w_a f_a(i) f_a(j), for a
group of features f of variance 1 and weights w ≥ 0. If the f are a Gaussian kernel's leading
eigenfunctions, then w = λ gives that kernel and w = λ/(λ + ridge) its spectral regularisation
(Hagrass et al. 2024). Members that share features cost little more than one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import one_hot
from kstat.kernels.block import KernelBlock
from kstat.kernels.distances import median_distance, separations
from kstat.kernels.features import Features, densify, eigenfunctions, nystrom, pool_ranks
from kstat.kernels.pca import double_centre, principal_axes
from kstat.kernels.points import Points, Rows, even_ranks
from kstat.kernels.radial import Smooth

LINEAR, SPREAD = "linear", "spread"
SAMPLE_ROWS, DISTANCE_ROWS, TURNED_ROWS = 2000, 300, 1000
# The ridge, as a share of the largest eigenvalue. Tuned with the bandwidths, in `dictionary`.
RIDGE = 0.03
# Set by judgement: below this share of the largest, an eigenvalue is under 1/16 even regularised.
FAINTEST_AXIS = 2e-3


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel, given by its ``weights`` on a group's features, and its ``prior`` weight.

    ``label`` names it to the reader, and ``columns`` are those it reads, if not all. ``scale`` is
    its bandwidth over the median distance. Two blocks' members of the same ``role`` get extra
    weight as a pair.
    """

    label: str
    prior: float
    weights: Floats
    role: str = ""
    columns: tuple[str, ...] = ()
    scale: float | None = None

    @property
    def is_even(self) -> bool:
        """Whether it sees only how far a value lies from the middle."""
        return self.label.startswith((SPREAD, "square"))


@dataclass(frozen=True, eq=False)
class FeatureGroup:
    """``rank`` features of any of the block's rows, and the kernels on them."""

    evaluate: Callable[[Rows], Features]
    rank: int
    members: tuple[Member, ...] = ()
    is_sparse: bool = False

    def dense(self, rows: Rows) -> Floats:
        """The features of these rows as an ordinary array."""
        return densify(self.evaluate(rows))

    def times(self, matrix: Floats) -> "FeatureGroup":
        """The linear combinations of the features in the matrix's columns."""
        return FeatureGroup(lambda rows: self.evaluate(rows) @ matrix, matrix.shape[1])

    def with_members(self, *members: Member) -> "FeatureGroup":
        """The same features under these kernels, less those without weight."""
        return replace(self, members=tuple(m for m in members if m.prior and m.weights.any()))


@dataclass(frozen=True)
class ScalePrior:
    """A multiple of the median distance, the features that it needs, and two prior weights.

    These are for the kernel's plain spectrum and for its regularised one.
    """

    scale: float
    rank: int
    plain: float
    regularised: float


@dataclass(frozen=True)
class Budget:
    """The most features, linear features and members that a block may have."""

    features: int
    linear: int
    members: int


@dataclass(frozen=True, eq=False)
class KernelSearch:
    """How to search a block: under which kernel, and whether its columns are put on one scale.

    With ``epsilon`` all spectra are regularised by that, as in HSNIC.
    """

    kernel: Smooth
    scale: bool = True
    epsilon: float | None = None


def stored(values: Floats) -> FeatureGroup:
    """Features that are at hand for all rows."""
    return FeatureGroup(values.__getitem__, values.shape[1])


def joined(groups: Sequence[FeatureGroup]) -> FeatureGroup:
    """Dense features side by side."""
    if len(groups) == 1:
        return groups[0]

    def evaluate(rows: Rows) -> Floats:
        return np.concatenate([group.dense(rows) for group in groups], axis=1)

    return FeatureGroup(evaluate, sum(group.rank for group in groups))


def level_shares(codes: Integers, mass: Floats | None) -> Floats:
    """Each level's share of the rows, or of their mass."""
    totals = np.bincount(codes, mass)
    return np.asarray(totals / totals.sum())


def level_indicators(
    codes: Integers, keep_sparse: bool, mass: Floats | None = None
) -> FeatureGroup:
    """Each level's indicator over the root of its share. Two levels need only one."""
    shares = level_shares(codes, mass)
    if len(shares) == 2:
        return FeatureGroup(lambda rows: codes[rows, None] / np.sqrt(shares.prod()), 1)
    heights = (1 / np.sqrt(shares)).astype(np.float32)

    def evaluate(rows: Rows) -> Features:
        indicators: Features = one_hot(codes[rows], heights)
        return indicators if keep_sparse else densify(indicators)

    return FeatureGroup(evaluate, len(shares), is_sparse=keep_sparse)


class ReferenceSample:
    """Rows on which kernels are fitted. They follow from the points' values, not their order.

    The points' ``centre``, if they have one, is 0. Rows are taken in proportion to their mass.
    """

    def __init__(self, points: Points) -> None:
        self.points = points
        self.rows = points.at_ranks(pool_ranks(points.cases, SAMPLE_ROWS))

    @cached_property
    def _sample(self) -> Points:
        return replace(self.points.sample(self.rows).compact(), centre=self.points.centre)

    @cached_property
    def _few(self) -> Points:
        return self._sample.take(even_ranks(self._sample.n, DISTANCE_ROWS))

    def turned(self) -> "ReferenceSample":
        """The same Euclidean distances in fewer columns, if there are far more than rows."""
        points = self.points
        if points.width < 4 * points.n or points.n > TURNED_ROWS:
            return self
        values = points.take(slice(None)).coordinates
        squares, axes = principal_axes(values.T @ values, 1e-12)
        # Rounding makes equal rows exactly equal again.
        numeric = np.round(axes * np.sqrt(squares), 7)
        return ReferenceSample(
            replace(points, numeric=(numeric,), centre=np.zeros(len(squares)), spread=None)
        )

    def median(self, kernel: Smooth) -> float:
        """The median distance in the kernel's metric."""
        return median_distance(self._few, kernel.power, kernel.mismatch)

    def dimension(self, mismatch: float) -> float:
        """In about how many dimensions the points vary: (Σλ)²/Σλ² of their covariance."""
        products = double_centre(separations(self._few, self._few, mismatch=mismatch))
        return float(products.trace() ** 2 / np.vdot(products, products))

    def scale_reaching(self, kernel: Smooth, share: float) -> float:
        """The multiple of the median at which a row has this share of the others as neighbours.

        One multiple reaches far fewer rows in many dimensions than in one, and more in clusters.
        """
        apart = separations(self._few, self._few, kernel.power, kernel.mismatch)
        apart = np.sort(apart[apart > 0]) if apart.any() else np.ones(1)
        apart = (apart[even_ranks(len(apart), 1024)] / np.median(apart)) ** (2 / kernel.power)
        scales = np.geomspace(1e-3, 2, 48)
        reached = np.exp(-np.minimum(apart / scales[:, None] ** 2 / 2, 100)).mean(axis=1)
        return float(np.exp(np.interp(np.log(share), np.log(reached), np.log(scales))))

    def eigenfunctions(self, block: KernelBlock, rank: int) -> tuple[FeatureGroup, Floats, float]:
        """Kernel PCA: the leading eigenfunctions, their relative eigenvalues, and λ_max/n."""
        # Landmarks to spare make the leading eigenfunctions accurate.
        landmarks = rank + rank // 4 + 3
        features = nystrom(replace(block, points=self._sample), landmarks, FAINTEST_AXIS / 2)
        components, values = eigenfunctions(features, self._sample, rank, FAINTEST_AXIS)
        group = FeatureGroup(lambda rows: components(self.points.take(rows)), len(values))
        return group, values / values[:1], float(values[0]) if len(values) else 1.0

    def smooth(self, search: KernelSearch, median: float, width: ScalePrior) -> FeatureGroup:
        """The kernel at one bandwidth, under its plain and its regularised spectrum."""
        kernel = search.kernel.with_bandwidth(width.scale * median)
        group, spectrum, largest = self.eigenfunctions(KernelBlock(kernel, self.points), width.rank)
        label, ridge = f"{width.scale:.2g} × median", RIDGE
        plain, regularised = width.plain, width.regularised
        if search.epsilon is not None:
            plain, regularised, ridge = 0.0, plain + regularised, search.epsilon / largest
        return group.with_members(
            Member(label, plain, spectrum, scale=width.scale),
            Member(label, regularised, spectrum / (spectrum + ridge), scale=width.scale),
        )
