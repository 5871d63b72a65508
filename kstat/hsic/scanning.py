"""The adaptive test's scan on partitions, for sides of more columns than a table can resolve.

Its functions and sweeps are those in memory, learnt on the sample. One pass adds up their scores.
The rows cannot be permuted, so a second pass measures the law of the few leading scores, and
Bonferroni's rule stands in for the draws. The level thus rests on the second pass alone.

That pass centres each function within the strata, and so undoes any constant that was taken off it.
The sample's means in a stratum may thus be taken off a finished function, but off none from which
others are made: a small stratum's sampled rows would then stand out on both sides.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtri, gammainc, ndtri

from kstat.adaptive.columns import Columns, FurtherColumns
from kstat.adaptive.findings import Pairing, Side
from kstat.adaptive.functions import LEAST_LEVEL, SPREADS, TERMS, Functions, Maker, Repertoire
from kstat.adaptive.looks import LAST_LEVEL, SLACK, Look, Plan
from kstat.adaptive.plans import SAFE_STRETCH, SCANNED
from kstat.adaptive.scan import Peak, Sweep, stretch, sweeps
from kstat.arrays import Floats, Integers
from kstat.codes import stratum_means, summing_matrix
from kstat.formula import ModelFrame
from kstat.hsic.rounding import Shifts, layered, shifted, strata_in
from kstat.inference.encode import block_points
from kstat.inference.options import Options
from kstat.inference.problem import Effect, Problem
from kstat.inference.scheme import ResamplingScheme
from kstat.masses import Masses, mass_of, spelt_out
from kstat.results import About, Details, NullDistribution
from kstat.runtime import spans

# In memory the kernels test the terms and the spreads of many columns, singly and together, which a
# table cannot. So those sweeps gain these priors beside the 1 of all, and are also summed with as
# much. They follow the kernels' own. The sweeps that the second pass measures are set by judgement.
KERNELS, MEASURED = {TERMS: 0.6, SPREADS: 0.05}, 4
# Derived: a sum of rare jumps has κ₄κ₂/κ₃² = 1 only if all jumps are alike. The slack is for noise.
COUNTING = 1.1
CHUNK_ROWS = 8192

ABOUT = About(
    "The scan of all rows gave the smallest p-value. Its statistic S is −log₁₀ of the least normal "
    "p-value of any pair of functions, allowing for their skewness and kurtosis, after a weighted "
    "Bonferroni correction. A sum of many columns pays by Scheffé's rule."
)

# Some functions, by their side and their maker; and those of y and x, each with its weights.
Name = tuple[int, Maker]
Pair = list[tuple[Name, Floats]]
Made = Callable[[Name], Functions]


def scan_plan(model: ModelFrame, shifts: Shifts, options: Options, share: float) -> Plan:
    """The scan of the partitions for which the ``model`` stands."""
    return Plan(share, SCANNED, partial(_look, model, shifts, options, share))


@dataclass(frozen=True, eq=False)
class _Scanner:
    """What a partition needs: each side's scales and learnt functions, and the strata's centres."""

    sides: list[tuple[FurtherColumns, dict[object, Any]]]
    shifts: Shifts
    means: dict[Name, Floats]
    layers: int
    unit: float

    def summed(self, piece: ModelFrame, sums: Callable[..., Iterator[Floats]]) -> list[Floats]:
        """Of each chunk, ``sums`` gets the functions, the rows' c, c·w and c·w², and the strata."""
        strata = strata_in(piece)
        points = [block_points(shifted(block, self.shifts, strata)) for block in piece.blocks[:2]]
        weights = 1 if piece.weights is None else piece.weights / self.unit
        masses = np.array([spelt_out(piece.counts, piece.n) * weights**k for k in range(3)])

        def chunk(rows: slice) -> list[Floats]:
            sides = [
                Repertoire(replace(columns, points=own.take(rows)), learnt=learnt)
                for own, (columns, learnt) in zip(points, self.sides, strict=True)
            ]
            made = cache(lambda name: self.centred(name, name[1](sides[name[0]]), strata[rows]))
            return [*sums(made, masses[:, rows], summing_matrix(strata[rows], size=self.layers))]

        return reduce(_added, map(chunk, spans(piece.n, CHUNK_ROWS)))

    def centred(self, name: Name, functions: Functions, strata: Integers) -> Functions:
        """Less their ``means`` in the sample's strata, if they have such."""
        if name not in self.means:
            return functions
        return replace(functions, left=functions.left - self.means[name].T.take(strata, axis=1).T)


