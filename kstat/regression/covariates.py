"""The covariates z, prepared once for every regression on them.

Some numbers in z are labels, such as the codes of subjects or sites. No curve along such a column
follows their effects, so each value needs a mean of its own. That costs a measurement with ties
many degrees of freedom, so it is done only on the evidence of an F test, as is crossing factors.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, groupby
from math import isqrt
from typing import Any, Literal, Protocol

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels, dense_codes, indicators, stratum_means
from kstat.errors import KstatError
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points, Rows
from kstat.regression.bases import POLYNOMIALS, damped_polynomials, eigenfunctions
from kstat.regression.canonical import (
    MixedTable,
    canonical,
    rescaled,
    unskewed,
    varying,
    winsorised,
)
from kstat.regression.projection import Projection, cbind, squares, standardised

# What a sample of m rows overlooks shifts a test in proportion to √n/m, so m grows as √n. The
# factors are set by judgement; the panels conditional-50000 and conditional-fresh-20000 check them.
SAMPLE_ROWS, SAMPLE_GROWTH = 6000, 30
# The rest are set by judgement too; conditional-rough and conditional-varied check them.
LEAST_SPARE_ROWS, KERNEL_FUNCTIONS = 8, 64
# The p-values below which numbers are labels and factors are crossed, and the shares of the
# degrees of freedom that each may take.
LABEL_ALPHA, CROSSING_ALPHA = 1e-3, 0.01
LABEL_SHARE, CROSSING_SHARE = 0.5, 0.8
# The rows that each column needs to get a square term, and that crossed factors' cells must keep.
ROWS_A_SQUARE, ROWS_A_CELL = 50, 10
# A curve passes through the means of fewer values than this.
FEWEST_LABELS = 7
LEAST_CLUSTERS, MOST_PAIRED_FACTORS = 4, 8
# Limits on memory.
MOST_INDICATORS, LABEL_VALUES = 2000, 10**7


class SupportsRegression(Protocol):
    """A regressor with scikit-learn's interface."""

    def fit(self, X: Any, y: Any) -> Any:
        """Learn y from the rows of X."""

    def predict(self, X: Any) -> Any:
        """Predict y for the rows of X."""


Regressor = Literal["auto", "linear"] | SupportsRegression


