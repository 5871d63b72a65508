"""A test that the user has named, run on some of a formula's terms."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.columnwise import ColumnTests, Correlations
from kstat.errors import KstatError
from kstat.formula import Source
from kstat.formula.terms import Term, Terms, spell
from kstat.inference.call import Call
from kstat.inference.options import DESIGN
from kstat.registry import RegisteredTest

# The options of a study that go to its test, if the user has set them.
PASSED_ON = (
    *("kernel", "bandwidth", "scale", "exponent", "null", "n_resamples", "regressor"),
    *DESIGN,
)


@dataclass(frozen=True, eq=False)
class NamedTest:
    """The ``test`` with the options of a study's ``call``, on the ``data`` of ``source``."""

    test: RegisteredTest
    call: Call
    source: Source
    data: Any

    def __post_init__(self) -> None:
        if self.test.is_of_one_variable:
            raise KstatError(
                f"{self.call.name} needs a test of two variables, and {self.test.name} is of one"
            )
        for name in self._options.keys() - self.test.accepted(**self._options).keys():
            is_fixed = name in getattr(self.test.function, "keywords", {})
            fault = f"has {name}= fixed already" if is_fixed else f"takes no {name}="
            raise KstatError(f"{self.test.name} {fault}; leave it out")

    @cached_property
    def _options(self) -> dict[str, Any]:
        return {name: self.call.changed[name] for name in PASSED_ON if name in self.call.changed}

    @property
    def keywords(self) -> dict[str, Any]:
        """The options that are set, in the call or in a ``partial``."""
        return {**getattr(self.test.function, "keywords", {}), **self._options}

    def __call__(self, left: Terms, right: Terms, given: Terms, **options: Any) -> Any:
        """The test of ``left ~ right | given``."""
        options = self._options | self.test.accepted(rng=self.call.seed, **options)
        formula = spell((left, right), given, False)
        return self.test.function(formula, self._columns((*left, *right, *given)), **options)

    def _columns(self, terms: Terms) -> Any:
        """kstat's own tests get only their columns, ready typed, since a frame may be wide."""
        if not self.test.is_own or any(term.metric for term in terms):
            return self.data
        frame, options = self.source.frame, self.source.design.terms
        names = [name for term in (*terms, *options) for name in term.columns]
        if any(name in self.keywords for name in DESIGN) and not options:
            return self.data
        return {name: frame[name] for name in names}

    def _columnwise(self, function: Callable[..., Any]) -> Mapping[str, Any] | None:
        """The options for a function of many columns, unless it lacks one that bears on it."""
        keywords = self.keywords
        for name in ("n_resamples", "rng", "n_jobs", "progress", "conf_level"):
            keywords.pop(name, None)
        is_known = keywords.keys() <= inspect.signature(function).parameters.keys()
        has_law = keywords.get("null", "auto") in ("auto", "asymptotic")
        return keywords if is_known and has_law else None

    @property
    def of_groups(self) -> Callable[[Floats, Integers], ColumnTests] | None:
        """The test of many columns against the same groups, if there is one."""
        function = self.test.columnwise
        if function is None or function is Correlations:
            return None
        keywords = self._columnwise(function)
        return None if keywords is None else partial(function, **keywords)

    @property
    def of_numbers(self) -> Callable[[Floats], Correlations] | None:
        """What makes the tests among many columns of numbers, if anything does."""
        keywords = self._columnwise(Correlations) if self.test.columnwise is Correlations else None
        if keywords is None or keywords.get("method", "pearson") not in ("pearson", "spearman"):
            return None
        return partial(Correlations, **keywords)


def number_rows(source: Source, terms: Sequence[Term]) -> Floats:
    """A row for each term, with NaN where it is missing; or throughout, if it is no number."""
    rows = np.full((len(terms), source.frame.n_rows), np.nan)
    for row, term in zip(rows, terms, strict=True):
        if term.is_column and (column := source.frame[term.name]).is_measured:
            gaps = False if column.missing is None else column.missing
            row[:] = np.where(gaps, np.nan, column.values)
    return rows


def pvalue_of(result: object, label: str) -> float:
    """What the test of this label returned, as a p-value."""
    pvalue = getattr(result, "pvalue", result)
    if isinstance(pvalue, bool) or not (isinstance(pvalue, Real) and 0 <= float(pvalue) <= 1):
        found = repr(pvalue) if len(repr(pvalue)) < 40 else f"a {type(pvalue).__name__}"
        raise ReturnError(
            f"{label} must return a p-value, or a result that has a pvalue; it gave {found}"
        )
    return float(pvalue)


class ReturnError(KstatError):
    """A function of the user's did not return a p-value."""
