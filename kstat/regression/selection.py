"""What a learner is given, what it proposes, and the criterion by which proposals are selected.

A proposal's gain is the fall in AICc, Akaike's criterion as corrected for few rows by Hurvich and
Tsai (1989), less what the learner's search gains by chance. For k functions that explain a share
R² of a residual with ν degrees of freedom, that fall is -ν·log(1 - R²) - 2kν/(ν - k - 1).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import indicators
from kstat.kernels.points import Rows
from kstat.regression.bases import Places
from kstat.regression.canonical import MixedTable, canonical, row_key
from kstat.regression.covariates import Covariates
from kstat.regression.projection import (
    DEPENDENT,
    Projection,
    cbind,
    crossprod,
    squares,
    standardised,
    unit_length,
)

# The most columns that learners see, and that are screened in pairs. A factor of more levels than
# MOST_INDICATED is one column, of its levels' means. Set by judgement; the panel
# conditional-rough checks them.
MOST_COLUMNS, MOST_PAIRED, MOST_INDICATED = 32, 1000, 8
# The share of the screening's scores that look for more than a slope.
CURVED_SHARE = 0.7
# Centres of kernels are taken from so many rows, which also show whether a column is binary.
LANDMARKS = 500


@dataclass(frozen=True, eq=False)
class TrainingData:
    """z as the learners of one response see it: in canonical form, and on a sample of the rows.

    ``table`` is z, arranged together with the response, and ``key`` sorts their rows. Nothing here
    depends on another response, nor on a seed.
    """

    z: Covariates
    table: MixedTable
    key: Floats

    @classmethod
    def of(cls, z: Covariates, response: MixedTable) -> tuple["TrainingData", MixedTable]:
        """The data, and the response in canonical form."""
        table, response = canonical([MixedTable(z.columns, z.factors), response])
        return cls(z, table, row_key([table, response])), response

    @cached_property
    def order(self) -> Integers:
        """The rows in canonical order."""
        return np.argsort(self.key)

    @cached_property
    def shuffled(self) -> Integers:
        """The sample's rows, in an order that looks random and is fixed by their values."""
        return self.order[np.random.default_rng(0).choice(self.z.n, self.z.m, replace=False)]

    @cached_property
    def sample(self) -> Rows:
        """The rows on which functions are chosen, before they are fitted on all."""
        return slice(None) if self.z.m == self.z.n else self.shuffled

    @cached_property
    def landmarks(self) -> Rows:
        """The places within the sample of the first few shuffled rows."""
        return self.shuffled[:LANDMARKS] if self.z.m == self.z.n else slice(LANDMARKS)

    @cached_property
    def sample_span(self) -> Projection:
        """The linear span on those rows."""
        return self.z.span if self.z.m == self.z.n else self.z.linear_span(self.sample)

    def oriented(self, functions: Floats) -> Floats:
        """Functions whose signs were arbitrary, with signs that follow from their values."""
        return np.asarray(functions * np.where(np.cos(self.key) @ functions < 0, -1, 1))

    def with_indicators(self) -> Floats:
        """The numeric columns, and a column for each level of each factor."""
        return cbind([self.table.columns, *map(indicators, self.table.factors)])

    def screening_penalty(self, kept: int) -> float:
        """What each of the best k of p columns gains by chance: about 2·log(p/k), mostly curved."""
        return float(CURVED_SHARE * 2 * np.log(max(self.table.columns.shape[1] / max(kept, 1), 1)))

    def encoding(self, target: Floats) -> "Encoding":
        """Standardised inputs to learn the target from: all, or those that pass a screening."""
        levels: list[Floats] = []
        for codes in self.table.factors:
            sizes = np.bincount(codes)
            if len(sizes) <= MOST_INDICATED:
                values = np.eye(len(sizes))[:, int(len(sizes) == 2) :]
            else:
                values = (np.bincount(codes, target) / sizes)[:, None]
                values *= values.std() > 1e-9
            values = values - sizes @ values / len(codes)
            levels.append(values / np.sqrt(sizes @ values**2 / len(codes) + 1e-300))
        most = min(MOST_COLUMNS, max(self.z.m // 12, 4))
        if self.table.columns.shape[1] + sum(values.shape[1] for values in levels) <= most:
            return Encoding(levels)
        inputs, target = Encoding(levels)(self.table).inputs[self.sample], target[self.sample]
        left = standardised(self.sample_span.residuals(target))
        scores = screening_scores(inputs, standardised(target), left)
        return Encoding(levels, np.sort(highest(scores, most, decimals=6)))


@dataclass(frozen=True, eq=False)
class Encoding:
    """The inputs are those ``kept`` of z's columns and of functions of its factors' ``levels``."""

    levels: list[Floats]
    kept: Integers | None = None

    def __call__(self, table: MixedTable) -> Places:
        coded = [values[codes] for values, codes in zip(self.levels, table.factors, strict=True)]
        inputs = np.asfortranarray(cbind([table.columns, *coded]) if coded else table.columns)
        inputs = inputs if self.kept is None else inputs[:, self.kept]
        return Places(inputs, table.columns, table.factors)


def highest(scores: Floats, count: int, decimals: int = 9) -> Integers:
    """The flat places of the highest scores, rounded so that no rounding error decides."""
    return np.argsort(-scores.round(decimals), axis=None, kind="stable")[:count]


def screening_scores(inputs: Floats, target: Floats, left: Floats) -> Floats:
    """Each column's largest χ² for a slope, a curve, a change of spread or an interaction."""
    (n, width), bounded = inputs.shape, standardised(np.tanh(inputs))
    even, size = standardised(bounded**2), standardised(np.abs(left))
    sums = [target @ bounded, target @ even, left @ even, size @ bounded, size @ even]
    sums.append(left @ standardised(bounded * (even + 0.5)))
    scores = np.max(np.square(sums), axis=0) / n
    if width <= MOST_PAIRED:
        weighted = bounded * left[:, None]
        pairs = crossprod(bounded, weighted) ** 2 / (squares(weighted) + 1e-9)
        scores = np.maximum(scores, pairs.max(axis=0) - 2 * np.log(width))
    return np.asarray(scores)


@dataclass(frozen=True, eq=False)
class Task:
    """Residuals of unit length at some ``places``, for at most ``df_budget`` functions to fit.

    The ``residuals`` are what ``span`` leaves of the ``targets``. Rows in clusters count as fewer,
    by the ``design_effect``, and a function of z that is constant in clusters uses up several rows.
    Inputs that passed a screening on the same rows each gain ``screening_penalty`` by chance.
    """

    places: Places
    span: Projection
    residuals: Floats
    targets: Floats
    df_budget: int
    design_effect: float = 1.0
    rows_a_function: float = 1.0
    screening_penalty: float = 0.0

    @property
    def inputs(self) -> Floats:
        """The columns to learn from."""
        return self.places.inputs

    @property
    def df_residual(self) -> float:
        """The residuals' effective degrees of freedom, ν."""
        return max((self.span.n - self.rows_a_function * self.span.df) / self.design_effect, 2)

    def beyond(self, span: Projection) -> "Task":
        """What is left to do once the span has grown to this one."""
        left, df_budget = span.residuals(self.residuals), self.df_budget + self.span.df - span.df
        return replace(self, span=span, df_budget=df_budget).with_residuals(left, self.targets)

    def with_residuals(self, residuals: Floats, targets: Floats) -> "Task":
        """The task for other residuals, which are brought to unit length."""
        scales = (squares(residuals) + 1e-300) ** -0.5
        return replace(self, residuals=residuals * scales, targets=targets * scales)

    def gain(self, share: ArrayLike, count: ArrayLike) -> Floats:
        """The gain of ``count`` fixed functions that explain this share of a residual."""
        df_residual, count = self.df_residual, np.asarray(count)
        penalty = 2 * count * df_residual / np.maximum(df_residual - count - 1, 1)
        penalty = penalty + self.screening_penalty * np.minimum(count, self.inputs.shape[1])
        return np.asarray(-df_residual * np.log1p(-np.minimum(share, 1 - 1e-12)) - penalty)


@dataclass(frozen=True, eq=False)
class Proposal:
    """``functions(places)`` makes a new array of ``count`` functions of z.

    ``search_penalty`` is what the search for them gains on pure noise; ``gain`` is net of it. The
    task's ``span`` with these functions added is kept, if the learner had to find it.
    """

    functions: Callable[[Places], Floats]
    count: int
    gain: float
    search_penalty: float = 0.0
    span: Projection | None = None

    @classmethod
    def of(cls, values: Floats, search_penalty: float = 0.0) -> "Proposal":
        """Functions that are known on all rows, and need not compete."""
        return cls(lambda at: values[at.rows].copy("F"), values.shape[1], 0.0, search_penalty)

    def along(self, inputs: Booleans) -> "Proposal":
        """For functions that were learnt from only these inputs."""
        functions = self.functions
        return replace(self, functions=lambda places: functions(places.along(inputs)))


def forward_selection(task: Task, candidates: Floats, costs: Floats) -> tuple[list[int], float]:
    """Take the best candidate while one gains more than its cost, by orthogonal least squares.

    Returns the places of those taken, and the largest share of a residual that they explain.
    """
    left = task.span.residuals(unit_length(candidates))
    gram, overlaps = crossprod(left), crossprod(left, task.residuals)
    lengths, unexplained = gram.diagonal().copy(), squares(task.residuals)
    factor = np.empty((min(task.df_budget, len(gram)), len(gram)))
    taken: list[int] = []
    while len(taken) < len(factor) and unexplained.min() > 1e-12:
        shares = (overlaps**2 / unexplained).max(axis=1) / np.maximum(lengths, DEPENDENT)
        gains = (task.df_residual - len(taken)) * shares * (lengths > 1e3 * DEPENDENT) - costs
        # Candidates that add the same must not be told apart by rounding errors.
        best = int(np.argmax(gains >= gains.max() - 1e-6))
        if gains[best] <= 0:
            break
        done, length = factor[: len(taken)], np.sqrt(lengths[best])
        column = factor[len(taken)] = (gram[best] - done[:, best] @ done) / length
        step = overlaps[best] / length
        overlaps -= column[:, None] * step
        lengths -= column**2
        unexplained = unexplained - step**2
        taken.append(best)
    return taken, float(1 - unexplained.min())
