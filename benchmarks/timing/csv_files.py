"""Time the command line's reading of a CSV file of a million rows, beside pandas.read_csv.

The times are processor seconds, the least of three. Only the formula's columns are read.
"""

import argparse
import csv
import time
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.console import header, row
from kstat.files import FileOptions, read_data

# The used columns, the digits of the numbers, and how the file is written.
FILES = {
    "A number and a group": (["y", "g"], 3, {}),
    "Two numbers in full precision": (["y", "x"], 17, {}),
    "Gaps, and quoted text": (["gappy", "g"], 3, {"quoting": csv.QUOTE_NONNUMERIC}),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=1_000_000)


def run(args: argparse.Namespace) -> int:
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(2, args.rows))
    groups = rng.choice(["control", "low", "high"], args.rows)
    data = pd.DataFrame({"y": y, "x": x, "gappy": np.where(x > 2, np.nan, y), "g": groups})
    header("File of four columns", "kstat", "pandas")
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "rows.csv")
        for name, (used, digits, layout) in FILES.items():
            data.round(digits).to_csv(path, index=False, **layout)
            readers = (
                partial(read_data, path, " ~ ".join(used), FileOptions()),
                partial(pd.read_csv, path, usecols=used),
            )
            times = (timeit.repeat(f, timer=time.process_time, repeat=3, number=1) for f in readers)
            row(name, *map(min, times))
    return 0
