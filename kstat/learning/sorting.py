"""Kernelized sorting: match two sets of items that share no columns, or lay one on a grid."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice, require_whole
from kstat.errors import KstatError
from kstat.formula import Block, Source, Variable
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.encode import block_points
from kstat.inference.options import Bandwidth, KernelChoice, Options, Seed
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points
from kstat.learning.assignment import (
    Gram,
    agreement,
    ascend,
    assign,
    best_ascent,
    paired_similarities,
    relax,
)
from kstat.learning.inputs import fixed_kernels
from kstat.render.figures import Axis, Dots, Figure, Heat, Line, Panel
from kstat.render.numbers import count, number
from kstat.results import About, Description, Result
from kstat.results.data_panels import dots
from kstat.results.plot_columns import Column, columns, cut

MOST_ROWS = {"plain": 3000, "convex": 1000}
SHOWN_COLUMNS, SHOWN_ROWS = 4, 10

ABOUT = About(
    "Kernelized sorting pairs the items of two sets so as to maximise HSIC between partners, by "
    "repeated linear assignment. Its convex form starts from the doubly stochastic P that "
    "minimises ‖K_X P − P K_Y‖², found by ADMM in a limited number of steps. The alignment is the "
    "cosine between the two centred Gram matrices. It is the best found, not a proven maximum, and "
    "no evidence that the sets are related: unrelated sets of like shape also align well.",
    ("quadrianto2009", "djuric2012"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Matching(Result):
    """A partner in y, or a cell of a grid, for each row of x.

    Attributes
    ----------
    order : array of int
        ``order[i]`` is the row of y, or the cell counted row by row, matched to row i of x.
    alignment : float
        How well the similarities agree, from 0 to 1.
    method : str
        "plain" or "convex".
    notes : tuple of str
        What a reader should know before trusting it.
    seed : int
        The ``rng`` that replays it.
    """

    order: Integers
    alignment: float
    method: str
    notes: tuple[str, ...]
    seed: int
    _shape: tuple[int, int] | None
    _path: tuple[float, ...]
    _agreement: Floats
    _similarities: tuple[Floats, Floats]
    _columns: list[Column]
    _call: str

    @property
    def grid(self) -> Integers:
        """The row of x in each cell of the layout, and -1 in an empty cell."""
        if self._shape is None:
            raise KstatError("this is a matching of two sets; for a layout, leave y out")
        cells = np.full(self._shape, -1)
        cells.flat[self.order] = np.arange(len(self.order))
        return cells

    def tidy(self) -> pd.DataFrame:
        """A row for each item: its partner or cell, and how well their similarities agree."""
        partner = {"y": self.order.copy()}
        if self._shape is not None:
            rows, across = np.divmod(self.order, self._shape[1])
            partner = {"row": rows, "column": across}
        items = np.arange(len(self.order))
        return pd.DataFrame({"x": items, **partner, "agreement": self._agreement.copy()})

    def _describe(self) -> Description:
        n, shape = len(self.order), self._shape
        done = f"laid out on {shape[0]} by {shape[1]} cells" if shape else "matched"
        return Description(
            title=f"Kernelized sorting, {self.method}",
            summary=(
                f"{n:,} items were {done}, with alignment {number(self.alignment, 4)}. The table "
                "lists the first; an item of low agreement fits its place badly."
            ),
            table=self.tidy().head(SHOWN_ROWS),
            facts=(("Items", f"{n:,}"), ("Alignment", number(self.alignment, 4))),
            notes=self.notes,
            figures={
                "layout": self._layout_figure,
                "similarities": self._similarities_figure,
                "ascent": self._ascent_figure,
            },
            about=ABOUT,
            call=self._call,
        )

    def _layout_figure(self) -> Figure | None:
        if self._shape is None:
            return None
        grid = self.grid
        axes = Axis("column", unit="integer"), Axis("row", unit="integer")

        def panel(column: Column) -> Panel:
            if not column.levels and max(grid.shape) <= 200:
                shades = np.where(grid < 0, np.nan, column.values[grid])
                return Panel([Heat(shades, label=column.name)], *axes)
            rows, across = np.divmod(self.order.astype(float), grid.shape[1])
            return Panel(dots(across, rows, cut(column, 4)), *axes, column.name)

        shown = count(len(self._columns), "column")
        caption = f"The first {shown} of x across the grid. A good layout changes smoothly."
        return Figure("The layout", caption, list(map(panel, self._columns)))

    def _similarities_figure(self) -> Figure:
        x, y = self._similarities
        other = "their cells" if self._shape else "their partners in y"
        axes = Axis("similarity in x"), Axis(f"similarity of {other}")
        caption = (
            f"The kernel between two items against that between {other}, for {len(x):,} pairs. "
            "A perfect match is one curve."
        )
        return Figure("Similarities on both sides", caption, [Panel([Dots(x, y)], *axes)])

    def _ascent_figure(self) -> Figure | None:
        if len(self._path) < 3:
            return None
        steps = np.arange(len(self._path))
        panel = Panel([Line(steps, self._path)], Axis("step", unit="integer"), Axis("alignment"))
        caption = (
            f"From the best start, {len(steps) - 1} assignments took the alignment from "
            f"{number(self._path[0], 4)} to {number(self.alignment, 4)}."
        )
        return Figure("The ascent", caption, [panel])


@entry_point
@documented(cite=ABOUT.references)
def kernel_sort(
    x: Any,
    y: Any = None,
    *,
    grid: tuple[int, int] | None = None,
    method: Literal["plain", "convex"] = "plain",
    kernel: KernelChoice = None,
    bandwidth: Bandwidth = "median",
    scale: bool | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Matching:
    """Pair the rows of x and y so that rows alike in x get partners alike in y.

    Only the similarities within each set are used, so the two may have different columns.

    Parameters
    ----------
    x, y : array, DataFrame or dict
        Equally many complete rows; a list of strings is read as documents. Without ``y`` the items
        of ``x`` are laid out on a grid.
    grid : (int, int), optional
        The grid's rows and columns, filled row by row; nearly square by default.
    method : "plain" or "convex", default "plain"
        "plain" maximises HSIC by repeated linear assignment from several starts, for up to 3,000
        rows. "convex" rounds the best doubly stochastic matching and then does the same from there,
        for up to 1,000.
    bandwidth : "median", float or tuple, default "median"
        The median distance, a number in the data's own units, or one each for x and y.
    scale : bool, default None
        Whether to standardise each numeric column. None does, unless the principal variances show
        y to be a rotation of x, which standardising would distort.
    {shared}

    Returns
    -------
    Matching
        ``order[i]`` is the row of y matched to row i of x. A layout also has ``grid``.

    Notes
    -----
    With K and L the centred Gram matrices of x and y, the permutation matrix P is sought that
    maximises HSIC, or equivalently

        alignment = tr(K P L P′)/(‖K‖ ‖L‖).

    This quadratic assignment is NP-hard. Each step solves the linear assignment with profits K P L
    at the current P, which never lowers the alignment, so the result is a local maximum. The convex
    method starts from the doubly stochastic P that minimises ‖KP − PL‖², for the uncentred matrices
    scaled to norm 1.

    Examples
    --------
    >>> import numpy as np, kstat
    >>> x = np.random.default_rng(0).normal(size=(6, 2))
    >>> y = x[::-1] @ [[0.6, 0.8], [-0.8, 0.6]]
    >>> kstat.kernel_sort(x, y, rng=0).order
    array([5, 4, 3, 2, 1, 0])
    """
    call = Call.of(kernel_sort, locals())
    require_choice("method", method, MOST_ROWS)
    if y is not None and grid is not None:
        raise KstatError("pass y or grid, not both: the grid's cells take the place of y")
    left, notes = _items(x, "x")
    n = len(left.variables[0].values)
    if n > MOST_ROWS[method]:
        raise KstatError(
            f'method="{method}" takes time n³ and is limited to {MOST_ROWS[method]:,} rows; found '
            f"{n:,}. Sort a sample, or one cluster at a time"
        )
    shape = _shape(n, grid) if y is None else None
    right, more_notes = _items(y, "y") if shape is None else (_cells(n, shape), ())
    if (other := len(right.variables[0].values)) != n:
        raise KstatError(f"x has {n:,} rows and y has {other:,}; a matching needs equally many")
    if scale is None and shape is None and _is_rotation(block_points(left), block_points(right)):
        call = call.with_options(scale=False)
        notes += ("y looks like a rotation of x, so the columns were not standardised.",)
    embeddings = fixed_kernels((left,) if shape else (left, right), call.options)
    if shape:
        embeddings += fixed_kernels((right,), Options(scale=False))
    # In the points' own order, ties are broken alike however the rows came.
    first, second = (embedding.points.order for embedding in embeddings)
    a, b = map(_gram, embeddings)
    if method == "convex":
        ascent = ascend(a, b, assign(relax(a, b)))
    else:
        ascent = best_ascent(a, b, call.generator())
    back = np.argsort(first)
    order = second[ascent.order][back]
    order.flags.writeable = False
    return Matching(
        order=order,
        alignment=ascent.alignment,
        method=method,
        notes=(*notes, *more_notes),
        seed=call.seed,
        _shape=shape,
        _path=ascent.path,
        _agreement=agreement(a, b, ascent.order)[back],
        _similarities=paired_similarities(a, b, ascent.order),
        _columns=columns(left)[:SHOWN_COLUMNS],
        _call=call.text(inputs="x" if shape else "x, y"),
    )


def _items(data: Any, name: str) -> tuple[Block, tuple[str, ...]]:
    formula = "~ ."
    if isinstance(data, np.ndarray | list | tuple | pd.Series):
        is_text = np.iterable(data) and all(isinstance(item, str) for item in data)
        formula, data = f"~ text({name})" if is_text else f"~ {name}", {name: data}
    try:
        source = Source(formula, data)
        model = source.subset(source.terms)
    except KstatError as error:
        raise KstatError(f"in {name}: {error}") from None
    if model.n_dropped:
        raise KstatError(
            f"{name} has missing values in {model.n_dropped:,} of its rows, and every row needs a "
            "partner; fill them in, or drop those rows"
        )
    return model.blocks[0], model.notes


def _shape(n: int, grid: object) -> tuple[int, int]:
    if grid is None:
        width = math.ceil(math.sqrt(n))
        return math.ceil(n / width), width
    if not (isinstance(grid, tuple | list) and len(grid) == 2):
        raise KstatError(f"grid must be (rows, columns); found {grid!r}")
    for side in grid:
        require_whole("each side of the grid", side, 1, MOST_ROWS["plain"])
    if grid[0] * grid[1] < n:
        raise KstatError(f"a grid of {grid[0]} by {grid[1]} has too few cells for {n:,} items")
    return int(grid[0]), int(grid[1])


def _cells(n: int, shape: tuple[int, int]) -> Block:
    places = np.column_stack(np.divmod(np.arange(n), shape[1])).astype(float)
    return Block((Variable("grid", "numeric", places),))


def _is_rotation(x: Points, y: Points) -> bool:
    """Whether the two sets' shapes agree far better in their own units than standardised."""
    if min(x.width, y.width) < 2:
        return False

    def misfit(scale: bool) -> float:
        a, b = (np.linalg.svdvals(p.standardised(scale).coordinates) for p in (x, y))
        size = min(len(a), len(b))
        a, b = (np.maximum(values[:size], 1e-6 * values[0]) for values in (a, b))
        return float(np.log(a / b).std())

    raw, scaled = misfit(False), misfit(True)
    return scaled > 1e-9 and raw < scaled / 2


def _gram(embedding: KernelBlock) -> Gram:
    gram = embedding.take(embedding.points.order).matrix()
    embedding.require_finite(float(np.vdot(gram, gram)))
    embedding.require_varying(np.ptp(gram) > 1e-12 * np.abs(gram).max())
    return Gram(gram)
