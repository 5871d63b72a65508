"""The estimates of a kernel test and the interval of its effect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kstat.inference.layout import Layout
from kstat.inference.problem import Problem
from kstat.measures.effect import Association
from kstat.measures.interval import UnitEffect
from kstat.measures.pair import Pair
from kstat.measures.routes import Comparison
from kstat.runtime import working

FEWEST_INTERVAL_ROWS = 6


def association_of(problem: Problem, pair: Pair) -> Association:
    """The sizes of the association, without the pairs of rows that depend on each other."""
    association = Association.of(pair, problem.sizes)
    if problem.layout.are_rows_independent:
        return association
    between = _unit_effect(problem.comparison, problem.layout)
    return replace(association, corrected=between.corrected, unbiased=between.unbiased)


def lazy_interval(
    stored: Comparison, layout: Layout, association: Association, level: float
) -> Callable[[], tuple[float, float]]:
    """The effect's interval, to be computed if it is asked for."""
    return partial(_interval, stored, layout, association.corrected, level)


def agreeing(
    interval: Callable[[], tuple[float, float]], pvalue: float, level: float
) -> Callable[[], tuple[float, float]]:
    """The interval, made to reach 0 if the test does not reject at its level."""
    return partial(_from_zero, interval) if pvalue > 1 - level else interval


def _from_zero(interval: Callable[[], tuple[float, float]]) -> tuple[float, float]:
    return 0.0, interval()[1]


def _interval(
    comparison: Comparison, layout: Layout, corrected: float, level: float
) -> tuple[float, float]:
    if comparison.n < FEWEST_INTERVAL_ROWS:
        return 0.0, 1.0
    with working():
        return _unit_effect(comparison, layout).interval(corrected, level)


def _unit_effect(comparison: Comparison, layout: Layout) -> UnitEffect:
    pair = comparison.low_rank(64 if comparison.n <= 100_000 else 16)
    if layout.is_plain:
        return UnitEffect.of_rows(*pair.features)
    flips = layout.flips(0, np.random.default_rng(0))
    effect = UnitEffect.of_units(*pair.features, flips.units, flips.clusters, layout.strata)
    return replace(effect, unbiased=effect.unbiased * pair.gain)
