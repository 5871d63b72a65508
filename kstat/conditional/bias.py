"""An allowance for the bias from whatever z still predicts in both sides' residuals.

If the regressions missed functions f and g of z, the scores' sum is biased by Σ f(z_i) g(z_i). The
statistic T becomes max(√T - b, 0)², for an estimate b of that bias along the observed sum. What
sets a missed effect apart from dependence given z is where its products lie, and b has three parts.

Where the learners saw the effect, they have missed a share that follows from their complexity.
That share is small for a smooth effect and large for one with jumps. A jump is never placed
exactly, so it shows as products that crowd into the rows where the fits are steep.

What the learners did not see ties a row's x to the y of other rows with a like z, whereas
dependence ties it to its own y alone. A sum D of such products has mean 0 if nothing was missed.
With s its standard error, this part is c·(D - k·s). D shows only some of the bias, which the factor
c (an EXTRAPOLATION) scales up; k (a SLACK) discounts chance.

On few rows D is too noisy. There the likelihood that the residuals' sum is a rough function of z
says more, and adds up to a few standard errors.

No estimate is a bound. Every constant here was tuned on the panels conditional-learned and its kin,
against the power on conditional-power and on few rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from kstat.arrays import Floats
from kstat.codes import centred, rank_quantiles
from kstat.conditional.features import ResidualFeatures, unfitted_share
from kstat.conditional.fields import RandomField, rough_field_evidence
from kstat.conditional.neighbours import CLOSEST, Average, NeighbourGraph
from kstat.conditional.residuals import Residuals
from kstat.conditional.scores import ScoreSums
from kstat.regression.projection import cbind, combine, crossprod, squares

# What a fit misses for each unit of its complexity, in variances of the noise; and if its functions
# were chosen on a sample, so that the other rows had no say in them.
MISSED, MISSED_IF_SAMPLED = 0.05, 0.2
# Each of so many functions stands for others too faint to detect, whose sum of squares is this many
# times the share of the fit that chance would explain.
FAINT_FUNCTIONS, UNDETECTED = 25, 5.0
# A fit misses this much more for each standard error by which the products crowd into steep rows,
# beyond so many. Each adds at most so many standard errors of bias.
MISSED_AT_JUMPS, JUMP_SLACK, MOST_AT_JUMPS = 0.5, 0.4, 2.0
# Up to so many rows a jump may well not show, so the evidence is raised by so many errors.
FEW_ROWS, PRESUMED_JUMPS = 300, 1.2
# From so many columns on, an effect has all the room it needs to hide in.
MANY_COLUMNS = 4
# D from nearest neighbours in z and D from a random field: their c, and their common k.
EXTRAPOLATION, FIELD_EXTRAPOLATION, SLACK = 4.0, 4.0, 1.2
# The k of any one D that stands alone, unless both regressions are complex.
SLACK_IF_SIMPLE = 2.0
# With fewer degrees of freedom, no rows are near in many columns, and k grows in proportion.
FEW_DF = 35
# The standard errors of bias for each unit of evidence of a rough field, and the most. On more
# rows than this the learners and the neighbours see such a field.
BIAS_IF_ROUGH, MOST_IF_ROUGH, MOST_ROUGH_ROWS = 2.0, 2.5, 500
# An effect that plainly survived the learners is rough. That multiplies c by at most this.
MOST_ROUGHNESS = 3
# D from rows tied in z: b = min(D, c·(D - k·s))/t, for the share t of tied rows or this least one.
TIED_EXTRAPOLATION, LEAST_TIED = 2, 0.5
# D from the very closest pairs: b = c·D if D > k·s, and else 0.
CLOSEST_EXTRAPOLATION, CLOSEST_SLACK = 1.6, 2.6
# A field that no learner noticed cannot account for a sum of so many standard errors.
BEYOND_A_FIELD = 7
# The field's kernel is held in memory. More rows than this leave the field to the neighbours.
MOST_FIELD_ROWS = 3000
# A side of levels is a step in z if its neighbours leave less than this share of its residual
# sum of squares. Under regressor="linear" no correction is then made.
STEP_ROUGHNESS = 0.15

Sides = tuple[Residuals, Residuals]
Reading = Callable[[ResidualFeatures], Floats]


def bias_corrected(
    components: list[ScoreSums], wanted: list[bool], sides: Sides
) -> list[ScoreSums]:
    """The components, each of those ``wanted`` with a statistic that bias cannot account for.

    The first is location. A bias that is plain in it is allowed for in the others as well, where
    neighbours show less of it.
    """
    if not any(wanted) or any(map(_is_discontinuity, sides)):
        return components
    location, pair = components[0], _LeadingPair.of(sides)
    presumed = PRESUMED_JUMPS * min(FEW_ROWS / sides[0].z.n, 1)
    jumps = max(pair.evidence_of_jumps() + presumed - JUMP_SLACK, 0)
    room = min((max(side.neighbours.inputs.shape[1] for side in sides) - 1) / (MANY_COLUMNS - 1), 1)
    spare = max(min(side.z.n - side.z.span.df for side in sides), 1)
    slack = SLACK * (1 + room * max(FEW_DF / spare - 1, 0))
    rough = room and room * np.clip(BIAS_IF_ROUGH * pair.evidence_of_roughness(), 0, MOST_IF_ROUGH)

    def estimates(sums: ScoreSums) -> tuple[float, float]:
        """The bias that is to be expected of such fits, and that for which there is evidence."""
        expected, at_jumps = _missed_by_learners(sums, sides, room)
        at_jumps = min(at_jumps, MOST_AT_JUMPS * sums.standard_error)
        field = _in_a_field(sums, sides) if sums is location else None
        seen = jumps * at_jumps + _among_neighbours(sums, sides, slack, field)
        return expected, seen + rough * sums.standard_error * (sums is location)

    in_location = estimates(location)
    plain = max(in_location[1] / location.standard_error - 1, 0)

    def allowed(sums: ScoreSums) -> ScoreSums:
        expected, seen = in_location if sums is location else estimates(sums)
        return sums.lowered(expected + max(seen, plain * sums.standard_error))

    return [allowed(each) if wanted[at] else each for at, each in enumerate(components)]


@dataclass(frozen=True, eq=False)
class _LeadingPair:
    """The sides, and the combination of each one's columns that covaries most with the other's."""

    sides: Sides
    axes: tuple[Floats, Floats]

    @classmethod
    def of(cls, sides: Sides) -> "_LeadingPair":
        y, x = sides
        cross = crossprod(y.span.weigh(y.location.values), x.location.values)
        left, _, right = np.linalg.svd(cross, full_matrices=False)
        return cls(sides, (left[:, 0], right[0]))

    def evidence_of_roughness(self) -> float:
        """How much better a rough field in z explains the residuals' sum than noise does."""
        z = self.sides[0].z
        if z.n > MOST_ROUGH_ROWS or z.groups is not None or z.is_wide:
            return 0.0
        smaller, larger = sorted((side.neighbours.span for side in self.sides), key=lambda s: s.df)
        pair = cbind(s.unweighted @ axis for s, axis in zip(self.sides, self.axes, strict=True))
        return rough_field_evidence(z, larger.extended(smaller.basis), pair)

    def evidence_of_jumps(self) -> float:
        """By how many standard errors the residuals agree better where the fits are steeper.

        The square of the residuals' sum shows that best, but it also grows with the noise. So
        their products must bear it out, beyond what one correlation for all rows would give.
        """
        if not any(side.learnt for side in self.sides):
            return 0.0
        z, span = self.sides[0].z, self.sides[0].span
        y, x = (
            side.unweighted @ axis / np.sqrt(unfitted_share(side.span.leverage))
            for side, axis in zip(self.sides, self.axes, strict=True)
        )
        rises = sum(side.neighbours.rises(side.predicted) for side in self.sides)
        steepness = centred(rank_quantiles(np.round(rises, 9)) ** 2, mass=span.weights)

        def trend(values: Floats) -> float:
            terms = span.weigh(steepness * centred(values, mass=span.weights))
            sums = terms if z.groups is None else np.bincount(z.groups, terms)
            return float(sums.sum() / np.sqrt(sums @ sums + 1e-300))

        products, sizes = y * x, y * y + x * x
        beyond = products - sizes * span.weigh(products).sum() / span.weigh(sizes).sum()
        return min(trend((y + x) ** 2), trend(beyond) + 1)


