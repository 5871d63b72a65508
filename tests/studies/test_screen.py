import pickle

import numpy as np
import pandas as pd
import pytest
from definitions import centred, distances, hsic_statistic, median_gram
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import kstat
from kstat import KstatError


def mixed(n=60, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "a": a,
            "b": a**2 + 0.3 * rng.normal(size=n),
            "count": rng.poisson(1, n),
            "skewed": rng.lognormal(size=n),
            "flag": rng.choice(["no", "yes"], n),
            "site": rng.choice(list("uvw"), n),
        }
    )
    return frame.mask(rng.random(frame.shape) < missing)


def by_pair(result):
    table = result.tidy()
    return table.set_axis(
        [" ".join(sorted(pair)) for pair in table[["y", "x"]].values]
    ).sort_index()


@pytest.mark.parametrize("n", [60, 2100])
@pytest.mark.parametrize(("test", "missing"), [("dcov", 0), ("dcov", 0.2), ("hsic", 0)])
def test_each_pair_has_the_single_test_s_statistic(test, missing, n):
    data = mixed(n, missing=missing)
    data = data if n < 100 else data[["a", "count", "flag", "site"]]
    for row in kstat.screen("~ .", data, test=test, null="spectral").tidy().itertuples():
        single = getattr(kstat, f"{test}_test")(f"{row.y} ~ {row.x}", data, null="gamma")
        assert row.n == single.n
        assert row.statistic == pytest.approx(single.statistic, rel=1e-9 if n < 100 else 1e-4)
        assert row.effect == pytest.approx(single.effect, abs=1e-6)


@pytest.mark.parametrize("bar", ["", " | site"])
@pytest.mark.parametrize("options", [{"null": "permutation"}, {"adjust": "maxT"}])
def test_a_resampled_pair_is_the_single_test(bar, options):
    data = mixed(missing=0.1)
    data["a"] += 9 * pd.factorize(data["site"])[0]
    row = kstat.screen(f"a ~ skewed{bar}", data, rng=1, **options).tidy().iloc[0]
    single = kstat.hsic_test(f"a ~ skewed{bar}", data, n_resamples=9999, rng=1)
    assert (row.statistic, row.effect) == pytest.approx((single.statistic, single.effect))
    assert row.p_value == pytest.approx(single.pvalue, abs=0.06)  # It may rest on 499 draws.


def test_a_bandwidth_is_for_the_pairs_that_can_take_one():
    table = kstat.screen("~ a + site + C(flag)", mixed(), bandwidth=1, n_resamples=99).tidy()
    assert len(table) == 3


def test_an_unusable_column_is_left_out_and_named():
    data = mixed().assign(ratio=lambda rows: rows["a"].mask(rows.index == 0, np.inf))
    result = kstat.screen("a ~ b + ratio + skewed", data, null="spectral")
    assert set(result.tidy()["x"]) == {"b", "skewed"}
    assert any("ratio" in note and "infinit" in note for note in result.notes)


def test_the_limit_law_s_kernel_is_fitted_on_its_own_rows_and_paired_on_the_shared():
    data = mixed(missing=0.2)[["a", "skewed"]]
    shared = data.notna().all(axis=1)
    grams = []
    for name in data:
        own = data[name].dropna()
        grams.append(median_gram(own)[np.ix_(shared[own.index], shared[own.index])])
    found = kstat.screen("~ .", data, null="spectral").tidy()["statistic"][0]
    assert found == pytest.approx(hsic_statistic(*grams), rel=1e-9)


def test_blocks_matrices_and_other_exponents():
    rng = np.random.default_rng(0)
    y, wide = rng.normal(size=(40, 2)), rng.normal(size=(40, 5))
    data = {"y1": y[:, 0], "y2": y[:, 1], "wide": wide, "D": distances(wide)}
    table = kstat.screen(
        "y1 + y2 ~ wide + dist(D)", data, test="dcov", exponent=0.5, null="spectral"
    )
    expected = 40 * np.mean(centred(distances(y) ** 0.5) * centred(distances(wide) ** 0.5))
    np.testing.assert_allclose(table.tidy()["statistic"], expected)


