"""Feature maps: a kernel as the inner product of a few columns, exactly or nearly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kstat.arrays import Floats, Integers
from kstat.codes import one_hot
from kstat.kernels.base import Kernel
from kstat.kernels.block import KernelBlock
from kstat.kernels.inner import Linear
from kstat.kernels.pca import unit_axes
from kstat.kernels.points import Points, even_ranks
from kstat.kernels.radial import Distance
from kstat.kernels.supplied import Indefinite
from kstat.masses import mean, weighed
from kstat.runtime import checkpoint, parallel_map, require_memory, spans

Features = Floats | sparse.csr_array
Evaluate = Callable[[Points], Features]

# The share of the centred trace that may be lost while five printed digits stay the same.
# Set by judgement; the panels routes-hsic and routes-mmd check the power that is left.
TOLERANCE = 1e-7
TRIAL_ROWS = 2000
POOL_ROWS = 20_000
DENSE_LEVELS = 32
CHUNK_ROWS = 2048
GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Turns points into ``rank`` columns F, one row a point, with HFF'H close to HKH.

    ``kept`` is the share of the centred trace that F holds at least; an exact factor has None.
    """

    evaluate: Evaluate
    rank: int
    kept: float | None = None
    is_sparse: bool = False

    @classmethod
    def of_coordinates(cls, width: int) -> "FeatureMap":
        """The numeric columns themselves: the factor of the linear kernel."""
        return cls(_coordinates, width)

    def __call__(self, points: Points) -> Features:
        return self.evaluate(points)

    def dense(self, points: Points, dtype: type[np.floating] = np.float64) -> Floats:
        """All the rows' features in one array, computed in chunks."""
        size = points.n * self.rank * np.dtype(dtype).itemsize
        require_memory(size, f"{self.rank:,} features of {points.n:,} rows", "pass a lower rank")
        out = np.empty((points.n, self.rank), dtype)

        def fill(rows: slice) -> None:
            out[rows] = densify(self(points.take(rows)))

        list(parallel_map(fill, spans(points.n, CHUNK_ROWS), "Features"))
        return out

    def over(self, size: float) -> "FeatureMap":
        """The map to F/size."""
        return self if size == 1 else self.then(np.eye(self.rank) / size, np.zeros(self.rank))

    def then(self, matrix: Floats, offset: Floats) -> "FeatureMap":
        """The map to (F - offset) @ matrix."""
        evaluate = partial(_affine, self.evaluate, matrix, offset @ matrix)
        return replace(self, evaluate=evaluate, rank=matrix.shape[1], is_sparse=False)


def densify(features: Any) -> Floats:
    """Features, or any product of them, as an ordinary array."""
    return np.asarray(features.toarray() if hasattr(features, "toarray") else features)


# Feature maps are partials of these functions, not closures, so that they can be pickled.
def _affine(inner: Evaluate, matrix: Floats, offset: Floats, points: Points) -> Floats:
    out = np.asarray(inner(points) @ matrix)
    out -= offset
    return out


def _similarities(kernel: Kernel, landmarks: Points, points: Points) -> Floats:
    return kernel.gram(landmarks, points).T


def _indicators(heights: Floats, points: Points) -> Features:
    codes = points.nominal[0]
    return np.diag(heights)[codes] if len(heights) <= DENSE_LEVELS else one_hot(codes, heights)


def _coordinates(points: Points) -> Floats:
    return points.coordinates.T


def exact_features(block: KernelBlock) -> FeatureMap | None:
    """The exact factor of a delta or linear kernel."""
    weights = block.level_weights()
    if weights is not None:
        levels, evaluate = len(weights), partial(_indicators, np.sqrt(weights))
        return FeatureMap(evaluate, levels, is_sparse=levels > DENSE_LEVELS)
    kernel, points = block.kernel, block.points
    if isinstance(kernel, Linear) or (kernel == Distance(2) and not points.nominal):
        return FeatureMap.of_coordinates(points.width)
    return None


def feature_map(block: KernelBlock, max_rank: int, tolerance: float = TOLERANCE) -> FeatureMap:
    """The exact factor where there is one; otherwise Nyström's, of at most ``max_rank`` columns."""
    exact = exact_features(block)
    if exact and (exact.is_sparse or exact.rank <= max_rank):
        return exact
    return nystrom(block, max_rank, tolerance)


