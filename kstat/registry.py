"""Every test once: its function, what it detects, which formulas it fits, and what it costs.

`compare`, `power`, `screen`, `pairwise` and the command line all look names up here.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import numpy as np

from kstat.auto import kernel_test
from kstat.checks import require_choice
from kstat.classical.columnwise import Correlations, kruskal_tests, t_tests, wilcox_tests
from kstat.classical.correlation import METHODS, Method, cor_test
from kstat.classical.functional_correlation import functional_cor_test
from kstat.classical.kolmogorov_smirnov import ks_test
from kstat.classical.means import t_test
from kstat.classical.mic import ALPHA, CLUMPS, grid_seconds, mic_test
from kstat.classical.mutual_information import NEIGHBOURS, mi_test, search_seconds
from kstat.classical.ranks import kruskal_test, wilcox_test
from kstat.classical.runs import friedman_rafsky_test, runs_test
from kstat.classical.tables import chisq_test, power_divergence_test
from kstat.codes import are_levels
from kstat.conditional import hsconic_test, kci_test
from kstat.errors import KstatError
from kstat.fit.public import gof_test
from kstat.fit.textbook import Textbook
from kstat.formula import ModelFrame
from kstat.hsic.methods import DCOV, ENERGY, HSIC, MMD
from kstat.hsic.public import dcov_test, energy_test, hsic_test, mmd_test
from kstat.hsnic import hsnic_test
from kstat.inference.problem import KernelTest
from kstat.inference.scheme import is_categorical
from kstat.runtime import cost
from kstat.series.changepoint import changepoint_test
from kstat.series.serial import serial_test
from kstat.variance.dispersion import dispersion_test

Test = str | Callable[..., Any]
Tests = Test | Iterable[Test] | Mapping[str, Test]

# Numbers count as levels if they take this few values, each in this many rows on average. That is
# stricter than FEW_LEVELS, as it takes the tests for measurements off the list. Set by judgement.
FEW_VALUES, ROWS_A_VALUE = 10, 5


@dataclass(frozen=True, eq=False)
class FormulaTraits:
    """The facts about an evaluated formula that decide which tests fit it."""

    model: ModelFrame

    @cached_property
    def group_side(self) -> int | None:
        """The side that holds groups, the right if both could."""
        if self.model.one_sided:
            return None
        return next((side for side in (1, 0) if self.has_levels[side]), None)

    @cached_property
    def has_levels(self) -> list[bool]:
        """Whether each block holds only categories, and columns of a few values that repeat."""
        few = min(max(self.model.cases // ROWS_A_VALUE, 2), FEW_VALUES)
        return [
            all(
                v.is_categorical or (v.has_columns and are_levels(v.values, few))
                for v in block.variables
            )
            for block in self.model.blocks
        ]

    @cached_property
    def distinct(self) -> list[int]:
        """The number of values in each block's first column."""
        firsts = (
            block.variables[0].values.reshape(self.model.n, -1) for block in self.model.blocks
        )
        return [len(np.unique(values[:, 0])) for values in firsts]

    @property
    def widths(self) -> list[int]:
        return [sum(v.values[:1].size for v in block.variables) for block in self.model.blocks]

    @property
    def response_side(self) -> int:
        return 1 if self.group_side == 0 else 0

    @property
    def response_width(self) -> int:
        return self.widths[self.response_side]


@dataclass(frozen=True)
class Requirement:
    """What a test asks of the formula, in words that follow "Needs"."""

    words: str
    holds: Callable[[FormulaTraits], bool]


def _kinds(traits: FormulaTraits) -> set[str]:
    return {variable.kind for block in traits.model.blocks for variable in block.variables}


GROUPS = Requirement(
    "groups on one side; write C(x) for a number x whose values are levels",
    lambda traits: traits.group_side is not None,
)
TWO_SIDES = Requirement("a formula with two sides", lambda traits: len(traits.model.blocks) == 2)
GIVEN = Requirement("a variable behind the bar", lambda traits: traits.model.given is not None)
STRATA = Requirement(
    "categories behind the bar; write C(z) for a number z whose values are levels",
    lambda traits: traits.model.given is None or is_categorical(traits.model),
)
PLAIN = Requirement(
    "numbers or categories", lambda traits: all(b.has_columns for b in traits.model.blocks)
)
ORDERED = Requirement(
    "numbers or ranks on both sides", lambda traits: "nominal" not in _kinds(traits)
)
ONE_EACH = Requirement("one column on each side", lambda traits: traits.widths == [1, 1])
MEASURED = Requirement(
    "a response that is no unordered category",
    lambda traits: all(
        variable.kind != "nominal"
        for variable in traits.model.blocks[traits.response_side].variables
    ),
)
ONE_RESPONSE = Requirement("one response", lambda traits: traits.response_width == 1)
TABLE = Requirement("categories on both sides", lambda traits: all(traits.has_levels))

