"""The region in which a finding lies, in the columns' own values: in a sentence and as a figure.

Each column is cut into bins of about equal counts. A region is an interval of bins, or one level or
all others, in each of up to three columns. Of all these the one is taken whose rows' mean of some
function lies the most standard errors from the other rows'.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import centred, dense_codes, rank_quantiles
from kstat.formula import Block, Variable
from kstat.formula.columns import name_level
from kstat.inference.scheme import ResamplingScheme
from kstat.masses import mass_of, mean, weighed
from kstat.render.figures import Axis, Bars, Dots, Figure, Heat, Layer, Panel
from kstat.render.numbers import count, listing, number, percent
from kstat.results.wording import condition, plain

# These bear on the wording alone. The most bins for one, two and three columns; the fewest rows to
# a bin on average; and the fewest in a cell that is shaded.
MOST_BINS, BIN_ROWS, SHADED_ROWS = (24, 10, 5), 8, 3
# A condition on a further column must raise a region's score by this factor.
WORTH_NAMING = 1.03
MOST_BARS = 10
REST = "(other levels)"


@dataclass(frozen=True, eq=False)
class Binned:
    """A column's rows in bins, each bin's least and greatest value as text, and the rows' mass."""

    name: str
    codes: Integers
    lows: Sequence[str]
    highs: Sequence[str]
    is_ordered: bool
    mass: Floats | None

    @classmethod
    def of(
        cls, block: Block, name: str, most: int, rows: Integers | slice, mass: Floats | None
    ) -> "Binned":
        """One of the block's columns. Of a factor's many levels, the rarest share the last bin."""
        variable = next(v for v in block.variables if name in v.column_names)
        if variable.kind == "nominal":
            order = np.argsort(-np.bincount(variable.values), kind="stable")
            kept = np.sort(order[: 2 * most])
            places = np.full(len(order), len(kept))
            places[kept] = np.arange(len(kept))
            labels = [variable.levels[at] for at in kept] + [REST] * (len(kept) < len(order))
            return cls(plain(name), places[variable.values[rows]], labels, labels, False, mass)
        values = variable.values[:, variable.column_names.index(name)]
        values = (variable.codes if variable.levels else values)[rows]
        codes = dense_codes(values)
        if codes.max() >= most:
            codes = dense_codes((rank_quantiles(codes, mass) * most).astype(np.intp))
        ends = np.cumsum(np.bincount(codes))
        edges = np.sort(values)[np.r_[0, ends[:-1], ends - 1]]
        texts = _texts(variable, edges)
        return cls(plain(name), codes, texts[: len(ends)], texts[len(ends) :], True, mass)

    @property
    def labels(self) -> list[str]:
        """Each bin's name."""
        return [a if a == b else f"{a} to {b}" for a, b in zip(self.lows, self.highs, strict=True)]

    @cached_property
    def sets(self) -> Booleans:
        """A row for each set of bins that a region may take. The first has them all."""
        bins = np.arange(len(self.lows))
        if self.is_ordered:
            first, last = np.triu_indices(len(bins))
            sets = (first[:, None] <= bins) & (bins <= last[:, None])
        else:
            named = bins[np.not_equal(self.lows, REST), None]
            sets = np.vstack([named == bins, named != bins])
        return np.vstack([bins >= 0, sets])

    def phrase(self, bins: Booleans) -> str:
        """One of the `sets` in words; nothing for all the bins."""
        inside = np.flatnonzero(bins)
        low, high = self.lows[inside[0]], self.highs[inside[-1]]
        if bins.all():
            return ""
        if low == high:
            return condition(self.name, low)
        if not self.is_ordered:
            return f"{self.name} other than {self.lows[int(np.argmin(bins))]}"
        if bins[0] or bins[-1]:
            return f"{self.name} ≤ {high}" if bins[0] else f"{self.name} ≥ {low}"
        return f"{self.name} from {low} to {high}"


