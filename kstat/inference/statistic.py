"""What a test offers to be judged by: its values under resampling, and its laws.

The model is R's coin (Hothorn et al. 2006). A statistic knows how to compute, and what that costs;
`calibrate` decides which of its nulls to use, and with how many draws.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.inference.options import RESAMPLES, Options
from kstat.inference.scheme import ResamplingScheme
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import Permutations
from kstat.nulls.resampled import DOUBLE
from kstat.results import About, Details, Law, NullDistribution
from kstat.results.null import NullKind

# Seconds in the cost model: what is spent on permutations by choice, and what when there is no
# safe limit law. Set by judgement, as what a notebook's user will wait.
QUICK, PATIENT = 0.8, 4.0
# From timings: what a limit law takes, with the check of its safety, in the cost model.
LAW_SECONDS = 0.05
# Below this many rows, blocks are too small to permute within. Set by judgement.
BLOCKWISE_ROWS = 800

MATCHED_LAWS = {
    "spectral": About(
        "The p-value is from the statistic's limit law, a weighted sum of chi-square variables, "
        "matched to its exact mean and variance over all permutations."
    ),
    "gamma": About(
        "The p-value is from a gamma law with the statistic's exact mean and variance over all "
        "permutations."
    ),
}


@dataclass(frozen=True, eq=False)
class Draws:
    """A statistic's observed value, followed by its values under resampling.

    Attributes
    ----------
    values : ndarray
        On the statistic's own scale. An aggregate has combined its components in each draw.
    tails : tuple of ndarray
        What is compared in their place, if anything: the values so transformed that large ones
        speak against the null. With two, the p-value is twice the smaller.
    precision : float
        That of the arithmetic, which decides what counts as a tie.
    limit : Law or callable, optional
        The limit law, to draw beside them.
    title : str
        What the draws are, if `Statistic.shortcut` or `Statistic.simulated` made them.
    interpret : callable, optional
        Completes the null, once it has a p-value, with what these draws have shown.
    """

    values: Floats
    tails: tuple[Floats, ...] = ()
    precision: float = DOUBLE
    limit: Callable[[], Law | None] | Law | None = None
    title: str = ""
    interpret: Callable[[NullDistribution], NullDistribution] | None = None


class Statistic:
    """A statistic on one set of data. A subclass writes the methods of the nulls that it has.

    Permutations need `permuted` and `seconds`, and with counts `tabulated`; the wild bootstrap
    needs `bootstrapped`; a limit law needs `asymptotic` and `is_limit_safe`. A method that draws
    may be called twice, for a few draws and then for all, so it should keep what both calls share.
    """

    #: The values of ``null`` that mean something for it. The first limit law is the automatic one.
    nulls: ClassVar[tuple[str, ...]] = ("auto", "permutation")
    #: Whether its limit laws hold within strata, and not only for exchangeable rows.
    has_stratified_limit: ClassVar[bool] = False

    @property
    def lacks(self) -> Mapping[str, str]:
        """Those of its nulls that these data do not allow, each with its refusal."""
        return {}

    def seconds(self, count: int) -> float:
        """The cost model's time for so many permutations, or for their `shortcut`."""
        return 0.0

    def permutes_quickly(self, options: Options) -> bool:
        """Whether permutations are cheap enough to be preferred to a safe limit law."""
        return self.seconds(min(options.n_resamples, RESAMPLES)) <= QUICK

    def pairings(
        self, scheme: ResamplingScheme, count: int, rng: np.random.Generator
    ) -> Permutations:
        """The scheme's permutations, laid out as this statistic needs them."""
        return scheme.permutations(count, rng)

    def permuted(self, pairings: Permutations) -> Draws:
        """Its value under each pairing of the rows, of which the first is the observed."""
        raise NotImplementedError

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws | None:
        """Draws from an exact null without pairings of all the rows, if it has such a way."""
        return None

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        """Its values under permutations of the cases, where the rows have counts.

        `kstat.nulls.tables` draws those as tables with the observed margins.
        """
        raise KstatError("this test cannot permute a table of counts; pass a row for each case")

    def simulated(self, count: int, rng: np.random.Generator) -> Draws | None:
        """Draws from a model of the null, as in a parametric bootstrap, if that is its way."""
        return None

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        """Its values under the wild bootstrap's random signs."""
        raise NotImplementedError

    def is_limit_safe(self) -> bool:
        """Whether its limit law can be trusted on these rows."""
        return False

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        """Its observed value against the limit law of this kind."""
        raise NotImplementedError

    def exact(self) -> NullDistribution | None:
        """Its observed value against the whole permutation law, if that can be counted."""
        return None

    def refined(self, null: NullDistribution) -> NullDistribution:
        """The null as judged, or another that resolves what this one cannot."""
        return null


def prefers_blocks(n: int, whole: float, in_blocks: float, *, is_search: bool) -> bool:
    """Whether to permute within random blocks of the n rows, given the seconds of both ways.

    One kernel does so where whole permutations would take well over the time of its limit law,
    which more rows make safe. The bounds are set by judgement: they trade a little power for time,
    and the level is exact either way.
    """
    if n < BLOCKWISE_ROWS:
        return False
    if not is_search:
        return whole > max(2 * LAW_SECONDS, in_blocks)
    return whole > in_blocks * (1 if whole > QUICK else 3)


def against_law(kind: NullKind, observed: float, law: Law) -> NullDistribution:
    """The upper tail of a spectral or gamma law that has the permutations' first two moments."""
    return NullDistribution(
        kind,
        observed=observed,
        pvalue=float(law.sf(np.asarray(observed))),
        title=f"{kind} null",
        limit=law,
        details=Details(about=MATCHED_LAWS[kind]),
    )


def nothing_to_test(note: str) -> NullDistribution:
    """A p-value of 1, for data on which the null hypothesis holds for the reason in the note."""
    details = Details(notes=(note,))
    return NullDistribution(
        "asymptotic", observed=0.0, pvalue=1.0, title="nothing left to test", details=details
    )
