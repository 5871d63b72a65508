"""The tests behind a causal graph: of two variables given some others, many at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kstat.auto import kernel_test
from kstat.classical.columnwise import Correlations
from kstat.conditional import SharedRegressions
from kstat.errors import KstatError
from kstat.formula import ModelFrame, Source, Term
from kstat.inference.scheme import with_cases_as_needed
from kstat.learning.pc import EdgeTest, Nodes, Pair, Task
from kstat.registry import GIVEN, lookup
from kstat.regression.covariates import Regressor
from kstat.regression.residualiser import RegressorError
from kstat.runtime import checkpoint, parallel_map
from kstat.studies.named import NamedTest, ReturnError, number_rows, pvalue_of

LEAST_ROWS = 20


def _model_frame(source: Source, terms: list[Term], task: Task) -> ModelFrame | None:
    """None if the rows are too few, or one of the two is constant in them."""
    (a, b), given = task
    try:
        model = source.subset([terms[a]], [terms[b]], given=[terms[z] for z in given])
    except KstatError:
        return None
    return model if model.cases >= LEAST_ROWS else None


class KciTester:
    """Tests that are given one set, and keep the same rows, share their regressions."""

    def __init__(self, source: Source, terms: list[Term], regressor: Regressor) -> None:
        self._source, self._terms, self._regressor = source, terms, regressor
        self._has_gaps = [source.missing(term) is not None for term in terms]

    def __call__(self, tasks: Sequence[Task]) -> list[EdgeTest | None]:
        alike: dict[tuple[Nodes, Nodes], list[Pair]] = {}
        for pair, given in tasks:
            gappy = tuple(end for end in pair if self._has_gaps[end])
            alike.setdefault((given, gappy), []).append(pair)
        batches = [[(pair, given) for pair in pairs] for (given, _), pairs in alike.items()]
        tests: dict[Task, EdgeTest] = {}
        for found in parallel_map(self._on_same_rows, batches, "Conditioning sets"):
            tests |= found
        return [tests.get(task) for task in tasks]

    def _on_same_rows(self, tasks: list[Task]) -> dict[Task, EdgeTest]:
        shared, tests = SharedRegressions(self._regressor), {}
        for task in tasks:
            checkpoint()
            if (model := _model_frame(self._source, self._terms, task)) is None:
                continue
            try:
                model = with_cases_as_needed(model)
                y, x = model.blocks
                pvalue = shared.pvalue(y, x, model.given, counts=model.counts)
            except RegressorError:
                raise
            except KstatError:
                continue
            if pvalue is not None:
                tests[task] = EdgeTest(pvalue, task[1], model.cases)
        return tests


class NamedTester:
    """Each task gets the p-value of the single call. ``refusals`` holds what that had against some.

    A test that refuses a pair with nothing given, or every pair with something given, does not fit
    these variables, and the search ends with its reason.
    """

    def __init__(self, test: NamedTest, terms: list[Term]) -> None:
        self._test, self._terms = test, terms
        needs_bar = GIVEN in test.test.requirements
        self._marginal = replace(test, test=lookup(kernel_test)) if needs_bar else test
        self.refusals: list[str] = []
        self._has_conditioned = False

    @cached_property
    def correlations(self) -> Correlations | None:
        """The tests among the columns of numbers, if they can be made together."""
        make = self._test.of_numbers
        return make(number_rows(self._test.source, self._terms)) if make else None

    def __call__(self, tasks: Sequence[Task]) -> list[EdgeTest | None]:
        tests: list[EdgeTest | None] = [None] * len(tasks)
        by_size: dict[int, list[int]] = {}
        for at, (_, given) in enumerate(tasks if self.correlations else ()):
            by_size.setdefault(len(given), []).append(at)
        for places in by_size.values():
            assert self.correlations is not None
            found = self.correlations(np.array([tasks[at][0] + tasks[at][1] for at in places]))
            for at, pvalue, n in zip(places, found.pvalue.tolist(), found.n.tolist(), strict=True):
                if pvalue >= 0 and n >= LEAST_ROWS:
                    tests[at] = EdgeTest(pvalue, tasks[at][1], n)
        rest = [at for at, test in enumerate(tests) if test is None]
        singles = parallel_map(self._single, [tasks[at] for at in rest], "Tests")
        for at, test in zip(rest, singles, strict=True):
            tests[at] = test
        self._has_conditioned = self._has_conditioned or any(t and t.given for t in tests)
        if self.refusals and not self._has_conditioned:
            raise KstatError(f"{min(self.refusals)}; or choose another test")
        return tests

    def _single(self, task: Task) -> EdgeTest | None:
        if (model := _model_frame(self._test.source, self._terms, task)) is None:
            return None
        ((a, b), given), terms = task, self._terms
        test = self._test if model.given else self._marginal
        try:
            result = test((terms[a],), (terms[b],), tuple(terms[z] for z in given))
        except (RegressorError, ReturnError):
            raise
        except KstatError as error:
            if not given:
                raise
            self.refusals.append(str(error).rstrip("."))
            return None
        return EdgeTest(pvalue_of(result, test.test.name), given, model.cases)
