"""Which cases a conditional test counts: those of a table of counts, and copies of rows."""

from dataclasses import replace

import numpy as np

from kstat.arrays import Integers
from kstat.codes import FEW_LEVELS, dense_codes
from kstat.errors import KstatError
from kstat.formula import ModelFrame

# Rows that tie in one block are no copies if the other blocks tie as well this often by chance.
# Set by judgement; the panels conditional-varied and conditional-real check them.
MOST_CHANCE, FEWEST_COPIES = 0.02, 5
# Cases are held in about so many rows at most, or fewer beside a matrix, and in so many for each
# row given. Set by judgement, as what is tested in a moment.
MOST_ROWS, MOST_MATRIX_ROWS, ROWS_A_ROW = 50_000, 2000, 4


def are_exchangeable(model: ModelFrame) -> bool:
    """Whether each row is one independent case, and all weigh the same."""
    is_even = model.weights is None or not np.ptp(model.weights)
    return model.has_independent_rows and model.counts is None and is_even and not model.partitions


def as_cases(model: ModelFrame) -> ModelFrame:
    """The design with copies counted once, or else with its counts `spread_out`."""
    if partitions := model.partitions:
        if _copies(model) is not None:
            raise KstatError(
                "many rows are exact copies of others, which would pass for dependence and cannot "
                "be counted once on a Dask DataFrame; pass data.drop_duplicates()"
            )
        counts, once = partitions.counts, partitions.once
        if counts is None or not once:
            return model
        if _copies(replace(model, counts=counts), counts.sum() / partitions.n) is None:
            return model
        weights = None if model.weights is None or not once.n_effective else model.weights / counts
        note = _copies_note(partitions.n - once.n, True)
        return replace(model, weights=weights, partitions=once).noted(note)
    if model.has_independent_rows and (codes := _copies(model)) is not None:
        return _counted_once(model, codes)
    return spread_out(model)


def spread_out(model: ModelFrame) -> ModelFrame:
    """The design with its counts spread over a bounded number of rows.

    A small table so gets a row for each case. In a larger one each row is repeated in proportion to
    its count, which the repeats share: ranks and scales are then nearly the expanded table's, and
    the counts that remain weight the fits and the scores.
    """
    if (counts := model.counts) is None:
        return model
    assert model.given is not None
    has_matrix = any(v.is_matrix for block in (*model.blocks, model.given) for v in block.variables)
    most = max(MOST_MATRIX_ROWS, model.n) if has_matrix else max(MOST_ROWS, ROWS_A_ROW * model.n)
    if model.cases <= most:
        return model.recounted(np.repeat(np.arange(model.n), counts), None)
    repeats = np.ceil(counts * (most / model.cases)).astype(np.intp)
    rows = np.repeat(np.arange(model.n), repeats)
    each, over = np.divmod(counts, repeats)
    places = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
    return model.recounted(rows, each[rows] + (places < over[rows]))


def _copies(model: ModelFrame, share: float = 1) -> Integers | None:
    """Codes that are equal for equal rows; None unless too many are repeated for it to be chance.

    A copy, as in a bootstrap sample or after a faulty join, has the same z as its original and the
    same noise, so it looks just like an effect of z that leaves nothing to test. Equal rows of
    discrete variables, however, are separate observations. The rule asks only which rows are
    repeated, so it reads a table of counts as it reads the expanded table. A sample of a
    ``share`` of such a table keeps that share of its repeated rows, but its square of the ties.
    """
    assert model.given is not None
    blocks = (model.given, *model.blocks)
    if not all(block.has_columns for block in blocks):
        return None
    for block in blocks if model.counts is None else ():
        first = np.sort(block.columns[0])
        if np.count_nonzero(first[1:] == first[:-1]) < FEWEST_COPIES:
            return None
    codes = [dense_codes(*block.columns) for block in blocks]
    whole = dense_codes(*codes)
    rows = np.unique(whole, return_index=True)[1]
    is_repeated, found = np.bincount(whole, model.counts) > 1, None
    repeated = np.count_nonzero(is_repeated)
    for at, own in enumerate(codes):
        rest = dense_codes(*codes[:at], *codes[at + 1 :])[rows]
        has_sibling = np.bincount(rest)[rest] > 1
        if own.max() < FEW_LEVELS and np.count_nonzero(has_sibling & is_repeated) > repeated / 2:
            return None  # Levels vary within groups that share the rest, as successes do in trials.
        # Two ties are added, since a few rows cannot show that ties are rare.
        is_unlikely = _tied_pairs(rest) + 2 < MOST_CHANCE * len(rows) ** 2 / 2
        if is_unlikely and repeated >= max(_tied_pairs(own[rows]) / 3 / share, FEWEST_COPIES):
            found = whole
    return found


def _tied_pairs(codes: Integers) -> float:
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1) / 2)


def _copies_note(copies: int, are_counted: bool) -> str:
    return f"{copies:,} rows are exact copies of others, and were counted once." + are_counted * (
        " Independent cases would not agree so closely in every variable; if the counts say how"
        " much each row matters, pass them as weights=."
    )


def _counted_once(model: ModelFrame, codes: Integers) -> ModelFrame:
    """The first of each set of equal rows, with their mean weight."""
    rows = np.sort(np.unique(codes, return_index=True)[1])
    note = _copies_note(model.cases - len(rows), model.counts is not None)
    once = model.recounted(rows, None).noted(note)
    if model.weights is None or not np.ptp(model.weights):
        return once
    means = np.bincount(codes, model.mass) / np.bincount(codes, model.counts)
    return replace(once, weights=means[codes[rows]])
