"""The exact route for one column against another, by sorting.

With the rows in rising order of y, Σ|y_i - y_j||x_i - x_j| = 2·Σ y_i(2L_i - r_i), where r_i sums
the distances of x_i to all rows and L_i those to the earlier ones. A binary tree over the ranks of
x gives each L_i in time log n, as in Huo and Székely (2016).

The Laplace kernel of an earlier row i and a later j is e^y_i·e^-y_j, so it too needs only running
sums (Bodenham and Kawahara 2023). Against a factor they are kept for each level, in time n in all.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.grams.sums import GramSums, Margins
from kstat.grams.tiled import MatrixFreeGrams
from kstat.kernels.block import KernelBlock
from kstat.kernels.radial import Distance, Laplace
from kstat.nulls.permutations import BATCH_VALUES, Permutations
from kstat.runtime import checkpoint, compiled, cost, parallel_map, spans

ROWS_AT_ONCE = 2**16
# In bandwidths of the Laplace kernel. Across a wider gap it is below rounding error. Over a greater
# range the exponentials would overflow, and over a smaller one centring would lose their digits.
WIDEST_GAP, MOST_RANGE, LEAST_RANGE = 40, 600, 1
# Two factors with fewer cells than this are quicker as features.
FEWEST_CELLS = 256


def is_line(block: KernelBlock) -> bool:
    """Whether the kernel is that of the plain distance on one numeric column."""
    points = block.points
    return block.kernel == Distance(1) and points.width == 1 and not points.nominal


def can_sort(y: KernelBlock, x: KernelBlock) -> bool:
    """Whether `SortedGrams` suits the two blocks."""
    columns = [side for side in (y, x) if side.level_weights() is None]
    if not columns:
        return has_many_cells(y, x)
    return all(map(is_line, columns)) or all(map(_is_decay, columns))


def has_many_cells(y: KernelBlock, x: KernelBlock) -> bool:
    """Whether the blocks are two factors whose table is too large for their features."""
    rows, columns = y.level_weights(), x.level_weights()
    return rows is not None and columns is not None and len(rows) * len(columns) >= FEWEST_CELLS


def _is_decay(block: KernelBlock) -> bool:
    """Whether the kernel is Laplace's on one numeric column, over a range that suits sorting."""
    points = block.points
    is_laplace = type(block.kernel) is Laplace and points.width == 1 and not points.nominal
    return is_laplace and LEAST_RANGE <= _in_bandwidths(block)[-1] <= MOST_RANGE


def _in_bandwidths(block: KernelBlock) -> Floats:
    """The sorted column's distances from its least value, with the widest gaps narrowed."""
    rising = block.points.take(block.points.order).coordinates[0]
    return np.cumsum(np.minimum(np.diff(rising, prepend=rising[0]) / block.bandwidth, WIDEST_GAP))


class Lines(NamedTuple):
    """Numeric columns, each on some of its rows. The first axis of every array counts columns.

    Line k is column ``own[k]`` of ``values``, ``orders`` and ``ranks`` on the rows ``kept[k]``.
    Its distances have these ``row_sums``, and their squares sum to ``squares[k]``.
    """

    values: Floats
    orders: Integers
    ranks: Integers
    own: Integers
    kept: Booleans
    row_sums: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, orders: Integers, own: Integers, kept: Booleans) -> "Lines":
        """From values that are centred near their median, which keeps their digits."""
        ranks = np.empty(orders.shape, dtype=np.int32)
        np.put_along_axis(ranks, orders, np.arange(orders.shape[1], dtype=np.int32), axis=1)
        lines = cls(values, orders, ranks, own, kept, np.zeros(kept.shape), np.empty(len(kept)))
        _sum_distances(lines)
        return lines

    def shuffled(self, rows: Integers) -> "Lines":
        """From one complete line, a line for each order in ``rows``. ``orders`` stays as it is."""
        values, ranks, sums = (a[0].take(rows) for a in (self.values, self.ranks, self.row_sums))
        return self._replace(values=values, ranks=ranks, own=np.arange(len(rows)), row_sums=sums)

    def products(self, other: "Lines", pairs: Integers) -> Floats:
        """For each pair of lines, the inner products of their distances and of their row sums."""
        n, out = self.values.shape[1], np.zeros((2, len(pairs)))
        tree = np.empty(2 ** (n - 1).bit_length(), dtype=complex)
        # The pairs share the tree, so only a single one can be interrupted.
        for rows in spans(n, ROWS_AT_ONCE if len(pairs) == 1 else n):
            checkpoint()
            _add_products(self, other, pairs, rows.start, rows.stop, tree, out)
        return out

    def pair_sums(self, pairs: Integers) -> Floats:
        """A row for each pair of lines: n, the three `Sums` of each side, ⟨A, B⟩ and d'e."""
        n, totals = np.maximum(self.kept.sum(axis=1), 1.0), self.row_sums.sum(axis=1)

        def centred(n: Floats, cross: Floats, rows: Floats, totals: Floats) -> list[Floats]:
            return [(cross - 2 * rows / n + totals / n**2) / 4, (rows - 0.75 * totals / n) / n**2]

        own = centred(n, self.squares, np.vecdot(self.row_sums, self.row_sums), totals**2)
        sides, (y, x) = np.column_stack([totals / (2 * n), *own]), pairs.T
        cross, rows = self.products(self, pairs)
        mixed = centred(n[y], cross, rows, totals[y] * totals[x])
        return np.column_stack([n[y], sides[y], sides[x], *mixed])


