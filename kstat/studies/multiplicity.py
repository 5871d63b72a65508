"""A family of tests: p-values adjusted for their number, and draws enough to survive that."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice, require_share
from kstat.errors import KstatError
from kstat.hsic.inner_product import InnerProduct
from kstat.inference.calibrate import FEWEST_RESAMPLES
from kstat.inference.call import Call
from kstat.inference.options import DESIGN, MOST_RESAMPLES, RESAMPLES
from kstat.inference.problem import Problem, association_of
from kstat.inference.scheme import ResamplingScheme
from kstat.kernels.scaling import standardised
from kstat.nulls.resampled import SINGLE, resampled_pvalue, tie_margin
from kstat.results import HTest, NullDistribution
from kstat.results.null import is_floor
from kstat.runtime import compiled, parallel_map, require_memory
from kstat.studies.named import ReturnError

Done = TypeVar("Done")

# Each method's name in words, and its source.
ADJUSTMENTS = {
    "holm": ("Holm's method", "holm1979"),
    "BH": ("the Benjamini–Hochberg method", "benjamini1995"),
    "maxT": ("the step-down max-T method", "westfall1993"),
    "bonferroni": ("Bonferroni's method",),
    "BY": ("the Benjamini–Yekutieli method", "benjamini2001"),
    "none": ("",),
}
# These control the false discovery rate, and the others the family-wise error rate.
STEP_UP = ("BH", "BY")
# A test stops once so many draws have reached its statistic, much as in Besag and Clifford (1991).
# Set by judgement: its p-value then has a relative error of about 1/√20.
ENOUGH_EXCEEDANCES = 20
# Derived: where λ draws would reach a statistic that is just significant, 5 + 5λ do so less than
# once in 10⁵. So that many suffice to stop.
FEW_EXCEEDANCES = 5
# The least possible p-value, once adjusted, is to be this many times below the level; and max-T
# makes at least so many draws. Both are set by judgement, and bear on power alone, which the
# multiplicity benchmark measures.
RESOLUTION, FEWEST_JOINT_DRAWS = 10, 999


@dataclass(frozen=True, eq=False)
class FamilyOptions:
    """A call of `pairwise` or `screen`. ``most`` is the user's limit on the draws of one test."""

    call: Call
    adjust: str
    alpha: float
    most: int | None

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Mapping[str, Any]) -> "FamilyOptions":
        """From a public function and its ``locals()`` on entry."""
        most, given = arguments["n_resamples"], arguments["adjust"]
        call = Call.of(function, arguments)
        names = {name.lower(): name for name in ADJUSTMENTS}
        names |= {"fdr": "BH", "benjaminihochberg": "BH"}
        adjust = names.get(re.sub(r"[-–_ ]", "", str(given).lower()), given)
        require_choice("adjust", adjust, ADJUSTMENTS)
        require_share("alpha", arguments["alpha"])
        options = call.options
        if adjust == "maxT" and (design := next(_designs(call), None)):
            raise KstatError(f'adjust="maxT" permutes single rows; with {design} use "holm"')
        if adjust == "maxT" and options.null not in ("auto", "permutation"):
            raise KstatError(f'adjust="maxT" permutes, so null={options.null!r} has no meaning')
        if options.null in ("spectral", "gamma"):
            call.refuse(("n_resamples",), f"with null={options.null!r}")
        return cls(call, adjust, arguments["alpha"], most)

    @property
    def has_plain_rows(self) -> bool:
        """Whether each row is one independent case, of the same weight as the rest."""
        return not any(_designs(self.call))

    def first_draws(self, tests: int) -> int:
        """The draws that each of so many tests gets to begin with, which are set by judgement."""
        usual = RESAMPLES if tests <= 50 else 1999 if tests <= 500 else FEWEST_RESAMPLES
        return min(usual, self.most or usual)

    def last_draws(self, tests: int, promising: int) -> int:
        """The draws that the smallest p-values need, if so many of the tests may be discoveries."""
        if self.most is not None:
            return self.most
        factor = {"none": 1, "BY": tests * (1 + math.log(tests))}.get(self.adjust, tests)
        factor /= max(promising, 1) if self.adjust in STEP_UP else 1
        return min(1000 * math.ceil(RESOLUTION * factor / self.alpha / 1000), MOST_RESAMPLES)


def _designs(call: Call) -> Iterator[str]:
    return (name for name in DESIGN if getattr(call.options, name) is not None)


def with_distances(call: Call, test: str) -> Call:
    """The call with the kernel and the default scale of a distance test."""
    call.refuse(("kernel", "bandwidth"), f'with test="{test}"')
    return call.with_options(kernel="distance", scale=call.changed.get("scale", False))


