"""Figures of the data themselves: columns drawn as suits their types and their length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, islice, product

import numpy as np
from scipy.special import chdtri, ndtri

from kstat.arrays import Floats, Integers
from kstat.codes import centred, dense_codes, midranks
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.masses import weighed
from kstat.render.figures import (
    Axis,
    Band,
    Bars,
    Color,
    Dots,
    Figure,
    Heat,
    Intervals,
    Layer,
    Line,
    Panel,
    row_bars,
)
from kstat.render.numbers import correlation, count, number, percent
from kstat.results.plot_columns import (
    Column,
    adjusted_residuals,
    columns,
    crosstab,
    cut,
    distinct_numbers,
    some_rows,
    strongest,
    window,
)
from kstat.results.records import Figures
from kstat.results.wording import condition, noun, terms_listed

MOST_DOTS = 1200
_HEAT_CELLS = (56, 84)
_MOST_PANELS = 3
_MOST_COLUMNS = 500
_MOST_PAIRS = 3000
_MOST_LINES = 80
# A weaker rank correlation is not called a trend, however many rows show it.
_LEAST_TREND = 0.05
# The rows that are ranked, and the steps in x by which a curve is told from a trend.
_MOST_RANKED, _STEPS = 50_000, 6


def pair_panel(y: Column, x: Column, hue: Column | None = None) -> tuple[Panel, str]:
    """A panel, and a sentence on what it shows."""
    if y.levels and x.levels:
        return _shares(y, x)
    if y.levels or x.levels:
        return _rainclouds(*((x, y) if y.levels else (y, x)))
    return _scatter(y, x, hue)


def _sized(points: Dots, mass: Floats | None, among: Floats | None) -> list[Layer]:
    """The dots in a few sizes, whose areas follow their mass ``among`` that of all the rows."""
    if mass is None or among is None or not np.ptp(among):
        return [points]
    largest = float(np.interp(len(among), [20, 150, 1000], [16, 11, 7]))
    steps = np.clip(np.round(np.log(np.quantile(among, 0.98) / mass)), 0, 3)
    return [
        replace(
            points,
            x=np.asarray(points.x)[steps == step],
            y=np.asarray(points.y)[steps == step],
            size=max(largest * np.exp(-step / 2), 1.8),
            is_faint=True,
        )
        for step in np.unique(steps)
    ]


def dots(
    x: Floats, y: Floats, hue: Column | None, most: int = MOST_DOTS, mass: Floats | None = None
) -> list[Layer]:
    """A sample of the points, coloured by level, in which a small level stays visible."""
    if hue is None:
        rows = some_rows(len(x), most)
        return _sized(Dots(x[rows], y[rows]), None if mass is None else mass[rows], mass)
    layers: list[Layer] = []
    for code in range(len(hue.levels)):
        rows = np.flatnonzero(hue.values == code)
        rows = rows[some_rows(len(rows), max(most * len(rows) // len(x), 40))]
        points = Dots(x[rows], y[rows], color=code, label=hue.label(code))
        layers += _sized(points, None if mass is None else mass[rows], mass)
    return layers


def _off_scale(*shown: tuple[Floats, tuple[float, float]]) -> str:
    outside = [(values < low) | (values > high) for values, (low, high) in shown]
    hidden = int(np.any(outside, axis=0).sum())
    return f" ({count(hidden, 'outlier')} off the scale)" if hidden else ""


def _scatter(y: Column, x: Column, hue: Column | None) -> tuple[Panel, str]:
    n, across, up = len(x.values), window(x.values), window(y.values)
    if n <= MOST_DOTS or hue is not None:
        layers = dots(x.values, y.values, hue, mass=x.mass)
        how = "" if n <= MOST_DOTS else f" The dots are a sample of the {n:,} rows."
    else:
        shape = [int(cells * min((n / 20_000) ** 0.25, 1)) for cells in _HEAT_CELLS]
        counts = np.histogram2d(y.values, x.values, shape, [up, across], weights=x.mass)[0]
        # The square root keeps thin regions visible beside the densest cell.
        shades = np.where(counts > 0, np.sqrt(counts), np.nan)
        layers = [Heat(shades, extent=(*across, *up))]
        how = f" Darker cells hold more {x.noun}s."
    panel = Panel(layers, Axis(x.name, limits=across), Axis(y.name, limits=up))
    hidden = _off_scale((x.values, across), (y.values, up))
    rho = _Ranks.of(x, y)
    return panel, f"The rank correlation of {y.name} and {x.name} is {rho}{hidden}.{how}"


@dataclass(frozen=True, eq=False)
class _Ranks:
    """The mid-ranks of two columns, centred within any strata, on all the rows or on a sample."""

    x: Floats
    y: Floats
    mass: Floats | None
    is_sampled: bool

    @classmethod
    def of(cls, x: Column, y: Column, strata: Integers | None = None) -> "_Ranks":
        n, mass = len(x.values), x.mass
        rows = some_rows(n, _MOST_RANKED) if mass is None else np.arange(n)
        ranks = np.column_stack([midranks(each.values[rows], mass=mass) for each in (x, y)])
        ranks = centred(ranks, None if strata is None else dense_codes(strata[rows]), mass)
        return cls(ranks[:, 0], ranks[:, 1], mass, len(rows) < n)

    @cached_property
    def rho(self) -> float:
        """Spearman's correlation."""
        (first, both), (_, second) = np.cov(self.x, self.y, aweights=self.mass, ddof=0)
        return float(both / np.sqrt(first * second)) if min(first, second) > 1e-9 else 0.0

    def is_mostly_curved(self, df: float) -> bool:
        """Whether steps in x clearly explain more than twice as much of y as a line does."""
        steps = dense_codes(cut(Column("", self.x, mass=self.mass), _STEPS).values)
        left = np.average(centred(self.y, steps, self.mass) ** 2, weights=self.mass)
        left /= np.average(self.y**2, weights=self.mass)
        gain = 1 - left - self.rho**2
        return bool(gain > max(self.rho**2, chdtri(_STEPS - 2, 0.01) * left / df))

    def __str__(self) -> str:
        return "about " * self.is_sampled + correlation(self.rho)


