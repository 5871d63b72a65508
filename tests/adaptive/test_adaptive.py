import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import kstat
from kstat.adaptive import dictionary


def adaptive(formula, data, test=kstat.kernel_test, **options):
    return test(formula, data, **{"bandwidth": "adaptive", "n_resamples": 199, "rng": 1, **options})


def sample(n=80, seed=0):
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, n))
    return pd.DataFrame(
        {
            "x": x,
            "z": z**3,
            "y": np.sin(2 * x) + 0.7 * e,
            "count": rng.poisson(1, n),
            "g": rng.choice(["a", "b", "c"], n),
            "h": rng.choice(["u", "v"], n),
        }
    )


FORMULAS = ["y ~ x", "y ~ g", "y + z ~ h", "y + count ~ x + g", "y ~ g + h"]


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sampled_from(FORMULAS), st.integers(0, 99), st.sampled_from([1e-150, 3.7, 1e150]))
def test_statistic_ignores_order_units_offset_names_and_seed(formula, seed, unit):
    data = sample(60, seed)
    other = data.sample(frac=1, random_state=seed).assign(
        y=lambda d: (d.y + 1000) * unit, g=lambda d: d.g.map({"a": "z", "b": "m", "c": "a"})
    )
    first, second = adaptive(formula, data), adaptive(formula, other, rng=2)
    assert second.statistic == pytest.approx(first.statistic, rel=1e-6)


def test_sides_may_be_swapped():
    first, second = (adaptive(f, sample()).statistic for f in ("y ~ x + g", "x + g ~ y"))
    assert first == pytest.approx(second, rel=1e-6)


@pytest.mark.parametrize(("formula", "n"), [("y + z ~ x", 100), ("count ~ x | g", 6000)])
def test_threads_change_nothing(formula, n):
    one, two = (adaptive(formula, sample(n), n_resamples=999, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(one.null.draws, two.null.draws)


def test_features_computed_on_demand_give_the_same_answer(monkeypatch):
    held = adaptive("count ~ x", sample(6000), n_resamples=999)
    monkeypatch.setattr(dictionary, "STORED_BYTES", 0)
    computed = adaptive("count ~ x", sample(6000), n_resamples=999)
    assert "in blocks" in computed.method
    assert computed.statistic == pytest.approx(held.statistic, rel=1e-4)
    np.testing.assert_allclose(computed.null.draws, held.null.draws, atol=1e-3)


def test_a_fine_wave_is_found_where_the_median_is_blind():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    data = {"x": x, "y": np.sin(50 * x) + 0.7 * rng.normal(size=300)}
    result = adaptive("y ~ x", data)
    assert result.pvalue == 1 / 200
    assert result.parameters["scale_x"] == "0.1 × median"
    assert result.estimate["overall_effect"] < 0.02 < result.conf_int[0] < result.effect
    assert kstat.hsic_test("y ~ x", data, rng=1, n_resamples=199).pvalue > 0.05


def test_the_column_that_matters_is_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 20))
    result = adaptive("y ~ x", {"x": x, "y": 0.6 * x[:, 6] ** 2 + rng.normal(size=150)})
    assert result.pvalue == 1 / 200
    assert result.parameters["columns"] == "x[6]"


def test_own_units_count_without_scale():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(100, 2)) * [1, 1e4]
    y[:50, 0] += 1.5
    data = {"y": y, "g": np.repeat(["a", "b"], 50)}
    assert adaptive("y ~ g", data, scale=False).statistic < adaptive("y ~ g", data).statistic


@pytest.mark.parametrize("bandwidth", ["adaptive", "sup"])
def test_ties_count_as_in_fishers_test(bandwidth):
    data = {"y": [0] * 17 + [1] * 3, "g": ["a"] * 10 + ["b"] * 10}
    result = adaptive("y ~ g", data, bandwidth=bandwidth, n_resamples=9999)
    assert result.pvalue == pytest.approx(240 / 1140)


def test_separated_groups_of_four_are_enumerated():
    data = {"y": [1, 2, 3, 4, 11, 12, 13, 14], "g": list("aaaabbbb")}
    assert adaptive("y ~ g", data).pvalue == pytest.approx(2 / 70)


@pytest.mark.parametrize("null", ["auto", "spectral"])
def test_a_statistic_that_cannot_vary_gives_one(null):
    assert adaptive("y ~ g", {"y": [1, 0, 0, 0], "g": list("aabb")}, null=null).pvalue == 1


def test_a_constant_column_in_a_block_is_harmless():
    data = sample(2500)
    block = np.column_stack([data.x, np.ones(2500)])
    assert adaptive("y ~ x", {"y": data.y.to_numpy(), "x": block}).pvalue < 1e-50


def test_enumerated_pvalues_are_valid_over_all_labellings():
    y = np.random.default_rng(0).lognormal(size=8)
    pairs = [(i, j) for i in range(8) for j in range(i)]
    labels = [np.where(np.isin(np.arange(8), pair), "a", "b") for pair in pairs]
    pvalues = np.sort([adaptive("y ~ g", {"y": y, "g": g}).pvalue for g in labels])
    assert np.all(pvalues >= np.arange(1, 29) / 28 - 1e-12)
    assert pvalues[0] <= 2 / 28


