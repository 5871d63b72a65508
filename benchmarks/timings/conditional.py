"""The conditional test beside causal-learn's."""

from functools import partial

import numpy as np

from timings import Job

MEANS = {
    "independent": lambda z: 0,
    "linear": lambda z: z.sum(axis=1) / np.sqrt(3),
    "curved": lambda z: np.sin(z[:, 0]) + z[:, 1] * z[:, 2],
}


def table(n, effect):
    """Columns y, x and three of z, which has this effect on both sides."""
    values = np.random.default_rng(0).normal(size=(n, 5))
    values.T[:2] += MEANS[effect](values[:, 2:])
    return values


def kci_test(n, effect):
    import kstat

    values = table(n, effect)
    data = {"y": values[:, 0], "x": values[:, 1], "z": values[:, 2:]}
    return partial(kstat.kci_test, "y ~ x | z", data)


def causal_learn(method, n, effect):
    from causallearn.utils.cit import CIT

    values = table(n, effect)
    # A new object each time, since it remembers its answers.
    return lambda: CIT(values, method)(0, 1, [2, 3, 4])


JOBS = [
    Job(
        f"kci-{n}-{effect}",
        f"`kci_test`, n = {n:,}, 3 columns in z, {effect}",
        partial(kci_test, n, effect),
        {f"causal-learn {method.upper()}": partial(causal_learn, method, n, effect)},
        target,
    )
    for n, method, target in ((2_000, "kci", 20), (100_000, "rcit", 2))
    for effect in MEANS
]
