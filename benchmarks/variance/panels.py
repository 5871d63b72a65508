"""The level and power of anova and dispersion_test. In anova the last term is the one tested."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform

import kstat
from benchmarks.panels import Panel, one_by_one, or_no_rejection

DRAWS = 199


def p_value(formula, data, seed, **options):
    cluster = "id" if "id" in data else None
    table = kstat.anova(formula, data, n_resamples=DRAWS, rng=seed, cluster=cluster, **options)
    return table.tidy()["p_value"].iloc[-1]


def pooled(formula, data, seed):
    rows = {name: values for name, values in data.items() if name != "id"}
    return p_value(formula, rows, seed, null="permutation")


def spread(formula, data, seed):
    cluster = "id" if "id" in data else None
    return kstat.dispersion_test(formula, data, n_resamples=DRAWS, rng=seed, cluster=cluster).pvalue


def levene(formula, data, seed):
    from scipy import stats

    result = kstat.dispersion_test(formula, data, n_resamples=1)
    df = result.parameters["df"]
    return stats.f.sf(result.parameters.get("Levene's F", 0), df, result.n - df - 1)


def errors(law, shape, rng):
    """Errors with mean 0 and variance 1."""
    return {
        "normal": lambda: rng.normal(size=shape),
        "t": lambda: rng.standard_t(4, shape) / 2**0.5,
        "skewed": lambda: rng.exponential(size=shape) - 1,
        "gamma": lambda: (rng.gamma(2, size=shape) - 2) / 2**0.5,
        "lognormal": lambda: (rng.lognormal(size=shape) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
        "rare": lambda: ((rng.random(shape) < 0.1) - 0.1) / 0.3,
    }[law]()


def labels(codes):
    return np.array(list("abcdefghijklmnop"))[codes]


def one_way(rng, sizes, spreads=1, width=1, law="normal", shift=0.0, apart=0.0):
    """The first group is shifted, and all lie ``apart``."""
    a = np.repeat(np.arange(len(sizes)), sizes)
    y = errors(law, (len(a), width), rng) * np.broadcast_to(spreads, len(sizes))[a, None]
    return "y ~ a", {"y": y + (shift * (a == 0) + apart * a)[:, None], "a": labels(a)}


def two_way(rng, cells, right, width=1, law="normal", shift=0.0, power=0.7):
    """Smaller cells have larger spreads. b and x are active, and so is a under a * b."""
    cells = np.array(cells)
    a, b = np.divmod(np.repeat(np.arange(cells.size), cells.ravel()), cells.shape[1])
    x = rng.normal(size=len(a)) + a
    mean = 2.0 * b + 1.5 * x * ("x" in right) + (2.0 * a if "*" in right else shift * (a == 0))
    spreads = (cells.max() / cells[a, b]) ** power
    y = mean[:, None] + spreads[:, None] * errors(law, (len(a), width), rng)
    return f"y ~ {right}", {"y": y, "a": labels(a), "b": labels(b), "x": x}


def slope(rng, n, width=1):
    """The spread grows with a skewed x."""
    x, b = rng.lognormal(0, 0.7, n), rng.integers(3, size=n)
    y = 2.0 * b[:, None] + (0.3 + x[:, None]) * rng.normal(size=(n, width))
    return "y ~ b + x", {"y": y, "x": x, "b": labels(b)}


def community(rng, sizes, shift=0.0):
    """Bray-Curtis between overdispersed counts of 25 species, which follow b."""
    a = np.repeat(np.arange(len(sizes)), sizes)
    b = rng.random(len(a)) < 0.3 + 0.4 * (a == 0)
    logs = rng.normal(1, 1, 25) + np.outer(b, rng.normal(0, 0.7, 25))
    logs += np.outer(a == 0, rng.normal(0, 1, 25)) * shift + rng.normal(0, 0.8, logs.shape)
    distances = squareform(pdist(rng.poisson(np.exp(logs)), "braycurtis"))
    return "dist(D) ~ b + a", {"D": distances, "a": labels(a), "b": b}


def blocks(rng, count, spreads, width=1, shift=0.0):
    b, a = np.divmod(np.arange(count * len(spreads)), len(spreads))
    y = np.array(spreads)[a, None] * rng.normal(size=(len(a), width))
    y += (3 * rng.normal(size=count)[b] + shift * (a == 0))[:, None]
    return "y ~ a | b", {"y": y, "a": labels(a), "b": b.astype(str)}


def clustered(rng, groups, right="b + a", spreads=1, width=1, law="normal", shift=0.0):
    """a is a trait of the clusters, and b varies within them, with a slope of each one's own."""
    own = np.repeat(np.arange(len(groups)), groups)
    ids = np.repeat(np.arange(len(own)), rng.integers(2, 10, len(own)))
    a, b = own[ids], rng.normal(size=len(ids))
    level, tilt = errors(law, (2, len(own), width), rng)[:, ids]
    y = level + 0.5 * tilt * b[:, None] + 0.7 * rng.normal(size=level.shape)
    y = y * np.broadcast_to(spreads, len(groups))[a, None]
    y += (b * (right == "b + a") + 2.0 * a * (right == "a + b") + shift * (a == 0))[:, None]
    return f"y ~ {right}", {"y": y, "a": labels(a), "b": b, "id": ids}


