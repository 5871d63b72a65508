"""What pandas.read_csv makes of an untidy file is refused or noted, and clean data is not."""

import io

import numpy as np
import pandas as pd
import pytest

from kstat import KstatError
from kstat.formula import build_design

STEPS = np.random.default_rng(1).integers(0, 330, 900)
TIMES = pd.Timestamp("2021-01-05 10:00") + pd.to_timedelta(STEPS * 100_003, "s")
TABLE = "g,y,x\n" + "".join(f"{'ab'[i % 2]},{i + 1.5},{i * i % 7}\n" for i in range(10))


def design_of(column):
    return build_design("y ~ v", {"y": np.arange(len(column)), "v": list(column)})


def read(text, formula="y ~ x", **options):
    return build_design(formula, pd.read_csv(io.StringIO(text), **options))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y%m%dT%H%M%S", "%d%b%Y:%T", "%a %b %d %T %Y", "%B %d, %Y at %I:%M %p", "%Y_%m_%d"),
        *(
            "%d/%b/%Y:%T +0000",
            "%F %H.%M",
            "%F %T Europe/Paris",
            "%FT%T[UTC]",
            "%Y. %m. %d.",
            "'%F",
        ),
        "%Y%m%d %H:%M",
    ],
)
def test_dates_in_other_spellings_are_no_categories(spelling):
    with pytest.raises(KstatError, match="dates or times as text"):
        design_of(TIMES.strftime(spelling))


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "{}.5 kr.",
            "{},50 zł",
            "{}.5 kg/m2",
            "{}.5°N",
            "{}.5**",
            "[{}.5]",
        ),
        *('="{}"', "₩{}", "{}円", "{} years old"),
    ],
)
def test_numbers_with_a_unit_are_no_categories(spelling):
    with pytest.raises(KstatError, match="numbers as text"):
        design_of([spelling.format(k) for k in STEPS])


@pytest.mark.parametrize(
    "spelling",
    [
        *("Site {0}", "#{0}", "E{1}.{2}", "{1}-{2}", "{1:02}-{2:02}", "01-701-{0:04}", "{0}_left"),
        *("{1}-ctrl-{2:02}", "Plot{1}:{2:02}", "chr{1}:{0}", "rs{0}", "{0}/A", "{0}C", "2021_{0}"),
        *(
            "{1}–{2}",
            "{1} to {2} years",
            "({1}.5, {2}.5]",
            "[{1},{2})",
            "{0} {3}town",
            "{3} 9:{2:02}",
        ),
    ],
)
def test_codes_and_ranges_stay_categories(spelling):
    labels = [spelling.format(k, k // 30 + 2, k % 30 + 1, "ABCDEFG"[k % 7] * 3) for k in STEPS]
    assert set(design_of(labels).blocks[1].variables[0].levels) == set(labels)


def test_the_message_names_a_remedy_that_works():
    text = TABLE.replace("x\n", "x\n,mm,\n", 1)
    with pytest.raises(KstatError, match=r"as\.numeric\(y\)"):
        read(text)
    assert read(text, "as.numeric(y) ~ x").blocks[0].variables[0].values.sum() == 60


@pytest.mark.parametrize("options", [{}, {"index_col": 0}])
@pytest.mark.parametrize("foot", ["Total,60,19\n", "Sum:,60.0,19\nMean,6,1.9\n,,\n"])
def test_a_labelled_total_is_refused(foot, options):
    with pytest.raises(KstatError, match=r"sum of the rows above.*skipfooter="):
        read(TABLE + foot, **options)


def test_an_unlabelled_total_is_noted_in_one_column_and_refused_in_two():
    assert "'y', a row at the foot" in read(TABLE + ",60,3\n").notes[0]
    with pytest.raises(KstatError, match="'y', 'x', a row at the foot"):
        read(TABLE + ",60,19\n")
    assert not read(TABLE + "Total,75,30\n").notes


def test_subtotals_are_refused():
    with pytest.raises(KstatError, match=r"'a Total'.*subtotals"):
        read(TABLE.replace("b,6.5", "a Total,10,6\nb,6.5"), "y ~ g")


@pytest.mark.parametrize(("code", "noted"), [(-999, True), (9999, True), (-998, False)])
def test_a_code_for_missing_gets_a_note(code, noted):
    design = read(TABLE.replace("4.5", str(code)))
    assert [f"na_values=[{code}]" in note for note in design.notes] == [True] * noted
    assert not design_of(range(1000)).notes


def test_columns_that_pandas_shifted_get_a_note():
    header, rows = TABLE.split("\n", 1)
    text = header + "\n" + rows.replace("\n", ",\n")
    assert "index_col=False" in read(text, "g ~ y").notes[0]
    frame = pd.read_csv(io.StringIO(TABLE)).assign(remarks=np.nan)
    assert not build_design("y ~ x", frame[frame.g == "a"]).notes


def test_row_numbers_that_were_saved_twice_stay_out_of_the_dot():
    text = TABLE
    for _ in range(2):
        text = pd.read_csv(io.StringIO(text)).to_csv()
    assert read(text, "y ~ .").blocks[1].name == "g + x"


def test_a_random_effect_is_pointed_to_cluster():
    with pytest.raises(KstatError, match="cluster="):
        read(TABLE, "y ~ x + (1 | g)")
