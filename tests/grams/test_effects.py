"""Effect sizes and their intervals, where the truth is known."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import kstat
from kstat.grams.effect import UnitEffect
from kstat.nulls.bootstrap import Multipliers


def normal_pair(rng, n, rho, width=1):
    x, noise = rng.normal(size=(2, n, width))
    return {"x": x, "y": rho * x + np.sqrt(1 - rho**2) * noise}


def normal_dcor2(rho):
    """Székely, Rizzo and Bakirov (2007), Theorem 7."""
    top = rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - rho * np.arcsin(rho / 2)
    return (top - np.sqrt(4 - rho**2) + 1) / (1 + np.pi / 3 - np.sqrt(3))


@pytest.mark.parametrize("rho", [0, 0.25, 0.85])
def test_the_interval_covers_the_true_distance_correlation(rho):
    rng, truth = np.random.default_rng(0), normal_dcor2(rho)
    results = [
        kstat.dcov_test("y ~ x", normal_pair(rng, 60, rho), null="gamma") for _ in range(100)
    ]
    low, high = np.transpose([result.conf_int for result in results])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.mean(high - low) < 0.35
    assert np.mean([result.effect for result in results]) == pytest.approx(truth, abs=0.02)


def test_the_effect_is_near_0_in_many_dimensions():
    result = kstat.dcov_test("y ~ x", normal_pair(np.random.default_rng(0), 30, 0, width=50))
    assert result.estimate["dCor"] > 0.85
    assert result.effect < 0.15
    assert result.conf_int[0] == 0


@pytest.mark.parametrize("rho", [0, 0.3, 0.5, 0.7])
def test_the_divergence_of_a_normal_pair(rho):
    rng = np.random.default_rng(0)
    results = [
        kstat.hsnic_test("y ~ x", normal_pair(rng, 3000, rho), null="gamma") for _ in range(6)
    ]
    estimate = np.mean([result.estimate["chi2_divergence"] for result in results])
    assert estimate == pytest.approx(rho**2 / (1 - rho**2), rel=0.15, abs=0.01)


def test_the_divergence_of_a_table_is_the_corrected_mean_square_contingency():
    table = np.array([[12, 23, 9], [5, 32, 40]])
    row, column = np.divmod(np.repeat(np.arange(6), table.ravel()), 3)
    result = kstat.hsnic_test("C(a) ~ C(b)", {"a": row, "b": column}, n_resamples=9)
    want = stats.chi2_contingency(table).statistic / 121 - 2 / 120
    assert result.estimate["chi2_divergence"] == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize(("n", "size"), [(30, 1), (200, 1), (30, 4)])
def test_a_perfect_table_allows_for_clopper_and_pearsons_share_of_disagreements(n, size):
    ids = np.repeat(np.arange(n), size)
    data, design = {"y": ids % 2, "x": ids % 2, "id": ids}, {"cluster": "id"} if size > 1 else {}
    result = kstat.hsic_test("y ~ x", data, n_resamples=199, rng=0, **design)
    share = stats.binomtest(0, n).proportion_ci().high
    assert result.conf_int == pytest.approx(((1 - 2 * share) ** 2, 1), abs=1e-4)


def test_rare_events_that_never_met_may_still_go_together():
    rows = np.arange(1000)
    result = kstat.hsic_test("y ~ x", {"y": rows < 10, "x": rows >= 990}, n_resamples=99)
    # Two of ten in common, a correlation of 0.19, would have been missed one time in nine.
    assert result.conf_int[1] > 0.19**2


def test_the_jackknife_is_the_same_from_rows_as_from_units_and_in_any_basis():
    rng, rows = np.random.default_rng(0), np.arange(40)
    levels = sparse.csr_array(np.eye(5)[rows % 5])
    centred = levels.toarray() - 0.2
    x = stats.zscore(rng.normal(size=(40, 3)) + centred[:, :3])
    want = UnitEffect.of_units(x, centred, Multipliers(rows, np.ones((1, len(rows))), rows), None)
    for left, right in ((x, levels), (x @ stats.ortho_group.rvs(3, random_state=0), -centred)):
        got = UnitEffect.of_rows(left, right)
        assert got.corrected == pytest.approx(want.corrected, rel=1e-4)
        assert got.jackknife_variance == pytest.approx(want.jackknife_variance, rel=1e-4)


def test_the_interval_for_many_groups_takes_little_memory():
    data = {"y": np.random.default_rng(0).normal(size=4000), "g": np.arange(4000) % 800}
    result = kstat.mmd_test("y ~ g", data, null="gamma")
    tracemalloc.start()
    low, high = result.conf_int
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 == low < high < 0.01
    assert peak < 100e6


def test_two_large_factors_have_the_interval_of_their_indicators():
    rng = np.random.default_rng(0)
    a = rng.permutation(400) % 40
    b = np.where(rng.random(400) < 0.5, a, rng.permutation(400) % 50)
    levels = kstat.hsic_test("C(a) ~ C(b)", {"a": a, "b": b}, null="gamma")
    indicators = {"a": np.eye(40)[a], "b": np.eye(50)[b]}
    columns = kstat.hsic_test("a ~ b", indicators, kernel="linear", scale=False, null="gamma")
    assert levels.conf_int == pytest.approx(columns.conf_int, rel=1e-4)
