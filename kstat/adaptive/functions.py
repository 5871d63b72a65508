"""The functions of one block that the scan tries: of one column, of two, of three and of all.

Each kind is a method of `Repertoire`. Like the kernels, the functions follow from their own block
alone. Their prior weights and sizes are tuned on the panel `relations`; `fresh-relations` and
`fresh-faults` check them.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from kstat.adaptive.columns import MISMATCH, Columns, spread_of, standard_functions
from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import centred, commonest, dense_codes
from kstat.kernels.distances import separations
from kstat.kernels.pca import principal_axes
from kstat.kernels.points import Rows, even_ranks
from kstat.kernels.scaling import standardised
from kstat.masses import Masses, mass_of, weighed
from kstat.runtime import checkpoint, spans

# A level is scanned if it has so many rows, and is among a factor's commonest.
LEAST_LEVEL, MOST_LEVELS = 3, 24
# The half-periods of a column's cosines, and the normal scores beyond which its tails begin.
WAVES, TAILS = range(3, 13), (1.3, 2.0)
# A residual counts as large in several degrees, from the larger half down to so many rows. Each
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


@dataclass(frozen=True, eq=False)
class Functions:
    """The columns of ``left``, or with ``right`` the products ``left[:, i]·right[:, j]``.

    ``label`` says what they read, with a place for the columns' names. Row k of ``owners`` lists
    the columns that function k reads, and is empty if it reads all. If ``is_summed``, the evidence
    is the sum of the squared scores and not the largest.

    With ``correlations`` ρ the product is ab - ρ(a² + b²)/2, the efficient score for a change in a
    normal correlation. Its variance is (1 - ρ²)², where the plain product has 1 + ρ².

    ``sample`` lists rows that represent all, in an order that follows from their values.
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

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def cases(self) -> float:
        """The rows, or under counts and weights their effective number."""
        return len(self.left) if self.masses is None else self.masses.effective_size

    def values(self, which: slice) -> Floats:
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

    def left_out_fit(self, target: Floats) -> Floats:
        """Each row's products, weighted by their sums with the target over the other rows."""
        assert self.right is not None
        weights, kept = np.zeros((2, self.left.shape[1], self.right.shape[1]), np.float32)
        heavy = weighed(target[:, None], mass_of(self.masses)).astype(np.float32)
        weights[self.pairs], kept[self.pairs] = self.sums(slice(None), heavy)[0], 1
        own = np.vecdot(np.square(self.left) @ kept, np.square(self.right))
        return standardised((np.vecdot(self.left @ weights, self.right) - target * own)[:, None])

    @cached_property
    def moments(self) -> Floats:
        """Each function's standard deviation, skewness and excess kurtosis."""
        n, (i, j), rho = len(self.left), self.pairs, self.correlations
        mass = np.ones(n) if self.masses is None else self.masses.values
        shares = (mass / mass.sum()).astype(np.float32)

        def means(rows: slice) -> Floats:
            a = _powers(self.left[rows])
            if self.right is None:
                return np.array([shares[rows] @ power for power in a])
            b = a if self.right is self.left else _powers(self.right[rows])
            b = [power * shares[rows, None] for power in b]
            # The last is E a³b, for the variance of the efficient score.
            return np.array([u.T @ v for u, v in zip([*a, a[2]], [*b, b[0]], strict=True)])

        chunks = spans(n, max(1024, CHUNK_VALUES // 4 // self.left.shape[1]))
        total = reduce(operator.add, map(means, chunks))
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
    make: Callable[[], Functions]
    factors: int = 0
    is_essential: bool = False

    @property
    def is_product(self) -> bool:
        """Whether it holds only so many ``factors``, whose products the functions are."""
        return self.factors > 0


@dataclass(frozen=True, eq=False)
class Repertoire:
    """The functions of some columns, centred within the ``strata`` if there are any."""

    columns: Columns
    strata: Integers | None = None

    def kinds(self, may_sum: bool) -> list[Kind]:
        """Those that suit these columns, and for which there is room. The first is the `terms`."""
        points, terms = self.columns.points, len(self.terms)
        count, width, pairs = len(self.columns.names), points.width, terms * (terms - 1) // 2
        planes, is_local = width * (width - 1) // 2, width > 0 and 1 < count <= LOCAL_COLUMNS
        residuals = terms * (count > 1 and terms <= min(points.cases / 3, MOST_DECOMPOSED))
        has_axes = count > 2 and min(terms, points.n) <= MOST_DECOMPOSED
        heaps = sum(min(int(codes.max()), MOST_LEVELS) + 1 for codes in self._tied.values())
        kinds = [
            Kind(0.10, terms, lambda: self.terms, is_essential=True),
            Kind(0.08, width, lambda: self.spreads, is_essential=True),
            Kind(0.07, width * (len(WAVES) + 2 * len(TAILS)), self._shapes),
            Kind(0.06, heaps, self._heaps),
            Kind(0.04, residuals, lambda: self.residuals),
            Kind(0.15, residuals * len(self._large), self._misfits),
            Kind(0.05, (min(terms, LEADING_AXES) + 2) * has_axes, self._axes),
            Kind(0.40, CENTRES * len(self._reaches) * is_local, self._neighbourhoods),
            Kind(0.30, pairs * (count > 1), self._pairs, terms, is_essential=True),
            Kind(0.06, pairs * (count > 4 and may_sum), self._all_pairs, terms),
            Kind(0.04, planes, self._spread_pairs, width),
            Kind(0.05, width * (terms - 1), self._spread_by_term, terms),
            *(
                Kind(0.04, planes * len(g) ** 2, partial(self._grid, g), width * len(g))
                for g in GRIDS
            ),
            Kind(0.08, pairs * (terms - 2) // 3 * (count > 2), self._triples, pairs),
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
        parts = [self.columns.scores, *map(self._indicators, points.nominal)]
        sizes = [1] * points.width + [part.shape[1] for part in parts[1:]]
        owners = np.repeat(np.arange(len(sizes)), sizes)[:, None]
        return self._standard("{}", np.hstack(parts, dtype=np.float32), owners)

    @cached_property
    def spreads(self) -> Functions:
        """Each numeric column's distance from its middle, or from its stratum's."""
        values, owners = self.terms.left, self.terms.owners[: self.columns.points.width]
        return self._several("the spread of {}", lambda at: [spread_of(values[:, at])], 1, owners)

    def _shapes(self) -> Functions:
        """Each numeric column's cosines and tails."""

        def make(some: slice) -> Iterator[Floats]:
            yield from self.columns.waves(WAVES, some)
            scores = self.columns.scores[:, some]
            yield from ((sign * scores > edge).astype("f") for edge in TAILS for sign in (1, -1))

        count = len(WAVES) + 2 * len(TAILS)
        return self._several("the shape of {}", make, count, self.spreads.owners)

    @cached_property
    def _tied(self) -> dict[int, Integers]:
        """The codes of each numeric column in which values recur."""
        scores = self.columns.scores.T
        ordered = np.sort(scores, axis=1)
        has_ties = (ordered[:, LEAST_LEVEL - 1 :] == ordered[:, : 1 - LEAST_LEVEL]).any(axis=1)
        return {int(j): dense_codes(scores[j]) for j in np.flatnonzero(has_ties)}

    def _heaps(self) -> Functions:
        """How often a row's value recurs, and the commonest values, such as a default."""
        parts = [
            np.column_stack(
                [np.log(np.bincount(codes, self.columns.mass))[codes], self._indicators(codes)]
            )
            for codes in self._tied.values()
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
        precision = np.linalg.inv(self._covariance + LEAST_VARIANCE * np.eye(len(owners)))
        is_own = owners[:, None] == owners
        slopes = precision @ np.linalg.inv(precision * is_own)
        closest = owners[np.argmax(np.abs(slopes * self._covariance) - is_own * 1e9, axis=0)]
        left = (slopes.T.astype(np.float32) @ terms.T).T
        return self._standard("the relation between {}", left, np.column_stack([owners, closest]))

    def _misfits(self) -> Functions:
        """Whether each residual is large, as it is in a row whose value belongs to another."""
        residuals, large = self.residuals, self._large

        def make(some: slice) -> Iterator[Floats]:
            powers = np.square(np.square(residuals.left[:, some]))
            edges = np.sort(powers.T).T[-large] + LEAST_VARIANCE**2
            return (powers / (powers + edge) for edge in edges)

        return self._several(residuals.label, make, len(large), residuals.owners)

    @property
    def _large(self) -> Integers:
        """For each degree of size, the rows whose residuals reach it."""
        half = max(self.columns.points.n // 2, 1)
        steps = 1 + np.log(max(half / FEWEST_LARGE, 1)) / np.log(LARGE_STEP)
        count = max(min(steps, self._room / max(len(self.terms), 1)), 1)
        return np.geomspace(min(FEWEST_LARGE, half), half, int(count)).astype(np.intp)

    def _axes(self) -> Functions:
        """The spread along the leading principal axes, and two quadratic forms in all terms.

        These are Mahalanobis's distance, and the products weighted by the pooled correlations.
        """
        values, components = self._components
        squares = np.square(components)
        forms = squares @ np.column_stack([1 / (values + self._faint), values - 1])
        forms = np.column_stack([np.sqrt(squares[:, :LEADING_AXES] / values[:LEADING_AXES]), forms])
        return self._standard("the correlations of {}", forms, np.empty((forms.shape[1], 0), int))

    @property
    def _reaches(self) -> list[float]:
        return [share for share in REACHES if share * self.columns.points.cases >= LEAST_REACHED]

    def _neighbourhoods(self) -> Functions:
        """Round each of some rows, a Gaussian bump less one twice as wide with the same total."""
        sample = self.columns.sample
        centres = sample.points.take(sample.rows[even_ranks(len(sample.rows), CENTRES)])
        apart = separations(sample.points, centres, mismatch=MISMATCH).astype(np.float32)
        ordered, parts = np.sort(apart[sample.rows], axis=0), []
        for share in self._reaches:
            reach = ordered[int(share * len(ordered))] + LEAST_VARIANCE**2
            wide = np.exp(-np.minimum(apart / reach / 4, 10))
            bump = np.square(np.square(wide))
            parts.append(bump - wide * (bump.sum(axis=0) / wide.sum(axis=0)))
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
        (values, components), terms = self._components, self.terms
        lengths = len(components) * values * np.sqrt(np.maximum(values, self._faint))
        whitened = components / lengths @ (components.T @ terms.left)
        signs = whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-9)
        each = self._standard("", signs, terms.owners)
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
        waves = self._several("", make, len(half_periods), self.spreads.owners)
        return _products(waves, waves, np.less)

    def _triples(self) -> Functions:
        """The products of three terms, for a relation that no two columns show."""
        pairs = _products(self.terms, self.terms, np.less)
        held = self._standard("", pairs.values(slice(None)), pairs.owners)
        return _products(held, self.terms, np.less)

    @cached_property
    def _covariance(self) -> Floats:
        terms = self.terms.left.astype(float)
        return np.asarray(terms.T @ weighed(terms, self.columns.mass) / self.columns.points.cases)

    @cached_property
    def _components(self) -> tuple[Floats, Floats]:
        """The terms' principal components: their variances, and their values."""
        terms = self.terms.left
        if terms.shape[1] > len(terms):
            values, axes = principal_axes((terms @ terms.T).astype(float), 1e-5)
            return (values / len(terms)).astype(np.float32), (axes * values**0.5).astype(np.float32)
        values, axes = principal_axes(self._covariance, 1e-5)
        return values.astype(np.float32), terms @ axes.astype(np.float32)

    @property
    def _faint(self) -> float:
        """No axis is stretched as if fainter than this: Marchenko and Pastur's edge, less 1."""
        return float((1 + np.sqrt(len(self.terms) / self.columns.points.n)) ** 2 - 1)

    def _indicators(self, codes: Integers) -> Booleans:
        """Those of the common levels. Two need only one."""
        masses = self.columns.points.masses
        counts = np.bincount(codes, masses.counts if masses else None)
        levels = np.flatnonzero(commonest(counts, MOST_LEVELS, above=LEAST_LEVEL - 1))
        return np.asarray(codes[:, None] == (levels[:1] if len(counts) == 2 else levels))

    def _standard(self, label: str, values: Floats, owners: Integers) -> Functions:
        return self._several(label, lambda some: [values[:, some]], 1, owners)

    def _several(
        self, label: str, make: Callable[[slice], Iterable[Floats]], count: int, owners: Integers
    ) -> Functions:
        """So many functions of each of some columns, as `standard_functions` takes them."""
        points = self.columns.points
        values = standard_functions(make, (count, len(owners), points.n), points.mass, self.strata)
        owners = np.tile(owners, (count, 1))
        return Functions(label, values, owners, masses=points.masses, sample=self._sample)

    @cached_property
    def _sample(self) -> Integers:
        return self.columns.sample.points.representatives(TRACE_ROWS)


def _products(
    left: Functions, right: Functions, is_kept: Callable[[Integers, Integers], Booleans]
) -> Functions:
    """Those of two functions whose last columns stand in this relation."""
    i, j = np.nonzero(is_kept(left.owners[:, -1:], right.owners[:, -1]))
    owners = np.hstack([left.owners[i], right.owners[j]])
    return replace(
        left, label="the relation between {}", owners=owners, right=right.left, pairs=(i, j)
    )
