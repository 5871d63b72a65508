"""The kernel GCM's sums over all rows of a Dask DataFrame, in two passes.

The test in memory is set up on the sample, and decides the components and their features. Those
exist only on its own rows, so each is expressed in *responses*: bounded functions of one side that
any row can evaluate. The first pass regresses the responses on z, and the second sums the scores of
their residuals. A feature that is reproduced badly can cost power but not level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels, rank_quantiles, stratum_means
from kstat.conditional.adjustment import Adjustment
from kstat.conditional.features import (
    SD_A_DEVIATION,
    ResidualFeatures,
    has_light_tails,
    location_feature,
    spread_feature,
)
from kstat.conditional.partitioned_bias import MOST_HALVINGS, less_cell_bias, less_sample_bias
from kstat.conditional.residuals import DETAIL_RANK, RANK, Residuals
from kstat.conditional.scores import Component, ScoreSums, ScoreTerm, components
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.inference.call import Call
from kstat.inference.encode import block_points
from kstat.kernels.cells import CellTree
from kstat.kernels.points import Points, even_ranks
from kstat.kernels.scaling import normal_scores
from kstat.masses import spelt_out
from kstat.regression.bases import cosines
from kstat.regression.canonical import MixedTable, rescaled, row_key, winsorised
from kstat.regression.covariates import Covariates
from kstat.regression.partitioned import Fit, Moments, PortableFunctions, Warp
from kstat.regression.projection import (
    cbind,
    chunks,
    combine,
    crossprod,
    row_squares,
    squares,
    standardised,
)
from kstat.regression.residualiser import Residualiser, regress
from kstat.regression.selection import TrainingData
from kstat.runtime import parallel_map

# These are set by judgement, and checked by the panels of `benchmarks/partitions`.
# The most cells of z, and the fewest cases to a cell.
MOST_CELLS, CASES_A_CELL = 8192, 50
# So many columns of a side have functions of detail, and so many cosines along their fitted values.
MOST_DETAILED, LINK_COSINES = 3, 16
CURVE_KNOTS = 2048


@dataclass(frozen=True, eq=False)
class _Responses:
    """One side's ``numbers`` on the scale of their regression, and what else it has.

    ``angles`` give cos(πu) for the rank u of some columns, and ``tables`` functions of each level.
    """

    numbers: dict[int, Warp]
    binary: dict[int, Warp]
    angles: dict[int, Warp]
    tables: list[Floats]

    @classmethod
    def of(cls, points: Points, own: Residuals) -> "_Responses":
        """A column is regressed as it is if that leaves light tails, or else as normal scores."""
        numbers, binary, angles, span = {}, {}, {}, own.span
        for at, column in enumerate(points.coordinates):
            plain = rescaled(winsorised(column))
            if are_levels(column, 2):
                binary[at] = Warp.of(column, plain)
                continue
            is_light = own.z.is_linear or has_light_tails(span.residuals(plain))
            numbers[at] = Warp.of(column, plain if is_light else normal_scores(column))
            if own.detail.width and points.width <= MOST_DETAILED:
                angles[at] = Warp.of(column, np.cos(np.pi * rank_quantiles(column)))
        tables = [
            np.eye(codes.max() + 1)[:, 1:]
            if codes.max() <= RANK
            else stratum_means(own.location.values, codes)
            for codes in points.nominal
        ]
        return cls(numbers, binary, angles, tables)

    def columns(self, points: Points) -> Floats:
        """The numbers."""
        return _warped(self.numbers, points)

    def levels(self, points: Points) -> Floats:
        """The functions of its levels, which have nothing to them but their mean."""
        of_levels = (table[codes] for table, codes in zip(self.tables, points.nominal, strict=True))
        return cbind([_warped(self.binary, points), *of_levels])

    def regression(self, points: Points, z: Covariates, table: MixedTable) -> Residualiser:
        """That of the sample's means, and then of the sizes of what they leave."""
        targets = standardised(cbind([self.columns(points), self.levels(points)]))
        found = regress(targets, TrainingData(z, table, row_key([table, MixedTable(targets)])))
        if self.numbers:
            left = found.span.residuals(targets[:, : len(self.numbers)])
            found.learn(spread_feature(left, SD_A_DEVIATION * np.abs(left).mean(axis=0) + 1e-12))
        return found

    def details(self, points: Points) -> list[Floats]:
        """Cosines along the ranks."""
        return [chebvander(angle, DETAIL_RANK)[:, 1:] for angle in _warped(self.angles, points).T]


