"""Figures as matplotlib objects for users to restyle, and as SVG for a page."""

import io
import math
import re
import threading
import warnings
from collections.abc import Sequence
from functools import partial
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.text import Text
from matplotlib.transforms import Bbox, TransformedBbox

from kstat.errors import KstatError
from kstat.render.figures import NARROW_WIDTH, PANEL_WIDTH, Figure
from kstat.render.labels import FONT_SIZE, elided, fallback_fonts
from kstat.render.panel import PLAIN, draw_panel

# Drawn in this colour, and written out as the page's own text colour.
_INK = "#1d232b"
_PAGE_SETTINGS: Any = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"},
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
    "axes.titley": 1.0,
    "font.family": "DejaVu Sans",
    "image.composite_image": False,
    "svg.fonttype": "none",
}
# The ids of groups, which repeat from one drawing to the next; fonts; and excess precision.
_NEEDLESS = re.compile(
    r""" id="[\w.]+_\d+"(?=/?>)|(?: |; font-family: )'DejaVu Sans'|(?<=\.\d\d)\d+(?=[ ")])"""
)
# In points: with less height than this for each panel, the texts within given axes shrink.
_CELL_HEIGHT = 200
# matplotlib's settings belong to the whole process, so one thread draws at a time.
_DRAWING = threading.Lock()


