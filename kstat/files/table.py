"""Rows of cells become named columns.

The header is found, and rows that are no data are skipped or refused: empty ones, comments,
repeated headers, types or units below the header, and totals at the foot.
"""

import re
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from operator import itemgetter

import numpy as np
import pandas as pd

from kstat.errors import KstatError, first_few
from kstat.files.bulk import Bulk
from kstat.files.cells import are_words, decimal_marks, read_cells, read_plainly, shown_marks
from kstat.files.options import HEAD_ROWS, FileOptions, Row, Wanted
from kstat.formula.frame import Frame
from kstat.formula.misreads import is_subtotal
from kstat.formula.terms import tidy_text

_BATCH_ROWS = 50_000
_HEADING_LINES = 3
# In a smaller table, labels that occur only once are no surprise.
_LEAST_ROWS = 8
_SUM_OR_MEAN = re.compile(
    r"(((grand|sub)[- ]?)?totals?|sum|summe|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE
)
# These could be a name or a state, so they count only below a sum or a mean.
_STATISTIC = re.compile(
    r"n|count|min(imum)?|max(imum)?|median|var(iance)?|s\.?[de]\.?m?|std?\.? ?(dev)?\.?",
    re.IGNORECASE,
)


def read_table(
    rows: Iterable[Row], n_rows: int, wanted: Wanted, options: FileOptions, bulk: Bulk | None = None
) -> pd.DataFrame:
    """The wanted columns, each in its own type. ``options.sep`` is None for a worksheet."""
    ignored = set(options.ignore_lines)
    rows = (row for row in rows if row[0] not in ignored) if ignored else iter(rows)
    head = list(islice((row for row in rows if "".join(row[1]).strip()), HEAD_ROWS))
    header, *sample = head[_find_header(head, wanted, options.header) :]
    names = _column_names(header, sample, wanted.names, options)
    kept = _positions(names, header[0], wanted)
    spare = wanted.spare(names, n_rows)
    positions = [*kept, *map(names.index, spare)]
    ordinary = None
    if bulk and len(head) == HEAD_ROWS and head[-1][0] < n_rows:
        ordinary, rows = bulk.split(head[-1][0], header[1], names, positions)
        rows = (row for row in rows if row[0] not in ignored)
    every, last, marked = _collect(chain(sample, rows), header[1], names, positions, options.sep)
    if ordinary is not None:
        every = _interleaved(
            every, ordinary.drop([*ignored], errors="ignore") if ignored else ordinary
        )
    cells = _without_comments(every.drop(columns=spare), marked)
    _refuse_headings(cells, options.keep_lines)
    total = _lone_total([row for row in last if row[0] not in options.keep_lines], kept)
    frame = _typed(cells, wanted, options)
    if total and not _is_observation(frame, total[0]):
        raise total[1]
    unused = {name: read_plainly(every.loc[frame.index, name]) for name in spare}
    return pd.concat([frame, pd.DataFrame(unused, frame.index)], axis=1).reset_index(drop=True)


