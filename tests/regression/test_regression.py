"""Least squares, selection and the residualisers, against direct computations."""

import numpy as np
import pytest

from kstat.kernels.points import Points
from kstat.regression.bases import Places
from kstat.regression.canonical import MixedTable
from kstat.regression.covariates import Covariates
from kstat.regression.projection import NormalEquations, Projection
from kstat.regression.residualiser import regress
from kstat.regression.selection import Task, TrainingData, forward_selection
from kstat.regression.trees import _move_faces


def test_projection_equals_least_squares_with_indicators():
    rng = np.random.default_rng(0)
    strata, functions, target = np.arange(60) % 7, rng.normal(size=(60, 4)), rng.normal(size=60)
    span = Projection(60, strata).extended(functions[:, :3]).extended(functions[:, 1:])
    design = np.column_stack([np.eye(7)[strata], functions])
    hat = design @ np.linalg.pinv(design)
    assert span.df == 11
    assert span.fitted(target) == pytest.approx(hat @ target)
    assert span.leverage == pytest.approx(hat.diagonal())
    units = np.arange(60) // 10
    pieces = np.eye(6)[units].T * target
    taken = np.diag(pieces @ hat @ pieces.T) / (pieces**2).sum(axis=1)
    assert span.unit_leverage(target, units) == pytest.approx(taken)


@pytest.mark.parametrize("strata", [None, np.arange(300) % 7])
def test_the_normal_equations_equal_the_projection_though_functions_are_dependent(
    strata, monkeypatch
):
    monkeypatch.setattr("kstat.regression.projection.CHUNK_ROWS", 64)
    rng = np.random.default_rng(0)
    functions, targets = 5 + rng.normal(size=(300, 6)), rng.normal(size=(300, 2))
    base = Projection(300, strata).extended(functions[:, :2])
    want = base.extended(functions)
    span = NormalEquations.of(base).absorbing(lambda rows: 1e6 * functions[rows, 1:4])
    span = span.absorbing(lambda rows: functions[rows, 3:])
    units = np.arange(300) // 10
    assert span.df == want.df
    assert span.residuals(targets) == pytest.approx(want.residuals(targets), abs=1e-6)
    assert span.leverage.sum() == pytest.approx(want.df)
    got = span.unit_leverage(targets[:, 0], units)
    assert got == pytest.approx(want.unit_leverage(targets[:, 0], units))


def test_projection_stays_orthonormal_on_nearly_dependent_functions():
    rng = np.random.default_rng(0)
    span = Projection(200).extended(rng.normal(size=(200, 3)))
    for _ in range(15):
        span = span.extended(span.basis[:, -3:].cumsum(axis=1) + 1e-5 * rng.normal(size=(200, 3)))
    assert span.basis.T @ span.basis == pytest.approx(np.eye(48), abs=1e-8)


def test_forward_selection_is_greedy_least_squares():
    rng = np.random.default_rng(0)
    candidates = rng.normal(size=(80, 12)) + rng.normal(size=(80, 1))
    y = rng.normal(size=(80, 1)) + candidates[:, [3, 7, 9]] @ [[2], [-1], [0.5]]
    span = Projection(80)
    task = Task(Places(candidates), span, y, y, 3).with_residuals(span.residuals(y), y)

    def error(places):
        return np.linalg.lstsq(np.column_stack([np.ones(80), candidates[:, places]]), y)[1][0]

    want = []
    for _ in range(3):
        want.append(min(set(range(12)) - set(want), key=lambda at: error([*want, at])))
    taken, share = forward_selection(task, candidates, np.zeros(12))
    assert taken == want
    assert share == pytest.approx(1 - error(want) / error([]))


def test_a_face_moves_to_the_best_of_all_intervals():
    rng = np.random.default_rng(0)
    z = rng.integers(30, size=(1, 200)).astype(np.float32)
    y = 2.0 * ((z[0] > 8) & (z[0] < 21)) + rng.normal(size=200)
    cuts = np.arange(31) - 0.5
    errors = {(a, b): np.square(y - 2 * ((z > a) & (z < b))).sum() for a in cuts for b in cuts}
    box, left = np.array([[[3.5], [np.inf], [np.inf]]]), y - 2 * (z[0] > 3.5)
    _move_faces(z, np.argsort(z), box, np.array([2.0]), left, 1.0)
    assert tuple(box[0, :2, 0]) == min(errors, key=errors.get)
    assert left @ left == pytest.approx(min(errors.values()))


@pytest.mark.parametrize("order", "CF")
def test_a_residualiser_recovers_the_noise_from_plain_arrays(order):
    rng = np.random.default_rng(0)
    z, noise = np.asarray(rng.normal(size=(600, 3)), order=order), rng.normal(size=(600, 1)) / 4
    y = (np.sin(2 * z[:, 0]) + (z[:, 1] > 0))[:, None] + noise
    data, _ = TrainingData.of(Covariates(Points.of(z)), MixedTable.of(Points.of(y)))
    left = regress(y, data).span.residuals(y)
    assert np.var(left - noise) < 0.2 * noise.var()


def test_the_fit_of_uncorrelated_targets_ignores_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(200, 2)), rng.normal(size=(200, 5))
    targets = np.linalg.qr(y - y.mean(axis=0))[0]

    def guide(rows):
        covariates = Covariates(Points.of(z[rows]))
        data, _ = TrainingData.of(covariates, MixedTable.of(Points.of(y[rows])))
        return regress(targets[rows], data).guide[np.argsort(rows)]

    assert guide(rng.permutation(200)) == pytest.approx(guide(np.arange(200)))
