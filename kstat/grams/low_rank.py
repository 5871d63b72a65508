"""The route for large samples: each kernel as a few columns of features, in time n.

Each row's features f are extended to u = (f, ‖f‖², 1). The sums of products of u then hold all that
the centred Gram matrices need, their diagonals included.
They add up over chunks of rows, or over partitions. A row's terms are multiplied by its mass.
"""

import operator
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from kstat.arrays import Floats
from kstat.codes import stratum_means
from kstat.grams.blockwise import FamilyOn, blockwise_scores, blockwise_seconds
from kstat.grams.bootstrap import family_bootstrap
from kstat.grams.centred import SAMPLE_ROWS, CentredGrams, Strata
from kstat.grams.family import (
    SPARSE_WIDTH,
    Family,
    permuted_scores,
    scoring_seconds,
    shuffle_balance,
)
from kstat.grams.sums import GramSums, Sums
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import CHUNK_ROWS, FeatureMap, Features, densify, pool_ranks
from kstat.kernels.pca import double_centre, principal_axes, whitening
from kstat.kernels.points import Points
from kstat.masses import mean, weighed
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import Permutations, no_permutations
from kstat.nulls.resampled import SINGLE
from kstat.nulls.spectral import LEADING, Eigenvalues
from kstat.runtime import parallel_map, spans

LARGEST_COVARIANCE = 2048
NEGLIGIBLE_AXIS = 1e-10


@dataclass(frozen=True, eq=False)
class FeatureSums:
    """Σ uu', Σ uv' and Σ vv' over some rows, for the extended features u and v of two blocks."""

    y: Features
    cross: Features
    x: Features

    @classmethod
    def of(cls, y_map: FeatureMap, y: Points, x_map: FeatureMap, x: Points) -> "FeatureSums":
        """Summarise these rows, a chunk at a time."""

        def summary(rows: slice) -> FeatureSums:
            u, v = _rooted(y_map, y.take(rows)), _rooted(x_map, x.take(rows))
            return cls(_product(u, u), _product(u, v), _product(v, v))

        chunks = _chunks(y.n, y_map, x_map)
        return reduce(operator.add, parallel_map(summary, chunks, "Features"))

    def __add__(self, other: "FeatureSums") -> "FeatureSums":
        return FeatureSums(self.y + other.y, self.cross + other.cross, self.x + other.x)

    def pair_sums(self) -> GramSums:
        """The sums of the two centred Gram matrices."""
        y_mean, x_mean = feature_mean(self.y), feature_mean(self.x)
        cross, diagonal_cross = _centred_products(self.cross, y_mean, x_mean)
        return GramSums(_own_sums(self.y), _own_sums(self.x), cross, diagonal_cross)

    def cross_scatter(self) -> Floats:
        """F'HG, which is n times the cross-covariance of the features."""
        return _scatter(self.cross, feature_mean(self.y), feature_mean(self.x))

    def spectra(self) -> tuple[Eigenvalues, Eigenvalues]:
        """The eigenvalues of the two centred Gram matrices."""
        return feature_spectrum(self.y), feature_spectrum(self.x)


def second_moments(features: FeatureMap, points: Points) -> Features:
    """Σ uu' for one block."""

    def summary(rows: slice) -> Features:
        u = _rooted(features, points.take(rows))
        return _product(u, u)

    return reduce(operator.add, parallel_map(summary, _chunks(points.n, features), "Features"))


def feature_mean(moments: Features) -> Floats:
    """The mean of the features, from Σ uu'."""
    totals = densify(moments[-1:])[0]
    return np.asarray(totals[:-2] / totals[-1])


def scatter(moments: Features) -> Floats:
    """F'HF, from Σ uu'. It has the eigenvalues of the centred Gram matrix."""
    mean = feature_mean(moments)
    return _scatter(moments, mean, mean)


def _scatter(moments: Features, y_mean: Floats, x_mean: Floats) -> Floats:
    return np.asarray(densify(moments[:-2, :-2]) - moments[-1, -1] * np.outer(y_mean, x_mean))


