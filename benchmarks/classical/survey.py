"""Level and power of the design-based tests and of the analysis of covariance, at 5%.

    python -m benchmarks classical-survey --runs 1000 [-k WORD] [--power]

Beside each stands the textbook's answer: the plain sandwich on one degree of freedom less than
there are units, as in survey's svyttest; or the classical analysis of covariance.
"""

import numpy as np
from scipy import stats
from scipy.special import expit

import kstat
from benchmarks.console import header, row


def weighted(n, variation, share=0.5):
    """Lognormal weights with this coefficient of variation, unrelated to the data."""

    def draw(rng):
        w = rng.lognormal(0, np.sqrt(np.log1p(variation**2)), n)
        return {"x": rng.normal(size=n), "e": rng.normal(size=n), "w": w, "cut": share}

    return draw


def oversampled(n, strength):
    """Rows with a high e are sampled more often if x is high, and their weights undo it."""

    def draw(rng):
        x, e = rng.normal(size=(2, 60 * n))
        chance = expit(strength * e * np.sign(x) - 2) + 0.005
        chance *= n / chance.sum()
        kept = rng.random(len(x)) < chance
        return {"x": x[kept], "e": e[kept], "w": 1 / chance[kept], "cut": 0.5}

    return draw


def thinned(n, chance):
    """Rows with a high e and a high x are kept with this chance, so a sample may hold none."""

    def draw(rng):
        x, e = rng.normal(size=(2, n))
        chances = np.where((x > 0) & (e > 0.84), chance, 1.0)
        kept = rng.random(n) < chances
        return {"x": x[kept], "e": e[kept], "w": 1 / chances[kept], "cut": 0.5}

    return draw


def clustered(sizes, treated=None, variation=0.0, rho=0.3):
    """x belongs to the cluster, and is high in so many of them; or else it varies within."""

    def draw(rng):
        unit = np.arange(len(sizes)).repeat(sizes)
        n, (a, b) = len(unit), rng.normal(size=(2, len(sizes)))
        data = weighted(n, variation)(rng)
        data["e"] = np.sqrt(rho) * a[unit] + np.sqrt(1 - rho) * data["e"]
        data["x"] = (b[unit] + data["x"]) / np.sqrt(2)
        if treated:
            data["x"] = (np.abs(b) * np.where(rng.permutation(len(b)) < treated, 1, -1))[unit]
        return {**data, "unit": unit}

    return draw


DESIGNS = {
    "600 rows, weights of CV 1": weighted(600, 1),
    "600 rows, CV 2": weighted(600, 2),
    "100 rows, CV 2": weighted(100, 2),
    "100 rows, CV 2, a group of 20%": weighted(100, 2, 0.2),
    "300 rows, informative weights": oversampled(300, 1.0),
    "200 rows, one cell seldom sampled": thinned(200, 0.15),
    "8 clusters of 20": clustered([20] * 8, 4),
    "12 clusters, 3 treated": clustered([15] * 12, 3),
    "10 clusters of 3 to 80": clustered([3, 4, 5, 6, 8, 10, 15, 20, 40, 80], 5),
    "10 clusters, x within, CV 2": clustered([20] * 10, None, 2),
    "40 clusters, CV 1": clustered([8] * 40, 20, 1),
}
# For each: the test, and y and x from the normal scores e and x and the share of the high group.
QUESTIONS = {
    "t": ("t_test", lambda e, x, cut: (e, x > stats.norm.isf(cut))),
    "t, skewed": ("t_test", lambda e, x, cut: (np.exp(0.7 * e), x > stats.norm.isf(cut))),
    "t, 10% events": ("t_test", lambda e, x, cut: (1.0 * (e > 1.28), x > stats.norm.isf(cut))),
    "r": ("cor_test", lambda e, x, cut: (e, x)),
    "2 by 2": ("chisq_test", lambda e, x, cut: (e > 0.84, x > stats.norm.isf(cut))),
    "4 by 3": (
        "chisq_test",
        lambda e, x, cut: (np.digitize(e, [-1, 0, 1]), np.digitize(x, [-0.5, 0.5])),
    ),
}


