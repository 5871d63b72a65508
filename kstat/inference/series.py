"""What ``time=`` says of the rows: the series that they form, and the calendar that they follow."""

from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, rows_by_code
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable
from kstat.formula.grid import series_of
from kstat.nulls.series import BLOCK_LOSS, FEWEST_BLOCKS, autocorrelation, block_count, blocks

# The rows that a series needs, and a block of several short series. Set by judgement, and checked
# on the panel series-level.
FEWEST_TIMES, SHORTEST_BLOCK = 20, 20


@dataclass(frozen=True, eq=False)
class Series:
    """``members`` numbers each row's series and ``moments`` its time, both from 0.

    If the series are the groups compared, ``group_side`` says which block names them.
    """

    members: Integers
    moments: Integers
    group_side: int | None = None

    @classmethod
    def of(cls, model: ModelFrame, time: Variable) -> "Series":
        """One series, unless times repeat or the categories behind the bar follow each other."""
        if model.n < FEWEST_TIMES:
            raise KstatError(
                f"a series in {time.name} needs {FEWEST_TIMES} rows or more; found {model.n}"
            )
        moments, single = dense_codes(time.values[:, 0]), np.zeros(model.n, dtype=np.intp)
        given = model.given_variables
        factors = [v.codes for v in given if v.is_categorical]
        if moments.max() + 1 == model.n:
            strata = dense_codes(single, *factors)
            changes = np.count_nonzero(np.diff(strata[np.argsort(moments)]))
            return cls(strata if changes == strata.max() else single, moments)
        if (members := series_of(moments, (), factors)) is not None:
            return cls(members, moments)
        for side, block in reversed(list(enumerate(model.blocks))):
            if block.is_nominal:
                groups = dense_codes(*block.columns)
                if (members := series_of(moments, (), factors, [groups])) is not None:
                    return cls(members, moments, side)
        raise KstatError(
            f"{time.name} has repeated values, so it does not order the rows; for several series, "
            "put the variable that tells them apart behind the bar, or pass it as cluster="
        )

    @property
    def count(self) -> int:
        """The number of series."""
        return int(self.members.max()) + 1

    @property
    def sequence(self) -> Integers:
        """The rows by series and then by time."""
        return np.lexsort((self.moments, self.members))

    def units(self, lag: float) -> Integers:
        """Each row's block of time: common to all series if they are long, and else its own's."""
        times = int(self.moments.max()) + 1
        if self.count > 1:
            # Short series understate their memory, so their blocks are kept long.
            lag = max(lag, SHORTEST_BLOCK * BLOCK_LOSS)
        if self.count == 1 or block_count(times, lag) >= FEWEST_BLOCKS:
            return blocks(np.arange(times), lag)[self.moments]
        # A series needs two blocks to stand against another, and three to be centred by itself.
        least = -(-FEWEST_BLOCKS // self.count)
        least = max(least, 2) if self.group_side is not None else 3 if least == 2 else least
        codes = np.empty(len(self.members), dtype=np.intp)
        for rows in rows_by_code(self.members):
            codes[rows] = blocks(np.argsort(self.moments[rows]), lag, least)
        return dense_codes(self.members, codes)


# A variable repeats itself if it makes no more than this share of the changes that chance would.
# Set by judgement, and checked on the panel dependence-level.
MOST_CHANGES = 0.2
# It is a smooth function of time if its slope usually changes by less than this share of itself.
# Set by judgement, and checked on the panel dependence-level.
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
