"""The path of every kernel and distance test of two blocks, from the kernels to the result."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kstat.adaptive import has_bandwidth, search_bandwidths
from kstat.adaptive.looks import Plan
from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.grams.routes import BlockPair
from kstat.hsic.alignment import aligned
from kstat.hsic.figures import kernel_figures
from kstat.hsic.inner_product import InnerProduct
from kstat.hsic.methods import with_methods
from kstat.hsic.partitions import on_partitions, partitioned_pair
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call
from kstat.inference.encode import embed_blocks, embed_groups
from kstat.inference.problem import (
    KernelStatistic,
    KernelTest,
    Problem,
    association_of,
    consistent_interval,
    lazy_interval,
)
from kstat.inference.result import build_result, kernel_notes, kernel_parameters
from kstat.inference.scheme import ResamplingScheme, masses_of, strata_of, with_cases_as_needed
from kstat.kernels.features import densify
from kstat.kernels.supplied import Indefinite, PositivePart
from kstat.masses import spelt_out
from kstat.results import Details, HTest, NullDistribution

# The features, and the levels of a factor, by which the rows' dependence is measured. Set by
# judgement, and checked on the panels of dependent rows.
MEMORY_RANK, MEMORY_LEVELS = 8, 64

# The most by which two groups' mean weights differ. Tuned on a shift in 40 to 120 rows, where the
# power was unharmed at a ratio of 30, and 0 at 10,000.
MOST_GROUP_RATIO = 20


def run(test: KernelTest, call: Call, model: ModelFrame) -> HTest:
    """Carry out a test of two blocks."""
    if model.partitions:
        return on_partitions(partial(_run, test), call, model)
    return _run(test, call, model)


def _run(test: KernelTest, call: Call, model: ModelFrame, scan: Plan | None = None) -> HTest:
    problem, rng = kernel_problem(test, call, model), call.generator()
    statistic = _statistic(problem, call, rng, scan)
    return _result(call, statistic, calibrate(statistic, problem.scheme, call.options, rng))


def kernel_problem(test: KernelTest, call: Call, model: ModelFrame) -> Problem:
    """Choose the kernels, and how the rows may be resampled."""
    call.require_two_sides(model, "y ~ group" if test.groups else "y ~ x")
    options = call.options
    observed, strata = strata_of(with_cases_as_needed(model), call.name)
    model = _with_comparable_groups(observed) if test.groups else observed
    masses = masses_of(model)
    if masses and masses.weights is not None and options.estimator == "unbiased":
        raise KstatError(
            'estimator="unbiased" has no meaning with weights=, whose p-value leaves out each '
            "row's own term as it is; leave it out, and read the unbiased estimate in the result"
        )
    model = model if strata is None else aligned(model, strata)
    sides = embed_blocks(model.blocks[: 1 if test.groups else 2], options, masses=masses)
    if test.groups:
        sides.append(embed_groups(model.blocks[1].variables[0], masses))
    pair = BlockPair(sides[0], sides[1], options.rank, options.epsilon, strata)
    if model.partitions:
        pair = partitioned_pair(model, pair)
    scheme = ResamplingScheme.of(model, strata, partial(leading_features, pair))
    return Problem(test, model, options, scheme, pair, observed)


def _with_comparable_groups(model: ModelFrame) -> ModelFrame:
    """Each group's weights, scaled down if they dwarf another's, as for a large country's survey.

    That changes no group's distribution. The pooled rows would otherwise hold one group alone.
    """
    if model.weights is None:
        return model
    groups, weights = model.blocks[1].variables[0].values, model.weights / model.weights.max()
    cases = spelt_out(model.counts, model.n)
    usual = np.bincount(groups, cases * weights) / np.bincount(groups, cases)
    factors = np.minimum(MOST_GROUP_RATIO * usual.min() / usual, 1)
    return model if factors.min() == 1 else replace(model, weights=weights * factors[groups])


def leading_features(pair: BlockPair) -> tuple[Floats, Floats]:
    """A few centred features of each block."""

    def leading(features: Any) -> Floats:
        if features.shape[1] > MEMORY_LEVELS:
            # The commonest levels stand for a factor of many.
            features = features[:, np.argsort(-(features != 0).sum(axis=0))[:MEMORY_LEVELS]]
        return np.asarray(densify(features) - features.mean(axis=0))

    y, x = map(leading, pair.low_rank(MEMORY_RANK).features)
    return y, x


def _statistic(
    problem: Problem, call: Call, rng: np.random.Generator, scan: Plan | None
) -> KernelStatistic:
    if not call.options.searches:
        return InnerProduct(_with_whole_matrices(problem))
    if has_bandwidth(problem):
        return search_bandwidths(problem, rng, scan)
    if "bandwidth" in call.changed:
        raise KstatError(
            f'bandwidth="{call.options.bandwidth}" has no meaning here, as the kernels have no '
            "bandwidth to choose; leave it out"
        )
    return InnerProduct(_with_whole_matrices(problem))


def _with_whole_matrices(problem: Problem) -> Problem:
    """Permutations need no negative type, so they take a dissimilarity as it stands."""
    options, pair = problem.options, problem.pair
    if not problem.scheme.can_permute or options.null == "bootstrap" or options.epsilon:
        return problem
    sides = {
        name: replace(side, kernel=Indefinite(side.kernel.whole, side.kernel))
        for name, side in (("y", pair.y), ("x", pair.x))
        if isinstance(side.kernel, PositivePart)
    }
    if not sides:
        return problem
    return replace(problem, pair=replace(pair, y=sides.get("y", pair.y), x=sides.get("x", pair.x)))


def _result(call: Call, statistic: KernelStatistic, null: NullDistribution) -> HTest:
    problem, level = statistic.problem, call.options.conf_level
    test, model, scheme, stored = problem.test, problem.model, problem.scheme, problem.stored
    association = association_of(problem, statistic.grams_for_estimates(null))
    null, own = statistic.concluded(null, association.effect)
    effects = {"effect": association.effect}
    interval = lazy_interval(stored, scheme, association, level)
    if own is not None:
        effects = {"effect": own.estimate, "overall_effect": association.effect}
        interval = own.bounds
    further = test.further_estimates(problem) if test.further_estimates else {}
    pair = problem.pair.at_hand()
    sides = (pair.y,) if test.groups else (pair.y, pair.x)
    details = Details(
        parameters=kernel_parameters(sides, call.options),
        notes=(*scheme.notes, *kernel_notes(sides)),
        figures=kernel_figures(problem, null),
    )
    return build_result(
        call,
        model,
        test.title,
        with_methods(null, problem, sides),
        details,
        groups=test.groups,
        observed=problem.observed,
        hypothesis=f"true {test.measure} is greater than 0",
        estimate={**test.estimates(association), **effects, **further},
        interval=consistent_interval(interval, null.pvalue, level),
    )
