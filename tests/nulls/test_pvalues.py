"""P-values against enumeration and against simulations with a known truth."""

from itertools import combinations

import definitions as slow
import numpy as np
import pytest
from scipy import stats

import kstat
from kstat.extend import Draws, ResamplingScheme, Statistic, calibrate
from kstat.inference.calibrate import affordable_count
from kstat.inference.options import Options
from kstat.nulls.permutations import permutations


def groups(a, b):
    return "y ~ g", {"y": np.concatenate([a, b]), "g": np.repeat(["a", "b"], [len(a), len(b)])}


def test_few_arrangements_are_enumerated():
    formula, data = groups(*np.split(np.random.default_rng(0).normal(size=9), [4]))
    gram = slow.median_gram(data["y"])
    values = [slow.mmd_statistic(gram, np.isin(range(9), c)) for c in combinations(range(9), 4)]
    result = kstat.mmd_test(formula, data)
    assert result.pvalue == pytest.approx(np.mean(np.array(values) >= values[0] - 1e-12))
    assert np.sort(result.null.draws) == pytest.approx(np.sort(values))
    assert result.null.mc_error == 0


@pytest.mark.parametrize("test", [kstat.mmd_test, kstat.energy_test, kstat.hsic_test])
@pytest.mark.parametrize(
    ("sizes", "events"),
    [((10, 10), (0, 3)), ((40, 40), (3, 9)), ((6, 3000), (4, 900)), ((20, 5000), (10, 1500))],
)
def test_binary_data_give_the_hypergeometric_pvalue(test, sizes, events):
    samples = [np.arange(size) < count for size, count in zip(sizes, events, strict=True)]
    law, counts = stats.hypergeom(sum(sizes), sum(events), sizes[0]), np.arange(sizes[0] + 1)
    want = law.pmf(counts[abs(counts - law.mean()) >= abs(events[0] - law.mean()) - 1e-9]).sum()
    result = test(*groups(*np.array(samples, dtype=object) * 1.0), rng=1, null="permutation")
    assert result.pvalue == pytest.approx(want, abs=4 * result.null.mc_error + 1e-12)


def test_the_grid_has_the_monte_carlo_error_of_independent_draws():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    streams = np.random.default_rng(1).spawn(400)
    shares = [
        np.mean(y[permutations(30, 99, s).orders(slice(1, None))] @ x > 30 * x.mean() * y.mean())
        for s in streams
    ]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.015)
    assert np.std(shares) == pytest.approx(np.sqrt(0.25 / 99), rel=0.12)


@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
@pytest.mark.parametrize("width", [1, 4, 200])
def test_the_other_nulls_are_close_to_the_permutations(estimator, width):
    x, e = np.random.default_rng(3).normal(size=(2, 200, width))
    data = {"x": x, "y": e + 0.09 * x / width**0.3}
    pvalues = {
        null: kstat.hsic_test(
            "y ~ x", data, null=null, estimator=estimator, n_resamples=9999, rng=1
        ).pvalue
        for null in ("permutation", "spectral", "gamma", "bootstrap")
    }
    exact = pvalues.pop("permutation")
    assert 0.005 < exact < 0.9
    assert pvalues["spectral"] == pytest.approx(exact, abs=0.015)
    assert [pvalues["gamma"], pvalues["bootstrap"]] == pytest.approx([exact] * 2, abs=0.06)


def test_the_null_spectrum_of_the_linear_kernel_is_the_variance():
    formula, data = groups(*np.random.default_rng(0).normal(0, 3, (2, 400)))
    result = kstat.mmd_test(formula, data, kernel="linear", scale=False, n_resamples=9)
    assert result.null.spectrum == pytest.approx([data["y"].var()], rel=0.01)


def test_auto_takes_the_limit_law_only_where_it_is_safe():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(4000, 5))
    assert kstat.energy_test(*groups(y[:2000], y[2000:])).null.kind == "spectral"
    assert kstat.energy_test(*groups(y[:5], y[5:]), n_resamples=4999).null.kind == "permutation"
    wild = dict(zip("xy", rng.standard_cauchy((2, 9000)), strict=True))
    assert kstat.dcov_test("y ~ x", wild, n_resamples=3499).null.kind == "permutation"


def test_a_pvalue_is_never_0():
    x = np.random.default_rng(0).normal(size=2500)
    for null in ("spectral", "gamma"):
        assert 0 < kstat.hsic_test("y ~ x", {"x": x, "y": x}, null=null).pvalue < 1e-50


class Ranked(Statistic):
    """A uniform value among uniform draws, which it records the counts of."""

    def __init__(self, value):
        self.value, self.counts = value, []

    def shortcut(self, count, rng):
        self.counts.append(count)
        return Draws(np.append(self.value, rng.random(count)))


