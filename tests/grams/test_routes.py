"""Every route answers each question as the definition does."""

from functools import partial
from itertools import permutations as arrangements

import definitions as slow
import numpy as np
import pytest
from scipy import stats

import kstat
from kstat.grams import tiled
from kstat.grams.centred import Strata
from kstat.grams.dense import DenseGrams
from kstat.grams.levels import LevelGrams
from kstat.grams.low_rank import LowRankGrams
from kstat.grams.routes import BlockPair
from kstat.grams.sorting import Lines, SortedGrams
from kstat.grams.tiled import TiledGrams
from kstat.kernels import Delta, Distance, Gaussian, Laplace, features, pca
from kstat.kernels.block import KernelBlock
from kstat.kernels.delta import Groups
from kstat.kernels.points import Points
from kstat.nulls.bootstrap import Multipliers, signs
from kstat.nulls.permutations import permutations

N = 300
rng = np.random.default_rng(1)
U = rng.normal(size=N).round(1)
V = (U**2 + rng.normal(size=N)).round()
LEVELS, MANY = rng.permutation(N) % 3, rng.permutation(N) % 50


def numeric(values, kernel):
    return KernelBlock(kernel, Points.of(values).standardised(scale=False))


def nominal(codes, kernel):
    points = Points(N, nominal=(codes,))
    return KernelBlock(kernel.fit(points), points)


def dense(x, y):
    return DenseGrams(x, y, None, None)


def factors(x, y):
    return BlockPair(x, y, rank=N).grams()


SMOOTH = numeric(U, Gaussian(1)), numeric(V, Gaussian(2))
LINES = numeric(U, Distance()), numeric(V, Distance())
DECAYS = numeric(U, Laplace(1)), numeric(V, Laplace(0.7))
CASES = {
    "dense": (dense, *SMOOTH),
    "dense, two groups": (dense, SMOOTH[0], nominal(LEVELS % 2, Groups())),
    "tiles": (TiledGrams, *SMOOTH),
    "tiles, nearly constant": (TiledGrams, numeric(U, Gaussian(300)), SMOOTH[1]),
    "tiles, groups": (TiledGrams, LINES[0], nominal(LEVELS, Groups())),
    "lines": (SortedGrams, *LINES),
    "line and groups": (SortedGrams, LINES[0], nominal(LEVELS, Groups())),
    "levels and line": (SortedGrams, nominal(MANY, Distance()), LINES[1]),
    "levels and levels": (SortedGrams, nominal(MANY, Delta()), nominal(MANY[::-1], Groups())),
    "Laplace": (SortedGrams, *DECAYS),
    "Laplace and groups": (SortedGrams, DECAYS[1], nominal(LEVELS, Groups())),
    "Laplace, far apart": (SortedGrams, numeric(U + 1e4 * LEVELS, Laplace(0.05)), DECAYS[1]),
    "lines, held": (partial(SortedGrams, may_hold=True), *LINES),
    "features": (factors, *SMOOTH),
    "features, groups": (factors, SMOOTH[0], nominal(LEVELS, Groups())),
    "features, sparse": (factors, nominal(MANY, Delta()), SMOOTH[1]),
    "features, both sparse": (factors, nominal(MANY, Delta()), nominal(MANY[::-1], Groups())),
}


@pytest.mark.parametrize("case", CASES)
def test_sums_permutations_and_spectra(case):
    route, x, y = CASES[case]
    pair, (a, b) = route(x, y), (slow.centred(side.matrix()) for side in (x, y))
    assert pair.sums.cross == pytest.approx((a * b).sum(), rel=1e-7)
    assert pair.sums.y.square == pytest.approx((a * a).sum(), rel=1e-7)
    assert pair.sums.x.trace == pytest.approx(b.trace(), rel=1e-7)
    assert pair.sums.u_cross == pytest.approx(
        (slow.u_centred(a) * slow.u_centred(b)).sum(), rel=1e-6
    )

    pairings = permutations(N, 10, np.random.default_rng(0))
    shuffled = [b[np.ix_(order, order)] for order in pairings.orders(slice(None))]
    assert pair.permuted(pairings) == pytest.approx([(a * m).sum() for m in shuffled], rel=2e-5)
    want = np.array([(slow.u_centred(a) * slow.u_centred(m)).sum() for m in shuffled])
    assert pair.permuted_u_centred(pairings) == pytest.approx(want, abs=1e-4 * want.std())

    assert pair.spectra()[0].leading[0] == pytest.approx(np.linalg.eigvalsh(a)[-1], rel=1e-2)


