"""Features of one block with the effect of z removed.

Nothing here looks at the other block. So the work can be shared between tests, and under the null
the two blocks' residuals are independent given z however their regressions were chosen.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtri

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import rank_quantiles
from kstat.inference.conditional import bases
from kstat.inference.conditional.eigenfunctions import bucketed, eigenfunctions, leading
from kstat.inference.conditional.features import Features
from kstat.inference.conditional.given import Given, varying_columns
from kstat.inference.conditional.neighbourhoods import as_places, nearest_others
from kstat.inference.conditional.projection import Projection, squares, standardised
from kstat.inference.conditional.regression import Regression
from kstat.kernels.embedding import Embedding
from kstat.kernels.points import Points, Rows
from kstat.kernels.radial import Gaussian

RANK, KERNEL_RANK = 32, 16
MOST_SEPARATE = 8
LIGHT_TAILS = 5.0
NOTHING_LEFT = 1e-12
LEAST_DETAIL = 0.15
MOST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Residuals:
    """What z leaves of a block.

    ``location`` follows each column's distance from its regression, ``spread`` the size of that
    distance, and ``detail`` the kernel's eigenfunctions. ``fitted`` holds what z predicts of the
    first two, in units of what it leaves. ``explained`` is the share of the columns' variance that
    z accounts for, adjusted for the size of ``span``.
    """

    location: Features
    spread: Features
    detail: Features
    span: Projection
    fitted: Floats
    explained: float

    @property
    def is_determined(self) -> bool:
        """Whether the block is a function of z."""
        return not len(self.location)

    def inflation(self, units: Integers | None = None) -> Floats:
        """This block's part of the factor by which each row's or unit's score must grow.

        Fitting shrinks the residuals' products more than it shrinks the spread of their sum.
        """
        if units is None:
            leverage = self.span.leverage
        else:
            leverage = self.span.unit_leverage(self.location.at_most(1).values[0], units)
        return np.asarray((1 - np.minimum(leverage, MOST_LEVERAGE)) ** -0.25)

    def summary(self) -> Floats:
        """All the features, with the intricate ones weighted down."""
        parts = (self.location.values, 0.6 * self.spread.values, 0.3 * self.detail.values)
        return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Some columns, and all that their regression gave."""

    location: Features
    spread: Features
    detail: Features
    fitted: Floats
    unexplained: Floats
    regression: Regression


