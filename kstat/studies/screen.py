"""Which variables depend on each other."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from kstat.arrays import Integers
from kstat.checks import is_among, require_choice
from kstat.conditional import require_use_of_regressor
from kstat.errors import KstatError
from kstat.estimation.adjustment import matched_sets
from kstat.formula import Block, ModelFrame, as_groups
from kstat.formula.terms import Name, Terms
from kstat.hsic.methods import HSIC
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import Cluster, NaAction, NullChoice, OneBandwidth, OneKernel, Seed
from kstat.inference.scheme import is_categorical
from kstat.registry import Test, lookup
from kstat.regression.covariates import Regressor
from kstat.render.numbers import listing
from kstat.results import Table
from kstat.results.groups import MOST_GROUPS, group_label, has_two_values
from kstat.runtime import spans
from kstat.studies.balance import BalancedScreen, balance_frame
from kstat.studies.directions import (
    SignedEffect,
    SignedEffects,
    column_differences,
    correlations,
    signed_effects,
)
from kstat.studies.family_table import MOST_NAMED, family_table
from kstat.studies.multiplicity import FamilyOptions, HypothesisFamily, with_distances
from kstat.studies.screen_kernel import MOST_NOTES, KernelScreen
from kstat.studies.screen_named import NamedScreen
from kstat.studies.screened import ScreenedVariables

KERNEL_TESTS = ("hsic", "dcov", "kci")
# A signed effect with its interval can cost far more than a pair in a large screen. So the
# significant pairs get one, but the strongest so many at least, and so many at most.
SIGNED_PAIRS = 30, 500
SIGNED_VALUES = 2**20


@entry_point
@documented(cite=("benjamini1995", "besag1991", "gretton2008", "kuonen1999", "szekely2007"))
def screen(
    formula: str,
    data: Any,
    *,
    test: Test = "auto",
    adjust: str = "BH",
    alpha: float = 0.05,
    kernel: OneKernel = None,
    bandwidth: OneBandwidth | None = None,
    scale: bool | None = None,
    exponent: float = 1.0,
    null: NullChoice = "auto",
    n_resamples: int | None = None,
    rng: Seed = None,
    regressor: Regressor = "auto",
    cluster: Cluster = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Test each variable against a response, or every pair, and adjust for the number of tests.

    Each pair is tested on the rows that it has complete.

    Parameters
    ----------
    formula : str
        ``"y ~ ."`` tests y against each term on the right, and ``"~ ."`` tests every pair of terms.
        ``"y1 + y2 ~ arm"`` and ``". ~ arm"`` test each term on the left. A 2-D array that is
        alone on its side, as in ``"g ~ X"``, stands for its columns. Any formula may end in
        ``| z``.
    test : str or function, default "auto"
        "auto" is HSIC; as in `kernel_test`, a z of few values makes strata, and any other calls
        for `kci_test`. Any test of two variables can be named instead, such as "dcov", "t_test",
        "wilcox_test", "cor_test" or "spearman". To set its own options, pass the function with
        them, as in ``functools.partial(kstat.t_test, equal_var=True)``. A function of your own
        takes a formula and data, and returns a p-value or a result that has a ``pvalue``.
    adjust : "BH", "holm", "maxT", "bonferroni", "BY" or "none", default "BH"
        BH holds the expected share of false findings to ``alpha``; Holm and max-T hold the chance
        of any.
    alpha : float, default 0.05
        The level at which an adjusted p-value is significant.
    kernel, bandwidth, scale : optional
        As in the chosen test. HSIC takes one value for all variables, and does not search among
        bandwidths.
    null : str, default "auto"
        As in the chosen test. For HSIC and dCov, "auto" permutes a small screen; in a large one it
        takes a conservative form of the limit law, and permutes only where that could cost a
        finding.
    n_resamples : int, optional
        The most draws of any one test. By default, as many as the adjustment needs.
    {shared}

    Returns
    -------
    Table
        A row a pair, the strongest first: ``y``, ``x``, ``n``, ``statistic``, ``effect``,
        ``p_value``, ``p_adjusted``, ``significant`` and ``null``. The strongest 30 pairs, and up to
        500 significant ones, also have a difference in means or a correlation: its ``measure``,
        ``estimate``, ``conf_low``, ``conf_high`` and ``direction``. If the left side makes groups,
        and there are ``weights`` or categories behind the bar, the table has ``balance`` and a
        plot of that name.

    Notes
    -----
    Each pair's statistic is n·HSIC = tr(HKH·HLH)/n, for the Gram matrices K and L of its n rows
    and the centring matrix H; n·dCov² is four times that under the distance kernel. With the m
    p-values in order, the Benjamini–Hochberg adjustment of the i-th is

        min_{j≥i} m·p₍ⱼ₎/j.

    `pairwise` states the other adjustments. A large screen takes its p-values from the weighted
    chi-square law, by a saddlepoint approximation (Kuonen 1999), after shrinking each statistic by
    what the columns' higher moments could add to it. A pair that is resampled gets more draws
    while few have reached its statistic, after Besag and Clifford (1991).

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> table = kstat.screen("sex ~ .", penguins, rng=1).tidy()
    >>> sorted(table.loc[~table["significant"], "x"])
    ['island', 'species', 'year']
    """
    plan = FamilyOptions.of(screen, locals())
    require_use_of_regressor(plan.call)
    found = None if is_among(test, ("auto",)) else lookup(test)
    tester: KernelScreen | NamedScreen
    if found is None or (found.is_own and found.short_name in KERNEL_TESTS):
        name = found.short_name if found else "auto"
        variables = ScreenedVariables(_fitted(plan.call, name))
        tester = KernelScreen(variables, name, (found and found.measure) or HSIC)
    else:
        variables = ScreenedVariables(plan.call, splits=True, ranked=found.is_own)
        tester = NamedScreen(variables, found)
    family = HypothesisFamily(plan, variables.call, variables.names, variables.pairs)
    about, given = tester.run(family), variables.given
    subject = variables.names[0] if variables.has_response else "each other"
    behind = f", given {given.given.name}" if given and given.given else ""
    table = family_table(
        family,
        ("y", "x"),
        "be dependent",
        f"Which variables depend on {subject}{behind}?",
        about,
        [*variables.notes, *getattr(tester, "notes", ()), *_omissions(variables, family)],
        partial(_signed_effects, variables, family),
        SIGNED_PAIRS,
    )
    return _with_balance(table, variables)


