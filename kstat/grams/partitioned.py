"""The low-rank route on partitions: features learnt on a sample, and summed over all rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from kstat.arrays import Integers
from kstat.grams.low_rank import FeatureSums, LowRankGrams, regularised
from kstat.grams.routes import FULL_TOLERANCE, BlockPair, automatic_rank, automatic_tolerance
from kstat.kernels.features import FeatureMap
from kstat.kernels.points import Points
from kstat.runtime.partitions import Partitions


class UnsafeLimitError(Exception):
    """A few rows carry the statistic, so it needs permutations, which sums do not allow."""


@dataclass(frozen=True, eq=False)
class PartitionedBlockPair(BlockPair):
    """Two blocks of a sample, which stand for the ``total`` rows in the ``pieces``.

    Each piece is the two blocks' points on one partition. ``sizes`` are those of any groups.
    """

    pieces: Partitions = field(kw_only=True)
    total: int = field(kw_only=True)
    sizes: Integers | None = field(kw_only=True)
    sample: BlockPair = field(kw_only=True)
    require_unchanged: Callable[[float], None] = field(kw_only=True)

    @property
    def cases(self) -> int:
        return self.total

    def grams(self, is_quicker: Callable[[LowRankGrams], bool] | None = None) -> "PartitionedGrams":
        rank, tolerance = self.rank, FULL_TOLERANCE
        if not isinstance(rank, int):
            rank = automatic_rank(self.total, max(self.y.points.width, self.x.points.width))
            tolerance = automatic_tolerance(self.epsilon)
        y, x = (self._features(side, rank, tolerance) for side in (self.y, self.x))
        return PartitionedGrams(self, (y, x))

    def group_sizes(self) -> Integers:
        assert self.sizes is not None
        return self.sizes

    def at_hand(self) -> BlockPair:
        return self.sample


class PartitionedGrams(LowRankGrams):
    """A pair that knows its sums and spectra, but has no rows to permute."""

    def __init__(self, pair: PartitionedBlockPair, maps: tuple[FeatureMap, FeatureMap]) -> None:
        super().__init__((pair.y, pair.x), maps, None, None)
        self.pair, self.n = pair, pair.total
        if pair.epsilon is not None:
            plain = self._merged()
            self.maps = (
                regularised(maps[0], plain.y, pair.epsilon),
                regularised(maps[1], plain.x, pair.epsilon),
            )

    @property
    def route(self) -> str:
        return f"{super().route}, {len(self.pair.pieces.pieces):,} Dask partitions"

    def is_limit_safe(self) -> bool:
        if not super().is_limit_safe():
            raise UnsafeLimitError
        return True

    @cached_property
    def _summary(self) -> FeatureSums:
        return self._merged()

    def _merged(self) -> FeatureSums:
        units = [Points(0).in_units(side) for side in self.points]
        summary: FeatureSums = self.pair.pieces.map(_summarise, self.maps, units).merge("Features")
        self.pair.require_unchanged(summary.y[-1, -1])
        return summary


def _summarise(
    points: list[Points], maps: tuple[FeatureMap, FeatureMap], units: list[Points]
) -> FeatureSums:
    y, x = map(Points.in_units, points, units)
    return FeatureSums.of(maps[0], y, maps[1], x)
