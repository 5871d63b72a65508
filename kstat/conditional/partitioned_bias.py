"""Two allowances for what the regressions on all rows of a Dask DataFrame have missed."""

from collections.abc import Iterator

import numpy as np

from kstat.arrays import Floats
from kstat.conditional.bias import bias_corrected
from kstat.conditional.scores import ScoreSums
from kstat.conditional.signs import Sides

# The bias that is left is judged by what the last halvings of the cells removed, one more than z
# has columns and at most so many, beyond so many standard errors. It is taken to be so many times
# what that implies: tuned on a jump along a circle in 400,000 rows, which left thrice as much.
MOST_HALVINGS, SLACK, MARGIN = 4, 1.5, 4.0
# The sample's standard errors of bias that it may fail to show. Tuned on the panel
# dask-intricate, where 132 data sets needed up to 2.9.
UNSEEN = 3.0


def less_cell_bias(
    sums: ScoreSums, removed: Floats, share: float, finer: float, n: int
) -> ScoreSums:
    """Allow for what still smaller cells would remove, given what the last halvings have.

    Chance removes their ``share`` of the degrees of freedom. If they make the cells k times
    ``finer`` along each column, they leave 1/k of an effect with jumps, which is 1/(k - 1) times
    what they remove. Of a smooth effect they leave less.
    """
    if not (share and sums.statistic):
        return sums
    length, direction = np.sqrt(sums.statistic), sums.total / np.linalg.norm(sums.total)
    error = np.sqrt(share) * sums.standard_error
    excess = direction @ removed / np.sqrt(n) - share * length - SLACK * error
    return sums.lowered(MARGIN * max(excess, 0) / (finer - 1))


def less_sample_bias(
    by_cells: list[ScoreSums],
    wholes: list[ScoreSums],
    samples: list[ScoreSums],
    sides: Sides,
    n: int,
) -> Iterator[ScoreSums]:
    """Allow also for the bias that shows in the sample, by the rules of the test in memory.

    In several columns the cells stay too coarse to show all that was missed. A bias is a mean over
    the rows, so the share of the sum that it could explain in the sample holds for all of them. If
    both regressions are complex, a bias within the sample's error cannot be ruled out either.
    """
    z = sides[0].z
    if z.is_saturated:
        yield from by_cells
        return
    unseen = UNSEEN * all(side.is_complex for side in sides) * max(1 - np.sqrt(z.n / n), 0)
    lowered = bias_corrected(samples, [True] * len(samples), sides)
    lengths = np.sqrt([[sums.statistic for sums in each] for each in (samples, lowered)])
    errors = np.array([sums.standard_error for sums in samples])
    shown = (lengths[0] - lengths[1]) / errors
    # A bias shows best in location, and the other components may hide as much.
    shares = (np.maximum(shown, shown[0]) + unseen) * errors / np.maximum(lengths[0], 1e-300)
    for sums, whole, share in zip(by_cells, wholes, shares, strict=True):
        yield sums.lowered(np.sqrt(whole.statistic) * min(share, 1))
