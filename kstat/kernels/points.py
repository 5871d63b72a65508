"""The rows of one block as a kernel reads them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels, dense_codes
from kstat.kernels.scaling import bend, far_bounds
from kstat.masses import Masses, holders, mass_of, mean, weighed
from kstat.runtime import parallel_map, spans

Rows = slice | Integers

CHUNK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Points:
    """Numeric and nominal columns. They are stacked and standardised only a chunk at a time.

    ``positions`` numbers the rows for kernels that look their values up in a table, and
    ``signature`` is then any number that identifies a row by its content. Values further than
    ``reach`` from the ``centre`` are drawn in, before the division by ``spread``. With
    ``masses``, all that is learnt from the points is weighted.
    """

    n: int
    numeric: tuple[Floats, ...] = ()
    nominal: tuple[Integers, ...] = ()
    positions: Integers | None = None
    signature: Floats | None = None
    centre: Floats | None = None
    spread: Floats | None = None
    reach: Floats | None = None
    masses: Masses | None = None

    @classmethod
    def of(cls, values: Floats, masses: Masses | None = None) -> "Points":
        """Points from a vector, or from a matrix with one row a point."""
        numeric = np.asarray(values, dtype=float).reshape(len(values), -1)
        return cls(len(values), (numeric,), masses=masses)

    @property
    def mass(self) -> Floats | None:
        """Each row's mass, or None if all have 1."""
        return mass_of(self.masses)

    @property
    def cases(self) -> int:
        """The sum of the counts, or else the number of rows."""
        return self.n if self.masses is None else self.masses.cases

    @property
    def width(self) -> int:
        """The number of numeric columns."""
        return sum(part.shape[1] for part in self.numeric)

    @cached_property
    def coordinates(self) -> Floats:
        """The numeric columns after centring and scaling: ``coordinates[k]`` is column k."""
        stacked = np.empty((self.width, self.n))
        if self.numeric:
            np.concatenate([part.T for part in self.numeric], out=stacked)
        if self.centre is not None:
            stacked -= self.centre[:, None]
        if self.reach is not None:
            bend(stacked, self.reach[:, None])
        if self.spread is not None:
            stacked /= self.spread[:, None]
        return stacked

    def take(self, rows: Rows) -> "Points":
        """Some of the points, with the same centre and spread."""
        return replace(
            self,
            n=len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows),
            numeric=tuple(part[rows] for part in self.numeric),
            nominal=tuple(codes[rows] for codes in self.nominal),
            positions=None if self.positions is None else self.positions[rows],
            signature=None if self.signature is None else self.signature[rows],
            masses=self.masses and self.masses.take(rows),
        )

    def sample(self, rows: Integers) -> "Points":
        """Rows that were chosen in proportion to their mass, and so count once each."""
        return replace(self.take(rows), masses=None)

    def compact(self) -> "Points":
        """The same points in one array, from which scattered rows are quick to take."""
        numeric = (np.ascontiguousarray(self.coordinates.T),) if self.numeric else ()
        return replace(self, numeric=numeric, centre=None, spread=None, reach=None)

    def in_units(self, like: "Points") -> Self:
        """The same points, centred, drawn in and scaled as others are."""
        return replace(self, centre=like.centre, spread=like.spread, reach=like.reach)

    def standardised(self, scale: bool = True, gap: float | None = None) -> "Points":
        """Centre each numeric column, and with ``scale`` divide it by its standard deviation.

        A column with values beyond such a ``gap`` is centred on its middle, and has them drawn in.
        """
        if not self.numeric:
            return self
        centre = np.concatenate([mean(part, self.mass) for part in self.numeric])
        middle, reach = self._far_bounds(gap) if gap else (centre, np.full(len(centre), np.inf))
        is_bent = np.isfinite(reach)
        centre = np.where(is_bent, middle, centre)
        centred = replace(self, centre=centre, spread=None, reach=reach if is_bent.any() else None)
        if not scale:
            return centred
        # Squares are taken in units of the range, so that they neither overflow nor vanish.
        unit = np.concatenate([np.ptp(part, axis=0) for part in self.numeric])
        unit = np.minimum(np.where(unit > 0, unit, 1), reach)
        ranged = replace(centred, spread=unit)
        powers = parallel_map(lambda rows: ranged.take(rows).powers(), self._chunks(), "Scaling")
        return ranged.restandardised(np.asarray(sum(powers)))

    def restandardised(self, powers: Floats) -> "Points":
        """With the centre and the spread, as far as there are any, of the rows behind `powers`.

        The spread is the standard deviation of the near values, so that far ones do not flatten
        them; but at least half that of all, so that far ones do not rule the other columns.
        """
        if self.centre is None:
            return self
        count, first, second = powers.swapaxes(0, 1)
        # A column with far values stays centred on its middle.
        shift = first[0] / count[0] * (1 if self.reach is None else np.isinf(self.reach))
        if self.spread is None:
            return replace(self, centre=self.centre + shift)
        # Under weights the near values can have a mass of 1 or less.
        degrees = np.maximum(count - 1, count / 2)
        whole, near = np.sqrt(np.maximum(second - first**2 / count, 0) / degrees)
        spread = self.spread * np.where(whole > 0, np.maximum(near, whole / 2), 1)
        return replace(self, centre=self.centre + self.spread * shift, spread=spread)

    def powers(self) -> Floats:
        """The sums of each coordinate's powers 0, 1 and 2: over all values, and over the near."""
        values, mass = self.coordinates, self.mass
        heavy = values if mass is None else values * mass
        total = np.full(self.width, self.n if mass is None else mass.sum())
        whole = np.stack([total, heavy.sum(1), np.vecdot(heavy, values)])
        if self.reach is None or self.spread is None:
            return np.stack([whole, whole])
        is_near = np.abs(values) <= (self.reach / self.spread)[:, None]
        near, total = heavy * is_near, is_near.sum(1) if mass is None else is_near @ mass
        return np.stack([whole, [total, near.sum(1), np.vecdot(near, values)]])

    def _far_bounds(self, gap: float) -> Floats:
        columns = [column for part in self.numeric for column in part.T]
        batches = spans(len(columns), max(1, CHUNK_VALUES // self.n))
        found = parallel_map(lambda at: far_bounds(np.array(columns[at]), gap), batches, "Scaling")
        return np.concatenate(list(found), axis=1)

    def farthest(self) -> float | None:
        """Of the values that are drawn in, the one furthest out for its column."""
        if self.reach is None or self.centre is None:
            return None
        ends = np.hstack([[part.min(axis=0), part.max(axis=0)] for part in self.numeric])
        return float(ends.flat[np.argmax(np.abs(ends - self.centre) / self.reach)])

    def sort_key(self) -> Floats:
        """A number that separates distinct rows: the one column, or the distance from the centre.

        The distance ignores the columns' signs and order, and puts all outliers at one end.
        """
        direction = 1 + np.sin(np.arange(self.width)) / 2

        def keys(rows: slice) -> Floats:
            values = self.take(rows).coordinates
            projection: Floats = (direction[:, None] * values).sum(axis=0)
            if self.width < 2 or self.centre is None:
                return projection
            return np.asarray(np.linalg.norm(values, axis=0) + 1e-7 * projection)

        parts = parallel_map(keys, self._chunks(), "Ordering")
        key = np.concatenate(list(parts))
        return key if self.signature is None else key + self.signature

    @cached_property
    def order(self) -> Integers:
        """An order of the rows that follows from their values, not their places or level names."""
        key = self.sort_key()
        order = np.argsort(key)
        if self.nominal:
            # Whole numbers add up to the same in any order.
            key = np.round(key / (np.abs(key).max() or 1) * 2**20)
        for codes in self.nominal:
            # A level is known by its count and, among equal counts, by its rows' mean key.
            counts, totals = (np.bincount(codes, v) for v in (self.mass, weighed(key, self.mass)))
            marks = counts + totals / np.where(counts > 0, counts, 1) / 2**22
            places = dense_codes(marks).astype(np.min_scalar_type(len(marks)))
            order = order[np.argsort(places[codes][order], kind="stable")]
        return order

    def at_ranks(self, ranks: Integers) -> Integers:
        """The rows that hold these places among the `cases`, in ``order``. Heavy rows repeat."""
        if self.mass is None:
            return self.order[ranks]
        return self.order[holders(self.mass[self.order], ranks, self.cases)]

    def representatives(self, size: int) -> Integers:
        """At most ``size`` rows, evenly spaced in ``order`` by their mass."""
        return self.at_ranks(even_ranks(self.cases, size))

    def classes(self, at_most: int) -> Integers | None:
        """Codes that are equal for identical rows, or None if more than ``at_most`` differ."""
        if self.positions is not None:
            return np.arange(self.n) if self.n <= at_most else None
        codes: Integers = np.zeros(self.n, dtype=np.intp)
        for column in chain(self.nominal, *(part.T for part in self.numeric)):
            if not are_levels(column, at_most):
                return None
            if (codes := dense_codes(codes, column)).max() >= at_most:
                return None
        return codes

    def _chunks(self) -> list[slice]:
        return spans(self.n, max(256, CHUNK_VALUES // max(self.width, 1)))


def even_ranks(n: int, size: int) -> Integers:
    """The middles of at most ``size`` equal parts of ``range(n)``."""
    size = min(n, size)
    # In two parts, since the product with a sum of counts could overflow.
    odd, (whole, rest) = 2 * np.arange(size) + 1, divmod(n, 2 * size or 1)
    return odd * whole + odd * rest // (2 * size)
