"""One column or two in a panel, as suits their types and length, with what it shows in words."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri, ndtri

from kstat.arrays import Floats, Integers
from kstat.codes import centred, dense_codes, midranks
from kstat.render.figures import (
    Axis,
    Band,
    Bars,
    Dots,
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
    crosstab,
    cut,
    distinct_numbers,
    some_rows,
    window,
)
from kstat.results.wording import condition

MOST_DOTS = 1200
_HEAT_CELLS = (56, 84)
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
