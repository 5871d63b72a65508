"""Bases: sequences of functions that run from smooth to rough."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, permutations
from math import comb

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import by_first_row, commonest, indicators
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import feature_map
from kstat.kernels.pca import leading_axes
from kstat.kernels.points import Rows
from kstat.regression.projection import cbind, combine, row_squares, standardised
from kstat.runtime import parallel_map, spans

# The standard deviations over which the cosines keep their frequency, and the most functions of a
# basis. Set by judgement; the panel conditional-rough checks them.
REACH = 2.6
MOST_COSINES, MOST_RADIAL, MOST_BY_LEVEL, MOST_HARMONICS = 160, 400, 400, 12
# The most damped polynomials and levels. Set by judgement; conditional-power checks them.
POLYNOMIALS, MOST_LEVELS = 10, 64
SAMPLE_ROWS, CHUNK_ROWS = 3000, 8192
# Products of smaller values than its exponential would be subnormal, and slow.
LEAST_EXPONENT = -50


def cosines(column: Floats, count: int) -> Floats:
    """A standardised column, its square, and cosines of rising frequency along it.

    Cosines are the eigenfunctions of stationary kernels on an interval, so that keeping more of
    them does what a narrower bandwidth would, without a factorisation.
    """
    out = np.empty((len(column), max(count, 2)), order="F")
    out[:, 0], out[:, 1] = column, column * column - 1
    if count > 2:
        # Chebyshev's recurrence, from a cubic that is all but sin(πt/2) at a tenth of the cost.
        t = np.tanh(column / REACH)
        before = t * (1.5 - t * t / 2)
        twice = 2 * before
        last = twice * before - 1
        for wave in out.T[2:]:
            np.multiply(twice, last, out=wave)
            wave -= before
            before, last = last, wave
    return out[:, :count]


def products(left: Floats, right: Floats) -> Floats:
    """Each column on the left times each on the right: the row-wise Kronecker product."""
    return np.asarray((left.T[:, None] * right.T).reshape(-1, len(left)).T)


@dataclass(frozen=True, eq=False)
class Places:
    """Values of z at which to evaluate functions.

    Learners read the ``inputs``, and curves by level the ``columns`` and ``factors`` behind them.
    A function that is known only on the rows in memory is looked up by their numbers, ``rows``.
    """

    inputs: Floats
    columns: Floats | None = None
    factors: tuple[Integers, ...] = ()
    rows: Rows | None = None

    def take(self, rows: Rows) -> "Places":
        """Those rows, of places that hold them all."""
        inputs = np.asfortranarray(self.inputs[rows])
        columns = None if self.columns is None else self.columns[rows]
        return Places(inputs, columns, tuple(codes[rows] for codes in self.factors), rows)

    def along(self, inputs: Booleans) -> "Places":
        """With only some of the inputs."""
        return replace(self, inputs=self.inputs[:, inputs])


@dataclass(frozen=True, eq=False)
class Basis:
    """``first(k, places)`` makes a new array of the first k functions, up to ``limit``.

    They are taken in multiples of ``stride``, and ``size`` of them are tried at first.
    ``search_penalty`` is what the search for the basis gains on pure noise.
    """

    first: Callable[[int, Places], Floats]
    size: int
    limit: int
    stride: int = 1
    search_penalty: float = 0.0


def additive_basis(inputs: list[int], size: int, limit: int = MOST_COSINES) -> Basis:
    """Cosines along each of these inputs, all of one frequency before any of the next."""
    width = len(inputs)

    def first(count: int, places: Places) -> Floats:
        each = [cosines(places.inputs[:, at], count // width) for at in inputs]
        return each[0] if width == 1 else np.stack([c.T for c in each], 1).reshape(count, -1).T

    return Basis(first, size * width, limit * width, width)


def basis_by_level(column: int, factor: int, levels: int) -> Basis:
    """Cosines along one column, separately within each level of a factor."""

    def first(count: int, places: Places) -> Floats:
        assert places.columns is not None
        curves = cosines(places.columns[:, column], count // levels)
        return products(curves, indicators(places.factors[factor], levels=levels))

    return Basis(first, levels * (4 if levels <= 16 else 1), MOST_BY_LEVEL, levels)


def radial_basis(centres: Floats) -> Basis:
    """Gaussian kernels round these values of the inputs, which narrow as the centres crowd."""
    centres, width = centres[:MOST_RADIAL], centres.shape[1]
    # -‖u - c‖²/2 is linear in u, ‖u‖² and 1, so one product gives all the exponents.
    slopes = np.column_stack([centres, np.full(len(centres), -0.5), -row_squares(centres) / 2]).T
    slopes /= 2 * width * (1 + np.arange(len(centres)) / 8) ** (-2 / width)

    def first(count: int, places: Places) -> Floats:
        inputs = places.inputs
        out = combine(cbind([inputs, row_squares(inputs), np.ones(len(inputs))]), slopes[:, :count])
        if out.min(initial=0) < LEAST_EXPONENT:
            np.maximum(out, LEAST_EXPONENT, out=out)
        return np.asarray(np.exp(out, out=out))

    return Basis(first, 48, len(centres))


def harmonic_basis(at: int, low: float, width: float, frequency: float, penalty: float) -> Basis:
    """Sines and cosines of an input, and each times that input, which absorbs a wrong frequency."""

    def first(count: int, places: Places) -> Floats:
        shares = (places.inputs[:, at] - low) / width
        turns = np.cumprod(np.tile(np.exp(1j * frequency * shares), (count // 4, 1)), axis=0)
        tilted = turns * (shares - 0.5)
        return np.stack([turns.real, turns.imag, tilted.real, tilted.imag], 1).reshape(count, -1).T

    return Basis(first, 4 * MOST_HARMONICS, 4 * MOST_HARMONICS, 4, penalty)


def eigenfunctions(block: KernelBlock, count: int) -> Floats:
    """At most ``count`` leading eigenfunctions of the centred kernel, each of variance λ."""
    points = block.points
    if block.level_weights() is not None:
        codes = np.empty(points.n, dtype=np.intp)
        codes[points.order] = by_first_row(points.nominal[0][points.order]) % count
        return principal_components(indicators(codes), count)
    some = points if points.n <= SAMPLE_ROWS else points.take(points.representatives(SAMPLE_ROWS))
    features = feature_map(replace(block, points=some), 2 * count, tolerance=1e-4)
    values = features.dense(some)
    axes = loadings(values, count)
    block.require_varying(axes.size > 0)
    out = np.empty((points.n, axes.shape[1]), order="F")

    def fill(rows: slice) -> None:
        out[rows] = (values[rows] if some is points else features(points.take(rows))) @ axes

    list(parallel_map(fill, spans(points.n, CHUNK_ROWS), "Features"))
    out -= out.mean(axis=0)
    return out


def principal_components(functions: Floats, count: int) -> Floats:
    """The first ``count`` principal components, or fewer where the next has the same variance."""
    return combine(functions - functions.mean(axis=0), loadings(functions, count))


def loadings(functions: Floats, count: int) -> Floats:
    """The axes of those components, one column each."""
    return leading_axes(functions, count, 1e-10, may_split=True)[1]


def damped_polynomials(columns: Floats, factors: tuple[Integers, ...], count: int) -> Floats:
    """At most ``count`` smooth functions of a table, the smoothest with the most variance.

    A Gaussian kernel's eigenfunctions are damped polynomials, whose weights fall geometrically
    with their degree. These have that form, and unlike a low-rank factor they need no pivots.
    """
    bounded, width = standardised(np.tanh(columns / 1.5)), columns.shape[1]
    parts = [bounded]
    for degree in (2, 3, 4):
        if 0 < comb(width + degree, degree) - 1 <= POLYNOMIALS:
            terms = list(combinations_with_replacement(range(width), degree))
            powers = standardised(cbind(bounded[:, term].prod(axis=1) for term in terms))
            # As in the expansion of (u·v)^degree, a term counts once for each order of its factors.
            orders = np.array([len(set(permutations(term))) for term in terms])
            parts.append(powers * np.sqrt(orders * (0.35 / width) ** (degree - 1)))
    for codes in factors:
        levels = np.flatnonzero(commonest(np.bincount(codes), MOST_LEVELS))
        parts.append(1.5 * (codes == levels[:, None]).T)
    functions = cbind(parts)
    is_few = functions.shape[1] <= (0 if factors else count)
    return functions if is_few else principal_components(functions, count)
