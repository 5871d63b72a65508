"""Taking each stratum's level off the numbers, so that one bandwidth suits all strata.

The shift follows from a row's own value and its stratum's, not from the rows' pairing, so
permutations within strata stay exact. It ignores weights: a weighted mean would bring the heavy
rows of a small stratum near the middle on both sides, which is dependence.
"""

from dataclasses import replace

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import are_levels, dense_codes
from kstat.formula import Block, ModelFrame, Variable
from kstat.grams.centred import Strata
from kstat.kernels.scaling import far_bounds
from kstat.masses import quantiles, spelt_out

# A column with so few values is better left on them, where the strata's rows tie. With as many
# as FEW_LEVELS, few rows tie. Set by judgement.
TIED_VALUES = 8


def aligned(model: ModelFrame, strata: Strata) -> ModelFrame:
    """The frame with its numeric columns shifted, stratum by stratum, towards their median."""
    mass = spelt_out(model.counts, model.n)

    def shifted(variable: Variable) -> Variable:
        if variable.kind != "numeric":
            return variable
        columns = [_aligned_column(column, strata, mass) for column in variable.values.T]
        return replace(variable, values=np.column_stack(columns))

    blocks = (Block(tuple(map(shifted, block.variables))) for block in model.blocks)
    return replace(model, blocks=tuple(blocks))


def _aligned_column(column: Floats, strata: Strata, mass: Floats) -> Floats:
    """Far values neither count towards their stratum's level nor move with it."""
    if len(strata.sizes) < 2 or are_levels(column, TIED_VALUES):
        return column
    near, out = ~_is_stray(column, strata), column.copy()
    out[near] = _shrunk(column[near], dense_codes(strata.codes[near]), mass[near])
    return out


def _is_stray(column: Floats, strata: Strata) -> Booleans:
    """The column's far values, but for those of a stratum that lies far out as a whole."""
    [middle], [reach] = far_bounds(column[None])
    is_far: Booleans = np.abs(column - middle) > reach
    if not is_far.any():
        return is_far
    lowest, highest = np.full((2, len(strata.sizes)), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, strata.codes, column)
    np.maximum.at(highest, strata.codes, column)
    is_whole = (np.bincount(strata.codes, is_far) == np.bincount(strata.codes)) & (highest > lowest)
    return np.asarray(is_far & ~is_whole[strata.codes])


def _shrunk(column: Floats, codes: Integers, mass: Floats) -> Floats:
    """Less each stratum's mean, shrunk as a random effect: chance differences are left in place."""
    n, sizes = mass.sum(), np.bincount(codes, mass)
    if not 1 < len(sizes) < n:
        return column
    middle, unit = quantiles(column, 0.5, mass), np.ptp(column)
    values = (column - middle) / unit
    means = np.bincount(codes, mass * values) / sizes
    residuals, offsets = values - means[codes], means - np.average(values, weights=mass)
    within = (mass * residuals) @ residuals / (n - len(sizes))
    between = (sizes @ offsets**2 - (len(sizes) - 1) * within) / (n - sizes @ sizes / n)
    if between <= 0:
        return column
    kept = within / (within + between * sizes)
    return np.asarray(middle + unit * (residuals + (kept * offsets)[codes]))
