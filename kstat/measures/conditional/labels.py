"""Numbers in z that act as labels, such as the codes of subjects or sites.

No curve along such a column follows their effects, so each value needs a mean of its own. That
costs a measurement with ties many degrees of freedom, so it is done only on evidence.
"""

import math

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, rank_quantiles
from kstat.kernels.points import Points
from kstat.measures.conditional import bases
from kstat.measures.conditional.eigenfunctions import bucketed
from kstat.measures.conditional.projection import Projection, squares, standardised

# A curve passes through the means of fewer values than this.
FEWEST_VALUES = 7
MOST_SHARE = 0.6
MOST_FUNCTIONS = 8
# The product of two uniform p-values is this small once in 230 times.
EVIDENCE = 5e-4


def repeated_values(line: Floats) -> Integers | None:
    """The line's values numbered in their order, if they repeat as labels might."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(line)))
    return dense_codes(line) if FEWEST_VALUES <= distinct <= MOST_SHARE * len(line) else None


def outline(points: Points) -> Floats:
    """A few bounded functions of a block, one *row* each."""
    ranks = [rank_quantiles(column) for column in points.coordinates[:MOST_FUNCTIONS]]
    factors = bucketed(points, MOST_FUNCTIONS)[:MOST_FUNCTIONS]
    levels = [bases.indicators(codes, codes.max() + 1) for codes in factors]
    return standardised(np.vstack([*ranks, *levels]))


def are_labels(codes: Integers, outlines: list[Floats], span: Projection) -> bool:
    """Whether the values are those of a balanced design, or the sides jump from each to the next.

    Each side is judged by its relation to z alone, which says nothing of its relation to the other.
    """
    within = Projection(len(codes), codes)
    if any(squares(within.centred(side)).sum() < 1e-9 * len(codes) for side in outlines):
        return False  # A measurement of whole subjects: as labels it would leave nothing to test.
    sizes = np.bincount(codes)
    if sizes.min() == sizes.max():
        return True
    return math.prod(_jump_pvalue(span.residuals(side), codes) for side in outlines) < EVIDENCE


def _jump_pvalue(functions: Floats, codes: Integers) -> float:
    """An F test on the differences between successive values' means, which a curve keeps small."""
    sizes = np.bincount(codes)
    means = np.array([np.bincount(codes, function) for function in functions]) / sizes
    spare = len(codes) - len(sizes)
    noise = squares(functions - means[:, codes]).sum() / spare
    jumps = (np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])).sum(axis=0)
    # Successive differences overlap, which leaves them two thirds of their degrees of freedom.
    return float(special.fdtrc(2 * len(jumps) / 3, spare, jumps.mean() / (noise + 1e-300)))
