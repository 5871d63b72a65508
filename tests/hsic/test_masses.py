"""counts= against the expanded table, and weights= against their definition and a known null."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import kstat
from kstat import KstatError

FIXED = [
    ("mmd_test", "y + z ~ g", {}),
    ("mmd_test", "y ~ g | s", {}),
    ("mmd_test", "y ~ g", {"estimator": "unbiased"}),
    ("energy_test", "y ~ g", {}),
    ("hsic_test", "y + s ~ z + o", {}),
    ("hsic_test", "~ y + z + g", {}),
    ("hsic_test", "y ~ z", {"rank": 30, "cluster": "site"}),
    ("dcov_test", "y ~ z", {}),
    ("hsnic_test", "y ~ z", {}),
]


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(3), 60
    return pd.DataFrame(
        {
            "y": rng.integers(9, size=n) ** 1.5,
            "z": rng.integers(6, size=n) * 1.0,
            "g": rng.choice(["a", "b"], n),
            "s": rng.choice(["u", "v", "w"], n),
            "o": pd.Categorical(rng.integers(3, size=n), ordered=True),
            "site": np.arange(n) // 3,
            "k": rng.integers(1, 75, n),
            "w": rng.lognormal(size=n) ** 0.5,
        }
    )


def expanded(table):
    return table.loc[table.index.repeat(table.k)]


@pytest.mark.parametrize(("name", "formula", "options"), FIXED)
def test_counts_give_the_expanded_tables_result(table, name, formula, options):
    test, options = getattr(kstat, name), {**options, "n_resamples": 19, "rng": 1}
    got, want = (
        test(formula, table, counts="k", **options),
        test(formula, expanded(table), **options),
    )
    assert got.n == want.n == table.k.sum() > 2000
    assert got.statistic == pytest.approx(want.statistic, rel=1e-4)
    assert got.estimate == pytest.approx(want.estimate, rel=1e-3)
    assert got.conf_int == pytest.approx(want.conf_int, rel=0.25 if "|" in formula else 0.01)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | s"])
def test_tables_have_the_null_of_the_cases_permutations(formula):
    rng = np.random.default_rng(5)
    cases = pd.DataFrame({"y": rng.poisson(2, 2500), "x": rng.poisson(0.01, 2500)})
    cases["s"] = rng.choice(["u", "v"], 2500)
    draws = {"n_resamples": 9999, "rng": 1}
    got = kstat.hsic_test(formula, cases.value_counts().reset_index(), counts="count", **draws)
    want = kstat.hsic_test(formula, cases, **draws)
    shares = [0.1, 0.5, 0.9]
    assert got.pvalue == pytest.approx(want.pvalue, abs=0.025)
    assert np.quantile(got.null.draws, shares) == pytest.approx(
        np.quantile(want.null.draws, shares), rel=0.08
    )


def test_a_rare_cell_among_billions_is_exact():
    # The one rare y meets a rare x with chance 1/20, which no limit law would give.
    data = {"y": list("aab"), "x": list("uvv"), "k": [19 * 10**9, 10**9, 1]}
    result = kstat.hsic_test("y ~ x", data, counts="k", rng=1)
    assert result.n == 2 * 10**10 + 1
    assert result.pvalue == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize("rank", ["auto", 40])
def test_weighted_mmd_is_the_distance_between_weighted_kernel_means(table, rank):
    y, w, is_a = table.y.to_numpy(), table.w.to_numpy(), (table.g == "a").to_numpy()
    apart, pairs = np.abs(y[:, None] - y).ravel(), np.outer(w, w).ravel()
    width = np.quantile(apart, 0.5, weights=pairs * (apart > 0), method="inverted_cdf")
    contrast = w * np.where(is_a, 1 / w[is_a].sum(), -1 / w[~is_a].sum())
    want = contrast @ np.exp(-((y[:, None] - y) ** 2) / 2 / width**2) @ contrast
    result = kstat.mmd_test("y ~ g", table, weights="w", rank=rank, n_resamples=19)
    assert result.estimate["MMD2"] == pytest.approx(want)
    assert result.n_effective == pytest.approx(w.sum() ** 2 / (w @ w))


@pytest.mark.parametrize("design", [{}, {"cluster": "site"}, {"cluster": "site", "counts": "k"}])
def test_both_routes_of_the_weighted_bootstrap_agree(table, design):
    dense, features = (
        kstat.hsic_test("y ~ z | s", table, weights="w", rank=rank, n_resamples=99, rng=1, **design)
        for rank in ("auto", 40)
    )
    assert features.null.draws == pytest.approx(dense.null.draws, rel=1e-3)


@pytest.mark.parametrize("name", ["hsic_test", "hsnic_test"])
def test_weights_have_no_scale_and_rows_no_order(table, name):
    def run(data, **options):
        return getattr(kstat, name)("y ~ z", data, n_resamples=199, rng=1, **options)

    want, got = (run(d, weights="w") for d in (table, table.assign(w=table.w * 1e200)[::-1]))
    assert (got.statistic, got.pvalue) == pytest.approx((want.statistic, want.pvalue))
    assert got.conf_int == pytest.approx(want.conf_int, rel=1e-3)
    assert run(table.assign(w=7), weights="w").statistic == run(table).statistic
    nearly = run(table.assign(w=7 + 1e-9 * table.w), weights="w")
    assert nearly.statistic == pytest.approx(run(table).statistic, rel=1e-4)


def test_weights_undo_a_biased_sample():
    rng, weighted, plain = np.random.default_rng(0), [], []
    for _ in range(150):
        # Group b's sample is tilted by exp(0.6·y) from the population that both share.
        is_b = rng.random(120) < 0.5
        y = rng.normal(0.6 * is_b)
        data = {"y": y, "g": is_b, "w": np.exp(-0.6 * is_b * y)}
        for found, weights in ((weighted, "w"), (plain, None)):
            found.append(
                kstat.mmd_test("y ~ g", data, weights=weights, n_resamples=39, rng=rng).pvalue
            )
    assert np.mean(np.array(plain) <= 0.1) > 0.7
    assert 0.03 < np.mean(np.array(weighted) <= 0.1) < 0.16


def test_a_sample_without_its_heaviest_rows_shows_no_difference():
    # Both groups are N(0, 1) in the population. Group b's sample is N(1.3, 1), less the two rows
    # that it expects below -1, which would hold a sixth of its weight.
    quantiles = ndtri((np.arange(200) + 0.5) / 200)
    tilted = quantiles[2:] + 1.3
    data = {
        "y": np.r_[quantiles, tilted],
        "g": np.repeat(["a", "b"], [200, 198]),
        "w": np.r_[np.ones(200), np.exp(-1.3 * (tilted - 0.65))],
    }
    assert kstat.kernel_test("y ~ g", data, weights="w", n_resamples=999, rng=1).pvalue > 0.05


def test_weighted_counts_are_weighted_cases(table):
    got = kstat.mmd_test("y ~ g", table, weights="w", counts="k", rng=1, n_resamples=99)
    want = kstat.mmd_test("y ~ g", expanded(table), weights="w", rng=1, n_resamples=99)
    assert (got.n, got.pvalue) == (want.n, want.pvalue)
    assert (got.statistic, got.n_effective) == pytest.approx((want.statistic, want.n_effective))


def test_the_witness_is_weighted():
    y = np.tile(np.linspace(-2, 2, 100), 2)
    data = {
        "y": y,
        "g": np.repeat(["a", "b"], 100),
        "w": np.where((y > 1) & (np.arange(200) < 100), 5, 1),
    }
    result = pickle.loads(pickle.dumps(kstat.mmd_test("y ~ g", data, weights="w", rng=1)))
    assert "highest near y = 1." in result.figures["witness"]().caption


def test_what_weights_and_counts_cannot_do_is_refused_by_name(table):
    timed = table.assign(t=np.arange(len(table)), heavy=table.w + 1000 * (table.index == 0))
    for options, message in (
        ({"weights": "w", "time": "t"}, "weights or time"),
        ({"weights": "w", "null": "permutation"}, "weights="),
        ({"weights": "w", "estimator": "unbiased"}, "weights="),
        ({"weights": "heavy"}, "trim the weights"),
        ({"counts": "k", "null": "bootstrap"}, "counts="),
    ):
        with pytest.raises(KstatError, match=message):
            kstat.hsic_test("y ~ z", timed, **options)


def test_a_group_of_far_larger_weights_keeps_the_power():
    rng = np.random.default_rng(0)
    (x, y), (u, v) = rng.normal(size=(2, 50)), rng.lognormal(0, 0.5, (2, 50))
    result = kstat.mmd_test(x + 1.5, y, weights=[1e4 * u, v], n_resamples=99, rng=1)
    assert result.pvalue == 0.01
    weights = np.r_[1e4 * u, v]
    assert result.n_effective == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@pytest.mark.parametrize("formula", ["y ~ a | C(pair)", "y ~ a + b | C(pair)"])
def test_the_heavier_row_of_each_pair_does_not_tie_the_sides(formula):
    rng, pair = np.random.default_rng(0), np.arange(2000) // 2
    values = 5 * rng.normal(size=(1000, 1))[pair] + rng.normal(size=(2000, 3))
    rows = pd.DataFrame(values, columns=list("yab")).assign(pair=pair, w=[1, 4] * 1000)
    assert kstat.kernel_test(formula, rows, weights="w", n_resamples=199, rng=1).pvalue > 0.05
