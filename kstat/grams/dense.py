"""The route for small samples: both Gram matrices in memory."""

from functools import cached_property, partial
from itertools import product

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.grams.bootstrap import dense_bootstrap
from kstat.grams.centred import SAMPLE_ROWS, CentredGrams, Strata
from kstat.grams.sums import GramSums, Sums
from kstat.kernels.block import TILE, KernelBlock
from kstat.kernels.pca import double_centre, ridge_residuals
from kstat.masses import weighed
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import BATCH_VALUES, Permutations
from kstat.nulls.spectral import Eigenvalues
from kstat.runtime import checkpoint, compiled, cost, parallel_map, require_memory, spans

# Entries of each shuffled matrix in one product, few enough to stay in cache.
STRIP_ENTRIES = 2048
STRIPS_IN_TASK = 16
ORDERS_AT_ONCE = 512
THREADED_ROWS = 300


def centred_gram(
    block: KernelBlock, strata: Strata | None = None, epsilon: float | None = None
) -> Floats:
    """G = HKH, or with ``epsilon`` R = G(G + nεI)⁻¹."""
    points = block.points
    gram = double_centre(block.matrix(), None if strata is None else strata.codes, points.mass)
    block.require_finite(float(np.vdot(gram, gram)))
    if epsilon is None:
        return gram
    residuals = ridge_residuals(
        _scaled(gram, points.mass, 0.5), epsilon * (points.cases / points.n), block.name
    )
    residuals.flat[:: len(gram) + 1] -= 1
    return _scaled(np.negative(residuals, out=residuals), points.mass, -0.5)


def _scaled(gram: Floats, mass: Floats | None, power: float) -> Floats:
    """Each entry times this power of its two rows' masses."""
    return gram if mass is None else gram * np.outer(mass**power, mass**power)


class DenseGrams(CentredGrams):
    """Exact, in time and memory n²."""

    route = "exact"

    def __init__(
        self, y: KernelBlock, x: KernelBlock, strata: Strata | None, epsilon: float | None
    ) -> None:
        self.n, self.strata, self.blocks, self.mass = y.n, strata, (y, x), y.points.mass
        require_memory(
            (2 if strata is None and epsilon is None and self.mass is None else 5) * 8 * y.n**2,
            f"the exact statistic on {y.n:,} rows",
            'leave rank="auto", or pass a whole number',
        )
        gram = partial(centred_gram, strata=strata, epsilon=epsilon)
        self.a, self.b = parallel_map(gram, (y, x), "Gram matrices", is_small=y.n < THREADED_ROWS)

    @cached_property
    def weighted_b(self) -> Floats:
        """B times the strata's weights, which permutations within strata leave in place."""
        return self._weighted(self.b)

    def _weighted(self, gram: Floats) -> Floats:
        gram = _scaled(gram, self.mass, 1)
        return gram if self.strata is None else gram * self.strata.pair_weights()

    def _sums(self) -> GramSums:
        a, b, (d, e), mass = self.a, self.b, self.diagonals(), self.mass
        y = Sums.of(np.vdot(a, self._weighted(a)), d, mass)
        x = Sums.of(np.vdot(b, self.weighted_b), e, mass)
        return GramSums(y, x, float(np.vdot(a, self.weighted_b)), float(weighed(d, mass) @ e))

    def diagonals(self) -> tuple[Floats, Floats]:
        return self.a.diagonal().copy(), self.b.diagonal().copy()

    def permuted(self, permutations: Permutations) -> Floats:
        weights = self.blocks[1].level_weights()
        if self.strata is None and weights is not None and len(weights) == 2 and self.n > TILE:
            # Two levels make B = vv', and then there is no matrix to shuffle.
            return _two_level_draws(self.a, self.b[0] / np.sqrt(self.b[0, 0]), permutations)
        return permuted_products(self.a, self.weighted_b, permutations)

    def bootstrap(self, multipliers: Multipliers) -> Floats:
        """⟨A, B⟩, then a draw of the wild bootstrap for each further row of signs."""
        return dense_bootstrap(self.a, self.b, multipliers, self.strata)

    def seconds(self, count: int) -> float:
        return dense_seconds(self.n**2 / 2, count)

    def spectra(self) -> tuple[Eigenvalues, Eigenvalues]:
        y, x = self.blocks
        a, b = _scaled(self.a, self.mass, 0.5), _scaled(self.b, self.mass, 0.5)
        return Eigenvalues.of(a, y.points.order), Eigenvalues.of(b, x.points.order)

    def samples(self) -> tuple[Floats, Floats]:
        i, j = (e.points.representatives(SAMPLE_ROWS) for e in self.blocks)
        return self.a[np.ix_(i, i)], self.b[np.ix_(j, j)]


