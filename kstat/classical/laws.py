"""The limit laws of the classical tests, their tails, and when they can be trusted.

Each law is on its statistic's own scale. Those used for a lower or a two-sided tail are symmetric
about ``mean``.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice
from kstat.classical.orders import Mass
from kstat.results import Interval, Law
from kstat.results.null import Tail

Alternative = Literal["two.sided", "two-sided", "less", "greater"]

SIGNS = {"two.sided": 0, "less": -1, "greater": 1, "two-sided": 0}
TAILS: dict[int, Tail] = {0: "both", 1: "upper", -1: "lower"}
# Above rounding error, so that perfect correlations tie with each other.
LEAST_UNEXPLAINED = 1e-14
# Standardised values that are closer than this are equal but for rounding.
LEAST_STEP = 1e-9

# Set by judgement, down to LEAST_CELL_TOTAL, and checked by the classical-* panels.
# Past these a test at 5% would reject about 6% or more.
MOST_SKEW, MOST_SKEW_ONE_SIDED, MOST_STEP = 0.2, 0.08, 0.45
# Ranks have light tails unless nearly all are tied, so for them any kurtosis is a warning.
MOST_KURTOSIS, MOST_RANK_KURTOSIS = 1.5, 0.1
VARIANCE_RATIOS = 0.8, 1.05
# The χ² law needs each cell to expect Cochran's five rows, and with few degrees of freedom this
# total over their number.
LEAST_EXPECTED, LEAST_CELL_TOTAL = 5, 25
# A textbook interval stands unless the rows show a variance this many times the one it assumes
# (derived: that brings 95% down to 92%), and above it by this many standard errors (tuned on the
# benchmark classical-intervals).
LEAST_INFLATION, LEAST_EVIDENCE = 1.25, 1.5


@dataclass(frozen=True)
class Sidedness:
    """``sign`` is 1 for "greater", -1 for "less" and 0 for both."""

    sign: int

    @classmethod
    def of(cls, alternative: str) -> "Sidedness":
        """From R's spelling or SciPy's."""
        require_choice("alternative", alternative, SIGNS)
        return _SIDES[alternative]

    @property
    def name(self) -> str:
        return ("two.sided", "greater", "less")[self.sign]

    @property
    def tail(self) -> Tail:
        return TAILS[self.sign]

    def claim(self, subject: str, value: float = 0.0) -> str:
        """The alternative in R's words."""
        relation = ("not equal to", "greater than", "less than")[self.sign]
        return f"true {subject} is {relation} {value:.7g}"

    def tail_share(self, conf_level: float) -> float:
        """The chance that an interval may miss at each of its finite ends."""
        return (1 - conf_level) / (1 if self.sign else 2)

    def interval(self, low: float, high: float, bound: float = math.inf) -> Interval:
        """The interval, open towards the alternative."""
        return -bound if self.sign < 0 else low, bound if self.sign > 0 else high


_SIDES = {name: Sidedness(sign) for name, sign in SIGNS.items()}


class LimitLaw:
    """A law that is no weighted sum of chi-squares, and so has no spectrum."""

    spectrum: Floats | None = None


@dataclass(frozen=True)
class Normal(LimitLaw):
    mean: float = 0.0
    sd: float = 1.0

    def sf(self, x: Floats, /) -> Floats:
        return np.asarray(special.ndtr((self.mean - x) / self.sd))


@dataclass(frozen=True)
class StudentT(LimitLaw):
    df: float
    mean: float = 0.0
    sd: float = 1.0

    def sf(self, x: Floats, /) -> Floats:
        return np.asarray(special.stdtr(self.df, -x))


@dataclass(frozen=True)
class FisherF(LimitLaw):
    """``mean`` times an F variable."""

    df: float
    df_error: float
    mean: float = 1.0

    @property
    def sd(self) -> float:
        return self.mean * math.sqrt(2 / self.df + 2 / self.df_error)

    def sf(self, x: Floats, /) -> Floats:
        return np.asarray(special.fdtrc(self.df, self.df_error, np.maximum(x, 0) / self.mean))


@dataclass(frozen=True)
class ChiSquare(LimitLaw):
    df: float

    @property
    def mean(self) -> float:
        return self.df

    @property
    def sd(self) -> float:
        return math.sqrt(2 * self.df)

    def sf(self, x: Floats, /) -> Floats:
        return np.asarray(special.chdtrc(self.df, np.maximum(x, 0)))


