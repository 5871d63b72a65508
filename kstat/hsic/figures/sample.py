"""The rows and the kernel features on which a kernel test's figures are drawn."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import centred, dense_codes, rows_by_code
from kstat.formula import ModelFrame
from kstat.grams.centred import Strata
from kstat.grams.routes import BlockPair
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import FeatureMap, exact_features, nystrom
from kstat.kernels.pca import principal_axes, whitening
from kstat.masses import Masses, by_mass
from kstat.results.data_figures import sides
from kstat.results.plot_columns import Column, some_rows
from kstat.results.wording import noun

RANK = 48
_MOST_ROWS = 50_000
# Rows with masses are repeated until there are so many, which rounds their masses finely enough.
_REPEATED_ROWS = 10_000
_MOST_VALUES = 600_000
# Components below this share of the largest variance are rounding error.
_FLOOR = 1e-9
_SMALL_GROUP = 200
_SMALL_STRATUM = 10


def on_rows(pair: BlockPair, rows: Integers) -> BlockPair:
    """The same kernels on some of the rows, each of which then counts once."""
    strata = pair.strata
    strata = strata and Strata(dense_codes(strata.codes[rows]))
    y, x = (replace(side, points=side.points.sample(rows)) for side in (pair.y, pair.x))
    return replace(pair, y=y, x=x, strata=strata)


@dataclass(frozen=True, eq=False)
class SampledBlock:
    """One block on the sampled rows. ``features`` are centred, on their principal axes."""

    block: KernelBlock
    columns: list[Column]
    feature_map: FeatureMap
    features: Floats


@dataclass(frozen=True, eq=False)
class Subsample:
    """A test's blocks and kernels, on as many rows as a figure can use in a moment.

    Rows with counts or weights are repeated in proportion, so that every figure is weighted.
    """

    model: ModelFrame
    pair: BlockPair
    groups: bool
    scales: tuple[float, float] | None = None
    is_clear: bool = True  # Whether the test rejects. If not, no figure claims a finding.
    # Each side's variables, with the share lost on shuffling and its error; two figures need them.
    losses: dict[int, list[tuple[str, float, float]]] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # What was computed is far larger than the data, so it is not pickled.
        return Subsample, (self.model, self.pair, self.groups, self.scales, self.is_clear)

    @property
    def is_weighted(self) -> bool:
        """Whether the cases have unequal weights."""
        return self.pair.masses is not None and self.pair.masses.weights is not None

    @property
    def has_independent_rows(self) -> bool:
        """Whether the sampled rows are independent cases, as plain standard errors assume."""
        return self.model.has_independent_rows and not self.is_weighted

    @cached_property
    def _random_ranks(self) -> Integers:
        """Random ranks, shared within a cluster, a small stratum or a tenth of a series."""
        model, strata = self.model, self.pair.strata
        units: Integers = np.arange(model.n)
        if model.cluster is not None:
            units = model.cluster.values
        elif strata is not None and strata.sizes.mean() < _SMALL_STRATUM:
            units = strata.codes
        elif model.time is not None:
            units = np.argsort(np.argsort(model.time.values[:, 0])) * 10 // model.n
        return np.random.default_rng(0).permutation(int(units.max()) + 1)[units]

    def at_most(self, size: int) -> Integers:
        """About so many of the rows, with enough of every small group."""
        if self.pair.masses is not None:
            return self._repeated(self.pair.masses, size)
        n, ranks = self.model.n, self._random_ranks
        if n <= size:
            return np.arange(n)
        # A few large clusters are thinned instead of being dropped.
        rows = (
            np.flatnonzero(ranks <= size * ranks.max() / n)
            if ranks.max() > n / 20
            else some_rows(n, size)
        )
        if self.groups:
            codes = self.pair.x.points.nominal[0]
            sizes = np.bincount(codes)
            for code in np.flatnonzero(sizes * size < _SMALL_GROUP * n)[:12]:
                own = np.flatnonzero(codes == code)
                rows = np.union1d(rows, own[some_rows(len(own), _SMALL_GROUP)])
        return rows

    def _repeated(self, masses: Masses, size: int) -> Integers:
        n = self.model.n
        size = min(size, max(_REPEATED_ROWS, n) if self.is_weighted else masses.cases)
        if not self.groups:
            return by_mass(np.arange(n), masses, size)
        parts, groups = [], rows_by_code(self.pair.x.points.nominal[0])
        for own in groups:
            share = masses.values[own].sum() / masses.cases
            least = min(masses.take(own).cases, _SMALL_GROUP, size // len(groups) + 1)
            parts.append(by_mass(own, masses, max(round(share * size), least)))
        return np.sort(np.concatenate(parts))

    @cached_property
    def rows(self) -> Integers:
        width = self.pair.y.points.width + self.pair.x.points.width
        return self.at_most(min(_MOST_ROWS, max(_MOST_VALUES // max(width, 1), 2000)))

    @cached_property
    def half(self) -> Booleans:
        """Half the sampled rows, so that what is fitted on them can be judged on the others."""
        if self.pair.masses is not None and self.has_independent_rows:
            return np.random.default_rng(0).random(len(self.rows)) < 0.5
        return np.asarray(self._random_ranks[self.rows] % 2 == 0)

    @cached_property
    def strata(self) -> Integers:
        strata = on_rows(self.pair, self.rows).strata
        return np.zeros(len(self.rows), dtype=np.intp) if strata is None else strata.codes

    def centred(self, values: Floats) -> Floats:
        """Columns on the sampled rows, less their means within strata."""
        return centred(values, None if self.pair.strata is None else self.strata)

    @cached_property
    def sides(self) -> tuple[SampledBlock, SampledBlock]:
        """The left and the right side of the formula."""
        few = on_rows(self.pair, self.rows)
        y, x = sides(self.model, groups=self.groups)
        y_scale, x_scale = self.scales or (1, 1)
        return self._side(few.y.rescaled(y_scale), y), self._side(few.x.rescaled(x_scale), x)

    def _side(self, block: KernelBlock, columns: list[Column]) -> SampledBlock:
        columns = [replace(column.take(self.rows), mass=None) for column in columns]
        features = exact_features(block)
        if features is None or features.rank > RANK:
            features = nystrom(block, RANK, 1e-5)
        values = self.centred(features.dense(block.points))
        covariance, epsilon = values.T @ values / len(values), self.pair.epsilon
        if epsilon is None:
            axes = principal_axes(covariance, _FLOOR)[1]
        else:
            axes = whitening(covariance, epsilon, _FLOOR)
        return SampledBlock(block, columns, features.then(axes, np.zeros(len(axes))), values @ axes)

    def remark(self, rows: int | None = None) -> str:
        """What a caption must add if the figure is not of all the rows."""
        used, cases = rows or len(self.rows), self.model.cases
        if self.is_weighted:
            return " Rows count in proportion to their weights."
        return f" Drawn from {used:,} of the {cases:,} {noun(self.model)}s." if used < cases else ""
