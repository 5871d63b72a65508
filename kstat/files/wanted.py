"""Which of a file's columns a test needs."""

from collections.abc import Callable
from dataclasses import dataclass

from kstat.formula.counts import MOST_COLUMNS, MOST_ROWS
from kstat.formula.parse import parse
from kstat.formula.terms import Name, tidy_text


@dataclass(frozen=True)
class Wanted:
    """The columns that are named, those of them used only as labels, and whether all others are.

    ``pass_over``, if given, is told of the fault in one of those others, which then stays text.
    """

    names: list[str]
    labels: set[str]
    rest: bool
    pass_over: Callable[[str], None] | None = None

    @classmethod
    def of(cls, formula: str, cluster: str | None, time: str | None) -> "Wanted":
        parsed = parse(formula)
        clusters, times = ([] if name is None else [tidy_text(name)] for name in (cluster, time))
        names = [*parsed.columns, *clusters, *times]
        measured = {
            name
            for item in parsed.items
            for term in item
            if term.marker != "C" or not isinstance(term.expression, Name)
            for name in term.columns
        }
        return cls(names, set(names) - measured - set(times), parsed.has_dot)

    def spare(self, columns: list[str], n_rows: int) -> list[str]:
        """Unused columns of a small table, among which a test looks for one that counts cases."""
        if self.rest or len(columns) > MOST_COLUMNS or n_rows > MOST_ROWS:
            return []
        unused = (name for name in columns if name and tidy_text(name) not in self.names)
        return [name for name in unused if columns.count(name) == 1]

    def among(self, columns: list[str], n_rows: int) -> list[str]:
        """Those of a file's columns to read. If one is lacking, all serve to suggest another."""
        if self.rest or not set(self.names) <= set(map(tidy_text, columns)):
            return columns
        spare = self.spare(columns, n_rows)
        return [name for name in columns if tidy_text(name) in self.names or name in spare]
