"""The record that describes a classical test, and its way through `calibrate` to a result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.laws import extremity, law_pvalue
from kstat.classical.orders import Mass, Orders, Permuted, RandomTables
from kstat.classical.sample import WITHIN, Sample
from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.grams.centred import Strata
from kstat.inference.calibrate import calibrate
from kstat.inference.options import Options
from kstat.inference.problem import ENUMERABLE_ROWS
from kstat.inference.result import build_result, reported_pvalue
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Draws, Statistic
from kstat.nulls.permutations import BATCH_VALUES, Permutations
from kstat.nulls.tables import CELL_VALUES
from kstat.render.figures import Figure
from kstat.render.numbers import number
from kstat.results import About, Details, HTest, Interval, Law, NullDistribution, Question
from kstat.results.data_figures import data_figures, sides
from kstat.results.data_panels import margin_panel
from kstat.results.null import NullKind, Tail
from kstat.runtime import cost, parallel_map, seeded_map, spans, working

# Seconds in the cost model: of one piece of work, and the most that is taken on unasked.
PIECE_SECONDS, MOST_SECONDS = 0.02, 300
# Classical tests are expected to be quick, so they settle for fewer draws sooner (by judgement).
IMPATIENCE = 3
# Draws that the user asks for are made however long they take, unless even so few are too slow.
FEWEST_GUESSED = 10
# Tables are drawn once there are more cases than this, and than this to a cell, or for rows without
# counts the third. Permuting fewer is as quick. The null is the same either way.
PERMUTED_CASES, CASES_A_CELL, ROWS_A_CELL = 1000, 4, 20

UNSAFE_LAW_NOTE = (
    "The limit law is not to be trusted for these rows, so they were permuted; "
    'null="asymptotic" gives the textbook p-value.'
)
BY_LAW = Details()
EXACT = Details(about=About("The p-value is exact, over all permutations of the rows."))
FLOORED = About(
    "Permutations, which are exact only if the spreads are equal, gave a smaller p-value than the "
    "limit law, so the law's is reported. If one of three or more groups was tiny, the law of a "
    "weighted comparison had half the denominator's degrees of freedom."
)
CONSTANT_NOTE = "The statistic is the same in every permutation, so it can detect nothing here."


@dataclass(frozen=True)
class Shortcut:
    """So many values of a statistic under its exact null, and what those draws are called."""

    draw: Callable[[int, np.random.Generator], Floats]
    title: str = "tables with the same margins"


def fixed(value: float) -> Permuted:
    """A statistic that is known for the observed pairing alone."""
    return lambda orders: np.full(len(orders), value)


def sign_flips(values: Floats, mass: Mass, statistic: Callable[[Floats], Floats]) -> Shortcut:
    """A statistic of the sum of these values, when each case takes a random sign."""

    def draw(count: int, rng: np.random.Generator) -> Floats:
        sizes, codes = np.unique(np.abs(values), return_inverse=True)
        cases = np.bincount(codes, mass).astype(np.int64)

        def sums(batch: slice, stream: np.random.Generator) -> Floats:
            heads = stream.binomial(cases, 0.5, (batch.stop - batch.start, len(cases)))
            return np.asarray((2 * heads - cases) @ sizes)

        batches = spans(count, 1 + BATCH_VALUES // len(cases))
        return statistic(np.concatenate(list(seeded_map(sums, batches, rng, "Flipping signs"))))

    return Shortcut(draw, "random signs")


@dataclass(kw_only=True, eq=False)
class ClassicalTest:
    """A statistic on one sample, the ways to judge it, and the words of its result.

    ``permuted`` maps a batch of `Orders` to the statistic of each, at a cost of ``seconds`` for
    each pairing of the rows held, beyond the shuffling. The automatic null is the limit ``law`` if
    it ``is_law_safe``; else ``exact``, which maps the observed value to its p-value; else
    permutations, from which a ``shortcut`` draws so many values without moving the rows.

    Two-sided tests measure from the law's mean, less the ``continuity`` correction, or double the
    smaller tail of the permutations if it ``is_equal_tailed``. A permutation p-value is raised to
    that under the ``bounding_law``. ``effect`` names an estimate, by default the first, or else the
    statistic itself; ``direction`` says what its sign means.

    A loop that reads only p-values should pay for nothing else. So the observed ``value`` may be
    given, and ``later`` may give any fields that the p-value does not need, when they are read.
    """

    title: str
    name: str
    permuted: Permuted
    about: About
    hypothesis: str = ""
    alternative: str = "greater"
    tail: Tail = "upper"
    direction: str = ""
    is_direction_plain: bool = False
    aspect: str | None = None
    law: Law | None = None
    is_law_safe: bool = False
    bounding_law: Law | None = None
    is_equal_tailed: bool = False
    continuity: float = 0.0
    exact: Callable[[float], float] | None = None
    shortcut: Shortcut | None = None
    can_permute: bool = True
    seconds: float = 0.0
    parameters: Mapping[str, float | str] = field(default_factory=dict)
    estimate: Mapping[str, float] = field(default_factory=dict)
    effect: str | None = None
    effect_value: float | None = None
    interval: Callable[[], Interval | None] | Interval | None = None
    value: float | None = None
    later: Callable[[], Mapping[str, Any]] | None = None

    def completed(self) -> "ClassicalTest":
        """With the fields that were left for later."""
        return replace(self, **self.later(), later=None) if self.later else self


_exchangeable = lru_cache(maxsize=64)(ResamplingScheme)


def run(sample: Sample, test: ClassicalTest) -> HTest:
    """Judge the statistic against the null that the call asks for."""
    call = sample.call
    if "conf_level" in call.changed and (test := test.completed()).interval is None:
        raise KstatError(f"{test.title} has no confidence interval; leave conf_level out")
    scheme = _exchangeable(sample.n)
    if sample.is_stratified:
        scheme = replace(scheme, strata=Strata(sample.strata))
    null = calibrate(ClassicalStatistic(test, sample), scheme, call.options, call.seed)
    whole = partial(_result, sample, test, null)
    return HTest.deferred(null.observed, reported_pvalue(null), whole)


def _result(sample: Sample, test: ClassicalTest, null: NullDistribution) -> HTest:
    call, model = sample.call, sample.model
    with working(1, call.options.progress, call.name), np.errstate(over="ignore", invalid="ignore"):
        test = test.completed()
    asks, figures = None, data_figures(model, groups=sample.groups)
    if sample.is_single:
        kind: Literal["mean", "centre"] = "mean" if test.aspect == "mean" else "centre"
        asks = Question(kind, (sample.name(0),), aspect=number(sample.mu))
        figures = {"data": partial(_sample_figure, model)}
    claim = ""
    if sample.direction.sign or (sample.mu and not sample.is_single):
        claim = "the " + test.hypothesis.removeprefix("the ")
    return build_result(
        call,
        model,
        test.title.removesuffix(WITHIN) if WITHIN in null.title else test.title,
        replace(null, statistic_name=test.name, tail=test.tail),
        Details(parameters=test.parameters, about=test.about, figures=figures),
        groups=sample.groups,
        aspect=test.aspect,
        asks=asks,
        claim=claim,
        is_seeded=null.draws is not None,
        alternative=test.alternative,
        hypothesis=test.hypothesis,
        direction=test.direction,
        is_direction_plain=test.is_direction_plain,
        estimate=test.estimate,
        effect_name=test.effect or next(iter(test.estimate), "effect"),
        effect_value=null.observed if test.effect == test.name else test.effect_value,
        interval=test.interval,
    )


def _sample_figure(model: ModelFrame) -> Figure:
    """The distribution of each of one sample's first columns."""
    panels, sentences = zip(*map(margin_panel, sides(model, groups=False)[0][:3]), strict=True)
    return Figure("The data", " ".join(sentences), list(panels))


