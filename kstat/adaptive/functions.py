"""The functions of one block that the scan tries: of one column, of two, of three and of all.

Each kind is a method of `Repertoire`. Like the kernels, the functions follow from their own block
alone. Their prior weights and sizes are tuned on the panel `relations`; `fresh-relations` and
`fresh-faults` check them.

All that a kind takes from the rows as a whole goes through `Repertoire._learn`, so that it gives
the same functions on further rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from kstat.adaptive.columns import MISMATCH, Columns, distance_of, standard_functions
from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import centred, commonest
from kstat.kernels.distances import separations
from kstat.kernels.pca import principal_axes
from kstat.kernels.points import Points, Rows, even_ranks
from kstat.kernels.scaling import standardised
from kstat.masses import Masses, mass_of, spelt_out, weighed
from kstat.runtime import checkpoint, spans

# A level is scanned if it has so many rows, and is among a factor's commonest.
LEAST_LEVEL, MOST_LEVELS = 3, 24
# The half-periods of a column's cosines, and the normal scores beyond which its tails begin.
WAVES, TAILS = range(3, 13), (1.3, 2.0)
# A residual counts as large in several degrees, from the larger half down to so many cases. Each
# has LARGE_STEP times the rows of the next, as far as there is room.
FEWEST_LARGE, LARGE_STEP = 16, 2.0
# For memory and time, set by judgement. A kind may hold so many values, or TERM_COPIES times the
# terms' up to MOST_VALUES; and a matrix that is inverted or decomposed may have so many rows.
HELD_VALUES, TERM_COPIES, MOST_VALUES, MOST_DECOMPOSED = 6e6, 3, 1e8, 800
# The half-periods of the cosines whose products are tried, in a coarse and in a fine grid.
GRIDS = (range(1, 4), range(2, 8))
# The shares of the rows that a neighbourhood holds; its fewest rows; the most centres and columns.
REACHES, LEAST_REACHED, CENTRES, LOCAL_COLUMNS = (0.2, 0.09, 0.04, 0.015), 12, 128, 6
LEADING_AXES = 8
# The most rows, and multiplications, from which the functions' correlations are judged. For time.
TRACE_ROWS, TRACE_WORK = 400, 1e9
# The variance below which a product of standardised columns is lost in single-precision rounding.
LEAST_VARIANCE = 1e-3
CHUNK_VALUES = 2**19

Learnt = TypeVar("Learnt")
Maker = Callable[["Repertoire"], "Functions"]
TERMS: Maker = attrgetter("terms")
SPREADS: Maker = attrgetter("spreads")


@dataclass(frozen=True, eq=False)
class Functions:
    """The columns of ``left``, or with ``right`` the products ``left[:, i]·right[:, j]``.

    ``label`` says what they read, with a place for the columns' names. Row k of ``owners`` lists
    the columns that function k reads, and is empty if it reads all. If ``is_summed``, the evidence
    is the sum of the squared scores and not the largest.

    With ``correlations`` ρ the product is ab - ρ(a² + b²)/2, the efficient score for a change in a
    normal correlation. Its variance is (1 - ρ²)², where the plain product has 1 + ρ².

    ``sample`` lists rows that represent all, in an order that follows from their values. ``make``
    gives these functions on further rows. If the rows are themselves a sample, ``whole`` may have
    the means of the `power_sums` and the `cases` of all.
    """

    label: str
    left: Floats
    owners: Integers
    right: Floats | None = None
    pairs: tuple[Integers, Integers] = (np.empty(0, np.intp),) * 2
    correlations: Floats | None = None
    is_summed: bool = False
    masses: Masses | None = None
    sample: Integers | None = None
    make: Maker | None = None
    whole: tuple[Floats, float] | None = None

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def cases(self) -> float:
        """The rows, or under counts and weights their effective number."""
        if self.whole is not None:
            return self.whole[1]
        return len(self.left) if self.masses is None else self.masses.effective_size

    def values(self, which: Rows) -> Floats:
        """Some of the functions, on all rows."""
        if self.right is None:
            return self.left[:, which]
        a, b = self.left[:, self.pairs[0][which]], self.right[:, self.pairs[1][which]]
        if self.correlations is None:
            return a * b
        return np.asarray(a * b - self.correlations[which] / 2 * (a * a + b * b))

    def sums(self, rows: Rows, targets: Floats) -> Floats:
        """Σ target·function over these rows: a row for each target, a column for each function."""
        left = _taken(self.left, rows)
        if self.right is None:
            return targets.T @ left
        right = left if self.right is self.left else _taken(self.right, rows)
        (i, j), width = self.pairs, left.shape[1]
        total = np.zeros((targets.shape[1] * right.shape[1], width), np.float32)
        for span in spans(len(left), max(256, CHUNK_VALUES // len(total))):
            checkpoint()
            weighted = np.multiply(targets[span].T.copy()[:, None], right[span].T, order="C")
            total += weighted.reshape(len(total), -1) @ left[span]
        flat = total.reshape(targets.shape[1], -1)
        sums = flat.take(j * width + i, axis=1)
        if self.correlations is not None:
            squares = np.ascontiguousarray(flat[:, :: width + 1])
            sums -= self.correlations / 2 * (squares.take(i, axis=1) + squares.take(j, axis=1))
        return np.asarray(sums)

    def combined(self, weights: Floats) -> Floats:
        """The sum of the functions with these weights."""
        used = np.flatnonzero(weights)
        parts = (used[some] for some in spans(len(used), max(16, CHUNK_VALUES // len(self.left))))
        return reduce(np.add, (self.values(some) @ weights[some] for some in parts))

    def left_out_fit(self, target: Floats) -> Floats:
        """Each row's products, weighted by their sums with the target over the other rows."""
        assert self.right is not None
        weights, kept = np.zeros((2, self.left.shape[1], self.right.shape[1]), np.float32)
        heavy = weighed(target[:, None], mass_of(self.masses)).astype(np.float32)
        weights[self.pairs], kept[self.pairs] = self.sums(slice(None), heavy)[0], 1
        own = np.vecdot(np.square(self.left) @ kept, np.square(self.right))
        return standardised((np.vecdot(self.left @ weights, self.right) - target * own)[:, None])

    def power_sums(self, mass: Floats) -> Floats:
        """The sums behind the `moments`, which add up over chunks of rows."""
        mass = mass.astype(np.float32)

        def sums(rows: slice) -> Floats:
            a = _powers(self.left[rows])
            if self.right is None:
                return np.array([mass[rows] @ power for power in a])
            b = a if self.right is self.left else _powers(self.right[rows])
            b = [power * mass[rows, None] for power in b]
            # The last is Σa³b, for the variance of the efficient score.
            return np.array([u.T @ v for u, v in zip([*a, a[2]], [*b, b[0]], strict=True)])

        chunks = spans(len(mass), max(1024, CHUNK_VALUES // 4 // self.left.shape[1]))
        return reduce(np.add, map(sums, chunks))

    @cached_property
    def moments(self) -> Floats:
        """Each function's standard deviation, skewness and excess kurtosis."""
        (i, j), rho = self.pairs, self.correlations
        mass = spelt_out(mass_of(self.masses), len(self.left))
        total = self.power_sums(mass / mass.sum()) if self.whole is None else self.whole[0]
        first, second, third, fourth = total if self.right is None else total[:4, i, j]
        variance = np.maximum(second - first**2, LEAST_VARIANCE)
        third, fourth = (
            third - first * (3 * second - 2 * first**2),
            fourth - first * (4 * third - first * (6 * second - 3 * first**2)),
        )
        shape = third / (variance * np.sqrt(variance)), fourth / variance**2 - 3
        if rho is not None:
            odd = total[4]
            own = odd.diagonal()[i] + odd.diagonal()[j]
            square = second - rho * (odd[i, j] + odd[j, i]) + rho**2 * (own + 2 * second) / 4
            variance = np.maximum(square, LEAST_VARIANCE)
        return np.array([np.sqrt(variance), *shape], dtype=np.float32)

    @cached_property
    def traces(self) -> Floats:
        """tr C, tr C² and tr C³ for the functions' correlation matrix C, from some of the rows.

        With K the inner products between distinct rows, they are the means of K_ij² and of
        K_ij·K_jk·K_ki.
        """
        count = len(self)
        if count == 1 or self.sample is None:
            return np.full(3, float(count))
        rows = self.sample[even_ranks(len(self.sample), int((TRACE_WORK / count) ** 0.5))]
        right = None if self.right is None else _taken(self.right, rows)
        few, r = replace(self, left=_taken(self.left, rows), right=right), len(rows)
        gram = np.zeros((r, r), np.float32)
        for some in spans(count, CHUNK_VALUES // r):
            values = centred(few.values(some)) / self.moments[0, some]
            gram += values @ values.T
        np.fill_diagonal(gram, 0)
        square = max(float(np.vdot(gram, gram)) / (r * (r - 1)), count)
        cube = float(np.vdot(gram @ gram, gram)) / (r * (r - 1) * (r - 2))
        return np.array([count, square, np.clip(cube, square**2 / count, square**1.5)])


def _taken(values: Floats, rows: Rows) -> Floats:
    """Some rows of values whose columns run along memory."""
    return values[rows] if isinstance(rows, slice) else values.T.take(rows, axis=1).T


def _powers(values: Floats) -> list[Floats]:
    squares = values * values
    return [values, squares, squares * values, squares * squares]


@dataclass(frozen=True)
class Kind:
    """About ``count`` functions with one ``prior`` weight, to be made only if there is room."""

    prior: float
    count: int
    make: Maker
    factors: int = 0
    is_essential: bool = False

    @property
    def is_product(self) -> bool:
        """Whether it holds only so many ``factors``, whose products the functions are."""
        return self.factors > 0


@dataclass(frozen=True, eq=False)
class Repertoire:
    """The functions of some columns, centred within the ``strata`` if there are any.

    With what another repertoire has ``learnt``, they are its functions on these rows.
    """

    columns: Columns
    strata: Integers | None = None
    learnt: dict[object, Any] = field(default_factory=dict)

    def made(self, kind: Kind) -> Functions:
        """The functions of a kind. No others are made from these, so weights may centre them."""
        found, masses = replace(kind.make(self), make=kind.make), self.columns.points.masses
        if self.strata is None or kind.is_product or masses is None or masses.weights is None:
            return found
        return replace(
            found, left=np.asfortranarray(centred(found.left, self.strata, masses.values))
        )

    def _learn(self, key: object, find: Callable[[], Learnt]) -> Learnt:
        if key not in self.learnt:
            self.learnt[key] = find()
        found: Learnt = self.learnt[key]
        return found

    def kinds(self, may_sum: bool) -> list[Kind]:
        """Those that suit these columns, and for which there is room. The first is the `terms`."""
        points, terms = self.columns.points, len(self.terms)
        count, width, pairs = len(self.columns.names), points.width, terms * (terms - 1) // 2
        planes, is_local = width * (width - 1) // 2, width > 0 and 1 < count <= LOCAL_COLUMNS
        residuals = terms * (count > 1 and terms <= min(points.cases / 3, MOST_DECOMPOSED))
        has_axes = count > 2 and min(terms, points.n) <= MOST_DECOMPOSED
        heaps = sum(min(len(values) - 1, MOST_LEVELS) + 1 for values, *_ in self._tied.values())
        own = Repertoire
        kinds = [
            Kind(0.10, terms, TERMS, is_essential=True),
            Kind(0.08, width, SPREADS, is_essential=True),
            Kind(0.07, width * (len(WAVES) + 2 * len(TAILS)), own._shapes),
            Kind(0.06, heaps, own._heaps),
            Kind(0.04, residuals, attrgetter("residuals")),
            Kind(0.15, residuals * len(self._large), own._misfits),
            Kind(0.05, (min(terms, LEADING_AXES) + 2) * has_axes, own._axes),
            Kind(0.40, CENTRES * len(self._reaches) * is_local, own._neighbourhoods),
            Kind(0.30, pairs * (count > 1), own._pairs, terms, is_essential=True),
            Kind(0.06, pairs * (count > 4 and may_sum), own._all_pairs, terms),
            Kind(0.04, planes, own._spread_pairs, width),
            Kind(0.05, width * (terms - 1), own._spread_by_term, terms),
            *(
                Kind(0.04, planes * len(g) ** 2, partial(own._grid, half_periods=g), width * len(g))
                for g in GRIDS
            ),
            Kind(0.08, pairs * (terms - 2) // 3 * (count > 2), own._triples, pairs),
        ]
        return [k for k in kinds if k.count and terms and (k.factors or k.count) <= self._room]

    @property
    def _room(self) -> float:
        """The most columns of values that a kind may hold."""
        n = self.columns.points.n
        return max(HELD_VALUES / n, min(TERM_COPIES * len(self.terms), MOST_VALUES / n))

    @cached_property
    def terms(self) -> Functions:
        """Each numeric column's normal scores, and each common level's indicator."""
        points = self.columns.points
        levels = self._learn("levels", lambda: [*map(self._common, points.nominal)])
        parts = [self.columns.scores, *map(np.equal.outer, points.nominal, levels)]
        sizes = [1] * points.width + [part.shape[1] for part in parts[1:]]
        owners = np.repeat(np.arange(len(sizes)), sizes)[:, None]
        return self._standard("{}", np.hstack(parts, dtype=np.float32), owners)

    @cached_property
    def spreads(self) -> Functions:
        """Each numeric column's distance from its middle, or from its stratum's."""
        values, owners = self.terms.left, self.terms.owners[: self.columns.points.width]
        return self._several("the spread of {}", lambda at: [distance_of(values[:, at])], 1, owners)

    def _shapes(self) -> Functions:
        """Each numeric column's cosines and tails."""

        def make(some: slice) -> Iterator[Floats]:
            yield from self.columns.waves(WAVES, some)
            scores = self.columns.scores[:, some]
            yield from ((sign * scores > edge).astype("f") for edge in TAILS for sign in (1, -1))

        count = len(WAVES) + 2 * len(TAILS)
        return self._several("the shape of {}", make, count, self.spreads.owners)

    @property
    def _tied(self) -> dict[int, tuple[Floats, Floats, Floats]]:
        """For each numeric column with ties: its scores, their log masses, and the common ones."""

        def heaps(column: Floats) -> tuple[Floats, Floats, Floats]:
            values, codes = np.unique(column, return_inverse=True)
            masses = np.bincount(codes, self.columns.mass)
            return values, np.log(masses), values[self._common(codes)]

        def find() -> dict[int, tuple[Floats, Floats, Floats]]:
            scores = self.columns.scores.T
            ordered = np.sort(scores, axis=1)
            has_ties = (ordered[:, LEAST_LEVEL - 1 :] == ordered[:, : 1 - LEAST_LEVEL]).any(axis=1)
            return {int(j): heaps(scores[j]) for j in np.flatnonzero(has_ties)}

        return self._learn("ties", find)

    def _heaps(self) -> Functions:
        """How often a row's value recurs, and the commonest values, such as a default."""
        scores = self.columns.scores.T
        parts = [
            np.column_stack([np.interp(scores[j], values, logs), np.equal.outer(scores[j], common)])
            for j, (values, logs, common) in self._tied.items()
        ]
        owners = np.repeat([*self._tied], [part.shape[1] for part in parts])[:, None]
        return self._standard("the repeated values of {}", np.hstack(parts), owners)

    @cached_property
    def residuals(self) -> Functions:
        """What least squares on the other columns leaves of each term; its owners add the closest.

        With Ω the inverse of the terms' covariance, the residuals of a column's terms Z_j are
        ZΩ_j(Ω_jj)⁻¹. The ridge lets a factor keep all its indicators.
        """
        terms, owners = self.terms.left, self.terms.owners[:, 0]

        def find() -> tuple[Floats, Integers]:
            precision = np.linalg.inv(self._covariance + LEAST_VARIANCE * np.eye(len(owners)))
            is_own = owners[:, None] == owners
            slopes = precision @ np.linalg.inv(precision * is_own)
            return slopes, owners[np.argmax(np.abs(slopes * self._covariance) - is_own * 1e9, 0)]

        slopes, closest = self._learn("slopes", find)
        left = (slopes.T.astype(np.float32) @ terms.T).T
        return self._standard("the relation between {}", left, np.column_stack([owners, closest]))

    def _misfits(self) -> Functions:
        """Whether each residual is large, as it is in a row whose value belongs to another."""
        residuals = self.residuals
        powers = np.square(np.square(residuals.left))
        edges = self._learn("edges", lambda: np.sort(powers.T).T[-self._large] + LEAST_VARIANCE**2)

        def make(some: slice) -> Iterator[Floats]:
            return (powers[:, some] / (powers[:, some] + edge) for edge in edges[:, some])

        return self._several(residuals.label, make, len(edges), residuals.owners, "misfits")

    @property
    def _large(self) -> Integers:
        """For each degree of size, the rows whose residuals reach it."""
        points = self.columns.points
        half, fewest = max(points.n // 2, 1), max(FEWEST_LARGE * points.n / points.cases, 2)
        steps = 1 + np.log(max(half / fewest, 1)) / np.log(LARGE_STEP)
        count = max(min(steps, self._room / max(len(self.terms), 1)), 1)
        return np.geomspace(min(fewest, half), half, int(count)).astype(np.intp)

    def _axes(self) -> Functions:
        """The spread along the leading principal axes, and two quadratic forms in all terms.

        These are Mahalanobis's distance, and the products weighted by the pooled correlations.
        """
        values, axes = self._principal
        squares = np.square(self.terms.left @ axes)
        forms = squares @ np.column_stack([1 / (values + self._faint), values - 1])
        forms = np.column_stack([np.sqrt(squares[:, :LEADING_AXES] / values[:LEADING_AXES]), forms])
        return self._standard("the correlations of {}", forms, np.empty((forms.shape[1], 0), int))

    @property
    def _reaches(self) -> list[float]:
        return [share for share in REACHES if share * self.columns.points.cases >= LEAST_REACHED]

    def _neighbourhoods(self) -> Functions:
        """Round each of some rows, a Gaussian bump less one twice as wide with the same total."""
        sample = self.columns.sample

        def some_rows() -> Points:
            return sample.points.take(sample.rows[even_ranks(len(sample.rows), CENTRES)])

        def reaches() -> Floats:
            places = [int(share * len(sample.rows)) for share in self._reaches]
            return np.asarray(np.sort(apart[sample.rows], axis=0)[places] + LEAST_VARIANCE**2)

        def contrast(at: int, reach: Floats) -> Floats:
            wide = np.exp(-np.minimum(apart / reach / 4, 10))
            bump = np.square(np.square(wide))
            ratio: Floats = self._learn(("bump", at), lambda: bump.sum(0) / wide.sum(0))
            return np.asarray(bump - wide * ratio)

        centres = self._learn("centres", some_rows)
        apart = separations(sample.points, centres, mismatch=MISMATCH).astype(np.float32)
        parts = [contrast(*each) for each in enumerate(self._learn("reaches", reaches))]
        values = np.hstack(parts)
        return self._standard("a small region of {}", values, np.empty((values.shape[1], 0), int))

    def _pairs(self) -> Functions:
        """The products of two terms, for a change in their correlation."""
        products = _products(self.terms, self.terms, np.less)
        return replace(products, correlations=self._covariance[products.pairs].astype(np.float32))

    def _all_pairs(self) -> Functions:
        """All those products together, for a small change in many correlations.

        The terms are whitened and each row is given length 1, so that no few scores or rows rule
        the sum of their squares.
        """
        (values, axes), terms = self._principal, self.terms
        whitened = terms.left @ axes / np.sqrt(np.maximum(values, self._faint)) @ axes.T
        signs = whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-9)
        each = self._standard("signs", signs, terms.owners)
        products = _products(each, each, np.less)
        label, owners = "the correlations of {}", products.owners[:, :0]
        return replace(products, label=label, owners=owners, is_summed=True)

    def _spread_pairs(self) -> Functions:
        """For two columns that are far out together, in either direction."""
        return _products(self.spreads, self.spreads, np.less)

    def _spread_by_term(self) -> Functions:
        """For a change in how one column curves, or fans out, along another."""
        return _products(self.spreads, self.terms, np.not_equal)

    def _grid(self, half_periods: range) -> Functions:
        """The products of two columns' cosines, for a change anywhere in their plane."""
        make = partial(self.columns.waves, half_periods)
        waves = self._several("", make, len(half_periods), self.spreads.owners, half_periods)
        return _products(waves, waves, np.less)

    def _triples(self) -> Functions:
        """The products of three terms, for a relation that no two columns show."""
        pairs = _products(self.terms, self.terms, np.less)
        held = self._standard("pairs", pairs.values(slice(None)), pairs.owners)
        return _products(held, self.terms, np.less)

    @property
    def _covariance(self) -> Floats:
        def find() -> Floats:
            terms, points = self.terms.left.astype(float), self.columns.points
            return np.asarray(terms.T @ weighed(terms, points.mass) / points.cases)

        return self._learn("covariance", find)

    @property
    def _principal(self) -> list[Floats]:
        """The terms' principal components: their variances, and their axes."""

        def find() -> tuple[Floats, Floats]:
            terms = self.terms.left
            if terms.shape[1] <= len(terms):
                return principal_axes(self._covariance, 1e-5)
            values, rows = principal_axes((terms @ terms.T).astype(float), 1e-5)
            return values / len(terms), terms.T @ (rows / values**0.5).astype(np.float32)

        return self._learn("axes", lambda: [each.astype(np.float32) for each in find()])

    @property
    def _faint(self) -> float:
        """No axis is stretched as if fainter than this: Marchenko and Pastur's edge, less 1."""
        ratio = self._learn("ratio", lambda: len(self.terms) / self.columns.points.n)
        return float((1 + np.sqrt(ratio)) ** 2 - 1)

    def _common(self, codes: Integers) -> Integers:
        """The levels that get an indicator. Two need only one."""
        masses = self.columns.points.masses
        counts = np.bincount(codes, masses.counts if masses else None)
        levels = np.flatnonzero(commonest(counts, MOST_LEVELS, above=LEAST_LEVEL - 1))
        return levels[:1] if len(counts) == 2 else levels

    def _standard(self, label: str, values: Floats, owners: Integers) -> Functions:
        return self._several(label, lambda some: [values[:, some]], 1, owners)

    def _several(
        self,
        label: str,
        make: Callable[[slice], Iterable[Floats]],
        count: int,
        owners: Integers,
        variant: object = None,
    ) -> Functions:
        """So many functions of each of some columns, as `standard_functions` takes them.

        The ``variant`` tells apart those that have one label.
        """
        points, key = self.columns.points, (label, variant)
        shape, units = (count, len(owners), points.n), self.learnt.get(key)
        values, self.learnt[key] = standard_functions(
            make,
            shape,
            points.mass,
            self.strata,
            units=units,
            counts=points.masses.counts if points.masses else None,
        )
        sample = self._learn("rows", lambda: self.columns.sample.points.representatives(TRACE_ROWS))
        owners = np.tile(owners, (count, 1))
        return Functions(label, values, owners, masses=points.masses, sample=sample)


def _products(
    left: Functions, right: Functions, is_kept: Callable[[Integers, Integers], Booleans]
) -> Functions:
    """Those of two functions whose last columns stand in this relation."""
    i, j = np.nonzero(is_kept(left.owners[:, -1:], right.owners[:, -1]))
    owners = np.hstack([left.owners[i], right.owners[j]])
    return replace(
        left, label="the relation between {}", owners=owners, right=right.left, pairs=(i, j)
    )
