"""Regression on z for rows that lie in partitions: functions from a sample, and a fit on all rows.

What two regressions both miss shifts a test in proportion to √n, so no coefficient may be left as
the sample has it. The learners only propose functions, and least squares needs only their sums of
products, which add up over partitions. So many rows also afford a mean for each of thousands of
small cells of z, which removes much that was too faint for the sample to show.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import prod

import numpy as np
from scipy import linalg

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, indicators
from kstat.errors import KstatError
from kstat.kernels.points import Points, Rows, even_ranks
from kstat.masses import spelt_out
from kstat.regression.bases import additive_basis, basis_by_level, cosines, products
from kstat.regression.canonical import rescaled, unskewed, winsorised
from kstat.regression.network import network
from kstat.regression.projection import DEPENDENT, Projection, cbind, combine, crossprod, squares
from kstat.regression.selection import MOST_COLUMNS, MOST_INDICATED, Proposal, Task
from kstat.regression.series import SeriesEstimator, TensorProducts
from kstat.regression.trees import rules
from kstat.runtime import checkpoint, compiled

# These are set by judgement, and checked by the panels of `benchmarks/partitions`.
KNOTS = 256
# The most crossed levels that get means of their own, and the most indicators beside them.
MOST_STRATA, MOST_INDICATORS = 4096, 300
# The cosines along a column whatever the sample shows, the most levels that may have curves of
# their own, and the most functions that one learner may propose.
FEWEST_COSINES, MOST_CURVES, MOST_PROPOSED = 6, 64, 320
# What a proposal must gain to be taken, and to call up the costly learners; and their rounds.
LEAST_GAIN, CLEAR_GAIN, TREE_ROUNDS = 8, 16, 3
# Interactions are learnt for so many of the targets.
MOST_TARGETS = 6


@dataclass(frozen=True, eq=False)
class Warp:
    """A monotone function of one column, known on the sample and interpolated for other rows."""

    knots: Floats
    values: Floats

    @classmethod
    def of(cls, column: Floats, image: Floats) -> "Warp":
        """From the sample's values, which include the extremes, and their images."""
        distinct, rows = np.unique(column, return_index=True)
        image = image[rows]
        ends = cls(distinct[[0, -1]], image[[0, -1]])
        if np.allclose(ends(distinct), image, atol=1e-9):
            return ends
        steps = np.append(0, np.cumsum(np.abs(np.diff(image))))
        even = np.searchsorted(steps, np.linspace(0, steps[-1], KNOTS))
        kept = np.union1d(even_ranks(len(steps), KNOTS), np.append(even[:-1], len(steps) - 1))
        return cls(distinct[kept], image[kept])

    def __call__(self, column: Floats) -> Floats:
        return np.asarray(np.interp(column, self.knots, self.values))


@dataclass(frozen=True, eq=False)
class Places:
    """Rows of z as functions read them: standardised ``inputs``, of which ``width`` are numbers."""

    points: Points
    inputs: Floats
    width: int
    strata: Integers

    def take(self, rows: Rows) -> "Places":
        """Some of the rows."""
        inputs = np.asfortranarray(self.inputs[rows])
        return Places(self.points.take(rows), inputs, self.width, self.strata[rows])


Function = Callable[[Places], Floats]


