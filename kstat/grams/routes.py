"""The choice of the cheapest route that gives the statistic to its printed digits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.grams.centred import SAMPLE_ROWS, CentredGrams, Strata
from kstat.grams.dense import DenseGrams
from kstat.grams.levels import LevelGrams
from kstat.grams.low_rank import LARGEST_COVARIANCE, LowRankGrams
from kstat.grams.sorting import SortedGrams, can_sort, has_many_cells
from kstat.grams.tiled import TiledGrams
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import (
    POOL_ROWS,
    TOLERANCE,
    FeatureMap,
    exact_features,
    feature_map,
    nystrom,
)
from kstat.masses import Masses
from kstat.runtime import parallel_map

Rank = int | Literal["auto", "full"]

# Any rank keeps the level. These sizes, and `automatic_rank`, trade power for time: they are set by
# judgement, and checked by the panels routes-hsic and routes-mmd.
DENSE_ROWS = 2000
TILED_ROWS = 20_000
MOST_TILED_ROWS = 2_000_000
# The ranks to which costly resampling falls back, in turn.
COARSE_RANKS = (128, 64, 32, 16)
FULL_TOLERANCE = 1e-13
# Features that leave out no more than this share of the trace lose only rounding error.
ROUNDING = 1e-11
# From timings: up to so many rows, whole matrices are as quick as sorting or features.
FEW_ROWS = 200


@dataclass(frozen=True, eq=False)
class BlockPair:
    """Two blocks and their kernels, in memory n. With ``epsilon`` the spectra are regularised."""

    y: KernelBlock
    x: KernelBlock
    rank: Rank = "auto"
    epsilon: float | None = None
    strata: Strata | None = None

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.y.n

    @property
    def masses(self) -> Masses | None:
        """The rows' counts and weights, if they have any."""
        return self.y.points.masses

    @property
    def cases(self) -> int:
        """The sum of the counts, or else the number of rows."""
        return self.n if self.masses is None else self.masses.cases

    def group_sizes(self) -> Integers | Floats:
        """The cases in each group, where ``x`` holds the labels. Under weights they are floats."""
        sizes = np.bincount(self.x.points.nominal[0], self.x.points.mass)
        return sizes.astype(np.intp) if self.masses and self.masses.weights is None else sizes

    def at_hand(self) -> "BlockPair":
        """The same kernels on the rows that are in memory."""
        return self

    def grams(self, is_quicker: Callable[[LowRankGrams], bool] | None = None) -> CentredGrams:
        """The two centred kernels, by the route that suits them.

        Whole matrices give way to close features, if the caller's work on those is quicker.
        """
        if isinstance(self.rank, int) or self.n <= FEW_ROWS:
            return self.held_grams()
        plain = self.epsilon is None and self.strata is None and self.masses is None
        if plain and can_sort(self.y, self.x):
            return SortedGrams(self.y, self.x, may_hold=self.n <= DENSE_ROWS)
        if levels := self._as_levels():
            return levels
        if self.n <= DENSE_ROWS:
            if factors := self._few_features():
                return factors
            if plain and self.n > SAMPLE_ROWS:
                return TiledGrams(self.y, self.x, may_hold=True)
            if is_quicker and not plain and self.rank == "auto" and self.masses is None:
                # At this rank, trying costs a small share of the matrices' time.
                factors, lost = self.low_rank(self.n // 6), automatic_tolerance(self.epsilon)
                if not is_coarse(factors, 10 * lost) and is_quicker(factors):
                    return factors
            return self._dense()
        if self.rank == "full":
            return self._exact(plain)
        if self.strata is not None:
            return self.held_grams()
        can_tile = plain and self.n <= TILED_ROWS
        width = max(self.y.points.width, self.x.points.width)
        factors = self.low_rank(COARSE_RANKS[1] if can_tile else automatic_rank(self.n, width))
        return TiledGrams(self.y, self.x) if can_tile and is_coarse(factors) else factors

    def held_grams(self) -> DenseGrams | LowRankGrams:
        """The two kernels as matrices or as features, which is how the bootstrap needs them."""
        if isinstance(self.rank, int):
            return self.low_rank(self.rank, FULL_TOLERANCE)
        if self.n <= DENSE_ROWS or self.rank == "full":
            return self._few_features() or self._dense()
        return self.low_rank(COARSE_RANKS[0 if self.n <= TILED_ROWS else 1])

    def coarsened(
        self, grams: CentredGrams, is_affordable: Callable[[CentredGrams], bool]
    ) -> CentredGrams:
        """``grams``, or under ``rank="auto"`` one of a rank low enough to be affordable."""
        if self.rank != "auto" or self.n <= DENSE_ROWS or has_many_cells(self.y, self.x):
            return grams
        for rank in COARSE_RANKS:
            if is_affordable(grams):
                break
            if not isinstance(grams, LowRankGrams) or max(m.rank for m in grams.maps) > rank:
                grams = self.low_rank(rank)
        return grams

    def low_rank(self, max_rank: int, tolerance: float | None = None) -> LowRankGrams:
        """The route through features, of at most ``max_rank`` columns where they are not exact."""
        tolerance = tolerance or automatic_tolerance(self.epsilon)
        y, x = parallel_map(
            lambda side: self._features(side, max_rank, tolerance), (self.y, self.x), "Landmarks"
        )
        return LowRankGrams((self.y, self.x), (y, x), self.strata, self.epsilon)

    def _features(self, block: KernelBlock, max_rank: int, tolerance: float) -> FeatureMap:
        exact = exact_features(block)
        if exact and exact.rank <= LARGEST_COVARIANCE and not isinstance(self.rank, int):
            return exact
        if self.epsilon and self.strata and exact and exact.rank > LARGEST_COVARIANCE:
            return nystrom(block, max_rank, tolerance)
        return feature_map(block, max_rank, tolerance)

    def _dense(self) -> DenseGrams:
        return DenseGrams(self.y, self.x, self.strata, self.epsilon)

    def _as_levels(self) -> LevelGrams | None:
        is_suited = self.masses is None and (self.strata is None) != (self.epsilon is None)
        if not (is_suited and self.n > SAMPLE_ROWS and has_many_cells(self.y, self.x)):
            return None
        y, x = exact_features(self.y), exact_features(self.x)
        assert y is not None
        assert x is not None
        return LevelGrams((self.y, self.x), (y, x), self.strata, self.epsilon)

    def _few_features(self) -> LowRankGrams | None:
        """Features that are exact to rounding, as a smooth kernel on one column has."""
        has_counts = self.masses is not None and self.masses.counts is not None
        # Within strata their sums have single precision, which is worth it only for a real gain.
        least = FEW_ROWS if self.strata is None else SAMPLE_ROWS
        if self.n <= least or self.rank != "auto" or has_counts:
            return None
        maps = []
        for side in (self.y, self.x):
            found = exact_features(side)
            if not found and side.points.width == 1 and side.bandwidth:
                found = nystrom(side, COARSE_RANKS[1], FULL_TOLERANCE)
            if not found or found.rank > COARSE_RANKS[1]:
                return None
            if found.kept is not None and found.kept < 1 - ROUNDING:
                return None
            maps.append(replace(found, kept=None))
        return LowRankGrams((self.y, self.x), (maps[0], maps[1]), self.strata, self.epsilon)

    def _exact(self, plain: bool) -> CentredGrams:
        if plain and not (exact_features(self.y) and exact_features(self.x)):
            if self.n > MOST_TILED_ROWS:
                raise KstatError(
                    f'rank="full" takes time n² and is limited to {MOST_TILED_ROWS:,} rows; '
                    f'found {self.n:,}. Leave rank="auto", or pass a whole number'
                )
            return TiledGrams(self.y, self.x)
        factors = self.low_rank(4 * COARSE_RANKS[0], FULL_TOLERANCE)
        return self._dense() if is_coarse(factors, ROUNDING) else factors


def automatic_rank(n: int, width: int) -> int:
    """The most features that ``rank="auto"`` takes: fewer for more rows, more for more columns.

    Time goes as the rank squared times the rows, and those in the landmarks' pool count thrice.
    """
    rows = n + 2 * min(n, POOL_ROWS)
    return int(np.clip(max(np.sqrt(6e9 / rows), 2 * width), COARSE_RANKS[0], 512))


def automatic_tolerance(epsilon: float | None) -> float:
    """The share of the trace to leave out. Regularising magnifies what lies near ε."""
    return max(TOLERANCE * min(1, 100 * (epsilon or 1)), FULL_TOLERANCE)


def is_coarse(grams: CentredGrams, lost: float = 10 * TOLERANCE) -> bool:
    """Whether the route may change the statistic's printed digits."""
    return grams.approximation is not None and grams.approximation[1] < 1 - lost
