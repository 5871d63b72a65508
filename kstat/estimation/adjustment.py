"""Functions of z learnt for the groups and for a response, and the propensities that they give.

The learners are those of the conditional tests. A function that either regression finds enters the
response's model, as in double selection (Belloni, Chernozhukov and Hansen 2014). So a bias is left
only by what both have missed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import cross_table, dense_codes, indicators, stratum_means
from kstat.errors import KstatError
from kstat.estimation.means import OutcomeModel, Population
from kstat.formula import Block, Variable
from kstat.kernels.points import Points
from kstat.regression.canonical import MixedTable, rescaled, winsorised
from kstat.regression.covariates import MOST_INDICATORS, Covariates, Regressor
from kstat.regression.projection import (
    Projection,
    cbind,
    crossprod,
    row_squares,
    squares,
    standardised,
    unit_length,
)
from kstat.regression.residualiser import regress
from kstat.regression.selection import TrainingData
from kstat.runtime import require_memory

# Both tuned on the rows "tuning" of `python -m benchmarks contrast`: the ridge on a group's own
# coefficients, for each function; and what a search misses, in variances of the noise.
RIDGE, MISSED = 0.5, 3.0
# The rest are set by judgement, and checked by that command.
# A factor makes matched sets if it has more levels than this, or fewer cases of a group in each.
MOST_LEVELS, FEWEST_IN_LEVEL = 30, 3
# z's distinct values are the strata if each holds so many cases of every group.
FEWEST_IN_CELL = 5
# Rows are discrete if there are this many different ones for each value of z, or fewer in all.
SHARED_CELLS, FEWEST_DISTINCT = 1.1, 30
# The prior variance of a log odds.
LOGIT_VARIANCE = 10.0
# No row counts for more than this many times its group's usual inverse propensity.
MOST_WEIGHT = 50
# Limits on time and memory: the cases that counts are expanded to for the learners, and the cells
# that become indicators.
MOST_CASES, MOST_CELLS = 20_000, 300


def matched_sets(given: Block, groups: int, cases: float) -> Variable | None:
    """The factor of z, such as pairs or sites, within whose levels the groups are compared."""
    factors = [variable for variable in given.variables if variable.kind == "nominal"]
    largest = max(factors, key=lambda factor: len(factor.levels), default=None)
    most = min(MOST_LEVELS, max(cases / (FEWEST_IN_LEVEL * groups), 4))
    return largest if largest and len(largest.levels) > most else None


@dataclass(frozen=True, eq=False)
class GroupAdjustment:
    """The regressions on z for one comparison. Each of the matched ``sets`` holds every group."""

    given: Block
    response: Block
    groups: Integers
    population: Population
    regressor: Regressor = "auto"
    sets: Variable | None = None

    @cached_property
    def _columns(self) -> Floats:
        """z but for the sets. Factors are not crossed, since their cells may lack a group."""
        variables = [v for v in self.given.variables if v is not self.sets]
        n, levels = len(self.groups), sum(len(v.levels) for v in variables if v.kind == "nominal")
        if levels > MOST_INDICATORS:
            raise KstatError(
                f"beside its largest factor, {self.given.name} has {levels:,} levels, and the "
                f"limit is {MOST_INDICATORS:,}; merge levels or leave a factor out"
            )
        require_memory(64 * n * levels, "the regression on z", "merge levels of its factors")

        def numbers(v: Variable) -> Floats:
            if v.kind == "nominal":
                return indicators(v.values)[:, int(len(v.levels) == 2) :]
            return v.codes[:, None].astype(float) if v.kind == "ordinal" else v.values

        return cbind([np.empty((n, 0)), *map(numbers, variables)])

    @cached_property
    def _cells(self) -> Integers | None:
        """Strata that take up all of z, if there are such. Then nothing has to be learnt."""
        if self.sets and not self._columns.size:
            return self.sets.values
        is_linear = isinstance(self.regressor, str) and self.regressor == "linear"
        is_one_factor = len(self.given.variables) == 1 and self.given.is_nominal
        if self.sets or (is_linear and not is_one_factor):
            return None
        cells = dense_codes(*self.given.columns)
        least = cross_table(cells, self.groups, self.population.counts).min()
        return cells if least >= FEWEST_IN_CELL else None

    @property
    def is_saturated(self) -> bool:
        """Whether the groups are simply compared within strata."""
        return self._cells is not None

    @cached_property
    def _learning_rows(self) -> tuple[Integers, Integers]:
        """The rows that the learners see, and each row's place among them.

        Copies of a row would let them learn its noise, so they see one. But where rows are alike
        only because all variables take few values, how often each occurs is the information.
        """
        counts, cells = self.population.counts, dense_codes(*self.given.columns)
        if cells.max() + 1 < counts.sum():
            values = [v.values for v in self.response.variables if v.has_columns]
            outcomes = dense_codes(*np.column_stack([self.groups, *values]).T)
            _, rows, places = np.unique(dense_codes(cells, outcomes), True, True)
            is_discrete = len(rows) > max(SHARED_CELLS * (cells.max() + 1), 2 * outcomes.max())
            if not is_discrete and FEWEST_DISTINCT <= len(rows) < counts.sum():
                return rows, places
        repeats = np.ceil(counts * min(MOST_CASES / counts.sum(), 1.0)).astype(np.intp)
        return np.repeat(np.arange(len(counts)), repeats), repeats.cumsum() - repeats

    @property
    def _cases(self) -> Integers:
        return self._learning_rows[0]

    @cached_property
    def _covariates(self) -> Covariates:
        cases, clusters = self._cases, self.population.clusters
        nominal = (self.sets.values[cases],) if self.sets else ()
        points = Points(len(cases), (self._columns[cases],), nominal)
        clusters = None if clusters is None or self.sets else clusters[cases]
        return Covariates(points, self.given.name, self.regressor, clusters=clusters)

    def _learnt(self, targets: Floats, span: Projection) -> tuple[Projection, float, Floats]:
        """The span with the functions that predict these targets, and the search's complexity.

        The last is any leverage of the rows that the span does not show.
        """
        z = self._covariates
        data, side = TrainingData.of(z, MixedTable(standardised(targets)))
        regression = regress(side.columns, data)
        found = regression.span
        functions = found.basis
        hidden: Floats = np.zeros(z.n)
        if found.strata is not None and found.strata is not z.strata:
            if found.df <= MOST_CELLS:
                functions = indicators(found.strata)
            else:
                functions, hidden = found.fitted(targets), found.leverage
        return span.extended(functions) if functions.size else span, regression.complexity, hidden

    @cached_property
    def _indicators(self) -> Floats:
        return indicators(self.groups, self._cases)[:, int(self.groups.max() == 1) :]

    @cached_property
    def _group_span(self) -> Projection:
        return self._learnt(self._indicators, self._covariates.span)[0]

    def _functions(self, span: Projection) -> Floats:
        """A span's functions on the rows, each of variance 1."""
        require_memory(32 * span.width * len(self.groups), "the regression on z", "use fewer rows")
        functions = span.basis[self._learning_rows[1]]
        functions *= np.sqrt(span.n)
        return functions

    @cached_property
    def propensities(self) -> Floats:
        """The chance of each group at each row's z: a ridge logistic regression, group by group."""
        population = self.population
        mass = population.row_shares
        if self._cells is not None:
            table = cross_table(self._cells, self.groups, mass)
            return np.asarray(table / table.sum(axis=1, keepdims=True))[self._cells]
        functions = self._functions(self._group_span)
        if not functions.size:
            return np.tile(np.bincount(self.groups, mass), (len(mass), 1))
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver="newton-cholesky", tol=1e-8)
        # The weights sum to the effective number of rows, so that the penalty has its usual force.
        mass = mass * min(float(1 / (mass @ population.shares)), len(self._cases))
        # This sets the penalty, whose own parameter has different names in scikit-learn's versions.
        mass *= LOGIT_VARIANCE / functions.shape[1]
        count = int(self.groups.max()) + 1
        chances = [
            model.fit(functions, self.groups == group, mass).predict_proba(functions)[:, 1]
            for group in range(int(count == 2), count)
        ]
        return np.column_stack([1 - chances[0], *chances] if count == 2 else chances)

    def bounded_propensity(self, group: int) -> Floats:
        """The group's propensity, kept from the values that would let one row outweigh the rest."""
        usual = self.population.row_shares @ (self.groups == group)
        return np.asarray(np.maximum(self.propensities[:, group], usual / MOST_WEIGHT))

    def outcome_model(self, response: Floats) -> tuple[OutcomeModel, Floats]:
        """The model for the columns of one response, and each group's allowance for bias in each.

        A group alone cannot fit functions that live where it is scarce. So all the groups fit one
        prognostic score, which each then takes freely, and their own departures from it are shrunk.
        """
        n, are_units = len(self.groups), self.sets is not None
        bias = np.zeros((self.groups.max() + 1, response.shape[1]))
        if self._cells is not None:
            empty = np.empty((n, 0))
            return OutcomeModel(empty, self._cells, are_units, np.empty(0), np.zeros(n)), bias
        span, raw = self._group_span, response[self._cases]
        hidden: Floats = np.zeros(len(raw))
        targets = self._unshifted(cbind([rescaled(winsorised(column)) for column in raw.T]), span)
        if (varies := targets.std(axis=0) > 1e-9).any():
            span, complexity, hidden = self._learnt(targets[:, varies], span)
            bias = self._bias(rescaled(raw), span, complexity) * _spread(raw)
        functions = self._functions(span)
        slopes = crossprod(span.basis, self._unshifted(rescaled(raw), span))
        slopes = unit_length(slopes[:, squares(slopes) > 1e-12 * span.n])
        penalties = np.repeat([RIDGE * span.width, 1e-6], [span.width, slopes.shape[1]])
        # Copies of a row say nothing more about the functions, so they must not outweigh the ridge.
        penalties *= self.population.counts.sum() / len(self._cases)
        strata = self.sets.values if self.sets else np.zeros(n, dtype=np.intp)
        leverage = row_squares(functions) / span.n + hidden[self._learning_rows[1]]
        functions = np.hstack([functions, functions @ slopes])
        return OutcomeModel(functions, strata, are_units, penalties, leverage), bias

    def _unshifted(self, targets: Floats, span: Projection) -> Floats:
        """The targets less the groups' own shifts, as a partially linear model has them."""
        labels = self._indicators
        shifts = np.linalg.lstsq(span.residuals(labels), span.residuals(targets), rcond=1e-6)[0]
        return np.asarray(targets - labels @ shifts)

    def _bias(self, targets: Floats, span: Projection, complexity: float) -> Floats:
        """The bias of each group's means if what the learners missed is like what they found.

        A search stops where squared bias and variance are of one order, so the missed sum of
        squares is taken as MISSED·σ² for each unit of complexity. It is taken to be as unevenly
        spread over the groups as the fit's nonlinear part, in proportion to their variances.
        """
        z, targets = self._covariates, self._unshifted(targets, span)
        left = span.residuals(targets)
        learnt = z.span.residuals(targets) - left
        missed = MISSED * complexity * squares(left) / max(z.n - span.df, 1) * z.n / z.m
        share = missed / np.maximum(squares(learnt), missed + 1e-100)
        mass = self.population.weights[self._cases]
        return np.asarray(share * stratum_means(learnt, self.groups[self._cases], mass))


def _spread(columns: Floats) -> Floats:
    """The standard deviations, by way of the range so that no square overflows or vanishes."""
    return np.asarray(np.ptp(columns, axis=0) / np.ptp(rescaled(columns), axis=0))
