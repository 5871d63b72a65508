"""The rows below the header become columns of text, without empty rows and repeated headers."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.rows import HEAD_ROWS, Row
from kstat.formula.messages import first_few
from kstat.formula.terms import tidy_text

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Layout:
    """The header's cells, the number of cells in a row, and their separator, if any."""

    header: list[str]
    width: int
    separator: str | None

    @property
    def spaced(self) -> bool:
        return self.separator == " "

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
        if len(cells) == 1 < self.width:
            return cells[0].startswith("#")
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


@dataclass
class Records:
    """Gathers the kept cells by line. It notes the last rows, and first cells that start with #."""

    layout: Layout
    kept: list[int]
    last: deque[Row] = field(default_factory=lambda: deque(maxlen=HEAD_ROWS))
    marked: dict[int, str] = field(default_factory=dict)

    def collect(self, rows: Iterator[Row]) -> pd.DataFrame:
        """Batches keep few Python objects alive."""
        batches = [self._batch(chain([row], islice(rows, _BATCH_ROWS))) for row in rows]
        if not self.last:
            raise KstatError("There are no rows below the header.")
        return pd.concat(batches)

    def _batch(self, rows: Iterable[Row]) -> pd.DataFrame:
        layout, kept, last = self.layout, self.kept, self.last
        lines: list[int] = []
        flat: list[str] = []
        # With one position alone, itemgetter would give no tuple.
        pick = itemgetter(*kept) if len(kept) > 1 else itemgetter(slice(kept[0], kept[0] + 1))
        width, doubtful = layout.width, {"", layout.header[0].strip()}
        for line, cells in rows:
            # Most of a large file's time goes here, and the first cell clears nearly every row.
            if len(cells) != width or (key := cells[0].strip()) in doubtful or key[0] in "#\ufeff":
                if not (cells := layout.record(line, cells)):
                    continue
                if cells[0].startswith("#"):
                    self.marked[line] = cells[0]
            last.append((line, cells))
            lines.append(line)
            flat += pick(cells)
        columns = {position: flat[i :: len(kept)] for i, position in enumerate(kept)}
        # A worksheet's cells carry their types, which a column of strings would lose.
        dtype = "string" if layout.separator else object
        return pd.DataFrame(columns, index=np.array(lines, dtype=np.int64), dtype=dtype)
