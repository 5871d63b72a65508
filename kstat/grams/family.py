"""Several kernels on the same features, scored against each other under permutations.

*Blockwise* permutation is exact for any number of rows, at the price of a few dozen permutations.
The rows are dealt at random into blocks. Each block gets r pairings, the observed one among
them, and a draw takes one from each block. With m blocks that makes r^m permutations, of which
the observed is a random one under the null, while only r cross products of all rows are computed.
The power is about that of all permutations on a share 1 - 1/r of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.codes import runs
from kstat.grams.centred import Strata
from kstat.kernels.features import Features, densify
from kstat.kernels.points import Rows
from kstat.nulls.permutations import Permutations, shuffles
from kstat.runtime import checkpoint, cost, parallel_map, require_memory, seeded_map, spans

# The sides of one matrix product: large enough to run at full speed, small enough for the cache.
PANEL = 512
SMALL_JOB = 2e8
# The level is exact for any of these. They trade power for time, and are set by judgement; the
# panels level-50000 and unsafe-50000 check the level.
BLOCKS = 16
FEWEST_PAIRINGS, MOST_PAIRINGS = 25, 144
# The multiplications to spend, and the products to keep for a block, unless the fewest need more.
WORK, TABLE_VALUES = 2e10, 2**19
# A sparse feature costs about as much as so many dense ones: for one kernel, and in a search. Set
# by judgement. They bear on the choice of null and on the draws that a seed gives.
SPARSE_WIDTH, SEARCH_SPARSE_WIDTH = 32, 64
CHUNK_ROWS = 2048
DRAW_VALUES = 2**19

FamilyOn = Callable[[Integers], "Family"]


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


@dataclass(frozen=True, eq=False)
class _Block:
    """Rows that count in the pooled sum alone, and whole strata that also count by themselves.

    ``stratum`` is set if the block is a part of one large stratum.
    """

    pooled: Integers
    separate: list[Integers]
    stratum: int | None = None


def blockwise_seconds(n: int, y_rank: int, x_rank: int, count: int) -> float:
    """A fixed guess at the time that ``blockwise_scores`` takes on two cores."""
    size = y_rank * x_rank
    return cost.seconds(
        multiply_adds=_pairing_count(n, size) * n * size / 2, values=0.4 * count * size * BLOCKS
    )


def blockwise_scores(
    y: FamilyOn,
    x: FamilyOn,
    n: int,
    count: int,
    rng: np.random.Generator,
    strata: Strata | None = None,
) -> Floats:
    """The observed ⟨A_k, B_l⟩ and ``count`` draws, as ``permuted_scores`` gives them.

    ``y`` and ``x`` give a family on any rows, as ``Family.take`` does, with dense features.
    """
    left, right = y(np.arange(1)), x(np.arange(1))
    size, pairings = left.rank * right.rank, _pairing_count(n, left.rank * right.rank)
    a = int(np.clip(round((pairings / shuffle_balance(left.rank, right.rank)) ** 0.5), 1, pairings))
    grid = (a, -(-pairings // a))
    blocks, pairings = _deal(n, strata, rng), grid[0] * grid[1]
    require_memory(
        8 * len(blocks) * pairings * size + 8 * count * len(left.weights) * len(right.weights),
        f"{count:,} permutations of {left.rank:,} by {right.rank:,} features",
        "lower n_resamples or rank",
    )

    def weigh(products: Floats) -> Floats:
        return weighted_squares(left, right, products).astype(np.float32, copy=False)

    def tabulate(block: _Block, stream: np.random.Generator) -> tuple[Floats, Floats]:
        products = partial(_products, y, x, grid, stream)
        total = products(block.pooled, None if strata is None else strata.codes, size)
        own = np.zeros((pairings, len(left.weights), len(right.weights)), dtype=np.float32)
        for rows in block.separate:
            part = products(rows, None, size)
            total += part
            own += weigh(part)
        return total, own

    table, owns = np.empty((len(blocks) * pairings, size), dtype=np.float32), []
    for at, (total, own) in enumerate(seeded_map(tabulate, blocks, rng, "Permutations")):
        table[at * pairings : (at + 1) * pairings] = total
        owns.append(own)
    choices = rng.integers(pairings, size=(count + 1, len(blocks)), dtype=np.int32)
    choices[0] = 0
    share = 0.0 if strata is None else strata.separate_share
    large = {block.stratum for block in blocks} - {None} if share else set()

    def scores(draws: slice) -> Floats:
        entries = choices[draws] + pairings * np.arange(len(blocks), dtype=np.int32)
        pooled = weigh(_sums(table, entries))
        if not share:
            return pooled
        separate = sum(own[chosen] for own, chosen in zip(owns, choices[draws].T, strict=True))
        for stratum in large:
            separate += weigh(_sums(table, entries[:, [b.stratum == stratum for b in blocks]]))
        return np.asarray((1 - share) * pooled + share * separate)

    batches = spans(count + 1, max(8, DRAW_VALUES // size))
    return np.concatenate(list(parallel_map(scores, batches, "Permutations")))


def _pairing_count(n: int, size: int) -> int:
    affordable = min(WORK / (n * (size + 1000)), TABLE_VALUES / size)
    return int(np.clip(affordable, FEWEST_PAIRINGS, MOST_PAIRINGS))


def _deal(n: int, strata: Strata | None, rng: np.random.Generator) -> list[_Block]:
    """Blocks of about equal size, each a part of one large stratum or a bundle of small ones."""
    strata, order = strata or Strata(np.zeros(n, dtype=np.intp)), rng.permutation(n)
    if len(strata.sizes) > 1:
        # Strata follow each other as their first rows do, so that their names play no part.
        first = np.unique(strata.codes[order], return_index=True)[1]
        order = order[np.argsort(first[strata.codes[order]], kind="stable")]
    codes, full = strata.codes[order], n / BLOCKS
    is_large = strata.separate & (strata.sizes >= 1.5 * full)
    blocks = [
        _Block(rows, [], int(strata.codes[rows[0]]))
        for whole in runs(order[is_large[codes]], codes[is_large[codes]])
        for rows in np.array_split(whole, round(len(whole) / full))
    ]
    order, codes = order[~is_large[codes]], codes[~is_large[codes]]
    starts = np.maximum.accumulate(np.arange(len(codes)) * (np.diff(codes, prepend=-1) != 0))
    for rows in runs(order, starts // full):
        counted = strata.separate[strata.codes[rows]]
        blocks.append(_Block(rows[~counted], runs(rows[counted], strata.codes[rows[counted]])))
    return blocks


def _products(
    y: FamilyOn,
    x: FamilyOn,
    grid: tuple[int, int],
    rng: np.random.Generator,
    rows: Integers,
    codes: Integers | None,
    size: int,
) -> Floats:
    """F'G over these rows, flattened, for each pairing of a grid whose first is the observed."""
    total = np.zeros((grid[0] * grid[1], size), dtype=np.float32)
    for span in spans(len(rows), CHUNK_ROWS):
        checkpoint()
        chunk = rows[span]
        within = None if codes is None else codes[chunk]
        left, right = (
            side(chunk).stacked(
                np.vstack([np.arange(len(chunk)), shuffles(len(chunk), within, orders - 1, rng)])
            )
            for side, orders in zip((y, x), grid, strict=True)
        )
        product = densify(left.T @ right).reshape(grid[0], left.shape[1] // grid[0], grid[1], -1)
        total += product.transpose(0, 2, 1, 3).reshape(total.shape)
    return total


def _sums(table: Floats, entries: Integers) -> Floats:
    """For each row of ``entries``, the sum of those rows of the table."""
    starts = np.arange(0, entries.size + 1, entries.shape[1])
    picks = (np.ones(entries.size, dtype=np.float32), entries.ravel(), starts)
    return np.asarray(sparse.csr_array(picks, shape=(len(entries), len(table))) @ table)
