"""Principal coordinates: the plane that shows most of the distances between rows (Gower 1966)."""

from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.formula import ModelFrame
from kstat.render.figures import Axis, Dots, Figure, Panel
from kstat.render.numbers import percent
from kstat.results.data_panels import dots
from kstat.results.plot_columns import (
    LANDMARKS,
    Column,
    columns,
    cut,
    inner_products,
    landmarks,
    principal_coordinates,
    some_rows,
)
from kstat.results.records import Figures
from kstat.results.wording import noun, terms_listed

_MOST_PANELS = 3


@dataclass(frozen=True, eq=False)
class Ordination:
    """The inner products of some of ``n`` rows, and the columns by which to colour those rows."""

    name: str
    inner: Floats
    hues: list[Column]
    n: int
    noun: str

    def figure(self) -> Figure | None:
        """The first two coordinates. A share is an eigenvalue over the sum of the positive ones."""
        if not np.isfinite(self.inner).all():
            return None
        plane, shares = principal_coordinates(self.inner, 2)
        if plane.shape[1] < 2:
            return None
        x, y = plane.T
        across, up = (Axis(f"coordinate {k + 1} ({percent(shares[k])})") for k in (0, 1))
        panels = []
        for hue in (cut(column, 3) for column in self.hues):
            sizes = np.bincount(hue.values)
            layers = dots(x, y, hue)
            for code in np.flatnonzero(sizes).tolist():
                centre = plane[hue.values == code].mean(axis=0, keepdims=True).T
                layers.append(Dots(centre[0], centre[1], color=code, size=11, hollow=True))
            panels.append(Panel(layers, across, up, hue.name))
        caption = (
            f"Each dot is a {self.noun}, and dots that lie close are alike in {self.name}. The two "
            f"axes hold {percent(shares[0])} and {percent(shares[1])} of the variation. Rings mark "
            "the centroids."
        )
        if (negative := -shares[shares < 0].sum()) > 1e-3:
            caption += (
                " The dissimilarity is not Euclidean: the shares are of its positive eigenvalues, "
                f"and the negative ones sum to {percent(negative)} of those."
            )
        if len(x) < self.n:
            caption += f" This is a sample of {len(x)} of the {self.n:,} {self.noun}s."
        return Figure("Principal coordinates", caption, panels)


def shown_rows(model: ModelFrame) -> Integers:
    """The rows that the figure draws; under counts or weights, each as often as it is due."""
    if model.mass is None:
        return some_rows(model.n, LANDMARKS)
    return landmarks(np.arange(model.n), model.mass)


def ordination_figures(
    model: ModelFrame, inner: Floats, *, groups: bool, side: int = 0, rows: Integers | None = None
) -> Figures:
    """The figure of a side, coloured by the other, from the inner products of some ``rows``.

    By default these are its `shown_rows`.
    """
    rows = shown_rows(model) if rows is None else rows
    others = columns(model.blocks[1 - side], groups=groups)
    hues = [column.take(rows) for column in others[:_MOST_PANELS]]
    name = terms_listed(model.blocks[side].name)
    kept = Ordination(name, inner.astype(np.float32), hues, model.cases, noun(model))
    return {"coordinates": kept.figure}


def dissimilarity_figures(model: ModelFrame, *, groups: bool = False) -> Figures:
    """The figure of the first side that is one matrix, if there is one."""
    for side, block in enumerate(model.blocks):
        if [variable.is_matrix for variable in block.variables] == [True]:
            rows, inner = inner_products(block.variables[0], model.mass)
            return ordination_figures(model, inner[rows], groups=groups, side=side, rows=rows)
    return {}
