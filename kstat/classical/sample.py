"""The rows of a classical test as plain arrays, and what each test may ask of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kstat.arrays import Floats, Integers
from kstat.checks import require_number
from kstat.classical.laws import Sidedness
from kstat.classical.orders import Mass, Orders, Permuted, unmoved
from kstat.classical.scores import rounding_error, snapped, twice_centred, within_reach
from kstat.codes import dense_codes, midranks
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable
from kstat.inference.call import Call
from kstat.inference.scheme import is_categorical, masses_of, strata_of
from kstat.masses import mass_of, spelt_out, weighed
from kstat.render.text import LONGEST_LINE, abridged
from kstat.results.groups import group_label
from kstat.runtime import require_memory

MOST_GROUPS_IN_STRATA = 2000
WITHIN = " within strata"


@dataclass(eq=False)
class Sample:
    """``y`` and ``x`` hold the two sides' columns, with codes for levels.

    ``strata`` is all zeros when nothing stands behind the bar. ``direction`` is the side of the
    alternative, and ``mu`` what has been taken off the first group's response. ``mass`` is each
    row's count of cases, or its weight scaled to a mean of 1, if there are any, and ``cases`` the
    number of rows in the expanded table.
    """

    call: Call
    model: ModelFrame
    groups: bool
    y: Floats
    x: Floats
    strata: Integers
    direction: Sidedness
    mu: float = 0.0

    def __post_init__(self) -> None:
        model = self.model
        self.n, self.cases, self.mass = model.n, model.cases, mass_of(masses_of(model))
        self.is_stratified = bool(np.count_nonzero(self.strata))
        self._observed: tuple[Permuted, float] | None = None

    @classmethod
    def of(
        cls,
        call: Call,
        *,
        groups: bool = False,
        ordered: bool = False,
        ranked: bool = False,
        single: bool = False,
        alternative: str = "two.sided",
        model: ModelFrame | None = None,
    ) -> "Sample":
        """From the call's own design, unless one is given.

        The response of a test of ``groups`` must have an order, and with ``ordered`` both sides.
        A ``ranked`` test takes infinite values, and a ``single`` one also the formula "y ~ 1".
        """
        direction = Sidedness.of(alternative)
        model = model or call.model_frame(groups, ranked, one_sample=single)
        call = call.without_data()
        if single and len(model.blocks) == 1:
            return cls._single(call, model, direction)
        if len(model.blocks) != 2:
            raise KstatError(f'{call.name} needs a formula with two sides, as in "y ~ x"')
        (left, right), mass = model.blocks, mass_of(masses_of(model))
        y, x = columns_of(left, call.name, mass), columns_of(right, call.name, mass)
        blocks = model.blocks if ordered else model.blocks[:1] if groups else ()
        notes = [note for block in blocks for note in _order_notes(block, call.name)]
        model, strata = strata_of(model, call.name)
        codes = np.zeros(len(y), np.intp) if strata is None else np.asarray(strata.codes, np.intp)
        return cls(call, model.noted(*notes), groups, y, x, codes, direction)

    @classmethod
    def _single(cls, call: Call, model: ModelFrame, direction: Sidedness) -> "Sample":
        """One sample, as a single group."""
        [block], zeros = model.blocks, np.zeros(model.n, dtype=np.intp)
        if model.given is not None:
            raise KstatError(
                f"one sample cannot be adjusted for {model.given.name}; leave the bar out"
            )
        if not all(
            v.kind == "numeric" or (v.kind == "nominal" and len(v.levels) == 2)
            for v in block.variables
        ):
            raise KstatError(f"one sample is compared with a number, and {block.name} holds none")
        y, notes = columns_of(block, call.name), _order_notes(block, call.name)
        return cls(call, model.noted(*notes), False, y, 0 * y[:, :1], zeros, direction)

    @property
    def is_single(self) -> bool:
        """Whether there is one sample, and no right side."""
        return len(self.model.blocks) == 1

    @property
    def is_one_difference(self) -> bool:
        """Whether there is one response, in one sample or two groups."""
        return self.y.shape[1] == 1 and (self.is_single or len(self.levels) == 2)

    @property
    def has_covariates(self) -> bool:
        """Whether numbers stand behind the bar."""
        return self.model.given is not None and not is_categorical(self.model)

    @property
    def is_survey(self) -> bool:
        """Whether unequal weights or clusters call for a design-based test."""
        weights = self.model.weights
        return self.model.cluster is not None or (weights is not None and bool(np.ptp(weights)))

    @property
    def unmoved(self) -> Orders:
        """The observed pairing."""
        return unmoved(self.n, self.mass)

    def centred(self, values: NDArray[Any]) -> Floats:
        """A column, or each column, less its stratum's mean."""
        return twice_centred(values, self.strata, self.mass)

    def sums(self, codes: Integers, values: NDArray[Any]) -> Floats:
        """The sum of a column over the cases of each code."""
        return np.asarray(np.bincount(codes, weighed(values, self.mass)), dtype=float)

    @cached_property
    def labels(self) -> Integers:
        """Each row's group."""
        return self.x[:, 0].astype(np.intp)

    @property
    def levels(self) -> tuple[str, ...]:
        """The groups' names."""
        return self.model.blocks[1].variables[0].levels

    @property
    def pair_labels(self) -> tuple[str, str]:
        """The first two groups, in a sentence."""
        groups = self.model.blocks[1].variables[0]
        return group_label(groups, 0), group_label(groups, 1)

    @cached_property
    def sizes(self) -> Integers:
        """The groups' sizes."""
        return np.bincount(self.labels, self.model.counts).astype(np.int64)

    @cached_property
    def is_paired(self) -> bool:
        """Whether the strata that can compare two groups each hold one row of both."""
        if not self.is_stratified or len(self.levels) != 2:
            return False
        cases = spelt_out(self.model.counts, self.n)
        sizes, seconds = (np.bincount(self.strata, cases * each) for each in (1, self.labels))
        return bool((sizes[(seconds > 0) & (seconds < sizes)] == 2).all())

    @property
    def response(self) -> Variable:
        """The first variable of the left side, as it was given."""
        return self.model.blocks[0].variables[0]

    def observed(self, permuted: Permuted) -> float:
        """A statistic's value on the rows as they are."""
        if self._observed is None or self._observed[0] != permuted:
            self._observed = permuted, float(permuted(self.unmoved)[0])
        return self._observed[1]

    def comparison(self, excess: float, start: str = "The difference is {} less {}") -> str:
        """A sentence on an estimate for two groups, of which the first is higher by ``excess``."""
        if self.is_single:
            return ""
        labels = self.pair_labels
        start, y = start.format(*labels), self.response
        higher = f"; in these rows {y.name}{level_order(y)} is higher in "
        return f"{start}{higher}{labels[int(excess < 0)]}." if excess else f"{start}."

    def titled(self, title: str) -> str:
        """A test's title, which says if there are strata."""
        return title + WITHIN if self.is_stratified else title

    def name(self, side: int) -> str:
        return abridged(self.model.blocks[side].name, LONGEST_LINE)

    def column(self, side: int) -> Floats:
        """A side that must be one column."""
        columns = self.x if side else self.y
        if columns.shape[1] > 1:
            raise KstatError(
                f"{self.call.name} takes one column on a side, and {self.name(side)} has "
                f"{columns.shape[1]:,}; test each in turn, or use kernel_test"
            )
        return columns[:, 0]

    def split(self, side: int) -> tuple[Floats, Integers]:
        """A side's ordered columns, and one code for all its unordered levels."""
        variables = self.model.blocks[side].variables
        ordered = [
            columns_of(Block((v,)), self.call.name, self.mass)
            for v in variables
            if v.kind != "nominal"
        ]
        nominal = [v.values for v in variables if v.kind == "nominal"]
        codes = dense_codes(np.zeros(self.n, dtype=np.intp), *nominal)
        return np.hstack([np.empty((self.n, 0)), *ordered]), codes

    def require_two_groups(self, instead: str) -> None:
        if len(self.levels) != 2:
            raise KstatError(
                f"{self.call.name} compares two groups, and {self.name(1)} has "
                f"{len(self.levels):,}; use {instead}"
            )

    def require_table_fits(self) -> None:
        """Refuse more groups within strata than their covariance can be found for."""
        if not self.is_stratified:
            return
        if len(self.levels) > MOST_GROUPS_IN_STRATA:
            raise KstatError(
                f"{self.call.name} compares up to {MOST_GROUPS_IN_STRATA:,} groups within strata, "
                f"and {self.name(1)} has {len(self.levels):,}; use kernel_test"
            )
        size = 32.0 * len(self.levels) * float(self.strata.max())
        require_memory(size, "the table of strata by groups", "use kernel_test")

    def shifted(self, mu: float) -> "Sample":
        """The sample with ``mu`` taken off the first group's response."""
        require_number("mu", mu)
        if mu == 0:
            return self
        if self.response.kind != "numeric" and not self.is_single:
            raise KstatError(f"mu shifts a number, and {self.name(0)} holds categories")
        y = self.y[:, 0] - mu * (self.labels == 0)
        y = snapped(y, rounding_error(within_reach(self.y)))
        if not (self.is_single or twice_centred(y, self.strata).any()):
            raise KstatError(f"{self.name(0)} is constant once mu={mu:g} is taken off")
        return replace(self, y=y[:, None], mu=mu)

    def given(self, block: Block | None) -> "Sample":
        """The sample, named as standing on this block, of which its strata may be only a part."""
        is_same = block is self.model.given
        return self if is_same else replace(self, model=replace(self.model, given=block))

    def noted(self, *notes: str) -> "Sample":
        return replace(self, model=self.model.noted(*notes))


