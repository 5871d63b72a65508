"""One regression of a side's columns on z, and the features of its residuals.

For a residual r with a robust standard deviation s, the feature of location is tanh(r/3s), and that
of spread exp(-r²/4s²). Both are bounded, and are themselves regressed on z.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Booleans, Floats
from kstat.codes import are_levels, centred
from kstat.conditional.neighbours import as_places, nearest_others
from kstat.regression.bases import loadings
from kstat.regression.projection import Projection, cbind, combine, crossprod, squares, standardised
from kstat.regression.residualiser import Residualiser, regress, residualiser_for
from kstat.regression.selection import TrainingData

# Derived: what rounding leaves of a column that z determines, as a share of its variance.
NOTHING_LEFT = 1e-22
# Derived: √(π/2), a normal standard deviation over the mean absolute deviation.
SD_A_DEVIATION = 1.25
# The rest are set by judgement; the panels conditional and conditional-varied check them.
# Residuals with a greater kurtosis than this have long tails.
LIGHT_TAILS = 5.0
# Below this share of the variance a residual may be the regression's error, and not noise.
NEXT_TO_NOTHING = 1e-3
# It is taken for error if neighbours' signs agree with a κ above this, and above so many times
# its standard error 1/√n.
LEAST_KAPPA, KAPPA_ERRORS = 0.4, 4
# The learners' own precision, as a share of what the linear span leaves.
LEARNT_TO = 1e-8
# The least share that z must leave of a function of detail, and the cap on a row's leverage.
LEAST_DETAIL, MOST_LEVERAGE = 0.15, 0.9


@dataclass(frozen=True, eq=False)
class ResidualFeatures:
    """Functions of one side, less their regression on z. ``predict`` gives their ``variances``.

    ``learnt`` is what the learners removed from each, beyond the linear span.
    """

    values: Floats
    learnt: Floats
    predict: Callable[[], Floats]

    @classmethod
    def of(
        cls, residuals: Floats, span: Projection, learnt: Floats | float = 0.0
    ) -> "ResidualFeatures":
        """From what the span left of some functions."""
        learnt = np.broadcast_to(learnt, residuals.shape)
        return cls(residuals, learnt, lambda: span.fitted(residuals**2))

    @classmethod
    def none(cls, n: int) -> "ResidualFeatures":
        """No function at all."""
        nothing = np.empty((n, 0))
        return cls(nothing, nothing, nothing.copy)

    @classmethod
    def joined(cls, parts: list["ResidualFeatures"]) -> "ResidualFeatures":
        """All the parts' functions together."""
        if len(parts) == 1:
            return parts[0]
        values, learnt = cbind(p.values for p in parts), cbind(p.learnt for p in parts)
        return cls(values, learnt, lambda: cbind(p.variances for p in parts))

    @property
    def width(self) -> int:
        """The number of functions."""
        return int(self.values.shape[1])

    @cached_property
    def variances(self) -> Floats:
        """Each function's variance at each observation's z."""
        return self.predict()

    def times(self, weights: Floats) -> "ResidualFeatures":
        """The functions, weighted by a function of z."""
        w = weights[:, None]
        return ResidualFeatures(self.values * w, self.learnt * w, lambda: self.variances * w**2)

    def off(self, span: Projection) -> "ResidualFeatures":
        """What a larger span leaves of the functions."""
        return ResidualFeatures.of(span.residuals(self.values), span, self.learnt)

    def at_most(self, count: int) -> "ResidualFeatures":
        """The functions, or their leading principal components if they are more than this."""
        return self if self.width <= count else self._mixed(loadings(self.values, count))

    def whitened(self, ridge: float) -> "ResidualFeatures":
        """The principal components, each over the root of its variance plus the ridge."""
        axes = loadings(self.values, self.width)
        return self._mixed(axes / np.sqrt(combine(self.values, axes).var(axis=0) + ridge))

    def _mixed(self, axes: Floats) -> "ResidualFeatures":
        mixed, learnt = combine(self.values, axes), combine(self.learnt, axes)
        # Each takes its shape along z from the functions in it, and its size from itself.
        parts = axes**2 * (mixed.var(axis=0) / (self.values.var(axis=0) @ axes**2))
        return ResidualFeatures(mixed, learnt, lambda: combine(self.variances, parts))


