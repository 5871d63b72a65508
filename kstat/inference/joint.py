"""Joint independence of three variables or more: ``~ a + b + c``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kstat.codes import dense_codes
from kstat.diagnostics.data import data_figures
from kstat.errors import KstatError
from kstat.formula import Block, Design
from kstat.inference.budget import QUICK, affordable_count
from kstat.inference.calibrate import require_fitting_null
from kstat.inference.call import Call
from kstat.inference.descriptions import data_name, kernel_notes, kernel_parameters, question
from kstat.inference.encode import embed_blocks
from kstat.inference.layout import Layout
from kstat.inference.methods import DHSIC_ABOUT, HSIC, about_null
from kstat.inference.options import RESAMPLES, Options
from kstat.inference.pipeline import pose
from kstat.inference.problem import Outcome, resampled_null
from kstat.inference.sizes import agreeing, association_of, lazy_interval
from kstat.inference.stored import stored_comparison, stored_design, stored_embedding
from kstat.measures.joint import JointGrams
from kstat.measures.pair import MOST_CONCENTRATED, entry_kurtosis
from kstat.measures.routes import DENSE_ROWS
from kstat.nulls.permutations import shuffles
from kstat.nulls.spectral import Spectrum, WeightedChiSquare, gamma_law
from kstat.nulls.units import signs
from kstat.results import About, HTest, Interval, Null
from kstat.results.null import is_floor

TwoBlockTest = Callable[[Call, Design], HTest]

MOST_VARIABLES = 200
# In a product of more kernels than this, every two rows look unrelated.
MOST_FACTORS = 10
ROWS_A_CELL = 5
# The draws must allow a p-value this small, once it is multiplied by the number of variables.
FINEST_P = 0.01


def on_any_formula(test: TwoBlockTest, call: Call, design: Design, dhsic: bool = False) -> HTest:
    """Run a test of two blocks, or its joint form if the formula has one side."""
    count = len(design.blocks)
    if not design.one_sided or count == 2:
        return test(call, replace(design, one_sided=False))
    if not 2 < count <= MOST_VARIABLES:
        raise KstatError(
            f'joint independence needs 2 to {MOST_VARIABLES} variables, as in "~ a + b + c"; '
            f"found {count}"
        )
    if dhsic and _suits_dhsic(design, call.options):
        return _dhsic(call, design)
    return _each_against_the_rest(test, call, design)


def _suits_dhsic(design: Design, options: Options) -> bool:
    is_exact = options.rank == "full" or (options.rank == "auto" and design.n <= DENSE_ROWS)
    is_plain = design.given is None and design.has_independent_rows
    if not (is_exact and is_plain) or options.searches or len(design.blocks) > MOST_FACTORS:
        return False
    factors = [v.values for b in design.blocks for v in b.variables if v.kind == "nominal"]
    # The product of the factors' kernels compares only rows that agree in all of them.
    return not factors or dense_codes(*factors).max() < design.n / ROWS_A_CELL


def _splits(call: Call, design: Design) -> tuple[Call, list[Design]]:
    """Each variable against all the others, with intervals that hold for all of them at once."""
    blocks = design.blocks
    level = 1 - (1 - call.options.conf_level) / len(blocks)
    designs = []
    for block in blocks:
        rest = Block(tuple(v for other in blocks if other is not block for v in other.variables))
        designs.append(replace(design, blocks=(block, rest), one_sided=False))
    return call.with_options(conf_level=level), designs


def _largest(intervals: list[Any]) -> Interval:
    """The interval of the largest of several effects."""
    ends = [interval() if callable(interval) else interval for interval in intervals]
    return max(low for low, _ in ends), max(high for _, high in ends)


def _each_against_the_rest(test: TwoBlockTest, call: Call, design: Design) -> HTest:
    if _has_tuples(call.options):
        raise KstatError(
            "each variable is tested against the rest here, so kernel and bandwidth take one "
            "value each, not a tuple"
        )
    single, designs = _splits(call, design)
    results = [test(single, split) for split in designs]
    least = min(range(len(results)), key=lambda at: results[at].pvalue)
    draws, wanted = results[least].null.draws, round(len(results) / FINEST_P)
    is_coarse = (
        draws is not None and len(draws) < wanted and is_floor(results[least].pvalue, len(draws))
    )
    if is_coarse and "n_resamples" not in call.changed:
        results[least] = test(single.with_options(n_resamples=wanted + 1), designs[least])
    best = min(results, key=lambda result: (result.pvalue, -result.estimate["effect"]))
    count = len(results)
    note = (
        f"Variables are jointly independent if each is independent of the rest. The statistic is "
        f"that of {best.question.blocks[0]} against the rest, the strongest of {count} such "
        f"tests, and its p-value is multiplied by {count}."
    )
    return replace(
        best,
        pvalue=min(1.0, float(f"{count * best.pvalue:.15g}")),
        method=f"{best.method}, each variable against the rest",
        data_name=data_name(design),
        question=question(design),
        hypothesis="the variables are not jointly independent",
        notes=(*best.notes, note),
        estimate={"effect": max(result.estimate["effect"] for result in results)},
        conf_level=call.options.conf_level,
        interval=partial(_largest, [result.interval for result in results]),
        null=replace(best.null, mc_error=count * best.null.mc_error),
        about=best.about + About(note),
    )


def _has_tuples(options: Options) -> bool:
    return any(isinstance(value, tuple | list) for value in (options.kernel, options.bandwidth))


def _dhsic(call: Call, design: Design) -> HTest:
    options, layout = call.options, Layout(design.n)
    require_fitting_null(options.null, layout)
    embeddings = tuple(embed_blocks(design.blocks, options))
    grams = JointGrams(list(embeddings))
    outcome = _calibrate(grams, options, call.generator())
    effect, interval = _largest_effect(call, design)
    return HTest(
        statistic=outcome.statistic,
        statistic_name="T",
        pvalue=outcome.pvalue,
        method=f"Kernel test of joint independence (dHSIC), {outcome.how}",
        data_name=data_name(design),
        n=design.n,
        n_dropped=design.n_dropped,
        null=outcome.null,
        question=question(design),
        hypothesis="true dHSIC is greater than 0",
        notes=(*design.notes, *kernel_notes(embeddings), *outcome.notes),
        seed=call.seed,
        parameters=kernel_parameters(embeddings, options),
        estimate={"HSIC": grams.statistic() / design.n, "effect": effect},
        conf_level=options.conf_level,
        interval=agreeing(interval, outcome.pvalue, options.conf_level),
        call=call.text(),
        about=DHSIC_ABOUT + about_null(outcome.null.kind, layout),
        figures=data_figures(stored_design(design, tuple(map(stored_embedding, embeddings)))),
    )


def _largest_effect(call: Call, design: Design) -> tuple[float, Callable[[], Interval]]:
    single, designs = _splits(call, design)
    if _has_tuples(call.options):
        single = single.with_options(kernel=None, bandwidth="median", exponent=1.0)
    effects, intervals = [], []
    for split in designs:
        problem = pose(HSIC, single, split)
        association = association_of(problem, problem.comparison.pair())
        stored, level = stored_comparison(problem.comparison), single.options.conf_level
        effects.append(association.effect)
        intervals.append(lazy_interval(stored, problem.layout, association, level))
    return max(effects), partial(_largest, intervals)


def _calibrate(grams: JointGrams, options: Options, rng: np.random.Generator) -> Outcome:
    null, count, n = options.null, options.n_resamples, grams.n
    shift = grams.null_mean if options.estimator == "unbiased" else 0.0
    if null == "auto":
        is_quick = grams.seconds(min(count, RESAMPLES)) <= QUICK
        is_safe = not is_quick and entry_kurtosis(grams.core) <= (MOST_CONCENTRATED * n) ** 2
        null = "spectral" if is_safe else "permutation"
    statistic = grams.statistic() - shift
    if null == "spectral" or null == "gamma":
        law = _law(grams, null, shift)
        record = Null(null, limit=law)
        return Outcome(
            statistic=statistic, pvalue=float(law.sf(statistic)), null=record, how=f"{null} null"
        )
    notes: tuple[str, ...] = ()
    if null == "bootstrap":
        multipliers = signs(count, n, rng)[1:]
        between = np.vecdot(multipliers @ grams.core, multipliers) - grams.core.trace()
        values = np.append(statistic, grams.null_mean - shift + between / n)
        how = Layout(n).describe_flips(count)
    else:
        count, notes = affordable_count(grams.seconds, options)
        values = grams.permuted(partial(shuffles, n, None), count, rng) - shift
        how = f"{count} permutations"
    pvalue, record = resampled_null("bootstrap" if null == "bootstrap" else "permutation", values)
    return Outcome(statistic=statistic, pvalue=pvalue, null=record, how=how, notes=notes)


def _law(grams: JointGrams, kind: str, shift: float) -> WeightedChiSquare:
    core, mean = grams.core, grams.null_mean
    variance = float(2 * (np.vdot(core, core) - core.diagonal() @ core.diagonal()) / grams.n**2)
    if not (variance > 0 and mean > 0):
        raise KstatError("the kernels tell no rows apart; choose a smaller bandwidth")
    if kind == "gamma":
        return gamma_law(mean, variance, -shift)
    return Spectrum.of(core).law(mean - shift, variance)
