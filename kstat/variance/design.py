"""A linear model as orthonormal bases: one for the whole, and one for what each term adds.

A row may stand for several cases, so sums are weighted by the counts, and the columns U of a basis
have U'CU = I for the counts' diagonal matrix C. Strata take no columns: their means are taken off.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.classical.scores import unit_range
from kstat.codes import indicators, summing_matrix
from kstat.formula import Block, Variable
from kstat.runtime import parallel_map, require_memory, spans

# As in R's lm: a column is aliased if less than this share of its length is new.
ALIASED = 1e-7
# A row whose leverage is this close to 1 has no residual.
EXACT_FIT = 1e-8
# The search for unbiased weights ends after so many steps, or when it is this close.
MOST_STEPS, CLOSE = 30, 1e-3
CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Design:
    """Each row's count, stratum and cluster, and a ``basis`` of the model within strata."""

    counts: Floats
    strata: Integers
    clusters: Integers | None
    basis: Floats

    @cached_property
    def sizes(self) -> Floats:
        """The cases in each stratum."""
        return np.asarray(np.bincount(self.strata, self.counts), dtype=float)

    @property
    def residual_df(self) -> int:
        """The cases less the parameters."""
        return int(round(self.sizes.sum()) - len(self.sizes) - self.basis.shape[1])

    @cached_property
    def is_counted(self) -> bool:
        """Whether some row stands for several cases."""
        return bool(self.counts.max() > 1)

    @cached_property
    def leverages(self) -> Floats:
        """The hat matrix's diagonal, for one case of each row."""
        return np.asarray(1 / self.sizes[self.strata] + np.vecdot(self.basis, self.basis))

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        return summing_matrix(self.strata, self.counts / self.sizes[self.strata])

    def centred(self, values: Floats) -> Floats:
        """Columns less their means in each stratum."""
        means = self._averaging @ values
        return np.asarray(values - (means if len(means) == 1 else means[self.strata]))

    def along(self, basis: Floats, values: Floats) -> Floats:
        """The coordinates U'CY of columns in a basis."""
        return (basis.T * self.counts) @ values

    def residuals(self, values: Floats, kept: Floats | None = None) -> Floats:
        """Columns less their fit, but for the part of it that lies in the basis ``kept``."""
        out = self.centred(values)
        coordinates = self.along(self.basis, out)
        if kept is not None:
            inside = self.along(self.basis, kept)
            coordinates -= inside @ (inside.T @ coordinates)
        out -= self.basis @ coordinates
        return out

    def unbiased_weights(self, term: Floats) -> Floats:
        """The d ≥ 0 for which Σ dᵢ‖eᵢ‖² has the null mean of a term's sum of squares.

        With the term's hat matrix H, and M for the residuals e, that holds whatever the rows'
        variances if (M∘M)d = diag H (Rao 1970). Steps that multiply keep d positive. The first is
        Hᵢᵢ/Mᵢᵢ, the solution for cell means. The last scaling is exact for equal variances.
        """
        target, free = np.vecdot(term, term), 1 - self.leverages
        is_used = (free > EXACT_FIT) & (target > EXACT_FIT**2 * target.max())
        weights = np.divide(target, free, out=np.zeros_like(free), where=is_used)
        for _ in range(MOST_STEPS if is_used.any() else 0):
            reached = weights * (2 * free - 1) + self.smoothed(weights)
            ratios = target[is_used] / reached[is_used]
            weights[is_used] *= ratios
            if np.average(np.abs(ratios - 1), weights=(self.counts * weights)[is_used]) < CLOSE:
                break
        return np.asarray(weights * term.shape[1] / (self.counts @ (weights * free) or np.inf))

    def smoothed(self, weights: Floats) -> Floats:
        """(P∘P)d for the hat matrix P, which is never formed: a sum over rows of a like design."""
        basis, weighted = self.basis, self.basis * weights[:, None]
        in_strata = (self._averaging @ weights / self.sizes)[self.strata]
        mixed = 2 * (self._averaging @ weighted)[self.strata] + basis @ self.along(basis, weighted)
        return np.asarray(in_strata + np.vecdot(mixed, basis))

    def cluster_weights(self, term: Floats, clusters: Integers) -> Floats:
        """For each cluster, the factor that makes good what fitting takes from its squared score.

        For a term that is constant within clusters, this is Bell and McCaffrey's (2002) correction.
        """
        summing, scores = summing_matrix(clusters), term * self.counts[:, None]
        whole = summing @ np.vecdot(term, scores)
        fitted = sum(np.square(summing @ (self.basis * s[:, None])).sum(axis=1) for s in scores.T)
        for score in scores.T:
            cells = sparse.csr_array((score, (clusters, self.strata)))
            fitted = fitted + cells.power(2) @ (1 / self.sizes)
        is_used = whole - fitted > EXACT_FIT * whole.max()
        weights = np.divide(whole, whole - fitted, out=np.zeros_like(whole), where=is_used)
        return np.asarray(weights * term.shape[1] / (whole[is_used].sum() or np.inf))