def residuals(block: Points | Embedding, given: Given, rank: int | None = None) -> Residuals:
    """Remove z from a block's own columns, or from the eigenfunctions of a kernel chosen for it."""
    points = block.points if isinstance(block, Embedding) else block
    sample = given.sample_for(points)
    if isinstance(block, Embedding):
        fits = [_fit_as_they_are(eigenfunctions(block, rank or KERNEL_RANK), given, sample)]
        return _assemble(fits, fits[0].detail, given)
    rank, columns = rank or RANK, varying_columns(points)
    shares = np.array([rank_quantiles(column) for column in columns]).reshape(columns.shape)
    if len(columns) > rank:
        columns = standardised(leading(ndtri(shares), rank))
        shares = np.array([rank_quantiles(column) for column in columns])
    # Levels are numbered by the z of their rows, so that their names cannot matter.
    by_z = Points(given.n, (columns.T, given.lines.T), points.nominal)
    factors = bucketed(by_z, max(rank // max(len(points.nominal), 1), 2))
    levels = np.concatenate([np.empty((0, given.n)), *map(_level_functions, factors)])
    fits = [_fit_as_they_are(levels[part], given, sample) for part in _parts(len(levels))]
    targets = _detail_functions(shares, factors)
    alone = len(columns) == 1 and not factors
    more = targets if alone else targets[:0]
    for part in _parts(len(columns)):
        fits.append(_fit_numbers(columns[part], shares[part], given, sample, more))
    if alone or not len(targets):
        return _assemble(fits, fits[0].detail, given)
    span = _learnt(targets, targets[0], given, sample).span
    return _assemble(fits, _detail(span.residuals(targets), span), given)


def _parts(count: int) -> list[slice]:
    """A regression for each of a few functions, or one for them all."""
    return [slice(i, i + 1) for i in range(count)] if count <= MOST_SEPARATE else [slice(None)]


def _level_functions(codes: Integers) -> Floats:
    """A factor's indicators, scaled to a total variance that grows slowly with its levels."""
    levels = int(codes.max()) + 1
    functions = bases.indicators(codes, levels)[: 1 if levels == 2 else None]
    functions -= functions.mean(axis=1, keepdims=True)
    return np.asarray(functions / np.sqrt(functions.var(axis=1).max() + 1e-300))


def _guide(targets: Floats) -> Floats:
    return targets[0] if len(targets) == 1 else standardised(leading(targets, 1)[0])


def _learnt(targets: Floats, guide: Floats, given: Given, sample: Rows) -> Regression:
    regression = Regression(given, sample, guide)
    regression.learn(targets, guide)
    return regression


def _fit_as_they_are(targets: Floats, given: Given, sample: Rows) -> _Fit:
    regression = _learnt(targets, standardised(targets[0]), given, sample)
    left = regression.span.residuals(targets)
    unexplained = squares(left) / (squares(targets) + 1e-300)
    kept = ~_is_determined(left, unexplained, given, sample)
    spread = left[kept].std(axis=1).max(initial=1e-300)
    location = Features.of(left[kept] / spread, regression.span)
    fitted = (targets - left)[kept] / spread
    nothing = Features.none(given.n)
    return _Fit(location, nothing, nothing, fitted, unexplained * kept, regression)


def _fit_numbers(columns: Floats, shares: Floats, given: Given, sample: Rows, more: Floats) -> _Fit:
    """Remove the mean, then regress bounded functions of what is left, and ``more``, again."""
    regression, targets = _fit_means(columns, shares, given, sample)
    left = regression.span.residuals(targets)
    unexplained = squares(left) / given.n
    kept = ~_is_determined(left, unexplained, given, sample)
    unit = 1.25 * np.abs(left[kept]).mean(axis=1, keepdims=True)
    distance = left[kept] / unit
    odd, even = np.tanh(distance / 3), np.exp(np.maximum(-(distance**2) / 4, -50))
    # A column of two values has no spread apart from its mean.
    even = even[[len(np.unique(row[sample])) > 2 for row in shares[kept]]]
    bounded = np.concatenate([odd, even, more if kept.any() else more[:0]])
    if kept.any():
        regression.learn(bounded)
    span = regression.span
    span.residuals(bounded, out=bounded)
    location, scale, detail = np.split(bounded, np.cumsum([len(odd), len(even)]))
    location, sizes = standardised(location), scale.std(axis=1, keepdims=True)
    varies = sizes[:, 0] > 1e-6
    fitted = [(targets - left)[kept] / unit, (even - scale)[varies] / sizes[varies]]
    scale = _apart_from(scale[varies] / sizes[varies], location)
    return _Fit(
        Features.of(location, span),
        Features.of(scale, span),
        _detail(_apart_from(detail, np.concatenate([location, scale])), span),
        np.concatenate(fitted),
        unexplained * kept,
        regression,
    )


def _fit_means(
    columns: Floats, shares: Floats, given: Given, sample: Rows
) -> tuple[Regression, Floats]:
    """Regress each column as it is if that leaves light tails, and as normal scores if not."""
    plain = _has_light_tails(given.sample_span.residuals(columns[:, sample]))
    targets = columns.copy()
    targets[~plain] = standardised(ndtri(shares[~plain]))
    regression = _learnt(targets, _guide(targets), given, sample)
    if not plain.all():
        # The long tails may have been z's effect, which the larger span now removes.
        left = regression.left(columns)
        closer = squares(left) < squares(regression.left(targets))
        back = ~plain & closer & _has_light_tails(left)
        if back.any():
            targets[back] = columns[back]
            regression.learn(targets, _guide(targets))
    return regression, targets


def _has_light_tails(left: Floats) -> Booleans:
    power, n = squares(left), left.shape[1]
    return np.asarray((n * squares(left**2) < LIGHT_TAILS * power**2) | (power < NOTHING_LEFT * n))


def _is_determined(left: Floats, unexplained: Floats, given: Given, sample: Rows) -> Booleans:
    """Whether nothing is left, or next to nothing and that a smooth function of z, not noise."""
    determined = unexplained < NOTHING_LEFT
    doubtful = ~determined & (unexplained < 1e-3)
    if doubtful.any() and len(given.lines):
        strata = None if given.strata is None else given.strata[sample]
        near = nearest_others(as_places(given.lines[:, sample], strata))
        signs = np.sign(left[:, sample])
        determined |= doubtful & ((signs == signs[:, near]).mean(axis=1) > 0.8)
    return np.asarray(determined)


def _detail_functions(shares: Floats, factors: list[Integers]) -> Floats:
    """Eigenfunctions of a narrow Gaussian kernel on the columns' ranks and levels together."""
    n, dimension = shares.shape[1], len(shares) + len(factors)
    count = min(7 if dimension == 1 else 14, n // 25)
    if count < 3 or (dimension == 1 and factors):
        return np.empty((0, n))
    if dimension == 1:
        # On an interval they are cosines, and this is their recurrence.
        return standardised(chebvander(np.cos(np.pi * shares[0]), count).T[1:])
    points = Points(n, (shares.T,), tuple(factors))
    kernel = Gaussian(0.25 * np.sqrt(dimension), mismatch=0.5)
    return standardised(eigenfunctions(Embedding(kernel, points), count))


def _detail(left: Floats, span: Projection) -> Features:
    """The features of what the span left of the detail functions."""
    sizes = squares(left) / span.n
    # Of a function that z all but fixes, much of what is left is the regression's own error.
    left = left[sizes > LEAST_DETAIL]
    if not len(left):
        return Features.none(span.n)
    left /= np.sqrt(sizes.max())
    return Features.of(left, span)


def _apart_from(functions: Floats, others: Floats) -> Floats:
    """The functions less their regression on the others."""
    gram, overlap = np.inner(others, others), np.inner(others, functions)
    fit = np.linalg.lstsq(gram, overlap, rcond=1e-9)[0].T @ others
    return np.subtract(functions, fit, out=fit)


def _assemble(fits: list[_Fit], detail: Features, given: Given) -> Residuals:
    location = Features.joined([fit.location for fit in fits])
    # The regressions are alike enough for the median one to stand for all.
    spans = sorted((fit.regression.span for fit in fits), key=lambda span: span.df)
    span = spans[len(spans) // 2]
    unexplained = np.concatenate([fit.unexplained for fit in fits]).mean()
    return Residuals(
        location=location,
        spread=Features.joined([fit.spread for fit in fits]),
        detail=detail if len(location) else Features.none(given.n),
        span=span,
        fitted=np.concatenate([fit.fitted for fit in fits]),
        explained=float(max(1 - unexplained * (given.n - 1) / (given.n - span.df), 0)),
    )
