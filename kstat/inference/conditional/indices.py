"""Combinations of z's columns, or of their products too, along which a side may vary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kstat.arrays import Floats
from kstat.inference.conditional.bases import Basis, along, crossed, waves
from kstat.inference.conditional.projection import squares, standardised
from kstat.kernels.points import Rows

MOST_SQUARED, MOST_CROSSED = 8, 4
ROWS_A_TERM = 12
# A quadratic form is tried if it gains this much over a linear one, beyond 3 for each term.
LEAST_GAIN = 10
CHANCE_GAIN = 25


def index_bases(lines: Floats, sample: Rows, target: Floats, residual: Floats) -> Iterator[Basis]:
    """Curves along a linear index, and along others where the sample calls for them.

    The thresholds of a quadratic index are curved boundaries. A second linear one may add to the
    first, or scale its effect.
    """
    if len(lines) < 2:
        return
    z = lines[:, sample]
    first = _best_curve(z, target, residual)
    yield first.basis(lines)
    if len(lines) <= MOST_SQUARED and _is_quadratic(z, target):
        terms = _with_products(lines)
        basis = _best_curve(terms[:, sample], target, residual).basis(terms)
        yield replace(basis, luck=2.0 * len(terms))
    if len(lines) < 3 or not first.explains():
        return
    for left in (first.residual, first.residual * standardised(target - first.residual)):
        second = _start(z, left, standardised(left))
        if second.explains(CHANCE_GAIN / 2) and (second := _refined(second, z, left)).explains():
            yield second.basis(lines)
            pair = (first.weights @ lines, second.weights @ lines)
            yield Basis(partial(crossed, *pair), 28, min(len(target) // 4, 120))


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


def _best_curve(z: Floats, target: Floats, residual: Floats) -> "_Curve":
    """The combination of the lines along which a curve fits the target best."""
    return _refined(_start(z, target, residual), z, target)


def _start(z: Floats, target: Floats, residual: Floats) -> "_Curve":
    """Along the linear fit, or along a direction of most curvature if the curve is even."""
    inverse = np.linalg.pinv(z @ z.T, rtol=1e-10, hermitian=True)
    directions = np.linalg.eigh((z * residual) @ z.T)[1]
    starts = (z @ target, directions[:, 0], directions[:, -1])
    return min((_Curve.fit(inverse @ w, z, target) for w in starts), key=lambda c: c.error)


def _refined(curve: "_Curve", z: Floats, target: Floats) -> "_Curve":
    """After a few Gauss-Newton steps."""
    for _ in range(3):
        jacobian = np.concatenate([z * curve.slope(curve.weights @ z), curve.terms])
        step = _solve(jacobian, curve.residual)[: len(z)]
        before, moved = curve, _Curve.fit(curve.weights + step, z, target)
        curve = min(before, moved, key=lambda c: c.error)
        if moved.error > before.error * (1 - 1 / len(target)):
            break
    return curve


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

    def explains(self, margin: float = CHANCE_GAIN) -> bool:
        """Whether it gains this much more than a search for its direction would by chance."""
        explained = (self.coefficients @ self.terms).var()
        chance = (2 * len(self.weights) + margin) / len(self.residual)
        return bool(explained > chance * (explained + self.residual.var()) + 1e-12)

    def basis(self, lines: Floats) -> Basis:
        """Curves along this combination of the lines, which are given on all rows."""
        line = self.weights @ lines

        def companions(rows: Rows) -> Floats:
            """These absorb the error in the direction."""
            return lines[:, rows] * self.slope(line[rows])

        limit = min(len(self.residual) // 4, 64)
        return Basis(partial(along, line), 16, limit, companions=companions, line=line)

    def slope(self, line: Floats) -> Floats:
        grid = np.linspace(-8, 8, 1601)
        rises = np.gradient(self.coefficients[1:] @ waves(grid, 7), grid)
        return np.asarray(rises[np.clip(line * 100 + 800.5, 0, 1600).astype(np.intp)])


def _solve(terms: Floats, target: Floats) -> Floats:
    gram = np.inner(terms, terms)
    gram += 1e-7 * len(target) * np.eye(len(terms))
    return np.asarray(np.linalg.solve(gram, terms @ target))