def test_limit_pvalues_are_close_to_those_of_permutations():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 5))).add_prefix("v")
    limit, drawn = (by_pair(kstat.screen("~ .", data, null=n, rng=0)) for n in ("spectral", "auto"))
    assert set(drawn["null"]) == {"permutation"}
    np.testing.assert_allclose(limit["p_value"], drawn["p_value"], rtol=0.15)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), test=st.sampled_from(["hsic", "dcov"]))
def test_order_offset_names_and_threads_change_nothing(seed, test):
    data = mixed(seed=seed, missing=0.1)
    changed = data.sample(frac=1, random_state=seed).iloc[:, ::-1]
    changed["a"] += 1e6
    changed["count"] *= 1e-30
    changed["flag"] = changed["flag"].map({"no": "z", "yes": "a"})
    first, second = (
        by_pair(kstat.screen("~ .", frame, test=test, null="spectral", n_jobs=jobs))
        for frame, jobs in ((data, 1), (changed, 2))
    )
    np.testing.assert_allclose(first["effect"], second["effect"], atol=1e-7)
    np.testing.assert_allclose(first["p_adjusted"], second["p_adjusted"], rtol=1e-2)


def planted(columns=300, n=60):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, columns))).add_prefix("v")
    data["z"] = rng.choice(["a", "b"], n)
    return data.assign(y=data["v7"] + 0.3 * rng.normal(size=n))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {"adjust": "holm"}),
        ("y ~ .", {"adjust": "holm", "null": "permutation"}),
        ("y ~ .", {"adjust": "max-T"}),
        ("y ~ . | z", {"adjust": "fdr"}),
    ],
)
def test_one_finding_among_many_survives(formula, options):
    table = kstat.screen(formula, planted(), rng=0, **options).tidy()
    assert table.loc[table["significant"], "x"].tolist() == ["v7"]
    assert table["p_adjusted"][0] <= 0.006
    assert (table["p_adjusted"] >= table["p_value"]).all()


def test_too_few_draws_are_noted():
    result = kstat.screen("y ~ .", planted(40), null="permutation", n_resamples=99, rng=0)
    assert result.tidy()["p_value"][0] == 0.01
    assert "raise n_resamples" in result.notes[-1]


def test_max_t_charges_nothing_for_copies():
    data = mixed()
    data["y"] = data["a"] + 2 * data["skewed"]
    copies = data[["y"]].join(pd.DataFrame({f"a{k}": data["a"] for k in range(8)}))
    table = kstat.screen("y ~ .", copies, adjust="maxT", rng=0).tidy()
    np.testing.assert_allclose(table["p_adjusted"], table["p_value"], atol=2e-4)


@pytest.mark.parametrize("test", ["hsic", "dcov"])
def test_rare_and_skewed_columns_give_few_false_findings(test):
    def finds(rng):
        values = np.hstack([rng.random((150, 20)) < 0.04, rng.lognormal(0, 2, (150, 10))])
        data = pd.DataFrame(values).add_prefix("v")
        return kstat.screen("~ .", data, test=test, null="spectral").tidy()["significant"].any()

    assert sum(map(finds, np.random.default_rng(0).spawn(8))) <= 1


def test_permutations_win_back_what_the_guard_costs():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(150, 200))).add_prefix("v")
    data["y"] = np.repeat(np.arange(50), 3).astype(str)
    data["y"] = "level " + data["y"]
    data["v0"] += 1.2 * np.repeat(rng.normal(size=50), 3)
    guarded, automatic = (
        kstat.screen("y ~ .", data, null=n, rng=0).tidy() for n in ("spectral", "auto")
    )
    assert not guarded["significant"].any()
    assert automatic.loc[0, ["x", "significant", "null"]].tolist() == ["v0", True, "permutation"]


