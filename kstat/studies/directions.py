"""Which way a pair's effect goes and how large it is, in the variables' own units."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from kstat.arrays import Booleans, Floats, Integers
from kstat.classical.columnwise import Correlations, Grouped
from kstat.classical.correlation import correlate
from kstat.classical.welch import welch_df
from kstat.errors import KstatError
from kstat.estimation.comparison import Comparison, ResponseColumn
from kstat.formula import ModelFrame, Variable
from kstat.inference.call import Call
from kstat.inference.options import Options
from kstat.results.groups import MOST_GROUPS, GroupSummary, group_label, mean_name, measures
from kstat.results.wording import plain
from kstat.runtime import parallel_map

UNCLEAR = "unclear"
MOST_RESPONSES = 50


class SignedEffect(NamedTuple):
    """An ``estimate`` of some ``measure``. ``direction`` is clear if the interval excludes 0."""

    measure: str = ""
    estimate: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan
    direction: str = ""


SignedEffects = list[SignedEffect]


def signed_effects(
    model_of: Callable[[int], ModelFrame],
    tests: Integers,
    call: Call,
    alpha: float,
    known: Mapping[int, SignedEffect | None],
) -> SignedEffects:
    """One for each of these tests, unless it is ``known``. It is empty if there is no sign."""

    def effect(test: int) -> SignedEffect:
        try:
            model = model_of(test)
            summary = GroupSummary.of(model, differ=True)
            found = (
                _difference(summary.grouped, alpha) if summary else _correlation(model, call, alpha)
            )
        except KstatError:
            return SignedEffect()  # An infinity, no overlap in z, or a side that z determines.
        # An interval would take the rows of a series as independent.
        return found if model.time is None else SignedEffect(*found[:2])

    rest = [test for test in tests.tolist() if known.get(test) is None]
    found = dict(zip(rest, parallel_map(effect, rest, "Intervals", is_small=True), strict=True))
    return [known.get(test) or found[test] for test in tests.tolist()]


def column_differences(
    values: Floats, names: Sequence[str], groups: Variable, alpha: float
) -> list[SignedEffect | None]:
    """`_difference` of many columns, for independent rows of equal weight."""
    with np.errstate(all="ignore"):
        found, count = Grouped(values, groups.values), len(groups.levels)
        ends = np.column_stack([found.means.argmax(axis=1), found.means.argmin(axis=1)])
        ends = np.broadcast_to([1, 0], ends.shape) if count == 2 else ends
        moments = found.means, found.variances, found.sizes
        means, variances, sizes = (np.take_along_axis(each, ends, 1) for each in moments)
        holds = found.has_spread & ~_are_binary(values) & (ends[:, 0] != ends[:, 1])
        gaps = _welch(means, variances, sizes, alpha / math.comb(count, 2))
    return _differences(names, groups, ends, gaps, holds)


def group_differences(
    model: ModelFrame, pairs: Integers, alpha: float
) -> list[SignedEffect | None]:
    """`_difference` of many pairs of the groups. Only plain numbers and rows have any."""
    [response, *more], [groups] = (block.variables for block in model.blocks)
    is_plain = model.given is None and model.mass is None and model.has_independent_rows
    # A date is renamed, as it is measured in days or years.
    is_number = response.kind == "numeric" and measures(model.blocks[0])[0].name == response.name
    if more or not (is_plain and is_number):
        return [None] * len(pairs)
    values, labels, ends = response.values.ravel().astype(float), groups.values, pairs[:, ::-1]
    sizes = np.bincount(labels).astype(float)
    values = values - values[0]
    means = np.bincount(labels, values) / sizes
    with np.errstate(all="ignore"):
        variances = np.bincount(labels, (values - means[labels]) ** 2) / (sizes - 1)
        gaps = _welch(means[ends], variances[ends], sizes[ends], alpha)
    distinct = np.bincount(np.unique(np.column_stack([labels, values]), axis=0)[:, 0].astype(int))
    holds = (distinct[ends].max(axis=1) > 2) & (distinct[ends].min(axis=1) > 1)
    holds &= np.isfinite(gaps).all(axis=0)
    return _differences([response.name] * len(pairs), groups, ends, gaps, holds)


def _welch(means: Floats, variances: Floats, sizes: Floats, alpha: float) -> Floats:
    """The first column of means less the second, and the ends of Welch's intervals."""
    gaps, errors = means[:, 0] - means[:, 1], variances / sizes
    reach = -special.stdtrit(welch_df(errors, sizes), alpha / 2) * np.sqrt(errors.sum(axis=1))
    return np.array([gaps, gaps - reach, gaps + reach])


