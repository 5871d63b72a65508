"""Where a difference or a dependence lies: witness functions, and kernel canonical functions.

With k and l the kernels of y and x, and Ê a mean over rows:

- The witness of a group against the rest is w(t) = Ê[k(y, t) | group] − Ê[k(y, t) | rest]. Scaled
  to norm 1, it is the function that attains the MMD (Gretton et al. 2012).
- The witness of a dependence is w(t, s) = Ê[k(y, t) l(x, s)] − Ê[k(y, t)] Ê[l(x, s)].
- The canonical functions maximise cov(f(y), g(x)) / √((var f + κ‖f‖²)(var g + κ'‖g‖²)), where κ and
  κ' are small ridges (Bach and Jordan 2002).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.hsic.figures.sample import SampledBlock, Subsample
from kstat.hsic.figures.shares import important_columns
from kstat.kernels.pca import whitening
from kstat.kernels.points import Points
from kstat.render.figures import (
    Axis,
    Band,
    Dots,
    Figure,
    Heat,
    Intervals,
    Layer,
    Line,
    Panel,
    Rule,
)
from kstat.render.numbers import correlation, listing, number
from kstat.results.data_panels import dots, pair_panel
from kstat.results.plot_columns import Column, commonest, some_rows, strongest, window
from kstat.results.wording import condition, terms_listed
from kstat.runtime import spans

_GRID_PLACES = 64
_SURFACE_WORK = 1e7
_AVERAGED_ROWS = 300
_MOST_CURVES = 5
_CHUNK_ROWS = 1000
_FEWEST_ROWS = 24
_MOST_DOTS = 450
# Rows are near a place within about this fraction of the range. With less than the first support a
# curve is not drawn, and with less than the second its peak is not named.
_NEAR, _DRAWN, _NAMED = 24, 0.02, 0.3


@dataclass(frozen=True, eq=False)
class WitnessGrid:
    """Places along one column at which to read a function of the whole block.

    Each place is a point, or else a mean with ``weights`` over rows that lie near it.
    """

    column: Column
    places: Floats
    points: Points
    weights: Floats | None

    @property
    def axis(self) -> Axis:
        if self.column.levels:
            return Axis(self.column.name, categories=self.column.levels)
        return Axis(self.column.name, limits=(self.places[0], self.places[-1]))

    @cached_property
    def support(self) -> Floats:
        """From 0 where no rows are near a place, to 1 where they are about as dense as usual."""
        return (
            np.ones(len(self.places)) if self.column.levels else _support(self.column, self.places)
        )

    def nearest(self) -> Integers:
        """The place of each row."""
        middles = (self.places[1:] + self.places[:-1]) / 2
        return np.searchsorted(middles, self.column.values)

    def name(self, at: int) -> str:
        value = self.column.levels[at] if self.column.levels else number(self.places[at])
        return condition(self.column.name, value)

    def sections(self, side: SampledBlock, rows: slice | Integers) -> Floats:
        """The kernel between each row and each place."""
        block = side.block
        gram = block.kernel.gram(self.points, block.points.take(rows))
        return (gram if self.weights is None else self.weights @ gram).T


def _spanning(column: Column, count: int) -> Floats:
    """Even places from the least value to the greatest, but for far outliers."""
    low, high = np.clip(window(column.values), column.values.min(), column.values.max())
    if low >= high:
        low, high = window(column.values)
    return np.linspace(float(low), float(high), count)


def _support(column: Column, places: Floats) -> Floats:
    """The rows near each of some even places, as a share of those that an even spread gives."""
    step, reach = places[1] - places[0], len(places) / _NEAR
    counts = np.histogram(column.values, len(places), (places[0] - step / 2, places[-1] + step / 2))
    near = np.exp(-0.5 * (np.subtract.outer(*[np.arange(len(places))] * 2) / reach) ** 2)
    return np.asarray(np.minimum(near @ counts[0] / near.mean(axis=1) / len(column.values), 1))


def _is_whole(side: SampledBlock, columns: list[Column]) -> bool:
    """Whether the kernel reads just these columns, so that it can be read between the rows."""
    points = side.block.points
    if points.nominal or points.positions is not None or points.width != len(columns):
        return False
    own = (values for part in points.numeric for values in part.T)
    return all(
        not c.levels and np.array_equal(c.values, v) for c, v in zip(columns, own, strict=True)
    )


def _at(side: SampledBlock, *coordinates: Floats) -> Points:
    values = np.column_stack([c.ravel() for c in coordinates])
    return replace(side.block.points, n=len(values), numeric=(values,))


def witness_grid(side: SampledBlock, column: Column) -> WitnessGrid:
    """Each level of a column of the side, or evenly spaced values over its range."""
    points, values = side.block.points, column.values
    if column.levels:
        places = np.arange(len(column.levels), dtype=float)
        members = [np.flatnonzero(values == code) for code in places]
        rows = np.concatenate(
            [own[some_rows(len(own), _AVERAGED_ROWS // len(places))] for own in members]
        )
        weights = (values[rows] == places[:, None]).astype(float)
    else:
        places = _spanning(column, _GRID_PLACES)
        if _is_whole(side, [column]):
            return WitnessGrid(column, places, _at(side, places), None)
        rows = some_rows(len(values), _AVERAGED_ROWS)
        gaps = (16 * (values[rows] - places[:, None]) / np.ptp(places)) ** 2
        weights = np.exp(-0.5 * np.minimum(gaps - gaps.min(1, keepdims=True), 200))
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-300)
    return WitnessGrid(column, places, points.take(rows), weights)


def contrasts(data: Subsample) -> tuple[Floats, list[int]]:
    """Each group's centred indicator, for the largest groups; of two groups, the first alone."""
    groups = data.sides[1].columns[0]
    sizes = np.bincount(groups.values, minlength=len(groups.levels))
    codes = commonest(sizes, _MOST_CURVES) if len(sizes) != 2 else np.array([0])
    centred = data.centred((groups.values[:, None] == codes).astype(float))
    varies = centred.any(axis=0)
    return centred[:, varies], codes[varies].tolist()


