"""The three nulls by which a term is judged, of which the most cautious stands."""

from dataclasses import replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.laws import FisherF
from kstat.inference.calibrate import NO_EVIDENCE, calibrate, require_fitting_null
from kstat.inference.options import Options
from kstat.inference.scheme import ResamplingScheme
from kstat.nulls.skewness import missed_variance
from kstat.results import About, Details, NullDistribution
from kstat.results.plot_columns import some_rows
from kstat.variance.design import EXACT_FIT, Design
from kstat.variance.statistic import TINY, TermStatistic

COSINE_ROWS = 300
# By default the signs get so many draws first. They get no more if none of those reaches the
# statistic, or if their p-value is three standard errors below the largest of the others.
TRIAL_DRAWS = 999
# The skewness of the rows that carry a term counts as much as the pooled one when they have so many
# degrees of freedom. Tuned on two groups of 3 to 60 rows, and checked by the panel anova-untuned.
OWN_SKEWNESS_DF = 12

THREE_NULLS = About(
    "Residuals of the rest of the model were permuted. Where that gave a p-value of "
    f"{NO_EVIDENCE} or less, it was found again by giving them random signs, which keep each row's "
    "own spread, and from an F law that allows for unequal spreads and for skewness. The largest "
    "p-value stands.",
    ("freedman1983", "wu1986", "brunner1997", "welch1947", "johnson1978"),
)


def judge(
    statistic: TermStatistic, scheme: ResamplingScheme, options: Options, rng: np.random.Generator
) -> NullDistribution:
    """Under "auto", the limit law where it is safe; else the most cautious of three nulls.

    Permutations are exact for errors that are alike, however skewed. Signs suit symmetric errors,
    however unlike; but a tiny group has too few patterns of signs, and there the F law serves.
    """
    # Clusters are exchanged by the statistic itself, and it gives counted cases their own signs.
    shuffled, signed = replace(scheme, clusters=None), replace(scheme, masses=None)
    if options.null == "bootstrap":
        return calibrate(statistic, signed, options, rng)
    if options.null == "permutation":
        require_fitting_null(statistic, scheme, options.null)
    first = calibrate(statistic, shuffled, options, rng)
    if options.null != "auto" or first.draws is None:
        return first
    largest, count = first, len(first.draws) if first.mc_error else options.n_resamples
    if first.pvalue <= NO_EVIDENCE:
        largest = max(first, against_f(statistic), key=lambda null: null.pvalue)
        trial = [TRIAL_DRAWS] * (not options.is_count_passed and count > TRIAL_DRAWS)
        for draws in (*trial, count):
            wanted = replace(options, null="bootstrap", n_resamples=draws, is_count_passed=True)
            signs = calibrate(statistic, signed, wanted, rng)
            reached = signs.n_extreme or 0
            if draws < count and reached + 3 * reached**0.5 <= largest.pvalue * draws:
                break
        else:
            largest = max(largest, signs, key=lambda null: null.pvalue)
    return replace(largest, details=Details(notes=first.details.notes, about=THREE_NULLS))


