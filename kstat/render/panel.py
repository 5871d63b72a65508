"""Draw a panel on matplotlib axes: its layers, its two axes and its legend."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from kstat.arrays import Floats
from kstat.render import figures as f
from kstat.render.graph import graph_layout
from kstat.render.labels import FONT_SIZE, distinct_labels, elided, text_width
from kstat.render.numbers import number

# Mid-tones, so that one drawing has a contrast of 3 or more on white and on near-black.
SERIES = ("#3a80c9", "#d9752b", "#2c9c78", "#9a6ad1", "#d15a93", "#a88d1c", "#2b9db3", "#8f7a66")
ACCENT = "#dc4450"
# Users' names are not mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "size": FONT_SIZE}
_DASHES = (0, (3.5, 2.5))
_MOST_MARKERS = 60


def draw_panel(ax: Axes, panel: f.Panel, ink: str, width: float, shrink: float = 1.0) -> None:
    """Draw all but the title, with text in the colour ``ink``, to fit a width in points.

    The caller may then ``shrink`` the texts, which a legend must know before it is laid out.
    """
    if panel.x.log:
        ax.set_xscale("log")
    if panel.y.log:
        ax.set_yscale("log")
    room = max(0.95 * width - 180, 0.35 * width) if panel.x.categories is None else 0.4 * width
    rows = distinct_labels(panel.y.categories or (), room)
    # What the names of the rows, or the numbers, leave of the width.
    inner = width - 35 - max(map(text_width, rows), default=35)
    inner -= 55 * any(isinstance(layer, f.Heat) and layer.label for layer in panel.layers)
    keys: dict[str, Artist] = {}
    for layer in panel.layers:
        if isinstance(layer, f.Graph):
            _graph(ax, layer, ink, np.array([width, panel.height]))
            return
        if isinstance(layer, f.Heat):
            _heat(ax, layer, ink, inner, panel.height)
        elif isinstance(layer, f.Labels):
            _write(
                ax,
                layer.x,
                layer.y,
                layer.texts,
                _paint(layer.color, ink)[0],
            )
        else:
            mark = _mark(ax, layer, panel, ink)
            keys.setdefault(layer.label, mark)
    keys.pop("", None)
    _frame(ax, panel, ink)
    _axes(ax, panel, rows, ink, inner)
    if keys:
        _legend(ax, keys, ink, inner, shrink)


def _paint(color: f.Color, ink: str) -> tuple[str, float]:
    """The colour and the opacity of a series or a role."""
    if isinstance(color, str):
        return {"ink": (ink, 1.0), "muted": (ink, 0.45), "accent": (ACCENT, 1.0)}[color]
    return SERIES[color % len(SERIES)], 1.0


def _aligned(*columns: Any) -> tuple[Floats, ...]:
    return np.broadcast_arrays(*(np.atleast_1d(np.asarray(c, dtype=float)) for c in columns))


def _write(ax: Axes, x: Any, y: Any, texts: Sequence[str], color: str) -> None:
    for across, up, text in zip(*_aligned(x, y), texts, strict=True):
        ax.text(across, up, elided(text, 180), color=color, ha="center", va="center", **PLAIN)


def _mark(ax: Axes, layer: f.Mark, panel: f.Panel, ink: str) -> Artist:
    """Draw a layer of one colour, and return the artist that stands for it in a legend."""
    color, alpha = _paint(layer.color, ink)
    stroke: dict[str, Any] = {"color": color, "alpha": alpha, "marker": "", "ls": "-", "zorder": 2}
    fill: dict[str, Any] = {"facecolor": color, "linewidth": 0, "zorder": 2}
    if getattr(layer, "dashed", False):
        stroke["ls"] = _DASHES
    match layer:
        case f.Line():
            steps = "steps-post" if layer.steps else "default"
            return ax.plot(layer.x, layer.y, lw=1.7, drawstyle=steps, **stroke)[0]
        case f.Rule():
            stroke["lw"] = 1.0 if layer.dashed or layer.color == "muted" else 1.8
            if layer.x is not None:
                return ax.axvline(layer.x, **stroke)
            return ax.axhline(layer.y or 0, **stroke)
        case f.Intervals():
            at, low, high = _aligned(layer.at, layer.low, layer.high)
            across = np.repeat(at, 3)
            along = np.column_stack([low, high, np.full(len(at), np.nan)]).ravel()
            ends = (along, across) if layer.horizontal else (across, along)
            return ax.plot(*ends, lw=4.5 if layer.thick else 1.4, solid_capstyle="butt", **stroke)[
                0
            ]
        case f.Dots():
            return _points(ax, layer, panel, stroke)
        case f.Band():
            at, low, high = _aligned(layer.x, layer.low, layer.high)
            return ax.fill_between(at, low, high, alpha=0.22 * alpha, **fill)
        case f.Bars():
            return _bars(ax, layer, panel, fill | {"alpha": 0.8 * alpha})


def _points(ax: Axes, points: f.Dots, panel: f.Panel, stroke: dict[str, Any]) -> Artist:
    crowd = sum(np.size(layer.x) for layer in panel.layers if isinstance(layer, f.Dots))
    crowd = 1 if points.color == "accent" and np.size(points.x) <= 3 else crowd
    size = points.size or float(np.interp(crowd, [20, 150, 600, 2000], [7, 5.2, 4, 3]))
    if points.size is None:
        stroke["alpha"] *= float(np.interp(crowd, [20, 150, 2000], [1, 0.75, 0.5]))
    stroke["alpha"] *= 0.55 if points.is_faint else 1
    stroke |= {"mfc": "none", "mew": 1.3, "mec": stroke["color"]} if points.hollow else {"mew": 0}
    stroke |= {"marker": "o", "ls": "", "ms": size}
    x, y = _aligned(points.x, points.y)
    if (
        len(x) <= _MOST_MARKERS
        or points.hollow
        or not isinstance(ax.figure.canvas, FigureCanvasSVG)
    ):
        return ax.plot(x, y, **stroke)[0]
    # In SVG a stroke of no length with round caps is a dot, far cheaper than a marker or pixels.
    # Dots in one path do not darken each other, so they are dealt among several.
    places, ends = np.column_stack([x, y]), [Path.MOVETO, Path.LINETO]
    dealt = (places[first::12] for first in range(12))
    paths = [Path(some.repeat(2, axis=0), ends * len(some)) for some in dealt]
    for path in paths:
        path.should_simplify = False
    look = {"edgecolor": stroke["color"], "alpha": stroke["alpha"], "lw": size, "zorder": 2}
    ax.add_collection(PathCollection(paths, facecolor="none", capstyle="round", **look), False)
    ax.update_datalim(places)
    return Line2D([], [], **stroke)


def _bars(ax: Axes, bars: f.Bars, panel: f.Panel, fill: dict[str, Any]) -> Artist:
    # One collection costs a twentieth of the rectangles that Axes.bar would make.
    at, length, width, base = _aligned(bars.at, bars.length, bars.width, bars.base)
    if bars.horizontal and panel.y.categories:
        # Bars are no thicker for being few.
        width = np.minimum(width, 0.14 * len(panel.y.categories))
    across = at[:, None] + width[:, None] * [-0.5, 0.5, 0.5, -0.5]
    along = base[:, None] + length[:, None] * [0, 0, 1, 1]
    corners = np.stack((along, across) if bars.horizontal else (across, along), axis=-1)
    shapes = PolyCollection(list(corners[np.isfinite(length)]), **fill)
    edges = shapes.sticky_edges.x if bars.horizontal else shapes.sticky_edges.y
    if edges is not None and len(base):
        edges.append(float(base.min()))
    ax.update_datalim(corners.reshape(-1, 2))
    return ax.add_collection(shapes, autolim=False)


def _shades(heat: f.Heat, values: Floats) -> ScalarMappable:
    """A heat map's scale. It fades to transparent, so it suits any background."""
    finite = values[np.isfinite(values)]
    high = float(np.abs(finite).max(initial=0.0)) or 1.0
    low, high = heat.limits or (-high if heat.diverging else float(finite.min(initial=0.0)), high)
    # Text in the cells, and points on a surface, need a lighter ground.
    full = "a0" if heat.smooth or heat.texts is not None else "ff"
    blue, orange = SERIES[:2]
    stops = [(0.0, blue + "14"), (1.0, blue + full)]
    if heat.diverging:
        stops = [(0, blue + full), (0.5, blue + "00"), (0.5, orange + "00"), (1, orange + full)]
    return ScalarMappable(Normalize(low, high), LinearSegmentedColormap.from_list("kstat", stops))