def test_strata_remove_a_confounder_and_keep_opposite_slopes():
    rng = np.random.default_rng(0)
    site, (x, e) = rng.integers(0, 2, 200), rng.normal(size=(2, 200))
    data = {"x": x + 3 * site, "y": e + 3 * site, "site": np.array(["a", "b"])[site]}
    assert adaptive("y ~ x", data).pvalue == 1 / 200
    assert adaptive("y ~ x | site", data).pvalue > 0.05
    assert adaptive("y ~ x | site", data | {"y": e + (site - 0.5) * x}).pvalue == 1 / 200


def test_a_column_that_only_follows_the_strata_counts_for_nothing():
    data = sample(120).assign(size=lambda d: d.g.map({"a": 0.1, "b": 0.7, "c": 1.3}))
    assert adaptive("z + size ~ x | g", data).pvalue > 0.05


@pytest.mark.parametrize("bandwidth", ["adaptive", "sup"])
def test_clusters_and_series_are_resampled_as_such(bandwidth):
    rng = np.random.default_rng(3)
    ids = np.repeat(np.arange(25), 8)
    x, y = rng.normal(size=(2, 25))[:, ids] + 0.1 * rng.normal(size=(2, 200))
    data = {"x": x, "y": y, "id": ids, "t": np.arange(200)}
    assert adaptive("y ~ x", data, bandwidth=bandwidth).pvalue == 1 / 200
    for option in ({"cluster": "id"}, {"time": "t"}):
        assert adaptive("y ~ x", data, bandwidth=bandwidth, **option).pvalue > 0.05
        assert adaptive("I(x + y / 5) ~ x", data, bandwidth=bandwidth, **option).pvalue < 0.05


def test_strong_evidence_in_many_rows_goes_beyond_the_draws():
    result = adaptive("y ~ x", sample(3000))
    assert result.null.kind == "spectral"
    assert 0 < result.pvalue < 1e-50


def test_one_coincidence_in_many_rows_is_not_overstated():
    rare = np.zeros(5000)
    rare[0] = 1
    result = adaptive("y ~ x", {"y": rare, "x": rare}, n_resamples=9999)
    assert result.null.kind == "permutation"
    assert 1 / 5000 <= result.pvalue < 0.02


def test_spectral_pvalue_is_near_the_permutations():
    data = sample(400).assign(y=lambda d: 0.04 * d.x + np.cbrt(d.z))
    spectral = adaptive("y ~ x", data, null="spectral").pvalue
    exact = adaptive("y ~ x", data, n_resamples=4999).pvalue
    assert 0.7 * exact < spectral < 2 * exact < 0.3


def test_many_small_groups():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(150), 4)
    data = {"y": rng.normal(size=600), "g": np.char.add("g", codes.astype(str))}
    nulls = [adaptive("y ~ g", data | {"y": y}).pvalue for y in rng.normal(size=(15, 600))]
    assert stats.kstest(nulls, "uniform").pvalue > 0.01
    data["y"] += 0.6 * rng.normal(size=150)[codes]
    assert adaptive("y ~ g", data).pvalue == 1 / 200


def test_blocks_wider_than_the_linear_allowance():
    x, e = np.random.default_rng(0).normal(size=(2, 30, 400))
    assert adaptive("y ~ x", {"x": x, "y": 0.6 * x + e}).pvalue == 1 / 200


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "laplace"},
        {"kernel": ("linear", "matern")},
        {"rank": 12},
        {"null": "bootstrap"},
        {"test": kstat.hsnic_test},
    ],
)
def test_other_options_are_honoured(options):
    result = adaptive("y ~ x", sample(), **options)
    assert result.pvalue <= 0.01
    assert result.null.draws.mean() != adaptive("y ~ x", sample()).null.draws.mean()


@pytest.mark.parametrize(
    "options", [{"null": "gamma"}, {"rank": "full"}, {"estimator": "unbiased"}]
)
def test_options_without_meaning_are_refused(options):
    with pytest.raises(kstat.KstatError, match=next(iter(options))):
        adaptive("y ~ x", sample(), kstat.hsic_test, **options)


def test_a_two_by_two_table_leaves_nothing_to_search():
    fixed = kstat.mmd_test("C(x > 0) ~ h", sample(), rng=1, n_resamples=199)
    assert adaptive("C(x > 0) ~ h", sample()).pvalue == fixed.pvalue


@pytest.mark.parametrize("formula", ["y ~ h", "y + z ~ x"])
def test_the_map_of_scales_survives_pickling(formula):
    result = pickle.loads(pickle.dumps(adaptive(formula, sample())))
    assert "coarse and fine patterns" in result.figures["scales"]().caption


def test_sup_is_the_largest_statistic_on_its_grid():
    data, options = sample(), {"rng": 1, "n_resamples": 99, "scale": False}
    median = kstat.mmd_test("y ~ h", data, **options).parameters["bandwidth"]
    widths = median * 2.0 ** np.arange(-3, 3)
    fixed = [kstat.mmd_test("y ~ h", data, bandwidth=w, rng=1, n_resamples=99) for w in widths]
    result = kstat.mmd_test("y ~ h", data, bandwidth="sup", **options)
    statistics = [each.statistic for each in fixed]
    assert result.statistic == pytest.approx(max(statistics), rel=1e-9)
    assert result.parameters["bandwidth"] == pytest.approx(widths[np.argmax(statistics)])
    largest = np.max([each.null.draws for each in fixed], axis=0)
    np.testing.assert_allclose(result.null.draws, largest, rtol=1e-4)


def test_sup_on_many_rows_finds_a_wave():
    result = kstat.hsic_test("y ~ x", sample(2500), bandwidth="sup", n_resamples=99, rng=1)
    assert result.pvalue == 1 / 100
