"""The statistics computed slowly and directly from their definitions."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def column(x):
    return np.asarray(x, dtype=float).reshape(len(x), -1)


def distances(x, metric="euclidean"):
    return squareform(pdist(column(x), metric))


def median_gram(x):
    d = distances(column(x) / column(x).std(axis=0))
    return np.exp(-(d**2) / (2 * np.median(d[d > 0]) ** 2))


def delta(levels):
    return np.equal.outer(levels, levels).astype(float)


def centred(gram):
    h = np.eye(len(gram)) - 1 / len(gram)
    return h @ gram @ h


def u_centred(gram):
    n = len(gram)
    hollow = gram - np.diag(np.diag(gram))
    rows = hollow.sum(axis=1) / (n - 2)
    out = hollow - rows - rows[:, None] + hollow.sum() / ((n - 1) * (n - 2))
    return out - np.diag(np.diag(out))


def regularised(gram, epsilon):
    g = centred(gram)
    return g @ np.linalg.inv(g + len(g) * epsilon * np.eye(len(g)))


def hsic_statistic(k, m):
    return np.trace(centred(k) @ centred(m)) / len(k)


def mmd_statistic(k, groups):
    total = 0.0
    for level in np.unique(groups):
        member = groups == level
        difference = member / member.sum() - 1 / len(k)
        total += member.sum() * difference @ k @ difference
    return total


def dhsic_statistic(grams):
    joint = np.prod(grams, axis=0).mean()
    product = np.prod([k.mean() for k in grams])
    mixed = np.prod([k.mean(axis=1) for k in grams], axis=0).mean()
    return len(grams[0]) * (joint + product - 2 * mixed)


def rejection_rate(test, make, runs, **options):
    """The share of seeded data sets from ``make(rng) -> (formula, data)`` rejected at 5%."""
    streams = np.random.default_rng(0).spawn(runs)
    return np.mean([test(*make(rng), rng=rng, **options).pvalue <= 0.05 for rng in streams])


def assert_level(test, make, **options):
    """Of 300 true nulls 15 are due. A level of 10% gives 23 or fewer one time in ten."""
    assert rejection_rate(test, make, 300, n_resamples=39, n_jobs=1, **options) <= 23 / 300