def _heat(ax: Axes, heat: f.Heat, ink: str, width: float, height: float) -> None:
    values = np.asarray(heat.values, dtype=float)
    rows, columns = values.shape
    left, right, bottom, top = extent = heat.extent or (-0.5, columns - 0.5, -0.5, rows - 0.5)
    shades = _shades(heat, values)
    low, high = shades.get_clim()
    if heat.smooth:
        x, y = np.linspace(left, right, columns), np.linspace(bottom, top, rows)
        # An odd number of bands leaves the one around zero clear.
        levels = np.linspace(low, high, 14)
        colors = shades.to_rgba((levels[1:] + levels[:-1]) / 2)
        inside = np.clip(values, low + 1e-9 * (high - low), high)
        ax.contourf(x, y, inside, levels, colors=colors.tolist(), zorder=2)
        return
    pixels = shades.to_rgba(np.ma.masked_invalid(values), bytes=True)
    ax.imshow(pixels, extent=extent, origin="lower", aspect="auto", interpolation="none", zorder=2)
    texts = [text for row in heat.texts or () for text in row]
    if texts and max(map(text_width, texts)) * columns <= width:
        x = left + (np.arange(columns) + 0.5) * (right - left) / columns
        y = bottom + (np.arange(rows) + 0.5) * (top - bottom) / rows
        _write(ax, np.tile(x, rows), np.repeat(y, columns), texts, ink)
    if heat.label:
        # The shades are translucent, so the key needs the same ground as the cells.
        bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.03, 0, 0.035, 1), facecolor="none"))
        bar.set_label(elided(heat.label, height - 100), **PLAIN)
        bar.outline.set_visible(False)


