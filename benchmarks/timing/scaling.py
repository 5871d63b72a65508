"""Time the default tests of fixed kernels over sizes and widths, each row in a process of its own.

    python -m benchmarks scaling
    python -m benchmarks scaling --tests hsic --columns 5 mixed --rows 1000 100000 --dependent

A cell gives the seconds of one call after a warm-up, or of the quicker of two if they are short.
The peak memory is that of the whole process, data included. "mixed" is two numeric columns and one
nominal on each side.
"""

import argparse
import time

import numpy as np
import pandas as pd

import kstat
from benchmarks.console import header, row
from benchmarks.timing.processes import in_own_process, peak_megabytes

TESTS = ("mmd", "energy", "hsic", "dcov", "hsnic")
COLUMNS = ("1", "5")
ROWS = (100, 500, 1000, 2000, 3000, 10_000, 100_000)


def problem(test: str, columns: str, n: int, slope: float) -> tuple[str, dict[str, object]]:
    rng = np.random.default_rng(0)

    def levels(count: int) -> pd.Categorical:
        return pd.Categorical.from_codes(rng.integers(count, size=n), list("abcd")[:count])

    def side(name: str) -> dict[str, object]:
        if columns == "mixed":
            return {name: rng.normal(size=(n, 2)), f"{name}_level": levels(4)}
        return {name: rng.standard_normal((n, int(columns)), dtype=np.float32)}

    left, right = side("y"), {"group": levels(2)} if test in ("mmd", "energy") else side("x")
    left["y"] += slope * (right["x"] if "x" in right else right["group"].codes[:, None])
    return f"{' + '.join(left)} ~ {' + '.join(right)}", left | right


def measure(test: str, columns: str, sizes: list[int], slope: float) -> list[str]:
    function = getattr(kstat, f"{test}_test")

    def seconds(n: int) -> float:
        formula, data = problem(test, columns, n, slope)
        start = time.perf_counter()
        function(formula, data, rng=0)
        return time.perf_counter() - start

    seconds(100), seconds(2001)
    times = [min(first, seconds(n)) if (first := seconds(n)) < 0.5 else first for n in sizes]
    return [*(f"{each:.2g}" for each in times), f"{peak_megabytes() / 1000:.1f} GB"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--columns", nargs="+", default=COLUMNS)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--dependent", action="store_true", help="make the null false")


def run(args: argparse.Namespace) -> None:
    print(f"Seconds by the number of rows, where the null is {str(not args.dependent).lower()}.")
    header("Test", "Columns", *(f"{n:,}" for n in args.rows), "Peak memory", labels=2)
    for test in args.tests:
        for columns in args.columns:
            cells = in_own_process(measure, test, columns, args.rows, float(args.dependent))
            row(f"`{test}_test`", columns, *cells)
