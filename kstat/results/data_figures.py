"""Figures of a model frame's own data: which columns are drawn, and under what caption."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

import numpy as np

from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.masses import weighed
from kstat.render.figures import (
    Axis,
    Color,
    Figure,
    Heat,
    Intervals,
    Layer,
    Line,
    Panel,
)
from kstat.render.numbers import count, number, percent
from kstat.results.data_panels import MOST_DOTS, dots, margin_panel, pair_panel, trend
from kstat.results.plot_columns import (
    Column,
    adjusted_residuals,
    columns,
    crosstab,
    cut,
    some_rows,
    strongest,
    window,
)
from kstat.results.records import Figures
from kstat.results.wording import condition, noun, terms_listed

_MOST_PANELS = 3
_MOST_COLUMNS = 500
_MOST_PAIRS = 3000
_MOST_LINES = 80


def data_figures(model: ModelFrame, *, groups: bool = False) -> Figures:
    """Three views of the data, for a test that has no figures of its own."""
    views = {"data": data_figure, "margins": margins_figure, "cells": cells_figure}
    return {name: partial(view, model, groups=groups) for name, view in views.items()}


def sides(model: ModelFrame, *, groups: bool) -> list[list[Column]]:
    """The columns of each block; with ``groups``, the second is read as groups."""
    mass = model.mass
    if mass is not None and (size := model.effective_size):
        mass = mass * (size / mass.sum())
    found = (columns(b, groups=groups and at == 1, mass=mass) for at, b in enumerate(model.blocks))
    unit = noun(model)
    return [[replace(column, noun=unit) for column in side] for side in found]


def _weighting(model: ModelFrame) -> str:
    """What a caption must add under weights."""
    size = model.effective_size
    return (
        f" The {noun(model)}s are weighted, and count as {size:,.0f}, their effective number."
        if size
        else ""
    )


def _stratum(model: ModelFrame) -> Column | None:
    return next((c for c in columns(model.given) if c.levels), None) if model.given else None


def _pairs(model: ModelFrame, groups: bool, most: int) -> tuple[list[tuple[Column, Column]], int]:
    """The pairs to draw, and how many there were to choose from."""
    blocks = [block[:_MOST_COLUMNS] for block in sides(model, groups=groups)]
    every = (pair for two in combinations(blocks, 2) for pair in product(*two))
    pairs, stratum = list(islice(every, _MOST_PAIRS)), _stratum(model)
    return strongest(pairs, most, stratum.values if stratum else None), len(pairs)


def _remarks(model: ModelFrame, drawn: int, choices: int) -> str:
    """What a caption must add of the choice of its columns, and of their weights."""
    picked = (
        f" Chosen from {choices:,} pairs of columns as the most associated, which flatters them."
    )
    return picked * (choices > drawn) + _weighting(model)


def data_figure(model: ModelFrame, *, groups: bool = False) -> Figure:
    """The sides against each other: the pairs of columns that show the most."""
    pairs, choices = _pairs(model, groups, _MOST_PANELS)
    drawn = [pair_panel(y, x, _stratum(model)) for y, x in pairs]
    numeric = [y for y, _ in pairs if not y.levels]
    if groups and len(numeric) > 1 and _is_named(model):
        # Groups can differ in how two responses go together while alike in each.
        drawn = [(pair_panel(numeric[1], numeric[0], pairs[0][1])[0], ""), *drawn[:2]]
    remarks = _remarks(model, len(pairs), choices)
    if model.given:
        remarks += f" Nothing here is adjusted for {terms_listed(model.given.name)}."
    if groups and model.given and (within := _within_strata(model.given, *pairs[0])):
        drawn = [*drawn[: _MOST_PANELS - 1], (within[0], "")]
        remarks = f"{_remarks(model, len(pairs), choices)} {within[1]}"
    if in_time := _time_panels(model, pairs[0]):
        drawn = [*drawn[: _MOST_PANELS - len(in_time)], *((panel, "") for panel in in_time)]
    caption = " ".join(sentence for _, sentence in drawn if sentence)
    if any(isinstance(layer, Intervals) for panel, _ in drawn for layer in panel.layers):
        caption += " Bars span the quartiles, with a dot at the median."
    if model.mass is not None and not all(y.levels and x.levels for y, x in pairs):
        caption += " Larger dots stand for more."
    finding = _direction(model, *pairs[0], choices)
    return Figure("The data", (caption + remarks).strip(), [panel for panel, _ in drawn], finding)


def _is_named(model: ModelFrame) -> bool:
    """Whether its columns are the user's own, and not principal coordinates."""
    return all(v.recipe is not None for v in model.blocks[0].variables)