def trend(
    y: Column, x: Column, names: tuple[str, str], choices: int = 1, strata: Integers | None = None
) -> str:
    """Which way two measurements go together, if that is plain for the best of so many choices."""
    if y.levels or x.levels:
        return ""
    ranks = _Ranks.of(x, y, strata)
    df = _MOST_RANKED if ranks.is_sampled else x.size
    df = max(df - (1 if strata is None else strata.max() + 1), 0)
    size, rho = f"(rank correlation {ranks})", ranks.rho
    if abs(rho) < _LEAST_TREND or abs(rho) * np.sqrt(df) <= -ndtri(0.025 / choices):
        return f"{names[0]} has no clear upward or downward trend with {names[1]} {size}" * (
            choices == 1
        )
    if ranks.is_mostly_curved(df):
        return f"{names[0]} does not simply rise or fall with {names[1]} {size}"
    return f"{names[0]} tends to {'rise' if rho > 0 else 'fall'} as {names[1]} rises {size}"


def _density(
    column: Column, limits: tuple[float, float], bounds: tuple[float, float]
) -> tuple[Floats, Floats]:
    """A binned Gaussian density estimate with Silverman's bandwidth, scaled to a peak of 1."""
    values = column.values
    counts, edges = np.histogram(values, 120, limits, weights=column.mass)
    quartiles = column.thinned(20_000).quantiles([0.25, 0.75])
    step = edges[1] - edges[0]
    spread = min(
        float((values.clip(*limits) / step).std()), np.ptp(quartiles) / 1.34 / step or np.inf
    )
    width = np.clip(0.9 * spread * column.size**-0.2, 0.8, 12)
    smooth = np.convolve(counts, np.exp(-0.5 * (np.arange(-40, 41) / width) ** 2), "same")
    seen = np.flatnonzero(smooth >= 0.004 * smooth.max())
    span = slice(seen[0], seen[-1] + 1)
    # The curve stops at the last values, beyond which a percentage or a count may not exist.
    places = np.clip((edges[1:] + edges[:-1]) / 2, *bounds)
    return places[span], smooth[span] / (smooth.max() or 1)


