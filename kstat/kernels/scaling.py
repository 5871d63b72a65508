"""Standardising columns, and monotone transformations that keep outliers from ruling them.

A value, such as a fill value of -999, is *far* if it lies beyond a wide gap: many times further
from the column's middle than all but a few others. Values count once however often they occur, so
a fill value may be in any number of rows. Skew and long tails leave no such gap.
"""

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Floats
from kstat.masses import quantiles

# These constants are set by judgement. The panel development checks power under heavy tails.
# How many times further out a far value is. Beside other columns a narrow gap does harm: one row
# of 100 at NARROW_GAP times a normal column's edge about triples its variance. A column that is
# not scaled against others bears more, so that there the textbook's statistic is kept for longer.
NARROW_GAP, WIDE_GAP = 5.0, 20.0
# More distinct values than this share make a second cluster, whose inner structure is to be kept.
FAR_SHARE = 0.25
# Values pass unchanged up to REACH times this quantile of their distance from the median.
BULK, REACH = 0.9, 1.5


def standardised(
    values: Floats, flat: float = 1e-9, axis: int = 0, mass: Floats | None = None
) -> Floats:
    """Columns given mean 0 and variance 1. One with a spread of ``flat`` or less becomes 0.

    The observations lie along ``axis``.
    """
    if not values.size:
        return values.astype(float)
    centred = values - np.average(values, axis, mass, keepdims=True)
    spread = root_mean_square(centred, axis, mass)
    centred *= np.expand_dims(1 / np.where(spread > flat, spread, np.inf), axis)
    return np.asarray(centred)


def root_mean_square(centred: Floats, axis: int = 0, mass: Floats | None = None) -> Floats:
    """The standard deviation of centred values, with divisor n."""
    columns = np.moveaxis(centred, axis, -1)
    if mass is not None:
        return np.asarray(np.sqrt(np.square(columns) @ (mass / mass.sum())))
    return np.asarray(np.sqrt(np.vecdot(columns, columns) / columns.shape[-1]))


def far_bounds(columns: Floats, gap: float = NARROW_GAP) -> tuple[Floats, Floats]:
    """For each of the columns, the median of its distinct values, and the reach of the near ones.

    The reach is infinite where no value is far.

    >>> far_bounds(np.array([[1.0, 2, 3, 4, -999, -999], [1, 2, 3, 4, 5, 9]]))
    (array([2. , 3.5]), array([ 2., inf]))
    """
    values, every = np.sort(columns, axis=1), np.arange(len(columns))
    is_new = np.ones(values.shape, dtype=bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=is_new[:, 1:])
    distinct, counts = values[is_new], is_new.sum(axis=1)
    starts = np.cumsum(counts) - counts
    middle = distinct[starts + (counts - 1) // 2] / 2 + distinct[starts + counts // 2] / 2
    most = np.ceil(FAR_SHARE * counts).astype(np.intp)
    sizes = np.sort(np.abs(values - middle[:, None]) * is_new, axis=1)[:, -most.max() - 1 :]
    inner, beyond = sizes[:, :-1], np.arange(sizes.shape[1] - 1, 0, -1)
    is_gap = (sizes[:, 1:] / gap > inner) & (inner > 0) & (beyond <= most[:, None])
    if not is_gap.any():
        return middle, np.full(len(columns), np.inf)
    return middle, np.where(is_gap.any(axis=1), inner[every, is_gap.argmax(axis=1)], np.inf)


def bend(deviations: Floats, reach: Floats | float) -> Floats:
    """Overwrite each d beyond ±reach with ±reach·(2 - reach/|d|), which keeps their order."""
    is_far = np.abs(deviations) > reach
    far, edge = deviations[is_far], np.broadcast_to(reach, deviations.shape)[is_far]
    deviations[is_far] = np.copysign(edge * (2 - edge / np.abs(far)), far)
    return deviations


def drawn_in(columns: Floats) -> Floats:
    """Each of a sequence of columns less its middle, with its far values drawn in by `bend`."""
    middle, reach = far_bounds(columns)
    return bend(columns - middle[:, None], reach[:, None])


def soft_winsorised(columns: Floats, mass: Floats | None = None) -> Floats:
    """A column, or each of a sequence, standardised, with its tails drawn in towards a bound.

    Its bulk is left linear.
    """
    deviations = columns - _quantile(columns, 0.5, mass)
    reach = REACH * _quantile(np.abs(deviations), BULK, mass, above=0)
    reach[reach == 0] = 1
    return standardised(bend(deviations, reach) / reach, axis=-1, mass=mass)


def _quantile(columns: Floats, share: float, mass: Floats | None, above: float = -np.inf) -> Floats:
    """That of each column's values ``above`` a bound, or of all if none is; the last axis stays."""
    if mass is not None:

        def weighted(column: Floats) -> Floats:
            kept = (column > above) | (column.max() <= above)
            return quantiles(column[kept], [share], mass[kept])

        return np.apply_along_axis(weighted, -1, columns)
    values, last = np.sort(columns), columns.shape[-1] - 1
    first = np.minimum(np.count_nonzero(values <= above, axis=-1, keepdims=True), last)
    whole, part = np.divmod(share * (last - first), 1)
    place = first + whole.astype(np.intp)
    low, high = (np.take_along_axis(values, np.minimum(place + k, last), -1) for k in (0, 1))
    return np.asarray(low + part * (high - low))


def normal_scores(columns: Floats, mass: Floats | None = None) -> Floats:
    """The normal quantiles at the mid-ranks of a column, or of each of a sequence, standardised."""
    order, scores = np.argsort(columns), np.empty(columns.shape)
    values, n = np.take_along_axis(columns, order, -1), columns.shape[-1]
    upto = np.arange(1.0, n + 1) if mass is None else np.cumsum(mass[order], axis=-1)
    below = upto - (1 if mass is None else mass[order])
    if (is_tied := values[..., 1:] == values[..., :-1]).any():
        # Tied rows take the mass below the first of them, and that up to the last.
        below, upto = (np.broadcast_to(ends, columns.shape).copy() for ends in (below, upto))
        below[..., 1:][is_tied], upto[..., :-1][is_tied] = 0, np.inf
        below = np.maximum.accumulate(below, axis=-1)
        upto = np.minimum.accumulate(upto[..., ::-1], axis=-1)[..., ::-1]
    np.put_along_axis(scores, order, ndtri((below + upto) / (2 * upto[..., -1:])), -1)
    return standardised(scores, axis=-1, mass=mass)
