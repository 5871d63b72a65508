"""Every test that fits a formula, side by side."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.formula.terms import spell
from kstat.inference.calibrate import FEWEST_RESAMPLES
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import Cluster, NaAction, Seed
from kstat.inference.result import NO_DRAWS_NOTE, data_name
from kstat.registry import (
    GROUPS,
    NORMALITY_TESTS,
    PLAIN,
    STRATA,
    TESTS,
    FormulaTraits,
    RegisteredTest,
    Tests,
    labelled,
)
from kstat.render.figures import Axis, Dots, Figure, Layer, Panel, Rule
from kstat.render.numbers import count, listing, p_clause, percent
from kstat.results import About, HTest, Table
from kstat.results.data_figures import data_figures
from kstat.results.groups import GroupSummary
from kstat.results.wording import noun, rows_fact
from kstat.runtime import parallel_map

LEVEL = 0.05
SHOWN_COLUMNS = ("test", "detects", "p_value", "effect", "effect_name")
# Up to this many rows the tests permute, and get DRAWS. Above it each chooses its own null. Set by
# judgement: a permutation test holds its level at any number of draws.
PERMUTED_ROWS, DRAWS = 5000, 999
# Estimated seconds: a test above SLOW gets the fewest draws; one still above TOO_SLOW is left out.
SLOW, TOO_SLOW = 1.0, 10.0
SMALLEST_PLOTTED = 1e-16
# The options that every test must take if they are set, and what one that does not take them needs.
DESIGN_OPTIONS = {
    "cluster": "independent rows",
    "time": "independent rows",
    "weights": "rows of equal weight",
    "counts": "a row for each case",
}
METHOD = (
    "Each test was run on the same rows. The p-values are not adjusted for the number of tests, "
    "and each effect is on its test's own scale."
)


@entry_point
@documented(cite=("westfall1993",))
def compare(
    formula: str,
    data: Any,
    tests: Tests | None = None,
    *,
    n_resamples: int | None = None,
    rng: Seed = None,
    cluster: Cluster = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Run every test that fits a formula on the same rows, and set the results side by side.

    Parameters
    ----------
    formula : str
        Any formula. Categories on a side, or a few repeated values, make groups. One variable
        alone, as in ``"~ x"``, is tested for normality.
    tests : list or dict, optional
        Names such as ``"hsic_test"``, ``"hsic"`` or ``"spearman"``, or functions of a formula and
        data that return an `HTest`; a dict labels them. These are run however long they take. By
        default all tests are tried, but for those that would be slow.
    n_resamples : int, optional
        The draws of each test that resamples. By default 999, or 199 for a slow test; above 5,000
        rows the others choose for themselves.
    {shared}

    Returns
    -------
    Table
        A row for each test: what it ``detects``, its ``p_value`` and ``effect``, and the ``call``
        that repeats it. A test that was not run has the ``reason`` instead.

    Notes
    -----
    Each p-value is that of the named function on these rows, with one seed for all. They are not
    adjusted for their number. Under the null, the smallest of m valid p-values obeys only

        P(min pⱼ ≤ α) ≤ mα,

    so quote a test that was chosen beforehand, or `kernel_test`, whose p-value allows for its own
    search. Westfall and Young (1993) treat the distribution of the smallest p-value.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> table = kstat.compare("bill_length_mm ~ bill_depth_mm", penguins, ["dcov", "spearman"])
    >>> table.tidy()[["test", "detects"]]
                      test            detects
    0            dcov_test     any dependence
    1  cor_test (spearman)  a monotonic trend
    """
    call = Call.of(compare, locals())
    design = {name: getattr(call.options, name) for name in DESIGN_OPTIONS}
    source = call.source()
    traits = FormulaTraits(source.model_frame(ranked=True))
    swapped = spell(source.blocks[::-1], source.given, False) if traits.group_side == 0 else formula

    def attempt(label: str) -> HTest | str:
        """The test's result, or the reason why there is none."""
        test = chosen[label]
        draws = _draws(test, traits) if n_resamples is None else n_resamples
        if reason := _obstacle(test, traits, call, draws, tests is not None):
            return reason
        options = test.accepted(rng=call.seed, n_resamples=draws, **design)
        try:
            result = test.function(
                swapped if GROUPS in test.requirements else formula, data, **options
            )
        except KstatError as error:
            return re.sub(r"^\w+_test (?=\w)", "It ", str(error)).rstrip(".") + "."
        if not isinstance(result, HTest):
            raise KstatError(f"{label} must return an HTest; it gave {type(result).__name__}")
        if n_resamples is None:  # The count was chosen here, so it is not the user's to hear of.
            return replace(result, notes=tuple(n for n in result.notes if n != NO_DRAWS_NOTE))
        return result

    usual = NORMALITY_TESTS if len(traits.model.blocks) == 1 else TESTS
    chosen = usual if tests is None else labelled(tests, {"cor": "pearson", "cor_test": "pearson"})
    outcomes = dict(zip(chosen, parallel_map(attempt, list(chosen), "Testing"), strict=True))
    if tests is not None:
        call = replace(call, changed={"tests": tests, **call.changed})
    return _table(chosen, outcomes, traits, call)


