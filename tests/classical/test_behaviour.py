"""What every classical test promises: invariances, safe nulls, refusals and complete results."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kstat

CALLS = [
    ("t_test", "y ~ g", {}),
    ("t_test", "y ~ k", {}),
    ("t_test", "y + x ~ k", {}),
    ("wilcox_test", "y ~ g", {}),
    ("kruskal_test", "y ~ k", {}),
    ("ks_test", "y ~ g", {}),
    ("runs_test", "y ~ k", {}),
    ("friedman_rafsky_test", "y + x ~ k", {}),
    ("friedman_rafsky_test", "y + x ~ g", {"method": "ks"}),
    *[("cor_test", "y ~ x", {"method": m}) for m in ("pearson", "spearman", "kendall", "xi")],
    ("chisq_test", "y ~ k", {}),
    ("power_divergence_test", "y ~ x", {"binning": "width"}),
    ("mi_test", "y ~ x + k", {}),
    ("mic_test", "y ~ x", {}),
    ("functional_cor_test", "y ~ x + k", {}),
]
each_call = pytest.mark.parametrize(("name", "formula", "options"), CALLS)


def sample(seed=0, n=48, digits=1):
    rng = np.random.default_rng(seed)
    y, x = np.round(rng.normal(size=(2, n)), digits)
    labels = {"g": "ab", "k": "uvw", "s": "pq"}
    columns = {name: rng.permutation(np.resize(list(v), n)) for name, v in labels.items()}
    return pd.DataFrame({"y": y, "x": x, **columns})


def drawn(name, formula, data, options):
    result = getattr(kstat, name)(
        formula, data, null="permutation", n_resamples=99, rng=1, **options
    )
    return result.statistic, result.pvalue


@each_call
@settings(derandomize=True, max_examples=4, deadline=None, database=None)
@given(
    seed=st.integers(0, 999), digits=st.sampled_from([0, 1, 6]), bar=st.sampled_from(["", "| s"])
)
def test_row_order_units_and_threads_change_nothing(name, formula, options, seed, digits, bar):
    data, formula = sample(seed, digits=digits), formula + bar
    wanted = drawn(name, formula, data, options)
    shuffled = data.sample(frac=1, random_state=seed)
    assert drawn(name, formula, shuffled, {**options, "n_jobs": 1}) == pytest.approx(wanted)
    for y in (data.y * 1e-150, data.y * 1e150, data.y + 1000):
        assert drawn(name, formula, data.assign(y=y), options) == pytest.approx(wanted)


@each_call
def test_level_names_change_no_statistic(name, formula, options):
    data = sample()
    renamed = data.replace({"u": "z", "p": "r"})
    found, wanted = (drawn(name, f"{formula} | s", d, options)[0] for d in (renamed, data))
    assert found == pytest.approx(wanted)


@each_call
def test_result_replays_pickles_and_has_four_figures(name, formula, options):
    data = sample(n=30)
    result = getattr(kstat, name)(formula, data, n_resamples=199, **options)
    assert eval(result.call).pvalue == result.pvalue
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert len(copy.plots) >= 4


@each_call
def test_a_shared_stratum_effect_is_no_evidence_but_a_real_effect_is(name, formula, options):
    rng = np.random.default_rng(0)
    s, noise = np.arange(160) // 80, rng.normal(size=(3, 160))
    x = 3 * s + noise[0]
    data = {"s": s, "x": x, "g": x > 1.5, "k": np.digitize(x, [0, 3]).astype(str)}
    formula = formula.replace("y + x", "y + w") + " | C(s)"
    for signal, is_real in ((3 * s, False), (6 * x, True)):
        data |= {"y": signal + noise[1], "w": signal + noise[2]}
        data["g"] = x > np.where(s, 2.5, 0.5)
        assert (drawn(name, formula, data, options)[1] <= 0.02) == is_real


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("t_test", "skewed ~ few"),
        ("wilcox_test", "rare ~ g"),
        ("kruskal_test", "rare ~ k"),
        ("cor_test", "rare ~ few"),
        ("chisq_test", "rare ~ few"),
        ("functional_cor_test", "rare ~ few"),
        ("runs_test", "y ~ few"),
    ],
)
def test_auto_permutes_where_the_law_is_unsafe_and_only_there(name, formula):
    data = sample(n=1200, digits=9)
    data = data.assign(
        skewed=np.exp(data.y), few=data.index < 5, rare=1.0 * (data.index % 240 == 0)
    )
    test = getattr(kstat, name)
    assert test(formula, data, n_resamples=99).null.kind == "permutation"
    assert test("y ~ g", data).null.kind == "asymptotic"


def test_pvalues_are_never_zero():
    x = np.arange(6000.0)
    data = {"x": x, "y": 2 * x, "g": x < 3000}
    for name in ("t_test", "wilcox_test", "ks_test", "runs_test", "kruskal_test"):
        assert 0 < getattr(kstat, name)("y ~ g", data).pvalue < 1e-300
    perfect = kstat.cor_test("y ~ x", data)
    assert 0 < perfect.pvalue < 1e-300
    assert 0.99 < perfect.conf_int[0] < perfect.conf_int[1] == 1


def test_incomplete_pairs_are_left_out():
    data = sample(digits=6).assign(g=list("ab") * 24, id=np.arange(48) // 2)
    for test in (kstat.t_test, kstat.wilcox_test):
        found, wanted = (test("y ~ g | C(id)", data[start:]) for start in (1, 2))
        assert found.method == wanted.method
        assert (found.pvalue, *found.conf_int) == pytest.approx((wanted.pvalue, *wanted.conf_int))


@pytest.mark.parametrize(
    ("name", "formula", "options", "words"),
    [
        ("t_test", "k ~ g", {}, "3 unordered levels"),
        ("t_test", "y ~ k", {"alternative": "less"}, "two groups"),
        ("t_test", "y ~ g", {"alternative": "both"}, "two.sided"),
        ("t_test", "y ~ g", {"mu": np.nan}, "finite"),
        ("t_test", "y + x ~ lone | s", {}, "two rows in each group"),
        ("t_test", "step ~ g | s", {}, "no spread"),
        ("wilcox_test", "y ~ g | x", {}, "categories only"),
        ("t_test", "y ~ lone", {}, "two rows in each group"),
        ("t_test", "step ~ g", {}, "no spread"),
        ("t_test", "step ~ g", {"equal_var": True}, "no spread"),
        ("t_test", "y ~ g", {"null": "spectral"}, "asymptotic"),
        ("t_test", "y ~ k", {"conf_level": 0.9}, "no confidence interval"),
        ("wilcox_test", "y ~ k", {}, "kruskal_test"),
        ("ks_test", "y + x ~ g", {}, "one column"),
        ("ks_test", "y ~ g | s", {"null": "asymptotic"}, "no limit law"),
        ("ks_test", "y ~ g", {"cluster": "s"}, "no option cluster"),
        ("cor_test", "y ~ x | step", {"method": "kendall"}, "categories only"),
        ("cor_test", "y ~ x | I(2 * x)", {}, "linear function"),
        ("cor_test", "y ~ x", {"method": "xi", "alternative": "less"}, "no meaning"),
        ("cor_test", "~ y + x + step", {}, "two sides"),
        ("chisq_test", "g ~ k", {"correct": True}, "2 by 2"),
        ("chisq_test", "g ~ k", {"method": "cmh"}, "combines strata"),
        ("power_divergence_test", "y ~ x", {"lambda_": -1}, "above -1"),
        ("power_divergence_test", "g ~ k", {"bins": 3}, "all categories"),
        ("mi_test", "y ~ x", {"k": 48}, "49 rows"),
        ("mi_test", "y ~ text(k)", {}, "numbers and categories"),
        ("functional_cor_test", "y ~ x", {"n_basis": 3}, "n_basis"),
    ],
)
def test_refusals(name, formula, options, words):
    data = sample()
    data = data.assign(step=1.0 * (data.g == "a"), lone=data.index == 0)
    with pytest.raises(kstat.KstatError, match=words):
        getattr(kstat, name)(formula, data, **options)


@pytest.mark.parametrize(
    ("name", "formula"), [("mic_test", "y ~ x"), ("friedman_rafsky_test", "y + x ~ g")]
)
def test_work_that_would_take_too_long_is_refused(name, formula):
    y, x = np.random.default_rng(0).normal(size=(2, 150_000))
    with pytest.raises(kstat.KstatError, match="random sample"):
        getattr(kstat, name)(formula, {"y": y, "x": x, "g": x > 0})


def test_a_tiny_group_among_many_untied_rows_keeps_the_normal_law():
    rng = np.random.default_rng(0)
    result = kstat.wilcox_test("y ~ few", {"y": rng.normal(size=6000), "few": np.arange(6000) < 3})
    assert result.null.kind == "asymptotic"
    sums = rng.random((100_000, 3)).sum(axis=1)
    assert np.mean(np.abs(sums - 1.5) * 6000 > 1.96 * result.null.law.sd) < 0.05


def test_a_doubled_tail_is_at_most_one():
    # wilcox.test(c(1, 4), c(2, 3), exact = FALSE)$p.value is 1.
    data = {"y": [1, 4, 2, 3], "g": list("aabb")}
    assert kstat.wilcox_test("y ~ g", data, null="asymptotic").null.pvalue == 1


@pytest.mark.parametrize("given", ["x", "g", "x + g"])
def test_one_sample_is_not_said_to_be_adjusted(given):
    data = {"y": [1.0, 3, 2, 5, 4, 7], "x": [0.5, 0.1, 0.9, 0.4, 0.2, 0.7], "g": list("aabbab")}
    with pytest.raises(kstat.KstatError, match="one sample cannot be adjusted"):
        kstat.t_test(f"y ~ 1 | {given}", data)
