"""Where a sample departs from a law."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from kstat.arrays import Floats
from kstat.fit.laws import LawCells
from kstat.render.figures import Axis, Band, Bars, Dots, Figure, Layer, Line, Panel, Rule
from kstat.render.numbers import number

BARS, MOST_PANELS = 30, 4
TITLE = "The sample against the law"
CHANCE = "The band is what chance gives at any one point, 19 times in 20."


def witness_figure(name: str, cells: LawCells, z: Floats, witness: Floats) -> Figure:
    """The sample beside the law, and the witness at the normal scores ``z``."""
    used = np.flatnonzero(cells.counts)
    span = slice(max(used[0] - 1, 0), used[-1] + 1)
    edges, scores = cells.edges[span], cells.z[span]
    if len(edges) < 2:
        edges, scores, span = cells.edges, cells.z, slice(None)
    below = np.cumsum(cells.counts)[:-1][span] / cells.counts.sum()
    even = np.linspace(edges[0], edges[-1], min(BARS, 3 + int(cells.counts.sum() ** 0.5)))
    cuts = np.unique(np.abs(edges - even[:, None]).argmin(axis=1))
    widths = np.diff(edges[cuts])
    middles = edges[cuts][1:] - widths / 2
    seen, expected = (np.diff(share[cuts]) / widths for share in (below, special.ndtr(scores)))
    layers: list[Layer] = [
        Bars(middles, seen, width=0.92 * widths, label="sample"),
        Line(middles, expected, color=1, label="law"),
        Dots(middles, expected, color=1, size=4),
    ]
    inside = (scores[0] <= z) & (z <= scores[-1])
    at, height = np.interp(z[inside], scores, edges), witness[inside]
    panels = [Panel(layers, Axis(name), Axis("density")), _witness_panel(name, at, height)]
    caption = "The witness is the smoothed excess of the sample over the law. "
    return Figure(TITLE, caption + CHANCE, panels, _extreme(name, at, height))


def views_figure(views: Sequence[tuple[str, Floats, Floats]], meaning: str = "") -> Figure:
    """The witnesses along several directions, each a name, places and heights; largest first."""
    shown = sorted(views, key=lambda view: -np.abs(view[2]).max())[:MOST_PANELS]
    caption = meaning or (
        "The witness is the smoothed excess of the sample over the law, along one direction. "
    )
    panels = [_witness_panel(*view) for view in shown]
    return Figure(TITLE, caption + CHANCE, panels, "" if meaning else _extreme(*shown[0]))


def _witness_panel(name: str, at: Floats, height: Floats) -> Panel:
    layers: list[Layer] = [Band(at, -1.96, 1.96, color="muted"), Rule(y=0), Line(at, height)]
    return Panel(layers, Axis(name), Axis("witness, in standard errors"))


def _extreme(name: str, at: Floats, height: Floats) -> str:
    if not len(at) or np.abs(height).max() < 1.96:
        return ""
    top = np.abs(height).argmax()
    return (
        f"The departure is clearest where {name} is near {number(at[top])}: such values are "
        f"{'more' if height[top] > 0 else 'less'} common than the law expects."
    )