def term_columns(term: Sequence[Block], others: Sequence[Sequence[Block]]) -> Floats:
    """Columns that span a term: every level, and every product of one column of each variable.

    Numbers are centred where the model has the term without them, as the span is then the same.
    """

    def product(left: Floats, right: Floats) -> Floats:
        _require_room(len(left), left.shape[1] * right.shape[1])
        out = (left[:, :, None] * right[:, None]).reshape(len(left), -1)
        return out[:, out.any(axis=0)]

    margins = [set(), *map(set, others)]
    parts = (
        np.hstack([as_columns(v, set(term) - {block} in margins) for v in block.variables])
        for block in term
    )
    return reduce(product, parts)


def as_columns(variable: Variable, centre: bool = True) -> Floats:
    """Numbers in units of their largest, or an indicator for each level."""
    if variable.is_categorical:
        _require_room(len(variable.values), len(variable.levels))
        return indicators(variable.codes)
    return unit_range(variable.values - centre * variable.values.mean(axis=0))


def _require_room(rows: int, width: int) -> None:
    require_memory(
        40.0 * rows * width,
        f"a term of {width:,} columns on {rows:,} rows",
        "merge categories, or put a factor that has many behind the bar",
    )


def extension(basis: Floats, columns: Floats) -> Floats:
    """An orthonormal basis of what columns of length at most 1 add to another such basis."""
    width = columns.shape[1]
    chunks = spans(len(columns), max(4 * width, CHUNK_VALUES // (width + basis.shape[1] + 1)))

    def stacked(part: Callable[[slice], Floats]) -> Floats:
        return (
            np.vstack([*parallel_map(part, chunks, "Design")]) if chunks[1:] else part(slice(None))
        )

    def remainder(values: Floats) -> Floats:
        inside = stacked(lambda rows: (basis[rows].T @ values[rows])[None]).sum(axis=0)
        return stacked(lambda rows: values[rows] - basis[rows] @ inside)

    # The second pass removes the rounding error of the first.
    new = remainder(remainder(columns))
    triangles = stacked(lambda rows: np.asarray(np.linalg.qr(new[rows], mode="r")))
    _, lengths, axes = np.linalg.svd(triangles, full_matrices=False)
    turn = axes[lengths > ALIASED].T / lengths[lengths > ALIASED]
    return stacked(lambda rows: new[rows] @ turn)


def fit(
    rows: Design, given: Sequence[Floats], terms: Sequence[Floats], after: Sequence[Sequence[int]]
) -> tuple[Design, list[Floats]]:
    """The design of the whole model, and each term's basis once those it comes ``after`` are in."""
    root = np.sqrt(rows.counts)[:, None]
    lengths = [np.sqrt(rows.counts @ np.square(part)) for part in (*given, *terms)]
    parts = [
        root * rows.centred(part) / np.where(length > 0, length, 1)
        for part, length in zip((*given, *terms), lengths, strict=True)
    ]
    whole = rows.basis
    for part in parts:
        whole = np.hstack([whole, extension(whole, part)])
    # The rest is algebra in the model's own few coordinates.
    small = [whole.T @ part for part in parts]
    nothing = np.empty((whole.shape[1], 0))
    bases: list[Floats] = []
    for own, earlier in zip(small[len(given) :], after, strict=True):
        before = [nothing, *small[: len(given)], *(small[len(given) + at] for at in earlier)]
        bases.append(whole @ extension(extension(nothing, np.hstack(before)), own) / root)
    return Design(rows.counts, rows.strata, rows.clusters, whole / root), bases
