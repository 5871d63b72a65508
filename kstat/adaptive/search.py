"""The statistics that search over kernels: the adaptive aggregate, and the supremum of HSIC."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
from scipy import linalg

from kstat.adaptive.aggregation import HarmonicMean, Summaries, leading_pairs, observed_scores
from kstat.adaptive.columns import Columns
from kstat.adaptive.dictionary import KernelDictionary, dictionaries, has_choices
from kstat.adaptive.findings import Finding, Pairing, Side
from kstat.adaptive.looks import Plan, joined, shares_about
from kstat.adaptive.moments import LEAST_SKEW, NullMoments, summarise
from kstat.adaptive.plans import Planner
from kstat.adaptive.scales import scale_details
from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.grams.blockwise import blockwise_scores, blockwise_seconds
from kstat.grams.bootstrap import family_bootstrap
from kstat.grams.centred import CentredGrams
from kstat.grams.family import (
    SEARCH_SPARSE_WIDTH,
    Family,
    permuted_scores,
    scoring_seconds,
    shuffle_balance,
)
from kstat.grams.routes import DENSE_ROWS, TILED_ROWS, BlockPair
from kstat.grams.tables import FamilyTables
from kstat.inference.calibrate import least_count
from kstat.inference.options import RESAMPLES
from kstat.inference.problem import INTERVAL_RANK, Effect, KernelStatistic, Problem
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import PATIENT, QUICK, Draws, prefers_blocks
from kstat.kernels.features import densify
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import Permutations
from kstat.nulls.resampled import SINGLE
from kstat.nulls.series import block_count
from kstat.results import About, Details, NullDistribution
from kstat.results.null import NullKind
from kstat.runtime import cost

# Single-precision scores pass through a steep function, so ties are counted generously.
PRECISION = 1e-4
# The limit law replaces the draws' least p-value only if it is this many times smaller, and as far
# below that of the default draws. Set by judgement; the panel level-5000 checks the level.
LAW_MARGIN = 10
# Each shift of a series costs a pass over the rows, and all draws of the wild bootstrap together
# cost one. So that takes over where shifts are slow and the series has so many nearly independent
# blocks. Set by judgement; the panel level-long-series checks the level.
LONG_SERIES = 100
# Multiples of the median distance, the same for both blocks. Set by judgement; the level is
# exact for any grid.
GRID = (4.0, 2.0, 1.0, 0.5, 0.25, 0.125)
# The most features of each of them for a table of counts. Set by judgement, for time.
TABLE_RANK = 32
# These bear on the notes alone. Above the first p-value, what leads is likely to lead by chance.
# Below the second, rough p-values are too small to be compared.
TELLING, DECISIVE = 0.05, 1e-200

ABOUT = About(
    "The test adapts to the scale of the effect. It tries linear kernels and kernels of several "
    "bandwidths, with plain and regularised spectra, on all columns and on each. Its statistic is "
    "−log₁₀ of a weighted harmonic mean of their approximate p-values, and the p-value allows for "
    "that search. The estimates are those of the median bandwidth, unless a note says otherwise.",
    ("wilson2019", "schrab2023", "hagrass2024"),
)
ABOUT_LAW = About(
    "The p-value is from Landau's law for a harmonic mean of p-values. The leading ones are from "
    "their own limit laws, weighted sums of chi-square variables.",
    ("wilson2019",),
)
ABOUT_SUPREMUM = About(
    f"The statistic is the largest over {len(GRID)} bandwidths, from {GRID[0]:g} to {GRID[-1]:g} "
    "times the median distance, and so is each of its draws under the null. The estimates are "
    "those of the median bandwidth.",
    ("sriperumbudur2009",),
)


def search_bandwidths(
    problem: Problem, rng: np.random.Generator, scan: Plan | None = None
) -> KernelStatistic:
    """The statistic of ``bandwidth="adaptive"`` or ``"sup"``, where some block `has_bandwidth`.

    A ``scan`` takes the place of that of the problem's own rows.
    """
    _refuse_unused(problem)
    if problem.options.bandwidth == "sup":
        return Supremum(problem)
    units = problem.options.scale, problem.pair.masses
    columns = tuple(Columns.of(b, *units) if b.has_columns else None for b in problem.model.blocks)
    return Aggregate(problem, *dictionaries(problem, columns), columns, rng, scan)


def has_bandwidth(problem: Problem) -> bool:
    """Whether some block has a bandwidth to search."""
    if problem.options.bandwidth == "sup":
        return any(side.bandwidth for side in (problem.pair.y, problem.pair.x))
    return has_choices(problem)


def _refuse_unused(problem: Problem) -> None:
    options = problem.options
    is_adaptive = options.bandwidth == "adaptive"
    unused = {
        'estimator="unbiased"': options.estimator == "unbiased",
        'null="gamma"': options.null == "gamma",
        'null="spectral"': options.null == "spectral" and not is_adaptive,
        'rank="full"': options.rank == "full" and is_adaptive,
    }
    for option, is_unused in unused.items():
        if is_unused:
            raise KstatError(
                f'{option} has no meaning with bandwidth="{options.bandwidth}"; '
                'leave it out, or pass bandwidth="median"'
            )


@dataclass(frozen=True, eq=False)
class Aggregate(KernelStatistic):
    """log₁₀ Σ w/p over all pairs of a kernel of ``y`` and one of ``x``."""

    y: KernelDictionary
    x: KernelDictionary
    columns: tuple[Columns | None, ...]
    rng: np.random.Generator
    scan: Plan | None = None
    # The rules by which it has been judged, which for dependent rows follow from the draws.
    _rules: list[HarmonicMean] = field(default_factory=list, init=False)

    @property
    def lacks(self) -> Mapping[str, str]:
        scheme, options = self.problem.scheme, self.problem.options
        if scheme.sequence is None or options.null != "auto":
            return {}
        is_long = block_count(scheme.n, scheme.memory.lag) >= LONG_SERIES
        is_slow = self._whole_seconds(min(options.n_resamples, RESAMPLES)) > QUICK
        return (
            {"permutation": "a long series takes the wild bootstrap"} if is_long and is_slow else {}
        )

    @property
    def _widths(self) -> tuple[int, int]:
        y, x = (SEARCH_SPARSE_WIDTH if side.is_sparse else side.rank for side in (self.y, self.x))
        return y, x

    @property
    def balance(self) -> float:
        return shuffle_balance(*self._widths)

    def seconds(self, count: int) -> float:
        if self.problem.scheme.counts is not None:
            return self._tables.seconds(count)
        return self._seconds_in_blocks(count) if self._suits_blocks else self._whole_seconds(count)

    def _seconds_in_blocks(self, count: int) -> float:
        return blockwise_seconds(self.y.n, self.y.rank, self.x.rank, count)

    def _whole_seconds(self, count: int) -> float:
        y, x = self.y, self.x
        # The cross products of sparse features are dense, and each is squared.
        squaring = cost.seconds(values=count * y.rank * x.rank * (y.is_sparse or x.is_sparse))
        return scoring_seconds(y.n, *self._widths, count, self.problem.scheme.strata) + squaring

    @cached_property
    def _suits_blocks(self) -> bool:
        options, scheme = self.problem.options, self.problem.scheme
        is_sparse = self.y.is_sparse or self.x.is_sparse
        if options.null != "auto" or not scheme.are_rows_independent or is_sparse:
            return False
        count = min(options.n_resamples, RESAMPLES)
        seconds = self._whole_seconds(count), self._seconds_in_blocks(count)
        return prefers_blocks(scheme.n, *seconds, is_search=True)

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws | None:
        if not self._suits_blocks:
            return None
        scheme = self.problem.scheme
        scores = blockwise_scores(self.y.take, self.x.take, scheme.n, count, rng, scheme.strata)
        return replace(self._combined(scores), title=scheme.describe_blocks(count))

    def permuted(self, pairings: Permutations) -> Draws:
        strata = self.problem.scheme.strata
        return self._combined(permuted_scores(self.y.family, self.x.family, pairings, strata))

    @cached_property
    def _tables(self) -> FamilyTables:
        scheme = self.problem.scheme
        assert scheme.counts is not None
        return FamilyTables.of(self.y.family, self.x.family, scheme.counts, scheme.strata)

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        return self._combined(self._tables.scores(count, rng))

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        return self._combined(
            family_bootstrap(self.y.family, self.x.family, multipliers, scheme.strata)
        )

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        return self._interpreted(self._exact, self._by_law(self._exact.prior))

    @cached_property
    def _summaries(self) -> Summaries:
        return summarise(self.y), summarise(self.x)

    @cached_property
    def _exact(self) -> HarmonicMean:
        """The rule for exchangeable rows, whose null moments have closed forms."""
        moments = NullMoments.exact(*self._summaries)
        return HarmonicMean(self.y, self.x, moments, observed_scores(self.y, self.x))

    def _by_law(self, prior: Floats) -> NullDistribution:
        return NullDistribution(
            "spectral",
            observed=self._exact.statistic,
            pvalue=self._exact.spectral_pvalue(self._summaries, prior),
            title="spectral null",
            details=Details(about=ABOUT_LAW),
        )

    def _combined(self, scores: Floats) -> Draws:
        if self.problem.scheme.is_plain:
            rule = self._exact
        else:
            rule = HarmonicMean(self.y, self.x, NullMoments.of_draws(scores), scores[0])
        values = rule.of_draws(scores)
        shown = np.append(rule.statistic, values[1:])
        return Draws(shown, (values,), PRECISION, interpret=partial(self._interpreted, rule))

    def refined(self, null: NullDistribution) -> NullDistribution:
        """On many exchangeable rows, the limit law where it is far below the draws' least p."""
        is_large = self.problem.options.null == "auto" and self.y.cases > DENSE_ROWS
        if not (is_large and self.problem.scheme.is_plain and null.is_floor(null.pvalue)):
            return null
        # The unsafe pairs' weight is forfeited.
        safe = self._exact.safe_prior(self._summaries)
        by_law = self._by_law(safe) if safe.any() else null
        is_far_below = by_law.pvalue < min(null.pvalue, 1 / (RESAMPLES + 1)) / LAW_MARGIN
        return self._interpreted(self._exact, by_law) if is_far_below else null

    def _interpreted(self, rule: HarmonicMean, null: NullDistribution) -> NullDistribution:
        self._rules.append(rule)
        return null

    def concluded(
        self, null: NullDistribution, overall: float
    ) -> tuple[NullDistribution, Effect | None]:
        rule, problem, members = self._rules[0], self.problem, (self.y.members, self.x.members)
        [(i, j)] = leading_pairs(rule.neg_log_p, rule.prior, 1)
        planner = Planner(problem, self.columns, self.rng, self.scan)
        plans = planner.plans()
        null, look = joined(null, plans, may_pass_floor=self.y.cases > DENSE_ROWS)
        about = sum(dict.fromkeys(plan.about for plan in plans), ABOUT) + shares_about(plans)
        details = scale_details(problem, members, rule) + Details(about=about)
        scales = members[0][i].scale or 1.0, members[1][j].scale or 1.0
        null = replace(null.introduced(details, "adaptive bandwidth"), scales=scales)
        if null.pvalue > max(TELLING, 1 - problem.options.conf_level):
            return null, None
        # The scan names its columns more closely, so it speaks unless its evidence is the weaker.
        kernels = np.exp(-rule.neg_log_p[i, j]) / rule.prior[i, j]
        if look is None and (scan := planner.scan) and scan.rough <= max(kernels, DECISIVE):
            look = scan
        finding = look.finding() if look else self._finding(rule, i, j)
        details, effect = finding.reported(problem, self.columns, overall)
        return replace(null, details=null.details + details), effect

    def grams_for_estimates(self, null: NullDistribution) -> CentredGrams:
        pair = self.problem.pair
        if pair.n <= TILED_ROWS or pair.rank != "auto":
            return super().grams_for_estimates(null)
        # More features would take as long as the test, and the interval has no more.
        return self.problem.varying(pair.low_rank(INTERVAL_RANK))

    def _finding(self, rule: HarmonicMean, i: int, j: int) -> Finding:
        sides = [Side.of(self.y, i, self.columns[0]), Side.of(self.x, j, self.columns[1])]
        df = 8 / np.clip(rule.moments.skew[i, j], LEAST_SKEW, 8**0.5) ** 2
        return Pairing(sides, self.problem.scheme, rule.prior[i, j], df)


