"""How often changepoint_test finds a change, and how often its 95% interval then holds the time."""

import numpy as np

import kstat
from benchmarks.console import exit_status, header, row
from benchmarks.series.panels import CHANGE_POWER, CHANGES, OPTIONS

LEAST_COVERAGE = 0.9


def add_arguments(parser):
    parser.add_argument("--runs", type=int, default=400, help="data sets for each scenario")
    parser.add_argument("--seed", type=int, default=0)


def run(args):
    print(f"\nSeries with one change, {args.runs} of each kind.")
    header("Change", "Percent found", "Percent of those covered", "Median width in rows")
    missed = []
    for at, (name, (_, n, share, _)) in enumerate(CHANGES.items()):
        streams = np.random.default_rng([args.seed, at]).spawn(args.runs)
        tests = [kstat.changepoint_test(*CHANGE_POWER[name](s), rng=s, **OPTIONS) for s in streams]
        low, high = np.array([test.conf_int for test in tests if test.pvalue <= 0.05]).T
        coverage = np.mean((low < round(share * n)) & (round(share * n) - 1 <= high))
        row(name, 100 * len(low) / args.runs, 100 * coverage, np.median(high - low + 1), digits=0)
        missed += [name] * bool(coverage < LEAST_COVERAGE)
    return exit_status(missed)
