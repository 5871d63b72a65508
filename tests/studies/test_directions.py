"""Signed effects, balance, weights and counts in the studies, against direct computations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat

PENGUINS = kstat.datasets.load("penguins")
QUICK = {"n_resamples": 99, "rng": 1}


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    age, smoker = rng.normal(50, 10, 400), rng.random(400) < 0.3
    chance = 1 / (1 + np.exp(-(age - 50) / 10 - smoker))
    treated = rng.random(400) < chance
    weight = 1 / np.where(treated, chance, 1 - chance)
    return pd.DataFrame(
        {"arm": np.where(treated, "t", "c"), "age": age, "smoker": smoker, "w": weight}
    )


def test_pairwise_gives_welchs_difference_of_the_second_group_less_the_first():
    table = kstat.pairwise("body_mass_g ~ species", PENGUINS, test="mmd", **QUICK).tidy()
    masses = PENGUINS.dropna(subset="body_mass_g").groupby("species")["body_mass_g"]
    for row in table.itertuples():
        first, second = masses.get_group(row.group1), masses.get_group(row.group2)
        ends = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
        assert row.estimate == pytest.approx(second.mean() - first.mean())
        assert (row.conf_low, row.conf_high) == pytest.approx(ends, abs=0.5)
    assert list(table["direction"]) == ["higher in Gentoo", "higher in Gentoo", "unclear"]


def test_screen_gives_a_correlation_and_no_direction_for_a_parabola():
    x, noise = np.linspace(-1, 1, 101), np.random.default_rng(0).normal(size=101)
    data = {"y": x, "falling": noise / 3 - x, "parabola": x**2}
    table = kstat.screen("y ~ .", data, **QUICK).tidy().set_index("x")
    assert table.loc["falling", "estimate"] == pytest.approx(np.corrcoef(x, data["falling"])[0, 1])
    assert table["direction"].to_dict() == {"falling": "negative", "parabola": "unclear"}
    assert table["significant"].all()


def test_a_series_gets_an_estimate_and_no_interval():
    rng = np.random.default_rng(0)
    data = {"t": np.arange(200), "y": rng.normal(size=200), "x": rng.normal(size=200)}
    [row] = kstat.screen("y ~ x", data, time="t", **QUICK).tidy().itertuples()
    assert row.estimate == pytest.approx(np.corrcoef(data["y"], data["x"])[0, 1])
    assert np.isnan(row.conf_low)


def test_balance_under_weights(study):
    result = kstat.screen("arm ~ .", study, weights="w", **QUICK)
    balance, (control, treated) = result.balance.set_index("variable"), study.groupby("arm")
    control, treated = control[1], treated[1]
    for name, ddof in (("age", 1), ("smoker", 0)):
        spread = np.sqrt((control[name].var(ddof=ddof) + treated[name].var(ddof=ddof)) / 2)
        before = treated[name].mean() - control[name].mean()
        after = np.average(treated[name], weights=treated.w) - np.average(
            control[name], weights=control.w
        )
        assert list(balance.loc[name]) == pytest.approx(
            [before, after, before / spread, after / spread]
        )
    assert not result.tidy()["significant"].any()
    assert kstat.screen("arm ~ age", study, **QUICK).tidy()["significant"].all()
    assert "before and after weighting" in pickle.loads(pickle.dumps(result)).report().html
    assert result.plots[0] == "balance"


def test_unmatched_rows_count_before_and_not_after(study):
    pairs = study.groupby(["arm", "smoker"]).cumcount()
    study["pair"] = (2 * pairs + study["smoker"]).where(pairs < 20)
    balance = kstat.screen("arm ~ age + smoker | C(pair)", study, **QUICK).balance
    balance = balance.set_index("variable")
    for column, rows in (("before", study), ("after", study.dropna())):
        gaps = rows.groupby("arm")[["age", "smoker"]].mean().diff().loc["t"]
        assert balance[f"difference_{column}"].to_dict() == pytest.approx(gaps.to_dict(), abs=1e-9)


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        (kstat.screen, "~ a + b + y", {"null": "permutation"}),
        (kstat.pairwise, "y ~ a", {"test": "energy"}),
        (kstat.compare, "y ~ b", {"tests": ["mmd", "t", "wilcox"]}),
    ],
)
def test_counts_give_the_expanded_table(function, formula, options):
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([list("uvw"), list("pq"), [1.0, 2.0, 4.0, 9.0]])
    table = cells.to_frame(index=False, name=["a", "b", "y"]).assign(k=rng.integers(0, 200, 24))
    table.loc[3, "y"] = np.nan
    expanded = table.loc[table.index.repeat(table["k"]), ["a", "b", "y"]]
    got, want = (
        function(formula, *data, **options, **more, **QUICK).tidy()
        for data, more in (((table,), {"counts": "k"}), ((expanded,), {}))
    )
    kept = [name for name in ("n", "statistic", "effect", "estimate", "conf_low") if name in got]
    got, want = (each.sort_values("statistic")[kept].to_numpy(float) for each in (got, want))
    np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-6)


def test_compare_says_which_tests_take_no_weights(study):
    table = kstat.compare("age ~ arm", study, weights="w", **QUICK).tidy().set_index("test")
    alone = kstat.t_test("age ~ arm", study, weights="w", **QUICK)
    assert table.loc["t_test", "p_value"] == alone.pvalue
    assert "takes no weights=" in table.loc["ks_test", "reason"]


def test_max_t_refuses_weights(study):
    with pytest.raises(kstat.KstatError, match='with weights use "holm"'):
        kstat.screen("arm ~ .", study, weights="w", adjust="maxT")


def test_the_map_tells_a_pair_that_is_not_significant_from_an_effect_of_0():
    result = kstat.pairwise("body_mass_g ~ species", PENGUINS, test="mmd", adjust="none", **QUICK)
    [panel] = result._figure("map").panels
    heat, marks = panel.layers
    assert np.isnan(heat.values[0, 1])
    assert (marks.label, sorted(marks.x)) == ("not significant", [0, 1])
    assert "at 5%, unadjusted" in result.report().html.lower()
    assert "(effect 0.69, unadjusted p" in result.summary


def test_a_balance_keeps_its_heading_when_shown_pickled_and_stored(study):
    check = kstat.screen("arm ~ age + smoker", study, weights="w", **QUICK)
    printed = repr(check)
    for copy in (pickle.loads(pickle.dumps(check)), kstat.load(check.to_json())):
        assert repr(copy) == printed
    assert "The groups" not in copy.report().html
    assert ">Balance<" in copy.report().html


def test_a_lag_has_its_correlation(study):
    data = study.head(60).assign(t=range(60))
    table = kstat.screen("w ~ lag(age)", data, time="t", **QUICK).tidy()
    assert table["estimate"].item() == pytest.approx(data["w"].corr(data["age"].shift()))


def test_pairwise_describes_the_test_that_each_pair_got(study):
    data = study.head(80)
    single = kstat.kernel_test("age ~ arm", data, weights="w", **QUICK)
    assert single.about.text in kstat.pairwise("age ~ arm", data, weights="w", **QUICK).about.text


def test_matched_differences_leave_out_the_sets_that_lack_a_group(study):
    data = study.head(120).assign(pair=np.arange(120) // 2)
    data["arm"] = np.where(np.arange(120) < 20, "t", ["c", "t"] * 60)
    wide = data.pivot_table("age", "pair", "arm").dropna()
    table = kstat.screen("arm ~ age | C(pair)", data, **QUICK).tidy()
    assert table["estimate"].item() == pytest.approx((wide["t"] - wide["c"]).mean())


def test_a_dot_on_the_left_is_screened_column_by_column(study):
    left, right = (kstat.screen(f, study.head(80), **QUICK).tidy() for f in (". ~ arm", "arm ~ ."))
    pd.testing.assert_frame_equal(left, right)


def test_a_covariate_that_matching_leaves_beyond_comparison_keeps_its_row(study):
    pairs = study.groupby("arm").cumcount()
    study["pair"] = pairs.where(pairs < 20)
    study["constant"] = study["age"].where(pairs >= 20, 1.0)
    study["one_arm"] = study["age"].where((pairs >= 20) | (study["arm"] == "t"))
    result = kstat.screen("arm ~ age + constant + one_arm | C(pair)", study, **QUICK)
    balance = result.balance.set_index("variable")
    for name in ("constant", "one_arm"):
        gap = study.groupby("arm")[name].mean().diff()["t"]
        assert balance.loc[name, "difference_before"] == pytest.approx(gap)
        assert np.isnan(balance.loc[name, "smd_after"])
        assert any(f"balance of '{name}' after matching is not" in note for note in result.notes)


def test_a_few_strata_are_not_called_matching_and_the_answer_comes_first(study):
    summary = kstat.screen("arm ~ age | C(smoker)", study, **QUICK).summary
    assert summary.startswith("The one pair")
    assert "before stratifying" in summary
