"""Tests of means in which each group, in each stratum, has its own variance or covariance."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.inference.classical import methods
from kstat.inference.classical.direction import Direction
from kstat.inference.classical.mean_records import (
    are_responses_safe,
    f_statistic,
    is_law_safe_for,
    no_spread,
    require_residuals,
    t_statistic,
)
from kstat.inference.classical.runner import Statistic
from kstat.inference.classical.sample import Sample
from kstat.measures.classical.batches import cross_table, unmoved
from kstat.measures.classical.linear import LEAST_VARIANCE, Ratios, Welch, orthonormal
from kstat.measures.classical.sandwich import RIDGE, Sandwich
from kstat.measures.classical.scaling import centred, unit_range
from kstat.nulls.textbook import FisherF, on_one_scale, prepivoted_t
from kstat.runtime import require_memory

# With ten degrees of freedom for each dimension, inverting a covariance costs about 5 points of
# power where the pooled test has 80% (from the noncentral F law). With fewer it is not inverted.
FREEDOM_A_DIMENSION = 10
# With so many for each group and response, the ANOVA-type statistic needs no permutations either.
AMPLE_FREEDOM = 30


def welch(sample: Sample, direction: Direction, mu: float) -> Statistic:
    """Welch's test, or its like for strata and for several responses."""
    sample.require_table_fits()
    table = cross_table(sample.strata, sample.labels)
    is_telling = np.count_nonzero(table, axis=1) > 1
    sizes = table[is_telling].sum(axis=0)
    if (sizes == 1).any():
        where = ", in the strata that it shares with others" if sample.is_stratified else ""
        raise KstatError(
            f"Welch's test needs two rows in each group, and {sample.name(1)} has one in "
            f"{sample.levels[np.argmax(sizes == 1)]!r}{where}; leave that group "
            "out, or pass equal_var=True"
        )
    if sample.y.shape[1] == 1 and not sample.is_stratified:
        return _one_way(sample, direction, mu)
    width = len(sizes) * sample.y.shape[1]
    size = 48.0 * width * (width + np.count_nonzero(table) * sample.y.shape[1])
    require_memory(size, "a covariance for each group", "pass equal_var=True, or use kernel_test")
    # A stratum of one group compares nothing, so it has no say in the responses' weights.
    basis = orthonormal(sample.y * is_telling[sample.strata, None], sample.strata)
    if sample.y.shape[1] == 1:
        basis *= np.sign(centred(sample.y[:, 0], sample.strata) @ basis)
    return _general(sample, direction, mu, Sandwich(basis, sample.labels, sample.strata))


def _one_way(sample: Sample, direction: Direction, mu: float) -> Statistic:
    sizes, k = sample.sizes, len(sample.levels)
    y = centred(sample.y[:, 0], sample.strata)
    groups = Welch(unit_range(y), sample.labels)
    means, errors = groups.moments(unmoved(sample.n))
    is_flat = errors[0] * sizes < 2 * LEAST_VARIANCE
    if is_flat.any() and (is_flat.all() or np.ptp(means[0, is_flat]) > 1e-12):
        raise no_spread(sample, "several groups")
    # Welch's degrees of freedom are too many for a tiny group among large or many ones.
    is_rough = sizes.min() < 1 + 2.5 * math.sqrt(k) and (k > 4 or sizes.max() >= 3 * sizes.min())
    residuals = (groups.y - means[0, sample.labels]) / np.sqrt(errors[0] * sizes)[sample.labels]
    is_safe = not (is_rough or is_flat.any()) and is_law_safe_for(
        sample, groups.y, residuals, direction
    )
    if k == 2:
        peak, df = np.abs(y).max(), float(groups.df(errors)[0])
        found = peak * (means[0, 0] - means[0, 1]), peak * math.sqrt(errors.sum())
        title = "Welch Two Sample t-test"
        statistic = t_statistic(
            sample, direction, mu, *found, df, title, prepivoted_t(groups.t, df)
        )
    else:
        title = "One-way analysis of means (not assuming equal variances)"
        share = float(sizes @ means[0] ** 2 / (groups.y @ groups.y))
        statistic = _f(sample, groups.f, share, title)
    return replace(statistic, about=methods.WELCH, is_law_safe=is_safe, seconds=1.5e-8 * sample.n)


def _general(sample: Sample, direction: Direction, mu: float, model: Sandwich) -> Statistic:
    found, columns = model.pieces(unmoved(sample.n)), model.scores.shape[1]
    require_residuals(sample, columns, model.root.shape[1])
    if model.leverages.max(initial=0) > 1 - 1e-9:
        raise KstatError(
            f"some groups of {sample.name(1)} meet in one stratum only, and with single rows, so "
            "their own variances are unknown; pass equal_var=True"
        )
    if np.trace(found.covariance[0]) < 10 * RIDGE * model.width / sample.n:
        raise no_spread(sample, "the groups")
    is_safe = are_responses_safe(sample, direction)
    groups, least = len(sample.levels), model.group_freedom
    is_smooth = least >= max(FREEDOM_A_DIMENSION, 2.5 * math.sqrt(groups))
    if sample.y.shape[1] == 1 and groups == 2:
        y = centred(sample.y[:, 0], sample.strata)
        unit = (y @ model.scores[:, 0]) * (model.root[0, 0] - model.root[1, 0])
        excess, error = unit * found.score[0, 0], abs(unit) * math.sqrt(found.covariance[0, 0, 0])
        df = float(model.t(unmoved(sample.n))[1][0])
        permuted = prepivoted_t(model.t, df)
        title = "Welch Two Sample t-test within strata"
        statistic = t_statistic(sample, direction, mu, excess, error, df, title, permuted)
        about, is_safe = methods.SANDWICH, is_safe and is_smooth
    else:
        is_inverted = (
            least >= FREEDOM_A_DIMENSION * (columns - 1)
            and model.total_freedom >= FREEDOM_A_DIMENSION * model.width
            and model.wald(unmoved(sample.n))[0][0] < RIDGE**-0.75
        )
        ratios = model.wald if is_inverted else model.anova_type
        form = "Wald-type" if is_inverted else "ANOVA-type"
        title = sample.titled(f"{form} test of means (not assuming equal variances)")
        statistic = _f(sample, ratios, float((found.score**2).sum()), title)
        about = methods.SANDWICH + (methods.WALD_TYPE if is_inverted else methods.ANOVA_TYPE)
        is_safe = is_safe and (is_smooth if is_inverted else least >= AMPLE_FREEDOM * columns)
    return replace(
        statistic, about=about, is_law_safe=is_safe, is_law_a_floor=True, seconds=model.seconds
    )


def _f(sample: Sample, ratios: Callable[[Integers], Ratios], share: float, title: str) -> Statistic:
    _, df, df_error = (float(each[0]) for each in ratios(unmoved(sample.n)))
    law = FisherF(df, df_error)
    return f_statistic(
        sample, df, df_error, share, title, lambda orders: on_one_scale(*ratios(orders), law)
    )
