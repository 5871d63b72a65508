"""Tests of the groups' means: Welch's by default, or Student's, Hotelling's, ANOVA and MANOVA."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.checks import require_flag
from kstat.classical.laws import (
    Alternative,
    FisherF,
    is_pooling_safe,
    studentised,
)
from kstat.classical.mean_results import (
    FEWEST_EVENTS,
    are_responses_safe,
    f_statistic,
    is_law_safe,
    no_spread,
    require_residuals,
    t_statistic,
)
from kstat.classical.orders import Orders
from kstat.classical.robust_means import adjusted, one_sample, split_covariates
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import GroupSums, orthonormal, peak, total, unit_range
from kstat.classical.welch import (
    ANOVA_TYPE,
    LEAST_VARIANCE,
    RIDGE,
    SANDWICH,
    TINY_DF,
    WALD_TYPE,
    WELCH,
    FStatistics,
    Sandwich,
    Welch,
    has_rough_df,
    prepivoted_f,
    prepivoted_t,
    welch_t,
)
from kstat.codes import are_levels, cross_table
from kstat.errors import KstatError
from kstat.inference.call import Call, light_entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, Cluster, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrGroup, Values
from kstat.results import HTest, Law
from kstat.runtime import cost, require_memory

LEAST_RESIDUAL_SHARE = 1e-13
# Derived from the noncentral F law: with ten degrees of freedom for each dimension, inverting a
# covariance costs about 5 points of power where the pooled test has 80%. With fewer it is not done.
DF_A_DIMENSION = 10
# Welch's F spreads a tiny group's uncertainty over all contrasts, and rejects up to 11% of true
# nulls. This share of its degrees of freedom is tuned on five designs with groups of 3 or 4 rows,
# of which three are in the panel classical-unequal.
TINY_SHARE = 0.5
# With so many for each group and response, the ANOVA-type statistic needs no permutations either.
# Set by judgement, and checked by the panels classical-t and classical-unequal.
AMPLE_DF = 30


@light_entry_point
@documented(
    cite=(
        "student1908",
        "welch1947",
        "welch1951",
        "hotelling1931",
        "pillai1955",
        "krishnamoorthy2004",
        "brunner1997",
        "pashley2021",
        "beran1988",
        "agresti2000",
        "binder1983",
        "bell2002",
        "imbens2016",
        "pustejovsky2018",
        "freedman1983",
    )
)
def t_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    alternative: Alternative = "two.sided",
    mu: float = 0.0,
    equal_var: bool | None = None,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    cluster: Cluster = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether groups have the same mean, for one response or several, whatever their spreads.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``; ``"y ~ group | subject"`` for pairs or blocks; ``"y1 + y2 ~ group"`` for
        several responses at once; ``"y ~ group | baseline"``, with numbers behind the bar, for the
        analysis of covariance; ``"y ~ 1"`` for one sample.
    alternative : {"two.sided", "less", "greater"}, default "two.sided"
        The side of the first group's mean less the second's. For one response.
    mu : float, default 0
        That difference under the null, or the mean of one sample.
    equal_var : bool, optional
        True gives the pooled tests: Student's, Hotelling's, ANOVA, ANCOVA and MANOVA. By default,
        or with False, each group in each stratum has its own variance, as in Welch's test. A
        paired test needs no equal variances, and is the same either way.
    {shared}

    Returns
    -------
    HTest
        The effect is the difference in means with its t interval, η² or Pillai's trace.

    Notes
    -----
    Let group a have nₐ rows, mean ȳₐ and variance sₐ², and let vₐ = sₐ²/nₐ. Welch's
    t = (ȳ₁ - ȳ₂ - mu)/√(v₁ + v₂), on (v₁ + v₂)²/Σ(vₐ²/(nₐ - 1)) degrees of freedom. His F for
    more groups is proportional to Σ(ȳₐ - ȳ)²/vₐ, where ȳ is the mean weighted by 1/vₐ. With strata
    or several responses the statistic is U'V⁻¹U, or for few rows U'U/tr V, where U holds the
    groups' differences and V is their sandwich covariance.

    The pooled tests are functions of Pillai's trace, tr H(H + E)⁻¹, for the sums of squares and
    products H between the groups and E within them. For one response it is η².

    With covariates, weights or clusters the difference is b = Σwᵢx̃ᵢyᵢ/Σwᵢx̃ᵢ², where x̃ is what the
    weighted regression on the terms behind the bar leaves of the group's indicator. Its variance is
    Σ(Σwᵢx̃ᵢeᵢ)²/k over the clusters or rows, divided by (Σwᵢx̃ᵢ²)², for the residuals e. The share k
    of its variance that a cluster's sum keeps is 1 - leverage for rows of equal weight (HC2).

    Examples
    --------
    >>> import kstat
    >>> result = kstat.t_test("bill_length_mm ~ sex", kstat.datasets.load("penguins"))
    >>> round(result.statistic, 4), round(result.parameters["df"], 2)
    (-6.6725, 329.29)
    """
    call = Call.of(t_test, locals())
    if equal_var is not None:
        require_flag("equal_var", equal_var)
    model = call.model_frame(groups=True, one_sample=True)
    within, covariates = (model, None) if len(model.blocks) == 1 else split_covariates(model)
    sample = Sample.of(call, model=within, groups=True, alternative=alternative, single=True)
    sample = sample.given(model.given)
    if (sample.direction.sign or mu != 0) and not sample.is_one_difference:
        raise KstatError(
            "alternative and mu are for one response, in one sample or two groups; leave them out"
        )
    sample = sample.shifted(mu)
    if sample.is_single:
        call.refuse(["equal_var"], "for one sample")
        return run(sample, one_sample(sample))
    if sample.is_survey or covariates is not None:
        return _run_adjusted(sample, covariates, bool(equal_var))
    sample.require_table_fits()
    is_pooled = equal_var or sample.is_paired or (equal_var is None and _are_rare_events(sample))
    return run(sample, (_pooled if is_pooled else _welch)(sample))