def feature_spectrum(moments: Features) -> Eigenvalues:
    """The eigenvalues of the centred Gram matrix, from Σ uu'."""
    if moments.shape[0] <= LARGEST_COVARIANCE or not sparse.issparse(moments):
        return Eigenvalues.of(scatter(moments))
    # Indicators of many levels: the eigenvalues interlace the diagonal, and all but equal it.
    sums = _own_sums(moments)
    return Eigenvalues(np.sort(moments.diagonal()[:-2])[::-1][1:LEADING], sums.trace, sums.square)


def regularised(features: FeatureMap, moments: Features, epsilon: float) -> FeatureMap:
    """The features whose centred Gram matrix is R = G(G + nεI)⁻¹.

    Indicators stay sparse. By Woodbury's identity R is the centred form of r_a·δ + uu'/Σu, where a
    level of weight w_a and n_a rows has r_a = w_a/(w_a n_a + nε), and its rows u = 1 - r_a n_a.
    """
    ridge = moments[-1, -1] * epsilon
    if not features.is_sparse:
        return features.then(whitening(scatter(moments), ridge), feature_mean(moments))
    squares, totals = moments.diagonal()[:-2] + 1e-300, densify(moments[-1:])[0, :-2]
    u, inverse_heights = ridge / (squares + ridge), totals / squares
    last = u * inverse_heights / np.sqrt(u @ (totals * inverse_heights))
    matrix = sparse.hstack([sparse.diags_array((squares + ridge) ** -0.5), last[:, None]], "csr")
    return FeatureMap(partial(_times, features, matrix), features.rank + 1, is_sparse=True)


def _times(features: FeatureMap, matrix: Features, points: Points) -> Features:
    return sparse.csr_array(features(points) @ matrix)


