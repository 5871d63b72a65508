"""The statistic of fixed kernels: a multiple of ⟨A, B⟩ = tr(HKH·HLH).

HSIC is ⟨A, B⟩/n². MMD is HSIC against the groups' labels, energy and dCov are those two under the
distance kernel (Sejdinovic et al. 2013), and HSNIC is HSIC with regularised spectra.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.grams.centred import CentredGrams
from kstat.grams.dense import DenseGrams, dense_seconds
from kstat.grams.effect import two_sample_factor
from kstat.grams.family import Family
from kstat.grams.low_rank import LowRankGrams
from kstat.grams.routes import COARSE_RANKS, DENSE_ROWS, BlockPair, is_coarse
from kstat.grams.sums import GramSums
from kstat.grams.tables import FamilyTables
from kstat.grams.tiled import TiledGrams
from kstat.inference.calibrate import least_count
from kstat.inference.options import RESAMPLES, Options
from kstat.inference.problem import KernelStatistic
from kstat.inference.result import route_parameters
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import (
    BLOCKWISE_ROWS,
    LAW_SECONDS,
    PATIENT,
    QUICK,
    Draws,
    against_law,
    prefers_blocks,
)
from kstat.kernels.supplied import Indefinite
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import Permutations
from kstat.nulls.spectral import Eigenvalues, WeightedChiSquare, gamma_law
from kstat.render.numbers import percent
from kstat.results import Details, NullDistribution
from kstat.results.null import NullKind

# A block has about a hundred pairings, so a statistic that rests on one row has no p-value far
# below 0.01. On fewer rows than this, blocks serve only to avoid a long wait. Set by judgement.
FEWEST_CARRIERS = 4


class InnerProduct(KernelStatistic):
    """The V-statistic, or with ``estimator="unbiased"`` the U-statistic."""

    @cached_property
    def grams(self) -> CentredGrams:
        """The Gram matrices, by a route that gives the statistic to its printed digits."""

        def is_quicker(factors: LowRankGrams) -> bool:
            # Blocks cost a little power, so they must save half of the time.
            whole = dense_seconds(factors.n**2 / 2, RESAMPLES)
            saves = self._seconds(factors, RESAMPLES) < whole / 2
            return saves and factors.sums.carriers >= FEWEST_CARRIERS

        return self.problem.pair.grams(is_quicker if self._allows_blocks else None)

    @cached_property
    def _for_permutations(self) -> CentredGrams:
        """Those, or ones of a rank low enough to be permuted in good time."""
        options = self.problem.options

        def is_affordable(route: CentredGrams) -> bool:
            # Features come so close to tiles, and so cheaply, that tiles get little time.
            is_slow = isinstance(route, TiledGrams) and options.null == "auto"
            return self._seconds(route, least_count(options)) <= (QUICK if is_slow else PATIENT)

        return self.problem.varying(self.problem.pair.coarsened(self.grams, is_affordable))

    @cached_property
    def _for_bootstrap(self) -> DenseGrams | LowRankGrams:
        grams = self.problem.pair.held_grams()
        self.problem.varying(grams)
        return grams

    @cached_property
    def _for_tables(self) -> LowRankGrams:
        pair = self.problem.pair
        return pair.low_rank(pair.rank if isinstance(pair.rank, int) else COARSE_RANKS[1])

    @cached_property
    def _tables(self) -> FamilyTables:
        y, x = map(Family.single, self._for_tables.features)
        counts = self.problem.scheme.counts
        assert counts is not None
        return FamilyTables.of(y, x, counts, self.problem.scheme.strata)

    @property
    def _is_unbiased(self) -> bool:
        return self.problem.options.estimator == "unbiased"

    @property
    def _is_u_centred(self) -> bool:
        """Within strata the unbiased statistic is the biased one less its permutation mean."""
        return self._is_unbiased and self.problem.scheme.strata is None

    @cached_property
    def _scale(self) -> float:
        """The statistic over the inner product behind it."""
        n, sizes = self.problem.pair.cases, self.problem.sizes if self._is_u_centred else None
        scale = self.problem.test.multiplier(n) * (n / (n - 3) if self._is_u_centred else 1)
        if sizes is not None and sizes.min() < 2:
            name = self.problem.pair.x.name
            raise KstatError(f'estimator="unbiased" needs two rows or more in each group of {name}')
        return scale * two_sample_factor(sizes) if sizes is not None and len(sizes) == 2 else scale

    @property
    def _is_indefinite(self) -> bool:
        pair = self.problem.pair
        return any(isinstance(side.kernel, Indefinite) for side in (pair.y, pair.x))

    @property
    def lacks(self) -> Mapping[str, str]:
        if self._is_indefinite:
            why = 'a dissimilarity that is not of negative type has no limit law; leave null="auto"'
            return dict.fromkeys(("spectral", "gamma"), why)
        if self.problem.model.partitions:
            return {"permutation": "sums over partitions cannot be permuted"}
        return {}

    @property
    def balance(self) -> float:
        return self._for_permutations.balance

    def permutes_quickly(self, options: Options) -> bool:
        """Whether they were asked for, or take about as long as the limit law itself.

        They are judged before any coarsening, since the law needs none; and counts as their cases
        would be, so that both take the same null.
        """
        if options.is_count_passed:
            return True
        grams = self.grams if self.problem.scheme.counts is None else self._for_tables
        return grams.seconds(RESAMPLES) <= LAW_SECONDS

    def seconds(self, count: int) -> float:
        if self.problem.scheme.counts is not None:
            self.problem.varying(self.grams)
            return self._tables.seconds(count)
        return self._seconds(self._for_permutations, count)

    def _seconds(self, grams: CentredGrams, count: int) -> float:
        blocks = self._in_blocks(grams, count)
        return blocks.seconds_in_blocks(count) if blocks else grams.seconds(count)

    @property
    def _allows_blocks(self) -> bool:
        scheme, is_auto = self.problem.scheme, self.problem.options.null == "auto"
        is_suited = scheme.are_rows_independent and scheme.n >= BLOCKWISE_ROWS
        return is_auto and is_suited and not self._is_unbiased

    def _in_blocks(self, grams: CentredGrams, count: int) -> LowRankGrams | None:
        """The features, if permutations within random blocks should stand in for whole ones."""
        if not (self._allows_blocks and isinstance(grams, LowRankGrams)):
            return None
        whole = grams.seconds(count)
        if not prefers_blocks(grams.n, whole, grams.seconds_in_blocks(count), is_search=False):
            return None
        return grams if whole > 2 * QUICK or grams.sums.carriers >= FEWEST_CARRIERS else None

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws | None:
        if not (grams := self._in_blocks(self._for_permutations, count)):
            return None
        draws = self._draws(grams, grams.in_blocks(count, rng))
        return replace(draws, title=self.problem.scheme.describe_blocks(count))

    def permuted(self, pairings: Permutations) -> Draws:
        grams = self._for_permutations
        products = grams.permuted_u_centred if self._is_u_centred else grams.permuted
        return self._draws(grams, products(pairings))

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        grams = self.problem.varying(self.grams)
        products = self._tables.scores(count, rng)[:, 0, 0] * self._for_tables.gain
        return replace(self._draws(grams, products), precision=LowRankGrams.precision)

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        return self._draws(self._for_bootstrap, self._for_bootstrap.bootstrap(multipliers))

    def _draws(self, grams: CentredGrams, products: Floats) -> Draws:
        """From inner products that differ from the statistic's by a constant at most."""
        observed = grams.excess if self._is_unbiased else grams.sums.cross
        spectra = partial(_rebuilt_spectra, self.problem.stored)
        law = partial(_law, grams.sums, spectra, self._scale, self._is_unbiased)
        return Draws(
            self._scale * (products - products[0] + observed),
            (products,),
            grams.precision,
            law if self.problem.scheme.is_plain else None,
            interpret=partial(_with_route, grams),
        )

    def is_limit_safe(self) -> bool:
        return self.problem.varying(self.grams).is_limit_safe() and not self._is_indefinite

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        grams, unbiased = self.problem.varying(self.grams), self._is_unbiased
        law = _law(grams.sums, grams.spectra if kind == "spectral" else None, self._scale, unbiased)
        if law is None:
            raise KstatError(
                "the statistic is the same however the rows are paired, so it has no limit law; "
                "choose a larger bandwidth, or check for a level of its own in every row"
            )
        observed = self._scale * (grams.sums.u_cross if unbiased else grams.sums.cross)
        return _with_route(grams, against_law(kind, observed, law))

    def grams_for_estimates(self, null: NullDistribution) -> CentredGrams:
        if null.kind == "bootstrap":
            return self._for_bootstrap
        is_permuted = null.kind == "permutation" and self.problem.scheme.counts is None
        is_coarsened = is_permuted and self.grams.approximation
        return self._for_permutations if is_coarsened else self.grams


