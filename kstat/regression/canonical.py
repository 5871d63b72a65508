"""A table in canonical form: on a standard scale, and in an order that follows from its values.

Learners are sensitive to the order of rows and columns, to signs and to the numbering of levels.
Colour refinement (Weisfeiler and Leman 1968) fixes them all: each row gets a colour that ignores
them, each column and level is marked by the colours of its rows, and the marks colour the rows
anew. Whatever still ties after that is, but for a coincidence, a symmetry of the table, which is
broken by singling out one of the tied rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Floats, Integers
from kstat.kernels.points import Points
from kstat.kernels.scaling import WIDE_GAP, bend, far_bounds
from kstat.regression.projection import standardised

REFINEMENTS = 3
# Symmetries are sought among so many rows. Among more, colours would be this close by chance.
MOST_SYMMETRIC_ROWS, SAME_COLOUR, MOST_SINGLED_OUT = 3000, 1e-10, 6
QUANTILES = (np.arange(64) + 0.5) / 64


@dataclass(frozen=True, eq=False)
class MixedTable:
    """Standardised numeric columns, and the codes of factors."""

    columns: Floats
    factors: tuple[Integers, ...] = ()

    @classmethod
    def of(cls, points: Points) -> "MixedTable":
        """The columns that vary, standardised once their far values are drawn in."""
        columns = np.reshape([winsorised(column) for column in varying(points).T], (-1, points.n))
        return cls(rescaled(columns.T), points.nominal)


def varying(points: Points) -> Floats:
    """The numeric columns that are not constant, as they are."""
    columns = points.coordinates.T
    return np.asarray(columns[:, columns.max(axis=0) > columns.min(axis=0)])


def rescaled(columns: Floats) -> Floats:
    """The columns standardised, by way of their range so that no square overflows or vanishes."""
    halves = columns / 2
    halves -= halves.min(axis=0)
    halves /= halves.max(axis=0)
    return standardised(halves)


def winsorised(column: Floats) -> Floats:
    """The column, with far values bent in: beside 9.97e36 the rest would round to one number."""
    (middle,), (reach,) = far_bounds(column[None], WIDE_GAP)
    return column if np.isinf(reach) else bend(column - middle, reach)


def unskewed(column: Floats) -> Floats:
    """A standardised column, made nearly normal by an asinh if it is skewed or long-tailed.

    Normal scores would do as much, but their jitter is a function of z that no basis can follow.
    The fit is the correlation of a normal quantile plot. Its thresholds are set by judgement; the
    panel conditional checks them.
    """
    ordered, places = np.sort(column), (QUANTILES * len(column)).astype(np.intp)
    marks = (ordered[places] + ordered[::-1][places][::-1]) / 2
    normal = standardised(ndtri(QUANTILES)) / len(marks)
    as_it_is = normal @ standardised(marks)
    # The quantiles do not see a few far outliers, which would squeeze all else into one point.
    if marks[-1] == marks[0] or (as_it_is > 0.97 and marks.std() > 0.7):
        return column
    centres = np.repeat([np.median(marks), ordered[0], ordered[-1]], 7)
    scales = np.tile((marks[-1] - marks[0]) / 4.0 ** np.arange(7), 3)
    fits = normal @ standardised(np.arcsinh((marks[:, None] - centres) / scales))
    # Where the quantiles take two values, every curve fits alike.
    best = np.round(fits, 9).argmax()
    # On few rows some curve fits better by chance.
    if fits[best] < as_it_is + 0.01 + 1.5 / len(column) and marks.std() > 0.7:
        return column
    return standardised(np.arcsinh((column - centres[best]) / scales[best]))


def canonical(tables: Sequence[MixedTable]) -> list[MixedTable]:
    """Tables on the same rows, with their columns, signs and levels arranged by all together."""
    colours = _refined_colours(tables, np.sum(list(map(first_colours, tables)), axis=0))
    return [arranged(table, colours) for table in tables]


def first_colours(table: MixedTable) -> Floats:
    """A number for each row that no order, sign or name changes."""
    colours: Floats = np.zeros(len(table.columns))
    for column in table.columns.T:
        colours += 1 / (1 + column * column)
    for codes in table.factors:
        colours += np.cos(np.bincount(codes))[codes]
    return colours


def distinct_colours(tables: Sequence[MixedTable], first: Floats) -> Floats:
    """The first colours refined until only equal rows tie, whatever the tables' order.

    Either of two symmetric rows may be singled out, since both lead to the same table.
    """
    colours = _refined_colours(tables, first)
    if len(first) > MOST_SYMMETRIC_ROWS:
        return colours
    key = row_key(tables)
    for turn in range(MOST_SINGLED_OUT):
        if not len(tied := _tied_rows(colours, key)):
            break
        first = first + np.cos(turn) * (key == key[tied[0]])
        colours = _refined_colours(tables, first)
    return colours


def has_symmetry(tables: Sequence[MixedTable]) -> bool:
    """Whether unequal rows cannot be told apart by these tables, as in a balanced design."""
    if len(tables[0].columns) > MOST_SYMMETRIC_ROWS:
        return False
    colours = _refined_colours(tables, np.sum(list(map(first_colours, tables)), axis=0))
    return bool(len(_tied_rows(colours, row_key(tables))))


def _tied_rows(colours: Floats, key: Floats) -> Integers:
    """The rows that share their colour with an unequal row, by rising colour."""
    order = np.argsort(colours)
    return np.asarray(
        order[:-1][(np.diff(colours[order]) < SAME_COLOUR) & (np.diff(key[order]) != 0)]
    )


def row_key(tables: Sequence[MixedTable]) -> Floats:
    """A number by which to sort the rows of these canonical tables. Only equal rows tie."""
    key = np.zeros(len(tables[0].columns))
    for at, values in enumerate(v for table in tables for v in (*table.columns.T, *table.factors)):
        key += (1.5 + np.sin(at + 1.0)) * values
    return key


def _refined_colours(tables: Sequence[MixedTable], colours: Floats) -> Floats:
    columns = [column for table in tables for column in table.columns.T]
    factors = [codes for table in tables for codes in table.factors]
    for _ in range(REFINEMENTS):
        colours = _zigzag(colours)
        refined = colours.copy()
        for column in columns:
            refined += np.arctan(column @ colours / np.sqrt(len(colours))) * column
        for codes in factors:
            refined += _level_marks(codes, colours)[codes]
        colours = refined
    return _zigzag(colours)


def _zigzag(values: Floats) -> Floats:
    """A hash that is continuous, so that rounding errors move it little."""
    values = values + 0.3
    return np.asarray(4 * np.abs(values - np.rint(values)) - 1)


def _level_marks(codes: Integers, colours: Floats) -> Floats:
    return np.asarray(np.bincount(codes, colours) / np.sqrt(np.bincount(codes)))


def column_order(table: MixedTable, colours: Floats) -> tuple[Integers, Floats]:
    """The canonical order of the numeric columns, and the sign of each in that order."""
    marks = colours @ table.columns
    order = np.argsort(np.abs(marks))
    return order, np.where(marks[order] < 0, -1.0, 1.0)


def table_mark(table: MixedTable, colours: Floats) -> float:
    """A number by which to put several tables in order."""
    marks = [colours @ table.columns, *(_level_marks(codes, colours) for codes in table.factors)]
    return float(sum(each @ each for each in marks))


def arranged(table: MixedTable, colours: Floats) -> MixedTable:
    """The table with its columns, signs and levels in the order that these colours give."""
    order, signs = column_order(table, colours)
    columns = table.columns[:, order]
    columns *= signs
    levels = [_level_marks(codes, colours) for codes in table.factors]
    pairs = sorted(zip(levels, table.factors, strict=True), key=lambda pair: pair[0] @ pair[0])
    return MixedTable(columns, tuple(each.argsort().argsort()[codes] for each, codes in pairs))
