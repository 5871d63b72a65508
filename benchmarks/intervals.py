"""Measure how often the 95% interval covers the true effect, and the estimate's mean.

    python benchmarks/intervals.py [--runs 400]

The true effect is the mean estimate on 12 samples of 8,000 rows. The exit status is 1 if a coverage
is below 93% by more than its simulation error.
"""

import argparse
import sys
from functools import partial

import numpy as np
from scipy import stats

import kstat


def pair(rng, n, strength, width=1, link=lambda x: x, draw="standard_normal"):
    x, noise = getattr(rng, draw)((2, n, width))
    return "y ~ x", {"x": x, "y": strength * link(x) + noise}


def groups(rng, n, strength, count=2):
    codes = rng.integers(count, size=n)
    return "y ~ g", {"y": rng.normal(size=n) + 2 * strength * codes / (count - 1), "g": codes}


def confounded(rng, n, strength, mean=lambda z: z.sum(axis=1)):
    x, noise = rng.normal(size=(2, n))
    z = rng.normal(size=(n, 2))
    return "y ~ x | z", {"x": mean(z) + x, "y": mean(z) + strength * x + noise, "z": z}


def wave(z):
    return np.sin(2 * z[:, 0])


CASES = {
    "HSIC, linear, n = 100": (kstat.hsic_test, pair, 100),
    "HSIC, quadratic, n = 300": (kstat.hsic_test, partial(pair, link=np.square), 300),
    "dCov, linear, n = 30": (kstat.dcov_test, pair, 30),
    "dCov, skewed, n = 200": (kstat.dcov_test, partial(pair, draw="standard_exponential"), 200),
    "dCov, 50 columns, n = 30": (kstat.dcov_test, partial(pair, width=50), 30),
    "HSNIC, linear, n = 200": (kstat.hsnic_test, pair, 200),
    "MMD, 2 groups, n = 100": (kstat.mmd_test, groups, 100),
    "energy, 4 groups, n = 200": (kstat.energy_test, partial(groups, count=4), 200),
    "HSIC, 5 columns, n = 1,000": (kstat.hsic_test, partial(pair, width=5), 1000),
    "KCI, linear in z, n = 200": (kstat.kci_test, confounded, 200),
    "KCI, curved in z, n = 1,000": (kstat.kci_test, partial(confounded, mean=wave), 1000),
}
STRENGTHS = {"none": 0.0, "weak": 0.25, "strong": 1.5}


def coverage(test, draw, n, strength, runs):
    rng = np.random.default_rng(0)
    large = (test(*draw(rng, 8000, strength), null="gamma").effect for _ in range(12))
    truth = np.mean(list(large)) if strength else 0.0
    results = [test(*draw(rng, n, strength), null="gamma") for _ in range(runs)]
    covered = np.mean([r.conf_int[0] <= truth <= r.conf_int[1] for r in results])
    return covered, truth, np.mean([r.effect for r in results])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    print("Coverage (true effect, mean estimate)\n")
    print(f"| Case | {' | '.join(STRENGTHS)} |\n|---|---|---|---|")
    least = 1.0
    for name, case in CASES.items():
        rows = [coverage(*case, strength, runs) for strength in STRENGTHS.values()]
        cells = ("{:.1%} ({:.3f}, {:.3f})".format(*row) for row in rows)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        least = min(least, *(row[0] for row in rows))
    return int(least < stats.binom.ppf(0.01, runs, 0.93) / runs)


if __name__ == "__main__":
    sys.exit(main())
