"""What a report says of its groups: their rows, which is higher, by how much and where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.codes import are_levels
from kstat.errors import KstatError
from kstat.estimation.comparison import NOTED_SHARE, Comparison, ResponseColumn
from kstat.estimation.differences import QUANTILES, Estimates
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.render.figures import Figure
from kstat.render.numbers import capitalised, confidence, listing, number
from kstat.results.data_figures import data_figure
from kstat.results.plot_columns import columns, strongest
from kstat.results.wording import condition, level_label, noun, plain, terms_listed

# The most responses that are described, that are chosen among, and the most levels of one.
MOST_DESCRIBED, MOST_CANDIDATES, MOST_LEVELS = 3, 500, 50
# A report adjusts for z on at most so many rows, and compares at most so many groups.
MOST_ADJUSTED, MOST_GROUPS = 100_000, 100
# A smaller group is named as the highest or the lowest only if there are no larger ones.
FEWEST_ROWS = 5
BY_CHANCE = ", which chance could explain"
EFFECTIVE, QUARTILES = "effective size", ("lower quartile", "median", "upper quartile")


def mean_name(response: ResponseColumn) -> str:
    """What its mean is called: the mean of age, the share with arm = drug or with age > 65."""
    if not response.is_share:
        return plain(f"mean of {response.name}")
    is_logical = response.event == f"{response.name} = True"
    return f"share with {condition(response.name, 'True') if is_logical else plain(response.event)}"


def measures(block: Block) -> list[Variable]:
    """What has a mean: each numeric column, with dates in days or years, and each small factor."""
    found = []
    for variable in block.variables:
        if variable.is_categorical and 1 < len(variable.levels) <= MOST_LEVELS:
            found.append(variable)
        elif variable.kind == "numeric" and variable.finite_range is None:
            each = columns(Block((variable,)))
            found += [Variable(c.name, "numeric", c.values[:, None]) for c in each]
    return found


def group_label(groups: Variable, code: int) -> str:
    """A group in a sentence."""
    return level_label(groups.name, groups.levels[code])


def mean_clause(
    response: ResponseColumn, gap: Estimates, labels: tuple[str, str], interval: str | None
) -> str:
    """By how much the higher of two groups is higher. ``gap`` is the first less the second."""
    value, low, high = (float(each[0]) for each in (gap.value, gap.low, gap.high))
    if value < 0:
        value, low, high, labels = -value, -high, -low, labels[::-1]
    scale = 100 if response.is_share else 1
    subject = f"the {mean_name(response)}"
    size = number(scale * value) + " percentage points" * response.is_share
    relation = "{2} higher in {0} than in {1}" if value else "the same in {} as in {}"
    ends = f" ({interval} {number(scale * low)} to {number(scale * high)})" if interval else ""
    return f"{subject} is {relation.format(*labels, size)}{ends}"


def where_sentence(name: str, gaps: Estimates, labels: tuple[str, str]) -> str:
    """At which quantiles one group is clearly the higher. Their intervals must hold at once."""

    def places(sign: int) -> str:
        chosen = gaps.sign == sign
        names = [f"{100 * share:.0f}th" for share in QUANTILES[chosen]]
        if chosen.all():
            where = f"from the {names[0]} to the {names[-1]} percentile"
        else:
            where = f"at the {listing(names)} percentile{'s' * (len(names) > 1)}"
        sizes = dict.fromkeys(map(number, np.sort(np.abs(gaps.value[chosen]))[[0, -1]]))
        return f"in {labels[sign < 0]} {where}, by {' to '.join(sizes)}"

    signs = dict.fromkeys(int(sign) for sign in gaps.sign if sign)
    if np.isinf([gaps.low, gaps.high]).all():
        return ""
    if not signs:
        return "Allowing for their number, none of five percentiles shows a clear gap."
    return f"Values of {plain(name)} are clearly higher {', and '.join(map(places, signs))}."


def group_values(model: ModelFrame, response: ResponseColumn) -> dict[str, Any]:
    """Columns for `rows_table`: under any weights the effective size; the mean and quartiles."""
    cells: dict[str, Any] = {}
    if model.weights is not None or response.groups[0].model:
        cells[EFFECTIVE] = [round(mean.effective_size) for mean in response.groups]
    cells[mean_name(response)] = response.means
    if not response.is_binary:
        quartiles = [own.quantiles(QUANTILES[1:4]) for own in response.distributions]
        cells |= dict(zip(QUARTILES, np.transpose(quartiles), strict=True))
    return cells


def rows_table(
    model: ModelFrame, values: Sequence[dict[str, Any]], unmatched: Integers | None = None
) -> pd.DataFrame:
    """The rows used and left out in each group, beside the `group_values` of some responses."""
    groups = model.blocks[1].variables[0]
    lost = model.dropped.get(groups.name, {None: model.n_dropped} if model.n_dropped else {})
    names = [*groups.levels, *(name for name in lost if name not in groups.levels)]
    cells: dict[str, Any] = {
        "used": np.bincount(groups.values, model.counts),
        "left out": [lost.get(name, 0) for name in names],
    }
    if unmatched is not None and unmatched.any():
        cells |= {"used": cells["used"] - unmatched, "unmatched": unmatched}
    for own in values:
        cells |= {k: v for k, v in own.items() if len(values) == 1 or k not in (*cells, *QUARTILES)}
    frame = pd.DataFrame({name: pd.Series(column) for name, column in cells.items()})
    whole = [name for name in ("used", "unmatched", EFFECTIVE) if name in cells]
    frame[whole] = frame[whole].fillna(0).astype(np.int64)
    labels = ["(not known)" if name is None else name for name in names]
    frame.insert(0, plain(groups.name), pd.Series(labels), allow_duplicates=True)
    return frame


def rows_caption(model: ModelFrame, adjusted: bool) -> str:
    """What the table of the groups counts, and how its values were found."""
    caption = f"The counts are of {noun(model)}s; those left out have missing values."
    if model.partitions:
        caption = f"From a sample of {model.n:,} of the rows."
    if model.weights is not None:
        caption += " The values are weighted."
    if model.given is not None:
        given = terms_listed(model.given.name)
        if adjusted:
            return f"{caption} Each group is standardised to all the rows' values of {given}."
        return f"{caption} Nothing in this table is adjusted for {given}."
    return caption


def has_two_values(block: Block) -> bool:
    """Whether it is one column that takes two values, of whatever type."""
    [first, *others] = block.variables
    return not others and first.has_columns and are_levels(first.values, 2)


def _makes_groups(block: Block) -> bool:
    return (len(block.variables) == 1 and block.is_nominal) or has_two_values(block)


@dataclass(frozen=True, eq=False)
class GroupSummary:
    """The groups of a test, described on first use.

    ``model`` has the groups on its right. Unless the test found that they ``differ``, what is
    said of them is only a description of these rows. ``alpha`` is 1 less the intervals' level.
    The sentences compare the ``pair`` of groups, or else those that are furthest apart.
    """

    model: ModelFrame
    differ: bool
    alpha: float = 0.05
    is_linear: bool = False
    pair: tuple[int, int] | None = None

    @classmethod
    def of(
        cls,
        model: ModelFrame,
        differ: bool,
        alpha: float = 0.05,
        *,
        groups: bool = False,
        is_linear: bool = False,
    ) -> "GroupSummary | None":
        """None unless the right side is ``groups``, or a side is a factor or has two values."""
        if model.one_sided or len(model.blocks) != 2:
            return None
        left, right = model.blocks
        if not (groups or _makes_groups(right)):
            if not _makes_groups(left):
                return None
            left, right = right, left

        def kept(block: Block) -> Block:
            """A result does not hold on to matrices or documents."""
            return Block(
                tuple(
                    v if v.has_columns else replace(v, values=np.empty(0), recipe=None)
                    for v in block.variables
                )
            )

        # The partitions themselves do not pickle, and only their being there matters here.
        partitions: Any = model.partitions and True
        given = model.given and kept(model.given)
        model = replace(model, blocks=(kept(left), right), given=given, partitions=partitions)
        return cls(model, differ, alpha, is_linear)

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupSummary, (self.model, self.differ, self.alpha, self.is_linear, self.pair)

    @cached_property
    def grouped(self) -> ModelFrame:
        """The model, with one nominal variable on its right."""
        left, right = self.model.blocks
        return replace(self.model, blocks=(left, Block((as_groups(right),))))

    @cached_property
    def _comparison(self) -> Comparison:
        """Adjusted for z if that can be done."""
        model = self.grouped
        is_few = len(model.blocks[1].variables[0].levels) <= MOST_GROUPS
        if model.given and model.given.has_columns and model.n <= MOST_ADJUSTED and is_few:
            try:
                return Comparison.of(model, "linear" if self.is_linear else "auto")
            except KstatError:
                pass
        return Comparison.of(replace(model, given=None))

    def _variables(self, model: ModelFrame) -> tuple[list[Variable], int]:
        """The columns that show the most, and how many there were to choose from."""
        found = measures(model.blocks[0])
        count = sum(len(v.levels) if len(v.levels) > 2 else 1 for v in found)
        if len(found) > MOST_DESCRIBED:
            [groups] = columns(model.blocks[1])
            drawn = {columns(Block((v,)))[0]: v for v in found[:MOST_CANDIDATES]}
            pairs = strongest([(column, groups) for column in drawn], MOST_DESCRIBED)
            found = [drawn[column] for column, _ in pairs]
        return found, count

    def _responses(self, comparison: Comparison) -> list[ResponseColumn]:
        """Of a factor, the level whose shares are furthest apart."""
        return [
            max(comparison.responses(variable), key=lambda each: round(np.ptp(each.means), 9))
            for variable in self._variables(comparison.model)[0]
        ]

    @property
    def is_binary(self) -> bool:
        """Whether the response has two values."""
        return has_two_values(self.model.blocks[0])

    @property
    def has_measures(self) -> bool:
        """Whether the response has anything with a mean."""
        return bool(measures(self.model.blocks[0]))

    def figure(self) -> Figure:
        """The groups' data."""
        left = Block(tuple(v for v in self.model.blocks[0].variables if v.has_columns))
        given = self.model.given if self.model.given and self.model.given.has_columns else None
        blocks = left, self.grouped.blocks[1]
        model = replace(self.model, blocks=blocks, given=given, partitions=None)
        return data_figure(model, groups=True)

    @cached_property
    def _tabled(self) -> list[ResponseColumn]:
        """The responses as they are, unless the groups are too many."""
        model = self.grouped
        if len(model.blocks[1].variables[0].levels) > MOST_GROUPS:
            return []
        is_plain = model.given is None
        return self._responses(
            self._comparison if is_plain else Comparison.of(replace(model, given=None))
        )

    def table(self) -> tuple[pd.DataFrame, str]:
        """Each group's rows and values as they are, and a caption."""
        model = self.grouped
        responses, caption = self._tabled, rows_caption(model, adjusted=False)
        if responses and (count := len(measures(model.blocks[0]))) > len(responses):
            caption += f" These columns were picked from {count:,} for differing the most."
        if self.differ and responses:
            caption += " Gaps between groups are estimated as by kstat.contrast."
        return rows_table(model, [group_values(model, each) for each in responses]), caption

    def told(self, means: bool = True) -> tuple[list[str], bool]:
        """Which group is higher and by how much, unless the test gives the ``means``; and where.

        With the sentences comes whether any of them tells of a clear gap.
        """
        found = list(self._sentences(means))
        return [text for text, _ in found if text], any(is_clear for _, is_clear in found)

    def _sentences(self, means: bool) -> Iterator[tuple[str, bool]]:
        model, is_judged = self.model, self.differ and self.model.time is None
        if not (means or is_judged) or not self.has_measures:
            return
        comparison = self._comparison
        count = len(comparison.members)
        is_extrapolated = comparison.scarcity.max() > NOTED_SHARE
        if count > MOST_GROUPS or (is_extrapolated and not means):
            return
        if model.given is not None and comparison.adjustment is None:
            # The plain difference may well have the other sign.
            if means:
                yield (
                    f"By how much the groups differ at equal {terms_listed(model.given.name)} is "
                    "not estimated here; kstat.contrast gives it, or says why it cannot.",
                    False,
                )
            return
        # Pairs and columns are picked for being far apart, so the intervals hold for all at once.
        candidates = self._variables(comparison.model)[1]
        choices = comb(count, 2) * candidates
        alpha, said_where = self.alpha / max(choices, 1), False
        interval = f"{'simultaneous ' * (choices > 1)}{confidence(1 - self.alpha)} CI"
        responses = self._responses(comparison)
        if not self.differ and len(measures(model.blocks[0])) > len(responses):
            # The leading columns of noise are not worth a sentence each.
            return
        for at, response in enumerate(responses):
            pair = self.pair or self._extremes(response.means)
            labels = (
                group_label(comparison.groups, pair[0]),
                group_label(comparison.groups, pair[1]),
            )
            gap = response.mean_difference(*pair, alpha)
            clause = mean_clause(response, gap, labels, interval if is_judged else None)
            if count > 2 and not self.pair:
                clause += f", the widest gap among the {count} groups"
            if is_judged and gap.value[0] and not gap.sign[0]:
                clause += BY_CHANCE
            lead = "" if at else self._lead(is_judged)
            if means:
                yield f"{capitalised(lead + clause)}.", bool(gap.sign[0])
                if model.given is not None and self._is_reversed(response, pair):
                    yield "Without adjusting, the gap has the other sign.", False
            if is_judged and not (response.is_binary or said_where):
                gaps = response.quantile_differences(*pair, alpha / len(QUANTILES))
                said_where = bool(gaps.sign.any())
                if said_where or (means and choices == 1 and not gap.sign[0]):
                    where = where_sentence(response.name, gaps, labels)
                    if where and lead and not means:
                        where = capitalised(lead) + where[0].lower() + where[1:]
                    yield where, said_where
        if is_extrapolated:
            yield "The groups overlap poorly, so this rests partly on extrapolation.", False

    def _is_reversed(self, adjusted: ResponseColumn, pair: tuple[int, int]) -> bool:
        """Whether the table of the groups, which is not adjusted, seems to say the opposite."""
        first, second = pair
        gap = adjusted.means[first] - adjusted.means[second]
        tabled = (own for own in self._tabled if mean_name(own) == mean_name(adjusted))
        return any(gap * (own.means[first] - own.means[second]) < 0 for own in tabled)

    def _lead(self, is_judged: bool) -> str:
        given = self.model.given
        adjustment = self._comparison.adjustment
        how = (
            "within each"
            if adjustment and adjustment.sets and adjustment.is_saturated
            else "at equal"
        )
        adjusted = [f"{how} {terms_listed(given.name)}"] if given else []
        parts = [
            *[f"in these {noun(self.model)}s"] * (not is_judged),
            *["with the weights"] * (self.model.weights is not None),
            *adjusted,
        ]
        return f"{', '.join(parts)}, " if parts else ""

    def _extremes(self, means: Floats) -> tuple[int, int]:
        """The groups with the highest and the lowest mean."""
        sizes = np.array([mean.counts.sum() for mean in self._comparison.plain_means])
        large = np.flatnonzero(sizes >= FEWEST_ROWS)
        among = large if len(large) > 1 else np.arange(len(sizes))
        order = among[np.argsort(means[among], kind="stable")]
        return int(order[-1]), int(order[0])
