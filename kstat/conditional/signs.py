"""Signs that both regressions have missed an effect of z, which would pass for dependence.

What sets a missed effect apart from dependence given z is where the residuals' products lie.
Dependence ties a row's x to its own y alone, and does so everywhere. A missed effect also ties it
to the y of rows with a like z, and crowds into the rows where the fits are unsure. `bias.py` weighs
these signs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy import linalg
from scipy.spatial.distance import pdist, squareform

from kstat.arrays import Floats
from kstat.codes import centred, rank_quantiles
from kstat.conditional.features import ResidualFeatures, unfitted_share
from kstat.conditional.neighbours import Average
from kstat.conditional.residuals import Residuals
from kstat.conditional.scores import ScoreSums
from kstat.regression.projection import (
    Projection,
    cbind,
    combine,
    crossprod,
    squares,
    standardised,
    unit_length,
)

# All tuned on the panel conditional-learned and its kin.
# What a fit misses for each unit of its complexity, in variances of the noise; and if its functions
# were chosen on a sample, so that the other rows had no say in them.
MISSED, MISSED_IF_SAMPLED = 0.05, 0.2
# Each of so many functions stands for others too faint to detect, whose sum of squares is this many
# times the share of the fit that chance would explain.
FAINT_FUNCTIONS, UNDETECTED = 25, 5.0
# High enough that the bound on `disagreement` seldom binds where the effect is shared.
SHOWN = 3.0
# A rough field's share h of the variance, and the decay of its correlation over a mean distance.
ROUGH_SHARE, ROUGH_DECAY = 0.6, 2.0
# Its kernel is held in memory. On more rows than this the learners and the neighbours see it.
MOST_ROUGH_ROWS, LEAST_SPARE = 500, 8

Sides = tuple[Residuals, Residuals]
Reading = Callable[[ResidualFeatures], Floats]


def along(
    sums: ScoreSums,
    side: int = 0,
    own: Reading = lambda f: f.values,
    other: Reading = lambda f: f.values,
) -> Floats:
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


def sum_error(terms: Floats, sides: Sides) -> float:
    """The standard error of a sum of terms of mean 0, which may be dependent within groups."""
    groups = sides[0].z.groups
    return float(np.linalg.norm(terms if groups is None else np.bincount(groups, terms)))


def among_neighbours(sums: ScoreSums, sides: Sides, average: Average) -> tuple[float, float]:
    """√T with each side replaced in turn by an average over other rows; and its standard error.

    What dependence alone would give is taken off, so that the mean is 0 if nothing was missed. This
    is akin to the second-order term of Robins, Li, Tchetgen and van der Vaart (2008).
    """
    z, weigh = sides[0].z, sides[0].span.weigh
    averaged: Sequence[int] = (0, 1)
    if z.m < z.n and not any(side.is_complex for side in sides):
        # On many rows one turn is enough. The tails' weight picks a side without naming it.
        averaged = [int(np.argmax([squares(side.location.values**2).sum() for side in sides]))]

    def turn(at: int) -> Floats:
        return along(sums, at, lambda f: average(sides[at].neighbours, weigh(f.values)))

    turns = [turn(at) for at in averaged]
    offset = min(sides[at].neighbours.offset(average) for at in averaged)
    own = (
        np.sqrt(sums.statistic)
        if z.weights is None
        else along(sums, 0, lambda f: weigh(f.values)).sum()
    )
    error = np.sqrt(np.mean([sum_error(rows, sides) ** 2 for rows in turns]))
    return float(np.sum(turns) / len(turns) - offset * own), float(error)


def too_faint_to_learn(sums: ScoreSums, sides: Sides, room: float) -> float:
    """√T's bias if each side has missed the same share of what the better informed one learnt.

    With C its complexity and L the sum of squares that it learnt, chance would explain t = C/L of
    the fit. The share is MISSED·t, as if the squared bias were proportional to the variance, plus
    UNDETECTED·t·min(C, FAINT_FUNCTIONS)/L where there is ``room``.
    """
    z, most, found = sides[0].z, max(side.learnt for side in sides), [0.0]
    for at, side in enumerate(sides):
        if side.learnt > (1 - 1e-6) * most:
            learnt = side.learnt * z.m / z.n
            chance = min(side.complexity / learnt, 1)
            faint = UNDETECTED * room * min(side.complexity, FAINT_FUNCTIONS) / learnt
            share = min(chance * ((MISSED if z.m == z.n else MISSED_IF_SAMPLED) + faint), 1)
            whole = along(sums, at, lambda f: f.learnt, lambda f: f.values + f.learnt).sum()
            found.append(share * float(whole))
    return max(found)


@dataclass(frozen=True, eq=False)
class LeadingPair:
    """The sides, and the combination of each one's columns that covaries most with the other's.

    The two combinations covary positively, so a shared effect is twice as large in their sum.
    """

    sides: Sides
    axes: tuple[Floats, Floats]

    @classmethod
    def of(cls, sides: Sides) -> "LeadingPair":
        """From the leading singular vectors of the location features' covariance."""
        y, x = sides
        cross = crossprod(y.span.weigh(y.location.values), x.location.values)
        left, _, right = np.linalg.svd(cross, full_matrices=False)
        return cls(sides, (left[:, 0], right[0]))

    def _combined(self, part: Callable[[Residuals], Floats]) -> Floats:
        return cbind(part(side) @ axis for side, axis in zip(self.sides, self.axes, strict=True))

    @cached_property
    def disagreement(self) -> float:
        """The root mean square of what one regression learnt and the other's functions lack.

        As in capture and recapture, the more each finds alone, the more both are likely to miss.
        But an effect on one side only, however strong, biases nothing. So a find counts for at
        most SHOWN times what the other's residual has of it, plus the fit's own noise √(df/n).
        """
        learnt = self._combined(lambda side: side.location.learnt)
        left, sizes = self._combined(lambda side: side.location.values), []
        for at, other in enumerate(side.span for side in self.sides[::-1]):
            alone = other.residuals(learnt[:, at])
            size = np.sqrt(np.mean(other.weigh(alone) * alone))
            shown = abs(np.mean(other.weigh(alone) * left[:, 1 - at])) / (size + 1e-300)
            sizes.append(min(size, SHOWN * shown + np.sqrt(self.sides[at].span.df / other.n)))
        return float(np.sqrt(np.mean(np.square(sizes))))

    @property
    def misfit(self) -> float:
        """The squared `disagreement`, times R⁴ for the lesser share R² that a side's learners took.

        Where z leaves little noise, the residuals are mostly the regressions' own errors. Those are
        too ragged for neighbours to share, and their bias does not shrink as a share of the sum.
        """
        learnt = min(side.learnt for side in self.sides)
        return (self.disagreement * learnt / (learnt + self.sides[0].z.n)) ** 2

    def roughness(self) -> float | None:
        """The `rough_field_ratio` of the residuals' sum; None where it is not to be had."""
        z, graphs = self.sides[0].z, [side.neighbours for side in self.sides]
        if z.n > MOST_ROUGH_ROWS or z.groups is not None or z.is_wide:
            return None
        smaller, larger = sorted((graph.span for graph in graphs), key=lambda span: span.df)
        span = larger.extended(smaller.basis)
        total = unit_length(span.residuals(self._combined(lambda s: s.unweighted))).sum(axis=1)
        return rough_field_ratio(cbind(graph.places for graph in graphs), span, total)

    def crowding(self, location: ScoreSums) -> tuple[float, float]:
        """The trend in the rows' `_doubt` of their scores, and of the square of the residuals' sum.

        The first is in the units of √T and the second is a z score. The second shows a missed jump
        best, but it also shows noise that grows where the fits are steep.
        """
        span = self.sides[0].span
        doubt = centred(self._doubt, mass=span.weights)
        doubt /= np.sqrt(span.mean_squares(doubt) + 1e-300)
        left = self._combined(lambda side: side.unweighted) * unfitted_share(self._leverage) ** -0.5
        terms = span.weigh(doubt * centred(left.sum(axis=1) ** 2, mass=span.weights))
        return float(doubt @ along(location)), terms.sum() / (sum_error(terms, self.sides) + 1e-300)

    @cached_property
    def _leverage(self) -> Floats:
        return cbind(side.span.leverage for side in self.sides)

    @cached_property
    def _doubt(self) -> Floats:
        """High beside a jump: where fits are steep, neighbours vary, and few rows' fits fall."""
        graphs, z = [side.neighbours for side in self.sides], self.sides[0].z
        left = self._combined(lambda side: side.unweighted)
        fits = self._combined(lambda side: side.predicted)
        curved = z.span.residuals(fits.sum(axis=1, keepdims=True)) + left.sum(axis=1, keepdims=True)
        varied = sum(g.averaged(curved**2) - g.averaged(curved) ** 2 for g in graphs)
        steep = sum(side.neighbours.rises(side.predicted) for side in self.sides)
        # A row's own noise must have no say, so its fit is the one made without it.
        unaided = (fits - left * self._leverage / unfitted_share(self._leverage)).sum(axis=1)
        signs = (np.ravel(varied), np.ravel(steep), _rarity(unaided))
        return _squared_ranks(np.sum([_squared_ranks(sign) for sign in signs], axis=0))


