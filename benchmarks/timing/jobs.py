"""The jobs that `speed` times: one task, as kstat and its peers do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import kstat
from benchmarks.conditional.learned import FRESH, TUNED, boosted_gcm

Prepare = Callable[[], Callable[[], object]]
"""Does the imports and makes the data, and returns the call that is timed."""


@dataclass(frozen=True)
class InR:
    """A contender in R: ``setup`` is run once, and ``call`` is timed."""

    setup: str
    call: str


@dataclass(frozen=True)
class Job:
    """kstat and its peers on one task. ``target`` is the least ratio to the fastest peer."""

    name: str
    title: str
    kstat: Prepare
    peers: dict[str, Prepare | InR] = field(default_factory=dict)
    target: float | None = None


# The kernel and distance tests beside R's energy, dcor, hyppo and causal-learn.

PERMUTATIONS = {"null": "permutation", "n_resamples": 999}


def normal(n, width):
    return np.random.default_rng(0).normal(size=(2, n, width))


def kstat_call(test, n, width, **options):
    blocks = dict(zip("xy", normal(n, width), strict=True))
    data = pd.DataFrame({f"{b}{i}": blocks[b][:, i] for b in "xy" for i in range(width)})
    data["group"] = np.where(np.arange(n) < n // 2, "a", "b")
    x, y = (" + ".join(f"{b}{i}" for i in range(width)) for b in "xy")
    formula = f"{y} ~ {'group' if test in ('mmd_test', 'energy_test') else x}"
    return lambda: getattr(kstat, test)(formula, data, **options).pvalue


def energy(call, n):
    setup = f"library(energy); n <- {n}; x <- matrix(rnorm(5 * n), n); y <- matrix(rnorm(5 * n), n)"
    return InR(setup, call)


def dcor_groups(n):
    import dcor

    return partial(dcor.homogeneity.energy_test, *normal(n // 2, 5), num_resamples=999)


def dcor_independence(n):
    import dcor

    return partial(dcor.independence.distance_covariance_test, *normal(n, 5), num_resamples=999)


def dcor_statistic(method):
    import dcor

    x, y = normal(1_000_000, 1)[..., 0]
    dcor.distance_covariance(x[:100], y[:100], method=method)
    return partial(dcor.distance_covariance, x, y, method=method)


def hyppo_independence(n):
    from hyppo.independence import Hsic

    Hsic().test(*normal(20, 5), reps=9, auto=False)
    return partial(Hsic().test, *normal(n, 5), reps=999, auto=False)


def causal_learn_hsic():
    from causallearn.utils.KCI.KCI import KCI_UInd

    return partial(KCI_UInd().compute_pvalue, *normal(10_000, 5))


def permutation_job(test, n, target):
    groups = test in ("mmd", "energy")
    call = "eqdist.etest(x, c(n, n) / 2, R = 999)" if groups else "dcov.test(x, y, R = 999)"
    peers = {"energy": energy(call, n)}
    # At the larger size these take many times as long as R's energy.
    if n <= 200:
        peers["dcor"] = partial(dcor_groups if groups else dcor_independence, n)
        peers |= {} if groups else {"hyppo": partial(hyppo_independence, n)}
    title = f"`{test}_test`, n = {n:,}, 5 columns a block, 999 permutations"
    own = partial(kstat_call, f"{test}_test", n, 5, **PERMUTATIONS)
    return Job(f"{test}-{n}", title, own, peers, target)


KERNEL_JOBS = [
    *(permutation_job(test, 200, 2) for test in ("mmd", "energy", "hsic", "dcov")),
    *(permutation_job(test, 2000, 12) for test in ("mmd", "energy")),
    *(permutation_job(test, 2000, 7) for test in ("hsic", "dcov")),
    Job(
        "hsic-exact",
        "`hsic_test`, exact, gamma null, n = 10,000, 5 + 5 columns",
        partial(kstat_call, "hsic_test", 10_000, 5, null="gamma", rank="full"),
        {"causal-learn": causal_learn_hsic},
        30,
    ),
    *(
        Job(
            f"{test}-million",
            f"`{test}_test` with its p-value, n = 1,000,000, one column a side",
            partial(kstat_call, f"{test}_test", 1_000_000, 1),
            {
                f"dcor's statistic ({way})": partial(dcor_statistic, way)
                for way in ("avl", "mergesort")
            },
            3,
        )
        for test in ("hsic", "dcov")
    ),
]

# The conditional test beside causal-learn's and a boosted GCM.

MEANS = {
    "independent": lambda z: 0,
    "linear": lambda z: z.sum(axis=1) / np.sqrt(3),
    "curved": lambda z: np.sin(z[:, 0]) + z[:, 1] * z[:, 2],
}
FAMILIES = TUNED | FRESH
HARD = ("conjunctions_10", "tanh_units_8", "field_5", "two_layers_6")
EFFECT_WORDS = {
    "independent": "no effect of 3 columns",
    "linear": "a linear effect of 3 columns",
    "curved": "a smooth effect of 3 columns",
    "conjunctions_10": "rules in 10 columns",
    "tanh_units_8": "tanh units in 8 columns",
    "field_5": "a Gaussian field in 5 columns",
    "two_layers_6": "rectified units in 6 columns",
}


def confounded(n, effect):
    """y, x and z, which has this effect on both sides: in three columns, or as a family has it."""
    rng = np.random.default_rng(0)
    if effect in FAMILIES:
        return FAMILIES[effect](rng, n)
    values = rng.normal(size=(n, 5))
    values.T[:2] += MEANS[effect](values[:, 2:])
    return "y ~ x | z", {"y": values[:, 0], "x": values[:, 1], "z": values[:, 2:]}


def kci_test(n, effect):
    return partial(kstat.kci_test, *confounded(n, effect))


def hsconic_test(leak):
    formula, data = confounded(20_000, "curved")
    return partial(kstat.hsconic_test, formula, data | {"y": data["y"] + leak * data["x"]}, rng=1)


def causal_learn(method, n, effect):
    from causallearn.utils.cit import CIT

    values = np.column_stack(list(confounded(n, effect)[1].values()))
    # A new object each time, since it remembers its answers.
    return lambda: CIT(values, method)(0, 1, list(range(2, values.shape[1])))


def gcm(n, effect):
    return partial(boosted_gcm, *confounded(n, effect), seed=0)


PEERS = {
    "causal-learn KCI": partial(causal_learn, "kci"),
    "causal-learn RCIT": partial(causal_learn, "rcit"),
    "boosted GCM": gcm,
}
CONDITIONAL_JOBS = [
    Job(
        f"kci-{n}-{effect}",
        f"`kci_test`, n = {n:,}, {EFFECT_WORDS[effect]}",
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
CONDITIONAL_JOBS += [
    Job(f"hsconic-{name}", f"`hsconic_test`, n = 20,000, {words}", partial(hsconic_test, leak))
    for name, words, leak in (("null", "a true null", 0), ("dependent", "dependence", 0.1))
]

# All pairs of many columns by dCov, beside dcor's ways to the statistics alone.

ROWS, COLUMNS = 500, 200


def columns():
    return np.random.default_rng(0).normal(size=(COLUMNS, ROWS))


def screen():
    return partial(kstat.screen, "~ .", pd.DataFrame(columns().T).add_prefix("v"), test="dcov")


def dcor_rowwise():
    import dcor

    values, (i, j) = columns(), np.triu_indices(COLUMNS, 1)
    rowwise = partial(
        dcor.rowwise,
        dcor.distance_covariance_sqr,
        rowwise_mode=dcor.RowwiseMode.OPTIMIZED,
        compile_mode=dcor.CompileMode.COMPILE_PARALLEL,
    )
    rowwise(values[:2], values[:2])
    return lambda: rowwise(values[i], values[j])


def dcor_centred_once():
    import dcor

    def statistics(values):
        centred = [
            dcor.double_centered(dcor.distances.pairwise_distances(v[:, None])) for v in values
        ]
        return [dcor.mean_product(a, b) for k, a in enumerate(centred) for b in centred[:k]]

    return partial(statistics, columns())


def of_two_columns(function, n, **options):
    data = dict(zip("xy", np.random.default_rng(0).normal(size=(2, n)), strict=True))
    return partial(getattr(kstat, function), "y ~ x", data, **options)


OTHER_JOBS = [
    # The least that mic_test does is the statistic and one permutation; minerva does the first.
    Job(
        "mic",
        "MIC, n = 10,000",
        partial(of_two_columns, "mic_test", 10_000, n_resamples=1),
        {"minerva": InR("library(minerva); x <- rnorm(1e4); y <- rnorm(1e4)", "mine(x, y)")},
        target=2,
    ),
    Job("compare", "Every test of y ~ x, n = 1,000", partial(of_two_columns, "compare", 1000)),
    Job(
        "screen",
        f"`screen` by dCov with p-values, all pairs of {COLUMNS} columns of {ROWS} rows",
        screen,
        {
            "dcor rowwise, parallel": dcor_rowwise,
            "dcor, each column centred once": dcor_centred_once,
        },
        20,
    ),
]
JOBS = {job.name: job for job in KERNEL_JOBS + CONDITIONAL_JOBS + OTHER_JOBS}
