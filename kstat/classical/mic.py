"""The maximal information coefficient, by the search of Reshef et al.

For each number of rows, one axis is cut into rows of equal count, and the other into the best
columns by dynamic programming over a bounded set of cuts. A partition is held as the running counts
at which its parts end. Entropies are 32-bit fixed-point numbers, exact to about 1e-7, which lets
the processor weigh eight or more cuts at once. Counts too large for a table of them take floats.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from kstat.arrays import Floats, Integers
from kstat.checks import require_positive, require_whole
from kstat.classical.orders import Mass, Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import rank_shares
from kstat.codes import dense_codes
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrX
from kstat.masses import spelt_out
from kstat.results import About, HTest
from kstat.runtime import checkpoint, compiled, cost, spans

RESHEF = About(
    "Dependence was measured by the maximal information coefficient: the largest normalised "
    "mutual information that a search finds among grids of bounded size.",
    ("reshef2011",),
)

# Cited: the defaults of Reshef et al. (2011).
ALPHA, CLUMPS = 0.6, 15
MOST_CLUMPS = 1000
# Entropies are looked up for this many cases, or for as many as there are rows.
MOST_TABULATED = 2**17
# The compiled search returns after about so many steps, so that Ctrl-C is heard.
PIECE_STEPS = 2**27


@entry_point
@documented(cite=("reshef2011",))
def mic_test(
    formula: FormulaOrX,
    data: Any = None,
    *,
    alpha: float = ALPHA,
    c: int = CLUMPS,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test independence by the maximal information coefficient of Reshef et al.

    Parameters
    ----------
    formula : str
        ``"y ~ x"``, one column each, or ``"y ~ x | stratum"`` to rank and permute within strata.
    alpha : float, default 0.6
        Grids have at most n to this power of cells. It is no significance level.
    c : int, default 15
        How many places to cut are tried for each column of a grid.
    {shared}

    Returns
    -------
    HTest
        The statistic is MIC, from 0 to 1. It lies well above 0 for small independent samples.

    Notes
    -----
    MIC = max I(G)/log min(a, b), over the grids G of a by b cells with ab ≤ n^alpha for n rows,
    where I(G) is the mutual information of the rows' table in G. The maximum is approximate: one
    axis is cut into equal counts, and only the other is optimised.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> result = kstat.mic_test("bill_length_mm ~ flipper_length_mm", penguins, n_resamples=99)
    >>> round(result.statistic, 5), result.pvalue
    (0.48385, 0.01)
    """
    call = Call.of(mic_test, locals())
    require_positive("alpha", alpha, at_most=1)
    require_whole("c", c, 1, MOST_CLUMPS)
    sample = Sample.of(call, ordered=True, ranked=True)
    y, x = (rank_shares(sample.column(side), sample.strata, sample.mass) for side in (0, 1))
    grids = MicSearch(y, x, alpha, int(c), sample.mass)
    test = ClassicalTest(
        title="Maximal information coefficient test",
        name="MIC",
        permuted=grids.mic,
        about=RESHEF,
        hypothesis="true MIC is greater than 0",
        seconds=grids.seconds,
        parameters={"cells": grids.cells},
        effect="MIC",
    )
    return run(sample, test)


