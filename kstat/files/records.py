"""The rows below the header become columns of text, without the rows that are no data."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from operator import itemgetter

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.rows import HEAD_ROWS, Row
from kstat.files.spellings import SUMMARY, is_subtotal
from kstat.formula.messages import first_few
from kstat.formula.terms import tidy_text

# These could be a name or a state, so they count only below a sum or a mean.
_STATISTIC = re.compile(
    r"n|count|min(imum)?|max(imum)?|median|var(iance)?|s\.?[de]\.?m?|std?\.? ?(dev)?\.?",
    re.IGNORECASE,
)
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Layout:
    """The header's cells, the number of cells in a row, and whether spaces separate them."""

    header: list[str]
    width: int
    spaced: bool

    def record(self, line: int, cells: list[str]) -> list[str]:
        """The row at its full width; no cells for an empty row, a comment or a repeated header."""
        if not "".join(cells).strip() or self._is_comment(cells) or self._is_header(cells):
            return []
        lacking = self.width - len(cells)
        if lacking > 0 and self.spaced:
            raise KstatError(
                f"{self._misfit(line, cells)} Between spaces, nothing shows which cell is empty: "
                f"write NA there, quote a name that has spaces, or give --ignore-lines {line}."
            )
        if "".join(cells[self.width :]).strip():
            names = "If each row starts with its name, as R writes it, give --row-names. "
            raise KstatError(
                f"{self._misfit(line, cells)} {names if len(cells) == len(self.header) + 1 else ''}"
                "Put quotes round a value that holds the separator, "
                f"or give --sep, --header or --ignore-lines {line}."
            )
        return cells + [""] * lacking

    def _is_comment(self, cells: list[str]) -> bool:
        if self.spaced:
            return cells[0] == "#"
        is_row = len(cells) == self.width and "".join(cells[1:]).strip()
        return cells[0].startswith("# ") and not is_row

    def _is_header(self, cells: list[str]) -> bool:
        pairs = zip(cells, self.header, strict=False)
        return len(cells) == len(self.header) and all(
            tidy_text(cell).strip('"') == tidy_text(name) for cell, name in pairs
        )

    def _misfit(self, line: int, cells: list[str]) -> str:
        return (
            f"Line {line} has {len(cells)} cells, but the header has {self.width}: "
            f"{first_few(cells, 12)}."
        )


def collect(rows: Iterator[Row], layout: Layout, kept: list[int]) -> pd.DataFrame:
    """The kept cells as text, indexed by line. Batches keep few Python objects alive."""
    last: deque[Row] = deque(maxlen=HEAD_ROWS)
    batches = [_batch(chain([row], islice(rows, _BATCH_ROWS)), layout, kept, last) for row in rows]
    if not last:
        raise KstatError("There are no rows below the header.")
    _refuse_summary(list(last))
    return pd.concat(batches)


def _batch(rows: Iterable[Row], layout: Layout, kept: list[int], last: deque[Row]) -> pd.DataFrame:
    lines: list[int] = []
    flat: list[str] = []
    # With one position alone, itemgetter would give no tuple.
    pick = itemgetter(*kept) if len(kept) > 1 else itemgetter(slice(kept[0], kept[0] + 1))
    width, doubtful = layout.width, {"", layout.header[0].strip()}
    for line, cells in rows:
        # Most of a large file's time goes here, and a row's first cell clears nearly all of them.
        if len(cells) != width or (first := cells[0].strip()) in doubtful or first[0] in "#\ufeff":
            cells = layout.record(line, cells)
            if not cells:
                continue
        last.append((line, cells))
        lines.append(line)
        flat += pick(cells)
    columns = {position: flat[i :: len(kept)] for i, position in enumerate(kept)}
    return pd.DataFrame(columns, index=np.array(lines, dtype=np.int64), dtype="string")


def _refuse_summary(last: list[Row]) -> None:
    """Rows of totals at the foot would pass for observations."""
    labels = [next(filter(None, map(str.strip, cells))).rstrip(":") for _, cells in last]
    statistics = len(list(takewhile(_STATISTIC.fullmatch, reversed(labels))))
    foot = len(labels) - statistics
    sums = [
        i
        for i, label in enumerate(labels)
        if (SUMMARY.fullmatch(label) or is_subtotal(label, labels)) and labels.count(label) == 1
    ]
    if not sums or sums[-1] < foot - 3:
        return
    first = next(i for i in sums if i >= foot - 3)
    subtotals = [i for i in sums if is_subtotal(labels[i], labels)]
    found = {*subtotals, *(i for i in sums if i >= first), *range(foot, len(labels))}
    raise KstatError(
        f"Line {last[first][0]} starts with {labels[first]!r} and seems to sum up the rows above. "
        f"Leave out all such lines, as with --ignore-lines "
        f"{','.join(str(last[i][0]) for i in sorted(found))}."
    )
