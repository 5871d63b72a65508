"""The adaptive test: many pairs of kernels, scored on the same draws, give one p-value."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.inference.adaptive.findings import with_findings
from kstat.inference.adaptive.ladders import climb, searches
from kstat.inference.adaptive.neighbours import with_neighbours
from kstat.inference.adaptive.supremum import supremum
from kstat.inference.budget import QUICK, affordable_count
from kstat.inference.calibrate import row_classes
from kstat.inference.options import RESAMPLES
from kstat.inference.problem import Outcome, Problem, judged, resampled_null
from kstat.measures.adaptive import evidence
from kstat.measures.adaptive.evidence import Footing
from kstat.measures.adaptive.members import Members
from kstat.measures.blockwise import blockwise_scores, blockwise_seconds
from kstat.measures.bootstrap import family_bootstrap
from kstat.measures.family import permuted_scores, scoring_seconds, shuffle_balance
from kstat.measures.routes import DENSE_ROWS
from kstat.results import About, Null
from kstat.results.null import NullKind, is_floor

# Below this many rows blocks are too small to permute within.
BLOCKWISE_ROWS = 800
# Single-precision scores pass through a steep function, so ties are counted generously.
PRECISION = 1e-4
# A sparse feature costs about as much as this many dense ones.
SPARSE_WIDTH = 64

ABOUT = About(
    "The test adapts to the scale of the effect. It tries linear kernels and kernels of several "
    "bandwidths, with plain and regularised spectra, on all columns and on each. Its statistic is "
    "−log₁₀ of a weighted harmonic mean of their approximate p-values, and the p-value allows for "
    "that search. The estimates are those of the median bandwidth."
)


def search_bandwidths(problem: Problem, rng: np.random.Generator) -> Outcome:
    """Test under ``bandwidth="adaptive"`` or ``"sup"``, where some block `has_bandwidth`."""
    _refuse_unused(problem)
    if problem.options.bandwidth == "sup":
        return judged(partial(supremum, rng=rng), problem)
    x, y = climb(problem)
    return judged(partial(_adaptive, x=x, y=y, rng=rng), problem)


def _adaptive(problem: Problem, x: Members, y: Members, rng: np.random.Generator) -> Outcome:
    prior = evidence.pair_prior(x.members, y.members)
    judge = _judge_exchangeable if problem.layout.is_plain else _judge_by_draws
    outcome, surprise, prior = judge(problem, x, y, prior, rng)
    outcome = replace(outcome, how=f"adaptive bandwidth, {outcome.how}", about=ABOUT)
    outcome = with_findings(outcome, problem, (x.members, y.members), surprise, prior)
    return with_neighbours(outcome, problem, rng)


def has_bandwidth(problem: Problem) -> bool:
    """Whether some block has a bandwidth to search."""
    if problem.options.bandwidth == "sup":
        return any(side.bandwidth for side in (problem.comparison.x, problem.comparison.y))
    return any(searches(problem))


def _refuse_unused(problem: Problem) -> None:
    options = problem.options
    is_adaptive = options.bandwidth == "adaptive"
    unused = {
        'estimator="unbiased"': options.estimator == "unbiased",
        'null="gamma"': options.null == "gamma",
        'null="spectral"': options.null == "spectral" and not is_adaptive,
        'rank="full"': options.rank == "full" and is_adaptive,
    }
    for option, is_unused in unused.items():
        if is_unused:
            raise KstatError(
                f'{option} has no meaning with bandwidth="{options.bandwidth}"; '
                'leave it out, or pass bandwidth="median"'
            )


def _judge_exchangeable(
    problem: Problem, x: Members, y: Members, prior: Floats, rng: np.random.Generator
) -> tuple[Outcome, Floats, Floats]:
    """The outcome, each pair's -log p and the prior, where the moments have closed forms."""
    shapes = x.shapes(), y.shapes()
    footing, observed = Footing.of_shapes(*shapes), evidence.observed_scores(x, y)
    footing, prior = footing.where_scores_vary(prior, x, y)
    surprise = footing.surprise(observed)
    statistic = float(evidence.combined(surprise, prior))
    spectral = partial(evidence.spectral_pvalue, observed, footing, shapes)
    by_law = partial(Outcome, statistic=statistic, null=Null("spectral"), how="spectral null")
    if problem.options.null == "spectral":
        return by_law(pvalue=spectral(prior)), surprise, prior
    draws = _resample(problem, x, y, rng)
    outcome = replace(draws.judged(footing, prior), statistic=statistic)
    is_beyond_draws = is_floor(outcome.pvalue, len(draws.scores) - 1)
    safe = prior * evidence.is_safe(*shapes)
    is_large = problem.options.null == "auto" and x.n > DENSE_ROWS
    if is_large and is_beyond_draws and safe.any():
        # The unsafe pairs' weight is forfeited, and only a p-value far below the draws' is used.
        pvalue = spectral(safe)
        if pvalue < min(outcome.pvalue, 1e-4) / 10:
            outcome = by_law(pvalue=pvalue)
    return outcome, surprise, prior