class PairResult(NamedTuple):
    """One test of a family. ``draws`` is 0 for a limit law, or if all arrangements were listed."""

    n: int
    statistic: float
    effect: float
    pvalue: float
    null: str
    draws: int

    @classmethod
    def of(cls, result: HTest) -> "PairResult":
        """From a single test's result."""
        figures = result.n, result.statistic, result.effect or 0.0, result.pvalue
        return cls(*figures, result.null.kind, _random_draws(result.null, result.pvalue))

    @classmethod
    def judged(cls, statistic: InnerProduct, null: NullDistribution) -> "PairResult":
        """From a statistic and its null, without the cost of a result's notes and figures."""
        effect = association_of(statistic.problem, statistic.grams_for_estimates(null)).effect
        figures = statistic.problem.model.cases, null.observed, effect, null.pvalue
        return cls(*figures, null.kind, _random_draws(null, null.pvalue))


def _random_draws(null: NullDistribution, pvalue: float) -> int:
    return len(null.draws) if null.draws is not None and (null.mc_error or pvalue == 1) else 0


class HypothesisFamily:
    """The tests of some ``pairs`` of ``names``, with each field of `PairResult` as an array.

    ``call`` has the options of each single test. ``refusals`` says why some could not be run,
    which then do not count towards the adjustment.
    """

    def __init__(
        self, options: FamilyOptions, call: Call, names: Sequence[str], pairs: Integers
    ) -> None:
        self.options, self.call, self.names, self.pairs = options, call, names, pairs
        self.size = size = len(pairs)
        self.n, self.draws = np.zeros((2, size), dtype=np.int64)
        self.statistic, self.effect = np.zeros((2, size))
        self.pvalue, self.null = np.ones(size), np.array(["spectral"], dtype=object).repeat(size)
        self.refusals: dict[int, str] = {}
        self._max_t: Floats | None = None

    @property
    def tested(self) -> Integers:
        """The tests that were run."""
        every = np.arange(self.size)
        return np.delete(every, list(self.refusals)) if self.refusals else every

    def label(self, test: int) -> str:
        """A pair in words."""
        return " and ".join(self.names[k] for k in self.pairs[test])

    def adjusted(self, pvalues: Floats | None = None) -> Floats:
        """The adjusted p-values, or those of others in their place; 1 where there is no test."""
        out, tested = np.ones(self.size), self.tested
        raw = (self.pvalue if pvalues is None else pvalues)[tested]
        out[tested] = adjusted(raw, self.options.adjust) if self._max_t is None else self._max_t
        return out

    def ranking(self, adjusted: Floats) -> Integers:
        """The tests that were run, by their adjusted p-values, their own, and their effects."""
        tested = self.tested
        order = tested[np.argsort(self.pvalue[tested])]
        if self._max_t is None and np.diff(self.pvalue[order]).all():
            return order
        keys = -np.abs(self.effect[tested]), self.pvalue[tested], adjusted[tested]
        return tested[np.lexsort(keys)]

    def resample(
        self,
        attempt: Callable[[int, Call], PairResult],
        chosen: Integers | None = None,
        limit: int = MOST_RESAMPLES,
        start: int | None = None,
    ) -> None:
        """Run the chosen tests, or all, and again with ten times the draws while they are too few.

        A test goes on only while few draws have reached its statistic, which keeps its p-value
        valid. One that has a limit law's p-value keeps it where that is beyond the draws' reach.
        The first round has ``start`` draws, or the user's number; by default it has fewer in a
        larger family.
        """
        options, by_law = self.options, self.pvalue.copy()
        chosen = np.arange(self.size) if chosen is None else chosen
        count = options.most or start if start else min(options.first_draws(self.size), limit)
        while len(chosen):
            call = self.call.with_options(n_resamples=count)
            for test, result in self._each(attempt, chosen, call):
                self._record(test, result)
                is_beyond_draws = result.draws > 0 and is_floor(result.pvalue, result.draws)
                if is_beyond_draws and by_law[test] < result.pvalue:
                    self.pvalue[test], self.null[test] = by_law[test], "spectral"
            tested = self.tested
            promising = np.count_nonzero(self.pvalue[tested] * (count + 1) <= ENOUGH_EXCEEDANCES)
            last = min(options.last_draws(len(tested), int(promising)), limit)
            draws = self.draws[chosen]
            is_open = (draws > 0) & (draws < last) & (last != count)
            expected = math.inf if options.most else RESOLUTION * count / last
            enough = min(FEW_EXCEEDANCES * (1 + expected), ENOUGH_EXCEEDANCES)
            is_open &= self.pvalue[chosen] * (draws + 1) <= enough + 1e-9
            if (by_law < 1).any():
                has_kept = self.pvalue[chosen] == by_law[chosen]
                is_open &= ~(has_kept & (self.adjusted()[chosen] <= options.alpha))
            chosen, count = chosen[is_open], min(10 * count + 9, last)

    def permute_jointly(
        self, scheme: ResamplingScheme, member: Callable[[int, Call], tuple[Problem, Integers]]
    ) -> None:
        """Run all tests on the same permutations of ``scheme``, and adjust them by max-T.

        ``member`` gives a test's problem, and which of the scheme's rows it uses.
        """
        size = self.size
        count = self.options.most or max(self.options.first_draws(size), FEWEST_JOINT_DRAWS)
        require_memory(4.0 * size * count, f"max-T over {size:,} tests", 'use adjust="holm"')
        call = self.call.with_options(null="permutation", n_resamples=count)
        joint = scheme.permutations(count, call.generator())

        def permute(test: int, call: Call) -> tuple[PairResult, Floats]:
            problem, rows = member(test, call)
            left, right = (restricted(side, rows) for side in (joint.left, joint.right))
            statistic = InnerProduct(problem)
            draws = statistic.permuted(replace(joint, left=left, right=right))
            [values] = draws.tails
            pvalue = resampled_pvalue(values, draws.precision)
            null = NullDistribution("permutation", observed=draws.values[0], pvalue=pvalue)
            # The observed value is standardised with its draws, so that all stay exchangeable.
            scores = standardised(values, SINGLE * np.abs(values).max()).astype(np.float32)
            return PairResult.judged(statistic, null), scores

        done = self._each(permute, np.arange(size), call)
        for test, (result, _) in done:
            self._record(test, result)
        stepped = step_down([scores for _, (_, scores) in done])
        self._max_t = np.maximum(stepped, self.pvalue[self.tested])

    def _each(
        self, work: Callable[[int, Call], Done], chosen: Integers, call: Call
    ) -> list[tuple[int, Done]]:
        """The work on each test that does not refuse it."""

        def guarded(test: int) -> Done | KstatError:
            try:
                return work(test, call)
            except ReturnError:
                raise
            except KstatError as error:
                return error.with_traceback(None)

        done, tests = [], chosen.tolist()
        for test, outcome in zip(tests, parallel_map(guarded, tests, "Tests"), strict=True):
            if not isinstance(outcome, KstatError):
                done.append((test, outcome))
            elif self.draws[test]:
                self.draws[test] = 0  # More draws do not fit, so the coarser p-value stands.
            else:
                self.refusals[test] = str(outcome)
        if len(self.refusals) == self.size:
            raise KstatError(self.refusals[0])
        return done

    def _record(self, test: int, result: PairResult) -> None:
        for name, value in result._asdict().items():
            getattr(self, name)[test] = value


