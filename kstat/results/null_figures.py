"""The figures that every null distribution can draw of itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import ndtr, ndtri

from kstat.arrays import Floats
from kstat.render.figures import Axis, Band, Bars, Dots, Figure, Labels, Layer, Line, Panel, Rule
from kstat.render.numbers import count, listing, number, p_clause, percent
from kstat.results.null import Law, NullDistribution

_BINS = 44
# The share of the null that may lie off each end of the axis.
_CLIPPED_SHARE = 0.001
_MOST_WEIGHTS = 25


def tabulated(law: Law) -> tuple[Floats, Floats]:
    """A grid that is split wherever the law's tail falls steeply, and its normal scores."""
    grid, tail = np.empty(0), np.empty(0)
    fresh = law.mean + law.sd * np.sinh(np.linspace(-6.5, 6.5, 21))
    for _ in range(16):
        grid, tail = np.append(grid, fresh), np.append(tail, law.sf(fresh))
        order = np.argsort(grid)
        grid, tail = grid[order], tail[order]
        scores = np.maximum.accumulate(-ndtri(np.clip(tail, 1e-12, 1 - 1e-12)))
        steep = np.diff(np.clip(scores, -3.8, 3.8)) > 0.2
        if not steep.any():
            break
        fresh = np.linspace(grid[:-1][steep], grid[1:][steep], 4)[1:-1].ravel()
    return grid, scores


def law_quantiles(table: tuple[Floats, Floats], shares: Floats) -> Floats:
    """Quantiles, interpolated in a `tabulated` law."""
    grid, scores = table
    return np.asarray(np.interp(ndtri(shares), scores, grid))


