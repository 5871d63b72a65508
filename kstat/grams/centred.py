"""Two centred kernels on the same rows: the questions that every route answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import commonest, runs
from kstat.grams.sums import GramSums
from kstat.nulls.permutations import BATCH_VALUES, Permutations
from kstat.nulls.resampled import DOUBLE
from kstat.nulls.spectral import Eigenvalues
from kstat.runtime import spans

# Each stratum in the separate sum costs up to half a millisecond. Set by judgement: beyond
# it the statistic changes, as the smaller strata are only pooled, but permutations stay exact.
MOST_SEPARATE = 10_000
SAMPLE_ROWS = 1000
# The limit law is trusted while the rows that carry the statistic are 1/this or more. Set by
# judgement, and checked by the panels fixed-5000 and unsafe-5000.
MOST_CONCENTRATED = 0.02


@dataclass(frozen=True, eq=False)
class Strata:
    """Rows are centred, and permuted, within their stratum. ``codes`` numbers them from 0.

    The stratified statistic is a weighted mean of two sums. The pooled one, ‖Σ_s C_s‖², sees an
    effect that the strata share, and is all that pairs can show. The separate one, Σ_s ‖C_s‖², sees
    effects that differ in sign. Their weights give them about the same spread under the null.
    """

    codes: Integers
    counts: Integers | None = None

    @cached_property
    def sizes(self) -> Integers:
        """The number of cases in each stratum."""
        return np.bincount(self.codes, self.counts).astype(np.intp, copy=False)

    @cached_property
    def separate(self) -> Booleans:
        """The strata in the separate sum: the largest, of which equal ones stay or go together.

        Pairs stay out, as a pair's term is the same in either order.
        """
        return commonest(self.sizes, MOST_SEPARATE, above=2)

    @cached_property
    def separate_share(self) -> float:
        """The weight of the separate sum; the pooled one has the rest."""
        degrees = self.sizes - 1.0
        if not self.separate.any():
            return 0.0
        return float(degrees.sum() / (degrees.sum() + np.linalg.norm(degrees[self.separate])))

    def pair_weights(self) -> Floats:
        """The n by n weights that turn ⟨A, B⟩ into the stratified statistic."""
        same = (self.codes[:, None] == self.codes) & self.separate[self.codes]
        return np.where(same, 1.0, 1 - self.separate_share)

    def segments(self) -> tuple[list[Integers], Integers]:
        """The rows of each stratum in the separate sum, and all other rows."""
        counted = self.separate[self.codes]
        rows = np.flatnonzero(counted)
        rows = rows[np.argsort(self.codes[rows], kind="stable")]
        return runs(rows, self.codes[rows]), np.flatnonzero(~counted)

    def null_mean(self, d: Floats, e: Floats) -> float:
        """The statistic's mean over the permutations, from the two centred diagonals."""
        counts = 1 if self.counts is None else self.counts
        traces = np.bincount(self.codes, d * counts) * np.bincount(self.codes, e * counts)
        weights = np.where(self.separate, 1.0, 1 - self.separate_share)
        return float(weights @ (traces / np.maximum(self.sizes - 1, 1)))


class CentredGrams(ABC):
    """A = HKH and B = HLH, held in whichever way suits their size.

    With a ``mass``, H removes the weighted mean, and a row counts that many times in every sum.
    """

    precision: ClassVar[float] = DOUBLE

    n: int
    strata: Strata | None = None
    mass: Floats | None = None

    @property
    @abstractmethod
    def route(self) -> str:
        """How the statistic is computed, in words."""

    @property
    def approximation(self) -> tuple[int, float] | None:
        """The rank and the share of the trace kept, on the coarser side; None if exact."""
        return None

    @cached_property
    def sums(self) -> GramSums:
        """The sums behind the statistic and its permutation moments."""
        return self._sums()

    @property
    def excess(self) -> float:
        """⟨A, B⟩ rid of its bias: U-centred, or with strata less its permutation mean."""
        if self.strata is None:
            return self.sums.u_cross
        return self.sums.cross - self.strata.null_mean(*self.diagonals())

    @abstractmethod
    def _sums(self) -> GramSums: ...

    @abstractmethod
    def diagonals(self) -> tuple[Floats, Floats]:
        """The diagonals of A and B."""

    @abstractmethod
    def permuted(self, permutations: Permutations) -> Floats:
        """⟨A, B⟩, weighted by the strata if there are any, under each pairing."""

    @abstractmethod
    def seconds(self, count: int) -> float:
        """A fixed guess at the time that ``count`` permutations take on two cores."""

    @property
    def balance(self) -> float:
        """The cost of shuffling A over that of shuffling B."""
        return 1.0

    @abstractmethod
    def spectra(self) -> tuple[Eigenvalues, Eigenvalues]:
        """The eigenvalues of A and of B."""

    @abstractmethod
    def samples(self) -> tuple[Floats, Floats]:
        """A and B, each on at most ``SAMPLE_ROWS`` representative rows."""

    def permuted_u_centred(self, permutations: Permutations) -> Floats:
        """⟨Ã, B̃⟩ under each pairing."""
        d, e = self.diagonals()
        left, right = permutations.left, permutations.right
        chunks = spans(self.n, max(1, BATCH_VALUES // (len(left) + len(right))))
        grid = np.asarray(sum(d[left[:, rows]] @ e[right[:, rows]].T for rows in chunks))
        return self.sums.u_centred(self.permuted(permutations), permutations.select(grid))

    def is_limit_safe(self) -> bool:
        """Whether many rows, and many pairs of rows, share in the statistic.

        A tiny group, a rare level or a few dominant outliers fail the first condition, and a kernel
        so narrow that few rows are neighbours fails the second.
        """
        sums, most = self.sums, MOST_CONCENTRATED * self.sums.n
        if not sums.u_variance or sums.carriers < 1 / MOST_CONCENTRATED:
            return False
        a, b = map(entry_kurtosis, self.samples())
        return bool(np.sqrt(a * b) <= most)


def entry_kurtosis(matrix: Floats) -> float:
    """The kurtosis of the entries off the diagonal: about 1 over the share that matter."""
    entries = matrix[np.tri(len(matrix), k=-1, dtype=bool)]
    entries -= entries.mean()
    largest = np.abs(entries).max()
    if largest <= 1e-12 * matrix.diagonal().max():
        return np.inf
    squares = np.square(entries / largest)
    return float(len(squares) * (squares @ squares) / squares.sum() ** 2)
