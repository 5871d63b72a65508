"""A response as inner products between its rows, held as a matrix or as features.

A dissimilarity d gives the inner products -d²/2, centred (Gower 1966). They need not be positive
semidefinite: every sum of squares is linear in them (McArdle and Anderson 2001).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.formula import Block, Variable
from kstat.grams.routes import COARSE_RANKS, DENSE_ROWS
from kstat.inference.call import Call
from kstat.inference.encode import embed_blocks
from kstat.inference.result import kernel_notes, kernel_parameters
from kstat.kernels.features import exact_features, feature_map
from kstat.kernels.scaling import standardised
from kstat.kernels.supplied import is_positive_when_centred
from kstat.masses import Masses, mass_of
from kstat.render.numbers import percent
from kstat.results import Details
from kstat.runtime import require_memory
from kstat.variance.design import as_columns


@dataclass(frozen=True, eq=False)
class Response:
    """The Gram matrix G itself, or else features F with G = F·diag(``signs``)·F'."""

    values: Floats
    signs: Floats | None = None

    @classmethod
    def of_features(cls, features: Floats) -> "Response":
        """From coordinates in a Euclidean space."""
        return cls(features, np.ones(features.shape[1]))

    @property
    def squares(self) -> Floats:
        """Each row's squared length: the diagonal of G."""
        return self.values.diagonal() if self.signs is None else self.values**2 @ self.signs

    @property
    def is_positive(self) -> bool:
        """Whether the rows are points of a Euclidean space."""
        if self.signs is None:
            return is_positive_when_centred(self.values)
        return bool(self.signs.min() > 0)

    def mapped(self, linear: Callable[[Floats], Floats]) -> "Response":
        """The response whose rows are linear combinations of these: LGL'."""
        once = linear(self.values)
        return Response(linear(once.T) if self.signs is None else once, self.signs)

    def take(self, rows: Integers) -> "Response":
        """Some of the rows."""
        return self.mapped(lambda values: values[rows])

    def times(self, other: Floats) -> Floats:
        """G times a vector or a matrix."""
        inner = other if self.signs is None else (self.signs * (other.T @ self.values)).T
        return self.values @ inner

    def matrix(self) -> Floats:
        """G."""
        return self.values if self.signs is None else (self.values * self.signs) @ self.values.T

    def factored(self) -> tuple[Floats, Floats]:
        """The features and their signs."""
        if self.signs is not None:
            return self.values, self.signs
        values, axes = np.linalg.eigh(self.values)
        kept = np.abs(values) >= 1e-12 * np.abs(values).max()
        return axes[:, kept] * np.sqrt(np.abs(values[kept])), np.sign(values[kept])


def read_response(block: Block, call: Call, masses: Masses | None) -> tuple[Response, Details]:
    """The left side under the call's kernel; with none, as it stands."""
    options, changed, first = call.options, call.changed, block.variables[0]
    if options.searches:
        raise KstatError(f'{call.name} takes one bandwidth; pass "median" or a number')
    is_bare = not changed.keys() & {"kernel", "bandwidth"}
    exponent = changed.get("exponent", 2.0 if is_bare else 1.0)
    if is_bare and len(block.variables) == 1 and first.is_matrix:
        call.refuse(
            ("scale", "rank", *["exponent"] * (first.kind == "gram")),
            f"for {first.name}, which is used as it stands",
        )
        _require_room(len(first.values))
        is_gram = first.kind == "gram"
        return Response(first.values if is_gram else -0.5 * first.values**exponent), Details()
    if is_bare and block.has_columns and exponent == 2:
        call.refuse(("rank",), f"for {block.name}, which is used as it stands")
        scale = changed.get("scale", False)
        columns = np.hstack([_coordinates(variable, scale, masses) for variable in block.variables])
        return Response.of_features(columns), Details()
    if is_bare and block.has_columns:
        call = call.with_options(kernel="distance", scale=changed.get("scale", False))
    [embedding] = embed_blocks((block,), call.options, masses=masses)
    details = Details(
        parameters=kernel_parameters((embedding,), options), notes=tuple(kernel_notes((embedding,)))
    )
    is_dense = options.rank == "full" or (options.rank == "auto" and embedding.n <= DENSE_ROWS)
    if is_dense and not exact_features(embedding):
        _require_room(embedding.n)
        return Response(embedding.matrix()), details
    rank = options.rank if isinstance(options.rank, int) else None
    features = (not rank and exact_features(embedding)) or feature_map(
        embedding, rank or COARSE_RANKS[0]
    )
    if features.kept is not None:
        note = (
            f"The kernel is cut to rank {features.rank}, which keeps {percent(features.kept)} of "
            'its trace; rank="full" is exact.'
        )
        details += Details(notes=(note,))
    return Response.of_features(features.dense(embedding.points)), details


def _coordinates(variable: Variable, scale: bool, masses: Masses | None) -> Floats:
    """Numbers and ranks as they are, and levels at a distance of 1 from each other."""
    if variable.kind == "nominal":
        return np.asarray(as_columns(variable) / np.sqrt(2))
    values = variable.values - variable.values.mean(axis=0)
    return standardised(as_columns(variable), mass=mass_of(masses)) if scale else values


def _require_room(n: int) -> None:
    require_memory(7 * 8.0 * n**2, f"the matrices between {n:,} rows", "use fewer rows")
