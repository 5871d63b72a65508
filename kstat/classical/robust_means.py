"""Means by a linear model with robust errors: of one sample, given covariates, or in a survey."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kstat.arrays import Floats
from kstat.classical.laws import FisherF, studentised
from kstat.classical.mean_results import (
    FEWEST_EVENTS,
    f_statistic,
    is_law_safe,
    no_spread,
    require_residuals,
    t_statistic,
)
from kstat.classical.orders import Orders, Permuted
from kstat.classical.robust import (
    LEAST_KEPT,
    LINEARISED,
    RobustFit,
    Units,
    df_of_quantile,
    missed_variances,
    residualised,
)
from kstat.classical.runner import ClassicalTest, fixed, sign_flips
from kstat.classical.sample import Sample
from kstat.classical.scores import orthonormal, peak, total, twice_centred, unit_range
from kstat.codes import are_levels, cross_table, dense_codes, indicators, stratum_means
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable
from kstat.masses import spelt_out
from kstat.results import About
from kstat.runtime import cost, require_memory

ONE_SAMPLE = About("The mean was compared with its null value by Student's test.", ("student1908",))
SURVEY_MEANS = About("The means were estimated by weighted least squares.")
ANCOVA = About(
    "The groups' means were compared by the analysis of covariance, in which each covariate has "
    "one additive effect for all groups."
)
SEVERAL = About(
    "The differences were tested together by Hotelling's law on estimated degrees of freedom.",
    ("pustejovsky2018",),
)

# Less than this share of a column's length is rounding error.
LEAST_LEFT = 1e-7
# Where rare heavy weights meet extreme values, most samples lack them, and then the estimate and
# its variance are both too small. So on the side to which the scores lean, 1/df rises by this many
# times their squared skewness, but df falls no lower than the second. The form is that of the
# Edgeworth expansion of t; the numbers are tuned on informative weights, as in classical-survey.
SKEW_PENALTY, FEWEST_SKEWED_DF = 3, 6
# Whole numbers look like subjects' codes if this share of them is in every group. By judgement.
MOSTLY_COMPLETE = 0.75


def split_covariates(model: ModelFrame) -> tuple[ModelFrame, Floats | None]:
    """The model with strata alone behind the bar, and the covariates' columns if it had numbers.

    Beside numbers all terms are additive, so only the category with the most levels makes strata.
    """
    given = model.given_variables
    if not any(variable.kind == "numeric" for variable in given):
        return model, None
    factors = [variable for variable in given if variable.is_categorical]
    strata = sorted(factors, key=lambda variable: (len(variable.levels), variable.name))[-1:]
    others = [variable for variable in given if variable not in strata]
    size = 32.0 * model.n * sum(len(variable.levels) for variable in others)
    require_memory(size, "the covariates' indicators", "merge some levels")
    columns = np.hstack([_columns(variable, model) for variable in others])
    return replace(model, given=Block(tuple(strata)) if strata else None), columns


def _columns(variable: Variable, model: ModelFrame) -> Floats:
    name, values = variable.name, variable.values
    if variable.is_categorical:
        return indicators(variable.codes)[:, 1:]
    if variable.kind != "numeric":
        raise KstatError(f"t_test adjusts for numbers and categories, and {name} is neither")
    if values.shape[1] == 1 and not (values % 1).any() and are_levels(values, model.n / 1.5):
        groups = dense_codes(*model.blocks[-1].columns)
        table = cross_table(dense_codes(values[:, 0]), groups, spelt_out(model.counts, model.n))
        if table.max() == 1 and table.all(axis=1).mean() >= MOSTLY_COMPLETE:
            raise KstatError(
                f"each value of {name} occurs once in each group, as a subject's code would; "
                f"write C({name}) for pairs or blocks, or scale({name}) for a covariate"
            )
    return values


def one_sample(sample: Sample) -> ClassicalTest:
    """Student's t or Hotelling's T² for a mean of ``mu``, which has been taken off y."""
    n, columns, title = sample.cases, sample.y.shape[1], "One Sample t-test"
    require_residuals(sample, columns, 0)
    y, unit = unit_range(sample.y), peak(sample.y[:, 0])
    if sample.is_survey or columns > 1:
        x = np.full((sample.n, 1), n**-0.5)
        fit = RobustFit(Units.of(sample), None, x[:, :0], x, y)
        title = title if columns == 1 else "Hotelling's one-sample T-squared test"
        test = _judged(sample, title, fit, fit.covariance, fit.uncertainty().df, unit * n**-0.5)
        return _design_based(test) if sample.is_survey else replace(test, can_permute=False)
    y = y[:, 0]
    mean, squares = total(y, sample.mass) / n, total(sample.centred(y) ** 2, sample.mass)
    if squares <= 1e-26 * n * mean**2:
        raise no_spread(sample, "the groups")
    error, length = math.sqrt(squares / (n - 1) / n), math.sqrt(n * (squares + n * mean**2))
    test = t_statistic(sample, title, (unit * mean, unit * error, n - 1.0), fixed(mean / error))
    test.shortcut = sign_flips(y, sample.mass, lambda sums: studentised(sums / length, n - 1))
    test.about, test.value, test.is_law_safe = ONE_SAMPLE, mean / error, True
    return test


def adjusted(sample: Sample, covariates: Floats | None, is_pooled: bool) -> ClassicalTest:
    """The groups' differences, given the strata and any covariates."""
    units, strata, k = Units.of(sample), sample.strata, len(sample.levels)
    require_memory(40.0 * sample.n * k, "the groups' indicators", "use kernel_test")
    z = orthonormal(sample.y[:, :0] if covariates is None else covariates, strata, units.mass)
    x, to_x = _left_of(sample, 1, indicators(sample.labels)[:, :-1], z, units.mass)
    y, to_y = _left_of(sample, 0, sample.y, z, units.mass)
    residual = require_residuals(sample, y.shape[1], x.shape[1] + z.shape[1])
    fit = RobustFit(units, strata, z, x, y)
    if is_pooled:
        models, spare = [], None
        covariance = total(fit.residuals[:, 0] ** 2, sample.mass) / residual * np.eye(x.shape[1])
    else:
        _require_two_units(sample, fit)
        models = [fit.uncertainty(), fit.uncertainty(_spreads(sample, fit.residuals))]
        spare = _unseen_events(sample, fit, to_y)
        covariance = fit.covariance + spare

    def df(square: float) -> float:
        return min((model.df(square) for model in models), default=float(residual))

    title = "Analysis of covariance" + " with robust errors" * (not is_pooled)
    if covariates is None:
        is_t = sample.is_one_difference
        title = sample.titled("t-test" if is_t else "Wald test of means")
        title = "paired t-test" if is_t and sample.is_paired else title
    test = _judged(sample, title, fit, covariance, df, to_x / to_y, is_pooled)
    about = test.about if covariates is None else ANCOVA + test.about
    if sample.is_survey:
        return _design_based(replace(test, about=about))
    sides = zip(unit_range(y).T, fit.residuals.T, strict=True)
    return replace(
        test,
        about=ANCOVA if is_pooled else ANCOVA + LINEARISED + test.about,
        permuted=_freedman_lane(test, sample, fit, y, spare),
        is_law_safe=all(is_law_safe(sample, *side) for side in sides),
        bounding_law=None if is_pooled else test.law,
        is_equal_tailed=True,
        seconds=cost.seconds(values=6 * sample.n * (fit.basis.shape[1] + fit.contrasts.size)),
    )