@dataclass(frozen=True, eq=False)
class ColumnFit:
    """What one regression gave for some columns. See `Residuals` for the fields."""

    location: ResidualFeatures
    spread: ResidualFeatures
    detail: ResidualFeatures
    fitted: Floats
    unexplained: Floats
    residualiser: Residualiser
    complexity: float


def location_feature(residuals: Floats, unit: Floats | float = 1.0) -> Floats:
    """tanh(r/3s), with s the ``unit``."""
    return np.asarray(np.tanh(residuals / (3 * unit)))


def spread_feature(residuals: Floats, unit: Floats | float = 1.0) -> Floats:
    """exp(-r²/4s²), with s the ``unit``."""
    return np.asarray(np.exp(np.maximum(-((residuals / unit) ** 2) / 4, -50)))


def unfitted_share(leverage: Floats) -> Floats:
    """1 - h, for a capped leverage h: the share of a row's variance that its residual keeps."""
    return np.asarray(1 - np.minimum(leverage, MOST_LEVERAGE))


def fit_bounded(targets: Floats, data: TrainingData) -> ColumnFit:
    """Remove the mean from bounded functions, which need no more."""
    residualiser = regress(targets, data)
    left = residualiser.span.residuals(targets)
    unexplained = _unexplained(targets, left, residualiser.span)
    kept = ~_is_determined(targets, left, unexplained, data)
    targets, left = targets[:, kept], left[:, kept]
    unit = np.sqrt(residualiser.span.mean_squares(left)).max(initial=1e-300)
    learnt = _learnt_part(targets, left, residualiser) / unit
    location = ResidualFeatures.of(left / unit, residualiser.span, learnt)
    none, fitted = ResidualFeatures.none(data.z.n), (targets - left) / unit
    return ColumnFit(
        location, none, none, fitted, unexplained * kept, residualiser, residualiser.complexity
    )


def fit_numbers(columns: Floats, ranks: Floats, data: TrainingData, detail: Floats) -> ColumnFit:
    """Remove the mean, then regress bounded functions of what is left, and ``detail``, again."""
    if not _has_three_values(columns, data).any():
        # A column of two values has nothing to it but its mean.
        return fit_bounded(columns, data)
    residualiser, targets = _fit_means(columns, ranks, data)
    span = residualiser.span
    left = span.residuals(targets)
    unexplained = _unexplained(targets, left, span)
    kept = ~_is_determined(targets, left, unexplained, data)
    targets, left = targets[:, kept], left[:, kept]
    # Unless the residuals are studentised, both sides' are small at the same rows.
    studentised = left / np.sqrt(unfitted_share(span.leverage))[:, None]
    unit = SD_A_DEVIATION * span.weigh(np.abs(studentised)).mean(axis=0)
    even = spread_feature(studentised, unit)[:, _has_three_values(ranks[:, kept], data)]
    bounded = cbind([location_feature(left, unit), even, detail if kept.any() else detail[:, :0]])
    ends = np.cumsum([len(unit), even.shape[1]])
    learnt = _learnt_part(targets, left, residualiser) / unit
    residualiser.learn(bounded[:, : ends[1]])
    complexity = residualiser.complexity
    residualiser.follow(bounded[:, ends[1] :])
    span = residualiser.span
    location, spread, detail = np.hsplit(span.residuals(bounded, out=bounded), ends)
    location = location / np.sqrt(span.mean_squares(location) + 1e-300)
    sizes = np.sqrt(span.mean_squares(spread))
    even, spread, sizes = (each[..., sizes > 1e-6] for each in (even, spread, sizes))
    fitted = cbind([(targets - left) / unit, (even - spread) / sizes])
    learnt_spread = _learnt_part(even, spread, residualiser) / sizes * (complexity > 0)
    spread = _apart_from(spread / sizes, location)
    return ColumnFit(
        ResidualFeatures.of(location, span, learnt),
        ResidualFeatures.of(spread, span, learnt_spread),
        detail_features(_apart_from(detail, cbind([location, spread])), span),
        fitted,
        unexplained * kept,
        residualiser,
        complexity,
    )


