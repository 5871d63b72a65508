"""A screen by a named test: for many columns at once where it can be, and else pair by pair."""

import math
from collections.abc import Callable

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.columnwise import ColumnTests, Correlations, in_pieces
from kstat.errors import KstatError
from kstat.formula import as_groups
from kstat.formula.terms import Name
from kstat.inference.call import Call
from kstat.inference.options import RESAMPLES
from kstat.registry import GROUPS, FormulaTraits, RegisteredTest
from kstat.results import About, HTest
from kstat.studies.multiplicity import HypothesisFamily, PairResult
from kstat.studies.named import NamedTest, number_rows, pvalue_of
from kstat.studies.screened import ScreenedVariables

# Beyond so many rows times groups, the single test costs no more than its share of a batch.
MOST_MEMBERSHIPS = 10**7


class NamedScreen:
    """Each pair gets the p-value that the ``test`` gives it alone, under the call's seed."""

    def __init__(self, variables: ScreenedVariables, test: RegisteredTest) -> None:
        self.variables, self.are_groups = variables, GROUPS in test.requirements
        self.test = NamedTest(test, variables.call, variables.source, variables.wide.whole)
        self._abouts: dict[int, About] = {}

    def run(self, family: HypothesisFamily) -> About:
        """Fill the family in, and say how its pairs were tested."""
        if family.options.adjust == "maxT":
            raise KstatError('adjust="maxT" is for test="hsic" and "dcov"; use "holm"')
        is_open = np.ones(family.size, dtype=bool)
        if family.options.has_plain_rows and (found := self._columnwise()):
            tests, results = found
            family.n[tests], family.effect[tests] = results.n, self._effect(results.effect)
            family.statistic[tests], is_open[tests] = results.statistic, np.isnan(results.pvalue)
            family.pvalue[tests] = np.nan_to_num(results.pvalue, nan=1.0)
            family.null[tests] = "asymptotic"
            family.null[tests[results.is_exact]] = "permutation"
            if not is_open.all():
                # One single test checks the options, and describes the method.
                self._single(int(is_open.argmin()), family.call)
        family.resample(self._single, np.flatnonzero(is_open), start=RESAMPLES)
        speaker = min(self._abouts, key=family.pvalue.__getitem__, default=-1)
        own = About(f"Each pair was tested by {self.test.test.name}, on its own complete rows.")
        return own + self._abouts.get(speaker, About())

    def _effect(self, effect: Floats) -> Floats:
        """The sign of a difference would depend on the order of the groups."""
        return np.abs(effect) if self.are_groups else effect

    def _single(self, pair: int, call: Call) -> PairResult:
        variables, count = self.variables, call.options.n_resamples
        left, right = map(variables.terms, self._sides(pair))
        draws = {} if count == RESAMPLES else {"n_resamples": count}
        result = self.test(left, right, variables.source.given, **draws)
        if not isinstance(result, HTest):
            pvalue = pvalue_of(result, self.test.test.name)
            statistic = float(getattr(result, "statistic", math.nan))
            return PairResult(variables.model_frame(pair).cases, statistic, math.nan, pvalue, "", 0)
        self._abouts[pair] = result.about
        effect = np.array(math.nan if result.effect is None else result.effect)
        found = PairResult.of(result)._replace(effect=float(self._effect(effect)))
        return found if self.test.test.accepted(n_resamples=1) else found._replace(draws=0)

    def _sides(self, pair: int) -> tuple[int, int]:
        """The pair as it is written, unless a test of groups has its groups on the left.

        Where either could be the groups, the response is; but labels come before numbers.
        """
        variables = self.variables
        first, second = variables.pairs[pair].tolist()
        if variables.wide.side == "left":
            return second, first
        if not self.are_groups:
            return first, second
        groups, other = (first, second) if variables.has_response else (second, first)
        if not self._has_levels(groups) or self._labels(other) > self._labels(groups):
            groups, other = other, groups
        if not self._has_levels(groups):
            raise KstatError(f"{self.test.test.name} needs {GROUPS.words}")
        return other, groups

    def _has_levels(self, variable: int) -> bool:
        return FormulaTraits(self.variables.model(variable)).has_levels[0]

    def _labels(self, variable: int) -> int:
        """2 for labels that cannot be a response; 1 for two labels, or a response of two values."""
        model = self.variables.model(variable)
        is_nominal, count = model.blocks[0].is_nominal, FormulaTraits(model).distinct[0]
        is_response = variable == 0 and self.variables.has_response
        return int(is_nominal or is_response) if count == 2 else 2 * is_nominal

    def _columnwise(self) -> tuple[Integers, ColumnTests] | None:
        if function := self.test.of_groups:
            return self._against_groups(function)
        return self._correlations(make) if (make := self.test.of_numbers) else None

    def _against_groups(
        self, function: Callable[[Floats, Integers], ColumnTests]
    ) -> tuple[Integers, ColumnTests] | None:
        variables = self.variables
        tests = np.flatnonzero(variables.are_numbers[1:])
        if variables.source.given or not (variables.has_response and len(tests)):
            return None
        model, is_written = variables.model(0), variables.wide.side == "left"
        if not (is_written or self._has_levels(0)) or not model.blocks[0].has_columns:
            return None
        labels = as_groups(model.blocks[0]).values
        if model.n * labels.max() > MOST_MEMBERSHIPS:
            return None

        def work(piece: slice) -> ColumnTests:
            values = variables.numbers(tests[piece] + 1)
            return function(values[:, model.rows] if model.n_dropped else values, labels)

        found = in_pieces(work, len(tests), model.n)
        if not all(isinstance(term.expression, Name) for term in variables.terms(0)):
            # Groups such as I(age > median(age)) are made anew on each pair's rows.
            found.pvalue[found.n < model.n] = np.nan
        return tests, found

    def _correlations(
        self, make: Callable[[Floats], Correlations]
    ) -> tuple[Integers, ColumnTests] | None:
        variables = self.variables
        is_usable = variables.are_numbers.copy()
        for at, ([term, *more], model) in variables.typed.items():
            is_binary = len(model.blocks[0].variables[0].levels) == 2
            is_usable[at] |= is_binary and not more and isinstance(term.expression, Name)
        tests = np.flatnonzero(is_usable[variables.pairs].all(axis=1))
        z = number_rows(variables.source, variables.source.given)
        if np.isnan(z).all(axis=1).any() or np.isinf(z).any() or not len(tests):
            return None
        values = np.vstack([z, variables.numbers(np.flatnonzero(is_usable))])
        places = len(z) + np.cumsum(is_usable) - 1
        given = np.broadcast_to(np.arange(len(z)), (len(tests), len(z)))
        return tests, make(values)(np.hstack([places[variables.pairs[tests]], given]))
