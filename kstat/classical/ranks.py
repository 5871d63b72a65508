"""Tests of mean ranks: Wilcoxon's rank sum and signed ranks, van Elteren's, Kruskal-Wallis."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.checks import require_flag
from kstat.classical.hodges_lehmann import PairwiseSums, shift_fields
from kstat.classical.laws import Alternative, ChiSquare, Nonnormality, Normal, Sidedness
from kstat.classical.orders import Mass
from kstat.classical.runner import ClassicalTest, fixed, run, sign_flips
from kstat.classical.sample import Sample
from kstat.classical.scores import (
    FAR,
    GroupSums,
    mass_at,
    rank_shares,
    rounding_error,
    snapped,
    total,
    within_reach,
)
from kstat.codes import midranks
from kstat.errors import KstatError
from kstat.inference.call import Call, light_entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrGroup, Values
from kstat.masses import spelt_out
from kstat.render.numbers import number
from kstat.results import About, HTest

WILCOXON = About(
    "The two groups were compared by Wilcoxon's test on mid-ranks: the rank sum, or for pairs the "
    "signed ranks. Strata, if any, were ranked apart and weighted as by van Elteren.",
    ("wilcoxon1945", "hodges1963"),
)
KRUSKAL = About(
    "The groups' mean ranks were compared by the Kruskal-Wallis test, corrected for ties. Strata, "
    "if any, were ranked apart, which for complete blocks is Friedman's test.",
    ("kruskal1952",),
)

# Cited: as in R's wilcox.test, samples smaller than this are judged exactly.
EXACT_ROWS = 50
# The rest are set by judgement, and checked by the panels classical-wilcox and classical-kruskal.
# Pairs that differ by only a few sizes keep the sum far from continuous for longer.
FEW_SIZES, EXACT_TIED_PAIRS = 10, 400
# The most that a group's size times all rows may be, if the rank sums are to be counted.
MOST_COUNTED = 5000
# The limit laws need this many rows in all, and in each group.
FEWEST_ROWS, FEWEST_IN_GROUP = 30, 5
# Ranks with less skewness than this, and smaller steps, are as good as uniform.
EVEN_RANKS = 0.02


@light_entry_point
@documented(cite=("wilcoxon1945", "vanelteren1960", "hodges1963", "fligner1981"))
def wilcox_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    alternative: Alternative = "two.sided",
    mu: float = 0.0,
    correct: bool = True,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether one of two groups tends to have larger values, by Wilcoxon's ranks.

    With under 50 rows in each group, or under 50 pairs, the p-value is exact, with ties or without.
    As in R the null is one distribution, so a small group with a larger spread can be rejected
    without any shift; `t_test` allows for that.

    Parameters
    ----------
    formula : str
        ``"y ~ group"`` for the rank sum (Mann-Whitney) test; ``"y ~ group | subject"`` for the
        signed rank test on pairs, or van Elteren's test on larger strata; ``"y ~ 1"`` for the
        signed rank test of one sample.
    alternative : {"two.sided", "less", "greater"}, default "two.sided"
        The side on which the first group lies.
    mu : float, default 0
        The first group's shift from the second under the null, or the centre of one sample.
    correct : bool, default True
        Whether the normal law, where it is used, gets a continuity correction.
    {shared}

    Returns
    -------
    HTest
        The effect is Hodges and Lehmann's shift, with its interval. For ordered categories and
        van Elteren's test it is the chance that a row of the first group exceeds one of the second.

    Notes
    -----
    W = ΣRᵢ - n₁(n₁ + 1)/2, over the pooled mid-ranks Rᵢ of the first group's n₁ rows. The shift is
    the median of all differences between a row of the first group and one of the second. Its
    interval takes Fligner and Policello's variance if the groups clearly differ in spread.

    For differences dᵢ, of pairs or from mu, V is the sum of the ranks of |dᵢ| over the dᵢ > 0, and
    the shift is the median of the (dᵢ + dⱼ)/2 for i ≤ j. Van Elteren's Z is the standardised
    Σ Wₛ/(nₛ + 1), over strata of nₛ rows.

    Examples
    --------
    >>> import kstat
    >>> result = kstat.wilcox_test("bill_length_mm ~ sex", kstat.datasets.load("penguins"))
    >>> result.statistic, round(result.effect, 1)
    (8178.0, -3.8)
    """
    call = Call.of(wilcox_test, locals())
    require_flag("correct", correct)
    sample = Sample.of(call, groups=True, ranked=True, alternative=alternative, single=True)
    if not sample.is_single:
        sample.require_two_groups("kruskal_test")
    sample.column(0)  # Refuses several.
    if sample.response.finite_range is not None:
        sample = replace(sample, y=np.clip(sample.response.with_infinities, -FAR, FAR))
    sample, continuity = sample.shifted(mu), 0.5 if correct else 0.0
    if sample.is_single:
        return run(sample, _signed_rank(sample, sample.y[:, 0], sample.mass, continuity)[0])
    if sample.is_stratified and not sample.is_paired:
        return run(sample, _van_elteren(sample))
    build = _paired if sample.is_paired else _rank_sum
    return run(sample, build(sample, continuity))