def _rainclouds(y: Column, groups: Column) -> tuple[Panel, str]:
    limits, jitter = window(y.values), np.random.default_rng(0)
    layers: list[Layer] = []
    medians, bounds = {}, (y.values.min(), y.values.max())
    for code in range(len(groups.levels)):
        level = groups.label(code)
        own = y.take(np.flatnonzero(groups.values == code))
        if not len(own.values):
            continue
        lower, medians[level], upper = own.quantiles([0.25, 0.5, 0.75])
        grid, height = _density(own, limits, bounds)
        rain = own.take(some_rows(len(own.values), 500 // len(groups.levels)))
        floor = code + 0.04
        if max(own.size, len(own.values)) >= 5:
            top = floor - 0.48 * height
            layers += [Band(grid, floor, top, color=code), Line(grid, top, color=code)]
        heights = floor + jitter.uniform(0.1, 0.33, len(rain.values))
        layers += [
            *_sized(Dots(rain.values, heights, color=code), rain.mass, y.mass),
            Intervals(floor, lower, upper, color=code, horizontal=True, thick=True),
            Dots(medians[level], floor, color="ink", size=6.5),
        ]
    panel = Panel(layers, Axis(y.name, limits=limits), Axis(groups.name, categories=groups.levels))
    order = sorted(medians, key=medians.__getitem__)
    low, high = distinct_numbers([medians[order[0]], medians[order[-1]]])
    span = f"runs from {low} ({order[0]}) to {high} ({order[-1]})"
    finding = f"is {low} in every group" if low == high else span
    return panel, f"The median of {y.name} {finding}{_off_scale((y.values, limits))}."


def _shares(y: Column, x: Column) -> tuple[Panel, str]:
    counts = crosstab(x, y)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    starts, at = shares.cumsum(1) - shares, np.arange(len(shares))
    layers = [
        Bars(at, shares[:, code], base=starts[:, code], color=code, label=level, horizontal=True)
        for code, level in enumerate(y.levels)
    ]
    across = Axis(f"share of {y.name}", unit="percent", limits=(0, 1))
    code = 1 if len(y.levels) == 2 else int(np.ptp(shares, axis=0).argmax())
    low, high = int(shares[:, code].argmin()), int(shares[:, code].argmax())
    least, most = percent(shares[low, code]), percent(shares[high, code])
    span = f"runs from {least} ({x.label(low)}) to {most} ({x.label(high)})"
    span = f"is {least} throughout" if least == most else span
    finding = f"The share with {condition(y.name, y.levels[code])} {span}."
    return Panel(layers, across, Axis(x.name, categories=x.levels)), finding


def margin_panel(column: Column) -> tuple[Panel, str]:
    """One column's own distribution."""
    tally = Axis(f"{column.noun}s", unit="integer")
    if column.levels:
        sizes = np.bincount(column.values, column.mass, len(column.levels)).round().astype(int)
        axes = tally, Axis(column.name, categories=column.levels)
        span = f"from {sizes.min():,} to {sizes.max():,} {tally.label}"
        finding = f"The categories of {column.name} hold {span}."
        return Panel([row_bars(sizes)], *axes), finding
    limits = window(column.values)
    sizes, edges = np.histogram(
        column.values, int(np.clip(len(column.values) ** 0.5, 8, 60)), limits, weights=column.mass
    )
    bars = Bars((edges[1:] + edges[:-1]) / 2, sizes, width=0.9 * np.diff(edges))
    lower, median, upper = map(number, column.quantiles([0.25, 0.5, 0.75]))
    panel = Panel([bars], Axis(column.name, limits=limits), tally)
    return panel, f"The median of {column.name} is {median}, with quartiles {lower} and {upper}."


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
