import numpy as np
import pandas as pd
import pytest
from definitions import centred
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

import kstat
from kstat.kernels import Gaussian
from kstat.learning.conditional_trace import RegressionData, RidgeFit


def normal_frame(seed, n=300, width=10):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, width)), columns=list("abcdefghij"[:width]))
    return frame, rng.normal(size=n)


def small_fit(landmarks):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 4)), rng.normal(size=(40, 2))
    basis = np.linalg.qr(rng.normal(size=(4, 2))).Q
    return RidgeFit(RegressionData(x, y - y.mean(axis=0)), basis, n_landmarks=landmarks)


def test_trace_and_gradient_are_those_of_the_gram_matrices():
    fit = small_fit(landmarks=40)
    x, g_y, epsilon = fit.rows.x, fit.rows.y @ fit.rows.y.T, fit.ridge / 40
    gram = Gaussian(fit.bandwidth)(x @ fit.basis)
    w = np.linalg.inv(centred(gram) + fit.ridge * np.eye(40))
    q = (w @ g_y @ w) * gram
    gradient = 2 * epsilon / fit.bandwidth**2 * x.T @ (np.diag(q.sum(1)) - q) @ x @ fit.basis
    assert fit.trace == pytest.approx(epsilon * np.trace(g_y @ w), rel=1e-4)
    np.testing.assert_allclose(fit.gradient(), gradient, atol=1e-3 * np.abs(gradient).max())


def test_low_rank_gradient_matches_differences():
    fit, step = small_fit(landmarks=9), 1e-5 * np.random.default_rng(1).normal(size=(4, 2))
    up, down = (RidgeFit(fit.rows, fit.basis + s, n_landmarks=9).trace for s in (step, -step))
    assert np.vdot(fit.gradient(), step) == pytest.approx((up - down) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        ("I((a - b)^2 + noise / 2)", [[1, -1]]),
        ("I(abs(a + 2 * b) + noise / 3 > 1.5)", [[1, 2]]),
        ("I(a * b + noise / 5)", [[1, 0], [0, 1]]),
        ("I(a^2 + noise / 4) + I(cos(2 * b))", [[1, 0], [0, 1]]),
    ],
)
def test_symmetric_links_are_recovered(response, truth):
    frame, noise = normal_frame(0)
    formula = f"{response} ~ {' + '.join(frame)}"
    found = kstat.kdr(formula, frame.assign(noise=noise), dim=len(truth), rng=0)
    assert subspace_angles(found.basis, np.pad(truth, ((0, 0), (0, 8))).T).max() < 0.2


@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.floats(-8, 8), st.floats(-1e6, 1e6), st.integers(0, 99))
def test_projections_ignore_units_row_order_and_threads(power, offset, seed):
    frame, noise = normal_frame(1, 150, 4)
    frame["y"] = np.sin(frame.a + frame.b) + noise / 5
    other = frame.assign(a=(frame.a + offset) * 10**power).sample(frac=1, random_state=seed)
    first = kstat.kdr("y ~ .", frame, dim=1, rng=0, n_jobs=1).transform(frame)
    second = kstat.kdr("y ~ .", other, dim=1, rng=0).transform(other).sort_index()
    np.testing.assert_allclose(first - first.mean(), second - second.mean(), atol=1e-4)


def test_transform_is_the_product_with_the_basis():
    frame, noise = normal_frame(2, 200, 3)
    frame["level"] = np.resize(["p", "q", "r"], 200)
    frame["y"] = np.tanh(frame.a + (frame.level == "q")) + noise / 10
    found = kstat.kdr("y ~ .", frame, dim=1, rng=0)
    loading = found.basis.direction_1
    assert (loading["level[q]"] - loading["level[p]"]) / loading.a == pytest.approx(1, abs=0.15)
    new = pd.DataFrame({"level": "r", "c": 3.0, "b": [2.0, None], "a": 1.0}, index=[7, 7])
    expected = loading[["a", "b", "c", "level[r]"]] @ [1, 2, 3, 1]
    assert found.transform(new).direction_1.tolist() == pytest.approx(
        [expected, np.nan], nan_ok=True
    )
    with pytest.raises(kstat.KstatError, match="new level 's'"):
        found.transform(new.assign(level="s"))


