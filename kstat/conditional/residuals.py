"""All the features of one side, with the effect of z removed.

Nothing here looks at the other side. So the work can be shared between tests, and under the null
the two sides' residuals are independent given z however their regressions were chosen.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtri

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels, indicators, rank_quantiles
from kstat.conditional.features import (
    MOST_LEVERAGE,
    ColumnFit,
    ResidualFeatures,
    detail_features,
    fit_bounded,
    fit_numbers,
    unfitted_share,
)
from kstat.conditional.neighbours import NeighbourGraph
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points
from kstat.kernels.radial import Gaussian
from kstat.regression.bases import eigenfunctions, principal_components
from kstat.regression.canonical import MixedTable
from kstat.regression.covariates import Covariates
from kstat.regression.projection import Projection, cbind, crossprod, squares, standardised
from kstat.regression.residualiser import regress
from kstat.regression.selection import TrainingData

# The features of a side: its own columns, or a chosen kernel's, which on few rows are all kept.
# Set by judgement, down to LEAST_CORRELATED; conditional-varied and conditional-power check them.
RANK, KERNEL_RANK, FULL_RANK_ROWS = 32, 16, 64
# So many columns each get a regression of their own, given so many rows.
MOST_SEPARATE, LEAST_ROWS_APART = 8, 100
# The functions of detail: so many for one column, twice that for more, and each needs so many rows.
# Their kernel on d columns of ranks has this bandwidth times √d.
DETAIL_RANK, ROWS_A_DETAIL, DETAIL_BANDWIDTH = 7, 25, 0.25
# Whitening adds this ridge for each unit of complexity, over the number of residuals.
CONTRAST_RIDGE = 10
# It needs so many degrees of freedom a column, and eigenvalues whose squared coefficient of
# variation is this far above chance.
DF_A_CONTRAST, LEAST_CORRELATED = 1.5, 0.25
# The rest were tuned on the panel conditional-learned.
# Rows are weighted once a regression's complexity exceeds this.
COMPLEX = 30
# A row's weight falls once the fit's squared rise exceeds FLAT, and STEEP times its median.
FLAT, STEEP = 0.07, 1.5


@dataclass(frozen=True, eq=False)
class Residuals:
    """What z leaves of a side.

    ``location`` follows each column's distance from its regression, ``spread`` the size of that
    distance, and ``detail`` a narrow kernel's eigenfunctions. ``contrasts`` is ``location``
    whitened, or empty. ``fitted`` holds what z predicts of location and spread, in units of what it
    leaves. ``explained`` is the columns' adjusted R² on z. ``learnt`` is the sum of squares that
    the learners removed, with functions of this ``complexity``. ``predicted`` is location's part of
    ``fitted``, and ``unweighted`` is location before steep rows were given less weight.
    """

    location: ResidualFeatures
    contrasts: ResidualFeatures
    spread: ResidualFeatures
    detail: ResidualFeatures
    z: Covariates
    span: Projection
    fitted: Floats
    predicted: Floats
    unweighted: Floats
    explained: float
    neighbours: NeighbourGraph
    learnt: float
    complexity: float
    is_complex: bool
    is_levels: bool

    @property
    def is_determined(self) -> bool:
        """Whether the side is a function of z."""
        return not self.location.width

    def inflation(self, units: Integers | None = None) -> Floats:
        """(1 - h)^(-1/4) for the leverage h of each row or unit: this side's factor on its score.

        Fitting shrinks the residuals' products more than it shrinks the spread of their sum.
        """
        if units is None:
            leverage = self.span.leverage
            if (repeats := self.z.repeats) is not None:
                # The sum of k independent cases' scores has only √k times the spread of one.
                return np.asarray(np.maximum(repeats - leverage, 1 - MOST_LEVERAGE) ** -0.25)
        else:
            leverage = self.span.unit_leverage(self.location.at_most(1).values[:, 0], units)
        return np.asarray(unfitted_share(leverage) ** -0.25)

    def mass(self) -> Floats | None:
        """This side's factor on each row's score: the root of its weight, if it has one.

        A heavy row pulls the fit towards itself, and so would count for less than its weight. The
        factor (1 - h₀)/(1 - h), for its leverages without weights and with them, makes that good.
        """
        z = self.z
        if z.counts is not None:
            return np.sqrt(self.span.weigh(np.full(z.n, np.sqrt(z.cases / z.n))))
        if z.weights is None:
            return None
        plain, own = (unfitted_share(s.leverage) for s in (self.neighbours.span, self.span))
        return np.asarray(np.sqrt(z.weights * plain / own))

    def summary(self) -> Floats:
        """All the features, with those of spread and detail weighted down."""
        return cbind([self.location.values, 0.6 * self.spread.values, 0.3 * self.detail.values])


def kernel_residuals(block: KernelBlock, z: Covariates, rank: int | None = None) -> Residuals:
    """Remove z from the leading eigenfunctions of a side's kernel."""
    # On few rows the spectrum is flat, and to cut it would only add noise.
    functions = eigenfunctions(block, rank or (z.n if z.n <= FULL_RANK_ROWS else KERNEL_RANK))
    functions /= functions.std(axis=0).max(initial=1e-300)
    data, side = TrainingData.of(z, MixedTable(functions))
    fit = fit_bounded(side.columns, data)
    return _assemble([fit], fit.detail, data, is_numeric=False)


