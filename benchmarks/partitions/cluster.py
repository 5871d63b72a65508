"""Time `kernel_test` on Parquet files, on a local cluster of two workers with 2 GB each.

    python -m benchmarks cluster                          10 and 100 million rows; 2.6 GB on disk
    python -m benchmarks cluster --rows 2 8 --folder DIR

The files are written to a temporary folder, and removed afterwards. The exit status is 1 if the
time grows much faster than the rows.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kstat
from benchmarks.console import exit_status, header, row
from benchmarks.timing.processes import peak_megabytes

FILE_ROWS = 1_000_000
# Each null is false, by a margin that the sample of 100,000 rows alone would hardly show.
FORMULAS = ("y ~ x", "y ~ x | site", "u ~ v | z")
# By default a worker returns each freed array to the system, and so spends half its time on pages.
NO_TRIMMING = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
# The time may grow this many times faster than the rows.
SLACK = 1.5


def write(folder: Path, number: int) -> None:
    rng = np.random.default_rng(number)
    x, z, e = rng.standard_normal((3, FILE_ROWS), np.float32)
    y = e + np.sin(6 * x) / 100
    columns = {"y": y, "x": x, "z": z, "u": e + x / 200 + np.sin(2 * z), "v": x + np.abs(z)}
    site = pd.Categorical.from_codes(rng.integers(8, size=FILE_ROWS), list("abcdefgh"))
    frame = pd.DataFrame(columns).assign(site=site)
    frame.to_parquet(folder / f"{number:05}.parquet", use_dictionary=["site"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 100], help="in millions")
    parser.add_argument("--folder", type=Path, help="where the temporary folder is made")


def run(args: argparse.Namespace) -> int:
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}
    test, missed = partial(kstat.kernel_test, rng=1, progress=False), []
    with (
        dask.config.set(NO_TRIMMING),
        TemporaryDirectory(dir=args.folder) as folder,
        LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(partial(write, Path(folder)), range(max(args.rows))))
        files = sorted(map(str, Path(folder).iterdir()))
        for formula in FORMULAS:  # Each worker loads its compiled code.
            test(formula, dd.read_parquet(files[:2]), n_resamples=19)
        memory = ["Worker's peak, MB", "Caller's peak, MB"]
        header("Formula", "Million rows", "Seconds", "Growth", *memory, "p")
        first: dict[str, float] = {}
        for millions in sorted(args.rows):
            for formula in FORMULAS:
                start = time.perf_counter()
                result = test(formula, dd.read_parquet(files[:millions]))
                seconds = time.perf_counter() - start
                growth = seconds / first.setdefault(formula, seconds)
                peaks = round(max(client.run(peak_megabytes).values())), round(peak_megabytes())
                name = "`{}`".format(formula.replace("|", r"\|"))
                row(name, millions, seconds, growth, *peaks, f"{result.pvalue:.2g}", digits=1)
                missed += [formula] * (growth > SLACK * millions / min(args.rows))
    return exit_status(missed)