@dataclass(eq=False)
class Covariates:
    """What the regressions on z share: its ``columns``, its ``factors`` and their linear ``span``.

    ``kernel`` is one that the user chose for z. ``labels`` are the factors made from numbers or by
    crossing. ``groups`` are the clusters, or about √n stretches of time, within which rows may be
    dependent. If the slopes would take over 80% of the rows, z ``is_wide`` and each regression
    picks its own. Learners work on ``m`` of the ``n`` rows. If those are a sample of a larger
    ``population``, they propose what so many rows need, and only what any row can evaluate.

    ``weights`` make every fit one of weighted least squares; they are kept with mean 1, or as None
    if all are equal. Rows that stand for several cases have ``counts``, which the weights include.
    So many cases need no learner: each value of z gets a mean of its own.
    """

    points: Points
    name: str = "z"
    regressor: Regressor = "auto"
    kernel: KernelBlock | None = None
    clusters: Integers | None = None
    times: Integers | None = None
    labels: tuple[Integers, ...] = ()
    weights: Floats | None = None
    counts: Integers | None = None
    population: int = 0

    def __post_init__(self) -> None:
        n, times = self.points.n, self.times
        self.n, self.factors = n, (*self.points.nominal, *self.labels)
        self.groups = self.clusters if times is None else times // (isqrt(int(times.max())) + 1)
        self.is_linear = isinstance(self.regressor, str) and self.regressor == "linear"
        if (weights := self.weights) is not None:
            weights = weights / weights.max()
            self.weights = weights / weights.mean() if weights.min() < 1 else None
        self.cases = n if self.counts is None else float(self.counts.sum())
        # The cases in a row are independent, unless they share a cluster.
        self.repeats = self.counts if self.groups is None else None
        self._is_table = self.repeats is not None and not self.is_linear
        self._refinements: dict[int, Covariates | None] = {}
        raw = varying(self.points)
        self.columns, self._untransformed = rescaled(raw), []
        for column, values in zip(self.columns.T, raw.T, strict=True):
            near = winsorised(values)
            forms = [column] if near is values else [column, rescaled(near)]
            if not self.is_linear and (warped := unskewed(forms[-1])) is not forms[-1]:
                forms.append(warped)
            self._untransformed += [form.copy() for form in forms[:-1]]
            column[:] = forms[-1]
        ordered = self.factors
        if len({codes.max() for codes in ordered}) < len(ordered):
            # Of equally large factors, the one that makes the strata must not be merely the first.
            ordered = canonical([MixedTable(self.columns, ordered)])[0].factors
        self.strata, self._uncrossed = (self.cells, []) if self._is_table else _crossed(ordered, n)
        levels = 1 if self.strata is None else int(self.strata.max()) + 1
        slopes = self.columns.shape[1] + _indicator_count(self._uncrossed)
        self._require_room(levels)
        self.is_wide = n - levels - slopes < max((n - levels) / 5, LEAST_SPARE_ROWS)
        wanted = max(_learning_rows(max(n, self.population)), 6 * (levels + slopes))
        self.m = n if 1.5 * wanted > n else int(wanted)
        self.span = self.linear_span(slice(None))

    @property
    def is_saturated(self) -> bool:
        """Whether the strata's means are all that z can explain."""
        return self._is_table or (not self.columns.size and not self._uncrossed)

    @property
    def growth(self) -> float:
        """How much longer a series must be on all rows than on the m that choose it.

        The power is tuned, on a panel that is not recorded; conditional-50000 checks it.
        """
        return float((max(self.n, self.population) / self.m) ** 0.15)

    @cached_property
    def weighted_span(self) -> Projection:
        """The linear span under the weights."""
        return self.span.weighted(self.weights)

    @cached_property
    def cells(self) -> Integers:
        """Codes that are equal for rows with the same z."""
        cells: Integers = np.zeros(self.n, dtype=np.intp)
        for values in (*self.factors, *self.columns.T):
            if cells.max() + 1 < self.n:
                cells = dense_codes(cells, values)
        return cells

    @cached_property
    def kernel_functions(self) -> Floats:
        """The leading eigenfunctions of the user's kernel on z, if there is one."""
        kernel = self.kernel
        return eigenfunctions(kernel, KERNEL_FUNCTIONS) if kernel else np.empty((self.n, 0))

    @cached_property
    def smooth_functions(self) -> Floats:
        """A few functions of z along which an effect may vary."""
        count = max(POLYNOMIALS, min(self.columns.shape[1] + len(self.factors), 2 * POLYNOMIALS))
        if self.kernel:
            return self.kernel_functions[:, :count]
        return damped_polynomials(self.columns, self.factors, count)

    def linear_span(self, rows: Rows) -> Projection:
        """The terms that every regression keeps: levels, slopes and, given room, curvatures."""
        columns = self.columns[rows]
        span = Projection(
            len(columns), None if self.strata is None else dense_codes(self.strata[rows])
        )
        if self.is_wide or self._is_table:
            return span
        terms = [columns, *(indicators(codes, rows) for codes in self._uncrossed)]
        count = span.df + sum(term.shape[1] for term in terms) + len(self._untransformed)
        if count <= self.n / 2 + LEAST_SPARE_ROWS:
            terms += [column[rows] for column in self._untransformed]
        if ROWS_A_SQUARE * columns.shape[1] <= self.n and not self.is_linear:
            terms.append(columns**2)
        return span.extended(cbind(terms))

    def has_few_clusters(self, codes: Integers) -> bool:
        """Whether these levels' means would be little more than the clusters' own noise."""
        if self.clusters is None:
            return False
        cells = dense_codes(codes, self.clusters).max() + 1
        return bool(cells < LEAST_CLUSTERS * (codes.max() + 1))

    def refined_for(self, responses: Callable[[], list[Floats]]) -> "Covariates":
        """z with numbers as labels or with factors crossed, if two responses call for it.

        ``responses()`` gives a few bounded functions of each, and is called only if there is a
        candidate. The same refinement is the same object, so that regressions on it can be shared.
        """
        found = []
        for at, (codes, main_df) in enumerate(self._candidates):
            if main_df:
                test = partial(_interaction_pvalue, codes, main_df)
            elif all(_within(codes, side) >= 1e-9 * self.n for side in responses()):
                test = partial(_jump_pvalue, codes)
            else:
                continue  # A measurement of whole subjects, of which labels would leave nothing.
            pvalue = _combined_pvalue(test, responses(), self.span)
            if pvalue < (CROSSING_ALPHA if main_df else LABEL_ALPHA):
                found.append((-codes.max(), pvalue, at))
        for *_, at in sorted(found):
            if at not in self._refinements:
                self._refinements[at] = self._with_factor(*self._candidates[at])
            if refined := self._refinements[at]:
                return refined.refined_for(responses)
        return self

    @cached_property
    def _candidates(self) -> list[tuple[Integers, int]]:
        """Factors that z might gain, each with the df of its main effects; 0 for labels."""
        if self.is_linear or self.is_wide or self._is_table:
            return []
        factors = self.points.nominal
        found = [
            (dense_codes(column), 0)
            for column in self.columns.T
            if are_levels(column, self.n / 2) and not are_levels(column, FEWEST_LABELS - 1)
        ]
        if self._uncrossed and len(factors) > 1:
            sets = [*combinations(factors, 2)] if 2 < len(factors) <= MOST_PAIRED_FACTORS else []
            found += [(dense_codes(*each), _indicator_count(each) + 1) for each in [*sets, factors]]
        known = self.labels if self.strata is None else (*self.labels, self.strata)
        return [
            (codes, main_df)
            for codes, main_df in found
            if all(dense_codes(other, codes).max() > other.max() for other in known)
            and main_df < codes.max() + 1 < self.n
            and not self.has_few_clusters(codes)
        ]

    def _with_factor(self, codes: Integers, main_df: int) -> "Covariates | None":
        """None if the levels would take too many of the rows, or too much memory."""
        left = _crossed((*self.factors, codes), self.n)[1]
        if (_indicator_count(left) - _indicator_count(self._uncrossed)) * self.n > LABEL_VALUES:
            return None
        most = (CROSSING_SHARE if main_df else LABEL_SHARE) * self.n + 2 * self.columns.shape[1]
        with suppress(KstatError):
            refined = replace(self, labels=(*self.labels, codes))
            if not refined.is_wide and refined.span.df <= most:
                return refined
        return None

    def _require_room(self, levels: int) -> None:
        dummies = _indicator_count(self._uncrossed)
        if dummies > MOST_INDICATORS:
            raise KstatError(
                f"beside its largest factor, {self.name} has {dummies:,} levels, and the limit is "
                f"{MOST_INDICATORS:,}; merge levels or leave a factor out"
            )
        if self.n - levels < LEAST_SPARE_ROWS + (not self.is_saturated):
            raise KstatError(
                f"{self.n:,} rows are too few to remove the effect of {self.name}, which takes at "
                f"least {levels + (not self.is_saturated):,} coefficients and must leave "
                f"{LEAST_SPARE_ROWS}; give fewer levels, or more rows"
            )


