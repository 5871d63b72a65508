"""What the statistics of two kernels are given, and the effect that they all report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.grams.centred import CentredGrams, Strata
from kstat.grams.effect import Association, UnitEffect
from kstat.grams.routes import BlockPair
from kstat.inference.options import Options
from kstat.inference.result import stored_pair
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Statistic
from kstat.kernels.features import Features
from kstat.masses import Masses
from kstat.nulls.bootstrap import dealt
from kstat.nulls.permutations import Permutations
from kstat.results import About, Interval, NullDistribution
from kstat.results.null import rejects
from kstat.runtime import working

KERNEL_NULLS = ("auto", "permutation", "spectral", "gamma", "bootstrap")
# With more rows, or more distinct rows, a block has too many arrangements to list.
ENUMERABLE_ROWS, FEW_CLASSES = 10_000, 16


@dataclass(frozen=True)
class KernelTest:
    """All that tells one kernel test from another.

    Its statistic is ``factor``·⟨A, B⟩/n, or ⟨A, B⟩ itself where ``factor`` is None.
    """

    title: str
    measure: str
    groups: bool
    factor: float | None
    estimates: Callable[[Association], dict[str, float]]
    about: About
    further_estimates: Callable[["Problem"], dict[str, float]] | None = None

    def multiplier(self, n: int) -> float:
        """What turns ⟨A, B⟩ into the statistic."""
        return 1.0 if self.factor is None else self.factor / n


@dataclass(frozen=True, eq=False)
class Problem:
    """A test on a design. For groups, ``pair.x`` holds the labels.

    Where strata have shifted the frame's numbers, ``observed`` has them as they were.
    """

    test: KernelTest
    model: ModelFrame
    options: Options
    scheme: ResamplingScheme
    pair: BlockPair
    observed: ModelFrame | None = None

    @property
    def sizes(self) -> Integers | Floats | None:
        """The sizes of the groups, in a test of groups."""
        return self.pair.group_sizes() if self.test.groups else None

    @cached_property
    def stored(self) -> BlockPair:
        """What a result may keep of the pair."""
        return stored_pair(self.pair.at_hand())

    def row_classes(self) -> tuple[Integers | None, Integers | None]:
        """Which rows of each block are identical, if the arrangements may be few enough to list."""
        if self.pair.n > ENUMERABLE_ROWS:
            return None, None
        return self.pair.y.points.classes(FEW_CLASSES), self.pair.x.points.classes(FEW_CLASSES)

    def varying(self, grams: CentredGrams) -> CentredGrams:
        """The ``grams``; refuses a kernel under which a block is constant."""
        y, x = self.pair.y, self.pair.x
        for block, sums in ((y, grams.sums.y), (x, grams.sums.x)):
            block.require_finite(sums.square)
            block.require_varying(sums.square > 0 and sums.trace > 0)
        if not 1e-250 < grams.sums.y.square * grams.sums.x.square < 1e250:
            raise KstatError(
                f"the units of {y.name} and {x.name} are too large or too small to compute with; "
                "rescale them, or pass scale=True"
            )
        if self.options.estimator == "unbiased" and grams.sums.n < 4:
            raise KstatError(f'estimator="unbiased" needs 4 rows or more; found {grams.n}')
        return grams


@dataclass(frozen=True)
class Effect:
    """An effect that a search has measured for itself, on the scale from 0 to 1."""

    estimate: float
    interval: Interval

    def bounds(self) -> Interval:
        """Its interval."""
        return self.interval


@dataclass(frozen=True, eq=False)
class KernelStatistic(Statistic):
    """A statistic of a problem's two blocks."""

    nulls: ClassVar[tuple[str, ...]] = KERNEL_NULLS

    problem: Problem

    @property
    def balance(self) -> float:
        """The cost of shuffling y's rows over that of shuffling x's."""
        return 1.0

    def pairings(
        self, scheme: ResamplingScheme, count: int, rng: np.random.Generator
    ) -> Permutations:
        return scheme.permutations(count, rng, self.problem.row_classes(), self.balance)

    def grams_for_estimates(self, null: NullDistribution) -> CentredGrams:
        """The Gram matrices from which the estimates come, once it has been judged."""
        return self.problem.varying(self.problem.pair.grams())

    def concluded(
        self, null: NullDistribution, overall: float
    ) -> tuple[NullDistribution, Effect | None]:
        """The final null, and an effect to report if the ``overall`` one misses what was found."""
        return null, None


# On fewer rows the interval is all of [0, 1].
FEWEST_INTERVAL_ROWS = 6
# The features a side behind the interval, and the fewer on many rows. Set by judgement, for time.
INTERVAL_RANK, COARSE_RANK, COARSE_ROWS = 64, 16, 100_000


def association_of(problem: Problem, grams: CentredGrams) -> Association:
    """The sizes of the association, without the pairs of rows that depend on each other."""
    association = Association.of(grams, problem.sizes)
    if problem.scheme.are_rows_independent:
        return association
    between = _unit_effect(problem.pair, problem.scheme)
    return replace(association, corrected=between.corrected, unbiased=between.unbiased)


def lazy_interval(
    stored: BlockPair, scheme: ResamplingScheme, association: Association, level: float
) -> Callable[[], Interval]:
    """The effect's interval, to be computed if it is asked for."""
    return partial(_interval, stored, scheme, association.corrected, level)


def consistent_interval(
    interval: Callable[[], Interval], pvalue: float, level: float
) -> Callable[[], Interval]:
    """The interval, made to reach 0 if the test does not reject at its level."""
    return interval if rejects(pvalue, level) else partial(_from_zero, interval)


def _from_zero(interval: Callable[[], Interval]) -> Interval:
    return 0.0, interval()[1]


def _interval(
    pair: BlockPair, scheme: ResamplingScheme, corrected: float, level: float
) -> Interval:
    if pair.cases < FEWEST_INTERVAL_ROWS:
        return 0.0, 1.0
    with working():
        return _unit_effect(pair, scheme).interval(corrected, level)


def _unit_effect(pair: BlockPair, scheme: ResamplingScheme) -> UnitEffect:
    grams = pair.low_rank(INTERVAL_RANK if pair.n <= COARSE_ROWS else COARSE_RANK)
    effect = unit_effect(grams.lean_features if scheme.is_plain else grams.features, scheme)
    return effect if scheme.is_plain else replace(effect, unbiased=effect.unbiased * grams.gain)


def unit_effect(features: tuple[Features, Features], scheme: ResamplingScheme) -> UnitEffect:
    """The effect of two blocks' features, between the scheme's independent units."""
    is_by_row = scheme.is_weighted and scheme.independent_units().max() + 1 == scheme.n
    if scheme.is_plain or (is_by_row and scheme.strata is None and scheme.counts is None):
        return UnitEffect.of_rows(*features, scheme.masses)
    if scheme.counts is not None and scheme.are_rows_independent:
        rows, clusters, counts = dealt(scheme.counts)
        strata = scheme.strata and Strata(scheme.strata.codes[rows], counts)
        scheme = ResamplingScheme(len(rows), strata, clusters, masses=Masses(counts, None))
        features = features[0][rows], features[1][rows]
    multipliers = scheme.multipliers(0, np.random.default_rng(0))
    return UnitEffect.of_units(*features, multipliers, scheme.strata)
