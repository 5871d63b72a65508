"""A Dask DataFrame gives the answer of the same rows in memory."""

import os
import pickle
import signal
import threading
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import kstat
from kstat import KstatError
from kstat.formula.partitioned import scan_partitions
from kstat.hsic.rounding import CellCounts, stratum_shifts
from kstat.hsic.scanning import scan_plan
from kstat.inference.options import Options
from kstat.kernels.cells import CellTree
from kstat.kernels.points import Points
from kstat.regression.covariates import Covariates
from kstat.regression.partitioned import Moments, PortableFunctions
from kstat.regression.residualiser import regress
from kstat.regression.selection import TrainingData
from kstat.runtime.partitions import Partitions

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

N = 24_000


@pytest.fixture(autouse=True)
def too_large_for_memory(monkeypatch):
    monkeypatch.setattr("kstat.formula.partitioned.FITTING_VALUES", 1000)
    monkeypatch.setattr("kstat.formula.partitioned.SAMPLE_ROWS", 4000)
    monkeypatch.setattr("kstat.hsic.rounding.TABLE_ROWS", 1024)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, w, e = rng.normal(size=(3, N))
    rows = pd.DataFrame({"x": x, "w": w.round(1), "y": 1e6 + e + 0.01 * x**2, "flat": 1})
    rows["g"] = rng.choice(["a", "b", "c"], N, p=[0.2, 0.3, 0.5])
    rows["arm"] = (rng.random(N) < 0.3).astype(int)
    rows["size"] = pd.cut(rng.random(N), [0, 0.1, 0.6, 1], labels=["s", "m", "l"])
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=N), "D")
    rows["weight"], rows["cases"] = rng.lognormal(0, 0.7, N), rng.integers(4, size=N)
    rows["e"], rows["f"] = rng.normal(size=(2, N))
    rows.loc[::50, "y"] = np.nan
    return rows


def awkwardly_split(frame):
    """Sorted, so that most partitions lack most levels, and with empty and one-row partitions."""
    rows = frame.sort_values(["g", "x"], ignore_index=True)
    cuts = [0, 0, 1, 3000, 3000, 4000, 9000, 12_000, 15_000, 20_000, len(rows)]
    pieces = [dask.delayed(rows[a:b]) for a, b in pairwise(cuts)]
    return dd.from_delayed(pieces, meta=rows[:0])


def assert_same(found, expected, rel=1e-6):
    assert (found.n, found.n_dropped) == (expected.n, expected.n_dropped)
    assert found.statistic == pytest.approx(expected.statistic, rel=rel)
    assert found.pvalue == pytest.approx(expected.pvalue, rel=10 * rel)


def assert_as_strong(found, expected):
    """Both p-values are tiny, and alike on the scale of a normal deviate."""
    assert (found.n, found.n_dropped) == (expected.n, expected.n_dropped)
    assert expected.pvalue < 1e-6
    assert stats.norm.isf(found.pvalue) == pytest.approx(stats.norm.isf(expected.pvalue), rel=0.15)


@pytest.mark.parametrize(
    ("test", "formula", "options", "rel"),
    [
        (kstat.hsic_test, "y ~ x + flat", {"bandwidth": 1.5}, 1e-4),
        (kstat.hsic_test, "y + size ~ day + g", {"rank": 40, "null": "gamma"}, 0.1),
        (kstat.hsic_test, "abs(w) ~ g + C(arm)", {"bandwidth": 0.5}, 1e-4),
        (kstat.hsic_test, "C(w) ~ g + C(arm)", {"kernel": "delta"}, 1e-6),
        (kstat.hsnic_test, "y ~ w", {"bandwidth": 2.0}, 0.01),
        (kstat.dcov_test, "y ~ x + w", {"rank": 40}, 0.1),
        (kstat.mmd_test, "y ~ arm", {"estimator": "unbiased", "bandwidth": 1.0}, 1e-4),
        (kstat.energy_test, "y + x ~ g + arm", {"rank": 40}, 0.1),
    ],
)
def test_fixed_kernels_give_the_in_memory_answer(frame, test, formula, options, rel):
    """It is the same but for the bandwidths and landmarks that the sample gives."""
    options = {"null": "spectral", **options}
    found = test(formula, awkwardly_split(frame), **options)
    assert_same(found, test(formula, frame, **options), rel)
    assert "10 Dask partitions" in found.method


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(e + 0.2 * sin(6 * x)) ~ x", {}),
        ("I(e + 0.06 * (g == 'a') * e) ~ g", {}),
        ("I(e + 0.05 * x) ~ x", {"counts": "cases"}),
        ("I(e + sin(3 * x)) ~ I(f + sin(3 * x) + 0.05 * e) | x", {}),
        ("I(e + sin(3 * x)) ~ I(f + x + 0.05 * e * e) | x + g", {}),
        ("I(e + sin(3 * x) > 0) ~ I(f + sin(3 * x) + 0.1 * e > 0) | x", {}),
        ("I(e + x * w) ~ I(f + x * w + 0.06 * e) | x + w", {"weights": "weight"}),
    ],
)
def test_the_default_finds_what_it_finds_in_memory(frame, formula, options):
    found = kstat.kernel_test(formula, awkwardly_split(frame), rng=1, **options)
    expected = kstat.kernel_test(formula, frame, rng=1, **options)
    assert_as_strong(found, expected)
    assert found.n_effective == pytest.approx(expected.n_effective)


