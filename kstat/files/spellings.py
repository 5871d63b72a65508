"""How a file spells a missing value, a date and a row of totals."""

import re
from collections.abc import Container, Sequence

MISSING = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!"}
    | {"#name?", "#spill!", "#calc!"}
    | {"?", ".", "..", "...", "-", "--", "---", "–", "—"}
)
SUMMARY = re.compile(
    r"(((grand|sub)[- ]?)?totals?|sum|summe|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE
)
_REGIONS = frozenset({"EU", "EUR", "EMEA", "APAC", "LATAM", "AS", "AF", "SA", "OC", "US", "ZA"})

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|[a-z]{3,4}|[-+]\d\d:?\d\d)?"
_DAY = "|".join(
    (
        r"\d{4}[-/.]\s?\d\d?[-/.]\s?\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?(?:\d\d){1,2}",
        r"(?:19|20)\d\d(?:[-/]\d\d?|[- ]?[qw]\d\d?)|\d\d?/(?:19|20)\d\d",
        rf"\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*\d{{2,4}})?",
        r"\d\d?\.? [^\W\d]{3,10}\.? \d{4}",
        rf"{_MONTH}[-/ ]\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?",
        r"-?\d+ days?",
    )
)
DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[t, ]+{_CLOCK})?|{_CLOCK}", re.IGNORECASE)


def missing_marks(levels: Sequence[str]) -> list[str]:
    """The labels that stand for a missing value, as far as the others tell."""
    marks = [label for label in levels if len(label) < 8 and label.lower() in MISSING]
    if not marks:
        return marks
    others = [label for label in levels if label not in marks]
    # Minus beside plus is a result, Na beside Cl an element, and NA beside EU a region.
    honest = {"Na", "Nan", "Nat"}
    if any("+" in label for label in others):
        honest |= {"-", "--", "---", "–"}
    if _REGIONS.intersection(others):
        honest.add("NA")
    return [mark for mark in marks if mark not in honest]


def is_subtotal(label: str, labels: Container[str]) -> bool:
    """Whether a label is another with "Total" after it, as spreadsheets write subtotals."""
    group, _, word = label.rpartition(" ")
    return word.lower() in ("total", "subtotal") and group in labels
