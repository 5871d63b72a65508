"""The statistics and the limit p-values of many pairs of columns, each column prepared once.

Two columns under the distance kernel are summed by sorting. Those with few features go through one
matrix product for a whole panel of pairs. Any other pair takes the route of a single test.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import runs
from kstat.grams.low_rank import FeatureSums, extended
from kstat.grams.routes import DENSE_ROWS, FULL_TOLERANCE, BlockPair
from kstat.grams.sorting import Lines, SortedGrams, is_line
from kstat.grams.sums import GramSums, Sums
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import CHUNK_ROWS, TOLERANCE, FeatureMap, densify, feature_map, nystrom
from kstat.kernels.radial import Distance
from kstat.runtime import checkpoint, parallel_map, spans
from kstat.studies.far_tails import KernelMoments, far_tails

Route = Callable[[list["KernelColumn"], Integers], Floats]
# For the valid pairs and their sums: some kernels' moments, and which of them each side has.
MomentsOf = Callable[[Booleans, Any], tuple[KernelMoments, Integers]]

# Pairs are taken in square panels of at most so many columns a side, and rows times pairs.
PANEL_COLUMNS, PANEL_VALUES, FEATURE_PANEL = 50, 2**21, 16
SKETCH_ROWS = 2**13
# Where a column keeps less than this share of its variance on a pair's rows, rounding error may
# swamp the sums. Set by judgement; such a pair is resampled, so only time is at stake.
LEAST_VARIANCE = 1e-4
# A column's moments serve on fewer of its rows while its spectrum's spread and its diagonal's
# concentration change by less than this factor. Set by judgement, and checked by the multiplicity
# benchmark, in which half the columns have missing values.
ALIKE = 1.15
# The most features of a column, by its rows. Set by judgement: the p-value is valid for the kernel
# of any rank, so they bear on power and time.
MOST_RANKS = ((DENSE_ROWS, 256), (20_000, 128), (np.inf, 64))
# Where the distance kernel's piecewise linear features bend, as shares of its distinct values.
# Both ends get three more.
_KNOTS = np.arange(1, 8) / 8


@dataclass(frozen=True, eq=False)
class KernelColumn:
    """A block under a kernel that was fitted on the block's own ``present`` rows."""

    block: KernelBlock
    present: Booleans

    def on(self, rows: Booleans) -> KernelBlock:
        """The block on some of the present rows."""
        own = rows[self.present]
        if own.all():
            return self.block
        return self.block.take(np.flatnonzero(own))

    @cached_property
    def line(self) -> Floats | None:
        """The values, 0 where absent, if the kernel is that of the distance between them."""
        points = self.block.points
        values = np.zeros(len(self.present))
        if is_line(self.block):
            own = points.take(slice(None)).coordinates[0]
            values[self.present] = own - np.partition(own, len(own) // 2)[len(own) // 2]
            return values
        has_levels = self.block.level_weights() is not None
        if has_levels and isinstance(self.block.kernel, Distance):
            values[self.present] = points.nominal[0]
            return values if values.max() == 1 else None
        return None

    @cached_property
    def order(self) -> Integers:
        """All rows, by rising ``line``."""
        assert self.line is not None
        return np.argsort(self.line).astype(np.uint32)

    @cached_property
    def features(self) -> FeatureMap:
        """A few dense features."""
        n = len(self.present)
        most = next(rank for rows, rank in MOST_RANKS if n <= rows)
        features = feature_map(self.block, most, FULL_TOLERANCE if n <= DENSE_ROWS else TOLERANCE)
        return features if features.rank <= most else nystrom(self.block, most)

    @property
    def has_enough_features(self) -> bool:
        """Whether the features give the statistic, or the rows are too many to do better."""
        if is_line(self.block):
            return False
        is_large = len(self.present) > DENSE_ROWS and self.block.level_weights() is None
        return is_large or self.features.kept is None or self.features.kept > 1 - 1e-11

    def sketch(self, rows: Booleans) -> Floats:
        """Centred features that hold the leading spectrum on these rows, one *row* a feature."""
        if self.line is None:
            values = self.features.dense(self.on(rows).points).T
        else:
            values = _ramps(self.line[rows])
        values -= values.sum(axis=1, keepdims=True) / values.shape[1]
        return values


def _ramps(values: Floats) -> Floats:
    """The features of the distance kernel's projection on a few knots."""
    rising = np.sort(values)
    distinct = rising[np.append(True, rising[1:] > rising[:-1])]
    last = len(distinct) - 1
    if last > len(_KNOTS) + 6:
        places = np.sort(np.concatenate([(0, 1, 3, last - 3, last - 1, last), last * _KNOTS]))
        distinct = distinct[places.astype(np.intp)]
    low, high = distinct[:-1, None], distinct[1:, None]
    ramps = np.minimum(np.maximum(values, low), high)
    # In units of the range, so that high powers neither overflow nor vanish.
    ramps /= np.sqrt(np.where(high > low, high - low, np.inf)) * np.sqrt(rising[-1] - rising[0])
    return np.asarray(ramps)


@dataclass(frozen=True, eq=False)
class _SharedRows:
    """The distinct (column, rows) among some pairs: ``own`` where ``partner`` too is present.

    ``of_pairs`` gives each pair its two sides. Without missing values a column has one side.
    """

    own: Integers
    partner: Integers
    of_pairs: Integers

    @classmethod
    def of(cls, columns: list[KernelColumn], pairs: Integers) -> "_SharedRows":
        """For pairs of positions in ``columns``."""
        firsts: dict[bytes, int] = {}
        like = [
            firsts.setdefault(np.packbits(c.present).tobytes(), k) for k, c in enumerate(columns)
        ]
        if len(firsts) == 1:
            return cls(np.arange(len(columns)), np.arange(len(columns)), pairs)
        keys = pairs * len(columns) + np.array(like)[pairs[:, ::-1]]
        distinct, of_pairs = np.unique(keys, return_inverse=True)
        return cls(*np.divmod(distinct, len(columns)), of_pairs.reshape(pairs.shape))


@dataclass(frozen=True, eq=False)
class PairStatistics:
    """One entry a pair. Those that are not ``valid`` have no meaning, and must be tested singly.

    ``limit`` and ``guarded`` are the p-values of `far_tails`.
    """

    n: Integers
    cross: Floats
    effect: Floats
    limit: Floats
    guarded: Floats
    valid: Booleans

    @classmethod
    def of(cls, table: Floats, variances: Floats, moments_of: MomentsOf) -> "PairStatistics":
        """From a `sums_row` for each pair, and its two sides' ``variances`` on all their rows."""
        valid = (table[:, [1, 4]] > LEAST_VARIANCE * variances * table[:, :1]).all(axis=1)
        valid &= (table[:, 0] > 3) & np.isfinite(table).all(axis=1)
        valid[valid] = _sums(table[valid]).variance > 0
        sums = _sums(table[valid])
        limit, guarded, effect = np.ones((3, len(table)))
        if valid.any():
            moments, (y, x) = moments_of(valid, sums)
            scores = (sums.cross - sums.mean) / np.sqrt(sums.variance)
            limit[valid], guarded[valid] = far_tails(scores, sums.n, moments, y, x)
            effect[valid] = effects(sums)
        cross = np.maximum(table[:, 7], 0)
        return cls(table[:, 0].astype(np.int64), cross, effect, limit, guarded, valid)

    @classmethod
    def merged(cls, parts: list[tuple[Integers, "PairStatistics"]]) -> "PairStatistics":
        """From parts, each with the numbers of its pairs."""
        order = np.argsort(np.concatenate([numbers for numbers, _ in parts]))
        each = ([getattr(part, field.name) for _, part in parts] for field in fields(cls))
        return cls(*(np.concatenate(pieces)[order] for pieces in each))


def effects(sums: Any) -> Floats:
    """The bias-corrected kernel correlations, from a `GramSums` of arrays."""
    norms = np.sqrt(sums.y.u_square) * np.sqrt(sums.x.u_square)
    return np.asarray(np.clip(sums.u_cross / np.where(norms > 0, norms, 1), 0, 1))


def pair_statistics(columns: list[KernelColumn], pairs: Integers) -> PairStatistics:
    """Measure each pair of positions in ``columns`` on the rows that the two share."""
    list(parallel_map(_prepare, [columns[s] for s in _batches(columns)], "Columns"))
    selves = np.arange(len(columns)).repeat(2).reshape(-1, 2)
    table = _pair_table(columns, np.concatenate([selves, pairs]))
    whole, table = table[: len(columns)], table[len(columns) :]
    return PairStatistics.of(
        table,
        (whole[:, 1] / whole[:, 0])[pairs],
        lambda valid, sums: _moments(columns, pairs[valid], sums, _sums(whole).y),
    )


def _batches(items: Any, rows: int | None = None) -> list[slice]:
    return spans(len(items), max(1, SKETCH_ROWS // (rows or len(items[0].present))))


def _prepare(columns: list[KernelColumn]) -> list[object]:
    return [column.features if column.line is None else column.order for column in columns]


def _sums(table: Floats) -> Any:
    """The rows of a table as one `GramSums` of arrays."""
    n, *rest = np.ascontiguousarray(table.T)
    return GramSums(Sums(n, *rest[:3]), Sums(n, *rest[3:6]), *rest[6:])


def sums_row(sums: GramSums) -> tuple[float, ...]:
    """The sums as nine numbers."""
    y, x = sums.y, sums.x
    own = y.trace, y.square, y.diagonal_square, x.trace, x.square, x.diagonal_square
    return (sums.n, *own, sums.cross, sums.diagonal_cross)


def _pair_table(columns: list[KernelColumn], pairs: Integers) -> Floats:
    """A `sums_row` for each pair, by the quickest route that its two columns allow."""
    lines = np.array([column.line is not None for column in columns])
    features = np.array([column.has_enough_features for column in columns])
    y, x = pairs.T
    on_lines, by_features = lines[y] & lines[x], features[y] & features[x]
    width = int(np.clip(np.sqrt(PANEL_VALUES / len(columns[0].present)), 1, PANEL_COLUMNS))
    routes: list[tuple[Route, Booleans, int]] = [
        (_line_sums, on_lines, width),
        (_feature_sums, by_features & ~on_lines, FEATURE_PANEL if width > 4 else 4),
        (_single_sums, ~(on_lines | by_features), 1),
    ]
    tasks = [(route, part) for route, own, size in routes for part in _panels(pairs, own, size)]

    def work(task: tuple[Route, Integers]) -> Floats:
        route, chosen = task
        is_used = np.bincount(pairs[chosen].ravel()) > 0
        places = np.cumsum(is_used) - 1
        with np.errstate(all="ignore"):
            return route([columns[k] for k in np.flatnonzero(is_used)], places[pairs[chosen]])

    table = np.empty((len(pairs), 9))
    for (_, chosen), rows in zip(tasks, parallel_map(work, tasks, "Pairs"), strict=True):
        table[chosen] = rows
    return table


def _panels(pairs: Integers, wanted: Booleans, size: int) -> list[Integers]:
    chosen = np.flatnonzero(wanted)
    if not len(chosen):
        return []
    keys = pairs[chosen] // size @ [pairs.max() + 1, 1]
    order = np.argsort(keys, kind="stable")
    return runs(chosen[order], keys[order])


def _single_sums(columns: list[KernelColumn], pairs: Integers) -> Floats:
    y, x = (columns[k] for k in pairs[0])
    rows = y.present & x.present
    if rows.sum() < 2:
        return np.ones((1, 9))
    sides = y.on(rows), x.on(rows)
    # Sorting beats the dense route at any n where only the sums are wanted.
    can_sort = any(map(is_line, sides)) and any(s.level_weights() is not None for s in sides)
    return np.array(
        [sums_row((SortedGrams(*sides) if can_sort else BlockPair(*sides).grams()).sums)]
    )


def _line_sums(columns: list[KernelColumn], pairs: Integers) -> Floats:
    values, present, orders = (
        np.array([getattr(column, name) for column in columns])
        for name in ("line", "present", "order")
    )
    sides = _SharedRows.of(columns, pairs)
    kept = present[sides.own] & present[sides.partner]
    return Lines.of(values, orders, sides.own, kept).pair_sums(sides.of_pairs)


def _feature_sums(columns: list[KernelColumn], pairs: Integers) -> Floats:
    """All the pairs' cross products as one, of features that are 0 where a column is absent."""
    sides = _SharedRows.of(columns, pairs)
    widths = np.array([column.features.rank + 2 for column in columns])
    (left, i), (right, j) = (np.unique(side, return_inverse=True) for side in pairs.T)
    own = [np.zeros((widths[k], widths[k])) for k in sides.own]
    cross = np.zeros((widths[left].sum(), widths[right].sum()))
    for rows in spans(len(columns[0].present), 4 * CHUNK_ROWS):
        checkpoint()
        values = [_padded(column, rows) for column in columns]
        cross += np.hstack([values[k] for k in left]).T @ np.hstack([values[k] for k in right])
        for moments, k, partner in zip(own, sides.own, sides.partner, strict=True):
            shared = values[k][columns[partner].present[rows]]
            moments += shared.T @ shared
    blocks = [
        np.split(strip, np.cumsum(widths[right])[:-1], axis=1)
        for strip in np.split(cross, np.cumsum(widths[left])[:-1])
    ]
    table = np.ones((len(pairs), 9))
    for row, a, b, (y, x) in zip(table, i, j, sides.of_pairs, strict=True):
        if own[y][-1, -1] > 1:
            row[:] = sums_row(FeatureSums(own[y], blocks[a][b], own[x]).pair_sums())
    return table


def _padded(column: KernelColumn, rows: slice) -> Floats:
    present = column.present[rows]
    first = np.count_nonzero(column.present[: rows.start])
    points = column.block.points.take(slice(first, first + np.count_nonzero(present)))
    out = np.zeros((len(present), column.features.rank + 2))
    out[present] = densify(extended(column.features(points)))
    return out


def _moments(
    columns: list[KernelColumn], pairs: Integers, sums: Any, whole: Any
) -> tuple[KernelMoments, Integers]:
    """The kernels' moments that the pairs need, and which of them each side has."""
    needs = np.stack([pairs.T, pairs.T[::-1]], axis=-1)
    for need, side in zip(needs, (sums.y, sums.x), strict=True):
        own = need[:, 0]
        drift = side.square / side.trace**2 / (whole.square / whole.trace**2)[own]
        is_alike = (drift < ALIKE) & (drift > 1 / ALIKE)
        is_alike &= side.concentration < ALIKE * whole.concentration[own]
        need[is_alike, 1] = own[is_alike]
    keys, numbers = np.unique(needs @ [len(columns), 1], return_inverse=True)
    total = len(columns[0].present)

    def describe(batch: slice) -> KernelMoments:
        sketches = [
            columns[own].sketch(columns[own].present & columns[partner].present)
            for own, partner in zip(*np.divmod(keys[batch], len(columns)), strict=True)
        ]
        stacked = np.zeros((len(sketches), max(2, *map(len, sketches)), total))
        for room, sketch in zip(stacked, sketches, strict=True):
            room[: len(sketch), : sketch.shape[1]] = sketch
        return KernelMoments.of(stacked, np.array([sketch.shape[1] for sketch in sketches]))

    parts = parallel_map(describe, _batches(keys, total), "Spectra")
    return KernelMoments.joined(list(parts)), numbers.reshape(2, -1)
