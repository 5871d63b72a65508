"""A model frame's groups, compared in each column of its response."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import cross_table, dense_codes, indicators, rows_by_code
from kstat.errors import KstatError, first_few
from kstat.estimation.adjustment import GroupAdjustment, matched_sets
from kstat.estimation.differences import Distribution, Estimates, Means, simultaneous_tail
from kstat.estimation.means import GroupMean, Population
from kstat.formula import ModelFrame, Variable
from kstat.masses import spelt_out
from kstat.regression.covariates import Regressor

# A group is scarce at a value of z where it is this much rarer than overall. For two equal groups
# that is a propensity under 0.05. The population's shares at which that is noted, and refused,
# are set by judgement; `python -m benchmarks contrast` shows the coverage between them.
SCARCE, NOTED_SHARE, REFUSED_SHARE = 0.1, 0.02, 1 / 3
# The places at which a band holds, and the most values that their scores may take up.
PLACES, FEWEST_PLACES, MOST_SCORES = 60, 20, 10**7


@dataclass(frozen=True, eq=False)
class Comparison:
    """The groups of ``model``, whose right side is one nominal variable."""

    model: ModelFrame
    population: Population
    adjustment: GroupAdjustment | None = None
    #: The rows of each group that were left out, as their matched set lacks another group.
    unmatched: Integers | None = None

    @classmethod
    def of(cls, model: ModelFrame, regressor: Regressor = "auto") -> "Comparison":
        """Refuses groups that do not overlap in z."""
        population, groups = _population(model), model.blocks[1].variables[0]
        if model.given is None:
            return cls(model, population)
        sets = matched_sets(model.given, len(groups.levels), population.counts.sum())
        unmatched = None
        if sets is not None:
            at = model.given.variables.index(sets)
            model, unmatched = _matched(model, sets, population.counts)
            assert model.given is not None
            sets, population = model.given.variables[at], _population(model)
            clusters = population.clusters
            if clusters is None or dense_codes(clusters, sets.values).max() == clusters.max():
                population = replace(population, clusters=sets.values)
        codes = model.blocks[1].variables[0].values
        assert model.given is not None
        adjustment = GroupAdjustment(
            model.given, model.blocks[0], codes, population, regressor, sets
        )
        comparison = cls(model, population, adjustment, unmatched)
        if comparison.scarcity.max() > REFUSED_SHARE:
            raise KstatError(
                f"{comparison.scarcity_clause()}. So the groups overlap too little to be compared "
                "at equal values; keep only the rows in which every group occurs, or leave out "
                "the covariates that all but fix the group"
            )
        return comparison

    @property
    def groups(self) -> Variable:
        return self.model.blocks[1].variables[0]

    @cached_property
    def members(self) -> list[Integers]:
        """Each group's rows."""
        return rows_by_code(self.groups.values)

    @cached_property
    def scarcity(self) -> Floats:
        """For each group, the share of the population at whose z it is scarce."""
        if self.adjustment is None or (self.adjustment.sets and self.adjustment.is_saturated):
            return np.zeros(len(self.members))
        mass = self.population.row_shares
        usual = np.bincount(self.groups.values, mass)
        return np.asarray(mass @ (self.adjustment.propensities < SCARCE * usual))

    def scarcity_clause(self) -> str:
        """Which group is scarcest, and for how many."""
        assert self.model.given is not None
        group = int(self.scarcity.argmax())
        return (
            f"{self.scarcity[group]:.0%} of the {'rows' if self.model.counts is None else 'cases'} "
            "have values of "
            f"{first_few([v.name for v in self.model.given.variables], 4)} at which "
            f"{self.groups.name} is hardly ever {self.groups.levels[group]}"
        )

    @cached_property
    def plain_means(self) -> list[GroupMean]:
        """Each group's mean with no regard to z."""
        return [GroupMean(self.population, rows) for rows in self.members]

    def responses(self, variable: Variable) -> Iterator["ResponseColumn"]:
        """Each numeric column, or each level's indicator. An ordered level takes in those above."""
        if variable.kind == "numeric":
            for name, values in zip(variable.column_names, variable.values.T, strict=True):
                means, bias = self._means(values[:, None])
                yield ResponseColumn(name, f"{name} = 1", values, means, bias[:, 0])
            return
        levels, columns, relation = variable.levels, indicators(variable.codes), "="
        if variable.kind == "ordinal" and len(levels) > 2:
            columns, relation = columns[:, ::-1].cumsum(axis=1)[:, ::-1], "≥"
        if variable.kind == "ordinal" or len(levels) == 2:
            levels, columns = levels[1:], columns[:, 1:]
        means, bias = self._means(columns)
        for level, values, own in zip(levels, columns.T, bias.T, strict=True):
            event = f"{variable.name} {relation} {level}"
            name = variable.name if variable.levels == ("False", "True") else event
            yield ResponseColumn(name, event, values, means, own)

    def _means(self, response: Floats) -> tuple[list[GroupMean], Floats]:
        adjustment = self.adjustment
        if adjustment is None or not np.ptp(response, axis=0).all():
            return self.plain_means, np.zeros((len(self.members), response.shape[1]))
        model, bias = adjustment.outcome_model(response)
        means = [
            GroupMean(self.population, rows, adjustment.bounded_propensity(group), model)
            for group, rows in enumerate(self.members)
        ]
        return means, bias


