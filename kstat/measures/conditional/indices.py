"""Combinations of z's columns, or of their products too, along which a side may vary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Floats
from kstat.kernels.points import Rows
from kstat.measures.conditional.bases import Basis, waves
from kstat.measures.conditional.projection import squares, standardised

MOST_SQUARED, MOST_CROSSED = 8, 4
ROWS_A_TERM = 12
# A quadratic form is tried if it gains this much over a linear one, beyond 3 for each term.
LEAST_GAIN = 10


def indices(
    lines: Floats, sample: Rows, target: Floats, residual: Floats
) -> Iterator[tuple[Floats, Basis]]:
    """A linear index and perhaps a quadratic one, whose thresholds are curved boundaries."""
    if len(lines) < 2:
        return
    yield _index(lines, sample, target, residual)
    if len(lines) <= MOST_SQUARED and _is_quadratic(lines[:, sample], target):
        yield _index(_with_products(lines), sample, target, residual)


def _with_products(lines: Floats) -> Floats:
    width = len(lines)
    first, second = np.triu_indices(width) if width <= MOST_CROSSED else np.diag_indices(width)
    terms = np.concatenate([lines, lines[first]])
    for term, other in zip(terms[width:], second, strict=True):
        term *= lines[other]
        term -= term.mean()
    return terms


def _is_quadratic(lines: Floats, target: Floats) -> bool:
    terms, target, n = _with_products(lines), standardised(target), len(target)
    linear, quadratic = (squares(target - _solve(t, target) @ t) + 1e-9 * n for t in (lines, terms))
    gain = n * np.log(linear / quadratic) - 3 * (len(terms) - len(lines))
    return bool(n >= ROWS_A_TERM * len(terms) and gain > LEAST_GAIN)


def _index(lines: Floats, sample: Rows, target: Floats, residual: Floats) -> tuple[Floats, Basis]:
    """The combination of the lines along which a curve fits the target best, and its basis.

    It starts from the linear fit, or from a direction of most curvature if the curve is even.
    """
    z = lines[:, sample]
    inverse = np.linalg.pinv(z @ z.T, rtol=1e-10, hermitian=True)
    directions = np.linalg.eigh((z * residual) @ z.T)[1]
    starts = (z @ target, directions[:, 0], directions[:, -1])
    curve = min((_Curve.fit(inverse @ w, z, target) for w in starts), key=lambda c: c.error)
    for _ in range(3):
        # A Gauss-Newton step.
        jacobian = np.concatenate([z * curve.slope(curve.weights @ z), curve.terms])
        step = _solve(jacobian, curve.residual)[: len(z)]
        before, moved = curve, _Curve.fit(curve.weights + step, z, target)
        curve = min(before, moved, key=lambda c: c.error)
        if moved.error > before.error * (1 - 1 / len(target)):
            break
    line = curve.weights @ lines
    basis = Basis(lambda k, rows: waves(line[rows], k), 16, min(len(target) // 4, 64))
    # These absorb the error in the direction.
    return line, replace(basis, companions=lambda rows: lines[:, rows] * curve.slope(line[rows]))


@dataclass(frozen=True, eq=False)
class _Curve:
    weights: Floats
    terms: Floats
    coefficients: Floats
    residual: Floats

    @classmethod
    def fit(cls, weights: Floats, z: Floats, target: Floats) -> "_Curve":
        line = weights @ z
        spread = line.std() + 1e-150
        terms = np.concatenate([np.ones((1, len(line))), waves(line / spread, 7)])
        coefficients = _solve(terms, target)
        return cls(weights / spread, terms, coefficients, target - coefficients @ terms)

    @property
    def error(self) -> float:
        return float(squares(self.residual))

    def slope(self, line: Floats) -> Floats:
        grid = np.linspace(-8, 8, 1601)
        rises = np.gradient(self.coefficients[1:] @ waves(grid, 7), grid)
        return np.asarray(rises[np.clip(line * 100 + 800.5, 0, 1600).astype(np.intp)])


def _solve(terms: Floats, target: Floats) -> Floats:
    gram = np.inner(terms, terms)
    gram += 1e-7 * len(target) * np.eye(len(terms))
    return np.asarray(np.linalg.solve(gram, terms @ target))