def test_pvalues_stay_uniform_when_drawing_stops_early():
    rng, scheme, values = np.random.default_rng(0), ResamplingScheme(9), np.arange(0.5, 2000) / 2000
    nulls = [calibrate(Ranked(value), scheme, Options(), stream)
             for value, stream in zip(values, rng.spawn(2000), strict=True)]  # fmt: skip
    pvalues, counts = np.array([(null.pvalue, len(null.draws)) for null in nulls]).T
    for level in (0.01, 0.05, 0.1, 0.15, 0.2, 0.5):
        assert level - 0.012 < np.mean(pvalues <= level) < level + 0.1 * np.sqrt(level) / 5
    assert set(counts[values > 0.92]) == {9999}
    assert set(counts[values < 0.75]) == {499}
    errors = (pvalues - (1 - values)) / [null.mc_error or 1 for null in nulls]
    assert np.std(errors[values > 0.05]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("value", "options", "counts"),
    [
        (0.5, {}, [499]),
        (0.99, {}, [499, 9999]),
        (0.5, {"is_count_passed": True}, [9999]),
        (0.78, {"conf_level": 0.8}, [499, 9999]),
    ],
)
def test_drawing_goes_on_while_it_matters_or_was_asked_for(value, options, counts):
    statistic = Ranked(value)
    calibrate(statistic, ResamplingScheme(9), Options(**options), np.random.default_rng(0))
    assert statistic.counts == counts


@pytest.mark.parametrize("design", [{}, {"cluster": "c"}, {"counts": "k"}, {"weights": "k"}])
@pytest.mark.parametrize("test", [kstat.hsic_test, kstat.kernel_test])
def test_a_result_counts_the_draws_that_it_made(test, design):
    x, y = np.random.default_rng(4).normal(size=(2, 60))
    x, y = np.repeat(x[:6], 10), np.tile(y[:10], 6)  # Every x meets every y.
    columns = {"c": np.arange(60) * 7 % 19, "k": 100 + (y > 0)}
    data = {"x": x, "y": y} | {name: columns[name] for name in design.values()}
    result = test(
        "y ~ x", data, null="permutation" if "counts" in design else "auto", rng=1, **design
    )
    assert len(result.null.draws) == 499
    assert " 499 " in result.method
    assert result.pvalue > 0.15


def test_a_small_pvalue_is_that_of_all_the_draws():
    x, e = np.random.default_rng(2).normal(size=(2, 60))
    data = {"x": x, "y": e + 0.6 * x}
    default, passed = (
        kstat.hsic_test("y ~ x", data, rng=1, **o) for o in ({}, {"n_resamples": 9999})
    )
    assert 1e-3 < default.pvalue == passed.pvalue < 0.1


def test_arrangements_beyond_the_first_round_are_still_listed():
    result = kstat.mmd_test(*groups(np.arange(0.0, 14, 2), np.arange(1.0, 14, 2)))
    assert result.pvalue > 0.5
    assert "all 3432 permutations" in result.method


def test_the_cost_of_the_draws_never_falls_far_as_each_gets_dearer():
    prices = np.geomspace(1e-5, 1, 500)
    counts = np.array([affordable_count(price.__mul__, Options())[0] for price in prices])
    costs = prices * counts
    assert (counts[0], counts[-1]) == (9999, 199)
    assert (np.diff(counts) <= 0).all()
    assert (np.maximum.accumulate(costs) / costs).max() < 1.51


def test_blocks_give_the_p_value_of_whole_permutations():
    x, noise = np.random.default_rng(1).normal(size=(2, 2000))
    data = {"y": 0.08 * x + noise, "x": x}
    blocks, whole = (
        kstat.hsnic_test("y ~ x", data, null=null, n_resamples=9999, rng=0)
        for null in ("auto", "permutation")
    )
    assert "in blocks" in blocks.method
    assert 0.01 < whole.pvalue < 0.9
    assert blocks.pvalue == pytest.approx(whole.pvalue, abs=0.05)


def test_one_far_row_among_many_gets_a_small_p_value():
    others = np.random.default_rng(0).uniform(size=40_000)
    assert kstat.mmd_test(*groups([1.5], others), rng=0).pvalue < 0.002


def test_draws_are_not_cut_where_that_would_save_no_time():
    assert affordable_count(lambda draws: 30 + 1e-5 * draws, Options()) == (9999, ())


def test_features_stand_in_for_large_matrices_without_changing_the_statistic():
    x, noise = np.random.default_rng(2).normal(size=(2, 1400, 2))
    quick = kstat.hsnic_test(x, 0.5 * x + noise, rng=0)
    whole = kstat.hsnic_test(x, 0.5 * x + noise, rank="full", n_resamples=9, rng=0)
    assert quick.method.endswith("9999 permutations in blocks (low rank)")
    assert quick.statistic == pytest.approx(whole.statistic, rel=1e-5)
    assert quick.pvalue == 1e-4
