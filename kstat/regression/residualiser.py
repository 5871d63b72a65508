"""The removal of z from a response: linearly, by learners that compete, or by a given regressor.

Whatever the regressions of y and x on z both miss counts as dependence: a test's statistic shifts
by about √n times the mean product of their biases. Shrinkage leaves the same bias on both sides.
So a learner only proposes functions of z, and least squares removes them in full.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import are_levels, by_first_row, dense_codes
from kstat.errors import KstatError
from kstat.kernels.pca import leading_axes, principal_axes
from kstat.regression.bases import Basis, Places, cosines, principal_components, radial_basis
from kstat.regression.covariates import LABEL_ALPHA, lack_of_fit_pvalue
from kstat.regression.network import network
from kstat.regression.projection import (
    NormalEquations,
    Projection,
    cbind,
    combine,
    crossprod,
    on_all,
    row_squares,
    squares,
    standardised,
    unit_length,
)
from kstat.regression.selection import Proposal, Task, TrainingData, forward_selection, highest
from kstat.regression.series import SeriesEstimator, StepwiseSeries
from kstat.regression.trees import Rules, rules
from kstat.runtime import checkpoint

# The most values of the functions on all rows. Under weights they are held, and take 2 GB.
MOST_VALUES = 2.5e8
EXACT_FIT, FLAT_FIT = 1e-22, 1e-6
# Set by judgement, down to MOST_LINK_LEVERAGE; conditional-rough and -varied check them.
MOST_ROUNDS, FOLDS = 3, 5
# Learnt functions take at most this share of the degrees of freedom that the linear span leaves.
MOST_SHARE = 0.45
# Of k columns of a wide z, one is taken if it gains this many times log k.
COLUMN_PENALTY = 1.2
# A link on a fit with more leverage would explain a target by its own weight in that fit.
MOST_LINK_LEVERAGE = 0.2
# Where z explains this share of a response, its functions are too wavy in z for one link.
# Tuned on the panel conditional.
STRONG_SHARE = 0.7
# The rest were tuned on the panel conditional-learned.
# Series that gain less may be chance, and call up no costly learner: on all rows, and on a sample.
CLEAR_GAIN, CLEAR_GAIN_IF_SAMPLED = 8, 16
# On a sample, the series stop at about so many functions until they have beaten their rivals.
BRIEF = 100
# Trees and networks need so many degrees of freedom, and so much gain beyond chance.
LEAST_SPARE, LEAST_GAIN = 50, 5
# A gain of this much for each row leaves only rounding errors.
EXACT_GAIN = 20
# Series that gain this much for each function are seldom beaten.
CONCISE_GAIN = 40
# Trees go on while so many more rounds like the last would make them the best.
PATIENCE = 3
# A column is relevant if it has this share of the largest importance.
RELEVANT = 0.03


class RegressorError(KstatError):
    """The regressor is at fault, so callers that skip an impossible test must not skip this."""


def residualiser_for(targets: Floats, data: TrainingData) -> "Residualiser":
    """A regression of the kind that the covariates name, which has yet to learn the targets."""
    kind = LearnedResidualiser if isinstance(data.z.regressor, str) else CrossFittedResidualiser
    if targets.shape[1] == 1:
        guide = standardised(targets[:, 0])
    else:
        # Among uncorrelated targets of one variance, rounding errors would pick the component.
        axes = leading_axes(targets, 1, 1e-10)[1]
        guide = data.oriented(standardised(targets @ axes[:, 0] if axes.size else targets[:, 0]))
    return Residualiser(data, guide) if data.z.is_linear else kind(data, guide)


def regress(targets: Floats, data: TrainingData) -> "Residualiser":
    """That regression once it has learnt them: ``.span.residuals(targets)`` is what z leaves."""
    residualiser = residualiser_for(targets, data)
    residualiser.learn(targets)
    return residualiser


class Residualiser:
    """Removes z from functions of one response, by least squares on a ``span`` of functions of z.

    This one is ``regressor="linear"``: it keeps levels and slopes, and of a wide z picks those that
    matter. Subclasses add to the span in ``learn``. ``guide`` is the response's main function, and
    ``importance`` weighs the ``inputs`` by what they were found to explain, if anything was.
    ``complexity`` counts the functions ``accepted``, and half of what their search gains by chance.

    Under weights w the span is fitted by weighted least squares, and the learners see its
    ``unweighted`` twin. A weighted residual r leaves wr orthogonal to that twin, and z predicts wr
    just where the weighted fit has missed something. So series learn from wr too, as in boosting.
    """

    def __init__(self, data: TrainingData, guide: Floats) -> None:
        self.data, self.guide, self.encoding = data, guide, data.encoding(guide)
        self._places = self.encoding(data.table)
        self.inputs = self._places.inputs
        self.accepted: list[Callable[[Places], Floats]] = []
        self._sample_places = self._places.take(data.sample)
        self.importance: Floats | None = None
        self.complexity = self._clustering = 0.0
        self.span, self.unweighted = data.z.weighted_span, data.z.span
        self._sample_span = data.sample_span
        z, fixed = data.z, self._sample_span.df
        self._most = fixed + int(min(MOST_SHARE * (z.m - fixed), max(MOST_VALUES / z.n, 30)))

    def sample_residuals(self, targets: Floats) -> Floats:
        """The residuals of a fit to the sample alone."""
        return self._sample_span.residuals(targets[self.data.sample])

    def learn(self, targets: Floats) -> None:
        """Extend the span while z still predicts any of the targets."""
        if self.data.z.is_wide and (task := self._task(targets)):
            self._select_columns(task)

    def follow(self, targets: Floats) -> None:
        """Extend it quickly, for targets that depend on z much as the guide does."""

    def sketch(self, targets: Floats) -> None:
        """Extend it quickly, for a first look at the targets' residuals."""

    def _task(self, targets: Floats, span: Projection | None = None) -> Task | None:
        """What there is to learn beyond the span; None if nothing is left, or no room."""
        checkpoint()
        span, sample = span or self._sample_span, self.data.sample
        targets = targets[sample]
        residuals = span.residuals(targets)
        unfitted = squares(residuals) > EXACT_FIT * squares(targets)
        if self._most <= span.df or not unfitted.any() or self.data.z.is_saturated:
            return None
        residuals, targets = residuals[:, unfitted], targets[:, unfitted]
        effects = self._design_effects(residuals)
        screening = self.data.screening_penalty(self.inputs.shape[1])
        task = Task(self._sample_places, span, residuals, targets, 0, *effects, screening)
        task = replace(
            task, df_budget=min(self._most - span.df, max(int(0.9 * task.df_residual), 1))
        )
        return task.with_residuals(residuals, targets)

    def _design_effects(self, residuals: Floats) -> tuple[float, float]:
        """Moulton's factor 1 + (m - 1)·ρ_z·ρ_r for the most and the least clustered column of z.

        Without it learners fit the clusters' own noise, and so lower ρ_r; its highest is kept.
        """
        clusters, sample = self.data.z.clusters, self.data.sample
        if clusters is None or not self.inputs.any():
            return 1.0, 1.0
        codes, inputs = dense_codes(clusters[sample]), self.inputs[:, self.inputs.any(axis=0)]
        sizes, within = np.bincount(codes), Projection(len(codes), codes)

        def intraclass(functions: Floats) -> Floats:
            inside = squares(within.centred(functions)) / max(len(codes) - len(sizes), 1)
            return np.asarray(np.maximum(1 - inside / (functions.var(axis=0) + 1e-300), 0))

        self._clustering = max(self._clustering, float(intraclass(residuals).max()))
        excess = (sizes @ sizes / len(codes) - 1) * self._clustering * intraclass(inputs[sample])
        return float(1 + excess.max()), float(1 + excess.min())

    def _accept(self, proposal: Proposal, extended: Projection | None = None) -> None:
        """Add the functions to the span. The sample's span with them may be known already."""
        z, before = self.data.z, self._sample_span
        functions, places = proposal.functions, self._places

        def on_rows(rows: slice) -> Floats:
            return functions(places.take(rows))

        self.accepted.append(functions)
        self._sample_span = extended or before.extended(proposal.functions(self._sample_places))
        self.complexity += self._sample_span.df - before.df + proposal.search_penalty / 2
        if z.m == z.n:
            self.unweighted = self._sample_span
        else:
            span = self.unweighted
            equations = span if isinstance(span, NormalEquations) else NormalEquations.of(span)
            self.unweighted = equations.absorbing(on_rows)
        if z.weights is None:
            self.span = self.unweighted
        else:
            self.span = self.span.extended(on_all(on_rows, z.n))

    def _select_columns(self, task: Task) -> None:
        """Forward selection among z's columns and their leading principal components.

        One side's finding a common cause is enough, as in double selection (Belloni,
        Chernozhukov and Hansen 2014).
        """
        columns = standardised(self.data.with_indicators())
        columns = cbind([columns, principal_components(columns, task.df_budget // 8 + 1)])
        scores = np.square(crossprod(columns[self.data.sample], task.residuals)).max(axis=1)
        columns = columns[:, highest(scores, 2000, decimals=6)]
        cost = max(COLUMN_PENALTY * np.log(columns.shape[1] * task.residuals.shape[1]), 2)
        task = replace(task, df_budget=task.df_budget // 2)
        costs = np.full(columns.shape[1], cost)
        taken = forward_selection(task, columns[self.data.sample], costs)[0]
        if taken:
            self._accept(Proposal.of(columns[:, taken], cost * len(taken)))


class LearnedResidualiser(Residualiser):
    """``regressor="auto"``: series first, and trees and a network only if z still predicts."""

    _series: StepwiseSeries | None = None
    _fit: tuple[Projection, Floats] | None = None

    def learn(self, targets: Floats) -> None:
        """Extend the span while z still predicts any of the targets."""
        super().learn(targets)
        z = self.data.z
        if self.span.df > z.span.df:
            self._follow_link(targets)
        clear, most = (CLEAR_GAIN_IF_SAMPLED, BRIEF) if z.growth > 1 else (CLEAR_GAIN, np.inf)
        goes_on, start = False, self._sample_span.df
        for _ in range(MOST_ROUNDS):
            task = self._task(targets)
            smooth = self._smooth(targets, task, most) if task else None
            if not task or not (goes_on or (smooth and smooth.gain > clear)):
                if smooth:
                    self._accept(smooth, smooth.span)
                break
            is_cut = smooth and smooth.count > 0.8 * most
            in_full = partial(self._smooth, targets, task) if is_cut else None
            goes_on, most = self._compete(task, smooth, in_full), np.inf
        self._saturate(targets, start)
        self._follow_gradient(targets)

    def follow(self, targets: Floats) -> None:
        """Add a link along the fit, and more series unless z's effect is linear and moderate."""
        needs_more = self.complexity or self.sample_residuals(self.guide).var() < 1 - STRONG_SHARE
        self._follow_link(targets)
        if needs_more:
            self.sketch(targets)
        self._follow_gradient(targets)

    def sketch(self, targets: Floats) -> None:
        """Add what the series alone find."""
        if (task := self._task(targets)) and (smooth := self._smooth(targets, task)):
            self._accept(smooth, smooth.span)

    def _follow_gradient(self, targets: Floats) -> None:
        """Add what the weighted fit has missed. Trees would only single out the heavy rows."""
        if self.span.weights is not None:
            self.sketch(self.span.weigh(self.span.residuals(targets)))

    def _link(self) -> Basis | None:
        """Cosines along the guide's fitted values, as in a single-index model."""
        if self.data.z.population:
            return None
        span, guide, sample = self.span, self.guide, self._sample_places
        own = span if span.n == self._sample_span.n else self._sample_span
        if not self._fit or self._fit[0] is not own:
            self._fit = own, own.fitted(guide[self.data.sample])
        fitted = self._fit[1]
        # In a balanced design the fit is flat but for rounding errors, which betray the guide.
        if fitted.std() < FLAT_FIT:
            return None
        if span.df > MOST_LINK_LEVERAGE * span.n and are_levels(self.guide, 2):
            return None
        index = standardised(fitted)
        # The sample's fit decides on the link. That on all rows is made only once it is taken.
        whole = cache(lambda: index if own is span else standardised(span.fitted(guide)))

        def first(count: int, places: Places) -> Floats:
            return cosines(index if places is sample else whole()[places.rows], count)

        return Basis(first, min(12, span.n // 8), 24)

    def _follow_link(self, targets: Floats) -> None:
        if (task := self._task(targets)) and (link := self._link()):
            series = SeriesEstimator.of(link, task)
            if series.propose(task).gain > 2 + 1.5 * np.log(targets.shape[1]):
                self._accept(series.propose_in_full(task, 1.0))

    def _smooth(self, targets: Floats, task: Task, most: float = np.inf) -> Proposal | None:
        self._series = self._series or StepwiseSeries(self.data, task)
        return self._series.propose(task, self._link(), partial(self._task, targets), most)

    def _compete(
        self, task: Task, smooth: Proposal | None, in_full: Callable[[], Proposal | None] | None
    ) -> bool:
        """Take the best proposal, and each of the others that still adds to it.

        Series that were cut short are made ``in_full`` if they win, and else left to the next
        round. Returns whether that round is due even if the series find nothing more.
        """
        is_first = self.importance is None
        task, fits, importance = _rival_fits(task, smooth, self.data, is_first)
        if not fits:
            return False
        if in_full and fits[0].proposal is smooth:
            fits[0] = _RivalFit.of(in_full() or fits[0].proposal, task)
        elif in_full:
            fits = [fit for fit in fits if fit.proposal is not smooth]
        best, *others = fits
        self._accept(best.proposal, best.span)
        for other in others:
            if _still_adds(task.beyond(self._sample_span), other.proposal):
                self._accept(other.proposal)
        if is_first:
            self.importance = importance
        # Each smooth function that only just paid stands for some that only just failed to.
        is_long = best.proposal.count**2 > self._sample_span.n
        return is_first and is_long and not isinstance(best.proposal, Rules)

    def _saturate(self, targets: Floats, start: int) -> None:
        """Give each value of z its own mean, if values repeat and an F test finds lack of fit."""
        z, span = self.data.z, self.unweighted
        cells = z.cells.max() + 1
        if not (targets.size and span.df < cells <= z.n / 2) or z.has_few_clusters(z.cells):
            return
        left, saturated = span.residuals(targets), Projection(z.n, z.cells)
        within = squares(saturated.residuals(left)) + 1e-12 * z.n
        pvalue = lack_of_fit_pvalue((squares(left) / within).max(), z.cells, span.df)
        is_cheap = self._sample_span.df > start and cells**2 < 4 * z.n
        if pvalue * len(within) < LABEL_ALPHA or is_cheap:
            self.span, self.unweighted = saturated.weighted(z.weights), saturated
            self._most, self.complexity = 0, 0.0


class CrossFittedResidualiser(LearnedResidualiser):
    """The user's regressor proposes its predictions, each made without that row's fold.

    A regressor shrinks, and would leave one bias on both sides. So whatever z still predicts
    after it is learnt as by default.
    """

    def learn(self, targets: Floats) -> None:
        """Add each target's predictions, and go on while z still predicts any of the targets."""
        for target in targets.T:
            if task := self._task(target[:, None]):
                predictions = self._predictions(target)
                # Predictions that run against the residuals only betray the fold left out.
                if predictions[self.data.sample] @ task.residuals[:, 0] > 1e-6:
                    self._accept(Proposal.of(predictions[:, None]))
        super().learn(targets)

    def _predictions(self, target: Floats) -> Floats:
        from sklearn.base import clone, is_classifier

        regressor, order = self.data.z.regressor, self.data.order
        if hasattr(regressor, "__sklearn_tags__") and is_classifier(regressor):
            raise RegressorError(
                f"regressor must predict numbers, and {regressor!r} is a classifier"
            )
        table, folds = self.data.with_indicators()[order], self._folds()
        # Rounded, so that a change of units cannot break a tie within the regressor.
        table, values = (np.round(each * 2**24) / 2**24 for each in (table, target[order]))
        predictions = np.empty(len(target))
        for fold in np.unique(folds):
            checkpoint()
            model, held = clone(regressor, safe=False), folds == fold
            if hasattr(model, "get_params"):
                unseeded = [k for k, v in model.get_params().items() if v is None]
                model.set_params(**{k: 0 for k in unseeded if k.endswith("random_state")})
            try:
                model.fit(table[~held], values[~held])
                predictions[order[held]] = np.ravel(model.predict(table[held]))
            except ValueError as error:
                raise RegressorError(
                    f"regressor={regressor!r} failed on the standardised columns: {error}"
                ) from error
        if not np.isfinite(predictions).all():
            raise RegressorError(f"regressor={regressor!r} predicted values that are not finite")
        return predictions

    def _folds(self) -> Integers:
        """Each row's fold, in canonical order. Dependent rows stay together, as do equal rows."""
        data, groups = self.data, self.data.z.groups
        ranks = by_first_row((dense_codes(data.key) if groups is None else groups)[data.order])
        return np.asarray(np.random.default_rng(0).permutation(ranks.max() + 1)[ranks] % FOLDS)


@dataclass(frozen=True, eq=False)
class _RivalFit:
    """A proposal, the span that it would give, and its gain, discounted where noise is large."""

    proposal: Proposal
    span: Projection
    gain: float

    @classmethod
    def of(cls, proposal: Proposal, task: Task) -> "_RivalFit":
        span = proposal.span or task.span.extended(proposal.functions(task.places))
        basis, residual = span.basis[:, task.span.width :], task.residuals[:, 0]
        coordinates, leverage, count = residual @ basis, row_squares(basis), basis.shape[1]
        noise = (residual - basis @ coordinates) ** 2 / np.maximum(1 - leverage, 0.2)
        excess = max(leverage @ noise / (count * noise.mean() + 1e-300) - 1, 0)
        gain = task.gain(coordinates @ coordinates, count) - proposal.search_penalty
        return cls(proposal, span, float(gain - excess * (count + proposal.search_penalty)))


def _rival_fits(
    task: Task, smooth: Proposal | None, data: TrainingData, is_first: bool
) -> tuple[Task, list[_RivalFit], Floats]:
    """The task on one residual, the fits that gain, best first, and the inputs' importance.

    Without a proposal from the series there is nothing for trees to start from, and only a network
    is tried.
    """
    fits, importance = [], np.ones(task.inputs.shape[1])
    if smooth and smooth.span:
        task = _best_explained(task, smooth.span)
        fit = _RivalFit.of(smooth, task)
        fits.append(replace(fit, gain=max(fit.gain, 1e-3)))
    task = task.with_residuals(task.residuals[:, :1], task.targets[:, :1])
    rival = fits[0].gain if fits else 0.0
    if task.df_residual < LEAST_SPARE or rival > EXACT_GAIN * task.df_residual:
        return task, fits, importance
    if smooth:
        patience = 1 if smooth.gain > CONCISE_GAIN * smooth.count else PATIENCE
        rounds = rules(task)
        trees, before = next(rounds), 0.0
        if trees.gain > 0.3 * rival and trees.importance.any():
            importance = trees.importance / trees.importance.max()
        relevant = importance > RELEVANT
        # Where most columns matter, the trees may only have overlooked the others.
        relevant |= not is_first or relevant.mean() > 0.5
        costly = _joint_proposals(task, relevant, data, max(rival, trees.gain))
        rival = max([rival, *(proposal.gain for proposal in costly)])
        while trees.gain > before and trees.gain + patience * (trees.gain - before) > rival:
            trees, before = next(rounds, trees), trees.gain
        if trees.gain > rival and trees.importance.any():
            importance = trees.importance / trees.importance.max()
        costly.append(trees)
    else:
        costly = _joint_proposals(task, importance > 0, data, rival)
    least = max(LEAST_GAIN, rival / 3, *(proposal.gain / 3 for proposal in costly))
    for fit in (_RivalFit.of(proposal, task) for proposal in costly if proposal.gain > least):
        if fit.gain > LEAST_GAIN:
            fits.append(replace(fit, gain=fit.gain - LEAST_GAIN))
    return task, sorted(fits, key=lambda fit: -round(fit.gain, 5)), importance


def _still_adds(task: Task, proposal: Proposal) -> bool:
    """Whether a proposal pays after a better one has been taken."""
    if proposal.count > task.df_budget:
        return False
    left = task.span.residuals(unit_length(proposal.functions(task.places)))
    gram, overlaps = crossprod(left), task.residuals[:, 0] @ left
    share = overlaps @ np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), overlaps)
    return bool(task.gain(share, proposal.count) - proposal.search_penalty > 2 * LEAST_GAIN)


def _joint_proposals(
    task: Task, relevant: Booleans, data: TrainingData, rival: float
) -> list[Proposal]:
    """A network on the relevant columns, and Gaussian kernels if those are fewer than all."""
    if len(relevant) == 1:
        return []
    task, proposals = replace(task, places=task.places.along(relevant)), []
    if 1 < relevant.sum() < len(relevant):
        radial = SeriesEstimator.of(radial_basis(task.inputs[data.landmarks]), task)
        proposals.append(radial.propose_in_full(task, data.z.growth))
    proposals.append(network(task, max([rival, *(proposal.gain for proposal in proposals)])))
    return [proposal.along(relevant) for proposal in proposals]


def _best_explained(task: Task, span: Projection) -> Task:
    """The task for that combination of the residuals of which a larger span explains most."""
    coordinates = crossprod(span.basis[:, task.span.width :], task.residuals)
    weights = principal_axes(crossprod(coordinates))[1][:, :1]
    weights *= np.sign(weights[np.abs(weights).round(9).argmax()])
    return task.with_residuals(combine(task.residuals, weights), combine(task.targets, weights))
