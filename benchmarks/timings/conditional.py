"""The conditional test beside causal-learn's and a boosted GCM."""

from functools import partial

import numpy as np
from panels.conditional_learned import FRESH, TUNED, boosted_gcm

from timings import Job

MEANS = {
    "independent": lambda z: 0,
    "linear": lambda z: z.sum(axis=1) / np.sqrt(3),
    "curved": lambda z: np.sin(z[:, 0]) + z[:, 1] * z[:, 2],
}
FAMILIES = TUNED | FRESH
HARD = ("conjunctions_10", "tanh_units_8", "field_5", "two_layers_6")


def problem(n, effect):
    """y, x and z, which has this effect on both sides: in three columns, or as a family has it."""
    rng = np.random.default_rng(0)
    if effect in FAMILIES:
        return FAMILIES[effect](rng, n)
    values = rng.normal(size=(n, 5))
    values.T[:2] += MEANS[effect](values[:, 2:])
    return "y ~ x | z", {"y": values[:, 0], "x": values[:, 1], "z": values[:, 2:]}


def kci_test(n, effect):
    import kstat

    return partial(kstat.kci_test, *problem(n, effect))


def causal_learn(method, n, effect):
    from causallearn.utils.cit import CIT

    values = np.column_stack(list(problem(n, effect)[1].values()))
    # A new object each time, since it remembers its answers.
    return lambda: CIT(values, method)(0, 1, list(range(2, values.shape[1])))


def gcm(n, effect):
    return partial(boosted_gcm, *problem(n, effect), seed=0)


PEERS = {
    "causal-learn KCI": partial(causal_learn, "kci"),
    "causal-learn RCIT": partial(causal_learn, "rcit"),
    "boosted GCM": gcm,
}
JOBS = [
    Job(
        f"kci-{n}-{effect}",
        f"`kci_test`, n = {n:,}, {effect}",
        partial(kci_test, n, effect),
        {peer: partial(PEERS[peer], n, effect)},
        target,
    )
    for n, peer, target, effects in (
        (2_000, "causal-learn KCI", 20, MEANS),
        (2_000, "causal-learn KCI", 10, HARD),
        (100_000, "causal-learn RCIT", 2, ("independent", "linear")),
        (100_000, "boosted GCM", 2, ("curved", *HARD)),
    )
    for effect in effects
]