def group_witness(data: Subsample, along: WitnessGrid, contrast: Floats) -> tuple[Floats, Floats]:
    """A group's kernel mean less that of the rest at each place, and its standard error."""
    side = data.sides[0]
    sections = data.centred(
        np.vstack([along.sections(side, s) for s in spans(len(contrast), _CHUNK_ROWS)])
    )
    squares = contrast @ contrast
    witness = contrast @ sections / squares
    # HC2 errors, which for two groups are Welch's.
    leverage = contrast**2 / squares + 1 / np.bincount(data.strata)[data.strata]
    sections -= np.outer(contrast, witness)
    weights = contrast**2 / np.maximum(1 - leverage, 1e-9)
    return witness, np.sqrt(weights @ np.square(sections, out=sections)) / squares


def witness_figure(data: Subsample) -> Figure | None:
    """The witness of a difference between groups, or of a dependence.

    Unless the difference is clear it has no bands: on the best of many columns they exclude 0.
    """
    if not data.groups:
        return _dependence_figure(data)
    side, groups = data.sides[0], data.sides[1].columns[0]
    indicators, codes = contrasts(data)
    if not codes:
        return None
    rivals = strongest([(column, groups) for column in side.columns[:500]], 2, data.strata)
    chosen = list(dict.fromkeys([*important_columns(data, 0), *(column for column, _ in rivals)]))[
        :2
    ]
    drawn = [_profile(data, witness_grid(side, column), indicators, codes) for column in chosen]
    panels = [panel for panel, _ in drawn]
    two = len(groups.levels) == 2
    first, other = map(groups.label, (0, 1)) if two else ("a group", "the others")
    caption = (
        "The witness is the function that best tells the groups apart: where it is above 0, "
        f"values are more common in {first} than in {other}."
    )
    caption += f" {drawn[0][1]}" * data.is_clear
    if len(side.columns) > 1:
        caption += " Each curve averages it over the other variables."
    if data.has_independent_rows and data.is_clear:
        caption += " The 95% ranges hold at each place alone, not along the whole curve."
    if two and len(side.columns) == 2 and _is_whole(side, side.columns):
        panels.insert(0, _surface(side, groups, indicators[:, 0]))
    title = "Where the groups differ" if data.is_clear else "The witness in these rows"
    return Figure(title, caption + _shifted(data, chosen) + data.remark(), panels)


