"""Blockwise permutation: exact for any number of rows, at the price of a few dozen permutations.

The rows are dealt at random into blocks. Each block gets r pairings, the observed one among
them, and a draw takes one from each block. With m blocks that makes r^m permutations, of which
the observed is a random one under the null, while only r cross products of all rows are computed.
The power is about that of all permutations on a share 1 - 1/r of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.codes import by_first_row, runs
from kstat.grams.centred import Strata
from kstat.grams.family import Family, shuffle_balance, weighted_squares
from kstat.kernels.features import densify
from kstat.nulls.permutations import shuffles
from kstat.runtime import checkpoint, cost, parallel_map, require_memory, seeded_map, spans

# The level is exact for any of these. They trade power for time, and are set by judgement; the
# panels level-50000 and unsafe-50000 check the level.
BLOCKS = 16
FEWEST_PAIRINGS, MOST_PAIRINGS = 25, 144
# The multiplications to spend, and the products to keep for a block, unless the fewest need more.
WORK, TABLE_VALUES = 2e10, 2**19
CHUNK_ROWS = 2048
DRAW_VALUES = 2**19

FamilyOn = Callable[[Integers], Family]


@dataclass(frozen=True, eq=False)
class _RowBlock:
    """Rows that count in the pooled sum alone, and whole strata that also count by themselves.

    ``stratum`` is set if the block is a part of one large stratum.
    """

    pooled: Integers
    separate: list[Integers]
    stratum: int | None = None


def blockwise_seconds(
    n: int, y_rank: int, x_rank: int, count: int, is_single: bool = False
) -> float:
    """A fixed guess at the time that ``blockwise_scores`` takes on two cores.

    ``is_single`` says that each side has one kernel.
    """
    size = y_rank * x_rank
    pairings = _pairing_count(n, size)
    summed, expanded = _draw_seconds(BLOCKS, pairings, size, count)
    drawing = min(summed, expanded) if is_single else summed
    return cost.seconds(multiply_adds=pairings * n * size / 2) + drawing


def _draw_seconds(blocks: int, pairings: int, size: int, count: int) -> tuple[float, float]:
    """The time of the draws by summing the blocks' products, and by `_expanded_squares`."""
    return cost.seconds(values=0.4 * count * size * blocks), cost.seconds(
        multiply_adds=(blocks * pairings) ** 2 * size / 4, values=4 * count * blocks**2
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

    def tabulate(block: _RowBlock, stream: np.random.Generator) -> tuple[Floats, Floats]:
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
    entries = drawn_entries(count, len(blocks), pairings, rng)
    share = 0.0 if strata is None else strata.separate_share
    large = {block.stratum for block in blocks} - {None} if share else set()

    summed, expanded = _draw_seconds(len(blocks), pairings, size, count)
    is_expanded = len(left.weights) == len(right.weights) == 1 and expanded < summed
    if is_expanded:
        table *= np.sqrt(left.weights.T * right.weights).ravel()
        squares = _expanded_squares(table)

    def squared_sum(taken: Integers) -> Floats:
        if is_expanded:
            return squares(taken)[:, None, None]
        return weigh(summing_entries(taken, len(table)) @ table)

    def scores(draws: slice) -> Floats:
        taken = entries[draws]
        pooled = squared_sum(taken)
        if not share:
            return pooled
        separate = sum(own[chosen] for own, chosen in zip(owns, taken.T % pairings, strict=True))
        for stratum in large:
            separate += squared_sum(taken[:, [block.stratum == stratum for block in blocks]])
        return np.asarray((1 - share) * pooled + share * separate)

    batches = spans(count + 1, max(8, DRAW_VALUES // (len(blocks) ** 2 if is_expanded else size)))
    return np.concatenate(list(parallel_map(scores, batches, "Permutations")))


def _expanded_squares(table: Floats) -> Callable[[Integers], Floats]:
    """‖Σ t_i‖² = ΣΣ ⟨t_i, t_j⟩ over chosen rows t of a table, at a cost free of their length."""

    def part(columns: slice) -> Floats:
        return np.asarray(table[:, columns] @ table[:, columns].T)

    inner = reduce(np.add, parallel_map(part, spans(table.shape[1], CHUNK_ROWS), "Permutations"))
    return lambda rows: inner.take(len(inner) * rows[:, None] + rows[..., None]).sum((1, 2), float)


def _pairing_count(n: int, size: int) -> int:
    affordable = min(WORK / (n * (size + 1000)), TABLE_VALUES / size)
    return int(np.clip(affordable, FEWEST_PAIRINGS, MOST_PAIRINGS))


def _deal(n: int, strata: Strata | None, rng: np.random.Generator) -> list[_RowBlock]:
    """Blocks of about equal size, each a part of one large stratum or a bundle of small ones."""
    order = random_order(n, None if strata is None else strata.codes, rng)
    strata = strata or Strata(np.zeros(n, dtype=np.intp))
    codes, full = strata.codes[order], n / BLOCKS
    is_large = strata.separate & (strata.sizes >= 1.5 * full)
    blocks = [
        _RowBlock(rows, [], int(strata.codes[rows[0]]))
        for whole in runs(order[is_large[codes]], codes[is_large[codes]])
        for rows in np.array_split(whole, round(len(whole) / full))
    ]
    order, codes = order[~is_large[codes]], codes[~is_large[codes]]
    starts = np.maximum.accumulate(np.arange(len(codes)) * (np.diff(codes, prepend=-1) != 0))
    for rows in runs(order, starts // full):
        counted = strata.separate[strata.codes[rows]]
        blocks.append(_RowBlock(rows[~counted], runs(rows[counted], strata.codes[rows[counted]])))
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


def random_order(n: int, strata: Integers | None, rng: np.random.Generator) -> Integers:
    """The rows shuffled. Strata follow each other as their first rows do, whatever their names."""
    order = rng.permutation(n)
    if strata is None:
        return order
    return order[np.argsort(by_first_row(strata[order]), kind="stable")]


def drawn_entries(count: int, blocks: int, pairings: int, rng: np.random.Generator) -> Integers:
    """For the data and each draw, one row a block of a table that has ``pairings`` rows a block."""
    choices = rng.integers(pairings, size=(count + 1, blocks), dtype=np.int32)
    choices[0] = 0
    return choices + pairings * np.arange(blocks, dtype=np.int32)


def summing_entries(entries: Integers, height: int) -> sparse.csr_array:
    """The matrix that sums, for each row of ``entries``, those rows of a table."""
    starts = np.arange(0, entries.size + 1, entries.shape[1])
    picks = (np.ones(entries.size, dtype=np.float32), entries.ravel(), starts)
    return sparse.csr_array(picks, shape=(len(entries), height))
