"""Re-run the published experiments, and print our figures with the printed ones in brackets.

    python -m benchmarks published                   all four
    python -m benchmarks published rotated --runs 400

A figure is the percentage of runs that accept the null at the 5% level. A star marks a cell whose
difference from the printed one is beyond the simulation error of the two (Fisher's test at 1%).
"""

from dataclasses import dataclass, field
from functools import partial

from scipy.stats import fisher_exact

import kstat
from benchmarks.console import header, one_of, row
from kstat.datasets import rotated, same_moments, sinusoid

PRINTED_RUNS = 100
RESAMPLES = 199


@dataclass(frozen=True)
class Experiment:
    """Tests on a generator, along one parameter. ``printed`` holds the published rows."""

    title: str
    generate: object
    parameter: str
    values: tuple
    tests: dict
    printed: dict = field(default_factory=dict)


def divergence(bins):
    return partial(kstat.power_divergence_test, bins=bins, binning="width", lambda_=2 / 3)


def noisy(noise):
    return Experiment(
        f"Noise dimensions: n = 100, 45 degrees, noise of standard deviation {noise:g}",
        partial(rotated, n=100, degrees=45, noise=noise),
        "dimensions",
        (2, 3, 4),
        {
            "HSIC, median": partial(kstat.hsic_test, scale=False),
            "Power divergence, 3 bins": divergence(3),
            "`kernel_test`": kstat.kernel_test,
        },
        {"HSIC, median": (1, 1, 2), "Power divergence, 3 bins": (22, 84, 93)},
    )


ROTATED = Experiment(
    "Rotated data: n = 200",
    partial(rotated, n=200),
    "degrees",
    (0, 4.5, 9, 13.5, 18, 22.5),
    {
        "HSIC, median": kstat.hsic_test,
        **{f"HSNIC, ε = 1e-{k}": partial(kstat.hsnic_test, epsilon=10.0**-k) for k in (4, 6, 8)},
        **{f"MI, k = {k}": partial(kstat.mi_test, k=k) for k in (1, 3, 5)},
        **{f"Power divergence, {bins} bins": divergence(bins) for bins in (3, 4, 5)},
        "`kernel_test`": kstat.kernel_test,
    },
    {
        "HSIC, median": (93, 92, 63, 5, 0, 0),
        "HSNIC, ε = 1e-4": (94, 23, 0, 0, 0, 0),
        "HSNIC, ε = 1e-6": (92, 20, 1, 0, 0, 0),
        "HSNIC, ε = 1e-8": (93, 15, 0, 0, 0, 0),
        "MI, k = 1": (93, 62, 11, 0, 0, 0),
        "MI, k = 3": (96, 43, 0, 0, 0, 0),
        "MI, k = 5": (97, 49, 0, 0, 0, 0),
        "Power divergence, 3 bins": (96, 92, 43, 9, 1, 0),
        "Power divergence, 4 bins": (98, 29, 0, 0, 0, 0),
        "Power divergence, 5 bins": (94, 60, 2, 0, 0, 0),
    },
)
MOMENTS = Experiment(
    "Same mean and variance: 1,000 rows in each group",
    partial(same_moments, n=1000),
    "weight",
    (1, 0.75, 0.5, 0.25, 0),
    {
        "MMD": kstat.mmd_test,
        "Kolmogorov-Smirnov": kstat.ks_test,
        "`kernel_test`": kstat.kernel_test,
    },
    {"MMD": (99, 98, 70, 9, 0), "Kolmogorov-Smirnov": (95, 95, 80, 32, 0)},
)
EXPONENTS = Experiment(
    "The exponent of dCov: n = 512",
    partial(sinusoid, n=512),
    "frequency",
    (1, 2, 3, 4, 5, 6),
    {
        **{f"dCov, q = {q}": partial(kstat.dcov_test, exponent=q) for q in (0.1, 0.5, 1, 1.5, 2)},
        "`kernel_test`": kstat.kernel_test,
    },
)
EXPERIMENTS = {
    "rotated": [ROTATED],
    "moments": [MOMENTS],
    "noise": [noisy(0.25), noisy(1)],
    "exponents": [EXPONENTS],
}


def cell(accepted, runs, printed):
    if printed is None:
        return f"{100 * accepted / runs:.0f}"
    counts = [[accepted, runs - accepted], [printed, PRINTED_RUNS - printed]]
    star = "\\*" * bool(fisher_exact(counts).pvalue < 0.01)
    return f"{100 * accepted / runs:.0f} ({printed}){star}"


def show(experiment, runs, seed):
    grid = {experiment.parameter: experiment.values}
    rates = kstat.power(
        experiment.generate, experiment.tests, grid, runs=runs, n_resamples=RESAMPLES, rng=seed
    ).tidy()
    print(f"\n{experiment.title}; {runs} data sets.")
    header(experiment.parameter, *experiment.values)
    for label, own in rates.groupby("test", sort=False):
        printed = experiment.printed.get(label, [None] * len(own))
        row(label, *map(cell, runs - own["rejected"], own["runs"], printed))


def add_arguments(parser):
    parser.add_argument(
        "names", nargs="*", type=one_of(EXPERIMENTS), help=f"any of {', '.join(EXPERIMENTS)}"
    )
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)


def run(args):
    for name in args.names or EXPERIMENTS:
        for experiment in EXPERIMENTS[name]:
            show(experiment, args.runs, args.seed)
