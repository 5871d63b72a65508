"""What a panel is, and the methods that panels run: kstat's tests and other packages'."""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import kstat

Problem = tuple[str, dict[str, np.ndarray]]
"""A formula and its data, in which a 2-D array is one variable of several columns."""
Scenario = Callable[[np.random.Generator], Problem]
Method = Callable[[Sequence[Problem], Sequence[int]], Sequence[float]]
"""Problems and a seed for each, to their p-values. Batches spare R a start for every problem."""

ENERGY_SCRIPT = """
for (case in jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)) {
  set.seed(case$seed)
  test <- if (is.null(case$sizes)) energy::dcov.test(case$y, case$x, R = 999)
          else energy::eqdist.etest(case$y, case$sizes, R = 999)
  cat(test$p.value, "\\n")
}
"""


@dataclass(frozen=True)
class Panel:
    """Scenarios, the methods to run on them, and a bound on the first method.

    ``level`` is the most that any scenario may reject, for true nulls; ``power`` is the least
    mean rejection rate otherwise. ``words`` describes the scenarios whose names do not.
    """

    name: str
    title: str
    scenarios: dict[str, Scenario]
    methods: dict[str, Method]
    peers: dict[str, Method] = field(default_factory=dict)
    level: float | None = None
    power: float = 0.0
    words: dict[str, str] = field(default_factory=dict)


def one_by_one(pvalue: Callable[[str, dict[str, np.ndarray], int], float]) -> Method:
    """Make a method from a function of one formula, its data and a seed."""
    return lambda problems, seeds: [
        pvalue(*problem, seed) for problem, seed in zip(problems, seeds, strict=True)
    ]


def kstat_method(test: str, **options: Any) -> Method:
    """The method that calls the named kstat test with these options."""
    return one_by_one(
        lambda formula, data, seed: getattr(kstat, test)(formula, data, rng=seed, **options).pvalue
    )


def or_no_rejection(method: Method) -> Method:
    """The method, with a p-value of 1 wherever kstat refuses."""

    def pvalue(formula, data, seed):
        try:
            return method([(formula, data)], [seed])[0]
        except kstat.KstatError:
            return 1.0

    return one_by_one(pvalue)


def sides(formula: str, data: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Each of y, x and any z as a matrix, with labels spread over indicator columns."""

    def columns(values: np.ndarray) -> np.ndarray:
        return values[:, None] == np.unique(values) if values.dtype.kind == "U" else values

    return [
        np.column_stack([columns(data[name]) for name in side.split(" + ")]).astype(float)
        for side in formula.replace("|", "~").split(" ~ ")
    ]


def r_energy(problems: Sequence[Problem], seeds: Sequence[int]) -> list[float]:
    """R's energy test for groups (whose rows come sorted by group), else its dCov test."""
    cases = []
    for (formula, data), seed in zip(problems, seeds, strict=True):
        y, x = sides(formula, data)
        right = {"x": x.tolist()}
        if "group" in data:
            right = {"sizes": np.unique(data["group"], return_counts=True)[1].tolist()}
        cases.append({"seed": seed, "y": y.tolist(), **right})
    done = subprocess.run(
        ["Rscript", "-e", ENERGY_SCRIPT],
        input=json.dumps(cases),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [float(word) for word in done.stdout.split()]


def hyppo_hsic(formula: str, data: dict[str, np.ndarray], seed: int) -> float:
    """hyppo's HSIC with its defaults; against group indicators it is hyppo's MMD."""
    from hyppo.independence import Hsic

    return float(Hsic().test(*sides(formula, data), random_state=seed).pvalue)


PEERS = {"R energy": r_energy, "hyppo": one_by_one(hyppo_hsic)}
