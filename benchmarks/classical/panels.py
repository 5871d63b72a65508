"""True nulls for each classical test, on continuous and on tied data."""

import numpy as np

import kstat
from benchmarks.panels import Method, Panel, Problem, Scenario, one_by_one
from benchmarks.scenarios import (
    Draw,
    alike,
    labels,
    lognormal,
    mostly_zero,
    normal,
    poisson,
    unrelated,
)


def default(test: str, **options) -> Method:
    """A test under its default null. Constant data, which it refuses, count as accepted."""

    def pvalue(formula, data, seed):
        try:
            return getattr(kstat, test)(formula, data, n_resamples=199, rng=seed, **options).pvalue
        except kstat.KstatError as error:
            if "constant" not in str(error) and "no spread" not in str(error):
                raise
            return 1.0

    return one_by_one(pvalue)


def binary(share: float) -> Draw:
    return lambda rng, shape: 1.0 * (rng.random(shape) < share)


def in_strata(size: int, strata: int, draw: Draw) -> Scenario:
    """Location, spread and the mix of two groups all follow the stratum."""

    def scenario(rng) -> Problem:
        site = np.arange(size * strata) // size
        level = site / strata
        x = 1.0 * (np.arange(size * strata) % size < np.maximum(1, size * (0.5 - 0.4 * level)))
        y = 5 * level + (1 + 4 * level) * draw(rng, site.shape)
        return "y ~ x | site", {"y": y, "x": x, "site": labels(site)}

    return scenario


def unequal_spread(rng) -> Problem:
    formula, data = alike([8, 40])(rng)
    data["y"][:8] *= 4
    return formula, data


def spread_out(table, spreads, columns=1, *, noisy=None, strata=1.0, shift=0.0) -> Scenario:
    """Normal rows in a table of strata by groups, with a spread for each group and stratum.

    Only the first ``noisy`` responses have the groups' spreads. ``shift`` moves the first group's
    first response by so many standard errors of equal variances.
    """
    table = np.atleast_2d(table)
    site, x = (codes.ravel().repeat(table.ravel()) for codes in np.indices(table.shape))
    error = (table[:, 0] * (1 - table[:, 0] / table.sum(axis=1))).sum() ** -0.5

    def scenario(rng) -> Problem:
        y = rng.normal(size=(len(x), columns)) * np.resize(strata, len(table))[site, None]
        y[:, :noisy] *= np.resize(spreads, table.shape[1])[x, None]
        y[:, 0] += shift * error * (x == 0)
        # The responses are correlated, and each stratum has its own mean.
        data = {"y": y.cumsum(axis=1) + site[:, None], "x": labels(x), "site": labels(site)}
        return "y ~ x | site" if len(table) > 1 else "y ~ x", data

    return scenario


# TINY_SHARE was tuned on the marked ones. No constant was chosen on the rest.
UNEQUAL = {
    "tiny_3_120": ([3, 120], [7, 1], {}),
    "tiny_5_80": ([5, 80], [4, 1], {}),
    "tiny_6_200": ([6, 200], [10, 1], {}),
    "tiny_among_four": ([4, 50, 70, 30], [6, 1, 2, 1], {}),  # marked
    "ten_groups": (
        [4, 5, 6, 8, 10, 10, 15, 20, 20, 30],
        [5, 4, 3, 2, 1, 1, 1, 1, 1, 1],
        {},
    ),  # marked
    "tiny_among_three": ([5, 60, 150], [9, 1, 1], {}),
    "six_groups": ([3, 6, 12, 12, 25, 40], [4, 6, 1, 2, 1, 1], {}),  # marked
    "five_groups": ([4, 4, 25, 60, 90], [7, 3, 1, 1, 2], {}),
    "tiny_in_strata": ([[2, 40], [3, 50]], [8, 1], {}),
    "many_small_strata": ([[2, 5]] * 25, [5, 1], {}),
    "matched_1_to_3": ([[1, 3]] * 30, [6, 1], {}),
    "pairs_unlike": ([[1, 1]] * 15, [5, 1], {"strata": [1, 2, 6]}),
    "opposite_strata": ([[4, 40], [30, 6], [10, 10]], [4, 1], {"strata": [3, 1, 0.5]}),
    "ragged_strata": ([[1, 6], [4, 20], [1, 2], [6, 35], [2, 2], [3, 0]], [5, 1], {}),
    "blocks_4_by_10": ([[1] * 4] * 10, [5, 1, 1, 1], {}),
    "three_in_strata": ([[3, 12, 20], [5, 9, 30], [1, 15, 8], [4, 4, 4]], [5, 2, 1], {}),
    "columns_3": ([12, 90], [5, 1], {"columns": 3}),
    "columns_3_large": ([40, 300], [4, 1], {"columns": 3}),
    "columns_8_over_5_rows": ([5, 120], [5, 1], {"columns": 8}),
    "columns_5_two_noisy": ([4, 80], [8, 1], {"columns": 5, "noisy": 2}),
    "columns_three_groups": ([6, 30, 60], [5, 2, 1], {"columns": 4}),
    "columns_in_strata": ([[3, 15]] * 5, [4, 1], {"columns": 3, "strata": [1, 3]}),
    "columns_matched": ([[1, 2]] * 20, [5, 1], {"columns": 2}),
}

