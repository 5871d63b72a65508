"""Weighted least squares with linearised variances that hold for few clusters and uneven weights.

The contrasts are U = Σ w x̃⊗y, for regressors x̃ that are orthonormal once the strata and covariates
are removed. Their covariance is V = Σ ss', over the scores s = Σ w x̃⊗e of the independent units,
for the residuals e (Binder 1983). A unit pulls the fit towards itself, and a few units may carry
most of V. A working model, of equal variances and one correlation within clusters, mends both:

- each score is scaled to be unbiased under it, which for single rows of equal weight is HC2;
- the degrees of freedom are Satterthwaite's under it (Bell and McCaffrey 2002, Imbens and Kolesár
  2016), and for several contrasts those of a Wishart matrix (Pustejovsky and Tipton 2018).

Satterthwaite's are far too few where one unit outweighs the rest, for two reasons. A large score
raises U and V together; and the other units keep V away from 0. `Uncertainty` allows for both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from kstat.arrays import Floats, Integers
from kstat.classical.sample import Sample
from kstat.classical.scores import RANK_FLOOR, twice_centred
from kstat.codes import cross_table, dense_codes, one_hot, summing_matrix
from kstat.kernels.pca import whitening
from kstat.masses import spelt_out
from kstat.results import About
from kstat.runtime import require_memory

LINEARISED = About(
    "Standard errors were linearised over the independent rows or clusters, corrected for their "
    "leverage, and given degrees of freedom that allow for the units' unequal shares of them.",
    ("binder1983", "bell2002", "imbens2016"),
)

# It leaves the working model some variance within clusters. Set by judgement.
MOST_CORRELATION = 0.95
# A score keeps less of its variance than this only if its unit is fitted exactly.
LEAST_KEPT = 1e-9
# Beyond so many degrees of freedom, more would hardly change a p-value.
AMPLE_DF = 1000
# The weights are taken to follow a variable if the p-value for that is below this. By judgement.
WEIGHTS_FOLLOW = 0.1


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units: clusters, or else rows, each of which stands for ``copies`` units.

    Each row has a unit in ``codes``, and holds ``counts`` cases that each have its weight.
    """

    codes: Integers
    counts: Floats
    weights: Floats
    copies: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Units":
        cluster, counts = sample.model.cluster, spelt_out(sample.model.counts, sample.n)
        weights = spelt_out(sample.mass, sample.n) / counts
        if cluster is None:
            return cls(np.arange(sample.n), counts, weights, counts)
        return cls(cluster.values, counts, weights, np.ones(len(cluster.levels)))

    @property
    def mass(self) -> Floats:
        return self.counts * self.weights

    @cached_property
    def adding(self) -> sparse.csr_array:
        """The matrix that adds values of the rows over the cases of one unit."""
        return summing_matrix(self.codes, self.counts / self.copies[self.codes], len(self.copies))

    def take(self, rows: Integers) -> "Units":
        """Some rows, among the same units."""
        held = self.codes[rows], self.counts[rows], self.weights[rows]
        return replace(self, codes=held[0], counts=held[1], weights=held[2])

    def correlation(self, residuals: Floats) -> float:
        """The moment estimate of the correlation between two cases of a cluster."""
        sizes, squares = self.adding.sum(axis=1), self.counts @ (residuals**2).sum(axis=1)
        pairs = float(self.copies @ (sizes * (sizes - 1)))
        if pairs < 1 or squares == 0:
            return 0.0
        shared = (((self.adding @ residuals) ** 2).sum() - squares) / pairs
        return float(np.clip(shared * self.counts.sum() / squares, 0, MOST_CORRELATION))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A variance estimate over its mean, as a sum of independent gamma variables.

    There are ``copies`` of each, whose mean is its share and whose variance is twice its ``noise``.
    """

    shares: Floats
    noise: Floats
    copies: Floats

    def df(self, square: float = 0.0) -> float:
        """The degrees of freedom ν of the χ²/ν that has the same E exp(-t²V/2), at this t².

        That mean governs the tail of t. At 0 they are Satterthwaite's, and they rise with t.
        """
        fewest = 1 / float(self.copies @ self.noise)
        if fewest > AMPLE_DF or square < 0.01:
            return max(fewest, 1.0)
        is_noisy = self.noise > 1e-12 * self.shares**2
        scales = np.divide(
            self.noise, self.shares, where=is_noisy, out=np.full(len(is_noisy), 1e-30)
        )
        wanted = self.copies @ (self.shares * np.log1p(square * scales) / scales)

        def excess(df: float) -> float:
            return float(df * math.log1p(square / df) - wanted)

        # There are fewer degrees of freedom than units.
        most = max(float(self.copies @ (self.shares > 0)) - 1, fewest)
        if excess(fewest) >= 0 or excess(most) <= 0:
            return max(fewest if excess(fewest) >= 0 else most, 1.0)
        from scipy.optimize import brentq

        return max(float(brentq(excess, fewest, most)), 1.0)


def df_of_quantile(df: Callable[[float], float], share: float) -> float:
    """The degrees of freedom, which depend on t², at the t that has this share beyond it."""
    low, high = abs(float(special.ndtri(share))), abs(float(special.stdtrit(df(0), share)))
    if df(high**2) - df(0) < 1e-6:
        return df(0)
    from scipy.optimize import brentq

    tail = min(share, 1 - share)
    return df(brentq(lambda t: special.stdtr(df(t * t), -t) - tail, low, high, rtol=1e-9) ** 2)


class RobustFit:
    """The regression of y on x, z and a mean for each of the ``strata``, unless they are None.

    y, x and z are centred within strata. The columns of x and z together are orthonormal.
    """

    def __init__(self, units: Units, strata: Integers | None, z: Floats, x: Floats, y: Floats):
        size = 24.0 * len(y) * (x.shape[1] * (y.shape[1] + 2) + z.shape[1])
        require_memory(size, "the rows' scores", "merge some levels, or use kernel_test")
        self.units, self.strata, self.basis = units, strata, np.hstack([x, z])
        coefficients = (self.basis.T * units.mass) @ y
        self.contrasts, self.residuals = coefficients[: x.shape[1]], y - self.basis @ coefficients
        self.influence = x * units.weights[:, None]
        self.correlation = units.correlation(self.residuals)
        self.kept, self.shared = self._leverages()
        scores = [units.adding @ (c[:, None] * self.residuals) for c in self.influence.T]
        #: Units by contrasts by responses.
        self.scores = np.stack(scores, axis=1) / np.sqrt(self.kept)[:, None, None]

    @property
    def covariance(self) -> Floats:
        """V, for the contrasts of all responses in one row."""
        scores = self.scores.reshape(len(self.scores), -1)
        return np.asarray((scores.T * self.units.copies) @ scores)

    def working_covariance(self, spreads: Floats | float = 1.0) -> Floats:
        """That of one response's contrasts under the working model, for rows of these spreads."""
        c = (self.influence.T * spreads).T
        return np.asarray((c.T * self.units.counts) @ self._correlated(c, self.correlation))

    def uncertainty(self, spreads: Floats | float = 1.0) -> Uncertainty:
        """That of V, whose df are d(d + 1)/Σ (tr B² + tr² B)(1 - r²)/k for the units' shares B.

        Dividing by the share k of its variance that a score keeps turns a group's n into n - 1. The
        share r that it has in common with U, 0 for equal weights, takes Cov(U², V) off Var(V).
        """
        root = whitening(self.working_covariance(spreads), floor=RANK_FLOOR)
        squares, traces = self.pieces((self.influence.T * spreads).T @ root)
        m = self.residuals.shape[1]
        d, noise = m * root.shape[1], (m * squares + (m * traces) ** 2) * (1 - self.shared**2)
        return Uncertainty(m * traces / d, noise / self.kept / (d * (d + 1)), self.units.copies)

    @property
    def skewness(self) -> float:
        """That of the first contrast, as its scores show it."""
        scores, copies = self.scores[:, 0, 0], self.units.copies
        return float(copies @ scores**3 / (copies @ scores**2) ** 1.5)

    def pieces(self, c: Floats) -> tuple[Floats, Floats]:
        """tr B² and tr B, for the working covariance B of each unit's sum of c times the errors."""
        correlated, (squares, traces) = (
            self._correlated(c, self.correlation),
            np.zeros((2, len(self.kept))),
        )
        for j, column in enumerate(c.T):
            line = self.units.adding @ (column[:, None] * correlated)
            squares, traces = squares + (line**2).sum(axis=1), traces + line[:, j]
        return squares, traces

    def _correlated(self, c: Floats, rho: float) -> Floats:
        """The working covariance of the errors, times c."""
        return np.asarray((1 - rho) * c + rho * (self.units.adding @ c)[self.units.codes])

    def _leverages(self) -> tuple[Floats, Floats]:
        """Each score's working variance, and covariance with U, over its variance on the errors.

        The score is u - a't, for u = Σ c·error over the unit, t = Σ w·X·error over all rows, and
        a = Σ c·X over the unit, where X is the whole orthonormal design, the strata's part sparse.
        """
        units, adding, w = self.units, self.units.adding, self.units.weights[:, None]
        parts: list[Any] = [self.basis]
        rho = self.correlation
        if self.strata is not None:
            sizes = np.bincount(self.strata, units.mass)
            parts.append(one_hot(self.strata, sizes**-0.5))
            # Strata that outnumber the clusters would need too large a covariance.
            rho *= len(sizes) <= len(units.copies)

        def covariance(first: Any, second: Any) -> Any:
            apart = (first * (units.counts[:, None] * w**2)).T @ second
            together = (adding @ (first * w)).T @ (adding @ (second * w)) if rho else 0 * apart
            return (1 - rho) * apart + rho * together

        pairs = [(i, j) for i in range(len(parts)) for j in range(i + 1)]
        fitted = {(i, j): (1 + (i != j)) * covariance(parts[i], parts[j]) for i, j in pairs}
        whole, lost, fitted_away = np.zeros((3, len(units.copies)))
        for c, correlated in zip(
            self.influence.T, self._correlated(self.influence, rho).T, strict=True
        ):
            whole += adding @ (c * correlated)
            a = [adding @ (part * c[:, None]) for part in parts]
            for part, own in zip(parts, a, strict=True):
                b = adding @ (part * (w * correlated[:, None]))
                lost += 2 * (own * b).sum(axis=1)
                fitted_away += own @ (b.T @ units.copies)
            for i, j in pairs:
                lost -= ((a[i] @ fitted[i, j]) * a[j]).sum(axis=1)
        whole[whole <= RANK_FLOOR * whole.max()] = np.inf
        return np.clip(1 - lost / whole, LEAST_KEPT, 1), np.clip(1 - fitted_away / whole, 0, 1)


