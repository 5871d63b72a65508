from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from kstat.adaptive.aggregation import log_inverse_sum, observed_scores
from kstat.adaptive.dictionary import KernelDictionary
from kstat.adaptive.features import Member, level_indicators, stored
from kstat.adaptive.moments import NullMoments, summarise
from kstat.grams.blockwise import blockwise_scores
from kstat.grams.centred import Strata
from kstat.grams.family import Family, permuted_scores
from kstat.kernels.scaling import normal_scores, soft_winsorised
from kstat.nulls.permutations import permutations as pairings
from kstat.nulls.resampled import resampled_pvalue


def dictionary_of(values):
    weights = (np.ones(values.shape[1]), np.arange(values.shape[1]) / 4)
    return KernelDictionary(
        [stored(values).with_members(*(Member("", 1, w) for w in weights))], len(values)
    )


def test_moments_are_those_of_all_permutations():
    x, y = map(dictionary_of, np.random.default_rng(0).lognormal(size=(2, 6, 3)))
    f, g = x.family.features, y.family.features
    every = [x.weights @ (f.T @ g[list(o)]) ** 2 @ y.weights.T for o in permutations(range(6))]
    moments = NullMoments.exact(summarise(x), summarise(y))
    np.testing.assert_allclose(observed_scores(x, y), every[0], rtol=1e-5)
    np.testing.assert_allclose(moments.mean, np.mean(every, axis=0, dtype=float), rtol=1e-4)
    np.testing.assert_allclose(moments.sd, np.std(every, axis=0, dtype=float), rtol=1e-4)


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 1], [0, 0, 1, 0, 0]])
def test_sparse_levels_have_the_summary_of_dense_ones(weights):
    codes = np.repeat(np.arange(5), [1, 2, 3, 7, 9])
    groups = (level_indicators(codes, sparse) for sparse in (True, False))
    member = Member("", 1, np.array(weights))
    a, b = (summarise(KernelDictionary([g.with_members(member)], 22))[0] for g in groups)
    for value in (lambda s: s.sums.u_square, lambda s: s.diagonal_cube, lambda s: s.skew):
        assert value(a) == pytest.approx(value(b), rel=1e-4)


@pytest.mark.parametrize("df", [1, 4, 200])
def test_approximate_pvalues_follow_the_chi_square_tail(df):
    pvalues = np.array([0.7, 0.3, 0.05, 0.001])
    moments = NullMoments(*np.array([[df], [(2 * df) ** 0.5], [(8 / df) ** 0.5]]))
    found = np.exp(-moments.neg_log_p(stats.chi2.isf(pvalues, df)))
    np.testing.assert_allclose(found, pvalues, rtol=0.25)


def test_combination_is_the_weighted_sum_of_inverse_pvalues():
    pvalues, prior = np.array([[0.5, 0.01], [1e-300, 0.2]]), np.array([[0.5, 0.3], [0, 0.2]])
    assert log_inverse_sum(-np.log(pvalues), prior) == pytest.approx(np.log10(1 + 30 + 1))


def families(codes, rng):
    values = rng.normal(size=(2, len(codes), 3)) * (1 + codes[:, None] % 3)
    for code in np.unique(codes):
        values[:, codes == code] -= values[:, codes == code].mean(axis=1, keepdims=True)
    return (Family.single(side.astype(np.float32)) for side in values)


@pytest.mark.parametrize("sizes", [[3000], [1500, 500, 1000], [900] + [30] * 50 + [2] * 300])
def test_blocks_give_the_null_of_all_permutations(sizes):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    strata, (x, y) = Strata(codes) if len(sizes) > 1 else None, families(codes, rng)
    blocks = blockwise_scores(x.take, y.take, 3000, 2000, rng, strata).ravel()
    whole = permuted_scores(x, y, pairings(3000, 2000, rng, strata=codes), strata).ravel()
    assert blocks[0] == pytest.approx(whole[0], rel=1e-4)
    shares = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(np.quantile(blocks, shares), np.quantile(whole, shares), rtol=0.12)


@pytest.mark.parametrize("sizes", [[900], [500, 200] + [20] * 10])
def test_blocks_score_one_kernel_as_they_do_among_several(sizes):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    strata = Strata(codes) if len(sizes) > 1 else None
    features = rng.normal(size=(2, 900, 100)).astype(np.float32)
    weights = rng.random((2, 100), np.float32)

    def scores(kernels):
        y, x = (Family(side, weights[:kernels]).take for side in features)
        return blockwise_scores(y, x, 900, 1500, np.random.default_rng(1), strata)[:, 0, 0]

    np.testing.assert_allclose(scores(1), scores(2), rtol=1e-5)


def test_blocks_hold_the_level_for_a_group_of_three():
    rng = np.random.default_rng(0)
    y = Family.single(np.float32((np.arange(320) < 3) - 3 / 320)[:, None])

    def pvalue():
        values = rng.lognormal(size=(320, 1))
        x = Family.single(np.float32(values - values.mean()))
        return resampled_pvalue(blockwise_scores(x.take, y.take, 320, 99, rng).ravel(), 1e-6)

    assert stats.kstest([pvalue() for _ in range(150)], "uniform").pvalue > 0.01


def test_taming_keeps_the_bulk_straight_and_bounds_an_outlier():
    column = np.append(np.linspace(-1, 1, 99), 1e300)
    values = soft_winsorised(column)
    np.testing.assert_allclose(np.diff(values[:-1], 2), 0, atol=1e-12)
    assert values[-2] < values[-1] < 5


def test_normal_scores_use_mid_ranks():
    column = np.array([3.0, 1, 3, 7, 0])
    expected = stats.zscore(stats.norm.ppf((stats.rankdata(column) - 0.5) / 5))
    np.testing.assert_allclose(normal_scores(column), expected)
