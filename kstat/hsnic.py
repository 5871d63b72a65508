"""The normalised criterion HSNIC, and the χ² divergence that it estimates."""

from dataclasses import replace
from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.codes import rank_quantiles
from kstat.conditional import require_use_of_regressor, run_conditional_hsnic
from kstat.formula import ModelFrame
from kstat.grams.effect import Association
from kstat.grams.low_rank import LARGEST_COVARIANCE, FeatureSums, scatter
from kstat.grams.routes import Rank
from kstat.hsic.joint import on_any_formula
from kstat.hsic.methods import EFFECT
from kstat.hsic.pipeline import run
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import (
    EPSILON,
    RESAMPLES,
    Bandwidth,
    Cluster,
    Estimator,
    KernelChoice,
    NaAction,
    NullChoice,
    Seed,
)
from kstat.inference.problem import KernelTest, Problem
from kstat.inference.samples import FormulaOrX
from kstat.inference.scheme import is_categorical
from kstat.kernels.block import KernelBlock
from kstat.kernels.distances import median_distance
from kstat.kernels.features import FeatureMap, exact_features, nystrom
from kstat.kernels.pca import whitening
from kstat.kernels.points import Points
from kstat.kernels.radial import Gaussian, Smooth
from kstat.regression.covariates import Regressor
from kstat.results import About, HTest

# These bound the cost of the χ² divergence, which is an estimate and bears on no p-value.
MOST_ROWS, MOST_FUNCTIONS, MOST_LEVELS = 100_000, 32, 5000
NEGLIGIBLE = 1e-9


def chi_square_divergence(y: KernelBlock, x: KernelBlock) -> float:
    """HSNIC less its permutation mean, with each spectrum cut off after about n^0.4 functions.

    The ε that tests best keeps so many that their noise drowns the estimate. Levels are all kept.
    """
    if y.n > MOST_ROWS and (y.points.numeric or x.points.numeric):
        rows = (y if y.points.numeric else x).points.representatives(MOST_ROWS)
        y, x = (replace(side, points=side.points.sample(rows)) for side in (y, x))
    n = y.points.cases
    functions = int(min(n**0.4, MOST_FUNCTIONS))
    y, x = _evened(y, functions), _evened(x, functions)
    maps = _features(y, functions), _features(x, functions)
    sums = FeatureSums.of(maps[0], y.points, maps[1], x.points)
    whitened, degrees = sums.cross_scatter(), 1
    for features, moments in zip(maps, (sums.y, sums.x), strict=True):
        if features.is_sparse:
            # Indicators are orthogonal already, and centring takes one degree of freedom.
            whitened = whitened.T / np.sqrt(moments.diagonal()[:-2])
            degrees *= features.rank - 1
            continue
        axes = whitening(scatter(moments), floor=NEGLIGIBLE)
        whitened = whitened.T @ (axes if features.kept is None else axes[:, :functions])
        degrees *= whitened.shape[1]
    return float(max(np.square(whitened).sum() - degrees / (n - 1), 0.0))


def _evened(embedding: KernelBlock, functions: int) -> KernelBlock:
    """The block on its ranks, which leave the divergence as it is and no row isolated."""
    points = embedding.points
    if points.positions is not None or not any(
        isinstance(k, Smooth) for k in embedding.kernel.leaves
    ):
        return embedding
    ranks = tuple(_arcsine_ranks(column, points.mass) for column in points.coordinates)
    ranked = Points(points.n, ranks, points.nominal, masses=points.masses)
    width = median_distance(ranked, mismatch=1.0) * min(1, 5 / functions ** (1 / points.width))
    return KernelBlock(Gaussian(width, mismatch=1.0), ranked, embedding.name)


def _arcsine_ranks(column: Floats, mass: Floats | None) -> Floats:
    # The arcsine gives the tails, where much of the divergence lies, a finer resolution.
    return np.arcsin(2 * rank_quantiles(column, mass) - 1)[:, None]


def _features(embedding: KernelBlock, functions: int) -> FeatureMap:
    exact = exact_features(embedding)
    if exact and exact.rank <= (MOST_LEVELS if exact.is_sparse else LARGEST_COVARIANCE):
        return exact
    return nystrom(embedding, 2 * functions, NEGLIGIBLE)


def _estimates(association: Association) -> dict[str, float]:
    return {"HSNIC": association.n**2 * association.biased}


def _divergence(problem: Problem) -> dict[str, float]:
    if not problem.scheme.is_plain or problem.model.partitions:
        return {}
    return {"chi2_divergence": chi_square_divergence(problem.pair.y, problem.pair.x)}


HSNIC = KernelTest(
    "Normalised kernel independence test (HSNIC)",
    "HSNIC",
    groups=False,
    factor=None,
    estimates=_estimates,
    further_estimates=_divergence,
    about=About(
        "Independence was tested with the squared norm of the normalised cross-covariance "
        "operator, which is the sum of the squared kernel canonical correlations." + EFFECT,
        ("fukumizu2008",),
    ),
)


@entry_point
@documented(cite=("fukumizu2008",))
def hsnic_test(
    formula: FormulaOrX,
    data: Any = None,
    *,
    kernel: KernelChoice = None,
    bandwidth: Bandwidth = "median",
    scale: bool = True,
    exponent: float = 1.0,
    epsilon: float | None = None,
    estimator: Estimator = "biased",
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    rank: Rank = "auto",
    regressor: Regressor = "auto",
    cluster: Cluster = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test independence by the normalised criterion, which weighs fine structure as much as coarse.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ x1 + x2"``, or ``"y ~ x | z"`` for independence given z.
    {shared}

    Returns
    -------
    HTest
        The estimates are ``HSNIC``, ``effect`` and, for exchangeable rows, ``chi2_divergence``,
        which has its own ε and its bias removed.

    Notes
    -----
    With G a block's centred Gram matrix on n rows, and R = G(G + nεI)⁻¹,

        HSNIC = tr(R_y R_x),

    the sum of the squared kernel canonical correlations. As ε falls it estimates the χ² divergence
    of the joint law from the product of its margins, whatever the kernels. Given z it is
    tr(R_ÿ M R_ẍ M), where M = I - R_z, and ÿ and ẍ are y and x each joined with z.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> result = kstat.hsnic_test("species ~ island", penguins, rng=1)
    >>> round(result.estimate["chi2_divergence"], 3)
    0.859
    """
    call = Call.of(hsnic_test, locals())
    require_use_of_regressor(call)

    def two_blocks(call: Call, model: ModelFrame) -> HTest:
        if model.given is None or (is_categorical(model) and "regressor" not in call.changed):
            return run(HSNIC, call, model)
        return run_conditional_hsnic(call, model)

    return on_any_formula(two_blocks, call.with_options(epsilon=epsilon or EPSILON))