@dataclass(eq=False)
class ClassicalStatistic(Statistic):
    """A classical test's statistic, as `calibrate` asks for it."""

    nulls = ("auto", "permutation", "asymptotic")
    has_stratified_limit = True

    test: ClassicalTest
    sample: Sample

    @property
    def lacks(self) -> Mapping[str, str]:
        name = self.sample.call.name
        if not self.test.can_permute:
            return {"permutation": f'{name} cannot permute these rows; leave null="auto"'}
        if self.test.law:
            return {}
        refusal = f'{name} has no limit law for these rows; leave null="auto", which permutes'
        return {"asymptotic": refusal}

    def _observed(self) -> float:
        value = self.test.value
        return self.sample.observed(self.test.permuted) if value is None else float(value)

    def permutes_quickly(self, options: Options) -> bool:
        return False  # The textbook's p-value is what users expect, wherever it is safe.

    def is_limit_safe(self) -> bool:
        return self.test.is_law_safe and self.test.law is not None

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        law, value = self.test.law, self._observed()
        assert law is not None
        title = "with continuity correction" if self.test.continuity else ""
        pvalue = self._law_pvalue(value, law)
        return NullDistribution(
            kind, observed=value, pvalue=pvalue, title=title, limit=law, details=BY_LAW
        )

    def _law_pvalue(self, value: float, law: Law) -> float:
        return float(law_pvalue(law, value, self.test.tail, self.test.continuity))

    def exact(self) -> NullDistribution | None:
        if self.test.exact is None:
            return None
        value = self._observed()
        return NullDistribution(
            "permutation",
            observed=value,
            pvalue=self.test.exact(value),
            title="exact",
            limit=self.test.law,
            details=EXACT,
        )

    @cached_property
    def _codes(self) -> tuple[Integers, Integers]:
        """The distinct rows of either side."""
        return dense_codes(*self.sample.y.T), dense_codes(*self.sample.x.T)

    @cached_property
    def _tables(self) -> RandomTables | None:
        """The tables between those rows, if they are far smaller than the cases.

        Only a test that takes counts can be trusted to read the masses of its `Orders`.
        """
        sample, counts = self.sample, self.sample.model.counts
        if not sample.call.takes_counts or sample.cases <= PERMUTED_CASES:
            return None
        each = ROWS_A_CELL if counts is None else CASES_A_CELL
        counts = np.ones(sample.n, np.int64) if counts is None else counts
        tables = RandomTables(*self._codes, sample.strata, counts)
        return tables if each * tables.size < sample.cases else None

    @cached_property
    def _rows(self) -> Integers:
        """The row of each case, for cases so few that they are permuted one by one."""
        counts, rows = self.sample.model.counts, np.arange(self.sample.n)
        return rows if counts is None else rows.repeat(counts)

    @property
    def _seconds_a_draw(self) -> float:
        slots = self._tables.size if self._tables else self.sample.cases
        drawing = cost.seconds(
            values=CELL_VALUES * slots if self._tables else 0, shuffled_rows=slots
        )
        return drawing + self.test.seconds * (slots / self.sample.n)

    def seconds(self, count: int) -> float:
        return 0.0 if self.test.shortcut else IMPATIENCE * count * self._seconds_a_draw

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws | None:
        shortcut = self.test.shortcut or (self._tables and Shortcut(self._drawn_tables))
        if not shortcut:
            return None
        values = np.append(self._observed(), shortcut.draw(count, rng))
        return replace(self._draws(values), title=f"{count} {shortcut.title}")

    def _drawn_tables(self, count: int, rng: np.random.Generator) -> Floats:
        self._require_time(count)
        tables = self._tables
        assert tables is not None
        size = self._batch_size(tables.size)

        def values(batch: slice, stream: np.random.Generator) -> Floats:
            drawn = tables.draw(batch.stop - batch.start, stream, size)
            return np.concatenate([self.test.permuted(orders) for orders in drawn])

        # Cells are drawn one by one, for many tables at once.
        batches = spans(count, 1 + 8 * BATCH_VALUES // tables.size)
        return np.concatenate(list(seeded_map(values, batches, rng, "Drawing tables")))

    def _batch_size(self, slots: int) -> int:
        return max(1, min(BATCH_VALUES // slots, int(PIECE_SECONDS / self._seconds_a_draw)))

    def _require_time(self, count: int) -> None:
        call = self.sample.call
        guessed = count if call.options.may_cut_draws else FEWEST_GUESSED
        if guessed * self._seconds_a_draw > MOST_SECONDS:
            raise KstatError(
                f"{call.name} would take over {MOST_SECONDS // 60} minutes on these "
                f"{self.sample.n:,} rows; test a random sample of them, or use kernel_test"
            )

    def pairings(
        self, scheme: ResamplingScheme, count: int, rng: np.random.Generator
    ) -> Permutations:
        """Drawn for the sorted cases, so that the order given changes no p-value."""
        self._require_time(count)
        y, x, strata = (codes[self._rows] for codes in (*self._codes, self.sample.strata))
        cases = np.argsort(dense_codes(y, x, strata)).astype(np.int32)
        scheme = replace(scheme, n=len(cases), strata=scheme.strata and Strata(strata[cases]))
        classes = (y[cases], x[cases]) if len(cases) <= ENUMERABLE_ROWS else (None, None)
        drawn = scheme.permutations(count, rng, classes)
        return replace(drawn, left=cases[drawn.left], right=cases[drawn.right])

    def permuted(self, pairings: Permutations) -> Draws:
        rows = () if self.sample.mass is None else (self._rows, self._rows)
        pieces = parallel_map(
            lambda batch: self.test.permuted(Orders(pairings.orders(batch), *rows)),
            spans(len(pairings), self._batch_size(len(self._rows))),
            "Permuting",
        )
        return self._draws(np.concatenate(list(pieces)))

    def _draws(self, values: Floats) -> Draws:
        is_doubled = self.test.is_equal_tailed and self.test.tail == "both"
        centre = self.test.law.mean if self.test.law else 0.0
        tails = (values, -values) if is_doubled else (extremity(values, centre, self.test.tail),)
        # One huge draw, as from a group without spread, must not widen the tolerance for ties.
        tamed, interpret = tuple(map(np.arcsinh, tails)), partial(self._interpret, values)
        return Draws(values, tamed, limit=self.test.law, interpret=interpret)

    def _interpret(self, values: Floats, null: NullDistribution) -> NullDistribution:
        bounding_law, notes = self.test.bounding_law, null.details.notes
        if bounding_law and (by_law := self._law_pvalue(null.observed, bounding_law)) > null.pvalue:
            return replace(
                null,
                kind="asymptotic",
                pvalue=by_law,
                mc_error=0.0,
                limit=bounding_law,
                title="bounded for unequal spreads",
                details=Details(about=FLOORED),
            )
        if self.test.law is not None and self.sample.call.options.null == "auto" and not notes:
            notes = (UNSAFE_LAW_NOTE,)
        if len(values) > 100 and np.allclose(values, values[0], rtol=1e-12, atol=0):
            notes += (CONSTANT_NOTE,)
        return replace(null, details=replace(null.details, notes=notes))