def _graph(ax: Axes, graph: f.Graph, ink: str, canvas: Floats) -> None:
    """Fill the axes with boxes for the nodes, and lines or arrows between their borders."""
    names = distinct_labels(graph.nodes, 130 if len(graph.nodes) <= 12 else 70)
    halves = np.array([[text_width(name) / 2 + 8, 12] for name in names]).reshape(-1, 2)
    centres, ends = graph_layout(graph, halves, canvas)
    line: dict[str, Any] = {"color": ink, "mutation_scale": 13, "shrinkA": 0, "shrinkB": 0}
    for edge, (start, end) in zip(graph.edges, ends, strict=True):
        head = "-|>" if edge.directed else "-"
        ax.add_patch(
            FancyArrowPatch(start, end, arrowstyle=head, lw=0.8 + 1.4 * edge.weight, **line)
        )
    box: dict[str, Any] = {"fc": (SERIES[0], 0.16), "ec": SERIES[0], "lw": 1}
    for corner, (wide, tall) in zip(centres - halves, 2 * halves, strict=True):
        ax.add_patch(FancyBboxPatch(corner, wide, tall, "round,pad=0,rounding_size=7", **box))
    _write(ax, centres[:, 0], centres[:, 1], names, ink)
    ax.set(xlim=(0, canvas[0]), ylim=(0, canvas[1]))
    ax.set_axis_off()


