"""Joint independence of three variables or more: ``~ a + b + c``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame
from kstat.grams.routes import DENSE_ROWS
from kstat.hsic.dhsic import DHSIC_ABOUT, JointHSIC
from kstat.hsic.figures.spectrum import joint_spectrum
from kstat.hsic.methods import HSIC
from kstat.hsic.pipeline import kernel_problem
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call
from kstat.inference.encode import embed_blocks
from kstat.inference.options import Options
from kstat.inference.problem import association_of, consistent_interval, lazy_interval
from kstat.inference.result import (
    build_result,
    data_name,
    kernel_notes,
    kernel_parameters,
    question,
    stored_block,
)
from kstat.inference.scheme import ResamplingScheme, masses_of, with_cases_as_needed
from kstat.kernels.block import KernelBlock
from kstat.results import About, Details, HTest, Interval
from kstat.results.data_figures import data_figures
from kstat.results.null import is_floor
from kstat.results.plot_columns import LANDMARKS, drawable, some_rows

TwoBlockTest = Callable[[Call, ModelFrame], HTest]

MOST_VARIABLES = 200
# In a product of more kernels than this, or of factors with fewer rows a cell, every two rows look
# unrelated. Both are set by judgement; they choose between two valid tests.
MOST_FACTORS, ROWS_A_CELL = 10, 5
# The draws must allow a p-value this small, once it is multiplied by the number of variables.
FINEST_P = 0.01


def on_any_formula(test: TwoBlockTest, call: Call, dhsic: bool = False) -> HTest:
    """Run a test of two blocks, or its joint form if the formula has one side."""
    model = with_cases_as_needed(call.model_frame(partitioned=True))
    count = len(model.blocks)
    if not model.one_sided or count == 2:
        return test(call, replace(model, one_sided=False))
    if not 2 < count <= MOST_VARIABLES:
        raise KstatError(
            f'joint independence needs 2 to {MOST_VARIABLES} variables, as in "~ a + b + c"; '
            f"found {count}"
        )
    if dhsic and _suits_dhsic(model, call.options):
        return _dhsic(call, model)
    return _each_against_the_rest(test, call, model)


def _suits_dhsic(model: ModelFrame, options: Options) -> bool:
    is_exact = options.rank == "full" or (options.rank == "auto" and model.n <= DENSE_ROWS)
    is_plain = model.given is None and model.has_independent_rows and not masses_of(model)
    if not (is_exact and is_plain) or options.searches or len(model.blocks) > MOST_FACTORS:
        return False
    if model.partitions:
        return False  # It would test the sample alone.
    factors = [v.values for b in model.blocks for v in b.variables if v.kind == "nominal"]
    # The product of the factors' kernels compares only rows that agree in all of them.
    return not factors or dense_codes(*factors).max() < model.n / ROWS_A_CELL


def _splits(call: Call, model: ModelFrame) -> tuple[Call, list[ModelFrame]]:
    """Each variable against all the others, with intervals that hold for all of them at once."""
    blocks = model.blocks
    level = 1 - (1 - call.options.conf_level) / len(blocks)
    models = []
    for block in blocks:
        rest = Block(tuple(v for other in blocks if other is not block for v in other.variables))
        models.append(replace(model, blocks=(block, rest), one_sided=False))
    return call.with_options(conf_level=level), models


def _largest(intervals: list[Any]) -> Interval:
    """The interval of the largest of several effects."""
    ends = [interval() if callable(interval) else interval for interval in intervals]
    return max(low for low, _ in ends), max(high for _, high in ends)


def _each_against_the_rest(test: TwoBlockTest, call: Call, model: ModelFrame) -> HTest:
    if _has_tuples(call.options):
        raise KstatError(
            "each variable is tested against the rest here, so kernel and bandwidth take one "
            "value each, not a tuple"
        )
    single, models = _splits(call, model)
    results = [test(single, split) for split in models]
    least = min(range(len(results)), key=lambda at: results[at].pvalue)
    draws, wanted = results[least].null.draws, round(len(results) / FINEST_P)
    is_coarse = (
        draws is not None and len(draws) < wanted and is_floor(results[least].pvalue, len(draws))
    )
    if is_coarse and "n_resamples" not in call.changed:
        results[least] = test(single.with_options(n_resamples=wanted + 1), models[least])
    best = min(results, key=lambda result: (result.pvalue, -result.estimate["effect"]))
    count = len(results)
    note = (
        f"Variables are jointly independent if each is independent of the rest. The statistic is "
        f"that of {best.question.blocks[0]} against the rest, the strongest of {count} such "
        f"tests, and its p-value is multiplied by {count}."
    )
    null = best.null.bonferroni(count)
    return replace(
        best,
        pvalue=null.pvalue,
        method=f"{best.method}, each variable against the rest",
        data_name=data_name(model),
        question=question(model),
        hypothesis="the variables are not jointly independent",
        notes=(*best.notes, note),
        estimate={"effect": max(result.estimate["effect"] for result in results)},
        conf_level=call.options.conf_level,
        interval=partial(_largest, [result.interval for result in results]),
        null=null,
        about=best.about + About(note),
    )


def _has_tuples(options: Options) -> bool:
    return any(isinstance(value, tuple | list) for value in (options.kernel, options.bandwidth))


def _dhsic(call: Call, model: ModelFrame) -> HTest:
    options = call.options
    blocks = tuple(embed_blocks(model.blocks, options))
    statistic = JointHSIC(blocks, options.estimator == "unbiased")
    null = calibrate(statistic, ResamplingScheme(model.n), options, call.generator())
    effect, interval = _largest_effect(call, model)
    details = Details(
        parameters=kernel_parameters(blocks, options),
        notes=tuple(kernel_notes(blocks)),
        about=DHSIC_ABOUT,
        figures={
            **data_figures(drawable(model)),
            "spectrum": partial(joint_spectrum, [_on_few_rows(block) for block in blocks]),
        },
    )
    return build_result(
        call,
        model,
        "Kernel test of joint independence (dHSIC)",
        null,
        details,
        hypothesis="true dHSIC is greater than 0",
        estimate={"HSIC": statistic.value() / model.n, "effect": effect},
        interval=consistent_interval(interval, null.pvalue, options.conf_level),
    )


def _on_few_rows(block: KernelBlock) -> KernelBlock:
    return stored_block(replace(block, points=block.points.take(some_rows(block.n, LANDMARKS))))


def _largest_effect(call: Call, model: ModelFrame) -> tuple[float, Callable[[], Interval]]:
    single, models = _splits(call, model)
    if _has_tuples(call.options):
        single = single.with_options(kernel=None, bandwidth="median", exponent=1.0)
    effects, intervals = [], []
    for split in models:
        problem = kernel_problem(HSIC, single, split)
        association = association_of(problem, problem.pair.grams())
        level = single.options.conf_level
        effects.append(association.effect)
        intervals.append(lazy_interval(problem.stored, problem.scheme, association, level))
    return max(effects), partial(_largest, intervals)