def confounded(n=200):
    rng = np.random.default_rng(0)
    z, own, *noise = rng.normal(size=(5, n))
    data = pd.DataFrame({"y": z + own, "through": z + noise[0], "direct": own + noise[1], "z": z})
    data.loc[:9, "direct"] = data.loc[15:19, "z"] = np.nan
    return data


def test_a_numeric_z_gives_the_pvalues_of_kci():
    data = confounded()
    table = kstat.screen("~ . | z", data).tidy()
    assert table.loc[table["significant"], ["y", "x"]].values.tolist() == [["y", "direct"]]
    for row in table.itertuples():
        single = kstat.kci_test(f"{row.y} ~ {row.x} | z", data)
        assert (row.n, row.p_value) == (single.n, pytest.approx(single.pvalue))


@pytest.mark.parametrize("adjust", ["BH", "maxT"])
def test_strata_remove_what_they_explain(adjust):
    rng = np.random.default_rng(0)
    z = rng.integers(0, 3, 90)
    data = pd.DataFrame(3 * z[:, None] + rng.normal(size=(90, 3)), columns=list("abc"))
    data["z"] = np.where(np.arange(90) < 4, np.nan, z)
    assert kstat.screen("~ . - z", data, adjust=adjust, rng=0).tidy()["significant"].all()
    table = kstat.screen("~ . | z", data, adjust=adjust, rng=0).tidy()
    assert not table["significant"].any()
    assert (table["n"] == 86).all()


def test_clusters_are_honoured():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(25, 5)).repeat(8, axis=0)).add_prefix("v")
    data["subject"] = np.arange(200) // 8
    assert kstat.screen("~ . - subject", data, rng=0).tidy()["significant"].sum() > 5
    assert not kstat.screen("~ .", data, cluster="subject", rng=0).tidy()["significant"].any()


def slow_series(width):
    """Independent series with long memories, but for v1, which follows v0."""
    values = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(width, 360)))[:, 60:]
    values[1] += 2 * values[0]
    return (
        pd.DataFrame(values.T).add_prefix("v").assign(t=range(300)).sample(frac=1, random_state=0)
    )


def test_series_are_honoured():
    data = slow_series(6)
    assert kstat.screen("~ . - t", data, test="dcov", rng=0).tidy()["significant"].sum() > 2
    table = by_pair(kstat.screen("~ .", data, test="dcov", time="t", n_resamples=999, rng=0))
    assert len(table) == 15
    assert list(table.index[table["significant"]]) == ["v0 v1"]


@pytest.mark.parametrize(
    ("test", "bar", "missing"), [("hsic", "", 0), ("dcov", "", 0.1), ("kci", " | v3", 0.1)]
)
def test_each_pair_of_series_gets_the_single_test(test, bar, missing):
    data = slow_series(4)
    data = data.mask(np.random.default_rng(1).random(data.shape) < missing)
    options = {"time": "t", "n_resamples": 199, "rng": 1}
    table = kstat.screen(f"~ v0 + v1 + v2{bar}", data, test=test, **options).tidy()
    assert len(table) == 3
    for row in table.itertuples():
        single = getattr(kstat, f"{test}_test")(f"{row.y} ~ {row.x}{bar}", data, **options)
        assert (row.n, row.p_value, row.null) == (single.n, single.pvalue, single.null.kind)
        assert row.statistic == pytest.approx(single.statistic)
        assert row.effect == pytest.approx(single.effect, abs=1e-4)