def _squared_ranks(values: Floats) -> Floats:
    return rank_quantiles(values.round(9)) ** 2


def _rarity(values: Floats) -> Floats:
    """The normal density at each value over their own: high between the plateaus of a step."""
    scores, n = standardised(values), len(values)
    reach, ordered, places = max(n**0.6 / 2, 2), np.sort(scores), rank_quantiles(scores.round(9))
    grid = (np.arange(n) + 0.5) / n
    above, below = (np.interp(places + side * reach / n, grid, ordered) for side in (1, -1))
    return np.asarray((above - below) * np.exp(-(scores**2) / 2))


def rough_field_ratio(places: Floats, span: Projection, residual: Floats) -> float | None:
    """The log likelihood ratio that a residual u holds a rough field, and not noise alone.

    The field has the Laplace kernel K, whose paths are rough enough to stand for jumps. With M the
    residual projection, ν its rank and A = MKM scaled to trace ν, u has covariance
    Σ = hA + (1 - h)I up to a factor. For u of unit length the restricted log likelihood ratio is
    -½·log det Σ - ν/2·log uᵀΣ⁻¹u, on the range of M. None if the span leaves too little.
    """
    spare, distances = span.n - span.df, squareform(pdist(places))
    kernel = np.exp(distances * (-ROUGH_DECAY / (distances.mean() + 1e-300)))
    covariance = span.residuals(span.residuals(kernel).T)
    if spare < LEAST_SPARE or covariance.trace() < 1e-9 * span.n or not residual.any():
        return None
    covariance *= ROUGH_SHARE * spare / covariance.trace()
    covariance[np.diag_indices(span.n)] += 1 - ROUGH_SHARE
    factor = linalg.cholesky(covariance, lower=True)
    determinant = 2 * np.log(factor.diagonal()).sum() - span.df * np.log(1 - ROUGH_SHARE)
    whitened = linalg.solve_triangular(factor, unit_length(residual), lower=True)
    return float(-determinant / 2 - spare / 2 * np.log(whitened @ whitened))
