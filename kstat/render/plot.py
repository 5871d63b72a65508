"""Figures as matplotlib objects, for users who want to restyle or save them."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.lines import Line2D

from kstat.errors import KstatError
from kstat.render.figures import Figure, Heat, Panel
from kstat.render.layers import PLAIN, heat_colors
from kstat.render.legend import Key, keys
from kstat.render.panel import draw_panel, panel_height
from kstat.render.style import FONT_SIZE, NARROW_WIDTH, PANEL_WIDTH, elided

_MARKS: dict[str, dict[str, Any]] = {
    "dot": {"marker": "o", "ls": "", "mew": 0},
    "ring": {"marker": "o", "ls": "", "mfc": "none"},
    "box": {"marker": "s", "ls": "", "ms": 9, "mew": 0},
    "line": {"ls": "-"},
    "dashed": {"ls": "--"},
}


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
    if ax is None:
        height = max(map(panel_height, figure.panels)) + 70
        size = (columns * (width + 40) / 72, rows * height / 72)
        drawing = Plot(size, layout="constrained")
        _fill([drawing.add_subplot(rows, columns, at + 1) for at in range(count)], figure, width)
        return drawing
    if count == 1:
        _fill([ax], figure, width)
        return ax
    ax.set_axis_off()
    wide, tall = 1 / columns, 1 / rows
    corners = [
        ((at % columns + 0.16) * wide, 1 - (at // columns + 0.84) * tall) for at in range(count)
    ]
    _fill([ax.inset_axes((*corner, 0.8 * wide, 0.74 * tall)) for corner in corners], figure, width)
    return ax


def _fill(axes: Sequence[Axes], figure: Figure, width: float) -> None:
    ink = to_hex(matplotlib.rcParams["text.color"])
    for ax, panel in zip(axes, figure.panels, strict=True):
        draw_panel(ax, panel, ink, width)
        title = elided(panel.title or (figure.title if ax is axes[0] else ""), width - 60)
        ax.set_title(title, loc="left", size=FONT_SIZE + 1, **PLAIN)
        _legend(ax, panel, keys(panel, ink))


def _legend(ax: Axes, panel: Panel, entries: list[Key]) -> None:
    if entries:
        marks = [Line2D([], [], color=k.color, alpha=k.opacity, **_MARKS[k.mark]) for k in entries]
        legend = ax.legend(marks, ["key"] * len(marks), fontsize=FONT_SIZE - 2, edgecolor="none")
        # Set afterwards, since a legend skips a label that starts with an underscore.
        for text, key in zip(legend.get_texts(), entries, strict=True):
            text.set(text=elided(key.label, 220), **PLAIN)
    for layer in panel.layers:
        if isinstance(layer, Heat) and layer.label:
            bar = ax.figure.colorbar(heat_colors(layer), cax=ax.inset_axes((1.03, 0, 0.035, 1)))
            bar.set_label(elided(layer.label, 260), **PLAIN)
