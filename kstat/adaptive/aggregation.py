"""Aggregation of all pairs of kernels by the weighted harmonic mean of their p-values.

With prior weights w that sum to 1, the statistic is T = log₁₀ Σ w/p, which is -log₁₀ of the
harmonic mean p-value of Wilson (2019). As in the aggregated tests of Schrab et al. (2023), all
kernels are scored on the same draws and the aggregate is calibrated on those. Theirs rejects on the
largest w/p; the sum also gains from several moderate terms. Softer and harder means of w/p have
no more power at the same power on linear effects.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from kstat.adaptive.dictionary import CHUNK_ROWS, KernelDictionary
from kstat.adaptive.features import LINEAR, Member
from kstat.adaptive.moments import GramSummary, NullMoments
from kstat.arrays import Floats
from kstat.grams.centred import MOST_CONCENTRATED
from kstat.kernels.features import densify
from kstat.masses import weighed
from kstat.runtime import parallel_map, spans

# The prior's share for linear against linear grows with the dimensions, as distance tests come ever
# closer to linear ones: it is interpolated between these counts. Of the rest, pairs that play the
# same role get SAME_ROLE for each role up to MOST_ROLES. Pairs in which both kernels see only
# distances from the middle get EVEN, since sizes that go together are the next term in the
# expansion of a distance test. Tuned on the panels `groups`, `independence`, `linear`,
# `development`, `relations` and `fields`.
LINEAR_SHARES = {2: 0.25, 5: 0.53, 50: 0.7, 1000: 0.83}
SAME_ROLE, MOST_ROLES, EVEN = 0.08, 4, 0.18
# In that share, a kernel on one column of several counts so much of its weight. Likewise.
EVEN_ALONE = 0.3
# A score that varies by less than this share of its mean varies by single-precision rounding alone.
ROUNDING = 1e-4
# Where no resampling follows, so many leading pairs get the spectral law itself. Set by judgement;
# the panels `level-5000` and `level-50000` check the level.
SPECTRAL_PAIRS = 24
# The least p-value of the other pairs, set and checked likewise.
LEAST_ROUGH_P = 1e-3
# Derived: beyond this sum, Landau's tail is 1/sum to about two parts in a thousand.
LANDAU_TAIL = 1e4
BATCH_VALUES = 2**16

Summaries = tuple[Sequence[GramSummary], Sequence[GramSummary]]


class HarmonicMean:
    """The rule that turns a matrix of scores, one for each pair of members, into T.

    Pairs whose scores vary by rounding alone, or consist of it, get no weight. If that is all of
    them, an infinite spread makes every pairing tie.
    """

    def __init__(
        self, y: KernelDictionary, x: KernelDictionary, moments: NullMoments, observed: Floats
    ) -> None:
        prior = _pair_prior(y, x)
        usual = y.cases * np.outer(y.weights.sum(axis=1), x.weights.sum(axis=1))
        kept = prior * (moments.sd > np.maximum(ROUNDING * np.abs(moments.mean), 1e-9 * usual))
        if not kept.any():
            moments = NullMoments(moments.mean, np.full_like(moments.sd, np.inf), moments.skew)
        self.prior: Floats = kept / kept.sum() if kept.any() else prior
        self.moments, self._observed = moments, observed
        self.neg_log_p = moments.neg_log_p(observed)
        self.statistic = float(log_inverse_sum(self.neg_log_p, self.prior))

    def of_draws(self, scores: Floats) -> Floats:
        """T for each matrix of scores, in single precision."""

        def batch(draws: slice) -> Floats:
            neg_log_p = self.moments.neg_log_p(scores[draws].astype(np.float32))
            return log_inverse_sum(neg_log_p, self.prior)

        batches = spans(len(scores), max(32, BATCH_VALUES // self.prior.size))
        return np.concatenate(list(parallel_map(batch, batches, "Combining")))

    def safe_prior(self, summaries: Summaries) -> Floats:
        """The weights, with 0 where too few rows carry a score for its spectral law to hold."""
        a, b = ([s.sums.concentration if s.sums.trace else np.inf for s in of] for of in summaries)
        return self.prior * (np.outer(a, b) <= MOST_CONCENTRATED * summaries[0][0].sums.n)

    def spectral_pvalue(self, summaries: Summaries, prior: Floats) -> float:
        """The p-value of Σ w/p from the pairs' spectral laws, without resampling.

        For independent pairs the sum follows Landau's law, whose tail is 1/sum (Wilson 2019).
        """
        moments = self.moments
        if np.isinf(moments.sd).all():
            return 1.0
        # The cube root overstates the far tail, so the pairs left with it have a least p-value.
        capped = np.minimum(self.neg_log_p, -np.log(LEAST_ROUGH_P))
        for k, j in leading_pairs(self.neg_log_p, prior, SPECTRAL_PAIRS):
            spectrum = summaries[0][k].spectrum * summaries[1][j].spectrum
            law = spectrum.law(moments.mean[k, j], moments.sd[k, j] ** 2)
            capped[k, j] = -np.log(law.sf(self._observed[k, j]))
        total = 10 ** float(log_inverse_sum(capped, prior))
        if total > LANDAU_TAIL:
            return 1 / total
        from scipy.stats import landau

        entropy = -float(prior[prior > 0] @ np.log(prior[prior > 0]))
        return float(landau.sf(total, entropy + 1 + np.log(np.pi / 2) - np.euler_gamma, np.pi / 2))


def observed_scores(y: KernelDictionary, x: KernelDictionary) -> Floats:
    """⟨A_k, B_l⟩ in double precision."""

    def cross(rows: slice) -> Floats:
        left, right = (side.take(rows).features.astype(float) for side in (y, x))
        return densify(left.T @ weighed(right, None if y.mass is None else y.mass[rows]))

    chunks = spans(y.n, max(CHUNK_ROWS, y.rank, x.rank))
    total = reduce(operator.add, parallel_map(cross, chunks, "Scores"))
    return np.asarray(y.weights @ np.square(total) @ x.weights.T)


def log_inverse_sum(neg_log_p: Floats, prior: Floats) -> Floats:
    """log₁₀ Σ w/p over the last two axes, given -log p."""
    used = np.flatnonzero(prior)
    terms = neg_log_p.reshape(*neg_log_p.shape[:-2], -1)[..., used]
    top = terms.max(axis=-1, keepdims=True)
    # Far below the top, exp would slow down on numbers that no longer count.
    shares = np.exp(np.maximum(terms - top, -50)) @ prior.ravel()[used].astype(terms.dtype)
    return np.asarray((np.log(shares) + top[..., 0]) / np.log(10), dtype=float)


def leading_pairs(neg_log_p: Floats, prior: Floats, count: int) -> list[tuple[int, int]]:
    """At most ``count`` pairs, those with the largest terms w/p first."""
    used = np.flatnonzero(prior)
    terms = neg_log_p.ravel()[used] + np.log(prior.ravel()[used])
    ranked = used[np.argsort(-terms, kind="stable")[:count]]
    return [divmod(int(cell), prior.shape[1]) for cell in ranked]


def _pair_prior(y: KernelDictionary, x: KernelDictionary) -> Floats:
    """The weight of each pair of members; the weights sum to 1."""

    def among(counts: Callable[[Member], float]) -> Floats:
        a, b = ([m.prior * counts(m) for m in side.members] for side in (y, x))
        return np.outer(a, b)

    def playing(role: str) -> Floats:
        return among(lambda member: member.role == role)

    # Against groups the other kernels are fewer, and each needs less of the rest.
    count = y.dimension * x.dimension * (1 if min(y.rank, x.rank) == 1 else 2)
    linear = np.interp(np.log(count), np.log([*LINEAR_SHARES]), [*LINEAR_SHARES.values()])
    roles = sorted({m.role for m in y.members} & {m.role for m in x.members} - {"", LINEAR})
    every = among(lambda _: 1)
    even = among(lambda member: member.is_even * (EVEN_ALONE if member.columns else 1))
    shares = SAME_ROLE * min(len(roles), MOST_ROLES), EVEN * even.any()
    parts = (
        (linear, playing(LINEAR)),
        ((1 - linear) * shares[0], sum(map(playing, roles), 0 * every)),
        ((1 - linear) * shares[1], even),
        ((1 - linear) * (1 - sum(shares)), every),
    )
    prior = sum(share * part / part.sum() for share, part in parts if part.any())
    return np.asarray(prior / np.sum(prior))
