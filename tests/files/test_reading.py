"""Files as people save them give the clean file's columns, or say what stands in the way."""

import io
import os
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kstat import KstatError
from kstat.files import FileOptions, read_data

CLEAN = "y,g\n1.5,a\n1200,b\n-3,a\n,b\n0.25,b\n"


@pytest.fixture
def read(tmp_path):
    def read(text, formula="y ~ g", **layout):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_data(str(path), formula, FileOptions(**layout))

    return read


def assert_clean(frame):
    np.testing.assert_array_equal(frame["y"], [1.5, 1200, -3, np.nan, 0.25])
    assert frame["g"].tolist() == list("ababb")


@pytest.mark.parametrize("formula", ["y ~ g", "~ ."])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("-3", "y,g\n-3"),
        "Trial 7; final\nExported today,\n\n" + CLEAN,
        "sep=;\ny;g\n1,5;a\n1.200;b\n-3;a\n#N/A;b\n0,25;b",
        'y,g\n"1,5",a\n1 200,b\n−3,a\nn/a,b\n",25",b',
        'y,g\n$1.50,a\n"$1,200",b\n($3),a\n-,b\n$0.25,b',
        ",y,g\n0,1.5,a\n1,1.2E3,b\n2,-3,a\n3,NA,b\n4,.25,b",
    ],
)
def test_text_files(read, text, formula):
    frame = read(text, formula)
    assert list(frame) == ["y", "g"]
    assert_clean(frame)


def test_rs_write_table(read):
    assert_clean(read('"y" "g"\n"1" 1.5 "a"\n"2" 1200 "b"\n"3" -3 "a"\n"4" NA "b"\n"5" 0.25 "b"'))


@pytest.mark.parametrize(
    ("text", "message", "layout"),
    [
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("g\n", "g\nmm,\n"), "Line 2: 'mm' in 'y'", {"ignore_lines": [2]}),
        (CLEAN + "1198.75,Total\n", None, {"ignore_lines": [7]}),
        (CLEAN.replace("\n,", "\nlost,"), "--na 'lost'", {"na": ["lost"]}),
        (CLEAN.replace("\n,", "\n-999.0,"), None, {"na": ["-999"]}),
        (CLEAN + "2,5,a\n", "Line 7 has 3 cells", {"ignore_lines": [7]}),
        (CLEAN.replace(",", ":"), "no column 'y'", {"sep": ":"}),
    ],
)
def test_an_option_settles_it(read, text, message, layout):
    if message:
        with pytest.raises(KstatError, match=message):
            read(text)
    assert_clean(read(text, **layout))


