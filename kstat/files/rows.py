"""What text files and worksheets have in common: numbered rows of cells."""

from collections.abc import Iterable

from kstat.formula.terms import tidy_text

Row = tuple[int, list[str]]
HEAD_ROWS = 200


def names_found(cells: Iterable[str], wanted: list[str]) -> int:
    """How many of the wanted columns a row names."""
    return len(set(wanted).intersection(map(tidy_text, cells)))
