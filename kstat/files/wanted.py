"""Which of a file's columns a test needs."""

from dataclasses import dataclass

from kstat.formula.parse import parse
from kstat.formula.terms import Name, tidy_text


@dataclass(frozen=True)
class Wanted:
    """The columns that are named, those of them used only as labels, and whether all others are."""

    names: list[str]
    labels: set[str]
    rest: bool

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

    def among(self, columns: list[str]) -> list[str]:
        """Those of a file's columns to read. If one is lacking, all serve to suggest another."""
        if self.rest or not set(self.names) <= set(map(tidy_text, columns)):
            return columns
        return [name for name in columns if tidy_text(name) in self.names]
