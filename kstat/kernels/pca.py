"""Centring, kernel principal components, and the regularised operator G(G + nεI)⁻¹.

For centred features F, a row an observation, the Gram matrix G = FF' and the scatter matrix F'F
have the same positive eigenvalues λ. If v is an axis of F'F, then Fv is an eigenfunction of the
kernel at the rows, with squared length λ (Schölkopf, Smola and Müller 1998).
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from kstat.arrays import Floats, Integers
from kstat.codes import stratum_means
from kstat.errors import KstatError
from kstat.masses import mean
from kstat.runtime import checkpoint, spans

# Eigenvalues within this share of each other count as equal.
EQUAL_EIGENVALUES = 1e-6
# The multiplications in one call of LAPACK, which Ctrl-C cannot interrupt.
PIECE = 8e9


def double_centre(
    gram: Floats, strata: Integers | None = None, mass: Floats | None = None
) -> Floats:
    """Overwrite a symmetric K with HKH', where H removes the mean or each stratum's mean."""
    if strata is not None:
        gram -= stratum_means(gram, strata, mass)[strata]
        gram -= stratum_means(gram.T, strata, mass)[strata].T
        return gram
    means = mean(gram.T, mass)
    means -= mean(means, mass) / 2
    gram -= means
    gram -= means[:, None]
    return gram


def principal_axes(matrix: Floats, floor: float | None = None) -> tuple[Floats, Floats]:
    """The eigenvalues of a scatter or Gram matrix, largest first, and a column for each one's axis.

    With a ``floor``, only those above that share of the largest are kept.
    """
    values, axes = np.linalg.eigh(matrix)
    values, axes = np.maximum(values[::-1], 0), axes[:, ::-1]
    count = len(values) if floor is None else np.count_nonzero(values > floor * values[:1].sum())
    return values[:count], np.ascontiguousarray(axes[:, :count])


def leading_axes(
    features: Floats, rank: int, floor: float, *, may_split: bool = False
) -> tuple[Floats, Floats]:
    """At most ``rank`` of the `principal_axes` of these features, which are centred first.

    Equal eigenvalues stay or go together, since a choice among them would be arbitrary. If that
    would leave none, ``may_split`` makes the choice all the same.
    """
    centred = features - features.mean(axis=0, dtype=float)
    is_wide = centred.shape[1] > len(centred)
    values, axes = principal_axes(centred @ centred.T if is_wide else centred.T @ centred, floor)
    count = np.count_nonzero(values > (1 + EQUAL_EIGENVALUES) * values[rank : rank + 1].sum())
    kept = slice(count or rank * may_split)
    values, axes = values[kept], axes[:, kept]
    return values, centred.T @ axes / np.sqrt(values) if is_wide else axes


def unit_axes(
    features: Floats, rank: int, floor: float, *, may_split: bool = False
) -> tuple[Floats, Floats]:
    """The `leading_axes`, each scaled so that its principal component has variance 1."""
    squares, axes = leading_axes(features, rank, floor, may_split=may_split)
    squares = squares[squares > 1e-20]
    return squares, axes[:, : len(squares)] * np.sqrt(len(features) / squares)


def whitening(scatter: Floats, ridge: float = 0.0, floor: float | None = None) -> Floats:
    """The `principal_axes` of F'F, each over √(λ + ridge).

    With this W, the features FW have the Gram matrix G(G + ridge·I)⁻¹; without a ridge they are
    orthonormal.
    """
    values, axes = principal_axes(scatter, floor)
    return np.asarray(axes / np.sqrt(values + ridge))


def ridge_residuals(gram: Floats, epsilon: float, name: str, of: Floats | None = None) -> Floats:
    """M = nε(G + nεI)⁻¹ = I - G(G + nεI)⁻¹, or M times ``of``. It overwrites the Gram matrix.

    M gives the residuals of a kernel ridge regression on the block called ``name``.
    """
    n = len(gram)
    gram /= n * epsilon
    gram.flat[:: n + 1] += 1
    panels = spans(n, n if n**3 <= PIECE else max(32, int(PIECE / n**2)))
    root, failed = _cholesky(gram, panels)
    if failed:
        raise KstatError(
            f"epsilon = {epsilon:g} is lost in the rounding error of the kernel on {name}; "
            "use a larger one"
        )
    if of is not None or len(panels) > 1:
        out = np.eye(n) if of is None else np.array(of, dtype=float).reshape(n, -1)
        for some in spans(out.shape[1], panels[0].stop):
            checkpoint()
            out[:, some] = lapack.dpotrs(root, out[:, some])[0]
        return out if of is None else out.reshape(of.shape)
    half = lapack.dpotri(root, overwrite_c=True)[0]
    half.flat[:: n + 1] /= 2
    return np.ascontiguousarray(half + half.T)


def _cholesky(matrix: Floats, panels: list[slice]) -> tuple[Floats, bool]:
    """The upper factor, in the matrix's own memory, a panel at a time; and whether that failed."""
    for at in panels:
        checkpoint()
        below, done = slice(at.stop, None), slice(at.start)
        if at.start:
            matrix[at.start :, at] -= matrix[at.start :, done] @ matrix[at, done].T
        corner, failed = lapack.dpotrf(matrix[at, at].T, overwrite_a=True)
        if failed:
            return matrix, True
        matrix[at, at], matrix[at, below] = corner.T, 0
        if at.stop < len(matrix):
            matrix[below, at] = solve_triangular(corner, matrix[below, at].T, trans="T").T
    return matrix.T, False
