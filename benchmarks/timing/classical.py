"""The classical tests beside SciPy's, in processor time on one thread.

    python -m benchmarks classical-speed small    loops of tests on few rows, in microseconds
    python -m benchmarks classical-speed large    single tests on many rows, in milliseconds

Each call of a loop has a new normal sample, and reads the p-value. SciPy's calls have their
defaults, but that its t-test is Welch's, and are given arrays.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import kstat
from benchmarks.console import exit_status, header, row

LOOP, ROUNDS = 100, 5
# For each: kstat's call, SciPy's, and whether the samples are groups.
TESTS = {
    "Welch's t": (kstat.t_test, partial(stats.ttest_ind, equal_var=False), True),
    "Wilcoxon": (kstat.wilcox_test, stats.mannwhitneyu, True),
    "Pearson": (kstat.cor_test, stats.pearsonr, False),
    "Spearman": (partial(kstat.cor_test, method="spearman"), stats.spearmanr, False),
    "Kolmogorov-Smirnov": (kstat.ks_test, stats.ks_2samp, True),
}
LARGE_ONLY = {
    "Kendall": (partial(kstat.cor_test, method="kendall"), stats.kendalltau, False),
    "Chatterjee": (partial(kstat.cor_test, method="xi"), stats.chatterjeexi, False),
    "Kruskal-Wallis, 100 groups": (kstat.kruskal_test, stats.kruskal, 100),
}
SMALL = [
    *((name, rows) for name in ("Welch's t", "Wilcoxon") for rows in (50, 100)),
    ("Pearson", 50),
    ("Spearman", 50),
    ("Kolmogorov-Smirnov", 50),
    ("Kolmogorov-Smirnov", 1000),
]
# These must be as fast as SciPy's on arrays, and within twice its time through a formula.
BOUND = ("Welch's t", "Wilcoxon", "Pearson")


def inputs(rng, rows, groups):
    """The samples, and a formula with a DataFrame that holds them."""
    if not groups:
        x, y = rng.normal(size=(2, rows))
        return (x, y), ("y ~ x", pd.DataFrame({"x": x, "y": y}))
    samples = rng.normal(size=(max(groups, 2), rows // max(groups, 2)))
    labels = np.repeat([f"g{at}" for at in range(len(samples))], samples.shape[1])
    return tuple(samples), ("y ~ group", pd.DataFrame({"y": samples.ravel(), "group": labels}))


def seconds(test, arguments):
    start = time.process_time()
    for each in arguments:
        test(*each).pvalue  # noqa: B018
    return (time.process_time() - start) / len(arguments)


def timed(entry, rows, loop, rounds):
    """kstat on arrays, kstat through a formula, and SciPy: the least of some rounds in turn."""
    (own, peer, groups), rng = entry, np.random.default_rng(0)
    own(*inputs(rng, 1000, groups)[1]), peer(*inputs(rng, 1000, groups)[0])
    arrays, frames = zip(*(inputs(rng, rows, groups) for _ in range(loop)), strict=True)
    ways = (own, arrays), (own, frames), (peer, arrays)
    return np.min([[seconds(*way) for way in ways] for _ in range(rounds)], axis=0)


def add_arguments(parser):
    parser.add_argument("size", choices=("small", "large"))


def run(args):
    is_small, missed, tests = args.size == "small", [], TESTS | LARGE_ONLY
    unit, scale = ("µs", 1e6) if is_small else ("ms", 1e3)
    header("Test", "Rows", f"Arrays, {unit}", f"Formula, {unit}", f"SciPy, {unit}")
    for name, rows in SMALL if is_small else [(n, r) for n in tests for r in (20_000, 1_000_000)]:
        loop = LOOP if is_small else max(1, 200_000 // rows)
        arrays, formula, peer = scale * timed(tests[name], rows, loop, ROUNDS if is_small else 2)
        row(name, f"{rows:,}", arrays, formula, peer, digits=0 if is_small else 1)
        if is_small and name in BOUND and (arrays > peer or formula > 2 * peer):
            missed.append(f"{name} on {rows} rows")
    return exit_status(missed)
