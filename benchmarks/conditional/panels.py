"""Level and power of the conditional tests, with causal-learn's beside them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit

import kstat
from benchmarks.panels import Panel, Problem, kstat_method, one_by_one, or_no_rejection, sides
from benchmarks.scenarios import Draw, correlated, labels, lognormal, normal, student, uniform

Sized = Callable[..., Problem]
"""A scenario that takes its number of rows as ``n``."""
Response = Callable[..., np.ndarray]


def given(y: np.ndarray, x: np.ndarray, z: np.ndarray, site: np.ndarray | None = None) -> Problem:
    if site is None:
        return "y ~ x | z", {"y": y, "x": x, "z": z}
    return "y ~ x | z + site", {"y": y, "x": x, "z": z, "site": labels(site)}


def driven(
    response: Response,
    width: int,
    n: int = 400,
    *,
    z: Draw = normal,
    noise: Draw = normal,
    leak: Response = lambda own, other, z: own,
) -> Sized:
    """Both sides are `response(z, noise)`. `leak` lets x's noise into y's."""

    def scenario(rng: Generator, n: int = n) -> Problem:
        causes, (own, other) = z(rng, (n, width)), noise(rng, (2, n))
        return given(response(causes, leak(own, other, causes)), response(causes, other), causes)

    return scenario


def drawn(law: Response, width: int, n: int = 400, z: Draw = normal) -> Sized:
    """Both sides are drawn apart from `law(rng, z)`."""

    def scenario(rng: Generator, n: int = n) -> Problem:
        causes = z(rng, (n, width))
        return given(law(rng, causes), law(rng, causes), causes)

    return scenario


def by_site(mean: Response, sites: int, n: int = 400) -> Sized:
    """Both sides are normal round `mean(z, the site's own normal effect)`."""

    def scenario(rng: Generator, n: int = n) -> Problem:
        z, site = rng.normal(size=n), rng.integers(sites, size=n)
        y, x = mean(z, rng.normal(size=sites)[site]) + rng.normal(size=(2, n))
        return given(y, x, z, site)

    return scenario


def numbered(codes: Callable[[Generator, int], np.ndarray], n: int) -> Sized:
    """Both sides share the effect of a site, which z gives as a number."""

    def scenario(rng: Generator, n: int = n) -> Problem:
        site = codes(rng, n)
        y, x = rng.normal(size=n)[site] + rng.normal(size=(2, n))
        return given(y, x, 1.0 * site)

    return scenario


def trial(effect: float, n: int = 400) -> Sized:
    """A treatment whose odds, like the outcome, depend on a covariate and on the site."""

    def scenario(rng: Generator, n: int = n) -> Problem:
        z, site = rng.normal(size=n), rng.integers(4, size=n)
        treated = coin(rng, z + np.choose(site, [-1, 1, 0, 0.5]))
        mean = z**2 + np.choose(site, [-1, 2, 0, 1]) + effect * treated
        return given(rng.normal(mean), labels(treated), z, site)

    return scenario


def coin(rng: Generator, log_odds: np.ndarray) -> np.ndarray:
    return 1.0 * (rng.random(len(log_odds)) < expit(log_odds))


def choice(rng: Generator, z: np.ndarray, levels: int) -> np.ndarray:
    """Levels whose odds turn with the direction of z."""
    angles = 2 * np.pi * np.arange(levels) / levels
    utility = z[:, :2] @ [np.cos(angles), np.sin(angles)] + rng.gumbel(size=(len(z), levels))
    return labels(utility.argmax(axis=1))


def months(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(float(shape[0]))[:, None]


def ages(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.round(18 + 70 * rng.beta(2, 3, shape))


def index(z: np.ndarray) -> np.ndarray:
    return z.sum(axis=1) / np.sqrt(z.shape[1])


def linear(z: np.ndarray, e: np.ndarray) -> np.ndarray:
    return index(z) + e


def squashed(z: np.ndarray, e: np.ndarray) -> np.ndarray:
    return np.tanh(z[:, 0] + e / 2)


def wave(z: np.ndarray, e: np.ndarray) -> np.ndarray:
    return np.sin(3 * z[:, 0]) + 0.4 * e


def two_indices(z: np.ndarray, e: np.ndarray) -> np.ndarray:
    return np.tanh(z[:, :3].sum(axis=1)) * np.cos(z[:, 3:].sum(axis=1) / 2) + e / 2


NULLS = {
    "linear_1": driven(linear, 1, 200),
    "linear_10": driven(linear, 10),
    "one_of_5": driven(squashed, 5),
    "cubed_5": driven(lambda z, e: (index(z) + e / 2) ** 3, 5),
    "wave_2": driven(wave, 2),
    "shared_scale": driven(lambda z, e: (0.2 + abs(z[:, 0])) * e, 2),
    "product": driven(lambda z, e: z[:, 0] * z[:, 1] + e / 2, 3),
    "heavy_tailed_z": driven(linear, 2, z=student(2)),
    "strong": driven(lambda z, e: index(z) + 0.15 * e, 3),
    "mixed_types": trial(0),
}
EFFECTS = {
    "linear_1": driven(linear, 1, 200, leak=lambda e, a, z: e + 0.22 * a),
    "linear_10": driven(linear, 10, leak=lambda e, a, z: e + 0.17 * a),
    "quadratic": driven(squashed, 5, leak=lambda e, a, z: e + 0.22 * (a**2 - 1)),
    "sign_flip": driven(linear, 2, leak=lambda e, a, z: e + 0.3 * a * np.sign(z[:, 0])),
    "variance": driven(wave, 2, leak=lambda e, a, z: e * (0.6 + abs(a) / 2)),
    "mixed_types": trial(0.45),
}
# These shaped the design.
ROUGH = {
    "rare_events": drawn(lambda rng, z: coin(rng, z[:, 0] - 3.3), 2),
    "counts": drawn(lambda rng, z: rng.poisson(np.exp(0.7 * z[:, 0])), 2),
    "step": driven(lambda z, e: (z[:, 0] > 0.3) + 0.4 * e, 2),
    "oblique_step": driven(lambda z, e: (index(z) > 0) + e / 2, 3),
    "corner": driven(lambda z, e: (z[:, :2] > 0).all(axis=1) + e / 2, 3),
    "switch": driven(lambda z, e: (z[:, 0] > 0) * z[:, 1] + e / 2, 3),
    "disc": driven(lambda z, e: ((z**2).sum(axis=1) > 1.4) + e / 2, 2),
    "parabola": driven(lambda z, e: (z[:, 1] > z[:, 0] ** 2 - 1) + e / 2, 2),
    "ellipse": driven(lambda z, e: ((z[:, 0] - 0.5) ** 2 + z[:, 1] ** 2 / 3 < 0.8) + e / 2, 3),
    "chessboard": driven(lambda z, e: np.sign(z[:, 0] * z[:, 1]) + e, 3),
    "two_indices": driven(two_indices, 6),
    "season": driven(lambda z, e: np.sin(np.pi * z[:, 0] / 6) + e, 1, 240, z=months),
    "additive_8": driven(lambda z, e: np.sin(2 * z).sum(axis=1) / 2 + e, 8),
    "60_sites": by_site(lambda z, site: np.sin(z) + site, 60, 600),
    "20_levels": drawn(partial(choice, levels=20), 2),
    "3_columns": drawn(lambda rng, z: np.sin(z) + rng.normal(size=z.shape) / 2, 3),
    "50_rows": driven(lambda z, e: abs(z[:, 0]) + e / 2, 1, 50),
    "skewed_z": driven(lambda z, e: np.sqrt(z).sum(axis=1) + e / 2, 3, z=lognormal),
    "two_thresholds": driven(lambda z, e: 2.0 * (abs(z[:, 0]) < 0.4) + e, 2, 1000, z=uniform),
    "correlated_z": driven(lambda z, e: np.tanh(z[:, 0] - z[:, 1]) + e / 2, 6, z=correlated(0.7)),
    "ratio": driven(lambda z, e: z[:, 0] / (1 + z[:, 1] ** 2) + 0.3 * e, 2, 2000),
    "numbered_pairs": numbered(lambda rng, n: np.arange(n) // 2, 100),
    "numbered_sites": numbered(lambda rng, n: rng.integers(n // 4, size=n), 400),
}
# So did these, which vary the outcomes' types and the number of rows.
VARIED = {
    "50_rows_skewed": driven(lambda z, e: np.log(z[:, 0]) + e, 1, 50, z=lognormal),
    "80_rows_binary": drawn(lambda rng, z: coin(rng, 1.5 * index(z)), 2, 80),
    "binary_threshold": drawn(lambda rng, z: coin(rng, 3 * (z[:, 0] > 0.5) - 1.5), 3, 600),
    "five_levels": drawn(partial(choice, levels=5), 2, 500),
    "ratings": driven(lambda z, e: np.clip(np.round(index(z) + 0.7 * e), -2, 2), 3, 300),
    "mostly_zero": driven(lambda z, e: np.maximum(z[:, 0] + e - 0.7, 0), 2),
    "skewed_noise": driven(lambda z, e: np.exp(z[:, 0] / 2) * e, 2, 300, noise=lognormal),
    "site_curves": by_site(lambda z, site: np.sin(z + site), 8, 500),
    "staircase": driven(lambda z, e: np.floor(1.5 * z[:, 0]) + e, 2, 800),
    "larger_of_two": driven(lambda z, e: z.max(axis=1) + e / 2, 2, 300, noise=student(3)),
    "whole_years": driven(lambda z, e: ((z[:, 0] - 50) / 20) ** 2 + e, 1, 250, z=ages),
    "saddle": driven(lambda z, e: np.tanh(z[:, 0] ** 2 - z[:, 1] ** 2) + e, 3, 2000),
}


def at_size(n: int) -> dict[str, Sized]:
    every = NULLS | ROUGH | VARIED
    names = ("wave_2", "cubed_5", "switch", "binary_threshold", "skewed_z", "ratio")
    return {name: partial(every[name], n=n) for name in names}


def subjects(count: int, within: float) -> Sized:
    """Each variable is a subject's own effect plus `within` times a row's."""

    def scenario(rng: Generator) -> Problem:
        unit = np.repeat(np.arange(count), rng.integers(3, 12, count))
        z, a, b = rng.normal(size=(3, count))[:, unit] + within * rng.normal(size=(3, len(unit)))
        formula, data = given(np.tanh(z) + a, np.tanh(z) + b, z)
        return formula, data | {"unit": unit}

    return scenario


def series(n: int, memory: float) -> Sized:
    """z and both noises are autoregressive."""

    def scenario(rng: Generator) -> Problem:
        z, a, b = lfilter([1], [1, -memory], rng.normal(size=(3, n + 200)))[:, 200:]
        formula, data = given(z + a, z + b, z)
        return formula, data | {"t": np.arange(n)}

    return scenario


def causal_learn(method: str, formula: str, data: dict[str, np.ndarray], seed: int) -> float:
    from causallearn.utils.cit import CIT

    y, x, z = sides(formula, data)
    table = np.column_stack([y[:, 0], x[:, 0], z])
    return float(CIT(table, method)(0, 1, range(2, table.shape[1])))


def small_trial(n: int, width: int, effect: float) -> Sized:
    """Two randomised arms, and baselines that explain half of the variance within them."""

    def scenario(rng: Generator) -> Problem:
        z, arm = rng.normal(size=(n, width)), rng.permutation(n) % 2.0
        return given(rng.normal(index(z) + effect * arm), arm, z)

    return scenario


FEW = {
    "trial_of_24_with_1_covariate": small_trial(24, 1, 1.2),
    "trial_of_24_with_4_covariates": small_trial(24, 4, 1.2),
    "trial_of_40_with_4_covariates": small_trial(40, 4, 0.9),
    "24_rows_with_4_confounders": driven(linear, 4, 24, leak=lambda e, a, z: e + 0.65 * a),
    "60_rows_with_6_confounders": driven(linear, 6, 60, leak=lambda e, a, z: e + 0.4 * a),
}


def ancova(formula: str, data: dict[str, np.ndarray], seed: int) -> float:
    """The t test of x in a linear model."""
    y, x, z = sides(formula, data)
    design = np.column_stack([np.ones(len(z)), z])
    left, right = (v[:, 0] - design @ np.linalg.lstsq(design, v[:, 0])[0] for v in (y, x))
    r, df = np.corrcoef(left, right)[0, 1], len(z) - design.shape[1] - 1
    return float(stats.f.sf(df * r * r / (1 - r * r), 1, df))


def refused(formula: str, data: dict[str, np.ndarray], seed: int) -> float:
    """0, which is counted, if z is too sparse."""
    try:
        kstat.hsconic_test(formula, data, rng=seed, n_resamples=1, rank=1)
    except kstat.KstatError:
        return 0.0
    return 1.0


KCI = {"kci_test": kstat_method("kci_test")}
# A refusal is no rejection. The share of refusals has a column of its own.
NORMS = {
    name: or_no_rejection(kstat_method(name, n_resamples=39, rank=64))
    for name in ("hsconic_test", "hsnic_test")
}
NORMS["refused"] = one_by_one(refused)
PEERS = {name.upper(): one_by_one(partial(causal_learn, name)) for name in ("kci", "rcit")}
LEVEL = 0.065

PANELS = [
    Panel("conditional", "true conditional nulls", NULLS, KCI, PEERS, LEVEL),
    Panel("conditional-power", "conditional dependence", EFFECTS, KCI, PEERS, power=0.7),
    Panel(
        "conditional-few-power",
        "linear effects on few rows",
        FEW,
        KCI,
        {"ANCOVA": one_by_one(ancova)},
    ),
    Panel("conditional-rough", "true nulls, rough in z", ROUGH, KCI, PEERS, LEVEL),
    Panel("conditional-varied", "true nulls of varied types", VARIED, KCI, PEERS, LEVEL),
    Panel("conditional-5000", "true nulls, 5,000 rows", at_size(5_000), KCI, level=LEVEL),
    Panel("conditional-50000", "true nulls, 50,000 rows", at_size(50_000), KCI, level=LEVEL),
    Panel(
        "conditional-clusters",
        "true conditional nulls in clusters",
        {"20_subjects": subjects(20, 0.3), "60_subjects": subjects(60, 1)},
        {"kci_test": kstat_method("kci_test", cluster="unit", n_resamples=499)},
        level=LEVEL,
    ),
    Panel(
        "conditional-series",
        "true conditional nulls in series",
        {"memory_0.5": series(300, 0.5), "memory_0.9": series(400, 0.9)},
        {"kci_test": kstat_method("kci_test", time="t", n_resamples=499)},
        level=LEVEL,
    ),
    Panel("norms", "true conditional nulls", NULLS, NORMS, level=LEVEL),
    Panel("norms-varied", "true nulls of varied types", VARIED, NORMS, level=LEVEL),
    Panel("norms-5000", "true nulls, 5,000 rows", at_size(5_000), NORMS, level=LEVEL),
    Panel("norms-50000", "true nulls, 50,000 rows", at_size(50_000), NORMS, level=LEVEL),
    Panel("norms-power", "conditional dependence", EFFECTS, NORMS),
]
