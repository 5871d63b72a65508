"""The wild bootstrap of ⟨A, B⟩, from Gram matrices or from features."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, summing_matrix
from kstat.grams.centred import Strata
from kstat.grams.family import Family, weighted_squares
from kstat.kernels.features import Features, densify
from kstat.masses import Masses, mass_of, mean, weighed
from kstat.nulls.bootstrap import (
    ClusterSums,
    Multipliers,
    centring_bias,
    quadratic_forms,
    recentred,
    variance_ratio,
)
from kstat.runtime import checkpoint, parallel_map, require_memory, spans

# Given some rows and their units, each kernel's sum over each unit's own pairs: units by kernels.
OwnSums = Callable[[Integers, sparse.csr_array], tuple[Floats, Floats]]

DRAW_VALUES, PRODUCT_VALUES = 2**20, 2**24
CHUNK_ROWS = 8192


def dense_bootstrap(
    a: Floats, b: Floats, multipliers: Multipliers, strata: Strata | None
) -> Floats:
    """The observed ⟨A, B⟩, then a draw for each further row of signs."""
    if multipliers.transform is not None:
        a, b = (multipliers.transform(multipliers.transform(gram).T) for gram in (a, b))
    units, signs, mass = multipliers.units, multipliers.signs, multipliers.mass
    summing = summing_matrix(units, mass)
    products = summing @ (summing @ (a * b if strata is None else a * b * strata.pair_weights())).T
    values = quadratic_forms(signs, products)
    if multipliers.transform is not None:
        return values

    def own_sums(rows: Integers, summing: sparse.csr_array) -> tuple[Floats, Floats]:
        among = np.ix_(rows, rows)
        return _own_pairs(a[among], summing), _own_pairs(b[among], summing)

    shown = products.trace() if strata is None else _own_pairs(a * b, summing).sum()
    y, x = (_dense_sums(gram, multipliers.clusters, multipliers.masses) for gram in (a, b))
    bias, implied = _bias(own_sums, units, strata, mass), multipliers.implied_variance(y, x)
    stretch = variance_ratio(implied, shown)[0, 0]
    return recentred(values, products.trace(), bias[0, 0], multipliers.sizes, stretch)


def _dense_sums(gram: Floats, clusters: Integers, masses: Masses | None) -> ClusterSums:
    diagonal = gram.diagonal()[:, None]

    def pairs(mass: Floats | None) -> Floats:
        members = summing_matrix(clusters, mass)
        is_by_row = masses is not None and members.shape[0] == len(gram)
        return np.asarray(members**2 @ diagonal) if is_by_row else _own_pairs(gram, members)

    squares = summing_matrix(clusters, None if masses is None else masses.squares)
    sums = ClusterSums(pairs(mass_of(masses)), squares @ diagonal)
    if masses is None or masses.weights is None:
        return sums
    # Centred without the weights, the matrix is K - o1' - 1o'.
    counts = None if masses.counts is None else masses.counts * 1.0
    offsets, members = mean(gram, counts)[:, None], summing_matrix(clusters, counts)
    offsets -= mean(offsets, counts) / 2
    plain = ClusterSums(
        pairs(counts) - 2 * members.sum(axis=1)[:, None] * (members @ offsets),
        members @ (diagonal - 2 * offsets),
    )
    return sums.with_unweighted(plain, diagonal, masses)


def _own_pairs(gram: Floats, summing: sparse.csr_array) -> Floats:
    return np.asarray((summing * (summing @ gram)).sum(axis=1)[:, None])


def family_bootstrap(
    y: Family, x: Family, multipliers: Multipliers, strata: Strata | None = None
) -> Floats:
    """The observed ⟨A_k, B_l⟩, then a draw for each further row of signs."""
    if multipliers.transform is not None:
        y, x = transformed(y, multipliers.transform), transformed(x, multipliers.transform)
    units, signs, mass = multipliers.units, multipliers.signs, multipliers.mass
    values = np.zeros((len(signs), len(y.weights), len(x.weights)))
    owns = []
    for weight, rows in _weighted_rows(len(units), strata):
        present, products = unit_products(y.features, x.features, units, rows, mass)
        values += weight * _signed_scores(y, x, signs[:, present], products)
        owns.append((weight, y.weights @ np.square(products).sum(axis=0) @ x.weights.T))
    if multipliers.transform is not None:
        return values
    own = np.sum([weight * part for weight, part in owns], axis=0, dtype=float)
    stretch = variance_ratio(implied_variance(y, x, multipliers), owns[0][1])
    bias = _family_bias(y, x, units, strata, mass)
    return recentred(values, own, bias, multipliers.sizes, stretch)


def transformed(family: Family, transform: Callable[[Floats], Floats]) -> Family:
    """The same kernels on a transform of the centred features."""
    rows, rank = family.features.shape
    require_memory(16.0 * rows * rank, "the cosine transform", "pass a lower rank")
    return Family(transform(_centred(family.features)(np.arange(rows))), family.weights)


def cluster_sums(family: Family, clusters: Integers, masses: Masses | None = None) -> ClusterSums:
    """Each kernel's sums within the clusters."""
    rows, mass = np.arange(len(clusters)), mass_of(masses)
    diagonal = _own_sums(family, rows, summing_matrix(rows), mass)
    squares = summing_matrix(clusters, None if masses is None else masses.squares)
    sums = ClusterSums(
        _own_sums(family, rows, summing_matrix(clusters, mass), mass), squares @ diagonal
    )
    if masses is None or masses.weights is None:
        return sums
    return sums.with_unweighted(
        cluster_sums(family, clusters, Masses.of(masses.counts, None)), diagonal, masses
    )