def extremity(values: Any, centre: float | Floats, tail: Tail) -> Any:
    """The values, reflected where need be so that the large ones speak against the null."""
    if tail == "upper":
        return values
    return centre + (abs(values - centre) if tail == "both" else centre - values)


def law_pvalue(law: Law, values: float | Floats, tail: Tail, continuity: float = 0.0) -> Floats:
    """The p-value of each statistic. The law's parameters may be arrays too."""
    beyond = extremity(values, law.mean, tail) - continuity
    return np.minimum(law.sf(beyond) * (2 if tail == "both" else 1), 1.0)


def least_expected(df: float, total: float = LEAST_CELL_TOTAL) -> float:
    """The count that every cell must expect for the χ² law to be trusted."""
    return max(LEAST_EXPECTED, total / df)


def studentised(r: Any, df: float | Floats) -> Any:
    """Student's t for a correlation, or for each of an array. It stays finite at ±1."""
    return r * (df / np.maximum((1 - r) * (1 + r), LEAST_UNEXPLAINED)) ** 0.5


@dataclass
class Nonnormality:
    """Absolute skewness and excess kurtosis, and the least step between values in sds.

    Those of a permuted sum of products follow from its two sides', as their product. Each field
    is a number, or an array with an entry for each of many columns.
    """

    n: Any
    skew: Any
    kurtosis: Any
    step: Any

    @classmethod
    def from_moments(cls, n: Any, third: Any, fourth: Any, step: Any) -> "Nonnormality":
        """From the moments of n standardised values, less what chance gives a normal sample."""
        skew, kurtosis = abs(third) - (6 / n) ** 0.5, abs(fourth - 3) - (24 / n) ** 0.5
        return cls(n, skew * (skew > 0), kurtosis * (kurtosis > 0), step)

    @classmethod
    def of(cls, values: Floats, strata: Integers, mass: Mass) -> "Nonnormality":
        """Of a centred column."""
        n, squares = len(values) if mass is None else float(mass.sum()), values * values
        once = values if mass is None else mass * values
        variance = float(once.dot(values)) / n
        sd = math.sqrt(variance) if variance > 1e-100 else 1.0
        third = float(once.dot(squares)) / n / sd**3
        fourth = float((squares if mass is None else mass * squares).dot(squares)) / n / sd**4
        if np.count_nonzero(strata):
            # Rows move within strata, so the steps are measured from each stratum's least.
            least = np.full(strata.max() + 1, np.inf)
            np.minimum.at(least, strata, values)
            values = values - least[strata]
        ascending = values.copy()
        ascending.sort()
        steps = ascending[1:] - ascending[:-1]
        step = steps.item(steps.argmin()) / sd if len(steps) else n
        if step <= LEAST_STEP:
            step = steps[steps > LEAST_STEP * sd].min(initial=n * sd) / sd
        return cls.from_moments(n, third, fourth, step)

    @classmethod
    def of_groups(cls, sizes: Integers) -> "Nonnormality":
        """Of the groups' indicators, as they weigh in a sum of squares over the groups."""
        n = sizes.sum(axis=-1)
        shares = sizes / n[..., None]
        inverses, weight = 1 / (shares * (1 - shares)), 2 * math.sqrt(sizes.shape[-1] - 1)
        skew = np.sqrt(np.abs(inverses - 4).sum(axis=-1) / weight)
        kurtosis = np.abs(inverses - 6).sum(axis=-1) / weight
        return cls(n, skew, kurtosis, np.sqrt(inverses.max(axis=-1)))

    def __mul__(self, other: "Nonnormality") -> "Nonnormality":
        """Of the sum of the two sides' products, over all pairings of their rows."""
        n, root = self.n, self.n**0.5
        skew, step = self.skew * other.skew / root, self.step * other.step / root
        return Nonnormality(n, skew, self.kurtosis * other.kurtosis / n, step)

    def is_near_normal(self, direction: Sidedness, ranked: bool = False) -> Any:
        """Skewness moves one tail at first order; in two tails that cancels."""
        return (
            (self.skew <= (MOST_SKEW_ONE_SIDED if direction.sign else MOST_SKEW))
            & (self.kurtosis <= (MOST_RANK_KURTOSIS if ranked else MOST_KURTOSIS))
            & (self.step <= MOST_STEP)
        )


def is_pooling_safe(within_strata: Floats, pooled: Floats) -> bool:
    """Whether one variance for all strata gives about the variances that permuting gives."""
    low, high = VARIANCE_RATIOS
    return bool(np.all((low * pooled <= within_strata) & (within_strata <= high * pooled)))
