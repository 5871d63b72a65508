"""Conditional tests on samples whose chance of being drawn depends on y, x and z."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.conditional.learned import LEVEL, TUNED
from benchmarks.conditional.panels import EFFECTS, NULLS, Sized, choice, drawn, given
from benchmarks.panels import Panel, Problem, kstat_method

POPULATION = 30


def _score(values: np.ndarray) -> np.ndarray:
    """Ranks of the first column, from -1 to 1."""
    codes = np.unique(values.reshape(len(values), -1)[:, 0], return_inverse=True)[1]
    sizes = np.bincount(codes)
    return (2 * np.cumsum(sizes) - sizes)[codes] / len(codes) - 1


def sampled(population: Sized, n: int = 600, noise: float = 0.3) -> Callable[[Generator], Problem]:
    """Rows in which y and x agree are drawn more often, so that the sample itself is dependent.

    The weights' coefficient of variation is about 0.7, or 2 with a `noise` of 1.2.
    """

    def scenario(rng: Generator) -> Problem:
        formula, data = population(rng, n=POPULATION * n)
        y, x, z = (_score(data[name]) for name in "yxz")
        chance = np.exp(y * x + y * z / 2 + x / 2 + noise * rng.normal(size=len(y)))
        chance = np.minimum(n * chance / chance.sum(), 1)
        rows = rng.random(len(y)) < chance
        return formula, {name: values[rows] for name, values in (data | {"w": 1 / chance}).items()}

    return scenario


def in_clusters(count: int) -> Sized:
    """A population in which each of y, x and z has an effect of the cluster."""

    def scenario(rng: Generator, n: int) -> Problem:
        unit = rng.integers(count, size=n)
        z, a, b = rng.normal(size=(3, count))[:, unit] / 2 + rng.normal(size=(3, n))
        formula, data = given(np.tanh(z) + a, np.tanh(z) + b, z)
        return formula, data | {"unit": unit}

    return scenario


def categories(rng: Generator, n: int) -> Problem:
    z = choice(rng, rng.normal(size=(n, 2)), 6)
    y, x = rng.normal(size=6)[np.unique(z, return_inverse=True)[1]] + rng.normal(size=(2, n))
    return given(y, x, z)


POPULATIONS = {
    **{name: NULLS[name] for name in ("linear_1", "linear_10", "wave_2", "mixed_types")},
    "five_levels": drawn(partial(choice, levels=5), 2),
    "categories": categories,
    "hinge_products_7": TUNED["hinge_products_7"],
}
WEIGHTED = {"kci_test": kstat_method("kci_test", weights="w")}
IGNORED = {"weights ignored": kstat_method("kci_test")}

PANELS = [
    Panel(
        "conditional-weights",
        "true nulls under informative weights",
        {name: sampled(each) for name, each in POPULATIONS.items()},
        WEIGHTED,
        IGNORED,
        LEVEL,
    ),
    Panel(
        "conditional-uneven-weights",
        "the same, with a coefficient of variation of 2",
        {name: sampled(each, noise=1.2) for name, each in POPULATIONS.items()},
        WEIGHTED,
        IGNORED,
        LEVEL,
    ),
    Panel(
        "conditional-weighted-clusters",
        "true nulls under informative weights, in clusters",
        {f"{count}_clusters": sampled(in_clusters(count)) for count in (12, 60)},
        {"kci_test": kstat_method("kci_test", weights="w", cluster="unit", n_resamples=199)},
        level=LEVEL,
    ),
    Panel(
        "conditional-weights-power",
        "conditional dependence under informative weights",
        {name: sampled(each) for name, each in EFFECTS.items()},
        WEIGHTED,
        power=0.8,
    ),
]
