"""What is asked of a file: how to read it, and which of its columns a test needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields

from kstat.errors import KstatError
from kstat.formula.counts import MOST_COLUMNS, MOST_ROWS
from kstat.formula.design import DesignColumns
from kstat.formula.parse import parse
from kstat.formula.terms import Name, tidy_text

# The separator, the worksheet and the header are judged by this many rows.
HEAD_ROWS = 200
# A line's number and its cells.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class FileOptions:
    """What the user says about a file. Whatever is left unsaid is read from the file itself."""

    encoding: str | None = None
    sep: str | None = None
    sheet: str | None = None
    header: int | None = None
    row_names: bool | None = None
    ignore_lines: Sequence[int] = ()
    keep_lines: Sequence[int] = ()
    decimal: str | None = None
    date_order: str | None = None
    na: Sequence[str] = ()

    def refuse(self, source: str, *names: str) -> None:
        """Refuse the named options, or any, as having no meaning for this kind of source."""
        for name in names or (field.name for field in fields(self)):
            if getattr(self, name) not in (None, (), []):
                raise KstatError(f"--{name.replace('_', '-')} has no meaning for {source}.")


class Wanted:
    """The ``names`` of the columns that a test reads, and whether it reads the ``rest`` too.

    ``labels`` are those that it uses only as labels. ``pass_over``, if given, is told of a
    fault in one of the rest, which then stays text. ``partition``, if given, is told that a file
    does not fit in memory, which is then left to Dask.
    """

    def __init__(
        self,
        formula: str,
        design: DesignColumns,
        pass_over: Callable[[str], None] | None,
        partition: Callable[[str], None] | None = None,
    ) -> None:
        self.pass_over, self.partition = pass_over, partition
        parsed = parse(formula, crossed=True)
        columns = (name for name in parsed.columns if not (parsed.is_against_one and name == "1"))
        self.names = [*columns, *(term.name for term in design.terms)]
        self.rest = parsed.has_dot
        amounts = (term.name for term in (*design.time, *design.weights, *design.counts))
        terms = (term for item in parsed.items for term in item)
        measured = (t for t in terms if t.marker != "C" or not isinstance(t.expression, Name))
        self.labels = set(self.names).difference(amounts, *(term.columns for term in measured))

    def found_in(self, cells: Iterable[str]) -> int:
        """How many of the names a row holds."""
        return len(set(self.names).intersection(map(tidy_text, cells)))

    def spare(self, columns: list[str], n_rows: int) -> list[str]:
        """Unused columns of a small table, among which a test looks for one that counts cases."""
        if self.rest or len(columns) > MOST_COLUMNS or n_rows > MOST_ROWS:
            return []
        unused = (name for name in columns if name and tidy_text(name) not in self.names)
        return [name for name in unused if columns.count(name) == 1]

    def among(self, columns: list[str], n_rows: int) -> list[str]:
        """Those of a file's columns to read. If one is lacking, all serve to suggest another."""
        if self.rest or self.found_in(columns) < len(set(self.names)):
            return columns
        spare = self.spare(columns, n_rows)
        return [name for name in columns if tidy_text(name) in self.names or name in spare]
