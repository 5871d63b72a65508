"""The test of one term: its sum of squares, over an estimate of that sum's mean under the null.

For the term's hat matrix H, the whole model's residual projection M and the response's Gram matrix
G, the statistic is tr(HG)/tr(DMGM). D weighs each row's squared residual, or each cluster's squared
score, so that unequal spreads leave the ratio near 1. In a balanced design D is constant and the
ratio is F. This is the ANOVA-type statistic of Brunner, Dette and Munk (1997).

Both sums are linear in G. What is resampled is the response less the rest of the model, whose Gram
matrix is R: permuted (Freedman and Lane 1983), or given random signs (Wu 1986). A draw takes
time n·d through d features, or n² through the matrices, and the cheaper route is taken.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import ClassVar

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.codes import indicators, summing_matrix
from kstat.errors import KstatError
from kstat.grams.dense import dense_seconds, permuted_products
from kstat.inference.options import RESAMPLES, Options
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import QUICK, Draws, Statistic, against_law
from kstat.nulls.bootstrap import Multipliers, bundled, quadratic_forms
from kstat.nulls.permutations import Permutations, grid_of, shuffles
from kstat.nulls.resampled import SINGLE
from kstat.nulls.spectral import Eigenvalues
from kstat.nulls.tables import MOST_CELLS, CrossProducts, table_seconds
from kstat.results import About, Details, NullDistribution
from kstat.results.null import NullKind
from kstat.runtime import cost, parallel_map, seeded_map, spans
from kstat.variance.design import Design
from kstat.variance.response import Response

# The limit law is trusted once so many rows or clusters carry the statistic. Set by judgement: a
# ratio with 200 degrees of freedom, taken for a chi-square, rejects 5.1% at 5%.
LEAST_UNITS = 200
# More units' scores than this are added at random, to find the shape of the limit law.
SKETCH_ROWS = 2048
MOST_DENSE_ROWS = 4000
BATCH_VALUES = 2**16
# A table's draws are made for about so many terms and nulls, which share the time that is quick.
TERMS_AND_NULLS = 8
TINY = 1e-300

LIMIT_LAW = About(
    "The p-value is from the statistic's limit law, a weighted sum of chi-square variables."
)


@dataclass(frozen=True, eq=False)
class TermStatistic(Statistic):
    """The term with this ``basis``. If it ``is_pooled``, the statistic is F itself.

    ``cells`` are equal for rows that the model cannot tell apart. Unless it ``keeps_draws``, a
    quicker route may tell only which of them reach the statistic.
    """

    nulls: ClassVar[tuple[str, ...]] = ("auto", "permutation", "bootstrap", "spectral")
    has_stratified_limit: ClassVar[bool] = True

    response: Response
    design: Design
    basis: Floats
    cells: Integers
    is_pooled: bool = False
    keeps_draws: bool = False

    @cached_property
    def weights(self) -> Floats:
        """D: a weight for each row, or for each cluster."""
        design = self.design
        if design.clusters is not None:
            return design.cluster_weights(self.basis, design.clusters)
        if self.is_pooled:
            return np.full(len(self.basis), self.basis.shape[1] / design.residual_df)
        return design.unbiased_weights(self.basis)

    @cached_property
    def reduced(self) -> Response:
        """The response less the rest of the model."""
        return self.response.mapped(partial(self.design.residuals, kept=self.basis))

    @cached_property
    def features(self) -> tuple[Floats, Floats]:
        """The `reduced` response's features, and their signs."""
        return self.reduced.factored()

    @cached_property
    def observed(self) -> tuple[float, float]:
        """tr(HG) and tr(DMGM)."""
        if self.response.signs is None:
            gram, (hat, weighing) = self.reduced.values, self._matrices
            return float(np.vdot(hat, gram)), float(np.vdot(weighing, gram))
        explained, expected = self._sums(self.features[0][:, None])
        return float(explained[0]), float(expected[0])

    @property
    def ratio(self) -> float:
        """The statistic."""
        return float(self._ratios([np.array(self.observed)[:, None]]).values[0])

    def _sums(self, means: Floats, within: Floats | None = None) -> Floats:
        """The two sums for responses that come as rows by draws by features.

        Where a row stands for several cases, these are their ``means``, and ``within`` is their
        sum of squares about those.
        """
        design, signs, flat = self.design, self.features[1], means.reshape(len(means), -1)
        explained = np.square(design.along(self.basis, flat)).sum(axis=0)
        residuals = design.residuals(flat)
        if design.clusters is None:
            expected = (self.weights * design.counts) @ np.square(residuals, out=residuals)
        else:
            expected = np.sum([np.square(s @ residuals).sum(axis=0) for s in self.scoring], axis=0)
        sums = np.reshape([explained, expected], (2, -1, len(signs))) @ signs
        sums[1] += 0 if within is None else self.weights @ within
        return np.asarray(sums)

    @cached_property
    def scoring(self) -> list[sparse.csr_array]:
        """For each column of the term, what turns residuals into the units' weighted scores."""
        design, rows = self.design, np.arange(len(self.basis))
        if design.clusters is None:
            leverages = np.vecdot(self.basis, self.basis)
            units: Integers = rows
            factors = np.sqrt(design.counts * self.weights / (leverages + TINY))
        else:
            units, factors = design.clusters, design.counts * np.sqrt(self.weights)[design.clusters]
        return [summing_matrix(units, factors * column) for column in self.basis.T]

    def _batches(self, count: int) -> list[slice]:
        return spans(count, max(1, BATCH_VALUES // self.features[0].size))

    def _ratios(self, batches: Iterable[Floats]) -> Draws:
        explained, expected = np.maximum(np.hstack(list(batches)), 0)
        # The share keeps the ratio's order, and stays finite where a draw fits exactly.
        shares = explained / (explained + expected + TINY)
        return Draws(explained / (expected + 1e-15 * explained + TINY), (shares,))

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        """H and MDM."""
        design, hat = self.design, self.basis @ self.basis.T
        if (clusters := design.clusters) is None:
            weighing = np.diag(self.weights)
        else:
            weighing = hat * (clusters[:, None] == clusters) * self.weights[clusters]
        return hat, Response(weighing).mapped(design.residuals).values

    @cached_property
    def _contrast(self) -> tuple[Floats, Floats]:
        """R, and the A for which a draw R* reaches the statistic just when ⟨A, R*⟩ ≥ 0."""
        (explained, expected), (hat, weighing) = self.observed, self._matrices
        total = abs(explained) + abs(expected) + TINY
        contrast = expected / total * hat - explained / total * weighing
        return np.ascontiguousarray(self.reduced.matrix() / total), contrast

    def _costs(self, count: int) -> tuple[float, float]:
        """The time of so many draws through features, and through matrices."""
        (n, width), design = self.response.values.shape, self.design
        by_features = cost.seconds(
            shuffled_rows=count * n * (3 if design.is_counted else 0.5),
            values=6 * count * n * width,
            multiply_adds=6 * count * n * width * design.basis.shape[1],
        )
        by_features += table_seconds(min(n**2, MOST_CELLS), count) * design.is_counted
        if self.response.signs is not None and (
            self.keeps_draws or design.is_counted or n > MOST_DENSE_ROWS
        ):
            return by_features, np.inf
        gathered = 0 if design.clusters is None else count * n**2 / 2
        by_matrices = dense_seconds(n**2 / 2, count) + cost.seconds(values=gathered + 40 * n**2)
        return np.inf if self.response.signs is None else by_features, by_matrices

    def _is_dense(self, count: int) -> bool:
        return bool(np.argmin(self._costs(count)))

    def seconds(self, count: int) -> float:
        return min(self._costs(count))

    def permutes_quickly(self, options: Options) -> bool:
        return self.seconds(min(options.n_resamples, RESAMPLES)) <= QUICK / TERMS_AND_NULLS

    def pairings(
        self, scheme: ResamplingScheme, count: int, rng: np.random.Generator
    ) -> Permutations:
        if (clusters := self.design.clusters) is None:
            return scheme.permutations(count, rng, (self.cells, None))
        return grid_of(partial(_exchanged_clusters, clusters), scheme.n, count, rng, np.inf)

    def permuted(self, pairings: Permutations) -> Draws:
        if self._is_dense(len(pairings) - 1):
            gram, contrast = self._contrast
            return Draws(permuted_products(contrast, gram, pairings))
        features = self.features[0]

        def sums(batch: slice) -> Floats:
            return self._sums(features[pairings.orders(batch).T])

        return self._ratios(parallel_map(sums, self._batches(len(pairings)), "Permutations"))

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        """Both sums follow from the products of the residuals with U, DU and D, for a basis U."""
        design, (features, signs) = self.design, self.features
        counts, squares = design.counts, self.reduced.squares
        whole = np.hstack([design.basis, indicators(design.strata) / np.sqrt(design.sizes)])
        weighted, width = self.weights[:, None] * whole, whole.shape[1]
        # The units give all columns a like size, for the pooling of near rows.
        top, reach, far = self.weights.max(), np.abs(whole).max(), np.abs(features).max()
        products = CrossProducts.of(
            np.column_stack([whole / reach, weighted / (top * reach), self.weights / top]),
            np.column_stack([features, squares / far]),
            counts.astype(np.int64),
        )
        inside, overlap = design.along(self.basis, whole), design.along(whole, weighted)
        mean = (counts @ self.weights) * (counts @ squares) / counts.sum()

        def sums(cross: Floats) -> Floats:
            fit, tilted = reach * cross[:, :width, :-1], reach * top * cross[:, width:-1, :-1]
            lost = (fit * (2 * tilted - overlap @ fit)).sum(axis=1) @ signs
            explained = np.square(inside @ fit).sum(axis=1) @ signs
            return np.array([explained, mean + top * far * cross[:, -1, -1] - lost])

        def draw(batch: slice, stream: np.random.Generator) -> Floats:
            return sums(products.draw(batch.stop - batch.start, stream))

        batches = spans(count, max(16, 8 * BATCH_VALUES // (products.observed.size + MOST_CELLS)))
        return self._ratios(
            [sums(products.observed[None]), *seeded_map(draw, batches, rng, "Tables")]
        )

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        design, signs, units = self.design, multipliers.signs, multipliers.units
        if self._is_dense(len(signs) - 1):
            summed = Response(np.multiply(*self._contrast)).mapped(summing_matrix(units).__matmul__)
            forms = quadratic_forms(signs, summed.values.astype(np.float32))
            return Draws(forms.astype(float), precision=SINGLE)
        features, squares, counts = self.features[0], self.reduced.squares, design.counts[:, None]

        def sums(batch: slice, stream: np.random.Generator) -> Floats:
            means, within = signs[batch].T[units], None
            if design.is_counted and design.clusters is None:
                # Each of a row's cases has a sign of its own.
                means = 2 * stream.binomial(counts.astype(np.int64), 0.5, means.shape) / counts - 1
                means[:, : int(batch.start == 0)] = 1
                within = counts * squares[:, None] * (1 - means**2)
            return self._sums(means[:, :, None] * features[:, None], within)

        return self._ratios(seeded_map(sums, self._batches(len(signs)), rng, "Bootstrap"))

    def is_limit_safe(self) -> bool:
        """Whether many units carry the statistic: as the rows are, and however they are paired."""
        design, squares = self.design, self.reduced.squares
        counts, leverages = design.counts, np.vecdot(self.basis, self.basis)
        if design.clusters is not None:
            summing = summing_matrix(design.clusters)
            squares, leverages = summing @ (counts * squares), summing @ (counts * leverages)
            squares, counts = squares / (summing @ counts), np.ones(len(squares))

        def carriers(values: Floats) -> float:
            return float((counts @ values) ** 2 / (counts @ values**2 + TINY))

        paired = carriers(leverages) * carriers(squares) / counts.sum()
        enough = min(carriers(leverages * squares), paired) >= LEAST_UNITS
        return enough and self.response.is_positive

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        """Σ λ_k Z_k², where the λ are the shares of the axes of the units' scores."""
        if not self.response.is_positive:
            raise KstatError(
                'distances that are not Euclidean have no limit law; leave null="auto"'
            )
        units, rng = self.scoring[0].shape[0], np.random.default_rng(0)
        residuals = self.reduced.mapped(self.design.residuals)
        bundles = bundled(np.arange(units), rng, SKETCH_ROWS)
        sketch = summing_matrix(bundles) * rng.choice([-1.0, 1.0], units)
        parts = (residuals.mapped((sketch @ score).__matmul__).values for score in self.scoring)
        if residuals.signs is None:
            inner = reduce(np.add, parts)
        else:
            scores = np.hstack(list(parts))
            inner = scores.T @ scores if scores.shape[1] < len(scores) else scores @ scores.T
        spectrum = Eigenvalues.of(inner / inner.trace() if inner.any() else np.ones((1, 1)))
        null = against_law(kind, self.ratio, spectrum.law(1.0, 2 * spectrum.square))
        return replace(null, details=Details(about=LIMIT_LAW))


def _exchanged_clusters(clusters: Integers, count: int, rng: np.random.Generator) -> Integers:
    """Orders that give each cluster the shuffled rows of another, repeated or cut to its size."""
    rows, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    starts, places = np.cumsum(sizes) - sizes, np.empty_like(rows)
    places[rows] = np.arange(len(rows)) - np.repeat(starts, sizes)
    donors = shuffles(len(sizes), None, count, rng)[:, clusters]
    shuffled = shuffles(len(rows), clusters, count, rng)
    return np.take_along_axis(shuffled, rows[starts[donors] + places % sizes[donors]], axis=1)