@light_entry_point
@documented(cite=("kruskal1952", "friedman1937"))
def kruskal_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether some groups tend to have larger values than others, by Kruskal and Wallis.

    As in R the null is one distribution, so unequal spreads can be rejected too.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, or ``"y ~ group | block"`` to rank within blocks, as Friedman's test does.
    {shared}

    Returns
    -------
    HTest
        The effect, ε², is the share of the ranks' variance that the groups explain.

    Notes
    -----
    H = (n - 1) Σₐ nₐ(R̄ₐ - R̄)² / Σᵢ (Rᵢ - R̄)², for the mid-ranks Rᵢ of n rows, with mean R̄ overall
    and R̄ₐ in the nₐ rows of group a. With k groups it is χ² on k - 1 degrees of freedom in the
    limit, and ε² = H/(n - 1). With strata H = S'V⁻S, for the groups' sums S of centred ranks, each
    over its stratum's size plus one, and their covariance V under permutation.

    Examples
    --------
    >>> import kstat
    >>> result = kstat.kruskal_test("body_mass_g ~ species", kstat.datasets.load("penguins"))
    >>> round(result.statistic, 1), result.parameters["df"]
    (217.6, 2)
    """
    sample = Sample.of(Call.of(kruskal_test, locals()), groups=True, ranked=True)
    sums = _rank_sums(sample)
    permuted, df = sums.quadratic(sums.variances())
    is_blocked = sample.is_stratified and bool((sums.table == 1).all())
    title = sample.titled("Kruskal-Wallis rank sum test")
    share = sample.observed(permuted) / (sample.cases - len(sums.table))
    test = ClassicalTest(
        title="Friedman rank sum test" if is_blocked else title,
        name=f"{'Friedman' if is_blocked else 'Kruskal-Wallis'} chi-squared",
        permuted=permuted,
        about=KRUSKAL,
        hypothesis="the groups differ in location, or in shape",
        law=ChiSquare(df),
        is_law_safe=_is_law_safe(sample, sums),
        parameters={"df": df},
        estimate={"epsilon squared": share},
    )
    return run(sample, test)


def _rank_sums(sample: Sample) -> GroupSums:
    sample.require_table_fits()
    scores = rank_shares(sample.column(0), sample.strata, sample.mass) - 0.5
    return GroupSums(scores[:, None], sample.labels, sample.strata, sample.mass)


def _is_law_safe(sample: Sample, sums: GroupSums) -> bool:
    """Only the strata that hold several groups, and several values, count."""
    is_informative = (sums.table.max(axis=1) < sums.stratum_sizes) & (sums.variances() > 0)
    sizes = sums.table[is_informative].sum(axis=0).astype(np.intp)
    rows = is_informative[sample.strata]
    if sizes.min() == 0:
        return False
    shape = Nonnormality.of(sums.scores[rows, 0], sample.strata[rows], mass_at(sample.mass, rows))
    return bool(are_ranks_safe(shape, sizes, sample.direction))


def are_ranks_safe(shape: Nonnormality, sizes: Integers, direction: Sidedness) -> Any:
    """Whether the limit law suits ranks of this shape. The last axis runs over the groups."""
    n = sizes.sum(axis=-1)
    # A sum of even a few uniform ranks has lighter tails than the normal.
    are_even = (n > MOST_COUNTED) & (shape.skew < EVEN_RANKS) & (shape.step < EVEN_RANKS)
    is_large = (n >= FEWEST_ROWS) & (sizes.min(axis=-1) >= FEWEST_IN_GROUP)
    is_near = (shape * Nonnormality.of_groups(sizes)).is_near_normal(direction, ranked=True)
    return are_even | (is_large & is_near)


def _wilcoxon(sample: Sample, title: str, name: str, scores: Floats, law: Normal) -> ClassicalTest:
    """The law's mean plus the first group's sum of scores that are centred within strata."""
    firsts = (sample.labels == 0).astype(np.int8)
    return ClassicalTest(
        title=title,
        name=name,
        permuted=lambda orders: law.mean + orders.products(scores, firsts),
        about=WILCOXON,
        hypothesis=sample.direction.claim("location shift", sample.mu) + ", or the shapes differ",
        alternative=sample.direction.name,
        tail=sample.direction.tail,
        law=law,
    )


def _van_elteren(sample: Sample) -> ClassicalTest:
    sums = _rank_sums(sample)
    sd = math.sqrt(sums.spreads(sums.variances())[0])
    title = "van Elteren's rank sum test within strata"
    pairs = (sums.table.prod(axis=1) / (sums.stratum_sizes + 1)).sum()
    test = _wilcoxon(sample, title, "Z", sums.scores[:, 0] / sd, Normal())
    test.is_law_safe = _is_law_safe(sample, sums)
    test.later = lambda: _superiority(sample, sums.sums(sample.unmoved)[0, 0, 0] / pairs)
    return test


def _superiority(sample: Sample, excess: float) -> dict[str, Any]:
    """The chance, ½ + ``excess``, that a row of the first group exceeds one of the second."""
    margin = f" by more than {number(sample.mu)}" if sample.mu else ""
    start = "The probability is that {} exceeds {}" + margin
    return {
        "estimate": {"probability of superiority": 0.5 + excess},
        "direction": sample.comparison(0 if margin else excess, start),
    }


def _rank_sum(sample: Sample, continuity: float) -> ClassicalTest:
    n, y, mass, (first, second) = sample.cases, sample.y[:, 0], sample.mass, sample.sizes.tolist()
    scores, is_first = midranks(y, mass=mass) - (n + 1) / 2, sample.labels == 0
    pairs, few, is_small = first * second, min(first, second), max(first, second) < EXACT_ROWS
    law = Normal(pairs / 2, math.sqrt(pairs / n * total(scores**2, mass) / (n - 1)))
    excess = total(scores * is_first, mass)

    def counted() -> Floats:
        # The second group's sum is the first's with the sign turned.
        turned = _each_case(scores if first <= second else -scores, mass)
        return rank_sum_law((2 * turned + n).astype(np.intp), few)

    def estimates() -> dict[str, Any]:
        if sample.response.kind != "numeric":
            return _superiority(sample, excess / pairs)
        untied = partial(rank_sum_law, np.arange(n), few) if is_small else None
        masses = mass_at(mass, is_first), mass_at(mass, ~is_first)
        differences = PairwiseSums.differences(y[is_first], y[~is_first], masses)
        return shift_fields(sample, differences, continuity, untied)

    test = _wilcoxon(sample, "Wilcoxon rank sum test", "W", scores, law)
    test.value, test.continuity, test.later = law.mean + excess, continuity, estimates
    if not is_small:
        shape = Nonnormality.of(scores, sample.strata, mass)
        test.is_law_safe = bool(are_ranks_safe(shape, sample.sizes, sample.direction))
    if few * n <= MOST_COUNTED:
        test.exact = partial(counted_tail, counted, few * n, law, sample.direction)
    return test


def _paired(sample: Sample, continuity: float) -> ClassicalTest:
    """The signed ranks of the pairs' differences, whose signs a permutation turns."""
    y, strata, signs = sample.y[:, 0], sample.strata, 1.0 - 2 * sample.labels
    is_pair = (np.bincount(strata) == 2) & (np.bincount(strata, signs) == 0)
    differences = np.clip(np.bincount(strata, signs * y), -FAR, FAR)
    scores = np.zeros(len(is_pair))
    test, scores[is_pair] = _signed_rank(sample, differences[is_pair], None, continuity)
    assert isinstance(test.law, Normal)
    moved = _wilcoxon(sample, test.title, test.name, scores[strata] * signs, test.law)
    return replace(test, permuted=moved.permuted, shortcut=None)


