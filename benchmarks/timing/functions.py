"""Time every public function with its defaults: the call, its report, and the command line.

    python -m benchmarks functions [NAME ...] [--rows N ...]

The figures are CPU seconds of one run, summed over the threads, after a warm-up.
"""

import gc
import inspect
import io
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kstat
from benchmarks.console import header, one_of, row
from kstat.cli import main

ROWS, WARM_UP_ROWS = (170, 13_000, 130_000), 60
FORMULAS = {
    "y ~ g": "mmd_test energy_test t_test wilcox_test kruskal_test ks_test runs_test kernel_mean",
    "y + x ~ g": "friedman_rafsky_test",
    "y ~ x": "kernel_test hsic_test dcov_test hsnic_test cor_test power_divergence_test mi_test "
    "mic_test functional_cor_test compare equivalence covariance_operator kernel_bayes",
    "g ~ site": "chisq_test",
    "y ~ x | z": "kci_test hsconic_test",
    "y ~ site": "pairwise contrast",
    "y + x ~ site": "dispersion_test",
    "y + x ~ g * site": "anova",
    "y ~ x + z + w": "screen kdr select_variables",
    "~ y": "gof_test serial_test changepoint_test",
    "~ y + x + z + w": "causal_graph",
}
FORMULA_OF = {name: formula for formula, names in FORMULAS.items() for name in names.split()}
NAMES = sorted(name for name in kstat.__all__ if inspect.isfunction(getattr(kstat, name)))
# These have a limit on the rows, or a time of n² or more; `power` runs a test many times.
MOST_ROWS = {
    "equivalence": 2300,
    "friedman_rafsky_test": 97_000,
    "kernel_sort": 1300,
    "mic_test": 4700,
    "power": 2300,
}


def sample(rng, n):
    x, z, w, noise = rng.normal(size=(4, n))
    g, site = rng.choice(["a", "b"], n), rng.choice(list("pqrs"), n)
    return pd.DataFrame(
        {"y": np.sin(x) + z / 2 + noise, "x": x, "z": z, "w": w, "g": g, "site": site}
    )


def call_of(name, data):
    function, points = getattr(kstat, name), data[["x", "z"]].to_numpy()
    if name in FORMULA_OF:
        return partial(function, FORMULA_OF[name], data)
    result, grid = kstat.t_test("y ~ g", data), {"n": [len(data)]}
    return {
        "kernel_sort": lambda: function(points, points[::-1] * [1, -1]),
        "load": partial(function, result.to_json()),
        "power": lambda: function(
            lambda rng, n: ("y ~ x", sample(rng, n)), ["cor_test"], grid, n_jobs=1
        ),
        "report": lambda: function([result]),
        "stack": lambda: function(a=data, b=data),
    }[name]


def timed(call):
    """As in `timeit`, the garbage of earlier calls is not collected at this one's cost."""
    gc.disable()
    start = time.process_time()
    result, spent = call(), time.process_time() - start
    gc.enable()
    return result, spent


def command(name, path):
    with redirect_stdout(io.StringIO()):
        if main([FORMULA_OF[name], str(path), "--test", name]):
            raise RuntimeError(f"the command line refused {name}")


def seconds(name, n, folder):
    """Of the call, the report and the command line; None where there is no such thing."""
    data, path = sample(np.random.default_rng(n), n), Path(folder, f"{n}.csv")
    if not path.exists():
        data.to_csv(path, index=False)
    result, call = timed(call_of(name, data))
    report = timed(result.report)[1] if hasattr(result, "report") else None
    return call, report, timed(partial(command, name, path))[1] if name in FORMULA_OF else None


def start_up():
    subprocess.run([sys.executable, "-m", "kstat", "--version"], capture_output=True, check=True)
    spent = os.times()
    return spent.children_user + spent.children_system


def shown(value):
    return "" if value is None else f"{value:.{3 if value < 0.1 else 2 if value < 1 else 1}f}"


def add_arguments(parser):
    parser.add_argument("names", nargs="*", metavar="NAME", type=one_of(NAMES))
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS, metavar="N")


def run(args):
    print(f"Starting the command line adds {start_up():.1f} s to its columns.")
    header("Function", *(f"{way}, {n:,}" for way in ("Call", "Report", "CSV") for n in args.rows))
    with TemporaryDirectory() as folder:
        for name in args.names or NAMES:
            seconds(name, WARM_UP_ROWS, folder)
            most = MOST_ROWS.get(name, np.inf)
            sizes = [min(n, most) for n in args.rows]
            found = {n: seconds(name, n, folder) for n in dict.fromkeys(sizes)}
            cap = f" (at most {most:,} rows)" if most < max(args.rows) else ""
            row(f"`{name}`{cap}", *(shown(found[n][way]) for way in range(3) for n in sizes))
