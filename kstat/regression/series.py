"""The quick learners: series estimators and sparse tensor products, taken stepwise.

One of them sees some of nearly any effect, so they also test whether z still predicts a residual.
Unless a comment says otherwise the constants are set by judgement, and the panels conditional and
conditional-rough check them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import comb

import numpy as np
from scipy import fft
from scipy.linalg import lapack

from kstat.arrays import Floats
from kstat.codes import are_levels
from kstat.regression import bases
from kstat.regression.bases import Basis, Places
from kstat.regression.projection import (
    DEPENDENT,
    Projection,
    cbind,
    combine,
    crossprod,
    squares,
    unit_length,
)
from kstat.regression.selection import Proposal, Task, TrainingData, forward_selection, highest

# The most bases in one proposal, and the most columns along which curves by level are tried.
MOST_STEPS, MOST_SLOPED = 10, 8
# Above this gain, what a basis explains is surely more than chance.
CLEAR_GAIN = 30
# While some basis gains this much, short ones go first, which often makes long ones needless.
# Tuned on the panel conditional-rough.
LARGE_GAIN = 150
# On few rows a series that fits by chance takes much of any dependence with it, so with ν degrees
# of freedom it must gain (FEW_ROWS/ν)² more. Tuned on the panel conditional-few-power.
FEW_ROWS = 42
# Fewer cycles than this are left to the cosines. A periodogram's peak must stand so far above what
# the highest of all reaches by chance, in log odds.
FEWEST_CYCLES, PEAK_MARGIN = 4, 4.0
# Products of three columns are all tried if z has no more columns than this, and else screened.
MOST_IN_TRIPLES = 12
MOST_FACTORS, FREQUENCIES, SHORTLIST, MOST_GENERATIONS = 4, 10, 40, 5
# What a product must gain if it is next to one already taken, and so far likelier to matter.
# Tuned, on a panel that is not recorded.
ADJACENT_COST = 5.0

# A product lists its columns, each with the place of its function among that column's cosines.
TensorTerm = tuple[tuple[int, int], ...]


class StepwiseSeries:
    """The best series, then the best for what that leaves, and so on, as one span grows."""

    def __init__(self, data: TrainingData, task: Task) -> None:
        self._growth = data.z.growth
        few = task.inputs[data.landmarks]
        self._curved = [at for at, values in enumerate(few.T) if not are_levels(values, 2)]
        self._series = [SeriesEstimator.of(basis, task) for basis in self._bases(data, task)]
        self._products = [TensorProducts(task)] if task.inputs.shape[1] > 1 else []

    def propose(
        self,
        task: Task,
        link: Basis | None,
        beyond: Callable[[Projection], Task | None],
        most: float = np.inf,
    ) -> Proposal | None:
        """None if no series gains. ``beyond`` gives what is left to do for a larger span.

        No series is added or lengthened once there are ``most`` functions.
        """
        self._series = [series.less(task.span) for series in self._series]
        every = self._series + ([SeriesEstimator.of(link, task)] if link else [])
        steps: list[Proposal] = []
        now: Task | None = task
        span, end = task.span, task.span.df + most
        while now and len(steps) < MOST_STEPS and (step := self._step(now, every, end - span.df)):
            if (wider := span.extended(step.functions(task.places))) is span:
                break
            span = wider
            steps.append(step)
            if span.df >= end:
                break
            every, now = [series.less(span) for series in every], beyond(span)
        if not steps:
            return None
        return Proposal(
            steps[0].functions
            if len(steps) == 1
            else partial(_joined, [step.functions for step in steps]),
            span.df - task.span.df,
            sum(step.gain for step in steps),
            sum(step.search_penalty for step in steps),
            span,
        )

    def _step(self, task: Task, every: list["SeriesEstimator"], room: float) -> Proposal | None:
        learners: list[SeriesEstimator | TensorProducts] = [*every, *self._products]
        found = [(learner.propose(task), learner) for learner in learners]
        # The more there is to choose from, the more the best gains by chance.
        least = 2 + 1.5 * np.log(len(found) + 2) + 2.5 * np.log(task.residuals.shape[1])
        least += (FEW_ROWS / task.df_residual) ** 2
        found = [pair for pair in found if pair[0].gain > least]
        power = 0.5 * any(proposal.gain > LARGE_GAIN for proposal, _ in found)
        found.sort(key=lambda pair: -round(pair[0].gain / (pair[0].count + 3) ** power, 5))
        for proposal, learner in found:
            if _passes_robust_score_test(proposal, task):
                budget = int(min(task.df_budget, max(room, proposal.count)))
                return learner.propose_in_full(replace(task, df_budget=budget), self._growth)
        if task.df_budget >= 4 and (cycle := _strongest_cycle(task, self._curved)):
            proposal = SeriesEstimator.of(cycle, task).propose_in_full(task, 1.0)
            return proposal if proposal.gain > least / 2 else None
        return None

    def _bases(self, data: TrainingData, task: Task) -> list[Basis]:
        curved = self._curved
        size = min(24 if len(curved) <= 3 else 12, task.span.n // 6)
        found = [bases.additive_basis([at], size) for at in curved]
        if len(curved) > 1:
            found.append(bases.additive_basis(curved, 5, 48))
        if task.inputs.shape[1] > 1:
            found.append(bases.radial_basis(task.inputs[data.landmarks]))
        sloped = range(min(data.table.columns.shape[1], MOST_SLOPED))
        for factor, codes in enumerate(data.table.factors):
            found += [bases.basis_by_level(at, factor, int(codes.max()) + 1) for at in sloped]
        functions = data.z.kernel_functions
        if count := functions.shape[1]:
            found.append(Basis(lambda k, at: functions[at.rows, :k].copy("F"), count, count))
        return [basis for basis in found if basis.stride <= min(task.df_budget, basis.limit)]


def _joined(parts: list[Callable[[Places], Floats]], places: Places) -> Floats:
    return cbind(part(places) for part in parts)


@dataclass(frozen=True, eq=False)
class SeriesEstimator:
    """The first functions of a basis on the sample, and the Gram matrix of their residuals.

    ``removed`` counts the span's orthonormal functions that those residuals allow for.
    """

    basis: Basis
    values: Floats
    gram: Floats
    removed: int = 0

    @classmethod
    def of(cls, basis: Basis, task: Task) -> "SeriesEstimator":
        """Evaluate the functions that are to be tried."""
        size = max(min(basis.size, basis.limit, task.df_budget) // basis.stride, 1) * basis.stride
        values = basis.first(size, task.places)
        task.span.centred(unit_length(values, out=values), out=values)
        return cls(basis, values, crossprod(values) + DEPENDENT * np.eye(size)).less(task.span)

    def less(self, span: Projection) -> "SeriesEstimator":
        """The series once its span has grown to this one."""
        if span.width == self.removed:
            return self
        overlap = crossprod(self.values, span.basis[:, self.removed :])
        return SeriesEstimator(self.basis, self.values, self.gram - overlap @ overlap.T, span.width)

    def propose(self, task: Task) -> Proposal:
        """The best length for any of the residuals."""
        basis, (factor, failed) = self.basis, lapack.dpotrf(self.gram, lower=1)
        size, stride = failed - 1 if failed else len(factor), basis.stride
        if size < stride:
            return Proposal(partial(basis.first, stride), stride, 0.0)
        factor, overlaps = factor[:size, :size], crossprod(self.values[:, :size], task.residuals)
        parts = lapack.dtrtrs(factor, overlaps, lower=1)[0]
        is_new = factor.diagonal() ** 2 > 100 * DEPENDENT
        spent, shares = is_new.cumsum(), (parts**2 * is_new[:, None]).cumsum(axis=0).max(axis=1)
        gains = (task.gain(shares, spent) * (spent <= task.df_budget))[stride - 1 :: stride]
        count = (int(np.argmax(gains >= gains.max() - 1e-6)) + 1) * stride
        gain = float(gains.max()) - basis.search_penalty
        return Proposal(partial(basis.first, count), count, gain, basis.search_penalty)

    def propose_in_full(self, task: Task, growth: float) -> Proposal:
        """Lengthen the basis while that pays, and then undersmooth by a third of the best length.

        A function too many costs one degree of freedom, and a function too few biases the test.
        ``growth`` lengthens it further, for the rows outside the sample.
        """
        series, best, basis = self, self.propose(task), self.basis
        most = min(basis.limit, task.df_budget) // basis.stride * basis.stride
        while 1.6 * best.count > len(series.gram) < most:
            series = SeriesEstimator.of(replace(basis, size=2 * len(series.gram)), task)
            best = series.propose(task)
        wanted = 1.3 * best.count * (growth if best.gain > CLEAR_GAIN else 1) + 2
        count = max(best.count, int(min(wanted, most)) // basis.stride * basis.stride)
        return replace(best, functions=partial(basis.first, count), count=count)


def _passes_robust_score_test(proposal: Proposal, task: Task) -> bool:
    """Whether the gain survives unequal variances, under which a few noisy rows can fake one."""
    if proposal.gain > max(task.df_residual / 3, CLEAR_GAIN / 2):
        return True
    left = task.span.residuals(unit_length(proposal.functions(task.places)))
    # Orthonormalised in their own order, which no rounding error can change.
    gram = crossprod(left) + 100 * DEPENDENT * np.eye(left.shape[1])
    new = combine(left, lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0].T)
    new, residuals = new[:, squares(new) > 0.5], task.residuals
    scores = crossprod(new, residuals) ** 2 / (crossprod(new**2, residuals**2) + 1e-300)
    least = 1.5 * len(scores) + 5 + proposal.search_penalty / 2 + np.log(residuals.shape[1])
    return bool(scores.sum(axis=0).max() > least)


def _strongest_cycle(task: Task, curved: list[int]) -> Basis | None:
    """The harmonics of the periodogram's highest peak along any column, if one stands out."""
    residuals = task.residuals[:, :2]
    bins = fft.next_fast_len(2 * task.span.n, real=True)
    search_penalty = np.log(bins * max(len(curved), 1) * residuals.shape[1])
    best, found = (search_penalty + PEAK_MARGIN) * task.design_effect, None
    for at in curved:
        column = task.inputs[:, at]
        low, width = float(column.min()), float(np.ptp(column))
        cells = ((column - low) / width * (bins - 1) + 0.5001).astype(np.intp)
        for residual in residuals.T:
            # Padding puts a frequency at every half cycle.
            heights = np.abs(fft.rfft(np.bincount(cells, residual), 2 * bins))
            peak = 2 * FEWEST_CYCLES + int(heights[2 * FEWEST_CYCLES : -1].argmax())
            before, top, after = heights[peak - 1 : peak + 2].tolist()
            if top**2 > best and top > before:
                vertex = peak + (after - before) / (2 * (2 * top - before - after))
                best, frequency = top**2, np.pi * vertex * (1 - 1 / bins)
                found = bases.harmonic_basis(at, low, width, frequency, search_penalty)
    return found


