"""The kernels against their definitions."""

import definitions as slow
import numpy as np
import pytest
from scipy import special, stats
from scipy.spatial.distance import pdist

import kstat
from kstat import kernels
from kstat.kernels.distances import median_distance, separations
from kstat.kernels.points import Points

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(40, 3)) * [1, 10, 0.1], rng.exponential(size=(40, 2))
G = rng.choice(list("abc"), 40)
DATA = {"x": X, "y": Y, "g": G}
D = slow.distances(X)


def matern(nu):
    t = np.sqrt(2 * nu) * np.where(D > 0, D, 1e-10) / 7
    return 2 ** (1 - nu) / special.gamma(nu) * t**nu * special.kv(nu, t)


GRAMS = [
    (kernels.Gaussian(7), np.exp(-(D**2) / 98)),
    (kernels.Laplace(7), np.exp(-slow.distances(X, "cityblock") / 7)),
    *((kernels.Matern(7, nu), matern(nu)) for nu in (0.5, 1.5, 2.5, 0.8)),
    (kernels.InverseMultiquadric(7), (1 + D**2 / 49) ** -0.5),
    (kernels.Sinc(7), np.sinc((X[:, None] - X) / (7 * np.pi)).prod(axis=2)),
    (kernels.Distance(0.7), -(D**0.7) / 2),
    (kernels.Linear(), X @ X.T),
    (kernels.Polynomial(3, 2.0), (X @ X.T + 2) ** 3),
    (kernels.Gaussian(7) + 3 * kernels.Linear(), np.exp(-(D**2) / 98) + 3 * X @ X.T),
    (kernels.Gaussian(7) * kernels.Linear(), np.exp(-(D**2) / 98) * (X @ X.T)),
    (lambda a, b: (a @ b.T) ** 2, (X @ X.T) ** 2),
]


@pytest.mark.parametrize(("kernel", "gram"), GRAMS)
def test_each_kernel_has_its_form(kernel, gram):
    result = kstat.mmd_test("x ~ g", DATA, kernel=kernel, scale=False, n_resamples=9)
    assert result.statistic == pytest.approx(slow.mmd_statistic(gram, G), rel=1e-8)


def test_exponential_kernel_on_standardised_columns():
    z = stats.zscore(X, ddof=1)
    result = kstat.mmd_test("x ~ g", DATA, kernel="exponential")
    assert result.statistic == pytest.approx(slow.mmd_statistic(np.exp(z @ z.T), G))


def test_the_median_rule_uses_the_kernels_own_metric_and_skips_ties():
    x = rng.integers(0, 3, (40, 2))
    d = slow.distances(x, "cityblock")
    result = kstat.mmd_test("x ~ g", {"x": x, "g": G}, kernel="laplace", scale=False)
    assert result.parameters["bandwidth"] == np.median(d[d > 0])


def test_sinc_with_a_mismatch_reads_the_factors():
    codes = np.unique(G, return_inverse=True)[1]
    points = Points(40, (X[:, :1],), (codes,))
    expected = np.sinc(np.subtract.outer(X[:, 0], X[:, 0]) / (2 * np.pi))
    expected *= np.exp(-3 * np.not_equal.outer(G, G) / 8)
    np.testing.assert_allclose(kernels.Sinc(2.0, mismatch=3).gram(points, points), expected)
    data = {"y": Y[:, 0] + 5 * codes, "x": X[:, 0], "g": G}
    assert kstat.hsic_test("y ~ x + g", data, kernel=kernels.Sinc(mismatch=1), rng=1).pvalue < 0.01


@pytest.mark.parametrize("mismatch", [-1, np.nan, "1"])
def test_a_mismatch_is_a_number_from_zero(mismatch):
    with pytest.raises(kstat.KstatError, match="mismatch must be a finite number from 0"):
        kernels.Gaussian(mismatch=mismatch)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("n", [2, 3, 4, 61, 200])
def test_the_median_gap_of_one_column_is_that_of_all_pairs(n, power):
    rng = np.random.default_rng(n)
    for column in (rng.standard_cauchy(n) ** 3, np.arange(n) % 3, rng.normal(size=n).round(1)):
        gaps = pdist(column[:, None])
        want = np.median(gaps[gaps > 0])
        assert median_distance(Points.of(column), power) == pytest.approx(want, rel=1e-14)


def test_wide_rows_keep_their_ties_and_their_small_distances():
    rows = np.random.default_rng(0).normal(size=(20, 64))
    rows = np.vstack([rows, rows, rows + 1e-9, rows + 1e200 * (np.arange(20) == 0)[:, None]])
    got = separations(Points.of(rows), Points.of(rows))[np.triu_indices(80, 1)]
    assert got == pytest.approx(pdist(rows, "sqeuclidean"), rel=1e-12, abs=0)
