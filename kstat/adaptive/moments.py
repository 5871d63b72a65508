"""The null moments of each pair of kernels' score, and the approximate p-value that they give.

The score of two members is S = ⟨A, B⟩, the inner product of their centred Gram matrices, which is
n² times their HSIC. Its p-value need not be accurate, since their aggregate is calibrated by
resampling in turn. It only makes the scores of different pairs comparable.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import sparse

from kstat.adaptive.dictionary import KernelDictionary
from kstat.arrays import Floats
from kstat.grams.sums import GramSums, Sums
from kstat.kernels.features import densify
from kstat.masses import weighed
from kstat.nulls.spectral import LEADING, Eigenvalues
from kstat.runtime import parallel_map

# The range of skewness in which the cube-root approximation is used. Set by judgement; the panel
# `untuned` checks the power, and the level does not depend on it.
LEAST_SKEW, MOST_SKEW = 0.05, 4.0


@dataclass(frozen=True, eq=False)
class GramSummary:
    """One member's centred Gram matrix: its sums, its spectrum, and Σ(d - d̄)³ of its diagonal."""

    sums: Sums
    spectrum: Eigenvalues
    diagonal_cube: float

    @property
    def skew(self) -> float:
        """Σλ³/(Σλ²)^1.5, with any eigenvalues left out taken as equal to the last one known."""
        values, square = self.spectrum.leading, self.spectrum.square
        if not len(values):
            return 1.0
        return float(((values**3).sum() + (square - values @ values) * values[-1]) / square**1.5)


@dataclass(frozen=True, eq=False)
class NullMoments:
    """The null mean, standard deviation and skewness of each pair's score."""

    mean: Floats
    sd: Floats
    skew: Floats

    @classmethod
    def exact(cls, y: Sequence[GramSummary], x: Sequence[GramSummary]) -> "NullMoments":
        """For exchangeable rows: the exact mean and variance, and the spectral law's skewness."""
        n = y[0].sums.n
        sums = GramSums(_stacked(y, (-1, 1)), _stacked(x, (1, -1)), 0.0, 0.0)
        sd = np.sqrt(sums.variance)
        skew = 8**0.5 * np.outer([s.skew for s in y], [s.skew for s in x])
        # The chance meeting of two rare values is a skewness that the spectra do not show.
        cubes = np.outer([s.diagonal_cube for s in y], [s.diagonal_cube for s in x]) / n
        return cls(np.asarray(sums.mean), sd, skew + np.maximum(cubes, 0) / (sd**3 + 1e-100))

    @classmethod
    def of_draws(cls, scores: Floats) -> "NullMoments":
        """From resampled scores, among which the observed counts like any other.

        The largest is winsorised to the next, so that a strong effect does not hide itself.
        """
        moments = np.empty((3, *scores.shape[1:]))
        for k in range(scores.shape[1]):
            values = scores[:, k].astype(float)
            tops = values.argmax(axis=0), np.arange(values.shape[1])
            values[tops] = values.min(axis=0)
            values[tops] = values.max(axis=0)
            mean = values.mean(axis=0)
            values -= mean
            squares = np.square(values)
            moments[:, k] = mean, squares.mean(axis=0), (squares * values).mean(axis=0)
        # Where only the largest differs from the rest, it must still be able to count.
        least = np.ptp(scores, axis=0) / len(scores)
        sd = np.maximum(np.sqrt(moments[1]), least)
        return cls(moments[0], sd, moments[2] / (sd**3 + 1e-100))

    def neg_log_p(self, scores: Floats) -> Floats:
        """-log p of each score S, in the scores' precision, from a chi-square law of skewness γ.

        By Wilson and Hilferty (1931), z = (6/γ)·(∛(1 + γ(S - mean)/(2 sd)) - 1 + γ²/36) is normal.
        """
        skew = np.clip(self.skew, LEAST_SKEW, MOST_SKEW)
        # A wider law has the tail that a more skewed one would.
        sd = np.maximum(self.sd, 1e-20) * np.maximum(self.skew / MOST_SKEW, 1)
        mean, rate, shift, stretch = (
            constant.astype(scores.dtype)
            for constant in (self.mean, skew / (2 * sd), skew**2 / 36 - 1, 6 / skew)
        )
        z = (np.cbrt(np.maximum((scores - mean) * rate + 1, 0)) + shift) * stretch
        # Mills' ratio in a closed form, good to 6%, spares a special function for each score.
        ratio = (np.sqrt(np.square(z) + 8 / np.pi) + np.abs(z)) * (np.pi / 2) ** 0.5
        outer = np.square(z) / 2 + np.log(ratio)
        return np.asarray(np.where(z > 0, outer, -np.log1p(-np.exp(-np.minimum(outer, 50)))))