class TensorProducts:
    """Products of the columns' cosines, grown from the simplest that already explain something."""

    def __init__(self, task: Task) -> None:
        columns = range(task.inputs.shape[1])
        pairs = list(combinations(columns, 2))
        self._terms: list[TensorTerm] = [((a, 0), (b, 0)) for a, b in pairs]
        if len(columns) <= MOST_IN_TRIPLES:
            self._terms += [((a, k), (b, 1 - k)) for a, b in pairs for k in (0, 1)]
            self._terms += [((a, 0), (b, 0), (c, 0)) for a, b, c in combinations(columns, 3)]
        else:
            self._terms += _screened_triples(task)
        self._chance = 2 * np.log(max(len(self._terms), comb(len(columns), 3)))
        self._values = unit_length(_values(self._terms, task.places))

    def propose(self, task: Task) -> Proposal:
        """Forward selection among the simplest products."""
        return self.propose_in_full(task, 1.0, generations=0)

    def propose_in_full(
        self, task: Task, growth: float, generations: int = MOST_GENERATIONS
    ) -> Proposal:
        """The same, and then among the products adjacent to those taken."""
        places, share = _select(task, self._values, 2 + self._chance)
        terms = [self._terms[at] for at in places]
        search_penalty = self._chance * len(terms)
        for _ in range(generations if terms else 0):
            rest = task.beyond(task.span.extended(_values(terms, task.places)))
            if rest.df_budget < 1 or share > 1 - 1e-12:
                break
            adjacent = _adjacent(terms, task.inputs.shape[1])
            values = unit_length(_values(list(adjacent), task.places))
            costs = ADJACENT_COST / growth + np.array(list(adjacent.values()))
            places, more = _select(rest, values, costs)
            terms += [list(adjacent)[at] for at in places]
            share, search_penalty = share + (1 - share) * more, search_penalty + 3.0 * len(places)
            if rest.gain(more, len(places)) < 8 * len(places) or not places:
                break
        gain = float(task.gain(share, len(terms))) - search_penalty
        return Proposal(partial(_values, terms), len(terms), gain, search_penalty)


