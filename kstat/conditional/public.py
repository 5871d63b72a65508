"""The public conditional tests, and the ways into them from other functions."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.conditional.adjustment import Adjustment, covariates_of, refined_for, residuals_of
from kstat.conditional.arrangement import Arrangement, table_of
from kstat.conditional.cases import are_exchangeable, as_cases, spread_out
from kstat.conditional.gcm import KernelGCM, gcm_result
from kstat.conditional.operators import CONDITIONAL_HSNIC, HSCONIC, Norm, norm_result
from kstat.conditional.partitioned import for_partitions
from kstat.conditional.residuals import Residuals
from kstat.conditional.signs import Sides
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable
from kstat.formula.parse import parse
from kstat.grams.routes import Rank
from kstat.hsic.methods import HSIC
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
from kstat.inference.samples import FormulaOrX, Values
from kstat.inference.scheme import is_categorical
from kstat.regression.canonical import MixedTable, has_symmetry
from kstat.regression.covariates import Covariates, Regressor
from kstat.results import HTest

Kept = TypeVar("Kept")

NO_Z_NOTE = "There is nothing to condition on, so this is the plain test of independence."


@entry_point
@documented(
    cite=("shah2020", "scheidegger2022", "strobl2019", "sidak1967", "royen2014", "zhang2011")
)
def kci_test(
    formula: FormulaOrX,
    data: Any = None,
    z: Values | None = None,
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
    """Test whether y and x are independent given z, in time linear in the rows.

    Features of each side are regressed on z, by learners that adapt to the data, and the test
    looks for dependence between what is left: in location, in spread, varying with z, or in detail.

    Parameters
    ----------
    formula : str
        ``"y ~ x | z1 + z2"``. Each block may be of any width and of mixed types.
    bandwidth : "adaptive", "median", float or tuple, default "adaptive"
        By default the test chooses its own features. Any other value, or a ``kernel``, makes them
        that kernel's eigenfunctions. A tuple is for y and x, or for y, x and z.
    null : "auto", "spectral", "gamma", "bootstrap" or "permutation", default "auto"
        "auto" is the spectral null, or the wild bootstrap with ``cluster`` or ``time``. Given
        categories alone it permutes within strata, which is exact, unless that would take over a
        second or several factors make cells of under four rows.
    rank : "auto", "full" or int, default "auto"
        The most features of a side: by default 32 columns or levels, or 16 eigenfunctions of a
        chosen kernel. "full" is the limit of 64.
    {shared}

    Returns
    -------
    HTest
        The statistic is that of the strongest component, which ``parameters`` names beside the
        regressions' degrees of freedom. The estimates are ``effect``, and the shares of each side's
        variance that z explains, ``explained_y`` and ``explained_x``.

    Notes
    -----
    Features f of y and g of x are regressed on z, which leaves residuals r_f and r_g on the n rows.
    With w ranging over functions of z, a component's statistic is

        T = Σ_f Σ_g Σ_w (Σ_i r_f,i · r_g,i · w(z_i))²/n,

    less a correction for the regressions' bias. It is the generalised covariance measure of Shah
    and Peters, weighted as by Scheidegger et al., on kernel features as in the RCoT of Strobl et
    al. Despite the function's name it is not the KCI statistic of Zhang et al.

    Under the null T tends to Σ_k λ_k χ²_1, for the eigenvalues λ of the products' covariance
    matrix. With p a component's p-value and s its share of the level, the test's p-value is the
    least of 1 - (1 - p)^(1/s). That is Šidák's rule, which Royen's inequality makes valid here.

    With ``weights`` the regressions are weighted, and so is each row's product in the sum.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> result = kstat.kci_test("flipper_length_mm ~ island | species + body_mass_g", penguins)
    >>> round(result.estimate["explained_y"], 1), result.pvalue > 0.01
    (0.8, True)
    """
    call = Call.of(kci_test, locals())
    return run_kci(call, call.model_frame(partitioned=True))


@entry_point
@documented(cite=("fukumizu2004", "fukumizu2008"))
def hsconic_test(
    formula: FormulaOrX,
    data: Any = None,
    z: Values | None = None,
    *,
    kernel: KernelChoice = None,
    bandwidth: Bandwidth = "median",
    scale: bool = True,
    epsilon: float | None = None,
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
    """Test independence given z by the norm of the conditional cross-covariance operator.

    The null permutes among rows with near values of z, so the test refuses a z that is too sparse.
    `kci_test` has no such limit, and is quicker and more powerful. With ``cluster``, ``time``,
    ``weights`` or ``counts`` of over 50,000 cases, single rows cannot be permuted, so that test is
    run instead, and the result says so.

    Parameters
    ----------
    formula : str
        ``"y ~ x | z1 + z2"``.
    bandwidth : "median", float or tuple, default "median"
        The median distance, a number in the data's own units, or one each for y, x and z.
    null : "auto" or "permutation", default "auto"
        "auto" makes fewer draws than the default number where those would take long.
    {shared}

    Returns
    -------
    HTest
        The statistic is n·HSCONIC. The estimates are ``HSCONIC`` and those of `kci_test`.

    Notes
    -----
    Let G be a centred Gram matrix on n rows, let ÿ and ẍ be y and x each joined with z under the
    product kernel, and let M = nε(G_z + nεI)⁻¹, which gives the residuals of a kernel ridge
    regression on z. Then

        HSCONIC = tr(G_ÿ M G_ẍ M)/n².

    For the p-value, what a regression on z leaves of one side's kernel features is permuted within
    pairs of rows that are near in z, or within strata if z is of categories.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> formula = "bill_depth_mm ~ species | body_mass_g"
    >>> kstat.hsconic_test(formula, penguins, n_resamples=199, rng=1).pvalue
    0.005
    """
    call = Call.of(hsconic_test, locals())
    model = _checked(call, call.model_frame())
    if model.given is None:
        _refuse_without_z(call, "epsilon")
        return run(HSIC, call.with_options(epsilon=None), model)
    return _run_norm(HSCONIC, call, model)


def run_kci(call: Call, model: ModelFrame) -> HTest:
    """Carry out `kci_test` for a call of this or another function."""
    model = _checked(call, model)
    if model.given is None:
        return run(HSIC, call, model)
    return gcm_result(call, for_partitions(call, model) if model.partitions else model)


def run_conditional_hsnic(call: Call, model: ModelFrame) -> HTest:
    """Carry out `hsnic_test` given a z that is not all categories."""
    return _run_norm(CONDITIONAL_HSNIC, call, _checked(call, model))


def _run_norm(norm: Norm, call: Call, model: ModelFrame) -> HTest:
    if model.partitions:
        raise KstatError(f"{norm.name} given z cannot run on a Dask DataFrame; use kci_test")
    if are_exchangeable(model):
        return norm_result(norm, call, model)
    rows = "weighted rows" if model.counts is None else "so many cases"
    rows = rows if model.has_independent_rows else "dependent rows"
    call.refuse(("epsilon", "estimator"), f"for {rows} given z")
    note = f"{norm.name} has no null for {rows}, so the test is that of kci_test."
    bandwidth = call.changed.get("bandwidth", "adaptive")
    return gcm_result(call.with_options(bandwidth=bandwidth, epsilon=None), model.noted(note))


def require_use_of_regressor(call: Call) -> None:
    """Refuse a regressor where the formula has no z for it to remove."""
    _refuse_without_z(call, "regressor")


def _refuse_without_z(call: Call, option: str) -> None:
    if option in call.changed and not (call.formula and parse(call.formula).given):
        call.refuse([option], 'without a z, as in "y ~ x | z"')


def _checked(call: Call, model: ModelFrame) -> ModelFrame:
    """The design with two sides, and a note if there is nothing to condition on."""
    model = replace(model, one_sided=False)
    call.require_two_sides(model, "y ~ x | z")
    require_use_of_regressor(call)
    return model.noted(NO_Z_NOTE) if model.given is None else as_cases(model)


class SharedRegressions:
    """Many runs of `kci_test` on one table, in which a block is regressed on each z only once.

    Blocks are known by their names. The ``capacity`` most recent regressions are kept, or all.

    A regression puts its side and z in canonical order by themselves. Where they have a symmetry
    that only the other side can break, the test gets regressions of its own.
    """

    def __init__(self, regressor: Regressor = "auto", capacity: int | None = None) -> None:
        self._regressor = regressor
        self._slot: Callable[[Hashable], list[Any]] = lru_cache(capacity)(lambda key: [])

    def test(self, call: Call, model: ModelFrame) -> HTest:
        """The whole result, under the default features. The designs' rows may differ."""
        if model.given is None or not model.has_independent_rows:
            return run_kci(call, model)
        model = as_cases(model)
        # Given categories the rows are permuted, and the draws follow their canonical order.
        return gcm_result(call, model, None if is_categorical(model) else self._sides(model))

    def pvalue(
        self,
        y: Block,
        x: Block,
        z: Block | None,
        weights: Floats | None = None,
        counts: Integers | None = None,
    ) -> float | None:
        """The spectral p-value alone, or None if z determines a side.

        The rows are independent. They, their weights and their counts are the same in every call.
        """
        rows = np.arange(len(y.variables[0].values))
        # Regressing on a constant only centres, so that every test has the same features.
        given = z or Block((Variable("nothing", "nominal", 0 * rows, ("",)),))
        model = ModelFrame("", (y, x), False, given, rows, 0, weights=weights, counts=counts)
        model = spread_out(model) if z is None else as_cases(model)
        sides = self._sides(model) or Adjustment.of(Arrangement.of(model), self._regressor).sides
        if any(side.is_determined for side in sides):
            return None
        return float(KernelGCM(sides).pvalues.min(initial=1.0))

    def _sides(self, model: ModelFrame) -> Sides | None:
        assert model.given is not None
        rows = np.packbits(np.bincount(model.rows)).tobytes(), model.n
        make = partial(
            covariates_of, model.given, self._regressor, weights=model.mass, counts=model.counts
        )
        z = refined_for(self._kept((model.given.name, rows), make), model.blocks)
        y, x = (self._kept((b.name, z), partial(_shared_side, b, z)) for b in model.blocks)
        return (y, x) if y and x else None

    def _kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        slot: list[Kept] = self._slot(key)
        if not slot:
            slot.append(make())
        return slot[0]


def _shared_side(block: Block, z: Covariates) -> Residuals | None:
    """What z leaves of a block, unless the order of their columns could decide that."""
    tables = [MixedTable(z.columns, z.factors)]
    if not z.is_saturated and block.has_columns and has_symmetry([*tables, table_of(block)]):
        return None
    return residuals_of(block, z)
