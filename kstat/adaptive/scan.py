"""The scan: the largest correlation between a function of y and one of x, among many thousands.

The score of two standardised functions is z = Σ a(y)·b(x)/√n. A *sweep* crosses one kind of
function with another. With m scores and the prior weight w, its evidence is -log(m·p/w) for the
normal p-value p of its largest score, which is Bonferroni's rule. The statistic S is the greatest
evidence of any sweep, in units of log₁₀. It is calibrated by resampling, so the normal law bears
only on the balance between the sweeps.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, product
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from kstat.adaptive.functions import Functions, Repertoire
from kstat.adaptive.moments import NullMoments
from kstat.arrays import Floats, Integers
from kstat.codes import centred, summing_matrix
from kstat.grams.blockwise import drawn_entries, random_order, summing_entries
from kstat.grams.bootstrap import implied_variance
from kstat.grams.family import Family
from kstat.grams.tables import FamilyTables
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Draws, Statistic
from kstat.nulls.bootstrap import MOST_UNITS, Multipliers, few_units_factor
from kstat.nulls.permutations import Permutations, shuffles
from kstat.runtime import checkpoint, cost, parallel_map, spans

# A sweep against the plain terms of either side has this many times the weight. Tuned with the
# priors in `functions`.
PLAIN = 6.0
# The budgets trade power for time, and are set by judgement. They are for each sweep of essential
# kinds, and for all others together: the fewest scores, the most, and between those the
# multiply-adds. An essential product counts PRODUCT_COST times.
ESSENTIAL, OPTIONAL, PRODUCT_COST = (4e4, 4.2e6, 2e9), (2e3, 6e4, 2e8), 8
# Dependent or counted rows need every product's values, so they get this share of those
# budgets. Drawing a table of counts takes a time in the square of a sweep's scores.
DEPENDENT_SHARE, COUNTED_SCORES = 0.1, 1000
# From so many rows, they are dealt into BLOCKS blocks with PAIRINGS pairings each, as in
# `grams.blockwise`. A largest score loses next to nothing by it. The level is exact for any.
BLOCK_ROWS, BLOCKS, PAIRINGS = 96, 8, 16
# Derived: by Cornish and Fisher's expansion at z = 4.5, where a sweep's largest score is judged, a
# skewness or an excess kurtosis stretches the score's square by about 1.5 times itself.
# The expansion fails for tails lighter than those of a dozen tossed coins, which set the bound.
STRETCH, LIGHTEST = 1.5, -2 / 12
# Beyond this -log p a sum of squares counts for little more, so that a single pair that explains it
# leads, and is named. Set by judgement.
SUMMED_EVIDENCE = 12.0
PRECISION = 1e-5
TABLE_SCORES, CHUNK_SCORES, CHUNK_VALUES = 2**16, 2**10, 2**18
# Tables are drawn cell by cell, so many at once that the calls cost little beside the draws.
TABLE_DRAWS = 2048


def stretch(skew: Floats, excess: Floats) -> Floats:
    """How much longer than the normal law's a score's tail is, in the square."""
    return np.asarray(1 + STRETCH * (np.abs(skew) + np.maximum(excess, LIGHTEST)))


@dataclass(frozen=True, eq=False)
class Sweep:
    """The ``functions`` of one side against each of the ``targets``, which are of the other.

    ``side`` is that of the functions: 0 for y.
    """

    functions: Functions
    targets: Functions
    weight: float = 1.0
    side: int = 0

    def __len__(self) -> int:
        return len(self.functions) * len(self.targets)

    def batches(self) -> list[slice]:
        """Spans of the targets that are scored at once."""
        return spans(len(self.targets), max(1, TABLE_SCORES // len(self.functions)))

    def stretches(self, some: slice) -> Floats:
        """Each score's `stretch`."""
        (_, skew, excess), n = self.functions.moments, self.targets.cases
        _, other_skew, other_excess = self.targets.moments[:, some, None]
        return stretch(other_skew * skew / n**0.5, other_excess * excess / n)

    def scales(self, some: slice) -> Floats:
        """What turns sums into scores."""
        stretches = 1 if self.functions.is_summed else self.stretches(some)
        variances = np.multiply(self.targets.cases, stretches, dtype=np.float32)
        return np.asarray(1 / (np.sqrt(variances) * self.functions.moments[0]))

    def scores(self, some: slice, rows: Integers | slice, orders: Integers) -> Floats:
        """For each of the orders, these rows' scores against the targets of the rows in it."""
        targets = self.targets.left[:, some][orders.T].reshape(orders.shape[1], -1)
        if self.targets.masses is not None:
            targets = targets * self.targets.masses.values[rows, None].astype(np.float32)
        sums = self.functions.sums(rows, targets).reshape(len(orders), -1, len(self.functions))
        return np.asarray(sums * self.scales(some)).reshape(len(orders), -1)

    def reduced(self, scores: Floats) -> Floats:
        """The largest square in each row of scores, or their sum."""
        if self.functions.is_summed:
            return np.asarray(np.vecdot(scores, scores))
        return np.asarray(np.square(np.maximum(scores.max(axis=1), -scores.min(axis=1))))

    def evidence(self, parts: Sequence[Floats]) -> Floats:
        """-log₁₀(m·p/w), from what `reduced` gave for each part of the scores."""
        if self.functions.is_summed:
            # In real tables the scores are far from uncorrelated. If their sum were taken for
            # chi-square, its chance values would drown every other sweep.
            mean, square, cube = (self.functions.traces * self.targets.traces)[:, None]
            moments = NullMoments(mean, (2 * square) ** 0.5, 8**0.5 * cube / square**1.5)
            neg_log_p = moments.neg_log_p(np.sum(parts, axis=0, dtype=float))
            neg_log_p = np.minimum(neg_log_p, SUMMED_EVIDENCE + np.log1p(neg_log_p))
        else:
            largest = np.sqrt(np.max(parts, axis=0), dtype=float)
            neg_log_p = -log_ndtr(-largest) - np.log(2 * len(self))
        return np.asarray((neg_log_p + np.log(self.weight)) / np.log(10))


