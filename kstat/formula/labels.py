"""Text is labels, unless one of five rules says that it only looks so.

1. Over 20 different numbers, bare or with one unit, are measurements, unless they are codes.
2. Over 20 different labels that pandas reads as dates are dates.
3. A label such as "n/a" marks a missing value.
4. Two labels that differ only in case are one, mistyped.
5. "North Total" beside "North" is a subtotal.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.formula.messages import first_few
from kstat.formula.terms import quote

# Up to this many repeated numbers, such as doses or years, pass for honest labels.
FEW_LEVELS = 20
# Among more labels than this, such as names or titles, two will look alike by chance.
MANY_LEVELS = 100
MISSING_SPELLINGS = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!"}
    | {"#name?", "#spill!", "#calc!"}
    | {"?", ".", "..", "...", "-", "--", "---", "–", "—"}
)
# One number, with symbols before it or a unit after it. A single letter makes a code: 12B.
_NUMBER = re.compile(
    r"(?![(\[].*,)[^\w#]*(?:\d+(?:[.,'’ ]\d{3})*(?P<decimals>[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"
    r"(?P<unit>(?:[^!-~]|[^\w/:.-]|[a-z]{2}|(?(decimals)\D|(?!)))\D{0,11}(?:(?<=m)[23])?)?"
)
# A year, a clock time, or three fields. Without one, pandas would read 3-14 as a date.
_DATED = re.compile(r"(?<!\d)(?:1[89]|20)\d\d(?!\d)|\d:\d\d|^\d\d?\W\w+\W\d\d$")
# Pandas cannot read every stamp, but a year with its month and day, or with a clock, is one.
_STAMP = re.compile(r"^\d{4}[\W_]?(?:0[1-9]|1[0-2])[\W_]?[0-3]\d(?![\d_-])|\d{4}\W\d\d:\d\d")


def check_labels(
    name: str, codes: Integers, levels: tuple[str, ...], *, as_groups: bool = False
) -> None:
    """Refuse text that is numbers, dates, missing values or one label in two spellings."""
    counts = np.bincount(codes)
    # Rows, not levels, are sampled: a few stray words must not outvote a column of numbers.
    sample = [levels[code][:50] for code in codes[:: max(1, len(codes) // 100)].tolist()]
    few = are_few(levels, len(codes))
    units = Counter(match["unit"] for match in map(_NUMBER.fullmatch, sample) if match)
    is_numbers = 2 * max(units.values(), default=0) >= len(sample)
    if is_numbers and _are_measured(levels, counts, codes[0], few, as_groups):
        fault = f"holds numbers as text, {_why_text(name, levels)}"
    elif not (few or as_groups or is_numbers) and _are_dates(sample):
        fault = (
            f"holds dates or times as text, such as {first_few(levels[:3])}. Convert it, as with "
            "pandas.to_datetime(), or save it as 2024-01-31 14:30."
        )
    elif marks := missing_marks(levels):
        fault = (
            f"has the label {first_few(marks)}, which usually marks a missing value. "
            "If it does, make it missing, as with na_values= when reading the file."
        )
    elif twins := _twins(levels):
        fault = (
            f"has labels that differ only in case or typing: {first_few(twins)}. "
            "If they are one group, spell them alike."
        )
    elif subtotals := _subtotals(levels, counts):
        fault = f"has the label {first_few(subtotals)}, as rows of subtotals do. Leave them out."
    else:
        return
    raise KstatError(f"{name!r} {fault} To keep the labels as they are, write C({quote(name)}).")


def are_few(levels: Sequence[str], n_rows: int) -> bool:
    return len(levels) <= min(FEW_LEVELS, n_rows / 2)


def look_measured(levels: tuple[str, ...]) -> bool:
    """Whether most labels are numbers or, among many, start with one. Two have no order to lose."""
    looks = _NUMBER.fullmatch if len(levels) <= FEW_LEVELS else re.compile(r"\W*\d").match
    found = [bool(looks(label[:50])) for label in levels[:: max(1, len(levels) // 100)]]
    return len(levels) > 2 and 2 * sum(found) > len(found)


def missing_marks(levels: Sequence[str]) -> list[str]:
    """The labels that stand for a missing value, as far as the others tell."""
    marks = [label for label in levels if len(label) < 8 and label.lower() in MISSING_SPELLINGS]
    others = [label for label in levels if label not in marks] if marks else []
    # Na is a word, and minus beside plus a result.
    honest = {"Na", "Nan", "Nat"}
    if any("+" in label for label in others):
        honest |= {"-", "--", "---", "–"}
    # NA is a code beside EU or BR, but not beside NO alone or the genotypes CC, CT and TT.
    unlike = [label[0] != label[1] for label in others if len(label) == 2 and label != "NO"]
    if all(label.isupper() for label in others) and 2 * sum(unlike) > len(unlike):
        honest.add("NA")
    return [mark for mark in marks if mark not in honest]


def _are_measured(
    levels: tuple[str, ...], counts: Integers, first: int, few: bool, as_groups: bool
) -> bool:
    """Whether labels that look like numbers measure things rather than name them."""
    if as_groups and len(levels) <= FEW_LEVELS:
        return False
    if few:
        # A row of units, a decimal comma or a limit of detection gives a few away.
        has_units = counts[first] == 1 and not any(map(str.isdigit, levels[first]))
        return has_units or any(re.fullmatch(r"-?\d+,\d\d?|<\s?0?\.\d+", each) for each in levels)
    if sum(bool(re.match(r"0\d", label)) for label in levels) > 1:
        return False
    others = [label[:50] for label in levels if not label.isdigit()]
    if not others:
        return not (as_groups or 1 < counts.min() == counts.max())
    # Whole numbers beside 136A or 98101-2560 are codes; beside 1.5 or a word they are not.
    digits = [label for label in others if any(map(str.isdigit, label))]
    return 2 * sum(bool(_NUMBER.fullmatch(label)) for label in digits) >= len(digits)


def _are_dates(sample: list[str]) -> bool:
    if 10 * sum(bool(_STAMP.search(label)) for label in sample) > 9 * len(sample):
        return True
    dated = [label for label in sample if _DATED.search(label)]
    if 2 * len(dated) < len(sample):
        return False
    with warnings.catch_warnings(action="ignore"):
        read = pd.to_datetime(dated, format="mixed", errors="coerce", utc=True)
    return bool(np.mean(read.notna()) > 0.9)


def _why_text(name: str, levels: tuple[str, ...]) -> str:
    """The values that kept a column from being numbers, and the remedy for them."""
    odd = [label for label in levels[:10_000] if not re.fullmatch(r"-?\d*\.?\d+", label[:50])]
    if not odd:
        return (
            f"such as {first_few(levels[:4])}. Write as.numeric({quote(name)}), or read the file "
            "without what made them text, such as a row of units or cells that hold a space."
        )
    odd.sort(key=lambda label: bool(_NUMBER.fullmatch(label[:50])))
    return (
        f"such as {first_few(odd[:4])}. Convert it to numbers, without units or symbols; "
        "pandas.read_csv() has decimal=, thousands= and, for missing values, na_values=."
    )


def _twins(levels: tuple[str, ...]) -> list[str]:
    """None if all labels are the same one or two letters, as are the genotypes AA, Aa and aa."""
    alike: dict[str, list[str]] = {}
    for label in levels if len(levels) <= MANY_LEVELS else ():
        key = " ".join(normalize("NFKC", label).casefold().split()).removesuffix(".")
        alike.setdefault(key, []).append(label)
    if len(alike) == 1 and len(levels[0]) <= 2:
        return []
    return next((twins for twins in alike.values() if len(twins) > 1), [])


def _subtotals(levels: tuple[str, ...], counts: Integers) -> list[str]:
    once = (levels[code].rpartition(" ") for code in np.flatnonzero(counts == 1))
    known = set(levels)
    return ["".join(w) for w in once if w[0] in known and w[2].lower() in ("total", "subtotal")]