def _shifted(data: Subsample, shown: list[Column]) -> str:
    """What a caption must add if its axes hold values that the test has aligned across strata."""
    if data.model.given is None or all(column.levels for column in shown):
        return ""
    name = terms_listed(data.model.given.name)
    return f" These are values after shifting each stratum of {name} to a common centre."


def _profile(
    data: Subsample, along: WitnessGrid, indicators: Floats, codes: list[int]
) -> tuple[Panel, str]:
    groups = data.sides[1].columns[0]
    two = len(groups.levels) == 2
    layers: list[Layer] = [Rule(y=0)]
    peaks = []
    for at, code in enumerate(codes):
        witness, error = group_witness(data, along, indicators[:, at])
        witness = np.where(along.support >= _DRAWN, witness, np.nan)
        low, high = witness - 1.96 * error, witness + 1.96 * error
        inside = np.count_nonzero(groups.values == code)
        has_errors = data.is_clear and data.has_independent_rows
        has_errors &= 1 < int(inside) < len(groups.values) - 1
        label = f"{groups.label(0)} less {groups.label(1)}" if two else groups.label(code)
        if along.column.levels:
            places = along.places + 0.6 * ((at + 0.5) / len(codes) - 0.5)
            if has_errors:
                layers.append(Intervals(places, low, high, color=code))
            layers.append(Dots(places, witness, color=code, label=label, size=7))
        else:
            if has_errors:
                layers.append(Band(along.places, low, high, color=code))
            layers.append(Line(along.places, witness, color=code, label=label))
        seen = np.where(along.support >= _NAMED * along.support.max(), witness, np.nan)
        peaks.append((np.nanmax(seen), int(np.nanargmax(seen)), int(np.nanargmin(seen)), label))
    _, top, bottom, label = max(peaks)
    subject = "it" if two else f"that of {label}"
    lead, near = (
        ("Of the categories", "at") if along.column.levels else ("Where rows are many", "near")
    )
    finding = (
        f"{lead}, {subject} is highest {near} {along.name(top)} and lowest {near} "
        f"{along.name(bottom)}."
    )
    return Panel(layers, along.axis, Axis("witness")), finding


def _surface(side: SampledBlock, groups: Column, contrast: Floats) -> Panel:
    x, y = side.columns
    size = int(np.clip(np.sqrt(_SURFACE_WORK / len(contrast)), 20, 50))
    xs, ys = _spanning(x, size), _spanning(y, size)
    across, up, grid = (xs[0], xs[-1]), (ys[0], ys[-1]), _at(side, *np.meshgrid(xs, ys))
    whole = WitnessGrid(x, np.empty(0), grid, None)
    values = sum(contrast[s] @ whole.sections(side, s) for s in spans(len(contrast), _CHUNK_ROWS))
    # Blue is the first group's colour, and the low end of the scale.
    shades = -np.reshape(values, (size, size)) * np.outer(_support(y, ys), _support(x, xs))
    heat = Heat(shades, extent=(*across, *up), diverging=True, smooth=True)
    layers = [heat, *dots(x.values, y.values, groups, 500)]
    return Panel(layers, Axis(x.name, limits=across), Axis(y.name, limits=up))


def dependence_witness(data: Subsample, up: WitnessGrid, across: WitnessGrid) -> Floats:
    """The joint kernel mean less the product of the marginal ones, on a grid of places."""
    chunks = spans(len(data.rows), _CHUNK_ROWS)
    left, right = (
        np.vstack([along.sections(side, rows) for rows in chunks])
        for along, side in zip((up, across), data.sides, strict=True)
    )
    return data.centred(left).T @ right / len(right)


