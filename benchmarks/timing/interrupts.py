"""Time how long a long call takes to stop at Ctrl-C.

    python -m benchmarks interrupts [--after 2] [NAME ...]

Each call runs in a process of its own, which is sent SIGINT after so many seconds. The delay lasts
until KeyboardInterrupt has left the call. The exit status is 1 if one exceeds a second. It needs
Linux or macOS.
"""

import os
import signal
import time
from multiprocessing import get_context

import numpy as np

import kstat
from benchmarks.console import exit_status, header, row, starting_with

MOST_DELAY, GIVE_UP = 1.0, 8.0
MANY = {"n_resamples": 2_000_000}
# A function, its formula, the rows, the columns of Y and X, and further options.
CALLS = {
    "hsic, many draws": ("hsic_test", "Y ~ X", 2000, 5, MANY),
    "dcov, exact": ("dcov_test", "Y ~ X", 200_000, 5, {"rank": "full"}),
    "hsnic, exact": ("hsnic_test", "Y ~ X", 6000, 5, {"rank": "full"}),
    "mmd, wide": ("mmd_test", "Y ~ g", 4000, 5000, {}),
    "kernel_test, 5,000 categories": ("kernel_test", "C(a) ~ C(b)", 50_000, 1, MANY),
    "kernel_test, many rows": ("kernel_test", "Y ~ X", 1_000_000, 5, {}),
    "kernel_test, a series": ("kernel_test", "y ~ x", 1_000_000, 1, {"time": "t"}),
    "kci": ("kci_test", "y ~ x | X", 500_000, 5, {}),
    "hsconic": ("hsconic_test", "y ~ x | X", 20_000, 2, {"n_resamples": 99_999}),
    "mic": ("mic_test", "y ~ x", 20_000, 1, {"n_resamples": 9999}),
    "anova": ("anova", "Y ~ g * x", 3000, 20, MANY | {"null": "permutation"}),
    "gof": ("gof_test", "~ Y", 5000, 5, {"n_resamples": 200_000}),
    "serial": ("serial_test", "~ y", 5000, 1, {"time": "t", "n_resamples": 200_000}),
    "compare": ("compare", "y ~ x", 2000, 1, MANY),
    "screen": ("screen", "~ .", 5000, 300, {}),
    "mi": ("mi_test", "Y ~ X", 5000, 5, {"n_resamples": 9999}),
    "friedman_rafsky": ("friedman_rafsky_test", "Y ~ g", 90_000, 8, {}),
    "t": ("t_test", "y ~ g", 100_000, 1, MANY | {"null": "permutation"}),
    "changepoint": ("changepoint_test", "~ Y", 200_000, 5, {"time": "t", "n_resamples": 99_999}),
    "contrast": ("contrast", "y ~ g | X", 500_000, 10, {}),
    "equivalence": ("equivalence", "Y ~ g", 5000, 5, MANY),
    "pairwise": ("pairwise", "Y ~ C(a %% 20)", 20_000, 5, {"n_resamples": 99_999}),
    "causal_graph": ("causal_graph", "~ .", 5000, 100, {}),
    "select_variables": ("select_variables", "x0 ~ .", 20_000, 500, {}),
    "kdr": ("kdr", "y ~ X", 20_000, 100, {}),
}


def table(formula, n, width):
    rng = np.random.default_rng(0)
    wide, (a, b) = rng.standard_normal((2, n, width), np.float32), rng.integers(5000, size=(2, n))
    if "." in formula:
        return {f"x{j}": column for j, column in enumerate(wide[0].T)}
    x, y = wide[0, :, 0] + rng.normal(size=(2, n))
    groups = np.where(a % 2, "u", "v")
    return {
        "X": wide[0],
        "Y": wide[1],
        "x": x,
        "y": y,
        "a": a,
        "b": b,
        "g": groups,
        "t": np.arange(n),
    }


def serve(name, pipe):
    function, formula, n, width, options = CALLS[name]
    data = table(formula, n, width)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        pipe.send("started")
        getattr(kstat, function)(formula, data, progress=False, **options)
    except KeyboardInterrupt:
        pipe.send(time.monotonic())
    else:
        pipe.send(None)


def delay(name, after):
    """Seconds from the signal to the exception, or None if the call had ended."""
    context = get_context("fork")
    near, far = context.Pipe()
    process = context.Process(target=serve, args=(name, far))
    process.start()
    far.close()
    try:
        near.recv()
        if near.poll(after):
            return near.recv()
        sent = time.monotonic()
        os.kill(process.pid, signal.SIGINT)
        stopped = near.recv() if near.poll(GIVE_UP) else np.inf
        return stopped and stopped - sent
    finally:
        process.kill()
        process.join()


def add_arguments(parser):
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--after", type=float, default=2.0, help="seconds before the signal")


def run(args):
    # The imports and the compiler's start are not to be part of each call.
    kstat.kernel_test("y ~ x | X", table("y", 100, 2))
    header("Call", "Rows", "Columns", "Seconds to stop")
    missed = []
    for name in starting_with(args.names, CALLS):
        function, formula, n, width, options = CALLS[name]
        seconds = delay(name, args.after)
        passed = "".join(f", {key}={value!r}" for key, value in options.items())
        shown = "ended first" if seconds is None else min(seconds, GIVE_UP)
        call = f'`{function}("{formula}"{passed})`'.replace("|", r"\|").replace("'", '"')
        row(call, f"{n:,}", f"{width:,}", shown)
        missed += [name] * ((seconds or 0) > MOST_DELAY)
    return exit_status(missed)
