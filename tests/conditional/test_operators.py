"""HSCONIC and conditional HSNIC against explicit operators on finite feature maps."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from kstat import KstatError, hsconic_test, hsnic_test, kci_test
from kstat.codes import dense_codes
from kstat.conditional.neighbours import near_pairs, sparseness
from kstat.conditional.operators import OperatorNorm
from kstat.kernels import Polynomial
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points
from kstat.nulls.permutations import permutations
from kstat.regression.projection import Projection

EPSILON = 0.01
BOTH = pytest.mark.parametrize("test", [hsconic_test, hsnic_test])


def frame(n=120, seed=0, effect=0.0, noise=1.0):
    z, a, e = np.random.default_rng(seed).normal(size=(3, n))
    return pd.DataFrame({"y": z + noise * (e + effect * a), "x": z + noise * a, "z": z})


def operator_norm(y, x, z, normalised):
    """‖C_YX - C_YZ (C_ZZ + ε)⁻¹ C_ZX‖² for the features of (1 + st)², with x and y extended."""
    fy, fx, fz = (np.column_stack([v**0, np.sqrt(2) * v, v**2]) for v in (y, x, z))
    fy, fx = ((f[:, :, None] * fz[:, None]).reshape(len(z), -1) for f in (fy, fx))

    def cov(a, b):
        return (a - a.mean(axis=0)).T @ (b - b.mean(axis=0)) / len(z)

    def power(a, exponent):
        values, axes = np.linalg.eigh(cov(a, a) + EPSILON * np.eye(a.shape[1]))
        return axes * values**exponent @ axes.T

    operator = cov(fy, fx) - cov(fy, fz) @ power(fz, -1) @ cov(fz, fx)
    if normalised:
        operator = power(fy, -0.5) @ operator @ power(fx, -0.5)
    return np.sum(operator**2)


@pytest.mark.parametrize("rank", ["auto", 9])
@pytest.mark.parametrize(("test", "name"), [(hsconic_test, "HSCONIC"), (hsnic_test, "HSNIC")])
def test_statistic_is_the_operators_norm(test, name, rank):
    data = frame(effect=0.5)
    options = {"kernel": Polynomial(2, 1), "scale": False, "epsilon": EPSILON, "rank": rank}
    result = test("y ~ x | z", data, n_resamples=9, **options)
    want = operator_norm(data.y, data.x, data.z, name == "HSNIC")
    assert result.estimate[name] == pytest.approx(want, rel=1e-7)
    assert result.statistic == pytest.approx(want * (1 if name == "HSNIC" else 120), rel=1e-7)


@pytest.mark.parametrize("normalised", [False, True])
def test_a_draw_is_the_norm_of_the_permuted_data(normalised):
    y, x, z = frame().to_numpy().T
    blocks = tuple(KernelBlock(Polynomial(2, 1), Points.of(v)) for v in (x, y, z))
    order = np.random.default_rng(0).permutation(120)
    [draw] = OperatorNorm(blocks, EPSILON, normalised, 9, Projection(120)).at(order[None])
    want = operator_norm(y, x[order], z, normalised)
    assert draw == pytest.approx(want * (1 if normalised else 120**2), rel=1e-7)


def test_what_z_predicts_of_x_stays_in_place():
    y, x, z = frame().to_numpy().T
    order, fit = np.random.default_rng(0).permutation(120), np.polyval(np.polyfit(z, x, 1), z)

    def norm(x, span, order):
        blocks = tuple(KernelBlock(Polynomial(1, 1), Points.of(v)) for v in (x, y, z))
        return OperatorNorm(blocks, EPSILON, False, 4, span).at(order[None])

    want = norm(fit + (x - fit)[order], Projection(120), np.arange(120))
    assert norm(x, Projection(120).extended(z[:, None]), order) == pytest.approx(want)


def test_pairs_are_the_closest_that_a_greedy_search_takes_within_strata():
    rng = np.random.default_rng(0)
    places, strata = 10 * rng.normal(size=(60, 2)), rng.integers(3, size=60)
    gaps = {
        (i, j): np.linalg.norm(places[i] - places[j])
        for i, j in combinations(range(60), 2)
        if strata[i] == strata[j]
    }
    want = []
    for pair in sorted(gaps, key=gaps.get):
        if not set(pair) & set(np.ravel(want)):
            want.append(pair)
    got = near_pairs(places, strata, rng.random(60))
    assert set(map(tuple, np.sort(got))) == set(want[:24])


def test_equal_rows_are_nearly_all_paired():
    line = np.arange(400.0) % 4
    first, second = near_pairs(line[:, None], None, np.random.default_rng(0).random(400)).T
    assert (line[first] == line[second]).all()
    assert len({*first, *second}) == 2 * len(first) > 360


def test_sparseness_of_a_grid_is_half_its_squared_step_a_coordinate():
    grid = 3.0 * np.indices((5, 5)).reshape(2, -1).T
    assert sparseness(grid, None, np.zeros(25)) == pytest.approx(9 / 2 / 2)


@BOTH
def test_strong_confounding_is_not_taken_for_dependence(test):
    run = partial(test, "y ~ x | z", n_resamples=19, rng=1, rank=32)
    assert np.mean([run(frame(200, seed, noise=0.2)).pvalue for seed in range(20)]) > 0.35
    assert run(frame(200, effect=1.0)).pvalue == 0.05


@BOTH
def test_statistic_ignores_row_order_units_and_sides(test):
    data = frame()
    first = test("y ~ x | z", data, n_resamples=99, rng=1)
    changed = data[::-1].assign(z=lambda d: 1e3 * d.z + 1e7)
    assert test("x ~ y | z", changed, n_resamples=9).statistic == pytest.approx(first.statistic)
    again = test("y ~ x | z", data, n_resamples=99, rng=first.seed, n_jobs=1)
    assert again.null.draws == pytest.approx(first.null.draws)


@BOTH
def test_an_evenly_spaced_z_is_not_too_sparse(test):
    y, x = np.arange(400) / 400 + np.random.default_rng(0).normal(size=(2, 400))
    data = {"y": y + x, "x": x, "z": np.arange(400)}
    assert test("y ~ x | z", data, n_resamples=19, rng=1).pvalue == 0.05


def test_pairs_that_the_statistic_cannot_see_get_a_note():
    data = frame(40).assign(x=np.arange(40) % 2, z=(np.arange(40) // 2).astype(str))
    result = hsconic_test("y ~ C(x) | C(z)", data, n_resamples=199, rng=1)
    assert "No permutation changes" in result.notes[-1]


@BOTH
def test_sparse_z_is_refused_for_kci(test):
    data = dict(frame(200)) | {"z": np.random.default_rng(1).normal(size=(200, 10))}
    with pytest.raises(KstatError, match=r"too sparse.*kci_test"):
        test("y ~ x | z", data)


@pytest.mark.parametrize(
    "options", [{"null": "gamma"}, {"estimator": "unbiased"}, {"bandwidth": "sup"}]
)
def test_options_without_meaning_are_refused(options):
    with pytest.raises(KstatError, match="kci_test"):
        hsnic_test("y ~ x | z", frame().assign(t=range(120)), **options)


def test_categorical_z_is_permuted_within_its_strata():
    data = frame(effect=1.0).assign(z=lambda d: d.z > 0)
    result = hsconic_test("y ~ x | z", data, n_resamples=99, rng=1)
    assert (result.method.endswith("within strata"), result.pvalue) == (True, 0.01)
    assert "What is adjusted away" in result.report().html


@pytest.mark.parametrize("test", [hsconic_test, hsnic_test])
def test_dependent_rows_get_the_test_that_has_a_null_for_them(test):
    y, x, z = np.random.default_rng(0).normal(size=(3, 120))
    data = {"y": y, "x": x, "z": z, "id": np.arange(120) // 4}
    result, want = (
        each("y ~ x | z", data, cluster="id", rng=1, n_resamples=199) for each in (test, kci_test)
    )
    assert (result.method, result.pvalue) == (want.method, want.pvalue)
    assert "no null for dependent rows" in result.notes[0]


def test_options_for_z_are_refused_without_one():
    data = frame().assign(**{"a|b": lambda d: d.x})
    with pytest.raises(KstatError, match="epsilon has no meaning without a z"):
        hsconic_test("y ~ x", data, epsilon=10)
    with pytest.raises(KstatError, match="regressor has no meaning without a z"):
        kci_test("y ~ `a|b`", data, regressor="linear")


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("sets", [50, 8])
def test_draws_within_pairs_are_the_norms_of_the_swapped_data(normalised, sets, monkeypatch):
    monkeypatch.setattr("kstat.conditional.operators.MOST_SWAPS", sets)
    y, x, z = frame().to_numpy().T
    blocks = tuple(KernelBlock(Polynomial(2, 1), Points.of(v)) for v in (x, y, z))
    pairs = np.argsort(z)[:100].reshape(-1, 2)
    cells = np.arange(120)
    cells[pairs[:, 1]] = pairs[:, 0]
    pairings = permutations(120, 7, np.random.default_rng(0), strata=dense_codes(cells))
    statistic = OperatorNorm(blocks, EPSILON, normalised, 9, Projection(120), pairs=pairs)
    orders, leaders = pairings.orders(slice(None)).copy(), pairs[np.arange(50) % sets]
    orders[:, pairs] = np.where(orders[:, leaders] == leaders, pairs, pairs[:, ::-1])
    want = [operator_norm(y, x[order], z, normalised) for order in orders]
    got = statistic.permuted(pairings).values / (1 if normalised else 120)
    assert got == pytest.approx(want, rel=1e-5)
