"""gof_test against SciPy's fits, R's values and simulations with known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat
from kstat import KstatError, gof_test

FEW = {"n_resamples": 199, "rng": 1}


def draw(law, size, seed=0):
    return law.rvs(size, random_state=seed)


@pytest.mark.parametrize(
    ("law", "fixed"),
    [(stats.gamma(3, 0, 2), {"loc": 0}), (stats.t(4, 1000, 0.01), {}), (stats.gumbel_r(5, 2), {})],
)
def test_the_fit_is_scipys_maximum_likelihood(law, fixed):
    x = draw(law, 2000)
    result = gof_test(x, distribution=law.dist, fixed=fixed, **FEW)
    expected = law.dist.fit(
        x,
        *law.args[:-2],
        scale=law.args[-1],
        loc=law.args[-2],
        **{f"f{k}": v for k, v in fixed.items()},
    )
    assert result.estimate["scale"] == pytest.approx(expected[-1], rel=0.01)
    assert result.pvalue > 0.01


def test_prussian_horse_kicks_are_poisson_from_their_counts():
    table = pd.DataFrame({"deaths": range(5), "corps": [109, 65, 22, 3, 1]})
    counted = gof_test("~ deaths", table, distribution="poisson", counts="corps", **FEW)
    expanded = gof_test(np.repeat(table.deaths, table.corps), distribution=stats.poisson, **FEW)
    assert counted.estimate["mu"] == pytest.approx(0.61, abs=1e-3)
    assert (counted.n, counted.statistic) == (200, expanded.statistic)
    assert counted.pvalue > 0.3


def test_a_billion_rounded_cases_show_a_tiny_departure_and_no_false_one():
    x, rng = np.arange(-30, 31) / 4, np.random.default_rng(0)

    def pvalue(law):
        shares = np.diff(law.cdf(x[1:] - 0.125), prepend=0, append=1)
        return gof_test(
            "~ x", {"x": x, "k": rng.multinomial(10**9, shares)}, counts="k", **FEW
        ).pvalue

    assert pvalue(stats.norm(0.1, 1.1)) > 0.02
    assert pvalue(stats.t(2000)) == 0.005


@pytest.mark.parametrize("rounding", [np.round, lambda x: [float(f"{v:.2g}") for v in x]])
def test_rounding_is_no_departure(rounding):
    result = gof_test(np.array(rounding(draw(stats.norm(10, 1.5), 5000))), **FEW)
    assert result.pvalue > 0.02
    assert "rounded" in result.notes[0]


def test_nor_is_the_rounding_of_several_columns():
    samples = np.round(2 * draw(stats.norm(), (4, 3000, 2)).cumsum(axis=2))
    assert np.median([gof_test(x, n_resamples=49, rng=1).pvalue for x in samples]) > 0.1


def test_ties_do_not_hide_a_spike_or_a_hole():
    x = draw(stats.norm(), 400)
    assert gof_test(np.append(x, np.zeros(60)), **FEW).pvalue <= 0.01
    assert gof_test(np.repeat([1, 2, 3, 20, 21, 22], 20), **FEW).pvalue <= 0.01


def test_refitting_makes_the_p_values_uniform():
    # Without it they would crowd towards 1, with a mean above 0.8.
    samples = draw(stats.norm(), (40, 30))
    pvalues = [gof_test(x, n_resamples=49, rng=at).pvalue for at, x in enumerate(samples)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.02


def test_a_family_at_the_bound_of_its_shapes_is_still_rejected():
    assert gof_test(draw(stats.uniform(), 300), distribution="t", **FEW).pvalue <= 0.01
    assert gof_test(-draw(stats.gamma(3), 300), distribution="gamma", **FEW).pvalue <= 0.01


def test_a_frozen_law_is_not_fitted():
    x = draw(stats.norm(0.5), (200, 2))
    assert gof_test(x[:, 0], distribution=stats.norm(0, 1), **FEW).pvalue == 0.005
    assert gof_test(x, distribution=stats.multivariate_normal([0, 0]), **FEW).pvalue == 0.005
    assert gof_test(x, distribution=stats.multivariate_normal([0.5, 0.5]), **FEW).pvalue > 0.02
    result = gof_test("~ x", {"x": x[:, 0]}, distribution=stats.norm(0.5, scale=1), **FEW)
    assert "distribution=scipy.stats.norm(0.5, scale=1)" in result.call


@pytest.mark.parametrize(("law", "value"), [(stats.expon(), -1), ("expon", -30), ("poisson", 2.5)])
def test_an_impossible_value_settles_it(law, value):
    result = gof_test(np.append(draw(stats.poisson(2), 50), value), distribution=law)
    assert result.pvalue < 1e-100
    assert f"the value {value}" in result.notes[0]


def test_normal_margins_do_not_pass_for_a_normal_law():
    a, b, c = draw(stats.norm(), (3, 600))
    assert gof_test(np.column_stack([a, b, c]), **FEW).pvalue > 0.02
    assert gof_test(np.column_stack([a, b, np.abs(c) * np.sign(a * b)]), **FEW).pvalue == 0.005


def test_units_and_the_order_of_rows_and_columns_do_not_matter():
    x = draw(stats.t(12), (80, 3))
    assert gof_test(x[::-1, ::-1] * [1e6, 1, 3] + 7, **FEW).pvalue == pytest.approx(
        gof_test(x, **FEW).pvalue, abs=0.03
    )
    assert gof_test(x[::-1, 0] * 1e-9 + 1e-6, **FEW).pvalue == gof_test(x[:, 0], **FEW).pvalue


def test_the_stein_test_needs_no_normalising_constant():
    x = draw(stats.gennorm(4), (1200, 2))
    assert gof_test(x, score=lambda x: -4 * x**3, **FEW).pvalue > 0.02
    assert gof_test(x, score=lambda x: -3 * x, **FEW).pvalue <= 0.01


def test_the_textbook_statistics_are_scipys():
    x = draw(stats.t(5), 60)
    found = {m: gof_test(x, method=m, rng=1) for m in ("shapiro", "anderson", "ks")}
    assert found["shapiro"].pvalue == pytest.approx(stats.shapiro(x).pvalue)
    for method, name in (("anderson", "ad"), ("ks", "ks")):
        theirs = stats.goodness_of_fit(stats.norm, x, statistic=name, n_mc_samples=1999, rng=1)
        assert found[method].statistic == pytest.approx(theirs.statistic)
        assert found[method].pvalue == pytest.approx(theirs.pvalue, abs=0.04)


def test_the_witness_points_at_the_excess():
    x = np.append(draw(stats.norm(), 500), draw(stats.norm(1.5, 0.05), 80))
    result = pickle.loads(pickle.dumps(gof_test(x, **FEW)))
    line = result.figures["witness"]().panels[1].layers[-1]
    assert line.x[np.argmax(line.y)] == pytest.approx(1.5, abs=0.15)
    assert "Does x follow a normal law?" in result.report().html
    assert str(kstat.load(result.to_json())) == str(result)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x ~ y", {}, "one side"),
        ("~ x", {"distribution": "gama"}, 'did you mean "gamma"'),
        ("~ x", {"fixed": {"mu": 0}}, "any of loc, scale"),
        ("~ x", {"score": np.negative, "distribution": "t"}, "distribution has no meaning"),
        ("~ x", {"score": np.sum}, "gradient for each row"),
        ("~ x", {"time": "y"}, "no option time"),
        ("~ x + y", {"distribution": "gamma"}, "of one column"),
        ("~ x + I(2 * x)", {}, "linear function"),
        ("~ k", {}, "only 2 values"),
        ("~ k", {"distribution": "binom"}, "fixed="),
    ],
)
def test_refusals(formula, options, message):
    x, y = draw(stats.norm(), (2, 30))
    with pytest.raises(KstatError, match=message):
        gof_test(formula, {"x": x, "y": y, "k": 1.0 * (x > 0)}, **options)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="SciPy has them from 1.16")
def test_scipys_newer_laws_give_the_tests_of_their_older_twins():
    rng = np.random.default_rng(2)
    x, k = rng.normal(size=80), rng.binomial(9, 0.3, 80)
    for sample, new, old in (
        (x, stats.Normal(mu=0.1, sigma=1.2), stats.norm(0.1, 1.2)),
        (np.exp(x), stats.exp(stats.Normal()), stats.lognorm(1)),
        (x, stats.Normal, stats.norm),
        (k, stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3)),
    ):
        found, wanted = (
            kstat.gof_test(sample, distribution=law, n_resamples=199, rng=1) for law in (new, old)
        )
        assert found.estimate == pytest.approx(wanted.estimate)
        assert found.pvalue == pytest.approx(wanted.pvalue, abs=0.1)


def test_a_relation_among_three_columns_of_many_is_found():
    x = np.random.default_rng(0).normal(size=(150, 8))
    x[:, 5] = np.abs(x[:, 5]) * np.sign(x[:, 1] * x[:, 2])
    result = kstat.gof_test(x, n_resamples=199, rng=1)
    assert result.pvalue <= 0.01
    assert result.parameters["strongest"] == "a product of three columns"


def test_the_stein_test_holds_its_level_on_few_rows():
    samples = np.random.default_rng(0).normal(size=(300, 20))
    tests = (kstat.gof_test(x, score=np.negative, n_resamples=99, rng=1) for x in samples)
    assert np.mean([test.pvalue <= 0.05 for test in tests]) <= 0.06
