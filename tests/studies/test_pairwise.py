import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import kstat
from kstat import KstatError
from kstat.studies.sifting import _quick_tests


def groups(shifts, size=20, seed=0):
    rng = np.random.default_rng(seed)
    y = np.repeat(shifts, size) + rng.normal(size=len(shifts) * size)
    return pd.DataFrame({"y": y, "g": np.repeat([f"g{k:02}" for k in range(len(shifts))], size)})


@pytest.mark.parametrize("test", [kstat.kernel_test, kstat.mmd_test, kstat.energy_test])
def test_each_row_is_the_single_test_on_its_two_groups(test):
    data = groups([0, 0.5, 1])
    data.loc[3, "y"] = np.nan
    table = kstat.pairwise("y ~ g", data, test=test, rng=1).tidy()
    for row in table.itertuples():
        single = test("y ~ g", data[data["g"].isin([row.group1, row.group2])], rng=1)
        assert (row.n, row.statistic, row.p_value) == (single.n, single.statistic, single.pvalue)
    holm = np.maximum.accumulate(table["p_value"] * [3, 2, 1])
    np.testing.assert_allclose(table["p_adjusted"], np.minimum(holm, 1))


@pytest.mark.parametrize("adjust", ["holm", "BH", "maxT"])
def test_only_the_odd_group_differs_among_many(adjust):
    table = kstat.pairwise(
        "y ~ g", groups([4] + [0] * 15, 14), test="mmd", adjust=adjust, rng=0
    ).tidy()
    assert (table["significant"] == (table["group1"] == "g00")).all()
    assert table["p_adjusted"][:15].max() <= 0.006


def test_max_t_holds_when_another_group_is_far_away():
    def errs(seed):
        data = groups([0, 0, 0, 50], 10, seed)
        data["y"] = np.where(data["g"] == "g03", 50.0 + data.index % 2, np.exp(data["y"]).round())
        table = kstat.pairwise(
            "y ~ g", data, adjust="maxT", alpha=0.2, n_resamples=99, rng=seed
        ).tidy()
        return table.loc[table["group2"] != "g03", "significant"].any()

    assert 0.05 < np.mean([errs(seed) for seed in range(120)]) < 0.28


@pytest.mark.parametrize("adjust", ["holm", "maxT"])
def test_strata_remove_a_difference_that_they_explain(adjust):
    data = groups([0, 0, 0], 40)
    data["z"] = data.index % 40 < np.repeat([6, 20, 34], 40)
    data["y"] += 5 * data["z"]
    options = {"test": "mmd", "adjust": adjust, "rng": 0}
    assert kstat.pairwise("y ~ g", data, **options).tidy()["significant"].all()
    assert not kstat.pairwise("y ~ g | z", data, **options).tidy()["significant"].any()


@pytest.mark.parametrize("values", [3, 120])
def test_a_numeric_z_is_treated_as_kernel_test_treats_it(values):
    data = groups([0, 0.5, 1], 40).assign(z=np.arange(120) * 7 % values)
    row = kstat.pairwise("y ~ g | z", data, rng=1).tidy().iloc[-1]
    single = kstat.kernel_test("y ~ g | z", data[data["g"].isin(row[["group1", "group2"]])], rng=1)
    assert (row["null"], row["p_value"]) == (single.null.kind, pytest.approx(single.pvalue))