@dataclass(frozen=True)
class NullFigures:
    """A null distribution with the statistic that was judged against it, at a level."""

    null: NullDistribution
    statistic: float
    name: str
    level: float

    @property
    def draws(self) -> Floats | None:
        draws = self.null.draws
        return None if draws is None or not np.isfinite(draws).any() else draws[np.isfinite(draws)]

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Each value of a spectral law takes an integral, so all the figures share these."""
        return tabulated(cast(Law, self.null.law))

    def distribution(self) -> Figure | None:
        """The draws and the limit law, with the critical and the observed value."""
        draws, law = self.draws, self.null.law
        sides = {"upper": [1 - self.level], "lower": [self.level]}
        cuts = sides.get(self.null.tail, [self.level / 2, 1 - self.level / 2])
        shares = np.array([_CLIPPED_SHARE, 0.5, 1 - 3 * _CLIPPED_SHARE, *cuts])
        if draws is not None:
            marks = np.quantile(draws, shares, method="inverted_cdf")
        elif law is not None:
            marks = law_quantiles(self._table, shares)
        else:
            return None
        low, middle, high, *critical = marks.tolist()
        log = draws is not None and low > 0 and high > 60 * middle
        axis, near = self._window(low, high, log)
        shape, top = self._shape(low, high, log, critical)
        named = f"{percent(self.level)} critical value"
        layers = [*shape, *(Rule(x=value, label=named) for value in critical)]
        layers += self._observed(axis, near, top)
        density = Axis("density", limits=(0, 1.12 * top), unit="hidden")
        caption = self._caption(critical, near)
        return Figure("The null distribution", caption, [Panel(layers, axis, density)])

    def _window(self, low: float, high: float, log: bool) -> tuple[Axis, bool]:
        """Room for the observed value too, unless that would squeeze the null to a line."""
        ends = np.array([low, high, self.statistic])
        low, high, seen = np.log(np.maximum(ends, 1e-300)) if log else ends
        span = high - low or abs(high) or 1.0
        near = bool(low - 2 * span <= seen <= high + 2 * span)
        seen = seen if near else np.clip(seen, low - 0.45 * span, high + 0.45 * span)
        limits = np.array([min(low, seen) - 0.06 * span, max(high, seen) + 0.08 * span])
        left, right = (np.exp(limits) if log else limits).tolist()
        return Axis(self.name, log=log, limits=(left, right)), near

    def _shape(
        self, low: float, high: float, log: bool, critical: list[float]
    ) -> tuple[list[Layer], float]:
        draws, law = self.draws, self.null.law
        layers: list[Layer] = []
        top = 0.0
        if draws is not None:
            edges = np.geomspace(low, high, _BINS + 1) if log else _edges(draws, low, high)
            heights = np.histogram(draws, edges)[0] / len(draws) / _widths(edges, log)
            label = "draws under the null"
            at, widths = _middles(edges), 0.9 * np.diff(edges)
            far = {"upper": at >= self.statistic, "lower": at <= self.statistic}.get(self.null.tail)
            far = np.zeros(len(at), bool) if far is None else far
            layers += [
                Bars(at[~far], heights[~far], width=widths[~far], label=label),
                Bars(at[far], heights[far], width=widths[far], color="accent"),
            ]
            top = float(heights.max())
        if law is not None and high > low:
            pad = 0.04 * (high - low)
            edges = np.geomspace(low, high, 120) if log else np.linspace(low - pad, high + pad, 120)
            x = _middles(edges)
            if law.spectrum is None:
                y = np.maximum(-np.diff(law.sf(edges)), 0) / np.diff(edges)
            else:
                grid, scores = self._table
                y = np.interp(x, _middles(grid), np.diff(ndtr(scores)) / np.diff(grid))
            y = y * np.diff(edges) / _widths(edges, log)
            if draws is None:
                layers += [Band(x, 0, y), *self._rejected(x, y, critical)]
            label = "reference distribution" if self.null.kind == "asymptotic" else "limit law"
            layers.append(Line(x, y, label=label, color=0 if draws is None else "ink"))
            # A pole at zero must not flatten the rest.
            top = max(top, min(float(y.max()), 1.6 * float(np.sort(y)[-5])))
        return layers, top or 1.0

    def _rejected(self, x: Floats, y: Floats, critical: list[float]) -> list[Band]:
        tails = {"upper": [x[-1]], "lower": [x[0]], "both": [x[0], x[-1]]}[self.null.tail]
        spans = [np.linspace(cut, end, 30) for cut, end in zip(critical, tails, strict=True)]
        return [Band(span, 0, np.interp(span, x, y)) for span in spans]

    def _observed(self, axis: Axis, near: bool, top: float) -> list[Layer]:
        if near or axis.limits is None:
            return [Rule(x=self.statistic, label="observed", color="accent", dashed=False)]
        places = np.geomspace(*axis.limits, 101) if axis.log else np.linspace(*axis.limits, 101)
        # From the side of the null to the side of the statistic.
        places = places if self.statistic > axis.limits[1] else places[::-1]
        heights = top * np.array([0.08, 0.08, np.nan, 0.11, 0.08, 0.05])
        texts = ["observed", number(self.statistic)]
        return [
            Line(places[[77, 99, 99, 97, 99, 97]], heights, color="accent"),
            Labels(places[87], [0.24 * top, 0.16 * top], texts, color="accent"),
        ]

    def _caption(self, critical: list[float], near: bool) -> str:
        cuts = " and ".join(map(number, critical))
        text = (
            f"What the statistic {self.name} would be by chance alone, if the null hypothesis were "
            f"true. At the {percent(self.level)} level "
            f"the critical {'values are' if len(critical) > 1 else 'value is'} {cuts}; the "
            f"observed value is {number(self.statistic)}{'' if near else ', far off this scale'}."
        )
        if (component := self.null.details.parameters.get("component")) is not None:
            text += f" This is the strongest of several components, on the scale of {component!r}."
        null, reached = self.null, self.null.n_extreme
        if null.draws is None and null.kind == "permutation":
            text += " The curve is only an approximation; the p-value is exact and does not use it."
        if null.draws is None or reached is None or null.tail == "both":
            return text
        text += f" Of {null.counted}, {f'{reached:,}' if reached else 'none'} went as far."
        counted = (reached + (not null.is_exhaustive)) / (
            len(null.draws) + (not null.is_exhaustive)
        )
        if null.is_joined or abs(null.pvalue - counted) > 0.005 * counted:
            why = "the test's other parts" if null.pvalue >= counted else "its limit law"
            text += (
                f" That alone gives {p_clause(counted, not reached)}; the p-value also uses {why}."
            )
        if null.is_at_design_floor:
            text += " None went further, so more draws would not lower the p-value."
        return text

    def qq(self) -> Figure | None:
        """The draws' quantiles against the limit law's."""
        draws, law = self.draws, self.null.law
        if draws is None or law is None or len(draws) < 10:
            return None
        reach = -ndtri(np.clip(3 / len(draws), 5e-4, 0.1))
        shares = ndtr(np.linspace(-reach, reach, min(len(draws), 90)))
        lower = self.null.tail == "lower"
        error = 1.96 * np.sqrt(shares * (1 - shares) / len(draws))
        # On the logit scale, so that the range stays between 0 and 1.
        odds = np.exp(np.outer([-1, 0, 1], error / (shares * (1 - shares)))) * shares / (1 - shares)
        tail = self.level if lower else 1 - self.level
        found = law_quantiles(self._table, np.append(odds / (1 + odds), tail))
        (low, expected, high), cut = found[:-1].reshape(3, -1), found[-1]
        seen = np.quantile(draws, shares)
        beyond = float(np.mean(draws <= cut if lower else draws >= cut))
        layers: list[Layer] = [
            Band(expected, low, high, color="muted", label="95% range if the law holds"),
            Line(expected, expected, color="muted", dashed=True),
            Dots(expected, seen, size=4.5, label="quantiles of the draws"),
        ]
        caption = (
            f"Points on the line mean that the limit law describes this sample. "
            f"Its {percent(self.level)} {'lower' if lower else 'upper'} tail holds "
            f"{percent(beyond)} of the draws."
        )
        if self.null.kind in ("permutation", "bootstrap"):
            caption += " The p-value comes from the draws and does not rely on the law."
        return Figure(
            "Draws against the limit law",
            caption,
            [Panel(layers, Axis("limit law"), Axis("draws"))],
        )

    def spectrum(self) -> Figure | None:
        """The weights of the limit law's chi-squares."""
        weights = self.null.spectrum
        return None if weights is None else spectrum_figure(weights)