def _added(a: list[Floats], b: list[Floats]) -> list[Floats]:
    return [np.add(*both, dtype=float) for both in zip(a, b, strict=True)]


def _sweep_sums(
    crossed: list[tuple[Name, Name]], made: Made, masses: Floats, strata: sparse.csr_array
) -> Iterator[Floats]:
    """The masses; then each sweep's products, both kinds' powers, and the targets by stratum."""
    mass = masses[1].astype(np.float32)
    powers = cache(lambda name: made(name).power_sums(mass))
    heavy = cache(lambda name: made(name).left * mass[:, None])
    by_stratum = cache(lambda name: strata @ heavy(name))
    yield masses.sum(axis=1)
    for own, other in crossed:
        yield made(own).sums(slice(None), heavy(other))
        yield from (powers(own), powers(other), by_stratum(other))


def _pair_sums(
    pairs: list[Pair], made: Made, masses: Floats, strata: sparse.csr_array
) -> Iterator[Floats]:
    """For each pair and each stratum, the sums that `_Score.of` names."""
    cases, mass, square = masses
    for pair in pairs:
        a, b = (made(name).combined(weights).astype(float) for name, weights in pair)
        terms = [cases, mass, square, mass * a * b, square * np.square(a * b)]
        for f, ff in ((a, a * a), (b, b * b)):
            terms += [mass * f, *(square * power for power in (f, ff, ff * f, ff * ff))]
        yield strata @ np.array(terms).T


@dataclass(frozen=True)
class _Score:
    """The ``correlation`` of two functions within strata, its normal ``square`` and its stretch."""

    correlation: float
    square: float
    stretch: float

    @classmethod
    def of(cls, sums: Floats, is_weighted: bool) -> "_Score":
        """A stratum's sum of products has the products of the functions' cumulants, times its size.

        Under permutations of n cases, the second gains n/(n - 1) and the third n²/((n - 1)(n - 2)).
        Under weights the variance is at least what the rows show, as in the scan's bootstrap.
        Where two rare events meet, the sum is a count, and has the tail of Poisson's law.
        """
        cases, mass, square, cross, shown = sums.T[:5]

        def side(total: Floats, *powers: Floats) -> Floats:
            m, (first, second, third, fourth) = total / mass, powers / square
            second, third, fourth = (
                second - m * (2 * first - m),
                third - m * (3 * second - m * (3 * first - m)),
                fourth - m * (4 * third - m * (6 * second - m * (4 * first - m))),
            )
            return np.array([m, np.maximum(second, 0), third, fourth - 3 * second**2])

        a, b = side(*sums.T[5:10]), side(*sums.T[10:])
        total, usual = cross.sum() - mass @ (a[0] * b[0]), square / mass
        variance = (square * cases / np.maximum(cases - 1, 1)) @ (a[1] * b[1]) + 1e-6 * square.sum()
        small = cases**2 / np.maximum((cases - 1) * (cases - 2), 1)
        skew = (square * usual * small) @ (a[2] * b[2])
        excess = (square * usual**2) @ (a[3] * b[3])
        longer = float(stretch(skew / variance**1.5, excess / variance**2))
        variance = max(variance, shown.sum() * is_weighted)
        spread = np.sqrt((mass @ a[1]) * (mass @ b[1])) + 1e-300
        size = total**2 / variance / longer
        if not is_weighted and 0 < excess * variance < COUNTING * skew**2:
            rate = variance**3 / skew**2
            tail = gammainc(rate + abs(total) * (rate / variance) ** 0.5, rate)
            size = max(size, ndtri(np.clip(tail, 1e-300, 0.5)) ** 2)
        return cls(min(abs(total) / spread, 1), size, longer)


