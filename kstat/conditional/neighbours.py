"""Rows that are near in z: averages over a row's neighbours, and pairs to permute within."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import dense_codes
from kstat.regression.projection import Projection, cbind, squares
from kstat.regression.residualiser import Residualiser
from kstat.regression.selection import TrainingData
from kstat.runtime import compiled

# A row has so many neighbours, and the closest rows are this many times √n. Set by judgement; the
# panel conditional-learned checks them.
NEIGHBOURS, CLOSEST = 8, 4
# The farthest pairs make most of the error and little of the power. Those this near make none.
# Set by judgement; the panels norms and norms-power check them.
KEPT_SHARE, NEGLIGIBLE_GAP = 0.8, 0.05
PROBE_VALUES, SURVEYED_ROWS, EXACT_ROWS = 6000, 1000, 10_000
STRATA_APART = 1e4

Average = Callable[["NeighbourGraph", Floats], Floats]


@dataclass(frozen=True, eq=False)
class NeighbourGraph:
    """Nearness is measured in the ``inputs``, each weighted by its ``importance`` to one side."""

    data: TrainingData
    span: Projection
    inputs: Floats
    importance: Floats | float

    @classmethod
    def of(cls, fit: Residualiser) -> "NeighbourGraph":
        """The neighbours as this regression sees z."""
        return cls(
            fit.data, fit.unweighted, fit.inputs, 1 if fit.importance is None else fit.importance
        )

    @property
    def places(self) -> Floats:
        """The rows as points, between which nearness is Euclidean."""
        return np.asarray(self.inputs * np.sqrt(self.importance + 0.01))

    def averaged(self, functions: Floats) -> Floats:
        """Each function's mean over the nearest other values of z, outside a row's own group."""
        cells, matrix, _ = self._graph
        return cbind((matrix @ np.bincount(cells, each))[cells] for each in functions.T)

    def rises(self, functions: Floats) -> Floats:
        """The functions' mean squared difference between each row and its neighbours."""
        rises = functions * (functions - 2 * self.averaged(functions)) + self.averaged(functions**2)
        return np.asarray(np.maximum(rises.mean(axis=1), 0))

    def from_closest(self, functions: Floats) -> Floats:
        """Each function at the nearest other value of z, for the few rows to which it is nearest.

        It is 0 elsewhere, and scaled so that those rows stand for all.
        """
        cells, closest = self._graph[0], self._graph[2]()
        return cbind((closest @ np.bincount(cells, each))[cells] for each in functions.T)

    def from_ties(self, functions: Floats) -> Floats:
        """Each function's mean over the other rows with the very same z; 0 if there are none."""
        cells = self.data.z.cells
        others = np.maximum(np.bincount(cells) - 1, 1)[cells]
        return cbind((np.bincount(cells, each)[cells] - each) / others for each in functions.T)

    def offset(self, average: Average) -> float:
        """How the regression correlates pure noise with such an average of it: negatively."""
        noise = self.span.residuals(self.noise)
        return float(min(np.sum(noise * average(self, noise)) / squares(noise).sum(), 0))

    @cached_property
    def noise(self) -> Floats:
        """Standard normal functions, which follow the rows through any reordering."""
        order = self.data.order
        noise = np.empty((len(order), PROBE_VALUES // len(order) + 1), order="F")
        noise[order] = np.random.default_rng(0).standard_normal(noise.T.shape).T
        return noise

    @cached_property
    def _graph(self) -> tuple[Integers, sparse.csr_array, Callable[[], sparse.csr_array]]:
        """Cells of equal rows, and the weights of their sums among neighbours and the closest."""
        z, order, groups = self.data.z, self.data.order, self.data.z.groups
        cells = z.cells if groups is None else dense_codes(z.cells, groups)
        firsts = order
        if cells.max() + 1 < z.n:
            firsts = order[np.sort(np.unique(cells[order], return_index=True)[1])]
        numbers = np.empty_like(firsts)
        numbers[cells[firsts]] = np.arange(len(firsts))
        cells = numbers[cells]
        sizes = np.bincount(cells)
        # Rounded, so that no rounding error decides between neighbours at one distance.
        places = np.round(self.places[firsts] * 2**20)
        near = _near_rows(places, NEIGHBOURS)
        weights = (near != np.arange(len(near))[:, None]) * 1.0
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
        if groups is not None:
            weights *= groups[firsts][near] != groups[firsts, None]
        entries = (weights / sizes[near]).ravel(), near.ravel()
        starts = np.arange(len(near) + 1) * near.shape[1]
        matrix = sparse.csr_array((*entries, starts), shape=(len(near), len(near)))
        return cells, matrix, partial(_closest, places, near[:, min(len(near) - 1, 1)], sizes)


def _closest(places: Floats, nearest: Integers, sizes: Integers) -> sparse.csr_array:
    gaps = np.square(places - places[nearest]).sum(axis=1)
    count = min(int(CLOSEST * np.sqrt(len(gaps))), len(gaps) - 1)
    cells = np.flatnonzero(gaps <= np.partition(gaps, count)[count])
    weights = sizes.sum() / sizes[cells].sum() / sizes[nearest[cells]]
    return sparse.csr_array((weights, (cells, nearest[cells])), shape=(len(gaps), len(gaps)))


def near_pairs(coordinates: Floats, strata: Integers | None, ties: Floats) -> Integers:
    """The two nearest rows, then the two nearest of the rest, and so on; one row a pair.

    ``ties`` are random numbers below 1, which decide among equal rows.
    """
    places = as_places(cbind([coordinates, 1e-6 * ties]), strata)
    gaps, others = _nearest(places, places, NEIGHBOURS)
    order = np.argsort(gaps, axis=None)[: np.count_nonzero(gaps < STRATA_APART)]
    pairs = np.column_stack([order // NEIGHBOURS, others.take(order)])
    taken = np.zeros(len(order), dtype=bool)
    _take_greedily(pairs, np.ones(len(places), dtype=bool), taken)
    is_near = taken.cumsum() <= KEPT_SHARE * len(places) / 2
    return pairs[taken & (is_near | (gaps.take(order) < NEGLIGIBLE_GAP))]


@compiled
def _take_greedily(pairs: Integers, free: Booleans, taken: Booleans) -> None:
    for k in range(len(taken)):
        a, b = pairs[k, 0], pairs[k, 1]
        if a != b and free[a] and free[b]:
            free[a], free[b], taken[k] = False, False, True


def sparseness(coordinates: Floats, strata: Integers | None, ties: Floats) -> float:
    """The mean variance of a coordinate between a row and the nearest in its stratum."""
    places = as_places(cbind([coordinates, 1e-6 * ties]), strata)
    gaps = _nearest(places, places[ties.argsort()[:SURVEYED_ROWS]], 2)[0][:, 1]
    gaps = gaps[gaps < STRATA_APART]
    return float(gaps @ gaps / (2 * coordinates.shape[1] * max(len(gaps), 1)))


def as_places(coordinates: Floats, strata: Integers | None) -> Floats:
    """Points for a search, with the strata so far apart that their rows are never near."""
    return coordinates if strata is None else cbind([coordinates, STRATA_APART * strata])


def nearest_others(places: Floats) -> Integers:
    """For each of the places, the nearest other one."""
    # Of two rows at one place, either may be listed first.
    first, second = _nearest(places, places, 2)[1].T
    return np.asarray(np.where(first == np.arange(len(places)), second, first))


def _nearest(places: Floats, targets: Floats, count: int) -> tuple[Floats, Integers]:
    from scipy.spatial import KDTree

    # Among many rows those that are nearly the nearest will do, and are much quicker to find.
    slack = 0.0 if len(places) <= EXACT_ROWS else 2.0
    gaps, rows = KDTree(places).query(targets, k=count, eps=slack)
    return np.asarray(gaps), np.asarray(rows)


def _near_rows(places: Floats, count: int) -> Integers:
    """For each of the places about ``count`` near ones, and itself."""
    from scipy.spatial import KDTree

    n = len(places)
    if n <= EXACT_ROWS:
        found = KDTree(places).query(places, k=min(count + 1, n), eps=places.shape[1] / 8)[1]
        return np.asarray(found).reshape(n, -1)
    # Among so many rows, those next to each other in a k-d tree are near enough.
    order = KDTree(places, count, compact_nodes=False, balanced_tree=False).indices
    near = np.empty((n, count + 1), dtype=np.intp)
    starts = np.clip(np.arange(n) - count // 2, 0, n - count - 1)
    near[order] = order[starts[:, None] + np.arange(count + 1)]
    return near