@dataclass(frozen=True, eq=False)
class PortableFunctions:
    """Functions of z that can be evaluated on any rows, beside a mean for each stratum.

    The strata cross the factors that are ``crossed``. ``lengths`` counts the cosines along each
    numeric column, and ``others`` are all the rest.
    """

    warps: list[Warp]
    levels: list[int]
    crossed: list[int]
    lengths: list[int]
    others: tuple[Function, ...] = ()

    @classmethod
    def linear(cls, z: Points, name: str, is_curved: bool) -> "PortableFunctions":
        """The levels and slopes of a sample, and if it ``is_curved`` a few cosines."""
        levels = [int(codes.max()) + 1 for codes in z.nominal]
        crossed: list[int] = []
        others: list[Function] = []
        for at in np.argsort(levels)[::-1].tolist():
            if prod(levels[k] for k in crossed) * levels[at] <= MOST_STRATA:
                crossed.append(at)
            else:
                others.append(partial(_indicators, at, levels[at]))
        if (count := sum(levels) - sum(levels[at] for at in crossed)) > MOST_INDICATORS:
            raise KstatError(
                f"beside its largest factors, {name} has {count:,} levels, and the limit on a Dask "
                f"DataFrame is {MOST_INDICATORS}; merge levels, or pass data.compute()"
            )
        warps = []
        for at, column in enumerate(z.coordinates):
            plain = rescaled(winsorised(column))
            warped = unskewed(plain) if is_curved else plain
            warps.append(Warp.of(column, warped))
            others += [partial(_warped, at, Warp.of(column, plain))] * (warped is not plain)
        lengths = [FEWEST_COSINES if is_curved else 1] * z.width
        return cls(warps, levels, crossed, lengths, tuple(others))

    @property
    def strata(self) -> int:
        """The number of strata, some of which may be empty."""
        return prod(self.levels[at] for at in self.crossed)

    def places(self, z: Points) -> Places:
        """Any rows, prepared for these functions."""
        parts = [warp(column) for warp, column in zip(self.warps, z.coordinates, strict=True)]
        for codes, count in zip(z.nominal, self.levels, strict=True):
            marked = range(count == 2, count if count <= MOST_INDICATED else 0)
            parts += [((codes == k) * count - 1) / np.sqrt(count - 1) for k in marked]
        strata = np.zeros(z.n, np.intp)
        for at in self.crossed:
            strata = strata * self.levels[at] + z.nominal[at]
        return Places(z, cbind([np.empty((z.n, 0)), *parts]), z.width, strata)

    def __call__(self, places: Places) -> Floats:
        curves = map(cosines, places.inputs.T, self.lengths)
        rest = (function(places) for function in self.others)
        return cbind([places.inputs[:, :0], *curves, *rest])

    def span(self, places: Places) -> Projection:
        """Theirs, on some rows of the sample."""
        return Projection(places.points.n, dense_codes(places.strata)).extended(self(places))

    def learnt(self, places: Places, targets: Floats, growth: float) -> "PortableFunctions":
        """With what the learners find that z predicts of the targets.

        Series are lengthened by ``growth``, for the rows outside the sample.
        """
        if not places.width or not (task := self._task(places, targets)):
            return self
        lengths, gain = [], 0.0
        for column, length in zip(places.inputs.T, self.lengths, strict=False):
            checkpoint()
            series = SeriesEstimator.of(additive_basis(column[:, None], 2 * length + 12), task)
            found = series.propose_in_full(task, growth)
            lengths.append(max(length, found.count * (found.gain > LEAST_GAIN)))
            gain = max(gain, found.gain)
        longer = replace(self, lengths=lengths)._with_curves(places, targets, growth)
        if places.inputs.shape[1] == 1:
            return longer
        for target in targets.T[:MOST_TARGETS]:
            longer = longer._with_interactions(places, target[:, None], growth, gain > CLEAR_GAIN)
        return longer

    def _task(self, places: Places, targets: Floats) -> Task | None:
        checkpoint()
        span = self.span(places)
        left = span.residuals(targets)
        kept = squares(left) > 1e-12 * squares(targets)
        budget = min((span.n - span.df) // 4, MOST_PROPOSED)
        if budget < 2 * FEWEST_COSINES or not kept.any():
            return None
        task = Task(places.inputs[:, :MOST_COLUMNS], slice(None), span, left, targets, budget)
        return task.with_residuals(left[:, kept], targets[:, kept])

    def _with_curves(self, places: Places, targets: Floats, growth: float) -> "PortableFunctions":
        """With a curve for each level of a factor, along those columns where that pays."""
        factors = [at for at, count in enumerate(self.levels) if count <= MOST_CURVES]
        if not factors or not (task := self._task(places, targets)):
            return self
        found: list[Function] = []
        for at, along in ((at, k) for at in factors for k in range(min(places.width, 8))):
            checkpoint()
            basis = basis_by_level(places.inputs[:, along], dense_codes(places.points.nominal[at]))
            if basis.stride <= task.df_budget:
                curves = SeriesEstimator.of(basis, task).propose_in_full(task, growth)
                curve = partial(_curves, along, curves.count // basis.stride, at, self.levels[at])
                found += [curve] * (curves.gain > LEAST_GAIN)
        return replace(self, others=(*self.others, *found))

    def _with_interactions(
        self, places: Places, target: Floats, growth: float, is_curved: bool
    ) -> "PortableFunctions":
        """With products of columns, and for a plainly curved effect with trees and a network.

        Each is kept unless another gains far more, since coefficients cost next to nothing here.
        """
        if not (task := self._task(places, target)):
            return self
        found = [TensorProducts(task).propose_in_full(task, growth)]
        if is_curved or found[0].gain > CLEAR_GAIN:
            *_, trees = islice(rules(task), TREE_ROUNDS)
            found += [trees, network(task, max(found[0].gain, trees.gain))]
        least = max(LEAST_GAIN, *(proposal.gain / 2 for proposal in found))
        taken = [_portable(proposal) for proposal in found if proposal.gain > least]
        return replace(self, others=(*self.others, *taken))


def _portable(proposal: Proposal) -> Function:
    """A learner's functions, which are bound to the sample's inputs, freed of those."""
    assert isinstance(proposal.functions, partial)
    return partial(_proposed, proposal.functions.func, proposal.functions.args[1:])


def _proposed(function: Callable[..., Floats], learnt: tuple[object, ...], at: Places) -> Floats:
    return function(at.inputs[:, :MOST_COLUMNS], *learnt, slice(None))


def _indicators(factor: int, levels: int, places: Places) -> Floats:
    return indicators(places.points.nominal[factor], levels=levels)


def _warped(column: int, warp: Warp, places: Places) -> Floats:
    return warp(places.points.coordinates[column])


def _curves(column: int, length: int, factor: int, levels: int, places: Places) -> Floats:
    return products(cosines(places.inputs[:, column], length), _indicators(factor, levels, places))


@dataclass(frozen=True, eq=False)
class Fit:
    """Least squares on some functions and a mean for each cell.

    ``scatter`` holds the residuals' sums of products, and ``df`` counts the coefficients.
    """

    slopes: Floats
    means: Floats
    scatter: Floats
    df: int

    def __call__(self, functions: Floats, cells: Integers) -> Floats:
        fitted = combine(functions, self.slopes)
        fitted += self.means.take(cells, axis=1).T
        return fitted


@dataclass(frozen=True, eq=False)
class Moments:
    """For u = (functions, targets): Σ uu', and in each cell Σ u and the rows' mass."""

    gram: Floats
    totals: Floats
    sizes: Floats

    @classmethod
    def empty(cls, width: int, cells: int) -> "Moments":
        """Those of no rows."""
        return cls(np.zeros((width, width)), np.zeros((width, cells)), np.zeros(cells))

    def add(self, values: Floats, cells: Integers, mass: Floats | None) -> "Moments":
        """Take in more rows, in place."""
        rooted = values if mass is None else values * np.sqrt(mass)[:, None]
        self.gram[:] += crossprod(rooted)
        mass = spelt_out(mass, len(cells))
        _add_by_cell(np.ascontiguousarray(values.T), cells, mass, self.totals)
        self.sizes[:] += np.bincount(cells, mass, len(self.sizes))
        return self

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.gram + other.gram, self.totals + other.totals, self.sizes + other.sizes)

    def merged(self, count: int) -> "Moments":
        """With so many adjacent cells as one."""
        totals = self.totals.reshape(len(self.totals), -1, count).sum(axis=2)
        return Moments(self.gram, totals, self.sizes.reshape(-1, count).sum(axis=1))

    def fit(self, targets: int) -> Fit:
        """The regression of the last so many columns on the others."""
        k, means = len(self.gram) - targets, self.totals / (self.sizes + 1e-300)
        within, lengths = self.gram - means @ self.totals.T, np.sqrt(self.gram.diagonal()[:k])
        lengths = np.where(lengths > 0, lengths, 1)[:, None]
        gram = within[:k, :k] / lengths / lengths.T + DEPENDENT * np.eye(k)
        slopes = linalg.cho_solve(linalg.cho_factor(gram), within[:k, k:] / lengths) / lengths
        scatter = within[k:, k:] - within[k:, :k] @ slopes
        return Fit(
            slopes, means[k:] - slopes.T @ means[:k], scatter, k + int((self.sizes > 0).sum())
        )


@compiled
def _add_by_cell(columns: Floats, cells: Integers, mass: Floats, totals: Floats) -> None:
    for j in range(len(columns)):
        for i in range(len(cells)):
            totals[j, cells[i]] += mass[i] * columns[j, i]
