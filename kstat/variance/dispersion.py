"""Whether groups are equally spread about their centroids."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.laws import FisherF
from kstat.codes import dense_codes, rows_by_code, stratum_means, summing_matrix
from kstat.errors import KstatError, first_few
from kstat.formula import Block, Variable
from kstat.grams.routes import Rank
from kstat.inference.calibrate import NO_EVIDENCE
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import (
    RESAMPLES,
    Cluster,
    KernelChoice,
    NaAction,
    NullChoice,
    OneBandwidth,
    Seed,
)
from kstat.inference.result import build_result
from kstat.inference.samples import FormulaOrGroup, Values
from kstat.inference.scheme import strata_of
from kstat.inference.statistic import nothing_to_test
from kstat.results import About, Details, HTest, NullDistribution
from kstat.results.data_figures import data_figure
from kstat.results.ordination import ordination_figures, shown_rows
from kstat.variance.design import as_columns
from kstat.variance.model import LinearModel, bare_design, read_left
from kstat.variance.nulls import judge
from kstat.variance.response import Response

# Derived: two rows are equally far from their centroid, so they show no error of that distance.
FEWEST_UNITS = 3
EXACT_RATIO = 1e13

ABOUT = About(
    "The groups were compared by their rows' mean distance from the group's centroid. The "
    "distances were corrected for the centroids' being estimated, and their means compared by a "
    "ratio that does not assume them equally variable.",
    ("anderson2006", "brunner1997"),
)


@entry_point
@documented(cite=ABOUT.references)
def dispersion_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    kernel: KernelChoice = None,
    bandwidth: OneBandwidth | None = None,
    scale: bool | None = None,
    exponent: float | None = None,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    rank: Rank = "auto",
    cluster: Cluster = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether groups are equally spread about their centroids, wherever those lie.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, with any left side that `anova` takes. With ``| strata`` each group has a
        centroid in each stratum, and groups are compared within strata.
    kernel : str, Kernel or callable, optional
        Measures distances in the kernel's space. By default they are Euclidean, or as given.
    bandwidth, scale, exponent, null : optional
        As in `anova`.
    {shared}

    Returns
    -------
    HTest
        ``estimate[group]`` is that group's mean distance from its centroid, as in vegan's
        ``betadisper(type = "centroid")``. ``parameters["Levene's F"]`` is the F of those distances.

    Notes
    -----
    Row i of a group of m lies eᵢ from the centroid, at the distance zᵢ = ‖eᵢ‖; a negative square
    counts as 0. Small groups lie closer to their own centroid, and skew makes its error matter, so
    the test is `anova`'s, on

        √(m/(m − 1))·(z̄ + √((m − 1)/(m − 2))·(zᵢ − z̄ − ⟨ū, eᵢ⟩)),

    where ū is the group's mean of eᵢ/zᵢ. The bracket is the row's influence on z̄, and its factor
    allows for the distances' being correlated. The p-value is also at least that of the classical
    F test of these values. Groups of fewer than three rows, or clusters, are left out of the test.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> result = kstat.dispersion_test("body_mass_g ~ species", penguins, rng=1)
    >>> {species: round(distance) for species, distance in result.estimate.items()}
    {'Adelie': 375, 'Chinstrap': 294, 'Gentoo': 423}
    """
    call = Call.of(dispersion_test, locals())
    model = strata_of(call.model_frame(groups=True), call.name)[0]
    model, response, unit, details = read_left(model, call)
    right, rows = model.blocks[1], bare_design(model)
    [groups] = right.variables
    distances, scores = np.empty((2, model.n))
    for cell in rows_by_code(dense_codes(groups.values, rows.strata)):
        units = None if model.cluster is None else dense_codes(model.cluster.values[cell])
        distances[cell], scores[cell] = _distances(response.take(cell), rows.counts[cell], units)
    kept = np.flatnonzero(~np.isnan(scores))
    if len(np.unique(groups.values[kept])) < 2:
        raise KstatError(
            f"a spread takes {FEWEST_UNITS} rows (or clusters) in a group and stratum, and fewer "
            f"than two groups of {groups.name} have them; merge some, or for paired rows pass the "
            "subjects as cluster="
        )
    if len(kept) < model.n:
        small = [groups.levels[code] for code in np.unique(groups.values[np.isnan(scores)])]
        model = model.noted(
            f"Left out of the test: the rows of {first_few(small)} that share their centroid with "
            f"fewer than {FEWEST_UNITS - 1} other rows (or clusters)."
        )
    tested = model.take(kept)
    terms = [as_columns(tested.blocks[1].variables[0])]
    fitted = LinearModel.of(tested, Response.of_features(scores[kept, None]), terms, [()])
    if not (df := fitted.bases[0].shape[1]):
        raise KstatError(f"no stratum has {FEWEST_UNITS} rows in two groups of {groups.name}")
    statistic = fitted.statistic(0, call.options.null, keeps_draws=True)
    if np.abs(statistic.reduced.values).max() > 1e-7 * distances.max() > 0:
        judged = judge(statistic, fitted.scheme, call.options, call.generator())
        if call.options.null == "auto" and judged.kind != "spectral":
            judged = _no_bolder_than_f(judged, fitted)
    else:
        judged = nothing_to_test("All rows are equally far from their centroids.")
    levene = _pooled_f(replace(fitted, response=Response.of_features(distances[kept, None])))
    # Distances that are constant within the groups leave only rounding error to divide by.
    levene = np.inf if levene > EXACT_RATIO else levene
    judged = replace(judged, observed=np.inf) if judged.observed > EXACT_RATIO else judged
    distances[distances < (1e-7 if response.signs is None else 1e-14)] = 0
    means = unit * stratum_means(distances, groups.values, rows.counts)
    shown = Block((Variable("distance from the centroid", "numeric", unit * distances[:, None]),))
    spreads = replace(model, blocks=(shown, right))
    inner = response.take(shown_rows(model)).matrix() * unit * unit
    details += Details(
        parameters={"df": df, "Levene's F": levene},
        about=ABOUT,
        figures={
            "data": partial(data_figure, spreads, groups=True),
            **ordination_figures(model, inner, groups=True),
        },
    )
    return build_result(
        call,
        model,
        "Test of equal dispersions",
        judged,
        details,
        groups=True,
        aspect="spread",
        observed=spreads,
        hypothesis="the mean distances from the centroids differ",
        estimate=dict(zip(groups.levels, means, strict=True)),
    )


