"""Welch's statistics, which give each group its own variance, and their sandwich form.

With strata or several responses the differences are the additive model's, as scores
U = Σ (x - x̄)⊗y, for the groups' indicators x centred within strata. Their covariance V is a sum of
independent pieces:

- Each cell (a group in a stratum) of two rows or more gives its own covariance, as in Welch's test.
- A row alone in its cell has none. What such rows add to a stratum's score, less the part that the
  fitted differences explain, is squared whole, as a difference is in the paired t-test. This is the
  hybrid of Pashley and Miratrix (2021), with Bell and McCaffrey's (2002) factor for leverage.

Groups and responses are whitened by what no permutation changes, so V ∝ I if variances are equal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from kstat.arrays import Booleans, Floats, Integers
from kstat.classical.laws import FisherF
from kstat.classical.orders import Mass, Orders, Permuted, group_cells
from kstat.classical.scores import group_whitening
from kstat.codes import cross_table, dense_codes, owners
from kstat.results import About
from kstat.runtime import cost

WELCH = About(
    "The groups' means were compared by Welch's test, which allows each group its own variance.",
    ("welch1947", "welch1951"),
)
SANDWICH = About(
    "The groups' means were compared in an additive model, with a mean for each stratum where "
    "there were any. As in Welch's test, each group had its own variance or covariance, in each "
    "stratum; for rows alone in their group and stratum it came from the variation between strata.",
    ("welch1947", "pashley2021"),
)
WALD_TYPE = About(
    "The differences were weighted by the inverse of their covariance, and referred to Hotelling's "
    "law on estimated degrees of freedom.",
    ("krishnamoorthy2004",),
)
ANOVA_TYPE = About(
    "The rows being few for the number of differences, the groups' sum of squares was divided by "
    "its estimated mean under the null, on Box's degrees of freedom. Several responses were first "
    "whitened by their total covariance.",
    ("brunner1997",),
)

# In units of the data's range: it keeps a constant group's weight finite.
LEAST_VARIANCE = 1e-24
# Added to V, in units of the total variance, so that cells without spread leave it invertible.
RIDGE = 1e-13
# Two or three degrees of freedom show a covariance's shape badly, and err towards a round one just
# when the test would reject. So many more in the divisor lean the estimate towards rank 1. Tuned on
# groups of 3 to 6 rows with one noisy response among 2 to 10, which rejected up to 12% without it;
# the panel classical-unequal checks it.
SHAPE_CAUTION = 4
# Among k groups, one is tiny if it has fewer degrees of freedom than this times √k. Set by
# judgement, and checked by the panel classical-unequal.
TINY_DF = 2.5
# Set by judgement: a tiny group does that harm among more groups than this, or beside one that is
# so many times its size.
FEW_GROUPS, UNBALANCED = 4, 3

# For each order: F, and its two degrees of freedom.
FStatistics = tuple[Floats, Floats, Floats]


class Welch:
    """Welch's (1947) t and (1951) F, for one response without strata."""

    def __init__(self, y: Floats, labels: Integers, mass: Mass) -> None:
        self.y, self.labels, self.sizes = y, labels, np.bincount(labels, mass)

    def moments(self, orders: Orders) -> tuple[Floats, Floats]:
        """The groups' means, and the squares of their standard errors."""
        y, labels, sizes = self.y[orders.left], self.labels[orders.right], self.sizes
        means = orders.sums(labels, len(sizes), y) / sizes
        residuals = y - means.take(group_cells(labels, len(sizes)))
        squares = orders.sums(labels, len(sizes), np.square(residuals, out=residuals))
        return means, np.maximum(squares / (sizes - 1), LEAST_VARIANCE) / sizes

    def t(self, orders: Orders) -> tuple[Floats, Floats]:
        """t for the first group less the second, and its degrees of freedom."""
        return welch_t(*self.moments(orders), self.sizes)

    def f(self, orders: Orders) -> FStatistics:
        return welch_f(*self.moments(orders), self.sizes)