def grid_seconds(n: int, alpha: float, clumps: int, distinct: list[int], cases: int = 0) -> float:
    """A guess at the time of one search of n rows, from the distinct values on each axis."""
    cells = _most_cells(cases or n, alpha)
    rows = np.arange(2.0, min(cells // 2, n) + 1)
    columns = np.minimum(cells // rows, n)
    cuts = np.minimum(clumps * columns, np.array(distinct)[:, None])
    steps = cuts**2 / 2 * (0.4 * rows + 0.05 * columns) + 8 * cuts * (rows + columns)
    return cost.seconds(values=(steps + 6 * n).sum())


def _most_cells(n: int, alpha: float) -> int:
    return int(max(n**alpha, 4))


class MicSearch:
    """Grids of up to n^``alpha`` cells, with ``clumps`` candidate cuts for each column."""

    def __init__(self, y: Floats, x: Floats, alpha: float, clumps: int, mass: Mass) -> None:
        self.y, self.x, self.clumps = dense_codes(y), dense_codes(x), clumps
        self.ends = [np.bincount(c, mass).cumsum().astype(np.intp) for c in (self.y, self.x)]
        self.n = n = int(self.ends[0][-1])
        self.cells = _most_cells(n, alpha)
        self.seconds = grid_seconds(len(y), alpha, clumps, [len(ends) for ends in self.ends], n)
        self.unit, self.entropies = 1.0, np.empty(0)
        if n <= max(len(y), MOST_TABULATED):
            entropies = xlogy(np.arange(n + 1), np.arange(n + 1))
            self.unit = 2**30 / entropies[-1]
            self.entropies = np.rint(self.unit * entropies).astype(np.int32)

    def mic(self, orders: Orders) -> Floats:
        best = np.zeros(len(orders))
        for own, other, along, ends in (
            (self.y, self.x, orders.along, self.ends[0]),
            (self.x, self.y, orders.along_left, self.ends[1]),
        ):
            shared, partners, mass = along(other)
            runs = np.bincount(other[shared]).cumsum()
            slots = own[partners], spelt_out(mass, partners.shape).astype(np.intp)
            for rows, columns in self._grids(len(ends), len(runs)):
                checkpoint()
                best = np.maximum(best, self._best(*slots, ends, runs, rows, columns))
        return np.minimum(best, 1)

    def _grids(self, height: int, width: int) -> set[tuple[int, int]]:
        """The most rows and columns of each grid, for axes of so many distinct values."""
        # With more rows than values, grids differ only in their columns.
        crowded = (
            c for c in range(2, width) if self.cells // c > max(height, self.cells // (c + 1))
        )
        grids = {(r, self.cells // r) for r in range(2, min(self.cells // 2, height) + 1)}
        return {(r, max(min(c, width), 2)) for r, c in grids | {(height, c) for c in crowded}}

    def _best(
        self,
        codes: Integers,
        mass: Integers,
        ends: Integers,
        run_ends: Integers,
        most_rows: int,
        columns: int,
    ) -> Floats:
        """The best normalised information with rows on the axis that ``codes`` come from."""
        row_ends, rows = ends[None].copy(), np.array([len(ends)])
        _equalise(row_ends, rows, most_rows)
        row_ends = row_ends[0, : rows[0]]
        if len(row_ends) < 2:
            return np.zeros(len(codes))
        labels = np.ascontiguousarray(np.searchsorted(row_ends, ends).astype(np.int32)[codes])
        cuts, counts = np.empty((len(codes), len(run_ends)), np.intp), np.empty(len(codes), np.intp)
        _find_clumps(labels, mass, run_ends, cuts, counts)
        _equalise(cuts, counts, self.clumps * columns)
        losses = np.empty((len(codes), columns), dtype=self.entropies.dtype)
        # The last row of ``below`` counts all points before each cut; the others, each row's.
        widest, height = int(counts.max()), len(row_ends)
        below, least = (
            np.zeros((size, widest + 1), losses.dtype) for size in (height + 1, columns)
        )
        # A batch of several pairings is a small one. One pairing may take long, and is cut up.
        step = widest if len(codes) > 1 else 1 + PIECE_STEPS // (widest * (height + columns))
        for piece in spans(widest, step):
            checkpoint()
            state = piece.start, piece.stop, below, least, losses
            _partition(labels, mass, cuts, counts, self.entropies, *state)
        gains = (losses[:, :1] - losses[:, 1:]) / (self.unit * self.n)
        most = np.log(np.minimum(np.arange(2, columns + 1), len(row_ends)))
        return np.asarray((gains / most).max(axis=1))


@compiled
def _equalise(ends: Integers, counts: Integers, most: int) -> None:
    """Merge the parts of each partition that has over ``most``, into parts of about equal count."""
    for draw in range(len(ends)):
        if counts[draw] <= most:
            continue
        own = ends[draw]
        total, start, last, part = own[counts[draw] - 1], 0, 0, 0
        for i in range(counts[draw]):
            end = own[i]
            # Close the part if taking these rows in would bring it no nearer its due size.
            if last > start and (last + end - 2 * start) * (most - part) >= 2 * (total - start):
                start, part = last, part + 1
            own[part] = last = end
        counts[draw] = part + 1


@compiled
def _find_clumps(
    labels: Integers, masses: Integers, run_ends: Integers, cuts: Integers, counts: Integers
) -> None:
    """The cuts worth trying: none within ties, and none between points of one row."""
    for draw in range(len(labels)):
        own, mass, start, cases, count, previous = labels[draw], masses[draw], 0, 0, 0, -1
        for tie in range(len(run_ends)):
            row = -1
            for i in range(start, run_ends[tie]):
                if mass[i]:
                    row = own[i] if row == -1 or row == own[i] else -2 - tie
                    cases += mass[i]
            count += row != previous
            cuts[draw, count - 1], start, previous = cases, run_ends[tie], row
        counts[draw] = count


@compiled
def _partition(
    labels: Integers,
    masses: Integers,
    cuts: Integers,
    counts: Integers,
    entropies: NDArray[Any],
    start: int,
    stop: int,
    below: NDArray[Any],
    least: NDArray[Any],
    losses: NDArray[Any],
) -> None:
    """n times the least entropy of the rows given at most 1, 2... columns.

    It goes on from the cut ``start``, with ``below`` and ``least`` as they were left, to ``stop``.
    """
    rows, columns, cost = len(below) - 1, len(least), np.empty(least.shape[1], losses.dtype)
    for draw in range(len(labels)):
        i = cases = 0
        while start and cases < cuts[draw, start - 1]:
            i, cases = i + 1, cases + masses[draw, i]
        for t in range(start + 1, min(counts[draw], stop) + 1):
            for row in range(rows):
                below[row, t] = below[row, t - 1]
            below[rows, t] = cuts[draw, t - 1]
            while cases < cuts[draw, t - 1]:
                below[labels[draw, i], t] += masses[draw, i]
                i, cases = i + 1, cases + masses[draw, i]
            # The column's entropy, less those of its cells.
            for s in range(t):
                cost[s] = 0
            for row in range(rows + 1):
                line = below[row]
                here = line[t]
                if row == rows:
                    for s in range(t):
                        cost[s] = -cost[s]
                if len(entropies):
                    for s in range(t):
                        cost[s] += entropies[np.uint32(here - line[s])]
                else:
                    for s in range(t):
                        cost[s] += (here - line[s]) * np.log(max(here - line[s], 1))
            least[0, t] = best = cost[0]
            for column in range(1, columns):
                line = least[column - 1]
                for s in range(t):
                    best = min(best, losses.dtype.type(line[s] + cost[s]))
                least[column, t] = best
        for column in range(columns):
            losses[draw, column] = least[column, counts[draw]]