def _learning_rows(n: int) -> float:
    """The sample of n rows that learners need."""
    return float(max(SAMPLE_ROWS, SAMPLE_GROWTH * n**0.5))


def _indicator_count(factors: Sequence[Integers]) -> int:
    return sum(int(codes.max()) for codes in factors)


def _crossed(factors: tuple[Integers, ...], n: int) -> tuple[Integers | None, list[Integers]]:
    """Strata whose means are removed, and the factors that are left to indicators.

    Factors are crossed, the largest first, while their cells keep ten rows on average. Those of
    one size go together, so that their order cannot matter.
    """
    if not factors:
        return None, []
    strata, *others = sorted(factors, key=lambda codes: -codes.max())
    for _, alike in groupby(others.copy(), key=np.max):
        together = list(alike)
        cells = dense_codes(strata, *together)
        if cells.max() >= max(n / ROWS_A_CELL, strata.max() + 1):
            break
        strata, others = cells, others[len(together) :]
    return strata, others


def _combined_pvalue(
    test: Callable[[Floats], float], responses: list[Floats], span: Projection
) -> float:
    """The responses' p-values combined as by Fisher, or that of their sum or difference if less.

    The sum shows best the effects that would bias a test. Dependence within rows changes its
    variance between and within levels alike, and so gives no evidence.
    """
    y, x = (span.residuals(side) for side in responses)
    apart = special.chdtrc(4, -2 * np.log(test(y) * test(x) + 1e-300))
    y, x = standardised(y[:, :1]), standardised(x[:, :1])
    return float(min(apart, 2 * test(y + x), 2 * test(y - x)))


def _within(codes: Integers, functions: Floats) -> float:
    """The sum of squares within levels."""
    return float(squares(Projection(len(codes), codes).centred(functions)).sum()) + 1e-300


def _interaction_pvalue(cells: Integers, main_df: int, residuals: Floats) -> float:
    """The F test of the cells' means, on residuals from the main effects."""
    ratio = squares(residuals).sum() / _within(cells, residuals)
    return lack_of_fit_pvalue(ratio, cells, main_df)


def lack_of_fit_pvalue(ratio: float, cells: Integers, fitted_df: int) -> float:
    """The F test of a fit, from its residual sum of squares over that within the cells."""
    df, df_error = cells.max() + 1 - fitted_df, len(cells) - cells.max() - 1
    return float(special.fdtrc(df, df_error, max((ratio - 1) * df_error / df, 0)))


def _jump_pvalue(codes: Integers, residuals: Floats) -> float:
    """An F test on the differences between successive values' means, which a curve keeps small."""
    sizes = np.bincount(codes)
    df_residual, steps = len(codes) - len(sizes), np.diff(stratum_means(residuals, codes), axis=0)
    jumps = np.square(steps).sum(axis=1) / (1 / sizes[1:] + 1 / sizes[:-1])
    ratio = jumps.mean() * df_residual / _within(codes, residuals)
    # Successive differences overlap, which leaves them two thirds of their degrees of freedom.
    return float(special.fdtrc(2 * len(jumps) / 3, df_residual, ratio))
