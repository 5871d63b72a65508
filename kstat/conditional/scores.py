"""The scores of the kernel GCM, and the null law of their sums.

A row's scores s_i are the products r_f,i·r_g,i·w(z_i) of y's and x's residual features, with
weights w. Each has mean 0 if y and x are independent given z. They come in components, so that a
simple effect need not pay for the search for intricate ones. A component's statistic is
T = ‖Σ s_i‖²/n, whose limit law is Σ λ_k χ²_1 for the eigenvalues λ of the scores' covariance.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.conditional.features import ResidualFeatures, unfitted_share
from kstat.conditional.residuals import FULL_RANK_ROWS, KERNEL_RANK, RANK, Residuals
from kstat.kernels.points import Rows
from kstat.nulls.spectral import Eigenvalues, WeightedChiSquare, gamma_law
from kstat.regression.bases import products
from kstat.regression.projection import Projection, cbind, crossprod, row_squares
from kstat.runtime import parallel_map, spans

CHUNK_VALUES = 2**19
# The components' shares of the level. That of location falls between these numbers of rows, since
# on few rows only a shift can be found. Set by judgement; conditional-power checks them.
SHARES = {"spread": 0.25, "varying with z": 0.18, "detail": 0.14}
FEW_ROWS, LOCATION_SHARES = (25, 50, 200), (0.97, 0.9, 0.43)
# Set by judgement too, down to MOST_KURTOSIS; conditional-varied checks them.
# Beyond the first component a side keeps so many principal components of location, and of spread.
# Each is halved where it is multiplied by functions of z or of detail.
LOCATION_RANK, SPREAD_RANK = 8, 4
# Both sides are projected off their joint span only if it takes at most this share of the rows.
MOST_SHARED_DF = 2 / 3
# However few rows make up the sum, its variance keeps up to this share of the limit law's.
VARIANCE_KEPT = 0.5
# The scores' own variance is raised only when the regressions predict this much more of it. So many
# scores are judged one by one. The variance is sure when no row could make up this share of it.
TRUSTED_EXCESS, MOST_JUDGED_ALONE, NEGLIGIBLE_ROW = 0.3, 16, 0.01
# The law for few rows serves up to so many. Beyond this kurtosis a few rows make up the sum, whose
# sizes are as much chance as their signs.
MOST_SHARED_ROWS, MOST_KURTOSIS = 100, 5
# Floors against its moments' own noise. Tuned on trials of 24 to 40 rows with up to 200 outcomes.
LEAST_SKEWNESS, LEAST_VARIANCE = 0.5, 0.02


@dataclass(frozen=True, eq=False)
class ScoreTerm:
    """Each of y's features times each of x's, and times each of the ``weights``, if any."""

    y: ResidualFeatures
    x: ResidualFeatures
    weights: Floats | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of y's features, of x's and of weights."""
        return self.y.width, self.x.width, 1 if self.weights is None else self.weights.shape[1]

    def weighted_x(self, rows: Rows = slice(None)) -> Floats:
        """Each of x's features times each weight."""
        x = self.x.values[rows]
        return x if self.weights is None else products(x, self.weights[rows])


@dataclass(frozen=True, eq=False)
class Component:
    """Scores that are tested together, at this ``share`` of the significance level.

    Each row's scores are multiplied by its ``mass``, if rows have weights or counts, and for their
    variance by its ``inflation`` too. On few rows both sides' features may have been projected off
    a ``shared_span``.
    """

    name: str
    share: float
    terms: list[ScoreTerm]
    inflation: Floats
    mass: Floats | None = None
    shared_span: Projection | None = None

    @property
    def width(self) -> int:
        """The number of scores in a row."""
        return sum(prod(term.shape) for term in self.terms)

    def scores(self, rows: slice) -> Floats:
        """The scores of these rows."""
        parts = [products(term.y.values[rows], term.weighted_x(rows)) for term in self.terms]
        scores = parts[0] if len(parts) == 1 else cbind(parts)
        return scores if self.mass is None else scores * self.mass[rows, None]

    @property
    def _spread(self) -> Floats:
        return self.inflation if self.mass is None else self.inflation * self.mass

    def permuted(self, orders: Integers) -> Floats:
        """The statistic when y's rows are taken in each of these orders."""
        (count, n), totals = orders.shape, np.zeros(len(orders))
        for term in self.terms:
            moved = np.take(term.y.values.T, orders, axis=1).reshape(-1, n).T
            sums = crossprod(moved, term.weighted_x())
            totals += np.square(sums).reshape(term.y.width, count, -1).sum(axis=(0, 2))
        return np.asarray(totals / n)

    def greatest_square(self) -> float:
        """A bound on a row's squared scores, whichever values of y and x might have met."""
        factors = ((term.y.values, term.x.values, term.weights) for term in self.terms)
        most = sum(prod(row_squares(f).max() for f in fs if f is not None) for fs in factors)
        return float(most if self.mass is None else most * self._spread.max() ** 2)

    def predicted_variances(self) -> Floats:
        """The variance of each score's sum, from the variances of y and x given z."""
        parts = []
        for term in self.terms:
            y, x, w = (
                term.y.variances * self._spread[:, None] ** 2,
                term.x.variances,
                term.weights,
            )
            parts.append(crossprod(y, x if w is None else products(x, w**2)).ravel())
        return np.concatenate(parts)


