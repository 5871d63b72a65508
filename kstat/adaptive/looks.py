"""Further looks beside the kernels, joined to them by a weighted Bonferroni rule.

Let f = 1/(draws + 1) be the kernels' least p-value, or 0 under a limit law. At a level α, a look
with the share s rejects if its own p-value is at most s(α - f), and the kernels get what the looks
leave of α. So the level is at most α however the parts depend on each other, and the kernels can
still reach f. Solved for α, with S the sum of the shares,

    p = min(f + (p_kernels - f)/(1 - S), f + p_look/s).

The looks get no more beyond α = `LAST_LEVEL`, so a large p-value is hardly changed. A look may be
skipped for any reason, since that can only forfeit a rejection. So it is resampled only where a
rough p-value shows promise, and under the null it mostly costs one pass over the data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kstat.adaptive.findings import Finding
from kstat.inference.options import RESAMPLES
from kstat.render.numbers import percent
from kstat.results import About, Details, NullDistribution

# Set by judgement; the level holds for any of these. The level beyond which the looks get no more,
# and the factor by which a rough p-value may overstate the true one.
LAST_LEVEL, SLACK = 0.1, 3.0
# A limit law replaces the draws' least p-value only below this, a tenth of the default draws'.
BEYOND_DRAWS = 0.1 / (RESAMPLES + 1)


@dataclass(frozen=True, eq=False)
class Look:
    """A test that is ready to be judged, with a ``rough`` p-value from its limit law.

    ``title`` names it, and ``about`` explains its statistic, if it should decide.
    """

    title: str
    about: About
    rough: float
    is_law_safe: bool
    judge: Callable[[], NullDistribution]
    finding: Callable[[], Finding]


@dataclass(frozen=True)
class Plan:
    """A look's ``share`` of the level, which must not depend on how the rows are paired.

    It is prepared only while the p-value is above ``enough``, and may turn out to be None.
    """

    share: float
    about: About
    prepare: Callable[[], Look | None]
    enough: float = 0.0


def joined(
    null: NullDistribution, plans: Sequence[Plan], *, may_pass_floor: bool
) -> tuple[NullDistribution, Look | None]:
    """The null with the p-value of all parts, or that of the look that decides, with that look.

    A look whose statistic is beyond all its draws, and far out in a safe limit law, gives the least
    p-value; if it ``may_pass_floor``, or was itself judged by that law, the law's.
    """
    is_law = null.draws is None
    is_least = null.pvalue < BEYOND_DRAWS if is_law else null.is_floor(null.pvalue)
    if is_least or null.is_exhaustive:
        return null, None
    floor, total = 0 if is_law else 1 / (null.n_planned + 1), sum(plan.share for plan in plans)
    if not plans or floor >= LAST_LEVEL:
        return null, None
    spent = total * min((null.pvalue - floor) / (1 - total), LAST_LEVEL - floor)
    best, decider = _with_pvalue(null, null.pvalue + spent, 1.0), None
    for plan in plans:
        room = min(best.pvalue, LAST_LEVEL)
        look = plan.prepare() if best.pvalue > max(plan.enough, 1.5 * floor) else None
        if look is None or look.rough / plan.share > SLACK * (room - floor):
            continue
        own, by_law = look.judge(), look.rough / plan.share
        pvalue = floor + own.pvalue / plan.share
        if look.is_law_safe and not own.n_extreme and by_law < BEYOND_DRAWS:
            pvalue = by_law if may_pass_floor or own.draws is None else floor
        if pvalue < room:
            own = replace(own, details=Details(about=look.about), is_joined=True)
            own = own.introduced(Details(), look.title)
            best, decider = _with_pvalue(own, pvalue, 1 / plan.share), look
    return best, decider


def shares_about(plans: Sequence[Plan]) -> About:
    """How the parts were joined, for a paper."""
    share = percent(sum(plan.share for plan in plans))
    text = f"By Bonferroni's rule, {share} of the level goes to that, and the rest to the kernels."
    return About(text * bool(plans))


def _with_pvalue(null: NullDistribution, pvalue: float, factor: float) -> NullDistribution:
    return replace(null, pvalue=min(float(f"{pvalue:.12g}"), 1.0), mc_error=factor * null.mc_error)