class Supremum(KernelStatistic):
    """max_σ n·HSIC(σ) over the ``GRID`` (Sriperumbudur et al. 2009)."""

    @cached_property
    def _grid(self) -> list[BlockPair]:
        pair = self.problem.pair
        return [replace(pair, y=pair.y.rescaled(s), x=pair.x.rescaled(s)) for s in GRID]

    @cached_property
    def _narrowest(self) -> CentredGrams:
        """It costs the most. The others are held one at a time, to spare memory."""
        return self._affordable(self._grid[-1])

    def _affordable(self, pair: BlockPair) -> CentredGrams:
        least = least_count(self.problem.options)
        return pair.coarsened(pair.grams(), lambda g: len(GRID) * g.seconds(least) <= PATIENT)

    @property
    def balance(self) -> float:
        return self._narrowest.balance

    def seconds(self, count: int) -> float:
        if self.problem.scheme.counts is not None:
            return self._tables.seconds(count)
        return len(GRID) * self._narrowest.seconds(count)

    @cached_property
    def _tables(self) -> FamilyTables:
        """The features of all bandwidths side by side, so that they share their tables."""

        def family(side: int) -> Family:
            parts = [densify(grams.features[side]) for grams in routes]
            weights = (np.full(g.features[side].shape[1], g.sizes[side] ** 2) for g in routes)
            return Family(np.hstack(parts), linalg.block_diag(*weights))

        scheme, routes = self.problem.scheme, [pair.low_rank(TABLE_RANK) for pair in self._grid]
        assert scheme.counts is not None
        return FamilyTables.of(family(0), family(1), scheme.counts, scheme.strata)

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        return self._largest(list(self._tables.scores(count, rng).diagonal(0, 1, 2).T))

    def permuted(self, pairings: Permutations) -> Draws:
        routes = chain(map(self._affordable, self._grid[:-1]), [self._narrowest])
        return self._largest([self._anchored(g, g.permuted(pairings)) for g in routes])

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        routes = (pair.held_grams() for pair in self._grid)
        return self._largest([self._anchored(g, g.bootstrap(multipliers)) for g in routes])

    def _anchored(self, grams: CentredGrams, values: Floats) -> Floats:
        """Resampled values, which may be off by a constant, moved to start at the inner product."""
        return np.asarray(values + (self.problem.varying(grams).sums.cross - values[0]))

    def _largest(self, products: list[Floats]) -> Draws:
        test = self.problem.test
        values = test.multiplier(self.problem.pair.cases) * np.array(products)
        best = int(values[:, 0].argmax())
        pair, scale = self._grid[best], GRID[best]
        keys = ("bandwidth",) if test.groups else ("bandwidth_y", "bandwidth_x")
        widths = zip(keys, (pair.y.bandwidth, pair.x.bandwidth), strict=False)
        details = Details(
            parameters={key: width for key, width in widths if width},
            notes=(f"The statistic is largest at {scale:g} times the median distance.",),
            about=ABOUT_SUPREMUM,
        )

        def interpret(null: NullDistribution) -> NullDistribution:
            null = null.introduced(details, f"largest over {len(GRID)} bandwidths")
            return replace(null, scales=(scale, scale))

        return Draws(values.max(axis=0), precision=SINGLE, interpret=interpret)
