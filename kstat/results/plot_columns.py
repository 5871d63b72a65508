"""Blocks of any type as single columns that a figure can draw."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kstat.arrays import Floats, Integers
from kstat.codes import centred, dense_codes
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.kernels.pca import double_centre
from kstat.masses import quantiles, spelt_out
from kstat.render.numbers import number, percent
from kstat.results.wording import level_label, plain

MOST_LEVELS = 8
# Principal coordinates are fitted on so many rows, and so many of them stand for a matrix.
LANDMARKS, _COORDINATES = 400, 3
_MOST_WORDS = 100
_WORD = re.compile(r"\w+")
_UNITS = (("years", 31_556_952), ("days", 86_400), ("hours", 3600), ("seconds", 1))


@dataclass(frozen=True, eq=False)
class Column:
    """One number for each row or, if there are ``levels``, one code into them.

    Under weights or counts, ``mass`` is how many of what the ``noun`` names each row stands for.
    """

    name: str
    values: NDArray[Any]
    levels: tuple[str, ...] = ()
    mass: Floats | None = None
    noun: str = "row"

    @property
    def size(self) -> float:
        """The number of rows that it stands for."""
        return len(self.values) if self.mass is None else float(self.mass.sum())

    def quantiles(self, shares: ArrayLike, observed: bool = False) -> Floats:
        """Its quantiles; if ``observed``, they are values that occur."""
        if not observed:
            return quantiles(self.values, shares, self.mass)
        places: Floats = np.asarray(shares, float)
        return np.asarray(
            np.quantile(self.values, places, method="inverted_cdf", weights=self.mass)
        )

    def label(self, code: int) -> str:
        """A level in a sentence, where a bare 0 or True would say nothing."""
        return level_label(self.name, self.levels[code])

    def take(self, rows: Integers) -> "Column":
        mass = None if self.mass is None else self.mass[rows]
        return replace(self, values=self.values[rows], mass=mass)

    def thinned(self, most: int) -> "Column":
        """At most so many of its rows; under a mass, all, since a few may hold most of it."""
        return self.take(some_rows(len(self.values), most)) if self.mass is None else self


def some_rows(n: int, most: int) -> Integers:
    """At most so many row numbers, the same every time."""
    if n <= most:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def columns(block: Block, *, groups: bool = False, mass: Floats | None = None) -> list[Column]:
    """The block's columns; with ``groups``, the one column that names each row's group."""
    variables = [as_groups(block)] if groups else block.variables
    found = [lump(replace(c, mass=mass)) for variable in variables for c in _columns(variable)]
    return [c for c in found if np.any(c.values != c.values[0])] or found[:1]


def _columns(variable: Variable) -> list[Column]:
    name, values = plain(variable.name), variable.values
    if variable.kind == "nominal":
        return [Column(name, values, variable.levels)]
    if variable.kind == "ordinal" and 0 < len(variable.levels) <= MOST_LEVELS:
        return [Column(name, variable.codes, variable.levels)]
    if variable.kind == "text":
        lengths = Column(f"characters in {name}", np.fromiter(map(len, values), float))
        return [lengths, *_words(name, values)]
    if variable.is_matrix:
        return [Column(each.name, each.values[:, 0]) for each in coordinates(variable)]
    learnt = variable.recipe.learnt if variable.recipe else {}
    is_date = isinstance(learnt.get("origin"), np.datetime64)
    if (is_date or learnt.get("is_duration")) and values.shape[1] == 1:
        unit, seconds = next(
            pair for pair in _UNITS if np.ptp(values) >= 3 * pair[1] or pair[1] == 1
        )
        if is_date:
            start = np.datetime_as_string(learnt["origin"], unit="D" if seconds > 3600 else "s")
            unit += f" from {start}"
        return [Column(f"{name} ({unit})", values[:, 0] / seconds)]
    if variable.kind == "ordinal":
        return [Column(f"rank of {name}", values[:, 0])]
    return list(map(Column, map(plain, variable.column_names), values.T))


def _words(name: str, documents: NDArray[Any]) -> list[Column]:
    """Whether each document uses a word, for the words that come closest to halving them."""
    used = [set(_WORD.findall(document.lower())) for document in documents]
    tally = Counter(word for words in used for word in words)
    shared = (word for word, times in tally.items() if times > 2)
    chosen = sorted(shared, key=lambda word: (abs(2 * tally[word] - len(used)), word))
    return [
        Column(
            f"“{word}” in {name}", np.array([word in own for own in used], np.intp), ("no", "yes")
        )
        for word in chosen[:_MOST_WORDS]
    ]


def landmarks(order: Integers, mass: Floats | None) -> Integers:
    """Rows at even steps along an order; under a mass, each as often as it is due."""
    if mass is None and len(order) <= LANDMARKS:
        return order
    along = np.cumsum(np.ones(len(order)) if mass is None else mass[order])
    return order[np.searchsorted(along / along[-1], (np.arange(LANDMARKS) + 0.5) / LANDMARKS)]


def inner_products(variable: Variable, mass: Floats | None) -> tuple[Integers, Floats]:
    """A matrix's landmarks, whatever the order of its rows, and each row's products with them."""
    values = variable.values
    rows = landmarks(np.argsort(values @ spelt_out(mass, len(values))), mass)
    return rows, values[:, rows] if variable.kind == "gram" else -0.5 * values[:, rows] ** 2


def principal_coordinates(inner: Floats, most: int) -> tuple[Floats, Floats]:
    """The leading coordinates of some rows (Gower 1966), and every eigenvalue's share.

    A share is of the sum of the positive eigenvalues. Each axis points the way of its skewness.
    """
    values, axes = np.linalg.eigh(double_centre(inner.astype(float)))
    values, axes = values[::-1], axes[:, ::-1]
    count = np.count_nonzero(values[:most] > max(1e-5 * values[0], 0))
    places = axes[:, :count] * np.sqrt(values[:count])
    places *= np.where((places**3).sum(axis=0) < 0, -1, 1)
    return places, values / (values[values > 0].sum() or 1.0)


def coordinates(variable: Variable, mass: Floats | None = None) -> list[Variable]:
    """A matrix's leading principal coordinates, each named with its share."""
    rows, inner = inner_products(variable, mass)
    scale = float(np.abs(inner).max()) or 1.0
    inner = inner / scale
    places, shares = principal_coordinates(inner[rows], _COORDINATES)
    # Gower's formula for adding points places every row.
    every = (inner - inner[rows].mean(axis=0)) @ (places / np.square(places).sum(axis=0))
    return [
        Variable(f"coordinate {k + 1} ({percent(shares[k])})", "numeric", own[:, None] * scale**0.5)
        for k, own in enumerate(every.T)
    ] or [Variable(variable.name, "numeric", np.zeros((len(inner), 1)))]


