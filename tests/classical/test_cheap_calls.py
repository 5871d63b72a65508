"""Results that are completed on first read, and the shortcuts of large calls."""

import copy
import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat
from kstat.classical import mic, mutual_information, runner

CALLS = [
    (kstat.t_test, "y ~ g"),
    (kstat.t_test, "y ~ 1"),
    (kstat.wilcox_test, "y ~ g"),
    (kstat.cor_test, "y ~ x"),
    (kstat.ks_test, "y ~ g"),
    (kstat.chisq_test, "y ~ g"),
]


def table(n=60):
    y, x = np.random.default_rng(1).normal(size=(2, n))
    return {"y": y, "x": x + y, "g": np.arange(n) % 2}


@pytest.mark.parametrize(("test", "formula"), CALLS)
def test_an_unread_result_ignores_what_becomes_of_the_data(test, formula):
    expected, data = test(formula, table(), rng=1).to_json(), table()
    results = [test(formula, data, rng=1) for _ in range(4)]
    for column in data.values():
        column[:] = 0
    ways = [lambda r: r, lambda r: pickle.loads(pickle.dumps(r)), copy.deepcopy, replace]
    assert {way(r).to_json() for way, r in zip(ways, results, strict=True)} == {expected}


def test_an_unread_result_does_not_keep_the_data_alive():
    frame, (y, x, _) = pd.DataFrame(table()), table().values()
    references = [weakref.ref(frame), weakref.ref(x)]
    results = kstat.cor_test("y ~ x", frame), kstat.cor_test(x, y)
    del frame, x
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert results[0].conf_int == pytest.approx(results[1].conf_int)


def test_a_p_value_computes_no_estimate(monkeypatch):
    monkeypatch.setattr(runner, "build_result", lambda *_, **__: pytest.fail("it was built"))
    y, x, _ = table().values()
    assert kstat.wilcox_test(y, x).pvalue == pytest.approx(stats.mannwhitneyu(y, x).pvalue)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("sizes", [(3, 40), (61, 17), (400, 400)])
@pytest.mark.parametrize("shift", [0, 1.5])
def test_exact_smirnov_tails_are_scipys(sizes, shift, alternative):
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=sizes[0]), rng.normal(shift, size=sizes[1])
    expected = stats.ks_2samp(a, b, alternative, method="exact").pvalue
    found = kstat.ks_test(a, b, alternative=alternative).pvalue
    assert found == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("test", [kstat.ks_test, kstat.t_test, kstat.wilcox_test, kstat.mi_test])
def test_many_tied_rows_are_permuted_as_tables(test, monkeypatch):
    rng = np.random.default_rng(3)
    data = {"y": rng.poisson(1, 1100), "g": rng.random(1100) < 0.3}
    count = 299 if test is kstat.mi_test else 1999
    tables = test("y ~ g", data, null="permutation", n_resamples=count, rng=1)
    monkeypatch.setattr(runner, "PERMUTED_CASES", np.inf)
    rows = test("y ~ g", data, null="permutation", n_resamples=count, rng=1)
    assert "tables" in tables.method
    assert "permutations" in rows.method
    assert tables.statistic == pytest.approx(rows.statistic)
    assert stats.ks_2samp(tables.null.draws.round(9), rows.null.draws.round(9)).pvalue > 0.01


def test_pieces_of_a_search_change_no_value(monkeypatch):
    def values():
        tests = kstat.mi_test, kstat.mic_test
        return [t("y ~ x", table(300), n_resamples=3, rng=1).null.draws.tolist() for t in tests]

    whole = values()
    monkeypatch.setattr(runner, "PIECE_SECONDS", 0)
    monkeypatch.setattr(mutual_information, "PIECE_SECONDS", 1e-5)
    monkeypatch.setattr(mic, "PIECE_STEPS", 5000)
    assert values() == whole
