"""The conditioning block z, prepared once for every regression on it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.inference.conditional import bases
from kstat.inference.conditional.bases import Basis
from kstat.inference.conditional.eigenfunctions import eigenfunctions
from kstat.inference.conditional.labels import Repeated, are_labels
from kstat.inference.conditional.projection import Projection, standardised
from kstat.inference.conditional.search import Candidate, Steps
from kstat.kernels.embedding import Embedding
from kstat.kernels.features import GOLDEN_RATIO
from kstat.kernels.points import Points, Rows, even_ranks
from kstat.kernels.radial import Gaussian

SAMPLE_ROWS, SAMPLE_GROWTH = 3000, 25
LEAST_SPARE_ROWS = 8
MOST_CROSSED_LEVELS = 32
MOST_INDICATORS, LABEL_VALUES = 2000, 10**7
MOST_PAIRED_COLUMNS = 16
MOST_BUMPS = 400
CHOSEN_FUNCTIONS = 64
MODULATORS = 10


class Given:
    """What the regressions on z share: its coordinates, their linear span and the bases to try.

    Bases are chosen on a sample and then fitted on all rows. What a sample of m rows overlooks
    shifts the test in proportion to √n/m, so the sample grows as √n. A ``chosen`` kernel on z
    adds its eigenfunctions to the bases. ``labels`` are the factors that numeric columns gave.
    """

    def __init__(
        self,
        points: Points,
        name: str = "z",
        chosen: Embedding | None = None,
        labels: tuple[Integers, ...] = (),
    ) -> None:
        self.n, self.name, self.labels = points.n, name, labels
        self._source, self._chosen = points, chosen
        self._twins: dict[int, Given | None] = {}
        factors = (*points.nominal, *labels)
        raw = varying_columns(points)
        warped = [bases.unskewed(line) for line in raw]
        self.lines = raw.copy()
        for line, better in zip(self.lines, warped, strict=True):
            if better is not None:
                line[:] = better
        self.points = Points(self.n, (self.lines.T,), factors)
        self.strata, self._factors = _absorbed(factors, self.n)
        self._unwarped = raw[[better is not None for better in warped]]
        levels = 1 if self.strata is None else int(self.strata.max()) + 1
        self._require_room(levels)
        wanted = max(SAMPLE_ROWS, SAMPLE_GROWTH * self.n**0.5, 6 * levels)
        self.m = self.n if 1.5 * wanted > self.n else int(wanted)
        self.sample: Rows = slice(None) if self.m == self.n else self.points.representatives(self.m)
        self.span = self._linear_span(slice(None))
        self.sample_span = self.span if self.m == self.n else self._linear_span(self.sample)
        self.candidates = [
            Candidate.of(basis, self.sample, self.sample_span)
            for basis in self._bases()
            if basis.limit >= basis.stride
        ]
        self.steps = [Steps.of(line, self.sample, self.sample_span) for line in self.lines]

    def suited_to(self, sides: Callable[[], list[Floats]], units: Integers | None) -> "Given":
        """This z, or a twin in which numbers are labels too, as the sides' outlines call for.

        ``units`` are the sets of rows that may depend on each other.
        """
        for at, column in enumerate(self._repeated):
            if are_labels(column, sides(), self.span, units):
                if at not in self._twins:
                    self._twins[at] = self._twin(column.codes)
                if twin := self._twins[at]:
                    return twin.suited_to(sides, units)
        return self

    @cached_property
    def _repeated(self) -> list[Repeated]:
        """The columns that might yet be labels, those with the most values first."""
        found = filter(None, map(Repeated.of, self.lines))
        unused = [c for c in found if not any(np.array_equal(c.codes, u) for u in self.labels)]
        return sorted(unused, key=lambda column: -column.codes.max())

    def _twin(self, codes: Integers) -> "Given | None":
        """None if there is no room for the labels, or their indicators would be too large."""
        left = _absorbed((*self.points.nominal, codes), self.n)[1]
        if (_indicator_count(left) - _indicator_count(self._factors)) * self.n <= LABEL_VALUES:
            with suppress(KstatError):
                return Given(self._source, self.name, self._chosen, (*self.labels, codes))
        return None

    def sample_for(self, points: Points) -> Rows:
        """Rows with the z of ``sample``, picked among ties by their values and not their places."""
        if self._ties is None:
            return self.sample
        order = self.points.order
        settled = np.lexsort((points.sort_key()[order], self._ties))
        return np.asarray(order[settled[even_ranks(self.n, self.m)]])

    @cached_property
    def _ties(self) -> Integers | None:
        """Codes that are equal for equal z, along its order; None if ties cannot matter."""
        if self.m == self.n:
            return None
        columns = (self.points.sort_key(), *self.points.nominal)
        differs = np.any([np.diff(column[self.points.order]) != 0 for column in columns], axis=0)
        return None if differs.all() else np.concatenate([[0], np.cumsum(differs)])

    @cached_property
    def modulators(self) -> Floats:
        """The leading eigenfunctions of a kernel on z, along which an effect may vary."""
        dimension = len(self.lines) + len(self.points.nominal)
        kernel = Gaussian(float(np.sqrt(dimension)), mismatch=4.0)
        count = max(MODULATORS, min(dimension, 2 * MODULATORS))
        return eigenfunctions(self._chosen or Embedding(kernel, self.points, self.name), count)

    def _require_room(self, levels: int) -> None:
        dummies = _indicator_count(self._factors)
        if dummies > MOST_INDICATORS:
            raise KstatError(
                f"beside its largest factor, {self.name} has {dummies:,} levels, and the limit is "
                f"{MOST_INDICATORS:,}; merge levels or leave a factor out"
            )
        slopes = len(self.lines) + dummies
        if self.n - levels < max(2 * slopes, slopes + LEAST_SPARE_ROWS):
            raise KstatError(
                f"{self.n:,} rows are too few to remove the effect of {self.name}, which takes "
                f"{levels + slopes:,} coefficients; give fewer variables or levels, or more rows"
            )

    def _linear_span(self, rows: Rows) -> Projection:
        """The terms that every regression keeps: levels, slopes and, given room, curvatures."""
        lines = self.lines[:, rows]
        terms = [lines, self._unwarped[:, rows]]
        terms += [bases.indicators(codes[rows], codes.max() + 1) for codes in self._factors]
        if 16 * len(lines) <= self.n:
            terms.append(lines**2)
        strata = None if self.strata is None else dense_codes(self.strata[rows])
        return Projection(lines.shape[1], strata).extended(np.concatenate(terms))

    def _bases(self) -> Iterator[Basis]:
        lines, width, room = self.lines, len(self.lines), self.m // 4
        for line in lines:
            yield Basis(partial(bases.along, line), min(24, self.m // 6), min(room, 160))
        if width > 1:
            limit = min(room, 48 * width, 600)
            yield Basis(partial(bases.additive, lines), 6 * width, limit, width)
        if width <= MOST_PAIRED_COLUMNS:
            size = 28 if width <= 3 else 10 if width <= 5 else 1
            for pair in combinations(lines, 2):
                yield Basis(partial(bases.crossed, *pair), size, min(room, 300), pair=pair)
        for codes in self.points.nominal:
            levels = int(codes.max()) + 1
            for line in lines[:MOST_PAIRED_COLUMNS]:
                size = levels * (4 if levels <= MOST_CROSSED_LEVELS else 1)
                first = partial(bases.by_level, line, codes, levels)
                yield Basis(first, size, min(room, 400), levels)
        if width + len(self.points.nominal) > 1:
            places = (0.5 + GOLDEN_RATIO * np.arange(MOST_BUMPS)) % 1 * self.n
            centres = self.points.take(self.points.order[places.astype(np.intp)])
            yield Basis(partial(bases.bumps, self.points, centres), 48, min(room, MOST_BUMPS))
        if self._chosen:
            functions = eigenfunctions(self._chosen, min(room, CHOSEN_FUNCTIONS))
            yield Basis(lambda k, rows: functions[:k, rows].copy(), len(functions), len(functions))


def varying_columns(points: Points) -> Floats:
    """The numeric columns that are not constant, standardised, one *row* each."""
    columns = points.coordinates
    ranges = np.ptp(columns, axis=1)
    # In units of the range, squares neither overflow nor vanish.
    columns = (columns - columns[:, :1])[ranges > 0] / ranges[ranges > 0, None]
    return standardised(columns)


def _indicator_count(factors: list[Integers]) -> int:
    return sum(int(codes.max()) for codes in factors)


def _absorbed(factors: tuple[Integers, ...], n: int) -> tuple[Integers | None, list[Integers]]:
    """Strata whose means are removed, and the factors that are left to indicators.

    Factors are crossed, the largest first, while their cells keep ten rows on average.
    """
    if not factors:
        return None, []
    strata, *others = sorted(factors, key=lambda codes: -codes.max())
    left = []
    for codes in others:
        cells = dense_codes(strata, codes)
        if cells.max() < max(n / 10, strata.max() + 1):
            strata = cells
        else:
            left.append(codes)
    return strata, left
