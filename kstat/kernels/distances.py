"""Distances between rows, and the median rule for the bandwidth."""

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.kernels.points import Points
from kstat.runtime import compiled, parallel_map, spans

EXACT_ROWS = 2000
STRIP_ROWS, STRIP_WORK = 256, 2e9
# From timings: with so many columns and rows, a matrix product gives the distances sooner.
PRODUCT_WIDTH, PRODUCT_ROWS = 32, 16
# Either side of the middle, by more than rounding error.
HALVES = np.array([1 - 1e-10, 1 + 1e-10])


def separations(a: Points, b: Points, power: int = 2, mismatch: float = 0.0) -> Floats:
    """Σ|a_k - b_k|^power over the numeric columns, plus ``mismatch`` for each unequal level."""
    if power == 2 and a.width >= PRODUCT_WIDTH and min(a.n, b.n) >= PRODUCT_ROWS:
        with np.errstate(over="ignore", invalid="ignore"):
            out = a.coordinates.T @ b.coordinates
        _from_products(a.coordinates, b.coordinates, out)
    else:
        out = np.empty((a.n, b.n))
        _sum_differences(a.coordinates, b.coordinates, power == 2, out)
    if mismatch:
        for left, right in zip(a.nominal, b.nominal, strict=True):
            out += mismatch * (left[:, None] != right)
    return out


@compiled
def _from_products(a: Floats, b: Floats, out: Floats) -> None:
    """Turn inner products into squared distances. Those that would lose digits are summed anew."""
    left, right = np.zeros(a.shape[1]), np.zeros(b.shape[1])
    for k in range(len(a)):
        for i in range(len(left)):
            left[i] += a[k, i] ** 2
        for j in range(len(right)):
            right[j] += b[k, j] ** 2
    for i in range(len(left)):
        for j in range(len(right)):
            square = left[i] + right[j] - 2 * out[i, j]
            if not square > 1e-3 * (left[i] + right[j]):
                square = 0.0
                for k in range(len(a)):
                    square += (a[k, i] - b[k, j]) ** 2
            out[i, j] = square


@compiled
def _sum_differences(a: Floats, b: Floats, squared: bool, out: Floats) -> None:
    # Differences, not inner products: tied rows must come out exactly 0 apart.
    width, m = b.shape
    paired = width - width % 4 if squared else 0
    for i in range(a.shape[1]):
        for j in range(m):
            out[i, j] = 0.0
        for k in range(0, paired, 4):
            a0, a1, a2, a3 = a[k, i], a[k + 1, i], a[k + 2, i], a[k + 3, i]
            for j in range(m):
                d0, d1 = a0 - b[k, j], a1 - b[k + 1, j]
                d2, d3 = a2 - b[k + 2, j], a3 - b[k + 3, j]
                out[i, j] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
        for k in range(paired, width):
            a0 = a[k, i]
            for j in range(m):
                d0 = a0 - b[k, j]
                out[i, j] += d0 * d0 if squared else abs(d0)


def median_distance(points: Points, power: int = 2, mismatch: float = 0.0) -> float:
    """The median of the non-zero pairwise distances, or 1 if all rows are equal.

    Above ``EXACT_ROWS`` cases it is taken on that many representative ones.
    """
    if points.cases <= EXACT_ROWS:
        return _exact_median(points, power, mismatch) or 1.0
    sample = points.sample(points.representatives(EXACT_ROWS))
    # Where nearly all rows are equal, the few others are at the ends of the order.
    ends = points.sample(points.at_ranks(end_ranks(points.cases)))
    return _exact_median(sample, power, mismatch) or _exact_median(ends, power, mismatch) or 1.0


def median_gaps(columns: Floats) -> Floats:
    """`median_distance` of each of many short columns, which vary and may have NaN for a gap."""
    values, places = np.sort(columns), np.arange(columns.shape[1] + 1.0)
    sizes, ones = np.count_nonzero(~np.isnan(values), axis=1), np.ones(columns.shape[1])
    is_new = np.diff(values, prepend=-np.inf) > 0
    lower = np.maximum.accumulate(is_new * places[:-1], axis=1)
    apart = np.vecdot(lower, ~np.isnan(values))
    wanted = (sizes * (sizes - 1) / 2 - apart)[:, None] + apart[:, None] / 2 * HALVES
    gaps = [
        [_gap_at(own[:size], ones, places, half) for half in halves]
        for own, size, halves in zip(values, sizes.tolist(), wanted.tolist(), strict=True)
    ]
    return np.asarray(np.mean(gaps, axis=1))