@pytest.mark.parametrize("options", [{"test": "hsic"}, {"test": "dcov"}, {"adjust": "maxT"}])
def test_what_cannot_be_tested_is_named_and_not_counted(options):
    data = mixed()[["a", "b"]].assign(same=1, empty=np.nan, id=[f"row {k}x" for k in range(60)])
    data["early"] = data["a"].where(data.index < 30) + 0.5 * data["b"]
    data["late"] = data["b"].where(data.index >= 30)
    data["flat"] = np.where(data.index < 30, 0.1, data["a"])
    result = kstat.screen("~ .", data, **{"adjust": "bonferroni", **options})
    table, notes = result.tidy(), " ".join(result.notes)
    assert len(table) == 8
    assert table.notna().all(axis=None)
    assert "same and id" in notes
    assert "early and late could not" in notes
    assert "early and flat could not" in notes
    if "adjust" not in options:
        np.testing.assert_allclose(table["p_adjusted"], np.minimum(8 * table["p_value"], 1))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ .", {"adjust": "sidak"}, "adjust must be"),
        ("~ .", {"test": "anything"}, "neither a function nor the name"),
        ("~ .", {"test": "dcov", "bandwidth": 1}, "no meaning"),
        ("~ .", {"exponent": 0.5}, "exponent"),
        ("~ .", {"bandwidth": "adaptive"}, "one bandwidth"),
        ("~ .", {"kernel": ("linear", "gaussian")}, "one kernel"),
        ("~ .", {"null": "spectral", "n_resamples": 99}, "no meaning"),
        ("~ .", {"na_action": "raise"}, "missing"),
        ("~ .", {"test": "kci"}, "behind the bar"),
        ("~ . | a", {"test": "dcov"}, "categories only"),
        ("~ . | a", {"adjust": "maxT"}, "numeric z"),
        ("~ . | site", {"null": "spectral"}, "strata"),
        ("~ .", {"adjust": "maxT", "cluster": "site"}, "cluster"),
        ("a ~ b + log(count)", {}, "log"),
        ("a ~ I(0 * b)", {}, "two variables"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(KstatError, match=message):
        kstat.screen(formula, mixed(missing=0.05), **options)


def test_the_result_pickles_replays_and_reports():
    data = mixed().rename(columns={"a": "<b>$a$"})
    result = pickle.loads(pickle.dumps(kstat.screen("~ .", data, n_resamples=199)))
    assert eval(result.call, {"kstat": kstat, "data": data}).tidy().equals(result.tidy())
    assert result.plots == ("map", "effects", "pvalues")
    assert "<b>$a$" not in result.report().html


def test_a_group_that_one_pair_loses_is_named():
    data = {"site": np.repeat(["east", "north", "west"], 20), "u": np.sin(np.arange(60))}
    data["v"] = np.where(data["site"] == "west", np.nan, np.cos(np.arange(60)))
    for formula in ("~ .", "site ~ .", "v ~ ."):
        notes = " ".join(kstat.screen(formula, data, rng=1).notes)
        assert notes.count("site has no complete row of 'west'") == 1


@pytest.mark.parametrize("response", ["b", "site"])
def test_many_short_columns_get_the_statistics_of_the_definition(response):
    data = mixed(40).drop(columns="flag")
    data["tiny"], data["offset"] = data["a"] * 1e-150, data["skewed"] + 1e6
    data.loc[:7, "count"] = np.nan
    table = kstat.screen(f"{response} ~ .", data, null="spectral").tidy().set_index("x")
    among_all = kstat.screen("~ .", data[[response, "a"]], null="spectral").tidy().iloc[0]
    for name in ("a", "count", "skewed", "tiny", "offset"):
        rows = data[name].notna().to_numpy()
        y = data[response].to_numpy()
        gram = median_gram(y) if response == "b" else 1.0 * (y[:, None] == y)
        left, right = centred(gram[rows][:, rows]), median_gram(data[name].to_numpy()[rows])
        assert table.loc[name, "statistic"] == pytest.approx((left * right).sum() / rows.sum())
    assert table.loc["a", "p_value"] == pytest.approx(among_all["p_value"])
    assert table.loc["a", "effect"] == pytest.approx(among_all["effect"])