def _chunks(n: int, *maps: FeatureMap) -> list[slice]:
    # Narrow features take long chunks, to spread the cost of a call. So do sparse ones, whose
    # summary is as large as their number.
    width = sum(3 if m.is_sparse else m.rank + 2 for m in maps)
    return spans(n, max(CHUNK_ROWS, min(2**18 // width, 2**14), *(m.rank for m in maps)))


def extended(features: Features) -> Features:
    """The rows u = (f, ‖f‖², 1)."""
    n, rank = features.shape
    if isinstance(features, sparse.csr_array):
        extra = np.column_stack([(features * features).sum(axis=1), np.ones(n)])
        return sparse.csr_array(sparse.hstack([features, sparse.csr_array(extra)]))
    out = np.empty((n, rank + 2))
    out[:, :rank], out[:, rank], out[:, rank + 1] = features, np.vecdot(features, features), 1
    return out


def _rooted(features: FeatureMap, points: Points) -> Features:
    """The extended features times the root of their mass, so that their products have it whole."""
    u: Features = weighed(
        extended(features(points)), None if points.mass is None else points.mass**0.5
    )
    return u


def _product(u: Features, v: Features) -> Features:
    product = u.T @ v
    return sparse.csr_array(product) if sparse.issparse(product) else product


def _diagonal_form(mean: Floats) -> Floats:
    """The α for which ‖f - mean‖² = α'u."""
    return np.concatenate([-2 * mean, [1, mean @ mean]])


def _centred_products(moments: Features, y_mean: Floats, x_mean: Floats) -> tuple[float, float]:
    """⟨A, B⟩ and d'e from Σ uv', without filling in a sparse matrix."""
    n, raw = moments[-1, -1], moments[:-2, :-2]
    means = n**2 * (y_mean @ y_mean) * (x_mean @ x_mean)
    cross = (raw * raw).sum() - 2 * n * y_mean @ (raw @ x_mean) + means
    return float(cross), float(_diagonal_form(y_mean) @ (moments @ _diagonal_form(x_mean)))


def _own_sums(moments: Features) -> Sums:
    mean = feature_mean(moments)
    trace = (moments @ _diagonal_form(mean))[-1]
    return Sums(round(moments[-1, -1]), float(trace), *_centred_products(moments, mean, mean))


class LowRankGrams(CentredGrams):
    """Exact for delta and linear kernels, and otherwise as close as the features allow."""

    precision = SINGLE

    def __init__(
        self,
        blocks: tuple[KernelBlock, KernelBlock],
        maps: tuple[FeatureMap, FeatureMap],
        strata: Strata | None,
        epsilon: float | None,
    ) -> None:
        self.n, self.blocks, self.strata, self.epsilon = blocks[0].n, blocks, strata, epsilon
        self.points = (blocks[0].points, blocks[1].points)
        self.maps, self.mass = maps, blocks[0].points.mass
        if epsilon is not None and strata is None:
            y, x = (
                regularised(features, second_moments(features, points), epsilon)
                for features, points in zip(maps, self.points, strict=True)
            )
            self.maps = (y, x)

    @property
    def route(self) -> str:
        return "low rank" if self.approximation else "exact, from features"

    @property
    def approximation(self) -> tuple[int, float] | None:
        shares = [(m.kept, m.rank) for m in self.maps if m.kept is not None]
        return min(shares)[::-1] if shares else None

    @cached_property
    def _summary(self) -> FeatureSums:
        return FeatureSums.of(self.maps[0], self.points[0], self.maps[1], self.points[1])

    @cached_property
    def sizes(self) -> tuple[float, float]:
        """The size of each side's features, in which single precision cannot overflow."""
        y, x = (
            1.0 if m.is_sparse or self.epsilon else _size(m, points)
            for m, points in zip(self.maps, self.points, strict=True)
        )
        return y, x

    @property
    def gain(self) -> float:
        """What turns ⟨A, B⟩ of the ``features`` into that of the kernels."""
        return (self.sizes[0] * self.sizes[1]) ** 2

    @cached_property
    def features(self) -> tuple[Features, Features]:
        """Both sides' features over their ``sizes``, in single precision; centred if dense."""
        y, x = (self._stored(side, self._sparse == side and not self.strata) for side in (0, 1))
        return y, x

    @property
    def lean_features(self) -> tuple[Features, Features]:
        """The ``features`` without strata, with the indicators of both sides left sparse."""
        y, x = (self._stored(side, m.is_sparse) for side, m in enumerate(self.maps))
        return y, x

    @property
    def _sparse(self) -> int | None:
        """The side whose indicators stay sparse in the draws. The other's centring serves both."""
        ranks = [m.rank * m.is_sparse for m in self.maps]
        return (
            int(ranks[1] >= ranks[0]) if any(ranks) and not (self.epsilon and self.strata) else None
        )

    def _stored(self, side: int, keep_sparse: bool) -> Features:
        features, points = self.maps[side], self.points[side]
        if keep_sparse:
            return features(points).astype(np.float32)
        if self.strata is not None:
            scaled = features.over(self.sizes[side])
            return stratified_features(scaled, points, self.strata, self.epsilon)
        if features.is_sparse:
            values = features.dense(points, np.float32)
            values -= mean(features(points), self.mass)
            return values
        return self._principal(side).dense(points, np.float32)

    def _principal(self, side: int) -> FeatureMap:
        """One side's features, centred and turned to the axes along which they vary."""
        moments = (self._summary.y, self._summary.x)[side]
        axes = principal_axes(scatter(moments), NEGLIGIBLE_AXIS)[1]
        return self.maps[side].then(axes / self.sizes[side], feature_mean(moments))

    def _sums(self) -> GramSums:
        if self.strata is None:
            return self._summary.pair_sums()
        (y, x), (d, e), mass = self.features, self.diagonals(), self.mass
        yy, xx, yx = (
            permuted_scores(
                Family.single(weighed(a, mass)),
                Family.single(b),
                no_permutations(self.n),
                self.strata,
            ).item()
            for a, b in ((y, y), (x, x), (y, x))
        )
        yy, xx = np.array([yy, xx]) * np.power(self.sizes, 4)
        return GramSums(
            Sums.of(yy, d, mass), Sums.of(xx, e, mass), yx * self.gain, float(weighed(d, mass) @ e)
        )

    def diagonals(self) -> tuple[Floats, Floats]:
        d, e = (centred_diagonal(features, self.mass) for features in self.features)
        return d * self.sizes[0] ** 2, e * self.sizes[1] ** 2

    def permuted(self, permutations: Permutations) -> Floats:
        y, x = (
            Family.single(self._stored(side, True) if side == self._sparse else features)
            for side, features in enumerate(self.features)
        )
        return self._single(permuted_scores(y, x, permutations, self.strata))

    def in_blocks(self, count: int, rng: np.random.Generator) -> Floats:
        """⟨A, B⟩, then ``count`` draws that permute within random blocks of the rows."""

        def on_rows(side: int) -> FamilyOn:
            if self.strata is not None:
                return Family.single(self.features[side]).take
            features, points = self._principal(side), self.points[side]
            return lambda rows: Family.single(features(points.take(rows)).astype(np.float32))

        y, x = on_rows(0), on_rows(1)
        return self._single(blockwise_scores(y, x, self.n, count, rng, self.strata))

    def seconds_in_blocks(self, count: int) -> float:
        """A fixed guess at the time that ``in_blocks`` takes."""
        y, x = self.maps
        return blockwise_seconds(self.n, y.rank, x.rank, count, is_single=True)

    def bootstrap(self, multipliers: Multipliers) -> Floats:
        """⟨A, B⟩, then a draw of the wild bootstrap for each further row of signs."""
        y, x = map(Family.single, self.features)
        return self._single(family_bootstrap(y, x, multipliers, self.strata))

    def _single(self, scores: Floats) -> Floats:
        return scores[:, 0, 0].astype(np.float64) * self.gain

    @property
    def _widths(self) -> tuple[int, int]:
        y, x = (
            SPARSE_WIDTH if side == self._sparse else max(m.rank - (m.kept is None), 1)
            for side, m in enumerate(self.maps)
        )
        return y, x

    def seconds(self, count: int) -> float:
        return scoring_seconds(self.points[0].cases, *self._widths, count, self.strata)

    @property
    def balance(self) -> float:
        return shuffle_balance(*self._widths)

    def spectra(self) -> tuple[Eigenvalues, Eigenvalues]:
        return self._summary.spectra()

    def samples(self) -> tuple[Floats, Floats]:
        a, b = (
            feature_sample(features, points.sample(points.representatives(SAMPLE_ROWS)))
            for features, points in zip(self.maps, self.points, strict=True)
        )
        return a, b


def _size(features: FeatureMap, points: Points) -> float:
    rows = points.order[pool_ranks(points.n, 16)]
    return float(np.ptp(densify(features(points.take(rows))), axis=0).max(initial=0)) or 1.0


def feature_sample(features: FeatureMap, points: Points) -> Floats:
    """The centred Gram matrix of the features of a few points."""
    values = features(points)
    return double_centre(densify(values @ values.T))


def stratified_features(
    features: FeatureMap, points: Points, strata: Strata, epsilon: float | None
) -> Floats:
    """Features centred within strata and then, with ``epsilon``, regularised."""
    values = features.dense(points, np.float32)
    values -= stratum_means(values, strata.codes, points.mass)[strata.codes]
    if epsilon is None:
        return values
    stored, identity = (
        Points(points.n, (values,), masses=points.masses),
        FeatureMap.of_coordinates(features.rank),
    )
    whitened = regularised(identity, second_moments(identity, stored), epsilon)
    return whitened.dense(stored, np.float32)


def centred_diagonal(features: Features, mass: Floats | None = None) -> Floats:
    """The diagonal of the centred Gram matrix. Dense features are centred already."""
    if not isinstance(features, sparse.csr_array):
        return np.asarray(np.einsum("ij,ij->i", features, features, dtype=np.float64))
    wide = features.astype(np.float64)
    centre = mean(wide, mass)
    return np.asarray((wide * wide).sum(axis=1) - 2 * (wide @ centre) + centre @ centre)