# In these four the last axis runs over the groups, and the others over orders or over columns.
# ``errors`` are the squares of the means' standard errors.


def welch_t(means: Floats, errors: Floats, sizes: Floats | Integers) -> tuple[Floats, Floats]:
    """t for the first group less the second, and its degrees of freedom."""
    return (means[..., 0] - means[..., 1]) / np.sqrt(errors.sum(axis=-1)), welch_df(errors, sizes)


def welch_f(means: Floats, errors: Floats, sizes: Floats | Integers) -> FStatistics:
    """F, and its two degrees of freedom."""
    k, df = means.shape[-1], welch_df(errors, sizes)
    middle = np.average(means, axis=-1, weights=1 / errors, keepdims=True)
    between = ((means - middle) ** 2 / errors).sum(axis=-1) / (k - 1)
    return between / (1 + 2 * (k - 2) / (3 * df)), np.full(df.shape, k - 1.0), df


def welch_df(errors: Floats, sizes: Floats | Integers) -> Floats:
    """The error degrees of freedom; for two groups they are Satterthwaite's."""
    shares = 1 / errors / (1 / errors).sum(axis=-1, keepdims=True)
    uncertainty = ((1 - shares) ** 2 / (sizes - 1)).sum(axis=-1)
    return np.asarray((errors.shape[-1] ** 2 - 1) / (3 * uncertainty))


def has_rough_df(sizes: Floats | Integers) -> Booleans:
    """Whether a group is tiny among large or many ones, for which Welch's df are too many."""
    k, least = sizes.shape[-1], sizes.min(axis=-1)
    is_tiny = least < 1 + TINY_DF * k**0.5
    return np.asarray(is_tiny & ((k > FEW_GROUPS) | (sizes.max(axis=-1) >= UNBALANCED * least)))


@dataclass(frozen=True, eq=False)
class SandwichPieces:
    """For a batch of orders: U, V, the larger cells' covariances, and the lone rows' scores."""

    score: Floats
    covariance: Floats
    cells: Floats
    lone: Floats