OF_GROUPS = (GROUPS, STRATA, PLAIN, MEASURED)
OF_RANKS = (*OF_GROUPS, ONE_RESPONSE)
OF_BLOCKS = (TWO_SIDES, STRATA, PLAIN)
OF_COLUMNS = (TWO_SIDES, PLAIN, ORDERED, ONE_EACH)


@dataclass(frozen=True)
class RegisteredTest:
    """A function of a formula and data, and what the studies need to know of it.

    ``seconds`` estimates the time of so many draws, for a test that can be slow. ``measure`` is
    the statistic of a test with fixed kernels, which a study may compute for many pairs at once.
    ``columnwise`` gives a classical test's p-values for many columns at once.
    """

    function: Callable[..., Any]
    detects: str = ""
    requirements: tuple[Requirement, ...] = ()
    seconds: Callable[[FormulaTraits, int], float] = lambda traits, draws: 0.0
    measure: KernelTest | None = None
    label: str = ""
    columnwise: Callable[..., Any] | None = None

    @property
    def is_own(self) -> bool:
        """Whether it is one of kstat's functions, or a ``partial`` of one."""
        function = getattr(self.function, "func", self.function)
        return getattr(function, "__module__", "").startswith("kstat.")

    @property
    def is_of_one_variable(self) -> bool:
        function = getattr(self.function, "func", self.function)
        return function in (gof_test, serial_test, changepoint_test)

    @property
    def name(self) -> str:
        return self.label or getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def short_name(self) -> str:
        return self.name.removesuffix("_test")

    def unmet(self, traits: FormulaTraits) -> Requirement | None:
        """The first requirement that the formula fails; None if the test fits it."""
        return next((each for each in self.requirements if not each.holds(traits)), None)

    def accepted(self, **options: object) -> dict[str, Any]:
        """Those of the options that are set, that the test takes, and that no ``partial`` fixes."""
        fixed = getattr(self.function, "keywords", {})
        names = inspect.signature(self.function).parameters.keys() - fixed.keys()
        return {key: value for key, value in options.items() if value is not None and key in names}


def _tree_seconds(traits: FormulaTraits, draws: int) -> float:
    width = traits.response_width
    return cost.seconds(multiply_adds=9 * traits.model.n**2 * (width + 6)) if width > 1 else 0.0


def _mi_seconds(traits: FormulaTraits, draws: int) -> float:
    n = traits.model.n
    return draws * search_seconds(n, sum(traits.widths), NEIGHBOURS, n / max(traits.distinct))


def _mic_seconds(traits: FormulaTraits, draws: int) -> float:
    return draws * grid_seconds(traits.model.n, ALPHA, CLUMPS, traits.distinct)


def _local_seconds(traits: FormulaTraits, draws: int) -> float:
    """For the tests that permute among rows with near values of z."""
    return 0.0 if STRATA.holds(traits) else cost.seconds(values=500 * traits.model.n * draws)


def _correlation(method: Method, detects: str, *more: Requirement) -> RegisteredTest:
    function = partial(cor_test, method=method)
    label, requirements = f"cor_test ({method})", (*OF_COLUMNS, *more)
    return RegisteredTest(function, detects, requirements, label=label, columnwise=Correlations)


def _normality(method: Textbook, name: str, detects: str) -> RegisteredTest:
    return RegisteredTest(partial(gof_test, method=method), detects, label=f"gof_test ({name})")


