"""Fill the jinja2 templates."""

import math
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from kstat.errors import KstatError
from kstat.render.figures import Figure
from kstat.render.numbers import number

Folder = str | os.PathLike[str] | None
# An installation has the templates inside the package, and a clone has them beside it.
_OUR_TEMPLATES = [parent / "templates" for parent in Path(__file__).parents[1:3]]
_MOST_SLACK = 180
# What a page calls those columns of tidy() whose names are code.
_HEADINGS = {
    **{"p_value": "p-value", "p_adjusted": "adjusted p", "effect_name": "effect is"},
    **{"conf_low": "CI from", "conf_high": "CI to", "sum_sq": "sum of squares", "r2": "R²"},
    **{"p_distance": "p from distances", "p_kernel": "p from the kernel"},
    **{"spread_correlation": "correlation of sizes", "direction_from": "direction from"},
    **{"group1": "first group", "group2": "second group"},
}
_FIGURE = re.compile(
    r"(\b(?:[\w-]{1,10} [=<≤]|[\d.]{1,8}% CI) −?\d[\d.,]{0,14}(?: × 10[⁻⁰¹²³⁴-⁹]+)?)"
)


@dataclass(frozen=True)
class Plate:
    """A figure with each panel's title and SVG; a ``half`` plate shares its row with another."""

    title: str
    caption: str
    pictures: list[tuple[str, Markup]]
    half: bool
    part: str


def plates(figures: Sequence[Figure], scope: str) -> list[Plate]:
    """Draw the figures, setting neighbours of one panel and like height side by side.

    ``scope`` keeps their ids apart from those of the page's other sections.
    """
    from kstat.render.plot import inline_svgs

    heights = [f.panels[0].height if len(f.panels) == 1 else math.nan for f in figures]
    half = [False] * len(figures)
    for at in range(1, len(figures)):
        is_same_part = figures[at].part == figures[at - 1].part
        if is_same_part and not half[at - 1] and abs(heights[at] - heights[at - 1]) <= _MOST_SLACK:
            half[at - 1] = half[at] = True
    drawn = []
    for figure, svgs, shares in zip(figures, inline_svgs(figures, scope), half, strict=True):
        pictures = [(p.title, Markup(svg)) for p, svg in zip(figure.panels, svgs, strict=True)]
        drawn.append(Plate(figure.title, figure.caption, pictures, shares, figure.part))
    return drawn


def fill(template: str, context: dict[str, Any], folder: Folder = None) -> str:
    """Render one of our templates, or the user's template of the same name."""
    if folder is None:
        return _own_environment().get_template(template).render(context)
    if not any((Path(folder) / name).is_file() for name in ("report.html", "report.css")):
        raise KstatError(
            f"templates={str(folder)!r} is not a folder that holds report.html or report.css. "
            'Put a report.html there that starts with {% extends "kstat/report.html" %}.'
        )
    try:
        return _environment(jinja2.FileSystemLoader(folder)).get_template(template).render(context)
    except (jinja2.TemplateError, UnicodeError) as error:
        line = f" on line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise KstatError(f"A template in {folder} fails{line}: {error}") from error
    except RecursionError:
        raise KstatError(
            f'A template in {folder} extends itself. Ours is named "kstat/report.html".'
        ) from None


def _unbroken(text: str) -> Markup:
    """Keep each "p = 0.01" on one line, with spaces that stay plain when they are pasted."""
    pieces = _FIGURE.split(text)
    whole = Markup('<span class="kstat-whole">{}</span>')
    return Markup().join(whole.format(p) if at % 2 else p for at, p in enumerate(pieces))


def _environment(*first: jinja2.BaseLoader) -> jinja2.Environment:
    ours = jinja2.FileSystemLoader(_OUR_TEMPLATES)
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*first, ours, jinja2.PrefixLoader({"kstat": ours})]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # Folding constants costs a short template more than it saves.
        optimized=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "unbroken": _unbroken,
        "heading": lambda name: _HEADINGS.get(name, name),
        "digest": lambda text: f"{zlib.crc32(text.encode(errors='replace')):08x}",
    }
    return environment


_own_environment = cache(_environment)