def test_moments_are_those_of_all_permutations():
    x, y = (numeric(rng.exponential(size=(6, 2)), Gaussian(1)) for _ in range(2))
    pair = dense(x, y)
    shuffled = [pair.b[np.ix_(order, order)] for order in arrangements(range(6))]
    values = [(pair.a * m).sum() for m in shuffled]
    u_values = [(slow.u_centred(pair.a) * slow.u_centred(m)).sum() for m in shuffled]
    sums = pair.sums
    want = np.mean(values), np.var(values), np.var(u_values)
    assert (sums.mean, sums.variance, sums.u_variance) == pytest.approx(want)


@pytest.mark.parametrize("epsilon", [None, 1e-3])
@pytest.mark.parametrize("strata", [None, Strata(np.minimum(np.arange(N) // 2, 3 + LEVELS))])
def test_features_agree_with_matrices_in_every_design(epsilon, strata):
    exact, low = (BlockPair(*SMOOTH, rank, epsilon, strata).held_grams() for rank in ("full", N))
    stream = np.random.default_rng(0)
    pairings = permutations(N, 20, stream, strata=strata and strata.codes)
    assert low.permuted(pairings) == pytest.approx(exact.permuted(pairings), rel=1e-4)
    assert low.excess == pytest.approx(exact.excess, rel=1e-4)
    flips = Multipliers(MANY, signs(20, 50, stream), MANY)
    want = exact.bootstrap(flips)
    assert low.bootstrap(flips) == pytest.approx(want, abs=1e-4 * want[0])


def test_the_size_of_tiles_and_chunks_changes_nothing(monkeypatch):
    before = TiledGrams(*SMOOTH).sums.cross, factors(*SMOOTH).sums.cross
    monkeypatch.setattr(tiled, "TILE", 37)
    monkeypatch.setattr(features, "CHUNK_ROWS", 11)
    monkeypatch.setattr("kstat.grams.low_rank._chunks", lambda n, *_: tiled.spans(n, 23))
    after = TiledGrams(*SMOOTH).sums.cross, factors(*SMOOTH).sums.cross
    assert after == pytest.approx(before, rel=1e-11)


@pytest.mark.parametrize("test", [kstat.hsic_test, kstat.hsnic_test, kstat.dcov_test])
@pytest.mark.parametrize("width", [1, 3])
def test_the_automatic_route_keeps_the_printed_digits_or_says_so(test, width):
    data = dict(zip("xy", np.random.default_rng(2).normal(size=(2, 2100, width)), strict=True))
    auto, full = (test("y ~ x", data, null="gamma", rank=rank) for rank in ("auto", "full"))
    if any("keeps" in note for note in auto.notes):
        assert 0.999 < auto.parameters["trace_kept"] < 1
    else:
        assert auto.statistic == pytest.approx(full.statistic, rel=2e-5)


def test_a_given_rank_reports_the_share_of_the_trace_that_it_keeps():
    x = numeric(rng.normal(size=(N, 5)), Gaussian(2))
    low = features.nystrom(x, 20)
    kept = low.dense(x.points).var(axis=0).sum() * N / slow.centred(x.matrix()).trace()
    assert kept - 0.01 < low.kept <= kept
    assert low.rank == 20


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | C(g)"])
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_extreme_units_survive_single_precision(formula, unit):
    plain, scaled = (
        kstat.dcov_test(
            formula, {"x": U * s, "y": V * s, "g": LEVELS}, rank=20, rng=1, n_resamples=99
        )
        for s in (1, unit)
    )
    assert scaled.null.draws / unit**2 == pytest.approx(plain.null.draws, rel=1e-3)
    assert scaled.conf_int == pytest.approx(plain.conf_int, rel=1e-3)


def test_work_that_cannot_fit_is_refused_at_once():
    x = np.random.default_rng(0).normal(size=(150_000, 2))
    with pytest.raises(kstat.KstatError, match=r"GB of memory.*rank"):
        kstat.hsic_test("y ~ x", {"x": x, "y": x[::-1]}, rank="full", null="bootstrap")


@pytest.mark.parametrize("pairs", [[(0, 1)], [(0, 1), (1, 2), (2, 2)]])
def test_sorting_gives_the_sums_of_tied_and_incomplete_columns(monkeypatch, pairs):
    monkeypatch.setattr("kstat.grams.sorting.ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    values, kept = rng.normal(size=(3, 40)).round(1), rng.random(40) < 0.8
    lines = Lines.of(values, values.argsort(axis=1), np.arange(3), np.tile(kept, (3, 1)))
    for pair, found in zip(pairs, lines.pair_sums(np.array(pairs)), strict=True):
        a, b = (slow.centred(slow.distances(values[k, kept]) / -2) for k in pair)
        own = [x for m in (a, b) for x in (m.trace(), (m * m).sum(), (m.diagonal() ** 2).sum())]
        mixed = [(a * b).sum(), a.diagonal() @ b.diagonal()]
        assert found == pytest.approx([kept.sum(), *own, *mixed])


@pytest.mark.parametrize(
    ("strata", "epsilon"), [(None, 1e-2), (Strata(np.minimum(np.arange(N) // 2, 3 + LEVELS)), None)]
)
def test_many_levels_are_permuted_as_their_matrices_are(strata, epsilon):
    skewed = np.unique(np.random.default_rng(1).geometric(0.07, N), return_inverse=True)[1]
    sides = nominal(np.minimum(MANY, 40), Distance()), nominal(skewed, Groups())
    pairings = permutations(N, 20, np.random.default_rng(0), strata=strata and strata.codes)
    held = DenseGrams(*sides, strata, epsilon)
    want = held.permuted(pairings)
    for route in (LevelGrams, LowRankGrams):
        grams = route(sides, tuple(map(features.exact_features, sides)), strata, epsilon)
        assert grams.permuted(pairings) == pytest.approx(want, abs=1e-3 * want.std())
        assert np.array(grams.diagonals()) == pytest.approx(np.array(held.diagonals()), rel=1e-4)
        assert grams.sums.x.square == pytest.approx(held.sums.x.square, rel=1e-5)


@pytest.mark.parametrize("test", [kstat.hsic_test, kstat.hsnic_test, kstat.dcov_test])
def test_the_quick_routes_of_one_column_are_exact(test):
    x, e = np.random.default_rng(2).lognormal(size=(2, 400))
    auto, held = (test("y ~ x", {"x": x, "y": x + e}, null="gamma", rank=r) for r in ("auto", 400))
    assert auto.statistic == pytest.approx(held.statistic, rel=1e-8)
    assert "rank" not in auto.parameters


def test_a_large_ridge_regression_is_the_same_in_panels(monkeypatch):
    gram = slow.centred(SMOOTH[0].matrix())
    want = np.linalg.inv(gram / (N * 1e-3) + np.eye(N))
    for piece in (N**3, 70 * N**2):
        monkeypatch.setattr(pca, "PIECE", piece)
        assert pca.ridge_residuals(gram.copy(), 1e-3, "y") == pytest.approx(want, abs=1e-11)
        assert pca.ridge_residuals(gram.copy(), 1e-3, "y", V) == pytest.approx(want @ V)


@pytest.mark.parametrize("design", [{}, {"cluster": "c"}, {"weights": "w"}])
def test_regularised_indicators_stay_sparse_and_exact(design):
    data = {"y": U, "a": MANY, "c": np.arange(N) // 5, "w": 1.0 + LEVELS}
    held, sparse = (
        kstat.hsnic_test("y ~ C(a)", data, rank=rank, n_resamples=99, rng=1, **design)
        for rank in ("full", "auto")
    )
    assert (sparse.statistic, sparse.effect) == pytest.approx((held.statistic, held.effect))
    assert sparse.pvalue == pytest.approx(held.pvalue, abs=0.02 if design else 0.2)


def test_the_divergence_of_a_large_table_is_its_corrected_contingency():
    other = (MANY + LEVELS) % 40
    result = kstat.hsnic_test("C(a) ~ C(b)", {"a": MANY, "b": other}, null="gamma")
    want = stats.chi2_contingency(stats.contingency.crosstab(MANY, other).count)
    assert result.estimate["chi2_divergence"] == pytest.approx(
        want.statistic / N - want.dof / (N - 1)
    )
