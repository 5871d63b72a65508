"""How numbers and dates look when they are held as text."""

import re
from collections import Counter

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|(?:USD|EUR|GBP|CHF) )"
_DIGITS = r"(?:\d+(?:[.,'’\s]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"\s?(?:[%‰*€$£)-]|°[CF]?|[a-zµμ][a-zA-Z/²³]{0,7}|[KMB])|\s[A-Z][a-zA-Z/]{0,4}"
NUMBER = re.compile(rf"['(]?(?:[<>≤≥~≈]=?\s?)?[-+−–]?{_CURRENCY}?\s?[-+−]?{_DIGITS}(?:{_UNIT})?")
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|[a-z]{3,4}|[-+]\d\d:?\d\d)?"
_DAY = "|".join(
    (
        r"\d{4}[-/.]\s?\d\d?[-/.]\s?\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?(?:\d\d){1,2}",
        r"(?:19|20)\d\d(?:[-/]\d\d?|[- ]?[qw]\d\d?)|\d\d?/(?:19|20)\d\d|\d{4}年\d\d?月(?:\d\d?日)?",
        rf"\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*\d{{2,4}})?",
        r"\d\d?\.? (?:de )?[^\W\d]{3,10}\.? (?:de )?\d{4}",
        rf"{_MONTH}[-/ ]\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?",
        r"-?\d+ days?",
    )
)
DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[t, ]+{_CLOCK})?|{_CLOCK}", re.IGNORECASE)

# No list of spellings is complete, so among many labels a part of a date gives it away.
_YEAR = r"(?:1[89]|20)\d\d"
_ANY_MONTH = (
    rf"(?:{_MONTH}|(?:ene|gen|f[eé]vr?|mrt|a[bv]r|ma[gj]|mei|giu|juin|juil|lug|ago|ao[uû]t?"
    r"|set|o[tu]t|d[ié]c)\.?)"
)
_PART_OF_DATE = re.compile(
    "|".join(
        (
            r"^'?\d+(?::[0-5]\d[.,]\d+|h ?\d\d?(?: ?m[\w .]*)?)$|^p(?:\d+d)?t\d+[hms]",
            rf"\d[,.]? (?:\w+ )?\d\d?[:h][0-5]\d|{_YEAR}[:t]\d\d:\d\d",
            rf"^\W*{_YEAR}(?:[\W_][01]\d[\W_][0-3]\d(?![^\Wt]|-)|[01]\d[0-3]\dt\d+z?$)",
            rf"^{_YEAR}(?:년 ?\d\d?월|\. \d\d?\. |m[01]\d$)|^q[1-4][-/ ]{_YEAR}$",
            rf"^\W*[0-3]?\d[-/ ]?{_ANY_MONTH}[-/ ]?(?:\d\d){{1,2}}(?![\w-])",
        )
    ),
    re.IGNORECASE,
)
_TWO_FIELDS = re.compile(rf"(?:\d\d|{_YEAR})-\d\d\d?")
# Codes have a word before the number, or join letters or more digits to it: S12, 12B, 12-3, 12/A.
_BEFORE = rf"(?:[\w.]+\(|(?:R[ps]|kr)[. ]|{_CURRENCY})?[^\w#]*"
_DECIMAL = re.compile(rf"{_BEFORE}\d*[.,]\d+(?![\d_]).*")
_WHOLE = re.compile(rf"{_BEFORE}\d+(?:(?:[^\w:./-]|/\d|[^\x00-\x7f]).*)?")
_RANGE = re.compile(r"\d%? ?(?:[-–—~]|to|, ) ?[-<]?\W?\d|^[(\[].*,.*[)\]]$")


def dates_among_many(labels: list[str], levels: tuple[str, ...]) -> list[str]:
    """Those of these labels that are dates or times in some rarer spelling."""
    return labels if _fill_a_year(levels) else list(filter(_PART_OF_DATE.search, labels))


def numbers_among_many(labels: list[str], *, whole: bool) -> list[str]:
    """The most labels that are numbers with the same text around them, such as a unit."""
    wrappings = {
        label: re.sub(rf"[-+−]?{_DIGITS}", "0", label)
        for label in labels
        if (_DECIMAL.fullmatch(label) or (whole and _WHOLE.fullmatch(label)))
        and not _RANGE.search(label)
    }
    usual = dict(Counter(wrappings.values()).most_common(1))
    return [label for label, wrapping in wrappings.items() if wrapping in usual]


def _fill_a_year(levels: tuple[str, ...]) -> bool:
    """Whether labels such as 06-17 or 2021-168 run through the calendar, as codes would not."""
    if not all(map(_TWO_FIELDS.fullmatch, levels)) or {"02-30", "30-02"}.intersection(levels):
        return False
    low, high = sorted(max(int(label.split("-")[side]) for label in levels) for side in (0, 1))
    return (low, high) == (12, 31) or (360 <= low <= 366 and high >= 1800)
