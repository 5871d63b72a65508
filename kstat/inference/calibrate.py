"""The choice of a statistic's null, the budget of its draws, and its p-value.

By default draws are made in two rounds, after Besag and Clifford (1991). A short one gives p₁,
which stands if it exceeds a bound c. Otherwise all the draws are made afresh, and give p₂. A result
of at most α implies p₂ ≤ α if α ≤ c, and p₁ ≤ α if α > c. So it is valid whenever each round's
p-value is, and nothing more is asked of the draws: they may come as a grid, and the statistic may
be ranked or standardised among those of its own round.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from kstat.checks import require_choice
from kstat.errors import KstatError
from kstat.inference.options import LIMIT_NULLS, Options
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import PATIENT, Draws, Statistic
from kstat.nulls.resampled import monte_carlo_error, resampled_pvalue
from kstat.results import About, Details, NullDistribution
from kstat.results.null import NullKind, rejects

# Derived: the fewest draws that can give a p-value of 0.005.
FEWEST_RESAMPLES = 199
# Set by judgement: above this a larger p-value would change no conclusion.
NO_EVIDENCE = 0.2
# Derived: the first round settles the matter if so many of its draws reach the statistic. For 499
# draws that is p > 0.15, whose standard error is at most a ninth of it, and which is 3.7 standard
# errors above 0.1. A p-value that all the draws would put at 0.05 stops less than once in 10¹⁵.
ENOUGH_EXTREME, FIRST_ROUND = 75, 499
# The first round takes at most these shares of all the draws and of their time. Set by judgement.
FIRST_SHARE, FIRST_TIME = 1 / 5, 1 / 2

FINER = "; set n_resamples for a finer p-value."
SLOW_NOTE = (
    "The two sides agree mainly in a trend, a season or a few slow swings, which count as few "
    "observations. To test the rest, take their changes, or put the season behind the bar."
)


def calibrate(
    statistic: Statistic, scheme: ResamplingScheme, options: Options, rng: np.random.Generator | int
) -> NullDistribution:
    """Judge a statistic against the null that the options ask for, or else the best that it has.

    Series whose memory is in doubt are judged twice, in time and by frequency. The larger p-value
    stands, so the test is valid if either null is. A seed for ``rng`` is used only if need be.
    """
    require_fitting_null(statistic, scheme, options.null)
    first = statistic.refined(_judge(statistic, scheme, options, rng))
    if scheme.memory.bands is None or first.pvalue > NO_EVIDENCE:
        return first
    second = _judge(statistic, replace(scheme, by_frequency=True), options, rng)
    if rejects(first.pvalue, options.conf_level) and not rejects(
        second.pvalue / 2, options.conf_level
    ):
        return replace(second, details=second.details + Details(notes=(SLOW_NOTE,)))
    return second if second.pvalue > first.pvalue else first


def require_fitting_null(statistic: Statistic, scheme: ResamplingScheme, null: str) -> None:
    """Refuse a null that the statistic lacks, or that would not hold its level on these rows."""
    require_choice("null", null, statistic.nulls)
    if null == "bootstrap" and scheme.counts is not None and scheme.are_rows_independent:
        raise KstatError(
            'null="bootstrap" needs a sign for each case, which counts= does not hold; '
            'leave null="auto"'
        )
    if null in statistic.lacks:
        raise KstatError(statistic.lacks[null])
    is_unfit = null in LIMIT_NULLS and not _limit_holds(statistic, scheme)
    if is_unfit or (null == "permutation" and not scheme.can_permute):
        raise KstatError(
            f'null="{null}" takes all rows as exchangeable, and with {scheme.restriction} they are '
            'not; leave null="auto"'
        )


def _limit_holds(statistic: Statistic, scheme: ResamplingScheme) -> bool:
    return scheme.is_plain or (scheme.are_rows_independent and statistic.has_stratified_limit)


def _judge(
    statistic: Statistic, scheme: ResamplingScheme, options: Options, rng: np.random.Generator | int
) -> NullDistribution:
    kind = _chosen_null(statistic, scheme, options)
    if kind in LIMIT_NULLS:
        return statistic.asymptotic(kind)
    if kind == "bootstrap":
        count, may_shift = options.n_resamples, options.null != "bootstrap"
        about = scheme.about(kind, may_shift and "permutation" not in statistic.lacks)
        flip = partial(_bootstrapped, statistic, scheme, about)
        # Each round sums over all the rows, which for many of them takes longer than its draws.
        return _in_rounds(flip, count, lambda draws: scheme.n + draws, options, rng)
    if options.null == "auto" and (exact := statistic.exact()):
        return exact
    count = affordable_count(statistic.seconds, options)[0]
    draw = partial(_rearranged, statistic, scheme, options, count)
    return _in_rounds(draw, count, statistic.seconds, options, rng)


Round = tuple[NullDistribution, Draws]


def _in_rounds(
    draw: Callable[[int, np.random.Generator], Round | None],
    count: int,
    cost: Callable[[int], float],
    options: Options,
    seed: np.random.Generator | int,
) -> NullDistribution:
    """The null from a first round of draws, if that settles the matter, or else from all."""
    rng = np.random.default_rng(seed)
    first, found = min(FIRST_ROUND, int(FIRST_SHARE * (count + 1)) - 1), None
    may_stop = not options.is_count_passed and first > ENOUGH_EXTREME
    if may_stop and cost(first) <= FIRST_TIME * cost(count):
        # A stream of its own leaves the second round as it would be with n_resamples passed.
        found = draw(first, np.random.Generator(cast(np.random.PCG64, rng.bit_generator).jumped()))
    bound = max(ENOUGH_EXTREME / (first + 1 or 1), 1.5 * (1 - options.conf_level))
    if found and found[0].pvalue > bound + 1e-12:
        null, draws = found
    else:
        null, draws = cast(Round, draw(count, rng))
    null = replace(null, n_planned=count)
    return draws.interpret(null) if draws.interpret else null


def _bootstrapped(
    statistic: Statistic,
    scheme: ResamplingScheme,
    about: About,
    count: int,
    rng: np.random.Generator,
) -> Round:
    draws = statistic.bootstrapped(scheme, scheme.multipliers(count, rng), rng)
    return _round("bootstrap", draws, scheme.describe_bootstrap(count), Details(about=about))


def _rearranged(
    statistic: Statistic,
    scheme: ResamplingScheme,
    options: Options,
    planned: int,
    count: int,
    rng: np.random.Generator,
) -> Round | None:
    """``count`` of the ``planned`` draws, unless those are to list every arrangement."""
    is_cut = count == planned < options.n_resamples
    if simulated := statistic.simulated(count, rng):
        notes = (f"To save time {count} draws were made{FINER}",) * is_cut
        return _round("bootstrap", simulated, simulated.title, Details(notes=notes))
    details = Details(notes=(_cut_note(count),) * is_cut, about=scheme.about("permutation"))
    if scheme.counts is not None:
        draws = statistic.tabulated(count, rng)
        return _round("permutation", draws, scheme.describe_tables(count), details)
    if shortcut := statistic.shortcut(count, rng):
        return _round("permutation", shortcut, shortcut.title, details)
    pairings = statistic.pairings(scheme, count, rng)
    if count < planned and pairings.arrangements <= planned:
        return None
    draws, title = statistic.permuted(pairings), scheme.describe(pairings)
    return _round("permutation", draws, title, details, pairings.exhaustive)


def _chosen_null(statistic: Statistic, scheme: ResamplingScheme, options: Options) -> NullKind:
    """Under "auto": permutations while they are quick or no limit law is safe; else that law."""
    no_permutations = statistic.lacks.get("permutation")
    if not scheme.can_permute or (no_permutations and not scheme.are_rows_independent):
        return "bootstrap"
    if options.null != "auto":
        return options.null
    laws = [null for null in statistic.nulls if null in LIMIT_NULLS]
    if laws and _limit_holds(statistic, scheme):
        is_needless = not no_permutations and statistic.permutes_quickly(options)
        if not is_needless and statistic.is_limit_safe():
            return cast(NullKind, laws[0])
    if no_permutations:
        raise KstatError(no_permutations)
    return "permutation"


def affordable_count(
    seconds: Callable[[int], float], options: Options
) -> tuple[int, tuple[str, ...]]:
    """How many draws to make, and a note if the automatic null makes fewer than the default."""
    count = options.n_resamples
    if not options.may_cut_draws:
        return count, ()

    def is_slow(draws: int) -> bool:
        # Below a thousand draws a p-value gets coarse, which is worth a longer wait. Set by
        # judgement: the level is exact for any count. Only time that a cut would save counts.
        saved = seconds(draws) - seconds(FEWEST_RESAMPLES)
        return saved > (PATIENT / 2 if draws >= 1000 else 2 * PATIENT)

    if not is_slow(count):
        return count, ()
    # Small steps keep the time near its budget, so that more rows are never much quicker.
    counts = range(FEWEST_RESAMPLES, count, 100)
    fewer = counts[max(bisect(counts, False, key=is_slow) - 1, 0)]
    return fewer, (_cut_note(fewer),)


def _cut_note(count: int) -> str:
    return f"No limit law is safe for these rows, so {count} draws were made{FINER}"


def least_count(options: Options) -> int:
    """The draws that a route must afford, or else give way to a coarser one."""
    return min(options.n_resamples, 999) if options.null == "auto" else options.n_resamples


def _round(
    kind: NullKind, draws: Draws, title: str, details: Details, exhaustive: bool = False
) -> Round:
    """p = (1 + #{T* ≥ T})/(1 + B), which is valid for any B (Phipson and Smyth 2010)."""
    tails = draws.tails or (draws.values,)
    pvalue = min(resampled_pvalue(tail, draws.precision) for tail in tails)
    values = np.array(draws.values if exhaustive else draws.values[1:], dtype=float)
    null = NullDistribution(
        kind,
        values,
        0.0 if exhaustive else len(tails) * monte_carlo_error(pvalue, len(values)),
        observed=float(draws.values[0]),
        pvalue=min(len(tails) * pvalue, 1.0),
        title=title,
        limit=draws.limit,
        is_exhaustive=exhaustive,
        n_extreme=round(pvalue * len(draws.values)) - (not exhaustive),
        is_doubled=len(tails) == 2,
        details=details,
    )
    return null, draws
