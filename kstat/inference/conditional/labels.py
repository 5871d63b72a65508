"""Numbers in z that act as labels, such as the codes of subjects or sites.

No curve along such a column follows their effects, so each value needs a mean of its own. That
costs a measurement with ties many degrees of freedom, so it is done only on evidence.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, rank_quantiles
from kstat.inference.conditional import bases
from kstat.inference.conditional.eigenfunctions import bucketed
from kstat.inference.conditional.projection import Projection, squares, standardised
from kstat.kernels.centring import stratum_means
from kstat.kernels.points import Points

# A curve passes through the means of fewer values than this.
FEWEST_VALUES = 7
MOST_VALUES_A_ROW = 0.9
LEAST_UNITS_A_VALUE = 4
MOST_FUNCTIONS = 8
# The product of two uniform p-values is this small once in 230 times, and once in 10.
EVIDENCE, EVIDENCE_IF_PLANNED = 5e-4, 0.02


@dataclass(frozen=True, eq=False)
class Repeated:
    """A column's values, numbered in their order, and whether they look planned."""

    codes: Integers
    is_planned: bool

    @classmethod
    def of(cls, line: Floats) -> "Repeated | None":
        """None unless the values repeat as labels might."""
        gaps = np.diff(np.sort(line))
        gaps = gaps[gaps > 0]
        if not FEWEST_VALUES <= len(gaps) + 1 <= MOST_VALUES_A_ROW * len(line):
            return None
        codes = dense_codes(line)
        sizes = np.bincount(codes)
        # Unlike a measurement's, planned values are equally common, or nearly and evenly spaced.
        is_even = sizes.max() < 1.7 * sizes.mean() and gaps.mean() < 1.4 * gaps.min()
        return cls(codes, bool(is_even or sizes.min() == sizes.max()))


def outline(points: Points) -> Floats:
    """A few bounded functions of a block, one *row* each."""
    ranks = [rank_quantiles(column) for column in points.coordinates[:MOST_FUNCTIONS]]
    factors = bucketed(points, MOST_FUNCTIONS)[:MOST_FUNCTIONS]
    levels = [bases.indicators(codes, codes.max() + 1) for codes in factors]
    return standardised(np.vstack([*ranks, *levels]))


def are_labels(
    column: Repeated, outlines: list[Floats], span: Projection, units: Integers | None
) -> bool:
    """Whether the sides' means jump from each value to the next.

    Each side is judged by its relation to z alone, which says nothing of its relation to the other.
    """
    codes = column.codes
    values, within = codes.max() + 1, Projection(len(codes), codes)
    # These are measurements of whole subjects, which as labels would leave little to test.
    if any(squares(within.centred(side)).sum() < 1e-9 * len(codes) for side in outlines):
        return False
    if units is not None and dense_codes(codes, units).max() + 1 < LEAST_UNITS_A_VALUE * values:
        return False
    evidence = math.prod(_jump_pvalue(span.residuals(side), codes) for side in outlines)
    return evidence < (EVIDENCE_IF_PLANNED if column.is_planned else EVIDENCE)


def _jump_pvalue(functions: Floats, codes: Integers) -> float:
    """An F test on the differences between successive values' means, which a curve keeps small."""
    sizes = np.bincount(codes)
    means = stratum_means(functions.T, codes).T
    spare = len(codes) - len(sizes)
    noise = squares(functions - means[:, codes]).sum() / spare
    jumps = (np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])).sum(axis=0)
    # Successive differences overlap, which leaves them two thirds of their degrees of freedom.
    return float(special.fdtrc(2 * len(jumps) / 3, spare, jumps.mean() / (noise + 1e-300)))