def _look(model: ModelFrame, shifts: Shifts, options: Options, share: float) -> Look | None:
    partitions, (like, strata) = model.partitions, layered(model)
    assert partitions is not None
    # Each row stands for many, so that a level is scanned however few of its rows were drawn.
    masses = Masses.of(np.full(model.n, max(partitions.n // model.n, LEAST_LEVEL)), model.weights)
    sides, learnt = [], []
    for block in model.blocks:
        moved = shifted(block, shifts, strata)
        columns = Columns.of(moved, masses=masses)
        sides.append(Repertoire(columns))
        further = FurtherColumns.like(columns, block_points(moved).coordinates, LEAST_LEVEL)
        learnt.append((further, sides[-1].learnt))
    if not (found := _sweeps(sides, partitions.n)):
        return None
    unit = 1.0 if model.weights is None else float(model.weights.max())
    kinds = {k: f for s in found for k, f in zip(_names(s), (s.functions, s.targets), strict=True)}
    means = {
        name: stratum_means(each.left, strata, mass_of(masses))
        for name, each in kinds.items()
        if each.right is None and strata.any()
    }
    scanner = _Scanner(learnt, shifts, means, int(strata.max()) + 1, unit)
    lefts = {name: scanner.centred(name, each, strata).left for name, each in kinds.items()}
    for at, sweep in enumerate(found):
        own, other = _names(sweep)
        sweep = replace(sweep, functions=replace(sweep.functions, left=lefts[own]))
        found[at] = replace(sweep, targets=replace(sweep.targets, left=lefts[other]))
    pieces = partitions.read(like)
    scan = partial(_sweep_sums, [*map(_names, found)])
    total, *sums = pieces.map(scanner.summed, scan).merge("Scan", _added)
    leading = [
        one for at, s in enumerate(found) for one in _leading(s, total, sums[4 * at :], strata)
    ]
    leading = sorted(leading, key=lambda one: -one[0].evidence)[:MEASURED]
    if 10 ** -min(leading[0][0].evidence, 300) > SLACK * LAST_LEVEL * share:
        return None
    measure = partial(_pair_sums, [pair for _, pair in leading])
    sums = pieces.map(scanner.summed, measure).merge("Measuring", _added)
    scores = [_Score.of(each, options.weights is not None) for each in sums]
    # By Scheffé's rule the best sum of m functions has at most a chi-square law on m degrees.
    evidence = [
        _unrelated(peak.sweep).evidence([np.array([score.square])]).item()
        for (peak, _), score in zip(leading, scores, strict=True)
    ]
    best = int(np.argmax(evidence))
    (peak, pair), score, pvalue = (
        leading[best],
        scores[best],
        10 ** -np.clip(evidence[best], 0, 300),
    )
    null = NullDistribution(
        "asymptotic", observed=evidence[best], pvalue=pvalue, title="normal law", statistic_name="S"
    )
    # As in memory, only exchangeable rows get a p-value below the least of the draws.
    is_plain = model.given is None and options.weights is None and options.null == "auto"
    is_safe = is_plain and score.stretch <= SAFE_STRETCH
    finding = partial(_Found.of, peak, pair, score, sides, ResamplingScheme(model.n, masses=masses))
    return Look("scan of columns", ABOUT, pvalue, is_safe, lambda: null, finding)


def _sweeps(sides: list[Repertoire], n: int) -> list[Sweep]:
    found = sweeps(sides[0], sides[1], ResamplingScheme(n))
    for at, sweep in enumerate(found.copy()):
        if prior := min(KERNELS.get(make, 0) for _, make in _names(sweep)):
            found[at] = replace(sweep, weight=sweep.weight + prior)
            functions = replace(sweep.functions, is_summed=True)
            found.append(replace(sweep, functions=functions, weight=prior))
    total = sum(sweep.weight for sweep in found)
    return [replace(sweep, weight=sweep.weight / total) for sweep in found]


def _names(sweep: Sweep) -> tuple[Name, Name]:
    assert sweep.functions.make
    assert sweep.targets.make
    return (sweep.side, sweep.functions.make), (1 - sweep.side, sweep.targets.make)


def _unrelated(sweep: Sweep) -> Sweep:
    own, other = (replace(each, sample=None) for each in (sweep.functions, sweep.targets))
    return replace(sweep, functions=own, targets=other)


def _leading(
    sweep: Sweep, masses: Floats, sums: list[Floats], strata: Integers
) -> Iterator[tuple[Peak, Pair]]:
    """The sweep's peak on all rows, and the functions of y and of x that show it.

    The stretch overstates the tail of a count. So the terms' peak without it is also offered.
    """
    (a, b), (_, mass, square), (products, *powers, by_stratum) = _names(sweep), masses, sums[:4]
    own, other = (
        replace(each, whole=(total / mass, mass**2 / square))
        for each, total in zip((sweep.functions, sweep.targets), powers, strict=True)
    )
    sweep, drawn = replace(sweep, functions=own, targets=other), spelt_out(mass_of(own.masses), 0)
    # The targets were centred on the sample, and what that leaves meets the functions' means.
    left = (by_stratum / np.bincount(strata, drawn)[:, None])[strata] * drawn[:, None]
    products = products - own.sums(slice(None), left.astype(np.float32))
    scores = products * (mass / square) * sweep.scales(slice(None)) / other.moments[0][:, None]
    peaks = [Peak.of(sweep, scores.ravel())]
    if a[1] is b[1] is TERMS and not own.is_summed:
        peaks.append(Peak.of(sweep, np.ravel(scores * np.sqrt(sweep.stretches(slice(None))))))
    for peak in peaks:
        weights = [np.arange(len(own)) == peak.function, np.arange(len(other)) == peak.target]
        if own.is_summed:
            targets, _, functions = np.linalg.svd(scores, full_matrices=False)
            weights = [functions[0], targets[:, 0]]
        pair = [(a, weights[0] / own.moments[0]), (b, weights[1] / other.moments[0])]
        yield peak, pair[:: 1 - 2 * sweep.side]


@dataclass(frozen=True, eq=False)
class _Found(Pairing):
    """A pair that is named on the sample's ``columns``, and has this ``score`` on all rows."""

    columns: Sequence[Columns] = field(kw_only=True)
    score: _Score = field(kw_only=True)

    has_regions = False

    @classmethod
    def of(
        cls,
        peak: Peak,
        pair: Pair,
        score: _Score,
        sides: list[Repertoire],
        scheme: ResamplingScheme,
    ) -> "_Found":
        sweep, named = peak.sweep, []
        both = [sweep.functions, sweep.targets][:: 1 - 2 * sweep.side]
        for own, (_, weights) in zip(both, pair, strict=True):
            read = np.unique(own.owners[weights != 0])
            named.append(Side(own.combined(weights)[:, None], [*read], own.label))
        df, columns = len(sweep) if sweep.functions.is_summed else 1, [s.columns for s in sides]
        return cls(named, scheme, sweep.weight * df / len(sweep), df, columns=columns, score=score)

    def told(self, problem: Problem, columns: Sequence[Columns | None]) -> Details:
        return super().told(problem, self.columns)

    def measured(self, level: float) -> Effect:
        size, error = self.score.correlation, self.score.correlation / self.score.square**0.5
        shrunk = np.sqrt(max(size**2 - error**2 * chdtri(self.df, self.weight), 0))
        reach = error * ndtri((1 + level) / 2)
        return Effect(shrunk**2, (max(shrunk - reach, 0.0) ** 2, min(size + reach, 1.0) ** 2))