def _interleaved(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """The rows of both in the order of their lines. Mostly, b fills one gap in a."""
    at = a.index.searchsorted(b.index[0]) if len(b) else 0
    both = pd.concat([a.iloc[:at], b, a.iloc[at:]])
    return both if both.index.is_monotonic_increasing else both.sort_index(kind="stable")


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


def _find_header(head: list[Row], wanted: Wanted, line: int | None) -> int:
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
    found = [wanted.found_in(cells) for _, cells in head]
    # A comment may mention the columns. Where the header is one too, as NumPy's is, it comes last.
    remarks = [bool(count) and row[1][0] == "#" for count, row in zip(found, head, strict=True)]
    place = [i - 2 * len(head) if remark else -i for i, remark in enumerate(remarks)]
    return max(range(len(head)), key=lambda i: (found[i], full[i], place[i]))


def _column_names(
    header: Row, sample: list[Row], wanted: list[str], options: FileOptions
) -> list[str]:
    line, cells = header
    names = [" ".join(map(str.strip, tidy_text(cell).splitlines())) for cell in cells]
    if not sample:
        raise KstatError(f"There are no rows below the header on line {line}.")
    if all(re.fullmatch(r"[-+\d.,]*", name) for name in names) and decimal_marks(names):
        raise KstatError(f"Line {line} holds numbers, not names. Add a header row to the file.")
    if options.sep == " " and names[0] == "#" and len(sample[-1][1]) < len(names):
        del names[0]
    elif (bare := names[0].lstrip("# ")) in set(wanted) - set(names) and names[0] not in wanted:
        names[0] = bare
    if options.row_names and len(sample[0][1]) <= len(names):
        raise KstatError(
            f"--row-names has no meaning: line {sample[0][0]} is no longer than the header."
        )
    has_row_names = options.row_names or _has_row_numbers(
        [row for _, row in sample], len(names), options.sep
    )
    return ["", *names] if has_row_names else names


def _has_row_numbers(rows: list[list[str]], width: int, separator: str | None) -> bool:
    """R's write.table() puts a number before each row, and no name above it."""
    numbered = all(
        len(row) == width + 1 and row[0] == str(number) and row[-1]
        for number, row in enumerate(rows, start=1)
    )
    # Between commas, the extra cell could also come of a decimal comma.
    return numbered and (separator != "," or "." in decimal_marks(chain(*rows)))


def _positions(names: list[str], line: int, wanted: Wanted) -> list[int]:
    """Where the wanted columns stand in the header."""
    known = Frame(dict.fromkeys(filter(None, names)))
    for name in wanted.names:
        known.require(name)
    kept = [i for i, name in enumerate(names) if name and (wanted.rest or name in wanted.names)]
    if not kept:
        raise KstatError(f"Line {line} names no column. Give the line that does as --header.")
    if repeated := [name for name, count in Counter(names[i] for i in kept).items() if count > 1]:
        raise KstatError(f"Two columns are named {repeated[0]!r}; rename one.")
    return kept


def _collect(
    rows: Iterator[Row], header: list[str], names: list[str], positions: list[int], sep: str | None
) -> tuple[pd.DataFrame, deque[Row], dict[int, str]]:
    """The cells at these positions by line, the last rows whole, and first cells with a #."""
    batches, marked, last = [], {}, deque[Row](maxlen=HEAD_ROWS)
    width, doubtful = len(names), {"", header[0].strip()}
    # With one position alone, itemgetter would give no tuple.
    pick = (
        itemgetter(*positions)
        if positions[1:]
        else itemgetter(slice(positions[0], positions[0] + 1))
    )
    for first in rows:  # Batches keep few Python objects alive.
        lines, flat = [], list[str]()
        for line, cells in chain([first], islice(rows, _BATCH_ROWS)):
            # The first cell clears nearly every row.
            if len(cells) != width or (key := cells[0].strip()) in doubtful or key[0] in "#\ufeff":
                if not _is_data(cells, header, width, sep):
                    continue
                cells = _at_full_width(line, cells, len(header), width, sep)
                if cells[0].startswith("#"):
                    marked[line] = cells[0]
            last.append((line, cells))
            lines.append(line)
            flat += pick(cells)
        columns = {names[at]: flat[i :: len(positions)] for i, at in enumerate(positions)}
        # A worksheet's cells carry their types, which a column of strings would lose.
        dtype = "string" if sep else object
        batches.append(pd.DataFrame(columns, np.array(lines, np.int64), dtype=dtype))
    if not last:
        raise KstatError("There are no rows below the header.")
    return pd.concat(batches), last, marked


def _is_data(cells: list[str], header: list[str], width: int, sep: str | None) -> bool:
    """Whether a row is neither empty, nor a comment, nor the header again."""
    if not "".join(cells).strip():
        return False
    if sep == " ":
        is_comment = cells[0] == "#"
    else:
        is_full = len(cells) == width and bool("".join(cells[1:]).strip())
        is_comment = cells[0].startswith("#" if len(cells) == 1 < width else "# ") and not is_full
    same = (tidy_text(a).strip('"') == tidy_text(b) for a, b in zip(cells, header, strict=False))
    return not (is_comment or (len(cells) == len(header) and all(same)))


def _at_full_width(
    line: int, cells: list[str], n_names: int, width: int, sep: str | None
) -> list[str]:
    if len(cells) < width and sep == " ":
        remedy = (
            "Between spaces, nothing shows which cell is empty: write NA there, quote a name that "
            "has spaces, or give"
        )
    elif "".join(cells[width:]).strip():
        remedy = "Put quotes round a value that holds the separator, or give --sep, --header or"
        if len(cells) == n_names + 1:
            remedy = f"If each row starts with its name, as R writes it, give --row-names. {remedy}"
    else:
        return cells + [""] * (width - len(cells))
    raise KstatError(
        f"Line {line} has {len(cells)} cells, but the header has {width}: {first_few(cells, 12)}. "
        f"{remedy} --ignore-lines {line}."
    )


def _without_comments(cells: pd.DataFrame, marked: dict[int, str]) -> pd.DataFrame:
    """Leave out the comments that happen to have a row's width, such as "#q2:types".

    ``marked`` has the first cell of each line that starts with "#". Comments are few, follow the
    header or have a space after the sign, and have no used cell that is like any other row's.
    """
    leading = set(takewhile(marked.__contains__, cells.index))
    lines = [line for line, first in marked.items() if line in leading or first.startswith("# ")]
    if not 0 < len(lines) <= min(len(cells) - 1, max(_HEADING_LINES, len(cells) / 10)):
        return cells
    candidates, others = cells.loc[lines], cells.drop(lines)
    foreign = candidates.apply(
        lambda column: (
            column.str.strip().eq("") | (are_words(column) & ~column.isin(others[column.name]))
        )
    )
    return cells.drop(candidates.index[foreign.all(axis=1)])


def _refuse_headings(cells: pd.DataFrame, kept_lines: Container[int]) -> None:
    """Types or units are words that occur nowhere else, in every used column of the first rows."""
    if len(cells) < _LEAST_ROWS or not are_words(cells.iloc[0]).all():
        return
    alone = cells[~cells.apply(lambda column: column.duplicated(keep=False)).any(axis=1)]
    odd = alone.index[alone.apply(are_words).all(axis=1)] if len(alone) else alone.index
    lines = [line for line in odd if line not in kept_lines]
    if lines and odd.equals(cells.index[: min(len(odd), _HEADING_LINES)]):
        doubt = f"Line {lines[0]} holds {first_few(cells.loc[lines[0]])}, unlike every row below it"
        raise _stray(f"{doubt}, and seems to give types or units.", lines)


def _lone_total(last: Sequence[Row], kept: list[int]) -> tuple[int, KstatError] | None:
    """Refuse totals at the foot.

    One that only an unused column calls so may be data: its line and its refusal are returned.
    """
    columns = [next(i for i, cell in enumerate(cells) if cell.strip()) for _, cells in last]
    labels = [row[1][i].strip().rstrip(":") for row, i in zip(last, columns, strict=True)]
    foot = len(labels) - len(list(takewhile(_STATISTIC.fullmatch, reversed(labels))))
    once = [i for i, label in enumerate(labels) if labels.count(label) == 1]
    subtotals = [i for i in once if is_subtotal(labels[i], labels)]
    sums = [
        i for i in once if i >= foot - 3 and (i in subtotals or _SUM_OR_MEAN.fullmatch(labels[i]))
    ]
    if not sums:
        return None
    lines = [last[i][0] for i in sorted({*subtotals, *sums, *range(foot, len(labels))})]
    line, label = last[sums[0]][0], labels[sums[0]]
    refusal = _stray(
        f"Line {line} starts with {label!r} and seems to sum up the rows above.", lines
    )
    if len(lines) > 1 or columns[sums[0]] in kept:
        raise refusal
    return line, refusal


def _is_observation(frame: pd.DataFrame, line: int) -> bool:
    """Whether the used columns show an ordinary row, whatever an unused one calls it."""
    row, above = frame.loc[[line]], frame[frame.index < line]
    if row.isna().any(axis=None) or len(above) < _LEAST_ROWS:
        return False
    ordinary = False
    for name, column in above.dropna().items():
        value = row[name].iloc[0]
        if column.dtype.kind != "f":
            ordinary |= bool(column.eq(value).any())
        elif abs(value) > 2 * column.abs().max() or np.isclose(value, column.sum(), 0.01):
            return False
        else:  # A mean, even a weighted one, lies near the centre.
            ordinary |= abs(value - column.mean()) > column.std() / 4
    return ordinary


def _stray(doubt: str, lines: list[int]) -> KstatError:
    listed = ",".join(map(str, lines))
    remedy = f"If it is data, give --keep-lines {listed}; if not, --ignore-lines {listed}."
    return KstatError(f"{doubt} {remedy}")
