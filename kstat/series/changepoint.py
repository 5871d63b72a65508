"""`changepoint_test`: whether the law of a series changed, and when."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.arrays import Floats
from kstat.codes import centred, dense_codes, one_row_each, stratum_means
from kstat.errors import KstatError
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, Seed
from kstat.inference.result import build_result
from kstat.inference.samples import FormulaOrSample
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.series import FEWEST_TIMES
from kstat.kernels.pca import leading_axes
from kstat.kernels.points import even_ranks
from kstat.kernels.scaling import soft_winsorised, standardised
from kstat.nulls.series import LONGEST_SAMPLE, autocorrelation, initial_positive
from kstat.render.figures import Axis, Band, Figure, Layer, Line, Panel, Rule
from kstat.render.numbers import moment, number, percent
from kstat.render.tables import python_scalar
from kstat.results import About, Details, HTest
from kstat.results.null import rejects
from kstat.results.wording import terms_listed
from kstat.series.features import FAINTEST, MOST_LOCATIONS, SeriesData
from kstat.series.steps import FEWEST_ROWS, MEAN, StepSearch

# The kernel principal components that are searched, for one column and for more.
SHAPES = (3, 8)
MOST_DRAWN = 1500
ABOUT = About(
    "The change is placed where the features' standardised cumulative sums are largest. Its "
    "interval spans the times that a likelihood ratio does not reject, allowing for the "
    "autocorrelation and for the larger of the two sides' variances.",
    ("siegmund1988",),
)
MEMORY_NOTE = (
    "The series' memory could account for what looks like a step. If its rows are known to be "
    'independent, pass null="permutation", which has more power.'
)
# Twice a log likelihood ratio that independent rows seldom reach. It only decides on that note.
SHARP = 15
DRIFT_NOTE = (
    "The series trends or wanders, so only a sharp jump could be told from its drift. To look for "
    "a change in its growth, test its diff()."
)


@dataclass(frozen=True, eq=False)
class Profile:
    """Twice the log likelihood ratio of a step after each time, and the ``noise`` in that."""

    heights: Floats
    noise: float

    @classmethod
    def of(cls, series: Floats) -> "Profile":
        """From features by time. Each counts in inverse proportion to its long-run variance."""
        n, series = len(series), centred(series)
        before = np.arange(1.0, n)
        sums = np.square(np.cumsum(series, axis=0)[:-1]) * (n / before / (n - before))[:, None]
        sums[: FEWEST_ROWS - 1] = sums[n - FEWEST_ROWS :] = 0
        variances = np.ones(series.shape[1])
        for _ in range(2):
            sides = np.split(series, [int((sums @ (1 / variances)).argmax()) + 1])
            left = np.vstack([centred(side) for side in sides])
            variances = np.array([_long_run_variance(column) for column in left.T])
        jump = sides[1].mean(axis=0) - sides[0].mean(axis=0)
        along = left @ (jump / variances)
        spreads = [np.square(side).mean() for side in np.split(along, [len(sides[0])])]
        unequal = max(spreads) / (np.square(along).mean() or 1)
        noise = unequal * _long_run_variance(along) / (jump**2 @ (1 / variances) or 1)
        return cls(sums @ (1 / variances), max(float(noise), 1.0))

    def cut(self, level: float) -> float:
        """The least height that the true time has, at this level (Siegmund 1988)."""
        return float(self.heights.max() + 2 * np.log(1 - np.sqrt(level)) * self.noise)


def _long_run_variance(column: Floats) -> float:
    """The larger of an autoregression's, corrected for bias, and the sum of the first positive
    autocovariances."""
    rho = autocorrelation(centred(column[:LONGEST_SAMPLE, None]))
    first = np.clip(rho[1] + (2 + 4 * rho[1]) / len(column), 0, 0.97)
    positive = 2 * initial_positive(rho).sum() - 1
    return float(np.square(column).mean() * max((1 + first) / (1 - first), positive) + 1e-12)


@entry_point
@documented(cite=("harchaoui2008", "muller2008", "siegmund1988"))
def changepoint_test(
    formula: FormulaOrSample,
    data: Any = None,
    *,
    null: Literal["auto", "permutation"] = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    time: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test for one change in the law of a series, at an unknown time.

    Parameters
    ----------
    formula : str
        ``"~ y"``, or ``"~ y + z"`` for a series of several columns. Categories behind the bar, such
        as ``| C(month)`` or the names of several series, each keep a mean of their own. A Series or
        an array may be passed in place of the formula and data.
    null : "auto" or "permutation", default "auto"
        "auto" allows for autocorrelation. "permutation" assumes independent rows, and finds smaller
        changes if they are.
    time : str, optional
        The column or index that orders the rows. By default it is an index of dates, if the data
        have one; otherwise the rows are taken in their order.
    conf_level : float, default 0.95
        The confidence level of the interval for the time.
    {shared}

    Returns
    -------
    HTest
        ``estimate["change"]`` is the last time before the change, and ``conf_int`` its interval.
        They are dates if the times are. Without evidence of a change the interval is all times.

    Notes
    -----
    The null is a series whose law stays the same, though it may be autocorrelated and have spells
    of high variance. A change is a step in the mean of the rows' kernel features f. For each, the
    score is the Bayes factor of a step against autocorrelation alone. The statistic is log₁₀ of
    their weighted mean, and is judged by a bootstrap of series without a step. The change is placed
    at the time t, out of n, that maximises the standardised MMD,

        t(n - t)/n · Σ_f (mean of f up to t - mean of f after t)² / σ_f²,

    where σ_f² is the long-run variance.

    Examples
    --------
    >>> import kstat
    >>> import numpy as np
    >>> year = np.arange(1900, 2000)
    >>> y = np.random.default_rng(1).normal(size=100) + 6 * (year > 1930)
    >>> result = kstat.changepoint_test("~ y", {"y": y, "year": year}, rng=1, time="year")
    >>> result.estimate["change"], result.pvalue < 0.01
    (1930, True)
    """
    call = Call.of(changepoint_test, locals())
    sample = SeriesData.of(call)
    moments, numbers = dense_codes(sample.time.values[:, 0]), sample.numbers
    if (times := int(moments.max()) + 1) < FEWEST_TIMES:
        raise KstatError(
            f"changepoint_test needs {FEWEST_TIMES} different times, and {sample.time.name} has "
            f"{times}; to compare so few, use kernel_test with C({sample.time.name}) as the groups"
        )
    features, roles = sample.features(SHAPES[len(sample.block.variables) > 1 or len(numbers) != 1])
    if numbers:
        # Ranks blur a step that is large beside the noise.
        plain = np.column_stack([soft_winsorised(column) for column in numbers])
        plain = standardised(
            plain @ leading_axes(plain, MOST_LOCATIONS, FAINTEST, may_split=True)[1]
        )
        features, roles = np.hstack([features, plain]), np.append(roles, [MEAN] * plain.shape[1])
    search = StepSearch(stratum_means(features, moments), roles, null == "permutation")
    judged = calibrate(search, ResamplingScheme(times), call.options, call.generator())
    profiles = [(Profile.of(search.series[:, own]), own) for own in search.changed]
    profile, changed = max(profiles, key=lambda pair: pair[0].heights.max() / pair[0].noise)
    last, is_found = int(profile.heights.argmax()), rejects(judged.pvalue, conf_level)
    inside = np.flatnonzero(profile.heights >= profile.cut(conf_level))[[0, -1]]
    places = [last, *(inside if is_found else (0, times - 1))]
    labels = sample.labels[one_row_each(moments)]
    change, low, high = (python_scalar(labels[at]) for at in places)
    notes = [DRIFT_NOTE] * (search.drifts and not is_found)
    if null == "auto" and not (notes or is_found) and profile.heights.max() > SHARP:
        notes.append(MEMORY_NOTE)
    notes += ["With no clear change, the estimate is only the likeliest time."] * (not is_found)
    name, shown = sample.block.name, search.series[:, changed.argmax()]
    if len(numbers) == len(sample.block.variables) == 1:
        values = numbers[0]
        if given := sample.model.given:
            # The strata's means were taken off, and the series' level with them.
            values = values + sample.block.columns[0].mean()
            name = f"{name} adjusted for {terms_listed(given.name)}"
        before, after = values[moments <= last], values[moments > last]
        shown = stratum_means(values, moments)
        direction = (
            f"After {moment(change)} the mean of {name} goes from {number(before.mean())} to "
            f"{number(after.mean())}, and its standard deviation from {number(before.std(ddof=1))} "
            f"to {number(after.std(ddof=1))}."
        ) * (is_found and sample.block.variables[0].kind == "numeric")
    else:
        name, direction = "the leading feature", ""
    figure = partial(_figure, labels, sample.time.name, shown, name, profile, places, conf_level)
    return build_result(
        call,
        sample.model,
        "Kernel change-point test",
        replace(judged, details=judged.details + Details(about=ABOUT)),
        Details(notes=tuple(notes), figures={"change": figure}),
        asks=sample.question("change"),
        hypothesis=f"the law of {sample.block.name} changes at some time",
        alternative="two.sided",
        direction=direction,
        estimate={"change": change},
        effect_name="change",
        is_effect_time=True,
        interval=(low, high),
    )


