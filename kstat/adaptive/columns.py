"""A block's columns on the common scales from which kernels and scanned functions are built."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from kstat.adaptive.features import ReferenceSample
from kstat.arrays import Floats, Integers
from kstat.codes import centred
from kstat.formula import Block
from kstat.inference.encode import block_points
from kstat.kernels.points import Points, Rows
from kstat.kernels.scaling import NARROW_GAP, normal_scores, soft_winsorised, standardised
from kstat.masses import Masses, weighed
from kstat.runtime import parallel_map, spans

# Derived: two unequal levels are as far apart, in the square, as two standardised numbers are on
# average.
MISMATCH = 2.0
BATCH_VALUES = 2**17
# More columns than this count as unrelated. Set by judgement, for time.
MOST_CORRELATED = 256


@dataclass(frozen=True, eq=False)
class Columns:
    """Numeric columns and then nominal ones, with their ``names``.

    Without ``scale`` the numeric ones keep their relative lengths.
    """

    points: Points
    names: Sequence[str]
    scale: bool = True

    @classmethod
    def of(cls, block: Block, scale: bool = True, masses: Masses | None = None) -> "Columns":
        """The columns of a block that `has_columns`."""
        numeric = [v for v in block.variables if v.kind != "nominal"]
        names = [name for v in numeric for name in v.column_names]
        names += [v.name for v in block.variables if v.kind == "nominal"]
        return cls(block_points(block, masses), names, scale)

    @property
    def mass(self) -> Floats | None:
        """Each row's mass, under ``weights`` or ``counts``."""
        return self.points.mass

    @cached_property
    def scaled(self) -> Points:
        """The points standardised, with far values drawn in."""
        return self.points.standardised(gap=NARROW_GAP)

    @cached_property
    def tamed(self) -> Floats:
        """The numeric columns, softly winsorised."""
        return _by_column(soft_winsorised, self.scaled)

    @cached_property
    def scores(self) -> Floats:
        """The normal scores, with signs that follow from the values, for columns to be summed."""
        scores = _by_column(normal_scores, self.points)
        scores *= np.where(
            weighed(np.einsum("ij,ij->i", scores, scores), self.mass) @ scores < 0, -1, 1
        )
        return scores

    @cached_property
    def lengths(self) -> Floats:
        """The numeric columns' lengths, which are equal unless their own units are to count."""
        if self.scale or self.scaled.spread is None:
            return np.ones(self.points.width)
        spreads = self.scaled.spread / self.scaled.spread.max()
        return np.asarray(spreads / np.sqrt(np.mean(spreads**2)))

    @cached_property
    def sample(self) -> ReferenceSample:
        """The tamed points, and the rows on which kernels are fitted to them."""
        numeric = (np.ascontiguousarray(self.tamed),) if self.points.numeric else ()
        # Rows are sampled by their distance from a centre, so the columns' order plays no part.
        centre = np.zeros(self.points.width)
        points = replace(self.points, numeric=numeric, centre=centre, spread=1 / self.lengths)
        return ReferenceSample(points)

    @cached_property
    def dimension(self) -> float:
        """The number of columns, less what they repeat: (Σ√λ)²/Σλ of the numbers' correlations."""
        width, count = self.points.width, len(self.names)
        if not 1 < width <= min(self.points.cases / 4, MOST_CORRELATED):
            return count
        spectrum = np.linalg.svdvals(self.tamed[self.sample.rows])
        return count - width + float(spectrum.sum() ** 2 / max(spectrum @ spectrum, 1e-9))

    def waves(self, half_periods: range, some: Rows = slice(None)) -> Iterator[Floats]:
        """cos(kπu) for each k, with u the ranks of some numeric columns, from 0 to 1."""
        angles = self._angles[:, some]
        return (np.cos(count * angles) for count in half_periods)

    @cached_property
    def _angles(self) -> Floats:
        return np.asarray(np.pi * ndtr(self.scores.astype(np.float32)))


def spread_of(scores: Floats, mass: Floats | None = None) -> Floats:
    """The standardised distance of standardised values from 0, rounded off near it."""
    return standardised(np.sqrt(np.square(scores) + 0.25), flat=1e-4, mass=mass)


def standard_functions(
    make: Callable[[slice], Iterable[Floats]],
    shape: tuple[int, int, int],
    mass: Floats | None,
    strata: Integers | None = None,
    breadth: int = 1,
) -> Floats:
    """Functions of columns, standardised within any strata, in single precision.

    The ``shape`` counts the functions, the columns and the rows. ``make`` yields each function of
    a few columns, which are then still in the cache; it reads ``breadth`` values for each. In the
    result all columns of the first function come first.
    """
    out = np.empty(shape, np.float32)

    def fill(some: slice) -> None:
        for place, values in zip(out, make(some), strict=True):
            values = values.astype(np.float32, order="F", copy=False)
            values = values if strata is None else centred(values, strata, mass)
            place[some] = standardised(values.T, flat=1e-4, axis=1, mass=mass)

    _by_batch(fill, shape[1], shape[2] * breadth)
    return out.reshape(-1, shape[2]).T


def _by_column(transform: Callable[[Floats, Floats | None], Floats], points: Points) -> Floats:
    out = points.take(slice(None)).coordinates

    def fill(some: slice) -> None:
        out[some] = transform(out[some], points.mass)

    _by_batch(fill, points.width, points.n)
    return out.T


def _by_batch(work: Callable[[slice], None], width: int, n: int) -> None:
    list(parallel_map(work, spans(width, max(1, BATCH_VALUES // n)), "Columns"))