def column_residuals(table: MixedTable, z: Covariates, rank: int | None = None) -> Residuals:
    """Remove z from a side's own columns and levels, and from functions of them."""
    (data, side), rank = TrainingData.of(z, table), rank or RANK
    columns, ranks = side.columns, _ranks(side.columns)
    if columns.shape[1] > rank:
        columns = data.oriented(standardised(principal_components(ndtri(ranks), rank)))
        ranks = _ranks(columns)
    factors = _folded(side.factors, rank)
    levels = cbind([columns[:, :0], *map(_level_functions, factors)])
    fits = [fit_bounded(levels[:, part], data) for part in _parts(levels)]
    # These are far from linear in z, even if the side itself is linear.
    targets = ranks[:, :0] if z.is_linear else _detail_functions(ranks, factors)
    alone = columns.shape[1] == 1 and not factors
    more = targets if alone else targets[:, :0]
    fits += [fit_numbers(columns[:, part], ranks[:, part], data, more) for part in _parts(columns)]
    detail = fits[0].detail
    if targets.size and not alone:
        span = regress(targets, data).span
        detail = detail_features(span.residuals(targets), span)
    return _assemble(fits, detail, data, is_numeric=not factors)


def _ranks(columns: Floats) -> Floats:
    return cbind([columns[:, :0], *map(rank_quantiles, columns.T)])


def _folded(factors: tuple[Integers, ...], rank: int) -> list[Integers]:
    """The factors, the largest dealt into fewer levels until their contrasts fit the rank."""
    sizes = np.array([codes.max() + 1 for codes in factors])
    fitting = (k for k in range(2, rank + 1) if (np.minimum(sizes, k) - 1).sum() <= rank)
    most = max(fitting, default=2)
    return [codes % most for codes in factors]


def _parts(functions: Floats) -> list[slice]:
    """A regression for each of a few functions, or one for them all."""
    n, count = functions.shape
    if count > 1 and (count > MOST_SEPARATE or n < LEAST_ROWS_APART):
        return [slice(None)]
    return [slice(i, i + 1) for i in range(count)]


def _level_functions(codes: Integers) -> Floats:
    """A factor's indicators, scaled to a total variance that grows slowly with its levels."""
    functions = indicators(codes)[:, : 1 if codes.max() == 1 else None]
    functions -= functions.mean(axis=0)
    return np.asarray(functions / np.sqrt(functions.var(axis=0).max() + 1e-300))


