"""The kernels' evidence at each scale: the most telling pair, and a map of all."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kstat.adaptive.aggregation import HarmonicMean, leading_pairs, log_inverse_sum
from kstat.adaptive.features import Member
from kstat.arrays import Floats
from kstat.inference.problem import Problem
from kstat.render.figures import Axis, Bars, Figure, Heat, Panel
from kstat.render.numbers import listing
from kstat.results import Details
from kstat.results.wording import plain, terms_listed


def scale_details(
    problem: Problem, members: tuple[Sequence[Member], Sequence[Member]], rule: HarmonicMean
) -> Details:
    """The scales of the pair of kernels with the largest term w/p, and the map of all."""
    [(row, column)] = leading_pairs(rule.neg_log_p, rule.prior, 1)
    best = members[0][row], members[1][column]
    names = terms_listed(problem.pair.y.name), terms_listed(problem.pair.x.name)
    told = [_phrase(member, name) for member, name in zip(best, names, strict=True)]
    finding = (
        f"Of the {np.count_nonzero(rule.prior):,} tried, among which simple ones count for more, "
        f"{' against '.join(told[: 2 - problem.test.groups])} adds the most to the statistic."
    )
    labels = _by_label(members[0]), _by_label(members[1])
    evidence = [[_pooled(rule, i, j) for j in labels[1].values()] for i in labels[0].values()]
    up, across = (Axis(names[side], categories=tuple(labels[side])) for side in (0, 1))
    keys = ("scale",) if problem.test.groups else ("scale_y", "scale_x")
    return Details(
        parameters={key: member.label for key, member in zip(keys, best, strict=False)},
        figures={"scales": partial(_scales_figure, np.maximum(evidence, 0), up, across, finding)},
    )


def _phrase(member: Member, block: str) -> str:
    return f"{plain(listing(member.columns)) if member.columns else block} ({member.label})"


def _by_label(members: Sequence[Member]) -> dict[str, list[int]]:
    """The members under each label, from the widest scale to the narrowest."""
    labels: dict[str, list[int]] = {}
    for index in sorted(range(len(members)), key=lambda i: -(members[i].scale or np.inf)):
        labels.setdefault(members[index].label, []).append(index)
    return labels


def _pooled(rule: HarmonicMean, rows: list[int], columns: list[int]) -> float:
    """-log₁₀ of the weighted harmonic mean of some pairs' p-values."""
    neg_log_p, prior = (matrix[np.ix_(rows, columns)] for matrix in (rule.neg_log_p, rule.prior))
    return float(log_inverse_sum(neg_log_p, prior / prior.sum())) if prior.any() else 0.0


def _scales_figure(evidence: Floats, first: Axis, second: Axis, finding: str) -> Figure:
    """-log₁₀ p for each two labels: bars if one block has a single label, and otherwise a map."""
    label = "evidence, −log₁₀ p"
    if 1 in evidence.shape:
        bars = Bars(np.arange(evidence.size), evidence.ravel(), horizontal=True)
        panel = Panel([bars], x=Axis(label), y=first if evidence.shape[1] == 1 else second)
    else:
        heat = Heat(evidence, label=label, limits=(0, max(float(evidence.max()), 3)))
        panel = Panel([heat], x=second, y=first)
    caption = (
        "The test tries kernels that see coarse and fine patterns, with bandwidths given as "
        f"multiples of the median distance between rows. {finding} The p-values shown are "
        "approximate and each stands alone; only the test's own allows for the search."
    )
    return Figure("Evidence at each scale", caption, [panel])