def _design_based(test: ClassicalTest) -> ClassicalTest:
    about = SURVEY_MEANS + LINEARISED + test.about
    title = f"Design-based {test.title.replace('Analysis', 'analysis')}"
    return replace(test, title=title, about=about, can_permute=False)


def _left_of(
    sample: Sample, side: int, columns: Floats, z: Floats, mass: Floats
) -> tuple[Floats, float]:
    """An orthonormal basis of what z leaves of a side; for one column, the factor that gives it."""
    whole = orthonormal(columns, sample.strata, mass)
    root = np.sqrt(mass)[:, None]
    basis, lengths, _ = np.linalg.svd(root * residualised(whole, sample.strata, z, mass), False)
    basis = basis[:, lengths > LEAST_LEFT] / root
    if not basis.size or (side == 1 and basis.shape[1] < whole.shape[1]):
        raise KstatError(
            f"{sample.name(side)} is a linear function of what stands behind the bar, so nothing "
            "of it is left to compare; adjust for fewer variables"
        )
    length = float(mass * basis[:, 0] @ sample.centred(columns[:, 0]))
    return (basis * np.sign(length), 1 / abs(length)) if columns.shape[1] == 1 else (basis, 1.0)


def _judged(
    sample: Sample,
    title: str,
    fit: RobustFit,
    covariance: Floats,
    df: Callable[[float], float],
    unit: float,
    is_pooled: bool = False,
) -> ClassicalTest:
    """t for one contrast, which ``unit`` turns into y's units; else F, from Wald's U'V⁻¹U.

    ``df`` gives the degrees of freedom of V at a value of t².
    """
    contrasts, d = fit.contrasts.ravel(), fit.contrasts.size
    if total((fit.residuals**2).sum(axis=1), sample.mass) < 1e-26 * (contrasts @ contrasts):
        raise no_spread(sample, "the groups")
    spectrum = np.linalg.eigvalsh(covariance)
    if spectrum[0] <= 1e-13 * spectrum[-1] or spectrum[-1] < 1e-26 * (contrasts @ contrasts):
        raise KstatError(
            f"the rows or clusters are too few, or too alike, to show the variance of {d:,} "
            f"mean(s) or difference(s) of {sample.name(0)}; test fewer, or use kernel_test"
        )
    if sample.is_one_difference:
        return _one_contrast(sample, title, fit, math.sqrt(covariance[0, 0]), df, unit)
    wald = float(contrasts @ np.linalg.solve(covariance, contrasts))
    df_error = df(0) if is_pooled else max(df(wald / d) - d + 1, 1.0)
    value = wald / d * (1 if is_pooled else df_error / (df_error + d - 1))
    test = f_statistic(
        sample, title, FisherF(d, df_error), float(contrasts @ contrasts), fixed(value)
    )
    if sample.is_single:
        names = [name for v in sample.model.blocks[0].variables for name in v.column_names]
        means = np.average(sample.y, axis=0, weights=sample.mass)
        estimate = {f"mean of {name}": mean for name, mean in zip(names, means, strict=True)}
        test = replace(test, hypothesis="some true mean is not 0", estimate=estimate, effect="F")
    return replace(test, title=title, about=SEVERAL, is_law_safe=True)