class Sandwich:
    """``scores`` are orthonormal responses, centred within strata."""

    def __init__(self, scores: Floats, labels: Integers, strata: Integers, mass: Mass) -> None:
        self.scores, table = scores, cross_table(strata, labels, mass)
        shares = table / table.sum(axis=1, keepdims=True)
        self.root = root = group_whitening(table, np.ones(len(table)))
        self.width = root.shape[1] * scores.shape[1]
        self.is_stratified = len(table) > 1
        self.is_informative = shares.max(axis=1) < 1

        # The smallest cells come first.
        self.cells = cells = dense_codes(table[strata, labels], strata, labels)
        self.sizes = np.bincount(cells, mass)
        self.groups, self.strata = owners(cells, labels), owners(cells, strata)
        self.n_lone = n_lone = int((self.sizes == 1).sum())
        self.contrasts = root[self.groups] - (shares @ root)[self.strata]
        self.df = self.sizes[n_lone:] - 1.0

        # The larger cells are compared among themselves; the lone rows' pieces hold all the rest.
        filled = table * (table > 1)
        middles = filled / np.maximum(filled.sum(axis=1, keepdims=True), 1) @ root
        self.inner = root[self.groups[n_lone:]] - middles[self.strata[n_lone:]]
        lone_strata, self.starts = np.unique(self.strata[:n_lone], return_index=True)
        self.outer = root[self.groups[:n_lone]] - middles[self.strata[:n_lone]]
        self.leverages = np.zeros(len(lone_strata))
        ends = np.append(self.starts, n_lone)
        for count in np.unique(np.diff(ends)):
            which = np.flatnonzero(np.diff(ends) == count)
            rows = self.starts[which, None] + np.arange(count)
            hat = self.contrasts[rows] @ self.outer[rows].mT
            squares, traces = _traces(hat)
            self.leverages[which] = squares / np.maximum(traces, RIDGE)
        self.factors = np.maximum(1 - self.leverages, RIDGE) ** -0.5

    @property
    def group_df(self) -> float:
        """The least degrees of freedom for a group's variance, of the groups that are compared."""
        each = np.bincount(
            self.groups, np.maximum(self.sizes - 1, 1) * self.is_informative[self.strata]
        )
        return float(each[each > 0].min())

    @property
    def total_df(self) -> float:
        """Those of all the pieces that add to V."""
        is_compared = np.abs(self.inner).max(axis=1, initial=0) > RIDGE
        return float(self.df[is_compared].sum() + np.count_nonzero(self.leverages > RIDGE))

    @property
    def seconds(self) -> float:
        """A guess at the time for one order."""
        (n, columns), cells = self.scores.shape, len(self.df)
        products = (cells + len(self.factors)) * self.width**2 + n * columns**2
        values = 2 * n * columns + self.n_lone * self.width + 2 * self.width**2
        values += cells * (columns**2 + self.width)
        return cost.seconds(multiply_adds=3 * products, values=10 * values)

    def pieces(self, orders: Orders) -> SandwichPieces:
        count, columns, n_lone = len(orders), self.scores.shape[1], self.n_lone
        right, left, mass = orders.along(self.cells)
        y, slots = self.scores[left], np.bincount(self.cells[right])
        starts = slots.cumsum() - slots
        sums = np.add.reduceat(y if mass is None else y * mass[:, :, None], starts, axis=1)
        score = self.contrasts.T @ sums

        cells = np.empty((count, len(self.df), columns, columns))
        for length in np.unique(slots[n_lone:]):
            which = n_lone + np.flatnonzero(slots[n_lone:] == length)
            at, size = starts[which, None] + np.arange(length), self.sizes[which, None, None]
            block = np.take(y, at, axis=1) - sums[:, which, None] / size
            heavy = block if mass is None else block * mass[:, at, None]
            cells[:, which - n_lone] = heavy.mT @ block * (size / (size - 1))
        weighted = self.inner.T * cells.transpose(0, 2, 3, 1)[:, :, :, None, :]
        covariance = (weighted @ self.inner).transpose(0, 3, 1, 4, 2)
        covariance = covariance.reshape(count, self.width, self.width)

        residuals = sums[:, :n_lone] - self.contrasts[:n_lone] @ score
        lone = (self.outer[:, :, None] * residuals[:, :, None]).reshape(count, n_lone, self.width)
        if n_lone:
            lone = np.add.reduceat(lone, self.starts, axis=1) * self.factors[:, None]
        covariance = covariance + lone.mT @ lone + RIDGE / self.sizes.sum() * np.eye(self.width)
        return SandwichPieces(score.reshape(count, -1), covariance, cells, lone)

    def t(self, orders: Orders) -> tuple[Floats, Floats]:
        """For two groups and one response: t for the first less the second, and its df."""
        found = self.pieces(orders)
        sign = np.sign(self.root[0, 0] - self.root[1, 0])
        t = sign * found.score[:, 0] / np.sqrt(found.covariance[:, 0, 0])
        return t, self._wishart_df(found, 1 / found.covariance)

    def wald(self, orders: Orders) -> FStatistics:
        """U'V⁻¹U, as Hotelling's T² on the degrees of freedom of a Wishart matrix like V."""
        found, q = self.pieces(orders), self.width
        inverse = np.linalg.inv(found.covariance)
        df = np.maximum(self._wishart_df(found, inverse), q)
        square = np.einsum("bi,bij,bj->b", found.score, inverse, found.score)
        error = df - q + 1
        return square * error / (df * q), np.full(len(orders), float(q)), error

    def _wishart_df(self, found: SandwichPieces, inverse: Floats) -> Floats:
        """q(q + 1)/Σ (tr B² + tr² B)/ν, over the pieces B of V⁻¹V (Krishnamoorthy and Yu 2004).

        For q = 1 it is Satterthwaite's. Squares of many small pieces are too large on average, so
        within strata ν + 1 stands for ν, and 1 comes off the result (Welch 1947 has 2 for q = 1).
        """
        q, columns, bias = self.width, self.scores.shape[1], float(self.is_stratified)
        blocks = inverse.reshape(len(inverse), -1, columns, q // columns, columns)
        seen = ((self.inner @ blocks.transpose(0, 2, 4, 1, 3)) * self.inner).sum(axis=4)
        squares, traces = _traces(seen.transpose(0, 3, 1, 2) @ found.cells)
        uncertainty = (squares + traces**2) @ (1 / (self.df + bias))
        uncertainty += (((found.lone @ inverse) * found.lone).sum(axis=2) ** 2).sum(axis=1)
        df = q * (q + 1) / np.maximum(uncertainty, RIDGE) - bias
        return np.asarray(np.clip(df, 1, self.total_df))

    def anova_type(self, orders: Orders) -> FStatistics:
        """U'U/tr V, on Box's degrees of freedom (Brunner, Dette and Munk 1997). V may be singular.

        They are tr² V/tr V² and tr² V/Σ (tr B²/ν), with each piece's tr² B and tr B² estimated
        as for a Wishart matrix: without bias, but for SHAPE_CAUTION.
        """
        found = self.pieces(orders)
        squares, traces = _traces(found.cells * (self.inner**2).sum(axis=1)[:, None, None])
        lengths = (found.lone**2).sum(axis=2)
        squares, traces = np.hstack([squares, lengths**2]), np.hstack([traces, lengths]) ** 2
        nu = np.append(self.df, np.ones(len(self.factors)))
        unlike = (traces - squares) / (nu - 1 + SHAPE_CAUTION)
        fair_traces = nu / (nu + 2) * (traces + 2 * unlike)
        fair_squares = np.maximum(nu / (nu + 2) * (squares - unlike), fair_traces / self.width)
        all_squares, trace = _traces(found.covariance)
        top = trace**2 + (fair_traces - traces).sum(axis=1)
        first = top / (all_squares + (fair_squares - squares).sum(axis=1))
        second = top / np.maximum(fair_squares @ (1 / nu), RIDGE * top)
        return (found.score**2).sum(axis=1) / trace, np.clip(first, 1, self.width), second


def _traces(matrices: Floats) -> tuple[Floats, Floats]:
    """tr B² and tr B."""
    return np.einsum("...ij,...ji->...", matrices, matrices), np.einsum("...ii->...", matrices)


def prepivoted_f(f: Floats, df: Floats, df_error: Floats, law: FisherF) -> Floats:
    """For each F, on its own degrees of freedom, the value that has the same p-value under ``law``.

    Permuting these permutes the p-value itself (Beran's 1988 prepivoting). A tiny group's t has
    heavier tails the noisier the group is, and its degrees of freedom allow for that.
    """
    tails = np.maximum(special.fdtrc(df, df_error, f), 1e-100)
    rest = special.betaincinv(law.df_error / 2, law.df / 2, tails)
    is_own = np.isclose(df, law.df, rtol=1e-9) & np.isclose(df_error, law.df_error, rtol=1e-9)
    return np.where(is_own, f, law.df_error / law.df * (1 - rest) / rest)


def prepivoted_t(statistic: Callable[[Orders], tuple[Floats, Floats]], df: float) -> Permuted:
    """A statistic that gives t and its own degrees of freedom, put on the scale of ``df``."""

    def permuted(orders: Orders) -> Floats:
        t, own = statistic(orders)
        return np.copysign(np.sqrt(prepivoted_f(t**2, np.ones(1), own, FisherF(1, df))), t)

    return permuted
