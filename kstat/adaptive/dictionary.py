"""The kernel dictionary of each block: which kernels the adaptive test tries, and their weights.

Every choice follows from the block's own values, never from their pairing with the other block's,
so it can cost power but not level. The bandwidths and prior weights, here and in `wide`, are tuned
on the panels `groups`, `independence`, `linear` and `development`; `untuned` checks them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg

from kstat.adaptive.columns import Columns, spread_of
from kstat.adaptive.features import (
    LINEAR,
    RIDGE,
    SPREAD,
    Budget,
    FeatureGroup,
    KernelSearch,
    Member,
    ReferenceSample,
    ScalePrior,
    level_indicators,
    level_shares,
    stored,
)
from kstat.adaptive.wide import WideBlock
from kstat.arrays import Floats
from kstat.codes import commonest, stratum_means
from kstat.errors import KstatError
from kstat.formula import Block
from kstat.grams.centred import Strata
from kstat.grams.family import Family
from kstat.inference.encode import as_kernel
from kstat.inference.options import Options, per_block
from kstat.inference.problem import Problem
from kstat.kernels import Gaussian
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points, Rows
from kstat.kernels.radial import Smooth
from kstat.kernels.scaling import drawn_in, normal_scores, soft_winsorised
from kstat.masses import weighed
from kstat.runtime import parallel_map, require_memory, spans

# On a single column. Where features are short, later ones are dropped first.
LINE_BANDWIDTHS = (
    ScalePrior(0.8, 6, 0.04, 0.13),
    ScalePrior(2.0, 3, 0.0, 0.18),
    ScalePrior(0.35, 12, 0.03, 0.27),
    ScalePrior(0.1, 32, 0.09, 0.12),
    ScalePrior(0.03, 90, 0.06, 0.01),
)
# The budgets trade power for time. They are set by judgement, and checked by the panel `untuned`.
# The most pairs of features, for a few rows and for many, and the most pairs of kernels.
MOST_PRODUCTS, FEWEST_PRODUCTS, MOST_PAIRS = 12_000, 6_000, 1600
MOST_FEATURES, MOST_LINEAR, MOST_DENSE_LEVELS = 600, 256, 64
# A single column takes its finest bandwidth only against few features.
LINE_FEATURES, LINE_MEMBERS = 55, 10
CHUNK_ROWS = 2048
# Larger features are computed again whenever they are needed.
STORED_BYTES = 2**28


class KernelDictionary:
    """The kernels on a block of ``width`` columns. Features are centred, within any strata.

    The ``dimension`` counts the columns less what they repeat.
    """

    def __init__(
        self,
        groups: list[FeatureGroup],
        n: int,
        strata: Strata | None = None,
        width: int = 1,
        mass: Floats | None = None,
        dimension: float = 1,
    ) -> None:
        self.width, self.dimension, self.mass = width, max(dimension, 1), mass
        self.cases = n if mass is None else round(mass.sum())
        self.n, self._strata, self.chunks = n, strata, spans(n, CHUNK_ROWS)
        self.groups = [group for group in groups if group.members]
        self.members: list[Member] = [m for group in self.groups for m in group.members]
        edges = np.cumsum([0, *(group.rank for group in self.groups)])
        self.rank = int(edges[-1])
        self.spans = [slice(start, stop) for start, stop in pairwise(edges)]
        self.is_sparse = any(group.is_sparse for group in self.groups)
        is_whole = self.is_sparse or bool(strata) or mass is not None
        self._is_stored = is_whole or 4 * n * self.rank <= STORED_BYTES
        blocks = (np.array([m.weights for m in group.members], float) for group in self.groups)
        self.weights: Floats = linalg.block_diag(*blocks).astype(np.float32)

    @cached_property
    def family(self) -> Family:
        """The centred features of all rows, with the members' weights."""
        if self.is_sparse:
            return Family(self.groups[0].evaluate(slice(None)), self.weights)
        what = f"{self.rank:,} features of {self.n:,} rows"
        require_memory(4 * self.n * self.rank, what, "pass a lower rank")
        features = np.empty((self.n, self.rank), dtype=np.float32)

        def fill(rows: slice) -> Floats:
            for group, span in zip(self.groups, self.spans, strict=True):
                features[rows, span] = group.dense(rows)
            mass = None if self.mass is None else self.mass[rows]
            return np.asarray(weighed(features[rows], mass).sum(axis=0, dtype=float))

        total = np.sum(list(parallel_map(fill, self.chunks, "Features")), axis=0)
        if self._strata is None:
            features -= (total / self.cases).astype(np.float32)
        else:
            means = stratum_means(features, self._strata.codes, self.mass)
            for rows in self.chunks:
                features[rows] -= means[self._strata.codes[rows]]
        return Family(features, self.weights)

    def prepare(self) -> None:
        """Do the work that all rows share, before threads ask for some of them."""
        _ = self.family if self._is_stored else self._mean

    def take(self, rows: Rows) -> Family:
        """The same on some rows."""
        if self._is_stored:
            return self.family.take(rows)
        return Family(self._uncentred(rows) - self._mean, self.weights)

    @cached_property
    def _mean(self) -> Floats:
        totals = parallel_map(
            lambda rows: self._uncentred(rows).sum(axis=0, dtype=float), self.chunks, "Features"
        )
        return np.asarray(sum(totals) / self.n, dtype=np.float32)

    def _uncentred(self, rows: Rows) -> Floats:
        parts = [group.dense(rows) for group in self.groups]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def has_choices(problem: Problem) -> bool:
    """Whether some block has kernels to choose among: bandwidths, or weights for its levels."""
    counts = [_levels(side) for side in (problem.pair.y, problem.pair.x)]
    # Sparse indicators cannot stand on both sides.
    if problem.options.kernel is None and 0 < min(counts) <= MOST_DENSE_LEVELS:
        return max(counts) > 2
    return any(_bandwidth_searches(problem))


