"""Random fields in z: models of an effect that both sides share and that the regressions missed.

The constants were tuned on the panels conditional-learned and conditional-learned-60, against the
power on conditional-power and conditional-few-power.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from kstat.arrays import Floats
from kstat.regression.covariates import Covariates
from kstat.regression.projection import (
    Projection,
    cbind,
    combine,
    row_squares,
    squares,
    unit_length,
)

# The field's kernel narrows, by at most so many steps, while the estimate's standard error is below
# this share of the sum's own. In more columns than FIELD_COLUMNS it starts wider.
MOST_NARROWINGS, AFFORDABLE_ERROR, FIELD_COLUMNS = 4, 0.35, 7
# A rough field's share h of the variance, and the rate at which its correlation decays.
ROUGH_SHARE, ROUGH_DECAY = 0.6, 2.0
# The log prior odds of that field are J - DOUBT, but no more than MOST_ODDS.
DOUBT, MOST_ODDS = 0.5, 0.7
LEAST_SPARE = 8


def rough_field_evidence(z: Covariates, span: Projection, pair: Floats) -> float:
    """The log odds that the sum u of two residuals holds a rough field, and not noise alone.

    A shared effect is twice as large in the sum, and dependence given z leaves the sum white. The
    field has the Laplace kernel K, whose paths are rough enough to stand for jumps. With M the
    residual projection, ν its rank and A = MKM scaled to trace ν, u has covariance
    Σ = hA + (1 - h)I up to a factor. For u of unit length the restricted log likelihood ratio is
    J - ν/2·log uᵀΣ⁻¹u, with J = -½·log det Σ on the range of M.

    J grows with the design's power to tell the two apart. Where it is small the ratio is mostly
    chance, so the prior odds are set against the field.
    """
    spare = span.n - span.df
    distances = cdist(z.columns, z.columns, "cityblock")
    for codes in z.factors:
        distances += codes != codes[:, None]
    kernel = np.exp(distances * (-ROUGH_DECAY / (z.columns.shape[1] + len(z.factors))))
    covariance = span.residuals(span.residuals(kernel).T)
    total = unit_length(unit_length(span.residuals(pair)).sum(axis=1))
    if spare < LEAST_SPARE or covariance.trace() < 1e-9 * span.n or not total.any():
        return 0.0
    covariance *= ROUGH_SHARE * spare / covariance.trace()
    covariance[np.diag_indices(span.n)] += 1 - ROUGH_SHARE
    factor = linalg.cholesky(covariance, lower=True)
    information = span.df / 2 * np.log(1 - ROUGH_SHARE) - np.log(factor.diagonal()).sum()
    whitened = linalg.solve_triangular(factor, total, lower=True)
    ratio = information - spare / 2 * np.log(whitened @ whitened)
    return float(ratio + min(information - DOUBT, MOST_ODDS))


@dataclass(frozen=True, eq=False)
class RandomField:
    """The bias from a smooth effect of z that is spread too thin for either regression to see.

    Let what both missed be one Gaussian random field with covariance τK, and let M be a side's
    residual projection. With A = M_y K M_x, the bias of r_yᵀr_x is τ·tr A. Regressing the products
    r_y,i r_x,j on A_ij, beside what dependence given z would give, estimates τ (Haseman and Elston
    1972). ``offset`` is tr A/tr(M_y M_x), and ``scale`` turns the regression's sum into the bias.
    """

    kernel: Floats
    spans: tuple[Projection, Projection]
    offset: float
    scale: float

    @classmethod
    def of(
        cls, z: Covariates, spans: tuple[Projection, Projection], noises: list[Floats]
    ) -> "RandomField":
        """Traces are estimated from each side's standard normal ``noises`` (Hutchinson 1989)."""
        exponent = _widest_exponent(z)
        kernel, probes = np.empty_like(exponent), cbind(noises)
        own = [(spans[at].residuals(noises[at]), spans[1 - at]) for at in (0, 1)]
        both = cbind(other.residuals(noise) for noise, other in own)
        spare = max(np.sum(probes * both) / probes.shape[1], 1)
        for _ in range(MOST_NARROWINGS + 1):
            exponent *= 2
            # The floor keeps clear of subnormal numbers, which are slow.
            np.exp(np.maximum(exponent, -30, out=exponent), out=kernel)
            images = cbind(other.residuals(_times(kernel, noise)) for noise, other in own)
            trace = max(np.sum(probes * images) / probes.shape[1], 0)
            information = squares(images - trace / spare * both).mean() + 1e-9
            if trace**2 > AFFORDABLE_ERROR**2 * information * spare:
                break
        return cls(kernel, spans, trace / spare, trace / information)

    def shared(self, side: int, residuals: Floats) -> Floats:
        """Functions whose products with the other side's residuals sum to the estimated bias."""
        smoothed = _times(self.kernel, self.spans[side].residuals(residuals))
        smoothed = self.spans[1 - side].residuals(smoothed)
        return self.scale * (smoothed - self.offset * residuals)


def _times(kernel: Floats, functions: Floats) -> Floats:
    return combine(kernel.T, functions.astype(kernel.dtype)).astype(float)


def _widest_exponent(z: Covariates) -> Floats:
    """The logarithm of a Gaussian kernel on z, which in many columns is nearly linear."""
    columns, width = z.columns.astype(np.float32), z.columns.shape[1] + len(z.factors)
    exponent, halves = columns @ columns.T, row_squares(columns) / 2
    exponent -= halves
    exponent -= halves[:, None]
    for codes in z.factors:
        exponent -= codes != codes[:, None]
    exponent *= min(1, FIELD_COLUMNS / width) / width
    return np.asarray(exponent)
