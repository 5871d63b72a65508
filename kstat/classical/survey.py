"""Design-based tests of association: a correlation, and a table with Rao and Scott's correction.

Both rest on the weighted products U = Σ w x̃⊗ỹ of two orthonormal bases. A unit's score is the mean
of its scores in the two regressions, of y on x and of x on y, so the sides can be swapped. For one
column on each side that is the influence of r, xy - r(x² + y²)/2.

Where two rare values happen not to meet, the scores show too little variance. So whatever the rows
lack of the variance that independence would give them is added, at the working design effect.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kstat.arrays import Floats, Integers
from kstat.classical.laws import LEAST_UNEXPLAINED, FisherF, StudentT
from kstat.classical.robust import (
    LINEARISED,
    RobustFit,
    Uncertainty,
    Units,
    df_of_quantile,
    missed_variances,
)
from kstat.classical.runner import ClassicalTest, fixed
from kstat.classical.sample import Sample
from kstat.classical.scores import orthonormal
from kstat.codes import dense_codes, indicators, rows_by_code
from kstat.errors import KstatError
from kstat.results import About
from kstat.runtime import require_memory

RAO_SCOTT = About(
    "The statistic is that of the weighted table, scaled to the number of rows. It was referred to "
    "an F law by Rao and Scott's second-order correction, from linearised variances corrected for "
    "leverage.",
    ("rao1984", "bell2002"),
)

# Derived: a group of two keeps half its variance. A level of one row keeps none, but it is
# imputed, and must not use up the degrees of freedom of the whole table.
LEAST_COUNTED = 0.5
# Clusters that are all balanced alike have no variance; this keeps rounding from being evidence.
LEAST_EFFECT = 1e-6
# Derived: two clusters leave a correlation no degree of freedom.
FEWEST_CLUSTERS = 3
# Beside a row with more of the weight, all others are rare values that meet by necessity. With
# one heavy row among 43 or 300, the level held at 97% and failed at 99.6%.
MOST_SHARE = 0.98


@dataclass(frozen=True, eq=False)
class Products:
    """U, its units' ``scores``, and the traces of its covariance under several models.

    Were the rows a simple random sample, the trace would be ``plain`` as they are, and ``null``
    under independence. ``inflation`` is the working design effect, and ``uncertainty`` that of
    the scores' sum of squares, in whichever regression it is less: either would hold.
    """

    products: Floats
    scores: Floats
    plain: float
    null: float
    inflation: float
    uncertainty: Uncertainty

    @classmethod
    def of(cls, units: Units, strata: Integers, z: Floats, y: Floats, x: Floats) -> "Products":
        """For two bases that are orthonormal, centred within strata and orthogonal to z."""
        mass, on_x, on_y = units.mass, *(RobustFit(units, strata, z, *s) for s in ((x, y), (y, x)))
        scores = (on_x.scores + on_y.scores.mT).reshape(len(units.copies), -1) / 2
        e, f = on_x.residuals, on_y.residuals
        xx, yy = np.vecdot(x, x), np.vecdot(y, y)
        squares = (
            xx * np.vecdot(e, e) + yy * np.vecdot(f, f) + 2 * np.vecdot(x, f) * np.vecdot(y, e)
        )
        sizes, *sides = (np.bincount(strata, mass * each) for each in (1, xx, yy))
        inflations, models = [], []
        for fit in (on_x, on_y):
            square, trace = fit.pieces(fit.influence)
            whole = units.copies @ trace
            noise = square * (1 - fit.shared**2) / np.maximum(fit.kept, LEAST_COUNTED)
            inflations.append(whole / fit.influence.shape[1])
            noise /= fit.residuals.shape[1] * whole**2
            models.append(Uncertainty(trace / whole, noise, units.copies))
        surer = max(models, key=Uncertainty.df)
        null, plain = float(sides[0] @ (sides[1] / sizes)), float(mass @ squares / 4)
        return cls(on_x.contrasts.ravel(), scores, plain, null, np.mean(inflations), surer)

    def variance(self, copies: Floats, expected: float) -> float:
        """tr V, with whatever the rows lack of the ``expected`` trace."""
        unseen = max(expected - self.plain, 0) * self.inflation
        seen = copies @ np.vecdot(self.scores, self.scores)
        return float(max(seen + unseen, LEAST_EFFECT * expected))


def _units(sample: Sample) -> Units:
    units, cluster = Units.of(sample), sample.model.cluster
    if cluster is not None and len(units.copies) < FEWEST_CLUSTERS:
        raise KstatError(
            f"{sample.call.name} needs {FEWEST_CLUSTERS} clusters, and {cluster.name} has "
            f"{len(units.copies)}; to compare within its levels, put it behind the bar"
        )
    return units


def _require_shared_weight(units: Units, strata: Integers) -> None:
    """Refuse a table if most of its weight is in strata that are in effect one row."""
    totals = np.bincount(strata, units.mass)
    is_lone = units.weights > MOST_SHARE * totals[strata]
    if units.mass[is_lone & (np.bincount(strata)[strata] > 1)].sum() > totals.sum() / 2:
        raise KstatError(
            f"one row holds over {MOST_SHARE:.0%} of the weight of a table or of a stratum, so the "
            "variance is unknown; trim the weights"
        )


def survey_correlation(
    test: ClassicalTest, sample: Sample, z: Floats, y: Floats, x: Floats
) -> ClassicalTest:
    """The test of r between two unit residuals, by t = atanh r over its standard error."""
    units = _units(sample)
    found = Products.of(units, sample.strata, z, y[:, None], x[:, None])
    bound = 1 - LEAST_UNEXPLAINED
    r = float(np.clip(found.products[0], -bound, bound))
    error = math.sqrt(found.variance(units.copies, (1 - r**2) ** 2 * found.null)) / (1 - r**2)
    share = sample.direction.tail_share(sample.call.options.conf_level)
    centre, df = math.atanh(r), found.uncertainty.df((math.atanh(r) / error) ** 2)
    margin = -error * float(stdtrit(df_of_quantile(found.uncertainty.df, share), share))
    ends = tuple(math.tanh(centre + side * margin) for side in (-1, 1))
    ends = (round(r), round(r)) if abs(r) == bound else ends
    return replace(
        test,
        title=f"Design-based {test.title}",
        permuted=fixed(centre / error),
        about=test.about + LINEARISED,
        law=StudentT(df),
        is_law_safe=True,
        can_permute=False,
        parameters={"df": df},
        interval=sample.direction.interval(ends[0], ends[1], bound=1),
    )


def rao_scott(
    test: ClassicalTest, sample: Sample, y: Integers, x: Integers, is_pooled: bool
) -> ClassicalTest:
    """Pearson's statistic added over the strata, or if it ``is_pooled`` Mantel and Haenszel's.

    X²/(dδ) is F, for d degrees of freedom and the mean design effect δ. Its first degrees of
    freedom, tr² V/tr V², are fewer than d if the design effects differ.
    """
    units, parts = _units(sample), []
    size = 24.0 * len(units.copies) * float(test.parameters["df"])
    require_memory(size, "the rows' scores", "merge some levels, or use kernel_test")
    tables = [np.arange(sample.n)] if is_pooled else rows_by_code(sample.strata)
    for rows in tables:
        own, strata = units.take(rows), dense_codes(sample.strata[rows])
        levels = (dense_codes(side[rows]) for side in (y, x))
        u, v = (orthonormal(indicators(c)[:, 1:], strata, own.mass) for c in levels)
        if u.size and v.size:
            _require_shared_weight(own, strata)
            parts.append(Products.of(own, strata, u[:, :0], u, v))
    # Each part is scaled so that a simple random sample would give its products unit variances.
    scales = [len(part.products) / part.null for part in parts]
    scaled = list(zip(scales, parts, strict=True))
    statistic = sum(scale * part.products @ part.products for scale, part in scaled)
    means = np.array(
        [len(p.products) * p.variance(units.copies, p.null) / max(p.plain, p.null) for p in parts]
    )
    scores = np.hstack([math.sqrt(scale) * part.scores for scale, part in scaled])
    d = scores.shape[1]
    df = _box_df(scores, units.copies)
    shown = sample.observed(test.permuted)
    missed = sum(_missed(units.take(rows), y[rows], x[rows]) for rows in tables)
    mean = (means.sum() + missed) * (shown / statistic if statistic > 1e-12 else 1)
    # The parts' pieces add up within each unit.
    weights, models = means / means.sum(), [part.uncertainty for part in parts]
    shares, noise = weights @ [m.shares for m in models], weights**2 @ [m.noise for m in models]
    # Design effects that differ put the noise in fewer dimensions.
    df_error = Uncertainty(shares, noise * d / df, units.copies).df(df * shown / mean)
    return replace(
        test,
        title=f"{test.title} with Rao and Scott's correction",
        about=test.about + RAO_SCOTT,
        law=FisherF(df, df_error, mean),
        is_law_safe=True,
        can_permute=False,
        parameters={"design effect": mean / d, "df": df, "denom df": df_error},
    )


def _missed(units: Units, y: Integers, x: Integers) -> float:
    """What the `missed_variances` of one table add to the mean of Pearson's statistic."""
    if not np.ptp(units.weights):
        return 0.0
    y, x, size = dense_codes(y), dense_codes(x), units.mass.sum()
    rows, columns = (size / np.bincount(side, units.mass) - 1 for side in (y, x))
    return float(rows @ missed_variances(units, y, x) @ columns / size)


def _box_df(scores: Floats, copies: Floats) -> float:
    """tr² V/tr V², each estimated without bias from the pairs of different units."""
    covariance, own = (scores.T * copies) @ scores, copies @ np.vecdot(scores, scores) ** 2
    top, bottom = np.trace(covariance) ** 2 - own, (covariance**2).sum() - own
    return float(np.clip(top / bottom, 1, len(covariance)) if bottom > 0 else len(covariance))
