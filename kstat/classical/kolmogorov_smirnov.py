"""The two-sample Kolmogorov-Smirnov test."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.classical.laws import Alternative, LimitLaw
from kstat.classical.orders import Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import rank_shares, total
from kstat.codes import dense_codes
from kstat.inference.call import Call, light_entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrGroup, Values
from kstat.results import About, HTest
from kstat.runtime import compiled

SMIRNOV = About(
    "The two groups were compared by the largest gap between their distribution functions.",
    ("smirnov1948",),
)

# The exact law takes quadratic time. Set by judgement; the panel classical-ks checks the level.
MOST_EXACT_ROWS = 5000
# Set by judgement: ties count once a value holds more than one row in this many.
TIED_ONE_IN = 100


@light_entry_point
@documented(cite=("smirnov1948",))
def ks_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    alternative: Alternative = "two.sided",
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether two groups have the same distribution, by Kolmogorov and Smirnov's distance.

    Up to 5,000 rows the p-value is exact, with ties or without.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, or ``"y ~ group | stratum"`` to compare ranks within strata.
    alternative : {"two.sided", "less", "greater"}, default "two.sided"
        As in R, "greater" says that the first group's distribution function lies above the
        second's, so that its values are *smaller*.
    {shared}

    Returns
    -------
    HTest
        The statistic D, which is also the effect, is the largest gap between the two functions.

    Notes
    -----
    D = maxₜ |F₁(t) - F₂(t)|, for the empirical distribution functions of groups of n₁ and n₂ rows;
    one-sided, it is the largest F₁ - F₂ or F₂ - F₁. In the limit, with m = n₁n₂/(n₁ + n₂),
    P(√m·D > x) = 2 Σₖ (-1)ᵏ⁻¹ exp(-2k²x²) over k ≥ 1, and exp(-2x²) for one side.

    Examples
    --------
    >>> import kstat
    >>> data = {"y": [0] * 8 + [1] * 2 + [0] * 3 + [1] * 7, "group": ["a"] * 10 + ["b"] * 10}
    >>> round(kstat.ks_test("y ~ group", data).pvalue, 4)
    0.0698
    """
    call = Call.of(ks_test, locals())
    sample = Sample.of(call, groups=True, ranked=True, alternative=alternative)
    sample.require_two_groups("kruskal_test or kernel_test")
    return run(sample, smirnov_statistic(sample, dense_codes(comparable(sample))))


def comparable(sample: Sample) -> Floats:
    """The response, or with strata its ranks within them, which put all strata on one scale."""
    y = sample.column(0)
    return rank_shares(y, sample.strata, sample.mass) if sample.is_stratified else y


def smirnov_statistic(sample: Sample, places: Integers) -> ClassicalTest:
    """D, over each row's place in some order. Tied rows share a place."""
    ties, sign = np.bincount(places, sample.mass), sample.direction.sign
    firsts = (sample.labels == 0).astype(np.int8)
    # Labels are centred within strata, so that a stratum's mix of the groups makes no gap.
    if sample.is_stratified:
        steps = sample.centred(firsts)
        size = total(steps * steps, sample.mass)
        expected = sample.sums(places, firsts - steps).cumsum(dtype=np.longdouble).astype(float)
    else:
        first, second = sample.sizes.tolist()
        size, expected = first * second / sample.cases, ties.cumsum() * (first / sample.cases)

    def largest(met: Floats) -> Floats:
        """From the first group's cases up to each place."""
        gaps = met - expected
        peaks = np.maximum.reduce(sign * gaps if sign else np.abs(gaps), axis=-1)
        return np.asarray(peaks * (peaks > 1e-9) / size + 0.0)

    def distance(orders: Orders) -> Floats:
        left, right, mass = orders.along_left(places)
        ends = np.append(np.diff(places[left]) != 0, True)
        met = firsts[right].astype(np.int32) if mass is None else firsts[right] * mass
        return largest(met.cumsum(axis=1, dtype=met.dtype)[:, ends])

    def words() -> dict[str, str]:
        first, second = sample.pair_labels
        low, high = (second, first) if sign < 0 else (first, second)
        side = "above" if sign > 0 else "below"
        return {
            "hypothesis": f"the CDF of {first} lies {side} that of {second}",
            "direction": f"The statistic is large when {low} has smaller values than {high}.",
        }

    name = {0: "D", 1: "D^+", -1: "D^-"}[sign]
    value = float(largest(sample.sums(places, firsts).cumsum()))
    test = ClassicalTest(
        title="Two-sample Kolmogorov-Smirnov test",
        name=name,
        permuted=distance,
        about=SMIRNOV,
        hypothesis="the distributions differ",
        alternative=sample.direction.name,
        value=value,
        later=words if sign else None,
        effect=name,
    )
    if sample.is_stratified:
        return test
    test.law = law = KolmogorovLaw(size, two_sided=not sign)
    if sample.cases <= MOST_EXACT_ROWS:
        test.exact = partial(_exact_tail, sizes=sample.sizes.tolist(), ties=ties, sign=sign)
    else:
        # Ties make the law's p-value too large, which matters unless draws could give no less.
        is_tied = ties.max() > sample.cases / TIED_ONE_IN
        test.is_law_safe = bool(not is_tied or law.sf(np.array(value)) < 1 / RESAMPLES)
    return test


@dataclass(frozen=True)
class KolmogorovLaw(LimitLaw):
    """The limit of the largest gap between two distribution functions; ``size`` is n₁n₂/N."""

    size: float
    two_sided: bool

    @property
    def mean(self) -> float:
        return math.sqrt(math.pi / 2 / self.size) * (math.log(2) if self.two_sided else 0.5)

    @property
    def sd(self) -> float:
        return 0.3 / math.sqrt(self.size)

    def sf(self, x: Floats, /) -> Floats:
        scaled = np.maximum(x, 0) * math.sqrt(self.size)
        return np.asarray(special.kolmogorov(scaled) if self.two_sided else np.exp(-2 * scaled**2))


def _exact_tail(gap: float, sizes: list[int], ties: Integers, sign: int) -> float:
    """The chance that two distribution functions part by ``gap`` or more.

    ``ties`` has the length of each run of ties in the pooled order. ``sign`` is 1 if only the
    first function's excess counts, -1 if only the second's, and 0 for both.
    """
    few, many = sorted(sizes)
    sign = -sign if sizes[0] > sizes[1] else sign
    runs = ties.astype(np.int64, copy=False)
    return _crossing(few, many, runs, round(gap * few * many), sign, np.zeros(few + 2))


@compiled
def _crossing(few: int, many: int, runs: Integers, bound: int, sign: int, chances: Floats) -> float:
    """Walk along the pooled order, holding the chance of each count from the smaller group.

    Only the counts from ``low`` to ``high`` have not yet crossed the bound.
    """
    n, low, high, step, crossed = few + many, 0, 0, 0, 0.0
    chances[0] = 1.0
    for length in runs:
        for _ in range(length):
            share, arriving = 1.0 / (n - step), 0.0
            for count in range(low, high + 1):
                leaving = chances[count] * ((few - count) * share)
                staying = chances[count] * ((many - step + count) * share)
                chances[count], arriving = staying + arriving, leaving
            chances[high + 1] = arriving
            step += 1
            low, high = max(low, step - many), min(high + 1, few)
        while sign >= 0 and low <= high and high * n - step * few >= bound:
            crossed, high = crossed + chances[high], high - 1
        while sign <= 0 and low <= high and step * few - low * n >= bound:
            crossed, low = crossed + chances[low], low + 1
        if low > high:
            break
    return crossed