def plain_sandwich(y, x, w, unit):
    """The p-value of the weighted slope."""
    y, x = (side - np.average(side, weights=w) for side in (y, x))
    slope = (w * x) @ y / ((w * x) @ x)
    scores = np.bincount(unit, w * x * (y - slope * x))
    units = len(scores)
    t = (w * x) @ y / np.sqrt(scores @ scores * units / (units - 1))
    return 2 * stats.t.sf(abs(t), units - 2)


def survey_pvalues(rng, design, effect):
    data = design(rng)
    unit = data.get("unit", np.arange(len(data["w"])))
    e = data["e"] + effect * np.sign(data["x"] - stats.norm.isf(data["cut"]))
    options = {"weights": "w", "cluster": "unit" if "unit" in data else None, "progress": False}
    for test, sides in QUESTIONS.values():
        y, x = sides(e, data["x"], data["cut"])
        try:
            frame = {"y": y, "x": x, "w": data["w"], "unit": unit}
            yield getattr(kstat, test)("y ~ x", frame, **options).pvalue
        except kstat.KstatError:
            yield np.nan
    yield plain_sandwich(e, data["x"] > stats.norm.isf(data["cut"]), data["w"], unit)


def trial(sizes, noise, covariates=1):
    def draw(rng, effect):
        arm = np.arange(len(sizes)).repeat(sizes)
        z = rng.normal(size=(len(arm), covariates))
        shift = effect * np.sqrt(1 / sizes[0] + 1 / sizes[1]) * (arm == 0)
        return {"y": z.sum(axis=1) + noise(rng, arm == 0, z[:, 0]) + shift, "arm": arm, "z": z}

    return draw


def normal(rng, first, z):
    return rng.normal(size=len(z))


TRIALS = {
    "15 and 15": trial([15, 15], normal),
    "8 and 24": trial([8, 24], normal),
    "20 and 60, 3 covariates": trial([20, 60], normal, 3),
    "8, 12 and 24": trial([8, 12, 24], normal),
    "8 noisy and 24": trial([8, 24], lambda r, a, z: normal(r, a, z) * (1 + 2 * a)),
    "5 noisy and 30": trial([5, 30], lambda r, a, z: normal(r, a, z) * (1 + 3 * a)),
    "8 and 24, skewed": trial([8, 24], lambda r, a, z: r.exponential(size=len(z))),
    "8 and 24, lognormal": trial([8, 24], lambda r, a, z: r.lognormal(size=len(z)) / 2.16),
    "10 and 30, slopes differ": trial([10, 30], lambda r, a, z: normal(r, a, z) + 1.5 * a * z),
}


def trial_pvalues(rng, design, effect):
    data = design(rng, effect)
    for options in ({}, {"equal_var": True, "null": "asymptotic"}):
        yield kstat.t_test("y ~ arm | z", data, n_resamples=199, rng=rng, **options).pvalue


def add_arguments(parser):
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--power", action="store_true", help="shift one group")
    parser.add_argument("-k", default="", help="only the designs with this in their name")


def run(args):
    panels = (
        (DESIGNS, survey_pvalues, 0.25, [*QUESTIONS, "t, plain sandwich"]),
        (TRIALS, trial_pvalues, 3.0, ["Robust", "Classical"]),
    )
    for designs, pvalues, effect, names in panels:
        header("Design", *names)
        for name in filter(lambda name: args.k in name, designs):
            streams = np.random.default_rng(args.seed).spawn(args.runs)
            found = np.array(
                [list(pvalues(r, designs[name], effect * args.power)) for r in streams]
            )
            rates = (found <= 0.05).sum(axis=0) / np.isfinite(found).sum(axis=0)
            row(name, *(100 * rates), digits=1)