def test_the_sample_shows_what_is_finer_than_the_cells(frame):
    found = kstat.kernel_test("I(sin(900 * x) + e / 3) ~ x", awkwardly_split(frame), rng=1)
    assert found.pvalue < 1e-20
    assert found.n == N


@pytest.mark.parametrize(("bar", "options"), [("", {}), (" | g", {"n_resamples": 999})])
def test_a_product_of_two_among_many_columns_is_found_and_named(frame, bar, options):
    columns = np.random.default_rng(1).normal(size=(N, 14))
    rows = pd.DataFrame(columns).add_prefix("x").assign(g=frame.g)
    formula = f"y ~ {' + '.join(rows.columns[:-1])}{bar}"
    rows["y"] = frame.e + 0.06 * rows.x3 * rows.x11
    found = kstat.kernel_test(formula, dd.from_pandas(rows, npartitions=3), rng=1, **options)
    assert found.pvalue < (0.005 if bar else 1e-8)
    assert (found.n, found.data_name.count("+")) == (N, 13)
    assert found.parameters["columns"] == "x3 and x11"
    assert "the relation between x3 and x11" in found.report().html


@pytest.fixture(scope="module")
def many(frame):
    rows = pd.DataFrame(np.random.default_rng(2).normal(size=(N, 10))).add_prefix("x")
    return rows.assign(g=frame.g, x=frame.x, weight=frame.weight), " + ".join(rows.columns)


def scanned(formula, data):
    """The p-value of the scan alone."""
    model = scan_partitions(formula, data, False, 1, na_action="omit")
    look = scan_plan(model, stratum_shifts(model), Options(), 1).prepare()
    return look.rough if look else 1


def test_the_scan_of_all_rows_has_the_exact_variance_within_strata(frame, many):
    """Only the smallest stratum varies much, so the pooled variance would be far too small."""
    (rows, right), size = many, np.where(frame.g == "a", 30, 1)
    rows = rows.assign(y=size * (frame.e + 0.1 * rows.x4), x4=size * rows.x4)
    found = scanned(f"y ~ {right} | g", awkwardly_split(rows))
    scores = rows[["y", "x4"]].rank().apply(lambda ranks: stats.norm.ppf(ranks / (N + 1)))
    y, x = (scores - scores.groupby(rows.g).transform("mean")).T.to_numpy()
    shuffles = np.random.default_rng(0)
    draws = pd.Series(y).groupby(rows.g)
    spread = np.std([x @ draws.transform(shuffles.permutation) for _ in range(400)])
    # That pair has about a fortieth of the scan's weight.
    z = stats.norm.isf(found / 40 / 2)
    assert z == pytest.approx(x @ y / spread, rel=0.1)
    result = kstat.kernel_test(f"y ~ {right} | g", awkwardly_split(rows), rng=1)
    assert result.parameters["columns"] == "x4"