def drawn(rng, right, widths, law="normal"):
    """A new design each time: two to four levels of a, two or three of b, and cells of 3 to 30."""
    cells = np.geomspace(3, 30, 50).astype(int)[rng.integers(50, size=rng.integers(2, [5, 4]))]
    return two_way(rng, cells, right, rng.integers(*widths), law, power=rng.uniform(0.3, 1))


UNTUNED = {
    f"{right}, {law}, {name}": partial(drawn, right=right, widths=widths, law=law)
    for right in ("b + x + a", "x + a * b")
    for law in ("normal", "skewed")
    for name, widths in (("one column", (1, 2)), ("2 to 30 columns", (2, 31)))
}
WORDS = {
    name: f"{'an interaction' if '*' in name else 'a main effect'}, {name.split(', ', 1)[1]}"
    for name in UNTUNED
}
SKEWED = {
    "10 and 40 rows, exponential, spreads 3:1": partial(
        one_way, sizes=[10, 40], spreads=[3, 1], law="skewed"
    ),
    "7, 25 and 25 rows, gamma(2), spreads 4:1:2": partial(
        one_way, sizes=[7, 25, 25], spreads=[4, 1, 2], law="gamma"
    ),
    "12 and 50 rows, exponential, spreads 5:1, 2 columns": partial(
        one_way, sizes=[12, 50], spreads=[5, 1], law="skewed", width=2
    ),
    "15 and 45 rows, lognormal, spreads 3:1": partial(
        one_way, sizes=[15, 45], spreads=[3, 1], law="lognormal"
    ),
    "4 and 9 rows, normal, spreads 6:1": partial(one_way, sizes=[4, 9], spreads=[6, 1]),
    "8 and 24 clusters, exponential, spreads 3:1": partial(
        clustered, groups=[8, 24], spreads=[3, 1], law="skewed"
    ),
}
UNEVEN = [[4, 8], [10, 6], [24, 16]]
NULLS = {
    "6 and 30, spreads 4:1": partial(one_way, sizes=[6, 30], spreads=[4, 1]),
    "4, 12, 30, spreads 5:2:1": partial(one_way, sizes=[4, 12, 30], spreads=[5, 2, 1]),
    "the same in 10 columns": partial(one_way, sizes=[4, 12, 30], spreads=[5, 2, 1], width=10),
    "the same in 300 columns": partial(one_way, sizes=[4, 12, 30], spreads=[5, 2, 1], width=300),
    "six of 8, one wide": partial(one_way, sizes=[8] * 6, spreads=[5, 1, 1, 1, 1, 1]),
    "8 and 60, rare events": partial(one_way, sizes=[8, 60], law="rare"),
    "10 and 40, skewed, 3:1": partial(one_way, sizes=[10, 40], spreads=[3, 1], law="skewed"),
    "10 and 40, skewed, 3:1, 5 columns": partial(
        one_way, sizes=[10, 40], spreads=[3, 1], law="skewed", width=5
    ),
    "uneven cells, a": partial(two_way, cells=UNEVEN, right="b + x + a"),
    "uneven cells, a, t errors, 4 columns": partial(
        two_way, cells=UNEVEN, right="b + x + a", law="t", width=4
    ),
    "uneven cells, a, 100 columns": partial(two_way, cells=UNEVEN, right="b + x + a", width=100),
    "uneven cells, a:b": partial(two_way, cells=UNEVEN, right="a * b"),
    "uneven cells, a:b, 6 columns": partial(two_way, cells=UNEVEN, right="a * b", width=6),
    "a slope, fanning out": partial(slope, n=40),
    "Bray-Curtis, 6, 12, 22": partial(community, sizes=[6, 12, 22]),
    "8 blocks of 3, spreads 4:1:1": partial(blocks, count=8, spreads=[4, 1, 1], width=3),
    "5 and 15 clusters, spreads 3:1": partial(clustered, groups=[5, 15], spreads=[3, 1]),
    "6 and 24 clusters, skewed": partial(clustered, groups=[6, 24], law="skewed"),
    "12 clusters, a slope within": partial(clustered, groups=[6, 6], right="a + b", width=3),
}
EFFECTS = {
    "three of 4": partial(one_way, sizes=[4] * 3, shift=2.0),
    "three of 15": partial(one_way, sizes=[15] * 3, shift=0.8),
    "5, 15, 30": partial(one_way, sizes=[5, 15, 30], shift=1.4),
    "5, 15, 30 in 10 columns": partial(one_way, sizes=[5, 15, 30], shift=0.7, width=10),
    "the small group narrow": partial(one_way, sizes=[8, 40], spreads=[1, 3], shift=1.6),
    "even cells": partial(two_way, cells=[[6, 6]] * 3, right="b + x + a", shift=1.2),
    "Bray-Curtis, three of 8": partial(community, sizes=[8] * 3, shift=0.5),
    "10 pairs in 30 columns": partial(blocks, count=10, spreads=[1, 1], width=30, shift=0.35),
}
ALIKE = {
    "5, 15, 40": partial(one_way, sizes=[5, 15, 40], apart=3),
    "three of 5": partial(one_way, sizes=[5] * 3, apart=3),
    "10 and 40, skewed": partial(one_way, sizes=[10, 40], law="skewed", apart=3),
    "four of 20, skewed": partial(one_way, sizes=[20] * 4, law="skewed", apart=3),
    "5, 15, 40 in 10 columns": partial(one_way, sizes=[5, 15, 40], width=10, apart=3),
    "5, 15, 40 in 200 columns": partial(one_way, sizes=[5, 15, 40], width=200, apart=3),
    "15 and 60, rare events": partial(one_way, sizes=[15, 60], law="rare"),
    "5 and 15 clusters, 20 columns": partial(clustered, groups=[5, 15], right="a", width=20),
}
UNLIKE = {
    "three of 20": partial(one_way, sizes=[20] * 3, spreads=[2, 1, 1]),
    "8 and 30 in 10 columns": partial(one_way, sizes=[8, 30], spreads=[1.3, 1], width=10),
}
ANOVA = (
    {"anova": or_no_rejection(one_by_one(p_value))},
    {"permuted F": or_no_rejection(one_by_one(pooled))},
)
SPREAD = (
    {"dispersion_test": or_no_rejection(one_by_one(spread))},
    {"Levene's F": or_no_rejection(one_by_one(levene))},
)

PANELS = [
    Panel("anova-level", "anova under unequal spreads", NULLS, *ANOVA, level=0.07),
    Panel(
        "anova-untuned", "true nulls in random designs", UNTUNED, *ANOVA, level=0.07, words=WORDS
    ),
    Panel("anova-skewed", "true nulls with a small, wide group", SKEWED, *ANOVA, level=0.07),
    Panel("anova-power", "effects, by the groups' sizes", EFFECTS, *ANOVA, power=0.5),
    Panel("dispersion-level", "equal spreads, by the groups' sizes", ALIKE, *SPREAD, level=0.07),
    Panel("dispersion-power", "unequal spreads", UNLIKE, *SPREAD, power=0.5),
]
