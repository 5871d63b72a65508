"""A text file or a worksheet becomes numbered rows of cells."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from kstat.errors import KstatError
from kstat.files.options import FileOptions
from kstat.formula.messages import first_few
from kstat.formula.terms import tidy_text

Row = tuple[int, list[str]]
HEAD_ROWS = 200
_HEAD_CHARACTERS = 1_000_000


def names_found(cells: Iterable[str], wanted: list[str]) -> int:
    """How many of the wanted columns a row names."""
    return len(set(wanted).intersection(map(tidy_text, cells)))


def text_rows(text: str, wanted: list[str], options: FileOptions) -> tuple[Iterator[Row], str]:
    """The rows of delimited text, and the separator between their cells."""
    head = text[:_HEAD_CHARACTERS]
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.sep or "", options.sep)
    if separator is None:
        separator = max("\t;,| ", key=lambda candidate: _fit(head, candidate, wanted))
    elif len(separator) != 1 or separator in '"\r\n':
        raise KstatError(f"--sep must be one character, 'tab' or 'space', not {separator!r}.")
    return _split(text, separator), separator


def _split(text: str, separator: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise KstatError(
            f"Line {line} cannot be split into cells ({error}). Look for a stray quotation mark."
        ) from None


def _fit(head: str, separator: str, wanted: list[str]) -> tuple[int, bool, int]:
    """How well a separator brings out the wanted names and rows of one width."""
    rows: list[list[str]] = []
    with suppress(KstatError):
        for _, cells in islice(_split(head, separator), HEAD_ROWS):
            rows.append(cells)
    found = max((names_found(cells, wanted) for cells in rows), default=0)
    widths = Counter(map(len, filter(None, rows)))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    # Spaces also occur inside names and labels, so they win only by revealing names, or where
    # no name is asked for and nothing else splits the rows.
    splits = width > 1 and separator != " "
    return found, splits, count if splits or (width > 1 and not wanted) else 0


def workbook_rows(path: Path, wanted: list[str], options: FileOptions) -> list[Row]:
    """The rows of the worksheet that holds the wanted columns."""
    import openpyxl

    # openpyxl warns of every style and extension that it skips. Only the command line comes here.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        return list(_sheet_rows(sheets[_choose_sheet(sheets, wanted, options.sheet)]))


def _choose_sheet(sheets: dict[str, Any], wanted: list[str], chosen: str | None) -> str:
    if chosen is not None:
        if chosen not in sheets:
            raise KstatError(
                f"There is no sheet {chosen!r}; the sheets are {first_few(sheets, 12)}."
            )
        return chosen
    found = {}
    for title, sheet in sheets.items():
        head = [cells for _, cells in islice(_sheet_rows(sheet), HEAD_ROWS) if any(cells)]
        is_table = sum(sum(map(bool, cells)) > 1 for cells in head) > 2
        found[title] = max((names_found(cells, wanted) for cells in head), default=0), is_table
    best = [title for title in sheets if found[title] == max(found.values())]
    if len(best) > 1:
        raise KstatError(f"Several sheets may hold the data: {first_few(best, 12)}. Give --sheet.")
    return best[0]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        yield line, ["" if value is None else str(value) for value in values]
