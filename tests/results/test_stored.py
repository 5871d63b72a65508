"""JSON read back. The files in format1/ were written by kstat 0.2.0, from the penguins."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kstat

OLD = sorted((Path(__file__).parent / "format1").glob("*.json"))
PENGUINS = kstat.datasets.load("penguins")
MADE = {
    "kernel": lambda: kstat.kernel_test("body_mass_g ~ sex", PENGUINS, n_resamples=99, rng=1),
    "one-sided": lambda: kstat.t_test("body_mass_g ~ sex", PENGUINS, alternative="less"),
    "own effect": lambda: kstat.ks_test("body_mass_g ~ sex", PENGUINS, n_resamples=99, rng=1),
    "conditional": lambda: kstat.kci_test("bill_depth_mm ~ sex | body_mass_g", PENGUINS, rng=1),
    "pairwise": lambda: kstat.pairwise("body_mass_g ~ species", PENGUINS, n_resamples=99, rng=1),
    "no rows": lambda: kstat.causal_graph("~ a + b", {"a": [0, 0, 1, 1] * 9, "b": [0, 1] * 18}),
}


@pytest.mark.parametrize("path", OLD, ids=lambda path: path.stem)
def test_format_1_loads_whole(path):
    record, result = json.loads(path.read_text()), kstat.load(path)
    assert json.loads(result.to_json()) == record
    if "rows" in record:
        frame = result.tidy().astype(object)
        assert frame.where(frame.notna(), None).to_dict("records") == record["rows"]
        assert record["summary"].split()[-1] in str(result)
    else:
        assert isinstance(result, kstat.HTest)
        for name in record.keys() - {"null"}:
            value = getattr(result, name)
            assert (list(value) if isinstance(value, tuple) else value) == record[name]
        row = result.tidy().iloc[0]
        assert [row.conf_low, row.conf_high] == record["conf_int"]
        assert (row.p_value, row["null"]) == (record["pvalue"], record["null"]["kind"])
        assert f"data:  {record['data_name']}" in str(result)


def test_old_and_new_results_join_one_report():
    page = kstat.report([*map(kstat.load, OLD), MADE["one-sided"]()]).html
    assert len(OLD) == 6
    assert "Causal graph of 3 variables" in page
    assert "t = -8.5545" in page


@pytest.mark.parametrize("name", MADE)
def test_a_result_comes_back_as_it_was(name, tmp_path):
    result, path = MADE[name](), tmp_path / "result.json"
    path.write_text(result.to_json(), encoding="utf-16")
    loaded = kstat.load(path)
    assert json.loads(path.read_bytes())["format"] == 2
    assert loaded.to_json() == result.to_json()
    pd.testing.assert_frame_equal(
        loaded.tidy(), result.tidy(), check_dtype=False, check_categorical=False
    )
    assert loaded._described.summary == result._described.summary
    assert loaded._described.about.citations == result._described.about.citations
    assert loaded.plots == ()
    if isinstance(result, kstat.HTest):
        assert str(loaded) == str(result) == str(pickle.loads(pickle.dumps(loaded)))


def test_the_open_end_of_an_interval_stays_open():
    assert kstat.load(MADE["one-sided"]().to_json()).conf_int[0] == -math.inf


def test_the_json_holds_no_value_of_the_data():
    y = np.random.default_rng(0).normal(size=40)
    text = kstat.hsic_test("y ~ x", {"y": y, "x": y**2}, n_resamples=99, rng=1).to_json()
    assert not any(repr(value)[:9] in text for value in y.tolist())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pickle.dumps([1]), "A pickle opens only in the version"),
        (b"[1, 2]", "not the JSON of one result"),
        (b'{"method": "t"}', "it has no 'conf_int'"),
        (b'{"rows": []}', "it has no 'title'"),
        (b'{"format": 99}', "from a later kstat"),
        (None, "cannot be read"),
    ],
)
def test_what_is_no_result_is_refused_by_name(content, words, tmp_path):
    path = tmp_path / "thing.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(kstat.KstatError, match=f"thing.json.*{words}"):
        kstat.load(path)


@pytest.mark.parametrize(
    ("function", "formula", "options", "bounds"),
    [
        (kstat.anova, "y ~ t + noise", {"null": "permutation"}, ["≤ 0.005"]),
        (kstat.screen, "y ~ t + noise", {"null": "permutation"}, ["≤ 0.005", "≤ 0.010"]),
        (kstat.compare, "y ~ t", {"tests": ["hsic_test", "cor_test"]}, ["≤ 0.005"]),
    ],
)
def test_a_table_shows_a_p_value_at_its_floor_as_a_bound(function, formula, options, bounds):
    errors, noise = np.random.default_rng(0).normal(size=(2, 40))
    data = {"t": np.arange(40.0), "y": np.arange(40) + 5 * errors, "noise": noise}
    result = function(formula, data, n_resamples=199, rng=1, **options)
    assert result.tidy()["p_value"].dtype == float
    for copy in (result, pickle.loads(pickle.dumps(result)), kstat.load(result.to_json())):
        assert [c.strip() for c in copy.to_markdown().split("|") if "≤" in c] == bounds


def test_the_evidence_at_a_lag_is_a_bound_where_no_draw_reached_it():
    result = kstat.serial_test(np.arange(40.0), lags=2, n_resamples=199, rng=1)
    for copy in (result, kstat.load(result.to_json())):
        assert copy.report().html.count("≤ 0.005</td>") == 2