def _detail_functions(ranks: Floats, factors: list[Integers]) -> Floats:
    """Eigenfunctions of a narrow Gaussian kernel on the columns' ranks and levels together."""
    n, dimension = len(ranks), ranks.shape[1] + len(factors)
    count = min(DETAIL_RANK * (1 if dimension == 1 else 2), n // ROWS_A_DETAIL)
    if count < 3 or (dimension == 1 and factors):
        return ranks[:, :0]
    if dimension == 1:
        # On an interval they are cosines, and this is their recurrence.
        return standardised(chebvander(np.cos(np.pi * ranks[:, 0]), count)[:, 1:])
    points = Points(n, (ranks,), tuple(factors))
    kernel = Gaussian(DETAIL_BANDWIDTH * np.sqrt(dimension), mismatch=0.5)
    return standardised(eigenfunctions(KernelBlock(kernel, points), count))


def _assemble(
    fits: list[ColumnFit], detail: ResidualFeatures, data: TrainingData, is_numeric: bool
) -> Residuals:
    location = ResidualFeatures.joined([fit.location for fit in fits])
    spread = ResidualFeatures.joined([fit.spread for fit in fits])
    # The regressions are alike enough for the median one to stand for all.
    middle = sorted(fits, key=lambda fit: fit.residualiser.span.df)[len(fits) // 2].residualiser
    span, n, neighbours = middle.span, data.z.n, NeighbourGraph.of(middle)
    complexity = sum(fit.complexity * fit.location.width for fit in fits)
    is_complex = complexity > COMPLEX * location.width > 0 and middle.importance is not None
    predicted, unweighted = cbind(f.fitted[:, : f.location.width] for f in fits), location.values
    is_levels = not spread.width and all(
        are_levels(column.round(9), 2) for column in (predicted + unweighted).T
    )
    # A side of levels varies only where its fit is steep, so those rows are all that it has.
    if is_complex and not is_levels:
        weights = _row_weights(neighbours.rises(predicted), unweighted)
        location, spread, detail = (each.times(weights) for each in (location, spread, detail))
    learnt = max(squares(each.learnt).sum() for each in (location, spread)) if complexity else 0
    unexplained = np.concatenate([fit.unexplained for fit in fits]).mean()
    none, has_contrasts = ResidualFeatures.none(n), is_numeric and _are_correlated(location, span)
    # Contrasts smaller than this would be mostly the differences between the columns' fits.
    ridge = CONTRAST_RIDGE * complexity * (len(fits) > 1) / max(location.values.size, 1)
    return Residuals(
        location=location,
        contrasts=location.whitened(ridge) if has_contrasts else none,
        spread=spread,
        detail=detail if location.width else none,
        z=data.z,
        span=span,
        fitted=cbind(fit.fitted for fit in fits),
        predicted=predicted,
        unweighted=unweighted,
        explained=float(max(1 - unexplained * (data.z.cases - 1) / (data.z.cases - span.df), 0)),
        neighbours=neighbours,
        learnt=float(learnt),
        complexity=complexity,
        is_complex=is_complex,
        is_levels=is_levels,
    )


def _are_correlated(location: ResidualFeatures, span: Projection) -> bool:
    """Whether the columns' residuals are correlated, and few enough to be whitened."""
    spare = span.n - span.df
    if not 1 < location.width <= spare / DF_A_CONTRAST:
        return False
    variances = np.linalg.eigvalsh(crossprod(location.values))
    # Chance alone spreads the variances by the columns' share of the rows (Marchenko-Pastur).
    return bool(variances.var() / variances.mean() ** 2 > LEAST_CORRELATED + location.width / spare)


def _row_weights(rises: Floats, residuals: Floats) -> Floats:
    """Small where the fit is far steeper than usual: beside a jump, both sides' fits err alike.

    Where the residuals grow with the steepness, the weights fall in proportion to their variance.
    """
    weights = (1 + (rises / (FLAT + STEEP * np.median(rises))) ** 2) ** -0.5
    ranks, sizes = rank_quantiles(rises.round(9)), np.square(residuals).mean(axis=1)
    slope = np.mean((ranks - 0.5) * sizes) / (ranks.var() + 1e-12)
    # Two standard errors of the slope are put down to chance.
    slope = max(slope - 2 * sizes.std() * np.sqrt(12 / len(sizes)), 0)
    weights /= 1 + ranks * slope / max(sizes.mean() - slope / 2, 0.1 * sizes.mean())
    return np.asarray(weights / np.sqrt(np.mean(weights**2)))
