"""The adaptive test's aggregate, for any kernels that have been scored on the same draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kstat.adaptive.aggregation import log_inverse_sum
from kstat.adaptive.moments import NullMoments
from kstat.arrays import Floats, Integers
from kstat.inference.statistic import Draws
from kstat.nulls.resampled import SINGLE, least_tied
from kstat.render.figures import Axis, Figure, Panel, row_bars
from kstat.results import About, Details, NullDistribution

ABOUT = About(
    "The statistic is −log₁₀ of a weighted harmonic mean of their approximate p-values, and the "
    "p-value allows for that search.",
    ("wilson2019", "schrab2023"),
)


@dataclass(frozen=True, eq=False)
class DrawnScores:
    """``scores`` has a row for the data and one for each draw, and a column for each member.

    Members of the same label are shown as one.
    """

    scores: Floats
    labels: Sequence[str]
    prior: Floats

    @cached_property
    def _neg_log_p(self) -> Floats:
        """From each score's rank among its member's, since some laws are far from χ² in shape.

        Only the largest, of which a rank says too little, may go further by the law's moments.
        """
        rows, scores = len(self.scores), self.scores
        below = np.transpose([_count_below(own) for own in scores.T])
        by_rank = np.log(rows / (rows - below), dtype=np.float32)
        by_law = NullMoments.of_draws(scores[:, None]).neg_log_p(scores.max(axis=0)[None, None])
        found = np.where(below == rows - 1, np.maximum(by_rank, by_law[0]), by_rank)
        return np.asarray(found[:, None])

    def combined(self, among: Floats | float = 1.0) -> Floats:
        """T = log₁₀ Σ w/p in each row, over all members or those marked by ``among``."""
        prior = self.prior * among
        return log_inverse_sum(self._neg_log_p, prior[None] / prior.sum())

    def leading(self, among: Floats | float = 1.0) -> int:
        """The member with the largest term w/p."""
        used = np.flatnonzero(self.prior * among)
        return int(used[np.argmax(self._neg_log_p[0, 0, used] + np.log(self.prior[used]))])

    def draws(self, title: str = "", details: Details | None = None) -> Draws:
        """The aggregate's draws, which bring these details and the evidence of each label."""
        names = np.array(self.labels)
        evidence = {
            label: float(log_inverse_sum(self._neg_log_p[0], own[None] / own.sum()))
            for label in dict.fromkeys(self.labels)
            if (own := self.prior * (names == label)).any()
        }
        found = (details or Details()) + Details(
            about=ABOUT, figures={"scales": partial(_figure, evidence)}
        )

        def interpret(null: NullDistribution) -> NullDistribution:
            telling = {"strongest": self.labels[self.leading()]}
            return replace(null, details=found + Details(parameters=telling) + null.details)

        return Draws(self.combined(), precision=SINGLE, title=title, interpret=interpret)


def _count_below(scores: Floats) -> Integers:
    """How many scores lie below each by more than rounding, which must not break a tie."""
    return np.searchsorted(np.sort(scores), least_tied(scores, scores, SINGLE))


def _figure(evidence: dict[str, float]) -> Figure:
    bars = row_bars(np.maximum(list(evidence.values()), 0))
    caption = (
        f"The evidence is strongest for {max(evidence, key=evidence.__getitem__)}. The p-values "
        "shown are approximate and each stands alone; only the test's own allows for the search."
    )
    panel = Panel([bars], Axis("evidence, −log₁₀ p"), Axis(categories=list(evidence)))
    return Figure("Evidence of each kind", caption, [panel])
