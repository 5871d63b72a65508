"""Tests of means under unequal variances, against their definitions and at their level."""

import numpy as np
import pytest
from scipy import stats

import kstat
from kstat.results.wording import facts

LAW = {"null": "asymptotic"}


def draw(rng, table, spreads, columns=1):
    """Rows with equal means in a table of strata by groups."""
    table = np.atleast_2d(table)
    s, g = (codes.ravel().repeat(table.ravel()) for codes in np.indices(table.shape))
    y = rng.normal(size=(len(g), columns)) * np.take(spreads, g)[:, None] + s[:, None]
    return "y ~ C(g)" + (" | C(s)" if len(table) > 1 else ""), {"y": y, "g": g, "s": s}


def test_each_cell_brings_its_own_variance():
    table = np.array([[3, 9], [7, 4], [2, 20]])
    formula, data = draw(np.random.default_rng(0), table, [4, 1])
    cells = [[data["y"][(data["s"] == s) & (data["g"] == g)] for g in (0, 1)] for s in range(3)]
    weights = table.prod(axis=1) / table.sum(axis=1)
    weights /= weights.sum()
    difference = weights @ [a.mean() - b.mean() for a, b in cells]
    variance = weights**2 @ [sum(cell.var(ddof=1) / len(cell) for cell in two) for two in cells]
    result = kstat.t_test(formula, data, **LAW)
    assert (result.effect, result.statistic) == pytest.approx(
        (difference, difference / variance**0.5)
    )
    wanted = stats.t.interval(0.95, result.parameters["df"], difference, variance**0.5)
    assert result.conf_int == pytest.approx(wanted)
    assert kstat.t_test(formula, data | {"y": -data["y"]}).effect == pytest.approx(-difference)


def test_matched_sets_are_judged_by_their_differences():
    formula, data = draw(np.random.default_rng(0), [[1, 3]] * 12, [4, 1])
    sets = data["y"].reshape(12, 4)
    wanted = stats.ttest_1samp(sets[:, 0] - sets[:, 1:].mean(axis=1), 0)
    assert kstat.t_test(formula, data).statistic == pytest.approx(wanted.statistic)


def test_few_complete_blocks_keep_the_f_of_the_analysis_of_variance():
    formula, data = draw(np.random.default_rng(0), [[1] * 5] * 6, [4, 1, 1, 1, 1])
    own, pooled = (kstat.t_test(formula, data, equal_var=flag, **LAW) for flag in (False, True))
    assert own.statistic == pytest.approx(pooled.statistic)
    assert own.parameters["df"] < pooled.parameters["df"]


def test_two_samples_of_several_responses_follow_krishnamoorthy_and_yu():
    formula, data = draw(np.random.default_rng(0), [25, 60], [3, 1], 3)
    a, b = np.split(data["y"], [25])
    parts = [np.cov(rows.T) / len(rows) for rows in (a, b)]
    inverse, gap = np.linalg.inv(sum(parts)), a.mean(axis=0) - b.mean(axis=0)
    doubt = [np.trace(p @ inverse @ p @ inverse) + np.trace(p @ inverse) ** 2 for p in parts]
    df = 12 / (doubt[0] / 24 + doubt[1] / 59)
    f = gap @ inverse @ gap * (df - 2) / (3 * df)
    result = kstat.t_test(formula, data, **LAW)
    assert (result.statistic, result.pvalue) == pytest.approx((f, stats.f.sf(f, 3, df - 2)))


@pytest.mark.parametrize("table", [[4, 30], [40, 40, 40], [[1, 5, 2], [3, 1, 1], [4, 4, 0]]])
def test_mixing_the_responses_changes_nothing(table):
    rng = np.random.default_rng(0)
    formula, data = draw(rng, table, [3, 1, 1], 3)
    mixed = data | {"y": data["y"] @ rng.normal(size=(3, 3))}
    first, second = (kstat.t_test(formula, rows, **LAW).pvalue for rows in (data, mixed))
    assert first == pytest.approx(second)


def test_a_noisy_group_hides_no_difference_between_quiet_ones():
    formula, data = draw(np.random.default_rng(0), [[4, 15, 15]] * 2, [100, 1, 1])
    data["y"][data["g"] == 2] += 2
    assert kstat.t_test(formula, data, n_resamples=999, rng=0).pvalue < 0.01


def test_unequal_spreads_alone_are_rejected_at_the_level():
    """Of 900 true nulls 45 are due. A level of 10% passes once in a hundred."""
    rng = np.random.default_rng(0)
    designs = [
        ([3, 60], [8, 1], 1),
        ([[2, 10]] * 4, [4, 1], 1),
        ([[1, 3]] * 10, [5, 1], 1),
        ([[1] * 4] * 6, [6, 1, 1, 1], 1),
        ([15, 60], [4, 1], 2),
        ([7, 7], [5, 1], 3),
    ]
    pvalues = np.array(
        [
            [kstat.t_test(*draw(rng, *design), n_resamples=59, rng=rng).pvalue for _ in range(150)]
            for design in designs
        ]
    )
    assert 20 <= (pvalues <= 0.05).sum() < 70
    assert (pvalues <= 0.05).sum(axis=1).max() < 19


@pytest.mark.parametrize("events", [[8, 16], [8, 0, 12]])
def test_groups_that_often_lack_events_hide_no_excess_of_them(events):
    sizes = [20] * (len(events) - 1) + [200]
    y = np.concatenate([np.arange(size) < count for size, count in zip(sizes, events, strict=True)])
    data = {"y": 1.0 * y, "g": np.repeat(np.arange(len(sizes)), sizes)}
    assert kstat.t_test("y ~ C(g)", data, n_resamples=999, rng=0).pvalue < 0.01


@pytest.mark.parametrize(("alternative", "least"), [("two.sided", 0.02), ("less", 0.01)])
def test_the_least_permutation_p_value_is_named_as_the_floor(alternative, least):
    def reported(shift):
        data = {"y": np.sin(np.arange(60)) + np.repeat([0, shift], 30), "g": np.repeat([1, 2], 30)}
        options = {"null": "permutation", "n_resamples": 99, "alternative": alternative}
        result = kstat.t_test("y ~ g", data, rng=1, **options)
        return result.pvalue, "the floor for 99 permutations" in facts(result)[0]

    assert reported(5) == (pytest.approx(least), True)
    assert not reported(0.1)[1]
