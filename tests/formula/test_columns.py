"""Columns of every library and type become the same variables."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy import stats

import kstat
from kstat import KstatError
from kstat.formula import Source, as_groups, build_model_frame


def design_of(column, formula="y ~ v", **options):
    return build_model_frame(formula, {"y": np.arange(len(column)) % 7.0, "v": column}, **options)


def variable(column, formula="y ~ v", **options):
    return design_of(column, formula, **options).blocks[1].variables[0]


def summary(design):
    variables = [each for block in design.blocks for each in block.variables]
    return design.rows.tolist(), [(v.name, v.kind, v.levels, v.values.tolist()) for v in variables]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_records(index=False),
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: pl.from_pandas(frame).to_dict(),
        lambda frame: pa.RecordBatch.from_pandas(frame),
        lambda frame: {name: pa.array(frame[name]) for name in frame},
        lambda frame: pytest.importorskip("duckdb").from_arrow(pa.table(frame)),
        lambda frame: frame.set_axis([0] * len(frame)),
        lambda frame: frame.rename(columns=lambda name: f" {name} "),
        lambda frame: frame.astype({"sex": "category"}),
        lambda frame: pl.from_pandas(frame.astype({"sex": "category"})),
        lambda frame: pa.table(frame.astype({"sex": "category"})),
    ],
)
def test_every_kind_of_frame_gives_the_same_design(convert):
    frame = kstat.datasets.load("penguins").assign(
        heavy=lambda d: d.body_mass_g > 4000,
        day=pd.date_range("2020-03-01", periods=344, tz="Europe/Paris").where(np.arange(344) != 5),
        wait=pd.to_timedelta(np.arange(344), unit="min"),
    )
    expected = build_model_frame("year ~ .", frame)
    assert expected.n == 332
    assert summary(build_model_frame("year ~ .", convert(frame))) == summary(expected)


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 2, 4],
        [Decimal(1), None, Decimal(2), Decimal(4)],
        np.ma.masked_array([1, 9, 2, 4], [0, 1, 0, 0]),
        pd.Series([1.0, pd.NA, 2, 4], dtype=object),
        pd.arrays.ArrowExtensionArray(pa.array([1, np.nan, 2, 4])),
        pd.to_timedelta([1, None, 2, 4], unit="s"),
        [dt.time(0, 0, 1), None, dt.time(0, 0, 2), dt.time(0, 0, 4)],
        np.array([[1], [np.nan], [2], [4]], dtype="float16"),
        np.array([1, np.nan, 2, 4], ">f8"),
        pl.Series([1, None, 2, 4], dtype=pl.Int128),
        pc.run_end_encode(pa.array([1, None, 2, 4])),
        ["00:00:01", None, "00:00:02", "00:00:04"],
        pd.DataFrame({"only": pd.array([1, None, 2, 4])}),
    ],
)
def test_numbers_and_their_gaps(column):
    assert variable(column).values.tolist() == [[1], [2], [4]]


def test_dates_and_huge_integers_keep_every_digit():
    ticks = 1_700_000_000_000_000_000 + np.array([0, 1, 3])
    assert variable(ticks).values.ravel().tolist() == [0, 1, 3]
    assert variable(ticks.astype("M8[ns]")).values.ravel().tolist() == [0, 1e-9, 3e-9]
    assert len(variable(np.repeat(ticks, 2), groups=True).levels) == 3
    centuries = np.array(["1700-01-01", "2000-01-01", "2250-01-01"], "M8[ns]")
    assert np.all(np.diff(variable(centuries).values.ravel()) > 0)


@pytest.mark.parametrize(
    "column", [list, pa.array, pl.Series, lambda values: pd.array(values, "Int64")]
)
def test_long_integers_beside_a_null_stay_apart(column):
    ids = column([2**60, None, 2**60 + 1, 2**60 + 3])
    assert variable(ids).values.ravel().tolist() == [0, 1, 3]
    assert variable(ids, f"y ~ I(v - {2**60 + 1})").values.ravel().tolist() == [-1, 0, 2]
    assert variable(ids, f"y ~ I(v == {2**60 + 1})").values.tolist() == [0, 1, 0]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_in_a_dict_is_one_variable(library):
    columns = {"a": [0.5, 1.5, 2.5, 3.5], "b": [True, None, False, True], "c": [1, 2, 3, 4]}
    assert variable(library(columns)).values.tolist() == [[0.5, 1, 1], [2.5, 0, 3], [3.5, 1, 4]]
    with pytest.raises(KstatError, match="'id' does not"):
        variable(library(columns | {"id": list("pqrs")}))
    with pytest.raises(KstatError, match=r"4 in v\[gone\]"):
        variable(library(columns | {"gone": [np.nan] * 4}))


def test_a_long_lazy_frame_is_read_whole():
    rows = pl.DataFrame({"y": np.arange(150_000), "unused": 0}).with_columns(x=-pl.col("y"))
    y, x = build_model_frame("y ~ I(x * pi)", rows.lazy()).blocks
    np.testing.assert_allclose(x.variables[0].values, -np.pi * y.variables[0].values)
    assert len(build_model_frame("y ~ x", rows.lazy()).rows) == 150_000


def test_infinities_keep_their_ranks():
    data = {"v": [np.inf, 2.0, -np.inf, 5.0, np.inf], "y": np.arange(5)}
    (v,) = Source("v ~ y", data).model_frame(ranked=True).blocks[0].variables
    assert np.isfinite(v.values).all()
    assert stats.rankdata(v.values).tolist() == [4.5, 2, 1, 3, 4.5]
    assert v.with_infinities.ravel().tolist() == data["v"]
    assert variable(data["v"], "y ~ rank(v)").values.ravel().tolist() == [4.5, 2, 1, 3, 4.5]


def test_unusable_columns_are_left_out_of_the_dot_but_not_from_behind_the_bar():
    y, x = np.random.default_rng(0).normal(size=(2, 30))
    data = {"y": y, "x": x, "dose": [f"{i},5 mg" for i in range(30)], "wave": y * 1j}
    data |= {
        "ratio": np.r_[np.inf, x[1:]],
        "rare": np.r_[1, 2, [np.nan] * 28],
        "rownames": range(30),
    }
    design = build_model_frame("y ~ .", data)
    assert (design.n, design.blocks[1].name) == (30, "x")
    assert [note.split("'")[1] for note in design.notes] == list(data)[2:]
    with pytest.raises(KstatError, match="numbers as text"):
        build_model_frame("y ~ x | . - wave", data)


def test_date_arithmetic():
    start = [dt.date(2020, 1, day) for day in (1, 2, 3)]
    data = {"start": start, "end": pd.to_datetime(["2020-01-02", "2020-01-09", "2020-02-03"])}
    blocks = build_model_frame("days(end - start) ~ I(end > '2020-01-05')", data).blocks
    assert [block.variables[0].values.ravel().tolist() for block in blocks] == [
        [1, 7, 31],
        [0, 1, 1],
    ]


def test_ordered_categories_go_by_midrank():
    sizes, order = ["low", "high", "low", "mid"], ["low", "mid", "unused", "high"]
    frame = pd.DataFrame({"v": pd.Categorical(sizes, order, ordered=True)})
    for data in (
        frame,
        pa.table(frame),
        pl.DataFrame({"v": pl.Series(sizes, dtype=pl.Enum(order))}),
    ):
        block = build_model_frame("~ v", data).blocks[0]
        assert block.variables[0].values.ravel().tolist() == [1.5, 4, 1.5, 3]
        assert as_groups(block).levels == ("low", "mid", "high")
        assert block.take(np.array([1, 3])).variables[0].values.ravel().tolist() == [2, 1]


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (["b", "C", "A"] * 2, ("A", "b", "C")),
        ([10, 9.5, 2] * 2, ("2", "9.5", "10")),
        ([True, False] * 2, ("False", "True")),
        (np.array([2, 1] * 2, ">i4"), ("1", "2")),
        (pa.array(["z", "a", None] * 2, pa.string_view()), ("a", "z")),
        (pc.run_end_encode(pa.array(["z", "z", "a", None, "a"])), ("a", "z")),
        (pa.array(["z", None, "a"] * 2).dictionary_encode(null_encoding="encode"), ("a", "z")),
        (pa.array([10, 9] * 2).dictionary_encode(), ("9", "10")),
        (
            pa.chunked_array([pa.array(list(x)).dictionary_encode() for x in ("zzm", "az")]),
            ("a", "m", "z"),
        ),
        (pa.array(pd.Categorical(["a", None, "z"] * 2, ["z", "a"], ordered=True)), ("z", "a")),
        (pl.Series(["a", None, "z"] * 2, dtype=pl.Enum(["z", "a"])), ("z", "a")),
        (["2001-02", "2002-03"] * 2, ("2001-02", "2002-03")),
        (
            pd.DatetimeIndex(["2020-01-01", "2020-01-02"] * 2, tz="Asia/Tokyo"),
            ("2020-01-01 00:00:00+09:00", "2020-01-02 00:00:00+09:00"),
        ),
        (pd.Categorical(["a", "z"] * 2, ["z", "m", "a"]), ("z", "a")),
        (np.array(["2020-01-02", "2020-01-01"] * 2, "M8[s]"), ("2020-01-01", "2020-01-02")),
    ],
)
def test_groups_come_in_their_own_order_or_sorted(column, levels):
    assert variable(column, groups=True).levels == levels


def test_several_terms_are_crossed_into_groups():
    data = {"y": np.arange(6), "a": list("ppqqqp"), "b": [1, 1, 2, 1, 2, 1]}
    (groups,) = build_model_frame("y ~ a + b", data, groups=True).blocks[1].variables
    assert (groups.levels, groups.values.tolist()) == (("p:1", "q:1", "q:2"), [0, 0, 2, 1, 2, 0])


def test_vectors_in_a_column_are_one_variable():
    rows = [[1.0, 2.0], None, [3.0, 5.0], [0.0, 1.0]]
    for data in (pd.DataFrame({"v": rows}), pl.DataFrame({"v": rows}), pa.table({"v": rows})):
        assert build_model_frame("~ v", data).blocks[0].variables[0].values.tolist() == [
            rows[0],
            *rows[2:],
        ]


def test_nothing_is_shared_with_the_callers_data():
    data = {"x": np.arange(4.0), "w": np.tri(4), "K": np.eye(4)}
    for block in build_model_frame("~ x + I(x) + w + gram(K)", data).blocks:
        assert not any(np.shares_memory(block.variables[0].values, own) for own in data.values())


MANY = np.random.default_rng(0).integers(1000, 9000, 150).repeat(2)[1:]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"{v / 100}".replace(".", ",") for v in MANY], "numbers as text"),
        (["<0.1", *(MANY / 100).astype(str)], "'<0.1'"),
        (["mg", *MANY.tolist()], "'mg'"),
        (["score", *"123" * 9], "'score'"),
        (["0,5", "1", "2"] * 9, "'0,5'"),
        (["<0.1", "0.2", "0.3"] * 9, "'<0.1'"),
        (["male", "female", "male."] * 3, "'male', 'male.'"),
        (MANY.astype(str), "numbers as text"),
        ([f"${v:,}" for v in MANY], "numbers as text"),
        ([f"{v} kg" for v in MANY], "numbers as text"),
        *(
            (pd.to_datetime(MANY * 100_003, unit="s").strftime(spelling), "dates or times as text")
            for spelling in ("%d.%m.%Y", "%m/%d/%y %I:%M %p", "%b %d, %Y", "%d-%b-%y", "%R")
        ),
        (["male", "female", "."] * 3, "missing value"),
        (["male", "female", "Male"] * 3, "'male', 'Male'"),
        (["YES", "NO", "NA"] * 3, "missing value"),
        (["M", "F", "NA"] * 3, "missing value"),
        ([f"id{i}" for i in range(9)], "every row"),
        ([1.0] * 5, "'v' is constant"),
        ([1.0, np.inf, 2.0], "infinite in 1 of 3"),
        ([1.0, None, 2.0], "at least 3 complete rows"),
        ([1j, 2j, 3j], "complex"),
        ([[1], [2, 3], [4]], "differ in length"),
    ],
)
def test_misleading_columns_are_refused(column, message):
    with pytest.raises(KstatError, match=message):
        design_of(column)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["<18", "18-65", ">65"],
        ["+", "-"],
        ["NA", "EU", "AS"],
        ["NA", "BR", "IN"],
        ["AA", "Aa", "aa"],
        ["None", "Some"],
        [*map(str, range(100)), "136A", "7"],
        [*map(str, range(98100, 98140)), "98101-2560", "98101"],
        [f"{i}b" for i in range(40)],
        [f"2.{i}.1" for i in range(40)],
        [f"{i:03d}" for i in range(100)],
        [f"S{i}" for i in range(100)],
        [str(i) for i in range(100)],
    ],
)
def test_honest_labels_stay_labels(labels):
    assert set(variable(labels * 3).levels) == set(labels)


def test_codes_stay_codes_when_another_column_has_gaps():
    data = {"y": [None, *range(89)], "id": [str(i) for i in range(30)] * 3}
    assert len(build_model_frame("y ~ id", data).blocks[1].variables[0].levels) == 30


def test_declared_categories_are_taken_at_their_word():
    genotypes = ["AA", "Aa", "aa"] * 2
    assert len(variable(genotypes, "y ~ C(v)").levels) == 3
    assert len(variable(pd.Categorical(genotypes)).levels) == 3


def test_padded_labels_merge_and_blank_ones_are_missing():
    design = design_of(["a", "a ", "b", "\u00a0b", " "])
    assert (design.blocks[1].variables[0].levels, design.n_dropped) == (("a", "b"), 1)
    assert "'a '" in design.notes[0]


def test_idle_variables_are_left_out_with_a_note():
    data = {"y": [1, 2, 3], "x": [3, 1, 2], "flat": [1, 1, 1], "id": list("abc")}
    design = build_model_frame("y ~ .", data)
    assert (design.blocks[1].name, len(design.notes)) == ("x", 2)
    assert [block.name for block in build_model_frame("~ .", data).blocks] == ["y", "x"]
    design = build_model_frame("y ~ . - id - flat", data | {"Unnamed: 4": [None] * 3})
    assert (design.n, design.blocks[1].name) == (3, "x")
    design = build_model_frame("y ~ x | flat", data)
    assert design.given is None
    assert "flat" in design.notes[0]


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (["a"] * 4, {"groups": True}, "two groups"),
        ([0.1, 0.2, 0.3], {"groups": True}, "group of its own"),
        ([1, 2, None, 3], {"na_action": "raise"}, "1 in v"),
        ([1, 2, 3], {"na_action": "drop"}, '"omit", "raise"'),
        ([1, 2, 3], {"cluster": "subject"}, "subject"),
        (list("aab"), {"time": "v"}, "numbers or dates"),
    ],
)
def test_options_are_checked(column, options, message):
    with pytest.raises(KstatError, match=message):
        design_of(column, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(3), "dict"),
        ({"y": [1, 2, 3], "x": [1, 2]}, "2 rows"),
        (pd.DataFrame(np.eye(3), columns=list("yxx")), "2 columns are named 'x'"),
        (pd.DataFrame({"y": [1], "x": [1]}).set_index("x"), "reset_index"),
        (pd.DataFrame({"y;x": ["1;2"]}), "separator"),
    ],
)
def test_unusable_data_is_refused(data, message):
    with pytest.raises(KstatError, match=message):
        build_model_frame("y ~ x", data)


def test_matrices_lose_rows_and_columns_together():
    points = np.array([0.0, 1.0, np.nan, 3.0, 7.0])
    distances = np.abs(points[:, None] - points)
    design = build_model_frame("y ~ dist(D)", {"y": [None, 1, 2, 3, 5], "D": distances})
    assert design.blocks[1].variables[0].values.tolist() == [[0, 2, 6], [2, 0, 4], [6, 4, 0]]
    with pytest.raises(KstatError, match="symmetric"):
        design_of(np.tri(4), "y ~ gram(v)")
    with pytest.raises(KstatError, match="diagonal"):
        design_of(np.eye(4), "y ~ dist(v)")


def test_a_nan_in_an_arrow_dictionary_is_missing():
    column = pa.DictionaryArray.from_arrays([0, 1, 2, 0, 2], [3.0, np.nan, 1.0])
    (variable,) = build_model_frame("y ~ v", {"y": np.arange(5), "v": column}).blocks[1].variables
    assert (variable.levels, variable.values.tolist()) == (("1", "3"), [1, 0, 1, 0])


def test_a_wide_frame_is_read_as_its_columns_are_singly():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("v")
    frame = frame.assign(v3=np.arange(12) % 5, v7=[*"ab"] * 6, v9=1.0)
    frame.loc[4, "v20"] = np.nan
    whole, singly = (build_model_frame("v0 ~ .", data) for data in (frame, dict(frame.items())))
    assert (whole.n, whole.notes) == (11, singly.notes)
    for a, b in zip(whole.blocks[1].variables, singly.blocks[1].variables, strict=True):
        assert (a.name, a.kind) == (b.name, b.kind)
        np.testing.assert_array_equal(a.values, b.values)
