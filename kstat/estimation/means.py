"""A group's mean as a weighted sum of its rows, and the influence of each independent unit on it.

Let b be the rows' weights over their propensities, and μ̂ the regression of y on functions of z in
the group, by least squares with the weights b. The mean of μ̂ over the whole population is the
augmented inverse-probability estimate (Robins, Rotnitzky and Zhao 1994; Kang and Schafer 2007),
since the weighted residuals sum to 0. It is linear in y, Σ aᵢyᵢ, so the same weights a give the
whole distribution. A row's influence is aᵢ(yᵢ − μ̂ᵢ) + wᵢ(μ̂ᵢ − mean)/Σw. With no z, a is w/Σw.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import stratum_means, summing_matrix
from kstat.regression.projection import crossprod, row_squares

# A unit with more leverage has all but no residual, and dividing by 1 − h would magnify rounding.
MOST_LEVERAGE = 0.99
# Beside one unit, a smaller share of a group is lost in rounding, and shows no variance.
LEAST_OTHERS = 1e-6


@dataclass(frozen=True, eq=False)
class Population:
    """Row i stands for ``counts[i]`` cases, each of which has the weight ``weights[i]``.

    The ``clusters`` are independent of each other or, if there are none, the cases are.
    """

    counts: Floats
    weights: Floats
    clusters: Integers | None = None

    @cached_property
    def shares(self) -> Floats:
        """Each case's share of the population."""
        return np.asarray(self.weights / (self.counts @ self.weights))

    @property
    def row_shares(self) -> Floats:
        """The share of all the cases of each row."""
        return self.counts * self.shares

    @cached_property
    def repeats(self) -> Floats:
        """How many independent units each row of `by_unit` stands for."""
        return self.counts if self.clusters is None else np.ones(self.clusters.max() + 1)

    def by_unit(self, values: Floats, rows: Integers | slice = slice(None)) -> Floats:
        """Values of the cases in these rows, summed in each independent unit."""
        if self.clusters is not None:
            summing = summing_matrix(self.clusters[rows], self.counts[rows], len(self.repeats))
            return np.asarray(summing @ values)
        out = np.zeros((len(self.counts), *values.shape[1:]))
        out[rows] = values
        return out

    def centring_factor(self, shares: Floats) -> Floats:
        """1/√(1 − 2h + Σh²), which makes a unit's squared deviation from a mean unbiased.

        h is its share in that mean. For equal shares the factor is Bessel's.
        """
        left = 1 - 2 * shares + self.repeats @ shares**2
        return np.asarray(np.maximum(left, 1e-12) ** -0.5)


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """What a response is regressed on in each group: ``strata``, and ``functions`` of z.

    Every stratum holds every group. Where the strata lie within independent units, they cost no
    leverage. ``penalties`` weigh the functions' squared coefficients, in units of one case. A row
    has some ``leverage`` in functions that were themselves fitted to the response.
    """

    functions: Floats
    strata: Integers
    are_strata_units: bool
    penalties: Floats
    leverage: Floats


