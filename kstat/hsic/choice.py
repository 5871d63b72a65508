"""Among the many variables of a Dask DataFrame, the two functions that look most related.

A table cannot keep the detail of many columns. So one pass chooses a function of each side, which
has one variable or is a product of two, and those alone are tested. The choice is paid for by
Bonferroni's rule, which needs the tiny p-values of a limit law. Where there is no such law, some of
the cases choose, and the others are held out for the test.
"""

from dataclasses import dataclass, replace
from math import comb

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import centred, one_row_each, rank_quantiles, stratum_means
from kstat.formula import Block, ModelFrame, Variable
from kstat.hsic.rounding import Rounding, layered, strata_in
from kstat.masses import spelt_out
from kstat.runtime import spans
from kstat.runtime.partitions import Partitions

# These bear on power and time alone, and are set by judgement. The share of the cases that choose.
CHOOSING = 0.6
# A number's cells and its functions of them, and the categories of a factor that get one.
CELLS, FUNCTIONS, CATEGORIES = 32, 4, 12
# The most products of three functions.
MOST_TRIPLES = 50_000
# A choice is tested if its p-value, times the number of its kind, is below this.
PROMISING = 0.5
# Derived: by Edgeworth's expansion at z = 4.5, a score of this kurtosis, and of the most skewness
# that it allows, has two-sided tails about 1.25 times the normal ones. The kurtosis counts as known
# if it rests on so many rows of the sample, which is set by judgement.
MOST_KURTOSIS, FEWEST_SEEN = 0.002, 20
CHUNK_ROWS, SALT = 8192, 0x73686F7274


def _dealt(numbered: tuple[int, ModelFrame | None], is_choosing: bool) -> ModelFrame | None:
    """A piece in which only the cases that choose are counted, or only the others."""
    position, piece = numbered
    if piece is None:
        return None
    rng = np.random.default_rng([SALT, position])
    if piece.counts is None:
        return replace(piece, counts=((rng.random(piece.n) < CHOOSING) == is_choosing) * 1)
    choosing = rng.binomial(piece.counts, CHOOSING)
    return replace(piece, counts=choosing if is_choosing else piece.counts - choosing)


@dataclass(frozen=True, eq=False)
class _CellFunctions:
    """Standardised functions of a variable: ``values`` by cell, less ``means`` by stratum."""

    rounding: Rounding
    values: Floats
    means: Floats

    @classmethod
    def of(cls, variable: Variable, strata: Integers) -> "_CellFunctions":
        """A factor's commonest categories; a number's normal score and cosines along its ranks."""
        block = Block((variable,))
        rounding = Rounding.of(block, strata, CELLS, None)
        cells = rounding(block, strata)
        if rounding.cells is None:
            common = np.argsort(-np.bincount(cells))[: 1 if rounding.count == 2 else CATEGORIES]
            values = (np.arange(rounding.count)[:, None] == common) * 1.0
        else:
            ranks = rank_quantiles(cells)[one_row_each(cells)]
            waves = (np.cos(k * np.pi * ranks) for k in range(2, min(FUNCTIONS + 1, len(ranks))))
            values = np.column_stack([special.ndtri(ranks), *waves])
        means = stratum_means(values[cells], strata)
        sizes = (values[cells] - means[strata]).std(axis=0)
        sizes[sizes < 1e-9] = np.inf
        return cls(rounding, *((each / sizes).T.astype(np.float32) for each in (values, means)))

    def __call__(self, cells: Integers, strata: Integers) -> Floats:
        means = self.means if self.means.shape[1] == 1 else self.means.take(strata, axis=1)
        return np.asarray(self.values.take(cells, axis=1) - means)


def _owners(side: list[_CellFunctions]) -> Integers:
    return np.repeat(np.arange(len(side)), [len(functions.values) for functions in side])


