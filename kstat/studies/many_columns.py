"""HSIC of one response with each of many short columns, under the Gaussian median kernel.

On few rows, to prepare a `KernelColumn` costs ten times the arithmetic of its test. So a batch of
columns is factored in one loop, and summed as one array: by column, feature and row.
"""

import math
from typing import Any

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.grams.routes import FULL_TOLERANCE
from kstat.grams.sums import GramSums, Sums
from kstat.kernels.distances import median_gaps
from kstat.kernels.scaling import WIDE_GAP, far_bounds
from kstat.runtime import compiled
from kstat.studies.all_pairs import MOST_RANKS, KernelColumn, PairStatistics, sums_row
from kstat.studies.far_tails import KernelMoments

# The columns times the rows of one batch, whose features then stay in the cache.
BATCH_VALUES = 2**13
# A response's moments are found anew for each column with gaps, which pays up to this rank.
MOST_RESPONSE_RANK = 48


def are_fitting(response: KernelColumn, values: Floats) -> Booleans:
    """Which of these columns `response_statistics` takes. Those with far values need drawing in."""
    if not response.has_enough_features:
        return np.zeros(len(values), dtype=bool)
    absent, lowest = np.isnan(values), np.nanmin(values, axis=1, keepdims=True)
    reach = far_bounds(np.where(absent, lowest, values), WIDE_GAP)[1]
    is_whole = ~(absent & response.present).any(axis=1)
    is_shared = (~absent & response.present).sum(axis=1) > 3
    is_cheap = is_whole | (response.features.rank <= MOST_RESPONSE_RANK)
    return np.asarray(np.isinf(reach) & is_shared & is_cheap)


def response_statistics(response: KernelColumn, values: Floats) -> PairStatistics:
    """As `pair_statistics`, for columns that have NaN where they are absent."""
    present = ~np.isnan(values)
    whole = _centred(_factors(values), present)
    shared = present[:, response.present]
    x = whole if response.present.all() else _centred(whole[..., response.present], shared)
    sketch = response.sketch(response.present)[None]
    y = sketch if shared.all() else _centred(sketch, shared)
    n = shared.sum(axis=1)
    (y_sums, d), (x_sums, e) = _own_sums(y, n), _own_sums(x, n)
    cross: Any = _squares(y @ x.mT)
    sums = GramSums(y_sums, x_sums, cross, np.vecdot(d, e))
    variances = _squares(sketch) / sketch.shape[-1], _squares(whole) / present.sum(axis=1)

    def moments_of(valid: Booleans, _: Any) -> tuple[KernelMoments, Integers]:
        places = np.arange(np.count_nonzero(valid))
        left = KernelMoments.of(y[valid], n[valid]) if len(y) > 1 else KernelMoments.of(y, n[:1])
        both = KernelMoments.joined([KernelMoments.of(x[valid], n[valid]), left])
        return both, np.array([len(places) + places * (len(y) > 1), places])

    table, spreads = (np.column_stack(np.broadcast_arrays(*v)) for v in (sums_row(sums), variances))
    return PairStatistics.of(table, spreads, moments_of)


def _centred(features: Floats, rows: Booleans) -> Floats:
    """Less their means on these rows, and 0 on the others."""
    shares = rows / rows.sum(axis=1, keepdims=True)
    centred = features - features @ shares[..., None]
    return np.asarray(centred if rows.all() else centred * rows[:, None])


def _squares(matrices: Floats) -> Floats:
    return np.asarray(np.einsum("kij,kij->k", matrices, matrices))


def _own_sums(features: Floats, n: Any) -> tuple[Sums, Floats]:
    diagonal = np.einsum("kfi,kfi->ki", features, features)
    square: Any = _squares(features @ features.mT)
    return Sums(n, diagonal.sum(axis=1), square, np.vecdot(diagonal, diagonal)), diagonal


def _factors(values: Floats) -> Floats:
    """For each column an F with F'F its Gram matrix. Lower ranks are filled up with zeros."""
    count, n = values.shape
    lowest = np.nanmin(values, axis=1, keepdims=True)
    units = (values - lowest) / median_gaps(values)[:, None]
    out = np.zeros((count, min(n, MOST_RANKS[0][1]), n))
    residuals = 1.0 - np.isnan(values)
    return out[:, : max(2, _cholesky(np.nan_to_num(units), residuals, FULL_TOLERANCE, out))]


@compiled
def _cholesky(units: Floats, residuals: Floats, tolerance: float, out: Floats) -> int:
    """Factor exp(-(u - v)²/2), by the largest residual. It returns the highest rank."""
    highest, n = 0, units.shape[1]
    for at in range(len(units)):
        u, residual, factor = units[at], residuals[at], out[at]
        for k in range(len(factor)):
            pivot = residual.argmax()
            if residual[pivot] <= tolerance:
                break
            row, unit = factor[k], 1 / math.sqrt(residual[pivot])
            for i in range(n):
                row[i] = math.exp(-0.5 * (u[i] - u[pivot]) ** 2)
            for j in range(k):
                earlier, along = factor[j], factor[j, pivot]
                for i in range(n):
                    row[i] -= along * earlier[i]
            for i in range(n):
                row[i] *= unit * (residual[i] > 0)
                residual[i] -= row[i] * row[i]
            residual[pivot], highest = 0, max(highest, k + 1)
    return highest