def _draws(test: RegisteredTest, traits: FormulaTraits) -> int | None:
    seconds = test.seconds(traits, DRAWS)
    if seconds > SLOW:
        return FEWEST_RESAMPLES
    return DRAWS if seconds or traits.model.cases <= PERMUTED_ROWS else None


def _obstacle(
    test: RegisteredTest, traits: FormulaTraits, call: Call, draws: int | None, is_asked: bool
) -> str:
    """Why a test is not to be tried, if it is not."""
    for name, need in DESIGN_OPTIONS.items():
        if name in call.changed and not test.accepted(**{name: 1}):
            return f"Needs {need}, and takes no {name}=."
    if is_asked:
        return ""
    if requirement := test.unmet(traits):
        return f"Needs {requirement.words}."
    if test.seconds(traits, draws or DRAWS) > TOO_SLOW:
        return "Would be slow on so many rows; name it in tests= to run it."
    return ""


def _row(result: HTest) -> dict[str, object]:
    scale = "0 to 1, bias-corrected" if result.effect_name == "effect" else result.effect_name
    return {
        "p_value": result.pvalue,
        "effect": math.nan if result.effect is None else result.effect,
        "effect_name": None if result.effect is None else scale,
        "statistic": result.statistic,
        "method": result.method,
        "n": result.n,
        "notes": " ".join(result.notes),
        "call": result.call,
        "reason": None,
        "direction": result.direction,
    }