def _population(model: ModelFrame) -> Population:
    counts, weights = (spelt_out(each, model.n) for each in (model.counts, model.weights))
    clusters = model.cluster.values if model.cluster else None
    return Population(counts, weights / weights.max(), clusters)


def _matched(model: ModelFrame, sets: Variable, counts: Floats) -> tuple[ModelFrame, Integers]:
    """The rows of the sets that hold every group, and how many each group loses."""
    groups = model.blocks[1].variables[0]
    is_whole = cross_table(sets.values, groups.values, counts).min(axis=1) > 0
    kept = is_whole[sets.values]
    if is_whole.sum() < 2 or counts[kept].sum() < counts.sum() / 2:
        raise KstatError(
            f"only {is_whole.sum():,} of the {len(is_whole):,} levels of {sets.name} hold every "
            f"group of {groups.name}, so the groups overlap too little to be compared within "
            f"them; if {groups.name} was assigned to whole levels, name those in cluster="
        )
    lost = np.bincount(groups.values, counts * ~kept).astype(np.intp)
    return model if kept.all() else model.take(np.flatnonzero(kept)), lost


@dataclass(frozen=True, eq=False)
class DistributionBands:
    """Distribution functions at some ``places``: each group's, and each less the first group's."""

    places: Floats
    curves: list[Estimates]
    differences: list[Estimates]


@dataclass(frozen=True, eq=False)
class ResponseColumn:
    """One column of numbers. An interval's level is 1 − ``alpha``."""

    name: str
    #: What a value of 1 means, if it `is_share`.
    event: str
    values: Floats
    groups: list[GroupMean]
    #: How much too high each group's values may be, for what the regressions on z have missed.
    bias: Floats

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least value, and half the way from there to the greatest, which cannot overflow."""
        low, high = float(self.values.min()), float(self.values.max())
        return low, high / 2 - low / 2 or 0.5

    @cached_property
    def is_binary(self) -> bool:
        """Whether it has at most two values, so that its mean says everything."""
        return bool(((self.values == self.values.min()) | (self.values == self.values.max())).all())

    @property
    def is_share(self) -> bool:
        """Whether its values are 0 and 1."""
        return self.is_binary and self._range == (0, 0.5)

    def _mean(self, group: int) -> Means:
        mean, (low, half) = self.groups[group], self._range
        return Means(mean, *mean.of((self.values[mean.rows, None] / 2 - low / 2) / half))

    @cached_property
    def means(self) -> Floats:
        """Each group's mean."""
        means = np.array([(g.counts * g.weights) @ self.values[g.rows] for g in self.groups])
        return means.clip(self.values.min(), self.values.max()) if self.is_binary else means

    @cached_property
    def distributions(self) -> list[Distribution]:
        return [Distribution(group, self.values[group.rows]) for group in self.groups]

    def mean_difference(self, group: int, reference: int, alpha: float) -> Estimates:
        """The group's mean less the reference's."""
        scaled = self._mean(group).less(self._mean(reference), alpha / 2, self.is_binary)
        scaled.value[np.abs(scaled.value) < 1e-15] = 0  # Equal but for rounding.
        return scaled.scaled(2 * self._range[1]).allowing(self.bias[group] - self.bias[reference])

    def quantile_differences(self, group: int, reference: int, alpha: float) -> Estimates:
        """The group's quantiles less the reference's."""
        gaps = self.distributions[group].less(self.distributions[reference], alpha / 2)
        return gaps.allowing(self.bias[group] - self.bias[reference])

    def bands(self, alpha: float, draws: int, rng: np.random.Generator) -> DistributionBands:
        """All the curves' bands hold at once, and so do all the differences'."""
        count = int(np.clip(MOST_SCORES / len(self.values), FEWEST_PLACES, PLACES))
        each = -(-count // len(self.groups))
        shares = (np.arange(each) + 0.5) / each
        places = np.unique([own.observed_quantiles(shares) for own in self.distributions])
        first, curves, differences = self.distributions[0].at(places), [], []
        for group, distribution in enumerate(self.distributions):
            own = distribution.at(places) if group else first
            tail = simultaneous_tail(own.scores, alpha / len(self.groups), draws, rng)
            curves.append(own.binomial(tail, np.array(max(own.group.df, 1)), True).monotone())
            if group:
                scores = own.scores - first.scores
                tail = simultaneous_tail(scores, alpha / (len(self.groups) - 1), draws, rng)
                differences.append(own.less(first, tail, are_shares=True, is_exact=True))
        return DistributionBands(places, curves, differences)