class Levels:
    """The kernel weights[level]·δ."""

    def __init__(self, codes: Integers, weights: Floats) -> None:
        self.codes, self.weights = codes.astype(np.uint32), weights
        totals = weights * np.bincount(self.codes)
        self.margins = Margins(totals[self.codes], weights[self.codes], float(totals @ totals))

    @classmethod
    def of(cls, block: KernelBlock) -> "Levels":
        """From a block that has `level_weights`."""
        weights = block.level_weights()
        assert weights is not None
        return cls(block.points.nominal[0], weights)

    @cached_property
    def order(self) -> Integers:
        return np.argsort(self.codes, kind="stable")

    def crosses(self, other: "_Side", rows: Integers) -> Floats:
        """⟨K, L⟩ between this side in its ``order`` and the other in each order of ``rows``."""
        assert isinstance(other, Levels)
        terms, own = np.empty(rows.shape), self.codes[self.order]
        _count_matches(own, other.codes[rows], other.weights, terms)
        return np.asarray(terms @ self.weights[own])

    def within(self, earlier: Floats, later: Floats, rows: Integers) -> Floats:
        """The weighted Σ earlier[i]'later[j] over i < j of one level, in each order of ``rows``."""
        terms = np.empty(rows.shape)
        _sum_within(earlier, later, self.codes[rows], self.weights, terms)
        return np.asarray(terms.sum(axis=1))


