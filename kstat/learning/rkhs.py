"""A block's reproducing kernel Hilbert space, empirical means in it, and plots of its functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.formula import Block
from kstat.grams.routes import TILED_ROWS, Rank, automatic_rank
from kstat.inference.encode import block_points
from kstat.inference.result import kernel_notes
from kstat.kernels import Kernel
from kstat.kernels.block import TILE, KernelBlock
from kstat.kernels.features import TOLERANCE, TRIAL_ROWS, pivoted_cholesky
from kstat.kernels.points import Points
from kstat.kernels.text import reading
from kstat.learning.inputs import shown_rows, with_levels_of
from kstat.masses import quantiles
from kstat.render.figures import Axis, Band, Layer, Line, Panel, Rule
from kstat.render.numbers import number
from kstat.results.data_panels import pair_panel
from kstat.results.plot_columns import Column, columns, strongest, window
from kstat.runtime import checkpoint, parallel_map, spans

GRID, SHOWN_ROWS = 150, 600


@dataclass(frozen=True, eq=False)
class RKHS:
    """The reproducing kernel Hilbert space of a block."""

    block: Block
    embedding: KernelBlock

    @classmethod
    def of(cls, block: Block, embedding: KernelBlock) -> "RKHS":
        """The space of a fitted kernel, with its points laid out as those of new rows will be."""
        fitted = embedding.points
        if fitted.spread is None:
            # Centring is harmless to a test, but would move a mean.
            fitted = replace(fitted, centre=None, reach=None)
        points = replace(_like(fitted, block), positions=fitted.positions, masses=fitted.masses)
        return cls(block, replace(embedding, points=replace(points, signature=fitted.signature)))

    @property
    def is_line(self) -> bool:
        """Whether the block is one column of numbers."""
        first, *others = self.block.variables
        return not others and first.kind == "numeric" and first.values.shape[1] == 1

    def place(self, block: Block) -> tuple[Kernel, Points]:
        """The points of other rows, and a kernel that reads both those and the space's own."""
        pairs = list(zip(self.block.variables, block.variables, strict=True))
        aligned = Block(tuple(with_levels_of(old, new) for old, new in pairs))
        points = _like(self.embedding.points, aligned)
        texts = [[*old.values, *new.values] for old, new in pairs if old.kind == "text"]
        positions = self.embedding.n + np.arange(points.n) if texts else None
        return reading(self.embedding.kernel, texts), replace(points, positions=positions)

    def require_same(self, other: "RKHS") -> None:
        """Refuse a space in which a row would be another point."""
        if other is self:
            return
        if _forms(self.block) != _forms(other.block) or not _is_portable(self.block, other.block):
            raise KstatError(
                f"{self.block.name} and {other.block.name} are not in the same units or of the "
                "same types (dates, ranks, scale() and matrices are relative to their own sample); "
                'stack the data and take kernel_mean("x ~ sample")'
            )
        a, b = self.embedding, other.embedding
        scaling = ((a.points.centre, b.points.centre), (a.points.spread, b.points.spread))
        if a.kernel != b.kernel or not all(np.array_equal(*pair) for pair in scaling):  # type: ignore[arg-type]
            raise KstatError(
                "these kernel means have different kernels, or each took its bandwidth or scaling "
                "from its own sample; give both the same kernel and a numeric bandwidth, or stack "
                'the data and take kernel_mean("x ~ sample")'
            )


def _like(fitted: Points, block: Block) -> Points:
    points = block_points(block)
    if points.numeric and not fitted.numeric:
        # The delta kernel reads numbers as levels, and equal numbers have equal bits.
        return Points(
            points.n, nominal=(*points.nominal, *(points.coordinates + 0.0).view(np.int64))
        )
    return points.in_units(fitted)


def _forms(block: Block) -> list[tuple[str, tuple[int, ...]]]:
    return [(variable.kind, variable.values.shape[1:]) for variable in block.variables]


def _is_portable(*blocks: Block) -> bool:
    """Whether each row's values are what they would be in any other sample."""
    return all(
        v.kind in ("numeric", "nominal", "text")
        and not (v.recipe and v.recipe.learnt.keys() - {"counted", "is_duration"})
        for block in blocks
        for v in block.variables
    )


