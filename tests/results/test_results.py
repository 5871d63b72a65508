import json
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

import kstat
from kstat.results import NullDistribution, Question, Table
from kstat.results.null import rejects


def test_a_result_is_frozen_and_pickles(make):
    result = make(parameters={"df": np.int64(3)})
    with pytest.raises(FrozenInstanceError):
        result.pvalue = 0.5
    with pytest.raises(TypeError):
        result.estimate["effect"] = 1
    html = result.report().html
    copy = pickle.loads(pickle.dumps(result))
    assert copy.parameters == {"df": 3}
    assert copy.report().html == html


def test_nothing_is_computed_before_it_is_read_or_twice(make):
    calls = []
    result = make(
        interval=lambda: calls.append("interval") or (0, 1),
        null=NullDistribution("gamma", limit=lambda: calls.append("law")),
        figures={"empty": lambda: calls.append("figure")},
    )
    assert (result.pvalue, calls) == (0.0244, [])
    for _ in range(2):
        assert (result.conf_int, result.null.spectrum, result.plots) == ((0, 1), None, ())
    assert calls == ["interval", "law", "figure"]


def test_tidy_has_the_same_columns_with_or_without_an_effect(make):
    rows = pd.concat([make().tidy(), make(estimate={}, interval=None, parameters={"df": 2}).tidy()])
    assert list(rows)[:6] == [
        "estimate",
        "statistic",
        "p_value",
        "parameter",
        "conf_low",
        "conf_high",
    ]
    expected = [[0.21, 11.2, 0.0244, np.nan, 0.12, 0.3], [np.nan, 11.2, 0.0244, 2, np.nan, np.nan]]
    np.testing.assert_array_equal(rows.iloc[:, :6], expected)


def test_json_is_strict(make):
    text = make(interval=(0.1, np.inf), n=np.int64(5)).to_json()
    record = json.loads(text, parse_constant=pytest.fail)
    assert (record["conf_int"], record["n"], record["pvalue"]) == ([0.1, None], 5, 0.0244)


def test_the_answer_carries_every_number(make):
    assert (
        "The data give moderate evidence that the distribution of y differs by g. "
        "A test: T = 11.2, p = 0.024; effect = 0.210, 95% CI 0.120 to 0.300; n = 120."
    ) in make()._repr_html_()


def test_a_large_pvalue_is_not_called_sameness(make):
    html = make(pvalue=0.6)._repr_html_()
    assert "no clear evidence" in html
    assert "A difference may still exist" in html


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (Question("groups", ("a + I(b + c)", "g")), "Do a and (b + c) differ by g?"),
        (
            Question("groups", ("y", "g"), "site", "mean"),
            "Does the mean of y differ by g, given site?",
        ),
        (Question("independence", ("y", "x"), "u + v"), "Is y related to x, given u and v?"),
        (Question("joint", ("a", "b", "c")), "Is there any dependence among a, b and c?"),
        (
            Question("independence", ("y", " + ".join(f"x{i}" for i in range(200)))),
            "Is y related to x0, x1 and 198 other variables?",
        ),
    ],
)
def test_the_question_in_words(make, question, words):
    assert make(question=question, null=NullDistribution("gamma")).report().title == words


@pytest.fixture
def table():
    frame = pd.DataFrame(
        {"name": ["a|b *c* <i>", "[50%] $x_1$ & \\χ²"], "p_value": [1.2e-7, None], "n": [1200, 3]}
    )
    return Table(title="Names", frame=frame)


def test_a_table_as_json_keeps_full_precision(table):
    rows = json.loads(table.to_json(), parse_constant=pytest.fail)["rows"]
    assert [(row["p_value"], row["n"]) for row in rows] == [(1.2e-7, 1200), (None, 3)]


def test_markdown_is_escaped(table):
    rows = [" ".join(line.split()) for line in table.to_markdown().splitlines()]
    assert rows == [
        r"| name | p\_value | n |",
        "| :-- | --: | --: |",
        r"| a\|b \*c\* \<i\> | 1.2 × 10⁻⁷ | 1,200 |",
        r"| \[50%\] \$x\_1\$ \& \\χ² | – | 3 |",
    ]


def test_latex_is_escaped(table):
    assert table.to_latex().splitlines()[4:6] == [
        r"a\textbar{}b {*}c{*} \textless{}i\textgreater{} & 1.2 $\times$ 10$^{-7}$ & 1,200 \\",
        r"{[}50\%{]} \$x\_1\$ \& \textbackslash{}$\chi$$^{2}$ & -- & 3 \\",
    ]


def test_rows_can_be_kept_out_of_sight():
    table = Table(title="Some", frame=pd.DataFrame({"test": ["ran", "idle"]}), n_shown=1)
    assert ("ran" in repr(table), "idle" in repr(table), len(table.tidy())) == (True, False, 2)


def test_a_long_table_is_cut_for_display_only():
    table = Table(title="Long", frame=pd.DataFrame({"row": range(5000)}))
    assert "The first 30 of 5,000 rows" in repr(table)
    assert "The first 100 of 5,000 rows" in table.report().html
    assert len(table.tidy()) == len(table.to_markdown().splitlines()) - 2 == 5000


def test_a_pvalue_at_the_level_is_a_rejection():
    assert rejects(0.1, 0.9)
    assert not rejects(0.1001, 0.9)


def test_an_interval_stays_on_one_line_at_any_level():
    data = {"y": [1, 2, 4, 7, 8, 9], "g": list("aaabbb")}
    assert 'whole">97.5% CI' in kstat.t_test("y ~ g", data, conf_level=0.975).report().html
