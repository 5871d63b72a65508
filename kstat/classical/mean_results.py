"""What the tests of means share: their estimates, words and refusals, and when a law is safe."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from kstat.arrays import Floats
from kstat.classical.laws import FisherF, Nonnormality, StudentT
from kstat.classical.orders import Permuted
from kstat.classical.runner import ClassicalTest
from kstat.classical.sample import Sample, columns_of
from kstat.classical.scores import twice_centred, unit_range
from kstat.codes import are_levels, cross_table
from kstat.errors import KstatError
from kstat.results import About

LINEAR_MODEL = About(
    "The groups' means were compared in a linear model with one error variance, and with a mean "
    "for each stratum or pair where there were any.",
    ("student1908",),
)
MANOVA = About(
    "The groups' mean vectors were compared by Pillai's trace, which for two groups is equivalent "
    "to Hotelling's T². The groups were taken to share one covariance matrix.",
    ("hotelling1931", "pillai1955"),
)

MOST_MEANS_SHOWN = 12
# Cited: the usual rule for Wald's interval of a proportion, ten successes and ten failures.
FEWEST_EVENTS = 10
# The mean of a smaller group takes in its outlier, so the residuals would not show it. Set by
# judgement, and checked by the panel classical-t.
FEWEST_RESIDUALS = 4


def t_statistic(
    sample: Sample,
    title: str,
    found: tuple[float, float, float],
    permuted: Permuted,
    dfs: tuple[float, float] | None = None,
) -> ClassicalTest:
    """``found`` is the difference less ``mu``, its standard error and its degrees of freedom.

    ``dfs`` are those of the interval's two ends, if they differ.
    """
    excess, error, df = found
    direction, difference = sample.direction, sample.mu + excess
    if sample.is_single:
        name, subject = f"mean of {sample.name(0)}", "mean"
    else:
        name = "mean difference" if sample.is_paired else "difference in means"
        name = "adjusted " * sample.has_covariates + name
        subject = "{} between group {} and group {}".format(name, *sample.levels)

    def estimates() -> dict[str, Any]:
        options, is_given = sample.call.options, sample.model.given is not None
        share = direction.tail_share(options.conf_level)
        below, above = -error * stdtrit(dfs or (df, df), share)
        ends = [float(difference - below), float(difference + above)]
        is_plain = not (sample.is_single or sample.is_survey or sample.has_covariates)
        if is_plain and options.null != "asymptotic" and _shows_too_little_spread(sample):
            ends += _agresti_caffo(sample, difference, error, share)
        return {
            "estimate": {name: difference} if is_given or sample.is_single else _means(sample),
            "interval": direction.interval(min(ends), max(ends)),
            "direction": sample.comparison(difference),
            "is_direction_plain": not is_given and sample.response.kind == "numeric",
        }

    return ClassicalTest(
        title=title,
        name="t",
        permuted=permuted,
        about=LINEAR_MODEL,
        hypothesis=direction.claim(subject, sample.mu),
        alternative=direction.name,
        tail=direction.tail,
        aspect="mean",
        law=StudentT(df),
        parameters={"df": df},
        effect=name,
        effect_value=difference,
        later=estimates,
    )


def f_statistic(
    sample: Sample, title: str, law: FisherF, share: float, permuted: Permuted
) -> ClassicalTest:
    """An F statistic for groups that explain ``share`` of the variance."""
    is_one = sample.y.shape[1] == 1
    name = "partial " * sample.has_covariates + ("eta squared" if is_one else "Pillai's trace")
    is_shown = is_one and sample.model.given is None and len(sample.levels) <= MOST_MEANS_SHOWN
    return ClassicalTest(
        title=sample.titled(title),
        name="F",
        permuted=permuted,
        about=LINEAR_MODEL if is_one else MANOVA,
        hypothesis="the means differ",
        aspect="mean",
        law=law,
        parameters={"df": law.df, "denom df": law.df_error},
        estimate={**(_means(sample) if is_shown else {}), name: share},
        effect=name,
    )


def _response(sample: Sample) -> Floats:
    """The one response, before any ``mu`` was taken off."""
    return columns_of(sample.model.blocks[0], sample.call.name, sample.mass)[:, 0]


def _means(sample: Sample) -> dict[str, float]:
    means = sample.sums(sample.labels, _response(sample)) / np.bincount(sample.labels, sample.mass)
    return {f"mean in group {level}": means[code] for code, level in enumerate(sample.levels)}


def _shows_too_little_spread(sample: Sample) -> bool:
    """Whether a group is constant, or the response has two values and one is rare in a group."""
    y = _response(sample)
    if are_levels(y, 2):
        counts = np.bincount(2 * sample.labels + (y == y.max()), sample.mass, 4)
        return sample.is_stratified or bool(counts.min() < FEWEST_EVENTS)
    flat = (sample.sizes[g] > 1 and np.ptp(y[sample.labels == g]) == 0 for g in (0, 1))
    return not sample.is_stratified and any(flat)


def _agresti_caffo(sample: Sample, difference: float, error: float, share: float) -> list[float]:
    """The interval's ends when each group gains a row at either end of the response's range.

    For proportions it is near Agresti and Caffo's (2000), and for pairs Agresti and Min's (2005).
    """
    y, table = _response(sample), cross_table(sample.strata, sample.labels, sample.mass)
    sizes = table[table.all(axis=1)].sum(axis=0)
    from_middle = sample.sums(sample.labels, y - (y.min() + y.max()) / 2) / sample.sizes
    centre = difference - from_middle @ (np.array([2, -2]) / (sizes + 2))
    margin = -ndtri(share) * math.hypot(error, *(np.ptp(y) / math.sqrt(2) / (sizes + 1)))
    return [centre - margin, centre + margin]


def is_law_safe(sample: Sample, y: Floats, residuals: Floats) -> bool:
    """A real difference skews the pooled values, so skewness counts only if residuals share it."""
    shape, groups = (
        Nonnormality.of(y, sample.strata, sample.mass),
        Nonnormality.of_groups(sample.sizes),
    )
    if (shape * groups).is_near_normal(sample.direction):
        return True
    if sample.sizes.min() < FEWEST_RESIDUALS:
        return False
    left = replace(Nonnormality.of(residuals, sample.strata, sample.mass), step=shape.step)
    return bool((left * groups).is_near_normal(sample.direction))


def are_responses_safe(sample: Sample) -> bool:
    """Whether each response's shape suits the law."""
    return all(
        is_law_safe(sample, y, twice_centred(y, sample.labels, sample.mass))
        for y in unit_range(sample.centred(sample.y)).T
    )


def require_residuals(sample: Sample, columns: int, contrasts: int) -> int:
    """The degrees of freedom that the strata and the groups' contrasts leave, if they suffice."""
    residual = sample.cases - int(sample.strata.max() + 1) - contrasts
    if residual < columns:
        raise KstatError(
            f"{sample.name(0)} needs more rows: the groups and strata leave {residual} degrees of "
            f"freedom for {sample.y.shape[1]:,} column(s); use kernel_test"
        )
    return residual


def no_spread(sample: Sample, where: str) -> KstatError:
    if sample.is_single:
        return KstatError(f"{sample.name(0)} is constant, so the statistic is infinite")
    given = sample.model.given
    strata = f", given {given.name}" if given else ""
    return KstatError(
        f"{sample.name(0)} has no spread within {where} of {sample.name(1)}{strata}, so the "
        "statistic is infinite; use kruskal_test or kernel_test"
    )