def dense_seconds(pairs: float, count: int) -> float:
    """The cost of ``count`` permutations of two Gram matrices with so many pairs of rows."""
    # The strips stay in cache, which makes both their gathering and their products cheap.
    return cost.seconds(multiply_adds=pairs * count * 6 / 7, values=pairs * np.sqrt(count) * 0.6)


def permuted_products(a: Floats, b: Floats, permutations: Permutations) -> Floats:
    """⟨A, B⟩ under each pairing of the rows of two symmetric matrices."""
    left = np.ascontiguousarray(permutations.left).view(np.uint32)
    right = np.ascontiguousarray(permutations.right).view(np.uint32)
    if len(left) > len(right):
        return permutations.select(_permuted_grid(b, right, a, left).T)
    return permutations.select(_permuted_grid(a, left, b, right))


def _two_level_draws(a: Floats, v: Floats, permutations: Permutations) -> Floats:
    """v'Av for each order of v, from the lower triangle of A."""
    left, right, n = permutations.left, permutations.right, len(a)

    def forms(batch: tuple[slice, slice]) -> Floats:
        # Each left order is undone on v, so that A can stay as it is.
        shuffled = v[right[batch[1]]].take(np.argsort(left[batch[0]], axis=1), axis=1)
        shuffled, total = shuffled.reshape(-1, n), 0.0
        for rows in spans(len(a), TILE):
            checkpoint()
            products = shuffled[:, : rows.start] @ a[rows, : rows.start].T
            products += shuffled[:, rows] @ (a[rows, rows] / 2)
            total += np.vecdot(products, shuffled[:, rows])
        return np.asarray(2 * total).reshape(len(right[batch[1]]), -1).T

    size = max(1, BATCH_VALUES // n)
    batches = list(product(spans(len(left), 1 + size // len(right)), spans(len(right), size)))
    grid = np.empty((len(left), len(right)))
    for batch, values in zip(batches, parallel_map(forms, batches, "Permutations"), strict=True):
        grid[batch] = values
    return permutations.select(grid)


def _permuted_grid(a: Floats, few: Integers, b: Floats, many: Integers) -> Floats:
    """⟨A, B⟩ with A in each of a ``few`` orders and B in each of ``many``."""
    n = len(a)
    starts = np.arange(n + 1) * np.arange(-1, n) // 2
    cuts = np.unique(np.searchsorted(starts, [*range(0, starts[-1], STRIP_ENTRIES), starts[-1]]))

    def add_strips(strips: slice) -> Floats:
        grid = np.zeros((len(few), len(many)))
        room_a = np.empty(len(few) * (STRIP_ENTRIES + n))
        room_b = np.empty(min(len(many), ORDERS_AT_ONCE) * (STRIP_ENTRIES + n))
        for first, last in zip(cuts[strips], cuts[1:][strips], strict=True):
            checkpoint()
            size = starts[last] - starts[first]
            left = room_a[: len(few) * size].reshape(-1, size)
            _gather_triangle(a, few, first, last, left)
            for batch in spans(len(many), ORDERS_AT_ONCE):
                right = room_b[: len(many[batch]) * size].reshape(-1, size)
                _gather_triangle(b, many[batch], first, last, right)
                grid[:, batch] += left @ right.T
        return grid

    triangle = sum(parallel_map(add_strips, spans(len(cuts) - 1, STRIPS_IN_TASK), "Permutations"))
    return np.asarray(2 * triangle + a.diagonal()[few] @ b.diagonal()[many].T)


@compiled
def _gather_triangle(matrix: Floats, orders: Integers, first: int, last: int, out: Floats) -> None:
    for k in range(orders.shape[0]):
        filled = np.uint64(0)
        for i in range(first, last):
            row = orders[k, i]
            for j in range(np.uint64(i)):
                out[k, filled + np.uint64(j)] = matrix[row, orders[k, np.uint64(j)]]
            filled += np.uint64(i)
