"""The few sums over two centred Gram matrices from which every statistic and moment follows.

For centred A and B with diagonals d and e, and their U-centred forms Ã and B̃ (Székely and
Rizzo 2014),

    ⟨A, B⟩ = tr A·tr B/(n - 1) + n/(n - 2)·(d - d̄)'(e - ē) + ⟨Ã, B̃⟩.

Over the permutations the first term is constant; the other two are uncorrelated, with mean 0.

For many pairs at once the sums may be arrays, an entry a pair; only the cosines need floats.
"""

from dataclasses import dataclass
from typing import SupportsFloat, TypeVar

import numpy as np

from kstat.arrays import Floats
from kstat.masses import weighed

Value = TypeVar("Value", float, Floats)

# A U-centred square below this share of the plain one is rounding error.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Sums:
    """tr A, ‖A‖² and ‖diag A‖² of one centred Gram matrix."""

    n: int
    trace: float
    square: float
    diagonal_square: float

    @classmethod
    def of(cls, square: SupportsFloat, diagonal: Floats, mass: Floats | None = None) -> "Sums":
        """From ‖A‖² and the diagonal, in which a row counts ``mass`` times."""
        n, heavy = len(diagonal) if mass is None else round(mass.sum()), weighed(diagonal, mass)
        return cls(n, float(heavy.sum()), float(square), float(heavy @ diagonal))

    @property
    def u_square(self) -> float:
        """‖Ã‖²."""
        value = u_centred(self.n, self.square, self.diagonal_square, self.trace**2)
        return _or_zero(value, (self.n > 3) & (value > ROUNDING * self.square))

    @property
    def diagonal_spread(self) -> float:
        """‖d - d̄‖²."""
        value = self.diagonal_square - self.trace**2 / self.n
        return _or_zero(value, value > ROUNDING * self.diagonal_square)

    @property
    def concentration(self) -> float:
        """1 if all rows weigh the same, and n/m if m rows carry all the weight."""
        return self.n * self.diagonal_square / self.trace**2


@dataclass(frozen=True)
class GramSums:
    """The sums of two matrices, with ``cross`` = ⟨A, B⟩ and ``diagonal_cross`` = d'e."""

    y: Sums
    x: Sums
    cross: float
    diagonal_cross: float

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.y.n

    @property
    def carriers(self) -> float:
        """About how many rows carry the statistic under a random pairing."""
        if not self.y.trace * self.x.trace:
            return 0.0
        return self.n / (self.y.concentration * self.x.concentration)

    def u_centred(self, cross: Value, diagonal_cross: Value) -> Value:
        """⟨Ã, B̃⟩ for any pairing of the rows, from its ⟨A, B⟩ and d'e."""
        return u_centred(self.n, cross, diagonal_cross, self.y.trace * self.x.trace)

    @property
    def u_cross(self) -> float:
        """⟨Ã, B̃⟩."""
        return _or_zero(self.u_centred(self.cross, self.diagonal_cross), self.u_variance > 0)

    @property
    def mean(self) -> float:
        """The mean of ⟨A, B⟩ over the permutations."""
        return self.y.trace * self.x.trace / (self.n - 1)

    @property
    def u_variance(self) -> float:
        """The variance of ⟨Ã, B̃⟩ over the permutations."""
        pairs = self.n * (1 + _or_zero(self.n - 4, self.n > 4))
        return 2 * self.y.u_square * self.x.u_square / pairs

    @property
    def variance(self) -> float:
        """The variance of ⟨A, B⟩ over the permutations."""
        n, spreads = self.n, self.y.diagonal_spread * self.x.diagonal_spread
        return self.u_variance + (n / (n - 2)) ** 2 * spreads / (n - 1)

    @property
    def correlation(self) -> float:
        """The cosine between A and B."""
        return cosine(max(self.cross, 0.0), self.y.square, self.x.square)

    @property
    def u_correlation(self) -> float:
        """The cosine between Ã and B̃, which is 0 on average under the null."""
        return cosine(self.u_cross, self.y.u_square, self.x.u_square)


def _or_zero(value: float, is_kept: bool) -> float:
    if isinstance(is_kept, np.ndarray):
        return np.where(is_kept, value, 0.0)
    return value if is_kept else 0.0


def cosine(cross: float, y_square: float, x_square: float) -> float:
    """An inner product over the two norms, or 0 if either is 0."""
    if y_square <= 0 or x_square <= 0:
        return 0.0
    return float(np.clip(cross / np.sqrt(y_square) / np.sqrt(x_square), -1, 1))


def u_centred(n: int, cross: Value, diagonal_cross: Value, traces: float) -> Value:
    """⟨Ã, B̃⟩ from ⟨A, B⟩, d'e and tr A·tr B."""
    return cross - n / (n - 2) * diagonal_cross + traces / ((n - 1) * (n - 2))


@dataclass(frozen=True, eq=False)
class Margins:
    """What centring needs of an uncentred Gram matrix K: its row sums, diagonal and ‖K‖²."""

    row_sums: Floats
    diagonal: Floats
    square: float

    @property
    def offsets(self) -> Floats:
        """The m for which HKH = K - m1' - 1m'."""
        return np.asarray((self.row_sums - self.row_sums.mean() / 2) / len(self.row_sums))

    def centred_cross(self, other: "Margins", cross: float, row_cross: float) -> float:
        """⟨HKH, HLH⟩ from ⟨K, L⟩ and the inner product of the row sums."""
        means = self.row_sums.mean() * other.row_sums.mean()
        return float(cross - 2 * row_cross / len(self.row_sums) + means)

    def centred_diagonal(self) -> Floats:
        """The diagonal of HKH."""
        return self.diagonal - 2 * self.offsets

    def paired(self, other: "Margins", cross: float) -> GramSums:
        """The sums of the centred matrices, given ⟨K, L⟩."""

        def centred(a: Margins, b: Margins, raw: float) -> float:
            return a.centred_cross(b, raw, float((a.row_sums * b.row_sums).sum()))

        d, e = self.centred_diagonal(), other.centred_diagonal()
        y = Sums.of(centred(self, self, self.square), d)
        x = Sums.of(centred(other, other, other.square), e)
        return GramSums(y, x, centred(self, other, cross), float(d @ e))