def dictionaries(
    problem: Problem, columns: Sequence[Columns | None]
) -> tuple[KernelDictionary, KernelDictionary]:
    """Both blocks' kernels, with features within what the test can afford."""
    pair, blocks = problem.pair, problem.model.blocks
    found = _bandwidth_searches(problem)
    embeddings = (pair.y, pair.x)
    demands = [_demand(*side) for side in zip(blocks, embeddings, found, strict=True)]

    def build(side: int) -> KernelDictionary:
        budget = _budget(pair.cases, demands[side], demands[1 - side], problem.options)
        groups = _groups(blocks[side], columns[side], embeddings[side], found[side], budget)
        own = columns[side]
        width, dimension = (len(own.names), own.dimension) if own else (1, 1)
        return KernelDictionary(groups, pair.n, pair.strata, width, pair.y.points.mass, dimension)

    y, x = parallel_map(build, (0, 1), "Kernels")
    for kernels, block in zip((y, x), blocks, strict=True):
        if not kernels.members:
            raise KstatError(
                f"no kernel tells the rows of {block.name} apart; choose another kernel"
            )
        kernels.prepare()
    return y, x


def _bandwidth_searches(problem: Problem) -> list[KernelSearch | None]:
    """How to search each block; None for group labels, and for a kernel without a bandwidth."""
    options, blocks = problem.options, problem.model.blocks
    kernels = per_block("kernel", options.kernel, 1 if problem.test.groups else 2)
    found = [_search(b, kernel, options) for b, kernel in zip(blocks, kernels, strict=False)]
    return [*found, None][:2]


def _search(block: Block, choice: object, options: Options) -> KernelSearch | None:
    kernel = as_kernel(choice, options.exponent) or Gaussian()  # type: ignore[arg-type]
    kinds = [variable.kind for variable in block.variables]
    if kinds == ["nominal"] or not block.has_columns:
        return None
    if not (isinstance(kernel, Smooth) and kernel.bandwidth == "median"):
        return None
    return KernelSearch(kernel, options.scale, options.epsilon)


def _levels(embedding: KernelBlock) -> int:
    """The number of levels, if the block is nothing but levels, or else 0."""
    weights = embedding.level_weights()
    return 0 if weights is None else len(weights)


def _demand(block: Block, embedding: KernelBlock, search: KernelSearch | None) -> tuple[int, int]:
    """The features and the members that a block could use."""
    if search is None:
        levels = _levels(embedding)
        if levels == 2:
            return 1, 1
        return (min(levels, 4 * MOST_DENSE_LEVELS), min(levels, 20)) if levels else (100, 2)
    if len(block.columns) == 1:
        return LINE_FEATURES, LINE_MEMBERS
    return MOST_FEATURES, MOST_PAIRS


