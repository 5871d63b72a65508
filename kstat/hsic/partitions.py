"""The kernel tests of two blocks on a Dask DataFrame, made from the same tests in memory.

All rows reach a test in one of two forms. As a table of counts (`rounding`) they allow every
search, design and null, at the price of rounding. As sums of features they lose nothing, but allow
only fixed kernels and their limit law.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NoReturn

import numpy as np

from kstat.adaptive.functions import MOST_LEVELS
from kstat.adaptive.looks import Look, Plan, joined
from kstat.arrays import Integers
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, as_groups
from kstat.grams.partitioned import PartitionedBlockPair, UnsafeLimitError
from kstat.grams.routes import BlockPair
from kstat.hsic.rounding import Shifts, rounded, stratum_shifts
from kstat.hsic.scanning import scan_plan
from kstat.inference.call import Call
from kstat.inference.encode import block_points
from kstat.inference.scheme import is_categorical, strata_of
from kstat.kernels import Delta
from kstat.kernels.block import KernelBlock
from kstat.kernels.delta import Groups
from kstat.kernels.points import Points
from kstat.results import About, HTest

InMemory = Callable[[Call, ModelFrame, Plan | None], HTest]

# The shares of the level that the adaptive test gives to the sample's own rows; and if there is no
# scan and the table keeps less than FINE of the evidence, to the sums. The scan's share is
# interpolated by what the table keeps. Set by judgement; the level holds for any.
SAMPLE_SHARE, SUMS_SHARE, FINE, SCAN_SHARES = 0.03, 0.3, 0.8, {0.6: 0.85, 1.0: 0.15}
# The share that the tables of large factors divide among them. Set by judgement.
FACTORS_SHARE = 0.15
# None is asked to improve a p-value below this.
ENOUGH = 0.001

JOINED = About(
    "On partitions, the test of the rounded table was joined by a weighted Bonferroni rule with "
    "the same test on a random sample of the rows as they are, and on any factor of many levels "
    "alone."
)


def on_partitions(test: InMemory, call: Call, model: ModelFrame) -> HTest:
    """Carry out a test on the partitions for which the ``model`` stands."""
    options = call.options
    call.require_two_sides(model, "y ~ x")
    if model.given is not None and not is_categorical(model):
        strata_of(model, call.name)  # Its refusal names the variable.
    may_sum = model.given is None and model.weights is None
    is_drawn = options.null == "permutation" or "n_resamples" in call.changed
    if may_sum and not (options.searches or is_drawn) and (found := _summed(test, call, model)):
        return found
    shifts = stratum_shifts(model)
    table, kept = rounded(model, shifts, options.weights is not None)
    share = float(np.interp(kept, [*SCAN_SHARES], [*SCAN_SHARES.values()]))
    # The scan of all rows has only its normal law. A null that is named scans the table instead.
    scan = scan_plan(model, shifts, options, share) if options.null == "auto" else None
    result = test(call, table, scan)
    if options.bandwidth != "adaptive":
        return result
    parts: list[tuple[float, Callable[[], HTest | None]]] = []
    is_unscanned = options.kernel is not None or options.null == "spectral"
    if may_sum and kept < FINE and is_unscanned and options.null != "permutation":
        median = call.with_options(bandwidth="median", null="auto")
        parts.append((SUMS_SHARE, partial(_summed, test, median, model)))
    factors = [*product(*map(_with_large_factors, model.blocks))][1:]
    for sides in factors:
        alone = partial(_tabled, test, call, replace(model, blocks=sides), shifts)
        parts.append((FACTORS_SHARE / len(factors), alone))
    # Rows that are drawn from a table of counts are no sample of its cases.
    if options.counts is None and kept < 1:
        parts.append((SAMPLE_SHARE, partial(_sampled, test, call, model)))
    return _with_parts(result, parts)


def _summed(test: InMemory, call: Call, model: ModelFrame) -> HTest | None:
    """The test of fixed kernels against their limit law; None where that is unsafe."""
    note = (
        f"The kernels, the figures and the width of the interval come from a sample of {model.n:,} "
        "rows; the statistic, the p-value and the estimates come from all."
    )
    with suppress(UnsafeLimitError):
        return test(call, model.noted(note), None)
    return None


def _with_large_factors(block: Block) -> list[Block]:
    """The block, and alone each factor whose levels its cells merge and the scan passes over."""
    large = (v for v in block.variables if v.kind == "nominal" and len(v.levels) > MOST_LEVELS)
    return [block, *(Block((v,)) for v in large if len(block.variables) > 1)]


def _tabled(test: InMemory, call: Call, model: ModelFrame, shifts: Shifts) -> HTest | None:
    """The test of a part of the formula, in whose table a factor keeps all its levels."""
    names = " and ".join(block.name for block in model.blocks)
    note = (
        f"The clearest evidence is in the table of {names} alone, from which the statistic, the "
        "estimates and the figures come."
    )
    table, _ = rounded(model, shifts, call.options.weights is not None)
    # Such a table may be too large to be drawn.
    with suppress(KstatError):
        return test(call, table.noted(note), None)
    return None


def _sampled(test: InMemory, call: Call, model: ModelFrame) -> HTest | None:
    """The test of the random rows, which shows what is finer than the cells."""
    assert model.partitions is not None
    sample = replace(model, partitions=None).take(np.arange(model.partitions.n_random))
    note = (
        f"The clearest evidence is in a random sample of {sample.n:,} rows, from which the "
        "statistic, the estimates and the figures come."
    )
    # Without its rare rows, a side may be constant.
    if not any(v.is_constant for block in sample.blocks for v in block.variables):
        with suppress(KstatError):
            return test(call, sample.noted(note), None)
    return None


def _with_parts(result: HTest, parts: list[tuple[float, Callable[[], HTest | None]]]) -> HTest:
    """The result of whichever part decides, with a p-value that allows for them all."""
    results: dict[Look | None, HTest] = {None: result}

    def prepare(part: Callable[[], HTest | None]) -> Look | None:
        if (own := part()) is None:
            return None
        look = Look("", About(""), own.pvalue, True, lambda: own.null, _no_finding)
        results[look] = own
        return look

    plans = [Plan(share, JOINED, partial(prepare, part), ENOUGH) for share, part in parts]
    null, look = joined(result.null, plans, may_pass_floor=True)
    if null is result.null:
        return result
    best = results[look]
    null = replace(best.null, pvalue=null.pvalue, mc_error=null.mc_error, is_joined=True)
    whole = {name: getattr(result, name) for name in ("n", "n_effective", "data_name", "question")}
    return replace(best, pvalue=null.pvalue, null=null, about=best.about + JOINED, **whole)


def _no_finding() -> NoReturn:
    raise AssertionError("a part's result has its finding already")


def partitioned_pair(model: ModelFrame, sample: BlockPair) -> PartitionedBlockPair:
    """All rows under the kernels that were fitted to the model's sample."""
    partitions, x = model.partitions, sample.x
    sizes: Integers | None = None
    assert partitions is not None
    read = list(map(_as_read, model.blocks, (sample.y, x)))
    (_, y), (_, x) = read
    pieces = partitions.read(tuple(block for block, _ in read)).map(_points)
    if isinstance(x.kernel, Groups):
        count = len(model.blocks[1].variables[0].levels)
        sizes = pieces.map(_group_sizes, count).merge("Counting groups")
        x = replace(x, kernel=Groups(np.asarray(partitions.n / sizes)))
    return PartitionedBlockPair(
        y,
        x,
        sample.rank,
        sample.epsilon,
        pieces=pieces,
        total=partitions.n,
        sizes=sizes,
        sample=sample,
        require_unchanged=partitions.require_unchanged,
    )


def _as_read(block: Block, sample: KernelBlock) -> tuple[Block, KernelBlock]:
    """The block as its kernel reads it: under the delta kernel, as one crossed factor."""
    if not isinstance(sample.kernel, Delta) or isinstance(sample.kernel, Groups):
        return block, sample
    if not block.is_nominal:
        raise KstatError(
            f"the delta kernel on the numbers of {sample.name} cannot run on a Dask DataFrame; "
            "mark them as labels with C()"
        )
    block = Block((as_groups(block),))
    points = block_points(block)
    return block, KernelBlock(sample.kernel.fit(points), points, sample.name)


def _points(piece: ModelFrame) -> list[Points]:
    return list(map(block_points, piece.blocks))


def _group_sizes(points: list[Points], count: int) -> Integers:
    return np.bincount(points[1].nominal[0], minlength=count)
