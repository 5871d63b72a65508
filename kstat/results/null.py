"""The distribution that a statistic was judged against."""

import math
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol

from kstat.arrays import Floats
from kstat.results.records import Details

NullKind = Literal["permutation", "spectral", "gamma", "bootstrap", "asymptotic"]
Tail = Literal["upper", "lower", "both"]


class Law(Protocol):
    """A continuous law on the statistic's own scale."""

    @property
    def mean(self) -> float:
        """Its centre; any typical value serves where the mean does not exist."""

    @property
    def sd(self) -> float:
        """Its spread; any finite typical spread serves where the variance does not exist."""

    @property
    def spectrum(self) -> Floats | None:
        """The descending weights, if it is a weighted sum of chi-squares."""

    def sf(self, x: Floats, /) -> Floats:
        """The probability above each x."""


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """The null distribution of a test.

    Attributes
    ----------
    kind : {"permutation", "spectral", "gamma", "bootstrap", "asymptotic"}
        How the p-value was found. Enumerated permutations have an ``mc_error`` of 0.
    draws : ndarray or None
        The resampled statistics, on the scale of the observed one.
    mc_error : float
        The Monte Carlo standard error of the p-value.
    tail : {"upper", "lower", "both"}
        The side on which the statistic speaks against the null.
    is_doubled : bool
        Whether the p-value is twice the smaller tail of the draws.
    law : Law or None
        The limit law. ``limit`` is that law, or a function that computes it on first use.
    spectrum : ndarray or None
        The limit law's weights, in descending order.
    observed, pvalue : float
        The statistic that was judged, and its p-value under this null.
    is_exhaustive : bool
        Whether the draws are all the arrangements, the observed one among them.
    is_joined : bool
        Whether the p-value also allows for other statistics than the one that was drawn.
    n_extreme : int or None
        How many of the draws went as far as the observed statistic, as the p-value counted them.
    n_planned : int
        How many draws were to be made. It exceeds their number where the first ones settled the
        matter.
    title, statistic_name : str
        The null in a few words, which end the test's title; and the statistic's printed name.
    details : Details
        What the judging adds to the result.
    scales : (float, float) or None
        After a search, the multiples of the two median bandwidths that told the most.
    """

    kind: NullKind
    draws: Floats | None = field(default=None, repr=False)
    mc_error: float = 0.0
    tail: Tail = "upper"
    limit: Callable[[], Law | None] | Law | None = field(default=None, repr=False)
    is_doubled: bool = field(default=False, repr=False)
    _: KW_ONLY
    observed: float = field(default=math.nan, repr=False)
    pvalue: float = field(default=math.nan, repr=False)
    is_exhaustive: bool = field(default=False, repr=False)
    is_joined: bool = field(default=False, repr=False)
    n_extreme: int | None = field(default=None, repr=False)
    n_planned: int = field(default=0, repr=False)
    title: str = field(default="", repr=False)
    statistic_name: str = field(default="T", repr=False)
    details: Details = field(default_factory=Details, repr=False)
    scales: tuple[float, float] | None = field(default=None, repr=False)

    def introduced(self, details: Details, title: str = "") -> "NullDistribution":
        """This null with a statistic's own details, and words for the title, before its own."""
        title = ", ".join(filter(None, [title, self.title]))
        return replace(self, title=title, details=details + self.details)

    def bonferroni(self, count: float) -> "NullDistribution":
        """This null, for the strongest of so many tests."""
        # Rounding keeps 3 · 0.0001 from printing as 0.00030000000000000003.
        pvalue = min(1.0, float(f"{count * self.pvalue:.15g}"))
        return replace(self, pvalue=pvalue, mc_error=count * self.mc_error)

    def is_floor(self, pvalue: float) -> bool:
        """Whether its draws could have given no smaller p-value."""
        return self.draws is not None and is_floor(pvalue / (1 + self.is_doubled), len(self.draws))

    @property
    def is_bound(self) -> bool:
        """Whether the p-value is only an upper bound, as no draw went as far as the statistic."""
        if self.draws is None or self.n_extreme != 0 or not self.mc_error:
            return False
        return not self.is_beyond_draws

    @property
    def is_beyond_draws(self) -> bool:
        """Whether a limit law has taken the p-value below the least that its draws could give."""
        return self.draws is not None and self.pvalue * (len(self.draws) + 1) <= 0.999

    @property
    def is_at_design_floor(self) -> bool:
        """Whether the design, and not the number of draws, keeps the p-value from being smaller."""
        draws = self.draws
        if draws is None or self.pvalue == 1 or self.tail != "upper" or self.kind == "asymptotic":
            return False
        if not self.is_exhaustive and (self.is_joined or not self.n_extreme):
            return False
        return bool(draws.max() <= self.observed + 1e-3 * draws.std())

    @property
    def counted(self) -> str:
        """Its draws in the words of its title, such as "9,999 shifts in time"."""
        size = 0 if self.draws is None else len(self.draws)
        named = re.search(rf"\b{size} ([a-z][^,]*)", self.title)
        noun = "permutations" if self.kind == "permutation" else "draws"
        return f"{size:,} {named[1] if named else noun}"

    @cached_property
    def law(self) -> Law | None:
        return self.limit() if callable(self.limit) else self.limit

    @property
    def spectrum(self) -> Floats | None:
        return None if self.law is None else self.law.spectrum


def is_floor(pvalue: float, draws: int) -> bool:
    """Whether a p-value is the least that so many draws can give."""
    return pvalue * (draws + 1) < 1.5


def is_bound_of(pvalue: float, draws: int) -> bool:
    """Whether a p-value is 1/(draws + 1), as when no draw went as far as the statistic."""
    return bool(draws and math.isclose(pvalue * (draws + 1), 1, rel_tol=1e-6))


def rejects(pvalue: float, conf_level: float) -> bool:
    """Whether p ≤ 1 - ``conf_level``. Unrounded, 1 - 0.9 would fall short of a p-value of 0.1."""
    return pvalue <= round(1 - conf_level, 12)