def test_tiny_groups_are_enumerated_and_hopeless_pairs_are_named():
    data = {"y": [1, 2, 3, 7, 8, 9, 0, 0, 0, 0], "g": list("aaabbbccdd")}
    result = kstat.pairwise("y ~ g", data, test="energy")
    table = result.tidy().set_index(["group1", "group2"])
    assert table.loc[("a", "b"), "p_value"] == pytest.approx(0.1)
    assert len(table) == 5
    assert "c and d could not be tested" in result.notes[0]
    assert result.report().html.count("<svg") >= 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ y + g", {}, "y ~ group"),
        ("y ~ g", {"test": "energy", "kernel": "laplace"}, "no meaning"),
        ("y ~ g", {"adjust": "maxT", "bandwidth": "adaptive"}, "one bandwidth"),
        ("y ~ g", {"kernel": "gausian"}, "kernel must be"),
        ("y ~ g", {"alpha": 0}, "alpha"),
        ("y ~ g", {"n_resamples": 0}, "n_resamples"),
        ("y ~ g | x", {"test": "mmd"}, "categories only"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(KstatError, match=message):
        kstat.pairwise(formula, groups([0, 0, 0]).assign(x=np.arange(60)), **options)


def visits(rng):
    """Three arms of twelve subjects, each seen five times."""
    subject = np.arange(180) // 5
    y = 2 * rng.normal(size=36)[subject] + 0.3 * rng.normal(size=180)
    return pd.DataFrame({"y": y, "g": np.repeat(list("abc"), 60), "subject": subject})


def sensors(rng):
    """Three slow series, recorded at the same times."""
    y = lfilter([1], [1, -0.9], rng.normal(size=(3, 360)))[:, 60:].ravel()
    return pd.DataFrame({"y": y, "g": np.repeat(list("abc"), 300), "t": np.arange(900) % 300})


def phases(rng):
    """One slow series, in which the three groups take turns at random."""
    y = lfilter([1], [1, -0.9], rng.normal(size=660))[60:]
    return pd.DataFrame(
        {"y": y, "g": rng.permutation(list("abc") * 10).repeat(20), "t": range(600)}
    )


DEPENDENT = [(visits, {"cluster": "subject"}), (sensors, {"time": "t"}), (phases, {"time": "t"})]


@pytest.mark.parametrize("test", [kstat.kernel_test, kstat.energy_test])
@pytest.mark.parametrize(("draw", "option"), DEPENDENT)
def test_dependent_rows_get_the_single_test_in_any_order(draw, option, test):
    data = draw(np.random.default_rng(0)).sample(frac=1, random_state=0)
    data.loc[3, "y"] = np.nan
    options = {"n_resamples": 199, "rng": 1, **option}
    table = kstat.pairwise("y ~ g", data, test=test, **options).tidy()
    assert len(table) == 3
    for row in table.itertuples():
        single = test("y ~ g", data[data["g"].isin([row.group1, row.group2])], **options)
        assert (row.n, row.p_value, row.null) == (single.n, single.pvalue, single.null.kind)
        assert (row.statistic, row.effect) == pytest.approx((single.statistic, single.effect))


@pytest.mark.parametrize(("draw", "option"), DEPENDENT)
def test_dependent_rows_make_no_false_findings_and_hide_no_true_one(draw, option):
    def found(seed, shift=0, **options):
        data = draw(np.random.default_rng(seed))
        data["y"] += shift * (data["g"] == "c")
        table = kstat.pairwise("y ~ g", data, test="energy", n_resamples=199, rng=seed, **options)
        return table.tidy()["significant"].sum()

    assert sum(found(seed) > 0 for seed in range(8)) >= 4
    assert sum(found(seed, **option) > 0 for seed in range(12)) <= 2
    assert found(0, shift=8, **option) == 2


@pytest.mark.parametrize("option", [{"null": "gamma"}, {"rank": "full"}])
def test_the_search_gives_way_as_in_kernel_test(option):
    data = groups([0, 1])
    row = kstat.pairwise("y ~ g", data, rng=1, **option).tidy().iloc[0]
    single = kstat.mmd_test("y ~ g", data, rng=1, **option)
    assert (row["statistic"], row["p_value"]) == (single.statistic, single.pvalue)


def test_draws_that_a_numeric_z_leaves_unused_are_noted():
    data = groups([0, 1], 40).assign(z=np.sin(np.arange(80)))
    assert "n_resamples was not used" in kstat.pairwise("y ~ g | z", data, n_resamples=99).notes[0]
    assert not kstat.pairwise("y ~ g | z", data, n_resamples=99, null="bootstrap").notes


def test_among_many_groups_the_pairs_that_matter_get_the_single_test():
    data = groups([0] * 17 + [6], size=9)
    result = kstat.pairwise("y ~ g", data, rng=1)
    table = result.tidy()
    quick = table[table["null"] == "quick permutation"]
    assert len(quick) > 50
    assert quick["p_value"].min() > 50 / len(table)
    assert "quicker permutation test" in result.notes[0]
    assert table.loc[table["significant"], "group2"].tolist() == ["g17"] * 17
    for row in (table.iloc[0], quick.iloc[0]):
        pair = data[data["g"].isin([row.group1, row.group2])]
        single = (kstat.kernel_test if row.significant else kstat.mmd_test)("y ~ g", pair, rng=1)
        assert row.effect == pytest.approx(single.effect)


def test_the_quick_test_is_uniform_under_the_null_and_sees_a_change_in_spread():
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(30) < 12, (200, 1))
    labels[1:] = rng.permuted(labels[1:], axis=1)
    values = rng.lognormal(size=(1, 2000, 30)).round(1)
    pvalues = _quick_tests(values, labels)[0]
    assert [np.mean(pvalues <= p) for p in (0.05, 0.5)] == pytest.approx([0.05, 0.5], rel=0.4)
    spread = rng.normal(size=(1, 100, 30)) * np.where(labels[0], 20, 1)
    assert np.mean(_quick_tests(spread, labels)[0] <= 0.05) > 0.95


def test_groups_too_small_to_survive_the_adjustment_are_said_to_be():
    result = kstat.pairwise("y ~ g", groups([0] * 69 + [9], size=6), rng=1)
    table = result.tidy()
    # Two of the 924 splits of twelve rows part the far group from another.
    far = table.loc[table["group2"] == "g69", "p_value"]
    assert far.mean() == pytest.approx(2 / 924 + 1 / 2000, abs=0.002)
    assert not table["significant"].any()
    assert "too small" in result.notes[-1]
    assert "too small" in result.report().html
