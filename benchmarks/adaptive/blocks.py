"""The level of permutations in blocks on 50,000 rows, from many more tests than a panel affords.

Each side has six independent columns, from normal to a group of five rows. Each of the 36 pairs is
a test of its own, and all share one set of permutations.
"""

import argparse

import numpy as np
from scipy import stats

from benchmarks.console import exit_status
from kstat.grams.blockwise import blockwise_scores
from kstat.grams.family import Family
from kstat.nulls.resampled import SINGLE, resampled_pvalue

ROWS, DRAWS = 50_000, 199


def side(rng: np.random.Generator) -> Family:
    normal, uniform = rng.normal(size=(3, ROWS)), rng.random((3, ROWS))
    columns = [normal[0], normal[1] ** 2, np.exp(2 * normal[2]), uniform[0]]
    columns += [np.maximum(uniform[1], 0.98), np.maximum(uniform[2], np.sort(uniform[2])[-6])]
    return Family(stats.zscore(np.column_stack(columns)).astype(np.float32), np.eye(6, dtype="f"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, default=200, help="data sets, each of 36 tests")


def run(args: argparse.Namespace) -> int:
    rates = []
    for rng in np.random.default_rng(0).spawn(args.runs):
        scores = blockwise_scores(side(rng).take, side(rng).take, ROWS, DRAWS, rng)
        tests = scores.reshape(DRAWS + 1, -1).T
        rates.append(np.mean([resampled_pvalue(values, SINGLE) <= 0.05 for values in tests]))
    rate, error = np.mean(rates), stats.sem(rates)
    print(f"{36 * args.runs:,} tests reject {rate:.2%} ± {error:.2%} at 5%")
    return exit_status(["blocks"] if rate > 0.05 + 3 * error else [])