def _one_contrast(
    sample: Sample,
    title: str,
    fit: RobustFit,
    error: float,
    df: Callable[[float], float],
    unit: float,
) -> ClassicalTest:
    contrast, skew = float(fit.contrasts[0, 0]), fit.skewness if sample.is_survey else 0.0

    def leaning(square: float) -> float:
        even = df(square)
        return min(even, max(1 / (1 / even + SKEW_PENALTY * skew**2), FEWEST_SKEWED_DF))

    below, above = (df, leaning) if skew > 0 else (leaning, df)
    t, share = contrast / error, sample.direction.tail_share(sample.call.options.conf_level)
    found = unit * contrast, unit * error, (above if t < 0 else below)(t * t)
    ends = df_of_quantile(below, share), df_of_quantile(above, share)
    test = t_statistic(sample, title, found, fixed(t), ends)
    return replace(test, about=About(), is_law_safe=True)


def _require_two_units(sample: Sample, fit: RobustFit) -> None:
    """Refuse a comparison that hangs on one row or cluster, whose variance is unknown."""
    units, cluster = fit.units, sample.model.cluster
    first = np.unique(dense_codes(sample.labels, units.codes), return_index=True)[1]
    each = np.bincount(sample.labels[first], units.copies[units.codes[first]])
    if each.min() < 2 or fit.kept.min() <= LEAST_KEPT:
        unit = "row" if cluster is None else f"level of {cluster.name}"
        which = f"{sample.levels[each.argmin()]!r}" if each.min() < 2 else "a difference"
        raise KstatError(
            f"{which} of {sample.name(1)} rests on one {unit}, so its variance is unknown; "
            "leave that group out, or adjust for less"
        )