def _within_strata(given: Block, y: Column, groups: Column) -> tuple[Panel, str] | None:
    """Two groups' means, joined by a line in each stratum or pair that holds both."""
    is_fit = len(groups.levels) == 2 and len(y.levels) in (0, 2)
    if not is_fit or not given.is_categorical:
        return None
    strata = as_groups(given)
    cells, size = 2 * strata.values.astype(np.intp) + groups.values, 2 * len(strata.levels)
    sums, sizes = (
        np.bincount(cells, weighed(each, y.mass), size).reshape(-1, 2)
        for each in (y.values.astype(float), np.ones(len(cells)))
    )
    has_both = sizes.all(axis=1)
    if not has_both.any():
        return None
    means, name = sums[has_both] / sizes[has_both], terms_listed(given.name)
    gaps = means[:, 1] - means[:, 0]
    signs = np.sign(gaps) * (np.abs(gaps) > 1e-12 * np.abs(means).max(axis=1))
    some, layers = some_rows(len(means), _MOST_LINES), list[Layer]()
    looks: list[tuple[int, Color]] = [(0, "muted"), (-1, 0), (1, 1)]
    for sign, color in looks:
        own = means[some][signs[some] == sign]
        broken = np.column_stack([own, np.full(len(own), np.nan)]).ravel()
        layers.append(Line(np.tile([0, 1, np.nan], len(own)), broken, color=color))
    up = Axis(f"mean of {y.name}" if sizes.max() > 1 else y.name)
    if y.levels:
        up = Axis(f"share with {condition(y.name, y.levels[1])}", unit="percent")
    sentence = (
        f"Only the lines allow for {name}: each joins the two groups in one stratum. Of "
        f"{count(len(means), 'such line')}, the higher end is at {groups.label(1)} in "
        f"{np.count_nonzero(signs > 0):,}, and at {groups.label(0)} in "
        f"{np.count_nonzero(signs < 0):,}."
    )
    sentence += f" A sample of {len(some)} is drawn." * (len(some) < len(means))
    return Panel(layers, Axis(groups.name, categories=groups.levels), up), sentence


def _direction(model: ModelFrame, y: Column, x: Column, choices: int) -> str:
    """The trend of a pair, within any strata. A principal coordinate has no direction."""
    given, lead = model.given, f"In these {y.noun}s"
    is_named = all(v.recipe is not None for block in model.blocks for v in block.variables)
    if not is_named or (given and not given.is_categorical):
        return ""
    strata = None if given is None else as_groups(given).values
    clause = trend(y, x, (y.name, x.name), choices, strata)
    lead += f", at equal {terms_listed(given.name)}" if given else ""
    return clause and f"{lead}, {clause}."


def _time_panels(model: ModelFrame, shown: Sequence[Column]) -> list[Panel]:
    """Each measurement against time: a line for one series, and dots for several."""
    if model.time is None or (time := columns(Block((model.time,)))[0]).levels:
        return []
    order = np.argsort(time.values, kind="stable")
    is_single = bool(np.diff(time.values[order]).all())
    order = order[some_rows(len(order), MOST_DOTS)]
    hue = next((column.take(order) for column in shown if column.levels), None)
    panels = []
    for column in shown:
        if not column.levels and column.name != time.name:
            x, y = time.values[order], column.values[order]
            layers: list[Layer] = [Line(x, y, color="muted" if hue else 0)] * is_single
            layers += dots(x, y, hue) if hue or not is_single else []
            panels.append(Panel(layers, Axis(time.name), Axis(column.name)))
    return panels