class _Line:
    """The kernel -|y_i - y_j|/2."""

    def __init__(self, block: KernelBlock) -> None:
        n, self.order = block.n, block.points.order
        values = block.points.take(slice(n)).coordinates
        values -= values[0, self.order[n // 2]]
        self.lines = Lines.of(values, self.order[None], np.zeros(1, np.intp), np.ones((1, n), bool))
        block.require_finite(self.lines.squares[0])
        self.margins = Margins(self.lines.row_sums[0] / -2, np.zeros(n), self.lines.squares[0] / 4)

    @cached_property
    def _rising(self) -> Lines:
        return self.lines.shuffled(self.order[None])._replace(
            orders=np.arange(len(self.order))[None]
        )

    def crosses(self, other: "_Side", rows: Integers) -> Floats:
        """As `Levels.crosses`."""
        if isinstance(other, _Line):
            pairs = np.column_stack([np.zeros(len(rows), np.intp), np.arange(len(rows))])
            return np.asarray(self._rising.products(other.lines.shuffled(rows), pairs)[0] / 4)
        assert isinstance(other, Levels)
        y = self._rising.values[0]
        return other.within(y + 1j, 1 - 1j * y, rows)


class _Decay:
    """The Laplace kernel, as ``growth[i] / growth[j]`` for the places i ≤ j in ``order``."""

    def __init__(self, block: KernelBlock) -> None:
        places, self.order = _in_bandwidths(block), block.points.order
        self.growth = growth = np.exp(places - places[-1] / 2)
        self.ranks = np.empty(block.n, dtype=np.uint32)
        self.ranks[self.order] = np.arange(block.n)
        sums = np.cumsum(growth) / growth + np.cumsum(1 / growth[::-1])[::-1] * growth - 1
        square = 2 * np.sum(np.cumsum(growth**2) / growth**2) - block.n
        self.margins = Margins(sums[self.ranks], np.ones(block.n), float(square))

    def crosses(self, other: "_Side", rows: Integers) -> Floats:
        """As `Levels.crosses`."""
        if isinstance(other, Levels):
            pairs = other.within(self.growth + 0j, 1 / self.growth + 0j, rows)
            return np.asarray(2 * pairs + other.margins.diagonal.sum())
        assert isinstance(other, _Decay)
        n, terms, ranks = len(self.order), np.empty(rows.shape), other.ranks[rows]
        tree = np.empty(2 ** ((n - 1).bit_length() + 1))
        for span in spans(n, ROWS_AT_ONCE if len(rows) == 1 else n):
            checkpoint()
            _sum_decays(self.growth, other.growth, ranks, span.start, span.stop, tree, terms)
        return np.asarray(2 * terms.sum(axis=1) + n)


_Side = Levels | _Line | _Decay


def _side(block: KernelBlock) -> _Side:
    if block.level_weights() is not None:
        return Levels.of(block)
    return _Line(block) if is_line(block) else _Decay(block)


class SortedGrams(MatrixFreeGrams):
    """Exact, in time n log n. Each side is one factor or one column, and two columns are alike."""

    route = "exact, by sorting"
    # Centring takes the digits of sums that are n times as large as the result.
    precision = 1e-11

    @cached_property
    def _sides(self) -> tuple[_Side, _Side]:
        y, x = parallel_map(_side, self.blocks, "Sorting", is_small=self.n < ROWS_AT_ONCE)
        return y, x

    @property
    def _step(self) -> int:
        """1 if y is the side to be sorted, and -1 if x is."""
        return -1 if isinstance(self._sides[0], Levels) else 1

    def _sums(self) -> GramSums:
        (y, x), (leader, other) = self._sides, self._sides[:: self._step]
        cross = leader.crosses(other, leader.order[None].astype(np.int32))[0]
        return y.margins.paired(x.margins, float(cross))

    def diagonals(self) -> tuple[Floats, Floats]:
        d, e = (side.margins.centred_diagonal() for side in self._sides)
        return d, e

    def _permuted(self, permutations: Permutations) -> Floats:
        leader, other = self._sides[:: self._step]
        own, others = (permutations.left, permutations.right)[:: self._step]
        batches = spans(len(others), max(1, BATCH_VALUES // 8 // self.n))
        sums, other_sums = leader.margins.row_sums[leader.order], other.margins.row_sums
        means = sums.mean() * other_sums.mean()

        def crosses(shuffle: Integers) -> Floats:
            places, values = np.empty(self.n, np.intp), []
            places[shuffle] = np.arange(self.n)
            places = places[leader.order]
            for batch in batches:
                checkpoint()
                rows = others[batch].take(places, axis=1)
                values.append(
                    leader.crosses(other, rows) - 2 * other_sums.take(rows) @ sums / self.n
                )
            return np.asarray(np.concatenate(values) + means)

        grid = np.array(list(parallel_map(crosses, list(own), "Permutations")))
        return permutations.select(grid if self._step == 1 else grid.T)

    def _seconds(self, count: int) -> float:
        has_tree = all(side.level_weights() is None for side in self.blocks)
        return count * cost.seconds(values=self.n * (3 + has_tree * np.log2(self.n)))


@compiled
def _sum_distances(lines: Lines) -> None:
    """Fill in the ``row_sums`` and the ``squares``."""
    for k, column in enumerate(lines.own):
        y, keep, sums = lines.values[column], lines.kept[k], lines.row_sums[k]
        n = total = square = 0.0
        for i in range(len(y)):
            n += keep[i]
            total += keep[i] * y[i]
            square += keep[i] * y[i] * y[i]
        lines.squares[k] = 2 * (n * square - total * total)
        seen = below = 0.0
        for i in lines.orders[column]:
            if keep[i]:
                sums[i] = (2 * seen - n) * y[i] + total - 2 * below
                seen += 1
                below += y[i]


@compiled
def _add_products(
    left: Lines, right: Lines, pairs: Integers, first: int, last: int, tree: Floats, out: Floats
) -> None:
    """Add to `Lines.products` the terms of the rows whose y ranks from ``first`` to ``last``.

    Each node holds the count and the sum of the x so far in its left half, as one complex number,
    and node 0 those of all. The walk multiplies by 0 or 1, which is quicker than a branch.
    """
    one, leaves = np.uint64(1), np.uint64(len(tree))
    depth = round(np.log2(leaves))
    for k in range(len(pairs)):
        a, b = pairs[k, 0], pairs[k, 1]
        y, x, rank = left.values[left.own[a]], right.values[right.own[b]], right.ranks[right.own[b]]
        keep, y_sums, x_sums = left.kept[a], left.row_sums[a], right.row_sums[b]
        if first == 0:
            tree[:] = 0
        seen, seen_sum, cross, rows = tree[0].real, tree[0].imag, 0.0, 0.0
        for i in left.orders[left.own[a], first:last]:
            if not keep[i]:
                continue
            value, node, lower, lower_sum = x[i], leaves + np.uint64(rank[i]), 0.0, 0.0
            for _ in range(depth):
                is_right = float(np.int64(node & one))
                node >>= one
                held, is_left = tree[node], 1 - is_right
                lower += is_right * held.real
                lower_sum += is_right * held.imag
                tree[node] = complex(held.real + is_left, held.imag + is_left * value)
            apart = (2 * lower - seen) * value - (2 * lower_sum - seen_sum)
            cross += y[i] * (2 * apart - x_sums[i])
            rows += y_sums[i] * x_sums[i]
            seen += 1
            seen_sum += value
        tree[0] = complex(seen, seen_sum)
        out[0, k] += 2 * cross
        out[1, k] += rows


@compiled
def _sum_within(
    earlier: Floats, later: Floats, codes: Integers, weights: Floats, terms: Floats
) -> None:
    """For each order and j, the weighted Σ earlier[i]'later[j] over the i < j of the same level.

    Both hold two numbers a row, as one complex number.
    """
    seen = np.empty(len(weights), dtype=np.complex128)
    for k in range(len(codes)):
        seen[:] = 0
        for j in range(len(earlier)):
            level = codes[k, j]
            held = seen[level]
            terms[k, j] = weights[level] * (held.real * later[j].real + held.imag * later[j].imag)
            seen[level] = held + earlier[j]


@compiled
def _count_matches(own: Integers, codes: Integers, weights: Floats, terms: Floats) -> None:
    """What each row adds to the weighted squares of the cells' counts, with ``own`` sorted."""
    seen, owner = np.zeros(len(weights)), np.empty(len(weights), dtype=np.int64)
    for k in range(len(codes)):
        owner[:] = -1
        for j in range(len(own)):
            level = codes[k, j]
            count = seen[level] * (owner[level] == own[j])
            terms[k, j] = weights[level] * (2 * count + 1)
            seen[level], owner[level] = count + 1, own[j]


@compiled
def _sum_decays(
    y: Floats, x: Floats, ranks: Integers, first: int, last: int, tree: Floats, terms: Floats
) -> None:
    """For each order and j, the product of two Laplace kernels summed over i < j.

    ``y`` and ``x`` are their rising exponentials. A left child in the tree sums y·x over the rows
    so far, for the greater x of its sibling; and a right child y/x, for the smaller.
    """
    one, leaves = np.uint64(1), np.uint64(len(tree) // 2)
    depth, added = round(np.log2(leaves)), np.empty(2)
    for k in range(len(ranks)):
        if first == 0:
            tree[:] = 0
        for j in range(first, last):
            node, value, lower, upper = leaves + np.uint64(ranks[k, j]), x[ranks[k, j]], 0.0, 0.0
            added[0], added[1] = y[j] * value, y[j] / value
            for _ in range(depth):
                is_right, sibling = float(np.int64(node & one)), tree[node ^ one]
                lower += is_right * sibling
                upper += (1 - is_right) * sibling
                tree[node] += added[node & one]
                node >>= one
            terms[k, j] = lower / added[0] + upper / added[1]
