"""Numbers in z that act as labels, such as the codes of subjects or sites.

No curve along such a column follows their effects, so each value needs a mean of its own. That
costs a measurement with ties many degrees of freedom, so it is done only on strong evidence.
"""

import math

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, rank_quantiles
from kstat.inference.conditional import bases
from kstat.inference.conditional.canonical import Table
from kstat.inference.conditional.projection import Projection, squares, standardised
from kstat.kernels.centring import stratum_means

# A curve passes through the means of fewer values than this.
FEWEST_VALUES = 7
LEAST_UNITS_A_VALUE = 4
MOST_FUNCTIONS = 8
# The product of two uniform p-values is this small once in 1,000 times.
EVIDENCE = 1e-4


def label_codes(line: Floats) -> Integers | None:
    """The column's values, numbered in their order; None unless they have two rows on average."""
    values = np.count_nonzero(np.diff(np.sort(line))) + 1
    return dense_codes(line) if FEWEST_VALUES <= values <= len(line) / 2 else None


def outline(side: Table) -> Floats:
    """A few bounded functions of a canonical side, one *row* each."""
    ranks = [rank_quantiles(column) for column in side.columns[:MOST_FUNCTIONS]]
    factors = [codes % MOST_FUNCTIONS for codes in side.factors[:MOST_FUNCTIONS]]
    levels = [bases.indicators(codes, codes.max() + 1) for codes in factors]
    return standardised(np.vstack([*ranks, *levels]))


def label_evidence(
    codes: Integers, outlines: list[Floats], span: Projection, units: Integers | None
) -> float | None:
    """The product of the sides' p-values for jumps from value to value; None unless it is small.

    Each side is judged by its relation to z alone, which says nothing of its relation to the other.
    """
    values, within = codes.max() + 1, Projection(len(codes), codes)
    # These are measurements of whole subjects, which as labels would leave little to test.
    if any(squares(within.centred(side)).sum() < 1e-9 * len(codes) for side in outlines):
        return None
    if units is not None and dense_codes(codes, units).max() + 1 < LEAST_UNITS_A_VALUE * values:
        return None
    evidence = math.prod(_jump_pvalue(span.residuals(side), codes) for side in outlines)
    return evidence if evidence < EVIDENCE else None


def _jump_pvalue(functions: Floats, codes: Integers) -> float:
    """An F test on the differences between successive values' means, which a curve keeps small."""
    sizes = np.bincount(codes)
    means = stratum_means(functions.T, codes).T
    spare = len(codes) - len(sizes)
    noise = squares(functions - means[:, codes]).sum() / spare
    jumps = (np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])).sum(axis=0)
    # Successive differences overlap, which leaves them two thirds of their degrees of freedom.
    return float(special.fdtrc(2 * len(jumps) / 3, spare, jumps.mean() / (noise + 1e-300)))
