"""What reports say of groups, and their figures under weights and counts."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat
from kstat.formula import Source
from kstat.results.data_figures import data_figures

QUICK = {"n_resamples": 199, "rng": 1}
NOISE = stats.norm.ppf((np.arange(100) + 0.5) / 100)


def arms(first, second, names=("control", "drug")):
    return pd.DataFrame({"y": np.r_[first, second], "arm": np.repeat(names, 100)})


def words(result):
    return " ".join(re.sub("<[^>]+>", "", result._repr_html_()).split())


@pytest.mark.parametrize("name", ["kernel_test", "energy_test", "ks_test", "compare", "pairwise"])
def test_every_report_names_the_higher_group_and_counts_its_rows(name):
    data = arms(NOISE, NOISE + 2.5)
    gaps = pd.DataFrame({"y": [np.nan, np.nan, 1], "arm": ["drug", "drug", None]})
    options = {"tests": ["t_test", "ks_test"]} if name == "compare" else {}
    result = getattr(kstat, name)("y ~ arm", pd.concat([data, gaps]), **QUICK, **options)
    result = pickle.loads(pickle.dumps(result))
    low, high = stats.ttest_ind(NOISE + 2.5, NOISE, equal_var=False).confidence_interval()
    assert f"2.50 higher in drug than in control (95% CI {low:.2f} to {high:.2f})" in words(result)
    assert "clearly higher in drug from the 10th to the 90th percentile" in words(result)
    assert "(not known)" in kstat.load(result.to_json()).report().html
    assert result.groups.table()[0].iloc[:, :3].to_numpy().tolist() == [
        ["control", 100, 0],
        ["drug", 100, 2],
        ["(not known)", 0, 1],
    ]


def test_a_change_of_spread_is_placed_in_the_tails():
    said = words(kstat.kernel_test("y ~ arm", arms(NOISE, 3 * NOISE + 0.1), **QUICK))
    assert "which chance could explain" in said
    assert re.search("higher in control at the 10th.*, and in drug at the .*90th", said)


def test_nothing_is_claimed_that_the_test_does_not_support():
    result = kstat.kernel_test("y ~ arm", arms(NOISE, NOISE + 0.1), **QUICK)
    assert "In these rows, the mean of y is 0.100 higher in drug than in control." in words(result)
    assert "clearly" not in words(result)
    page = result.report().html
    assert "The groups" in page
    assert "Where the groups differ" not in page
    assert "favour" not in page


def test_given_strata_the_direction_is_that_within_them():
    data = arms(NOISE, NOISE + 1).assign(ward=np.repeat([0, 1, 0, 1], [20, 80, 80, 20]))
    data["y"] = np.random.default_rng(0).normal(size=200) + (data.arm == "drug") + 10 * data.ward
    result = kstat.kernel_test("y ~ arm | C(ward)", data, **QUICK)
    cells = data.pivot_table("y", "ward", "arm")
    within = (cells.drug - cells.control).mean()
    assert f"At equal ward, the mean of y is {within:#.3g} higher in drug" in words(result)
    means = result.groups.table()[0]["mean of y"]
    assert means.tolist() == pytest.approx(data.groupby("arm").y.mean().tolist())


@pytest.mark.parametrize("formula", ["y ~ arm", "y ~ C(arm)", "arm ~ y"])
def test_zero_and_one_are_two_groups_with_plain_names(formula):
    said = words(kstat.kernel_test(formula, arms(NOISE, NOISE + 1, (0, 1)), **QUICK))
    assert said.startswith("Does y differ by arm?")
    assert "1.00 higher in arm = 1 than in arm = 0" in said.replace("is 1 h", "is 1.00 h")


def test_weights_reach_the_sentence_the_table_and_the_effective_size():
    data = arms(NOISE, NOISE).assign(w=np.r_[np.ones(100), np.exp(NOISE)])
    result = kstat.mmd_test("y ~ arm", data, weights="w", **QUICK)
    size, gap = data.w.sum() ** 2 / (data.w**2).sum(), np.average(NOISE, weights=np.exp(NOISE))
    assert json.loads(result.to_json())["n_effective"] == pytest.approx(size)
    assert f"effective sample size: {size:.4g} of 200" in str(result)
    assert f"ith the weights, the mean of y is {gap:#.3g} higher in drug" in words(result)
    assert result.groups.table()[0]["effective size"][0] == 100


@pytest.mark.parametrize("formula", ["y ~ arm", "y ~ x", "I(y > 0) ~ arm"])
def test_figures_of_counts_are_those_of_the_expanded_table(formula):
    data = arms(NOISE, NOISE + 1).assign(x=np.cos(np.arange(200)), k=1 + np.arange(200) // 40)
    data.loc[data.x * data.y > 0.5, "k"] += 2

    def captions(data, **options):
        figures = data_figures(Source(formula, data, **options).model_frame())
        return [f().caption.removesuffix(" Larger dots stand for more.") for f in figures.values()]

    expanded = captions(data.loc[data.index.repeat(data.k)])
    counted = captions(data, counts="k")
    assert [text.replace("cases", "rows") for text in counted] == expanded != captions(data)
    assert "cases" in counted[2]
    assert captions(data, weights="k")[0][:28] == expanded[0][:28]
    assert all("weighted" in caption for caption in captions(data, weights="k"))


def test_a_full_stop_in_a_name_does_not_cut_the_overview():
    result = kstat.pairwise("y ~ arm", arms(NOISE, NOISE + 1, ("Boston", "St. Louis")), **QUICK)
    assert "St. Louis" in result._overview()["finding"]


def test_a_test_with_its_own_estimate_gets_only_the_percentiles():
    data = arms(NOISE, NOISE + 2).assign(baseline=np.random.default_rng(0).normal(size=200))
    said = words(kstat.t_test("y ~ arm | baseline", data))
    assert "At equal baseline, values of y are clearly higher in drug from the 10th" in said
    assert said.count("higher in drug than in control") == 0