def eigenfunctions(
    features: FeatureMap, points: Points, rank: int, floor: float, *, may_split: bool = False
) -> tuple[FeatureMap, Floats]:
    """Kernel PCA on these points: the map to the leading eigenfunctions, and their eigenvalues.

    Each has mean 0 and variance 1 on the points. The other arguments are those of `leading_axes`.
    """
    values = features.dense(points)
    squares, axes = unit_axes(values, rank, floor, may_split=may_split)
    return features.then(axes, values.mean(axis=0)), squares / points.n


def pool_ranks(n: int, size: int) -> Integers:
    """Where in the rows' order landmarks are sought: evenly, and ever closer at both ends."""
    ends = np.unique(np.geomspace(1, max(n / size, 1), 8).astype(np.intp)) - 1
    return np.unique(np.concatenate([even_ranks(n, size), ends, n - 1 - ends]))


def nystrom(block: KernelBlock, max_rank: int, tolerance: float = TOLERANCE) -> FeatureMap:
    """Project on landmarks, added until ``tolerance`` of the trace is left or at ``max_rank``.

    This is Nyström's approximation K_nm K_mm⁻¹ K_mn (Williams and Seeger 2001). The m landmarks and
    the share kept come from a pool of representative rows, which holds all up to ``POOL_ROWS``.
    """
    kernel, points = block.kernel, block.points
    kernel = kernel.positive if isinstance(kernel, Indefinite) else kernel
    trial_rows = max(TRIAL_ROWS, 4 * max_rank)
    pool = _pool(points, max(POOL_ROWS, trial_rows)).compact()
    diagonal = kernel.diagonal(pool)
    block.require_finite(float(diagonal @ diagonal))
    searched = pool.take(even_ranks(pool.n, trial_rows))
    pivots, factor = pivoted_cholesky(kernel, searched, max_rank, tolerance)
    if searched.n < pool.n and len(pivots) < max_rank:
        # There is rank to spare for the tails, which the trial rows miss.
        searched = pool
        pivots, factor = pivoted_cholesky(kernel, pool, max_rank, tolerance)
    rank = len(pivots)
    similarities = FeatureMap(partial(_similarities, kernel, searched.take(pivots)), rank)
    whitening = linalg.solve_triangular(factor[pivots].T, np.eye(rank), check_finite=False)
    values = factor if searched is pool else similarities.dense(pool) @ whitening
    centre, size = mean(values, pool.mass), pool.n if pool.mass is None else pool.mass.sum()
    total = float(np.einsum("ij,ij->", weighed(values, pool.mass), values))
    held = total - size * float(centre @ centre)
    lost = max(weighed(diagonal, pool.mass).sum() - total, 0.0)
    kept = float(held / (held + lost)) if held > 0 else 0.0
    return FeatureMap(partial(_affine, similarities.evaluate, whitening, centre), rank, kept)


def _pool(points: Points, size: int) -> Points:
    """Rows in their order: all with their masses, or else so many in proportion to them."""
    if points.n <= size:
        return points.take(points.order)
    return points.sample(points.at_ranks(pool_ranks(points.cases, size)))


def pivoted_cholesky(
    kernel: Kernel, points: Points, max_rank: int, tolerance: float
) -> tuple[Integers, Floats]:
    """Pivots and a factor L, with a column for each pivot and LL' close to the Gram matrix.

    A row is a pivot with a chance in proportion to its residual (Chen et al. 2025) and its mass,
    here by a fixed sequence. Taking the largest residual, as LAPACK does, would spend a limited
    rank on outliers.
    """
    residual = kernel.diagonal(points).copy()
    noise = 1e-13 * residual
    max_rank = min(max_rank, points.n)
    require_memory(8 * max_rank * points.n, f"a factor of rank {max_rank:,}", "pass a lower rank")
    factor = np.empty((max_rank, points.n))
    pivots: list[int] = []
    held = 0.0
    for k in range(max_rank):
        checkpoint()
        residual[residual <= noise] = 0
        # A pivot far below the largest residual would magnify rounding errors.
        chances = np.where(residual >= 1e-3 * residual.max(), residual, 0)
        chances = np.cumsum(weighed(chances, points.mass))
        if residual.sum() <= tolerance * held:
            break
        pivot = int(np.searchsorted(chances, chances[-1] * ((0.3 + k * GOLDEN_RATIO) % 1)))
        column = kernel.gram(points.take(slice(pivot, pivot + 1)), points)[0]
        column -= factor[:k, pivot] @ factor[:k]
        factor[k] = column / np.sqrt(residual[pivot])
        residual -= np.square(factor[k])
        residual[pivot] = 0
        held += factor[k].var() * points.n
        pivots.append(pivot)
    return np.array(pivots, dtype=np.intp), factor[: len(pivots)].T
