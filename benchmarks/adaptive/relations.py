"""Relations among a few of many columns, and hyppo's twenty simulations.

The scan and the witness were tuned on `relations`, and the kernels also on hyppo's diamond,
circle and ellipse. `fresh-relations` had no part in that.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

import kstat
from benchmarks.adaptive import words
from benchmarks.adaptive.rivals import BOOSTING, RIVALS
from benchmarks.panels import Panel, Problem, Scenario, kstat_method, one_by_one
from benchmarks.scenarios import changed, labels, linked, lognormal, paired, signs, stacked, student

ADAPTIVE = {"kstat": kstat_method("kernel_test", n_resamples=199)}
HYPPO = (
    "linear exponential cubic joint_normal step quadratic w_shaped spiral uncorrelated_bernoulli "
    "logarithmic fourth_root sin_four_pi sin_sixteen_pi square two_parabolas circle ellipse "
    "diamond multiplicative_noise"
)
# The rows and the columns of each setting.
HYPPO_SIZES = {"one column": (50, 1), "ten columns": (100, 10)}


def from_hyppo(name: str, n: int, columns: int) -> Scenario:
    def scenario(rng: Generator) -> Problem:
        from hyppo import tools

        # hyppo draws from NumPy's global generator.
        np.random.seed(rng.integers(2**31))  # noqa: NPY002
        noise = {} if name.startswith("multi") else {"noise": True}
        x, y = getattr(tools, name)(n, columns, **noise)
        return paired(y, x)

    return scenario


def tilted(n: int, d: int, odds: Callable[[np.ndarray], np.ndarray]) -> Scenario:
    """n rows of d normal columns, whose log odds of being in the second group are given."""

    def scenario(rng: Generator) -> Problem:
        y = rng.normal(size=(n, d))
        second = rng.logistic(size=n) < odds(y.T)
        return stacked(y[~second], y[second])

    return scenario


def mixed(n: int, link: Callable[[np.ndarray, np.ndarray], np.ndarray], cut: bool) -> Scenario:
    """Eight numbers and eight factors of three levels, against a response or its sign."""

    def scenario(rng: Generator) -> Problem:
        x, codes = rng.normal(size=(8, n)), rng.integers(3, size=(8, n))
        y = link(x, codes) + rng.normal(size=n)
        data = {"x": x.T} | {f"f{at}": labels(row) for at, row in enumerate(codes)}
        if cut:
            return f"{' + '.join(data)} ~ group", data | {"group": labels(y > 0)}
        return f"y ~ {' + '.join(data)}", data | {"y": y}

    return scenario


def banded(rho: float) -> Callable[[np.ndarray, Generator], np.ndarray]:
    """Gives each column about this correlation with the next."""
    return lambda v, _: (v + rho * np.roll(v, 1, axis=1)) / np.hypot(1, rho)


def opposed(rng: Generator) -> Problem:
    return stacked(*(banded(rho)(rng.normal(size=(200, 40)), rng) for rho in (0.11, -0.11)))


def loosened(rng: Generator) -> Problem:
    """Twenty skewed columns follow one factor, and in the second group one follows it less."""
    common, own = rng.normal(size=(400, 1)), 0.3 * rng.normal(size=(400, 20))
    own[200:, 0] *= 1.45
    return stacked(*np.split(np.exp(common + own), 2))


def turned(rng: Generator) -> Problem:
    """The second group's covariance has the same eigenvalues along slightly other axes."""
    axes = np.linalg.qr(np.eye(25) + 0.035 * rng.normal(size=(25, 25)))[0]
    first, second = rng.normal(size=(2, 300, 25)) * np.geomspace(1, 4, 25)
    return stacked(first, second @ (axes * np.sign(axes.diagonal())))


RELATIONS = {
    "one_of_2000": linked(100, lambda x, e: e + 0.98 * x[0], (1, 2000)),
    "product_2_of_40": linked(300, lambda x, e: e + 0.36 * x[0] * x[1], (1, 40)),
    "triple_of_20": tilted(800, 20, lambda y: 0.65 * y[0] * y[1] * y[2]),
    "opposed_bands": opposed,
    "box_of_15": tilted(2000, 15, lambda y: 2.5 * (y[:3] > 0.5).all(axis=0)),
    "box_4_of_15": tilted(4000, 15, lambda y: 3.0 * (abs(y[:4] - 0.3) < 0.6).all(axis=0)),
    "level_by_sign": mixed(400, lambda x, f: ((f[0] == 0) - 1 / 3) * np.sign(x[0]), True),
    "loosened": loosened,
    "checks_of_10": tilted(3000, 10, lambda y: np.sign(np.sin(2.5 * y[0]) * np.sin(2.5 * y[1]))),
}

