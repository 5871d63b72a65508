"""Level and power of the adaptive test.

Its kernels and weights were chosen on `groups`, `independence`, `linear` and `development`. The
panel `untuned` had no part in that choice.
"""

import numpy as np
from numpy.random import Generator

from benchmarks.adaptive import words
from benchmarks.adaptive.rivals import RIVALS
from benchmarks.panels import PEERS, Panel, Problem, Scenario, kstat_method, r_energy
from benchmarks.scenarios import (
    Draw,
    alike,
    changed,
    circle,
    columnwise,
    correlated,
    curve,
    labels,
    linked,
    lognormal,
    mostly_zero,
    normal,
    padded,
    paired,
    poisson,
    rare_levels,
    rippled,
    rotated,
    signs,
    stacked,
    student,
    uniform,
    unlike,
    unrelated,
)

ADAPTIVE = {"kstat": kstat_method("kernel_test", n_resamples=999)}

# True nulls, from a handful of rows to 50,000.


def confounded_by_stratum(n: int) -> Scenario:
    """Both sides follow the stratum, in location and in spread, and nothing else."""

    def scenario(rng: Generator) -> Problem:
        site = rng.integers(0, 5, n)
        y, x = site + (1 + site) * rng.normal(size=(2, n))
        return "y ~ x | site", {"y": y, "x": x, "site": labels(site)}

    return scenario


