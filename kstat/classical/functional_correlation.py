"""Functional correlation: canonical correlations between splines of the two sides."""

from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.checks import require_whole
from kstat.classical.laws import ChiSquare, least_expected
from kstat.classical.orders import Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import orthonormal, rank_shares, total
from kstat.codes import indicators
from kstat.errors import KstatError
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrX
from kstat.results import About, HTest
from kstat.runtime import cost, require_memory

FUNCTIONAL = About(
    "Dependence was measured by the canonical correlations between B-spline bases on the ranks of "
    "the two sides, after Dauxois and Nkiet; the statistic is n times the sum of their squares.",
    ("dauxois1998",),
)

MOST_SPLINES, MOST_DEGREE, MOST_FUNCTIONS = 100, 5, 2000
# Set by judgement, and checked by the panel classical-functional_cor.
FEWEST_ROWS_FOR_LAW = 200


@entry_point
@documented(cite=("dauxois1998",))
def functional_cor_test(
    formula: FormulaOrX,
    data: Any = None,
    *,
    n_basis: int = 5,
    degree: int = 3,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test independence by the canonical correlations between smooth functions of the two sides.

    Parameters
    ----------
    formula : str
        ``"y ~ x"``, with ``| stratum`` if wanted. Several columns on a side enter additively, and
        categories by their indicators.
    n_basis : int, default 5
        The number of B-splines on each column's ranks. It must exceed ``degree``.
    degree : int, default 3
        The splines' degree.
    {shared}

    Returns
    -------
    HTest
        The statistic is nΣρ², and the effect is the largest canonical correlation ρ.

    Notes
    -----
    With U and V orthonormal bases of the p and q centred functions of y and of x on the n rows, the
    canonical correlations ρ are the singular values of U'V. The statistic nΣρ² = n‖U'V‖² is χ² on
    pq degrees of freedom in the limit. For two categorical variables it is Pearson's X².

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> result = kstat.functional_cor_test("bill_length_mm ~ bill_depth_mm", penguins)
    >>> result.parameters["df"], result.pvalue < 1e-10
    (16, True)
    """
    call = Call.of(functional_cor_test, locals())
    require_whole("degree", degree, 0, MOST_DEGREE)
    require_whole("n_basis", n_basis, max(degree + 1, 2), MOST_SPLINES)
    sample = Sample.of(call, ranked=True)
    y, x = (_functions(sample, side, int(n_basis), int(degree)) for side in (0, 1))
    n, df = sample.cases, y.shape[1] * x.shape[1]
    # For indicators of equally common levels this is about a cell's expected count.
    leverages = [total((u**2).sum(axis=1) ** 2, sample.mass) / u.shape[1] for u in (y, x)]
    expected = 1 / (n * leverages[0] * leverages[1])
    is_plain = not sample.is_stratified

    def products(orders: Orders) -> Floats:
        left = y[orders.left].T if orders.mass is None else y[orders.left].T * orders.mass[:, None]
        return np.asarray(left @ np.take(x, orders.right, axis=0))

    largest = float(np.linalg.norm(products(sample.unmoved)[0], 2))
    test = ClassicalTest(
        title="Functional correlation test",
        name="X-squared",
        permuted=lambda orders: n * (products(orders) ** 2).sum(axis=(1, 2)),
        about=FUNCTIONAL,
        hypothesis="some functions of the two sides are correlated",
        law=ChiSquare(df) if is_plain else None,
        is_law_safe=is_plain and n >= FEWEST_ROWS_FOR_LAW and expected >= least_expected(df),
        seconds=cost.seconds(values=2 * x.size, multiply_adds=6 * sample.n * df),
        parameters={"df": df},
        estimate={"canonical correlation": min(largest, 1.0)},
    )
    return run(sample, test)


def _functions(sample: Sample, side: int, size: int, degree: int) -> Floats:
    """An orthonormal basis of B-splines on one side's ranks, and of its levels' indicators."""
    from scipy.interpolate import BSpline

    columns, codes = sample.split(side)
    levels = int(codes.max()) + 1
    width = size * columns.shape[1] + levels
    if width > MOST_FUNCTIONS:
        raise KstatError(
            f"{sample.name(side)} has {width:,} splines and levels, and functional_cor_test takes "
            f"up to {MOST_FUNCTIONS:,} on a side; use kernel_test"
        )
    require_memory(
        40.0 * sample.n * width, f"the functions of {sample.name(side)}", "use kernel_test"
    )
    knots = np.pad(np.linspace(0, 1, size - degree + 1), degree, mode="edge")
    splines = BSpline(knots, np.eye(size), degree)
    # Each set of functions adds up to a constant, so its first can go.
    parts: list[Floats] = [
        splines(rank_shares(column, sample.strata, sample.mass))[:, 1:] for column in columns.T
    ]
    parts.append(indicators(codes)[:, 1:])
    basis = orthonormal(np.hstack(parts), sample.strata, sample.mass)
    if basis.shape[1] == 0:
        raise KstatError(f"{sample.name(side)} lies within one spline; raise n_basis or degree")
    if basis.shape[1] >= sample.cases - sample.strata.max() - 1:
        raise KstatError(
            f"the {basis.shape[1]:,} functions of {sample.name(side)} fit any {sample.cases:,} "
            "rows exactly; lower n_basis and degree, or use kernel_test"
        )
    return basis