class Plot(MatplotlibFigure):
    """A figure that pyplot does not track, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def plot_figure(figure: Figure, ax: Axes | None) -> MatplotlibFigure | Axes:
    """Draw on a new figure, or within the given axes, and return whichever it was."""
    if ax is not None and not isinstance(ax, Axes):
        raise KstatError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    count = len(figure.panels)
    columns = 3 if count % 3 == 0 else min(count, 2)
    rows = math.ceil(count / columns)
    width = NARROW_WIDTH if columns == 3 else PANEL_WIDTH
    with _DRAWING:
        if ax is None:
            height = max(panel.height for panel in figure.panels) + 50
            drawing = Plot((columns * (width + 40) / 72, rows * height / 72), layout="constrained")
            _fill([drawing.add_subplot(rows, columns, k + 1) for k in range(count)], figure, width)
            return drawing
        if count == 1:
            _fill([ax], figure, width)
        else:
            _fill_cells(ax, figure)
        return ax


def _fill_cells(ax: Axes, figure: Figure) -> None:
    """Share the axes among the panels, so that each has its own labels inside its own cell."""
    count, size = len(figure.panels), np.array([ax.bbox.width, ax.bbox.height])
    room = size * 72 / ax.figure.dpi

    def scale(columns: int) -> float:
        return float(min(room / (columns * NARROW_WIDTH, -(-count // columns) * _CELL_HEIGHT)))

    columns = max(range(count, 0, -1), key=scale)
    rows, shrink = -(-count // columns), min(scale(columns), 1.0)
    cells = [
        Bbox.from_bounds(
            k % columns / columns, 1 - (k // columns + 1) / rows, 1 / columns, 1 / rows
        )
        for k in range(count)
    ]
    ax.set_axis_off()
    axes = [ax.inset_axes(cell.bounds) for cell in cells]
    _fill(axes, figure, room[0] / columns / shrink, shrink)
    for own, cell in zip(axes, cells, strict=True):
        for _ in range(2):
            outer = own.get_tightbbox() or own.bbox
            margins = (outer.get_points() - own.bbox.get_points() + [[-3], [3]]) / size
            inner = TransformedBbox(Bbox(cell.get_points() - margins), ax.transAxes)
            own.set_axes_locator(partial(_placed, inner))


def _placed(box: TransformedBbox, ax: Axes, _: object) -> Bbox:
    return box.transformed(ax.figure.transSubfigure.inverted())


def _fill(axes: Sequence[Axes], figure: Figure, width: float, shrink: float = 1.0) -> None:
    ink = to_hex(matplotlib.rcParams["text.color"])
    for ax, panel in zip(axes, figure.panels, strict=True):
        draw_panel(ax, panel, ink, width, shrink)
        title = elided(panel.title or (figure.title if ax is axes[0] else ""), width - 60)
        heading = ax.set_title(title, loc="left", **PLAIN)
        texts = [text for text in ax.findobj(Text) if isinstance(text, Text)]
        families = fallback_fonts([text.get_text() for text in texts])
        for text in texts:
            text.set_fontsize(shrink * float(text.get_fontsize()))
            text.set_fontfamily([*text.get_fontfamily(), *families])
        for line in ax.lines:
            line.set(ms=shrink * line.get_markersize(), lw=shrink * line.get_linewidth())
        ax.tick_params(labelsize=shrink * (FONT_SIZE - 1), pad=6 * shrink)
        if legend := ax.get_legend():
            below = legend.get_window_extent().height * 72 / ax.figure.dpi
            font = heading.get_fontproperties().copy()
            ax.set_title(title, loc="left", pad=6 + below, fontproperties=font, parse_math=False)


def inline_svgs(figures: Sequence[Figure], scope: str = "") -> list[list[str]]:
    """Each panel of each figure as an ``svg`` element, with ids that depend on ``scope``."""
    drawn: list[list[str]] = [[] for _ in figures]
    with _DRAWING, matplotlib.rc_context(_PAGE_SETTINGS), warnings.catch_warnings():
        # The reader's browser supplies the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        # New axes and ticks for each panel would take a third of the time, so all share one set.
        drawing = FigureCanvasSVG(MatplotlibFigure(dpi=72, frameon=False)).figure
        ax = drawing.add_axes((0, 0, 1, 1), facecolor="none")
        for at, (figure, svgs) in enumerate(zip(figures, drawn, strict=True)):
            for panel in figure.panels:
                axes = " against ".join(filter(None, [panel.y.label, panel.x.label]))
                words = ". ".join(filter(None, [figure.title, panel.title, axes, figure.caption]))
                matplotlib.rcParams["svg.hashsalt"] = ascii((scope, at, len(svgs), words))
                width = NARROW_WIDTH if len(figure.panels) == 3 else PANEL_WIDTH
                drawing.set_size_inches(width / 72, panel.height / 72)
                _empty(ax)
                draw_panel(ax, panel, _INK, width)
                _make_room(ax)
                file = io.StringIO()
                drawing.savefig(file, format="svg")
                svgs.append(
                    f'<svg viewBox="0 0 {width} {panel.height:g}" stroke-linejoin="round" '
                    f'role="img" aria-label="{escape(words)}">{_contents(file.getvalue())}'
                )
    return drawn


def _empty(ax: Axes) -> None:
    """Undo `draw_panel`. Unlike ``Axes.clear``, this keeps the ticks for the next panel."""
    shown = [*ax.lines, *ax.collections, *ax.patches, *ax.images, *ax.texts, *ax.child_axes]
    for artist in filter(None, [*shown, ax.get_legend()]):
        artist.remove()
    ax.relim()
    ax.set(xscale="linear", yscale="linear", xlim=(0, 1), ylim=(0, 1), autoscale_on=True)
    ax.set_position((0.15, 0.15, 0.8, 0.75))
    ax.set_axis_on()
    for tick in ax.xaxis.majorTicks:
        tick.label1.set(rotation=0, ha="center")


def _make_room(ax: Axes) -> None:
    """Size the axes so that all around them fits, with their labels at the figure's edges.

    This measures once. Constrained layout measures and draws twice, which doubles the time.
    """
    x, y, whole = ax.xaxis, ax.yaxis, ax.figure.bbox
    for axis in (x, y):
        axis.set_label_coords(0.5, 0.5, ax.transAxes)
    around = [*filter(None, [ax.get_legend()]), *ax.child_axes]
    outer = ax.get_tightbbox(bbox_extra_artists=around, for_layout_only=True) or ax.bbox
    labelled = np.array([bool(y.label.get_text()), bool(x.label.get_text())]) & ax.axison
    before, after = np.abs(outer.get_points() - ax.bbox.get_points()) + 3
    before += 19 * labelled
    ax.set_position((*(before / whole.size), *(1 - (before + after) / whole.size)))
    x.set_label_coords(0.5, (17 - before[1]) / ax.bbox.height)
    y.set_label_coords((16 - before[0]) / ax.bbox.width, 0.5)


def _contents(svg: str) -> str:
    """What follows the file's header and page-wide style, in the page's font and colour."""
    pieces = re.split(r"(?<=>)([^<]*)(?=</text>)", svg.partition("</defs>")[2])
    # The odd pieces are texts, which stay as they are.
    for at in range(0, len(pieces), 2):
        markup = _NEEDLESS.sub("", " ".join(pieces[at].split()).replace("> <", "><"))
        # matplotlib 3.9 gives size and family in one property, which is void without the family.
        pieces[at] = markup.replace(_INK, "currentColor").replace("font: ", "font-size: ")
    return "".join(pieces)
