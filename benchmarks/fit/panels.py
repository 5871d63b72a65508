"""The level of gof_test with fitted parameters, and its power beside Shapiro-Wilk and energy."""

import json
import subprocess

import numpy as np
from scipy import stats

import kstat
from benchmarks.panels import Panel, one_by_one

DRAWS = 199
MVNORM_SCRIPT = """
set.seed(1)
cases <- jsonlite::fromJSON(file("stdin"), simplifyVector = FALSE)
for (x in cases) cat(energy::mvnorm.etest(matrix(unlist(x), length(x), byrow = TRUE),
                                          R = 199)$p.value, "\\n")
"""


def r_mvnorm(problems, seeds):
    samples = json.dumps([data["x"].tolist() for _, data in problems])
    command = ["Rscript", "-e", MVNORM_SCRIPT]
    done = subprocess.run(command, input=samples, stdout=subprocess.PIPE, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def sample(law, size, change=lambda x: x, **options):
    """Draws of a SciPy law or of a function of a generator and a size, and the test's options."""

    def scenario(rng):
        x = law.rvs(size, random_state=rng) if hasattr(law, "rvs") else law(rng, size)
        return "~ x", {"x": change(x), "options": options}

    return scenario


def gof(formula, data, seed):
    test = kstat.gof_test(formula, {"x": data["x"]}, n_resamples=DRAWS, rng=seed, **data["options"])
    return test.pvalue


def mixture(share, shift=0.0, scale=1.0):
    """Standard normal rows, of which a share are scaled and then moved."""

    def draw(rng, size):
        x = rng.normal(size=size)
        moved = rng.random(len(x)) < share
        x[moved] = scale * x[moved] + shift
        return x

    return draw


def comb(rng, size):
    return rng.binomial(4, 0.5, size) + 0.24 * rng.normal(size=size)


def student(df):
    return lambda rng, size: rng.normal(size=size) / np.sqrt(rng.chisquare(df, (size[0], 1)) / df)


def mixed(x):
    """The columns under a fixed linear map, which keeps a normal sample normal."""
    return x @ np.random.default_rng(5).normal(size=(x.shape[1],) * 2)


def first(function):
    """Normal columns, the first of which is replaced by a function of all."""
    return lambda x: np.column_stack([function(*x.T), x[:, 1:]])


def rounded(step):
    return lambda x: np.round(x / step) * step


def fitted(law, size, change=lambda x: x, **fixed):
    return sample(law, size, change, distribution=law.dist, fixed=fixed or None)


N = stats.norm()
LEVEL = {
    "normal, 10 rows": fitted(N, 10),
    "normal, 100 rows": fitted(N, 100),
    "normal, rounded to half an sd": fitted(N, 500, rounded(0.5)),
    "normal, 5 columns": sample(N, (60, 5), mixed),
    "normal, 2 rounded columns": sample(N, (1000, 2), lambda x: rounded(0.5)(x.cumsum(axis=1))),
    "exponential with its origin": fitted(stats.expon(3, 2), 50),
    "uniform": fitted(stats.uniform(), 60),
    "gamma, 3 parameters": fitted(stats.gamma(2), 80),
    "Weibull from 0, rounded": fitted(stats.weibull_min(1.5), 300, rounded(0.1), loc=0),
    "t(5)": fitted(stats.t(5), 100),
    "t, at its normal limit": sample(N, 100, distribution="t"),
    "Poisson(0.7)": fitted(stats.poisson(0.7), 60),
    "negative binomial": fitted(stats.nbinom(3, 0.3), 100),
    "Stein, t(5)": sample(stats.t(5), 100, score=lambda x: -6 * x / (5 + x**2)),
    "Stein, 3 normal columns": sample(N, (50, 3), score=np.negative),
    "Stein, logistic, 25 rows": sample(stats.logistic(), 25, score=lambda x: -np.tanh(x / 2)),
    "Stein, Gumbel, 60 rows": sample(stats.gumbel_r(), 60, score=lambda x: np.exp(-x) - 1),
}
DEVELOPMENT = {
    "t(4)": sample(stats.t(4), 80),
    "uniform": sample(stats.uniform(), 50),
    "beta(2, 2)": sample(stats.beta(2, 2), 120),
    "exponential": sample(stats.expon(), 15),
    "gamma(5)": sample(stats.gamma(5), 60),
    "beta(2, 4)": sample(stats.beta(2, 4), 80),
    "Laplace": sample(stats.laplace(), 60),
    "two modes": sample(mixture(0.5, 3), 80),
    "5% outliers": sample(mixture(0.05, scale=4), 50),
    "comb": sample(comb, 200),
}
DEVELOPMENT_5 = {
    "t(10)": sample(student(10), (80, 5)),
    "uniform": sample(stats.uniform(), (80, 5), mixed),
    "gamma(6)": sample(stats.gamma(6), (80, 5), mixed),
    "two modes": sample(mixture(0.5, 2.2), (120, 5)),
    "unequal modes": sample(mixture(0.2, 1.6), (100, 5)),
    "banana": sample(N, (80, 5), first(lambda a, b, *_: a + 0.6 * b**2)),
    "t(6)": sample(student(6), (50, 5)),
    "Laplace columns": sample(stats.laplace(), (60, 5)),
    "lognormal(0.3), mixed": sample(stats.lognorm(0.3), (60, 5), mixed),
    "beta(2, 2) columns": sample(stats.beta(2, 2), (150, 5)),
    "one exponential, mixed": sample(
        N, (60, 5), lambda x: mixed(first(lambda a, *_: stats.expon.ppf(N.cdf(a)))(x))
    ),
    "10% outliers": sample(mixture(0.1, scale=2), (80, 5)),
    "three tenths moved": sample(mixture(0.3, 2.0), (100, 5), mixed),
    "normal margins, a cross": sample(
        N, (100, 5), first(lambda a, b, c, *_: np.abs(a) * np.sign(b * c))
    ),
    "a spread that varies": sample(N, (100, 5), first(lambda a, b, *_: a * np.exp(b / 2))),
    "a wave": sample(N, (150, 5), first(lambda a, b, *_: 0.6 * a + np.cos(2 * b))),
}
UNTUNED = {
    "logistic": sample(stats.logistic(), 200),
    "t(3)": sample(stats.t(3), 40),
    "Cauchy": sample(stats.cauchy(), 12),
    "lognormal(0.4)": sample(stats.lognorm(0.4), 40),
    "Gumbel": sample(stats.gumbel_r(), 50),
    "half-normal": sample(stats.halfnorm(), 30),
    "skew normal(3)": sample(stats.skewnorm(3), 100),
    "triangular": sample(stats.triang(0.5), 300),
    "arcsine": sample(stats.arcsine(), 20),
    "truncated at 2 sd": sample(stats.truncnorm(-2, 2), 200),
    "a shoulder": sample(mixture(0.2, 2.5), 100),
    "a spike": sample(mixture(0.15, 0.5, 0.05), 120),
    "a narrow core": sample(mixture(0.3, scale=0.2), 80),
    "a gap": sample(N, 300, lambda x: x[np.abs(x - 0.4) > 0.13]),
}
UNTUNED_5 = {
    "Gumbel columns, mixed": sample(stats.gumbel_r(), (50, 5), mixed),
    "multivariate t(8)": sample(student(8), (70, 5)),
    "triangular columns, mixed": sample(stats.triang(0.1), (120, 5), mixed),
    "a tenth moved": sample(mixture(0.1, 1.8), (70, 5)),
    "one column follows a product of two": sample(
        N, (70, 5), first(lambda a, b, c, *_: a + 0.8 * b * c)
    ),
    "one column follows the larger of two, mixed": sample(
        N, (90, 5), lambda x: mixed(first(lambda a, b, c, *_: 0.5 * a + np.maximum(b, c))(x))
    ),
    "a correlation whose sign varies": sample(
        N, (90, 5), first(lambda a, b, c, *_: 0.6 * a + 0.8 * b * np.sign(np.abs(c) - 0.67))
    ),
    "a ring in two columns": sample(
        N, (90, 5), lambda x: np.hstack([x[:, :2] / np.hypot(*x.T[:2])[:, None] ** 0.6, x[:, 2:]])
    ),
}
OTHER_LAWS = {
    "lognormal as gamma": sample(stats.lognorm(0.8), 150, distribution="gamma", fixed={"loc": 0}),
    "Weibull(1.4) as exponential": sample(stats.weibull_min(1.4), 100, distribution="expon"),
    "uniform as t": sample(stats.uniform(), 80, distribution="t"),
    "negative binomial as Poisson": sample(stats.nbinom(5, 0.6), 80, distribution="poisson"),
    "N(0.3, 1) as N(0, 1)": sample(stats.norm(0.3), 80, distribution=N),
    "Stein: N(0.3, 1)": sample(stats.norm(0.3), 80, score=np.negative),
    "Stein: Laplace": sample(stats.laplace(0, 0.5**0.5), 200, score=np.negative),
    "Stein: t(5), 3 columns": sample(student(5), (150, 3), score=np.negative),
}

KSTAT = {"gof_test": one_by_one(gof)}
SHAPIRO = {"Shapiro-Wilk": one_by_one(lambda _, data, seed: stats.shapiro(data["x"]).pvalue)}
ENERGY = {"R energy": r_mvnorm}
PANELS = [
    Panel("fit-level", "true laws, with fitted parameters", LEVEL, KSTAT, level=0.07),
    Panel("fit-development", "departures from normality", DEVELOPMENT, KSTAT, SHAPIRO),
    Panel("fit-development-5", "the same in five columns", DEVELOPMENT_5, KSTAT, ENERGY),
    Panel(
        "fit-untuned", "departures from normality in one column", UNTUNED, KSTAT, SHAPIRO, power=0.5
    ),
    Panel(
        "fit-untuned-5",
        "departures from normality in five columns",
        UNTUNED_5,
        KSTAT,
        ENERGY,
        power=0.5,
    ),
    Panel("fit-untuned-laws", "departures from other laws", OTHER_LAWS, KSTAT, power=0.5),
]