def _screened_triples(task: Task) -> list[TensorTerm]:
    """The products of three columns that the first residual follows best."""
    columns = task.inputs
    scores = np.zeros((columns.shape[1],) * 3)
    for first, column in enumerate(columns.T[:-2]):
        later = columns[:, first + 1 :]
        sums = crossprod(later * (column * task.residuals[:, 0])[:, None], later)
        scores[first, first + 1 :, first + 1 :] = np.triu(sums, 1) ** 2
    triples = np.column_stack(np.unravel_index(highest(scores, SHORTLIST), scores.shape)).tolist()
    return [((a, 0), (b, 0), (c, 0)) for a, b, c in triples if a < b < c]


def _select(task: Task, values: Floats, costs: Floats | float) -> tuple[list[int], float]:
    """Forward selection among the candidates that the residuals follow best."""
    scores = np.square(crossprod(values, task.residuals)).max(axis=1)
    costs = np.broadcast_to(costs, len(scores))
    # The span may have taken part of a candidate's length, and so of its score.
    hopeful = int(np.count_nonzero(3 * task.df_residual * scores > costs))
    best = highest(scores, min(hopeful + 1, SHORTLIST))
    taken, share = forward_selection(task, values[:, best], costs[best])
    return best[taken].tolist(), share


def _adjacent(terms: list[TensorTerm], width: int) -> dict[TensorTerm, float]:
    """Products that differ in one column, and the penalty for the search if that column is new."""
    found: dict[TensorTerm, float] = {}
    for term in terms:
        places = dict(term)
        for column, place in term:
            found[tuple(pair for pair in term if pair[0] != column)] = 0.0
            for other in range(max(place - 2, 0), min(place + 4, FREQUENCIES)):
                found[tuple((places | {column: other}).items())] = 0.0
        if len(term) < MOST_FACTORS and not any(places.values()):
            for column in sorted(set(range(width)) - places.keys()):
                found.setdefault(tuple(sorted((*term, (column, 0)))), 2 * np.log(width))
    return {term: penalty for term, penalty in found.items() if term and term not in terms}


def _values(terms: list[TensorTerm], places: Places) -> Floats:
    inputs, last = places.inputs, dict(sorted(pair for term in terms for pair in term))
    waves = {column: bases.cosines(inputs[:, column], at + 1) for column, at in last.items()}
    out = np.ones((len(inputs), len(terms)), order="F")
    for values, term in zip(out.T, terms, strict=True):
        for column, place in term:
            values *= waves[column][:, place]
    return out
