"""Delimited text becomes numbered rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from kstat.errors import KstatError
from kstat.files.lines import MAX_CHARACTERS, TextLines
from kstat.files.options import HEAD_ROWS, FileOptions, Row, Wanted

_HEAD_CHARACTERS = 4_000_000
_NUMBER = re.compile(r"-?[0-9][0-9.,]*\s*")


def text_rows(lines: TextLines, wanted: Wanted, options: FileOptions) -> tuple[Iterator[Row], str]:
    """The rows of delimited text, and the separator between their cells."""
    csv.field_size_limit(MAX_CHARACTERS)  # It holds for the process: here, the command line.
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(options.sep or "", options.sep)
    if separator is None:
        separator = max("\t;,| ", key=lambda candidate: _fit(lines, candidate, wanted))
    elif len(separator) != 1 or separator in '"\r\n':
        raise KstatError(f"--sep must be one character, 'tab' or 'space', not {separator!r}.")
    return _split(lines, separator), separator


def _split(lines: TextLines, separator: str) -> Iterator[Row]:
    """By the rules of CSV, but a line that breaks them is split by itself."""
    done = 0
    while done < len(lines):
        start, rest = done, lines.onwards(done)
        rest = map(str.strip, rest) if separator == " " else rest
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            for cells in reader:
                end = start + reader.line_num
                if end > done + 1 and _are_rows(lines[done], lines[end - 1], cells, separator):
                    break
                yield done + 1, cells
                done = end
        if done < len(lines):
            done += 1
            yield done, _split_loosely(lines[done - 1], done, separator)


def _are_rows(opening: str, closing: str, cells: list[str], separator: str) -> bool:
    """Whether two stray quotation marks have made one cell of whole rows."""
    first, last = opening.split(separator), closing.split(separator)
    if len(first) != len(last) or not any(separator in cell for cell in cells):
        return False
    # Prose holds commas, so there the lines must also have a number in the same place.
    numbers = (
        _NUMBER.fullmatch(a) and _NUMBER.fullmatch(b) for a, b in zip(first, last, strict=True)
    )
    return separator == "\t" or (len(first) == len(cells) and any(numbers))


def _split_loosely(line: str, number: int, separator: str) -> list[str]:
    if separator == "\t":  # Many programs write tabs without ever quoting.
        return [re.sub('^"([^"]*)"$', r"\1", cell) for cell in line.rstrip("\n").split("\t")]
    if line.count('"') % 2:
        raise KstatError(f"Line {number} has a stray quotation mark. Close it or remove it.")
    return next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))


def _fit(lines: TextLines, separator: str, wanted: Wanted) -> tuple[int, bool, int]:
    """How well a separator brings out the wanted names and rows of one width."""
    rows: list[list[str]] = []
    size = 0
    with suppress(KstatError):
        for number, cells in islice(_split(lines, separator), HEAD_ROWS):
            rows.append(cells)
            if (size := size + len(lines[number - 1])) > _HEAD_CHARACTERS:
                break
    found = max(map(wanted.found_in, rows), default=0)
    widths = Counter(map(len, filter(None, rows)))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    # Spaces also occur inside names and labels, so they win only by revealing names, or where
    # no name is asked for and nothing else splits the rows.
    splits = width > 1 and separator != " "
    return found, splits, count if splits or (width > 1 and not wanted.names) else 0