def against_f(statistic: TermStatistic) -> NullDistribution:
    """Box's approximation: an F law whose two sums have the variances of normal errors.

    The numerator's degrees of freedom follow from the units' spreads under the null. The
    denominator's are the fewer of those that the design gives (Bell and McCaffrey 2002) and those
    that the residuals' spreads give (Welch 1947). The statistic is corrected for skewness.
    """
    design, basis, weights = statistic.design, statistic.basis, statistic.weights
    counts, leverages, ratio = design.counts, np.vecdot(basis, basis), statistic.ratio
    units = np.arange(len(basis)) if design.clusters is None else design.clusters
    shown = sum(statistic.reduced.mapped(score.__matmul__).squares for score in statistic.scoring)
    spreads = (np.maximum(shown, 0) / (np.bincount(units, counts * leverages) + TINY))[units]
    scatter = design.along(basis, basis * (spreads / (spreads.max() or 1))[:, None])

    shares = np.vecdot(basis @ scatter, basis) / (scatter.trace() or 1)
    if design.clusters is None:
        noises = counts * weights / (leverages + TINY)
        df = 1 / (noises @ shares**2 + TINY)
    else:
        df = 1 / (weights @ np.bincount(units, counts * shares) ** 2 + TINY)
    if (explained := statistic.observed[0]) > 0 and not statistic.is_pooled:
        fitted, errors = _leading_direction(statistic)
        if design.clusters is None:
            variances = _local_variances(design, errors)
            shares = leverages * variances / (counts @ (leverages * variances))
            # Welch's own form, in which the squares of estimated variances lose their bias.
            unbiased = (1 - design.leverages) / (1 + design.leverages)
            squares, cubes = _moments(design, errors, variances, df / (df + OWN_SKEWNESS_DF))
            df = min(df, max(1 / (noises @ (shares**2 * unbiased) + TINY) - 2, 1))
            missed = missed_variance(counts * fitted**2 * squares, counts * fitted**3 * cubes)
        else:
            scores = np.bincount(units, counts * fitted * errors).astype(float)
            missed = missed_variance(scores**2, scores**3)
        ratio /= 1 + ratio * missed / explained
    width = _dimensions(statistic, units)
    law = FisherF(width * scatter.trace() ** 2 / np.square(scatter).sum(), width * df)
    pvalue = float(law.sf(np.asarray(ratio)))
    return NullDistribution(
        "asymptotic", limit=law, observed=ratio, pvalue=pvalue, title="Box's F law"
    )


def _leading_direction(statistic: TermStatistic) -> tuple[Floats, Floats]:
    """The term's fit, of length 1, and the residuals' products with its largest effect."""
    design, basis = statistic.design, statistic.basis
    products = statistic.reduced.times(basis * design.counts[:, None])
    leading = np.linalg.eigh(design.along(basis, products))[1][:, -1:]
    return (basis @ leading)[:, 0], design.residuals(products @ leading)[:, 0]


def _local_variances(design: Design, errors: Floats) -> Floats:
    """For each row, the variance among the rows of a like design: in a cell, that cell's."""
    found = design.smoothed(errors**2) / design.smoothed(
        np.maximum(1 - design.leverages, EXACT_FIT)
    )
    return np.asarray(np.maximum(found, EXACT_FIT * found.max() + TINY**0.5))


def _moments(
    design: Design, errors: Floats, variances: Floats, own: float
) -> tuple[Floats, Floats]:
    """Each row's estimates of its second and third moments.

    A few rows that have missed the long tail also look symmetric. So their skewness has only the
    weight ``own``, and that of all the standardised residuals has the rest.
    """
    free = np.maximum(1 - design.leverages, EXACT_FIT)
    # To first order, these factors make good what fitting takes from each moment.
    squares, cubes = errors**2 / free, errors**3 * (1 + 1.5 * design.leverages) / free**1.5
    pooled = np.average(cubes / variances**1.5, weights=design.counts * free)
    return squares, own * cubes + (1 - own) * pooled * variances**1.5


def _dimensions(statistic: TermStatistic, units: Integers) -> float:
    """How many the errors fill: 1 over the mean squared cosine of two units' residuals."""
    design, rows = statistic.design, some_rows(len(units), COSINE_ROWS)
    residuals = statistic.reduced.mapped(lambda values: design.residuals(values)[rows])
    squares = residuals.squares
    kept = np.flatnonzero(squares > EXACT_FIT * np.abs(squares).max())
    apart = units[rows[kept], None] != units[rows[kept]]
    if not apart.any():
        return 1.0
    cosines = residuals.take(kept).matrix() ** 2 / np.outer(squares[kept], squares[kept])
    # Fitting alone correlates the residuals so much.
    cases = design.counts.sum()
    fitted = (cases / design.residual_df - 1) / (cases - 1)
    return float(max(1, (1 - fitted) / max(cosines[apart].mean() - fitted, EXACT_FIT)))