def _figure(
    labels: Any,
    time: str,
    values: Floats,
    name: str,
    profile: Profile,
    places: list[int],
    level: float,
) -> Figure:
    at, across = _time_axis(labels, time)
    last, low, high = places
    rows = np.union1d(even_ranks(len(at), MOST_DRAWN), [last])
    means = [values[: last + 1].mean(), values[last + 1 :].mean()]
    ends = at[[low, min(high + 1, len(at) - 1)]]
    series: list[Layer] = [
        Band(
            ends,
            values[rows].min(),
            values[rows].max(),
            color=1,
            label=f"{percent(level)} interval",
        ),
        Line(at[rows], values[rows], color="muted"),
        Line(at[[0, last, last + 1, -1]], np.repeat(means, 2), color="accent", label="mean"),
    ]
    evidence: list[Layer] = [
        Line(at[rows[:-1]], profile.heights[rows[:-1]]),
        Rule(y=max(profile.cut(level), 0), label="limit of the interval"),
    ]
    caption = (
        f"The likeliest change is just after {moment(python_scalar(labels[last]))}. The second "
        "panel compares the rows up to each time with those after it."
    )
    panels = [Panel(series, across, Axis(name)), Panel(evidence, across, Axis("standardised MMD²"))]
    return Figure("The change", caption, panels)


def _time_axis(labels: Any, name: str) -> tuple[Floats, Axis]:
    """Numbers as they are; dates as years or, if they span few, as days from the first."""
    if labels.dtype.kind in "iuf":
        return np.asarray(labels, dtype=float), Axis(name)
    if labels.dtype.kind == "O":
        return np.arange(1.0, len(labels) + 1), Axis(f"place in {name}")
    days = np.asarray((labels - labels[0]) / pd.Timedelta(days=1))
    if labels.dtype.kind == "m" or days[-1] < 1500:
        return days, Axis(f"days from {moment(labels[0])}")
    return labels[0].year + (labels[0].day_of_year - 1 + days) / 365.25, Axis(name)
