"""Tests of a contingency table: Pearson's chi-squared, and the power divergences."""

import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import boxcox

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice, require_flag, require_whole
from kstat.classical.laws import LEAST_EXPECTED, ChiSquare, least_expected
from kstat.classical.mantel_haenszel import MOST_POOLED_CELLS, mantel_haenszel, require_df
from kstat.classical.orders import Mass, Orders, unmoved
from kstat.classical.runner import ClassicalTest, Shortcut, run
from kstat.classical.sample import Sample, columns_of
from kstat.classical.scores import ranks
from kstat.classical.survey import rao_scott
from kstat.codes import FEW_LEVELS, are_levels, dense_codes, owners
from kstat.errors import KstatError
from kstat.formula import Block, Variable, as_groups
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, Cluster, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrTable
from kstat.nulls.permutations import BATCH_VALUES
from kstat.render.numbers import listing
from kstat.results import About, HTest
from kstat.runtime import spans

PEARSON_TABLE = About(
    "The contingency table was compared with the product of its margins by Pearson's statistic, "
    "added over the strata where there were any.",
    ("agresti2013",),
)
POWER_DIVERGENCE = About(
    "The contingency table was compared with the product of its margins by a power divergence, "
    "added over the strata where there were any.",
    ("cressie1984",),
)

POWERS = {"pearson": 1.0, "cressie-read": 2 / 3, "log-likelihood": 0.0, "freeman-tukey": -0.5}
MOST_POWER, MOST_BINS = 10, 10_000
# By default numbers are cut so that a cell expects this many rows. This and the least counts for
# the χ² law are set by judgement; the panels classical-chisq and -power_divergence check the level.
ROWS_A_CELL, MOST_DEFAULT_BINS = 10, 8
# With this many rows, and this many to a cell, drawing tables beats permuting the rows.
PERMUTED_ROWS, ROWS_A_DRAWN_CELL, MOST_DRAWN = 5000, 10, 5000
# A table with more cells than this to a row is mostly empty, and is counted by sorting.
SPARSE_CELLS = 8


