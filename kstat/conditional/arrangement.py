"""A design in canonical form, so that every way of asking one question meets the same numbers.

Learners, low-rank factors and random draws all depend on the order of rows, columns and sides, on
signs and on the numbering of levels. These are fixed here, once, by the values alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import by_first_row, owners, rank_quantiles
from kstat.formula import Block, ModelFrame, Variable
from kstat.inference.encode import as_kernel, block_points, embed, embed_blocks
from kstat.inference.options import Options, per_block
from kstat.inference.result import kernel_notes
from kstat.inference.scheme import masses_of
from kstat.kernels import Delta, Distance, Hamming, Kernel
from kstat.kernels.block import KernelBlock
from kstat.kernels.inner import Inner
from kstat.kernels.radial import Radial, Sinc
from kstat.regression.bases import eigenfunctions
from kstat.regression.canonical import (
    MixedTable,
    arranged,
    column_order,
    distinct_colours,
    first_colours,
    row_key,
    table_mark,
)
from kstat.regression.projection import cbind
from kstat.runtime import parallel_map

Each = TypeVar("Each")
# A matrix or a text on a side enters through so many eigenfunctions. Set by judgement; the panel
# conditional-varied checks it.
SIDE_COORDINATES = 8
THREADED_ROWS = 10_000


def as_columns(block: Block, count: int = SIDE_COORDINATES) -> Block:
    """The block with its kernel's leading eigenfunctions in place of each matrix or text."""

    def plain(variable: Variable) -> Variable:
        if variable.has_columns:
            return variable
        return Variable(variable.name, "numeric", eigenfunctions(embed(Block((variable,))), count))

    return block if block.has_columns else Block(tuple(map(plain, block.variables)))


def table_of(block: Block) -> MixedTable:
    """A block's standardised columns and its factors."""
    return MixedTable.of(block_points(as_columns(block)))


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The ``model`` with its rows in canonical order, and its y, x and z as canonical ``blocks``.

    If it ``is_flipped``, x is canonically the first side.
    """

    model: ModelFrame
    blocks: tuple[Block, ...]
    is_flipped: bool = False

    @classmethod
    def of(cls, model: ModelFrame) -> "Arrangement":
        """Arrange a design with two sides and a z."""
        blocks = cls.as_given(model).blocks
        parts = list(
            parallel_map(_with_tables, blocks, "Ordering", is_small=model.n < THREADED_ROWS)
        )
        tables = [[table for _, table in part] for part in parts]
        factors = () if model.cluster is None else (model.cluster.values,)
        clusters, marks = MixedTable(np.empty((model.n, 0)), factors), _row_marks(model)
        first = marks + first_colours(clusters) / 3
        for role, block in zip((1.0, 1.0, 0.7), tables, strict=True):
            first += role * np.sum(list(map(first_colours, block)), axis=0)
        colours = distinct_colours([*tables[0], *tables[1], *tables[2], clusters], first)
        for part in parts:
            part.sort(key=lambda pair: table_mark(pair[1], colours))
        of_y, of_x = (sum(table_mark(table, colours) for table in part) for part in tables[:2])
        every = [table for at in (2, of_y > of_x, of_y <= of_x) for _, table in parts[at]]
        order = np.argsort(marks + row_key([arranged(t, colours) for t in (*every, clusters)]))
        blocks = tuple(
            _NamedBlock(tuple(_arranged(*pair, colours, order) for pair in part), block.name)
            for part, block in zip(parts, blocks, strict=True)
        )
        model = model.take(order)
        if cluster := model.cluster:
            model = replace(model, cluster=_renumbered(cluster))
        return cls(model, blocks, of_y > of_x)

    @classmethod
    def as_given(cls, model: ModelFrame) -> "Arrangement":
        """The design as it stands, but that a number in z which names the clusters is a factor."""
        assert model.given is not None
        cluster, variables = model.cluster, model.given.variables
        z = Block(tuple(cluster if cluster and v.name == cluster.name else v for v in variables))
        return cls(model, (*model.blocks, z))

    def swapped(self, sides: Sequence[Each]) -> tuple[Each, Each]:
        """From y and x to the first side and the second, or back."""
        return sides[self.is_flipped], sides[not self.is_flipped]

    def kernels(self, options: Options, count: int = 3) -> list[KernelBlock]:
        """The first of y, x and z under the user's kernels. Some read columns by their places."""
        assert self.model.given is not None
        chosen = map(as_kernel, per_block("kernel", options.kernel, count))
        every = zip(chosen, self.blocks, (*self.model.blocks, self.model.given), strict=False)
        blocks = (own if not k or _ignores_places(k) else asked for k, own, asked in every)
        return embed_blocks(tuple(blocks), options, masses=masses_of(self.model))

    def kernel_notes(
        self, kernels: Sequence[KernelBlock], options: Options, count: int = 3
    ) -> list[str]:
        """The notes on the first of those kernels, which quote values with the user's signs."""
        assert self.model.given is not None
        if any(block.points.reach is not None for block in kernels):
            asked = (*self.model.blocks, self.model.given)[: len(kernels)]
            kernels = embed_blocks(asked, options, fit=False)
        return list(kernel_notes(tuple(kernels[:count])))


@dataclass(frozen=True, eq=False)
class _NamedBlock(Block):
    title: str

    @property
    def name(self) -> str:
        return self.title


def _ignores_places(kernel: Kernel) -> bool:
    """Whether it is known to be the same for any order and signs of the columns."""
    kinds = Radial | Sinc | Distance | Inner | Delta
    return all(isinstance(leaf, kinds) or leaf == Hamming() for leaf in kernel.leaves)


def _with_tables(block: Block) -> list[tuple[Variable, MixedTable]]:
    """The block's variables, with all numeric columns in one, each beside its standard form."""
    variables = [v for v in block.variables if v.kind != "numeric"]
    if numbers := [v.values for v in block.variables if v.kind == "numeric"]:
        variables.append(Variable(block.name, "numeric", cbind(numbers)))
    return [(variable, table_of(Block((variable,)))) for variable in variables]


def _row_marks(model: ModelFrame) -> Floats:
    """What tells rows apart besides their variables and clusters."""
    marks: Floats = np.zeros(model.n)
    if model.time is not None:
        marks += np.exp(1) * rank_quantiles(model.time.values.ravel())
    for at, values in enumerate([model.weights, model.counts], 1):
        if values is not None:
            marks += (rank_quantiles(values) - 0.5) * np.cos(at)
    return marks


def _arranged(variable: Variable, table: MixedTable, colours: Floats, rows: Integers) -> Variable:
    """The variable in its own units, with its rows, columns, signs and levels in order."""
    if variable.kind == "nominal":
        return _renumbered(variable.take(rows))
    if not variable.has_columns:
        return variable.take(rows)
    values, (order, signs) = variable.values, column_order(table, colours)
    varies = values.max(axis=0) > values.min(axis=0)
    columns = [
        sign * values[:, at][rows]
        for at, sign in zip(np.flatnonzero(varies)[order], signs, strict=True)
    ]
    return replace(variable, values=cbind([*columns, values[:, ~varies]]))


def _renumbered(factor: Variable) -> Variable:
    codes = by_first_row(factor.values)
    names = np.array(factor.levels, dtype=object)[owners(codes, factor.values)]
    return replace(factor, values=codes, levels=tuple(names))