def _run_adjusted(sample: Sample, covariates: Floats | None, equal_var: bool) -> HTest:
    if equal_var and (sample.is_survey or sample.y.shape[1] > 1):
        where = "with weights or clusters" if sample.is_survey else "for these responses together"
        raise KstatError(f"equal_var=True has no test {where}; leave it out")
    test = adjusted(sample, covariates, equal_var)
    if covariates is None:
        return run(sample, test)
    # A row's covariates belong to both of the sides that are paired anew.
    y, x = (np.hstack([side, covariates]) for side in (sample.y, sample.x))
    note = (
        "Numbers behind the bar were adjusted for by straight lines; write C(z) if z holds codes."
    )
    return run(replace(sample, y=y, x=x).noted(note), test)


def _are_rare_events(sample: Sample) -> bool:
    """Whether three or more groups are compared on two values, of which a group may well lack one.

    Equal proportions have equal variances, so pooling is exact, while Welch's weights would give
    all the say to a group without events.
    """
    y = sample.y
    if len(sample.levels) == 2 or y.shape[1] > 1 or sample.call.options.null == "asymptotic":
        return False
    rarer = min(total(y[:, 0] == end, sample.mass) for end in (y.min(), y.max())) / sample.cases
    return are_levels(y, 2) and bool(rarer * sample.sizes.min() < FEWEST_EVENTS)