def _signed_rank(
    sample: Sample, differences: Floats, mass: Mass, continuity: float
) -> tuple[ClassicalTest, Floats]:
    """The test that differences lie evenly about 0, and what each adds to V less its mean."""
    slack = rounding_error(within_reach(np.append(sample.y, sample.mu * sample.is_single)))
    sizes = snapped(np.append(np.abs(differences), 0), slack)[:-1]
    is_used = sizes > 0
    if not is_used.any():
        state = "equals {} in every row" if sample.is_single else "differs by {} in every pair"
        state = state.format(f"mu={sample.mu:g}")
        raise KstatError(f"{sample.name(0)} {state}; nothing is left to rank")
    used, weights = mass_at(mass, is_used), np.zeros(len(sizes))
    weights[is_used] = midranks(sizes[is_used], mass=used)
    scores = weights * np.sign(differences) / 2
    law = Normal(total(weights, mass) / 2, math.sqrt(total(weights**2, mass)) / 2)
    fewest = EXACT_ROWS if len(np.unique(sizes)) > FEW_SIZES else EXACT_TIED_PAIRS

    def counted() -> Floats:
        return _signed_rank_law((2 * _each_case(weights[is_used], used)).astype(np.intp))

    subject = "location" if sample.is_single else "location shift"
    other = "the distribution is skewed" if sample.is_single else "the shapes differ"
    test = replace(
        _wilcoxon(sample, "Wilcoxon signed rank test", "V", scores, law),
        permuted=fixed(law.mean + total(scores, mass)),
        shortcut=sign_flips(scores, mass, lambda sums: law.mean + sums),
        hypothesis=f"{sample.direction.claim(subject, sample.mu)}, or {other}",
        continuity=continuity,
        is_law_safe=total(is_used, mass) >= fewest,
        exact=partial(counted_tail, counted, round(2 * law.mean), law, sample.direction),
    )

    def estimates() -> dict[str, Any]:
        if sample.response.kind != "numeric" and not sample.is_single:
            return _superiority(sample, np.sign(differences).mean() / 2)
        # The test drops the pairs that tie. They belong to the population whose median is wanted.
        count = int(spelt_out(mass, len(sizes)).sum())
        untied = partial(_signed_rank_law, np.arange(1, count + 1)) if count < EXACT_ROWS else None
        averages = PairwiseSums.walsh_averages(differences * is_used, mass)
        return shift_fields(sample, averages, continuity, untied)

    test.later = estimates
    return test, scores


