"""Figures as plain records: layers in panels, under a title and a caption."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# An integer picks the colour of a series; a name picks a role.
Color = int | Literal["ink", "muted", "accent"]
# In points. Panels that stand three abreast are narrow.
PANEL_WIDTH, NARROW_WIDTH, PANEL_HEIGHT = 380, 310, 270


@dataclass(frozen=True, eq=False, kw_only=True)
class _Colored:
    label: str = ""
    color: Color = 0


@dataclass(frozen=True, eq=False)
class Line(_Colored):
    """A curve; ``steps`` holds each value until the next x, and NaN breaks the line."""

    x: ArrayLike
    y: ArrayLike
    _: KW_ONLY
    dashed: bool = False
    steps: bool = False


@dataclass(frozen=True, eq=False)
class Band(_Colored):
    """The shaded area between two curves."""

    x: ArrayLike
    low: ArrayLike
    high: ArrayLike


@dataclass(frozen=True, eq=False)
class Dots(_Colored):
    """Points, a few thousand at most; they shrink and fade as they multiply unless sized."""

    x: ArrayLike
    y: ArrayLike
    _: KW_ONLY
    size: float | None = None
    hollow: bool = False
    is_faint: bool = False  # Although sized, they fade.


@dataclass(frozen=True, eq=False)
class Bars(_Colored):
    """Bars centred on ``at``, each running from ``base`` to ``base + length``."""

    at: ArrayLike
    length: ArrayLike
    _: KW_ONLY
    width: ArrayLike = 0.7
    base: ArrayLike = 0.0
    horizontal: bool = False


def row_bars(lengths: ArrayLike, color: Color = 0) -> Bars:
    """A horizontal bar for each of the y axis's categories."""
    return Bars(np.arange(np.size(lengths)), lengths, horizontal=True, color=color)


@dataclass(frozen=True, eq=False)
class Intervals(_Colored):
    """Strokes from ``low`` to ``high``, one at each position ``at``."""

    at: ArrayLike
    low: ArrayLike
    high: ArrayLike
    _: KW_ONLY
    horizontal: bool = False
    thick: bool = False


@dataclass(frozen=True, eq=False)
class Rule(_Colored):
    """A line across the whole panel, at a value of x or of y."""

    _: KW_ONLY
    x: float | None = None
    y: float | None = None
    color: Color = "muted"
    dashed: bool = True


@dataclass(frozen=True, eq=False)
class Labels:
    """Short texts centred on points."""

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[str]
    _: KW_ONLY
    color: Color = "ink"


@dataclass(frozen=True, eq=False)
class Heat:
    """Equal cells shaded by ``values[row, column]``, with rows along y; NaN is blank.

    Cell (i, j) is centred on x = j, y = i, unless ``extent`` gives the outer edges as
    (x low, x high, y low, y high). ``texts`` are written in the cells of a small map.
    ``smooth`` is for samples of a continuous surface.
    """

    values: ArrayLike
    _: KW_ONLY
    label: str = ""
    extent: tuple[float, float, float, float] | None = None
    diverging: bool = False
    limits: tuple[float, float] | None = None
    texts: Sequence[Sequence[str]] | None = None
    smooth: bool = False


@dataclass(frozen=True)
class Edge:
    """A link between two nodes of a `Graph`; ``weight``, from 0 to 1, sets its thickness."""

    source: str
    target: str
    directed: bool = False
    weight: float = 0.5


@dataclass(frozen=True, eq=False)
class Graph:
    """Named nodes joined by lines and arrows; it lays itself out and fills its panel."""

    nodes: Sequence[str]
    edges: Sequence[Edge]


Mark = Line | Band | Dots | Bars | Intervals | Rule
Layer = Mark | Labels | Heat | Graph


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a panel.

    ``categories`` name the positions 0, 1, ...; on the y axis the first is at the top.
    ``unit`` says how to write the ticks: "percent" for shares, "integer" for counts, and
    "hidden" for a scale without meaning.
    """

    label: str = ""
    _: KW_ONLY
    log: bool = False
    limits: tuple[float, float] | None = None
    categories: Sequence[str] | None = None
    unit: Literal["number", "percent", "integer", "hidden"] = "number"


@dataclass(frozen=True, eq=False)
class Panel:
    """Layers on one pair of axes, drawn in order; those with a label enter the legend."""

    layers: Sequence[Layer]
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""

    @property
    def height(self) -> float:
        """The height in points, which grows with the nodes or the rows that are named."""
        for layer in self.layers:
            if isinstance(layer, Graph):
                return float(np.clip(130 + 28 * len(layer.nodes), 200, 760))
        rows = len(self.y.categories or ())
        if rows and len(self.x.categories or ()) > 4:
            return float(np.clip(140 + 32 * rows, PANEL_HEIGHT, 440))
        return float(np.clip(60 + 21 * rows, PANEL_HEIGHT, 560))


@dataclass(frozen=True, eq=False)
class Figure:
    """One or more panels. The caption states what they show, in numbers from the data.

    A test that rejects may quote the ``finding`` in its answer. In a report, figures of the same
    ``part`` stand under that heading.
    """

    title: str
    caption: str
    panels: Sequence[Panel]
    finding: str = ""
    part: str = ""