def drawable(model: ModelFrame) -> ModelFrame:
    """What a result keeps of its data for figures: a few coordinates in place of each matrix."""
    is_alone = sum(v.is_matrix for block in model.blocks for v in block.variables) == 1

    def kept(variable: Variable) -> list[Variable]:
        if not variable.is_matrix:
            return [variable]
        found = coordinates(variable, model.mass)
        return found if is_alone else [replace(v, name=f"{variable.name} {v.name}") for v in found]

    blocks = (Block(tuple(each for v in b.variables for each in kept(v))) for b in model.blocks)
    return replace(model, blocks=tuple(blocks), partitions=None)


def commonest(sizes: Integers | Floats, most: int) -> Integers:
    """The codes of at most so many of the largest levels, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def lump(column: Column, most: int = MOST_LEVELS) -> Column:
    """Keep the commonest levels, in their order, and pool the rest."""
    if len(column.levels) <= most:
        return column
    sizes = np.bincount(column.values, column.mass, minlength=len(column.levels))
    kept = commonest(sizes, most - 1)
    codes = np.full(len(sizes), most - 1)
    codes[kept] = np.arange(most - 1)
    levels = (*(column.levels[at] for at in kept), f"{len(sizes) - len(kept):,} others")
    return replace(column, values=codes[column.values], levels=levels)


def cut(column: Column, bins: int) -> Column:
    """Numbers as ordered levels of about equal counts; equal values stay together."""
    if column.levels:
        return column
    some = column.thinned(20_000)
    distinct = np.unique(some.values)
    edges = distinct
    if len(distinct) > bins:
        edges = np.unique(some.quantiles(np.arange(1, bins + 1) / bins, observed=True))
        if len(edges) == 1:
            edges = distinct[-2:]
    codes = np.searchsorted(edges[:-1], column.values)
    texts = distinct_numbers(edges)
    if len(distinct) > bins:
        inner = [f"{low} to {high}" for low, high in pairwise(texts[:-1])]
        texts = [f"≤ {texts[0]}", *inner, f"> {texts[-2]}"]
    return replace(column, values=codes, levels=tuple(texts))


def distinct_numbers(values: Sequence[float] | Floats) -> list[str]:
    """Numbers with as few digits as keep them apart."""
    for digits in range(3, 16):
        texts = [number(float(value), digits) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def window(values: Floats) -> tuple[float, float]:
    """The range of the values, less any outliers that would squeeze the rest to a line."""
    low, high = float(values.min()), float(values.max())
    inner_low, inner_high = np.quantile(values[some_rows(len(values), 20_000)], [0.02, 0.98])
    if (reach := 0.75 * (inner_high - inner_low)) > 0:
        inside = values[(values >= inner_low - reach) & (values <= inner_high + reach)]
        if high - low > 1.5 * np.ptp(inside):
            low, high = float(inside.min()), float(inside.max())
    pad = 0.04 * (high - low) or 0.5 * abs(high) or 0.5
    return low - pad, high + pad


def crosstab(first: Column, second: Column) -> NDArray[Any]:
    """Counts, with the first column's levels down the rows."""
    shape = len(first.levels), len(second.levels)
    cells = first.values.astype(np.intp) * shape[1] + second.values
    return np.bincount(cells, first.mass, minlength=shape[0] * shape[1]).reshape(shape)