def end_ranks(n: int) -> Integers:
    """The ``EXACT_ROWS`` places at the two ends of an order of n rows."""
    return np.arange(-EXACT_ROWS // 2, EXACT_ROWS // 2) % n


def _exact_median(points: Points, power: int, mismatch: float) -> float | None:
    points = points.compact()
    is_column = points.width == 1 and not (mismatch and points.nominal)
    middle = _middle_gaps(points, power) if is_column else _middle(points, power, mismatch)
    if middle is None:
        return None
    median = float(middle[0] ** (1 / power) + middle[1] ** (1 / power)) / 2
    if np.isinf(median):
        raise KstatError("the distances between rows overflow; rescale the data or pass scale=True")
    return median


def _middle(points: Points, power: int, mismatch: float) -> tuple[float, float] | None:
    """The two middle ones of the `separations` above 0, if there are any."""
    pairs = np.empty(points.n * (points.n - 1) // 2)

    def fill(rows: slice) -> None:
        strip = separations(points.take(rows), points.take(slice(rows.stop)), power, mismatch)
        below = np.tri(len(strip), rows.stop, k=rows.start - 1, dtype=bool)
        first = rows.start * (rows.start - 1) // 2
        pairs[first : rows.stop * (rows.stop - 1) // 2] = strip[below]

    strips = spans(
        points.n, int(np.clip(STRIP_WORK / points.n / (points.width or 1), 64, STRIP_ROWS))
    )
    list(parallel_map(fill, strips, "Bandwidth"))
    positive = np.count_nonzero(pairs)
    if not positive:
        return None
    if points.mass is not None:
        products = np.outer(points.mass, points.mass)[np.tri(points.n, k=-1, dtype=bool)]
        return _weighted_middle(pairs, products * (pairs > 0))
    upper = len(pairs) - positive + positive // 2
    pairs.partition(upper)
    return pairs[upper] if positive % 2 else pairs[:upper].max(), pairs[upper]


def _middle_gaps(points: Points, power: int) -> tuple[float, float] | None:
    """The same for one column, in time n log n."""
    values, codes = np.unique(points.coordinates[0], return_inverse=True)
    if len(values) < 2:
        return None
    mass = np.bincount(codes, points.mass).astype(float)
    below = np.append(0, np.cumsum(mass))
    halves = (mass @ below[:-1]) / 2 * HALVES
    with np.errstate(over="ignore"):
        lower, upper = np.power([_gap_at(values, mass, below, half) for half in halves], power)
    return (lower, upper) if upper else None


@compiled
def _gap_at(values: Floats, mass: Floats, below: Floats, wanted: float) -> float:
    """The least gap between rising values within which pairs of the ``wanted`` mass lie."""
    low, high = 0.0, values[-1] - values[0]
    while low < high < np.inf:
        trial = low + (high - low) * 0.499
        i, held, inside, outside = 0, 0.0, 0.0, np.inf
        for j in range(len(values)):
            while values[j] - values[i] > trial:
                i += 1
            held += mass[j] * (below[j] - below[i])
            inside = max(inside, values[j] - values[i])
            if i:
                outside = min(outside, values[j] - values[i - 1])
        # Each bound moves on to a gap that occurs.
        low, high = (low, inside) if held >= wanted else (outside, high)
    return float(high)


def _weighted_middle(values: Floats, mass: Floats) -> tuple[float, float]:
    """The two values, none negative, on either side of half the mass. Few need to be sorted."""
    # The leading bits of such floats rise with their values.
    bins = values.view(np.int64) >> 46
    ends = np.cumsum(np.bincount(bins, mass))
    halves = ends[-1] / 2 * HALVES
    first, last = np.searchsorted(ends, halves)
    near = np.flatnonzero((bins >= first) & (bins <= last))
    near = near[np.argsort(values[near])]
    reached = (ends[first - 1] if first else 0) + np.cumsum(mass[near])
    lower, upper = values[near[np.searchsorted(reached[:-1], halves)]]
    return lower, upper
