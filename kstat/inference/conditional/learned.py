"""The default way to remove z: quick learners first, and costly ones only if z still predicts."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from kstat.arrays import Floats
from kstat.inference.conditional import bases
from kstat.inference.conditional.covariates import Covariates
from kstat.inference.conditional.labels import has_few_clusters
from kstat.inference.conditional.learners.cycles import strongest_cycle
from kstat.inference.conditional.learners.interactions import Interactions
from kstat.inference.conditional.learners.network import network
from kstat.inference.conditional.learners.proposal import Proposal, Task
from kstat.inference.conditional.learners.series import Basis, Series, is_credible
from kstat.inference.conditional.learners.trees import rules
from kstat.inference.conditional.projection import Projection, squares, standardised, unit_length
from kstat.inference.conditional.residualiser import Residualiser

# All tuned on the panels conditional-learned and conditional-rough.
MOST_ROUNDS, MOST_STEPS = 3, 10
# While some basis gains this much, short ones go first, which often makes long ones needless.
LARGE_GAIN = 150
LEAST_GAIN, CLEAR_GAIN = 5, 8
# A gain of this much for each row leaves only rounding errors.
EXACT_GAIN = 20
# Series that gain this much for each function are seldom beaten.
CONCISE_GAIN = 40
# A column counts as relevant if it has this share of the largest importance.
RELEVANT = 0.03
MOST_LEVELS, MOST_SLOPED = 400, 8
LEAST_LEARNT_ROWS = 50
FLAT_FIT = 1e-6
# A link on a fit with more leverage would explain a target by its own weight in that fit.
MOST_LINK_LEVERAGE = 0.2


class Learned(Residualiser):
    """Series, trees and a network compete for the residuals, in rounds.

    Series are quick, and one of them sees nearly any effect, so they decide whether to go on.
    """

    def __init__(self, covariates: Covariates, guide: Floats) -> None:
        super().__init__(covariates, guide)
        self._series: list[Series] = []
        self._interactions: list[Interactions] = []
        self._curved = self.inputs[
            [len(np.unique(c[covariates.shuffled[:500]])) > 2 for c in self.inputs]
        ]

    def learn(self, targets: Floats) -> None:
        """Extend the span while z still predicts any of the targets."""
        super().learn(targets)
        if self.span.df > self.covariates.given.span.df:
            self._follow_link(targets)
        is_intricate, start = False, self._sample_span.df
        for _ in range(MOST_ROUNDS):
            task = self._task(targets)
            if task is None:
                break
            smooth = self._smooth(targets, task)
            if smooth is None and not is_intricate:
                break
            if smooth and smooth.gain < CLEAR_GAIN and not is_intricate:
                self._accept(smooth)
                break
            before, is_first = self.complexity, self.importance is None
            self._compete(task, smooth)
            # Each function that only just paid stands for some that only just failed to.
            is_intricate = is_first and (self.complexity - before) ** 2 > self.span.n
        self._saturate(targets, start)

    def follow(self, targets: Floats) -> None:
        """Add a link along the fit, and more series if z's effect has proved not to be linear."""
        is_curved = self.complexity > 0
        self._follow_link(targets)
        if is_curved:
            self.sketch(targets)

    def sketch(self, targets: Floats) -> None:
        """Add what the series alone find."""
        if (task := self._task(targets)) and (smooth := self._smooth(targets, task)):
            self._accept(smooth)

    def _link(self) -> Basis | None:
        """Cosines along the guide's fitted values, which follow any function of its mean."""
        span = self.span
        fitted = span.fitted(self.guide)
        # In a balanced design the fit is flat but for rounding errors, which betray the guide.
        if fitted.std() < FLAT_FIT:
            return None
        if span.df > MOST_LINK_LEVERAGE * span.n and len(np.unique(self.guide)) == 2:
            return None
        return Basis.along(standardised(fitted)[None], min(12, span.n // 8), 24)

    def _follow_link(self, targets: Floats) -> None:
        if (task := self._task(targets)) and (link := self._link()):
            series = Series.of(link, task)
            if series.propose(task).gain > 2 + 1.5 * np.log(len(targets)):
                self._accept(series.propose_in_full(task, 1.0))

    def _compete(self, task: Task, smooth: Proposal | None) -> None:
        """Take the best proposal, and each of the others that still adds to it."""
        if smooth and len(task.residuals) > 1:
            task = _best_explained(task, smooth)
        task = task.combined(task.residuals[:1], task.targets[:1])
        proposals = [replace(smooth, gain=max(_gain(task, smooth), 1e-3))] if smooth else []
        importance = np.ones(len(self.inputs))
        if task.spare >= LEAST_LEARNT_ROWS and _top(proposals) < EXACT_GAIN * task.spare:
            is_concise = smooth is not None and smooth.gain > CONCISE_GAIN * smooth.count
            found = rules(task, _top(proposals), 1 if is_concise else 3)
            if found.gain > 0.3 * _top(proposals) and found.importance.any():
                importance = found.importance / found.importance.max()
            costly = [found, *self._jointly(task, importance, _top([*proposals, found]))]
            least = max(LEAST_GAIN, _top(proposals + costly) / 3)
            proposals += [
                replace(p, gain=_gain(task, p) - LEAST_GAIN) for p in costly if p.gain > least
            ]
        for proposal in sorted(proposals, key=lambda proposal: -round(proposal.gain, 5)):
            now = task.beyond(self._sample_span)
            if proposal.gain > 0 and (now.span is task.span or _still_adds(now, proposal)):
                self._accept(proposal)
        if self._sample_span is not task.span and self.importance is None:
            self.importance = importance

    def _jointly(self, task: Task, importance: Floats, rival: float) -> list[Proposal]:
        """A network on the relevant columns, and kernels if those are fewer than all."""
        if len(self.inputs) == 1:
            return []
        proposals, relevant = [], importance > RELEVANT
        # Where most columns matter, the trees may only have overlooked the others.
        relevant |= self.importance is not None or relevant.mean() > 0.5
        task = replace(task, inputs=self.inputs[relevant])
        if 1 < len(task.inputs) < len(self.inputs):
            radial = Series.of(Basis.radial(task.inputs, self.covariates.shuffled), task)
            proposals.append(radial.propose_in_full(task, self._growth))
        return [*proposals, network(task, max(rival, _top(proposals)))]

    @property
    def _growth(self) -> float:
        given = self.covariates.given
        return float((given.n / given.m) ** 0.15)

    def _smooth(self, targets: Floats, task: Task) -> Proposal | None:
        """The best series, then the best for what that leaves, and so on; None if none gains."""
        if not self._series:
            self._series = [Series.of(basis, task) for basis in self._bases(task)]
            self._interactions = [Interactions(task)] if len(self.inputs) > 1 else []
        self._series = [series.less(task.span) for series in self._series]
        link = self._link()
        every = self._series + ([Series.of(link, task)] if link else [])
        steps: list[Proposal] = []
        now: Task | None = task
        while now and len(steps) < MOST_STEPS and (step := self._step(now, every)):
            span = now.span.extended(step.functions(task.sample))
            if span.df == now.span.df:
                break
            steps.append(step)
            every, now = [series.less(span) for series in every], self._task(targets, span)
        if not steps:
            return None
        return Proposal(
            lambda rows: np.concatenate([step.functions(rows) for step in steps]),
            span.df - task.span.df,
            sum(step.gain for step in steps),
            sum(step.chance for step in steps),
        )

    def _step(self, task: Task, every: list[Series]) -> Proposal | None:
        learners: list[Series | Interactions] = [*every, *self._interactions]
        offers = [(learner.propose(task), learner) for learner in learners]
        # The more there is to choose from, the more the best gains by chance.
        least = 2 + 1.5 * np.log(len(offers) + 2) + 2.5 * np.log(len(task.residuals))
        worthy = [offer for offer in offers if offer[0].gain > least]
        power = 0.5 * any(proposal.gain > LARGE_GAIN for proposal, _ in worthy)
        worthy.sort(key=lambda offer: -round(offer[0].gain / (offer[0].count + 3) ** power, 5))
        for proposal, learner in worthy:
            if is_credible(proposal, task):
                return learner.propose_in_full(task, self._growth)
        if task.room >= 4 and (cycle := strongest_cycle(task, self._curved)):
            proposal = Series.of(cycle, task).propose_in_full(task, 1.0)
            return proposal if proposal.gain > least / 2 else None
        return None

    def _bases(self, task: Task) -> list[Basis]:
        covariates, curved, m = self.covariates, self._curved, task.span.n
        size = min(24 if len(curved) <= 3 else 12, m // 6)
        found = [Basis.along(line[None], size) for line in curved]
        if len(curved) > 1:
            found.append(Basis.along(curved, 5, 48))
        if len(self.inputs) > 1:
            found.append(Basis.radial(self.inputs, covariates.shuffled))
        for codes in covariates.table.factors:
            levels = int(codes.max()) + 1
            for line in covariates.table.columns[: MOST_SLOPED if levels <= MOST_LEVELS else 0]:
                first = partial(bases.by_level, line, codes)
                found.append(Basis(first, levels * (4 if levels <= 16 else 1), MOST_LEVELS, levels))
        if count := len(functions := covariates.given.kernel_functions):
            found.append(Basis(lambda k, rows: functions[:k, rows].copy(), count, count))
        return [basis for basis in found if basis.stride <= task.room]

    def _saturate(self, targets: Floats, start: int) -> None:
        """Give each value of z its own mean, if values repeat and those means still differ."""
        given, span = self.covariates.given, self.span
        cells = given.cells.max() + 1
        if not span.df < cells <= given.n / 2 or has_few_clusters(given.cells, given.clusters):
            return
        left = span.residuals(targets)
        saturated = Projection(given.n, given.cells)
        within = squares(saturated.residuals(left)) + 1e-12 * given.n
        ratios = (squares(left) - within) / (cells - span.df) / (within / (given.n - cells))
        chance = special.fdtrc(cells - span.df, given.n - cells, max(ratios.max(), 0))
        is_cheap = self._sample_span.df > start and cells**2 < 4 * given.n
        if chance * len(targets) < 1e-3 or is_cheap:
            self._full_span, self._most = saturated, 0


def _still_adds(task: Task, proposal: Proposal) -> bool:
    """Whether it pays after a better one has been taken."""
    if proposal.count > task.room:
        return False
    left = task.span.residuals(unit_length(proposal.functions(task.sample)))
    gram, overlaps = np.inner(left, left), left @ task.residuals[0]
    share = overlaps @ np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), overlaps)
    return bool(task.gain(share, proposal.count) - proposal.chance > 2 * LEAST_GAIN)


def _top(proposals: list[Proposal]) -> float:
    return max((proposal.gain for proposal in proposals), default=0.0)


def _added(task: Task, proposal: Proposal) -> Floats:
    """An orthonormal basis of what the proposal adds to the span."""
    return task.span.extended(proposal.functions(task.sample)).basis[len(task.span.basis) :]


def _gain(task: Task, proposal: Proposal) -> float:
    """The gain for the one residual, discounted if the proposal fits where the noise is large."""
    basis, residual = _added(task, proposal), task.residuals[0]
    coordinates = basis @ residual
    leverage, left = squares(basis.T), residual - coordinates @ basis
    noise = left**2 / np.maximum(1 - leverage, 0.2)
    excess = max(leverage @ noise / (len(basis) * noise.mean() + 1e-300) - 1, 0)
    gain = task.gain(coordinates @ coordinates, len(basis)) - proposal.chance
    return float(gain - excess * (len(basis) + proposal.chance))


def _best_explained(task: Task, proposal: Proposal) -> Task:
    """The task for that combination of the residuals of which the proposal explains most."""
    coordinates = np.inner(task.residuals, _added(task, proposal))
    weights = np.linalg.eigh(np.inner(coordinates, coordinates))[1].T[-1:]
    weights *= np.sign(weights[0, np.abs(weights).round(9).argmax()])
    return task.combined(weights @ task.residuals, weights @ task.targets)
