"""The norms of the conditional cross-covariance operator, plain (HSCONIC) and normalised (HSNIC).

With G the centred Gram matrix, R = G(G + nεI)⁻¹, M = I - R_z, and ÿ and ẍ for y and x extended by
z, these are tr(G_ÿ M G_ẍ M) and tr(R_ÿ M R_ẍ M) (Fukumizu, Gretton, Sun and Schölkopf 2008). They
are judged by permuting one side among rows with near values of z.
"""

from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.checks import is_among
from kstat.codes import dense_codes
from kstat.conditional.adjustment import Adjustment, strata_by_first_row
from kstat.conditional.arrangement import Arrangement
from kstat.conditional.neighbours import near_pairs, sparseness
from kstat.conditional.residuals import Residuals
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.grams.centred import Strata
from kstat.grams.routes import DENSE_ROWS
from kstat.inference.calibrate import FEWEST_RESAMPLES, calibrate
from kstat.inference.call import Call
from kstat.inference.options import EPSILON, Options
from kstat.inference.result import kernel_parameters, route_parameters
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Draws, Statistic
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import pivoted_cholesky
from kstat.kernels.pca import double_centre, principal_axes, ridge_residuals, whitening
from kstat.nulls.permutations import Permutations
from kstat.nulls.resampled import DOUBLE, SINGLE
from kstat.regression.projection import Projection, cbind, combine, crossprod, row_squares, squares
from kstat.results import About, Details, HTest, NullDistribution
from kstat.runtime import checkpoint, cost, parallel_map, require_memory, spans

BATCH_VALUES, SWAPPED_VALUES, TOLERANCE = 2**18, 2**21, 1e-12
# Set by judgement, down to LEAST_MOVING; the panels norms and norms-power check them.
RANK, MOST_RANK = 64, 1024
# Neighbours are near in what z predicts of the side that moves; less so in what it predicts of the
# other side, and in z's own columns.
OTHER_WEIGHT, COLUMN_WEIGHT = 0.7, 0.3
# Neighbours stay in place if z's effect varies among them by this share of the noise's variance.
MOST_LOOSE = 0.15
# z is too sparse if this share of its variance lies between neighbours, or too few rows can move.
# The first was tuned to refuse five columns on 400 rows, where a tenth of true nulls were rejected.
MOST_SPARSE, LEAST_MOVING = 0.07, 0.5
# More pairs are dealt into so many sets, each of which is swapped as one. Those swaps are a
# subgroup, so the level is the same. Derived: the null law shifts by about 1/√MOST_SWAPS of its
# standard deviation, which at p = 0.05 is the Monte Carlo error of 9999 draws.
MOST_SWAPS = 2048

Blocks = tuple[KernelBlock, KernelBlock, KernelBlock]


@dataclass(frozen=True)
class Norm:
    """One of the two norms."""

    title: str
    name: str
    normalised: bool

    @property
    def about(self) -> About:
        """The method, for a paper."""
        norm = "the squared norm of the normalised"
        norm = norm if self.normalised else "n times the squared norm of the"
        return About(
            f"Conditional independence was tested with {norm} conditional cross-covariance "
            "operator, each side being extended by the conditioning variables. Only what those "
            "leave of one side was permuted.",
            ("fukumizu2008",),
        )


HSCONIC = Norm("Kernel conditional independence test (HSCONIC)", "HSCONIC", False)
CONDITIONAL_HSNIC = Norm("Normalised kernel conditional independence test (HSNIC)", "HSNIC", True)


def norm_result(norm: Norm, call: Call, model: ModelFrame) -> HTest:
    """Carry out the test on a design with two blocks and a z that varies."""
    _refuse_meaningless(call)
    call = call.with_options(epsilon=call.options.epsilon or EPSILON)
    adjustment = Adjustment.of(Arrangement.of(model), call.options.regressor)
    if adjustment.is_trivial:
        null = adjustment.trivial_null()
    else:
        null = _permutation_null(norm, call, adjustment)
    estimate = {norm.name: null.observed / (1 if norm.normalised else model.n)}
    return adjustment.result(call, norm.title, null, Details(about=norm.about), estimate)


