"""Dissimilarities between rows, for ``dist(Y, "bray")`` and its kin.

Bray-Curtis is B = Σ|x - y|/Σ(x + y), and Jaccard's 2B/(1 + B), as in vegan's ``vegdist``. Gower's
is the mean over the columns of |x - y|/range, with 0 or 1 for labels (Gower 1971).
"""

from collections.abc import Sequence

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.masses import spelt_out
from kstat.runtime import require_memory

_OF_ABUNDANCES = ("bray", "jaccard", "hellinger", "jensenshannon")
_OF_PRESENCES = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_OF_NUMBERS = (
    *("braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"),
    *("hamming", "mahalanobis", "manhattan", "minkowski", "seuclidean", "sqeuclidean"),
)
METRICS = (*_OF_ABUNDANCES, "gower", *_OF_NUMBERS, *_OF_PRESENCES)
_IN_SCIPY = {"bray": "braycurtis", "jaccard": "braycurtis", "manhattan": "cityblock"}


def dissimilarities(
    name: str, metric: str, points: Floats, labels: Sequence[Integers], counts: Integers | None
) -> Floats:
    """The n by n matrix for these columns of numbers and, for Gower's, of ``labels``."""
    from scipy.spatial.distance import squareform

    n = len(points)
    require_memory(16.0 * n * n, f"{name} on {n:,} rows", "test the columns themselves")
    if metric in _OF_ABUNDANCES:
        _require_abundances(name, metric, points)
    with np.errstate(all="ignore"):
        pairs = (
            _gower(points, labels) if metric == "gower" else _pairs(name, metric, points, counts)
        )
    if undefined := np.count_nonzero(~np.isfinite(pairs)):
        raise KstatError(
            f"{name} is undefined for {undefined:,} pair(s) of rows, as it may be where a row or a "
            "column is constant. Leave those out, or choose another metric."
        )
    return np.asarray(squareform(np.maximum(pairs, 0, out=pairs)))


def _require_abundances(name: str, metric: str, points: Floats) -> None:
    if points.min() < 0:
        raise KstatError(
            f"{name} needs abundances, none of them negative; found {points.min():g}. For other "
            'numbers use "euclidean", "manhattan" or "gower".'
        )
    empty = np.count_nonzero(~points.any(axis=1))
    if empty > (metric in ("bray", "jaccard")):
        raise KstatError(
            f"{name} is undefined for rows that are all zeros, and there are {empty:,}. Leave them "
            "out, or add a column of ones as a dummy species."
        )


def _gower(points: Floats, labels: Sequence[Integers]) -> Floats:
    from scipy.spatial.distance import pdist

    ranges = np.ptp(points, axis=0)
    total = pdist((points - points.min(axis=0)) / np.where(ranges > 0, ranges, 1), "cityblock")
    if labels:
        total += len(labels) * pdist(np.column_stack(labels), "hamming")
    return np.asarray(total / (points.shape[1] + len(labels)))


def _pairs(name: str, metric: str, points: Floats, counts: Integers | None) -> Floats:
    from scipy.spatial.distance import pdist

    if metric == "hellinger":
        points, metric = np.sqrt(points / points.sum(axis=1, keepdims=True)), "euclidean"
    if metric in ("seuclidean", "mahalanobis"):
        points = points - np.average(points, axis=0, weights=counts)
        sizes = spelt_out(counts, len(points))
        roots = np.sqrt(sizes / (sizes.sum() - 1))[:, None]
        points = points / np.linalg.norm(roots * points, axis=0)
        if metric == "mahalanobis" and np.isfinite(points).all():
            if np.linalg.matrix_rank(points) < points.shape[1]:
                raise KstatError(f"{name} needs columns that are not collinear; leave some out.")
            points = points @ np.linalg.inv(np.linalg.qr(roots * points, mode="r"))
        metric = "euclidean"
    rows = points != 0 if metric in _OF_PRESENCES else points
    pairs: Floats = pdist(rows, _IN_SCIPY.get(metric, metric))  # type: ignore[call-overload]
    return 2 * pairs / (1 + pairs) if metric == "jaccard" else pairs
