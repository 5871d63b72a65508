"""What the methods read: a response with its predictors, fixed kernels, and new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, indicators
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable, evaluate_like
from kstat.formula.frame import Frame
from kstat.inference.call import Call
from kstat.inference.encode import embed_blocks
from kstat.inference.options import Options
from kstat.inference.scheme import with_cases_as_needed
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points, even_ranks
from kstat.masses import Masses
from kstat.regression.bases import eigenfunctions
from kstat.render.text import omission_notes
from kstat.results.plot_columns import some_rows

# Two for each fold of the cross-validation in `kdr`.
FEWEST_REGRESSED = 10
# The response's kernel is cut to so many eigenfunctions.
FEATURES = 16


@dataclass(frozen=True, eq=False)
class NewRows:
    """A block on the complete ``rows`` of new data, whose every row has a label in ``index``."""

    block: Block
    rows: Integers
    index: pd.Index

    @classmethod
    def of(cls, like: Block, data: Any) -> "NewRows":
        """From a frame, or from bare values in the order of the columns that the block reads."""
        columns = list(dict.fromkeys(name for v in like.variables for name in _columns(v)))
        if columns and isinstance(data, np.ndarray | pd.Series | list | tuple | str | int | float):
            data = _named(data, columns)
        block, rows = evaluate_like(like, data)
        if isinstance(data, pd.DataFrame):
            return cls(block, rows, data.index)
        return cls(block, rows, pd.RangeIndex(len(Frame(data)[columns[0]].values)))

    def spread_out(self, values: Floats) -> Floats:
        """Values of the complete rows in their places, with NaN for the others."""
        out = np.full((len(self.index), *values.shape[1:]), np.nan)
        out[self.rows] = values
        return out


def _columns(variable: Variable) -> tuple[str, ...]:
    return tuple(variable.recipe.term.columns) if variable.recipe else ()


def _named(data: Any, columns: list[str]) -> Any:
    if len(columns) == 1:
        if isinstance(data, pd.Series):
            return data.to_frame(columns[0])
        return {columns[0]: [data] if np.isscalar(data) else data}
    if isinstance(data, pd.Series) and set(columns) <= set(map(str, data.index)):
        return data.to_frame().T.infer_objects()
    table = pd.DataFrame(np.atleast_2d(np.asarray(data, dtype=getattr(data, "dtype", object))))
    if table.shape[1] != len(columns):
        raise KstatError(
            f"the new data has {table.shape[1]} columns, and needs {len(columns)}: "
            f"{', '.join(columns)}. Pass a DataFrame or a dict with those names"
        )
    return table.set_axis(columns, axis=1).infer_objects()


def with_levels_of(old: Variable, new: Variable) -> Variable:
    """New rows of a variable, whose categories are numbered as before; unseen ones come last."""
    if old.kind != "nominal":
        return new
    levels = tuple(dict.fromkeys(old.levels + new.levels))
    codes = pd.Index(levels).get_indexer(pd.Index(new.levels))
    return replace(new, levels=levels, values=codes[new.values])


def design_matrix(block: Block) -> Floats:
    """The block's numbers, with an indicator for every level of a nominal variable."""
    parts = [
        indicators(v.values, levels=len(v.levels)) if v.kind == "nominal" else v.values
        for v in block.variables
    ]
    return np.concatenate(parts, axis=1, dtype=float)


def fixed_kernels(
    blocks: tuple[Block, ...], options: Options, masses: Masses | None = None
) -> list[KernelBlock]:
    """Each block under its kernel, where there is no test to search the bandwidths."""
    if options.searches:
        raise KstatError(
            f'bandwidth="{options.bandwidth}" has meaning only in a test; pass "median" or a number'
        )
    return embed_blocks(blocks, options, masses=masses)


def dropped_notes(model: ModelFrame) -> tuple[str, ...]:
    """The model frame's notes, and one on the rows that it lost."""
    return (*model.notes, *omission_notes(model.n_dropped))


def regression_frame(call: Call) -> ModelFrame:
    """The model frame of ``y ~ x1 + x2``, whose predictors are numbers or levels."""
    model = call.model_frame()
    call.require_two_sides(model, "y ~ .", bar=False)
    for variable in model.blocks[1].variables:
        if not variable.has_columns:
            raise KstatError(
                f"{call.name} takes numbers and categories as predictors; {variable.name} can only "
                "be the response"
            )
    if model.cases < FEWEST_REGRESSED:
        raise KstatError(
            f"{call.name} needs {FEWEST_REGRESSED} complete rows or more; found {model.cases}"
        )
    return with_cases_as_needed(model)


def response_features(embedding: KernelBlock, rows: Integers) -> Floats:
    """The response's leading centred features on these rows, with variances that sum to 1."""
    points = embedding.points.sample(rows)
    if len(rows) < embedding.points.cases and not equal_rows(points).any():
        raise KstatError(
            f"{embedding.name} is the same in all {len(rows):,} representative rows, as its other "
            "values are so rare; keep fewer of the rows with that value, which changes its shares "
            "but not what it depends on"
        )
    values = eigenfunctions(replace(embedding, points=points), FEATURES)
    return np.ascontiguousarray(values / np.sqrt(values.var(axis=0).sum()))


def equal_rows(points: Points) -> Integers:
    """Codes that are equal for equal points."""
    return dense_codes(points.sort_key(), *points.nominal)


def representative_rows(first: Points, second: Points, size: int) -> Integers:
    """The rows of at most ``size`` cases, evenly spaced by ``first`` and, in a tie, ``second``."""
    order = second.order
    points = first.take(order)
    equals = equal_rows(points)
    places = np.unique(equals[points.order], return_index=True)[1]
    order = order[np.argsort(places[equals], kind="stable")]
    return order[_rows_of(first.take(order), even_ranks(first.cases, size))]


def shown_rows(points: Points, most: int) -> Integers:
    """The rows of at most so many cases, for a figure."""
    return _rows_of(points, some_rows(points.cases, most))


def _rows_of(points: Points, cases: Integers) -> Integers:
    """The rows that these lines of the expanded table would repeat."""
    counts = None if points.masses is None else points.masses.counts
    return cases if counts is None else np.searchsorted(np.cumsum(counts), cases, "right")
