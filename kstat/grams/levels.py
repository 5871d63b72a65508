"""Two factors of many levels, within strata or regularised, permuted in time n.

Their features would take n·L₁·L₂ steps a draw. But ⟨A, B⟩ is Σ w_a v_b N_ab², for the table N of
the two factors and the levels' weights w and v, plus terms that need one pass over the rows:

- Within strata N - E stands for N, where E is the sum of the strata's expected tables. No
  permutation changes E. Each stratum in the separate sum has the same terms of its own.
- With ε each kernel is r_a·δ + uu'/Σu, as `regularised` explains.
"""

from collections.abc import Callable

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, owners, summing_matrix
from kstat.grams.centred import Strata
from kstat.grams.low_rank import LowRankGrams, centred_diagonal
from kstat.grams.sorting import Levels
from kstat.grams.sums import GramSums, Sums
from kstat.nulls.permutations import Permutations
from kstat.runtime import cost, parallel_map, require_memory

# Gives ⟨A, B⟩ for each order of x's rows.
Scorer = Callable[[Integers], Floats]


class LevelGrams(LowRankGrams):
    """The exact features of two factors, with either strata or ε."""

    def _sums(self) -> GramSums:
        if self.strata is None:
            return super()._sums()
        (y, x), (d, e) = map(Levels.of, self.blocks), self.diagonals()
        yy, xx, yx = (
            _stratified(a, b, self.strata)(np.arange(self.n)[None]).item()
            for a, b in ((y, y), (x, x), (y, x))
        )
        return GramSums(Sums.of(yy, d), Sums.of(xx, e), yx, float(d @ e))

    def diagonals(self) -> tuple[Floats, Floats]:
        if self.strata is None:
            d, e = map(centred_diagonal, self.lean_features)
        else:
            d, e = (_diagonal(Levels.of(block), self.strata) for block in self.blocks)
        return d, e

    def permuted(self, permutations: Permutations) -> Floats:
        y, x = map(Levels.of, self.blocks)
        if self.strata is None:
            assert self.epsilon is not None
            score = _regularised(y, x, self.n * self.epsilon)
        else:
            score = _stratified(y, x, self.strata)
        batches = permutations.batches()
        parts = parallel_map(lambda at: score(permutations.orders(at)), batches, "Permutations")
        return np.concatenate(list(parts))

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
        return np.asarray(_squares(y, x, orders) + mixed + np.square(moved_v @ u) - 1)

    return score


def _shares(side: Levels, strata: Strata) -> tuple[Floats, Floats]:
    """For each row, its level's weight times its share of the stratum; and their mean there."""
    cells = dense_codes(strata.codes, side.codes)
    shares = side.margins.diagonal * np.bincount(cells)[cells] / strata.sizes[strata.codes]
    return shares, np.bincount(strata.codes, shares) / strata.sizes


def _diagonal(side: Levels, strata: Strata) -> Floats:
    shares, means = _shares(side, strata)
    return np.asarray(side.margins.diagonal - 2 * shares + means[strata.codes])


def _stratified(y: Levels, x: Levels, strata: Strata) -> Scorer:
    codes, share, sizes = strata.codes, strata.separate_share, strata.sizes * strata.separate
    require_memory(
        24.0 * len(y.weights) * len(x.weights),
        f"a table of {len(y.weights):,} by {len(x.weights):,} levels",
        "merge some levels",
    )
    rows = summing_matrix(y.codes, 1 / strata.sizes[codes]) @ summing_matrix(codes).T
    expected = (rows @ (summing_matrix(codes) @ summing_matrix(x.codes).T)).toarray()
    weighted = (y.weights[:, None] * expected * x.weights).ravel()
    (f, f_means), (g, g_means) = _shares(y, strata), _shares(x, strata)
    f *= sizes[codes]
    constant = (1 - share) * weighted @ expected.ravel() + share * sizes**2 @ (f_means * g_means)
    starts, cells = y.codes.astype(np.intp) * len(x.weights), dense_codes(codes, y.codes)
    own = Levels(cells, y.weights[owners(cells, y.codes)] * strata.separate[owners(cells, codes)])

    def score(orders: Integers) -> Floats:
        pooled = _squares(y, x, orders) - 2 * weighted.take(starts + x.codes.take(orders)).sum(1)
        separate = _squares(own, x, orders) - 2 * g.take(orders) @ f
        return np.asarray((1 - share) * pooled + share * separate + constant)

    return score