def _is_discontinuity(side: Residuals) -> bool:
    """Whether a side is a step in z, to be tested on the user's word that z acts linearly."""
    if side.spread.width or not side.z.is_linear:
        return False
    values = side.location.values
    roughness = squares(values - side.neighbours.averaged(values)).sum()
    return bool(roughness < STEP_ROUGHNESS * squares(values).sum())


def _missed_by_learners(sums: ScoreSums, sides: Sides, room: float) -> tuple[float, float]:
    """The bias if each side has missed the same share of what the better informed one learnt.

    With C its complexity and L the sum of squares that it learnt, chance would explain t = C/L of
    the fit. The share is MISSED·t, as if the squared bias were proportional to the variance, plus
    UNDETECTED·t·min(C, FAINT_FUNCTIONS)/L where there is ``room``. The second value is the further
    bias for each unit of evidence of jumps.
    """
    z, most, found = sides[0].z, max(side.learnt for side in sides), [(0.0, 0.0)]
    for at, side in enumerate(sides):
        if side.learnt > (1 - 1e-6) * most:
            learnt = side.learnt * z.m / z.n
            chance = min(side.complexity / learnt, 1)
            faint = UNDETECTED * room * min(side.complexity, FAINT_FUNCTIONS) / learnt
            share = min(chance * ((MISSED if z.m == z.n else MISSED_IF_SAMPLED) + faint), 1)
            whole = float(_along(sums, at, lambda f: f.learnt, lambda f: f.values + f.learnt).sum())
            found.append((share * whole, MISSED_AT_JUMPS * chance * whole))
    return max(found)