def detail_features(left: Floats, span: Projection) -> ResidualFeatures:
    """The features of what the span left of the detail functions."""
    sizes = span.mean_squares(left)
    # Of a function that z all but fixes, much of what is left is the regression's own error.
    left = left[:, sizes > LEAST_DETAIL]
    left /= np.sqrt(sizes.max(initial=LEAST_DETAIL))
    return ResidualFeatures.of(left, span)


def _unexplained(targets: Floats, left: Floats, span: Projection) -> Floats:
    """The share of each centred target's variance that is left."""
    if span.weights is not None:
        targets = centred(targets, mass=span.weights)
    return span.mean_squares(left) / (span.mean_squares(targets) + 1e-300)


def _has_three_values(columns: Floats, data: TrainingData) -> Booleans:
    return np.array([not are_levels(column[data.sample], 2) for column in columns.T], dtype=bool)


def _learnt_part(targets: Floats, left: Floats, residualiser: Residualiser) -> Floats | float:
    """What was removed from the targets beyond the linear span."""
    linear = residualiser.data.z.weighted_span
    return linear.residuals(targets) - left if residualiser.complexity else 0.0


def _fit_means(columns: Floats, ranks: Floats, data: TrainingData) -> tuple[Residualiser, Floats]:
    """Regress each column as it is if that leaves light tails, and as normal scores if not."""
    plain = data.z.is_linear | has_light_tails(data.sample_span.residuals(columns[data.sample]))
    if plain.all():
        return regress(columns, data), columns
    # The long tails may be z's effect, which a larger span removes.
    sketch = residualiser_for(columns, data)
    sketch.sketch(columns[:, ~plain])
    left = sketch.sample_residuals(columns)
    plain |= has_light_tails(left) | (squares(left) < NEXT_TO_NOTHING * data.z.m)
    targets = columns.copy("F")
    targets[:, ~plain] = standardised(ndtri(ranks[:, ~plain]))
    residualiser = regress(targets, data)
    left = residualiser.sample_residuals(columns)
    closer = squares(left) < squares(residualiser.sample_residuals(targets))
    back = ~plain & closer & has_light_tails(left)
    if back.any():
        targets[:, back] = columns[:, back]
        residualiser.learn(targets)
    return residualiser, targets


def has_light_tails(left: Floats) -> Booleans:
    """Whether each column of residuals has a modest kurtosis, or is nothing but rounding error."""
    power, n = squares(left), len(left)
    return np.asarray((n * squares(left**2) < LIGHT_TAILS * power**2) | (power < NOTHING_LEFT * n))


def _is_determined(
    targets: Floats, left: Floats, unexplained: Floats, data: TrainingData
) -> Booleans:
    """Whether nothing is left, or next to nothing and that a smooth function of z, not noise."""
    linear = squares(data.z.span.residuals(targets)) if (unexplained < LEARNT_TO).any() else 0
    determined = (unexplained < NOTHING_LEFT) | (squares(left) < LEARNT_TO * linear)
    doubtful = ~determined & (unexplained < NEXT_TO_NOTHING)
    if doubtful.any() and data.table.columns.size:
        rows, strata = data.shuffled, data.z.strata
        signs, columns = np.sign(left[rows]), data.table.columns[rows]
        places = as_places(columns, None if strata is None else strata[rows])
        pairs = [(slice(None), nearest_others(places))]
        pairs += [(order[1:], order[:-1]) for order in np.argsort(columns.T, kind="stable")]
        alike = np.max([(signs[a] == signs[b]).mean(axis=0) for a, b in pairs], axis=0)
        chance = (1 + signs.mean(axis=0) ** 2) / 2
        # Cohen's κ for the signs of neighbouring rows.
        least = max(LEAST_KAPPA, KAPPA_ERRORS / np.sqrt(len(rows)))
        determined |= doubtful & (alike - chance > (1 - chance) * least)
    return np.asarray(determined)


def _apart_from(functions: Floats, others: Floats) -> Floats:
    """The functions less their regression on the others."""
    slopes = np.linalg.lstsq(crossprod(others), crossprod(others, functions), rcond=1e-9)[0]
    fit = combine(others, slopes)
    return np.subtract(functions, fit, out=fit)
