"""Monotone transformations that keep skew and outliers from ruling a column."""

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Floats
from kstat.codes import rank_quantiles
from kstat.kernels.far import bend

# Values pass unchanged up to REACH times this quantile of their distance from the median.
BULK, REACH = 0.9, 1.5


def tamed(column: Floats) -> Floats:
    """The column standardised, with its bulk left linear and its tails bent towards a bound."""
    deviation = column - np.median(column)
    sizes = np.abs(deviation)
    if not sizes.any():
        return deviation
    reach = REACH * np.quantile(sizes[sizes > 0], BULK)
    return standardised(bend(deviation, reach) / reach)


def normal_scores(column: Floats) -> Floats:
    """The normal quantiles at the column's mid-ranks, standardised."""
    return standardised(ndtri(rank_quantiles(column)))


def standardised(values: Floats, flat: float = 1e-9) -> Floats:
    """Columns given mean 0 and variance 1. One with a spread of ``flat`` or less becomes 0."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0)
    return np.asarray(centred / np.where(spread > flat, spread, np.inf))