def _dependence_figure(data: Subsample) -> Figure:
    left, right = data.sides
    ys, xs = (important_columns(data, at)[:3] or data.sides[at].columns[:50] for at in (0, 1))
    [(y, x)] = strongest(list(product(ys, xs)), 1, data.strata)
    up, across = witness_grid(left, y), witness_grid(right, x)
    values = dependence_witness(data, up, across) * np.outer(up.support, across.support)
    edges = [
        (-0.5, len(p.places) - 0.5) if p.column.levels else (p.places[0], p.places[-1])
        for p in (across, up)
    ]
    heat = Heat(
        values, extent=(*edges[0], *edges[1]), diverging=True, smooth=not (x.levels or y.levels)
    )
    layers: list[Layer] = [heat]
    if not (x.levels and y.levels):
        rows, jitter = some_rows(len(x.values), 500), np.random.default_rng(0)
        spots = [
            c.values[rows] + bool(c.levels) * jitter.uniform(-0.3, 0.3, len(rows)) for c in (x, y)
        ]
        layers.append(Dots(*spots, color="muted"))
    cells = up.nearest(), across.nearest()
    row, column = (int(places[values[cells].argmax()]) for places in cells)
    within = f" at equal {terms_listed(data.model.given.name)}" if data.model.given else ""
    caption = (
        f"Orange marks combinations that are more common than independence{within} would make "
        "them, and blue those that are less common."
    )
    if data.is_clear:
        caption += f" The excess is greatest near {across.name(column)} and {up.name(row)}."
    caption += " The shades, those of the witness function, are relative"
    caption += ", and fade where a variable has few rows." if heat.smooth else "."
    if len(left.columns) + len(right.columns) > 2:
        caption += " The other variables are averaged over."
    panel = Panel(layers, across.axis, up.axis)
    title = "Where the dependence lies" if data.is_clear else "The witness in these rows"
    return Figure(title, caption + _shifted(data, [y, x]) + data.remark(), [panel])


def canonical_scores(data: Subsample) -> tuple[Floats, Floats]:
    """Up to three pairs of functions, fitted on half the rows and read on all."""
    half = data.half
    whitened = []
    for side in data.sides:
        covariance = side.features.T @ side.features / len(half)
        ridge = covariance.max(initial=0.0) * min(0.05, 8 / half.sum())
        whitened.append(side.features @ whitening(covariance, ridge))
    y, x = whitened
    left, _, right = np.linalg.svd(y[half].T @ x[half], full_matrices=False)
    return y @ left[:, :3], x @ right[:3].T


def canonical_figure(data: Subsample) -> Figure | None:
    """The leading pair against each other, and each against its block."""
    held_out = ~data.half
    if data.groups or min(held_out.sum(), data.half.sum()) < _FEWEST_ROWS / 2:
        return None
    f, g = canonical_scores(data)
    spreads = np.minimum(*(s[held_out].std(axis=0) / s.std(axis=0) for s in (f, g)))
    if not len(spreads) or spreads[0] < 1e-6:
        return None
    found = [
        np.corrcoef(f[held_out, k], g[held_out, k])[0, 1] for k in np.flatnonzero(spreads > 1e-6)
    ]
    left, right = data.sides
    first = Column(f"f({terms_listed(left.block.name)})", f[:, 0] / f[:, 0].std())
    second = Column(f"g({terms_listed(right.block.name)})", g[:, 0] / g[:, 0].std())
    layers = dots(second.values[held_out], first.values[held_out], None, _MOST_DOTS)
    panels = [
        _shape(left, first),
        _shape(right, second),
        Panel(layers, Axis(second.name), Axis(first.name)),
    ]
    caption = (
        "The first two panels show f and g, the smooth transformations of each side that are most "
        "correlated on half the rows (the kernel canonical functions). On the "
        f"other half, shown in the last panel, their correlation is {correlation(found[0])}."
    )
    if len(found) > 1:
        pairs = "pairs have" if len(found) > 2 else "pair has"
        caption += f" The next {pairs} {listing([correlation(r) for r in found[1:]])}."
    if data.model.given:
        caption += " Both are centred within the strata."
    return Figure("The shape of the relation", caption + data.remark(), panels)


def _shape(side: SampledBlock, scores: Column) -> Panel:
    [(column, _)] = strongest([(column, scores) for column in side.columns[:500]], 1)
    rows = some_rows(len(scores.values), _MOST_DOTS)
    return pair_panel(scores.take(rows), column.take(rows))[0]
