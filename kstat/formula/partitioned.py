"""The model frame of a Dask DataFrame, in which a small frame stands for all the rows.

A first pass counts the rows, and brings them all back if they are few. A second takes the stand-in:
a random sample, and after it one row for each level and each extreme. Whatever is decided on it,
such as types, levels and what is constant, thus holds for all rows.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.codes import FEW_LEVELS, are_levels, dense_codes, one_row_each
from kstat.errors import KstatError, first_few
from kstat.formula.counts import MOST_COLUMNS
from kstat.formula.design import DesignColumns
from kstat.formula.evaluate import block_like, evaluate, levels_by_row
from kstat.formula.frame import Frame
from kstat.formula.functions import FUNCTIONS
from kstat.formula.model_frame import Block, ModelFrame, Recipe, Variable
from kstat.formula.rows import (
    complete_rows,
    count_gaps,
    lost_level_notes,
    lost_row_notes,
    require_rows,
)
from kstat.formula.source import Source, build_model_frame
from kstat.formula.terms import SHIFTS, Term, Terms, tidy_text
from kstat.runtime.partitions import Partitions

# These are set by judgement, for memory and time. Data of so many values are tested in memory.
FITTING_VALUES = 1_000_000
# The sample has so many rows, or fewer if they would hold more than so many values.
SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 4_000_000
MOST_LEVELS = 2000
# Data that were simulated with the partition's number as a seed must not meet their own stream.
SALT = 0x6B73746174


def scan_partitions(
    formula: str, data: Any, groups: bool, n_jobs: int | None, **options: Any
) -> ModelFrame:
    """The ``options`` are those of `Source`. If all rows came back, there are no ``partitions``."""
    source = Source(formula, pd.DataFrame(columns=data.columns, dtype=float), **options)
    reader = _Reader((*source.blocks, source.given), source.design, groups)
    for term in reader.terms:
        _require_row_by_row(term)
    used = {name for term in reader.terms for name in term.columns}
    columns = [key for key in data.columns if tidy_text(key) in used]
    frames = Partitions(tuple(data[columns].to_delayed()), n_jobs)
    census: _Census = frames.map(reader.census, FITTING_VALUES).merge("Counting rows")
    source.design.require_some_case(census.total)
    require_rows(census.cases, census.total, census.gaps, options["na_action"])
    share = min(SAMPLE_ROWS, SAMPLE_VALUES / len(columns)) / census.rows
    if census.frame is None:
        found = frames.numbered().map(reader.extract, share).merge("Sampling", reader.join)
        rows = _stacked(found.sample, found.representatives)
    else:
        rows = census.frame
        if len(columns) < len(data.columns) <= MOST_COLUMNS and len(rows) <= SAMPLE_ROWS:
            Source(formula, data.compute(), **options)  # It may be a table of counts.
    # Columns that the formula only takes out of the dot were not read.
    rows = rows.assign(**{name: 0 for name in source.frame.names if name not in used})
    model = build_model_frame(formula, rows, groups=groups, **options)
    if census.frame is None:
        model = _with_losses(model, census)
    if census.frame is not None or share >= 1:
        return model.noted(
            f"The Dask DataFrame has only {census.rows:,} complete rows, which were tested in "
            "memory."
        )
    by_case, by_row = (
        float(t**2 / s) if source.design.weights else None for t, s in census.weights
    )
    rows_once = _DaskRows(census.rows, by_row, None, len(found.sample), frames, reader)
    partitions = replace(
        rows_once, n=census.cases, n_effective=by_case, counts=model.counts, once=rows_once
    )
    return replace(model, weights=model.mass, counts=None, partitions=partitions)


@dataclass(frozen=True, eq=False)
class _DaskRows:
    """The `PartitionedRows` of a Dask DataFrame."""

    n: int
    n_effective: float | None
    counts: Integers | None
    n_random: int
    frames: Partitions
    reader: "_Reader"
    once: "_DaskRows | None" = None

    @property
    def n_partitions(self) -> int:
        return len(self.frames.pieces)

    def read(self, like: tuple[Block, ...]) -> Partitions:
        patterns = [Block(tuple(map(Variable.without_rows, block.variables))) for block in like]
        return self.frames.map(self.reader.model_frame, patterns, self.counts is not None)

    def require_unchanged(self, cases: float) -> None:
        if round(cases) != self.n:
            raise KstatError(
                "The Dask DataFrame gave other rows when it was read again. Pass data.persist()."
            )


@dataclass(frozen=True, eq=False)
class _Census:
    """The complete ``rows`` of some partitions, their ``cases``, and the ``total`` of all cases.

    ``weights`` is their sum and that of their squares, over cases and over rows. ``lost`` counts
    each term's levels in the other rows, and ``orders`` has the columns' ordered categories.
    ``frame`` holds the partitions themselves, as long as they have ``room``.
    """

    rows: int
    cases: int
    total: int
    weights: Floats
    gaps: Counter[str]
    lost: Counter[tuple[str, str]]
    orders: dict[str, tuple[str, ...] | None]
    frame: pd.DataFrame | None
    room: int

    def __add__(self, other: "_Census") -> "_Census":
        for name in self.orders.keys() & other.orders.keys():
            if self.orders[name] != other.orders[name]:
                raise KstatError(
                    f"{name!r} has other ordered categories in some partitions than in others. "
                    "Give it one pandas.CategoricalDtype, with astype()."
                )
        a, b = self.frame, other.frame
        return _Census(
            self.rows + other.rows,
            self.cases + other.cases,
            self.total + other.total,
            self.weights + other.weights,
            self.gaps + other.gaps,
            self.lost + other.lost,
            self.orders | other.orders,
            None if a is None or b is None or a.size + b.size > self.room else _stacked(a, b),
            self.room,
        )


@dataclass(frozen=True, eq=False)
class _Extract:
    """Random complete rows, and others that represent the levels and the extremes."""

    sample: pd.DataFrame
    representatives: pd.DataFrame


@dataclass(frozen=True)
class _Reader:
    """What is done on each partition. The last of the ``blocks`` is z, and may be empty."""

    blocks: tuple[Terms, ...]
    design: DesignColumns
    groups: bool

    @property
    def terms(self) -> Terms:
        return (*(term for block in self.blocks for term in block), *self.design.terms)

    def _complete(self, partition: pd.DataFrame) -> tuple[Frame, Integers]:
        frame = Frame(partition)
        frame.sizes = self.design.sizes(frame) if len(partition) else None
        return frame, complete_rows(self.terms, frame)

    def census(self, partition: pd.DataFrame, room: int) -> _Census:
        frame, rows = self._complete(partition)
        cases, total = frame.cases(rows), frame.cases()
        lost: Counter[tuple[str, str]] = Counter()
        for side, block in enumerate(self.blocks if cases < total else ()):
            for term in block:
                codes, levels = levels_by_row(term, frame, self.groups and side == 1)
                others = np.setdiff1d(complete_rows([term], frame), rows, assume_unique=True)
                tally = np.bincount(codes[others], frame.sizes_of(others))
                for level, size in zip(levels[: MOST_LEVELS + 1], tally.tolist(), strict=False):
                    lost[term.name, level] = int(size)
        columns = (frame[name] for term in self.terms for name in term.columns if len(rows))
        orders = {c.name: c.levels if c.ordered else None for c in columns}
        gaps = Counter(count_gaps(self.terms, frame))
        whole = partition if partition.size <= room else None
        sums = np.zeros((2, 2))
        if len(rows) and (weights := self.design.weights_of(frame, rows)) is not None:
            mass = weights if (sizes := frame.sizes_of(rows)) is None else weights * sizes
            sums += [(each.sum(), each @ weights) for each in (mass, weights)]
        return _Census(len(rows), cases, total, sums, gaps, +lost, orders, whole, room)

    def extract(self, numbered: tuple[int, pd.DataFrame], share: float) -> _Extract | None:
        position, partition = numbered
        frame, rows = self._complete(partition)
        if not len(rows):
            return None
        rng = np.random.default_rng([SALT, position])
        drawn = np.sort(rng.choice(rows, rng.binomial(len(rows), min(share, 1)), replace=False))
        try:
            others = np.setdiff1d(rows[self._representatives(frame, rows)], drawn)
        except KstatError as error:
            raise KstatError(f"{error} (This is of partition {position} alone.)") from None
        return _Extract(partition.iloc[drawn], partition.iloc[others])

    def join(self, a: _Extract, b: _Extract) -> _Extract:
        both = _stacked(a.representatives, b.representatives)
        if len(both):
            both = both.iloc[self._representatives(*self._complete(both))]
        return _Extract(_stacked(a.sample, b.sample), both)

    def _representatives(self, frame: Frame, rows: Integers) -> Integers:
        """Among these rows, one of each level, and of each combination of a block's levels.

        Labels are taken as they come: the stand-in's are checked at the end.
        """
        found = []
        chosen = rows if len(rows) < frame.n_rows else slice(None)
        for side, terms in enumerate(self.blocks):
            factors = []
            for term in terms:
                is_labels = term.is_column and frame[term.name].levels is not None
                role: Any = "labels" if is_labels or (self.groups and side == 1) else "typed"
                variable = evaluate(Recipe(term), frame, chosen, role)
                if variable.kind != "nominal":
                    found += [variable.values.argmin(axis=0), variable.values.argmax(axis=0)]
                if (codes := _codes(variable)) is not None:
                    factors.append(codes)
            if 1 < len(factors) == len(terms):
                factors.append(dense_codes(*factors))
            found += [one_row_each(codes)[:MOST_LEVELS] for codes in factors]
        return np.unique(np.concatenate(found))

    def model_frame(
        self, partition: pd.DataFrame, like: list[Block], counted: bool
    ) -> ModelFrame | None:
        frame, rows = self._complete(partition)
        if not len(rows):
            return None
        blocks = tuple(block_like(block, frame, rows) for block in like)
        for old, new in zip(like, blocks, strict=True):
            for known, found in zip(old.variables, new.variables, strict=True):
                if unseen := found.levels[len(known.levels) :]:
                    if len(found.levels) > MOST_LEVELS:
                        raise _too_many_levels(found)
                    raise KstatError(
                        f"{found.name!r} has levels that it lacked when the Dask DataFrame was "
                        f"first read, such as {first_few(unseen[:3])}. Pass data.persist()."
                    )
        weights = self.design.weights_of(frame, rows)
        counts = frame.sizes_of(rows) if counted else None
        return ModelFrame("", blocks, False, None, rows, 0, weights=weights, counts=counts)


def _codes(variable: Variable) -> Integers | None:
    """Those of its levels, or of its values if they are few enough to be read as levels.

    Numbers that are nearly all alike get codes too, or a sample would show too few values.
    """
    if variable.kind == "nominal":
        if len(variable.levels) > MOST_LEVELS:
            raise _too_many_levels(variable)
        return variable.values
    if not are_levels(variable.values[:1000], FEW_LEVELS + 1):
        return None
    return np.minimum(pd.factorize(variable.values[:, 0])[0], FEW_LEVELS + 1)


def _too_many_levels(variable: Variable) -> KstatError:
    return KstatError(
        f"{variable.name!r} has more than {MOST_LEVELS:,} levels, the limit on a Dask DataFrame, "
        f"such as {first_few(variable.levels[:3])}. If it holds numbers or dates, convert it; "
        "otherwise leave it out, or pass data.compute()."
    )


def _stacked(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    from dask.dataframe.dispatch import concat

    filled = [frame for frame in (a, b) if len(frame)] or [a]
    stacked: pd.DataFrame = concat(filled, ignore_index=True)  # type: ignore[no-untyped-call]
    return stacked


def _with_losses(model: ModelFrame, census: _Census) -> ModelFrame:
    """The model frame of complete rows, with what is known of the others."""
    blocks = (*model.blocks, model.given) if model.given else model.blocks
    levels = {v.name: v.levels for block in blocks for v in block.variables if v.levels}
    dropped: dict[str, dict[str | None, int]] = {name: {} for name in levels if census.gaps}
    lost: dict[str, list[str]] = {name: [] for name in levels}
    for (name, level), count in sorted(census.lost.items()):
        if name in levels:
            dropped[name][level] = count
            lost[name] += [level] * (level not in levels[name])
    for name in dropped.keys() & census.gaps.keys():
        dropped[name][None] = census.gaps[name]
    return replace(model, n_dropped=census.total - census.cases, dropped=dropped).noted(
        *lost_level_notes(lost, census.gaps),
        *lost_row_notes(census.cases, census.total, census.gaps),
    )


def _require_row_by_row(term: Term) -> None:
    calls = (name for name in sorted(term.functions) if name in SHIFTS or FUNCTIONS[name].learn)
    if needy := term.marker if term.marker not in ("", "C") else next(calls, ""):
        raise KstatError(
            f"{needy}() in {term.text} needs all rows at once, and the data is a Dask DataFrame. "
            "Compute that column with Dask first, or pass data.compute()."
        )