def _budget(n: int, own: tuple[int, int], other: tuple[int, int], options: Options) -> Budget:
    """Of each `_demand` a block gets what the other leaves, and at least an equal share."""
    products = float(np.clip(7e6 / n, FEWEST_PRODUCTS, MOST_PRODUCTS))
    is_line = own == (LINE_FEATURES, LINE_MEMBERS)
    features = products / min(other[0], math.sqrt(products))
    # A block's own moments take time n·features².
    features = min(features, MOST_FEATURES, max(math.sqrt(3e9 / n), LINE_FEATURES))
    if is_line and other[0] > 16:
        features = LINE_FEATURES
    linear = max(features, min(MOST_LINEAR**2 / min(other[0], MOST_LINEAR), 4 * MOST_LINEAR))
    if isinstance(options.rank, int):
        features = linear = options.rank
    members = MOST_PAIRS / min(other[1], math.sqrt(MOST_PAIRS))
    return Budget(int(features), int(linear), int(members))


def _groups(
    block: Block,
    columns: Columns | None,
    embedding: KernelBlock,
    search: KernelSearch | None,
    budget: Budget,
) -> list[FeatureGroup]:
    if search is not None and columns is not None:
        if len(columns.names) == 1:
            return _line_groups(columns.points, search, budget)
        return WideBlock(columns, search, budget).groups()
    if not (count := _levels(embedding)):
        return _fixed_groups(embedding, budget)
    levels = block.variables[0].levels if len(block.variables) == 1 else ()
    is_sparse = count > MOST_DENSE_LEVELS
    return _level_groups(embedding.points, levels, is_sparse, budget)


def _level_groups(
    points: Points, levels: Sequence[str], is_sparse: bool, budget: Budget
) -> list[FeatureGroup]:
    """For one nominal variable: the delta kernel, weighted and plain, and each level alone."""
    shares = level_shares(points.nominal[0], points.mass)
    group = level_indicators(points.nominal[0], is_sparse, points.mass)
    members = [Member("all levels", 0.65, np.ones(group.rank), LINEAR)]
    if group.rank > 1:
        members.append(Member("all levels", 0.15, shares / shares.max(), LINEAR))
    if 1 < group.rank <= len(levels):
        own = np.flatnonzero(commonest(shares, budget.members)).tolist()
        members += [
            Member("one level", 0.2 / len(own), np.eye(1, group.rank, at)[0], columns=(levels[at],))
            for at in own
        ]
    return [group.with_members(*members)]


def _fixed_groups(embedding: KernelBlock, budget: Budget) -> list[FeatureGroup]:
    """For a kernel without a bandwidth to search: its plain and its regularised spectrum."""
    sample = ReferenceSample(embedding.points)
    group, spectrum, _ = sample.eigenfunctions(embedding, budget.features)
    label = f"{embedding.kernel.title} kernel"
    plain = Member(label, 0.7, spectrum, LINEAR)
    return [group.with_members(plain, Member(label, 0.3, spectrum / (spectrum + RIDGE)))]


def _line_groups(points: Points, search: KernelSearch, budget: Budget) -> list[FeatureGroup]:
    """For one numeric column: its values, normal scores and spread, and then smooth kernels."""
    column, mass = points.numeric[0][:, 0], points.mass
    line = soft_winsorised(drawn_in(column[None])[0], mass)
    scores = normal_scores(column, mass)
    linear = stored(np.column_stack([line, scores, spread_of(line, mass)])).with_members(
        Member(LINEAR, 0.15, np.array([1.0, 0.0, 0.0]), LINEAR),
        Member("ranks", 0.15, np.array([0.0, 1.0, 0.0]), LINEAR),
        Member(SPREAD, 0.08, np.array([0.0, 0.0, 1.0]), SPREAD),
    )
    groups, sample = [linear], ReferenceSample(Points.of(line, points.masses))
    median = sample.median(search.kernel)
    for width in LINE_BANDWIDTHS:
        left = budget.features - sum(group.rank for group in groups)
        if left >= 0.6 * width.rank:
            groups.append(sample.smooth(search, median, replace(width, rank=min(width.rank, left))))
    return groups
