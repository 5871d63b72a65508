"""Intervals near the ends of their scales, and under unequal spreads."""

import numpy as np
import pytest
from scipy import stats

import kstat


def groups(a, b):
    pair = np.r_[np.arange(len(a)), np.arange(len(b))]
    return {"y": np.r_[a, b], "g": np.repeat(["a", "b"], [len(a), len(b)]), "pair": pair}


def near_agreement(rng):
    x = rng.permutation(np.arange(40) % 2)
    return kstat.cor_test("y ~ x", {"y": x ^ (rng.random(40) < 0.04), "x": x}, n_resamples=1), 0.92


def copied_ratings(rng):
    x, other = rng.integers(5, size=(2, 40))
    data = {"y": np.where(rng.random(40) < 0.1, other, x), "x": x}
    return kstat.cor_test("y ~ x", data, n_resamples=1), 0.9


def fanning_out(rng):
    x, noise = rng.normal(size=(2, 80))
    return kstat.cor_test("y ~ x", {"y": x * noise, "x": x}, n_resamples=1), 0


def small_proportion(rng):
    data = groups(1.0 * (rng.random(12) < 0.1), 1.0 * (np.arange(200) < 10))
    return kstat.t_test("y ~ g", data, n_resamples=1), 0.05


def noisy_shift(rng):
    data = groups(rng.normal(1, 6, 15), rng.normal(0, 1, 90))
    return kstat.wilcox_test("y ~ g", data, n_resamples=1), 1


@pytest.mark.parametrize(
    "case", [near_agreement, copied_ratings, fanning_out, small_proportion, noisy_shift]
)
def test_coverage_where_the_textbooks_is_under_85_percent(case):
    found = map(case, np.random.default_rng(0).spawn(250))
    assert np.mean([r.conf_int[0] <= truth <= r.conf_int[1] for r, truth in found]) > 0.9


@pytest.mark.parametrize("x", [[0, 1] * 4, [1, 2, 3, 4, 5, 6], [1, 1, 2, 2, 3, 3, 3]])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_rows_that_agree_perfectly_leave_doubt(x, sign):
    ends = kstat.cor_test("y ~ x", {"y": sign * np.array(x), "x": x}).conf_int
    low, high = sorted(sign * np.array(ends))
    assert (low < 0.6, high) == (True, pytest.approx(1))


def test_a_constant_group_is_not_taken_for_a_known_one():
    result = kstat.t_test("y ~ g", groups(np.zeros(10), 1.0 * (np.arange(900) < 20)), rng=0)
    assert result.pvalue > 0.1
    assert result.conf_int[0] < 0 < result.conf_int[1]


@pytest.mark.parametrize("bar", ["", " | C(pair)"])
def test_a_shift_between_tied_values_is_known_to_half_a_step(bar):
    result = kstat.wilcox_test("y ~ g" + bar, groups([4] * 8, [2] * 8))
    assert (result.effect, *result.conf_int) == (2, 1, 3)


def test_tied_pairs_count_towards_the_median_difference():
    result = kstat.wilcox_test("y ~ g | C(pair)", groups([1] * 7 + [0] * 33, [0] * 40))
    assert (result.pvalue, result.effect) == (2 / 2**7, 0)


def test_an_infinite_odds_ratio_has_wilsons_bound():
    data = groups([0] * 9 + [1] * 3, [1] * 12)
    result = kstat.chisq_test("y ~ g | C(pair)", data)
    share = stats.binomtest(9, 9).proportion_ci(method="wilson").low
    assert (result.effect, *result.conf_int) == pytest.approx((np.inf, share / (1 - share), np.inf))
    assert "odds of y = 0 where g = a, over those where g = b" in result.direction
    assert "∞" in result.report().html
