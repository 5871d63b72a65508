"""The jobs that time the studies and the learning methods."""

from functools import partial

import numpy as np
import pandas as pd

import kstat
from benchmarks.timing.jobs import Job

COLUMNS = 10_000


def two_groups(n):
    return np.random.default_rng(0).normal(size=(n, COLUMNS)), np.arange(n) % 2


def t_screen(n):
    values, groups = two_groups(n)
    data = pd.DataFrame(values).add_prefix("v").assign(g=groups)
    return partial(kstat.screen, "g ~ .", data, test="t_test")


def t_scipy(n):
    from scipy.stats import ttest_ind

    values, groups = two_groups(n)
    return partial(ttest_ind, values[groups == 0], values[groups == 1], equal_var=False)


def linear_graph(size=50, n=1000, parents=1.0, seed=0):
    """Normal variables, each a sum of its own noise and of so many earlier ones on average."""
    rng = np.random.default_rng(seed)
    arrows = np.triu(rng.random((size, size)) < 2 * parents / size, 1)
    slopes = arrows * rng.uniform(0.4, 0.9, arrows.shape) * rng.choice([-1, 1], arrows.shape)
    return rng.normal(size=(n, size)) @ np.linalg.inv(np.eye(size) - slopes)


def graph(parents, **options):
    data = pd.DataFrame(linear_graph(parents=parents)).add_prefix("v")
    return partial(kstat.causal_graph, "~ .", data, **options)


def graph_causal_learn(parents):
    from causallearn.search.ConstraintBased.PC import pc

    return partial(pc, linear_graph(parents=parents), 0.05, "fisherz", show_progress=False)


def noise(function, formula, n, width):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(n, width + 1))).add_prefix("v")
    return partial(getattr(kstat, function), formula, data.rename(columns={"v0": "y"}))


def many_groups(count, spread=0.0):
    """Groups of 10, whose means have this standard deviation."""
    rng, groups = np.random.default_rng(0), np.arange(10 * count) // 10
    y = rng.normal(size=len(groups)) + spread * rng.normal(size=count)[groups]
    return partial(kstat.pairwise, "y ~ g", {"y": y, "g": groups})


def counted_kdr():
    table = pd.MultiIndex.from_product([range(4), range(3), range(3), [*"ab"]], names=[*"uvwy"])
    table = table.to_frame(index=False)
    shares = np.exp(np.where(table.y == "a", np.sin(table.u + table.v), 0))
    table["cases"] = (1e9 * shares / shares.sum()).round()
    return partial(kstat.kdr, "y ~ .", table, counts="cases", rng=0)


STUDY_JOBS = [
    *(
        Job(
            f"study-t-{n}",
            f"`screen` by `t_test`, {COLUMNS:,} columns of {n:,} rows",
            partial(t_screen, n),
            {"SciPy along an axis": partial(t_scipy, n)},
            1 / 5,
        )
        for n in (50, 200, 1000)
    ),
    *(
        Job(
            f"study-pc-{parents}",
            f"`causal_graph` by `cor_test`, 50 variables, about {50 * parents} arrows, n = 1,000",
            partial(graph, parents, test="cor_test"),
            {"causal-learn, Fisher's z": partial(graph_causal_learn, parents)},
            2,
        )
        for parents in (1, 2)
    ),
    Job(
        "study-hsic",
        "`screen` by HSIC, 20,000 columns of 100 rows",
        partial(noise, "screen", "y ~ .", 100, 20_000),
    ),
    Job("study-pairwise", "`pairwise`, 60 groups of 10", partial(many_groups, 60)),
    Job(
        "study-pairwise-apart",
        "The same, with means that differ by 0.5 standard deviations",
        partial(many_groups, 60, 0.5),
    ),
    Job("study-pairwise-most", "`pairwise`, 1,000 groups of 10", partial(many_groups, 1000)),
    Job("study-kdr", "`kdr`, a table of a billion counted cases", counted_kdr),
    Job(
        "study-select",
        "`select_variables`, 2,000 columns of 100 rows",
        partial(noise, "select_variables", "y ~ .", 100, 2000),
    ),
]