def _texts(variable: Variable, edges: NDArray[Any]) -> list[str]:
    """The bins' least and then their greatest values, as levels, dates or numbers."""
    if variable.levels:
        return [variable.levels[at] for at in edges]
    origin = variable.recipe.learnt.get("origin") if variable.recipe else None
    if isinstance(origin, np.datetime64):
        return [name_level(origin + np.timedelta64(round(edge), "s")) for edge in edges]
    lows, highs = np.split(edges.astype(float), 2)
    return [
        *map(_rounded_outwards, lows, np.append(-np.inf, highs[:-1])),
        *map(_rounded_outwards, highs, np.append(lows[1:], np.inf)),
    ]


def _rounded_outwards(edge: float, neighbour: float) -> str:
    """The edge, moved towards the next bin's to as few digits as keep each row on its own side."""
    exact, way = Decimal(f"{edge:.13g}"), ROUND_CEILING if neighbour > edge else ROUND_FLOOR
    for digits in range(max(exact.adjusted() + 1, 3) if abs(edge) < 1e9 else 3, 15):
        rounded = float(Context(digits, way).plus(exact))
        if abs(rounded - edge) < abs(neighbour - edge) * (1 - 1e-9):
            break
    return number(rounded, digits)


@dataclass(frozen=True, eq=False)
class Region:
    """For each of some columns, the bins that are inside."""

    columns: Sequence[Binned]
    bins: Sequence[Booleans]

    @classmethod
    def best(cls, columns: Sequence[Binned], target: Floats, *, either_sign: bool) -> "Region":
        """Where a centred target's mean is highest, or with ``either_sign`` most extreme."""
        sums, sizes = (_table(columns, weights) for weights in (target, None))
        for column in columns:
            sums, sizes = (np.tensordot(table, column.sets, (0, 1)) for table in (sums, sizes))
        n = sizes.max()
        scores = sums / np.sqrt(np.maximum(sizes * (n - sizes), 1))
        # A region and its complement tie, and the one that holds more of the target is named.
        scores = np.maximum(scores, -0.999 * scores) if either_sign else scores
        scores /= WORTH_NAMING ** np.count_nonzero(np.indices(scores.shape), axis=0)
        scores[(sizes <= 0) | (sizes >= n * (1 - 1e-12))] = -np.inf
        best = np.unravel_index(np.argmax(scores >= scores.max() - 1e-9), scores.shape)
        return cls(columns, [column.sets[at] for column, at in zip(columns, best, strict=True)])

    @cached_property
    def inside(self) -> Booleans:
        """Which rows it holds."""
        each = [bins[c.codes] for c, bins in zip(self.columns, self.bins, strict=True)]
        return np.asarray(np.all(each, axis=0))

    @property
    def smaller_rest(self) -> "Region | None":
        """The other rows, if they are fewer and make a region too."""
        bins = [each if each.all() else ~each for each in self.bins]
        is_set = [(c.sets == b).all(axis=1).any() for c, b in zip(self.columns, bins, strict=True)]
        is_single = sum(not each.all() for each in bins) == 1
        is_smaller = mean(self.inside, self.columns[0].mass) > 0.5
        return Region(self.columns, bins) if is_single and is_smaller and all(is_set) else None

    def __str__(self) -> str:
        phrases = (c.phrase(b) for c, b in zip(self.columns, self.bins, strict=True))
        return listing([phrase for phrase in phrases if phrase])


def _table(columns: Sequence[Binned], weights: Floats | None) -> Floats:
    shape = [len(column.lows) for column in columns]
    cells = np.ravel_multi_index([column.codes for column in columns], shape)
    mass = columns[0].mass
    heights = mass if weights is None else weighed(weights, mass)
    return np.bincount(cells, heights, np.prod(shape)).reshape(shape).astype(float)


def binned(
    block: Block, names: Sequence[str], rows: Integers | slice, scheme: ResamplingScheme
) -> list[Binned]:
    """Up to three of a block's columns on the scheme's rows, in as many bins as those can fill."""
    n = scheme.n if scheme.masses is None else scheme.masses.effective_size
    most = int(np.clip((n / BIN_ROWS) ** (1 / len(names)), 2, MOST_BINS[len(names) - 1]))
    return [Binned.of(block, name, most, rows, mass_of(scheme.masses)) for name in names]


