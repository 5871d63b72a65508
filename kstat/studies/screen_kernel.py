"""A screen by HSIC, dCov or the kernel conditional test."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import cast

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.auto import makes_strata
from kstat.conditional import GCM_ABOUT, SharedRegressions
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, as_groups
from kstat.grams.centred import Strata
from kstat.grams.dense import dense_seconds
from kstat.grams.routes import DENSE_ROWS
from kstat.hsic.inner_product import InnerProduct
from kstat.hsic.pipeline import kernel_problem
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call
from kstat.inference.encode import embed, embed_blocks, without_unused
from kstat.inference.options import OneBandwidth, OneKernel
from kstat.inference.problem import KernelTest, Problem
from kstat.inference.result import kernel_notes
from kstat.inference.scheme import ResamplingScheme, is_categorical
from kstat.inference.statistic import QUICK
from kstat.results import About
from kstat.runtime import cost, parallel_map, spans
from kstat.studies.all_pairs import KernelColumn, PairStatistics, pair_statistics
from kstat.studies.many_columns import BATCH_VALUES, are_fitting, response_statistics
from kstat.studies.multiplicity import HypothesisFamily, PairResult
from kstat.studies.screened import ScreenedVariables

COLUMNS_IN_TASK = 16
# The regressions on z that are kept for other pairs hold about so many rows in all.
CACHED_ROWS = 2_000_000
# A pair may be permuted if the guard multiplies its p-value by more than this. Set by judgement;
# it bears on power alone, which the multiplicity benchmark measures.
UNSAFE = 2
# The notes on single variables, of each kind.
MOST_NOTES = 3

LIMIT_ABOUT = About(
    "Each variable's kernel was fitted on its own rows. A p-value is from resampling, or from "
    "the statistic's limit law, matched to its exact permutation mean and variance and made "
    "conservative for skewed or rare values."
)


class KernelScreen:
    """``name`` is "auto", "hsic", "dcov" or "kci". ``notes`` are those on the kernels."""

    def __init__(self, variables: ScreenedVariables, name: str, test: KernelTest) -> None:
        self.variables, self.name, self.test, self.call = variables, name, test, variables.call
        self.notes: list[str] = []
        capacity = max(3, CACHED_ROWS // max(variables.total, 2000))
        self._regressions = SharedRegressions(self.call.options.regressor, capacity)

    def run(self, family: HypothesisFamily) -> About:
        """Fill the family in, and say how its pairs were tested."""
        plan, given = family.options, self.variables.given
        is_asked = self.name == "kci" or "regressor" in plan.call.changed
        if is_asked or _needs_regression(given, self.name, plan.adjust):
            self._condition(family)
            return GCM_ABOUT
        self._require_use()
        is_plain = given is None and plan.has_plain_rows and plan.adjust != "maxT"
        by_law = is_plain and self.call.options.null in ("auto", "spectral")
        batched = self._batched() if by_law else np.zeros(len(self.variables.names), dtype=bool)
        columns = self._columns(np.flatnonzero(~batched).tolist())
        self.notes += islice(kernel_notes(tuple(c.block for c in columns)), MOST_NOTES)
        if plan.adjust == "maxT":
            family.permute_jointly(self._scheme(), self._member)
        elif by_law:
            self._limit_law_first(family, self._statistics(columns, batched))
        else:
            family.resample(self._resampled)
        return self.test.about + LIMIT_ABOUT

    def _condition(self, family: HypothesisFamily) -> None:
        if self.variables.given is None:
            raise KstatError(
                'test="kci" needs something that varies behind the bar, as in "y ~ . | z"'
            )
        if self.name not in ("auto", "kci"):
            raise KstatError(f'test="{self.name}" conditions on categories only; leave test="auto"')
        if family.options.adjust == "maxT":
            raise KstatError(
                'adjust="maxT" permutes, which cannot keep a numeric z in place; use "holm"'
            )
        reason = "for the conditional test, which chooses its own features"
        self.call.refuse(("kernel", "bandwidth", "scale", "exponent"), reason)
        if self.call.options.null != "bootstrap" and family.options.has_plain_rows:
            self.call.refuse(("n_resamples",), "where no draws are made")
        family.call = family.call.with_options(bandwidth="adaptive")
        family.resample(self._conditional)

    def _batched(self) -> Booleans:
        """The variables that can be measured against the response by `response_statistics`."""
        variables, options = self.variables, self.call.options
        batched = np.zeros(len(variables.names), dtype=bool)
        is_usual = options.kernel in (None, "gaussian") and options.bandwidth == "median"
        if is_usual and variables.has_response and variables.total <= DENSE_ROWS:
            [response], numbers = self._columns([0]), 1 + np.flatnonzero(variables.are_numbers[1:])
            for piece in spans(len(numbers), 1 + 16 * BATCH_VALUES // variables.total):
                batched[numbers[piece]] = are_fitting(response, variables.numbers(numbers[piece]))
        return batched

    def _statistics(self, columns: list[KernelColumn], batched: Booleans) -> PairStatistics:
        """Those of all pairs. ``columns`` are the variables that are not ``batched``."""
        variables = self.variables
        own, rest = (np.flatnonzero(batched[variables.pairs[:, 1]] == side) for side in (1, 0))
        pieces = [own[piece] for piece in spans(len(own), 1 + BATCH_VALUES // variables.total)]

        def measure(pairs: Integers) -> tuple[Integers, PairStatistics]:
            return pairs, response_statistics(columns[0], variables.numbers(pairs + 1))

        parts = list(parallel_map(measure, pieces, "Pairs"))
        if len(rest):
            places = np.cumsum(~batched) - 1
            parts.append((rest, pair_statistics(columns, places[variables.pairs[rest]])))
        return PairStatistics.merged(parts)

    def _limit_law_first(self, family: HypothesisFamily, found: PairStatistics) -> None:
        """Take the limit law's p-values, and then permute where that is cheap or may matter."""
        plan = family.options
        family.n[:], family.effect[:], family.pvalue[:] = found.n, found.effect, found.guarded
        family.statistic = found.cross * self.test.multiplier(1) / np.maximum(found.n, 1)
        size, n = len(found.n), int(found.n.max())
        is_automatic = plan.call.options.null == "auto"
        is_small = is_automatic and size * _seconds(n, plan.first_draws(size)) <= QUICK
        family.resample(self._resampled, np.flatnonzero(~found.valid | is_small))
        if is_automatic and not is_small:
            doubtful, draws = _doubtful(family, np.where(found.valid, found.limit, family.pvalue))
            family.resample(self._resampled, doubtful[: int(2 * QUICK / _seconds(n, draws))], draws)

    def _columns(self, chosen: list[int]) -> list[KernelColumn]:
        """Each of these variables under its kernel."""
        options, variables = self.call.options, self.variables
        kernel = cast("OneKernel", options.kernel)
        bandwidth = cast("OneBandwidth", options.bandwidth)
        embedded = partial(embed, scale=options.scale, exponent=options.exponent)

        def prepare(batch: slice) -> list[KernelColumn]:
            models = map(variables.model, chosen[batch])
            return [
                KernelColumn(embedded(model.blocks[0], kernel, bandwidth), self._mask(model))
                for model in models
            ]

        size = COLUMNS_IN_TASK if variables.total < 10_000 else 1
        batches = parallel_map(prepare, spans(len(chosen), size), "Kernels")
        return [column for batch in batches for column in batch]

    def _require_use(self) -> None:
        """Refuse a kernel, a bandwidth or an exponent that serves no variable."""
        variables, options = self.variables, self.call.options
        if any(isinstance(each, tuple | list) for each in (options.kernel, options.bandwidth)):
            raise KstatError("screen takes one kernel and one bandwidth for all its variables")
        some = {*variables.typed, int(variables.are_numbers.argmax())}
        blocks = (variables.model(at).blocks[0] for at in sorted(some))
        by_kind = {tuple(v.kind for v in block.variables): block for block in blocks}
        embed_blocks(tuple(by_kind.values()), options, fit=False)

    def _mask(self, model: ModelFrame) -> Booleans:
        mask = np.zeros(self.variables.total, dtype=bool)
        mask[model.rows] = True
        return mask

    def _scheme(self) -> ResamplingScheme:
        """All the frame's rows, in their strata. Those without one make a stratum of their own."""
        given, total = self.variables.given, self.variables.total
        if given is None or given.given is None:
            return ResamplingScheme(total)
        groups = as_groups(given.given)
        codes = np.full(total, len(groups.levels))
        codes[given.rows] = groups.values
        return ResamplingScheme(total, Strata(codes))

    def _member(self, pair: int, call: Call) -> tuple[Problem, Integers]:
        """One pair's problem, as the single test poses it, and its rows."""
        model = self.variables.model_frame(pair)
        levels = model.given and Block((as_groups(model.given),))
        call = replace(call, options=without_unused(model.blocks, call.options))
        return kernel_problem(self.test, call, replace(model, given=levels)), model.rows

    def _resampled(self, pair: int, call: Call) -> PairResult:
        """One pair's test by resampling."""
        problem = self._member(pair, call)[0]
        if problem.scheme.is_plain and call.options.null != "bootstrap":
            # A single test's limit law is not guarded in the far tail.
            problem = replace(problem, options=replace(problem.options, null="permutation"))
        statistic = InnerProduct(problem)
        null = calibrate(statistic, problem.scheme, problem.options, call.generator())
        return PairResult.judged(statistic, null)

    def _conditional(self, pair: int, call: Call) -> PairResult:
        """One pair's `kci_test`. Pairs on the same rows share their regressions on z."""
        return PairResult.of(self._regressions.test(call, self.variables.model_frame(pair)))


def _needs_regression(model: ModelFrame | None, name: str, adjust: str) -> bool:
    if model is None or model.given is None or makes_strata(model):
        return False
    return not is_categorical(model) or (name == "auto" and adjust != "maxT")


def _doubtful(family: HypothesisFamily, limit: Floats) -> tuple[Integers, int]:
    """The unsafe pairs that only the guard keeps from significance, and the draws they need."""
    plan, unsafe = family.options, family.pvalue > UNSAFE * limit
    promising = family.adjusted(limit) <= plan.alpha if unsafe.any() else unsafe
    if (unsafe & promising).any():
        unsafe &= family.adjusted() > plan.alpha
    doubtful = np.flatnonzero(unsafe & promising)
    draws = plan.last_draws(len(limit), int(promising.sum()))
    return doubtful[np.argsort(family.pvalue[doubtful], kind="stable")], draws


def _seconds(n: int, draws: int) -> float:
    """The cost of posing and permuting one pair. Above 2,000 rows it grows only as n."""
    return cost.seconds(tasks=100) + dense_seconds(n * min(n / 2, 1000), draws)