def _permutation_null(norm: Norm, call: Call, adjustment: Adjustment) -> NullDistribution:
    model, options, rng = adjustment.model, call.options, call.generator()
    assert options.epsilon is not None
    arrangement = adjustment.arrangement
    y, x, z = kernels = arrangement.kernels(options)
    if strata := strata_by_first_row(model):
        moved, pairs, scheme = 0, None, ResamplingScheme(model.n, strata)
    else:
        moved, pairs = _matched_pairs(call.name, adjustment, rng)
        cells = np.arange(model.n)
        cells[pairs[:, 1]] = pairs[:, 0]
        scheme = ResamplingScheme(model.n, Strata(dense_codes(cells)), is_matched=True)
    rank = RANK if isinstance(options.rank, str) else min(options.rank, MOST_RANK)
    is_exact = options.rank == "full" or (options.rank == "auto" and model.n <= DENSE_ROWS)
    sides = arrangement.swapped(kernels)
    blocks, span = (sides[moved], sides[not moved], z), adjustment.sides[moved].span
    statistic = OperatorNorm(blocks, options.epsilon, norm.normalised, rank, span, is_exact, pairs)
    null = calibrate(statistic, scheme, options, rng)
    values = np.append(null.draws if null.draws is not None else [], null.observed)
    if options.n_resamples >= FEWEST_RESAMPLES and np.ptp(values) < SINGLE * values.max():
        note = f"No permutation changes {norm.name}, as in pairs; use kci_test."
        null = replace(null, details=null.details + Details(notes=(note,)))
    parameters = {
        **({"bandwidth_z": z.bandwidth} if z.bandwidth else {}),
        **kernel_parameters((y, x), options),
        **route_parameters(None if is_exact else (statistic.rank, statistic.kept)),
    }
    notes = tuple(arrangement.kernel_notes(kernels, options))
    return null.introduced(Details(parameters=parameters, notes=notes))


def _matched_pairs(
    test: str, adjustment: Adjustment, rng: np.random.Generator
) -> tuple[int, Integers]:
    """The side of which more rows can be permuted, and its pairs of near rows."""
    z, (y, x) = adjustment.z, adjustment.sides
    ties = rng.random(z.n)
    refusal = KstatError(
        f"{z.name} is too sparse for {test}: among {z.n:,} rows, neighbours "
        "differ too much for permuting them to keep its effect; use kci_test"
    )
    if sparseness(z.columns, z.strata, ties) > MOST_SPARSE:
        raise refusal

    def matched(side: Residuals, other: Residuals) -> Integers:
        places = cbind([side.fitted, OTHER_WEIGHT * other.fitted, COLUMN_WEIGHT * z.columns])
        pairs = near_pairs(places, z.strata, ties)
        differences = side.fitted[pairs[:, 0]] - side.fitted[pairs[:, 1]]
        return pairs[row_squares(differences) / 2 <= MOST_LOOSE]

    choices = list(parallel_map(lambda sides: matched(*sides), [(y, x), (x, y)], "Neighbours"))
    side = int(choices[1].size > choices[0].size)
    if choices[side].size < LEAST_MOVING * z.n:
        raise refusal
    return side, choices[side]


def _refuse_meaningless(call: Call) -> None:
    options = call.options
    if not is_among(options.null, OperatorNorm.nulls):
        raise KstatError(
            f'given z, {call.name} has only null="permutation"; found {options.null!r}. '
            "kci_test has the spectral and bootstrap nulls"
        )
    if options.searches or options.estimator != Options().estimator:
        name = "bandwidth" if options.searches else "estimator"
        raise KstatError(
            f"{name}={getattr(options, name)!r} has no meaning for {call.name} given z; "
            "leave it out, or use kci_test"
        )