def _differences(
    names: Sequence[str], groups: Variable, ends: Integers, gaps: Floats, holds: Booleans
) -> list[SignedEffect | None]:
    labels = [group_label(groups, code) for code in range(len(groups.levels))]
    rows = zip(names, ends.tolist(), gaps.T.tolist(), holds.tolist(), strict=True)
    return [
        _gap(f"mean of {plain(name)}", labels[a], labels[b], *gap) if own else None
        for name, (a, b), gap, own in rows
    ]


def correlations(y: Floats, x: Floats, alpha: float) -> list[SignedEffect | None]:
    """`_correlation` of each row of y with the same row of x, which may have NaN."""
    tests = np.arange(2 * len(y)).reshape(2, -1).T
    found = Correlations(np.vstack([y, x]), null="asymptotic")(tests)
    y, x = np.where(np.isnan(x), np.nan, y), np.where(np.isnan(y), np.nan, x)
    holds = ~(np.isnan(found.pvalue) | _are_binary(y) | _are_binary(x)) & (found.n > 3)
    z = np.arctanh(np.where(holds, found.effect, 0))
    margin = -special.ndtri(alpha / 2) / np.sqrt(np.maximum(found.n - 3, 1))
    rows = np.column_stack([found.effect, np.tanh(z - margin), np.tanh(z + margin)]).tolist()
    return [
        _signed("correlation", r, low, high, "positive", "negative") if own else None
        for (r, low, high), own in zip(rows, holds.tolist(), strict=True)
    ]


def _are_binary(values: Floats) -> Booleans:
    low, high = (extreme.reduce(values, 1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return np.asarray(~((values > low) & (values < high)).any(axis=1))


def _difference(model: ModelFrame, alpha: float) -> SignedEffect:
    """The second group's mean less the first's. Of more, the widest gap, by Bonferroni."""
    variables, groups = measures(model.blocks[0]), model.blocks[1].variables[0]
    count = len(groups.levels)
    if not 0 < len(variables) <= MOST_RESPONSES or count > MOST_GROUPS:
        return SignedEffect()
    if model.given is not None and not model.given.has_columns:
        return SignedEffect()
    comparison = Comparison.of(model)
    variables = measures(comparison.model.blocks[0])  # Unmatched rows may have gone.
    responses = [each for variable in variables for each in comparison.responses(variable)]
    response = max(responses, key=lambda each: (_standardised_range(each), each.name))
    means = response.means
    group, reference = (1, 0) if count == 2 else (int(means.argmax()), int(means.argmin()))
    gap = response.mean_difference(group, reference, alpha / math.comb(count, 2) / len(responses))
    labels = group_label(groups, group), group_label(groups, reference)
    ends = (float(each[0]) for each in (gap.value, gap.low, gap.high))
    return _gap(mean_name(response), *labels, *ends)


def _gap(mean: str, first: str, second: str, value: float, low: float, high: float) -> SignedEffect:
    measure = f"{mean}, {first} less {second}"
    return _signed(measure, value, low, high, f"higher in {first}", f"higher in {second}")


def _standardised_range(response: ResponseColumn) -> float:
    return round(float(np.ptp(response.means) / (response.values.std() or math.inf)), 9)


def _correlation(model: ModelFrame, call: Call, alpha: float) -> SignedEffect:
    """Pearson's, of one column with another."""
    if not all(block.has_columns and len(block.columns) == 1 for block in model.blocks):
        return SignedEffect()
    options = Options(null="asymptotic", conf_level=1 - alpha)
    call = replace(call, name="cor_test", options=options, changed={})
    result = correlate(call, replace(model, time=None))
    measure = "correlation" if model.given is None else "partial correlation"
    ends = result.conf_int or (math.nan, math.nan)
    return _signed(measure, result.estimate["cor"], *ends, "positive", "negative")


def _signed(
    measure: str, value: float, low: float, high: float, up: str, down: str
) -> SignedEffect:
    return SignedEffect(measure, value, low, high, up if low > 0 else down if high < 0 else UNCLEAR)
