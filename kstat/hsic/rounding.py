"""All rows of a Dask DataFrame as a table of counts, which any test in memory can take.

Each side is rounded to cells that are learnt on the sample, and one pass counts the rows in each
pair of cells and each stratum. A row's cell follows from its own side and its stratum alone, so
sides that are independent stay so, and the table's permutations are an exact null, for a group of
three rows too. Rounding can cost only power.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels, dense_codes, one_row_each, owners, stratum_means
from kstat.formula import Block, ModelFrame, as_groups
from kstat.kernels.cells import CellTree
from kstat.masses import spelt_out

# These trade power for time. They are set by judgement, and checked in `benchmarks/partitions`.
# The table's rows, and its fewer under weights, whose bootstrap deals each into many.
TABLE_ROWS, WEIGHTED_ROWS = 2**16, 2**12
# It has at least so many cases to a row, as far as each side keeps LEAST_DEPTH cuts in depth.
CASES_A_ROW, LEAST_DEPTH = 8, 4
# The depth that a column can use, and that a side can.
COLUMN_DEPTH, MOST_DEPTH = 10, 13
# The quantiles between which a column's ranks are interpolated. They bear on power alone.
STEPS = np.linspace(0, 1, 257)

# By a variable's name, the centres of its columns: a row for each stratum.
Shifts = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Rounding:
    """Sorts the rows of one side into ``count`` cells; without ``cells``, into its own levels.

    ``shifts`` holds the level of each column in each stratum, which is taken off first.
    """

    count: int
    cells: CellTree | None = None
    shifts: Shifts = field(default_factory=dict)

    @classmethod
    def of(
        cls, block: Block, shifts: Shifts, strata: Integers, room: float, mass: Floats | None
    ) -> "Rounding":
        """With about ``room`` cells, or fewer."""
        [first, *others] = block.variables
        if first.kind == "nominal" and not others:
            return cls(len(first.levels))
        values = _matrix(shifted(block, shifts, strata))
        most = min(COLUMN_DEPTH * values.shape[1], MOST_DEPTH)
        cells = CellTree.of(values, int(np.clip(np.log2(room), LEAST_DEPTH, most)), mass)
        return cls(cells.count, cells, shifts)

    def __call__(self, block: Block, strata: Integers) -> Integers:
        if self.cells is None:
            return block.variables[0].values
        return self.cells(_matrix(shifted(block, self.shifts, strata)))

    def rounded(self, block: Block, strata: Integers, table: "CellCounts", side: int) -> Block:
        """The table's side: the mean of the sample's numbers in each cell, and one row's levels."""
        own, cells = self(block, strata), table.cells[side]
        taken = block.take(one_row_each(own)[cells], table.counts)
        if self.cells is None:
            return taken
        pairs = zip(taken.variables, shifted(block, self.shifts, strata).variables, strict=True)

        def means(values: Floats) -> Floats:
            # Measured from one of its rows, a cell of equal values keeps that very value.
            anchors = values[one_row_each(own)]
            return np.asarray((anchors + stratum_means(values - anchors[own], own))[cells])

        found = (replace(a, values=means(b.values)) if a.kind == "numeric" else a for a, b in pairs)
        back = {name: -each for name, each in self.shifts.items()}
        return shifted(Block(tuple(found)), back, table.cells[2])


def stratum_shifts(model: ModelFrame) -> Shifts:
    """Each column's quantile at its mean rank in each stratum; 0 for a column of a few values.

    It takes a pass, as a centre must treat the stratum's rows alike. One from the sample would
    bring the sampled rows of a small stratum near 0 on both sides, which is dependence.
    """
    like, strata = layered(model)
    if not strata.any():
        return {}
    quantiles = {
        v.name: np.quantile(v.values, STEPS, axis=0).T * is_moved[:, None]
        for block in model.blocks
        for v in block.variables
        if v.kind == "numeric"
        and (is_moved := ~np.array([are_levels(c, 2**LEAST_DEPTH) for c in v.values.T])).any()
    }
    if not quantiles:
        return {}
    assert model.partitions is not None
    pieces = model.partitions.read(like).map(_rank_sums, quantiles, int(strata.max()) + 1)
    sums: Floats = pieces.merge("Centring strata")
    ranks = iter(sums[1:] / np.maximum(sums[0], 1))
    return {
        name: np.column_stack([np.interp(next(ranks), STEPS, knots) for knots in columns])
        for name, columns in quantiles.items()
    }


