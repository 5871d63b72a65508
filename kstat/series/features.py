"""What both tests read of a series: a few features of each row, and its place in time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import centred, dense_codes
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Source, Variable
from kstat.formula.grid import BREAK, Grid, series_of
from kstat.inference.call import Call
from kstat.inference.encode import embed
from kstat.inference.series import FEWEST_TIMES
from kstat.kernels.features import nystrom
from kstat.kernels.pca import unit_axes
from kstat.kernels.scaling import normal_scores
from kstat.render.numbers import count
from kstat.results import Question

LOCATION, SPREAD, SHAPE = "location", "spread", "shape"
# Set by judgement, and checked by the panels serial-power and change-power: the most features of
# location and of spread, and the Gaussian kernel's bandwidth, over the median, for one column.
MOST_LOCATIONS, MOST_SPREADS, BANDWIDTH = 8, 4, 0.5
# A feature with less than this variance, beyond those before it, is left out.
FAINTEST = 1e-4


@dataclass(frozen=True, eq=False)
class SeriesData:
    """The tested block, and the strata behind the bar. Without a time the rows are in order."""

    source: Source
    model: ModelFrame
    block: Block
    time: Variable
    strata: Integers | None

    @classmethod
    def of(cls, call: Call) -> "SeriesData":
        """From a call with a one-sided formula."""
        source = call.with_options(time=call.options.time or _dated_index(call.data)).source()
        model = source.model_frame()
        if not model.one_sided:
            raise KstatError(
                f'{call.name} needs a formula with one side, as in "~ x"; to relate two series, '
                'use kernel_test("y ~ lag(x) | lag(y)", data, time=...)'
            )
        given = model.given_variables
        if other := next((v for v in given if not v.is_categorical), None):
            raise KstatError(
                f"{call.name} conditions on categories only, and {other.name} is {other.kind}; "
                f"write C({other.name}) if its values are categories, or test a model's residuals"
            )
        if model.n < FEWEST_TIMES:
            raise KstatError(f"{call.name} needs {FEWEST_TIMES} rows or more; found {model.n}")
        time = model.time or Variable("row", "numeric", model.rows[:, None].astype(float))
        if model.time is None:
            model = model.noted("No time= was given, so the rows were taken in their order.")
        block = Block(tuple(variable for own in model.blocks for variable in own.variables))
        strata = dense_codes(*(v.codes for v in given)) if given else None
        return cls(source, model, block, time, strata)

    def question(self, kind: Literal["serial", "change"]) -> Question:
        """What a test asks of this series."""
        given = self.model.given
        return Question(kind, (self.block.name,), None if given is None else given.name)

    @property
    def labels(self) -> Any:
        """Each row's time as it stands in the data, in an array or an index."""
        if self.model.time is None:
            return self.model.rows
        column = self.source.frame[self.time.name]
        values = column.values[self.model.rows]
        if column.levels is not None:
            return np.array(column.levels, dtype=object)[values]
        if values.dtype.kind not in "mM":
            return values
        if column.zone is None:
            return pd.Index(values)
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(column.zone or "UTC")

    @property
    def numbers(self) -> list[Floats]:
        """The numeric and ordinal columns, less their strata's means."""
        ordered = tuple(v for v in self.block.variables if v.kind in ("numeric", "ordinal"))
        columns = Block(ordered).columns
        return columns if self.strata is None else [centred(c, self.strata) for c in columns]

    def features(self, shapes: int) -> tuple[Floats, NDArray[np.str_]]:
        """Uncorrelated features of variance 1, centred within the strata, and the role of each.

        They are the columns' normal scores, the sizes of those, and at most so many ``shapes``:
        the kernel principal components of what these leave. None depends on the rows' order.
        """
        n, kinds = self.model.n, []
        variables = [v for v in self.block.variables if v.kind not in ("numeric", "ordinal")]
        if numbers := self.numbers:
            scores = np.column_stack([normal_scores(column) for column in numbers])
            # On ranks the kernel's features are bounded, and have no heavy tails.
            variables.append(Variable(self.block.name, "numeric", special.ndtr(scores)))
            kinds = [(LOCATION, scores, MOST_LOCATIONS), (SPREAD, np.abs(scores), MOST_SPREADS)]
        kernel = embed(Block(tuple(variables)))
        kernel = kernel.rescaled(BANDWIDTH) if len(numbers) == 1 else kernel
        rank = 2 * shapes + min(2 * len(numbers), MOST_LOCATIONS + MOST_SPREADS)
        smooth = nystrom(kernel, rank).dense(kernel.points)
        kinds.append((SHAPE, smooth / (np.sqrt(smooth.var(axis=0).sum()) or 1), shapes))
        found, roles = np.empty((n, 0)), []
        for role, values, most in kinds:
            values = centred(values, self.strata)
            values -= found @ (found.T @ values / n)
            if values.size:
                squares, axes = unit_axes(values, most, FAINTEST, may_split=True)
                is_kept = squares > FAINTEST * n
                found = np.hstack([found, values @ axes[:, is_kept]])
                roles += [role] * int(is_kept.sum())
        if not roles:
            within = " within the strata" * (self.strata is not None)
            raise KstatError(
                f"{self.block.name} does not vary{within}, so there is nothing to test"
            )
        return found, np.array(roles)

    def grid(self) -> tuple[Integers, Integers, int, list[str]]:
        """The rows by series and time, the steps from each to the next, the number of series, and
        notes. Lags count as in ``lag()``."""
        name, rows, moments = self.time.name, self.model.rows, dense_codes(self.time.values[:, 0])
        given = self.model.given_variables
        members = series_of(moments, [], [variable.codes for variable in given])
        if members is None:
            raise KstatError(
                f"{name} has repeated values, so it does not say which row came before; for "
                'several series, name them behind the bar, as in "~ x | C(id)"'
            )
        order, number = np.lexsort((moments, members)), int(members.max()) + 1
        if self.model.time is None:
            return order, np.diff(rows), number, []
        try:
            grid = Grid.of(self.source.frame[name], rows, members)
        except KstatError:  # The null is the same for any pairs, so the test stays valid.
            note = f"{name} is not evenly spaced, so a lag counts rows."
            return order, np.where(np.diff(members[order]), BREAK, 1), number, [note]
        note = f"{name} has {count(grid.gaps, 'gap')}. A lag counts steps of {grid.step}, not rows."
        return order, np.diff(grid.ticks), number, [note] * (grid.gaps > 0)


def _dated_index(data: Any) -> str | None:
    """The name under which ``time=`` finds the data's index, if that holds dates."""
    entries = data.values() if isinstance(data, Mapping) else [data]
    index = next((e.index for e in entries if isinstance(e, pd.Series | pd.DataFrame)), None)
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return None
    return next((n for n in (index.name, "index") if isinstance(n, str) and n not in data), None)
