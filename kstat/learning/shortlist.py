"""Which of very many candidates are worth a conditional test, given the variables kept.

Each candidate's features are cosines of its ranks. They and the response's features are regressed
on one basis of the kept variables, for all candidates at once. The self-normalised covariances of
the residuals (Shah and Peters 2020) are about standard normal, so the sum of squares of the first
few is about chi-square. The most extreme such sum ranks a candidate; it is no p-value.
"""

from collections.abc import Sequence

import numpy as np

from kstat.arrays import Floats
from kstat.codes import rank_quantiles
from kstat.formula import Block, Variable
from kstat.inference.encode import embed
from kstat.kernels.pca import leading_axes
from kstat.kernels.scaling import standardised
from kstat.nulls.spectral import chi_square_score
from kstat.regression.bases import eigenfunctions
from kstat.runtime import parallel_map, spans

# Set by judgement. They bear on which variables are tested, and not on any p-value.
WAVES, GIVEN_WAVES, GIVEN_RANK = 8, 3, 30
BATCH_VALUES = 2**16


def is_rankable(variable: Variable) -> bool:
    """Whether it is one column that has an order, as two categories have."""
    if variable.kind == "nominal":
        return len(variable.levels) == 2
    return len(variable.column_names) == 1


def promise(response: Block, candidates: Sequence[Variable], kept: Sequence[Variable]) -> Floats:
    """A score for each rankable candidate, which is high if it seems to matter."""
    n = len(candidates[0].values)
    basis = _basis(kept, n)
    y = _residuals(eigenfunctions(embed(response), WAVES)[None], basis)[0]

    def scores(batch: slice) -> Floats:
        x = _residuals(np.array([_waves(each, WAVES) for each in candidates[batch]]), basis).mT
        variances = np.square(x) @ np.square(y)
        squares = np.square(x @ y) / np.where(variances > 0, variances, np.inf)
        sums, df = (each.cumsum(axis=1).cumsum(axis=2) for each in (squares, variances > 0))
        # Normal scores make chi-squares of any degrees of freedom comparable.
        return np.asarray(chi_square_score(sums, np.maximum(df, 1)).max(axis=(1, 2)))

    batches = spans(len(candidates), 1 + BATCH_VALUES // n)
    return np.concatenate(list(parallel_map(scores, batches, "Shortlist")))


def _waves(variable: Variable, count: int) -> Floats:
    return np.cos(np.pi * np.outer(rank_quantiles(variable.values.ravel()), range(1, count + 1)))


def _basis(kept: Sequence[Variable], n: int) -> Floats:
    """Orthonormal functions of each kept variable and of all together, at most n/3."""
    if not kept:
        return np.empty((n, 0))
    own = [_waves(each, GIVEN_WAVES) for each in kept if is_rankable(each)]
    joint = eigenfunctions(embed(Block(tuple(kept))), min(GIVEN_RANK, n // 8 + 1))
    functions = standardised(np.hstack([*own, joint]))
    values, axes = leading_axes(functions, n // 3, 1e-8, may_split=True)
    return np.asarray(functions @ axes / np.sqrt(values))


def _residuals(features: Floats, basis: Floats) -> Floats:
    """What the basis leaves of each matrix, made orthonormal; 0 for a column that adds nothing."""
    centred = features - features.mean(axis=1, keepdims=True)
    q, r = np.linalg.qr(centred - basis @ (basis.T @ centred))
    least = 1e-6 * np.linalg.norm(centred, axis=(1, 2))[:, None]
    return np.asarray(q * (np.abs(r.diagonal(0, 1, 2)) > least)[:, None])
