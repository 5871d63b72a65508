"""Coverage of the classical tests' 95% intervals, near the ends of their scales.

    python -m benchmarks classical-intervals --runs 500

The textbook's interval, which null="asymptotic" gives, stands beside the default.
"""

import numpy as np

import kstat
from benchmarks.console import header, row


def cells(n, chances):
    """Two binary variables with these chances of (0, 0), (0, 1), (1, 0) and (1, 1)."""
    a, b, c, d = chances
    phi = (a * d - b * c) / np.sqrt((a + b) * (c + d) * (a + c) * (b + d))

    def draw(rng):
        y, x = np.divmod(rng.choice(4, n, p=chances), 2)
        return {"y": y, "x": x}

    return "cor_test", "y ~ x", draw, phi


def line(n, slope, noise):
    """y = slope·x + noise(rng, x), for a normal x and noise of variance 1."""

    def draw(rng):
        x = rng.normal(size=n)
        return {"y": slope * x + noise(rng, x), "x": x}

    return "cor_test", "y ~ x", draw, slope / np.hypot(slope, 1)


def copies(n, share, values):
    """y copies x, but in a share of the rows it is drawn afresh."""

    def draw(rng):
        x, other = values(rng, (2, n))
        return {"y": np.where(rng.random(n) < share, other, x), "x": x}

    return "cor_test", "y ~ x", draw, 1 - share


def groups(test, first, second, truth, bar=""):
    def draw(rng):
        a, b = first(rng), second(rng)
        pair = np.r_[np.arange(len(a)), np.arange(len(b))]
        return {"y": np.r_[a, b], "g": np.repeat(["a", "b"], [len(a), len(b)]), "pair": pair}

    return test, "y ~ g" + bar, draw, truth


def coin(n, chance):
    return lambda rng: 1.0 * (rng.random(n) < chance)


def normal(n, mean, sd, digits=9):
    return lambda rng: rng.normal(mean, sd, n).round(digits)


def white(rng, x):
    return rng.normal(size=len(x))


PAIRS = " | C(pair)"
CASES = {
    "phi 0.9, 30 rows": cells(30, [0.475, 0.025, 0.025, 0.475]),
    "phi 0.96, 200 rows": cells(200, [0.49, 0.01, 0.01, 0.49]),
    "phi 0.7, 10 rows": cells(10, [0.425, 0.075, 0.075, 0.425]),
    "phi of rare events, 100 rows": cells(100, [0.912, 0.038, 0.038, 0.012]),
    "r 0.995, 8 normal rows": line(8, 10, white),
    "r 0.45, 50 normal rows": line(50, 0.5, white),
    "r 0, spread follows x, 60 rows": line(60, 0, lambda rng, x: x * white(rng, x)),
    "r 0.95, spread follows x, 200 rows": line(200, 3, lambda rng, x: x * white(rng, x)),
    "ratings that agree in 90%, 40 rows": copies(40, 0.1, lambda rng, n: rng.integers(5, size=n)),
    "copies with 5% wrong, 60 rows": copies(60, 0.05, lambda rng, n: rng.normal(size=n)),
    "t, 10% of 12 against 5% of 200": groups("t_test", coin(12, 0.1), coin(200, 0.05), 0.05),
    "t, 95% against 10% of 15": groups("t_test", coin(15, 0.95), coin(15, 0.1), 0.85),
    "t, 20 binary pairs": groups("t_test", coin(20, 0.95), coin(20, 0.05), 0.9, PAIRS),
    "t, 4 noisy rows against 80": groups("t_test", normal(4, 0, 6), normal(80, 0, 1), 0),
    "shift, separated groups of 6": groups("wilcox_test", normal(6, 9, 1), normal(6, 0, 1), 9),
    "shift, 10 noisy against 80": groups("wilcox_test", normal(10, 0, 5), normal(80, 0, 1), 0),
    "shift, rounded": groups("wilcox_test", normal(15, 1, 0.4, 0), normal(15, 0, 0.4, 0), 1),
    "shift, 40 pairs mostly tied": groups("wilcox_test", coin(40, 0.22), coin(40, 0.02), 0, PAIRS),
    "odds ratio 36, 15 pairs": groups("chisq_test", coin(15, 0.1), coin(15, 0.8), 36, PAIRS),
}


def coverage(case, runs, null):
    """The share covered, of the data sets that are not refused."""
    test, formula, draw, truth = case
    covered = []
    for rng in np.random.default_rng(0).spawn(runs):
        try:
            result = getattr(kstat, test)(formula, draw(rng), null=null, n_resamples=1, rng=0)
        except kstat.KstatError:
            continue
        covered.append(result.conf_int[0] <= truth <= result.conf_int[1])
    return np.mean(covered)


def add_arguments(parser):
    parser.add_argument("--runs", type=int, default=1000)


def run(args):
    header("Case", "Default", "Textbook")
    for name, case in CASES.items():
        shares = [coverage(case, args.runs, null) for null in ("auto", "asymptotic")]
        row(name, *(100 * share for share in shares), digits=1)
