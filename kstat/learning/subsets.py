"""Scores of sets of variables, by HSIC or the conditional trace, and the greedy paths through them.

A set's kernel is Gaussian on the sum of its variables' squared distances, each scaled to a mean of
2. A path lists the variables from the most to the least telling.
"""

import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Literal

import numpy as np

from kstat.arrays import Floats
from kstat.grams.sums import Margins
from kstat.kernels.distances import separations
from kstat.kernels.pca import double_centre, ridge_residuals
from kstat.kernels.points import Points, Rows
from kstat.kernels.radial import Gaussian
from kstat.runtime import checkpoint, parallel_map, spans

Criterion = Literal["hsic", "trace"]

# Set by judgement; the benchmark `learning` checks the selections that they give. RIDGE is nε.
RIDGE = 1.0
# Above this many variables, a share of them is dropped at each step.
ONE_BY_ONE, DROPPED_SHARE = 12, 0.15
# Among so many, a set's kernel is nearly linear in each variable's distances, so that their scores
# hardly depend on one another, and half of the excess can go at once.
HALVED_ABOVE = 200
FORWARD_STEPS, PAIRED_VARIABLES = 20, 200
CHUNK_VALUES = 2**21


class Subsets:
    """Each variable's points, and the response's centred features, whose variances sum to 1."""

    def __init__(self, candidates: Sequence[Points], y: Floats, criterion: Criterion) -> None:
        self.candidates, self.y, self.criterion = candidates, y, criterion
        means = parallel_map(lambda p: separations(p, p, mismatch=1.0).mean(), candidates, "Scales")
        self._scales = [2 / float(mean) if mean else 0.0 for mean in means]

    def backward(self) -> list[int]:
        """Backward elimination: drop the variables without which the rest score best."""
        left, dropped = list(range(len(self.candidates))), []
        total = reduce(operator.iadd, map(self._distances, left))
        while len(left) > 1:
            scores = self._changed(total, left, -1, len(left) - 1)
            count = 1 if len(left) <= ONE_BY_ONE else int(np.ceil(DROPPED_SHARE * len(left)))
            count = max(count, (len(left) - HALVED_ABOVE) // 2)
            for at in [left[place] for place in np.argsort(-scores, kind="stable")[:count]]:
                total -= self._distances(at)
                left.remove(at)
                dropped.append(at)
        return left + dropped[::-1]

    def forward(self) -> list[int]:
        """Forward selection: add the better member of the best pair, then the rest by score."""
        left, chosen = list(range(len(self.candidates))), list[int]()
        total = np.zeros((len(self.y),) * 2)
        while len(left) > 1:
            scores = self._changed(total, left, 1, len(chosen) + 1)
            left = [left[place] for place in np.argsort(-scores, kind="stable")]
            if len(chosen) == FORWARD_STEPS:
                break
            best = left.pop(self._best_pair(total, len(chosen), left[:PAIRED_VARIABLES]))
            total += self._distances(best)
            chosen.append(best)
        return chosen + left

    def scores_along(self, path: list[int]) -> Floats:
        """The score of each variable together with those before it."""
        total, scores = np.zeros((len(self.y),) * 2), []
        for size, at in enumerate(path, 1):
            checkpoint()
            total += self._distances(at)
            scores.append(self._score(_gram(total.copy(), size)))
        return np.array(scores)

    def _distances(self, at: int, rows: Rows = slice(None)) -> Floats:
        """One variable's scaled squared distances, from these rows to all."""
        out = separations(self.candidates[at].take(rows), self.candidates[at], mismatch=1.0)
        out *= self._scales[at]
        return out

    def _changed(self, total: Floats, members: list[int], sign: int, size: int) -> Floats:
        """The score with each member added to the total, or taken from it."""

        def score(at: int) -> float:
            checkpoint()
            distances = self._distances(at)
            (np.add if sign > 0 else np.subtract)(total, distances, out=distances)
            return self._score(_gram(distances, size))

        # Rounding lets copies of a variable tie, so that the first is always preferred.
        return np.round(list(parallel_map(score, members, "Subsets")), 12)

    def _score(self, gram: Floats) -> float:
        """The bias-corrected kernel correlation, or 1 less the conditional trace."""
        if self.criterion == "trace":
            return 1 - float(np.vdot(self.y, self._residuals(gram))) / len(gram)
        target, margins = self._target
        return _margins(gram).paired(margins, float(np.vdot(gram, target))).u_correlation

    @cached_property
    def _target(self) -> tuple[Floats, Margins]:
        gram = self.y @ self.y.T
        return gram, _margins(gram)

    def _residuals(self, gram: Floats) -> Floats:
        """nε(G + nεI)⁻¹Y. It overwrites the Gram matrix."""
        return ridge_residuals(double_centre(gram), RIDGE / len(gram), "the predictors", of=self.y)

    def _best_pair(self, total: Floats, size: int, ranked: list[int]) -> int:
        """The place of the earlier member of the pair that has most HSIC with the residuals.

        The kernel is a product over variables, so one matrix product scores all pairs.
        """
        n = len(total)
        left = self._residuals(_gram(total.copy(), size)) if size else self.y
        target = left @ left.T
        np.fill_diagonal(target, 0)
        target -= target.sum() / (n * (n - 1))
        np.fill_diagonal(target, 0)
        target *= _gram(total.copy(), size + 2)

        def part(rows: slice) -> Floats:
            distances = np.array([self._distances(at, rows).ravel() for at in ranked])
            grams = _gram(distances.astype(np.float32), size + 2)
            return np.asarray((grams * target[rows].ravel().astype(np.float32)) @ grams.T, float)

        chunks = spans(n, max(CHUNK_VALUES // (n * len(ranked)), 16))
        pairs = np.asarray(sum(parallel_map(part, chunks, "Pairs")))
        pairs[np.tri(len(ranked), dtype=bool)] = -np.inf
        return int(pairs.max(axis=1).argmax())


def _gram(distances: Floats, size: int) -> Floats:
    """The kernel of a set of this size, with σ² = size/2. It overwrites the distances."""
    return Gaussian().profile(distances, 2 / size)


def _margins(gram: Floats) -> Margins:
    return Margins(gram.sum(axis=1), gram.diagonal().copy(), float(np.vdot(gram, gram)))