def _warped(warps: dict[int, Warp], points: Points) -> Floats:
    columns = (warp(points.coordinates[at]) for at, warp in warps.items())
    return cbind([np.empty((points.n, 0)), *columns])


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows' ``functions`` of z, their ``cells``, and the ``responses`` of each side."""

    functions: Floats
    cells: Integers
    responses: list[Floats]


@dataclass(frozen=True, eq=False)
class _Reading:
    """All that is learnt on the sample, and turns any rows into `_Rows`.

    The ``fit`` is the sample's own of both sides' numbers, whose residuals have these ``units``.
    The fitted values of the ``linked`` ones, which are standardised, serve as functions of z too.
    Along a single column the ``cells`` outdo what was learnt, so the fit is kept as ``curves``.
    """

    z: PortableFunctions
    sides: list[_Responses]
    fit: Fit
    units: Floats
    linked: int = 0
    cells: CellTree | None = None
    curves: list[Warp] | None = None

    @classmethod
    def of(cls, points: list[Points], adjustment: Adjustment, n: int) -> "_Reading":
        """From the sample of y, x and z, which stands for n cases."""
        given = Covariates(points[2], adjustment.z.name, adjustment.z.regressor, population=n)
        z = fixed = PortableFunctions.fixed(given)
        sides = [_Responses.of(*pair) for pair in zip(points, adjustment.sides, strict=False)]
        table, strata = z.table(points[2]), z.stratum(points[2])
        is_learnt = points[2].width and not (given.is_linear or given.is_wide)
        if is_learnt:
            found = parallel_map(
                lambda at: sides[at].regression(points[at], given, table), (0, 1), "Learning"
            )
            z = z.joined(list(found), points[2])
        functions, columns = z(points[2], table), list(map(_Responses.columns, sides, points))
        values, first = cbind([functions, *columns]), columns[0].shape[1]
        moments = Moments.empty(values.shape[1], z.strata).add(values, strata, None)
        fit = moments.fit(first + columns[1].shape[1])
        fitted = fit(functions, strata)
        units = SD_A_DEVIATION * np.abs(cbind(columns) - fitted).mean(axis=0) + 1e-12
        if not is_learnt:
            return cls(z, sides, fit, units)
        if points[2].width + len(z.levels) > 1:
            reading = cls(z, sides, fit, units, MOST_DETAILED)
        else:
            reading = cls(fixed, sides, fit, units, curves=_curves(z, fit, points[2]))
        depth = int(np.log2(max(min(MOST_CELLS, n / CASES_A_CELL) / z.strata, 1)))
        return replace(reading, cells=CellTree.of(reading._coordinates(table, fitted), depth))

    @property
    def depth(self) -> int:
        """How often each stratum is halved."""
        return self.cells.depth if self.cells else 0

    def _by_side(self, numbers: Floats) -> list[Floats]:
        return np.hsplit(numbers, [len(self.sides[0].numbers)])

    def _coordinates(self, table: MixedTable, fitted: Floats) -> Floats:
        leading = (side[:, : min(self.linked, 1)] for side in self._by_side(fitted))
        return cbind([table.columns, *leading])

    def __call__(self, points: list[Points]) -> _Rows:
        table, cells = self.z.table(points[2]), self.z.stratum(points[2])
        functions = self.z(points[2], table)
        if self.curves is None:
            fitted = self.fit(functions, cells)
        else:
            fitted = cbind([functions[:, :0], *(c(points[2].coordinates[0]) for c in self.curves)])
        numbers = cbind(map(_Responses.columns, self.sides, points))
        residuals = self._by_side((numbers - fitted) / self.units)
        if self.cells:
            cells = (cells << self.depth) + self.cells.leaves(self._coordinates(table, fitted))
        links = [
            cosines(values, LINK_COSINES)[:, 1:]
            for side in self._by_side(fitted)
            for values in side.T[: self.linked]
        ]
        responses = [
            cbind(
                [location_feature(left), spread_feature(left), side.levels(own), *side.details(own)]
            )
            for side, own, left in zip(self.sides, points, residuals, strict=False)
        ]
        return _Rows(cbind([functions, *links]) if links else functions, cells, responses)

    def chunks(self, piece: ModelFrame) -> Iterator[tuple[slice, _Rows]]:
        """A partition, as many rows at a time as stay in the cache."""
        points = list(map(block_points, piece.blocks))
        for rows in chunks(piece.n):
            yield rows, self([each.take(rows) for each in points])