_TESTS = (
    RegisteredTest(kernel_test, "anything, at any scale"),
    RegisteredTest(mmd_test, "any difference", (GROUPS, STRATA), measure=MMD),
    RegisteredTest(energy_test, "any difference", (GROUPS, STRATA), measure=ENERGY),
    RegisteredTest(hsic_test, "any dependence", (STRATA,), measure=HSIC),
    RegisteredTest(hsnic_test, "any dependence, fine ones too", (), _local_seconds),
    RegisteredTest(dcov_test, "any dependence", (STRATA,), measure=DCOV),
    RegisteredTest(kci_test, "any dependence left", (TWO_SIDES, GIVEN)),
    RegisteredTest(hsconic_test, "any dependence left", (TWO_SIDES, GIVEN), _local_seconds),
    RegisteredTest(t_test, "a difference in mean", (GROUPS, PLAIN, MEASURED), columnwise=t_tests),
    RegisteredTest(wilcox_test, "a shift, or unlike spreads", OF_RANKS, columnwise=wilcox_tests),
    RegisteredTest(kruskal_test, "a shift, or unlike spreads", OF_RANKS, columnwise=kruskal_tests),
    RegisteredTest(ks_test, "any difference, best a shift", OF_RANKS),
    RegisteredTest(runs_test, "any difference, weakly", OF_RANKS),
    RegisteredTest(friedman_rafsky_test, "any difference, weakly", OF_GROUPS, _tree_seconds),
    _correlation("pearson", "a straight-line trend"),
    _correlation("spearman", "a monotonic trend"),
    _correlation("kendall", "a monotonic trend", STRATA),
    _correlation("xi", "left as a function of right", STRATA),
    RegisteredTest(chisq_test, "any dependence of levels", (*OF_BLOCKS, TABLE)),
    RegisteredTest(power_divergence_test, "dependence on a coarse grid", OF_BLOCKS),
    RegisteredTest(mi_test, "any dependence, best if local", OF_BLOCKS, _mi_seconds),
    RegisteredTest(mic_test, "any dependence, best a curve", (*OF_COLUMNS, STRATA), _mic_seconds),
    RegisteredTest(functional_cor_test, "smooth dependence", OF_BLOCKS),
)
TESTS = {test.name: test for test in _TESTS}
# For a formula of one variable, the question is whether it is normal.
NORMALITY_TESTS = {
    test.name: test
    for test in (
        RegisteredTest(gof_test, "any departure from normality"),
        _normality("shapiro", "Shapiro-Wilk", "skewness, long or short tails"),
        _normality("anderson", "Anderson-Darling", "any departure, best in the tails"),
        _normality("ks", "Kolmogorov-Smirnov", "any departure, best in the middle"),
    )
}
# A correlation also goes by its method, and cor_test itself leaves the method open.
_NAMES: dict[str, RegisteredTest] = {
    **TESTS,
    **NORMALITY_TESTS,
    "serial_test": RegisteredTest(serial_test, "dependence on the past"),
    "changepoint_test": RegisteredTest(changepoint_test, "a change at some time"),
    "cor_test": RegisteredTest(cor_test, columnwise=Correlations),
    # It asks another question than the tests of equal distributions, so it is run only by name.
    "dispersion_test": RegisteredTest(dispersion_test, "a difference in spread", (GROUPS, STRATA)),
    **{str(method): TESTS[f"cor_test ({method})"] for method in METHODS},
}


def find(test: object) -> RegisteredTest | None:
    """The test of this name, with or without "_test", or of this function.

    A ``partial`` of a registered function keeps its properties. Any other function has none.

    >>> find("hsic").name, find("t.test").name, find("spearman").name, find("anything")
    ('hsic_test', 't_test', 'cor_test (spearman)', None)
    """
    if isinstance(test, str):
        name = re.sub("[.-]", "_", test.lower())
        return _NAMES.get(name) or _NAMES.get(f"{name}_test")
    if not callable(test):
        return None
    if registered := next((each for each in _NAMES.values() if each.function is test), None):
        return registered
    if not isinstance(test, partial):
        return RegisteredTest(test)
    inner = lookup(test.func)
    try:
        inspect.signature(test.func).bind_partial(*test.args, **test.keywords)
    except TypeError as error:
        raise KstatError(f"the options in partial() do not fit {inner.name}: {error}") from None
    options = ", ".join(f"{name}={value!r}" for name, value in test.keywords.items())
    return replace(inner, function=test, label=f"{inner.name}({options})")


def lookup(test: object, among: Collection[str] = ()) -> RegisteredTest:
    """As `find`, but refuse what is no test, or none of those whose short names are ``among``."""
    found = find(test)
    if among and (found is None or found.short_name not in among):
        require_choice("test", test, among)
    if found is None:
        near = get_close_matches(str(test), _NAMES, 1)
        advice = f"did you mean {near[0]}?" if near else f"choose from {', '.join(_NAMES)}"
        raise KstatError(f"{test!r} is neither a function nor the name of a test; {advice}")
    return found


def labelled(tests: Tests, synonyms: Mapping[str, str] = {}) -> dict[str, RegisteredTest]:
    """One test, a list of them, or a dict that labels them, as each test under its label."""

    def look(test: Test) -> RegisteredTest:
        return lookup(synonyms.get(test, test) if isinstance(test, str) else test)

    if isinstance(tests, Mapping):
        chosen = {str(label): look(test) for label, test in tests.items()}
    else:
        several = tests if isinstance(tests, Iterable) and not isinstance(tests, str) else [tests]
        chosen = {}
        for test in map(look, several):
            if test.name in chosen:
                raise KstatError(f"two tests are called {test.name}; pass a dict that labels them")
            chosen[test.name] = test
    if not chosen:
        raise KstatError('tests is empty; name at least one, such as "kernel_test"')
    return chosen