@dataclass(frozen=True)
class Peak:
    """A sweep's largest score as observed: its ``evidence``, its target and its function."""

    evidence: float
    sweep: Sweep
    target: int
    function: int

    @classmethod
    def of(cls, sweep: Sweep, scores: Floats) -> "Peak":
        """From all the sweep's observed scores."""
        evidence = sweep.evidence([sweep.reduced(scores[None])]).item()
        return cls(evidence, sweep, *divmod(int(np.abs(scores).argmax()), len(sweep.functions)))

    @property
    def stretch(self) -> float:
        """How far its score's law is from normal; 1 if not at all."""
        return float(self.sweep.stretches(slice(self.target, self.target + 1))[0, self.function])


def sweeps(y: Repertoire, x: Repertoire, scheme: ResamplingScheme) -> list[Sweep]:
    """Each kind of y against each of x, cheapest first, as far as the budgets go."""
    is_usual = scheme.are_rows_independent and scheme.counts is None
    n, kinds = scheme.n, [side.kinds(may_sum=is_usual) for side in (y, x)]
    share = 1.0 if is_usual else DEPENDENT_SHARE
    made = cache(lambda side, kind: (y, x)[side].made(kind))
    found, spent = [], 0

    essential, optional = (share * np.clip(b[2] / n, *b[:2]) for b in (ESSENTIAL, OPTIONAL))
    for pair in sorted(product(*kinds), key=lambda pair: pair[0].count * pair[1].count):
        side = int((pair[1].is_product, pair[1].count) > (pair[0].is_product, pair[0].count))
        own, other, count = pair[side], pair[1 - side], pair[0].count * pair[1].count
        plain = any(kind is first for kind, (first, *_) in zip(pair, kinds, strict=True))
        is_essential = plain and all(kind.is_essential for kind in pair)
        if other.is_product:
            continue
        if scheme.are_rows_independent and not is_usual and count > COUNTED_SCORES:
            continue
        if spent + count <= optional:
            spent += count
        elif not (is_essential and count * PRODUCT_COST**own.is_product <= essential):
            continue
        weight = own.prior * other.prior * (PLAIN if plain else 1)
        found.append(Sweep(made(side, own), made(1 - side, other), weight, side))
    found = [sweep for sweep in found if len(sweep)]
    total = sum(sweep.weight for sweep in found)
    return [replace(sweep, weight=sweep.weight / total) for sweep in found]