def implied_variance(y: Family, x: Family, multipliers: Multipliers) -> Floats:
    """The trace of the covariance of F'G that independence implies, for each pair of kernels."""
    return multipliers.implied_variance(
        *(cluster_sums(side, multipliers.clusters, multipliers.masses) for side in (y, x))
    )


def between_units(
    y: Features, x: Features, units: Integers, strata: Strata | None, mass: Floats | None = None
) -> tuple[Floats, float]:
    """The sums of A∘B over each two different units, and the bias of their total."""
    if isinstance(x, sparse.csr_array) and y is x and x.nnz == x.shape[0]:
        sums = _squared_levels(x, units, mass)
    else:
        wide, narrow = (y, x) if y.shape[1] >= x.shape[1] else (x, y)
        sums = np.zeros((units.max() + 1,) * 2)
        columns = spans(wide.shape[1], max(1, PRODUCT_VALUES // (len(sums) * narrow.shape[1])))
        for (weight, rows), some in product(_weighted_rows(len(units), strata), columns):
            present, products = unit_products(wide[:, some], narrow, units, rows, mass)
            flat = products.reshape(len(present), -1)
            sums[np.ix_(present, present)] += weight * (flat @ flat.T)
    np.fill_diagonal(sums, 0)
    return sums, _family_bias(Family.single(y), Family.single(x), units, strata, mass).item()


def _squared_levels(levels: sparse.csr_array, units: Integers, mass: Floats | None) -> Floats:
    """The sums of B² over each two units, for one level a row: B = K - a1' - 1a' with K sparse."""
    levels, summing = levels.astype(float), summing_matrix(units, mass)
    centre = mean(levels, mass)
    a = levels @ centre - centre @ centre / 2
    squares, totals = summing @ levels**2, summing @ a
    half = np.outer(summing @ a**2, np.bincount(units, mass).astype(float))
    half -= 2 * densify((summing @ (levels * a[:, None])) @ (summing @ levels).T)
    return np.asarray(densify(squares @ squares.T) + half + half.T + 2 * np.outer(totals, totals))


def _weighted_rows(n: int, strata: Strata | None) -> list[tuple[float, Integers]]:
    """The statistic as a weighted sum of ‖F'G‖² over sets of rows."""
    if strata is None:
        return [(1.0, np.arange(n))]
    share = strata.separate_share
    return [(1 - share, np.arange(n)), *((share, rows) for rows in strata.segments()[0])]


def _family_bias(
    y: Family, x: Family, units: Integers, strata: Strata | None, mass: Floats | None
) -> Floats:
    def own_sums(rows: Integers, summing: sparse.csr_array) -> tuple[Floats, Floats]:
        return _own_sums(y, rows, summing, mass), _own_sums(x, rows, summing, mass)

    return _bias(own_sums, units, strata, mass)


def unit_products(
    y: Features, x: Features, units: Integers, rows: Integers, mass: Floats | None = None
) -> tuple[Integers, Floats]:
    """The units that occur among ``rows``, and F'G over each one's rows."""
    rows = rows[np.argsort(units[rows], kind="stable")]
    present, starts = np.unique(units[rows], return_index=True)
    shape = (len(present), y.shape[1], x.shape[1])
    require_memory(8 * np.prod(shape, dtype=float), "the bootstrap", "pass a lower rank")
    # Large counts would overflow the squares of single precision.
    products = np.zeros(shape, dtype=np.float32 if mass is None or mass.sum() < 1e8 else float)
    left, right = _centred(y, mass), _centred(x, mass)
    for total, members in zip(products, np.split(rows, starts[1:]), strict=True):
        for span in spans(len(members), CHUNK_ROWS):
            checkpoint()
            some = members[span]
            heavy = None if mass is None else mass[some].astype(total.dtype)
            total += left(some).T @ weighed(right(some), heavy)
    return present, products


def _centred(features: Features, mass: Floats | None = None) -> Callable[[Integers], Floats]:
    """The centred features of any rows. Dense ones are centred already."""
    if isinstance(features, np.ndarray):
        return features.__getitem__
    centre = mean(features, mass)
    return lambda rows: densify(features[rows]) - centre


def _signed_scores(y: Family, x: Family, signs: Floats, products: Floats) -> Floats:
    flat = products.reshape(len(products), -1)
    if len(y.weights) * len(x.weights) * len(flat) < flat.shape[1]:
        # With few units and kernels, the units' own Gram matrices are the shorter way.
        weights = (y.weights[:, None, :, None] * x.weights[:, None]).reshape(-1, flat.shape[1])
        scores = [quadratic_forms(signs, (flat * w) @ flat.T) for w in weights]
        return np.stack(scores, axis=1).reshape(len(signs), len(y.weights), -1)

    def scores_of(draws: slice) -> Floats:
        return weighted_squares(y, x, signs[draws] @ flat)

    batches = spans(len(signs), max(16, DRAW_VALUES // flat.shape[1]))
    return np.concatenate(list(parallel_map(scores_of, batches, "Bootstrap")))


def _own_sums(
    family: Family, rows: Integers, summing: sparse.csr_array, mass: Floats | None
) -> Floats:
    """‖t - sμ‖² for each unit's total t of s rows, expanded so that sparse features stay so."""
    features = family.features if len(rows) == family.features.shape[0] else family.features[rows]
    weights, sizes = family.weights.T.astype(float), summing.sum(axis=1)[:, None]
    mu = (
        features.sum(axis=0, dtype=float) / len(rows)
        if mass is None
        else mean(features, mass[rows])
    )
    parts = []
    for units in spans(len(sizes), CHUNK_ROWS):
        totals = (summing[units] @ features).astype(float)
        across = sizes[units] * (totals @ (mu[:, None] * weights))
        parts.append(totals**2 @ weights - 2 * across + sizes[units] ** 2 * (mu**2 @ weights))
    return np.concatenate(parts)


def _bias(own_sums: OwnSums, units: Integers, strata: Strata | None, mass: Floats | None) -> Floats:
    """The bias that each mean taken off leaves behind."""

    def among(rows: Integers) -> Floats:
        summing = summing_matrix(dense_codes(units[rows]), None if mass is None else mass[rows])
        return centring_bias(*own_sums(rows, summing), summing.sum(axis=1).astype(float))

    overall = among(np.arange(len(units)))
    if strata is None:
        return overall
    cells = summing_matrix(strata.codes) @ summing_matrix(units).T
    # Units that span strata tie the strata's means to each other.
    total = overall * (1 - strata.separate_share if cells.nnz > cells.shape[1] else 0)
    members = summing_matrix(strata.codes)
    for stratum in np.flatnonzero(np.diff(cells.indptr) > 2):
        rows = members.indices[members.indptr[stratum] : members.indptr[stratum + 1]]
        total += among(rows) * (1 if strata.separate[stratum] else 1 - strata.separate_share)
    return np.asarray(total)
