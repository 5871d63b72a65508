"""Several kernels on the same features, scored against each other under permutations."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.grams.centred import Strata
from kstat.kernels.features import Features, densify
from kstat.kernels.points import Rows
from kstat.nulls.permutations import Permutations
from kstat.runtime import checkpoint, cost, parallel_map, require_memory, spans

# The sides of one matrix product: large enough to run at full speed, small enough for the cache.
PANEL = 512
SMALL_JOB = 2e8
# A sparse feature costs about as much as so many dense ones: for one kernel, and in a search. Set
# by judgement. They bear on the choice of null and on the draws that a seed gives.
SPARSE_WIDTH, SEARCH_SPARSE_WIDTH = 32, 64


@dataclass(frozen=True, eq=False)
class Family:
    """Kernel k is F·diag(weights[k])·F', for float32 ``features`` F.

    Dense features are centred, within strata if there are any. Sparse ones cannot be, so they can
    only stand against dense ones, whose centring serves both.
    """

    features: Features
    weights: Floats

    @classmethod
    def single(cls, features: Features) -> "Family":
        """The one kernel FF'."""
        return cls(features, np.ones((1, features.shape[1]), dtype=np.float32))

    @property
    def rank(self) -> int:
        """The number of features."""
        return int(self.features.shape[1])

    def take(self, rows: Rows) -> "Family":
        """The same kernels on some of the rows."""
        return Family(self.features[rows], self.weights)

    def stacked(self, orders: Integers) -> Features:
        """The features of each row of ``orders``, side by side."""
        if isinstance(self.features, sparse.csr_array):
            picked = self.features[orders.T.ravel()]
            return sparse.csr_array(picked.reshape((orders.shape[1], -1)))
        return self.features.take(orders.T, axis=0).reshape(orders.shape[1], -1)


def weighted_squares(y: Family, x: Family, products: Floats) -> Floats:
    """⟨A_k, B_l⟩ for each k and l, from each row's flattened F'G."""
    return np.asarray(y.weights @ np.square(products).reshape(-1, y.rank, x.rank) @ x.weights.T)


def shuffle_balance(y_rank: int, x_rank: int) -> float:
    """The cost of shuffling the first features over the second. An order costs 16 columns."""
    return (y_rank + 16) / (x_rank + 16)


def scoring_seconds(n: int, y_rank: int, x_rank: int, count: int, strata: Strata | None) -> float:
    """A fixed guess at the time that ``permuted_scores`` takes on two cores."""
    segments = 1 if strata is None else 1 + int(strata.separate.sum())
    gathered, entries = n * np.sqrt(count * (y_rank + 16) * (x_rank + 16)), count * y_rank * x_rank
    return cost.seconds(
        multiply_adds=n * entries / 2, values=0.8 * gathered + segments * entries / 2
    )


def permuted_scores(
    y: Family, x: Family, permutations: Permutations, strata: Strata | None = None
) -> Floats:
    """⟨A_k, B_l⟩ for each pairing, k and l, weighted by the strata if there are any."""
    left, right = permutations.left, permutations.right
    n, shape = left.shape[1], (len(left), len(right), len(y.weights), len(x.weights))
    require_memory(
        16 * np.prod(shape, dtype=float) + 64 * y.rank * x.rank,
        f"{len(permutations) - 1:,} permutations of {y.rank:,} by {x.rank:,} features",
        "lower n_resamples or rank",
    )
    separate, others = ([], np.arange(n)) if strata is None else strata.segments()
    share = 0.0 if strata is None else strata.separate_share
    chunk = max([PANEL, *(side.rank for side in (y, x) if sparse.issparse(side.features))])

    def cross(i: slice, j: slice, rows: Integers) -> Floats:
        total = None
        for span in spans(len(rows), chunk):
            checkpoint()
            part = densify(y.stacked(left[i, rows[span]]).T @ x.stacked(right[j, rows[span]]))
            # Long sums are kept in double precision.
            total = part if total is None else np.add(total, part, dtype=np.float64)
        return np.float32(0) if total is None else total  # type: ignore[return-value]

    def scores(block: tuple[slice, slice]) -> Floats:
        pooled = cross(*block, others)
        squares: Floats | float = 0.0
        for rows in separate:
            part = cross(*block, rows)
            pooled = pooled + part
            squares = squares + np.square(part, out=part)
        np.square(pooled, out=pooled)
        return _weigh(y, x, (1 - share) * pooled + share * squares if separate else pooled)

    # A large job is cut in four at least, to have work for the threads.
    parts = 1 if n * len(permutations) * y.rank * x.rank < SMALL_JOB else 2
    blocks = list(product(_panels(len(left), y.rank, parts), _panels(len(right), x.rank, parts)))
    grid = np.empty(shape)
    for block, values in zip(blocks, parallel_map(scores, blocks, "Permutations"), strict=True):
        grid[block] = values
    return permutations.select(grid)


def _panels(orders: int, rank: int, parts: int) -> list[slice]:
    count = max(parts, -(-orders * rank // PANEL))
    return spans(orders, -(-orders // count))


def _weigh(y: Family, x: Family, squares: Floats) -> Floats:
    """From squared cross products, (a·y.rank) by (c·x.rank), the a by c by K by L scores."""
    a, c = squares.shape[0] // y.rank, squares.shape[1] // x.rank
    by_y = y.weights.astype(squares.dtype) @ squares.reshape(a, y.rank, -1)
    by_both = by_y.reshape(-1, x.rank) @ x.weights.T.astype(squares.dtype)
    return np.asarray(by_both.reshape(a, len(y.weights), c, -1).transpose(0, 2, 1, 3))