def test_small_strata_do_not_tie_the_sides_by_their_sampled_rows(many):
    rows, at = many[0].iloc[:, :4], np.arange(N)
    rows = dd.from_pandas(rows.assign(s=np.where(at < 6000, at // 4, -1)), 3)
    assert scanned("x0 ~ x1 + x2 + x3 | C(s)", rows) > 0.01


def test_weights_allow_many_small_strata_beside_a_large_one(frame):
    rows = dd.from_pandas(frame.assign(s=np.minimum(np.arange(N) // 2, 300)), 3)
    test = partial(kstat.hsic_test, data=rows, weights="weight", n_resamples=199, rng=1)
    assert test("e ~ f | C(s)").pvalue > 0.05
    assert test("e ~ I(f + e / 10) | C(s)").pvalue == 0.005


def test_a_stratums_centre_ignores_the_order_of_its_rows_and_a_stray_value(frame):
    rows = frame.assign(
        s=np.minimum(np.arange(N) // 3, 50), e=frame.e.mask(frame.index == 999, 1e9)
    )
    rows["f"] = rows.groupby("s").e.transform(lambda own: own.to_numpy()[::-1])
    model = scan_partitions("e ~ f | C(s)", dd.from_pandas(rows, 3), False, 1, na_action="omit")
    shifts = stratum_shifts(model)
    np.testing.assert_allclose(shifts["e"], shifts["f"], atol=0.3)
    assert abs(shifts["e"][-1]) < 0.05


def test_permutations_that_are_asked_for_are_not_replaced_by_a_law(frame, many):
    rows, right = many
    rows = dd.from_pandas(rows.assign(y=frame.e + 0.06 * rows.x3 * rows.x7), 3)
    found = kstat.kernel_test(f"y ~ {right}", rows, null="permutation", n_resamples=99, rng=1)
    assert found.null.kind == "permutation"


def test_a_factor_of_many_levels_is_found_beside_another_column(frame):
    shop, means = np.arange(N) % 200, np.random.default_rng(0).normal(0, 0.1, 200)
    rows = dd.from_pandas(frame.assign(shop=shop, y=frame.e + means[shop]), 3)
    found = kstat.kernel_test("y ~ C(shop) + x", rows, n_resamples=199, rng=1)
    anova = stats.f_oneway(*(frame.e.to_numpy().reshape(-1, 200) + means).T).pvalue
    assert anova < found.pvalue < 1e4 * anova < 1e-12
    assert (found.n, found.data_name) == (N, "y and C(shop) + x")


def test_a_little_of_many_columns_is_found_under_weights(frame, many):
    rows, right = many
    rows = rows.assign(y=frame.e + 0.017 * rows.eval(right))
    found = kstat.kernel_test(f"y ~ {right}", awkwardly_split(rows), weights="weight", rng=1)
    assert found.pvalue < 0.001
    assert "10 columns together" in found.finding
    assert found.conf_int[0] < 10 * 0.017**2 < found.conf_int[1]


def test_rare_events_that_meet_are_judged_as_a_count(many):
    (rows, right), at = many, np.arange(N)
    rows = rows.assign(y=at < 300, rare=(at >= 295) & (at < 335))
    formula, data = f"y ~ {right} + rare", awkwardly_split(rows)
    exact = stats.hypergeom.sf(4, N, 300, 40)
    # The pair has about a fortieth of the weight, and Poisson's tail is a little the longer.
    assert 20 * exact < scanned(formula, data) < 200 * exact


def test_strata_and_weights_change_the_question(frame):
    """x moves y only between the strata, or only by way of the weights."""
    shift = 50 * (frame.g == "a")
    rows = awkwardly_split(frame.assign(y=frame.e + shift, x=frame.x + shift))
    assert kstat.kernel_test("y ~ x | g", rows, rng=1, n_resamples=199).pvalue > 0.05
    within = kstat.kernel_test("I(y + x / 20) ~ x | g", rows, rng=1, n_resamples=199)
    assert within.pvalue == 0.005
    rows = frame.assign(weight=frame.weight * (1 + (frame.e * frame.x > 0)))
    found = kstat.kernel_test("e ~ x", awkwardly_split(rows), weights="weight", rng=1)
    assert found.pvalue < 0.001
    assert found.n_effective == pytest.approx(rows.weight.sum() ** 2 / (rows.weight**2).sum())


def test_a_tiny_group_gets_its_exact_null(frame):
    """One row is as likely to have any rank, so the p-value of a linear kernel is its rank."""
    farthest = np.argsort(-np.abs(frame.e - frame.e.mean()).to_numpy())
    rows = frame.assign(alone=np.arange(N) == farthest[N // 20])
    found = kstat.mmd_test("e ~ alone", awkwardly_split(rows), kernel="linear", rng=1)
    assert found.null.kind == "permutation"
    assert found.pvalue == pytest.approx(0.05, abs=0.015)


def test_what_z_does_to_both_sides_is_removed_on_all_rows(frame):
    """The step is too faint for the sample's learners, and the curve is not."""
    effect = np.sin(2 * frame.x) + 0.25 * np.sign(np.sin(40 * frame.x))
    rows = awkwardly_split(frame.assign(y=frame.e + effect, w=frame.f + effect))
    assert kstat.kci_test("y ~ w | x", rows).pvalue > 0.01


def test_jumps_that_the_cells_are_too_coarse_for_are_not_taken_for_dependence(frame):
    z = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 3)), columns=list("abc"))
    rings = 2 * (np.floor(2 * np.linalg.norm(z, axis=1)) % 2)
    rows = z.assign(y=frame.e + rings, x=frame.f + rings)
    assert kstat.kci_test("y ~ x | a + b + c", dd.from_pandas(rows, 3), rng=1).pvalue > 0.01
    related = dd.from_pandas(rows.assign(y=rows.y + 2 * frame.f), 3)
    assert kstat.kci_test("y ~ x | a + b + c", related, rng=1).pvalue < 1e-6


@pytest.mark.parametrize("seed", range(2))
def test_a_field_that_stays_unlearnt_is_not_taken_for_a_shared_spread(frame, seed):
    rng = np.random.default_rng(seed)
    z = pd.DataFrame(rng.normal(size=(N, 8)), columns=list("abcdefgh"))
    field = np.cos(z.to_numpy() @ rng.normal(0, 0.67, (8, 150)) + rng.uniform(0, 7, 150))
    field = 1.5 * stats.zscore(field @ rng.normal(size=150))
    rows = dd.from_pandas(z.assign(y=frame.e + field, x=frame.f + field), 3)
    assert kstat.kci_test(f"y ~ x | {' + '.join(z)}", rows, rng=1).pvalue > 0.01


@pytest.mark.parametrize("options", [{}, {"weights": "weight"}])
def test_counted_measurements_count_once_as_in_memory(frame, options):
    formula = "I(e + x) ~ I(f + x * x + 0.07 * e) | x"
    found = kstat.kci_test(formula, awkwardly_split(frame), counts="cases", **options)
    expected = kstat.kci_test(formula, frame, counts="cases", **options)
    assert found.n == expected.n
    assert found.n_effective == pytest.approx(expected.n_effective)
    assert_as_strong(found, expected)
    assert next(note for note in expected.notes if "copies" in note) in found.notes


def test_counts_are_kept_where_only_the_sample_has_few_ties():
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(np.round(3 * rng.normal(size=(10 * N, 2))), columns=["y", "x"])
    cases["z"] = rng.integers(40_000, size=10 * N)
    table = cases.value_counts().rename("cases").reset_index()
    assert kstat.kci_test("y ~ x | z", dd.from_pandas(table, 3), counts="cases").n == 10 * N


def test_copies_written_out_are_refused(frame):
    rows = dd.from_pandas(frame[:3000].sample(N, replace=True, random_state=0), 3, sort=False)
    with pytest.raises(KstatError, match="exact copies"):
        kstat.kci_test("e ~ f | x", rows)


def test_the_functions_of_a_regression_give_its_fit_on_other_rows():
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(8000, 2)), rng.integers([3, 12], size=(8000, 2))
    mean = (numbers.sum(axis=1) > 0) + np.sin(3 * numbers[:, 0]) * codes[:, 0] + codes[:, 1]
    y = (mean + rng.normal(size=8000) / 4)[:, None]
    z = Points(8000, (np.exp(numbers / [1, 9]),), tuple(codes.T))
    sample = z.take(slice(3000))
    given = Covariates(sample, population=8000)
    fixed = PortableFunctions.fixed(given)
    data = TrainingData(given, fixed.table(sample), rng.random(3000))
    found = regress(y[:3000], data)
    functions = fixed.joined([found, found], sample)
    values = functions(z, functions.table(z))
    assert values.shape[1] < found.span.df + 20
    design = np.column_stack([values, np.eye(36)[functions.stratum(z)]])
    assert np.var((design @ np.linalg.lstsq(design, y)[0])[3000:, 0] - mean[3000:]) < 0.04


def test_each_variable_is_tested_against_the_rest(frame, monkeypatch):
    rows = awkwardly_split(frame.assign(y=frame.e + 0.1 * frame.x))
    assert kstat.hsic_test("~ y + x + g", rows, rank=20).pvalue < 1e-20
    monkeypatch.setattr("kstat.formula.partitioned.SAMPLE_ROWS", 300)
    assert kstat.hsic_test("~ y + x + g", rows).pvalue < 1e-20


@pytest.mark.parametrize("formula", ["g ~ y", "y ~ w | x"])
def test_a_result_stands_alone(frame, formula):
    copy = pickle.loads(pickle.dumps(kstat.kernel_test(formula, awkwardly_split(frame), rng=1)))
    assert copy.conf_int[0] <= copy.estimate["effect"] <= copy.conf_int[1]
    assert "23,520" in copy.report().html


@pytest.mark.parametrize("rows", [90, 3000])
def test_few_rows_are_tested_in_memory(frame, rows):
    few = frame[["y", "x", "e"]][:rows]
    found = kstat.kernel_test("y ~ . - e", dd.from_pandas(few, npartitions=4), rng=1)
    assert_same(found, kstat.kernel_test("y ~ x", few, rng=1))


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0.01, 100)), min_size=1))
def test_a_table_keeps_each_cells_cases_and_weights(rows):
    keys, weights = map(np.array, zip(*rows, strict=True))
    table, even = CellCounts.of((4, 1, 1), keys, [weights**k for k in range(3)]).evenly_weighted()
    assert even.min() > 0
    for k in range(3):
        found = np.bincount(table.keys, table.counts * even**k)
        np.testing.assert_allclose(found, np.bincount(keys, weights**k), rtol=1e-6)


def test_cells_keep_a_long_tailed_column_and_a_rare_value():
    values = np.random.default_rng(0).standard_cauchy((5000, 1))
    cells = CellTree.of(values, 6)
    assert stats.spearmanr(cells(values), values).statistic > 0.999
    assert cells(np.array([[-1e300], [1e300]])).tolist() == [0, cells.count - 1]
    rare = (np.arange(5000) < 2)[:, None] * 1.0
    assert np.bincount(CellTree.of(rare, 6)(rare)).tolist() == [4998, 2]


def test_merged_moments_give_weighted_least_squares():
    rng = np.random.default_rng(0)
    values, cells, mass = rng.normal(size=(200, 4)), rng.integers(5, size=200), rng.random(200)
    halves = (Moments.empty(4, 6).add(values[at::2], cells[at::2], mass[at::2]) for at in (0, 1))
    fit = (next(halves) + next(halves)).fit(1)
    design = np.column_stack([values[:, :3], np.eye(5)[cells]])
    roots = np.sqrt(mass)[:, None]
    expected = design @ np.linalg.lstsq(design * roots, values[:, 3:] * roots)[0]
    np.testing.assert_allclose(fit(values[:, :3], cells), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ w | x", {"bandwidth": 1.0}, "bandwidth=1.0"),
        ("y ~ w | x", {"null": "permutation"}, "null='permutation'"),
        ("y ~ rank(x)", {}, r"rank\(\)"),
        ("y ~ text(g)", {}, r"text\(\)"),
        ("y ~ x", {"null": "bootstrap"}, "null='bootstrap'"),
        ("y ~ x", {"cluster": "g"}, "cluster="),
        ("y ~ x", {"rank": "full"}, "rank='full'"),
        ("y ~ x", {"na_action": "raise"}, "480 in y"),
        ("y ~ flat", {}, "'flat' is constant"),
        ("y ~ log(x)", {}, "undefined in .* of partition [01] alone"),
        ("y ~ C(x)", {}, "2,000 levels"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(frame, formula, options, message):
    with pytest.raises(KstatError, match=message):
        kstat.kernel_test(formula, dd.from_pandas(frame, npartitions=2), **options)


def test_other_functions_name_dask(frame):
    with pytest.raises(KstatError, match="Dask"):
        kstat.t_test("y ~ arm", dd.from_pandas(frame, npartitions=2))
    with pytest.raises(KstatError, match="Dask DataFrame; use kci_test"):
        kstat.hsnic_test("y ~ w | x", dd.from_pandas(frame, npartitions=2))


def test_a_pass_ends_at_an_interrupt_without_waiting_for_its_tasks():
    released, started = threading.Event(), []

    def work(piece):
        started.append(piece)
        # Let the scheduler start to wait. An interrupt as it takes a future's lock would leave that
        # held, and with it the one thread that Dask keeps for all later passes.
        time.sleep(0.5)
        # A signal that comes just before the main thread starts to wait does not wake it.
        for _ in range(10):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if released.wait(5):
                return
        raise AssertionError("the pass waited for its task")

    with pytest.raises(KeyboardInterrupt):
        Partitions(tuple(map(dask.delayed, range(50))), 1).map(work).merge("Waiting")
    released.set()
    assert len(started) == 1


def test_data_that_change_between_passes_are_refused(frame):
    readings = []

    def shrinking(partition):
        readings.append(0)
        return partition[len(readings) :]

    rows = dd.from_pandas(frame, npartitions=1).map_partitions(shrinking, meta=frame[:0])
    with pytest.raises(KstatError, match="other rows when it was read again"):
        kstat.kernel_test("e ~ x", rows)


def test_a_cluster_survives_the_loss_of_a_worker(frame, tmp_path):
    distributed = pytest.importorskip("distributed")

    def die_at_the_third_reading(partition, log):
        if len(partition) and partition.index[0] == 0:
            with open(log, "a") as file:
                file.write("x")
            if len(Path(log).read_text()) == 3:
                os._exit(1)
        return partition

    log = tmp_path / "readings"
    data = dd.from_pandas(frame, npartitions=4)
    data = data.map_partitions(partial(die_at_the_third_reading, log=log), meta=data)
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        found = kstat.hsic_test("y ~ x", data, bandwidth=1.0)
        scanned = kstat.kernel_test("I(e + x * f / 20) ~ x + f + w + g + day", data, rng=1)
    assert scanned.finding.endswith("the relation between x and f.")
    assert len(log.read_text()) > 3
    assert_same(found, kstat.hsic_test("y ~ x", frame, bandwidth=1.0, null="spectral"), 1e-4)


def test_ordered_categories_mean_the_same_in_every_partition(frame):
    kids = pd.cut(frame.x, [-9, -0.5, 0.5, 9], labels=["0", "1", "2+"])
    rows = frame.assign(kids=kids)
    found, expected = (
        kstat.hsic_test("y ~ as.numeric(kids)", data, bandwidth=1.0, null="spectral")
        for data in (awkwardly_split(rows), rows)
    )
    assert_same(found, expected, 1e-4)
    halves = rows[:9000], rows[9000:].assign(kids=kids.cat.reorder_categories(["2+", "1", "0"]))
    mixed = dd.from_delayed(list(map(dask.delayed, halves)), meta=rows[:0], verify_meta=False)
    with pytest.raises(KstatError, match="'kids' has other ordered categories"):
        kstat.hsic_test("y ~ kids", mixed)


@pytest.mark.parametrize("option", ["weights", "counts"])
def test_a_partition_may_have_no_weight_at_all(frame, option):
    rows = frame.assign(k=(frame.g != "a") * frame.cases)
    found, expected = (
        kstat.hsic_test("arm ~ size", data, n_resamples=19, **{option: "k"})
        for data in (awkwardly_split(rows), rows)
    )
    assert (found.n, found.statistic) == (expected.n, pytest.approx(expected.statistic))
    with pytest.raises(KstatError, match=f"{option}='k' is 0 in every row"):
        kstat.hsic_test("arm ~ size", awkwardly_split(rows.assign(k=0)), **{option: "k"})


@pytest.mark.parametrize("bar", ["grade", "grade + g"])
def test_a_partition_may_lack_levels_of_ordered_strata(frame, bar):
    rows = frame.assign(grade=pd.cut(frame.x, [-9, -1, 1, 9], labels=["low", "mid", "high"]))
    found, expected = (
        kstat.hsic_test(f"arm ~ size | {bar}", data, n_resamples=19)
        for data in (awkwardly_split(rows), rows)
    )
    assert found.statistic == pytest.approx(expected.statistic)


@pytest.mark.parametrize(
    "term", ["ifelse(is.na(u), 0, u)", "I(is.na(u) | u > 0)", "ifelse(is.na(v), 'none', v)"]
)
def test_gaps_are_filled_in_a_partition_that_has_nothing_else(frame, term):
    known = frame.g != "a"
    rows = awkwardly_split(frame.assign(u=frame.x.where(known), v=frame.g.where(known)))
    assert kstat.hsic_test(f"arm ~ {term}", rows, rank=5).n == N


def test_a_lost_group_is_named_and_a_table_of_counts_refused(frame):
    rows = awkwardly_split(frame.assign(y=frame.y.where(frame.g != "a")))
    assert "g has no complete row of 'a'" in " ".join(kstat.mmd_test("y ~ g", rows, rng=1).notes)
    cells = pd.DataFrame({"a": list("ppqq"), "b": list("rsrs"), "n": [40, 9, 12, 33]})
    with pytest.raises(KstatError, match="counts"):
        kstat.hsic_test("a ~ b", dd.from_pandas(cells, npartitions=2))