def components(y: Residuals, x: Residuals) -> list[Component]:
    """The components that these sides have features for, with shares that sum to 1."""
    y_mean, x_mean = y.location.at_most(LOCATION_RANK), x.location.at_most(LOCATION_RANK)
    y_spread, x_spread = y.spread.at_most(SPREAD_RANK), x.spread.at_most(SPREAD_RANK)
    y_few, x_few = y.location.at_most(LOCATION_RANK // 2), x.location.at_most(LOCATION_RANK // 2)
    y_plain = ResidualFeatures.joined([y_few, y.spread.at_most(SPREAD_RANK // 2)])
    x_plain = ResidualFeatures.joined([x_few, x.spread.at_most(SPREAD_RANK // 2)])
    spread = [(y_mean, x_spread), (y_spread, x_mean), (y_spread, x_spread)]
    detail = [(y_plain, x.detail), (y.detail, x_plain), (y.detail, x.detail)]
    plans = {
        "spread": [ScoreTerm(*pair) for pair in spread],
        "varying with z": [ScoreTerm(y_few, x_few, y.z.smooth_functions)],
        "detail": [ScoreTerm(*pair) for pair in detail],
    }
    inflation = y.inflation() * x.inflation()
    found = _location(y, x, inflation)
    for name, terms in plans.items():
        found.append(Component(name, SHARES[name], [t for t in terms if all(t.shape)], inflation))
    total = sum(each.share for each in found if each.width)
    of_y, of_x = y.mass(), x.mass()
    mass = None if of_y is None or of_x is None else of_y * of_x
    return [replace(each, share=each.share / total, mass=mass) for each in found if each.width]


def _location(y: Residuals, x: Residuals, inflation: Floats) -> list[Component]:
    """The columns' products as they are, and as in Pillai's trace if columns are correlated."""
    n, span = len(inflation), None
    pairs = {"location": [y.location, x.location]}
    if n <= FULL_RANK_ROWS and min(y.location.width, x.location.width) > KERNEL_RANK:
        pairs["location"] = [y.location.at_most(RANK), x.location.at_most(RANK)]
    if y.contrasts.width or x.contrasts.width:
        pairs["contrasts"] = [s.contrasts if s.contrasts.width else s.location for s in (y, x)]
    is_several = y.location.width * x.location.width > 1 and y.z.weights is None
    if n <= MOST_SHARED_ROWS and is_several and y.span.strata is x.span.strata:
        joint = y.span.extended(x.span.basis)
        if joint.df <= MOST_SHARED_DF * n:
            span, inflation = joint, unfitted_share(joint.leverage) ** -0.5
            pairs = {name: [side.off(joint) for side in pair] for name, pair in pairs.items()}
    share = float(np.interp(np.log(n), np.log(FEW_ROWS), LOCATION_SHARES))
    weight = (1 - LOCATION_SHARES[-1]) * share / (1 - share) / len(pairs)
    return [
        Component(name, weight, [ScoreTerm(a, b)], inflation, shared_span=span)
        for name, (a, b) in pairs.items()
    ]


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """A component's statistic, and the sums of the rescaled scores t_i that give its null.

    ``total`` is Σ s_i, ``covariance`` is Σ t_i t_iᵀ/n and ``fourth`` is Σ ‖t_i‖⁴/n².
    """

    component: Component
    statistic: float
    total: Floats
    scales: Floats
    covariance: Floats
    fourth: float

    @classmethod
    def of(cls, component: Component) -> "ScoreSums":
        """Sum the scores and their products, as many rows at a time as stay in the cache."""
        n, width = len(component.inflation), component.width

        def sums(rows: slice) -> tuple[Floats, Floats, Floats]:
            scores = component.scores(rows)
            total = scores.sum(axis=0)
            scores *= component.inflation[rows, None]
            return total, crossprod(scores), row_squares(scores)

        total, outer, fourth = np.zeros(width), np.zeros((width, width)), 0.0
        chunks = spans(n, max(1024, CHUNK_VALUES // width))
        for part_total, part_outer, lengths in parallel_map(sums, chunks, "Scores"):
            total += part_total
            outer += part_outer
            fourth += float(lengths @ lengths)
        return cls.of_sums(component, n, total, outer, fourth)

    @classmethod
    def of_sums(
        cls, component: Component, n: int, total: Floats, outer: Floats, fourth: float
    ) -> "ScoreSums":
        """From Σ s, Σ ss' and Σ‖s‖⁴ over n rows."""
        scales = _scales(component, outer.diagonal() + 1e-12 * n)
        covariance = outer * scales * scales[:, None] / n
        return cls(component, float(total @ total) / n, total, scales, covariance, fourth / n**2)

    @property
    def standard_error(self) -> float:
        """√(uᵀΣu), for the scores' covariance Σ and the unit vector u along their sum."""
        u = self.total
        return float(np.sqrt((u @ self.covariance @ u + 1e-300) / (u @ u + 1e-300)))

    def lowered(self, bias: float) -> "ScoreSums":
        """With the statistic max(√T - bias, 0)²."""
        return replace(self, statistic=float(max(np.sqrt(self.statistic) - bias, 0) ** 2))

    def law(self, gamma: bool = False) -> WeightedChiSquare:
        """The statistic's null law for independent rows."""
        law, span = limit_law(self.covariance, self.fourth, gamma), self.component.shared_span
        if gamma or not span or self.fourth * span.n > MOST_KURTOSIS * self.covariance.trace() ** 2:
            return law
        return self._few_rows_law(span, law)

    def _few_rows_law(self, span: Projection, limit: WeightedChiSquare) -> WeightedChiSquare:
        """A shifted gamma law for many columns on few rows, where the limit law is far too wide.

        The statistic is Σ_ij A_ij B_ij/n for the two sides' Gram matrices. Under random signs its
        second and third cumulants are 2·tr G² and 8·tr G³, with G = A∘B/n less its diagonal. But
        off the diagonal a residual Gram matrix has a mean, a multiple of the residual projection,
        which is no source of variance and is taken off first.
        """
        [term], inflation = self.component.terms, self.component.inflation
        projection = span.residuals(np.eye(span.n))
        gram = np.outer(inflation, inflation) * np.mean(self.scales**2) / span.n
        for values in (term.y.values, term.x.values):
            own = values @ values.T
            gram *= own - projection * own.trace() / (span.n - span.df)
        np.fill_diagonal(gram, 0)
        variance = max(2 * np.vdot(gram, gram), LEAST_VARIANCE * limit.sd**2)
        skewness = max(8 * np.vdot(gram @ gram, gram) / variance**1.5, LEAST_SKEWNESS)
        mean = 2 * np.sqrt(variance) / skewness
        return replace(gamma_law(mean, variance, limit.mean - mean), spectrum=limit.spectrum)


def limit_law(covariance: Floats, fourth: float, gamma: bool = False) -> WeightedChiSquare:
    """The law of ‖Σ ±t_i‖², from Σ t_i t_iᵀ and Σ‖t_i‖⁴. No sign changes a row's own square."""
    spectrum = Eigenvalues.of(covariance)
    # Where a few rows make up the sum, their sizes are as much a matter of chance as their signs.
    least = min(VARIANCE_KEPT, 2 * fourth / spectrum.trace**2)
    variance = 2 * max(spectrum.square - fourth, least * spectrum.square)
    return (gamma_law if gamma else spectrum.law)(spectrum.trace, variance)


def _scales(component: Component, shown: Floats) -> Floats:
    """Where two rare events happen never to meet, the scores show far too little variance."""
    if component.greatest_square() < NEGLIGIBLE_ROW * shown.sum():
        return np.ones_like(shown)
    predicted = component.predicted_variances()
    # In a large table the empty cells are made up for by the full ones.
    excess = predicted.sum() / shown.sum() if len(shown) > MOST_JUDGED_ALONE else predicted / shown
    return np.sqrt(np.maximum(excess - TRUSTED_EXCESS, np.ones_like(shown)))