def _judge_by_draws(
    problem: Problem, x: Members, y: Members, prior: Floats, rng: np.random.Generator
) -> tuple[Outcome, Floats, Floats]:
    """The same for strata, clusters and series, whose moments are taken from the draws."""
    draws = _resample(problem, x, y, rng)
    footing = Footing.of_draws(draws.scores)
    footing, prior = footing.where_scores_vary(prior, x, y)
    return draws.judged(footing, prior), footing.surprise(draws.scores[0]), prior


@dataclass(frozen=True, eq=False)
class _Draws:
    """The observed scores, then resampled ones."""

    scores: Floats
    kind: NullKind
    how: str
    exhaustive: bool = False
    notes: tuple[str, ...] = ()

    def judged(self, footing: Footing, prior: Floats) -> Outcome:
        values = evidence.combined_draws(self.scores, footing, prior)
        pvalue, null = resampled_null(
            self.kind, values, exhaustive=self.exhaustive, precision=PRECISION
        )
        return Outcome(
            statistic=float(values[0]), pvalue=pvalue, null=null, how=self.how, notes=self.notes
        )


def _resample(problem: Problem, x: Members, y: Members, rng: np.random.Generator) -> _Draws:
    """Scores under the null, by the cheapest scheme that is exact for the layout."""
    options, layout, n = problem.options, problem.layout, problem.layout.n
    if problem.bootstraps:
        flips = layout.flips(options.n_resamples, rng)
        scores = family_bootstrap(x.family, y.family, flips, layout.strata)
        return _Draws(scores, "bootstrap", layout.describe_flips(options.n_resamples))
    if _suits_blocks(problem, x, y):
        count, notes = affordable_count(partial(blockwise_seconds, n, x.rank, y.rank), options)
        scores = blockwise_scores(x.take, y.take, n, count, rng, layout.strata)
        return _Draws(scores, "permutation", layout.describe_blocks(count), notes=notes)
    count, notes = affordable_count(partial(_permutation_seconds, problem, x, y), options)
    classes, balance = row_classes(problem.comparison), shuffle_balance(*_widths(x, y))
    pairings = layout.permutations(count, rng, classes, balance)
    scores = permuted_scores(x.family, y.family, pairings, layout.strata)
    return _Draws(scores, "permutation", layout.describe(pairings), pairings.exhaustive, notes)


def _suits_blocks(problem: Problem, x: Members, y: Members) -> bool:
    options, layout = problem.options, problem.layout
    if options.null != "auto" or not layout.are_rows_independent or x.is_sparse or y.is_sparse:
        return False
    count = min(options.n_resamples, RESAMPLES)
    whole = _permutation_seconds(problem, x, y, count)
    gain = whole / blockwise_seconds(layout.n, x.rank, y.rank, count)
    return layout.n >= BLOCKWISE_ROWS and gain > (1 if whole > QUICK else 3)


def _widths(x: Members, y: Members) -> tuple[int, int]:
    return (SPARSE_WIDTH if x.is_sparse else x.rank, SPARSE_WIDTH if y.is_sparse else y.rank)


def _permutation_seconds(problem: Problem, x: Members, y: Members, count: int) -> float:
    # The cross products of sparse features are dense, and each is squared.
    squaring = count * x.rank * y.rank * 1e-9 if x.is_sparse or y.is_sparse else 0.0
    layout = problem.layout
    return scoring_seconds(layout.n, *_widths(x, y), count, layout.strata) + squaring