STRATA = {"strata": in_strata(25, 4, normal), "tied_strata": in_strata(25, 4, poisson(1))}
GROUPS = {
    "normal_10_10": alike([10, 10]),
    "normal_600_600": alike([600, 600]),
    "lognormal_6_100": alike([6, 100], 1, lognormal),
    "lognormal_30_90": alike([30, 90], 1, lognormal),
    "binary_15_15": alike([15, 15], 1, binary(0.4)),
    "rare_20_200": alike([20, 200], 1, binary(0.08)),
    "counts_80_120": alike([80, 120], 1, poisson(1)),
    **STRATA,
}
MANY = {
    "normal_5_by_8": alike([8] * 5),
    "normal_30_by_4": alike([4] * 30),
    "lognormal_4_by_15": alike([15] * 4, 1, lognormal),
    "counts_unequal": alike([8, 20, 60], 1, poisson(0.7)),
}
ASSOCIATION = {
    "normal_12": unrelated(12),
    "normal_250": unrelated(250),
    "lognormal_60": unrelated(60, 1, lognormal, lognormal),
    "binary_30": unrelated(30, 1, binary(0.4), binary(0.5)),
    "rare_150": unrelated(150, 1, binary(0.05), binary(0.1)),
    "counts_250": unrelated(250, 1, poisson(1), poisson(2)),
    "mostly_zero_100": unrelated(100, 1, mostly_zero(0.15), normal),
    **STRATA,
}
COLUMNS = {
    "normal_3_columns": alike([12, 20], 3),
    "lognormal_3_columns": alike([8, 80], 3, lognormal),
    "counts_2_columns": alike([30, 30], 2, poisson(1)),
}

TESTS = {
    "t": (default("t_test"), GROUPS | MANY | COLUMNS | {"unequal_spread": unequal_spread}),
    "wilcox": (default("wilcox_test"), GROUPS | {"pairs": in_strata(2, 60, lognormal)}),
    "kruskal": (default("kruskal_test"), GROUPS | MANY),
    "ks": (default("ks_test"), GROUPS),
    "runs": (default("runs_test"), GROUPS | MANY),
    "tree-runs": (default("friedman_rafsky_test"), COLUMNS | STRATA),
    "tree-ks": (default("friedman_rafsky_test", method="ks"), COLUMNS | STRATA),
    **{
        method: (default("cor_test", method=method), ASSOCIATION)
        for method in ("pearson", "spearman", "kendall", "xi")
    },
    **{
        name: (default(f"{name}_test"), ASSOCIATION)
        for name in ("chisq", "power_divergence", "mi", "mic", "functional_cor")
    },
}

PANELS = [
    Panel(f"classical-{name}", "true nulls, tied and continuous", cases, {name: method}, level=0.05)
    for name, (method, cases) in TESTS.items()
]
WORDS = {
    "normal_10_10": "normal, 10 and 10 rows",
    "normal_600_600": "normal, 600 and 600 rows",
    "lognormal_6_100": "lognormal, 6 and 100 rows",
    "lognormal_30_90": "lognormal, 30 and 90 rows",
    "binary_15_15": "binary, 15 and 15 rows",
    "rare_20_200": "8% events, 20 and 200 rows",
    "counts_80_120": "Poisson counts, 80 and 120 rows",
    "strata": "4 confounded strata of 25 rows",
    "tied_strata": "Poisson counts in those strata",
    "normal_12": "normal, 12 rows",
    "normal_250": "normal, 250 rows",
    "lognormal_60": "lognormal, 60 rows",
    "binary_30": "binary, 30 rows",
    "rare_150": "5% and 10% events, 150 rows",
    "counts_250": "Poisson counts, 250 rows",
    "mostly_zero_100": "one side mostly zero, 100 rows",
}


def side_by_side(name: str, title: str, cases: dict[str, Scenario], **tests: str) -> Panel:
    methods = {label: TESTS[test][0] for test, label in tests.items()}
    return Panel(f"classical-{name}", title, cases, methods, level=0.05, words=WORDS)


PANELS += [
    side_by_side(
        "groups",
        "two groups with one distribution",
        GROUPS,
        t="t",
        wilcox="Wilcoxon",
        kruskal="Kruskal-Wallis",
        ks="Kolmogorov-Smirnov",
        runs="Runs",
    ),
    side_by_side(
        "association",
        "two independent variables",
        ASSOCIATION,
        pearson="Pearson",
        spearman="Spearman",
        kendall="Kendall",
        xi="Chatterjee",
        chisq="χ²",
    ),
    Panel(
        "classical-unequal",
        "equal means, unequal variances",
        {name: spread_out(table, sds, **rest) for name, (table, sds, rest) in UNEQUAL.items()},
        {"Default": default("t_test")},
        {"`equal_var=True`": default("t_test", equal_var=True)},
        level=0.07,
    ),
    Panel(
        "classical-unequal-power",
        "the same tables with equal variances, and a shift of 3.5 standard errors",
        {
            name: spread_out(table, 1, rest.get("columns", 1), shift=3.5)
            for name, (table, _, rest) in UNEQUAL.items()
        },
        {"Default": default("t_test")},
        {"`equal_var=True`": default("t_test", equal_var=True)},
    ),
]
