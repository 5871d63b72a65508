"""Text that only looks like labels is refused before it becomes categories."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.formula.messages import first_few
from kstat.formula.spellings import DATE, NUMBER, dates_among_many, numbers_among_many
from kstat.formula.strays import is_subtotal
from kstat.formula.terms import quote

# Up to this many repeated numbers, such as doses or years, pass for honest labels.
FEW_LEVELS = 20
MISSING_SPELLINGS = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!"}
    | {"#name?", "#spill!", "#calc!"}
    | {"?", ".", "..", "...", "-", "--", "---", "–", "—"}
)

_REGIONS = frozenset({"EU", "EUR", "EMEA", "APAC", "LATAM", "AS", "AF", "SA", "OC", "US", "ZA"})

# A decimal comma or a limit of detection gives a measurement away, however few its values.
_MEASURED = re.compile(r"[-+−]?[\d.]+,\d+|[<≤]\s?0?\.\d+")


def check_labels(
    name: str, codes: Integers, levels: tuple[str, ...], *, as_groups: bool = False
) -> None:
    """Refuse text that is numbers, dates, missing values or one label in two spellings."""
    keep = f"To keep the labels as they are, write C({quote(name)})."
    # Rows, not levels, are sampled: a few stray words must not outvote a column of numbers.
    sample = [levels[code] for code in codes[:: max(1, len(codes) // 100)].tolist()]
    few = len(levels) <= min(FEW_LEVELS, len(codes) / 2)
    seen = [label for label in dict.fromkeys(sample) if len(label) < 50]
    dates = {label for label in seen if DATE.fullmatch(label)}
    numbers = {label for label in seen if NUMBER.fullmatch(label)}
    if len(levels) > FEW_LEVELS:
        dates.update(dates_among_many(seen, levels))
        numbers.update(numbers_among_many(seen, whole=not (as_groups or _equally_frequent(codes))))
    if not few and _mostly(dates, sample, few):
        raise KstatError(
            f"{name!r} holds dates or times as text, such as {first_few(sorted(dates)[:3])}. "
            f"Convert it, as with pandas.to_datetime(), or save it as 2024-01-31 14:30. {keep}"
        )
    if _mostly(numbers, sample, few) and not _are_codes(codes, levels, few, as_groups):
        raise KstatError(f"{name!r} holds numbers as text, {_why_text(name, levels)} {keep}")
    if subtotals := _subtotals(codes, levels):
        raise KstatError(
            f"{name!r} has the label {first_few(subtotals)}, which seems to mark a row of "
            f"subtotals. Leave such rows out. {keep}"
        )
    if marks := missing_marks(levels):
        raise KstatError(
            f"{name!r} has the label {first_few(marks)}, which usually marks a missing value. "
            f"If it does, make it missing, as with na_values= when reading the file. {keep}"
        )
    if twins := _twins(levels):
        raise KstatError(
            f"{name!r} has labels that differ only in case or typing: {first_few(twins)}. "
            f"If they are one group, spell them alike. {keep}"
        )


def look_measured(levels: tuple[str, ...]) -> bool:
    """Whether a few labels are mostly numbers or dates. Two are the same either way."""
    if not 2 < len(levels) <= FEW_LEVELS:
        return False
    measured = [NUMBER.fullmatch(label[:50]) or DATE.fullmatch(label[:50]) for label in levels]
    return 2 * sum(map(bool, measured)) > len(levels)


def missing_marks(levels: Sequence[str]) -> list[str]:
    """The labels that stand for a missing value, as far as the others tell."""
    marks = [label for label in levels if len(label) < 8 and label.lower() in MISSING_SPELLINGS]
    if not marks:
        return marks
    others = [label for label in levels if label not in marks]
    # Minus beside plus is a result, NA beside EU a region, and Na beside Cl an element.
    honest = {"Na", "Nan", "Nat"}
    if any("+" in label for label in others):
        honest |= {"-", "--", "---", "–"}
    if _REGIONS.intersection(others):
        honest.add("NA")
    return [mark for mark in marks if mark not in honest]


def _why_text(name: str, levels: tuple[str, ...]) -> str:
    """The values that kept a column from being numbers, and the remedy for them."""
    odd = [label for label in levels[:10_000] if not _is_plain_number(label)]
    if not odd:
        return (
            f"such as {first_few(levels[:4])}. Write as.numeric({quote(name)}), or read the file "
            "without what made them text, such as a row of units or cells that hold a space."
        )
    odd.sort(key=lambda label: bool(NUMBER.fullmatch(label[:50])))
    return (
        f"such as {first_few(odd[:4])}. Convert it to numbers, without units or symbols; "
        "pandas.read_csv() has decimal=, thousands= and, for missing values, na_values=."
    )


def _subtotals(codes: Integers, levels: tuple[str, ...]) -> list[str]:
    known = set(levels)
    found = [code for code, label in enumerate(levels) if is_subtotal(label, known)]
    return [levels[code] for code in found[:100] if np.count_nonzero(codes == code) == 1]


def _equally_frequent(codes: Integers) -> bool:
    counts = np.bincount(codes)
    return bool(1 < counts.min() == counts.max())


def _mostly(matches: set[str], sample: list[str], few: bool) -> bool:
    """Whether the matching labels fill half of the rows, or are too many to be chance."""
    filled = sum(label in matches for label in sample)
    return 2 * filled >= len(sample) or (not few and 2 * len(matches) > len(set(sample)))


def _are_codes(codes: Integers, levels: tuple[str, ...], few: bool, as_groups: bool) -> bool:
    """Whether labels that look like numbers name things rather than measure them."""
    counts = np.bincount(codes)
    if few:
        units_row = counts[codes[0]] == 1 and not NUMBER.fullmatch(levels[codes[0]][:50])
        return as_groups or not (units_row or any(map(_MEASURED.fullmatch, levels)))
    if not all(map(str.isdigit, levels)):
        return as_groups and len(levels) <= FEW_LEVELS
    zero_padded = any(len(label) > 1 and label[0] == "0" for label in levels)
    return as_groups or zero_padded or _equally_frequent(codes)


def _is_plain_number(label: str) -> bool:
    return label.removeprefix("-").replace(".", "", 1).isdigit()


def _twins(levels: tuple[str, ...]) -> list[str]:
    first: dict[str, str] = {}
    for label in levels:
        twin = first.setdefault(
            " ".join(normalize("NFKC", label).casefold().split()).removesuffix("."), label
        )
        if twin != label:
            return [twin, label]
    return []
