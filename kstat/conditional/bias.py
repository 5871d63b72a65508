"""An allowance for the bias from whatever z still predicts in both sides' residuals.

If the regressions missed functions f and g of z, the scores' sum is biased by Σ f(z_i) g(z_i). The
statistic T becomes max(√T - b, 0)². In standard errors of √T, b is a weighted sum of the signs of
`signs.py`, less a slack for chance. Rows that are tied in z, or all but tied, show the bias itself,
and set a floor under b.

No estimate is a bound. The weights were fitted together, to some 21,000 data sets of 24 to 30,000
rows: those of the panels conditional-learned, -quiet, -rough and -varied, and nulls and effects
planted in real tables. They are near the maximum of the mean power, less penalties on each family's
squared level and on p-values below 0.005.
"""

import numpy as np

from kstat.conditional.neighbours import CLOSEST, NeighbourGraph
from kstat.conditional.residuals import Residuals
from kstat.conditional.scores import ScoreSums
from kstat.conditional.signs import (
    LeadingPair,
    Sides,
    along,
    among_neighbours,
    sum_error,
    too_faint_to_learn,
)
from kstat.regression.projection import squares

# The weights of the signs that every component has, and the slack.
NEIGHBOURS, FAINT, SLACK = 5.5, 3.7, 2.9
# Those of location alone. They and misfit count in full once a regression has this complexity.
CROWDED_SCORES, CROWDED_SQUARES, DISAGREEMENT, LEARNT = 0.4, 0.27, 1.7, 10
# Misfit counts far more beyond location, since even unrelated errors are large at the same rows.
MISFIT, MISFIT_BEYOND_LOCATION = 0.6, 2.5
# Uneven noise crowds too, and shows ever more clearly as the rows grow. So that sign has a cap.
MOST_CROWDED = 4.0
# A rough field counts for this much at even odds, so much more for each unit of the log odds, and
# at most this much. Fewer degrees of freedom than FEW_DF reduce it.
ROUGH, ROUGH_SLOPE, MOST_ROUGH, FEW_DF = 3.5, 2.0, 10.0, 30
# A side of levels is mostly noise, and that is largest where its fit is unsure. So roughness and
# crowding then count for only this share.
IF_LEVELS = 0.45
# The other components get at least this share of location's weighted sum, and all of its floor.
INHERITED = 0.5
# From so many columns on, an effect has all the room it needs to hide in.
MANY_COLUMNS = 4
# For an excess D with standard error s among the share t of the rows that are tied, or this least
# share, the floor is min(D, 2·(D - k·s))/t. Among the closest rows it is min(c·D, 4·(D - k·s)).
LEAST_TIED, TIED_SLACK, CLOSEST_FACTOR, CLOSEST_SLACK = 0.5, 2.0, 1.6, 2.6
# A side of levels is a step in z if its neighbours leave less than this share of its residual
# sum of squares. Under regressor="linear" no correction is then made.
STEP_ROUGHNESS = 0.15


def bias_corrected(
    components: list[ScoreSums], wanted: list[bool], sides: Sides
) -> list[ScoreSums]:
    """The components, each of those ``wanted`` with a statistic that bias cannot account for.

    The first is location, in which a bias shows best.
    """
    if not any(wanted) or any(map(_is_discontinuity, sides)):
        return components
    location, columns = components[0], max(side.neighbours.inputs.shape[1] for side in sides)
    room = min((columns - 1) / (MANY_COLUMNS - 1), 1)
    pair, learnt = LeadingPair.of(sides), min(max(side.complexity for side in sides) / LEARNT, 1)
    misfit = learnt and learnt * np.sqrt(sides[0].z.n) * pair.misfit

    def in_errors(sums: ScoreSums) -> tuple[float, float]:
        """The signs' weighted sum and the floor, in standard errors."""
        error = _standard_error(sums, sides)
        near = max(among_neighbours(sums, sides, NeighbourGraph.averaged)[0], 0)
        total = (NEIGHBOURS * near + FAINT * too_faint_to_learn(sums, sides, room)) / error
        if sums is location:
            total += MISFIT * misfit + _in_location(sums, pair, room, learnt)
        else:
            total += MISFIT_BEYOND_LOCATION * misfit
        return total - SLACK, _floor(sums, sides) / error

    weighed, floor = in_errors(location)

    def allowed(sums: ScoreSums) -> ScoreSums:
        own = [weighed] if sums is location else [*in_errors(sums), INHERITED * weighed]
        return sums.lowered(max(*own, floor, 0) * _standard_error(sums, sides))

    return [allowed(each) if wanted[at] else each for at, each in enumerate(components)]


def _standard_error(sums: ScoreSums, sides: Sides) -> float:
    """That of √T, which is larger if rows are dependent."""
    if sides[0].z.groups is None:
        return sums.standard_error
    scores = along(sums)
    return max(sums.standard_error, sum_error(scores - scores.mean(), sides))


def _in_location(location: ScoreSums, pair: LeadingPair, room: float, learnt: float) -> float:
    """The standard errors of bias from the signs that only location has."""
    sides, z, total = pair.sides, pair.sides[0].z, 0.0
    kind = IF_LEVELS if any(side.is_levels for side in sides) else 1
    # A field counts even where nothing shows it, unless the user has said that z acts linearly.
    if room and not z.is_linear and (ratio := pair.roughness()) is not None:
        spare = z.n - max(side.span.df for side in sides)
        rough = min(max(ROUGH + ROUGH_SLOPE * ratio, 0), MOST_ROUGH)
        total += rough * room * kind * min(spare / FEW_DF, 1)
    if learnt:
        scores, sizes = pair.crowding(location)
        crowded = CROWDED_SCORES * scores / _standard_error(location, sides)
        crowded = min(crowded + CROWDED_SQUARES * sizes, MOST_CROWDED)
        total += learnt * (kind * crowded + DISAGREEMENT * pair.disagreement)
    return total


def _floor(sums: ScoreSums, sides: Sides) -> float:
    """The bias among rows that are tied in z, or so close that they share even a rough effect."""
    z, bias = sides[0].z, 0.0
    if z.groups is not None:
        return bias
    if tied := float(np.mean(np.bincount(z.cells)[z.cells] > 1)):
        # Where tied rows are few, they may merely be entered twice.
        excess, error = among_neighbours(sums, sides, NeighbourGraph.from_ties)
        bias = min(excess, 2 * (excess - TIED_SLACK * error)) / max(tied, LEAST_TIED)
    # Of fewer rows than this, most would count as closest.
    if z.m == z.n >= (2 * CLOSEST) ** 2:
        excess, error = among_neighbours(sums, sides, NeighbourGraph.from_closest)
        bias = max(bias, min(CLOSEST_FACTOR * excess, 4 * (excess - CLOSEST_SLACK * error)))
    return bias


def _is_discontinuity(side: Residuals) -> bool:
    """Whether a side is a step in z, to be tested on the user's word that z acts linearly."""
    if not (side.is_levels and side.z.is_linear):
        return False
    values = side.location.values
    roughness = squares(values - side.neighbours.averaged(values)).sum()
    return bool(roughness < STEP_ROUGHNESS * squares(values).sum())
