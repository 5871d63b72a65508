"""Two factors of many levels, within strata or regularised, permuted in time n.

Their features would take n·L₁·L₂ steps a draw. But ⟨A, B⟩ is Σ w_a v_b N_ab², for the table N of
the two factors and the levels' weights w and v, plus terms that need one pass over the rows:

- Within strata N - E stands for N, where E is the sum of the strata's expected tables. No
  permutation changes E. Each stratum in the separate sum has the same terms of its own.
- By Woodbury's identity G(G + nεI)⁻¹ is the centred form of r_a·δ + uu'/Σu, where a level of n_a
  rows has r_a = w_a/(w_a n_a + nε), and its rows have u = 1 - r_a n_a.
"""

from collections.abc import Callable

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, owners, summing_matrix
from kstat.grams.centred import Strata
from kstat.grams.low_rank import LowRankGrams
from kstat.grams.sorting import Levels
from kstat.nulls.permutations import Permutations
from kstat.runtime import cost, parallel_map

# Gives ⟨A, B⟩, less a constant, for each order of x's rows.
Scorer = Callable[[Integers], Floats]


class LevelGrams(LowRankGrams):
    """The exact features of two factors, with either strata or ε."""

    def permuted(self, permutations: Permutations) -> Floats:
        y, x = (Levels.of(block) for block in self.blocks)
        if self.strata is None:
            assert self.epsilon is not None
            score = _regularised(y, x, self.n * self.epsilon)
        else:
            score = _stratified(y, x, self.strata)
        batches = permutations.batches()
        parts = parallel_map(lambda at: score(permutations.orders(at)), batches, "Permutations")
        values = np.concatenate(list(parts))
        return np.asarray(values - values[0] + self.sums.cross)

    def seconds(self, count: int) -> float:
        return count * cost.seconds(values=12 * self.n)


def _squares(y: Levels, x: Levels, orders: Integers) -> Floats:
    """Σ w_a v_b N_ab²."""
    return y.crosses(x, orders.take(y.order, axis=1))


def _regularised(y: Levels, x: Levels, ridge: float) -> Scorer:
    def parts(side: Levels) -> tuple[Levels, Floats]:
        rest = ridge / (side.margins.row_sums + ridge)
        weights = side.weights / (side.weights * np.bincount(side.codes) + ridge)
        return Levels(side.codes, weights), rest / np.sqrt(rest.sum())

    (y, u), (x, v) = parts(y), parts(x)
    by_y, by_x = summing_matrix(y.codes), summing_matrix(x.codes)

    def score(orders: Integers) -> Floats:
        moved_u, moved_v = np.empty(orders.shape), v.take(orders)
        np.put_along_axis(moved_u, orders, u, axis=1)
        mixed = y.weights @ np.square(by_y @ moved_v.T) + x.weights @ np.square(by_x @ moved_u.T)
        return np.asarray(_squares(y, x, orders) + mixed + np.square(moved_v @ u))

    return score


def _stratified(y: Levels, x: Levels, strata: Strata) -> Scorer:
    codes, share = strata.codes, strata.separate_share
    members, sizes = summing_matrix(codes), strata.sizes[codes]
    y_margins, x_margins = (
        members @ summing_matrix(side.codes, side.margins.diagonal).T for side in (y, x)
    )
    expected = (y_margins.T @ (x_margins / strata.sizes[:, None])).toarray().ravel()
    starts = y.codes.astype(np.intp) * len(x.weights)
    cells = dense_codes(codes, y.codes)
    own_y = Levels(cells, y.weights[owners(cells, y.codes)] * strata.separate[owners(cells, codes)])
    own_expected = own_y.margins.row_sums / sizes, x_margins[codes, x.codes]

    def score(orders: Integers) -> Floats:
        pooled = _squares(y, x, orders) - 2 * expected.take(starts + x.codes.take(orders)).sum(1)
        separate = _squares(own_y, x, orders) - 2 * own_expected[1].take(orders) @ own_expected[0]
        return np.asarray((1 - share) * pooled + share * separate)

    return score
