"""A workbook's cells keep the types that they were saved with."""

import datetime as dt

import openpyxl
import pandas as pd
import pytest

from kstat import KstatError
from kstat.files import FileOptions, read_data


@pytest.fixture
def book():
    return openpyxl.Workbook()


@pytest.fixture
def read(book, tmp_path):
    def read(formula="y ~ g", **options):
        book.save(tmp_path / "data.xlsx")
        return read_data(str(tmp_path / "data.xlsx"), formula, FileOptions(**options))

    return read


def fill(sheet, y, shown="General"):
    sheet.append(["y", "g"])
    for i, value in enumerate(y):
        sheet.append([value, "ab"[i % 2]])
        if shown != "General":
            sheet.cell(i + 2, 1).number_format = shown


def filled(column):
    return [None if pd.isna(value) else value for value in column]


def test_the_sheet_and_its_header_are_found(book, read):
    book.active.append(["Read me"])
    sheet = book.create_sheet("First")
    for row in [["Trial"], [], ["y", "g "], [1.5, "a"], ["1200", "b"], [-3, "a"]]:
        sheet.append(row)
    expected = {"y": [1.5, 1200, -3], "g": list("aba")}
    copy = book.copy_worksheet(sheet)
    copy["A4"] = 0
    with pytest.raises(KstatError, match="--sheet"):
        read()
    assert read(sheet="First").to_dict("list") == expected
    for copy.sheet_state in ("hidden", "veryHidden"):
        assert read("y ~ .").to_dict("list") == expected


DAY = dt.datetime(2024, 2, 1, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("cells", "shown", "values"),
    [
        ([1.234, "2,5", "3,25", 950], "General", [1.234, 2.5, 3.25, 950]),
        ([1e-7, "#DIV/0!", "n/a", "None"], "General", [1e-7, None, None, None]),
        (["a", "#REF!", "b"], "General", ["a", None, "b"]),
        ([0.125, 1, None], "0%", [0.125, 1, None]),
        ([True, "FALSE", "#N/A", False], "General", [True, False, None, False]),
        ([DAY.date(), "2024-02-01", "-"], "d-mmm", [DAY, DAY, None]),
        (["007", "7", "12"], "@", ["007", "7", "12"]),
        (["1.1", "1.10"] * 2, "@", ["1.1", "1.10"] * 2),
        (["1", "2", "3"] * 2, "@", ["1", "2", "3"] * 2),
        (["1.5", "2.25", "17"], "@", [1.5, 2.25, 17]),
    ],
)
def test_cells(book, read, cells, shown, values):
    fill(book.active, cells, shown)
    assert filled(read()["y"]) == values


def test_a_decimal_mark_applies_to_text_alone(book, read):
    fill(book.active, [1.234, "1.234"])
    assert read(decimal=",")["y"].tolist() == [1.234, 1234]


@pytest.mark.parametrize("epoch", [dt.datetime(1899, 12, 30), dt.datetime(1904, 1, 1)])
@pytest.mark.parametrize("shown", ["h:mm", "[h]:mm:ss", "mm:ss.0", "d h:mm"])
def test_durations_run_past_a_day(book, read, shown, epoch):
    book.epoch, hours = epoch, [0, 14, 23.5, 24, 33, 2000]
    fill(book.active, [value / 24 for value in hours], shown)
    assert (read()["y"] / pd.Timedelta(hours=1)).tolist() == hours


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([0.12, 0.5, "15%"], "Line 4.*one unit"),
        ([1.25, 2.5, dt.date(2024, 5, 1), 3], "Line 4.*not a number"),
        ([1.25, 2.5, True, 3], "Line 4.*not a number"),
        ([1, "=A2*2", 3], r"Line 3: '=A2\*2'.*no stored value"),
    ],
)
def test_a_cell_of_another_type_is_named(book, read, cells, message):
    fill(book.active, cells)
    with pytest.raises(KstatError, match=message):
        read()


def test_a_merged_cell_holds_for_each_of_its_rows(book, read):
    sheet = book.active
    for row in [["Trial"], ["g", "y", "z"], ["a", 1, "=B3"], [None, 2], ["b", 3], [], [None, 5]]:
        sheet.append(row)
    for cells in ("A1:C1", "A3:A4", "A5:A6", "B5:B6"):
        sheet.merge_cells(cells)
    frame = read()
    assert filled(frame["g"]) == ["a", "a", "b", "b", None]
    assert frame["y"].tolist() == [1, 2, 3, 3, 5]