def adjusted(pvalues: Floats, method: str) -> Floats:
    """As R's ``p.adjust``, for "holm", "bonferroni", "BH", "BY" and "none"."""
    if method in STEP_UP:
        from scipy.stats import false_discovery_control

        return np.atleast_1d(
            false_discovery_control(pvalues, method="bh" if method == "BH" else "by")
        )
    if method != "holm":
        return np.minimum(pvalues * (len(pvalues) if method == "bonferroni" else 1), 1)
    order, out = np.argsort(pvalues), np.empty(len(pvalues))
    out[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(out, 1)


def step_down(scores: list[Floats]) -> Floats:
    """Westfall and Young's max-T, from each test's observed score and then its joint draws.

    With the observed scores in descending order, p₍ₖ₎ = max_{j≤k} P*(max_{i≥j} T*₍ᵢ₎ ≥ T₍ⱼ₎).
    """
    margin = float(tie_margin(0, 1, SINGLE))
    order = np.argsort([score[0] for score in scores], kind="stable")
    largest, out = np.full(len(scores[0]), -np.inf), np.empty(len(scores))
    for test in order:
        np.maximum(largest, scores[test], out=largest)
        out[test] = np.mean(largest >= scores[test][0] - margin)
    out[order[::-1]] = np.maximum.accumulate(out[order[::-1]])
    return out


def restricted(orders: Integers, rows: Integers) -> Integers:
    """Orders of all rows as orders of some, numbered among themselves.

    Each order is followed until it returns to ``rows``. That leaves most rows their partners, and
    turns a uniformly random order into another.
    """
    if len(rows) == orders.shape[1]:
        return orders
    places = np.full(orders.shape[1], -1, dtype=np.int32)
    places[rows] = np.arange(len(rows))
    out = np.empty((len(orders), len(rows)), dtype=np.int32)
    _follow(np.ascontiguousarray(orders), rows, places, out)
    return out


@compiled
def _follow(orders: Integers, rows: Integers, places: Integers, out: Integers) -> None:
    for k in range(len(orders)):
        for i in range(len(rows)):
            row = orders[k, rows[i]]
            while places[row] < 0:
                row = orders[k, row]
            out[k, i] = places[row]