def _stacked(summaries: Sequence[GramSummary], shape: tuple[int, int]) -> Sums:
    """The members' sums as arrays, on which the formulas for one pair serve all pairs."""
    rows = [(s.sums.trace, s.sums.square, s.sums.diagonal_square) for s in summaries]
    return Sums(summaries[0].sums.n, *np.transpose(rows).reshape(3, *shape))


def summarise(kernels: KernelDictionary) -> list[GramSummary]:
    """The summary of each member's Gram matrix."""
    if kernels.is_sparse:
        indicators = kernels.family.features
        assert isinstance(indicators, sparse.csr_array)
        shares = np.bincount(indicators.indices, kernels.mass) / kernels.cases
        return [_level_summary(kernels.cases, shares, row.astype(float)) for row in kernels.weights]

    edges = np.cumsum([len(group.members) for group in kernels.groups])[:-1]
    by_group = [
        (weights[:, span].astype(float), span)
        for weights, span in zip(np.split(kernels.weights, edges), kernels.spans, strict=True)
    ]

    def sums(rows: slice) -> Floats:
        features = densify(kernels.take(rows).features).astype(float)
        diagonals = np.vstack([w @ np.square(features[:, span]).T for w, span in by_group])
        mass = None if kernels.mass is None else kernels.mass[rows]
        heavy, weighted = weighed(diagonals.T, mass).T, weighed(features, mass)
        powers = (heavy.sum(axis=1), np.vecdot(heavy, diagonals), np.vecdot(heavy, diagonals**2))
        scatters = (weighted[:, span].T @ features[:, span] for span in kernels.spans)
        return np.concatenate([*powers, *map(np.ravel, scatters)])

    totals = reduce(operator.add, parallel_map(sums, kernels.chunks, "Moments"))
    sizes = [3 * len(kernels.members), *(group.rank**2 for group in kernels.groups)]
    powers, *scatters = np.split(totals, np.cumsum(sizes)[:-1])
    spectra = (
        _spectrum(scatter.reshape(group.rank, -1), member.weights)
        for group, scatter in zip(kernels.groups, scatters, strict=True)
        for member in group.members
    )
    return list(map(partial(_summary, kernels.cases), spectra, powers.reshape(3, -1).T))


def _summary(n: int, spectrum: Eigenvalues, powers: Floats) -> GramSummary:
    """From the spectrum and the sums of the diagonal's first three powers."""
    first, second, third = powers.tolist()
    cube = third - 3 * first * second / n + 2 * first**3 / n**2
    return GramSummary(Sums(n, first, spectrum.square, second), spectrum, cube)


def _level_summary(n: int, shares: Floats, weights: Floats) -> GramSummary:
    """For indicators of levels, whose covariance is I - √p√p', with p their ``shares``."""
    mean = weights @ shares
    diagonal = weights / shares - 2 * weights + mean
    top = np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), LEADING)]
    roots = np.sqrt(shares[top])
    leading = _spectrum(n * (np.eye(len(top)) - np.outer(roots, roots)), weights[top]).leading
    # Where levels are left out, the least of these is not among the leading eigenvalues.
    leading = leading[:-1] if len(top) < np.count_nonzero(weights) else leading
    square = n**2 * (weights**2 @ (1 - 2 * shares) + mean**2)
    powers = np.array([n * shares @ diagonal**k for k in (1, 2, 3)])
    return _summary(n, Eigenvalues(leading, float(powers[0]), float(square)), powers)


def _spectrum(scatter: Floats, weights: Floats) -> Eigenvalues:
    used = np.flatnonzero(weights)
    roots = np.sqrt(weights[used].astype(np.float32).astype(float))
    return Eigenvalues.of(scatter[np.ix_(used, used)] * roots * roots[:, None])
