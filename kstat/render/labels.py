"""Labels that fit their room, stay distinct, and have glyphs."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path

FONT_SIZE = 12
_FONT = font_manager.FontProperties(
    f"DejaVu Sans:style=normal:weight=normal:stretch=normal:size={FONT_SIZE}"
)


@cache
def _advance(character: str) -> float:
    """A character's width. One that the font lacks is guessed: a square for Chinese and its kin."""
    if ord(character) not in _glyphs(font_manager.findfont(_FONT)):
        return FONT_SIZE * (1.0 if unicodedata.east_asian_width(character) in "WF" else 0.7)
    twice, once = (
        text_to_path.get_text_width_height_descent(f"|{character * k}|", _FONT, False)[0]
        for k in (2, 1)
    )
    return twice - once


@cache
def _glyphs(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


def text_width(text: str) -> float:
    """The width of the longest line in matplotlib's default font, which is wider than most."""
    return max(sum(map(_advance, line)) for line in text.split("\n"))


def elided(text: str, room: float) -> str:
    """Fit a label on one line by cutting its middle: long names tend to differ at their ends."""
    text = "".join(c if c.isprintable() else " " for c in text)
    short, keep = text, len(text)
    while keep > 2 and (width := text_width(short)) > room:
        keep = int(keep * room / width)
        short = text[: keep - keep // 3] + "…" + text[len(text) - keep // 3 :]
    return short


def distinct_labels(names: Iterable[object], room: float) -> list[str]:
    """Each name `elided`. Those that would then read alike keep the place where they differ."""
    texts = [str(name) for name in names]
    short = {text: elided(text, room) for text in texts}
    alike = defaultdict(list)
    for text, label in short.items():
        alike[label].append(text)
    for group in alike.values():
        start = _shared_start(group)
        end = _shared_start([text[start:][::-1] for text in group])
        for text in group if len(group) > 1 else ():
            own = text[max(start - 2, 0) : len(text) - max(end - 2, 0)]
            middle = elided(own, room / 2) + "…" * (end > 2)
            head = text[: max(start - 2, 0)]
            while head and text_width(f"{head}…{middle}") > room:
                head = head[: min(len(head) - 1, int(room))]
            short[text] = f"{head}…{middle}" if start > 2 else middle
    if len(set(short.values())) < len(short):
        short = {text: f"{elided(text, room - 30)} ({at})" for at, text in enumerate(short, 1)}
    return [short[text] for text in texts]


def _shared_start(texts: Sequence[str]) -> int:
    differing = (at for at, own in enumerate(zip(*texts, strict=False)) if len(set(own)) > 1)
    return next(differing, min(map(len, texts)))


def fallback_fonts(texts: Sequence[str]) -> list[str]:
    """Installed families that supply the characters which matplotlib's default font lacks."""
    missing = {ord(c) for text in texts for c in text if c.isprintable()}
    missing -= _glyphs(font_manager.findfont(_FONT))
    families = []
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        if not missing:
            break
        is_plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if is_plain and (found := missing & _glyphs(font.fname)):
            families.append(font.name)
            missing -= found
    return families
