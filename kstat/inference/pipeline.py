"""The one path of every kernel and distance test: blocks, kernels, statistic, null, result."""

from functools import partial
from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.diagnostics.data import data_figure
from kstat.diagnostics.kernel import kernel_figures
from kstat.errors import KstatError
from kstat.formula import Design
from kstat.inference.adaptive import has_bandwidth, search_bandwidths
from kstat.inference.aligned import aligned
from kstat.inference.calibrate import calibrate, require_fitting_null, require_variation
from kstat.inference.call import Call
from kstat.inference.descriptions import (
    data_name,
    kernel_notes,
    kernel_parameters,
    question,
    route_parameters,
)
from kstat.inference.encode import embed_blocks, embed_groups
from kstat.inference.layout import Layout, strata_of
from kstat.inference.methods import about_null
from kstat.inference.problem import KernelTest, Outcome, Problem, floor_notes
from kstat.inference.sizes import agreeing, association_of, lazy_interval
from kstat.inference.stored import stored_comparison, stored_design
from kstat.kernels.features import densify
from kstat.measures.divergence import chi_square_divergence
from kstat.measures.routes import DENSE_ROWS, Comparison, is_coarse
from kstat.render.numbers import percent
from kstat.results import HTest

MEMORY_RANK, MEMORY_LEVELS = 8, 64


def run(test: KernelTest, call: Call, design: Design | None = None) -> HTest:
    """Carry out a test of two blocks, on the call's own design unless one is given."""
    problem = pose(test, call, design or call.design(test.groups))
    stored = stored_comparison(problem.comparison)
    searches, rng = problem.options.searches, call.generator()
    if searches and has_bandwidth(problem):
        return conclude(problem, search_bandwidths(problem, rng), stored, call)
    if searches and "bandwidth" in call.changed:
        raise KstatError(
            f'bandwidth="{problem.options.bandwidth}" has no meaning here, as the kernels have no '
            "bandwidth to choose; leave it out"
        )
    return conclude(problem, calibrate(problem, stored, rng), stored, call)


def pose(test: KernelTest, call: Call, design: Design) -> Problem:
    """Choose the kernels and the layout of the rows."""
    if design.one_sided or len(design.blocks) != 2:
        example = "y ~ group" if test.groups else "y ~ x"
        raise KstatError(f'{call.name} needs a formula with two sides, as in "{example}"')
    options = call.options
    observed, strata = strata_of(design, call.name)
    design = observed if strata is None else aligned(observed, strata)
    if test.groups:
        [x] = embed_blocks(design.blocks[:1], options)
        y = embed_groups(design.blocks[1].variables[0])
    else:
        x, y = embed_blocks(design.blocks, options)
    comparison = Comparison(x, y, options.rank, options.epsilon, strata)
    layout = Layout.of(design, strata, partial(leading_features, comparison))
    require_fitting_null(options.null, layout)
    return Problem(test, design, options, layout, comparison, observed)


def leading_features(comparison: Comparison) -> tuple[Floats, Floats]:
    """A few centred features of each block."""

    def leading(features: Any) -> Floats:
        if features.shape[1] > MEMORY_LEVELS:
            # The commonest levels stand for a factor of many.
            features = features[:, np.argsort(-(features != 0).sum(axis=0))[:MEMORY_LEVELS]]
        return np.asarray(densify(features) - features.mean(axis=0))

    x, y = map(leading, comparison.low_rank(MEMORY_RANK).features)
    return x, y


def conclude(problem: Problem, outcome: Outcome, stored: Comparison, call: Call) -> HTest:
    """Put an outcome together with its estimates, notes and figures."""
    test, design = problem.test, problem.design
    layout, comparison = problem.layout, problem.comparison
    pair = outcome.pair or comparison.pair()
    require_variation(problem, pair)
    association = association_of(problem, outcome.exact or pair)
    estimate = {**test.estimates(association), "effect": association.effect}
    if comparison.epsilon is not None and layout.is_plain:
        estimate["chi2_divergence"] = chi_square_divergence(comparison.x, comparison.y)
    embeddings = (comparison.x,) if test.groups else (comparison.x, comparison.y)
    parameters = {**kernel_parameters(embeddings, problem.options), **outcome.parameters}
    notes = [*design.notes, *layout.notes, *kernel_notes(embeddings), *outcome.notes]
    notes += floor_notes(outcome)
    if outcome.pair is not None:
        parameters |= route_parameters(pair.approximation)
        if pair.approximation and is_coarse(pair):
            rank, kept = pair.approximation
            notes.append(
                f"The statistic is that of a kernel of rank {rank}, which keeps {percent(kept)} of "
                "the trace. That can cost power, but the p-value is valid."
            )
    route = (
        f" ({pair.route})" if outcome.pair and (pair.n > DENSE_ROWS or pair.approximation) else ""
    )
    kept_design = stored_design(design, (stored.x, stored.y))
    observed = stored_design(problem.observed or design, (stored.x, stored.y))
    level = problem.options.conf_level
    return HTest(
        statistic=outcome.statistic,
        statistic_name=outcome.statistic_name,
        pvalue=outcome.pvalue,
        method=f"{test.title}, {outcome.how}{route}",
        data_name=data_name(design, test.groups),
        n=design.n,
        n_dropped=design.n_dropped,
        null=outcome.null,
        question=question(design, test.groups),
        hypothesis=f"true {test.measure} is greater than 0",
        notes=tuple(notes),
        seed=call.seed,
        parameters=parameters,
        estimate=estimate,
        conf_level=level,
        interval=agreeing(lazy_interval(stored, layout, association, level), outcome.pvalue, level),
        call=call.text(),
        about=test.about + outcome.about + about_null(outcome.null.kind, layout),
        figures={
            "data": partial(data_figure, observed, groups=test.groups),
            **kernel_figures(kept_design, stored, groups=test.groups, scales=outcome.scales),
            **outcome.figures,
        },
    )
