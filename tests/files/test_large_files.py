"""A large file is read by other means than a small one, and must give the same."""

import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2

from kstat import KstatError
from kstat.cli import main
from kstat.files import FileOptions, read_data
from kstat.files.bulk import Bulk
from kstat.files.lines import TextLines

pytest.importorskip("pyarrow")

ODD_LINES = [
    *("", ";;", " ; ;", ";;c", "y;g;w", '"y";"g";"w"', "\ufeffy;g;w", "# a remark", "#3;a;b"),
    *("1;a", "1;a;b;;", "1;a;b;c", "Total;;", " 2 ; b ;c", ";a;b", "NA;NA;", "-;a;b", "1-2;a;b"),
    *('3;"a;b";c', '3;"a ""b""";c', '3; "a";c', '3;"a\nb";c', '3;a"b;c', '3;"a;c', "1e3;é;\0"),
]


def outcome(path, formula, options, least_lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kstat.files.bulk.LEAST_LINES", least_lines)
        try:
            return read_data(str(path), formula, options).to_csv()
        except KstatError as error:
            return str(error)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.dictionaries(st.sampled_from([199, 200, 201, 230, 231, 499]), st.sampled_from(ODD_LINES)),
    st.sampled_from(["y ~ g", "~ g", "~ ."]),
    st.sampled_from([(), (231, 260)]),
)
def test_rows_in_bulk_are_read_as_single_rows_are(tmp_path_factory, odd, formula, ignored):
    path = tmp_path_factory.getbasetemp() / "long.csv"
    lines = ["y;g;w", *(odd.get(i, f"{i / 4};{'ab'[i % 2]};c") for i in range(1, 500))]
    path.write_text("\n".join(lines), encoding="utf-8")
    options = FileOptions(sep=";", ignore_lines=ignored)
    assert outcome(path, formula, options, 0) == outcome(path, formula, options, 10**9)


def test_a_long_quoted_file_keeps_its_values_and_line_numbers(tmp_path):
    path, y = tmp_path / "long.csv", np.arange(12_000) / 8
    frame = pd.DataFrame({"y": np.where(y % 7, y, np.nan), "g": ['a, "b"', "c"] * 6000})
    frame.to_csv(path, index=False)
    assert Bulk.of(TextLines.read(str(path), None), ",")
    found = read_data(str(path), "y ~ g", FileOptions())
    pd.testing.assert_frame_equal(found, frame, check_dtype=False)
    path.write_text(path.read_text().replace("\n625.0,", "\n6.2.5,"))
    with pytest.raises(KstatError, match=r"Line 5002: '6\.2\.5'"):
        read_data(str(path), "y ~ g", FileOptions())


@pytest.mark.parametrize("number", [float, Decimal])
def test_parquet_beyond_memory_goes_to_dask(tmp_path, monkeypatch, capsys, number):
    pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": rng.normal(size=6000), "dose": rng.choice([0.5, 2.5, 10], 6000)})
    rows["y"] = (
        (rows.y + rows.dose / 50).mask(rows.index < 100, -999).map("{:.6f}".format).map(number)
    )
    rows.to_parquet(tmp_path, partition_cols=["dose"], row_group_size=500)

    def result(*words):
        assert main(["y ~ dose", str(tmp_path), "--json", "--na=-999", "--test", *words]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err

    fixed = "hsic_test", "--option", "bandwidth=1"
    expected, _ = result(*fixed)
    monkeypatch.setattr("kstat.files.arrow.ALWAYS_FITS", 0)
    monkeypatch.setattr("kstat.files.arrow.usable_memory", lambda: 1000)
    monkeypatch.setattr("kstat.files.arrow.PARTITION_VALUES", 3000)
    monkeypatch.setattr("kstat.formula.partitioned.FITTING_VALUES", 0)
    monkeypatch.setattr("kstat.formula.partitioned.SAMPLE_ROWS", 2000)
    found, told = result(*fixed)
    assert "too large for memory" in told
    assert "4 Dask partitions" in found["method"]
    assert found["n"] == expected["n"] == 5900
    assert found["statistic"] == pytest.approx(expected["statistic"], rel=1e-3)
    assert not result("cor_test")[1]


CAPPED = """
import resource, sys
import dask.dataframe, psutil, pyarrow.dataset
from kstat.cli import main

room = psutil.Process().memory_info().data + 10**9
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_real_limit_on_memory_hands_parquet_to_dask(tmp_path):
    pytest.importorskip("dask.dataframe")
    path, (y, x) = tmp_path / "rows.parquet", np.random.default_rng(0).random((2, 6_000_000)) < 0.5
    pd.DataFrame({"y": y, "x": x}).to_parquet(path, row_group_size=500_000)
    options = ["--test", "mmd_test", "--option", "n_jobs=1", "--json"]
    command = [sys.executable, "-c", CAPPED, "y ~ x", path, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "too large for memory" in done.stderr
    chi_square = len(y) * np.corrcoef(y, x)[0, 1] ** 2
    assert json.loads(done.stdout)["pvalue"] == pytest.approx(chi2.sf(chi_square, 1), abs=0.01)
