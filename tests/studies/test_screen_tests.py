"""A screen by a named test gives each pair what the single call gives it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat
from kstat import KstatError


def awkward(n, shares, seed=0):
    """Columns of many shapes, each also with gaps, and groups of these shares."""
    rng = np.random.default_rng(seed)
    g = rng.choice(list("abcd")[: len(shares)], n, p=shares)
    shift = 1.0 * (g == "a")
    columns = {
        "normal": rng.normal(size=n) + shift,
        "far": 1e9 + rng.normal(size=n) * (1 + shift),
        "tiny": 1e-120 * rng.normal(size=n),
        "skewed": rng.lognormal(size=n) + 3 * shift,
        "tied": rng.integers(1, 6, n) + shift,
        "binary": (rng.random(n) < 0.4) * 1.0,
        "sparse": rng.exponential(size=n) * (rng.random(n) < 0.15),
        "flat": rng.normal(size=n) * shift,
    }
    for name in list(columns):
        columns[f"{name}_gaps"] = np.where(rng.random(n) < 0.2, np.nan, columns[name])
    columns["lone"] = np.where(shift, np.nan, rng.normal(size=n))
    return pd.DataFrame({"g": np.where(np.arange(n) == 3, None, g), **columns})


def assert_as_single(table, single, pairs):
    rows = table.tidy().set_index(["y", "x"])
    for pair in pairs:
        try:
            result = single(*pair)
        except KstatError:
            assert pair not in rows.index
            continue
        row = rows.loc[pair]
        assert row.p_value == pytest.approx(result.pvalue, rel=1e-6), pair
        assert row.statistic == pytest.approx(result.statistic, rel=1e-6, abs=1e-9), pair
        assert abs(row.effect) == pytest.approx(abs(result.effect), rel=1e-5, abs=1e-12), pair
        assert (row.n, row.null) == (result.n, result.null.kind), pair


@pytest.mark.parametrize(
    ("test", "n", "shares"),
    [
        (kstat.t_test, 50, [0.5, 0.5]),
        (kstat.t_test, 120, [0.15, 0.85]),
        (kstat.t_test, 90, [0.2, 0.3, 0.5]),
        (partial(kstat.t_test, alternative="less"), 80, [0.4, 0.6]),
        (partial(kstat.t_test, equal_var=True), 40, [0.3, 0.7]),
        (partial(kstat.t_test, equal_var=True), 90, [0.2, 0.3, 0.5]),
        (partial(kstat.t_test, null="asymptotic"), 20, [0.3, 0.7]),
        (kstat.wilcox_test, 30, [0.6, 0.4]),
        (partial(kstat.wilcox_test, alternative="greater"), 30, [0.3, 0.7]),
        (kstat.wilcox_test, 90, [0.3, 0.7]),
        (partial(kstat.wilcox_test, correct=False), 300, [0.5, 0.5]),
        (kstat.kruskal_test, 40, [0.2, 0.3, 0.5]),
        (kstat.ks_test, 30, [0.5, 0.5]),
    ],
)
def test_tests_of_groups_equal_their_single_calls(test, n, shares):
    data, options = awkward(n, shares), {"n_resamples": 99, "rng": 1}
    table = kstat.screen("g ~ .", data, test=test, **options)
    pairs = [("g", name) for name in data.columns[1:]]
    assert_as_single(table, lambda g, y: test(f"{y} ~ {g}", data, **options), pairs)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("bar", ["", " | far_gaps + tied"])
def test_correlations_equal_their_single_calls(method, bar):
    data, options = awkward(60, [0.5, 0.5], seed=1), {"n_resamples": 99, "rng": 1}
    table = kstat.screen(f"normal_gaps ~ .{bar}", data, test=method, **options)
    names = [name for name in data.columns if name not in f"normal_gaps{bar}".split()]

    def single(y, x):
        return kstat.cor_test(f"{y} ~ {x}{bar}", data, method=method, **options)

    assert_as_single(table, single, [("normal_gaps", name) for name in names])


def test_the_default_draws_are_those_of_the_single_call():
    data = awkward(40, [0.15, 0.85], seed=2)[["g", "skewed", "sparse", "normal"]]
    table = kstat.screen(". ~ g", data, test="t_test", rng=5)
    assert "permutation" in set(table.tidy()["null"])
    pairs = [("g", name) for name in data.columns[1:]]
    assert_as_single(table, lambda g, y: kstat.t_test(f"{y} ~ {g}", data, rng=5), pairs)


def test_every_way_to_pass_many_columns_gives_scipys_pvalues():
    rng = np.random.default_rng(3)
    X, g = rng.normal(size=(40, 300)), np.arange(40) % 2
    expected = stats.ttest_ind(X[g == 0], X[g == 1], equal_var=False).pvalue
    frame = pd.DataFrame(X).add_prefix("v")
    numbered, headed = [f"X[{k}]" for k in range(300)], list(frame)
    for formula, data, names in [
        ("g ~ X", {"g": g, "X": X, "unused": g}, numbered),
        ("X ~ g", {"g": g, "X": X.tolist()}, numbered),
        ("g ~ .", {"g": g, "X": X}, numbered),
        ("g ~ X", {"g": g, "X": frame}, headed),
        (". ~ g", frame.assign(g=g), headed),
        (" + ".join(headed) + " ~ g", frame.assign(g=g), headed),
    ]:
        table = kstat.screen(formula, data, test="t_test").tidy().set_index("x")
        assert len(table) == 300
        np.testing.assert_allclose(table.loc[names, "p_value"], expected, rtol=1e-9)
        np.testing.assert_allclose(
            table.loc[names, "p_adjusted"], stats.false_discovery_control(expected), rtol=1e-9
        )


def test_an_array_among_other_terms_is_one_variable_for_a_kernel_alone():
    rng = np.random.default_rng(4)
    data = {"y": rng.normal(size=30), "X": rng.normal(size=(30, 3)), "a": rng.normal(size=30)}
    data["X"][0, 1] = np.nan

    def rows(formula, **options):
        table = kstat.screen(formula, data, n_resamples=19, **options).tidy()
        return dict(zip(table["x"], table["n"], strict=True))

    columns = {"X[0]": 30, "X[1]": 29, "X[2]": 30}
    assert rows("y ~ X") == columns
    assert rows("y ~ X + a") == {"X": 29, "a": 30}
    assert rows("y ~ X + a", test="cor_test") == {**columns, "a": 30}
    assert rows("y ~ X | .", test="cor_test") == columns
    assert len(kstat.screen("~ X", data, test="cor_test").tidy()) == 3


def test_a_wide_table_keeps_the_guards_and_the_order_of_its_columns():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.random((30, 8)), columns=list("abcdefgh"))
    data.loc[4, "d"], data.loc[5, "e"], data["f"] = -999, np.inf, 1.0
    data.loc[29, "g"] = data.loc[:28, "g"].sum()
    data.insert(1, "flag", rng.random(30) < 0.5)
    table = kstat.screen("~ .", data, test="cor_test", n_resamples=19)
    order = ["a", "flag", "b", "c", "h"]
    expected = {(y, x) for at, y in enumerate(order) for x in order[at + 1 :]}
    assert set(zip(table.tidy()["y"], table.tidy()["x"], strict=True)) == expected
    assert all(word in " ".join(table.notes) for word in ("-999", "infinite", "constant", "foot"))


def test_estimates_of_plain_columns_are_those_of_contrast_and_cor_test():
    data = awkward(60, [0.4, 0.6], seed=6)
    table = kstat.screen("g ~ normal_gaps + skewed + binary", data, test="t_test", rng=1)
    for row in table.tidy().itertuples():
        mean = kstat.contrast(f"{row.x} ~ g", data).tidy().iloc[0]
        expected = mean.estimate, mean.conf_low, mean.conf_high
        assert (row.estimate, row.conf_low, row.conf_high) == pytest.approx(expected)
    [row] = kstat.screen("normal ~ skewed_gaps", data, test="cor_test").tidy().itertuples()
    result = kstat.cor_test("normal ~ skewed_gaps", data, null="asymptotic")
    assert (row.conf_low, row.conf_high) == pytest.approx(result.conf_int)


def test_numbers_on_the_left_are_compared_among_each_terms_groups():
    penguins = kstat.datasets.load("penguins")
    table = kstat.screen("body_mass_g ~ sex + island + bill_depth_mm", penguins, test="kruskal")
    single = kstat.kruskal_test("body_mass_g ~ island", penguins)
    assert table.tidy().set_index("x").p_value["island"] == single.pvalue
    assert any("bill_depth_mm" in note and "needs groups" in note for note in table.notes)


def test_designs_and_strata_reach_the_single_test():
    data = awkward(60, [0.5, 0.5], seed=7).assign(w=np.arange(60) % 3 + 1.0, s=np.arange(60) % 2)
    for bar, options in [("", {"weights": "w"}), ("", {"counts": "w"}), (" | C(s)", {})]:
        table = kstat.screen(f"normal + far ~ g{bar}", data, test="t_test", **options)
        single = kstat.t_test(f"normal ~ g{bar}", data, **options)
        assert table.tidy().set_index("x").p_value["normal"] == single.pvalue


def test_a_function_of_the_users_gets_the_formula_and_the_data():
    data = awkward(40, [0.5, 0.5])[["normal", "skewed", "tied"]]

    def theirs(formula, data):
        return stats.pearsonr(*(data[name] for name in formula.split(" ~ ")))

    table = kstat.screen("normal ~ .", data, test=theirs)
    expected = stats.pearsonr(data.normal, data.tied).pvalue
    assert table.tidy().set_index("x").p_value["tied"] == expected
    assert "nan" not in str(table).lower()
    assert "<table" in table.report().html
    with pytest.raises(KstatError, match="must return a p-value"):
        kstat.screen("normal ~ .", data, test=lambda formula, data: 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "t_test", "kernel": "laplace"}, "takes no kernel"),
        ({"test": "wilcox_test", "weights": "tied"}, "takes no weights"),
        ({"test": "t_test", "adjust": "maxT"}, "holm"),
        ({"test": "t_test", "null": "spectral"}, "null"),
        ({"test": "gof_test"}, "two variables"),
        ({"test": "t_tset"}, "did you mean t_test"),
        ({"test": partial(kstat.t_test, equal_var="no")}, "equal_var"),
        ({"test": partial(kstat.t_test, equal=True)}, "do not fit t_test"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(KstatError, match=message):
        kstat.screen("g ~ normal + far", awkward(40, [0.5, 0.5]), **options)


@pytest.mark.parametrize(
    ("test", "formula"),
    [(kstat.wilcox_test, "{} ~ g"), (partial(kstat.cor_test, method="spearman"), "{} ~ y")],
)
def test_a_test_of_ranks_takes_a_column_with_an_infinity(test, formula):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=list("yabcd"))
    rows = rows.assign(g=[0, 1] * 20, a=rows.a.mask(rows.index == 5, np.inf))
    found = kstat.screen(formula.format("."), rows, test=test, rng=1).tidy()
    [row] = found[(found.x == "a") | (found.y == "a")].itertuples()
    assert row.p_value == test(formula.format("a"), rows, rng=1).pvalue
    assert np.isnan(row.estimate)
    assert "a is infinite" in " ".join(kstat.screen(". ~ g", rows, test="t_test").notes)
