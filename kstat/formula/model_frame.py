"""The model frame: a formula's variables on the complete rows, typed and in blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, midranks_of
from kstat.errors import KstatError
from kstat.formula.columns import name_level
from kstat.formula.terms import Term
from kstat.masses import Masses
from kstat.runtime.partitions import Partitions

Kind = Literal["numeric", "ordinal", "nominal", "text", "gram", "dist"]


@dataclass(eq=False)
class Recipe:
    """A term, and what it learnt from its sample, such as the mean that scale() took off."""

    term: Term
    learnt: dict[object, Any] = field(default_factory=dict)
    headings: dict[frozenset[str], tuple[str, ...]] = field(default_factory=dict)


@dataclass(eq=False)
class Variable:
    """One evaluated term, on complete rows.

    ``values`` never shares memory with the caller's data. By kind, it holds

    - numeric: finite float64, n by d;
    - ordinal: float64 mid-ranks, n by 1, with ``levels`` in rising order;
    - nominal: n codes into ``levels``, every level in use;
    - text: n strings;
    - gram, dist: a symmetric float64 matrix, n by n.

    For a test of ranks, a value beyond ``finite_range`` stands in for an infinity.
    ``recipe``, or for crossed groups the rowless ``parts``, say how to evaluate it on new data.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    levels: tuple[str, ...] = ()
    recipe: Recipe | None = field(default=None, repr=False)
    parts: tuple["Variable", ...] = field(default=(), repr=False)
    finite_range: tuple[Floats, Floats] | None = field(default=None, repr=False)

    @property
    def with_infinities(self) -> NDArray[Any]:
        """The values, with each infinity in place of its stand-in."""
        if self.finite_range is None:
            return self.values
        low, high = self.finite_range
        return np.select([self.values < low, self.values > high], [-np.inf, np.inf], self.values)

    @property
    def is_categorical(self) -> bool:
        """Whether it holds levels, ordered or not."""
        return self.kind in ("nominal", "ordinal")

    @property
    def is_matrix(self) -> bool:
        """Whether it holds a value for each pair of rows."""
        return self.kind in ("gram", "dist")

    @property
    def has_columns(self) -> bool:
        """Whether it holds numbers or levels. Text and matrices can be read only by a kernel."""
        return self.kind == "numeric" or self.is_categorical

    @property
    def column_names(self) -> list[str]:
        """Its own name or, if it has several columns, ``name[0]``, ``name[1]`` and so on."""
        width = self.values.shape[1] if self.values.ndim == 2 else 1
        return [self.name] if width == 1 else [f"{self.name}[{at}]" for at in range(width)]

    @property
    def codes(self) -> Integers:
        """Each row's place in ``levels``, for a categorical variable."""
        return self.values if self.kind == "nominal" else dense_codes(self.values[:, 0])

    @property
    def is_constant(self) -> bool:
        """Whether all rows are alike."""
        values = self.values
        # The first and the last row usually settle it.
        if values.size and values.item(0) != values.item(-(values.size // len(values))):
            return False
        return not np.count_nonzero(values != values[:1])

    def without_rows(self) -> "Variable":
        """As little of the variable as it takes to evaluate new rows like it."""
        ranks = np.unique(self.values) if self.kind == "ordinal" else self.values[:0].copy()
        return replace(self, values=ranks)

    def take(self, rows: Integers, counts: Integers | None = None) -> "Variable":
        """The variable on some of its rows, given by position, which have these ``counts``."""
        if self.is_matrix:
            return replace(self, values=self.values[np.ix_(rows, rows)])
        if not self.levels:
            return replace(self, values=self.values[rows])
        codes, levels = drop_unused(self.codes[rows], self.levels)
        values = codes if self.kind == "nominal" else ordinal_scores(codes, counts)
        return replace(self, values=values, levels=levels)


@dataclass(frozen=True, eq=False)
class Block:
    """The variables on one side of a formula."""

    variables: tuple[Variable, ...]

    @property
    def name(self) -> str:
        """The block's name, to show; a formula needs ``quote`` round the columns' names."""
        return " + ".join(variable.name for variable in self.variables)

    @property
    def is_nominal(self) -> bool:
        """Whether every variable is nominal."""
        return all(variable.kind == "nominal" for variable in self.variables)

    @property
    def is_categorical(self) -> bool:
        """Whether every variable holds levels, ordered or not."""
        return all(variable.is_categorical for variable in self.variables)

    @property
    def has_columns(self) -> bool:
        """Whether every variable holds numbers or levels."""
        return all(variable.has_columns for variable in self.variables)

    @property
    def columns(self) -> list[NDArray[Any]]:
        """Each column of numbers or of codes, if the block `has_columns`."""
        return [c for v in self.variables for c in v.values.reshape(len(v.values), -1).T]

    def take(self, rows: Integers, counts: Integers | None = None) -> "Block":
        """The block on some of its rows, given by position, which have these ``counts``."""
        return Block(tuple(variable.take(rows, counts) for variable in self.variables))


class PartitionedRows(Protocol):
    """The ``n`` complete cases of a Dask DataFrame, which stay where they are.

    The first ``n_random`` rows of the model frame are a random sample of its rows. ``counts``
    are those of the model frame's rows.
    """

    @property
    def n(self) -> int: ...

    @property
    def n_effective(self) -> float | None: ...

    @property
    def counts(self) -> Integers | None: ...

    @property
    def n_random(self) -> int: ...

    @property
    def n_partitions(self) -> int: ...

    @property
    def once(self) -> "PartitionedRows | None":
        """The same rows as one case each."""

    def read(self, like: tuple[Block, ...]) -> Partitions:
        """For each partition, a model frame of these blocks with its counts and weights."""

    def require_unchanged(self, cases: float) -> None:
        """Refuse data in which a later pass has found another number of cases."""


@dataclass(eq=False)
class ModelFrame:
    """A formula evaluated on the complete rows of a frame.

    ``blocks`` is (left, right) for ``y ~ x``, and one block a term for ``~ a + b + c``. Where
    there are ``partitions``, the blocks hold a sample that stands for them, whose ``weights``
    include any counts.

    ``counts`` (whole) and ``weights`` (in the user's scale) are above 0, one for each row. With
    counts, ``n_dropped``, ordinal mid-ranks and the notes are those of the expanded table.
    ``dropped`` splits ``n_dropped`` by level, under the name of each side that could be groups;
    the level None holds the cases whose group is itself missing.
    """

    formula: str
    blocks: tuple[Block, ...]
    one_sided: bool
    given: Block | None
    rows: Integers
    n_dropped: int
    notes: tuple[str, ...] = ()
    cluster: Variable | None = None
    time: Variable | None = None
    partitions: PartitionedRows | None = None
    weights: Floats | None = None
    counts: Integers | None = None
    dropped: Mapping[str, Mapping[str | None, int]] = field(default_factory=dict)

    @property
    def n(self) -> int:
        """The number of complete rows."""
        return len(self.rows)

    @property
    def cases(self) -> int:
        """The number of observations: the sum of the counts, or else ``n``."""
        return self.n if self.counts is None else int(self.counts.sum())

    @property
    def mass(self) -> Floats | None:
        """Each row's count times its weight, or None if there is neither."""
        if self.counts is None:
            return self.weights
        return self.counts * (1.0 if self.weights is None else self.weights)

    @property
    def effective_size(self) -> float | None:
        """Kish's (Σw)²/Σw², if there are weights."""
        if self.partitions:
            return self.partitions.n_effective
        if self.weights is None:
            return None
        masses = Masses.of(self.counts, self.weights)
        return masses.effective_size if masses else float(self.n)

    @property
    def given_variables(self) -> tuple[Variable, ...]:
        """Those behind the bar, if any."""
        return self.given.variables if self.given else ()

    @property
    def has_independent_rows(self) -> bool:
        """Whether there is neither ``cluster`` nor ``time``."""
        return self.cluster is None and self.time is None

    def noted(self, *notes: str) -> "ModelFrame":
        """The model frame with these notes after its own."""
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def take(self, rows: Integers) -> "ModelFrame":
        """The model frame on some of its complete rows, given by position among them."""
        return self.recounted(rows, None if self.counts is None else self.counts[rows])

    def recounted(self, rows: Integers, counts: Integers | None) -> "ModelFrame":
        """As `take`, but the rows get these counts; with None, each is one case."""
        return replace(
            self,
            blocks=tuple(block.take(rows, counts) for block in self.blocks),
            given=self.given and self.given.take(rows, counts),
            weights=None if self.weights is None else self.weights[rows],
            counts=counts,
            rows=self.rows[rows],
            cluster=self.cluster and self.cluster.take(rows),
            time=self.time and self.time.take(rows),
        )


def ordinal_scores(codes: Integers, counts: Integers | None) -> Floats:
    """The mid-rank of each row's level among all cases, as a column."""
    return midranks_of(np.bincount(codes, counts).astype(np.int64))[codes, None]


def drop_unused(codes: Integers, levels: tuple[str, ...]) -> tuple[Integers, tuple[str, ...]]:
    """New codes into only the levels that occur."""
    codes = codes.astype(np.intp)
    used = np.bincount(codes, minlength=len(levels))
    if np.count_nonzero(used) == len(used):
        return codes, levels
    return dense_codes(codes), tuple(levels[code] for code in np.flatnonzero(used))


def as_groups(block: Block) -> Variable:
    """One nominal variable with a level for each combination of values that occurs.

    >>> dose = Variable("dose", "numeric", np.array([[2.0], [0.5], [2.0]]))
    >>> arm = Variable("arm", "nominal", np.array([0, 0, 1]), ("a", "b"))
    >>> as_groups(Block((dose, arm))).levels
    ('0.5:a', '2:a', '2:b')
    """
    if len(block.variables) == 1 and block.is_nominal:
        return block.variables[0]
    codes, levels = cross([_factor(each) for each in block.variables])
    parts = tuple(each.without_rows() for each in block.variables)
    return Variable(block.name, "nominal", codes, levels, parts=parts)


def factorize(values: NDArray[Any]) -> tuple[Integers, tuple[str, ...]]:
    """Codes and sorted levels for the distinct rows of an array."""
    if values.ndim == 2:
        return cross([factorize(column) for column in values.T])
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    codes, distinct = pd.factorize(values, sort=True)
    names = map(str, distinct.tolist()) if values.dtype.kind in "biu" else map(name_level, distinct)
    return codes, tuple(names)


def _factor(variable: Variable) -> tuple[Integers, tuple[str, ...]]:
    if variable.is_matrix:
        raise KstatError(f"{variable.name} is a matrix between rows and cannot be read as groups.")
    if variable.kind == "nominal":
        return variable.values, variable.levels
    codes, levels = factorize(variable.values)
    return codes, variable.levels if len(variable.levels) == len(levels) else levels


def cross(factors: list[tuple[Integers, tuple[str, ...]]]) -> tuple[Integers, tuple[str, ...]]:
    """Codes and levels for the combinations that occur."""
    codes, levels = factors[0]
    for more_codes, more_levels in factors[1:]:
        if len(levels) == len(codes) and len(levels[0]) > 1000:
            break  # Every row is alone already, and the names would only grow.
        codes, cells = pd.factorize(codes * len(more_levels) + more_codes, sort=True)
        pairs = (divmod(cell, len(more_levels)) for cell in cells.tolist())
        levels = tuple(f"{levels[first]}:{more_levels[second]}" for first, second in pairs)
    return codes, levels