def test_dimension_is_chosen_and_noise_is_called_noise():
    frame, noise = normal_frame(3, 150, 3)
    assert kstat.kdr("y ~ .", frame.assign(y=frame.a * frame.b + noise / 5), rng=0).dim == 2
    assert "may be noise" in kstat.kdr("y ~ .", frame.assign(y=noise), rng=0).notes[-1]


def test_twenty_thousand_rows():
    frame, noise = normal_frame(4, 20_000)
    found = kstat.kdr("y ~ .", frame.assign(y=frame.a**2 + noise), dim=1, rng=0)
    assert subspace_angles(found.basis, np.eye(10, 1)).max() < 0.04


@pytest.mark.parametrize("criterion", ["trace", "hsic"])
@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_selection_finds_variables_that_matter_only_together(direction, criterion):
    frame, noise = normal_frame(5, 250, 8)
    frame["h"] = np.where(frame.h > 0, "up", "down")
    frame["y"] = frame.c + np.where(frame.h == "up", frame.e, -frame.e) + noise / 2
    found = kstat.select_variables("y ~ .", frame, direction=direction, criterion=criterion)
    assert set(found.selected) == set(found.path.variable[:3]) == {"c", "e", "h"}


def test_selection_stops_at_nothing_and_keeps_one_of_two_copies():
    frame, noise = normal_frame(6, 150, 5)
    assert kstat.select_variables("y ~ .", frame.assign(y=noise)).selected == ()
    frame = frame.assign(y=frame.a + noise / 2, copy=frame.a).rename(columns={"y": "y 1"})
    found = kstat.select_variables("`y 1` ~ .", frame)
    assert found.formula in ("`y 1` ~ a", "`y 1` ~ copy")


@pytest.mark.parametrize("seed", range(3))
def test_those_selected_are_those_that_pass_given_the_rest(seed):
    frame, noise = normal_frame(seed, 100, 5)
    frame["y"] = frame.a + 0.45 * (frame.b + frame.c) + noise
    path = kstat.select_variables("y ~ .", frame).path
    assert path.selected.tolist() == (path.p_adjusted <= 0.05).tolist()
    last, others = path.iloc[-1], " + ".join(path.variable[:-1][path.selected[:-1]])
    test = kstat.kci_test(f"y ~ {last.variable} | {others}", frame)
    assert last.p_value == pytest.approx(test.pvalue)


def test_selection_ignores_the_order_of_rows_and_columns():
    frame, noise = normal_frame(7, 120, 5)
    frame["y"] = frame.a * frame.b + noise
    a, b = (kstat.select_variables("y ~ .", d).path for d in (frame, frame.iloc[::-1, ::-1]))
    pd.testing.assert_frame_equal(a, b)


@pytest.mark.parametrize(
    ("function", "formula", "options", "words"),
    [
        ("kdr", "a ~ b + c", {"dim": 3}, "from 1 to 2"),
        ("kdr", "a ~ b + I(2 * b)", {"dim": 2}, "from 1 to 1"),
        ("kdr", "a ~ b | c", {}, "no bar"),
        ("select_variables", "~ .", {}, "two sides"),
        ("select_variables", "a ~ .", {"direction": "both"}, "direction"),
    ],
)
def test_refusals(function, formula, options, words):
    with pytest.raises(kstat.KstatError, match=words):
        getattr(kstat, function)(formula, normal_frame(0, 50, 3)[0], **options)


def test_among_many_candidates_one_that_matters_only_given_another_is_tested():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 240))).add_prefix("v")
    data.iloc[:, 100:] = 1.0 * (data.iloc[:, 100:] > 0)
    data["y"] = 3 * data["v1"] + np.cos(2 * data["v2"]) + 0.1 * rng.normal(size=120)
    found = kstat.select_variables("y ~ .", data)
    assert found.selected == ("v1", "v2")
    assert found.path["p_value"].isna().sum() > 150


def test_a_variable_that_could_not_be_tested_is_named():
    x, other = np.random.default_rng(0).normal(size=(2, 100))
    result = kstat.select_variables("y ~ .", {"y": x > 0, "sign": x > 0, "other": other})
    assert result.selected == ("sign",)
    assert any("Nothing was left to test for 'other'" in note for note in result.notes)
