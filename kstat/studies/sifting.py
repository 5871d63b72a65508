"""A quick permutation test of many pairs of small groups, which spares most the full test.

A pair keeps its quick p-value q if that exceeds a bound c, which the data have no part in. Else it
takes the full test's p. A result of at most α then implies p ≤ α if α ≤ c, and q ≤ α otherwise, so
it is valid. The same holds for a second quick round, with more draws and a lower bound.

The quick statistic is the largest of a few MMDs, each standardised among its draws: one of the
values at the median bandwidth, and the others of their normal scores within the pair.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import rows_by_code
from kstat.formula import ModelFrame
from kstat.grams.sums import GramSums, Sums
from kstat.inference.calibrate import FEWEST_RESAMPLES
from kstat.inference.encode import block_points
from kstat.kernels.radial import Gaussian
from kstat.kernels.scaling import (
    NARROW_GAP,
    WIDE_GAP,
    bend,
    far_bounds,
    normal_scores,
    standardised,
)
from kstat.nulls.resampled import SINGLE, tie_margin
from kstat.runtime import parallel_map, spans
from kstat.studies.all_pairs import effects
from kstat.studies.multiplicity import STEP_UP, FamilyOptions, HypothesisFamily, adjusted

QUICK_NULL = "quick permutation"
# These bear on power and time alone. They are set by judgement, and the multiplicity benchmark
# compares the findings with those of the full tests. The bound is MARGIN times what a lone p-value
# needs to survive the adjustment, and at least ENOUGH draws must lie within it.
MARGIN, ENOUGH, SIFTED_DRAWS = 1000, 10, 1999
# On more rows the quick test saves little. Among more columns it could miss a change in one.
MOST_ROWS, MOST_COLUMNS = 200, 4
# The bandwidths of the normal scores, whose variance is 1.
WIDTHS = (2.0, 0.7, 0.25)
BATCH_VALUES = 2**18


def can_sift(plan: FamilyOptions, model: ModelFrame) -> bool:
    """Whether the default test is asked of a few numeric columns, on plain rows."""
    own = {"kernel", "bandwidth", "scale", "exponent", "null", "rank", "n_resamples"}
    block, groups = model.blocks[0], len(model.blocks[1].variables[0].levels)
    is_plain = plan.has_plain_rows and model.given is None and not own & plan.call.changed.keys()
    are_numbers = all(variable.kind in ("numeric", "ordinal") for variable in block.variables)
    is_large = _bound(plan, math.comb(groups, 2)) < 1
    return is_large and is_plain and are_numbers and len(block.columns) <= MOST_COLUMNS


def _bound(plan: FamilyOptions, size: int) -> float:
    """Where many findings ease the adjustment, any p-value up to α may become one."""
    bound = 1.0 if plan.adjust == "none" else MARGIN * plan.alpha / size
    return max(bound, 2 * plan.alpha) if plan.adjust in STEP_UP else bound


def sifted(family: HypothesisFamily, model: ModelFrame, members: list[Integers]) -> Integers:
    """Give the pairs that a quick test settles their results, and return the others."""
    values = block_points(model.blocks[0]).coordinates
    # Within a group the rows stand in the order of their values, which fixes the draws.
    rows = np.concatenate([own[np.lexsort(values[:, own])] for own in members])
    counts, bound = np.array([*map(len, members)]), _bound(family.options, family.size)
    starts, sizes = (np.cumsum(counts) - counts)[family.pairs], counts[family.pairs]
    family.n[:] = sizes.sum(axis=1)
    is_open, rng = np.ones(family.size, dtype=bool), family.call.generator()
    active = np.flatnonzero((family.n > 3) & (family.n <= MOST_ROWS))
    quick = np.zeros(family.size)

    def judge(task: tuple[Integers, int], draws: int) -> None:
        pairs, seed = task
        first, second = sizes[pairs[0]].tolist()
        places = np.hstack(
            [starts[pairs, k, None] + np.arange(m) for k, m in enumerate(sizes[pairs[0]])]
        )
        labels = np.tile(np.arange(first + second) < first, (draws + 1, 1))
        labels[1:] = np.random.default_rng(seed).permuted(labels[1:], axis=1)
        quick[pairs], family.effect[pairs] = _quick_tests(values[:, rows[places]], labels)

    for draws in (FEWEST_RESAMPLES, SIFTED_DRAWS):
        if not len(active):
            break
        kinds = np.unique(sizes[active] @ [MOST_ROWS, 1], return_inverse=True)[1]
        batches = [
            active[alike[piece]]
            for alike in rows_by_code(kinds)
            for piece in spans(len(alike), 1 + BATCH_VALUES // (draws * family.n[active[alike[0]]]))
        ]
        tasks = list(zip(batches, rng.integers(2**63, size=len(batches)).tolist(), strict=True))
        list(parallel_map(partial(judge, draws=draws), tasks, "Quick tests"))
        is_open[active] = quick[active] <= max(bound, ENOUGH / (draws + 1))
        if draws == SIFTED_DRAWS:
            is_open &= ~(_are_hopeless(family.options, sizes) & (quick > 0))
        if 2 * bound >= ENOUGH / (draws + 1):
            break
        active = active[is_open[active]]
    family.pvalue[~is_open], family.statistic[~is_open] = quick[~is_open], np.nan
    family.null[~is_open] = QUICK_NULL
    return np.flatnonzero(is_open)


def _are_hopeless(plan: FamilyOptions, sizes: Integers) -> Booleans:
    """Which pairs have too few arrangements for any p-value to survive the adjustment."""
    floors = 1 / special.comb(sizes.sum(axis=1), sizes[:, 0])
    return np.asarray(adjusted(floors, plan.adjust) > plan.alpha)


def sifting_notes(family: HypothesisFamily) -> list[str]:
    """What the reader should know of the pairs that the quick test settled."""
    is_quick = family.null == QUICK_NULL
    notes = [
        f"For {is_quick.sum():,} of the {family.size:,} pairs, which could not be significant, the "
        "p-value is that of a quicker permutation test, of the largest among a few MMDs."
    ] * bool(is_quick.any())
    if (family.pvalue[is_quick] <= ENOUGH / (SIFTED_DRAWS + 1)).any():
        notes.append(
            "Some groups are too small for any difference between them to survive the adjustment "
            'for so many pairs; compare fewer groups, or use adjust="BH".'
        )
    return notes


def _quick_tests(values: Floats, labels: Booleans) -> tuple[Floats, Floats]:
    """The p-values and effects of ``values`` by column, pair and row. Constant pairs get p = 0.

    ``labels`` marks the first group's rows: as observed, and then in each draw.
    """
    width, count, n = values.shape
    columns = values.reshape(-1, n)
    middle, reach = far_bounds(columns, WIDE_GAP if width == 1 else NARROW_GAP)
    near = bend(columns - middle[:, None], reach[:, None])
    near /= np.maximum(np.abs(near).max(axis=1, keepdims=True), 1e-300)
    own, ranked = (
        _squared_distances(each.reshape(values.shape))
        for each in (standardised(near, axis=-1), normal_scores(columns))
    )
    medians = _median_squares(own)
    grams = [Gaussian().profile(own / medians[:, None, None], 1.0)]
    grams += [Gaussian().profile(ranked.copy(), 1 / (width * size**2)) for size in WIDTHS]
    signs = labels - labels[0].mean()
    single = signs.T.astype(np.float32)
    largest = np.full((count, len(labels)), -np.inf)
    for gram in grams:
        products = (gram.astype(np.float32).reshape(-1, n) @ single).reshape(count, n, -1)
        scores = standardised(np.einsum("kib,ib->kb", products, single), n * 1e-4, axis=-1)
        np.maximum(largest, scores, out=largest)
    pvalues = np.mean(largest >= largest[:, :1] - tie_margin(0, 1, SINGLE), axis=1)
    return pvalues * own.any(axis=(1, 2)), _effects(grams[0], signs[0])


def _squared_distances(values: Floats) -> Floats:
    return np.asarray(sum(np.square(column[:, :, None] - column[:, None]) for column in values))


def _median_squares(squares: Floats) -> Floats:
    """The squared median of each matrix's distances above 0, or 1."""
    ordered = np.sort(squares[:, np.tri(squares.shape[1], k=-1, dtype=bool)])
    size, ties = ordered.shape[1], np.count_nonzero(ordered == 0, axis=1)[:, None]
    middle = np.minimum((ties + size - np.array([1, 0])) // 2, size - 1)
    medians = np.sqrt(np.take_along_axis(ordered, middle, 1)).mean(axis=1)
    return np.where(medians > 0, medians**2, 1.0)


def _effects(grams: Floats, signs: Floats) -> Floats:
    """Those of `mmd_test`. The groups' centred Gram matrix is the outer product of the signs."""
    means = grams.mean(axis=1, keepdims=True)
    centred = grams - means - means.mT + means.mean(axis=2, keepdims=True)
    diagonal: Any = centred.diagonal(0, 1, 2)
    square, cross = np.square(centred).sum(axis=(1, 2)), centred @ signs @ signs
    own = Sums(len(signs), diagonal.sum(axis=1), square, np.vecdot(diagonal, diagonal))
    groups = Sums.of((signs @ signs) ** 2, signs**2)
    return effects(GramSums(own, groups, cross, diagonal @ signs**2))