def _among_neighbours(
    sums: ScoreSums, sides: Sides, slack: float, field: tuple[float, float] | None
) -> float:
    """The bias that shows when one side's residuals are replaced by those of rows with a like z.

    This is akin to the second-order term of Robins, Li, Tchetgen and van der Vaart (2008). The
    ``field`` gives a second D and its error; without it the neighbours count twice.
    """
    z, near = sides[0].z, EXTRAPOLATION * np.array(_excess(sums, sides, NeighbourGraph.averaged))
    excess, error = near + (near if field is None else FIELD_EXTRAPOLATION * np.array(field))
    alone = SLACK if all(side.is_complex for side in sides) else SLACK_IF_SIMPLE
    roughness = 1 if z.is_linear else np.clip(excess / (error + 1e-300) - 1, 1, MOST_ROUGHNESS)
    bias = max(float(roughness * (excess - (slack if field else alone) * error)), 0)
    if z.groups is None and (tied := np.mean(np.bincount(z.cells)[z.cells] > 1)):
        # Tied rows share all of the bias. Where they are few, they may merely be entered twice.
        excess, error = _excess(sums, sides, NeighbourGraph.from_ties)
        in_ties = min(excess, TIED_EXTRAPOLATION * (excess - alone * error))
        bias = max(bias, in_ties / max(float(tied), LEAST_TIED))
    if z.groups is None and z.m == z.n >= (2 * CLOSEST) ** 2:
        # An effect too rough for neighbours to share still shows in the very closest rows. Of
        # fewer rows than this, most would count as closest.
        excess, error = _excess(sums, sides, NeighbourGraph.from_closest)
        bias = max(bias, CLOSEST_EXTRAPOLATION * excess * (excess > CLOSEST_SLACK * error))
    return bias


def _excess(sums: ScoreSums, sides: Sides, average: Average) -> tuple[float, float]:
    """The sum with each side averaged in turn, beyond what dependence gives; and its error."""
    z, weigh = sides[0].z, sides[0].span.weigh
    averaged: Sequence[int] = (0, 1)
    if z.m < z.n and not any(side.is_complex for side in sides):
        # On many rows one turn is enough. The tails' weight picks a side without naming it.
        averaged = [int(np.argmax([squares(side.location.values**2).sum() for side in sides]))]

    def turn(at: int) -> Floats:
        rows = _along(sums, at, lambda f: average(sides[at].neighbours, weigh(f.values)))
        return np.asarray(rows if z.groups is None else np.bincount(z.groups, rows), dtype=float)

    mean, error = _mean_and_error([turn(at) for at in averaged])
    offset = min(sides[at].neighbours.offset(average) for at in averaged)
    own = (
        np.sqrt(sums.statistic)
        if z.weights is None
        else _along(sums, 0, lambda f: weigh(f.values)).sum()
    )
    return float(mean - offset * own), error


def _in_a_field(sums: ScoreSums, sides: Sides) -> tuple[float, float] | None:
    """The bias that a shared random field accounts for, and its standard error."""
    (y, x), z, is_linear = sides, sides[0].z, not any(side.learnt for side in sides)
    is_beyond = is_linear and sums.statistic > (BEYOND_A_FIELD * sums.standard_error) ** 2
    if z.n > MOST_FIELD_ROWS or z.groups is not None or (is_beyond and not z.is_wide):
        return None
    spans = y.neighbours.span, x.neighbours.span
    field = RandomField.of(z, spans, [y.neighbours.noise, x.neighbours.noise])

    def turn(at: int) -> Floats:
        return _along(sums, at, lambda f: field.shared(at, y.span.weigh(f.values)))

    return _mean_and_error([turn(0), turn(1)])


def _mean_and_error(turns: list[Floats]) -> tuple[float, float]:
    """The mean of some sums of independent terms, and the standard error of one."""
    return float(np.sum(turns) / len(turns)), float(np.sqrt(np.square(turns).sum() / len(turns)))


def _along(sums: ScoreSums, side: int, own: Reading, other: Reading = lambda f: f.values) -> Floats:
    """Each row's scores along the observed sum, over √n, with the sides' features read so."""
    n, (read_y, read_x) = len(sums.component.inflation), (other, own) if side else (own, other)
    direction, rows = sums.total / np.sqrt(n * (sums.total @ sums.total) + 1e-300), np.zeros(n)
    for term in sums.component.terms:
        part, direction = np.split(direction, [prod(term.shape)])
        y, w = read_y(term.y), term.weights
        for x, each in zip(read_x(term.x).T, part.reshape(term.shape).swapaxes(0, 1), strict=True):
            mixed = combine(y, each)
            rows += x * (mixed[:, 0] if w is None else np.einsum("ik,ik->i", mixed, w))
    return rows if sums.component.mass is None else rows * sums.component.mass
