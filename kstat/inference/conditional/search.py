"""How much a basis or a threshold would add to a regression, judged on a sample of the rows.

A gain is twice the rise in log likelihood less about twice the functions spent, as in Akaike's
criterion with its correction for few rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from kstat.arrays import Floats, Integers
from kstat.inference.conditional.bases import Basis
from kstat.inference.conditional.projection import (
    DEPENDENT,
    Projection,
    squares,
    standardised,
    unit_length,
)
from kstat.kernels.points import Rows
from kstat.runtime import compiled

# The best of all thresholds gains this much by chance.
THRESHOLD_COST = 8.0


@dataclass(frozen=True, eq=False)
class Offer:
    """The first ``count`` functions of a basis, and what they would gain.

    ``luck`` is what fitting their thresholds or lines gains by chance, and has been taken off.
    """

    gain: float
    basis: Basis
    count: int
    luck: float = 0.0


def _likelihood_gain(share: Floats, span: Projection) -> Floats:
    return np.asarray((span.df - span.n) * np.log1p(-np.minimum(share, 1 - 1e-12)))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A basis on the sample, and the inner products of what the span leaves of it."""

    basis: Basis
    values: Floats
    gram: Floats

    @classmethod
    def of(cls, basis: Basis, sample: Rows, span: Projection) -> "Candidate":
        """Evaluate the functions that are to be tried."""
        size = basis.tried
        values = basis.first(size, sample)
        span.centred(unit_length(values, out=values), out=values)
        gram = np.inner(values, values) + DEPENDENT * np.eye(size)
        return cls(basis, values, gram).less(span.basis)

    def less(self, added: Floats) -> "Candidate":
        """The candidate once the span has gained these orthonormal functions."""
        overlap = np.inner(self.values, added)
        return Candidate(self.basis, self.values, self.gram - overlap @ overlap.T)

    def offer(self, span: Projection, residuals: Floats, room: int) -> Offer:
        """The best length for any of the residuals, which have unit length."""
        factor, failed = lapack.dpotrf(self.gram, lower=1)
        size, stride = failed - 1 if failed else len(factor), self.basis.stride
        if size < stride:
            return Offer(0.0, self.basis, stride)
        factor = factor[:size, :size]
        parts = lapack.dtrtrs(factor, np.inner(self.values[:size], residuals), lower=1)[0]
        is_new = factor.diagonal() ** 2 > 100 * DEPENDENT
        spent, shares = is_new.cumsum(), (parts**2 * is_new[:, None]).cumsum(axis=0).max(axis=1)
        spare = span.n - span.df
        cost = 2 * spent * spare / np.maximum(spare - spent - 1, 1)
        gains = ((_likelihood_gain(shares, span) - cost) * (spent <= room))[stride - 1 :: stride]
        best = int(gains.argmax())
        luck = self.basis.luck
        return Offer(float(gains[best]) - luck, self.basis, (best + 1) * stride, luck)


@dataclass(frozen=True, eq=False)
class Steps:
    """Every function that is ``heights`` below a threshold on a line and 0 above it.

    ``order`` sorts the sample, and the other arrays follow it. ``cuts`` lie between its rows and
    are NaN between ties, and ``lengths`` are the squared lengths of what the span leaves of the
    functions.
    """

    line: Floats
    order: Integers
    cuts: Floats
    heights: Floats
    lengths: Floats
    luck: float = 0.0

    @classmethod
    def of(
        cls, line: Floats, sample: Rows, span: Projection, height: Floats | None = None
    ) -> "Steps":
        """Sort the sample along the line. ``height`` is given on the sample, and is 1 if not."""
        order = np.argsort(line[sample])
        values = line[sample][order]
        gaps = np.diff(values)
        cuts = np.where(gaps > 1e-7, values[:-1] + gaps / 2, np.nan)
        heights = np.ones(len(cuts)) if height is None else height[order[:-1]]
        lengths = np.cumsum(heights**2) - np.cumsum(heights) ** 2 / span.n
        return cls(line, order, cuts, heights, lengths).less(span.basis)

    def less(self, added: Floats) -> "Steps":
        """The steps once the span has gained these orthonormal functions."""
        return replace(self, lengths=self.lengths - self._squared_overlaps(added, largest=False))

    def best(self, residuals: Floats) -> tuple[Floats, Floats]:
        """The largest share of any residual that a step explains, and its threshold."""
        shares = self._squared_overlaps(residuals, largest=True) / np.maximum(self.lengths, 1e-3)
        shares[np.isnan(self.cuts)] = 0
        # Cuts that split alike must not be told apart by rounding errors.
        place = int(np.argmax(shares >= shares.max() * (1 - 1e-9)))
        return shares[place], self.cuts[place]

    def offer(self, span: Projection, residuals: Floats, room: int) -> Offer:
        """The best step for any of the residuals, which have unit length."""
        share, cut = self.best(residuals)
        step = Basis(lambda _, rows: (self.line[rows] > cut)[None] * 1.0, 1, 1)
        luck = self.luck + THRESHOLD_COST
        return Offer(float(_likelihood_gain(share, span)) - luck, step, 1, luck)

    def _squared_overlaps(self, functions: Floats, largest: bool) -> Floats:
        """Each step's squared inner products with the functions: their largest, or their sum."""
        out = np.zeros(len(self.cuts))
        _running_squares(np.ascontiguousarray(functions), self.order, self.heights, largest, out)
        return out


@compiled
def _running_squares(
    functions: Floats, order: Integers, heights: Floats, largest: bool, out: Floats
) -> None:
    for k in range(len(functions)):
        total = 0.0
        for i in range(len(out)):
            total += functions[k, order[i]] * heights[i]
            out[i] = max(out[i], total * total) if largest else out[i] + total * total


def sharp_offers(
    pair: tuple[Floats, Floats], sample: Rows, span: Projection, residuals: Floats, room: int
) -> Iterator[Offer]:
    """Interactions that no smooth basis follows: a slope that switches, or a corner."""

    def beyond(line: Floats, height: Floats) -> Floats:
        steps = Steps.of(line, sample, span, standardised(height[sample]))
        return np.asarray(line > steps.best(residuals)[1], dtype=float)

    def offer(*functions: Floats, thresholds: int) -> Offer:
        size = len(functions)
        basis = Basis(lambda _, rows: np.stack([f[rows] for f in functions]), size, size, size)
        basis = replace(basis, luck=thresholds * THRESHOLD_COST)
        return Candidate.of(basis, sample, span).offer(span, residuals, room)

    gates = []
    for line, other in (pair, pair[::-1]):
        gates.append(beyond(line, other))
        yield offer(gates[-1], gates[-1] * other, thresholds=1)
    first = beyond(pair[0], gates[1])
    second = beyond(pair[1], first)
    yield offer(first, second, first * second, thresholds=2)


def is_credible(offer: Offer, sample: Rows, span: Projection, residuals: Floats) -> bool:
    """Whether the gain survives unequal variances, under which a few noisy rows can fake one."""
    if offer.gain > (span.n - span.df) / 3:
        return True
    left = span.residuals(unit_length(offer.basis.first(offer.count, sample)))
    # Orthonormalised in their own order, which no rounding error can change.
    gram = np.inner(left, left) + 100 * DEPENDENT * np.eye(len(left))
    new = lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0] @ left
    new = new[squares(new) > 0.5]
    evidence = (np.inner(new, residuals) ** 2 / (np.inner(new**2, residuals**2) + 1e-300)).sum(0)
    return bool(evidence.max() > 1.5 * len(new) + 5 + offer.luck + np.log(len(residuals)))
