"""Weights, clusters, covariates and one sample: against R, direct computation and known truth."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import kstat
from kstat.classical.robust import Uncertainty

STORED = json.loads((Path(__file__).parents[1] / "reference/survey_values.json").read_text())
SCHOOLS, TRIAL = (pd.DataFrame(STORED["data"][name]) for name in ("schools", "trial"))
DESIGN = {"weights": "w", "cluster": "district"}
CALLS = [
    ("t_test", "score ~ award", {}),
    ("t_test", "score ~ 1", {"mu": 0.1}),
    ("t_test", "score + size ~ 1", {}),
    ("t_test", "score + size ~ kind | urban", {}),
    ("t_test", "score ~ award | size + kind", {}),
    ("cor_test", "score ~ size | kind", {}),
    ("cor_test", "score ~ size | award + w", {"method": "spearman"}),
    ("chisq_test", "grade ~ kind", {}),
    ("chisq_test", "grade ~ award | kind", {}),
    ("chisq_test", "urban ~ award | kind", {"method": "cmh"}),
]
each_call = pytest.mark.parametrize(("name", "formula", "options"), CALLS)


def assert_same(first, second, fields=("statistic", "pvalue", "conf_int")):
    for field in fields:
        assert getattr(first, field) == pytest.approx(getattr(second, field))
    assert dict(first.estimate) == pytest.approx(dict(second.estimate))


@pytest.mark.parametrize("case", STORED["cases"], ids=lambda c: f"{c['test']} {c['formula']}")
def test_matches_r(case):
    test, options = getattr(kstat, case["test"]), case["options"]
    if case["data"] == "paired":
        result = test(*(TRIAL[name] for name in case["formula"].split()), paired=True, **options)
    else:
        result = test(case["formula"], STORED["data"][case["data"]], **options)
    for field in case.keys() & {"statistic", "pvalue", "effect"}:
        assert getattr(result, field) == pytest.approx(case[field], rel=1e-8, abs=0)
    if "conf_int" in case:
        assert result.conf_int == pytest.approx([float(end) for end in case["conf_int"]])
    if "near" in case:
        assert case["near"] <= result.pvalue <= 1.5 * case["near"]


@each_call
def test_equal_weights_are_no_weights(name, formula, options):
    data, test = SCHOOLS.assign(same=2.5), getattr(kstat, name)
    weighted = test(formula, data, weights="same", rng=1, **options)
    assert_same(weighted, test(formula, data, rng=1, **options))


@pytest.mark.parametrize(("name", "formula", "options"), [CALLS[i] for i in (0, 1, 2, 4, 7, 8, 9)])
def test_nearly_equal_weights_give_nearly_the_unweighted_statistic(name, formula, options):
    data, test = SCHOOLS.assign(near=1 + 1e-12 * SCHOOLS["w"]), getattr(kstat, name)
    weighted, plain = test(formula, data, weights="near", **options), test(formula, data, **options)
    assert_same(weighted, plain, ["statistic"])
    assert weighted.pvalue == pytest.approx(plain.pvalue, abs=0.02)


@each_call
def test_order_names_and_the_scale_of_the_weights_do_not_matter(name, formula, options):
    other = SCHOOLS.sample(frac=1, random_state=0)
    other = other.assign(big=1e200 * other["w"], a=other["district"] % 7, b=-other["district"] // 7)
    test = getattr(kstat, name)
    result = test(formula, other, weights="big", cluster=["a", "b"], **options)
    assert_same(result, test(formula, SCHOOLS, **DESIGN, **options))
    assert result.n_effective < result.n == len(SCHOOLS)
    assert json.loads(result.to_json())
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@each_call
@pytest.mark.parametrize("design", [DESIGN, {"weights": "w"}])
def test_counts_beside_weights_give_the_expanded_rows(name, formula, options, design):
    data, test = SCHOOLS.assign(n=1 + SCHOOLS.index % 3), getattr(kstat, name)
    long = test(formula, data.loc[data.index.repeat(data["n"])], **design, **options)
    assert_same(test(formula, data, counts="n", **design, **options), long)


@pytest.mark.parametrize(
    ("test", "sides"), [(kstat.cor_test, ("score", "size")), (kstat.chisq_test, ("grade", "urban"))]
)
def test_the_sides_can_be_swapped(test, sides):
    assert_same(*(test(" ~ ".join(s), SCHOOLS, **DESIGN) for s in (sides, sides[::-1])))


def test_equal_clusters_give_welchs_test_of_their_means():
    rng, unit = np.random.default_rng(1), np.arange(8).repeat(5)
    y = rng.normal(size=8)[unit] + rng.normal(size=40)
    means = y.reshape(8, 5).mean(axis=1)
    result = kstat.t_test("y ~ g", {"y": y, "g": unit > 2, "u": unit}, cluster="u")
    assert result.statistic == pytest.approx(
        stats.ttest_ind(means[:3], means[3:], equal_var=False)[0]
    )
    one, expected = (
        kstat.t_test("y ~ 1", {"y": y, "u": unit}, cluster="u"),
        stats.ttest_1samp(means, 0),
    )
    assert one.statistic == pytest.approx(expected.statistic)
    assert 6 <= one.parameters["df"] <= expected.df + 1e-9  # Fewer on the side of the skewness.


def test_weighted_scores_are_unbiased_by_the_full_hat_matrix():
    data, w = SCHOOLS[:40], SCHOOLS["w"][:40].to_numpy()
    x = np.column_stack([data["award"] == "no", data["size"], pd.get_dummies(data["kind"])]) * 1.0
    pull = np.linalg.solve(x.T * w @ x, x.T * w)
    rest = np.eye(40) - x @ pull
    scores = pull[0] * (rest @ data["score"]) / np.sqrt(np.minimum((rest**2).sum(axis=1), 1))
    result = kstat.t_test("score ~ award | size + kind", data, weights="w")
    assert result.statistic == pytest.approx(pull[0] @ data["score"] / np.linalg.norm(scores))


def test_degrees_of_freedom_follow_the_tail_when_one_unit_has_most_of_the_variance():
    shares, rng = np.array([0.6, *[0.02] * 20]), np.random.default_rng(0)
    t = rng.normal(size=200_000) / np.sqrt(rng.chisquare(1, (200_000, 21)) @ shares)
    found = Uncertainty(shares, shares**2, np.ones(21))
    tail, satterthwaite = (stats.t.sf(3, found.df(square)) for square in (9, 0))
    assert np.mean(t > 3) <= tail < 0.6 * satterthwaite


@pytest.mark.parametrize("formula", ["score ~ urban", "score ~ 1", "score ~ award | size"])
def test_the_interval_ends_where_the_test_rejects(formula):
    for end in kstat.t_test(formula, SCHOOLS, **DESIGN).conf_int:
        assert kstat.t_test(formula, SCHOOLS, mu=end, **DESIGN).pvalue == pytest.approx(0.05)


def test_the_level_holds_for_few_uneven_clusters():
    unit, rejected = np.arange(8).repeat([2, 3, 4, 6, 10, 15, 30, 60]), 0
    for rng in np.random.default_rng(0).spawn(150):
        y = rng.normal(size=8)[unit] + rng.normal(size=len(unit))
        data = {"y": y, "g": rng.permutation(8)[unit] < 4, "u": unit}
        rejected += kstat.t_test("y ~ g", data, cluster="u").pvalue <= 0.05
    assert rejected <= 14


@pytest.mark.parametrize("test", [kstat.t_test, kstat.cor_test, kstat.chisq_test])
def test_rare_values_that_do_not_meet_are_no_evidence(test):
    at = np.arange(300)
    data = {"y": 1.0 * (at < 20), "x": at >= 280, "w": 1 + at % 3}
    assert test("y ~ x", data, weights="w").pvalue > 0.1


def test_the_level_holds_where_one_group_seldom_samples_its_events():
    def pvalue(rng):
        x, e = rng.normal(size=(2, 2000))
        chance = 0.005 + special.expit(e * np.sign(x) - 2)
        kept = rng.random(2000) < chance
        data = {"y": 1.0 * (e[kept] > 1.28), "x": x[kept] > 0, "w": 1 / chance[kept]}
        return kstat.t_test("y ~ x", data, weights="w").pvalue

    assert np.mean([pvalue(rng) <= 0.01 for rng in np.random.default_rng(0).spawn(150)]) <= 0.02


@pytest.mark.parametrize("test", [kstat.cor_test, kstat.chisq_test])
def test_clusters_that_are_balanced_alike_show_no_association(test):
    data = {"a": [0.1, 0.7] * 20, "b": [0, 0, 0.3, 0.3] * 10, "unit": np.arange(40) // 4}
    assert test("a ~ b", data, cluster="unit").pvalue > 0.99


def test_covariates_are_permuted_for_skewed_rows_and_never_beat_the_law():
    data = TRIAL.assign(y=np.exp(2 * TRIAL["y"]))
    law, auto = (
        kstat.t_test("y ~ arm | base", data, null=n, rng=1) for n in ("asymptotic", "auto")
    )
    assert auto.null.draws is not None
    assert (auto.statistic, auto.conf_int) == (law.statistic, law.conf_int)
    assert auto.pvalue >= law.pvalue


@pytest.mark.parametrize("test", [kstat.t_test, kstat.wilcox_test])
def test_one_sample_with_counts_and_random_signs(test):
    data = pd.DataFrame({"y": [-2.0, -1, 0.5, 1, 3, 4], "n": [2, 5, 3, 4, 1, 4]})
    long = data.loc[data.index.repeat(data["n"])]
    exact = test("y ~ 1", data, mu=0.5, counts="n")
    assert_same(exact, test("y ~ 1", long, mu=0.5))
    signs = test("y ~ 1", data, mu=0.5, counts="n", null="permutation", rng=1)
    assert signs.pvalue == pytest.approx(exact.pvalue, abs=0.06)
    huge = test("y ~ 1", data.assign(n=data["n"] * 10**9), counts="n")
    assert (huge.n, huge.effect) == (19 * 10**9, pytest.approx(exact.effect, abs=0.25))


@pytest.mark.parametrize(
    ("name", "formula", "options", "words"),
    [
        ("wilcox_test", "score ~ award", {"weights": "w"}, "no option weights"),
        ("ks_test", "score ~ award", {"cluster": "district"}, "no option cluster"),
        ("cor_test", "score ~ size", {"method": "kendall", "weights": "w"}, "weights has no"),
        ("cor_test", "score ~ size", {"cluster": "urban"}, "needs 3 clusters"),
        ("chisq_test", "urban ~ award", {"correct": True, "weights": "w"}, "correct has no"),
        ("t_test", "score ~ award", {"equal_var": True, "weights": "w"}, "equal_var"),
        ("t_test", "score ~ award", {"null": "permutation", **DESIGN}, "cannot permute"),
        ("t_test", "score ~ I(district == 1)", DESIGN, "one level of district"),
        ("t_test", "score ~ urban | I(district %% 2 + 0.5)", {}, "linear function"),
        ("t_test", "score ~ award | I(2 * score)", {}, "linear function"),
        ("t_test", "score ~ 1", {"equal_var": True}, "one sample"),
        ("wilcox_test", "kind ~ 1", {}, "holds none"),
    ],
)
def test_refusals(name, formula, options, words):
    with pytest.raises(kstat.KstatError, match=words):
        getattr(kstat, name)(formula, SCHOOLS, **options)


def test_numbered_subjects_are_not_taken_for_a_covariate():
    data = {"y": TRIAL["y"], "g": ["a", "b"] * 15, "id": np.arange(30) // 2}
    with pytest.raises(kstat.KstatError, match=r"write C\(id\) for pairs"):
        kstat.t_test("y ~ g | id", data)
    assert "covariance" in kstat.t_test("y ~ g | scale(id)", data).method


def test_one_row_with_nearly_all_the_weight_is_no_evidence():
    with pytest.raises(kstat.KstatError, match="trim the weights"):
        kstat.chisq_test(
            "grade ~ kind", SCHOOLS.assign(w=1 + 1e8 * (SCHOOLS.index == 0)), weights="w"
        )


def test_a_table_reports_numeric_codes_as_categories():
    data = pd.DataFrame(
        {"ill": [0, 1] * 3, "race": [1, 1, 2, 2, 3, 3], "n": [90, 10, 50, 50, 80, 20]}
    )
    summary = json.loads(kstat.chisq_test("ill ~ race", data, counts="n").to_json())["summary"]
    assert "ill = 1 is 40 percentage points higher in race = 2 than in race = 1" in summary.replace(
        "40.0", "40"
    )


def test_mantel_and_haenszels_alternative_has_two_sides():
    result = kstat.chisq_test("urban ~ award | kind", SCHOOLS, method="cmh", **DESIGN)
    assert result.alternative == "two.sided"
    assert "one-sided" not in result.to_json()


def test_a_stratum_that_is_in_effect_one_row_is_refused():
    firsts = ~SCHOOLS["kind"].duplicated()
    with pytest.raises(kstat.KstatError, match="of a stratum"):
        kstat.chisq_test("grade ~ award | kind", SCHOOLS.assign(w=1 + 1e6 * firsts), weights="w")


@pytest.mark.parametrize(
    ("formula", "options", "claim"),
    [
        ("score ~ award", {"mu": 3}, "is not equal to 3."),
        ("score ~ award", {"alternative": "less"}, "is less than 0."),
        ("score ~ 1", {"mu": 2, "alternative": "greater"}, "is greater than 2."),
    ],
)
def test_the_evidence_is_worded_for_the_alternative_that_was_tested(formula, options, claim):
    summary = json.loads(kstat.t_test(formula, SCHOOLS, **options).to_json())["summary"]
    assert summary.startswith("The data give")
    assert (summary.partition(". ")[0] + ".").endswith(claim)
