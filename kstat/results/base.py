"""What every result can do once it has described itself; tables of results; joined reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from kstat.errors import KstatError
from kstat.render import tables, text
from kstat.render.figures import Figure
from kstat.results.document import FilePath, Report, compose
from kstat.results.groups import GroupSummary
from kstat.results.records import About, Description, Figures
from kstat.results.wording import plain
from kstat.runtime import working

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

MOST_RESULTS = 500
JSON_FORMAT = 2
# Every report opens with these figures, if it has them.
DATA_FIGURES = ("coordinates", "data")


class Result(ABC):
    """A result that prints, shows itself in a notebook, plots and writes a report."""

    @abstractmethod
    def tidy(self) -> pd.DataFrame:
        """The result as a new DataFrame."""

    @abstractmethod
    def _describe(self) -> Description:
        """The words, table and figures from which every display is made."""

    def plot(
        self, which: str | None = None, ax: "matplotlib.axes.Axes | None" = None
    ) -> "matplotlib.figure.Figure | matplotlib.axes.Axes":
        """Draw one of the report's figures with matplotlib.

        Parameters
        ----------
        which : str, optional
            One of the names in ``plots``; by default the one that best shows the finding.
        ax : matplotlib Axes, optional
            Where to draw. Pass ``plt.gca()`` to show the plot with pyplot.

        Returns
        -------
        Figure or Axes
            ``ax`` if it was given; otherwise a new figure, which a notebook displays.
        """
        from kstat.render.plot import plot_figure

        for name in sorted(self._described.figures, key=lambda name: name != "finding"):
            if which in (None, name) and (figure := self._figure(name)) is not None:
                return plot_figure(figure, ax)
        if not self.plots:
            raise KstatError("This result has nothing to plot.")
        names = ", ".join(map(repr, self.plots))
        raise KstatError(f"This result has no plot {which!r}. Choose from {names}.")

    @property
    def plots(self) -> tuple[str, ...]:
        """The names of the figures that `plot` can draw."""
        return tuple(self._figures())

    def report(
        self,
        path: FilePath | None = None,
        *,
        title: str | None = None,
        templates: FilePath | None = None,
    ) -> Report:
        """Make a self-contained HTML report.

        Parameters
        ----------
        path : str or path, optional
            Where to save it.
        title : str, optional
            A heading in place of the question.
        templates : str or path, optional
            A folder whose ``report.html`` extends ``"kstat/report.html"`` and overrides blocks.

        Returns
        -------
        Report
            The page, with ``html`` and ``save(path)``.
        """
        with working(label="report"):
            section = self._section(title)
            return compose(section[0].title, [section], None, path, templates)

    def to_json(self) -> str:
        """The result as strict JSON, which `kstat.load` reads. It holds no rows of the data.

        A missing or infinite number becomes null.
        """
        described = self._described
        words = {name: getattr(described, name) for name in ("title", "summary", "notes", "call")}
        methods = {"methods": described.about.text, "references": described.about.citations}
        record = words | self._stored() | {"facts": described.facts} | methods
        if described.bounded:
            record["bounded"] = described.bounded
        if described.groups:
            frame, caption = described.groups()
            table = frame.to_dict("split")
            record["groups"] = {
                "title": described.groups_title,
                "columns": table["columns"],
                "rows": table["data"],
                "caption": caption,
            }
        return tables.strict_json({"format": JSON_FORMAT} | record)

    def _stored(self) -> dict[str, object]:
        """The fields of its JSON beside the words."""
        frame = self.tidy()
        return {"columns": list(map(str, frame.columns)), "rows": frame.to_dict("records")}

    def to_markdown(self) -> str:
        """The result's table in Markdown, with every name escaped."""
        return tables.markdown(tables.cells(self._table()))

    def to_latex(self) -> str:
        """The result's table as a LaTeX ``tabular``, with every name escaped."""
        return tables.latex(tables.cells(self._table()))

    def __repr__(self) -> str:
        described = self._described
        lines = text.title_lines(described.title)
        lines += [*text.wrap(described.summary), ""] if described.summary else []
        lines += tables.plain(tables.on_screen(self._table()))
        return "\n".join([*lines, *text.note_lines(described.notes), ""])

    def _repr_html_(self) -> str:
        from kstat.render.html import fill

        table = tables.on_screen(self._table())
        described = replace(self._described, notes=tuple(text.few_notes(self._described.notes)))
        return fill("result.html", {"result": described, "table": table})

    @cached_property
    def _described(self) -> Description:
        described = self._describe()
        title = text.abridged(plain(described.title))
        summary = text.abridged(plain(described.summary), 2 * text.LONGEST_NOTE)
        described = replace(described, title=title, summary=summary)
        if described.table is None and not described.printout:
            return replace(described, table=self.tidy())
        if described.table is not None and described.bounded:
            return replace(described, table=tables.with_bounds(described.table, described.bounded))
        return described

    def _table(self) -> pd.DataFrame:
        return self.tidy() if self._described.table is None else self._described.table

    @cached_property
    def _computed(self) -> dict[str, Figure | None]:
        return {}

    def _figure(self, name: str) -> Figure | None:
        return self._built(name, self._described.figures[name])

    def _built(self, name: str, build: Callable[[], Figure | None]) -> Figure | None:
        if name not in self._computed:
            with working(progress=False):
                self._computed[name] = build()
        return self._computed[name]

    def _figures(self) -> dict[str, Figure]:
        names = sorted(self._described.figures, key=lambda name: name not in DATA_FIGURES)
        every = {name: self._figure(name) for name in names}
        return {name: figure for name, figure in every.items() if figure is not None}

    def _section(self, title: str | None) -> tuple[Description, list[Figure]]:
        """Its part of a report, under its own title unless one is given."""
        described = self._described if title is None else replace(self._described, title=title)
        return described, list(self._figures().values())

    def _overview(self) -> dict[str, object]:
        """Its row in the table that opens a joined report."""
        return {"finding": self._described.summary}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Table(Result):
    """A table of results, as `compare`, `equivalence`, `pairwise`, `screen` and `power` return.

    Attributes
    ----------
    title, summary : str
        What was asked, and the finding in words.
    frame : DataFrame
        The rows; `tidy` gives a copy.
    shown : tuple of str
        The columns that are printed and reported; all of them if empty.
    n_shown : int or None
        How many of the first rows are printed and reported; all of them if None.
    bounded : tuple of int
        The rows whose p-values are shown as upper bounds, as no draw went as far as the statistic.
    facts : tuple of (str, str)
        The headline figures, each under a label.
    notes : tuple of str
        What a reader should know before trusting the rows.
    call : str
        The call that repeats it.
    seed : int or None
        The ``rng`` that replays it.
    groups : GroupSummary or None
        Where groups were compared, what the report says of them.
    """

    title: str
    frame: pd.DataFrame
    summary: str = ""
    shown: tuple[str, ...] = ()
    n_shown: int | None = None
    bounded: tuple[int, ...] = ()
    facts: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()
    figures: Figures = field(default_factory=dict)
    about: About = field(default_factory=About)
    call: str = ""
    seed: int | None = None
    groups: GroupSummary | None = None

    def tidy(self) -> pd.DataFrame:
        """Every row and column, as a new DataFrame."""
        return self.frame.copy()

    def _stored(self) -> dict[str, object]:
        return super()._stored() | {"shown": self.shown, "n_shown": self.n_shown}

    def _overview(self) -> dict[str, object]:
        return {"finding": text.abridged(self.summary, text.LONGEST_NOTE)}

    def _describe(self) -> Description:
        figures = dict(self.figures)
        if self.groups and self.groups.has_measures:
            figures.setdefault("data", self.groups.figure)
        return Description(
            title=self.title,
            summary=" ".join([self.summary, *(self.groups.told()[0] if self.groups else ())]),
            table=(self.frame[list(self.shown)] if self.shown else self.frame).iloc[: self.n_shown],
            bounded=self.bounded,
            facts=self.facts,
            notes=self.notes,
            figures=figures,
            about=self.about,
            call=self.call,
            groups=self.groups.table if self.groups else None,
        )