def _signed_effects(
    variables: ScreenedVariables, family: HypothesisFamily, tests: Integers
) -> SignedEffects:
    """Those of plain columns are found together, and the others pair by pair."""
    known: dict[int, SignedEffect | None] = {}
    alpha, are_numbers = family.options.alpha, variables.are_numbers
    if family.options.has_plain_rows and not variables.source.given:
        response, [term, *more] = variables.model(0), variables.terms(0)
        is_groups = response.blocks[0].is_nominal or has_two_values(response.blocks[0])
        is_groups &= variables.has_response and not more and isinstance(term.expression, Name)
        groups = as_groups(response.blocks[0]) if is_groups else None
        first, second = variables.pairs[tests].T
        chosen = tests[are_numbers[second] & (is_groups | are_numbers[first])]
        for piece in spans(len(chosen), 1 + SIGNED_VALUES // variables.total):
            y, x = variables.pairs[chosen[piece]].T
            if groups is None:
                found = correlations(variables.numbers(y), variables.numbers(x), alpha)
            elif len(groups.levels) <= MOST_GROUPS:
                values, names = variables.numbers(x), [variables.names[at] for at in x.tolist()]
                found = column_differences(values[:, response.rows], names, groups, alpha)
            else:
                break
            known.update(zip(chosen[piece].tolist(), found, strict=True))
    return signed_effects(variables.response_last, tests, family.call, alpha, known)


def _with_balance(table: Table, variables: ScreenedVariables) -> Table:
    """Covariates that are screened against weighted or matched groups get their balance."""
    call, source, given = variables.call, variables.source, variables.given
    is_weighted = call.options.weights is not None
    if source.one_sided or not (is_weighted or given) or (given and not is_categorical(given)):
        return table
    groups, *covariates = map(variables.terms, range(len(variables.names)))
    # What has no test after matching, as when it is then constant, still had a balance before.
    covariates += [(term,) for term in variables.left_out]
    first = variables.model(0).blocks[0]
    if not (first.is_nominal or has_two_values(first)):
        return table
    # Rows that have no weight, or no match, count before and not after.
    unadjusted = variables.bound(weights=None, cluster=None, na_action="omit")

    def before(covariate: Terms) -> ModelFrame:
        return unadjusted.subset(covariate, groups, groups=True)

    def after(covariate: Terms) -> ModelFrame:
        model = source.subset(covariate, groups, given=source.given, groups=True)
        return replace(model, given=model.given and Block((as_groups(model.given),)))

    labels, hows = as_groups(first), ["weighting"] * is_weighted
    if given and given.given:
        sets = matched_sets(Block((as_groups(given.given),)), len(labels.levels), given.cases)
        hows.append("stratifying" if sets is None else "matching")
    how = " and ".join(hows)
    balance, notes = balance_frame(before, after, covariates, how)
    table = replace(table, notes=(*table.notes, *notes))
    if balance.empty:
        return table
    sign = "the highest group's mean less the lowest's"
    if len(labels.levels) == 2:
        sign = f"the mean in {group_label(labels, 1)} less that in {group_label(labels, 0)}"
    return BalancedScreen.of(table, balance, how, sign)


def _fitted(call: Call, name: str) -> Call:
    """The call with the defaults of the named test."""
    if call.options.searches:
        raise KstatError(
            'screen fits one bandwidth to each variable; pass "median" or a number, and follow '
            "single pairs up with kernel_test"
        )
    require_choice("null", call.options.null, ("auto", "permutation", "spectral", "bootstrap"))
    return with_distances(call, name) if name == "dcov" else call


def _omissions(variables: ScreenedVariables, family: HypothesisFamily) -> list[str]:
    left_out = {term.name: cause for term, cause in variables.left_out.items()}
    notes, names = [], list(left_out)
    if names:
        more = [f"{len(names) - MOST_NAMED:,} more"] if len(names) > MOST_NAMED else []
        causes = " ".join(f"{name}: {left_out[name]}" for name in names[:MOST_NOTES])
        notes.append(f"Left out as unusable: {listing([*names[:MOST_NAMED], *more])}. {causes}")
    sizes = family.n[family.tested]
    if sizes.min() < variables.cases:
        least, most = sizes.min(), sizes.max()
        span = f"{least:,} to {most:,}" if most > least else f"{least:,}"
        notes.append(f"Missing values leave each pair {span} of the {variables.cases:,} rows.")
        notes += islice(variables.lost_levels(family.n), MOST_NOTES)
    return notes
