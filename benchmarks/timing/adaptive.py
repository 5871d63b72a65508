"""The jobs that time the default of `kernel_test`."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import kstat
from benchmarks.adaptive.rivals import boosting
from benchmarks.scenarios import paired, stacked
from benchmarks.timing.jobs import Job, energy, normal


def groups(n, width, rho=0.0):
    """Two groups. In the second, the first two columns have this correlation."""
    first, second = normal(n // 2, width)
    second[:, 0] = rho * second[:, 1] + np.sqrt(1 - rho**2) * second[:, 0]
    return stacked(first, second)


def unrelated(n, width):
    return paired(*normal(n, width))


def factors(n, levels):
    codes = np.random.default_rng(0).integers(levels, size=(2, n))
    return "C(a) ~ C(b)", dict(zip("ab", codes, strict=True))


def series(n):
    formula, data = paired(*lfilter([1], [1, -0.5], normal(n, 1)[..., 0]))
    return formula, data | {"t": np.arange(n)}


def default(problem, *size, **options):
    return partial(kstat.kernel_test, *problem(*size), rng=1, **options)


def classifier(*size):
    return partial(boosting, *groups(*size), seed=0)


ADAPTIVE_JOBS = [
    Job(
        "adaptive-1000",
        "Independence, 1,000 rows, 5 columns a side",
        partial(default, unrelated, 1000, 5),
        {"R energy": energy("dcov.test(x, y, R = 999)", 1000)},
    ),
    Job(
        "adaptive-1000-groups",
        "Two groups, 1,000 rows of 30 columns",
        partial(default, groups, 1000, 30),
        {"boosting": partial(classifier, 1000, 30)},
    ),
    *(
        Job(
            f"adaptive-50000-{name}",
            f"Two groups that {words}, 50,000 rows of 30 columns",
            partial(default, groups, 50_000, 30, rho),
            {"boosting": partial(classifier, 50_000, 30, rho)},
            target=1 / 4,
        )
        for name, words, rho in (("differ", "differ", 0.2), ("alike", "are alike", 0.0))
    ),
    Job(
        "adaptive-wide",
        "Two groups, 100 rows of 50,000 columns",
        partial(default, groups, 100, 50_000),
    ),
    *(
        Job(
            f"adaptive-levels-{levels}",
            f"Two factors of {levels:,} categories, 5,000 rows",
            partial(default, factors, 5000, levels),
        )
        for levels in (500, 5000)
    ),
    Job(
        "adaptive-series",
        "Two series of 200,000 rows, with `time=`",
        partial(default, series, 200_000, time="t"),
    ),
]