def _spreads(sample: Sample, residuals: Floats) -> Floats:
    """Each row's group's standard deviation, so that the degrees of freedom are like Welch's."""
    squares = sample.sums(sample.labels, (residuals**2).sum(axis=1))
    variances = squares / np.bincount(sample.labels, sample.mass) / (1 - 1 / sample.sizes)
    return np.asarray(np.sqrt(variances + LEAST_LEFT * variances.max() + 1e-300)[sample.labels])


def _unseen_events(sample: Sample, fit: RobustFit, factor: float) -> Floats:
    """What V lacks if y has two values, and a group that expects few of one has fewer still.

    Under the null the groups' variances are equal, so each is raised to that of all the rows.
    """
    y, labels = sample.y[:, 0] + sample.mu * (sample.labels == 0), sample.labels
    if sample.y.shape[1] > 1 or not are_levels(y, 2):
        return np.zeros((fit.contrasts.size,) * 2)
    events, sizes = 1.0 * (y == y.max()), np.bincount(labels, sample.mass)
    units, share = fit.units, total(events, sample.mass) / sample.cases
    loads = units.weights * (1 + fit.correlation * (units.adding.sum(axis=1)[units.codes] - 1))
    is_rare = min(share, 1 - share) * sizes**2 / sample.sums(labels, loads) < FEWEST_EVENTS
    own = sample.sums(labels, twice_centred(events, labels, sample.mass) ** 2) / sizes
    lack = is_rare * np.maximum(share * (1 - share) - own, 0)
    spare = fit.working_covariance(factor * np.ptp(y) * np.sqrt(lack)[labels])
    if sample.model.weights is None:
        return spare
    means = sample.sums(labels, events) / sizes
    missed = missed_variances(units, events.astype(np.intp), labels)
    pull = stratum_means(fit.basis[:, : len(spare)], labels, sample.mass) * factor * np.ptp(y)
    return np.asarray(
        spare + (pull.T * (missed[0] * means**2 + missed[1] * (1 - means) ** 2)) @ pull
    )


def _freedman_lane(
    test: ClassicalTest, sample: Sample, fit: RobustFit, y: Floats, spare: Floats | None
) -> Permuted:
    """The statistic when what the covariates leave of y is permuted (Freedman and Lane 1983).

    ``spare`` is added to the sandwich covariance; None asks for the pooled one.
    """
    q, d = len(fit.contrasts), fit.contrasts.size
    pull = fit.influence / np.sqrt(fit.kept)[:, None]

    def wald(orders: Orders) -> Floats:
        basis, left, mass = fit.basis[orders.right], y[orders.left], orders.masses[:, :, None]
        coefficients = basis.mT @ (mass * left)
        residuals, u = left - basis @ coefficients, coefficients[:, :q].reshape(-1, d, 1)
        if spare is None:
            covariance = (mass * residuals).mT @ residuals * np.eye(d)
        else:
            scores = pull[orders.right][..., None] * residuals[:, :, None]
            scores = scores.reshape(len(orders), -1, d)
            covariance = (mass * scores).mT @ scores + spare
        squares = (u.mT @ np.linalg.solve(covariance + 1e-30 * np.eye(d), u))[:, 0, 0]
        return np.copysign(np.sqrt(squares), u[:, 0, 0]) if test.name == "t" else squares

    # The two differ by a factor that no permutation changes.
    seen = sample.observed(wald)
    factor = sample.observed(test.permuted) / seen if seen else 1.0
    return lambda orders: factor * wald(orders)