def _pooled(sample: Sample) -> ClassicalTest:
    """Means that differ by group and by stratum, with one variance or covariance."""
    basis = orthonormal(sample.y, sample.strata, sample.mass)
    sums = GroupSums(basis, sample.labels, sample.strata, sample.mass)
    ones = np.ones(len(sums.table))
    trace, df = sums.quadratic(ones)
    columns, within = basis.shape[1], sample.cases - len(ones)
    residual, rank = require_residuals(sample, columns, df), min(columns, df)
    share = sample.observed(trace)
    if rank - share < LEAST_RESIDUAL_SHARE:
        raise no_spread(sample, "the groups")

    def ratio(orders: Orders) -> Floats:
        return np.asarray(studentised(np.sqrt(trace(orders) / rank), 1) ** 2)

    top, bottom = columns * df, rank * (residual - columns + rank)
    if sample.is_one_difference:
        test = _student(sample, sums, residual)
    elif len(sample.levels) == 2:
        title = "Hotelling's two-sample T-squared test"
        law = FisherF(top, bottom, residual * top / bottom)
        test = f_statistic(sample, title, law, share, lambda o: residual * ratio(o))
        test = replace(test, name="T2", hypothesis="the mean vectors differ")
    else:
        is_single, law = sample.y.shape[1] == 1, FisherF(top, bottom)
        title = "One-way analysis of means" if is_single else "MANOVA by Pillai's trace"
        test = f_statistic(sample, title, law, share, lambda o: bottom / top * ratio(o))
    is_safe = is_pooling_safe(sums.spreads(sums.variances()), sums.spreads(ones) * columns / within)
    is_safe = is_safe and are_responses_safe(sample)
    return replace(test, is_law_safe=is_safe, seconds=cost.seconds(values=5 * basis.size))


def _student(sample: Sample, sums: GroupSums, df: int) -> ClassicalTest:
    """Student's t, from the partial correlation r of the response with the group."""
    length = total(sample.centred(sample.y[:, 0]) * sums.scores[:, 0], sample.mass)
    spread = math.sqrt(sums.spreads(np.ones(len(sums.table)))[0])

    def correlation(orders: Orders) -> Floats:
        return np.asarray(np.sign(length) * sums.sums(orders)[:, 0, 0] / spread)

    r, unit = sample.observed(correlation), abs(length) / spread
    found = unit * r, unit * math.sqrt((1 - r) * (1 + r) / df), df
    title = "Paired t-test" if sample.is_paired else sample.titled("Two Sample t-test")
    return t_statistic(sample, title, found, lambda orders: studentised(correlation(orders), df))


def _welch(sample: Sample) -> ClassicalTest:
    """Welch's test, or its like for strata and for several responses."""
    sizes = sample.sizes
    if sample.is_stratified:
        table = cross_table(sample.strata, sample.labels, sample.mass)
        sizes = table[np.count_nonzero(table, axis=1) > 1].sum(axis=0)
    if np.count_nonzero(sizes == 1):
        where = ", in the strata that it shares with others" if sample.is_stratified else ""
        raise KstatError(
            f"Welch's test needs two rows in each group, and {sample.name(1)} has one in "
            f"{sample.levels[np.argmax(sizes == 1)]!r}{where}; leave that group "
            "out, or pass equal_var=True"
        )
    if sample.y.shape[1] == 1 and not sample.is_stratified:
        test = _one_way(sample)
    else:
        test = _by_sandwich(sample, _sandwich(sample))
    # Skewed rows make t skewed, and a group without events would use up the level in one tail.
    test.is_equal_tailed = True
    return test


def _one_way(sample: Sample) -> ClassicalTest:
    sizes, labels = sample.sizes, sample.labels
    y = sample.centred(sample.y[:, 0])
    groups = Welch(unit_range(y), labels, sample.mass)
    [means], [errors] = groups.moments(sample.unmoved)
    variances = errors * sizes
    flat = means[variances < 2 * LEAST_VARIANCE]
    if len(flat) and (len(flat) == len(sizes) or np.ptp(flat) > 1e-12):
        raise no_spread(sample, "several groups")
    if len(sizes) == 2:
        (t, df), unit = map(float, welch_t(means, errors, sizes)), peak(y)
        found = unit * (means[0] - means[1]), unit * math.sqrt(errors[0] + errors[1]), df
        test = t_statistic(sample, "Welch Two Sample t-test", found, prepivoted_t(groups.t, df))
        test.value = t
    else:
        title = "One-way analysis of means (not assuming equal variances)"
        share = float(sizes @ means**2 / total(groups.y**2, sample.mass))
        test = _prepivoted(sample, title, share, groups.f)
    if has_rough_df(sizes):
        test.bounding_law = _cautious(test.law)
    elif not len(flat):
        residuals = (groups.y - means[labels]) / np.sqrt(variances)[labels]
        test.is_law_safe = is_law_safe(sample, groups.y, residuals)
    test.about, test.seconds = WELCH, cost.seconds(values=15 * sample.n)
    return test


