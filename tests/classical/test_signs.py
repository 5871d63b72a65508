"""Infinite values in the tests of ranks, and the words that give a sign its meaning."""

import numpy as np
import pandas as pd
import pytest

import kstat

INF = np.inf
DATA = pd.DataFrame(
    {
        "y": [-INF, 1, 2, 4, 3, INF, 2.5, 6, 7, 8, INF, INF, 5, 0.5, 9, 3.5],
        "x": [2, 1, 4, 3, 7, 5, 6, 9, 8, 11, 10, INF, 12, 0, 13, 4.5],
        "g": list("ab" * 8),
        "pair": np.repeat(list("stuvwxyz"), 2),
    }
)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("wilcox_test", "y ~ g", {}),
        ("wilcox_test", "y ~ g", {"mu": 50}),
        ("kruskal_test", "y ~ g | pair", {}),
        ("ks_test", "y ~ g", {}),
        ("runs_test", "y ~ g", {}),
        *[("cor_test", "y ~ x", {"method": m}) for m in ("spearman", "kendall", "xi")],
        ("mic_test", "y ~ x", {}),
        ("power_divergence_test", "y ~ x", {}),
        ("functional_cor_test", "y ~ x", {}),
    ],
)
def test_an_infinity_ranks_beyond_every_number(name, formula, options):
    huge = DATA.replace({INF: 1e6, -INF: -1e6})
    if "mu" in options:
        huge.loc[(huge.y == 1e6) & (huge.g == "a"), "y"] += options["mu"]
    found, wanted = (
        getattr(kstat, name)(formula, data, n_resamples=99, rng=0, **options)
        for data in (DATA, huge)
    )
    assert (found.statistic, found.pvalue) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_pairs_with_an_infinity_differ_most_and_two_infinities_tie():
    differences = np.array([-100, -2, -100, -3.5, -1, 0, 4.5, 5.5])
    finite = DATA.assign(y=np.column_stack([differences, np.zeros(8)]).ravel())
    found, wanted = (kstat.wilcox_test("y ~ g | pair", data) for data in (DATA, finite))
    assert (found.statistic, found.pvalue, found.effect) == (
        wanted.statistic,
        wanted.pvalue,
        wanted.effect,
    )
    assert found.conf_int == (-INF, wanted.conf_int[1])


def test_a_shift_can_be_infinite():
    result = kstat.wilcox_test(
        "y ~ g", {"y": [1, 2, 3, 4, 5, *[INF] * 4, 6], "g": list("aaaaabbbbb")}
    )
    assert (result.effect, *result.conf_int) == (-INF, -INF, -3)


def test_compare_runs_the_tests_that_take_infinities():
    rows = kstat.compare("y ~ g", DATA, ["t_test", "wilcox"]).tidy().set_index("test")
    assert rows.p_value["wilcox_test"] == kstat.wilcox_test("y ~ g", DATA).pvalue
    assert "infinite" in rows.reason["t_test"]


@pytest.mark.parametrize("name", ["t_test", "wilcox_test"])
@pytest.mark.parametrize("bar", ["", " | site", " | C(pair)"])
@pytest.mark.parametrize("order", [["<65", "65+"], ["65+", "<65"]])
def test_the_higher_group_is_named_whichever_comes_first(name, bar, order):
    age = pd.Categorical(["<65", "65+"] * 12, order)
    y = np.random.default_rng(0).normal(size=24) + 3 * (age == "65+")
    data = {"y": y, "age": age, "site": np.repeat(["u", "v"], 12), "pair": np.arange(24) // 2}
    result = getattr(kstat, name)("y ~ age" + bar, data, rng=0)
    assert result.direction.endswith("y is higher in 65+.")
    assert any(f"{order[0]} {word} {order[1]}" in result.direction for word in ("less", "exceeds"))
    assert result.tidy().direction[0] == result.direction
    assert "y is higher in 65+." in result.report().html
    assert ("direction:" in str(result)) != ("mean in group 65+" in str(result))


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_a_correlation_with_levels_says_which_way_they_run(method):
    dose = pd.Categorical(["low", "mid", "high"] * 4, ["low", "mid", "high"], ordered=True)
    result = kstat.cor_test("y ~ dose", {"y": [9, 5, 1] * 4, "dose": dose}, method=method, rng=0)
    assert "y tends to fall as dose rises (from low to high)" in " ".join(str(result).split())