def spectrum_figure(weights: Floats, subject: str = "the statistic") -> Figure | None:
    """The weights of a limit law and their running share; ``subject`` is what has that law."""
    if not np.any(weights > 0):
        return None
    shares = _shares(weights)
    running = np.cumsum(shares)
    shown = min(int(np.searchsorted(running, 0.9995)) + 1, _MOST_WEIGHTS, len(shares))
    order = np.arange(1, shown + 1)
    layers: list[Layer] = [
        Bars(order, shares[:shown], label="share of each weight"),
        Line(order, running[:shown], color=1, label="cumulative share"),
        Dots(order, running[:shown], color=1, size=4.5),
    ]
    caption = f"In large samples with no effect, {subject} is "
    if shown == 1:
        caption += "a multiple of one χ² variable: it looks for one pattern only."
    else:
        needed = int(np.searchsorted(running, 0.9 - 1e-12)) + 1
        caption += (
            "a weighted sum of χ² variables, one for each pattern that it looks for. The largest "
            f"weight is {percent(shares[0])} of the total, and it takes {count(needed, 'weight')} "
            "to reach 90%. The effective degrees of freedom, (Σλ)²/Σλ² for weights λ, are "
            f"{number(1 / float(shares @ shares))}."
        )
    return Figure("The null spectrum", caption, [_spectrum_panel(layers, shown)])


def drawn_spectrum(vectors: Floats, subject: str) -> Figure | None:
    """The spectrum of a statistic ‖v‖², from draws of v under the null, one in each row."""
    return spectrum_figure(np.linalg.svd(vectors, compute_uv=False) ** 2, subject)


def spectra_figure(
    spectra: Mapping[str, Floats | None], are_rows_independent: bool
) -> Figure | None:
    """The running shares of the weights of each component's own limit law."""
    found = {name: _shares(w) for name, w in spectra.items() if w is not None and np.any(w > 0)}
    if not found:
        return None
    layers: list[Layer] = []
    for color, (name, shares) in enumerate(found.items()):
        running = np.cumsum(shares)[:_MOST_WEIGHTS]
        order = np.arange(1, len(running) + 1)
        layers += [
            Line(order, running, color=color, label=name),
            Dots(order, running, color=color, size=7 if len(order) == 1 else 4.5),
        ]
    freedoms = listing([f"{number(1 / float(s @ s))} for {name!r}" for name, s in found.items()])
    caption = (
        "In large samples with no effect, each component is a weighted sum of χ² variables, one "
        "for each pattern that it looks for. The curves add up the weights λ. The effective "
        f"degrees of freedom, (Σλ)²/Σλ², are {freedoms}."
    )
    caption += " This is for independent rows, and the p-value does not rely on it." * (
        not are_rows_independent
    )
    shown = min(max(map(len, found.values())), _MOST_WEIGHTS)
    return Figure("The null spectra", caption, [_spectrum_panel(layers, shown)])


def _shares(weights: Floats) -> Floats:
    return np.asarray(-np.sort(-np.abs(weights), axis=None) / np.abs(weights).sum())


def _spectrum_panel(layers: list[Layer], shown: int) -> Panel:
    x = Axis("weight, largest first", unit="integer", limits=(0.3, max(shown, 5) + 0.7))
    return Panel(layers, x, Axis("share of the total", unit="percent", limits=(0, 1.04)))


def _edges(draws: Floats, low: float, high: float) -> Floats:
    """Bins of equal width; on a lattice, each holds the same number of possible values."""
    span = high - low or abs(high) or 1.0
    width, start = span / min(_BINS, max(10, 2 * np.sqrt(len(draws)))), low - 1e-9 * span
    gaps = np.diff(np.unique(draws[(draws >= low) & (draws <= high)]))
    gaps = gaps[gaps > 1e-6 * span]
    if len(gaps) and np.allclose(gaps / gaps.min(), np.round(gaps / gaps.min()), rtol=0, atol=1e-3):
        width, start = gaps.min() * np.ceil(width / gaps.min()), low - gaps.min() / 2
    edges: Floats = start + width * np.arange(int((high - start) / width) + 2)
    return edges


def _middles(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def _widths(edges: Floats, log: bool) -> Floats:
    return np.diff(np.log(edges) if log else edges)
