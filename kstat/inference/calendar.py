"""Which variables the calendar sets: before and after, the weekday, the month, time itself."""

from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.formula import Block
from kstat.inference.times import Series
from kstat.nulls.series import autocorrelation

# A variable repeats itself if it makes no more than this share of the changes that chance would.
MOST_CHANGES = 0.2
# It is a smooth function of time if its slope usually changes by less than this share of itself.
MOST_BEND = 0.05
# A gap counts as at most so many steps, which bounds the length of the grid.
LONGEST_GAP = 24


@dataclass(frozen=True, eq=False)
class Calendar:
    """The rows in the order of their series and times, with their ``ticks`` on an even grid."""

    sequence: Integers
    members: Integers
    times: Floats
    ticks: Integers

    @classmethod
    def of(cls, times: Floats, series: Series) -> "Calendar":
        """From each row's time."""
        sequence, steps = series.sequence, np.diff(np.unique(times))
        gaps = np.clip(np.rint(steps / np.median(steps if len(steps) else 1)), 1, LONGEST_GAP)
        ticks = np.cumsum([0, *gaps], dtype=np.intp)[series.moments]
        return cls(sequence, series.members[sequence], times[sequence], ticks[sequence])

    def sets(self, block: Block, features: Floats) -> bool:
        """Whether each column is a smooth function of the time, or repeats itself."""
        if not block.has_columns:
            return False
        lags = {1, self._period(features)}
        return all(self._is_smooth(c) or self._repeats(c, lags) for c in block.columns)

    def repeats(self, codes: Integers) -> bool:
        """Whether these levels come round regularly, or seldom change."""
        return self._repeats(codes, {1, self._period(codes[:, None] - codes.mean())})

    def _period(self, features: Floats) -> int:
        """The lag with the highest autocorrelation, after that has first fallen to 0."""
        grid = np.zeros((self.ticks.max() + 1, min(features.shape[1], 8)))
        np.add.at(grid, self.ticks, features[self.sequence, -grid.shape[1] :])
        correlations = autocorrelation(grid)
        trough = min(max(int(np.argmax(correlations <= 0)), 1), len(grid) - 1)
        return max(trough + int(correlations[trough:].argmax()), 1)

    def _is_smooth(self, column: Floats | Integers) -> bool:
        is_next = np.diff(self.members) == 0
        slopes = np.diff(column[self.sequence])[is_next] / np.diff(self.times)[is_next]
        if column.dtype.kind != "f" or len(slopes) < 2:
            return False
        return bool(np.median(np.abs(np.diff(slopes))) < MOST_BEND * np.median(np.abs(slopes)))

    def _repeats(self, column: Floats | Integers, lags: set[int]) -> bool:
        # Rounding must not tell sin(t) from sin(t + 2π).
        values = np.round((column - column.min()) / (np.ptp(column) or 1), 9)
        codes = dense_codes(values)[self.sequence]
        by_chance = 1 - np.square(np.bincount(codes) / len(codes)).sum()
        places = self.members * 2 * (self.ticks.max() + 1) + self.ticks
        for lag in lags:
            later = np.minimum(np.searchsorted(places, places + lag), len(places) - 1)
            changes = (codes != codes[later])[places[later] == places + lag]
            if len(changes) and changes.mean() <= MOST_CHANGES * by_chance:
                return True
        return False