@dataclass(frozen=True, eq=False)
class EmpiricalMeans:
    """m_g = Σ k(·, X_i)/n_g over the rows of each group g, whose numbers are the ``codes``.

    Any ``weights`` stand for the 1/n_g. They sum to 1 in each group, and may be negative.
    """

    space: RKHS
    codes: Integers
    rank: Rank
    frame_notes: tuple[str, ...]
    call: str
    weights: Floats | None = None

    @property
    def counts(self) -> Floats | float:
        """The cases that each row stands for."""
        mass = self.space.embedding.points.mass
        return 1.0 if mass is None else mass

    @cached_property
    def sizes(self) -> Integers:
        """The number of cases in each group."""
        return np.bincount(self.codes, self.space.embedding.points.mass).astype(np.int64)

    @cached_property
    def shares(self) -> Floats:
        """Each row's weight in its group's mean."""
        return self.counts / self.sizes[self.codes] if self.weights is None else self.weights

    @cached_property
    def _degrees(self) -> Floats:
        """n - 1, for the number of equally weighted rows that would be as precise."""
        if self.weights is None:
            return self.sizes - 1.0
        worth = 1 / np.bincount(self.codes, self.weights**2 / self.counts)
        return np.maximum(worth - 1, worth / 2)

    @cached_property
    def gram(self) -> Floats:
        """The inner products of the groups' means."""
        embedding = self.space.embedding
        gram = self._products(embedding.kernel, self, embedding.points)
        embedding.require_finite(gram.sum())
        return gram

    @cached_property
    def squared_errors(self) -> Floats:
        """(E k(X, X) - ‖m‖²)/(n - 1), unbiased for the squared distance from the true mean."""
        embedding = self.space.embedding
        own = self._averaging(slice(None)) @ embedding.kernel.diagonal(embedding.points)
        return np.asarray(np.maximum(own - self.gram.diagonal(), 0) / self._degrees)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know of the rows, the kernel and the route."""
        rank = self._landmarks(self)
        route = f"Norms and inner products are those of projections on at most {rank} landmarks."
        kernel = kernel_notes((self.space.embedding,))
        return (*self.frame_notes, *kernel, *([route] if rank else []))

    def products(self, other: "EmpiricalMeans") -> Floats:
        """⟨m_g, m_h⟩ for each group g of this sample and h of another."""
        if other is self:
            return self.gram
        if other.space is self.space:
            return self._products(self.space.embedding.kernel, other, self.space.embedding.points)
        self.space.require_same(other.space)
        kernel, points = self.space.place(other.space.block)
        return self._products(kernel, other, points)

    def moments(self, kernel: Kernel, at: Points) -> tuple[Floats, Floats]:
        """Each group's mean at these points, and the variance of that estimate."""
        values, squares = self._averages(kernel, self.space.embedding.points, at, powers=2)
        self.space.embedding.require_finite(squares.sum())
        return values, np.maximum(squares - values**2, 0) / self._degrees[:, None]

    def _landmarks(self, other: "EmpiricalMeans") -> int | None:
        """How many landmarks an inner product is projected on; None if it is exact."""
        if self.rank != "auto":
            return None if self.rank == "full" else self.rank
        a, b = self.space.embedding.points, other.space.embedding.points
        return None if a.n * b.n <= TILED_ROWS**2 else automatic_rank(max(a.n, b.n), a.width)

    def _averaging(self, rows: slice) -> sparse.csc_array:
        """The matrix that turns values on these rows into their share of each group's mean."""
        codes = self.codes[rows]
        entries = (self.shares[rows], codes, np.arange(len(codes) + 1))
        return sparse.csc_array(entries, shape=(len(self.sizes), len(codes)))

    def _averages(self, kernel: Kernel, own: Points, at: Points, powers: int = 1) -> Floats:
        """The mean of k(x, X)^p over ``own``, by p = 1, ..., ``powers``, group and point x."""
        size = max(TILE, TILE**2 // at.n)
        tiles = [(own.take(rows), self._averaging(rows)) for rows in spans(own.n, size)]

        def strip(columns: slice) -> Floats:
            some = at.take(columns)
            out = np.zeros((powers, len(self.sizes), some.n))
            for points, averaging in tiles:
                checkpoint()
                gram = kernel.gram(points, some)
                for power in range(powers):
                    out[power] += averaging @ (gram ** (power + 1) if power else gram)
            return out

        return np.concatenate(list(parallel_map(strip, spans(at.n, TILE), "Kernel mean")), axis=2)

    def _products(self, kernel: Kernel, other: "EmpiricalMeans", theirs: Points) -> Floats:
        """The inner products, exact or of Nyström projections. ``theirs`` are the other's rows."""
        own, rank = self.space.embedding.points, self._landmarks(other)
        if rank is None:
            parts = (
                self._averages(kernel, own, theirs.take(rows))[0] @ other._averaging(rows).T
                for rows in spans(theirs.n, 16 * TILE)
            )
            return np.asarray(sum(parts))
        pool = own.sample(own.representatives(max(TRIAL_ROWS, 4 * rank)))
        pivots, factor = pivoted_cholesky(kernel, pool, rank, TOLERANCE**2)

        def coordinates(means: EmpiricalMeans, points: Points) -> Floats:
            values = means._averages(kernel, points, pool.take(pivots))[0]
            return linalg.solve_triangular(factor[pivots], values.T, lower=True)

        left = coordinates(self, own)
        return left.T @ (left if other is self else coordinates(other, theirs))


def line_grid(space: RKHS, trimmed: float = 0.0) -> tuple[Floats, Block]:
    """Evenly spaced values across a block of one column, and the block of those values."""
    [variable] = space.block.variables
    values = variable.values[:, 0]
    ends = quantiles(values, [trimmed, 1 - trimmed], space.embedding.points.mass)
    grid = np.linspace(*window(values.clip(*ends)), GRID)
    return grid, Block((replace(variable, values=grid[:, None]),))


def curve_panel(
    grid: Floats, curves: Mapping[str, tuple[Floats, Floats | None]], across: str, up: str
) -> Panel:
    """Curves, each with a band of two standard errors if it has them."""
    layers: list[Layer] = [Rule(y=0.0)]
    for color, (label, (values, errors)) in enumerate(curves.items()):
        if errors is not None:
            layers.append(Band(grid, values - 2 * errors, values + 2 * errors, color=color))
        layers.append(Line(grid, values, color=color, label=label if len(curves) > 1 else ""))
    return Panel(layers, Axis(across), Axis(up))


def row_panels(
    space: RKHS, values_at: Callable[[Integers], Floats], name: str, most: int
) -> tuple[list[Panel], str]:
    """A function's values at some of the rows, against the columns that it follows most."""
    rows = shown_rows(space.embedding.points, SHOWN_ROWS)
    values = Column(name, values_at(rows))
    pairs = strongest([(values, column.take(rows)) for column in columns(space.block)], most)
    low, high = number(values.values.min()), number(values.values.max())
    caption = (
        f"At {len(rows):,} rows it runs from {low} to {high}, and follows {pairs[0][1].name} most."
    )
    return [pair_panel(*pair)[0] for pair in pairs], caption
