"""anova and dispersion_test: R's values, the level, the routes, and what they refuse."""

import json
import pickle
from pathlib import Path

import definitions as slow
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat

R = json.loads((Path(__file__).parents[1] / "reference" / "variance_values.json").read_text())
SITES = {name: np.array(values) for name, values in R["sites"].items()}
SPECIES = np.array(R["species"])
DATA = {**SITES, "Y": SPECIES, "D": slow.distances(SPECIES, "braycurtis"), "id": np.arange(30) // 3}


def table(formula, data=DATA, **options):
    return kstat.anova(formula, data, **{"n_resamples": 199, "rng": 1} | options).tidy()


def rejections(pvalue, runs=200):
    return np.mean([pvalue(rng) <= 0.05 for rng in np.random.default_rng(0).spawn(runs)])


@pytest.mark.parametrize("case", R["tables"], ids=lambda case: f"{case['formula']}, {case['by']}")
def test_sums_of_squares_are_those_of_adonis2_and_lm(case):
    found = table(case["formula"], by=case["by"], n_resamples=9).set_index("term").loc[case["term"]]
    for column in ("df", "sum_sq", "statistic"):
        assert found[column].tolist() == pytest.approx(case[column], rel=1e-9)


def test_a_main_effect_comes_after_the_terms_that_do_not_contain_it():
    additive, crossed = table("dist(D) ~ a + b + x"), table("dist(D) ~ a * b + x")
    assert crossed["r2"][:2].tolist() == pytest.approx(additive["r2"][:2].tolist())
    total = np.square(DATA["D"]).sum() / 2 / 30
    assert crossed["r2"].tolist() == pytest.approx((crossed["sum_sq"] / total).tolist())


def test_distances_and_shares_are_those_of_betadisper():
    result = kstat.dispersion_test("dist(D) ~ a", DATA, n_resamples=99, rng=1)
    assert dict(result.estimate) == pytest.approx(R["distances"], rel=1e-9)
    assert result.parameters["Levene's F"] == pytest.approx(R["levene"], rel=1e-9)
    assert all(f"({share:.0%})" in result.report().html for share in R["shares"])


def test_a_balanced_design_has_about_the_classical_p_value():
    rng = np.random.default_rng(3)
    g = np.repeat(list("abc"), 20)
    y = rng.normal(size=60) + 0.9 * (g == "a")
    classical = stats.f_oneway(*y.reshape(3, 20)).pvalue
    assert 0.005 < classical < 0.2
    found = table("y ~ g", {"y": y, "g": g}, n_resamples=9999)
    assert found["p_value"][0] == pytest.approx(classical, abs=0.012)


@pytest.mark.parametrize("null", ["permutation", "bootstrap"])
@pytest.mark.parametrize(
    ("right", "cluster"), [("a * b + x", None), ("a + x | block", None), ("a + x", "id")]
)
def test_columns_and_their_distances_give_one_table(right, cluster, null):
    null = "auto" if cluster and null == "permutation" else null
    data = {**DATA, "E": slow.distances(SITES["y"])}
    by_columns, by_matrix = (
        table(f"{y} ~ {right}", data, cluster=cluster, null=null, n_resamples=39)
        for y in ("y", "dist(E)")
    )
    assert by_columns["statistic"].tolist() == pytest.approx(by_matrix["statistic"].tolist())
    # Only the first term is sure to get the same draws.
    assert by_columns["p_value"][0] == pytest.approx(by_matrix["p_value"][0])


def test_a_kernel_gives_the_sum_of_squares_of_its_gram_matrix():
    gram = slow.median_gram(SITES["y"])
    by_name, by_matrix = (
        table("y ~ a", kernel="gaussian"),
        table("gram(K) ~ a", {**DATA, "K": gram}),
    )
    assert by_name["sum_sq"][0] == pytest.approx(by_matrix["sum_sq"][0])


def test_units_offsets_and_the_order_of_rows_and_terms_change_nothing():
    frame = pd.DataFrame(SITES)
    moved = frame.assign(y=1e-9 * frame.y + 1e-6, x=1e3 * frame.x + 1.7e9).iloc[::-1]
    first, second = table("y ~ a * x + b", frame), table("y ~ b + a * x", moved)
    assert sorted(first["statistic"]) == pytest.approx(sorted(second["statistic"]), rel=1e-6)


@pytest.mark.parametrize(
    ("spreads", "law"), [((5, 2, 1), "standard_normal"), ((1, 1, 1), "rare events")]
)
def test_the_level_holds_for_a_small_group(spreads, law):
    a = np.repeat(np.arange(3), (5, 12, 30))

    def pvalue(rng):
        x = rng.normal(size=47)
        errors = rng.random(47) < 0.12 if law == "rare events" else rng.normal(size=47)
        y = np.take(spreads, a) * errors + 2 * x
        return table("y ~ C(a) | x", {"y": y, "a": a, "x": x}, n_resamples=59, rng=rng)["p_value"][
            0
        ]

    assert rejections(pvalue) <= 0.08


def test_a_small_group_that_has_missed_its_long_tail_is_no_effect():
    # Welch's test rejects each of these true nulls.
    rng, g = np.random.default_rng(0), np.arange(50) < 10
    samples = (rng.exponential(size=(1500, 50)) - 1) * (1 + 2 * g)
    welch = stats.ttest_ind(samples[:, g], samples[:, ~g], axis=1, equal_var=False).pvalue
    found = [table("y ~ g", {"y": y, "g": g})["p_value"][0] for y in samples[welch <= 0.05]]
    assert len(found) / 1500 > 0.085
    assert np.sum(np.array(found) <= 0.05) / 1500 <= 0.07


def test_a_tiny_wide_group_has_no_more_degrees_of_freedom_than_welchs():
    y = np.append([18, 27, 36], np.linspace(-1, 1, 10))
    welch = stats.ttest_ind(y[:3], y[3:], equal_var=False).pvalue
    found = table("y ~ g", {"y": y, "g": np.arange(13) < 3}, n_resamples=999)
    assert found["p_value"][0] >= 0.98 * welch


def test_distances_without_error_give_an_infinite_ratio():
    result = kstat.dispersion_test([1, 3] * 3, [0, 10] * 3, rng=1)
    assert result.statistic == result.parameters["Levene's F"] == np.inf
    assert result.pvalue == pytest.approx(2 / 924)
    assert "<svg" in result.report().html
    constant = kstat.dispersion_test([0.7] * 7, SITES["y"], n_resamples=9)
    assert constant.estimate["x"] == 0


def test_overlapping_terms_are_said_to_explain_much_together():
    x = SITES["x"]
    data = {"x": x, "near": x + 1e-3 * SITES["y"], "y": x + 0.1 * x.std() * np.cos(np.arange(30))}
    notes = kstat.anova("y ~ x + near", data, n_resamples=19, rng=1).notes
    assert any(note.startswith("The terms overlap") for note in notes)


def test_the_level_holds_for_clusters():
    ids = np.repeat(np.arange(14), np.arange(14) % 5 + 3)

    def pvalue(rng):
        y = rng.normal(size=14)[ids] + rng.normal(size=len(ids)) / 2
        data = {"y": y, "a": ids < 5, "id": ids}
        return table("y ~ a", data, cluster="id", n_resamples=59, rng=rng)["p_value"][0]

    assert rejections(pvalue, 120) <= 0.09


def test_a_matrix_has_the_limit_law_of_its_columns():
    data = {**DATA, "E": slow.distances(SPECIES)}
    by_columns, by_matrix = (table(f"{y} ~ a + x", data, null="spectral") for y in ("Y", "dist(E)"))
    assert by_matrix["p_value"].tolist() == pytest.approx(by_columns["p_value"].tolist())


def test_many_rows_take_a_limit_law_that_is_welchs():
    rng = np.random.default_rng(2)
    g = np.arange(20_000) < 4000
    y = rng.normal(size=20_000) * (1 + 2 * g) + 0.15 * g
    found = table("y ~ g", {"y": y, "g": g}, n_resamples=9999)
    assert found["null"][0] == "spectral"
    welch = stats.ttest_ind(y[g], y[~g], equal_var=False).pvalue
    assert found["p_value"][0] == pytest.approx(welch, rel=0.1)


@pytest.mark.parametrize("null", ["permutation", "bootstrap", "auto"])
def test_counts_give_the_expanded_table(null):
    rng = np.random.default_rng(4)
    cells = pd.MultiIndex.from_product([range(4), [*"abc"], [*"uv"]], names=["y", "a", "b"])
    counted = cells.to_frame(index=False)
    counted["n"] = rng.poisson(np.where(counted.a == "a", 4, 140)) + 1
    cases = counted.loc[counted.index.repeat(counted.n)]
    options = {"null": null, "n_resamples": 999}
    short, long = (
        table("y ~ a | b", counted, counts="n", **options),
        table("y ~ a | b", cases, **options),
    )
    assert short["statistic"][0] == pytest.approx(long["statistic"][0])
    assert short["p_value"][0] == pytest.approx(long["p_value"][0], abs=0.07)
    spreads = (kstat.dispersion_test("y ~ a", counted, counts="n", **options),)
    spreads += (kstat.dispersion_test("y ~ a", cases, **options),)
    assert dict(spreads[0].estimate) == pytest.approx(dict(spreads[1].estimate))


def test_a_tiny_group_among_a_billion_cases_is_not_taken_for_an_effect():
    data = {"y": [0, 1, 0], "g": ["big", "big", "tiny"], "n": [9 * 10**8, 10**8, 10]}
    result = kstat.anova("y ~ g", data, counts="n", n_resamples=1999, rng=1)
    assert result.n == 10**9 + 10
    assert result.tidy()["p_value"][0] == pytest.approx(0.9**10, abs=0.04)


def test_spread_is_told_from_location():
    rng = np.random.default_rng(1)
    g = np.repeat([0, 1], [12, 40])[:, None]
    noise = rng.normal(size=(52, 50))
    alike, shifted, wider = (
        kstat.dispersion_test("y ~ g", {"y": y, "g": g[:, 0]}, n_resamples=199, rng=1).pvalue
        for y in (noise, noise + 5 * g, noise * (1 + 0.3 * g))
    )
    assert shifted == pytest.approx(alike)
    assert shifted > 0.05
    assert wider < 0.01


def test_an_aliased_term_has_no_test_and_a_perfect_fit_has_one():
    data = {**SITES, "copy": SITES["a"], "exact": (SITES["a"] == "p") * 2.0}
    found = table("y ~ a + copy + b", data, by="terms")
    assert found["df"].tolist() == [2, 0, 1]
    assert found["p_value"].isna().tolist() == [False, True, False]
    assert table("exact ~ a + b", data)["p_value"].tolist() == [pytest.approx(0.005), 1]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"weights": "x"}, "weights"),
        ("y ~ a", {"by": "type"}, "by"),
        ("y ~ dist(D)", {}, "dcov_test"),
        ("~ a + b", {}, "two sides"),
        ("dist(D) ~ a", {"scale": True}, "scale has no meaning"),
        ("dist(D) ~ a", {"null": "spectral"}, "no limit law"),
        ("y ~ a", {"null": "permutation", "cluster": "id"}, "exchangeable"),
        ("y ~ C(id) * block", {}, "as many parameters"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(kstat.KstatError, match=message):
        kstat.anova(formula, DATA, **options)


def test_the_table_pickles_prints_and_reports():
    result = kstat.anova("Y ~ a * b", DATA, n_resamples=99, rng=1)
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert "Residual" in repr(result)
    assert copy.plots == ("coordinates", "data", "shares", "null")
    assert [row["term"] for row in json.loads(copy.to_json())["rows"]] == ["a", "b", "a:b"]


def test_the_summary_does_not_deny_the_effect_of_a_term_without_a_test():
    group, x = np.repeat([0, 1], 20), np.tile([-1.0, 1, 1, -1], 10)
    data = {"y": 50 * group + np.tile([0, 1], 20), "a": group, "b": 1 - group, "x": x}
    summary = kstat.anova("y ~ a + b + x", data, n_resamples=99, rng=1).summary
    assert summary.startswith("No tested term shows an effect")
    assert "There is no test of 'a', 'b'." in summary


@pytest.mark.parametrize(("half", "axis"), [(20, "excess over the data"), (300, "T")])
def test_the_figure_of_the_nulls_sets_each_tested_term_against_its_own(half, axis):
    rng = np.random.default_rng(0)
    a, b = np.repeat([0, 1], half), np.tile([0, 1], half)
    data = {"y": rng.normal(size=2 * half) + a / half**0.5, "a": a, "b": b}
    table = kstat.anova("y ~ C(a) + C(b)", data, null="permutation", n_resamples=199, rng=1)
    panels = pickle.loads(pickle.dumps(table))._figure("null").panels
    assert [panel.title.split()[0] for panel in panels] == ["a", "b"]
    marks = [next(x.x for x in panel.layers if x.label == "observed") for panel in panels]
    assert {panel.x.label for panel in panels} == {axis}
    assert marks == pytest.approx((table.tidy()["statistic"] * (axis == "T")).tolist(), abs=1e-9)


def test_a_matrix_outside_the_frame_is_told_how_to_join_it():
    with pytest.raises(kstat.KstatError, match=r"pass a dict: \{'Y': \.\.\., \*\*data\}"):
        kstat.anova('dist(Y, "bray") ~ g', pd.DataFrame({"g": list("aabb")}))
