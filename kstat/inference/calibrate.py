"""The nulls of a test with fixed kernels, and the automatic choice among them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice
from kstat.errors import KstatError
from kstat.inference.budget import PATIENT, QUICK, affordable_count, least_count
from kstat.inference.layout import Layout
from kstat.inference.options import RESAMPLES, Options
from kstat.inference.problem import KernelTest, Outcome, Problem, judged, resampled_null
from kstat.measures.effect import two_sample_factor
from kstat.measures.factor import FactorPair
from kstat.measures.pair import Pair
from kstat.measures.routes import Comparison
from kstat.measures.sums import PairSums
from kstat.measures.tiled import TiledPair
from kstat.nulls.spectral import Spectrum, WeightedChiSquare, gamma_law
from kstat.results import Null
from kstat.results.null import NullKind

NULLS = ("auto", "permutation", "spectral", "gamma", "bootstrap")

# With more rows, or more distinct rows, a block has too many arrangements to list.
ENUMERABLE_ROWS, FEW_CLASSES = 10_000, 16


def calibrate(problem: Problem, stored: Comparison, rng: np.random.Generator) -> Outcome:
    """Judge the statistic against the null asked for. ``stored`` is what the result may keep."""
    require_fitting_null(problem.options.null, problem.layout)
    return judged(partial(_judge, stored=stored, rng=rng), problem)


def _judge(problem: Problem, stored: Comparison, rng: np.random.Generator) -> Outcome:
    options, layout = problem.options, problem.layout
    if problem.bootstraps:
        return _bootstrap(problem, stored, rng)
    pair = problem.comparison.pair()
    is_quick = pair.seconds(min(options.n_resamples, RESAMPLES)) <= QUICK
    if (
        options.null == "permutation"
        or not layout.is_plain
        or (options.null == "auto" and is_quick)
    ):
        return _permute(problem, pair, stored, rng)
    require_variation(problem, pair)
    if options.null == "auto" and not pair.limit_is_safe():
        return _permute(problem, pair, stored, rng)
    return asymptotic(pair, _scale(problem), options)


def require_fitting_null(null: str, layout: Layout) -> None:
    """Refuse a null that would not hold its level on rows laid out like this."""
    require_choice("null", null, NULLS)
    if layout.is_plain:
        return
    allowed = ["auto", "bootstrap"] + (["permutation"] if layout.can_permute else [])
    reason = "strata" if layout.clusters is None else "cluster="
    reason = reason if layout.sequence is None else "time="
    if null not in allowed:
        raise KstatError(
            f'null="{null}" takes all rows as exchangeable, and with {reason} they are not; '
            f'leave null="auto"'
        )


def require_variation(problem: Problem, pair: Pair) -> None:
    """Refuse a kernel under which a block is constant."""
    comparison = problem.comparison
    for embedding, sums in ((comparison.x, pair.sums.x), (comparison.y, pair.sums.y)):
        embedding.require_finite(sums.square)
        embedding.require_varying(sums.square > 0 and sums.trace > 0)
    if not 1e-250 < pair.sums.x.square * pair.sums.y.square < 1e250:
        raise KstatError(
            f"the units of {comparison.x.name} and {comparison.y.name} are too large or too small "
            "to compute with; rescale them, or pass scale=True"
        )
    if problem.options.estimator == "unbiased" and pair.n < 4:
        raise KstatError(f'estimator="unbiased" needs 4 rows or more; found {pair.n}')


def asymptotic(pair: Pair, scale: float, options: Options) -> Outcome:
    """The statistic, ``scale`` times the inner product, against the spectral or the gamma law."""
    kind: NullKind = "gamma" if options.null == "gamma" else "spectral"
    sums, unbiased = pair.sums, options.estimator == "unbiased"
    statistic = scale * (sums.u_cross if unbiased else sums.cross)
    law = _law(sums, pair.spectra if kind == "spectral" else None, scale, unbiased)
    if law is None:
        raise KstatError(
            "the statistic is the same however the rows are paired, so it has no limit law; "
            "choose a larger bandwidth, or check for a level of its own in every row"
        )
    return Outcome(
        statistic=statistic,
        pvalue=float(law.sf(statistic)),
        null=Null(kind, limit=law),
        how=f"{kind} null",
        pair=pair,
    )


def statistic_scale(
    test: KernelTest, n: int, unbiased: bool, sizes: Integers | None, name: str
) -> float:
    """The statistic over the inner product behind it. ``sizes`` are the groups' in ``name``."""
    if not unbiased:
        return test.multiplier(n)
    scale = test.multiplier(n) * n / (n - 3)
    if sizes is None:
        return scale
    if sizes.min() < 2:
        raise KstatError(f'estimator="unbiased" needs two rows or more in each group of {name}')
    return scale * two_sample_factor(sizes) if len(sizes) == 2 else scale


