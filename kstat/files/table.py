"""Rows of cells become named columns: the header is found, and each column gets its type."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

import pandas as pd

from kstat.errors import KstatError
from kstat.files.cells import read_cells, read_plainly
from kstat.files.numbers import decimal_marks, shown_marks
from kstat.files.options import FileOptions
from kstat.files.records import Layout, Records
from kstat.files.rows import HEAD_ROWS, Row, names_found
from kstat.files.strays import Summary, refuse_headings, without_comments
from kstat.files.wanted import Wanted
from kstat.formula.frame import Frame
from kstat.formula.terms import tidy_text


def read_table(
    rows: Iterable[Row], n_rows: int, wanted: Wanted, options: FileOptions
) -> pd.DataFrame:
    """The wanted columns, each in its own type. ``options.sep`` is None for a worksheet."""
    ignored = set(options.ignore_lines)
    rows = (row for row in rows if row[0] not in ignored) if ignored else iter(rows)
    head = list(islice((row for row in rows if "".join(row[1]).strip()), HEAD_ROWS))
    start = _find_header(head, wanted.names, options.header)
    header, sample = head[start], head[start + 1 :]
    names = _column_names(header, sample, wanted.names, spaced=options.sep == " ")
    if options.row_names or _has_row_numbers([row for _, row in sample], len(names), options.sep):
        names = _after_row_names(names, sample)
    known = Frame(dict.fromkeys(filter(None, names)))
    for name in wanted.names:
        known.require(name)
    kept = [i for i, name in enumerate(names) if name and (wanted.rest or name in wanted.names)]
    if not kept:
        raise KstatError(f"Line {header[0]} names no column. Give the line that does as --header.")
    if repeated := [name for name, count in Counter(names[i] for i in kept).items() if count > 1]:
        raise KstatError(f"Two columns are named {repeated[0]!r}; rename one.")
    spare = wanted.spare(names, n_rows)
    records = Records(Layout(header[1], len(names), options.sep), [*kept, *map(names.index, spare)])
    every = records.collect(chain(sample, rows)).rename(columns=names.__getitem__)
    cells = without_comments(every.drop(columns=spare), records.marked)
    refuse_headings(cells, options.keep_lines)
    summary = Summary.among([row for row in records.last if row[0] not in options.keep_lines])
    if summary and summary.column in kept:
        raise summary.refusal()
    frame = _typed(cells, wanted, options)
    if summary and not summary.is_observation(frame):
        raise summary.refusal()
    unused = {name: read_plainly(every.loc[frame.index, name]) for name in spare}
    return pd.concat([frame, pd.DataFrame(unused, frame.index)], axis=1).reset_index(drop=True)


def _typed(cells: pd.DataFrame, wanted: Wanted, options: FileOptions) -> pd.DataFrame:
    marks = shown_marks(cells, options.sep)
    columns = {}
    for name, column in cells.items():
        try:
            columns[name] = read_cells(column, options, marks, as_labels=name in wanted.labels)
        except KstatError as error:
            if name in wanted.names or wanted.pass_over is None:
                raise
            wanted.pass_over(str(error))
            columns[name] = column.astype("string")
    return pd.DataFrame(columns, cells.index)


def _find_header(head: list[Row], wanted: list[str], line: int | None) -> int:
    """The row that names the wanted columns, or else the first that is about as full as any."""
    if not head:
        raise KstatError("The file is empty.")
    if line is not None:
        lines = [number for number, _ in head]
        if line not in lines:
            raise KstatError(f"--header {line} is empty, or not among the first {HEAD_ROWS} rows.")
        return lines.index(line)
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = Counter(widths).most_common(1)[0][0]
    # The first column may lack a name.
    full = [width >= max(usual - 1, min(usual, 2)) for width in widths]
    found = [names_found(cells, wanted) for _, cells in head]
    # A comment may mention the columns. Where the header is one too, as NumPy's is, it comes last.
    remarks = [bool(count) and row[1][0] == "#" for count, row in zip(found, head, strict=True)]
    place = [i - 2 * len(head) if remark else -i for i, remark in enumerate(remarks)]
    return max(range(len(head)), key=lambda i: (found[i], full[i], place[i]))


def _column_names(header: Row, sample: list[Row], wanted: list[str], *, spaced: bool) -> list[str]:
    line, cells = header
    names = [" ".join(map(str.strip, tidy_text(cell).splitlines())) for cell in cells]
    if not sample:
        raise KstatError(f"There are no rows below the header on line {line}.")
    if all(re.fullmatch(r"[-+\d.,]*", name) for name in names) and decimal_marks(names):
        raise KstatError(f"Line {line} holds numbers, not names. Add a header row to the file.")
    if spaced and names[0] == "#" and len(sample[-1][1]) < len(names):
        return names[1:]
    if (bare := names[0].lstrip("# ")) in set(wanted) - set(names) and names[0] not in wanted:
        names[0] = bare
    return names


def _after_row_names(names: list[str], sample: list[Row]) -> list[str]:
    line, cells = sample[0]
    if len(cells) <= len(names):
        raise KstatError(f"--row-names has no meaning: line {line} is no longer than the header.")
    return ["", *names]


def _has_row_numbers(rows: list[list[str]], width: int, separator: str | None) -> bool:
    """R's write.table() puts a number before each row, and no name above it."""
    numbered = all(
        len(row) == width + 1 and row[0] == str(number) and row[-1]
        for number, row in enumerate(rows, start=1)
    )
    # Between commas, the extra cell could also come of a decimal comma.
    return numbered and (separator != "," or "." in decimal_marks(chain(*rows)))
