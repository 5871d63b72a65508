"""The ordinary rows of a long text, which Arrow splits all at once.

A row is ordinary if it has the table's width, and is plainly no comment, header or empty row.
The others, and the last ones, are left to the rules for single rows.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from kstat.files.lines import TextLines
from kstat.files.options import HEAD_ROWS, Row

# On fewer lines, Arrow takes longer to load than it saves.
LEAST_LINES = 10_000


@dataclass(frozen=True)
class Bulk:
    """A text in which each line is one row, whose cells Arrow and Python's csv split alike."""

    lines: TextLines
    separator: str

    @classmethod
    def of(cls, lines: TextLines, separator: str) -> "Bulk | None":
        """None for a short text, one between spaces, or one with unusual quotation marks."""
        if len(lines) < LEAST_LINES or separator not in ",;|\t" or find_spec("pyarrow") is None:
            return None
        if b'"' in lines.text:
            import pyarrow.compute as pc

            cell = rf'(?:(?:"[^"\n]*")+|[^"\n{separator}]*)'
            pattern = rf"\A(?:{cell}[\n{separator}])*{cell}\z"
            if not pc.match_substring_regex(lines.text, pattern).as_py():
                return None
        return cls(lines, separator)

    def split(
        self, done: int, header: list[str], names: list[str], positions: list[int]
    ) -> tuple[pd.DataFrame, Iterator[Row]]:
        """After line ``done``: the ordinary rows' cells at these positions, and all other rows."""
        import pyarrow.compute as pc

        table, numbers = self._full_rows(done, len(names), sorted({0, *positions}))
        first = pc.utf8_trim_whitespace(table["0"])
        marks = [pc.equal(first, header[0].strip()), *(pc.starts_with(first, c) for c in "#\ufeff")]
        is_ordinary = ~reduce(pc.or_, marks).to_numpy()
        bare = np.flatnonzero(pc.equal(first, "").to_numpy())
        for column in table.columns[1:]:
            bare = bare[pc.equal(pc.utf8_trim_whitespace(column.take(bare)), "").to_numpy()]
        is_ordinary[bare] = False
        is_ordinary[np.flatnonzero(is_ordinary)[-HEAD_ROWS:]] = False
        numbers = numbers[is_ordinary]
        table = table.select(list(map(str, positions))).filter(is_ordinary)
        cells = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
        cells.columns, cells.index = [names[at] for at in positions], numbers
        is_left = np.arange(len(self.lines) + 1) > done
        is_left[numbers] = False
        left = np.flatnonzero(is_left).tolist()
        texts = (self.lines[line - 1] for line in left)
        rows = csv.reader(texts, delimiter=self.separator, skipinitialspace=True)
        return cells.astype("string"), zip(left, rows, strict=True)

    def _full_rows(self, done: int, width: int, positions: list[int]) -> tuple[Any, Any]:
        """Those that have this width, as an Arrow table of text, and their lines."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        uneven, used = [], list(map(str, positions))

        def skip(row: Any) -> str:
            uneven.append(row.number - 1)
            return "skip"

        starts = self.lines.starts
        table = arrow.read_csv(
            pa.BufferReader(pa.py_buffer(self.lines.text)[int(starts[done]) :]),
            arrow.ReadOptions(
                use_threads=False,  # Threads would lose the rows' numbers.
                block_size=max(2**20, int(np.diff(starts).max()) + 1),
                column_names=list(map(str, range(width))),
            ),
            arrow.ParseOptions(
                delimiter=self.separator, ignore_empty_lines=False, invalid_row_handler=skip
            ),
            arrow.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(used, pa.large_string()),
                include_columns=used,
            ),
        )
        return table, np.delete(np.arange(done, len(self.lines)) + 1, uneven)