@dataclass(frozen=True, eq=False)
class Scan(Statistic):
    """The greatest evidence of any of the ``sweeps``."""

    nulls: ClassVar[tuple[str, ...]] = ("auto", "permutation", "bootstrap")

    sweeps: Sequence[Sweep]
    scheme: ResamplingScheme

    @cached_property
    def peak(self) -> Peak:
        """The strongest score. With dependent rows each has the variance that their units show."""
        scheme, every = self.scheme, np.arange(self.scheme.n)[None]
        if not scheme.are_rows_independent:
            multipliers = scheme.multipliers(0, np.random.default_rng(0))

        def peak(sweep: Sweep) -> Peak:
            if scheme.are_rows_independent:
                parts = [sweep.scores(some, slice(None), every)[0] for some in sweep.batches()]
                return Peak.of(sweep, np.concatenate(parts))
            parts = [scores for scores, _ in self._by_unit(sweep, multipliers)]
            return Peak.of(sweep, np.hstack(parts).ravel())

        return max(parallel_map(peak, self.sweeps, "Scan"), key=lambda found: found.evidence)

    @property
    def lacks(self) -> Mapping[str, str]:
        if self.scheme.sequence is None:
            return {}
        # Shifts are slow, and leave each score with a variance of its own.
        return {"permutation": "the scan of a series takes the wild bootstrap"}

    @property
    def _suits_blocks(self) -> bool:
        return self.scheme.are_rows_independent and self.scheme.n >= BLOCK_ROWS

    def seconds(self, count: int) -> float:
        """The time of the draws themselves, without what they all share."""
        scores, n = sum(map(len, self.sweeps)), self.scheme.n
        if self.scheme.are_rows_independent and self.scheme.counts is not None:
            return sum(tables.seconds(count) for tables in self._tables)
        if self._suits_blocks:
            return cost.seconds(values=count * (scores + 100 * len(self.sweeps)))
        rows = n if self.scheme.can_permute and not self.lacks else min(n, MOST_UNITS)
        return cost.seconds(multiply_adds=count * scores * rows, values=count * (scores + 20 * n))

    def permuted(self, pairings: Permutations) -> Draws:
        def batch(draws: slice) -> Floats:
            orders = pairings.orders(draws)
            both = orders, np.argsort(orders, axis=1)

            def scores(sweep: Sweep) -> Iterator[Floats]:
                return (sweep.scores(at, slice(None), both[sweep.side]) for at in sweep.batches())

            evidence = [s.evidence([*map(s.reduced, scores(s))]) for s in self.sweeps]
            return np.asarray(np.max(evidence, axis=0))

        widest = max(max(len(s), self.scheme.n * len(s.targets)) for s in self.sweeps)
        batches = spans(len(pairings), max(8, 8 * CHUNK_VALUES // widest))
        return Draws(np.concatenate(list(parallel_map(batch, batches, "Scan"))), (), PRECISION)

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws | None:
        if not self._suits_blocks:
            return None
        n, strata = self.scheme.n, self.scheme.codes
        blocks = []
        for rows in map(np.sort, np.array_split(random_order(n, strata, rng), BLOCKS)):
            drawn = shuffles(len(rows), None if strata is None else strata[rows], PAIRINGS, rng)
            drawn[0] = np.arange(len(rows))
            blocks.append((rows, (rows[drawn], rows[np.argsort(drawn, axis=1)])))
        picks = summing_entries(drawn_entries(count, BLOCKS, PAIRINGS, rng), BLOCKS * PAIRINGS)

        def parts(sweep: Sweep) -> Iterator[Floats]:
            for some in sweep.batches():
                tables = [sweep.scores(some, rows, both[sweep.side]) for rows, both in blocks]
                yield from _mixed(sweep, picks, np.vstack(tables))

        return replace(self._greatest(parts), title=self.scheme.describe_blocks(count))

    @cached_property
    def _tables(self) -> list[FamilyTables]:
        counts, strata = self.scheme.counts, self.scheme.strata
        assert counts is not None
        sides = ((sweep.targets.left, sweep.functions.values(slice(None))) for sweep in self.sweeps)
        return [
            FamilyTables.of(Family.single(a), Family.single(b), counts, strata) for a, b in sides
        ]

    def tabulated(self, count: int, rng: np.random.Generator) -> Draws:
        """Each sweep draws its own tables. For normal scores that is conservative (Šidák 1967)."""

        def evidence(sweep: Sweep, tables: FamilyTables) -> Floats:
            parts, scales = [part for part, _ in tables.parts], sweep.scales(slice(None))
            sizes = [rows.stop - rows.start for rows in spans(count, TABLE_DRAWS)]
            sums = chain(
                [sum(part.observed[None] for part in parts)],
                (sum(part.draw(size, rng) for part in parts) for size in sizes),
            )
            largest = [sweep.reduced((each * scales).reshape(-1, len(sweep))) for each in sums]
            return sweep.evidence([np.concatenate(largest)])

        return Draws(
            np.max([*map(evidence, self.sweeps, self._tables)], axis=0), (), 10 * PRECISION
        )

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        def parts(sweep: Sweep) -> Iterator[Floats]:
            for observed, table in self._by_unit(sweep, multipliers):
                for part in _mixed(sweep, multipliers.signs, table.reshape(len(table), -1)):
                    yield np.append(sweep.reduced(observed.reshape(1, -1)), part[1:])

        return self._greatest(parts)

    def _greatest(self, parts: Callable[[Sweep], Iterator[Floats]]) -> Draws:
        evidence = parallel_map(lambda s: s.evidence(list(parts(s))), self.sweeps, "Scan")
        return Draws(np.max(list(evidence), axis=0), (), PRECISION)

    def _by_unit(self, sweep: Sweep, multipliers: Multipliers) -> Iterator[tuple[Floats, Floats]]:
        """For some functions at a time, the observed scores and the units' shares in the draws'.

        A draw is Σ ±s_u/√Σs_u² over the units' sums s. The observed score has the larger of that
        variance and the one that independence implies, as the kernels' bootstrap has.

        Weights are often largest in a tail, where a few heavy rows may happen to be missing. So
        that variance also allows for one row of the largest weight, at the functions' extreme.
        """
        units, mass = summing_matrix(multipliers.units, multipliers.mass), multipliers.mass
        transform, n = multipliers.transform or np.asarray, self.scheme.n
        targets, factor = transform(sweep.targets.left), few_units_factor(multipliers.sizes)
        stretches, weights = np.sqrt(sweep.stretches(slice(None))), multipliers.masses
        heaviest = 1 if weights is None or weights.weights is None else weights.weights.max()
        for some in spans(len(sweep.functions), max(16, 4 * CHUNK_VALUES // n)):
            checkpoint()
            values = transform(centred(sweep.functions.values(some), self.scheme.codes, mass))
            table = np.stack([(units * target).tocsr() @ values for target in targets.T], axis=1)
            shown = implied = np.square(table).sum(axis=0) + 1e-6 * sweep.targets.cases
            if multipliers.transform is None:
                a, b = (Family(f, sparse.eye_array(f.shape[1])) for f in (values, targets))  # type: ignore[arg-type]
                implied = (
                    implied_variance(b, a, multipliers)
                    if sweep.side
                    else implied_variance(a, b, multipliers).T
                )
            reach = np.maximum.outer(*(np.abs(f).max(axis=0) for f in (targets, values)))
            variance = np.maximum(shown, implied) + np.square((heaviest - 1) * reach)
            observed = table.sum(axis=0) / np.sqrt(variance)
            table *= factor / np.sqrt(shown) / stretches[:, some]
            yield observed / stretches[:, some], table.astype(np.float32)


def _mixed(sweep: Sweep, draws: Floats | sparse.csr_array, table: Floats) -> Iterator[Floats]:
    """The draws' scores, which are sums of the table's rows, reduced a few columns at a time."""
    width = min(table.shape[1], CHUNK_SCORES)
    batches = [draws[rows] for rows in spans(draws.shape[0], CHUNK_VALUES // width)]
    for columns in spans(table.shape[1], width):
        checkpoint()
        part = np.ascontiguousarray(table[:, columns])
        yield np.concatenate([sweep.reduced(batch @ part) for batch in batches])