def _rank_sums(piece: ModelFrame, quantiles: dict[str, Floats], layers: int) -> Floats:
    """Each stratum's cases, and then their sums of each column's mid-ranks, from 0 to 1."""
    strata, cases = strata_in(piece), spelt_out(piece.counts, piece.n)
    values = {v.name: v.values.T for block in piece.blocks[:2] for v in block.variables}
    sums = [np.bincount(strata, cases, layers)]
    for name, columns in quantiles.items():
        for column, knots in zip(values[name], columns, strict=True):
            distinct, codes = np.unique(knots, return_inverse=True)
            ranks = np.interp(column, distinct, stratum_means(STEPS, codes))
            sums.append(np.bincount(strata, cases * ranks, layers))
    return np.array(sums)


def shifted(block: Block, shifts: Shifts, strata: Integers) -> Block:
    """The block less its `stratum_shifts`."""
    moved = (
        replace(v, values=v.values - shifts[v.name][strata]) if v.name in shifts else v
        for v in block.variables
    )
    return Block(tuple(moved))


def _matrix(block: Block) -> Floats:
    return np.array(block.columns, dtype=float).T


@dataclass(frozen=True, eq=False)
class CellCounts:
    """The ``keys`` of the cells in use, which index ``shape``, and the ``sums`` of each.

    Those are its cases and, under weights, the sums of their weights and of the squares.
    """

    shape: tuple[int, int, int]
    keys: Integers
    sums: Floats

    @classmethod
    def of(cls, shape: tuple[int, int, int], keys: Integers, terms: list[Floats]) -> "CellCounts":
        """From rows whose keys may repeat, and which may have no cases."""
        if not len(keys):
            return cls(shape, keys, np.zeros((len(terms), 0)))
        codes = dense_codes(keys)
        sums = np.array([np.bincount(codes, term) for term in terms], float)
        return cls(shape, owners(codes, keys)[sums[0] > 0], sums[:, sums[0] > 0])

    def __add__(self, other: "CellCounts") -> "CellCounts":
        keys, sums = np.append(self.keys, other.keys), np.hstack([self.sums, other.sums])
        return CellCounts.of(self.shape, keys, list(sums))

    @property
    def cells(self) -> tuple[Integers, ...]:
        """Each row's cell of y, its cell of x and its stratum."""
        return np.unravel_index(self.keys, self.shape)

    @property
    def counts(self) -> Integers:
        """Each row's cases."""
        return np.asarray(self.sums[0], np.int64)

    def evenly_weighted(self) -> tuple["CellCounts", Floats | None]:
        """Rows within which all cases weigh the same, and those weights.

        Each cell's cases are split into light and heavy ones, so that the cell keeps its sum of
        weights and its sum of their squares. A weighted statistic and its variance need no more.
        """
        if len(self.sums) == 1:
            return self, None
        cases, total, square = self.sums
        mean = total / cases
        variance = np.maximum(square / cases - mean**2, 0)
        variance[variance < 1e-12 * mean**2] = 0
        # The light weight is positive while the heavy cases are fewer than Kish's effective number.
        heavy = np.where(variance > 0, np.maximum(total**2 / square // 2, 1), 0)
        odds = np.where(heavy > 0, heavy / np.maximum(cases - heavy, 1), 1)
        light = np.maximum(mean - np.sqrt(variance * odds), 1e-12 * mean)
        weights, counts = np.append(light, mean + np.sqrt(variance / odds)), [cases - heavy, heavy]
        used = np.flatnonzero(counts)
        table = CellCounts(self.shape, np.tile(self.keys, 2)[used], np.ravel(counts)[None, used])
        return table, weights[used]


def layered(model: ModelFrame) -> tuple[tuple[Block, ...], Integers]:
    """The two sides and any strata as the blocks to read, and the sample's strata."""
    if model.given is None:
        return model.blocks, np.zeros(model.n, np.intp)
    given = as_groups(model.given)
    return (*model.blocks, Block((given,))), given.values


def strata_in(piece: ModelFrame) -> Integers:
    """Those of a partition that was read as `layered`."""
    return piece.blocks[2].variables[0].values if piece.blocks[2:] else np.zeros(piece.n, np.intp)


def rounded(model: ModelFrame, shifts: Shifts, is_weighted: bool) -> tuple[ModelFrame, float]:
    """The table as a model frame, and about the share of a linear effect's evidence that it keeps.

    The ``model`` has two sides and partitions, and any z is of categories.
    """
    partitions = model.partitions
    assert partitions is not None
    like, strata = layered(model)
    layers = int(strata.max()) + 1
    room = min(WEIGHTED_ROWS if is_weighted else TABLE_ROWS, partitions.n / CASES_A_ROW) / layers
    y, x = found = _roundings(model, shifts, strata, room)
    unit = 1.0 if model.weights is None else float(model.weights.max())
    pieces = partitions.read(like)
    table: CellCounts = pieces.map(_tabulated, y, x, layers, unit).merge("Tabulating")
    partitions.require_unchanged(table.sums[0].sum())
    table, weights = table.evenly_weighted()
    sides = (found[side].rounded(model.blocks[side], strata, table, side) for side in (0, 1))
    how = [f"{b.name} to {r.count:,}" for b, r in zip(like, (y, x), strict=False) if r.cells]
    note = f"The rows of {partitions.n_partitions:,} Dask partitions were counted in a table"
    note += f", which rounds {' and '.join(how)} values." if how else "."
    frame = replace(
        model,
        blocks=tuple(sides),
        given=Rounding(layers).rounded(like[2], strata, table, 2) if like[2:] else None,
        rows=np.arange(len(table.keys)),
        counts=table.counts,
        weights=None if weights is None else weights * unit,
        partitions=None,
    )
    return frame.noted(note), float(np.prod([side.cells.kept for side in (y, x) if side.cells]))


def _roundings(
    model: ModelFrame, shifts: Shifts, strata: Integers, room: float
) -> tuple[Rounding, Rounding]:
    """The sides share ``room`` pairs of cells by their columns, and take what the other leaves."""

    def rounding(side: int, cells: float) -> Rounding:
        return Rounding.of(model.blocks[side], shifts, strata, cells, model.weights)

    widths = [_width(block) for block in model.blocks]
    side = int(widths[1] < widths[0])
    narrow = rounding(side, room ** (widths[side] / (sum(widths) or 1)))
    wide = rounding(1 - side, room / narrow.count)
    if 4 * narrow.count * wide.count <= room:
        narrow = rounding(side, room / wide.count)
    return (wide, narrow) if side else (narrow, wide)


def _width(block: Block) -> int:
    """The columns that are to be cut; none if the side is a factor, or has only a few values."""
    [first, *others] = block.variables
    is_few = not others and (first.kind == "nominal" or are_levels(first.values, 2**LEAST_DEPTH))
    return 0 if is_few else len(block.columns)


def _tabulated(piece: ModelFrame, y: Rounding, x: Rounding, layers: int, unit: float) -> CellCounts:
    (left, right, *_), strata = piece.blocks, strata_in(piece)
    keys = (y(left, strata) * x.count + x(right, strata)) * layers + strata
    terms = [spelt_out(piece.counts, piece.n)]
    if piece.weights is not None:
        weights = piece.weights / unit
        terms += [terms[0] * weights, terms[0] * weights**2]
    return CellCounts.of((y.count, x.count, layers), keys, terms)
