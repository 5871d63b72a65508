"""Plain effects are found on both sides of each limit on columns, levels and values."""

import definitions as slow
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import kstat
from kstat.kernels.scaling import drawn_in

DRAWS = 199
LEAST = 1 / (DRAWS + 1)
FIXED = (kstat.hsic_test, kstat.hsnic_test, kstat.dcov_test)


def run(formula, data, test=kstat.kernel_test, **options):
    return test(formula, data, rng=1, n_resamples=DRAWS, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def wave(x):
    return np.sin(4 * x)


def labels(codes):
    return pd.Categorical(codes)


@pytest.mark.parametrize("width", [64, 65, 700])
def test_a_change_of_correlation_among_many_columns(width):
    x = noise(240, width)
    x[:120] = (x[:120] + noise(120, 1, seed=1)) / 2**0.5
    assert run("x ~ g", {"x": x, "g": np.arange(240) < 120}).pvalue == LEAST


@pytest.mark.parametrize(
    ("width", "link"),
    [(108, np.square), (250, np.square), (12, wave), (70, wave), (1024, np.sinh), (1100, np.sinh)],
)
def test_one_column_among_many(width, link):
    x = noise(300, width)
    y = link(x[:, 5])
    result = run("y ~ x", {"y": y + noise(300, seed=1) / 5, "x": x})
    assert result.pvalue == LEAST
    assert "x[5]" in " ".join(result.notes)


def test_columns_that_share_features_do_so_whatever_their_order_and_signs():
    x, y = noise(60, 300), noise(60, 3, seed=1)
    other = x[:, np.random.default_rng(0).permutation(300)] * np.resize([-2, 1, 3], 300)
    first, second = (run("y ~ x", {"y": y, "x": columns}) for columns in (x, other))
    assert first.statistic == pytest.approx(second.statistic, abs=1e-3)


@pytest.mark.parametrize("width", [3, 80])
def test_what_is_left_of_a_total_and_its_parts(width):
    x, y = np.exp(noise(200, width)), noise(200, seed=1)
    x[:, 0] = x[:, 1] + x[:, 2] + y / 1000
    assert run("y ~ x", {"y": y, "x": x}).pvalue == LEAST


@pytest.mark.parametrize("levels", [250, 300])
def test_a_factor_of_many_levels_among_numbers(levels):
    codes = np.arange(3 * levels) % levels
    y = noise(len(codes), 3) + np.outer(noise(levels, seed=1)[codes], [2, 0, 0])
    data = {"y": y, "g": labels(codes), "x": noise(len(codes), seed=2)}
    for test in (kstat.kernel_test, kstat.hsic_test):
        assert run("y ~ g + x", data, test).pvalue == LEAST


@pytest.mark.parametrize("rare", [62, 63, 600])
def test_two_large_groups_among_many_small_ones(rare):
    codes = np.r_[np.arange(600) % 2, 2 + np.arange(2 * rare) % rare]
    y = noise(len(codes)) + 0.6 * (codes == 0)
    assert run("y ~ g", {"y": y, "g": labels(codes)}).pvalue == LEAST


def test_a_rare_level_in_a_table():
    rng = np.random.default_rng(0)
    g, y = np.arange(3000) % 2, rng.integers(3, size=3000)
    y[:60:2] = 3
    data = {"y": labels(y), "g": labels(g)}
    assert max(run(formula, data).pvalue for formula in ("y ~ g", "g ~ y")) <= LEAST


def test_several_factors_have_the_hamming_kernel():
    codes, y = np.random.default_rng(0).integers(3, size=(3, 40)), noise(40)
    data = {"y": y, **{name: labels(row) for name, row in zip("abc", codes, strict=True)}}
    unequal = 3**0.5 * sum(1 - slow.delta(row) for row in codes)
    hamming = (1 - unequal / (1 + 3 * 3**0.5) + 1 / (1 + unequal)) / 2
    for kernel, gram in ((None, hamming), ((None, "delta"), 1.0 * (unequal == 0))):
        found = run("y ~ a + b + c", data, kstat.hsic_test, kernel=kernel).statistic
        assert found == pytest.approx(slow.hsic_statistic(slow.median_gram(y), gram))


@pytest.mark.parametrize("test", [kstat.hsic_test, kstat.hsnic_test, kstat.kernel_test])
def test_a_design_with_one_row_in_each_cell(test):
    a, b, c = np.indices((4, 5, 6)).reshape(3, -1)
    data = {"y": a + noise(120), "a": labels(a), "b": labels(b), "c": labels(c)}
    result = run("y ~ a + b + c", data, test)
    assert result.pvalue == LEAST
    assert result.effect > 0.05


@pytest.mark.parametrize("test", [kstat.hsic_test, kstat.hsnic_test])
def test_a_small_factor_beside_large_nested_ones(test):
    rows = np.arange(600)
    data = {"y": rows % 2 + noise(600), "arm": rows % 2 == 0}
    data |= {f"place{size}": labels(rows // size) for size in (2, 4, 8)}
    assert run("y ~ .", data, test).pvalue == LEAST


def test_an_interaction_of_four_factors_alone():
    bits = np.random.default_rng(0).random((4, 300)) < 0.5
    data = {"y": bits.sum(axis=0) % 2 + noise(300) / 3, **dict(zip("abcd", bits, strict=True))}
    assert run("y ~ a + b + c + d", data, kstat.hsic_test).pvalue == LEAST


def with_fill(fill, rows, n=200):
    x, w, e = noise(3, n)
    site = np.arange(n) % 4
    data = pd.DataFrame({"x": x, "w": w, "y": x + e, "high": x + e > 0, "site": labels(site)})
    data["shifted"] = x + 50 * site
    data.loc[: rows - 1, ["x", "shifted"]] = fill
    return data


@pytest.mark.parametrize(("fill", "rows"), [(-777, 1), (9.97e36, 3), (1e300, 1), (65535, 40)])
def test_a_fill_value_leaves_its_column_in_view(fill, rows):
    data = with_fill(fill, rows)
    for formula in ("y ~ x", "y ~ x + w", "y ~ shifted + w | site"):
        for test in (*FIXED, kstat.kernel_test):
            assert run(formula, data, test).pvalue == LEAST, (formula, test)
    for test in (kstat.mmd_test, kstat.energy_test):
        assert run("x + w ~ high", data, test).pvalue == LEAST
    assert run("y ~ x + w", data, kstat.hsic_test, rank=20).pvalue == LEAST
    for test in ("hsic", "dcov"):
        table = kstat.screen("y ~ x + w", data, test=test, null="spectral").tidy()
        assert table.loc[table["significant"], "x"].tolist() == ["x"]


def test_a_curve_is_found_in_a_column_that_is_half_fill_values():
    x = noise(300)
    data = {"y": x**2 + noise(300, seed=1), "x": np.where(np.arange(300) % 2, x, -32768)}
    assert run("y ~ x", data).pvalue == LEAST


def test_a_stratum_that_is_all_fill_values_leaves_the_others_in_view():
    data = with_fill(0, 0)
    data.loc[data["site"] == 0, "shifted"] = 9.97e36
    assert run("y ~ shifted | site", data, kstat.hsic_test).pvalue == LEAST


def test_far_values_do_not_move_the_level():
    rng = np.random.default_rng(0)

    def pvalue():
        data = with_fill(1e6, 2, 40).assign(y=rng.standard_cauchy(40) ** 3)
        return kstat.hsic_test("y ~ shifted | site", data, n_resamples=99, rng=rng).pvalue

    assert stats.kstest([pvalue() for _ in range(100)], "uniform").pvalue > 0.01


def test_only_values_beyond_a_gap_are_bent():
    columns = np.array([[-1, -0.5, 0, 0.5, last] for last in (5, 10)])
    np.testing.assert_allclose(drawn_in(columns)[:, -1], [5, 2 - 1 / 10])
    skewed = np.exp(2 * stats.norm.ppf(np.arange(1, 500) / 500))[None]
    np.testing.assert_allclose(drawn_in(skewed), skewed - 1, atol=1e-12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([-3.0, 0.25, 1e9]), st.integers(0, 5))
def test_bending_keeps_the_order_and_follows_the_units(seed, unit, far):
    column = noise(30, seed=seed)
    column[:far] *= 1e4
    [bent] = drawn_in(column[None])
    assert (np.argsort(bent) == np.argsort(column)).all()
    np.testing.assert_allclose(drawn_in(unit * (column[None, ::-1] + 7))[0], unit * bent[::-1])


def test_effects_of_either_sign_in_thousands_of_small_strata():
    stratum, arm = np.divmod(np.arange(10_000), 4)
    y = np.where((stratum + arm) % 2, 1, -1) + noise(10_000)
    data = {"y": y, "arm": arm % 2 == 0, "stratum": labels(stratum)}
    assert run("y ~ arm | stratum", data, kstat.mmd_test).pvalue == LEAST


@pytest.mark.parametrize("formula", ["y ~ x + w", "y ~ x + site", "y ~ site + high"])
def test_partitions_find_a_fill_value_that_their_sample_misses(formula, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("kstat.formula.partitioned.FITTING_VALUES", 1000)
    monkeypatch.setattr("kstat.formula.partitioned.SAMPLE_ROWS", 20_000)
    data = with_fill(9.97e36, 1, 60_000).assign(
        y=lambda rows: rows["y"] + 9 * noise(60_000, seed=5)
    )
    found = kstat.hsic_test(formula, dd.from_pandas(data, npartitions=3))
    assert found.pvalue < 1e-10
    expected = kstat.hsic_test(formula, data, null="spectral").statistic
    assert found.statistic == pytest.approx(expected, rel=0.01)


def test_a_note_names_the_far_value():
    notes = run("y ~ x + w", with_fill(9.97e36, 2), kstat.hsic_test).notes
    assert any("9.97e+36" in note for note in notes)


@pytest.mark.parametrize("other", ["dist(D)", "gram(K)", "text(words)", "dist(D) + gram(K)"])
def test_a_matrix_or_a_text_does_not_erase_the_terms_beside_it(other):
    rng = np.random.default_rng(0)
    x, points = rng.normal(size=150), rng.normal(size=(150, 20))
    data = {
        "x": x,
        "y": x + rng.normal(size=150),
        "D": np.linalg.norm(points[:, None] - points, axis=2),
        "K": points @ points.T,
        "words": ["".join(rng.choice(list("abcdefghij"), 12)) for _ in x],
    }
    result = kstat.kernel_test(f"y ~ x + {other}", data, n_resamples=999, rng=1)
    assert result.pvalue < 0.005
    assert result.effect > 0.5 * kstat.hsic_test("y ~ x", data, null="gamma").effect