class OperatorNorm(Statistic):
    """The squared norm, as the first block's rows are permuted; n·HSCONIC or HSNIC.

    The permutations see the ``rank`` leading features of ÿ and of ẍ, which hold the share ``kept``
    of their traces. If the statistic ``is_exact``, the rest's part is added to every draw. What
    lies in ``span`` of the first block's features stays in place, and only the residual moves.
    The ``pairs`` are given if rows move only within them.
    """

    def __init__(
        self,
        blocks: Blocks,
        epsilon: float,
        normalised: bool,
        rank: int,
        span: Projection,
        is_exact: bool = False,
        pairs: Integers | None = None,
    ) -> None:
        self.n, self.blocks, self.epsilon = blocks[0].n, blocks, epsilon
        self.normalised, self.is_exact, self.pairs = normalised, is_exact, pairs
        first, second, z = (_orthogonal_features(block, 2 * rank) for block in blocks)
        self._own, self._by_z = _leading_products(first, z, rank)
        self.rank, self._moving = len(self._own), span.residuals(first[:, : self._own.max() + 1])
        self._staying = first[:, : self._own.max() + 1] - self._moving
        places, by_z = _leading_products(second, z, rank)
        extended = first[:, self._own] * self._by_z, second[:, places] * by_z
        *diagonals, of_z = (block.kernel.diagonal(block.points) for block in blocks)
        self.kept = float(min(squares(extended[k]).sum() / (diagonals[k] @ of_z) for k in (0, 1)))
        target, given = self._centred(extended[1], normalised), self._centred(z, True)
        self._target = target - combine(given, crossprod(given, target))

    def seconds(self, count: int) -> float:
        products = self.rank * (self._target.shape[1] + self.rank * self.normalised)
        if self.pairs is None:
            work, values = 1.5 * self.n * products, self.n * self.rank
        else:
            # Each batch of draws sums the sets anew.
            swaps = min(len(self.pairs), MOST_SWAPS) + self.n * products / SWAPPED_VALUES
            work, values = swaps * products / (2 - self.normalised), 2 * swaps + products
        return count * cost.seconds(multiply_adds=work, values=values, tasks=10 * self.normalised)

    def permuted(self, pairings: Permutations) -> Draws:
        if self.pairs is None:
            batches = spans(len(pairings), max(1, BATCH_VALUES // (self.n * self.rank)))
            parts = parallel_map(lambda batch: self.at(pairings.orders(batch)), batches, "Draws")
            values = np.concatenate(list(parts))
        else:
            values = self._within_pairs(pairings, self.pairs)
        if not values.max() > 0:
            names = " or ".join(block.name for block in self.blocks[:2])
            raise KstatError(
                f"the kernels tell no rows of {names} apart; choose a smaller bandwidth"
            )
        if self.is_exact:
            values += self._from_gram_matrices() - values[0]
        precision = DOUBLE if self.pairs is None else SINGLE
        return Draws(values / (1 if self.normalised else self.n), precision=precision)

    def at(self, orders: Integers) -> Floats:
        """The trace on the leading features, for each order of the first block's rows."""
        return self._trace(self._moments(orders))

    def _moments(self, orders: Integers) -> Floats:
        """The features' products with the target; if normalised, with themselves and 1 too."""
        width = self._target.shape[1]
        moments = np.zeros((len(orders), self.rank, width + (self.rank + 1) * self.normalised))
        for rows in spans(self.n, 4096):
            checkpoint()
            # For each order, the transpose of the features.
            moved = np.take(self._moving.T, orders[:, rows], axis=1).swapaxes(0, 1)
            features = (moved + self._staying[rows].T)[:, self._own]
            features *= self._by_z[rows].T
            # The target is centred, which centres the features for this product.
            moments[..., :width] += features @ self._target[rows]
            if self.normalised:
                moments[..., width:-1] += features @ features.mT
                moments[..., -1] += features.sum(axis=2)
        return moments

    def _trace(self, moments: Floats) -> Floats:
        if not self.normalised:
            return np.asarray(np.einsum("dfg,dfg->d", moments, moments))
        cross, gram, sums = np.split(moments, [self._target.shape[1], -1], axis=2)
        gram = (gram + gram.mT) / 2 - sums * sums.mT / self.n
        gram += self.n * self.epsilon * np.eye(self.rank)
        return np.asarray((np.linalg.solve(gram, cross) * cross).sum(axis=(1, 2)))

    def _within_pairs(self, pairings: Permutations, pairs: Integers) -> Floats:
        """Each swap adds a fixed amount to the moments, so the draws are one matrix product."""
        observed = self._moments(np.arange(self.n)[None])
        size = max(SWAPPED_VALUES // observed.size, 16)
        leaders = pairs[:MOST_SWAPS, 0]
        left, right = (each[:, leaders] != leaders for each in (pairings.left, pairings.right))
        steps: Floats = (self._moving[pairs[:, ::-1]] - self._moving[pairs])[..., self._own]
        steps *= self._by_z[pairs]
        partners: Floats = self._target[pairs]
        if self.normalised:
            # With g = f + d, ggᵀ - ffᵀ is the symmetric part of d(2f + d)ᵀ.
            own = (self._moving + self._staying)[:, self._own] * self._by_z
            ones = np.ones((len(pairs), 2, 1))
            partners = np.concatenate([partners, 2 * own[pairs] + steps, ones], axis=2)
        else:
            # With nothing to invert, single precision is enough.
            steps, partners = (each.astype(np.float32, order="C") for each in (steps, partners))
        steps, partners = (_dealt(each, len(leaders)) for each in (steps, partners))

        def draws(batch: slice) -> Floats:
            i, j = np.divmod(pairings.cells[batch], len(right))
            total = np.zeros((len(i), observed.size), steps.dtype)
            for some in spans(len(leaders), size):
                checkpoint()
                swapped = (left[i, some] ^ right[j, some]).astype(steps.dtype)
                total += swapped @ (steps[some].mT @ partners[some]).reshape(swapped.shape[1], -1)
            return self._trace(observed + total.reshape(-1, *observed.shape[1:]))

        batches = spans(len(pairings), min(size, (len(pairings) + 1) // 2))
        return np.concatenate(list(parallel_map(draws, batches, "Draws")))

    def _from_gram_matrices(self) -> float:
        n, blocks = self.n, self.blocks
        require_memory(8 * 7 * n * n, f"the exact statistic of {n:,} rows", 'leave rank="auto"')
        z = blocks[2].matrix()

        def factor(at: int) -> Floats:
            """G or R of an extended side, and M of z."""
            gram = double_centre(z.copy() if at == 2 else blocks[at].matrix() * z)
            if at == 2 or self.normalised:
                gram = ridge_residuals(gram, self.epsilon, blocks[at].name)
            return np.eye(n) - gram if at < 2 and self.normalised else gram

        a, b, m = parallel_map(factor, range(3), "Inverses")
        left, right = parallel_map(lambda pair: pair[0] @ pair[1], [(a, m), (m, b)], "Products")
        return float(np.vdot(left, right))

    def _centred(self, features: Floats, whitened: bool) -> Floats:
        """Features whose Gram matrix is the G of these, or if ``whitened`` their R."""
        centred, ridge = features - features.mean(axis=0), self.n * self.epsilon
        return combine(centred, whitening(crossprod(centred), ridge)) if whitened else centred


def _dealt(pairs: Floats, sets: int) -> Floats:
    """The rows of each set, when pairs of rows are dealt in turn. Zeros fill the last round."""
    if len(pairs) == sets:
        return pairs
    dealt = np.zeros((sets, -(-len(pairs) // sets), *pairs.shape[1:]), pairs.dtype)
    turn, place = np.divmod(np.arange(len(pairs)), sets)
    dealt[place, turn] = pairs
    return dealt.reshape(sets, -1, pairs.shape[-1])


def _orthogonal_features(block: KernelBlock, rank: int) -> Floats:
    """Principal components of the *uncentred* kernel, which is what a product of kernels needs."""
    order = block.points.order
    points = block.points.take(order).compact()
    diagonal = block.kernel.diagonal(points)
    block.require_finite(float(diagonal @ diagonal))
    factor = pivoted_cholesky(block.kernel, points, rank, TOLERANCE)[1]
    features = np.empty_like(factor)
    features[order] = combine(factor, principal_axes(crossprod(factor))[1])
    return features


def _leading_products(own: Floats, z: Floats, rank: int) -> tuple[Integers, Floats]:
    """Which feature of the block, and which of z, make each of the largest products."""
    sizes = np.outer(squares(own), squares(z))
    i, j = np.unravel_index(np.argsort(-sizes, axis=None, kind="stable")[:rank], sizes.shape)
    return i, z[:, j]
