"""Text that any console can print, at a length that can be read."""

import re
import sys
import unicodedata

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


def abridged(text: str, most: int) -> str:
    """A text longer than ``most`` without the middle of its long sums of terms, or else its own."""
    if len(text) > most:
        text = _LONG_SUM.sub(r"\1... + ", text)
    if len(text) <= most:
        return text
    head, tail = text[: most // 2], text[-(most // 2 - 5) :]
    return f"{head.rpartition(' ')[0] or head} ... {tail.partition(' ')[2] or tail}"
