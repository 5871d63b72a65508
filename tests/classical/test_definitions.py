"""Statistics and exact laws against slow computations of their definitions, and against SciPy."""

from itertools import permutations

import numpy as np
import pytest
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist

import kstat
from kstat.classical.hodges_lehmann import PairwiseSums
from kstat.classical.spanning_tree import spanning_tree

ONCE = {"n_resamples": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tie_breaks(values):
    """Every order of the rows that sorts the values."""
    orders = np.array(list(permutations(range(len(values)))))
    return orders[(np.diff(values[orders]) >= 0).all(axis=1)]


@pytest.mark.parametrize("alternative", ["two.sided", "less", "greater"])
@pytest.mark.parametrize(
    ("test", "formula"),
    [("ks_test", "y ~ g"), ("wilcox_test", "y ~ g"), ("wilcox_test", "y ~ arm | pair")],
)
def test_exact_laws_with_ties_equal_the_list_of_all_permutations(test, formula, alternative):
    data = {
        "y": [0, 1, 1, 3, 2, 2, 0, 2, 4, 1, 1, 3, 0, 3],
        "g": list("aabaababbaabaa"),
        "arm": list("ab") * 7,
        "pair": np.repeat(list("tuvwxyz"), 2),
    }
    exact, listed = (
        getattr(kstat, test)(formula, data, alternative=alternative, null=null)
        for null in ("auto", "permutation")
    )
    assert exact.method.endswith("exact")
    assert ", all " in listed.method
    assert exact.pvalue == pytest.approx(listed.pvalue)


def test_small_table_gets_fishers_pvalue():
    data = {"y": [0] * 17 + [1] * 3, "g": ["a"] * 10 + ["b"] * 10}
    assert kstat.chisq_test("y ~ g", data).pvalue == pytest.approx(4 / 19)


@pytest.mark.parametrize("power", [-0.5, 0, 2 / 3, 1, 3])
def test_power_divergence_matches_scipy(power):
    table = np.array([[12, 23, 4], [5, 32, 9]])
    a, b = (codes.ravel().repeat(table.ravel()) for codes in np.indices(table.shape))
    found = kstat.power_divergence_test("C(a) ~ C(b)", {"a": a, "b": b}, lambda_=power, **ONCE)
    assert found.statistic == pytest.approx(stats.chi2_contingency(table, lambda_=power).statistic)


def test_mostly_empty_table(rng):
    a, b = rng.integers(0, 60, (2, 150))
    table = stats.contingency.crosstab(a, b).count
    found = kstat.chisq_test("C(a) ~ C(b)", {"a": a, "b": b}, **ONCE)
    assert found.statistic == pytest.approx(stats.chi2_contingency(table).statistic)
    assert found.effect == pytest.approx(stats.contingency.association(table))


def test_runs_are_averaged_over_the_orders_of_ties():
    y, g = np.array([1, 1, 1, 2, 3, 3, 4]), np.array([0, 1, 0, 2, 1, 1, 0])
    runs = 1 + (np.diff(g[tie_breaks(y)]) != 0).sum(axis=1)
    result = kstat.runs_test("y ~ g", {"y": y, "g": g})
    assert result.statistic == pytest.approx(runs.mean())
    law, draws = result.null.law, result.null.draws
    assert (law.mean, law.sd) == pytest.approx((draws.mean(), draws.std()))


@pytest.mark.parametrize(
    "labels", ["aaabbbbb", "abaabbbabbb", "abababab", "bbbabb", "aabbbbbbbbaa"]
)
def test_the_exact_law_of_runs_is_that_of_all_arrangements(labels):
    data = {"y": np.arange(len(labels)), "g": list(labels)}
    exact, listed = (kstat.runs_test("y ~ g", data, null=null) for null in ("auto", "permutation"))
    assert exact.null.draws is None
    assert listed.null.is_exhaustive
    assert exact.pvalue == pytest.approx(listed.pvalue)


def test_identical_binary_samples_have_many_runs():
    data = {"y": [0, 1] * 20, "g": ["a"] * 20 + ["b"] * 20}
    assert kstat.runs_test("y ~ g", data, rng=0).pvalue == 1


def test_friedman_rafsky_cuts_scipys_tree(rng):
    y, g = rng.normal(size=(13, 3)), np.arange(13) % 2
    tree = sparse.csgraph.minimum_spanning_tree(cdist(y, y)).tocoo()
    result = kstat.friedman_rafsky_test("y ~ g", {"y": y, "g": g}, scale=False)
    assert result.statistic == 1 + (g[tree.row] != g[tree.col]).sum()
    law, draws = result.null.law, result.null.draws
    assert (law.mean, law.sd) == pytest.approx((draws.mean(), draws.std()))


@pytest.mark.parametrize(("columns", "digits"), [(2, 9), (2, 1), (6, 0)])
def test_a_tree_through_many_boxes_has_scipys_edge_lengths(rng, monkeypatch, columns, digits):
    monkeypatch.setattr("kstat.classical.spanning_tree.PIECE_VALUES", 10**5)
    points = np.unique(rng.normal(size=(900, columns)).round(digits), axis=0)
    parents = spanning_tree(points, 1e-14)
    lengths = np.linalg.norm(points - points[parents], axis=1)[1:]
    wanted = sparse.csgraph.minimum_spanning_tree(cdist(points, points)).data
    assert np.sort(lengths) == pytest.approx(np.sort(wanted))


def test_walk_along_a_curve_is_the_kolmogorov_smirnov_test(rng):
    angle, g = rng.permutation(np.linspace(0, 5, 60)), rng.integers(0, 2, 60)
    data = {"y": np.column_stack([np.cos(angle), np.sin(angle)]), "g": g}
    found = kstat.friedman_rafsky_test("y ~ g", data, method="ks")
    wanted = stats.ks_2samp(angle[g == 0], angle[g == 1])
    assert (found.statistic, found.pvalue) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_xi_matches_scipy_when_x_has_no_ties(rng):
    x, y = rng.normal(size=300), rng.poisson(2, 300)
    found = kstat.cor_test("y ~ x", {"y": y, "x": x}, method="xi")
    wanted = stats.chatterjeexi(x, y)
    assert (found.statistic, found.pvalue) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_xi_is_averaged_over_the_orders_of_ties():
    x, y = np.array([1, 1, 1, 2, 3, 3, 4]), np.array([5, 1, 2, 2, 7, 3, 9])
    each = [stats.chatterjeexi(np.arange(7), y[order]).statistic for order in tie_breaks(x)]
    found = kstat.cor_test("y ~ x", {"y": y, "x": x}, method="xi")
    assert found.statistic == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("test", "options"),
    [("cor_test", {"method": "kendall"}), ("wilcox_test", {}), ("cor_test", {"method": "xi"})],
)
def test_stratified_statistics_are_centred_and_scaled_by_their_permutation_moments(test, options):
    data = {
        "y": [1, 2, 2, 5, 9, 3, 3, 7, 8],
        "x": [0, 1, 0, 1, 1, 0, 1, 1, 0],
        "s": list("aaaabbbbb"),
    }
    result = getattr(kstat, test)("y ~ x | s", data, **options)
    assert result.null.draws.mean() == pytest.approx(0, abs=1e-12)
    if result.statistic_name != "xi":
        assert result.null.draws.std() == pytest.approx(1)