def columns_of(block: Block, test: str, mass: Mass = None) -> Floats:
    """A block as one matrix, with codes for unordered levels and mid-ranks for ordered ones."""
    for variable in block.variables:
        if not variable.has_columns:
            raise KstatError(
                f"{test} takes numbers and categories, and {variable.name} is neither; "
                "use kernel_test"
            )
    columns = [
        midranks(v.codes, mass=mass) if v.kind == "ordinal" else v.values for v in block.variables
    ]
    # Nothing writes to a sample's columns, so one variable needs no copy.
    joined = np.column_stack(columns) if len(columns) > 1 else columns[0]
    return np.asarray(joined if joined.ndim == 2 else joined[:, None], dtype=float)


def level_order(variable: Variable) -> str:
    """Which way a variable's levels run, if it has any."""
    return f" (from {variable.levels[0]} to {variable.levels[-1]})" if variable.levels else ""


def _order_notes(block: Block, test: str) -> Iterator[str]:
    """How two unordered levels were put in order. More than two cannot be."""
    for variable in block.variables:
        if variable.kind != "nominal":
            continue
        if len(variable.levels) > 2:
            raise KstatError(
                f"{test} needs numbers or ordered categories, and {variable.name} has "
                f"{len(variable.levels):,} unordered levels; use chisq_test or kernel_test"
            )
        low, high = variable.levels
        yield f"{variable.name} was read as 0 for {low} and 1 for {high}."