def _frame(ax: Axes, panel: f.Panel, ink: str) -> None:
    shaded = any(isinstance(layer, f.Heat) for layer in panel.layers)
    ax.minorticks_off()
    ax.set_axisbelow(True)
    # A common factor or offset stands over the numbers, clear of the legend.
    ax.yaxis.offsetText.set_horizontalalignment("right")
    look: dict[str, Any] = {"grid_color": ink, "grid_alpha": 0.1, "labelsize": FONT_SIZE - 1}
    for axis, record in ((ax.xaxis, panel.x), (ax.yaxis, panel.y)):
        ruled = not shaded and record.categories is None
        axis.set_tick_params(tick1On=False, tick2On=False, length=0, pad=6, gridOn=ruled, **look)
    for side, spine in ax.spines.items():
        spine.set_visible(shaded or side == "bottom")
        spine.set_edgecolor((ink, 0.2 if shaded else 0.45))


def _axes(ax: Axes, panel: f.Panel, rows: list[str], ink: str, width: float) -> None:
    ax.autoscale_view()
    height = panel.height - 70
    if panel.x.categories is not None:
        names = distinct_labels(panel.x.categories, 140)
        folded = [textwrap.fill(n, 2 * len(n) // 3 + 1, break_long_words=False) for n in names]
        level = (t for t in (names, folded) if max(map(text_width, t), default=0) * len(t) < width)
        if fitting := next(level, None):
            _name_ticks(ax.xaxis, fitting, width)
        else:
            _name_ticks(
                ax.xaxis, names, 0.8 * width, rotation=40, ha="right", rotation_mode="anchor"
            )
            height -= 0.6 * max(map(text_width, names), default=0)
        ax.set_xlim(-0.5, max(len(names), 1) - 0.5)
    if panel.y.categories is not None:
        _name_ticks(ax.yaxis, rows, height + 20)
        ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    for axis, record, set_limits, length in (
        (ax.xaxis, panel.x, ax.set_xlim, width),
        (ax.yaxis, panel.y, ax.set_ylim, height),
    ):
        if record.limits is not None and record.limits[0] != record.limits[1]:
            set_limits(record.limits)
        if record.categories is None:
            _number_ticks(axis, record, 5 if axis is ax.xaxis and width < 300 else 6)
        axis.set_label_text(elided(record.label, length), color=ink, **PLAIN)


def _name_ticks(axis: Axis, names: list[str], length: float, **look: Any) -> None:
    """Name every position or, where they would overlap, every second or third."""
    step = math.ceil(len(names) * (FONT_SIZE + 1) / length) or 1
    axis.set_ticks(
        range(0, len(names), step), names[::step], parse_math=False, usetex=False, **look
    )


def _number_ticks(axis: Axis, record: f.Axis, most: int) -> None:
    low, high = axis.get_view_interval()
    if record.unit == "hidden":
        axis.set_major_locator(ticker.NullLocator())
    elif record.log:
        leads = (1, 2, 5) if high < 200 * low else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=leads, numticks=most + 1))
        axis.set_major_formatter(_log_label)
    else:
        whole = record.unit == "integer"
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole))
        if whole:
            axis.set_major_formatter("{x:,.0f}")
        elif record.unit == "percent":
            axis.set_major_formatter(lambda x, _: f"{round(100 * x, 9) + 0:,g}%".replace("-", "−"))


def _log_label(value: float, _: float) -> str:
    """matplotlib's own labels for powers of ten would load its typesetter of mathematics."""
    if 1e-4 <= value < 1e6:
        return f"{value:,g}"
    return number(value, 1 if float(f"{value:.0e}") == float(f"{value:.2e}") else 3).removeprefix(
        "1 × "
    )


def _legend(ax: Axes, keys: dict[str, Artist], ink: str, width: float, shrink: float) -> None:
    """A legend above the axes, in as many columns as fit."""
    labels = distinct_labels(keys, width - 20)
    widths = sorted((text_width(label) + 25 for label in labels), reverse=True)
    legend = ax.legend(
        keys.values(),
        ["key"] * len(keys),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(int(np.searchsorted(np.cumsum(widths), width + 20)), 1),
        frameon=False,
        fontsize=shrink * (FONT_SIZE - 1),
        borderaxespad=0.2,
        columnspacing=1,
        handlelength=1.2,
        handletextpad=0.4,
    )
    # Set afterwards, since a legend skips a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, size=FONT_SIZE - 1, color=ink, parse_math=False, usetex=False)
