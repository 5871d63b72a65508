"""`kernel_test` on a Dask DataFrame, beside the same rows in memory.

So that many data sets can be run, they are small, and kstat's limits are lowered to match: nothing
counts as fitting in memory, and the sample has a tenth of the rows.
"""

from collections.abc import Callable
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.random import Generator

import kstat
from benchmarks.conditional.learned import TUNED, at
from benchmarks.panels import Panel, Scenario, one_by_one
from benchmarks.scenarios import labels

ROWS = 20_000
LIMITS = {"FITTING_VALUES": 0, "SAMPLE_ROWS": ROWS // 10}
Columns = dict[str, np.ndarray]


def _pvalue(formula: str, rows, seed: int) -> float:
    """With few draws, except for several columns, whose scan has only a share of the level."""
    options = {name: name for name in ("weights", "counts") if name in rows.columns}
    options |= {} if "+" in formula else {"n_resamples": 199}
    return kstat.kernel_test(formula, rows, rng=seed, progress=False, **options).pvalue


def in_memory(formula: str, data: Columns, seed: int) -> float:
    return _pvalue(formula, pd.DataFrame(data), seed)


def on_dask(formula: str, data: Columns, seed: int) -> float:
    """The rows are sorted by the formula's last column, and cut unevenly into 6 partitions.

    One is empty, and a factor of few categories is cut between those.
    """
    import dask
    import dask.dataframe as dd

    last = formula.split()[-1]
    rows = pd.DataFrame(data).sort_values(last, ignore_index=True)
    starts = rows.drop_duplicates(last).index
    cuts = starts if len(starts) < 6 else np.array([0, 0.001, 0.2, 0.5, 0.6]) * len(rows)
    pieces = [rows[int(a) : int(b)] for a, b in pairwise([0, *cuts, len(rows)])]
    frame = dd.from_delayed(list(map(dask.delayed, pieces)), meta=rows[:0])
    with patch.multiple("kstat.formula.partitioned", **LIMITS), dask.config.set(scheduler="sync"):
        return _pvalue(formula, frame, seed)


# Each problem is independent at a strength of 0, and is found about half the time at 1.
def bend(rng: Generator, strength: float):
    x, e = rng.lognormal(size=ROWS), rng.standard_t(3, ROWS)
    return "y ~ x", {"y": e + strength * 0.02 * np.log(x) ** 2, "x": x}


def ripple(rng: Generator, strength: float):
    x, e = rng.random(ROWS), rng.normal(size=ROWS)
    return "y ~ x", {"y": e + strength * 0.07 * np.sin(rng.uniform(50, 90) * x), "x": x}


def _wide(y: np.ndarray, columns: np.ndarray, **design: np.ndarray):
    data = {f"x{j}": column for j, column in enumerate(columns)}
    return f"y ~ {' + '.join(data)}" + " | site" * ("site" in design), {"y": y, **data, **design}


def among_many(rng: Generator, strength: float):
    x, e = rng.normal(size=(12, ROWS)), rng.normal(size=ROWS)
    return _wide(e + strength * 0.06 * np.abs(x[rng.integers(12)]), x)


def wide_product(rng: Generator, strength: float):
    x, e = rng.normal(size=(12, ROWS)), rng.normal(size=ROWS)
    return _wide(e + strength * 0.04 * rng.permutation(x)[:2].prod(axis=0), x)


def wide_strata(rng: Generator, strength: float):
    site, x = rng.integers(6, size=ROWS), rng.standard_t(3, (10, ROWS))
    e = rng.standard_t(3, ROWS) + strength * 0.1 * np.tanh(x[2]) * np.tanh(x[5])
    return _wide(site + (1 + site / 3) * e, site + (1 + site / 3) * x, site=labels(site))


def wide_small_strata(rng: Generator, strength: float):
    site, (e, *x) = (
        np.where(np.arange(ROWS) < 2000, np.arange(ROWS) // 5, -1),
        rng.normal(size=(4, ROWS)),
    )
    return _wide(e + strength * 0.03 * x[0], x, site=labels(site + 1))


def weighted_pairs(rng: Generator, strength: float):
    site = np.where(np.arange(ROWS) < 3800, np.arange(ROWS) // 2, -1) + 1
    (x, e), (mean, sd) = rng.normal(size=(2, ROWS)), rng.lognormal(size=(2, ROWS))[:, site]
    data = {"y": 3 * mean + sd * (e + strength * 0.04 * x), "x": 3 * mean + sd * x}
    return "y ~ x | site", data | {"site": labels(site), "weights": rng.lognormal(size=ROWS)}


def wide_many_levels(rng: Generator, strength: float):
    g, (x, e) = rng.integers(100, size=ROWS), rng.normal(size=(2, ROWS))
    return _wide(e + strength * 0.05 * rng.normal(size=100)[g], [labels(g), x])


def wide_weighted(rng: Generator, strength: float):
    x, e = rng.normal(size=(10, ROWS)), rng.normal(size=ROWS)
    return _wide(e + strength * 0.01 * x.sum(axis=0), x, weights=rng.lognormal(0, 0.6, ROWS))


def wide_counted(rng: Generator, strength: float):
    x, counts = rng.integers(3, size=(9, ROWS // 4)), rng.poisson(12, ROWS // 4)
    ones = rng.binomial(counts, 0.3 + strength * 0.01 * (x[4] - 1))
    y = labels(np.repeat([0, 1], len(counts)))
    return _wide(y, np.tile(x, 2), counts=np.append(counts - ones, ones))


def wide_tiny_group(rng: Generator, strength: float):
    g, x = np.arange(ROWS) < 6, rng.normal(size=(10, ROWS))
    x[3] += strength * 1.4 * g
    return _wide(labels(g), np.exp(x))


def wide_rare_level(rng: Generator, strength: float):
    g = np.where(np.arange(ROWS) < 30, 3, rng.integers(3, size=ROWS))
    y = rng.random(ROWS) < 0.02 + strength * 0.25 * (g == 3)
    return _wide(labels(y), [labels(g), *rng.normal(size=(7, ROWS))])


def wide_misfit(rng: Generator, strength: float):
    g, x = rng.random(ROWS) < 0.5, rng.normal(size=(8, ROWS))
    x[1] = x[0] + 0.3 * x[1]
    swapped = np.flatnonzero(g)[: int(strength * 45)]
    x[1, swapped] = x[1, swapped[::-1]]
    return _wide(labels(g), x)


def spread(rng: Generator, strength: float):
    g, e = rng.integers(4, size=ROWS), rng.normal(size=ROWS)
    return "y ~ g", {"y": e * (1 + strength * 0.04 * (g == 2)), "g": labels(g)}


def tiny_group(rng: Generator, strength: float):
    g = np.arange(ROWS) < 5
    return "y ~ g", {"y": np.exp(rng.normal(size=ROWS) + strength * 1.3 * g), "g": labels(g)}


def rare_level(rng: Generator, strength: float):
    g = np.where(np.arange(ROWS) < 12, 3, rng.integers(3, size=ROWS))
    y = rng.random(ROWS) < 0.01 + strength * 0.2 * (g == 3)
    return "y ~ g", {"y": labels(y), "g": labels(g)}


def strata(rng: Generator, strength: float):
    site, (x, e) = rng.integers(12, size=ROWS), rng.normal(size=(2, ROWS))
    y = 3 * site + (1 + site / 6) * (e + strength * 0.022 * x)
    return "y ~ x | site", {"y": y, "x": x + site, "site": labels(site)}


def weighted(rng: Generator, strength: float):
    x, e = rng.normal(size=(2, ROWS))
    weights = rng.lognormal(0, 0.6, ROWS)
    return "y ~ x", {"y": e + strength * 0.025 * x, "x": x, "weights": weights}


def counted(rng: Generator, strength: float):
    x, e = rng.normal(size=(2, 3 * ROWS))
    cells = pd.DataFrame({"y": (e + strength * 0.012 * x).round(1), "x": x.round(2)})
    table = cells.value_counts().rename("counts").reset_index()
    return "y ~ x", {name: column.to_numpy() for name, column in table.items()}


def curved_z(rng: Generator, strength: float):
    z, e, f = rng.normal(size=(3, ROWS))
    y = np.sin(3 * z) + (z > 0.4) + e + strength * 0.02 * f
    return "y ~ x | z", {"y": y, "x": np.abs(z) + (z > 0.4) + f, "z": z}


def two_z(rng: Generator, strength: float):
    u, v, e, f = rng.normal(size=(4, ROWS))
    y = np.tanh(u * v) + e + strength * 0.02 * f * f
    return "y ~ x | u + v", {"y": y, "x": u * v / 2 + np.cos(v) + f, "u": u, "v": v}


WORDS = {
    bend: "a bend, with long tails",
    ripple: "a fine ripple",
    among_many: "a bend in one of 12 columns",
    wide_product: "only a product of two among 12 columns",
    wide_strata: "a product of two among 10 long-tailed columns, within 6 strata",
    wide_small_strata: "a slope in one of 3 columns, in one large stratum and 400 of 5 rows",
    weighted_pairs: "a slope, with weights, in one large stratum and 1,900 unlike pairs",
    wide_many_levels: "the means of 100 categories, beside another column",
    wide_weighted: "a little of each of 10 columns, with weights",
    wide_counted: "a slope in one of 9 columns, with counts",
    wide_tiny_group: "a group of 6 rows, in one of 10 skewed columns",
    wide_rare_level: "a rare event, and a category of 30 rows among 8 columns",
    wide_misfit: "45 rows that break a relation among 8 columns",
    spread: "the spread of one of four groups",
    tiny_group: "a group of 5 rows",
    rare_level: "a rare event, and a category of 12 rows",
    strata: "a slope within 12 strata",
    weighted: "a slope, with weights",
    counted: "a slope, with counts",
    curved_z: "a slope, given a z with curves and a jump",
    two_z: "a bend, given two columns that interact",
}


def _panel(name: str, title: str, strength: float, **bound: float) -> Panel:
    def at_strength(problem: Callable) -> Scenario:
        return lambda rng: problem(rng, strength)

    return Panel(
        name,
        f"{title}, on {ROWS:,} rows",
        {problem.__name__: at_strength(problem) for problem in WORDS},
        {"On Dask": one_by_one(on_dask)},
        {"In memory": one_by_one(in_memory)},
        words={problem.__name__: words for problem, words in WORDS.items()},
        **bound,
    )


def in_columns(scenario: Scenario) -> Scenario:
    """The scenario with a column for each of the matrix z's."""

    def flat(rng: Generator):
        data = dict(scenario(rng)[1])
        z = {f"z{j}": column for j, column in enumerate(data.pop("z").reshape(ROWS, -1).T)}
        return f"y ~ x | {' + '.join(n for n in data | z if n not in ('x', 'y'))}", data | z

    return flat


# The allowance for bias on partitions was designed on the fresh families, so these are the others.
INTRICATE = {name: in_columns(scenario) for name, scenario in at(ROWS, TUNED).items()}
PANELS = [
    Panel(
        "dask-intricate",
        f"true nulls given an intricate effect of z, on {ROWS:,} rows",
        INTRICATE,
        {"On Dask": one_by_one(on_dask)},
        level=0.07,
    ),
    _panel("dask-level", "the same problems without their effect", 0, level=0.05),
    _panel("dask-power", "weak effects", 1, power=0.4),
]