def _table(
    tests: dict[str, RegisteredTest],
    outcomes: dict[str, HTest | str],
    traits: FormulaTraits,
    call: Call,
) -> Table:
    model = traits.model
    results = {label: each for label, each in outcomes.items() if isinstance(each, HTest)}
    reasons = {label: each for label, each in outcomes.items() if isinstance(each, str)}
    if not results:
        raise KstatError("no test could be run. {}: {}".format(*next(iter(reasons.items()))))
    cells = {label: _row(result) for label, result in results.items()}
    cells |= {label: {"reason": reason} for label, reason in reasons.items()}
    rows = [{"test": label, "detects": tests[label].detects, **row} for label, row in cells.items()]
    rejecting = sum(result.pvalue <= LEVEL for result in results.values())
    tally = f"{rejecting} of {count(len(results), 'test')}"
    summary = f"At the {percent(LEVEL)} level the null is rejected by {tally}."
    quoted = "gof_test" if len(model.blocks) == 1 else "kernel_test"
    if lead := results.get(quoted):
        pvalue = p_clause(lead.pvalue, lead.null.is_bound)
        summary += f" Unless one was chosen beforehand, quote {quoted}: {pvalue}."
    # The least of many p-values would be no evidence.
    differ = lead.pvalue <= LEVEL if lead else rejecting == len(results)
    is_groups = traits.group_side == 1 and model.blocks[1].is_nominal and traits.widths[1] == 1
    pvalues = {label: (result.pvalue, _is_floor(result)) for label, result in results.items()}
    figures: dict[str, Any] = {"pvalues": partial(_pvalue_figure, pvalues, tally)}
    if len(model.blocks) == 1:
        figures |= lead.figures if lead else {}
    elif PLAIN.holds(traits):
        figures |= data_figures(model, groups=is_groups)
    references = (each for result in results.values() for each in result.about.references)
    return Table(
        title=f"Tests of {data_name(model, is_groups)}, side by side",
        summary=summary,
        frame=pd.DataFrame(rows).astype({"n": "Int64"}),
        shown=SHOWN_COLUMNS,
        n_shown=len(results),
        bounded=tuple(at for at, result in enumerate(results.values()) if result.null.is_bound),
        facts=(
            (f"Reject at {percent(LEVEL)}", tally),
            rows_fact(model.cases, model.n_dropped, noun=noun(model)),
        ),
        notes=(*model.notes, *_notes(results, reasons, traits)),
        figures=figures,
        about=About(METHOD, tuple(dict.fromkeys(references))),
        call=call.text(),
        seed=call.seed,
        groups=GroupSummary.of(model, differ, LEVEL),
    )


def _is_floor(result: HTest) -> bool:
    """Whether no draw went as far as the observed value."""
    return result.null.mc_error > 0 and result.null.is_floor(result.pvalue)


def _notes(
    results: dict[str, HTest], reasons: dict[str, str], traits: FormulaTraits
) -> Iterator[str]:
    if len(results) > 1:
        yield "The p-values are not adjusted: the smallest of them is no valid p-value."
    directions = {
        label: result.direction
        for label, result in results.items()
        if result.direction and not (result.is_direction_plain and traits.group_side is None)
    }
    for direction, labels in _alike(directions):
        yield f"{labels}: {direction}"
    if floored := [label for label, result in results.items() if _is_floor(result)]:
        yield f"As small as their draws allow: {listing(floored)}. Raise n_resamples to go lower."
    if traits.group_side is not None and traits.distinct[traits.group_side] > 2:
        for variable in traits.model.blocks[traits.group_side].variables:
            if variable.kind == "numeric":
                yield (
                    f"The tests of groups read {variable.name} as groups, and the others as a "
                    "number. Put it in C() to make it groups for all."
                )
    if not STRATA.holds(traits) and any(label.startswith("cor_test") for label in results):
        yield "The partial correlations remove only a straight-line effect of what is given."
    for reason, labels in _alike(reasons):
        yield f"Not run: {labels}. {reason}"


def _alike(texts: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each distinct text, with the labels that have it."""
    for text in dict.fromkeys(texts.values()):
        yield text, listing([label for label in texts if texts[label] == text])


def _pvalue_figure(found: dict[str, tuple[float, bool]], tally: str) -> Figure:
    pvalues, floored = map(np.array, zip(*found.values(), strict=True))
    is_bound = floored | (pvalues < SMALLEST_PLOTTED)
    shown, at = np.maximum(pvalues, SMALLEST_PLOTTED), np.arange(len(found))
    layers: list[Layer] = [Rule(x=LEVEL, label=f"{percent(LEVEL)} level")]
    for rows, label in ((~is_bound, "p-value"), (is_bound, "this or smaller")):
        if rows.any():
            layers.append(
                Dots(shown[rows], at[rows], label=label, size=7, hollow=label != "p-value")
            )
    x = Axis("p-value", log=True, limits=(min(shown.min(), LEVEL) / 3, 1.3))
    caption = f"The level is reached by {tally}. They detect different things, and need not agree."
    return Figure("The p-values", caption, [Panel(layers, x, Axis(categories=list(found)))])
