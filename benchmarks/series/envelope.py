"""changepoint_test's power beside the most that a test of a step can have, given a memory.

By Neyman and Pearson's lemma, no test that ignores location and scale, and holds its level on one
normal process, finds these steps more often than their likelihood ratio against that process. The
bound grants the step's size, the range of its times, and the process.
"""

import numpy as np
from scipy import fft, linalg, signal, special

import kstat
from benchmarks.console import header, row
from benchmarks.series.panels import OPTIONS, arma

ROWS, TIMES, DRAWS = 100, np.arange(20, 81), 20_000
MEMORIES = {
    "None": ([], []),
    "AR(0.5)": ([0.5], []),
    "ARMA(0.9, -0.75)": ([0.9], [-0.75]),
    "ARMA(0.95, -0.8)": ([0.95], [-0.8]),
}
CONTRASTS = fft.dct(np.eye(ROWS), norm="ortho", axis=0)[1:]
STEPS = 1.0 * (np.arange(ROWS) >= TIMES[:, None])


def covariance(ar, ma):
    response = signal.lfilter([1, *ma], [1, *np.negative(ar)], np.eye(1, 20 * ROWS)[0])
    lagged = np.correlate(response, response, "full")[len(response) - 1 :][:ROWS]
    return CONTRASTS @ linalg.toeplitz(lagged) @ CONTRASTS.T


def log_ratio(y, null):
    """Of the direction of y, under a step up or down and under the ``null`` covariance."""
    y, steps, k = y / np.linalg.norm(y, axis=1, keepdims=True), STEPS @ CONTRASTS.T, ROWS - 1
    # Integrating over the length of y leaves Kummer's function.
    terms = np.log(special.hyp1f1(k / 2, 1 / 2, (y @ steps.T) ** 2 / 2))
    stepped = special.logsumexp(terms - (steps**2).sum(axis=1) / 2, axis=1)
    return stepped + k / 2 * np.log(np.vecdot(y @ np.linalg.inv(null), y))


def stepped(rng, count):
    return rng.normal(size=(count, ROWS)) + rng.choice(STEPS, count)


def bound(rng, null):
    unchanged = rng.normal(size=(DRAWS, ROWS - 1)) @ np.linalg.cholesky(null).T
    critical = np.quantile(log_ratio(unchanged, null), 0.95)
    return 100 * np.mean(log_ratio(stepped(rng, DRAWS) @ CONTRASTS.T, null) > critical)


def rejected(rng, series):
    """In percent: by default, and by permutations."""

    def pvalue(y, null):
        data = {"y": y, "t": np.arange(ROWS)}
        return kstat.changepoint_test("~ y", data, null=null, rng=rng, **OPTIONS).pvalue

    pvalues = [[pvalue(y, null) for null in ("auto", "permutation")] for y in series]
    return 100 * np.mean(np.array(pvalues) <= 0.05, axis=0)


def add_arguments(parser):
    parser.add_argument("--runs", type=int, default=400, help="data sets for each row")
    parser.add_argument("--seed", type=int, default=0)


def run(args):
    rng = np.random.default_rng(args.seed)
    default, permuted = rejected(rng, stepped(rng, args.runs))
    print(
        f"Of {args.runs} steps of 1 sd in {ROWS} independent rows, after row {TIMES[0]} to "
        f"{TIMES[-1]}, the default finds {default:.0f}% and permutations {permuted:.0f}%."
    )
    header("Memory", "Level by default", "Level by permutations", "Most power at a level of 5%")
    for name, process in MEMORIES.items():
        levels = rejected(rng, [arma(*process)(rng, ROWS) for _ in range(args.runs)])
        row(name, *levels, bound(rng, covariance(*process)), digits=1)