class GroupMean:
    """The mean that the group in ``rows`` has or, given a ``model``, would have in the population.

    ``weights`` are a, for each case. ``effective_size`` is Kish's, and ``df`` Satterthwaite's.
    """

    def __init__(
        self,
        population: Population,
        rows: Integers,
        propensity: Floats | None = None,
        model: OutcomeModel | None = None,
    ) -> None:
        self.population, self.rows, self.model = population, rows, model
        counts = self.counts = population.counts[rows]
        base = population.shares[rows] / (1.0 if propensity is None else propensity[rows])
        self._base = base = base * (counts.sum() / (counts @ base))
        self.weights: Floats = base / counts.sum()
        leverage: Floats | float = 0.0
        if model is not None:
            self.weights, leverage = self._fit(model)
        shares = population.by_unit(base / counts.sum(), rows)
        # Residuals as if each unit had been left out of the regression, as in the jackknife.
        self._inflation = population.centring_factor(shares) / (1 - leverage)
        self.effective_size = float(1 / (counts @ self.weights**2))
        repeats = population.repeats
        squares = population.by_unit(np.abs(self.weights), rows) ** 2
        squares /= repeats @ squares
        kept = 1 - (repeats * (shares > 0)) @ (leverage * (shares > 0)) / (repeats @ (shares > 0))
        is_alone = shares.max() > 1 - LEAST_OTHERS
        self.df = 0.0 if is_alone else max(float(kept / (repeats @ squares**2)) - 1, 1.0)
        #: Each unit's share of the variance, scaled so that the squares sum to 1/df.
        self.variance_shares = squares / np.sqrt(max(self.df, 1) * (repeats @ squares**2))

    def _fit(self, model: OutcomeModel) -> tuple[Floats, Floats]:
        """The weights a, and the leverage of each unit's mean."""
        population, rows, base = self.population, self.rows, self._base
        mass, strata = self.counts * base, model.strata[rows]
        self._totals = np.bincount(strata, mass)
        self._centres = self._stratum_means(model.functions[rows], strata)
        self._design = design = model.functions[rows] - self._centres[strata]
        gram = crossprod(design * np.sqrt(mass)[:, None]) + np.diag(model.penalties)
        self._root = np.linalg.inv(np.linalg.cholesky(gram)).T
        everyone = population.row_shares
        sizes = np.bincount(model.strata, everyone)
        imbalance = everyone @ model.functions - sizes @ self._centres
        whitened = design @ self._root
        weights = base * ((sizes / self._totals)[strata] + whitened @ (imbalance @ self._root))
        own = np.maximum(population.by_unit(base, rows), 1e-300)
        whitened *= base[:, None]
        if population.clusters is None:
            leverage = population.by_unit(row_squares(whitened), rows) / own
        else:
            leverage = row_squares(population.by_unit(whitened, rows)) / own
        if not model.are_strata_units:
            leverage += self._stratum_leverage(strata, own) - own / mass.sum()
        return weights, np.clip(leverage, 0, MOST_LEVERAGE)

    def _stratum_leverage(self, strata: Integers, own: Floats) -> Floats:
        population, rows, base = self.population, self.rows, self._base
        inside = base
        if population.clusters is not None:
            cells = np.unique(population.clusters[rows] * len(self._totals) + strata, False, True)[
                1
            ]
            inside = np.bincount(cells, self.counts * base)[cells]
        return population.by_unit(base * inside / self._totals[strata], rows) / own

    def _stratum_means(self, values: Floats, strata: Integers) -> Floats:
        return stratum_means(values, strata, self.counts * self._base)

    def of(self, values: Floats) -> tuple[Floats, Floats]:
        """The means of these columns on the group's rows, and a row of scores for each unit.

        The scores' sums of squares and products estimate the means' covariances.
        """
        population, model = self.population, self.model
        # From a value that occurs, so that a constant column has no rounding error.
        origin, values = values[0], values - values[0]
        means = (self.counts * self.weights) @ values
        if model is None:
            scores = self._residual_scores(values - means)
        else:
            strata = model.strata[self.rows]
            levels = self._stratum_means(values, strata)
            values = values - levels[strata]
            overlap = crossprod(self._design, values * (self.counts * self._base)[:, None])
            slopes = self._root @ (self._root.T @ overlap)
            values -= self._design @ slopes
            values /= np.sqrt(1 - np.minimum(model.leverage[self.rows, None], MOST_LEVERAGE))
            scores = self._residual_scores(values)
            fitted = (
                model.functions @ slopes + (levels - self._centres @ slopes - means)[model.strata]
            )
            factor = population.centring_factor(population.by_unit(population.shares))
            scores += population.by_unit(fitted * population.shares[:, None]) * factor[:, None]
        scores *= np.sqrt(population.repeats)[:, None]
        return origin + means, scores

    def _residual_scores(self, residuals: Floats) -> Floats:
        scores = self.population.by_unit(residuals * self.weights[:, None], self.rows)
        scores *= self._inflation[:, None]
        return scores