def described(
    place: Sequence[Binned],
    outcome: Sequence[Binned],
    function: Floats,
    scheme: ResamplingScheme,
    noun: str,
) -> tuple[str, Figure] | None:
    """Where among the ``place`` columns a region of the ``outcome`` is the most out of line.

    The search starts from the finding's ``function`` of the outcome. None if a side is constant.
    """
    strata, mass = scheme.codes, mass_of(scheme.masses)
    where = Region.best(place, centred(function, strata, mass), either_sign=True)
    for _ in range(2):
        what = Region.best(outcome, centred(where.inside * 1.0, strata, mass), either_sign=False)
        excess = centred(what.inside * 1.0, strata, mass)
        where = Region.best(place, excess, either_sign=True)
    if not (str(where) and str(what)):
        return None
    # The same association is plainer among the few rows than among the many.
    if (rest := where.smaller_rest) and (other := what.smaller_rest):
        where, what, excess = rest, other, -excess
    inside = weighed(where.inside * 1.0, mass)
    share = float(mean(what.inside, inside))
    expected = max(share - float(mean(excess, inside)), 0)
    cases = count(int(np.sum(where.inside * (1 if scheme.counts is None else scheme.counts))), noun)
    chance = " by chance" if strata is None else " from their strata"
    sentence = (
        f"Of the {cases} with {where}, {'a weighted ' * scheme.is_weighted}{percent(share)} have "
        f"{what}, where {percent(expected)} would be expected{chance}."
    )
    caption = f"{sentence} This region was picked as the most extreme, which overstates the gap."
    return sentence, Figure("Where the evidence lies", caption, _panels(where, what, excess))


def _panels(where: Region, what: Region, excess: Floats) -> list[Panel]:
    """Bars of the outcome's share for one column, and otherwise maps of its excess."""
    first, *others = where.columns
    label, across = (
        f"excess share with {what}, in points",
        Axis(first.name, categories=first.labels),
    )
    sums, sizes = _table(where.columns, excess), _table(where.columns, None)
    if not others:
        return [_share_bars(where, what, sums, sizes)]
    parts = [("", sums, sizes)]
    if len(others) == 2:
        third, inside = others[1], where.bins[2]
        halves = [(third.phrase(inside), inside), (f"other values of {third.name}", ~inside)]
        parts = [(title, sums @ bins, sizes @ bins) for title, bins in halves if bins.any()]
    maps = [(t, 100 * s / np.where(rows >= SHADED_ROWS, rows, np.nan)) for t, s, rows in parts]
    reach = max(float(np.abs(np.nan_to_num(shares)).max(initial=1.0)) for _, shares in maps)
    up = Axis(others[0].name, categories=others[0].labels[::-1])
    return [
        Panel(
            [Heat(shares.T[::-1], label=label, diverging=True, limits=(-reach, reach))],
            across,
            up,
            title,
        )
        for title, shares in maps
    ]


def _share_bars(where: Region, what: Region, excess: Floats, sizes: Floats) -> Panel:
    """The share with the outcome in each bin, beside the expected one. Fine bins are merged."""
    [column], [inside] = where.columns, where.bins
    step = -(-len(inside) // MOST_BARS) if column.is_ordered else 1
    runs = np.split(np.arange(len(inside)), np.flatnonzero(np.diff(inside)) + 1)
    parts = [part for run in runs for part in np.array_split(run, -(-len(run) // step))]
    starts = [part[0] for part in parts]
    seen, excess, sizes = (
        np.add.reduceat(each, starts)
        for each in (_table(where.columns, what.inside * 1.0), excess, sizes)
    )
    sizes, at, inside = np.maximum(sizes, 1e-300), np.arange(len(parts)), inside[starts]
    shares = seen / sizes
    layers: list[Layer] = [
        Bars(at[inside], shares[inside], horizontal=True, color=1, label="the region"),
        Bars(at[~inside], shares[~inside], horizontal=True, color="muted"),
        Dots(shares - excess / sizes, at, color="ink", size=5, label="expected"),
    ]
    ends = [(column.lows[part[0]], column.highs[part[-1]]) for part in parts]
    labels = [low if low == high else f"{low} to {high}" for low, high in ends]
    across = Axis(f"share with {what}", unit="percent")
    return Panel(layers, across, Axis(column.name, categories=labels))