def _sandwich(sample: Sample) -> Sandwich:
    table = cross_table(sample.strata, sample.labels, sample.mass)
    is_informative = np.count_nonzero(table, axis=1) > 1
    width = table.shape[1] * sample.y.shape[1]
    size = 48.0 * width * (width + np.count_nonzero(table) * sample.y.shape[1])
    require_memory(size, "a covariance for each group", "pass equal_var=True, or use kernel_test")
    # A stratum of one group compares nothing, so it has no say in the responses' weights.
    basis = orthonormal(sample.y * is_informative[sample.strata, None], sample.strata, sample.mass)
    if sample.y.shape[1] == 1:
        basis *= np.sign(total(sample.centred(sample.y[:, 0]) * basis[:, 0], sample.mass))
    return Sandwich(basis, sample.labels, sample.strata, sample.mass)


def _by_sandwich(sample: Sample, model: Sandwich) -> ClassicalTest:
    found, columns = model.pieces(sample.unmoved), model.scores.shape[1]
    require_residuals(sample, columns, model.root.shape[1])
    if model.leverages.max(initial=0) > 1 - 1e-9:
        raise KstatError(
            f"some groups of {sample.name(1)} meet in one stratum only, and with single rows, so "
            "their own variances are unknown; pass equal_var=True"
        )
    if np.trace(found.covariance[0]) < 10 * RIDGE * model.width / sample.cases:
        raise no_spread(sample, "the groups")
    is_safe = are_responses_safe(sample)
    groups, least = len(sample.levels), model.group_df
    is_smooth = least >= max(DF_A_DIMENSION, TINY_DF * math.sqrt(groups))
    if sample.is_one_difference:
        y = sample.centred(sample.y[:, 0])
        unit = total(y * model.scores[:, 0], sample.mass) * (model.root[0, 0] - model.root[1, 0])
        excess, error = unit * found.score[0, 0], abs(unit) * math.sqrt(found.covariance[0, 0, 0])
        df = float(model.t(sample.unmoved)[1][0])
        title, permuted = "Welch Two Sample t-test within strata", prepivoted_t(model.t, df)
        test = t_statistic(sample, title, (excess, error, df), permuted)
        about, is_safe, bounding_law = SANDWICH, is_safe and is_smooth, test.law
    else:
        is_inverted = (
            least >= DF_A_DIMENSION * (columns - 1)
            and model.total_df >= DF_A_DIMENSION * model.width
            and model.wald(sample.unmoved)[0][0] < RIDGE**-0.75
        )
        ratios = model.wald if is_inverted else model.anova_type
        form = "Wald-type" if is_inverted else "ANOVA-type"
        title = f"{form} test of means (not assuming equal variances)"
        test = _prepivoted(sample, title, float((found.score**2).sum()), ratios)
        about = SANDWICH + (WALD_TYPE if is_inverted else ANOVA_TYPE)
        bounding_law = _cautious(test.law) if is_inverted and not is_smooth else test.law
        is_safe = is_safe and (is_smooth if is_inverted else least >= AMPLE_DF * columns)
    return replace(
        test, about=about, is_law_safe=is_safe, bounding_law=bounding_law, seconds=model.seconds
    )


def _cautious(law: Law | None) -> Law | None:
    """F(ν₁, TINY_SHARE·ν₂), whose p-value bounds the permutations' when a group is tiny."""
    return replace(law, df_error=TINY_SHARE * law.df_error) if isinstance(law, FisherF) else law


def _prepivoted(
    sample: Sample, title: str, share: float, ratios: Callable[[Orders], FStatistics]
) -> ClassicalTest:
    """An F statistic whose degrees of freedom change with the permutation."""
    value, df, df_error = (float(each[0]) for each in ratios(sample.unmoved))
    law = FisherF(df, df_error)
    test = f_statistic(sample, title, law, share, lambda orders: prepivoted_f(*ratios(orders), law))
    test.value = value
    return test
