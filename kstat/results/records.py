"""The plain parts of a result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import pandas as pd

from kstat.bibliography import WORKS
from kstat.render.figures import Figure

Value = TypeVar("Value")
Interval = tuple[float, float]

# Each callable pickles and runs on first use; it returns None when it has nothing to show.
Figures = Mapping[str, Callable[[], Figure | None]]


class ReadOnly(Mapping[str, Value]):
    """A mapping that cannot be changed and, unlike ``MappingProxyType``, pickles."""

    __slots__ = ("_items",)

    def __init__(self, items: Mapping[str, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Value:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class Question:
    """What a test asks, for the report to put into words.

    ``blocks`` are the blocks' names in formula order: for "groups", the response and then the
    groups. ``aspect`` names the one thing that a narrower test looks at: for groups a noun such
    as "mean" or "location", otherwise an adjective such as "linear" or "monotonic". For "fit" it
    names the law, and for "mean" and "centre" the value under the null. ``claim`` is the
    alternative, where it is not simply that there is a difference or a relation.
    """

    kind: Literal["groups", "independence", "joint", "fit", "serial", "change", "mean", "centre"]
    blocks: tuple[str, ...]
    given: str | None = None
    aspect: str | None = None
    claim: str = ""


@dataclass(frozen=True)
class About:
    """A method in a paragraph fit for a paper, and the works that it rests on.

    A reference is a key of the bibliography, or else the citation itself.
    """

    text: str = ""
    references: tuple[str, ...] = ()

    def __add__(self, other: "About") -> "About":
        """This paragraph followed by another, with the references of both."""
        text = " ".join(filter(None, [self.text, other.text]))
        return About(text, (*self.references, *other.references))

    @property
    def citations(self) -> list[str]:
        """The references in full, each once."""
        return [WORKS.get(reference, reference) for reference in dict.fromkeys(self.references)]


@dataclass(frozen=True, kw_only=True, eq=False)
class Details:
    """What a test, or the judging of its statistic, adds to a result. They join with ``+``.

    ``finding`` is the one of the ``notes`` that says what a search found, and where.
    """

    parameters: Mapping[str, float | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    about: About = About()
    figures: Figures = field(default_factory=dict)
    finding: str = ""

    def __add__(self, other: "Details") -> "Details":
        return Details(
            parameters={**self.parameters, **other.parameters},
            notes=self.notes + other.notes,
            about=self.about + other.about,
            figures={**self.figures, **other.figures},
            finding=other.finding or self.finding,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Description:
    """All that a result supplies in order to be printed, plotted and reported.

    ``summary`` is the finding in whole sentences. ``table`` is what readers see; leave it None
    to show ``tidy()``. ``facts`` are a few (label, value) or (label, value, gloss) to set in
    large type. A single test adds its method as ``kicker``, and its ``printout``, which takes the
    table's place in a report. ``groups`` makes the table of the groups, with its caption, which
    stands under ``groups_title``. In the table's ``bounded`` rows the p-values are upper bounds, as
    no draw went as far as the statistic.
    """

    title: str
    summary: str
    table: pd.DataFrame | None = None
    bounded: tuple[int, ...] = ()
    facts: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()
    figures: Figures = field(default_factory=dict)
    about: About = About()
    call: str = ""
    kicker: str = ""
    printout: str = ""
    groups: Callable[[], tuple[pd.DataFrame, str]] | None = None
    groups_title: str = "The groups"