def large(n: int) -> dict[str, Scenario]:
    return {
        "normal": unrelated(n),
        "cauchy": unrelated(n, 1, student(1), student(1)),
        "mostly_zero": unrelated(n, 1, mostly_zero(30 / n), mostly_zero(0.02)),
        "five_columns": unrelated(n, 5, lognormal, correlated(0.5)),
        "rare_levels": rare_levels(n),
        "strata": confounded_by_stratum(n),
        "two_groups": alike([n // 2] * 2),
        "group_of_5": alike([5, n - 5], 1, lognormal),
        "groups_of_10": alike([10] * (n // 10), 1, student(2)),
    }


SMALL = {
    "groups_of_7": alike([7, 7]),
    "group_of_5": alike([5, 250], 2, lognormal),
    "cauchy_groups": alike([80, 120], 1, student(1)),
    "count_groups": alike([100, 100], 1, poisson(0.5)),
    "wide_groups": alike([12, 14], 250),
    "six_groups": alike([5, 10, 15, 30, 60, 80], 3, lognormal),
    "ten_rows": unrelated(10),
    "cauchy": unrelated(150, 1, student(1), student(1)),
    "mostly_zero": unrelated(200, 1, mostly_zero(0.15), poisson(1)),
    "wide": unrelated(40, 80),
    "rare_levels": rare_levels(150),
}

# Alternatives that were tuned on.


def lattice(rho: float) -> Draw:
    """Nine distant clusters, within which the two columns have correlation `rho`."""
    return lambda rng, shape: 10 * rng.integers(3, size=shape) + correlated(rho)(rng, shape)


def spiked(values: np.ndarray, rng: Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < 0.15, 0.5 + 0.02 * values, values)


def shared_radius(rng: Generator) -> Problem:
    radius = rng.lognormal(0, 0.22, (100, 1))
    return paired(*(radius * rng.normal(size=(2, 100, 6))))


def slope_by_level(rng: Generator) -> Problem:
    x, level = rng.normal(size=150), rng.integers(0, 3, 150)
    y = 0.5 * (level - 1) * x + rng.normal(size=150)
    return "y ~ x + level", {"y": y, "x": x, "level": labels(level)}


def level_among_numbers(rng: Generator) -> Problem:
    level = rng.integers(0, 4, 120)
    data = {"y": 0.9 * (level == 0) + rng.normal(size=120), "x": rng.normal(size=(120, 4))}
    return "y ~ x + level", data | {"level": labels(level)}


GROUPS = {
    "shift": changed(100, 1, lambda v, _: v + 0.4),
    "scale_5": changed(100, 5, lambda v, _: 1.2 * v),
    "uniform_or_normal": unlike(250, 1, lambda r, s: normal(r, s) / np.sqrt(3), uniform),
    "spike": changed(150, 1, spiked),
    "blobs": unlike(200, 2, lattice(0), lattice(0.85)),
    "unequal_units": changed(80, 2, lambda v, _: v + 0.6, lambda r, s: normal(r, s) * [1, 1e3], 1),
}

INDEPENDENCE = {
    "linear": linked(100, lambda x, e: e + 0.3 * x[0]),
    "quadratic": linked(100, lambda x, e: e + 0.35 * x[0] ** 2),
    "variance": linked(100, lambda x, e: e * (1 + 0.7 * x[0] ** 2)),
    "wave": linked(150, lambda x, e: e + 0.8 * np.sin(7 * x[0])),
    "ring": curve(100, circle, 0.25),
    "rotated": rotated(200, 4.5),
    "ripples": rippled(200, 3),
}

LINEAR = {
    "shift_1": changed(60, 1, lambda v, _: v + 0.45),
    "shift_5": changed(60, 5, lambda v, _: v + 0.27),
    "shift_50": changed(50, 50, lambda v, _: v + 0.145),
    "shift_300": changed(30, 300, lambda v, _: v + 0.115),
    "linear_1_1": linked(100, lambda x, e: e + 0.27 * x[0]),
    "linear_1_10": linked(100, lambda x, e: e + 0.13 * x.sum(axis=0), (1, 10)),
    "linear_5_5": columnwise(100, 5, lambda x, e: e + 0.2 * x),
    "linear_30_30": columnwise(80, 30, lambda x, e: e + 0.2 * x),
    "linear_100_100": columnwise(50, 100, lambda x, e: e + 0.25 * x),
}

DEVELOPMENT = {
    "cauchy_shift": changed(100, 1, lambda v, _: v + 0.7, student(1)),
    "skewed_scale": changed(100, 1, lambda v, _: 3.5 * v, lambda r, s: lognormal(r, s) ** 3),
    "heavier_tails": unlike(200, 1, normal, student(3)),
    "counts": unlike(100, 1, poisson(1), poisson(1.45)),
    "shift_1_of_30": changed(60, 30, lambda v, _: v + 0.75, columns=1),
    "scale_1_of_10": changed(100, 10, lambda v, _: 1.65 * v, columns=1),
    "modes_1_of_6": changed(100, 6, lambda v, r: 0.38 * v + 0.92 * signs(r, v.shape), columns=1),
    "correlation_8": unlike(100, 8, normal, correlated(0.25)),
    "across_the_grain": changed(60, 5, lambda v, _: v + 0.27, correlated(0.9), 1),
    "one_of_12_groups": lambda r: stacked(*r.normal(size=(11, 15)), r.normal(1.1, 1, 15)),
    "skewed_predictor": linked(100, lambda x, e: e + 0.18 * x[0], draws=(normal, lognormal)),
    "fast_wave": linked(
        200, lambda x, e: e + 0.65 * np.sin(8 * np.pi * x[0]), draws=(normal, uniform)
    ),
    "fan": linked(120, lambda x, e: e * np.exp(0.27 * x[0])),
    "spiral": curve(150, lambda t: 5 * t * circle(2.5 * t), 0.45),
    "heavy_tails_4_4": columnwise(100, 4, lambda x, e: e + 0.17 * x, student(2)),
    "spread_5_5": columnwise(100, 5, lambda x, e: e * (1 + 0.35 * abs(x)) ** 1.5),
    "one_pair_of_100": linked(100, lambda x, e: e + 0.47 * x[0], (10, 10)),
    "square_1_of_10": linked(120, lambda x, e: e + 0.35 * x[0] ** 2, (1, 10)),
    "product_2_of_6": linked(150, lambda x, e: e + 0.6 * x[0] * x[1], (1, 6)),
    "wave_1_of_4": linked(150, lambda x, e: e + 0.7 * np.sin(3 * x[0]), (1, 4)),
    "ring_in_noise": padded(curve(120, circle, 0.25), 2),
    "shared_radius": shared_radius,
    "slope_by_level": slope_by_level,
    "level_among_numbers": level_among_numbers,
}

# Alternatives that were not.


def shell(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Points near the sphere that has the standard normal's covariance."""
    points = rng.normal(size=shape)
    radius = np.sqrt(shape[1]) * rng.normal(0.96, 0.28, (shape[0], 1))
    return points * radius / np.linalg.norm(points, axis=1, keepdims=True)


def diamond(rng: Generator) -> Problem:
    a, b = rng.uniform(-1, 1, (2, 120))
    return paired(a + b, a - b)


def parity(rng: Generator) -> Problem:
    a, b = rng.integers(0, 2, (2, 120))
    data = {"y": 0.8 * (a ^ b) + rng.normal(size=120), "x": rng.normal(size=120)}
    return "y ~ a + b + x", data | {"a": labels(a), "b": labels(b)}


def counts_by_curve(rng: Generator) -> Problem:
    x = rng.uniform(-1, 1, (150, 3))
    return paired(rng.poisson(np.exp(0.45 * np.cos(4 * x[:, 1]))).astype(float), x)


UNTUNED = {
    "laplace_or_normal": unlike(300, 1, normal, lambda r, s: r.laplace(0, 0.5**0.5, s)),
    "mirrored_skew": unlike(
        60, 1, lambda r, s: r.gamma(4, 1, s), lambda r, s: 8 - r.gamma(4, 1, s)
    ),
    "heaped": changed(150, 1, lambda v, r: np.where(r.random(v.shape) < 0.25, v.round(), v)),
    "overdispersed": unlike(120, 1, poisson(3), lambda r, s: r.negative_binomial(3, 0.5, s)),
    "shell_3": unlike(120, 3, normal, shell),
    "shift_3_of_100": changed(50, 100, lambda v, _: v + 0.65, columns=3),
    "scale_2_of_25": changed(80, 25, lambda v, _: 1.6 * v, columns=2),
    "skewed_1_of_8": changed(80, 8, lambda v, _: 1.8 * v, lognormal, 1),
    "correlation_in_noise": padded(unlike(120, 2, normal, correlated(0.7)), 3),
    "spread_of_4_groups": lambda r: stacked(*(r.normal(0, s, (40, 2)) for s in (1, 1, 1.2, 1.5))),
    "small_group": lambda r: stacked(r.normal(size=(300, 3)), r.normal(0.65, 1, (12, 3))),
    "cubic": linked(120, lambda x, e: e + 2.2 * (x[0] ** 3 - 0.6 * x[0]), draws=(normal, uniform)),
    "sawtooth": linked(200, lambda x, e: e + 1.4 * (1.5 * x[0] % 1)),
    "diamond": diamond,
    "figure_of_eight": curve(150, lambda t: circle(t).real + 1j * circle(2 * t).imag, 0.27),
    "two_branches": lambda r: (lambda x: paired(signs(r, 100) * x + r.normal(0, 0.45, 100), x))(
        r.random(100)
    ),
    "cauchy_noise": linked(150, lambda x, e: e + 1.1 * abs(x[0]), draws=(student(1), normal)),
    "log_square_4_4": columnwise(80, 4, lambda x, e: e + 0.17 * np.log(x**2)),
    "threshold_1_of_40": linked(150, lambda x, e: e + 0.85 * (x[0] > 0.3), (1, 40)),
    "cosine_8_8": linked(150, lambda x, e: e + np.cos(2 * x[0]), (8, 8)),
    "norm_of_12": linked(120, lambda x, e: e + 0.08 * (x**2).sum(axis=0), (1, 12)),
    "index_wave_3": linked(200, lambda x, e: e + 0.7 * np.cos(x.sum(axis=0)), (1, 3)),
    "rotated_in_noise": padded(rotated(200, 9), 3),
    "parity_of_factors": parity,
    "counts_by_curve": counts_by_curve,
}

STRONGEST = {"R energy": r_energy, **RIVALS}

PANELS = [
    Panel("level", "true nulls, up to 255 rows", SMALL, ADAPTIVE, PEERS, 0.05, words=words.SMALL),
    *(
        Panel(
            f"level-{n}", f"true nulls, {n:,} rows", large(n), ADAPTIVE, {}, 0.05, words=words.LARGE
        )
        for n in (5_000, 50_000)
    ),
    Panel("groups", "two groups that differ", GROUPS, ADAPTIVE, PEERS, power=0.80),
    Panel("independence", "dependent pairs", INDEPENDENCE, ADAPTIVE, PEERS, power=0.84),
    Panel(
        "linear",
        "plain shifts and lines",
        LINEAR,
        ADAPTIVE,
        {"R energy": r_energy},
        words=words.LINEAR,
    ),
    Panel("development", "wide, heavy-tailed and mixed blocks", DEVELOPMENT, ADAPTIVE, PEERS),
    Panel("untuned", "shapes not tuned on", UNTUNED, ADAPTIVE, STRONGEST, words=words.UNTUNED),
]
