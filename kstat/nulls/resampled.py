"""P-values from resampled statistics. The observed value always comes first, then the draws."""

import numpy as np

from kstat.arrays import Floats

DOUBLE, SINGLE = 1e-13, 1e-6


def _tie_width(values: Floats, precision: float) -> Floats:
    """How far below a value another may fall and still tie with it."""
    spread = np.abs(values - values.mean(axis=0)).mean(axis=0)
    # Over thousands of equal terms, rounding errors add up instead of cancelling.
    share = np.clip(1000 * precision, 1e-9, 1e-3)
    return np.asarray(share * spread + precision * np.abs(values))


def resampled_pvalue(values: Floats, precision: float = DOUBLE) -> float:
    """The share of the values that are at least the first, which is (1 + #{T* ≥ T})/(1 + B).

    ``precision`` is that of the arithmetic behind the values.
    """
    return float(np.mean(values >= values[0] - _tie_width(values, precision)[0]))


def monte_carlo_error(pvalue: float, count: int) -> float:
    """The standard error of a p-value from ``count`` draws."""
    return float(np.sqrt(pvalue * (1 - pvalue) / count))