def _each_case(values: Floats, mass: Mass) -> Floats:
    """A value for each case, for the exact laws of small samples."""
    return values if mass is None else values.repeat(mass.astype(np.intp))


def counted_tail(
    counted: Callable[[], Floats], centre: int, law: Normal, direction: Sidedness, value: float
) -> float:
    """The p-value, from the law of ``centre`` plus twice the statistic's distance from its mean."""
    chances = counted()
    distances, seen = np.arange(len(chances)) - centre, round(2 * (value - law.mean))
    excess = direction.sign * (distances - seen) if direction.sign else abs(distances) - abs(seen)
    return float(chances[excess >= 0].sum())


def rank_sum_law(scores: Integers, size: int) -> Floats:
    """For 0, 1, 2..., the chance that ``size`` of the scores, drawn at random, add up to it."""
    return _rank_sum_law(tuple(np.sort(scores).tolist()), size)


# Without ties the law depends on the sizes alone, so a loop of tests counts it once.
@lru_cache(maxsize=64)
def _rank_sum_law(scores: tuple[int, ...], size: int) -> Floats:
    ways = np.zeros((size + 1, sum(scores[-size:]) + 1))
    ways[0, 0] = 1
    for at, score in enumerate(scores):
        # Only these numbers of scores taken so far can still grow to the size, with these sums.
        low, high = max(at + size - len(scores), 0), min(at, size - 1)
        start, end = sum(scores[:low]), sum(scores[at - high : at]) + 1
        before = ways[low : high + 1, start:end].copy()
        ways[low + 1 : high + 2, start + score : end + score] += before
    chances = np.asarray(ways[size] / ways[size].sum())
    chances.flags.writeable = False
    return chances


def _signed_rank_law(scores: Integers) -> Floats:
    """The law of a sum that takes in each score on the toss of a coin."""
    chances = np.zeros(scores.sum() + 1)
    chances[0] = 1
    for score in scores.tolist():
        chances[score:] += chances[: len(chances) - score].copy()
        chances /= 2
    return chances
