"""The test that chooses a test."""

from dataclasses import replace
from typing import Any

import numpy as np

from kstat.codes import are_levels
from kstat.conditional import require_use_of_regressor, run_kci
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.grams.centred import Strata
from kstat.grams.routes import Rank
from kstat.hsic.joint import on_any_formula
from kstat.hsic.methods import HSIC, MMD
from kstat.hsic.pipeline import run
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import (
    RESAMPLES,
    Bandwidth,
    Cluster,
    KernelChoice,
    NaAction,
    NullChoice,
    Seed,
)
from kstat.inference.problem import KernelTest
from kstat.inference.scheme import informative_strata
from kstat.regression.covariates import Regressor
from kstat.results import HTest
from kstat.results.groups import has_two_values

# Numbers make strata if they are levels, with so many rows each on average. It chooses between
# valid tests, is set by judgement, and is checked on real tables by the sweep.
ROWS_A_STRATUM = 10
# Crossed categories make strata if this share of the rows has company in them. Likewise.
MATCHED_SHARE = 0.7
# Numbers with no more values than this get a note that they may be codes. FEW_LEVELS would put
# it on most scores and counts.
FEW_CODES = 8


@entry_point
@documented(
    cite=("gretton2008", "gretton2012", "wilson2019", "schrab2023", "lopezpaz2017", "shah2020")
)
def kernel_test(
    formula: str,
    data: Any,
    *,
    kernel: KernelChoice = None,
    bandwidth: Bandwidth = "adaptive",
    scale: bool = True,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    rank: Rank = "auto",
    regressor: Regressor = "auto",
    cluster: Cluster = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Run the most powerful valid kernel test for a formula, and say which it was.

    One nominal or two-valued variable on a side makes groups, which are compared by MMD. Otherwise
    independence is tested by HSIC. Behind the bar, categories and numbers with few values make
    strata, and anything else calls for `kci_test`.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, ``"y1 + y2 ~ x1 + x2"``, ``"y ~ x | z"`` or ``"~ a + b + c"``.
    {shared}

    Returns
    -------
    HTest
        Its title names the test that was chosen, and its ``finding`` says what was found.

    Notes
    -----
    The default, ``bandwidth="adaptive"``, scores many pairs of kernels: linear ones, and ones of
    several bandwidths with plain and regularised spectra, on all columns and on each. With p_k the
    approximate p-value of pair k's HSIC, and w_k its prior weight,

        T = log₁₀ Σ_k w_k/p_k.

    T is computed anew in every permutation. A scan of functions of one, two and three columns, and
    a witness learnt on half of the rows, take a share of the level by Bonferroni's rule. So the
    p-value allows for the whole search, and the result says what was found and where. For fixed
    kernels see `mmd_test` and `hsic_test`, and for the statistic given z, `kci_test`.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> kstat.kernel_test("bill_length_mm + bill_depth_mm ~ sex", penguins, rng=1).pvalue < 0.001
    True
    """
    call = Call.of(kernel_test, locals())
    require_use_of_regressor(call)
    return on_any_formula(_two_blocks, call)


def _two_blocks(call: Call, model: ModelFrame) -> HTest:
    if (given := model.given) is not None:
        [first, *others] = given.variables
        if "regressor" in call.changed:
            return run_kci(call, model)
        if not makes_strata(model):
            if not others and _may_be_subjects(first):
                note = f"{first.name} is read as a number; if it names subjects or pairs, write "
                model = _with_advice(model, f"{note}C({first.name}).")
            return run_kci(call, model)
        model = replace(model, given=Block((as_groups(given),)))
    test, model = _plain_test(call, model)
    return run(test, with_possible_bandwidth(call), model)


def with_possible_bandwidth(call: Call) -> Call:
    """The gamma law and the exact statistic need one bandwidth, so a default search gives way."""
    needs_one = call.options.null == "gamma" or call.options.rank == "full"
    is_default = "bandwidth" not in call.changed
    return call.with_options(bandwidth="median") if needs_one and is_default else call


def _may_be_subjects(variable: Variable) -> bool:
    """Whether it holds whole numbers, each of which repeats."""
    values = variable.values
    if variable.kind != "numeric" or (values[:1000] % 1).any():
        return False
    return bool(np.unique(values, return_counts=True)[1].min() > 1)


def _plain_test(call: Call, model: ModelFrame) -> tuple[KernelTest, ModelFrame]:
    left, right = model.blocks
    for response, groups in ((left, right), (right, left)):
        if _makes_groups(groups, model.cases):
            return MMD, replace(model, blocks=(response, groups))
    # A kernel or a bandwidth may be meant for both sides.
    is_open = not {"kernel", "bandwidth"} & call.changed.keys()
    for response, groups in ((left, right), (right, left)):
        if is_open and has_two_values(groups):
            return MMD, replace(model, blocks=(response, Block((as_groups(groups),))))
    [x, *others] = right.variables
    if (
        not others
        and x.kind == "numeric"
        and model.cases > 2 * FEW_CODES
        and are_levels(x.values, FEW_CODES)
    ):
        note = f"{x.name} is read as a number; if its values are codes, write C({x.name})."
        model = _with_advice(model, note)
    return HSIC, model


def _makes_groups(block: Block, cases: int) -> bool:
    [first, *others] = block.variables
    return not others and first.kind == "nominal" and len(first.levels) < cases


def makes_strata(model: ModelFrame) -> bool:
    """Whether enough rows share their values of z for an exact test within strata."""
    given = model.given
    assert given is not None
    numeric = [v.values for v in given.variables if not v.is_categorical]
    if not all(values.dtype.kind == "f" and are_levels(values) for values in numeric):
        return False
    strata = Strata(as_groups(given).values, model.counts)
    sizes = strata.sizes
    if numeric:
        # A number that is measured once for each cluster has few values, but nothing to compare.
        useful = sizes[informative_strata(model, strata)].sum() if model.cluster else model.cases
        return bool(sizes.mean() >= ROWS_A_STRATUM and useful >= MATCHED_SHARE * model.cases)
    return len(given.variables) == 1 or bool(sizes[sizes > 1].sum() >= MATCHED_SHARE * sizes.sum())


def _with_advice(model: ModelFrame, note: str) -> ModelFrame:
    return replace(model, notes=(note, *model.notes))