def adjusted_residuals(counts: NDArray[Any]) -> Floats:
    """Adjusted Pearson residuals, (O − nrc)/√(nrc(1 − r)(1 − c)) for margins' shares r and c."""
    n = counts.sum()
    rows, across = counts.sum(1, keepdims=True) / n, counts.sum(0, keepdims=True) / n
    variance = n * rows * across * (1 - rows) * (1 - across)
    scores: Floats = (counts - n * rows * across) / np.sqrt(np.maximum(variance, 1e-12))
    return scores


def strongest(
    pairs: Sequence[tuple[Column, Column]], most: int, strata: Integers | None = None
) -> list[tuple[Column, Column]]:
    """The pairs whose coarse levels are most correlated within the strata, strongest first."""
    if len(pairs) == 1:
        return list(pairs)
    rows = some_rows(len(pairs[0][0].values), 3000)
    within = np.zeros_like(rows) if strata is None else dense_codes(strata[rows])

    @cache
    def indicators(column: Column) -> Floats:
        coarse = cut(column.take(rows), 4)
        values = centred(np.eye(len(coarse.levels))[coarse.values], within, coarse.mass)
        if coarse.mass is not None:
            values *= np.sqrt(coarse.mass / coarse.mass.mean())[:, None]
        return np.asarray(values / np.maximum(np.linalg.norm(values, axis=0), 1e-6))

    scores = [np.mean((indicators(a).T @ indicators(b)) ** 2) for a, b in pairs]
    return [pairs[at] for at in np.argsort(np.negative(scores), kind="stable")[:most]]