def kraskov(y, x, k):
    dy, dx = cdist(y, y, "chebyshev"), cdist(x, x, "chebyshev")
    radii = np.sort(np.maximum(dy, dx), axis=1)[:, [k]]
    margins = special.digamma((dy < radii).sum(axis=1)) + special.digamma((dx < radii).sum(axis=1))
    return special.digamma(k) + special.digamma(len(y)) - margins.mean()


@pytest.mark.parametrize(("k", "widths"), [(1, (1, 1)), (3, (1, 1)), (5, (2, 3))])
def test_mutual_information_is_kraskovs(rng, k, widths):
    y, x = (rng.normal(size=(80, width)) for width in widths)
    found = kstat.mi_test("y ~ x", {"y": y, "x": x}, k=k, scale=False, **ONCE)
    assert found.statistic == pytest.approx(kraskov(y, x, k))


def test_mutual_information_within_strata_is_their_weighted_mean(rng):
    y, x = rng.normal(size=(2, 90, 1))
    first = np.arange(90) < 30
    found = kstat.mi_test("y ~ x | C(s)", {"y": y, "x": x, "s": first}, scale=False, **ONCE)
    wanted = (kraskov(y[first], x[first], 3) + 2 * kraskov(y[~first], x[~first], 3)) / 3
    assert found.statistic == pytest.approx(wanted)


def test_mutual_information_with_ties_and_levels(rng):
    coin = rng.integers(0, 2, 600)
    data = {"coin": coin, "copy": coin, "y": 100 * coin + rng.normal(size=600)}
    for formula in ("coin ~ copy", "y ~ C(coin)", "C(coin) ~ y", "coin ~ y"):
        found = kstat.mi_test(formula, data, **ONCE).statistic
        assert found == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize("digits", [0, 1, 12])
def test_pairwise_sums_too_many_to_list(rng, digits):
    a, b = np.round(rng.normal(size=(2, 700)), digits)
    walsh = (np.add.outer(a, a) / 2)[np.triu_indices(700)]
    for sums, listed in (
        (PairwiseSums.differences(a, b), np.subtract.outer(a, b).ravel()),
        (PairwiseSums.walsh_averages(a), walsh),
    ):
        listed = np.sort(listed)
        steps = np.flatnonzero(np.diff(listed) > 1e-9)
        for place in (0, steps[len(steps) // 2], len(listed) // 3, len(listed) - 2):
            assert sums.select(place, place + 1) == pytest.approx(listed[place : place + 2])


def test_drawn_tables_follow_the_permutation_law():
    rare, g = np.arange(6000) < 8, np.arange(6000) % 10 == 1
    g[:3] = True
    found = kstat.chisq_test("rare ~ g", {"rare": rare, "g": g}, rng=0)
    assert "tables" in found.method
    wanted = stats.hypergeom.sf(2, 6000, g.sum(), 8)
    assert found.pvalue == pytest.approx(wanted, abs=3 * found.null.mc_error)


def test_a_permutation_without_spread_does_not_blur_the_others():
    # Of the 252 splits, 25 + 25 put four of the five ones together, and 1 + 1 all five.
    data = {"y": [1, 1, 1, 1, 0, 0, 0, 0, 0, 1], "g": list("aaaaabbbbb")}
    assert kstat.t_test("y ~ g", data).pvalue == pytest.approx(52 / 252)


def test_many_tied_rows_get_the_permutation_law_of_smirnovs_statistic():
    # For two values D is a difference of proportions, so its law is Fisher's.
    y = np.r_[np.arange(3000) < 300, np.arange(3000) < 350]
    found = kstat.ks_test("y ~ g", {"y": y, "g": np.arange(6000) < 3000}, n_resamples=999, rng=0)
    wanted = stats.fisher_exact([[300, 2700], [350, 2650]]).pvalue
    assert found.pvalue == pytest.approx(wanted, abs=3 * found.null.mc_error)