def _curves(functions: PortableFunctions, fit: Fit, z: Points) -> list[Warp]:
    """A fit on one column, tabulated so that a row's cost does not grow with the series."""
    column = np.sort(z.coordinates[0])
    even = np.linspace(column[0], column[-1], CURVE_KNOTS)
    knots = np.union1d(column[even_ranks(z.n, CURVE_KNOTS)], even)
    grid = Points(len(knots), (knots[:, None],))
    fitted = fit(functions(grid, functions.table(grid)), functions.stratum(grid))
    return [Warp(knots, values.copy()) for values in fitted.T]


def _moments(piece: ModelFrame, reading: _Reading) -> Moments:
    moments, mass = None, piece.mass
    for rows, found in reading.chunks(piece):
        values = cbind([found.functions, *found.responses])
        moments = moments or Moments.empty(values.shape[1], reading.z.strata << reading.depth)
        moments.add(values, found.cells, None if mass is None else mass[rows] * 1.0)
    assert moments is not None
    return moments


@dataclass(frozen=True, eq=False)
class _PortableTerm:
    """A `ScoreTerm` as combinations of the residual responses, and its weights as a fit on z."""

    y: Floats
    x: Floats
    weights: Fit | None

    @classmethod
    def like(cls, term: ScoreTerm, rows: _Rows, left: Floats, cells: int) -> "_PortableTerm":
        """The nearest to a term of the sample, whose responses have left these residuals."""
        is_y = np.arange(left.shape[1]) < rows.responses[0].shape[1]

        def combinations(own: Floats, features: ResidualFeatures) -> Floats:
            lengths = np.sqrt(squares(own))[:, None] + 1e-9
            gram, overlap = crossprod(own), crossprod(own, features.values)
            return np.linalg.lstsq(gram / lengths / lengths.T, overlap / lengths, 1e-6)[0] / lengths

        y, x = np.zeros((len(is_y), term.y.width)), np.zeros((len(is_y), term.x.width))
        y[is_y], x[~is_y] = (
            combinations(left[:, is_y], term.y),
            combinations(left[:, ~is_y], term.x),
        )
        if term.weights is None:
            return cls(y, x, None)
        # Cell means alone stay bounded, where slopes within small cells would not.
        moments = Moments.empty(term.weights.shape[1], cells).add(term.weights, rows.cells, None)
        return cls(y, x, moments.fit(term.weights.shape[1]))

    def on(self, left: Floats, cells: Integers) -> ScoreTerm:
        """The term on the rows that have these residuals."""
        y, x = (ResidualFeatures(v := combine(left, m), v, v.copy) for m in (self.y, self.x))
        return ScoreTerm(y, x, self.weights(left[:, :0], cells) if self.weights else None)

    def summed(self, scatter: Floats) -> Floats:
        """The sums of its scores, from those of the residuals' products; 0 if it has weights."""
        sums = (self.y.T @ scatter @ self.x).ravel()
        return sums if self.weights is None else np.zeros(sums.size * len(self.weights.means))

    def variances(self, covariance: Floats, sizes: Floats) -> Floats:
        """Those of its scores, if the residuals were independent and as large at every z."""
        y, x = ((m * (covariance @ m)).sum(axis=0) for m in (self.y, self.x))
        w = 1 if self.weights is None else self.weights.means**2 @ sizes / sizes.sum()
        return np.outer(y, np.outer(x, w)).ravel()


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampledComponent(Component):
    """A component that holds the sample's rows, and the ``predicted`` variances of all."""

    predicted: Floats

    def predicted_variances(self) -> Floats:
        return self.predicted


def _scores(
    piece: ModelFrame, reading: _Reading, fit: Fit, plans: list[list[_PortableTerm]], unit: float
) -> Floats:
    """The cases and their squared weights; then each component's Σ s, Σ ss' and Σ‖s‖⁴."""
    counts = spelt_out(piece.counts, piece.n)
    weights = np.ones(piece.n) if piece.weights is None else piece.weights / unit
    # A row of c cases adds c·s to the sum, and c·ss' to the products.
    roots, total = np.sqrt(counts), np.zeros(())
    mass = None if piece.mass is None else roots * weights
    for rows, found in reading.chunks(piece):
        left, parts = cbind(found.responses) - fit(found.functions, found.cells), []
        for plan in plans:
            terms = [term.on(left, found.cells) for term in plan]
            component = Component("", 0, terms, roots[rows], None if mass is None else mass[rows])
            scores = component.scores(slice(None))
            fourth = row_squares(scores) ** 2 @ (1 / counts[rows])
            parts += [roots[rows] @ scores, crossprod(scores).ravel(), fourth]
        total = total + np.hstack(parts)
    return np.append([counts.sum(), counts @ weights**2], total)


