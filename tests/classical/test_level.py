"""True nulls under the limit laws, and under permutations within strata."""

import numpy as np
import pytest

import kstat

# Of 600 true nulls 30 are due. A level of 10% gives under 45 once in 70 tries.
RUNS, FEWEST, MOST = 600, 15, 44
ROWS = np.arange(120)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("t_test", "y ~ k", {}),
        ("wilcox_test", "y ~ g | s", {}),
        ("kruskal_test", "y ~ k | s", {}),
        ("cor_test", "y ~ x | s", {"method": "kendall"}),
        ("power_divergence_test", "y ~ x", {}),
        ("ks_test", "y ~ g | s", {"n_resamples": 19}),
    ],
)
def test_a_true_null_is_rejected_once_in_twenty(name, formula, options):
    rng, test = np.random.default_rng(0), getattr(kstat, name)
    # Within strata, both sides follow the stratum.
    drift = (ROWS >= 60) * ("|" in formula)
    data = {"g": drift >= ROWS % 4, "k": ROWS % 3, "s": ROWS >= 60}
    rejected = sum(
        test(formula, data | {"y": y, "x": x}, rng=rng, **options).pvalue <= 0.05
        for y, x in rng.normal(size=(RUNS, 2, 120)) + 2 * drift
    )
    assert FEWEST <= rejected <= MOST