def series_figure(model: ModelFrame) -> Figure | None:
    """The first columns of a series, in time."""
    shown = [column for side in sides(model, groups=False) for column in side][:_MOST_PANELS]
    if model.time is None:
        places = model.rows[:, None].astype(float)
        model = replace(model, time=Variable("position in the data", "numeric", places))
    panels = _time_panels(model, shown)
    caption = f"The {model.n:,} rows in order of time."
    caption += f" A sample of {MOST_DOTS:,} is drawn." * (model.n > MOST_DOTS)
    return Figure("The data", caption, panels) if panels else None


def margins_figure(model: ModelFrame, *, groups: bool = False) -> Figure:
    """Each group's distribution function, or else each side's own distribution."""
    [(y, x)], choices = _pairs(model, groups, 1)
    picked = _remarks(model, 1, choices)
    if x.levels and not y.levels:
        return _distribution_functions(y, x, picked)
    (left, first), (right, second) = margin_panel(y), margin_panel(x)
    return Figure("Each variable alone", f"{first} {second}{picked}", [left, right])


def _distribution_functions(y: Column, groups: Column, picked: str) -> Figure:
    limits = window(y.values)
    steps = np.unique(y.quantiles(np.linspace(0, 1, 240), observed=True))
    grid = np.concatenate([[min(limits[0], steps[0])], steps, [max(limits[1], steps[-1])]])
    counts = crosstab(groups, Column("", np.searchsorted(grid, y.values), ("",) * len(grid)))
    shares = counts.cumsum(1) / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    layers = [
        Line(grid, share, label=groups.label(code), color=code, steps=True)
        for code, share in enumerate(shares)
    ]
    at = int(np.ptp(shares, axis=0).argmax())
    low, high = int(shares[:, at].argmin()), int(shares[:, at].argmax())
    caption = (
        f"The curves are furthest apart near {y.name} = {number(grid[at])}: "
        f"{percent(shares[high, at])} of {groups.label(high)} lie at or below it, against "
        f"{percent(shares[low, at])} of {groups.label(low)}.{picked}"
    )
    panel = Panel(layers, Axis(y.name, limits=limits), Axis("share at or below", unit="percent"))
    return Figure(
        "Distribution functions", caption if high != low else "The curves coincide.", [panel]
    )


def cells_figure(model: ModelFrame, *, groups: bool = False) -> Figure:
    """Counts in a coarse table, shaded by their distance from independence."""
    [pair], choices = _pairs(model, groups, 1)
    picked = _remarks(model, 1, choices)
    bins = int(np.clip(np.sqrt(pair[0].size / 8), 2, 4))
    y, x = (cut(column, bins) for column in (pair[::-1] if groups else pair))
    counts = crosstab(y, x)
    names = y.levels
    if not pair[1 if groups else 0].levels:
        # Larger numbers belong at the top.
        counts, names = counts[::-1], names[::-1]
    scores, expected = adjusted_residuals(counts), np.outer(counts.sum(1), counts.sum(0) / y.size)
    counts = counts.round().astype(np.int64)
    reach = max(float(np.abs(scores).max()), 4.0)
    texts = [[f"{size:,}" for size in row] for row in counts]
    fits = len(f"{counts.max():,}") * len(x.levels) <= 36
    heat = Heat(
        scores,
        label="excess, in std. errors",
        diverging=True,
        limits=(-reach, reach),
        texts=texts if fits else None,
    )
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    caption = (
        f"Orange cells hold more {y.noun}s than if {y.name} and {x.name} were unrelated, blue "
        f"cells fewer. The largest excess is at {y.name} {names[row]} and {x.name} "
        f"{x.levels[column]}: {counts[row, column]:,} against "
        f"{number(expected[row, column])} expected.{picked}"
    )
    if model.given:
        caption += f" Nothing here is adjusted for {terms_listed(model.given.name)}."
    panel = Panel([heat], Axis(x.name, categories=x.levels), Axis(y.name, categories=names))
    return Figure("Observed and expected counts", caption, [panel])