def test_decimals_or_thousands(read):
    text = "y;g\n1.234;a\n950;b\n"
    with pytest.raises(KstatError, match=r"Line 2: '1\.234'.*--decimal"):
        read(text)
    assert read(text, decimal=",")["y"].tolist() == [1234, 950]
    assert read(text, decimal=".")["y"].tolist() == [1.234, 950]
    assert read("y;x\n1.234;0,5\n950;1\n", "y ~ x")["y"].tolist() == [1234, 950]
    assert read("y;g\n1,234;a\n9,500;b\n")["y"].tolist() == [1.234, 9.5]
    with pytest.raises(KstatError, match="--decimal"):
        read("y\tg\n1.200\ta\n950\tb\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("y,g\n", "no rows"),
        ("1.5,2\n2.5,3\n", "Add a header"),
        ("y,g,y\n1,a,2\n", "Two columns"),
        ("g,y\na,1\nb,2\nTotal,3\n", "--ignore-lines 4"),
        ('y,g\n1,"a\n2,b\n', "Line 2.*quotation"),
        ('y,g,note\n1,a,"\n2,b,ok\n3,a,"\n', "Line 2.*quotation"),
        ("y;g\n1,5;a\n2.5;b\n", "one mark"),
        ("y,g\n50%,a\n0.4,b\n", "one unit"),
        ("y,g\n01/02/2024,a\n03/04/2024,b\n", "--date-order"),
        ("y,g\n13/02/2024,a\n02/14/2024,b\n", "--date-order"),
        ("y,g\n2024-02-30,a\n2024-02-01,b\n", "Line 2.*not a date"),
        ("y,g\n10:30,a\n99999999999999999999 days,b\n", "out of range"),
        ("y,g\n01/13/55,a\n01/14/80,b\n", "century"),
        ("y,g\n2024-01-01 10:00Z,a\n2024-01-01 11:00,b\n", "time zone"),
    ],
)
def test_doubtful_files_are_refused(read, text, message):
    with pytest.raises(KstatError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        *((spelling, None) for spelling in ("%F", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y")),
        *((spelling, None) for spelling in ("%b %d, %Y", "%d-%b-%y", "%m/%d/%Y %I:%M %p")),
        ("%y-%m-%d", "ymd"),
        ("%d/%m/%y", "dmy"),
    ],
)
def test_dates(read, spelling, order):
    days = pd.to_datetime(["2024-02-01", "2024-01-13", "2023-12-02"], utc=True)
    text = "y;g\n" + "".join(f"{day};a\n" for day in days.strftime(spelling))
    assert read(text, date_order=order)["y"].tolist() == days.tolist()


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ C(g)"])
@pytest.mark.parametrize("other", ["1.3.11", "1.2.9", "10.11.12", "2.0.10", "2.1"])
def test_dotted_codes_are_no_dates(read, other, formula):
    codes = ["1.2.10", other, "1.2.11", "1.2.10"]
    assert read("y,g\n" + "".join(f"1,{code}\n" for code in codes), formula)["g"].tolist() == codes


@pytest.mark.parametrize(
    ("day", "order"), [("1.2.10", "dmy"), ("01.02.10", None), ("1.02.10", None), ("1.2.2010", None)]
)
def test_a_zero_a_full_year_or_an_order_makes_a_dotted_date(read, day, order):
    assert read(f"y,g\n{day},a\n", date_order=order)["y"][0] == pd.Timestamp("2010-02-01", tz="UTC")


def test_text_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("kstat.files.lines.MAX_CHARACTERS", len(CLEAN) - 8)
    with pytest.raises(KstatError, match="Save it as Parquet"):
        read(CLEAN)


def test_other_types(read):
    text = "id,ok,lap,kids,region\n" + (
        "9007199254740993,TRUE,1:30:00,1,NA\n9007199254740992,false,25:00:00,2,EU\n"
        "9007199254740991,,0:00:05,3+,AS\n9007199254740990,True,0:00:06,3+,?\n1,True,,1,NA\n"
    )
    frame = read(text, "~ .")
    assert frame["id"][0] - frame["id"][1] == 1
    assert frame["ok"].tolist() == [True, False, pd.NA, True, True]
    assert frame["lap"][:3].dt.total_seconds().tolist() == [5400, 90_000, 5]
    assert frame["kids"].tolist() == ["1", "2", "3+", "3+", "1"]
    assert frame["region"].tolist() == ["NA", "EU", "AS", pd.NA, "NA"]


def test_a_fault_in_an_unused_column_does_not_matter(read):
    assert read("y,g,day\n1,a,01/02/2024\n2,b,03/04/2024\n")["y"].tolist() == [1, 2]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls", "a.csv.gz", "a.sav", "a.rds"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(KstatError, match=name):
        read_data(str(tmp_path / name), "y ~ g", FileOptions())


@pytest.mark.parametrize("formula", ["y ~ g", "g ~ y"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("-3", "\ufeffy,g\n-3"),
        CLEAN.replace("-3", '\ufeff"y","g"\n-3'),
        CLEAN.replace("-3", "y , g\n-3"),
        CLEAN.replace("-3", "# checked, twice, by hand\n-3"),
        CLEAN.replace("\n,", "\n#NAME?,").replace("1200", "+1200."),
        "# " + CLEAN,
        "# y by g\n# y g\n1.5 a\n1200 b\n# later\n-3 a\nnan b\n0.25 b\n",
        "# y by g\ny g\n1.5 a\n1200 b\n-3 a\nNA b\n0.25 b\n",
    ],
)
def test_comments_and_repeated_headers(read, text, formula):
    assert_clean(read(text, formula))


def test_numpys_header_names_the_right_columns(read, tmp_path):
    np.savetxt(tmp_path / "saved.txt", [[1, 2, 3], [4, 5, 6]], header="a b c")
    for formula in ("a ~ b", "~ ."):
        frame = read((tmp_path / "saved.txt").read_text(), formula)
        assert frame[["a", "b"]].to_numpy().tolist() == [[1, 2], [4, 5]]
    assert list(read("#,y\n1,5\n2,7\n", "~ .")) == ["#", "y"]


def test_a_gap_between_spaces_is_refused(read):
    with pytest.raises(KstatError, match=r"Line 3 has 2 cells.*write NA"):
        read("y g x\n1 2 3\n4   6\n7 8 9\n")


@pytest.mark.parametrize("separator", " \t")
def test_row_names(read, separator):
    rows = (f'"car {i}",{row}' for i, row in enumerate(CLEAN.replace("\n,", "\nNA,").split()[1:]))
    text = "\n".join(["y,g", *rows]).replace(",", separator)
    with pytest.raises(KstatError, match="--row-names"):
        read(text)
    assert_clean(read(text, row_names=True))
    with pytest.raises(KstatError, match="--row-names has no meaning"):
        read(CLEAN, row_names=True)


@pytest.mark.parametrize(
    ("foot", "lines"),
    [
        ("Total (n = 4),10", "6"),
        ("Mean,2.5\nSD,1.3\nMin,1\nMax,4\nN,4", "6,7,8,9,10"),
        ("a Total,3\nb Total,7\nGrand Total,10", "6,7,8"),
    ],
)
def test_every_summary_line_is_named(read, foot, lines):
    text = "g,y\na,1\na,2\nb,3\nb,4\n" + foot
    with pytest.raises(KstatError, match=rf"--ignore-lines {lines}\.$"):
        read(text)
    assert read(text, ignore_lines=[*map(int, lines.split(","))])["y"].tolist() == [1, 2, 3, 4]


def test_a_name_at_the_foot_is_no_statistic(read):
    assert read("g,y\nAnn,1\nBo,2\nMin,3\nMax,4\n")["y"].tolist() == [1, 2, 3, 4]


def test_codes_among_numbers_are_labels_if_the_formula_says_so(read, tmp_path):
    text, stations = "y,g\n1,117\n2,1083\n3,c168\n4,117\n", ["117", "1083", "c168", "117"]
    with pytest.raises(KstatError, match=r"'c168'.*C\(g\)"):
        read(text)
    assert read(text, "y ~ C(g)")["g"].tolist() == stations
    clustered = read_data(str(tmp_path / "data.csv"), "~ y", FileOptions(), cluster="g")
    assert clustered["g"].tolist() == stations
    assert read("y,g\n1,7\n2,7A\n3,8\n4,9\n5,9B\n")["g"].tolist() == ["7", "7A", "8", "9", "9B"]
    assert read("y,g\n1,10\n2,9.0\n3,9\n", "y ~ C(g)")["g"].tolist() == [10, 9, 9]


def test_race_times_are_not_taken_for_hours(read):
    with pytest.raises(KstatError, match="'47:03' in 'y' may be minutes or hours"):
        read("y,g\n47:03,a\n1:02:03,b\n")
    assert read("y,g\n10:30,a\n10:30:15,b\n")["y"].diff()[1].total_seconds() == 15


def test_a_long_file_keeps_every_digit_and_its_line_numbers(read):
    y = np.random.default_rng(0).normal(size=50_500) * 1e-7
    text = "y,g\n" + "".join(f"{value!r},a\n" for value in y.tolist())
    assert read(text + ",\n" * 60_000)["y"].tolist() == y.tolist()
    with pytest.raises(KstatError, match="Line 50504: 'lost'"):
        read(text + '1,"two\nlines"\nlost,b\n')


@pytest.mark.parametrize("separator", ",\t|")
@pytest.mark.parametrize("line", [0, 5, 11])
@pytest.mark.parametrize(
    "cell",
    ['"1,3"', "#12", "# 12", "Average", "13/01/2024", '"Heroes" (live)', '12" mix', "x" * 140_000],
    ids=lambda cell: cell[:15],
)
def test_an_unused_cell_changes_nothing(read, cell, line, separator):
    y = [f"{1 + i / 7:.3f}" for i in range(12)]
    rows = [[cell if i == line else "1", y[i], "ab"[i % 2]] for i in range(12)]
    frame = read("\n".join(map(separator.join, [["note", "y", "g"], *rows])))
    assert frame[["y", "g"]].to_dict("list") == {"y": [*map(float, y)], "g": list("ab" * 6)}


def test_stray_quotation_marks_between_tabs_swallow_no_rows(read):
    text = 'y\tg\tsong\n1\ta\t"Heroes\n2\tb\tLow\n3\ta\t12"\n4\t"b"\t"Open\n5\ta\tEnd\n'
    assert read(text)[["y", "g"]].to_dict("list") == {"y": [1, 2, 3, 4, 5], "g": list("ababa")}
    assert read('y\tg\tnote\n1\ta\t"two\nlines"\n2\tb\t\n')["y"].tolist() == [1, 2]


LABELS = "".join(f"{i},{'ab'[i % 2]},{'uv'[i // 6]}\n" for i in range(12))


@pytest.mark.parametrize("formula", ["g ~ h", "y ~ C(g)", "~ ."])
@pytest.mark.parametrize("line", ["#types,factor,factor", "#by hand", "# by hand, twice, in May"])
def test_a_comment_below_the_header_is_skipped(read, line, formula):
    pd.testing.assert_frame_equal(
        read(f"y,g,h\n{line}\n{LABELS}", formula), read(f"y,g,h\n{LABELS}", formula)
    )


@pytest.mark.parametrize("formula", ["g ~ h", "C(y) ~ g"])
@pytest.mark.parametrize(
    ("heading", "lines"), [("<int>,<chr>,<chr>", [2]), ("Dose?,Arm?,Site?\nmg,text,text", [2, 3])]
)
def test_types_or_units_among_labels_are_refused(read, heading, lines, formula):
    text = f"y,g,h\n{heading}\n{LABELS}"
    with pytest.raises(KstatError, match=f"--ignore-lines {','.join(map(str, lines))}"):
        read(text, formula)
    assert len(read(text, formula, ignore_lines=lines)) == 12
    assert len(read(text, formula, keep_lines=lines)) == 12 + len(lines)


def test_a_note_may_hold_commas_and_line_breaks(read):
    assert read('y,g,note\n1,a,"Seen\nAnn, Bo, 3"\n2,b,\n')["y"].tolist() == [1, 2]


def test_a_rare_label_may_come_first(read):
    assert len(read(f"y,g,h\n7,c,u\n{LABELS}", "g ~ h")) == 13


@pytest.mark.parametrize("foot", ["Total,66,132", "Mean,5.5,11", "Total,66,"])
def test_totals_named_in_an_unused_column_are_refused(read, foot):
    text = "id,y,x\n" + "".join(f"s{i},{i},{2 * i}\n" for i in range(12)) + foot
    with pytest.raises(KstatError, match="--ignore-lines 14"):
        read(text, "y ~ x")
    assert len(read(text, "y ~ x", keep_lines=[14])) == 13


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_compressed_text(tmp_path, suffix):
    pd.read_csv(io.StringIO(CLEAN)).to_csv(path := tmp_path / f"data.csv.{suffix}")
    assert_clean(read_data(str(path), "y ~ g", FileOptions()))


def test_standard_input(tmp_path, monkeypatch):
    (tmp_path / "piped").write_text(CLEAN)
    descriptor = os.open(tmp_path / "piped", os.O_RDONLY)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(fileno=lambda: descriptor))
    assert_clean(read_data("-", "y ~ g", FileOptions()))


def test_na_among_genotypes_is_missing(read):
    frame = read("y,g\n1,CC\n2,CT\n3,NA\n4,TT\n")
    assert frame["g"].tolist() == ["CC", "CT", pd.NA, "TT"]
