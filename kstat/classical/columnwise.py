"""The textbook tests of many columns at once.

Each function applies the formulas and the rules of the single test. Where that test would not take
its p-value from a law, or might refuse the column, the p-value here is NaN, and the caller runs
the single test. ``values`` has a row for each variable, with NaN for what is missing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.classical.correlation import FEWEST_SPEARMAN_ROWS
from kstat.classical.hodges_lehmann import PairwiseSums
from kstat.classical.laws import (
    LEAST_STEP,
    ChiSquare,
    FisherF,
    Nonnormality,
    Normal,
    Sidedness,
    StudentT,
    law_pvalue,
    studentised,
)
from kstat.classical.mean_results import FEWEST_RESIDUALS
from kstat.classical.ranks import (
    EXACT_ROWS,
    MOST_COUNTED,
    are_ranks_safe,
    counted_tail,
    rank_sum_law,
)
from kstat.classical.welch import has_rough_df, welch_f, welch_t
from kstat.codes import dense_codes, indicators
from kstat.nulls.spectral import SMALLEST_P
from kstat.runtime import checkpoint, compiled, parallel_map, spans

# The values in one piece of work, which then stays in the processor's cache.
PIECE_VALUES = 2**16
# A variance that is a smaller share of the column's may be rounding error.
LEAST_SHARE = 1e-7
# The gap between any two values bounds the least step from above, which errs towards the single
# test. So a few rows are tried first, and all only if they leave a step above this.
FEW_ROWS, SMALL_STEP = 8, 0.25
# Derived: two values are 1/√(pq) standard deviations apart, which is at least 2.
BINARY_STEP = 1.99
MOST_DIFFERENCES = 2**14


class ColumnTests(NamedTuple):
    """An entry for each test. Where it ``is_exact`` the p-value is over all permutations."""

    n: Integers
    statistic: Floats
    effect: Floats
    pvalue: Floats
    is_exact: Booleans

    @classmethod
    def of(cls, n: Any, statistic: Floats, effect: Floats, p: Floats, holds: Any) -> "ColumnTests":
        """With the p-values ``p`` of a law, wherever that ``holds``."""
        p = np.where(holds, np.maximum(p, SMALLEST_P), np.nan)
        sizes = np.broadcast_to(n, p.shape).astype(np.int64)
        return cls(sizes, statistic, effect, p, np.zeros(len(p), dtype=bool))


def in_pieces(work: Callable[[slice], ColumnTests], tests: int, rows: int) -> ColumnTests:
    """The results of ``work`` on runs of the tests, joined."""

    def quietly(piece: slice) -> ColumnTests:
        with np.errstate(all="ignore"):
            return work(piece)

    pieces = spans(tests, max(1, 2 * PIECE_VALUES // rows))
    found = parallel_map(quietly, pieces, "Tests", is_small=len(pieces) < 16)
    return ColumnTests(*map(np.concatenate, zip(*found, strict=True)))


class Grouped:
    """Columns in the groups ``labels``. ``sizes`` has one row if no value is missing."""

    def __init__(self, values: Floats, labels: Integers) -> None:
        self.values, self.labels = values, labels
        self._members = indicators(labels).T
        absent = np.isnan(values)
        self._absent = absent if absent.any() else None
        self.sizes = self._sums(np.ones((1, len(labels))) if self._absent is None else ~absent)
        self.n = self.sizes.sum(axis=1)
        self.centred = self._cleared(values.copy())
        self.centred -= (self.centred @ np.ones(len(labels)) / self.n)[:, None]
        self._cleared(self.centred)
        #: The groups' means, less the column's.
        self.means = self._sums(self.centred) / self.sizes
        self.squares = np.vecdot(self.centred, self.centred)

    def _sums(self, values: Any) -> Floats:
        return np.asarray((self._members @ values.T).T)

    def _cleared(self, values: Floats) -> Floats:
        if self._absent is not None:
            np.putmask(values, self._absent, 0.0)
        return values

    @cached_property
    def residuals(self) -> Floats:
        fitted = self.means @ self._members
        return self._cleared(np.subtract(self.centred, fitted, out=fitted))

    @cached_property
    def variances(self) -> Floats:
        return np.asarray(self._sums(np.square(self.residuals)) / (self.sizes - 1))

    @property
    def share(self) -> Floats:
        """η², the share of the variance that lies between the groups."""
        return np.asarray((self.sizes * self.means**2).sum(axis=1) / self.squares)

    @property
    def has_spread(self) -> Booleans:
        """Whether every group has two values or more, which clearly differ."""
        least = np.maximum(LEAST_SHARE * self.squares / self.n, 1e-200)
        return np.asarray((self.sizes.min(axis=1) > 1) & (self.variances.min(axis=1) > least))

    @cached_property
    def steps(self) -> Floats:
        """The least step between values, in standard deviations; or a bound, if that is small."""
        spread = np.sqrt(self.squares / self.n)
        steps = _least_steps(self.values[:, :FEW_ROWS], spread)
        coarse = np.flatnonzero(steps > SMALL_STEP)
        steps[coarse] = _least_steps(self.values[coarse], spread[coarse])
        return steps

    def shape(self, centred: Floats | None = None) -> Nonnormality:
        """Of the columns, or of other values on their rows."""
        centred = self.centred if centred is None else centred
        squares = np.square(centred)
        variance = np.vecdot(centred, centred) / self.n
        third = np.vecdot(squares, centred) / (self.n * variance * np.sqrt(variance))
        fourth = np.vecdot(squares, squares) / (self.n * variance**2)
        return Nonnormality.from_moments(self.n, third, fourth, self.steps)


def _least_steps(values: Floats, spread: Floats) -> Floats:
    gaps = np.diff(np.ascontiguousarray(np.sort(values, axis=1).T), axis=0) / spread
    return np.asarray(np.where(gaps > LEAST_STEP, gaps, np.inf).min(axis=0, initial=np.inf))


def t_tests(
    values: Floats,
    labels: Integers,
    *,
    null: str = "auto",
    alternative: str = "two.sided",
    equal_var: bool | None = None,
) -> ColumnTests:
    """`t_test` of each column: Welch's or Student's t, or their F for more groups."""
    groups, direction = Grouped(values, labels), Sidedness.of(alternative)
    sizes, k = groups.sizes, groups.sizes.shape[1]
    errors, difference = groups.variances / sizes, groups.means[:, 0] - groups.means[:, 1]
    df: Any = groups.n - k
    effect: Floats
    if k == 2:
        effect = difference
        if equal_var:
            statistic = studentised(np.sign(difference) * np.sqrt(groups.share), df)
        else:
            statistic, df = welch_t(groups.means, errors, sizes)
        pvalues = law_pvalue(StudentT(df), statistic, direction.tail)
    else:
        effect = groups.share
        if equal_var:
            statistic = studentised(np.sqrt(effect), df) ** 2 / (k - 1)
        else:
            statistic, _, df = welch_f(groups.means, errors, sizes)
        pvalues = law_pvalue(FisherF(k - 1, df), statistic, "upper")
    holds = groups.has_spread & (k == 2 or not direction.sign)
    if null == "auto":
        holds &= _are_means_safe(groups, direction, bool(equal_var))
    return ColumnTests.of(groups.n, statistic, effect, pvalues, holds)


def _are_means_safe(groups: Grouped, direction: Sidedness, is_pooled: bool) -> Booleans:
    """As `is_law_safe`. Two values in three groups or more have a rule of their own."""
    design = Nonnormality.of_groups(groups.sizes)  # type: ignore[arg-type]
    is_safe: Booleans = (groups.shape() * design).is_near_normal(direction)
    if not is_safe.all():
        spreads = 1 if is_pooled else np.sqrt(groups.variances)[:, groups.labels]
        is_left_safe = (groups.shape(groups.residuals / spreads) * design).is_near_normal(direction)
        is_safe |= is_left_safe & (groups.sizes.min(axis=1) >= FEWEST_RESIDUALS)
    if is_pooled:
        return is_safe
    is_usual = (groups.sizes.shape[1] == 2) | (groups.steps < BINARY_STEP)
    return np.asarray(is_safe & is_usual & ~has_rough_df(groups.sizes))


def _ranked(values: Floats, labels: Integers) -> Grouped:
    from scipy.stats import rankdata

    absent = np.isnan(values)
    ranks = rankdata(np.where(absent, np.inf, values), axis=1)
    return Grouped(np.where(absent, np.nan, ranks), labels)


def _are_ranks_safe(ranks: Grouped, null: str, direction: Sidedness) -> Booleans:
    sizes: Any = ranks.sizes
    is_safe = null != "auto" or are_ranks_safe(ranks.shape(), sizes, direction)
    return np.asarray(is_safe & _are_comparable(ranks))


def _are_comparable(ranks: Grouped) -> Booleans:
    is_whole = (ranks.sizes.min(axis=1) > 0) & (ranks.n > ranks.sizes.shape[1])
    return np.asarray(is_whole & (ranks.squares > 0))


def kruskal_tests(values: Floats, labels: Integers, *, null: str = "auto") -> ColumnTests:
    """`kruskal_test` of each column."""
    ranks = _ranked(values, labels)
    statistic = (ranks.n - 1) * ranks.share
    pvalues = law_pvalue(ChiSquare(ranks.sizes.shape[1] - 1), statistic, "upper")
    holds = _are_ranks_safe(ranks, null, Sidedness(0))
    return ColumnTests.of(ranks.n, statistic, ranks.share, pvalues, holds)


def wilcox_tests(
    values: Floats,
    labels: Integers,
    *,
    null: str = "auto",
    alternative: str = "two.sided",
    correct: bool = True,
) -> ColumnTests:
    """`wilcox_test` of each column, between two groups."""
    ranks, direction = _ranked(values, labels), Sidedness.of(alternative)
    sizes = np.broadcast_to(ranks.sizes[:, :2], (len(values), 2))
    n, pairs = sizes.sum(axis=1), sizes.prod(axis=1)
    middle: Any = pairs / 2
    law = Normal(middle, np.sqrt(pairs / n * ranks.squares / (n - 1)))
    statistic = np.round(2 * (middle + sizes[:, 0] * ranks.means[:, 0])) / 2
    pvalues = law_pvalue(law, statistic, direction.tail, 0.5 * correct)
    is_two, holds = ranks.sizes.shape[1] == 2, _are_ranks_safe(ranks, null, direction)
    holds &= is_two & ((null != "auto") | (sizes.max(axis=1) >= EXACT_ROWS))
    shifts = _shifts(values[:, labels == 0], values[:, labels == 1])
    found = ColumnTests.of(n, statistic, shifts, pvalues, holds)
    is_counted = is_two & ~holds & _are_comparable(ranks) & (sizes.min(axis=1) * n <= MOST_COUNTED)
    for at in np.flatnonzero(is_counted).tolist():
        checkpoint()
        (first, second), own = sizes[at].astype(int).tolist(), ranks.values[at]
        # As in the single test, the sum is that of the smaller group, turned if that is the second.
        doubled = 2 * np.sort(own if first <= second else first + second + 1 - own) - 1
        few, scores = min(first, second), doubled[: first + second].astype(np.intp).tobytes()
        counted = partial(_shared_law, scores, few)
        centre, law = few * (first + second), replace(law, mean=middle[at])
        found.pvalue[at] = min(counted_tail(counted, centre, law, direction, statistic[at]), 1.0)
    return found._replace(is_exact=is_counted)


@lru_cache(maxsize=128)
def _shared_law(scores: bytes, size: int) -> Floats:
    """Columns with the same ties and sizes have the same exact law."""
    return rank_sum_law(np.frombuffer(scores, np.intp), size)


def _shifts(first: Floats, second: Floats) -> Floats:
    """Hodges and Lehmann's shift in each column."""
    shifts, size = np.full(len(first), np.nan), first.shape[1] * second.shape[1]
    if size > MOST_DIFFERENCES:
        for at, (a, b) in enumerate(zip(first, second, strict=True)):
            checkpoint()
            a, b = a[~np.isnan(a)], b[~np.isnan(b)]
            shifts[at] = PairwiseSums.differences(a, b).median() if len(a) and len(b) else np.nan
        return shifts
    counts = (~np.isnan(first)).sum(axis=1) * (~np.isnan(second)).sum(axis=1)
    middle = np.column_stack([(counts - 1) // 2, counts // 2])
    for some in spans(len(first), PIECE_VALUES // size):
        gaps = np.sort((first[some, :, None] - second[some, None, :]).reshape(-1, size))
        shifts[some] = np.take_along_axis(gaps, middle[some], 1).mean(axis=1)
    return shifts


@dataclass(frozen=True, eq=False)
class Correlations:
    """`cor_test` of any two of the variables, given any others."""

    values: Floats
    method: str = "pearson"
    alternative: str = "two.sided"
    null: str = "auto"

    @cached_property
    def _columns(self) -> tuple[Floats, Booleans]:
        """The values or, for Spearman's test, their codes; and which variables have gaps."""
        absent, values = np.isnan(self.values), self.values
        if self.method == "spearman":
            values = np.where(absent, np.nan, [dense_codes(column) for column in values])
        return np.ascontiguousarray(values), np.asarray(absent.any(axis=1))

    def __call__(self, tests: Integers) -> ColumnTests:
        """Each row of ``tests`` holds the numbers of y, of x and of the variables given."""
        values, has_gaps = self._columns
        ranked, direction = self.method == "spearman", Sidedness.of(self.alternative)

        def work(piece: slice) -> ColumnTests:
            out = np.full((8, piece.stop - piece.start), np.nan)
            _residual_moments(values, has_gaps, np.ascontiguousarray(tests[piece]), ranked, out)
            n, r = out[:2]
            df: Any = n - tests.shape[1]
            statistic = studentised(r, df)
            pvalues = law_pvalue(StudentT(df), statistic, direction.tail)
            holds = (df > 0) & (1 - r**2 > LEAST_SHARE)
            if self.null == "auto":
                y, x = (Nonnormality.from_moments(n, *side) for side in (out[2:5], out[5:]))
                holds &= (y * x).is_near_normal(direction, ranked)
                holds &= not ranked or df + 2 >= FEWEST_SPEARMAN_ROWS
            if ranked and tests.shape[1] == 2:
                statistic = (n**3 - n) / 6 * (1 - r)
            return ColumnTests.of(n, statistic, r, pvalues, holds)

        return in_pieces(work, len(tests), values.shape[1] // 8 + 1)


@compiled
def _residual_moments(
    values: Floats, has_gaps: Booleans, tests: Integers, ranked: bool, out: Floats
) -> None:
    """For each test its rows, the residuals' correlation, and each residual's moments and step.

    The variables given are taken off by Gram and Schmidt's method. The correlation stays NaN if
    that leaves next to nothing of some variable.
    """
    total, width = values.shape[1], tests.shape[1]
    work, rows = np.empty((width, total)), np.empty(total, np.intp)
    for t in range(len(tests)):
        n, is_whole = total, True
        for j in tests[t]:
            is_whole = is_whole and not has_gaps[j]
        if not is_whole:
            n = 0
            for i in range(total):
                rows[n], is_present = i, True
                for j in tests[t]:
                    is_present = is_present and not np.isnan(values[j, i])
                n += is_present
        out[0, t], is_sound = n, n > width
        for j in range(width - 1, -1, -1):
            if not is_sound:
                break
            source, own = values[tests[t, j]], work[j, :n]
            if not is_whole:
                for i in range(n):
                    own[i] = source[rows[i]]
                source = own
            if ranked:
                counts = np.zeros(total + 1)
                for i in range(n):
                    counts[int(source[i]) + 1] += 1
                below = np.cumsum(counts)
                for i in range(n):
                    own[i] = below[int(source[i])] + below[int(source[i]) + 1]
                source = own
            origin, mean, before = source[0], 0.0, 0.0
            for i in range(n):
                own[i] = source[i] - origin
            for i in range(n):
                mean += own[i]
            mean /= n
            for i in range(n):
                own[i] -= mean
                before += own[i] * own[i]
            after = before
            for k in range(max(j + 1, 2), width):
                other, along, after = work[k, :n], 0.0, 0.0
                for i in range(n):
                    along += own[i] * other[i]
                for i in range(n):
                    own[i] -= along * other[i]
                    after += own[i] * own[i]
            is_sound = 1e-200 < after < 1e200 and after > LEAST_SHARE * before
            unit = 1 / np.sqrt(after) if is_sound else 0.0
            for i in range(n):
                own[i] *= unit
        if not is_sound:
            continue
        y, x, r, root = work[0, :n], work[1, :n], 0.0, np.sqrt(n)
        for i in range(n):
            r += y[i] * x[i]
        out[1, t] = r
        for j in range(2):
            own, third, fourth, step = work[j, :n], 0.0, 0.0, np.inf
            for i in range(n):
                square = own[i] * own[i]
                third += square * own[i]
                fourth += square * square
            for i in range(1, n):
                gap = abs(own[i] - own[i - 1]) * root
                if n * LEAST_STEP < gap < step:
                    step = gap
                    if step < SMALL_STEP:
                        break
            out[2 + 3 * j, t], out[3 + 3 * j, t], out[4 + 3 * j, t] = third * root, fourth * n, step