def _pooled_f(fitted: LinearModel) -> float:
    """The classical F of the model's one term."""
    independent = replace(fitted, design=replace(fitted.design, clusters=None))
    return independent.statistic(0, "permutation").ratio


def _no_bolder_than_f(judged: NullDistribution, fitted: LinearModel) -> NullDistribution:
    """A small group that has missed the rare values has distances with no spread to resample."""
    law, f = FisherF(fitted.bases[0].shape[1], fitted.design.residual_df), _pooled_f(fitted)
    if (pvalue := float(law.sf(np.asarray(f)))) <= judged.pvalue or judged.pvalue > NO_EVIDENCE:
        return judged
    details = judged.details + Details(
        about=About("The classical F test gave a larger p-value still, which is the one shown.")
    )
    return NullDistribution(
        "asymptotic", limit=law, observed=f, pvalue=pvalue, title="F law", details=details
    )


def _distances(cell: Response, counts: Floats, clusters: Integers | None) -> tuple[Floats, Floats]:
    """Each row's distance from the centroid, and its corrected value; NaN if there are too few."""
    cases, shares = counts.sum(), counts / counts.sum()
    cell = cell.mapped(lambda values: values - shares @ values)
    squares = np.maximum(cell.squares, 0)
    distances = np.sqrt(squares)
    units = cases if clusters is None else clusters.max() + 1
    if units < FEWEST_UNITS:
        return distances, np.full(len(counts), np.nan)
    # The centroid's own variance, over the rows' mean square, is what their distances lack.
    lack = 1 / (cases - 1)
    if clusters is not None:
        errors = cell.mapped((summing_matrix(clusters) * shares).__matmul__).squares.sum()
        lack = max(errors, 0) * units / (units - 1) / (shares @ squares or 1)
    is_apart = distances > 1e-7 * distances.max()
    pull = cell.times(np.divide(shares, distances, out=np.zeros_like(shares), where=is_apart))
    mean = shares @ distances
    # For normal errors, two squared distances have the correlation 1/(m - 1)².
    influence = (distances - mean - pull) * np.sqrt((units - 1) / (units - 2))
    return distances, np.sqrt(1 + lack) * (mean + influence)