@entry_point
@documented(cite=("agresti2013", "mantel1959", "robins1986", "rao1984"))
def chisq_test(
    formula: FormulaOrTable,
    data: Any = None,
    *,
    correct: bool = False,
    method: Literal["auto", "sum", "cmh"] = "auto",
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    cluster: Cluster = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether two categorical variables are independent, by Pearson's chi-squared.

    Small counts are judged by permutations, which need no continuity correction.

    Parameters
    ----------
    formula : str
        ``"a ~ b"`` or ``"a ~ b | stratum"``. Several variables on a side are crossed. A number
        with up to 20 values, mostly repeated, is read as levels; any other is cut into cells.
    correct : bool, default False
        Whether to apply Yates's correction to a 2 by 2 table, as R does unless told not to.
    method : {"auto", "sum", "cmh"}, default "auto"
        How strata are combined. "sum" adds their statistics and sees any association. "cmh" is
        the Cochran-Mantel-Haenszel test, which sees one that the strata share, and for pairs is
        McNemar's. "auto" takes the sum unless strata have under two rows to a cell.
    {shared}

    Returns
    -------
    HTest
        The estimate is Cramér's V, or for "cmh" on 2 by 2 tables the common odds ratio.

    Notes
    -----
    X² = Σ(O - E)²/E over the cells, where O is a cell's count and E its row's total times its
    column's, over the n rows. An r by c table has (r - 1)(c - 1) degrees of freedom, and Cramér's
    V = √(X²/(n·min(r - 1, c - 1))). For "cmh", M² = D'C⁻D, where D is O - E added over the strata
    and C is its covariance under permutation.

    With weights or clusters O is the weighted count, scaled to add up to n. For d degrees of
    freedom and the design effect δ, X²/(dδ) is referred to an F law, as by Rao and Scott.

    Examples
    --------
    >>> import kstat
    >>> result = kstat.chisq_test("species ~ island", kstat.datasets.load("penguins"))
    >>> round(result.statistic, 2), result.parameters["df"]
    (299.55, 4)
    """
    call = Call.of(chisq_test, locals())
    require_flag("correct", correct)
    require_choice("method", method, ("auto", "sum", "cmh"))
    sample, y, x = _cells(Sample.of(call, ranked=True), None, "count", FEW_LEVELS)
    cells = (int(y.max()) + 1) * (int(x.max()) + 1)
    if correct and (cells != 4 or sample.is_stratified):
        raise KstatError("correct=True is for one 2 by 2 table, without strata; leave it out")
    if method != "auto" and not sample.is_stratified:
        raise KstatError(f'method="{method}" combines strata; name them, as in "a ~ b | stratum"')
    is_sparse = sample.is_stratified and sample.cases < 2 * cells * (sample.strata.max() + 1)
    if method == "cmh" or (method == "auto" and is_sparse and cells <= MOST_POOLED_CELLS):
        return run(sample, mantel_haenszel(sample, y, x, cells))
    tables = ContingencyTables(y, x, sample.strata, sample.mass)
    test = replace(
        _divergence(sample, tables, 1.0),
        title="Pearson's Chi-squared test",
        name="X-squared",
        about=PEARSON_TABLE,
        parameters={"df": tables.df},
    )
    if sample.is_survey:
        call.refuse(["correct"], "with weights or clusters")
        test = rao_scott(test, sample, y, x, is_pooled=False)
    if correct:
        title = f"{test.title} with Yates' continuity correction"
        test = replace(test, title=title, permuted=tables.yates, shortcut=None)
    return run(sample, test)


@entry_point
@documented(cite=("cressie1984",))
def power_divergence_test(
    formula: FormulaOrTable,
    data: Any = None,
    *,
    lambda_: float | str = "cressie-read",
    bins: int | None = None,
    binning: Literal["count", "width"] = "count",
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test independence by a power divergence between a table and the product of its margins.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ x1 + x2"``, with ``| stratum`` to add the statistics of the strata.
    lambda_ : float or str, default "cressie-read"
        The power λ, above -1 and at most 10; or "pearson" (1), "cressie-read" (2/3),
        "log-likelihood" (0, the G-test) or "freeman-tukey" (-1/2).
    bins : int, optional
        The cells into which each numeric column is cut. By default from 2 to 8, so that a cell of
        the table expects about ten rows.
    binning : {"count", "width"}, default "count"
        Whether the cells are equal in count, within each stratum, or in width.
    {shared}

    Returns
    -------
    HTest
        The estimate is Cramér's V.

    Notes
    -----
    T = 2/(λ(λ + 1)) Σ O((O/E)^λ - 1) over the cells, where O is a cell's count and E the count
    expected from the margins. At λ = 0 it is 2 Σ O log(O/E). For an r by c table it is χ² on
    (r - 1)(c - 1) degrees of freedom in the limit.

    Examples
    --------
    >>> import kstat
    >>> data = {"a": ["u"] * 35 + ["v"] * 37, "b": [0] * 12 + [1] * 23 + [0] * 5 + [1] * 32}
    >>> round(kstat.power_divergence_test("a ~ b", data, lambda_=0).statistic, 6)
    4.393698
    """
    call = Call.of(power_divergence_test, locals())
    power = _power(lambda_)
    require_choice("binning", binning, ("count", "width"))
    if bins is not None:
        require_whole("bins", bins, 2, MOST_BINS)
    sample = Sample.of(call, ranked=binning == "count")
    if (bins or binning != "count") and all(block.is_nominal for block in sample.model.blocks):
        raise KstatError("bins and binning cut numbers, and these variables are all categories")
    sample, y, x = _cells(sample, bins, binning, 0)
    return run(
        sample, _divergence(sample, ContingencyTables(y, x, sample.strata, sample.mass), power)
    )


def _power(lambda_: object) -> float:
    if isinstance(lambda_, str) and lambda_ in POWERS:
        return POWERS[lambda_]
    if isinstance(lambda_, Real) and -1 < float(lambda_) <= MOST_POWER:
        return float(lambda_)
    raise KstatError(
        f"lambda_ must be one of {', '.join(POWERS)}, or a number above -1 (where an empty cell "
        f"makes the divergence infinite) and at most {MOST_POWER}; found {lambda_!r}"
    )


def _cells(
    sample: Sample, bins: int | None, binning: str, most_levels: int
) -> tuple[Sample, Integers, Integers]:
    """Each row's cell on either side, and the sample with a note on what was cut.

    With ``most_levels``, ordered categories and numbers of so few values are kept whole.
    """
    bins = bins or _default_bins(sample)
    few = max(bins, min(most_levels, (sample.cases + 1) // 2)) if binning == "count" else 0
    kept = ("nominal", "ordinal") if most_levels else ("nominal",)
    cut: dict[str, None] = {}

    def cells(variable: Variable, values: Floats) -> Integers:
        if variable.kind in kept or are_levels(values, few):
            return dense_codes(values)
        cut[variable.name] = None
        if binning == "count":  # Within each stratum. Tied values share a cell.
            sizes = np.bincount(sample.strata, sample.mass)[sample.strata]
            below = ranks(values, sample.strata, sample.mass) - 0.5
            return (below * bins / sizes).astype(np.intp)
        # Between the extremes, and each closed above.
        shares = (values - values.min()) / (np.ptp(values) or 1.0)
        return np.asarray(np.maximum(np.ceil(np.round(shares * bins, 9)) - 1, 0), dtype=np.intp)

    def side(block: Block) -> Integers:
        columns = {
            v: columns_of(Block((v,)), sample.call.name, sample.mass) for v in block.variables
        }
        return dense_codes(*(cells(v, column) for v in columns for column in columns[v].T))

    def as_read(variable: Variable) -> Variable:
        """Numbers that are kept whole are categories in the report too."""
        is_code = variable.kind == "numeric" and variable.name not in cut
        is_plain = is_code and variable.values.shape[1] == 1 and variable.finite_range is None
        return as_groups(Block((variable,))) if is_plain else variable

    y, x = map(side, sample.model.blocks)
    blocks = tuple(Block(tuple(map(as_read, block.variables))) for block in sample.model.blocks)
    sample = replace(sample, model=replace(sample.model, blocks=blocks))
    note = f"Cut into {bins:,} cells of equal {binning}: {listing(list(cut))}."
    return sample.noted(note) if cut else sample, y, x


def _default_bins(sample: Sample) -> int:
    variables = [variable for block in sample.model.blocks for variable in block.variables]
    columns = sum(v.values.shape[1] for v in variables if v.kind != "nominal")
    levels = math.prod(len(v.levels) for v in variables if v.kind == "nominal")
    cells = sample.cases // (ROWS_A_CELL * levels * int(sample.strata.max() + 1))
    return int(np.clip(cells ** (1 / max(columns, 1)) + 1e-9, 2, MOST_DEFAULT_BINS))


class ContingencyTables:
    """The table of y by x in each stratum, without the levels that the stratum lacks."""

    def __init__(self, y: Integers, x: Integers, strata: Integers, mass: Mass) -> None:
        self.rows, self.columns = dense_codes(strata, y), dense_codes(strata, x)
        self.sizes, self.mass = np.bincount(strata, mass), mass
        row_strata, column_strata = owners(self.rows, strata), owners(self.columns, strata)
        self.heights, self.widths = np.bincount(row_strata), np.bincount(column_strata)
        self.row_shares = np.bincount(self.rows, mass) / self.sizes[row_strata]
        self.column_counts = np.bincount(self.columns, mass)
        # Cells are numbered row by row; a cell's number is its row's shift plus its column.
        lengths = self.widths[row_strata]
        self.starts, self.cells = lengths.cumsum() - lengths, int(lengths.sum())
        self.shifts = self.starts - (self.widths.cumsum() - self.widths)[row_strata]
        rarest = np.minimum.reduceat(self.row_shares, self.heights.cumsum() - self.heights)
        rarest *= np.minimum.reduceat(self.column_counts, self.widths.cumsum() - self.widths)
        degrees = (self.heights - 1) * (self.widths - 1)
        self.df = int(degrees.sum())
        self.least_expected = float(rarest[degrees > 0].min(initial=np.inf))

    def divergence(self, power: float, orders: Orders) -> Floats:
        """Cressie and Read's statistic, for a power above -1, where empty cells add nothing."""
        draws, observed, expected = self._filled_cells(orders)
        return np.asarray(np.maximum(np.bincount(draws, _terms(observed, expected, power)), 0))

    def drawn(self, power: float, count: int, rng: np.random.Generator) -> Floats:
        """The divergence of random tables with these margins, in a time that ignores the rows."""
        from scipy.stats import random_table

        total = np.zeros(count)
        heights = np.split(
            np.bincount(self.rows, self.mass).astype(int), self.heights.cumsum()[:-1]
        )
        widths = np.split(self.column_counts.astype(int), self.widths.cumsum()[:-1])
        for rows, columns in zip(heights, widths, strict=True):
            if min(len(rows), len(columns)) < 2:
                continue
            law = random_table(rows, columns, seed=rng)
            for batch in spans(count, 1 + BATCH_VALUES // self.cells):
                observed = law.rvs(size=batch.stop - batch.start).astype(float)
                total[batch] += _terms(observed, law.mean(), power).sum(axis=(1, 2))
        return np.maximum(total, 0)

    def yates(self, orders: Orders) -> Floats:
        """Pearson's statistic for one 2 by 2 table, with the continuity correction."""
        expected = np.outer(self.row_shares, self.column_counts)
        corner = orders.products(1.0 - self.rows, self.columns == 0)
        departure = np.maximum(abs(corner - expected[0, 0]) - 0.5, 0)
        return np.asarray(departure**2 * (1 / expected).sum())

    def cramers_v(self) -> float:
        """The root of Pearson's statistic over the most that it could be."""
        most = self.sizes @ (np.minimum(self.heights, self.widths) - 1)
        return float(np.sqrt(self.divergence(1, unmoved(len(self.rows), self.mass))[0] / most))

    def _filled_cells(self, orders: Orders) -> tuple[Integers, Floats, Floats]:
        keys = self.shifts[self.rows[orders.left]] + self.columns[orders.right]
        keys += self.cells * np.arange(len(orders))[:, None]
        mass = None if orders.mass is None else orders.mass.ravel()
        if self.cells <= SPARSE_CELLS * keys.shape[1]:
            counts = np.bincount(keys.ravel(), mass)
            filled = np.flatnonzero(counts)
            observed = counts[filled]
        elif mass is None:
            filled, observed = np.unique(keys, return_counts=True)
        else:
            filled, places = np.unique(keys.ravel(), return_inverse=True)
            observed = np.bincount(places, mass)
        draws, cells = np.divmod(filled, self.cells)
        rows = np.searchsorted(self.starts, cells, side="right") - 1
        expected = self.row_shares[rows] * self.column_counts[cells - self.shifts[rows]]
        return draws, observed.astype(float), expected


def _terms(observed: Floats, expected: Floats, power: float) -> Floats:
    ratios = np.where(observed > 0, observed / expected, 1)
    return np.asarray(2 / (power + 1) * observed * boxcox(ratios, power))


def _divergence(sample: Sample, tables: ContingencyTables, power: float) -> ClassicalTest:
    require_df(sample, tables.df)
    # Small tables are too discrete for the law, and in large ones a bias in each cell adds up.
    bias = 3 * abs(power - 1) + (1 if sample.is_stratified else 0)
    needed = max(least_expected(tables.df), bias * math.sqrt(tables.df), LEAST_EXPECTED * bias)
    is_dense = sample.cases >= max(PERMUTED_ROWS, ROWS_A_DRAWN_CELL * tables.cells)
    is_dense = is_dense and tables.cells <= MOST_DRAWN and sample.model.counts is None
    return ClassicalTest(
        title="Power divergence test of independence",
        name="T",
        permuted=partial(tables.divergence, power),
        about=POWER_DIVERGENCE,
        hypothesis="the variables are not independent",
        law=ChiSquare(tables.df),
        is_law_safe=tables.least_expected >= needed,
        shortcut=Shortcut(partial(tables.drawn, power)) if is_dense else None,
        parameters={"df": tables.df, "lambda": power},
        estimate={"Cramer's V": tables.cramers_v()},
    )
