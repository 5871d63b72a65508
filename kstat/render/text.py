"""Plain text in R's layout, which any console can print, at a length that can be read."""

import re
import sys
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

from kstat.render.numbers import count, r_vector

_WRAP = 71
_CONSOLE = 80
# The most that a display shows: characters of a name, of a line and of a note; notes; and values.
LONGEST_NAME, LONGEST_LINE, LONGEST_NOTE, MOST_NOTES, MOST_VALUES = 70, 200, 600, 15, 24
_PLAIN = {
    **dict.fromkeys("−–—", "-"),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
    **{"×": "x", "·": "*", "±": "+/-", "∞": "Inf", "√": "sqrt", "½": "1/2", "…": "..."},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "←": "<-", "↔": "<->", "‖": "||"},
}
_RAISED = "[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+"
# A power of ten, any other power, a Greek letter that stands alone, or another character.
_SYMBOL = re.compile(rf"( × 10{_RAISED})|({_RAISED})|((?<![^\W\d²])[α-ω](?![^\W\d²]))|[^\0-\x7f]")
_LONG_SUM = re.compile(r"(?<!\S)((?:\S+ \+ ){3})(?:\S+ \+ ){5,}")


def printable(text: str) -> str:
    """The text, with what standard output cannot encode spelt out: 1.2e-7, or else \\xe9."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"

    def spelt(match: re.Match[str]) -> str:
        symbol, (tens, power, greek) = match[0], match.groups()
        escaped = symbol.encode(encoding, "backslashreplace").decode(encoding)
        if escaped == symbol:
            return symbol
        if tens or power:
            digits = unicodedata.normalize("NFKC", symbol.removeprefix(" × 10")).replace("−", "-")
            return ("e" if tens else "^") + digits
        return (
            unicodedata.name(symbol).split()[-1].lower() if greek else _PLAIN.get(symbol, escaped)
        )

    return _SYMBOL.sub(spelt, text)


def abridged(text: str, most: int = LONGEST_LINE) -> str:
    """A text longer than ``most`` without the middle of its long sums of terms, or else its own."""
    if len(text) > most:
        text = _LONG_SUM.sub(r"\1... + ", text)
    if len(text) <= most:
        return text
    head, tail = text[: most // 2], text[-(most // 2 - 5) :]
    return f"{head.rpartition(' ')[0] or head} ... {tail.partition(' ')[2] or tail}"


def wrap(text: str, indent: str = "") -> list[str]:
    """Break at spaces only, as R's ``strwrap`` does."""
    return textwrap.wrap(
        printable(text),
        _WRAP,
        break_long_words=False,
        break_on_hyphens=False,
        subsequent_indent=indent,
    )


def paragraph(label: str, text: str) -> list[str]:
    """A text that hangs from its label."""
    return wrap(f"{label}: {text}", " " * (len(label) + 2))


def term_lines(terms: Sequence[str], last: str) -> list[str]:
    """The statistic's line. Unlike R's, it never breaks between a name and its value."""
    shown = [abridged(term) for term in terms[:MOST_VALUES]]
    rest = [f"{len(terms) - MOST_VALUES:,} more"] if len(terms) > MOST_VALUES else []
    joined = ", ".join(term.replace(" ", "\0") for term in [*shown, *rest, last])
    return [line.replace("\0", " ") for line in wrap(joined)]


def omission_notes(n_dropped: int, noun: str = "row") -> tuple[str, ...]:
    """The note on incomplete rows or cases, if there were any."""
    return (f"Left out for missing values: {count(n_dropped, noun)}.",) if n_dropped else ()


def title_lines(title: str) -> list[str]:
    """A title between blank lines, each of its own lines behind a tab."""
    return ["", *("\t" + line for line in wrap(title)), ""]


def few_notes(notes: Sequence[str]) -> list[str]:
    """The notes as a display shows them: the first few, none of them long."""
    shown = [abridged(note, LONGEST_NOTE) for note in notes[:MOST_NOTES]]
    rest = len(notes) - MOST_NOTES
    return [*shown, f"The result's notes hold {rest:,} more."] if rest > 0 else shown


def note_lines(notes: Sequence[str]) -> list[str]:
    """Each note as a hanging paragraph."""
    return [line for note in few_notes(notes) for line in paragraph("note", note)]


def estimate_lines(values: Mapping[str, float], texts: list[str] | None = None) -> list[str]:
    """As R prints a named vector: each name stands flush right over its value, or its text."""
    names = [printable(abridged(name, LONGEST_NAME)) for name in list(values)[:MOST_VALUES]]
    texts = texts or r_vector(list(values.values())[:MOST_VALUES], 7)
    width = max(map(len, names + texts))
    per_line = max(_CONSOLE // (width + 1), 1)
    lines = [
        "".join(cell.rjust(width) + " " for cell in row[start : start + per_line])
        for start in range(0, len(names), per_line)
        for row in (names, texts)
    ]
    rest = f"The first {MOST_VALUES} of {len(values):,}; estimate has them all."
    return [*lines, rest] if len(values) > MOST_VALUES else lines
