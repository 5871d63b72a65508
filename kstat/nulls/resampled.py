"""P-values from resampled statistics. The observed value always comes first, then the draws."""

import numpy as np

from kstat.arrays import Floats

DOUBLE, SINGLE = 1e-13, 1e-6


def tie_margin(value: Floats | float, spread: Floats | float, precision: float = DOUBLE) -> Floats:
    """How far below ``value`` another may fall and still tie with it, among draws of this spread.

    ``precision`` is that of the arithmetic behind the values.
    """
    # Over thousands of equal terms, rounding errors add up instead of cancelling.
    share = np.clip(1000 * precision, 1e-9, 1e-3)
    return np.asarray(share * spread + precision * np.abs(value))


def least_tied(value: Floats | float, values: Floats, precision: float = DOUBLE) -> Floats:
    """The least number that ties with ``value``, among these values."""
    return np.asarray(value - tie_margin(value, np.abs(values - values.mean()).mean(), precision))


def resampled_pvalue(values: Floats, precision: float = DOUBLE) -> float:
    """(1 + #{T* ≥ T})/(1 + B), for the observed T and B draws T* (Phipson and Smyth 2010)."""
    return float(np.mean(values >= least_tied(values[0], values, precision)))


def monte_carlo_error(pvalue: float, count: int) -> float:
    """The standard error of a p-value from ``count`` draws."""
    return float(np.sqrt(pvalue * (1 - pvalue) / count))