def report(
    results: Result | Iterable[Result] | Mapping[str, Result],
    path: FilePath | None = None,
    *,
    title: str = "Statistical report",
    templates: FilePath | None = None,
) -> Report:
    """Join results in one HTML document, under a summary table and contents.

    Parameters
    ----------
    results : list or dict of results
        Any of kstat's results. The keys of a dict become the sections' headings.
    path : str or path, optional
        Where to save the document.
    title : str
        The document's heading.
    templates : str or path, optional
        A folder whose ``report.html`` extends ``"kstat/report.html"`` and overrides blocks.

    Returns
    -------
    Report
        The page, with ``html`` and ``save(path)``.

    Notes
    -----
    Nothing is tested again, and no p-value is adjusted for the others.

    Examples
    --------
    >>> import kstat
    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2, 1, 4, 3, 7, 5, 6]}
    >>> tests = [kstat.hsic_test("y ~ x", data), kstat.dcov_test("y ~ x", data)]
    >>> kstat.report(tests, title="Two tests")
    Report(title='Two tests')
    """
    headed = _headed(results)
    parts = [result._section(heading or None) for heading, result in headed]
    rows = [{"question": name or one._described.title} | one._overview() for name, one in headed]
    return compose(str(title), parts, tables.cells(pd.DataFrame(rows)), path, templates)


def _headed(results: object) -> list[tuple[str, Result]]:
    if isinstance(results, Mapping):
        headed = [(str(heading), result) for heading, result in results.items()]
    elif isinstance(results, Iterable) and not isinstance(results, str | pd.DataFrame):
        headed = [("", result) for result in results]
    else:
        headed = [("", results)]
    for _, result in headed:
        if not isinstance(result, Result):
            raise KstatError(
                f"report takes a list of kstat's results, and found a {type(result).__name__}. "
                "Pass what a test returns, such as kstat.report([kstat.kernel_test(...)])."
            )
    if not 0 < len(headed) <= MOST_RESULTS:
        raise KstatError(
            f"report takes from 1 to {MOST_RESULTS} results, and found {len(headed):,}. "
            "For many tests at once, use kstat.screen."
        )
    return headed