def _scale(problem: Problem) -> float:
    unbiased = problem.options.estimator == "unbiased" and problem.layout.strata is None
    comparison = problem.comparison
    return statistic_scale(problem.test, comparison.n, unbiased, problem.sizes, comparison.y.name)


def _law(
    sums: PairSums,
    spectra: Callable[[], tuple[Spectrum, Spectrum]] | None,
    scale: float,
    unbiased: bool,
) -> WeightedChiSquare | None:
    """The spectral law, or without ``spectra`` the gamma, with the permutations' two moments."""
    mean, variance = scale * sums.mean, scale**2 * (sums.u_variance if unbiased else sums.variance)
    if not variance:
        return None
    if spectra is None:
        return gamma_law(mean, variance, -mean if unbiased else 0.0)
    x, y = spectra()
    return (x * y).law(0.0 if unbiased else mean, variance)


def _rebuilt_spectra(comparison: Comparison) -> tuple[Spectrum, Spectrum]:
    return comparison.pair().spectra()


def _permute(problem: Problem, pair: Pair, stored: Comparison, rng: np.random.Generator) -> Outcome:
    options, layout, comparison = problem.options, problem.layout, problem.comparison
    exact = None if pair.approximation else pair

    def is_affordable(route: Pair) -> bool:
        # Features come so close to tiles, at a fraction of the cost, that tiles get little time.
        is_slow = isinstance(route, TiledPair) and options.null == "auto"
        return _seconds(problem, route, least_count(options)) <= (QUICK if is_slow else PATIENT)

    pair = comparison.coarsened(pair, is_affordable)
    require_variation(problem, pair)
    count, notes = affordable_count(partial(_seconds, problem, pair), options)
    if isinstance(pair, FactorPair) and _suits_blocks(problem, pair, count):
        outcome = _resampled(problem, pair, stored, "permutation", pair.in_blocks(count, rng))
        return replace(outcome, how=layout.describe_blocks(count), notes=notes, exact=exact)
    pairings = layout.permutations(count, rng, row_classes(comparison), pair.balance)
    is_u_centred = options.estimator == "unbiased" and layout.strata is None
    values = pair.permuted_u_centred(pairings) if is_u_centred else pair.permuted(pairings)
    outcome = _resampled(problem, pair, stored, "permutation", values, pairings.exhaustive)
    return replace(outcome, how=layout.describe(pairings), notes=notes, exact=exact)


def _suits_blocks(problem: Problem, pair: FactorPair, count: int) -> bool:
    """Whether permutations within random blocks may, and should, stand in for whole ones."""
    options = problem.options
    allowed = options.null == "auto" and options.estimator == "biased"
    if not allowed or not problem.layout.are_rows_independent:
        return False
    return pair.seconds(count) > max(2 * QUICK, pair.seconds_in_blocks(count))


def _seconds(problem: Problem, pair: Pair, count: int) -> float:
    if isinstance(pair, FactorPair) and _suits_blocks(problem, pair, count):
        return pair.seconds_in_blocks(count)
    return pair.seconds(count)


def row_classes(comparison: Comparison) -> tuple[Integers | None, Integers | None]:
    """Which rows of each block are identical, if the arrangements may be few enough to list."""
    if comparison.n > ENUMERABLE_ROWS:
        return None, None
    return comparison.x.points.classes(FEW_CLASSES), comparison.y.points.classes(FEW_CLASSES)


def _bootstrap(problem: Problem, stored: Comparison, rng: np.random.Generator) -> Outcome:
    pair, count = problem.comparison.held_pair(), problem.options.n_resamples
    require_variation(problem, pair)
    values = pair.bootstrap(problem.layout.flips(count, rng))
    outcome = _resampled(problem, pair, stored, "bootstrap", values)
    return replace(outcome, how=problem.layout.describe_flips(count))


def _resampled(
    problem: Problem,
    pair: Pair,
    stored: Comparison,
    kind: NullKind,
    values: Floats,
    exhaustive: bool = False,
) -> Outcome:
    """The outcome for inner products that differ from the statistic by a constant at most."""
    scale, unbiased = _scale(problem), problem.options.estimator == "unbiased"
    observed = pair.excess if unbiased else pair.sums.cross
    spectra = partial(_rebuilt_spectra, stored)
    limit = partial(_law, pair.sums, spectra, scale, unbiased) if problem.layout.is_plain else None
    pvalue, null = resampled_null(
        kind, values, exhaustive=exhaustive, precision=pair.precision, limit=limit
    )
    assert null.draws is not None
    draws = scale * (null.draws + (observed - values[0]))
    null = replace(null, draws=draws)
    return Outcome(statistic=scale * observed, pvalue=pvalue, null=null, how="", pair=pair)
