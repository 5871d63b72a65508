"""The scan and the learnt witness, their union with the kernels, and what the result says."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import kstat
from kstat.adaptive.aggregation import HarmonicMean
from kstat.adaptive.columns import Columns, FurtherColumns
from kstat.adaptive.functions import Repertoire
from kstat.adaptive.looks import Look, Plan, joined
from kstat.adaptive.plans import Planner
from kstat.adaptive.scan import Scan, sweeps
from kstat.adaptive.witness import _halves
from kstat.formula import build_model_frame
from kstat.grams.centred import Strata
from kstat.inference.scheme import ResamplingScheme, with_cases_as_needed
from kstat.kernels.points import Points
from kstat.nulls.permutations import Permutations
from kstat.results import About, NullDistribution

run = partial(kstat.kernel_test, rng=1, n_resamples=199)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def one_correlation(n=600, width=20, rho=0.6):
    y, second = noise(n, width), np.arange(n) >= n // 2
    y[second, 7] = rho * y[second, 3] + np.sqrt(1 - rho**2) * y[second, 7]
    return {"y": y, "g": np.where(second, "new", "old")}


def repertoire(values, strata=None):
    return Repertoire(Columns(Points.of(values), [*map(str, range(values.shape[1]))]), strata)


def test_sums_and_moments_are_those_of_the_functions_written_out():
    values = np.exp(noise(200, 5) + noise(200, 1, seed=1)).round(1)
    targets = np.float32(noise(200, 2, seed=2))
    for kind in repertoire(values).kinds(may_sum=True):
        functions = repertoire(values).made(kind)
        each = functions.values(slice(None)).astype(float)
        np.testing.assert_allclose(
            functions.sums(slice(None), targets), targets.T @ each, atol=2e-3
        )
        varies = each.std(axis=0) > 0.1
        np.testing.assert_allclose(
            functions.moments[0][varies], each.std(axis=0)[varies], rtol=1e-3
        )


@pytest.mark.parametrize("strata", [None, np.arange(600) % 3])
def test_further_rows_get_the_functions_that_were_learnt(strata):
    values = np.exp(noise(600, 5) + noise(600, 1, seed=1))
    values[:, 0] = values[:, 0].round()
    points = replace(Points.of(values), nominal=(np.arange(600) % 4,))
    whole = Repertoire(Columns(points, list("abcdef")), strata)
    # These rows are far from typical, so anything learnt afresh from them would differ.
    rows = np.flatnonzero(values[:, 1] > 3)
    columns = replace(FurtherColumns.like(whole.columns, values.T, 1), points=points.take(rows))
    further = Repertoire(columns, None if strata is None else strata[rows], whole.learnt)
    kinds = whole.kinds(may_sum=True)
    assert len(kinds) == 15
    for kind in kinds:
        expected = whole.made(kind).values(slice(None))[rows]
        np.testing.assert_allclose(further.made(kind).values(slice(None)), expected, atol=2e-3)


def test_a_weighted_table_of_counts_can_be_halved_for_the_witness():
    x = noise(400, 3)
    rows = {"y": x[:, 0] * x[:, 1] / 6 + noise(400, 1, seed=1)[:, 0], "x": x}
    rows |= {"n": np.full(400, 12), "w": np.exp(x[:, 2] / 4)}
    model = with_cases_as_needed(build_model_frame("y ~ x", rows, counts="n", weights="w"))
    half = model.take(np.flatnonzero(model.cluster.values % 2))
    scheme = ResamplingScheme.of(half, None, lambda: [b.variables[0].values for b in half.blocks])
    assert len(np.unique(scheme.clusters)) == (model.cluster.values.max() + 1) // 2


@pytest.mark.parametrize("strata", [None, np.arange(120) % 3])
def test_a_draw_is_the_statistic_of_the_permuted_rows(strata):
    y, x = noise(120, 3), noise(120, 4, seed=1)
    scheme = ResamplingScheme(120, None if strata is None else Strata(strata))
    order = np.roll(np.arange(120), 33)

    def scan(rows):
        return Scan(sweeps(repertoire(y, strata), repertoire(x[rows], strata), scheme), scheme)

    pairings = Permutations(np.arange(120)[None], np.array([np.arange(120), order]), np.arange(2))
    found = scan(slice(None)).permuted(pairings).values
    assert found == pytest.approx([scan(rows).peak.evidence for rows in pairings.right], abs=1e-3)


def test_blocks_give_the_scan_the_null_of_all_permutations():
    rng, scheme = np.random.default_rng(0), ResamplingScheme(200)
    scan = Scan(
        sweeps(repertoire(noise(200, 7)), repertoire(noise(200, 1, seed=1)), scheme), scheme
    )
    blocks = scan.shortcut(999, rng).values
    whole = scan.permuted(scheme.permutations(999, rng)).values
    assert blocks[0] == pytest.approx(whole[0], abs=1e-3)
    shares = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(blocks, shares), np.quantile(whole, shares), atol=0.25)


def test_the_parts_never_spend_more_than_the_level():
    def null(pvalue, draws):
        return NullDistribution("permutation", np.zeros(draws), pvalue=pvalue, n_extreme=1)

    def pvalue(kernels, own):
        look = Look("look", About(), own, False, lambda: null(own, 9999), None)
        plans = [Plan(0.2, About(), lambda: look)]
        return joined(null(kernels, 199), plans, may_pass_floor=False)[0].pvalue

    kernels = np.array([pvalue(k / 200, 1.0) for k in range(1, 201)])
    looks = np.array([pvalue(1.0, k / 2000) for k in range(1, 2001)])
    assert kernels[0] == 1 / 200
    for level in (0.005, 0.01, 0.05, 0.1, 0.5):
        assert level - 1 / 200 <= np.mean(kernels <= level) + np.mean(looks <= level) <= level


def test_one_correlation_among_many_is_found_named_and_measured():
    result = pickle.loads(pickle.dumps(run("y ~ g", one_correlation())))
    assert result.pvalue == 1 / 200
    assert result.parameters["columns"] == "y[3] and y[7]"
    # The groups' correlations are 0.6 apart, and the score's variance is near 0.9.
    assert (
        result.estimate["overall_effect"] < result.conf_int[0] < 0.3**2 / 0.9 < result.conf_int[1]
    )
    assert "the relation between y[3] and y[7]" in result.figures["finding"]().caption


def test_the_region_holds_the_rows_that_it_says():
    x, g = np.random.default_rng(0).integers(10, size=(2, 900)), noise(900) > 0
    g[(x[0] >= 7) & (x[1] <= 2)] = True
    note = " ".join(run("a + b ~ g", {"a": x[0], "b": x[1], "g": g}).notes)
    rows = np.sum((x[0] >= 7) & (x[1] <= 2))
    assert f"Of the {rows} rows with a ≥ 7 and b ≤ 2, 100% have g = True" in note


def test_the_scan_ignores_order_names_signs_and_units():
    data, rng = one_correlation(rho=0.5), np.random.default_rng(0)
    rows, columns = rng.permutation(600), rng.permutation(20)
    y = (data["y"] * np.resize([-3, 1e6, 0.1], 20) + 5)[rows][:, columns]
    first, second = run("y ~ g", data), run("y ~ g", {"y": y, "g": data["g"][rows] == "old"})
    assert first.statistic_name == "S"
    assert (second.statistic, second.effect) == pytest.approx((first.statistic, first.effect), 1e-3)


def test_one_column_among_thousands():
    x = noise(100, 2000)
    result = run("y ~ x", {"y": x[:, 1234] + noise(100, seed=1), "x": x})
    assert (result.pvalue, result.parameters["columns"]) == (1 / 200, "x[1234]")


def test_a_few_rows_that_were_joined_wrongly():
    y = noise(2000, 1) + 0.1 * noise(2000, 12, seed=1)
    y[-50:, 4] = y[:50, 4]
    result = run("y ~ g", {"y": np.exp(y), "g": np.arange(2000) < 1000})
    assert result.pvalue == 1 / 200
    assert "y[4]" in result.parameters["columns"]


def test_the_witness_finds_a_box_whatever_the_order(monkeypatch):
    # The kernels and the scan are kept from finding it first.
    monkeypatch.setattr(Planner, "scan", None)
    monkeypatch.setattr(HarmonicMean, "of_draws", lambda self, scores: np.zeros(len(scores)))
    y, rng = noise(3000, 10), np.random.default_rng(1)
    g = rng.random(3000) < 0.5
    g[(y[:, 2] > 0.7) & (y[:, 5] > 0.5)] = True
    rows = rng.permutation(3000)
    first, second = (
        run("y ~ g", {"y": y, "g": g}),
        run("y ~ g", {"y": -y[rows, ::-1], "g": ~g[rows]}),
    )
    assert "learnt witness" in first.method
    assert first.parameters["columns"] == "y[2] and y[5]"
    assert second.statistic == pytest.approx(first.statistic, rel=1e-3)


def test_halves_keep_clusters_and_stretches_of_time_whole():
    rng, units = np.random.default_rng(0), np.arange(400) // 10
    training, held, _ = _halves(ResamplingScheme(400, clusters=units), noise(400), rng)
    assert (len(training), len(held)) == (200, 200)
    assert not set(units[training]) & set(units[held])
    training, held, _ = _halves(ResamplingScheme(400, sequence=np.arange(400)), noise(400), rng)
    assert training.max() < held.min()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | site", {}),
        ("y ~ x", {"cluster": "id"}),
        ("y ~ x", {"time": "t"}),
        ("y ~ x", {"weights": "w"}),
    ],
)
def test_a_product_is_found_under_each_design(formula, options):
    x, rows = noise(400, 14), np.arange(400)
    data = {"x": x, "id": rows // 2, "t": rows, "site": rows % 2 == 0, "w": 1.0 + rows % 3}
    result = run(formula, data | {"y": x[:, 1] * x[:, 4] + noise(400, seed=1)}, **options)
    assert result.pvalue <= 0.02
    assert result.parameters["columns"] == "x[1] and x[4]"


def counted():
    rng = np.random.default_rng(0)
    bits = np.indices((2,) * 9).reshape(9, -1) > 0
    counts = 1 + rng.poisson(12 + 3.5 * (bits[0] ^ bits[1] ^ bits[8]))
    return pd.DataFrame(dict(zip("abcdefhig", bits, strict=True))).assign(n=counts)


@pytest.mark.parametrize("formula", ["a + b + c + d + e + f + h + i ~ g", "u + v ~ g", "u ~ v"])
def test_counts_give_the_expanded_table(formula):
    table = counted().assign(u=lambda d: d.index % 7, v=lambda d: d.index // 2 % 11)
    held = run(formula, table, counts="n")
    whole = run(formula, table.loc[table.index.repeat(table.n)])
    assert held.statistic == pytest.approx(whole.statistic, rel=0.02, abs=0.01)
    assert np.log(held.pvalue) == pytest.approx(np.log(whole.pvalue), rel=0.1, abs=0.3)
    assert held.parameters == whole.parameters


@pytest.mark.parametrize("bandwidth", ["adaptive", "sup"])
def test_a_billion_cases(bandwidth):
    table = {"y": [1, 2, 3] * 2, "g": list("aaabbb"), "n": 10**9 + np.eye(6)[1] * 10**6}
    assert run("y ~ g", table, counts="n", bandwidth=bandwidth).pvalue <= 1 / 200


@pytest.mark.parametrize("formula", ["u ~ v", "u ~ g"])
def test_the_supremum_of_counts_is_that_of_the_expanded_table(formula):
    rng = np.random.default_rng(0)
    u, v, n = rng.integers([[0], [0], [100]], [[8], [8], [600]], (3, 40))
    table = pd.DataFrame({"u": u * 1.0, "v": v + u / 2, "g": np.where(v + u < 7, "a", "b"), "n": n})
    options = {"bandwidth": "sup", "n_resamples": 19, "rng": 1}
    held = kstat.kernel_test(formula, table, counts="n", **options)
    whole = kstat.kernel_test(formula, table.loc[table.index.repeat(n)], **options)
    assert held.statistic == pytest.approx(whole.statistic, rel=1e-3)
    assert held.parameters == pytest.approx(whole.parameters)


def test_the_search_does_not_inflate_the_effect():
    def effect(seed):
        x = noise(150, 300, seed=seed)
        return run("y ~ x", {"y": 0.47 * x[:, 0] + noise(150, seed=99 + seed), "x": x})

    found = [result for result in map(effect, range(6)) if result.pvalue <= 0.05]
    truth = 0.47**2 / (1 + 0.47**2)
    assert truth / 3 < np.mean([result.effect for result in found]) < truth
    assert all(result.conf_int[0] < truth < result.conf_int[1] for result in found)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_region_is_told_by_its_few_rows_and_not_by_the_rest(sign):
    x = np.repeat(np.arange(10.0), 20)
    note = run("y ~ x", {"y": sign * (x > 7) * 5.0, "x": sign * x}).notes[-1]
    assert "Of the 40 rows" in note
    assert "where 20% would be expected" in note


def test_a_region_of_dates_is_given_in_dates():
    days = pd.date_range("2021-01-01", periods=240)
    note = " ".join(run("day ~ g", {"day": days, "g": days >= "2021-06-30"}).notes)
    assert "Of the 60 rows with day ≥ 2021-06-30, 100% have g = True" in note


def test_heavy_rows_that_are_missing_from_a_tail_do_not_mislead_the_scan():
    def is_scanned(seed):
        z = noise(500, 3, seed=seed)
        chance = 1 / (1 + np.exp(1 - 1.2 * z[:, 0]))
        treated = np.random.default_rng(seed).random(500) < chance
        data = {"z": z, "treated": treated, "w": 1 / np.where(treated, chance, 1 - chance)}
        return "scan" in run("z ~ treated", data, weights="w").method

    assert not any(map(is_scanned, range(6)))