FRESH = {
    "one_of_5000": linked(60, lambda x, e: e + 1.1 * x[0], (1, 5000), (student(3), student(3))),
    "curve_1_of_500": linked(200, lambda x, e: e + 1.2 * abs(x[0]), (1, 500)),
    "ratio_of_50": linked(
        400, lambda x, e: e + np.cos(np.log(x[0] / x[1])), (1, 50), (student(5), lognormal)
    ),
    "fan_by_pair": linked(600, lambda x, e: e * np.exp(0.25 * x[0] * x[1]), (1, 25)),
    "pair_of_20_by_20": linked(300, lambda x, e: e + 0.45 * x[0] * x[1], (20, 20)),
    "parity_3_of_12": tilted(600, 12, lambda y: 0.8 * np.sign(y[:3].prod(axis=0))),
    "xor_of_factors": mixed(400, lambda x, f: 0.8 * ((f[0] == 0) ^ (f[1] == 2)), False),
    "level_by_product": mixed(800, lambda x, f: 0.5 * (f[0] - 1) * x[0] * x[1], True),
    "one_pair_of_200": tilted(600, 200, lambda y: 0.65 * y[0] * y[1]),
    "band_of_60": changed(150, 60, banded(0.25)),
    "turned_axes": turned,
    "two_factors_of_30": changed(
        150, 30, lambda v, r: 0.95 * v + 0.22 * r.normal(size=(150, 2)) @ signs(r, (2, 30))
    ),
    "disc_in_20": tilted(3000, 20, lambda y: 1.5 * (np.hypot(y[0] - 0.7, y[1]) < 0.5)),
    "ridge_of_8": tilted(2000, 8, lambda y: 0.8 * np.sin(1.5 * (y[0] + y[1] - y[2]))),
}


# The column that states each design.
DESIGNS = {"strata": "site", "clusters": "cluster", "series": "time"}


def dependent(design: str, effect: float) -> Scenario:
    """Eight columns against a response, both following clusters, strata or their own past."""

    def scenario(rng: Generator) -> Problem:
        from scipy.signal import lfilter

        values, unit = (
            rng.normal(size=(480, 9)),
            np.arange(480) // (120 if design == "strata" else 8),
        )
        if design == "series":
            values = lfilter([0.6], [1, -0.8], values, axis=0)
        else:
            values = (values + rng.normal(size=(60, 9))[unit]) / 2**0.5
        y = np.exp(values[:, 0] + effect * values[:, 1] * values[:, 2])
        data = {"y": y, "x": values[:, 1:]}
        data[DESIGNS[design]] = np.arange(480) if design == "series" else labels(unit)
        return "y ~ x | site" if design == "strata" else "y ~ x", data

    return scenario


def by_design(formula: str, data: dict[str, np.ndarray], seed: int) -> float:
    options = {name: name for name in ("cluster", "time") if name in data}
    return kstat.kernel_test(formula, data, n_resamples=199, rng=seed, **options).pvalue


PANELS = [
    Panel("relations", "relations among a few of many columns", RELATIONS, ADAPTIVE, BOOSTING),
    Panel(
        "fresh-relations",
        "relations not tuned on",
        FRESH,
        ADAPTIVE,
        BOOSTING,
        words=words.RELATIONS,
    ),
    *(
        Panel(
            f"hyppo-{columns}",
            f"hyppo's alternatives, with {setting} and {n} rows",
            {name: from_hyppo(name, n, columns) for name in HYPPO.split()},
            ADAPTIVE,
            RIVALS,
            words=words.HYPPO,
        )
        for setting, (n, columns) in HYPPO_SIZES.items()
    ),
    Panel(
        "hyppo-null",
        "hyppo's twentieth simulation, a true null",
        {name: from_hyppo("multimodal_independence", *size) for name, size in HYPPO_SIZES.items()},
        ADAPTIVE,
        RIVALS,
        level=0.05,
    ),
    *(
        Panel(
            name,
            f"{title} between one column and eight, on 480 dependent rows",
            {design: dependent(design, effect) for design in DESIGNS},
            {"kstat": one_by_one(by_design)},
            level=None if effect else 0.05,
        )
        for name, title, effect in (
            ("level-designs", "no relation", 0.0),
            ("relations-designs", "a product", 0.6),
        )
    ),
]
