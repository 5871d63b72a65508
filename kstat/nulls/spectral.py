"""Weighted sums of chi-square variables, and their matching to known moments."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kstat.arrays import Floats, Integers

SMALLEST_P = float(np.finfo(float).tiny)
# The eigenvalues kept of a matrix, and of a product of two; one χ² term stands for the rest. Set by
# judgement, and checked by the panels fixed-5000 and flat-spectrum.
LEADING = 64
PRODUCT_TERMS = 400

# The contour is a hyperbola, traced in steps of STEP. BEND is below 1 so that the integrand also
# decays where the law is nearly normal.
STEP, BEND = 0.125, 0.5
_TRACE = np.arange(0, 7, STEP)
_PATH = 1j * np.sinh(_TRACE) + BEND * (np.cosh(_TRACE) - 1)
_PACE = (1j * np.cosh(_TRACE) + BEND * np.sinh(_TRACE)) * np.where(_TRACE, STEP, STEP / 2)


@dataclass(frozen=True, eq=False)
class WeightedChiSquare:
    """The law of ``shift`` + Σ w_i χ²(ν_i), with positive ``weights`` w and ``degrees`` ν.

    ``spectrum`` holds the weights that are eigenvalues, not stand-ins for a remainder.
    """

    weights: Floats
    degrees: Floats
    shift: float = 0.0
    spectrum: Floats | None = None

    @property
    def mean(self) -> float:
        """The expected value."""
        return self.shift + float(self.weights @ self.degrees)

    @property
    def sd(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(2 * self.weights**2 @ self.degrees))

    def sf(self, x: ArrayLike) -> Floats:
        """The chance of exceeding x, to a small *relative* error, and never 0."""
        top = self.weights.max()
        scaled = (np.asarray(x, dtype=float) - self.shift) / top
        if len(self.weights) == 1:
            tail = special.chdtrc(self.degrees[0], np.maximum(scaled, 0))
        else:
            tails = [_upper_tail(v, self.weights / top, self.degrees) for v in scaled.flat]
            tail = np.reshape(tails, scaled.shape)
        return np.asarray(np.clip(tail, SMALLEST_P, 1.0))


def _upper_tail(x: float, weights: Floats, degrees: Floats) -> float:
    """Invert the moment generating function through its saddle point. The top weight is 1."""
    if x <= 1e-100:
        return 1.0
    if x > 4 * weights @ degrees + 4000:  # Chernoff's bound is below the smallest float.
        return 0.0
    upper = bool(x > weights @ degrees)
    saddle = _saddle_point(x, weights, degrees, upper)
    tilted = weights / (1 - 2 * weights * saddle)
    width = 1 / np.sqrt(2 * tilted**2 @ degrees + saddle**-2)
    step = width * _PATH
    exponent = -0.5 * np.log(1 - 2 * np.outer(step, tilted)) @ degrees - step * x
    integral = (np.exp(exponent) / (saddle + step) @ _PACE).imag * width / np.pi
    height = np.exp(-0.5 * np.log1p(-2 * weights * saddle) @ degrees - saddle * x)
    # Left of the pole at 0 the integral is the upper tail less 1.
    return float(height * integral + (not upper))


def _saddle_point(x: float, weights: Floats, degrees: Floats, upper: bool) -> float:
    """Where the integrand is least on the real axis, right or left of 0."""
    from scipy.optimize import brentq

    def slope(s: float) -> float:
        return float(weights / (1 - 2 * weights * s) @ degrees - x - 1 / s)

    near = 0.1 / (x + 2 * float(weights @ degrees) + 1)
    if upper:
        return float(brentq(slope, near, 0.5 - degrees[weights.argmax()] * near, xtol=1e-16))
    return float(brentq(slope, -(degrees.sum() + 2) / x, -near, xtol=1e-16, maxiter=1000))


@dataclass(frozen=True, eq=False)
class Eigenvalues:
    """The leading eigenvalues of a positive matrix, with the sum of all and of their squares."""

    leading: Floats
    trace: float
    square: float

    @classmethod
    def of(cls, matrix: Floats, order: Integers | None = None) -> "Eigenvalues":
        """From a symmetric matrix, in time n²: a large one gives its ``LEADING`` eigenvalues.

        Those come from subspace iteration (Halko, Martinsson and Tropp 2011). With ``order``, a
        canonical order of the rows, no digit depends on their actual order.
        """
        trace, square = float(matrix.trace()), float(np.vdot(matrix, matrix))
        if len(matrix) > 4 * LEADING:
            basis = np.random.default_rng(0).standard_normal((len(matrix), LEADING))
            if order is not None:
                basis[order] = basis.copy()
            for _ in range(3):
                basis = np.linalg.qr(matrix @ basis).Q
            matrix = basis.T @ matrix @ basis
        values = np.linalg.eigvalsh(matrix)[::-1]
        return cls(values[values > 1e-12 * max(values[0], 0)], trace, square)

    def __mul__(self, other: "Eigenvalues") -> "Eigenvalues":
        """The spectrum of the tensor product."""
        products = -np.sort(-np.outer(self.leading, other.leading), axis=None)
        leading = products[:PRODUCT_TERMS]
        return Eigenvalues(leading, self.trace * other.trace, self.square * other.square)

    def law(self, mean: float, variance: float) -> WeightedChiSquare:
        """Σ λ_i Z_i², with one term for the eigenvalues left out, given this mean and variance."""
        weights, degrees = self.leading, np.ones(len(self.leading))
        rest_square = self.square - weights @ weights
        if rest_square > 1e-10 * self.square:
            rest = rest_square / max(self.trace - weights.sum(), np.sqrt(rest_square))
            weights = np.append(weights, rest)
            degrees = np.append(degrees, rest_square / rest**2)
        weights = weights * np.sqrt(variance / (2 * weights**2 @ degrees))
        known = weights[: len(self.leading)] if len(self.leading) else None
        return WeightedChiSquare(weights, degrees, mean - float(weights @ degrees), known)


def gamma_law(mean: float, variance: float, shift: float = 0.0) -> WeightedChiSquare:
    """``shift`` plus a gamma variable of this mean and variance."""
    weight = variance / (2 * mean)
    return WeightedChiSquare(np.array([weight]), np.array([mean / weight]), shift)


def chi_square_score(squares: Floats, df: Floats | float) -> Floats:
    """The standardised cube root of χ², which is nearly normal (Wilson and Hilferty 1931)."""
    return np.asarray((np.cbrt(squares / df) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df))