def residualised(values: Floats, strata: Integers, z: Floats, mass: Floats) -> Floats:
    """Columns less their strata's means, and less their projection on the orthonormal z."""
    values = twice_centred(values, strata, mass)
    return np.asarray(values - z @ ((z.T * mass) @ values))


def missed_variances(units: Units, y: Integers, x: Integers) -> Floats:
    """What the variance of each cell's total lacks, if the cell's rows are heavier than the rest.

    A cell that holds less than independence expects has missed some rows, and each would add the
    square of its weight. Those rows are taken to weigh as the cell's own do. An empty cell has
    none to go by, so where the weights follow both sides, they may be as heavy as any row.
    """
    mass, weights = units.mass, units.weights
    held, squares = cross_table(y, x, mass), cross_table(y, x, mass * weights)
    expected, usual = (
        np.outer(held.sum(axis=1), held.sum(axis=0)) / held.sum(),
        squares.sum() / held.sum(),
    )
    is_unknown = not held.all() and all(_follow(units, dense_codes(y, x), side) for side in (y, x))
    loads = np.full(held.shape, weights.max() if is_unknown else usual)
    np.divide(squares, held, out=loads, where=held > 0)
    return np.asarray(np.maximum(expected - held, 0) * np.maximum(loads - usual, 0))


def _follow(units: Units, cells: Integers, side: Integers) -> bool:
    """Whether the log weights differ between the cells of one category of a side, by an F test."""
    logs, counts = np.log(units.weights), units.counts
    within, whole = (counts @ twice_centred(logs, codes, counts) ** 2 for codes in (cells, side))
    df, df_error = cells.max() - side.max(), counts.sum() - cells.max() - 1
    if min(df, df_error) < 1 or whole <= RANK_FLOOR:
        return False
    return bool(special.betainc(df_error / 2, df / 2, np.fmin(within / whole, 1)) < WEIGHTS_FOLLOW)
