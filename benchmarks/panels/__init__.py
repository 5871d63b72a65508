"""Panels of simulated problems. Each module of this package may list some in ``PANELS``."""

import importlib
import pkgutil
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


@dataclass(frozen=True)
class Panel:
    """Scenarios, the methods to run on them, and a bound on the first method.

    ``level`` is the most that any scenario may reject, for true nulls; ``power`` is the least
    mean rejection rate otherwise.
    """

    name: str
    title: str
    scenarios: dict[str, Scenario]
    methods: dict[str, Method]
    peers: dict[str, Method] = field(default_factory=dict)
    level: float | None = None
    power: float = 0.0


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


def load_panels() -> dict[str, Panel]:
    """Every panel of this package, by name."""
    modules = (importlib.import_module(m.name) for m in pkgutil.iter_modules(__path__, "panels."))
    return {panel.name: panel for module in modules for panel in getattr(module, "PANELS", ())}