@dataclass(frozen=True, eq=False)
class _Screen:
    """Crosses the functions of the two ``sides``.

    ``pairs`` lists, for each side, the functions whose products meet the other side.
    """

    sides: list[list[_CellFunctions]]
    pairs: list[Integers]

    @classmethod
    def of(cls, model: ModelFrame, strata: Integers) -> "_Screen":
        sides = [[_CellFunctions.of(v, strata) for v in block.variables] for block in model.blocks]
        pairs: list[Integers] = []
        for side, other in (sides, sides[::-1]):
            firsts = np.unique(_owners(side), return_index=True)[1]
            has_room = len(side) > 1 and len(side) ** 2 * len(_owners(other)) <= MOST_TRIPLES
            pairs.append(firsts if has_room else firsts[:0])
        return cls(sides, pairs)

    def sums(self, piece: ModelFrame) -> list[Floats]:
        """The weighted sums of y·x, of y·y'·x and of x·x'·y, then that of the squared weights.

        Each side's functions end with the constant.
        """
        counts = np.ones(piece.n, np.intp) if piece.counts is None else piece.counts
        rows = np.flatnonzero(counts)
        strata, counts = strata_in(piece)[rows], counts[rows]
        weights = spelt_out(piece.weights, piece.n)[rows]
        cells = [
            [
                functions.rounding(Block((replace(v, values=v.values[rows]),)), strata)
                for functions, v in zip(side, block.variables, strict=True)
            ]
            for side, block in zip(self.sides, piece.blocks, strict=False)
        ]
        widths = [len(_owners(side)) + 1 for side in self.sides]
        triples = [
            np.zeros((k, len(p), len(p))) for k, p in zip(widths[::-1], self.pairs, strict=True)
        ]
        doubles, unit = np.zeros(widths), weights.max(initial=0)
        for some in spans(len(rows), CHUNK_ROWS):
            mass = (counts[some] * weights[some] / unit).astype(np.float32)
            y, x = (
                np.vstack(
                    [*(f(c[some], strata[some]) for f, c in zip(side, own, strict=True)), mass**0]
                )
                for side, own in zip(self.sides, cells, strict=True)
            )
            doubles += (y * mass) @ x.T
            for total, own, other, pairs in zip(triples, (y, x), (x, y), self.pairs, strict=True):
                factors = own[pairs]
                for at, function in enumerate(other * mass if len(pairs) else ()):
                    total[at] += (factors * function) @ factors.T
        return [*(unit * sums for sums in (doubles, *triples)), np.array(counts @ weights**2)]

    def choice(self, sums: list[Floats]) -> tuple[float, int, list[list[int]]]:
        """The least log(m·p) for a kind of m scores, Bonferroni's factor, and the functions."""
        doubles, *triples, square = sums
        means = doubles[:-1, -1] / doubles[-1, -1], doubles[-1, :-1] / doubles[-1, -1]

        def leading(scores: Floats, count: int) -> tuple[float, list[int]]:
            """log(count·p) for the largest, and its place."""
            at = np.unravel_index(np.abs(scores).argmax(), scores.shape)
            log_p = special.log_ndtr(-abs(scores[at]) / square**0.5)
            return np.log(2 * count) + log_p, list(map(int, at))

        scores = doubles[:-1, :-1] - np.outer(means[0], doubles[-1, :-1])
        log_p, (y, x) = leading(scores, scores.size)
        found = [(log_p, scores.size, [[y], [x]])]
        for side, total in enumerate(triples):
            if total.size:
                scores = np.triu(total[:-1] - means[1 - side][:, None, None] * total[-1], 1)
                count = len(scores) * comb(scores.shape[1], 2)
                log_p, (other, *pair) = leading(scores, count)
                chosen = [self.pairs[side][pair].tolist(), [other]]
                found.append((log_p, count, chosen[::-1] if side else chosen))
        log_p, count, chosen = min(found)
        return log_p, count * len(found), chosen

    def derived(self, block: Block, strata: Integers, side: int, chosen: list[int]) -> Block:
        """The product of the chosen functions; a side that is one factor stays as it is."""
        if len(block.variables) == 1 and block.is_nominal:
            return block
        owned, values, names = _owners(self.sides[side]), np.ones(len(strata)), []
        for at in chosen:
            variable, functions = block.variables[owned[at]], self.sides[side][owned[at]]
            cells = functions.rounding(Block((variable,)), strata)
            values *= functions(cells, strata)[at - np.searchsorted(owned, owned[at])]
            names.append(variable.name)
        name = f"a function of {' and '.join(names)}"
        return Block((Variable(name, "numeric", values[:, None]),))

    def tested(self, piece: ModelFrame, chosen: list[list[int]]) -> ModelFrame:
        """A model frame that is `layered`, with both sides `derived`."""
        strata = strata_in(piece)
        sides = (self.derived(piece.blocks[side], strata, side, chosen[side]) for side in (0, 1))
        return replace(piece, blocks=(*sides, *piece.blocks[2:]))


def _added(a: list[Floats], b: list[Floats]) -> list[Floats]:
    return list(map(np.add, a, b))


@dataclass(frozen=True, eq=False)
class Choice:
    """The ``sample`` of the two functions, and the ``pieces`` on which to test them.

    The p-value must be multiplied by ``rivals``.
    """

    sample: ModelFrame
    pieces: Partitions
    rivals: int

    @classmethod
    def of(cls, model: ModelFrame, holds_out: bool) -> "Choice | None":
        """None if no functions show promise."""
        assert model.partitions is not None
        like, strata = layered(model)
        screen = _Screen.of(model, strata)
        choosing = testing = pieces = model.partitions.read(like)
        if holds_out:
            choosing, testing = (pieces.numbered().map(_dealt, each) for each in (True, False))
        sums = choosing.map(screen.sums).merge("Choosing variables", _added)
        log_p, rivals, chosen = screen.choice(sums)
        if log_p > np.log(PROMISING):
            return None
        sample = screen.tested(replace(model, blocks=like), chosen)
        sample = replace(sample, blocks=sample.blocks[:2])
        return cls(sample, testing.map(screen.tested, chosen), 1 if holds_out else rivals)

    @property
    def has_normal_tails(self) -> bool:
        """Whether the limit law holds far out, as the kurtosis of the score shows."""
        sample, kurtoses = self.sample, []
        assert sample.partitions is not None
        for [variable] in (block.variables for block in sample.blocks):
            if variable.kind == "nominal":
                sizes = np.bincount(variable.values, sample.weights)
                kurtoses.append(sizes.sum() / sizes.min())
            else:
                squares = centred(variable.values[:, 0], None, sample.weights) ** 2
                second, fourth = (np.average(squares**k, weights=sample.weights) for k in (1, 2))
                kurtoses.append(fourth / second**2 if second else np.inf)
        is_known = max(kurtoses) * FEWEST_SEEN <= sample.n
        return bool(is_known and np.prod(kurtoses) <= MOST_KURTOSIS * sample.partitions.n)
