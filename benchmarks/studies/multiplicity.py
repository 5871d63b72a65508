"""The family-wise error and the false discovery rate of `screen` and `pairwise`, by simulation.

    python -m benchmarks multiplicity                     every design
    python -m benchmarks multiplicity groups --runs 400   those whose names start so

Every design has true and false nulls, and its columns or groups include skewed, tied and missing
values. The level is 5%. The exit status is 1 if a rate is above that by three standard errors.
"""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import kstat
from benchmarks.console import exit_status, header, row, starting_with

ALPHA = 0.05
SHAPES = (
    lambda v: v,
    lambda v: np.exp(1.5 * v),
    lambda v: np.round(v),
    lambda v: v > 1.8,
    lambda v: np.maximum(v - 0.8, 0),
    lambda v: v > 0,
)


def frame(latent, rng):
    """Columns of each shape in turn, of which every other has a tenth missing."""
    shaped = {f"v{k}": SHAPES[k % len(SHAPES)](v) * 1.0 for k, v in enumerate(latent.T)}
    gaps = rng.random(latent.shape) < 0.1 * (np.arange(latent.shape[1]) // len(SHAPES) % 2)
    return pd.DataFrame(shaped).mask(gaps)


def all_pairs(rng, n, width, linked):
    """The first ``linked`` columns share a factor."""
    latent = rng.normal(size=(n, width))
    latent[:, :linked] = 0.6 * latent[:, :linked] + 0.8 * rng.normal(size=(n, 1))
    names = {f"v{k}" for k in range(linked)}
    return "~ .", frame(latent, rng), lambda y, x: {y, x} <= names


def response(rng, n, width, given=None):
    """A skewed y depends on v0. The other columns share a factor, and all may depend on z."""
    latent = 0.7 * (rng.normal(size=(n, width)) + rng.normal(size=(n, 1)))
    latent[:, 0] = rng.normal(size=n)
    z = {None: np.zeros(n), "strata": rng.integers(-1, 2, n), "numeric": rng.normal(size=n)}[given]
    data = frame(latent + 0.5 * z[:, None], rng)
    data["y"] = np.exp(latent[:, 0] + z + rng.normal(size=n))
    if given is None:
        return "y ~ .", data, lambda y, x: x == "v0"
    return "y ~ . | z", data.assign(z=z), lambda y, x: x == "v0"


def groups(rng, shape):
    """Six groups of unequal size, of which the last is shifted and more spread."""
    codes = np.repeat(np.arange(6), [6, 12, 12, 25, 40, 20])
    y = SHAPES[shape](rng.normal(size=len(codes)) * (1 + (codes == 5)) + 2 * (codes == 5))
    data = pd.DataFrame({"y": np.where(rng.random(len(y)) < 0.1, np.nan, y), "g": codes})
    return "y ~ g", data, lambda first, second: second == "5"


def many_groups(rng):
    """Sixteen skewed groups of 8 to 38 rows. One each is shifted, narrow, wide and bimodal."""
    codes = np.repeat(np.arange(16), rng.permutation(np.arange(8, 40, 2)))
    v = rng.normal(size=len(codes))
    changed = [v + 1.5, v / 5, 4 * v, 1.2 * np.sign(v) + v / 10]
    y = np.exp(np.select([codes == k for k in range(4)], changed, v) / 2)
    return "y ~ g", {"y": y, "g": codes}, lambda first, second: int(first) < 4


def wide(rng, n, width):
    """Two groups of unequal size, which differ in the first twelve of many columns."""
    latent, is_first = rng.normal(size=(n, width)), np.arange(n) < n / 3
    latent[is_first, :12] += 1.2
    return "g ~ .", frame(latent, rng).assign(g=is_first), lambda y, x: int(x[1:]) < 12


def design(make, function, *adjustments, **options):
    return [(make, function, {"adjust": adjust, **options}) for adjust in adjustments]


screen, pairwise = kstat.screen, kstat.pairwise
DESIGNS = {
    "pairs of 60 columns, n = 200, none linked": design(
        partial(all_pairs, n=200, width=60, linked=0), screen, "BH", test="dcov"
    ),
    "pairs of 36 columns, n = 100, 6 linked": design(
        partial(all_pairs, n=100, width=36, linked=6), screen, "holm", "BH"
    ),
    "pairs of 12 columns, n = 40, 3 linked": design(
        partial(all_pairs, n=40, width=12, linked=3), screen, "holm", "maxT", test="dcov"
    ),
    "response and 24 columns, n = 60": design(partial(response, n=60, width=24), screen, "maxT"),
    "strata, 12 columns, n = 60": design(
        partial(response, n=60, width=12, given="strata"), screen, "holm"
    ),
    "numeric z, 24 columns, n = 200": design(
        partial(response, n=200, width=24, given="numeric"), screen, "holm"
    ),
    "groups, skewed": design(partial(groups, shape=1), pairwise, "maxT", "BH", test="mmd"),
    "groups, tied": design(partial(groups, shape=2), pairwise, "holm"),
    "two groups, 240 columns, n = 90": design(
        partial(wide, n=90, width=240), screen, "BH", test="t_test"
    )
    + design(partial(wide, n=90, width=240), screen, "BH"),
    "sixteen groups": design(many_groups, pairwise, "holm"),
    # To name the default bandwidth turns the quick test off.
    "sixteen groups, every pair in full": design(
        many_groups, pairwise, "holm", bandwidth="adaptive"
    ),
}


def one_run(make, function, options, seed):
    """Whether any finding is false, the share that are, and the share of true effects found."""
    formula, data, is_real = make(np.random.default_rng(seed))
    table = function(formula, data, rng=seed, n_jobs=1, **options).tidy()
    real = np.array([is_real(*pair) for pair in table.iloc[:, :2].to_numpy()])
    found = table["significant"].to_numpy()
    false = np.sum(found & ~real)
    return false > 0, false / max(found.sum(), 1), found[real].mean() if real.any() else np.nan


def add_arguments(parser):
    parser.add_argument("names", nargs="*", metavar="DESIGN")
    parser.add_argument("--runs", type=int, default=200)


def run(args):
    bound, missed = ALPHA + 3 * np.sqrt(ALPHA * (1 - ALPHA) / args.runs), []
    header("Design", "Test", "Adjustment", "Error rate", "Effects found", labels=3)
    for name in starting_with(args.names, DESIGNS):
        for make, function, options in DESIGNS[name]:
            task = delayed(partial(one_run, make, function, options))
            any_false, share, power = np.mean(Parallel(-1)(map(task, range(args.runs))), axis=0)
            rate = share if options["adjust"] == "BH" else any_false
            found = "" if np.isnan(power) else f"{power:.0%}"
            row(name, options.get("test", "default"), options["adjust"], f"{rate:.1%}", found)
            if rate > bound:
                missed.append(name)
    return exit_status(missed)