def _law(
    sums: GramSums,
    spectra: Callable[[], tuple[Eigenvalues, Eigenvalues]] | None,
    scale: float,
    unbiased: bool,
) -> WeightedChiSquare | None:
    """Σ λ_i μ_j Z_ij², or without ``spectra`` a gamma law, with the permutations' two moments."""
    mean, variance = scale * sums.mean, scale**2 * (sums.u_variance if unbiased else sums.variance)
    if not variance:
        return None
    if spectra is None:
        return gamma_law(mean, variance, -mean if unbiased else 0.0)
    y, x = spectra()
    return (y * x).law(0.0 if unbiased else mean, variance)


def _rebuilt_spectra(pair: BlockPair) -> tuple[Eigenvalues, Eigenvalues]:
    return pair.grams().spectra()


def _with_route(grams: CentredGrams, null: NullDistribution) -> NullDistribution:
    """The null, saying how the statistic was computed where that is not the plain way."""
    notes = []
    if grams.approximation and is_coarse(grams):
        rank, kept = grams.approximation
        notes.append(
            f"The statistic is that of a kernel of rank {rank}, which keeps {percent(kept)} of "
            "the trace. That can cost power, but the p-value is valid."
        )
    route = f" ({grams.route})" if grams.n > DENSE_ROWS or grams.approximation else ""
    details = Details(parameters=route_parameters(grams.approximation), notes=tuple(notes))
    return replace(null, title=null.title + route, details=null.details + details)