def for_partitions(call: Call, model: ModelFrame) -> ModelFrame:
    """The model frame with a note on its sample. Refuses what only rows in memory allow."""
    refused = {"kernel", "bandwidth", "scale"} & call.changed.keys()
    refused |= {"null"} if call.options.null in ("permutation", "bootstrap") else set()
    for name in sorted(refused):
        raise KstatError(
            f"{name}={call.changed[name]!r} cannot be used with a regression on z on a Dask "
            "DataFrame; do without it, or pass data.compute()"
        )
    return model.noted(
        f"The statistic and the p-value come from all rows of the Dask DataFrame; the estimates "
        f"and the figures come from a sample of {model.n:,}."
    )


def partitioned_sums(adjustment: Adjustment) -> tuple[list[ScoreSums], list[ScoreSums]]:
    """The components' sums over all rows, before and after the allowance for bias."""
    model = adjustment.model
    partitions = model.partitions
    assert partitions is not None
    assert model.given is not None
    blocks, n = (*adjustment.arrangement.swapped(model.blocks), model.given), partitions.n
    points, pieces = list(map(block_points, blocks)), partitions.read(blocks)
    reading = _Reading.of(points, adjustment, n)
    moments: Moments = pieces.map(_moments, reading).merge("Regressions")
    sample, unit = reading(points), moments.sizes.sum() / n
    width = sum(side.shape[1] for side in sample.responses)
    halvings = min(points[2].width + 1, MOST_HALVINGS, reading.depth)
    fit, coarse = moments.fit(width), moments.merged(2**halvings).fit(width)
    left = cbind(sample.responses) - fit(sample.functions, sample.cells)
    found = components(*adjustment.sides)
    plans = [
        [_PortableTerm.like(t, sample, left, len(moments.sizes)) for t in c.terms] for c in found
    ]
    sums: Floats = pieces.map(_scores, reading, fit, plans, unit).merge("Scores")
    (cases, square), sums = sums[:2], sums[2:]
    partitions.require_unchanged(cases)
    finer = 2 ** (halvings / max(points[2].width, 1))
    before, after, samples, spare = [], [], [], max(1 - fit.df / n, 0.1)
    for component, plan in zip(found, plans, strict=True):
        k = component.width
        total, outer, (fourth,), sums = np.split(sums, np.cumsum([k, k * k, 1]))
        predicted = [term.variances(fit.scatter / unit / n, moments.sizes) for term in plan]
        own = {field.name: getattr(component, field.name) for field in fields(component)}
        sampled = _SampledComponent(**own, predicted=square * np.concatenate(predicted))
        whole = ScoreSums.of_sums(sampled, n, total, outer.reshape(k, k) / spare, fourth)
        if whole.covariance.trace() > 0:
            removed = [term.summed((coarse.scatter - fit.scatter) / unit) for term in plan]
            share = (fit.df - coarse.df) / n * square / n
            before.append(whole)
            after.append(less_cell_bias(whole, np.concatenate(removed), share, finer, n))
            samples.append(_on_sample(whole, plan, left, sample.cells, n))
    return before, list(less_sample_bias(after, before, samples, adjustment.sides, n))


def _on_sample(
    whole: ScoreSums, plan: list[_PortableTerm], left: Floats, cells: Integers, n: int
) -> ScoreSums:
    """The sample's scores under the fit on all n cases, with the mean that those have."""
    terms = []
    for term, like in zip(whole.component.terms, plan, strict=True):
        new = like.on(left, cells)
        y, x = replace(term.y, values=new.y.values), replace(term.x, values=new.x.values)
        terms.append(ScoreTerm(y, x, new.weights))
    own = whole.component
    sums = ScoreSums.of(Component(own.name, own.share, terms, own.inflation, own.mass))
    total = whole.total * (len(left) if own.mass is None else own.mass.sum()) / n
    return replace(sums, total=total, statistic=float(total @ total) / len(left))
