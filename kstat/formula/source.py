"""A formula bound to its data, from which model frames are cut."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from kstat.arrays import Booleans, Integers
from kstat.checks import require_choice
from kstat.codes import are_levels
from kstat.errors import KstatError, first_few
from kstat.formula.columns import as_table
from kstat.formula.compute import Rows
from kstat.formula.counts import MOST_ROWS, ROW_NAMES, require_cases
from kstat.formula.crossing import expanded
from kstat.formula.design import DesignColumns, as_clusters, as_time
from kstat.formula.evaluate import Role, evaluate, levels_by_row
from kstat.formula.frame import Frame
from kstat.formula.misreads import (
    are_few,
    look_like_samples,
    look_measured,
    require_no_bare_matrix,
    require_no_missing_code,
    require_no_shift,
    require_no_total,
)
from kstat.formula.model_frame import Block, ModelFrame, Recipe, Variable, as_groups, cross
from kstat.formula.parse import CONSTANTS, Formula, parse
from kstat.formula.rows import (
    MIN_ROWS,
    complete_rows,
    count_gaps,
    lost_level_notes,
    lost_row_notes,
    missing_rows,
    require_rows,
)
from kstat.formula.terms import Term, Terms, quote, spell

_MOST_NOTES = 5


def build_model_frame(
    formula: str, data: Any, *, groups: bool = False, **options: Any
) -> ModelFrame:
    """Evaluate a formula on the complete rows of the data.

    With ``groups`` the right side becomes one nominal variable, whatever its types. The other
    options are those of `Source`.

    >>> data = {"y": [1.0, 2.0, None, 4.0, 3.0], "g": [2, 1, 1, 2, 1]}
    >>> design = build_model_frame("log(y) ~ g", data, groups=True)
    >>> design.n, design.blocks[0].name, design.blocks[1].variables[0].levels
    (4, 'log(y)', ('1', '2'))
    """
    return Source(formula, data, **options).model_frame(groups=groups)


class Source:
    """A formula bound to data: parsed once, with each column read once.

    ``blocks`` and ``given`` hold its terms, the dot written out, and ``terms`` the tested ones in
    formula order. ``model_frame()`` evaluates them
    all, and ``subset()`` any of them, on the rows where those are complete. A term that loses no
    row to the others comes back as the same ``Variable`` object each time, so work on it can be
    cached by identity. If it is ``crossed``, ``products`` are the terms of its linear model.
    With ``one_sample``, ``y ~ 1`` is taken, and gives a model frame of one block. ``test`` is the
    one to recommend if the two sides look like two samples; ``hints`` then holds that advice.
    If it is ``ranked``, the dot keeps the columns that have infinities.

    >>> source = Source("~ .", {"a": [1, 2, 4, 3], "b": [2, None, 1, 5], "c": [1, 3, 2, 2]})
    >>> a, b, c = source.terms
    >>> source.subset([a], [b]).n, source.subset([a], [c]).n, source.subset([a], [c], given=[b]).n
    (3, 4, 3)
    """

    def __init__(
        self,
        formula: str | Formula,
        data: Any,
        *,
        na_action: str = "omit",
        cluster: str | Sequence[str] | None = None,
        time: str | None = None,
        weights: str | None = None,
        counts: str | None = None,
        crossed: bool = False,
        one_sample: bool = False,
        test: str = "",
        ranked: bool = False,
    ) -> None:
        parsed = formula if isinstance(formula, Formula) else parse(formula, crossed=crossed)
        require_choice("na_action", na_action, ("omit", "raise"))
        self.formula, self._test = formula if isinstance(formula, str) else parsed.text, test
        self.design = DesignColumns.of(cluster=cluster, time=time, weights=weights, counts=counts)
        self._options = self.design.terms
        wanted = {*parsed.columns, *[term.name for term in self._options]}
        table = as_table(data, None if parsed.has_dot else wanted, MOST_ROWS)
        self.frame = Frame(table, parsed.matrices, parsed.tables)
        if not wanted.isdisjoint(CONSTANTS):
            constants = parsed.constants(self.frame.names)
            parsed = parse(self.formula, constants, crossed=crossed) if constants else parsed
        require_no_shift(data)
        for term in (*self.design.time, *self.design.cluster):
            self.frame.admit_index(term.name)
        is_one = one_sample and parsed.is_against_one
        self.is_one_sample = is_one and bool(parsed.left) and "1" not in self.frame.names
        parsed = replace(parsed, right=()) if self.is_one_sample else parsed
        self.one_sided = not (parsed.left and parsed.right)
        self._na_action, self._ranked = na_action, ranked
        self.hints: list[str] = []
        self._variables: dict[tuple[str, Role], Variable] = {}
        self._levels: dict[tuple[str, bool], tuple[Integers, tuple[str, ...]]] = {}
        self.frame.sizes = self.design.sizes(self.frame)
        if self.frame.n_rows:
            self.design.require_some_case(self.frame.cases())
        rest, self._notes = self._dot(parsed)
        self._notes += self.design.notes(self.frame)
        self._dotted = frozenset([term.text for term in rest])
        right, self.blocks, self.terms, self.given = _laid_out(parsed, tuple(rest))
        self.products = []
        if parsed.crossing:
            # As in R, the dot holds the columns that other terms cross too.
            bare = {t.name: (t,) for item in right for t in item if t.is_column}
            dot = [bare[name] for name in self.frame.names if name in bare]
            self.products = expanded(parsed.crossing, dot)
        for block in filter(None, (*self.blocks, self.given)):
            require_no_bare_matrix(self.frame, block)
        if self.design.time:
            self._place_in_time()
        if not self.design.counts:
            require_cases(self.frame, self.terms, self.given, self._options, self._dotted)

    def _place_in_time(self) -> None:
        """Lags follow ``time``. With clusters, that is all that it does."""
        design = self.design
        if any(term.is_shifted for term in (*self.terms, *self.given)):
            self.frame.grid, note = design.grid(self.frame, self.given, self.terms)
            self._notes.append(note)
        elif design.cluster:
            raise KstatError(
                "pass cluster or time, not both, unless the formula has lag() or diff(): cluster "
                "allows any dependence within a cluster, that over time included"
            )

    def _dot(self, parsed: Formula) -> tuple[list[Term], list[str]]:
        """Every usable column that is named nowhere, if there is a dot, and notes on the others."""
        named = dict.fromkeys([*parsed.columns, *[term.name for term in self._options]])
        for name in named:
            self.frame.require(name)
        if not parsed.has_dot:
            return [], []
        self.frame.read_floats()
        by_fault: dict[str, list[Term]] = {}
        for term in (Term.of_column(name) for name in self.frame.names if name not in named):
            by_fault.setdefault(self._why_unusable(term, () in parsed.given), []).append(term)
        rest = by_fault.pop("", [])
        left_out = {why: [term.name for term in terms] for why, terms in by_fault.items()}
        notes = [f"Left out {first_few(names, 10)}: {why}" for why, names in left_out.items()]
        if more := [name for names in list(left_out.values())[_MOST_NOTES:] for name in names]:
            notes[_MOST_NOTES:] = [f"Also left out as unusable: {first_few(more, 50)}."]
        if not rest:
            raise KstatError(
                " ".join(["The dot stands for no column that can be used.", *notes[-1:]])
            )
        return rest, notes

    def _why_unusable(self, term: Term, is_given: bool) -> str:
        """Why a column cannot be in the dot, if so. No confounder is dropped for being untidy."""
        if ROW_NAMES.fullmatch(term.name):
            return "the names of rows."
        try:
            column = self.frame.alone(term.name)
        except KstatError as error:
            if is_given:
                raise
            return str(error)
        rows = complete_rows([term], self.frame)
        if self.frame.cases(rows) < min(MIN_ROWS, len(column.values)):
            return "hardly any values." if len(rows) else "no values."
        try:
            if len(rows) and not is_given:
                self._variable(term, rows, "ranks" if self._ranked else "typed")
        except KstatError as error:
            return str(error)
        return ""

    def missing(self, term: Term) -> Booleans | None:
        """Where the term is missing, or None if nowhere."""
        return missing_rows(term, self.frame)

    def model_frame(self, *, groups: bool = False, ranked: bool = False) -> ModelFrame:
        """The model frame of the whole formula. A test that is ``ranked`` accepts infinities."""
        role: Role = "ranks" if ranked else "typed"
        groups = groups and not self.is_one_sample
        return self._model_frame(
            self.formula, self.blocks, self.given, groups, self.one_sided, role
        )

    def subset(
        self,
        *blocks: Sequence[Term],
        given: Sequence[Term] = (),
        groups: bool = False,
        ranked: bool = False,
    ) -> ModelFrame:
        """The model frame of ``left ~ right | given``; any other number of blocks is one-sided."""
        one_sided = len(blocks) != 2
        formula = spell(blocks, given, one_sided)
        role: Role = "ranks" if ranked else "typed"
        return self._model_frame(formula, blocks, given, groups, one_sided, role)

    def _model_frame(
        self,
        formula: str,
        blocks: Sequence[Sequence[Term]],
        given: Sequence[Term],
        groups: bool,
        one_sided: bool,
        role: Role = "typed",
    ) -> ModelFrame:
        if groups and one_sided:
            raise KstatError(
                f"Comparing groups needs a formula such as y ~ group, not {formula!r}."
            )
        terms, frame, design = [*chain(*blocks), *given, *self._options], self.frame, self.design
        rows = complete_rows(terms, frame)
        cases, total = frame.cases(rows), frame.cases()
        gaps = count_gaps(terms, frame) if cases < total else {}
        require_rows(cases, total, gaps, self._na_action)
        columns = {name: frame[name] for term in terms for name in term.columns}
        notes = self._notes + [note for column in columns.values() for note in column.notes]
        # Among many sparse abundances, one is soon the sum of those above it.
        measured = {name: None for term in terms if not term.metric for name in term.columns}
        require_no_total(frame, measured, rows)
        losses = self.lost_levels(terms, blocks[1] if groups else ()) if gaps else []
        losses += lost_row_notes(cases, total, gaps)
        notes += losses
        tested: list[Block] = []
        try:
            for position, side in enumerate(blocks[:1] if groups else blocks):
                # A block from the dot can go, as long as two others remain.
                others = len(tested) + len(blocks) - position - 1
                is_spare = one_sided and others >= 2 and side[0].text in self._dotted
                if block := self._informative(side, rows, notes, role, needed=not is_spare):
                    tested.append(block)
            if groups:
                tested.append(Block((self._groups(blocks[1], rows),)))
        except KstatError as error:
            hints = self._side_by_side(blocks, rows, groups, is_refused=True)
            error.args = (" ".join([str(error), *losses[:2], *hints]),)
            raise
        self.hints = self._side_by_side(blocks, rows, groups, is_refused=False)
        notes += self.hints
        dropped = {}
        for at, side in enumerate(blocks if gaps and not one_sided else ()):
            if lost := self._dropped(side, rows, groups and at == 1):
                dropped[" + ".join(term.name for term in side)] = lost
        clusters = [self._variable(term, rows, "labels") for term in design.cluster]
        times = [as_time(self._variable(term, rows)) for term in design.time if not clusters]
        return ModelFrame(
            formula=formula,
            blocks=tuple(tested),
            one_sided=one_sided,
            given=self._informative(given, rows, notes, role, needed=False, is_given=True)
            if given
            else None,
            rows=rows,
            n_dropped=total - cases,
            notes=tuple(notes),
            cluster=as_clusters(clusters) if clusters else None,
            time=times[0] if times else None,
            weights=design.weights_of(self.frame, rows),
            counts=self.frame.sizes_of(rows) if design.counts else None,
            dropped=dropped,
        )

    def _side_by_side(
        self, blocks: Sequence[Sequence[Term]], rows: Integers, groups: bool, *, is_refused: bool
    ) -> list[str]:
        """How to compare the two sides of ``a ~ b`` as samples, if they may be such."""
        if not self._test or self.one_sided or self.given or self._options:
            return []
        if len(terms := [*chain(*blocks)]) != 2:
            return []
        a, b = [self.frame[term.columns[0]] for term in terms]
        if not (b.is_measured and a.is_measured and all(term.is_column for term in terms)):
            return []
        is_alone = is_refused and groups and len(np.unique(b.values[rows])) == len(rows)
        if not (is_alone or look_like_samples(a, b)):
            return []
        first, second = (json.dumps(column.name, ensure_ascii=False) for column in (a, b))
        asked = f"reads {b.name} as groups" if groups else "asks whether they are related"
        return [
            f"If {a.name} and {b.name} are two samples to compare, write kstat.{self._test}"
            f"(data[{first}], data[{second}]), with paired=True if each row is one subject, or "
            f"use kstat.stack; this formula {asked}."
        ]

    def lost_levels(self, terms: Sequence[Term], groups: Sequence[Term] = ()) -> list[str]:
        """Notes on the levels that have no row in which all these terms are complete."""
        rows, gaps = complete_rows(terms, self.frame), count_gaps(terms, self.frame)
        lost, n_dropped = {}, self.frame.cases() - self.frame.cases(rows)
        for term in terms:
            if term in self._options or n_dropped == gaps.get(term.name, 0):
                continue
            codes, levels = self._levels_by_row(term, term in groups)
            left = np.bincount(codes[rows], minlength=len(levels))
            lost[term.name] = [levels[at] for at in np.flatnonzero(left == 0)] if levels else []
        return lost_level_notes(lost, gaps)

    def _variable(self, term: Term, rows: Integers, role: Role = "typed") -> Variable:
        """It is kept for later calls if the other terms have cost it no row."""
        is_cut, key = len(rows) < self.frame.n_rows, (term.text, role)
        n_dropped = self.frame.cases() - self.frame.cases(rows) if is_cut else 0
        own_gaps = self.missing(term) if n_dropped else None
        is_whole = n_dropped == (0 if own_gaps is None else self.frame.cases(own_gaps))
        if is_whole and key in self._variables:
            return self._variables[key]
        chosen: Rows = rows if is_cut else slice(None)
        if role in ("typed", "ranks") and not term.marker:
            require_no_missing_code(self.frame, term, chosen)
        variable = evaluate(Recipe(term), self.frame, chosen, role)
        return self._variables.setdefault(key, variable) if is_whole else variable

    def _informative(
        self,
        terms: Sequence[Term],
        rows: Integers,
        notes: list[str],
        role: Role,
        *,
        needed: bool,
        is_given: bool = False,
    ) -> Block | None:
        """Evaluate a block without the variables that say nothing about any row."""
        kept, constant = [], []
        cases = self.frame.cases(rows)
        for term in terms:
            as_strata = is_given and self._is_few_dates(term)
            variable = self._variable(term, rows, "labels" if as_strata else role)
            if variable.is_constant and not (self.is_one_sample and needed):
                constant.append(term.name)
            elif variable.kind != "nominal" or len(variable.levels) < cases:
                kept.append(variable)
                if variable.levels and self._is_text(term) and look_measured(variable.levels):
                    notes.append(
                        f"{term.name} is text, so {first_few(variable.levels)} were read as "
                        "unordered labels."
                    )
            elif len(terms) > 1 if needed else term.text in self._dotted:
                notes.append(f"{term.name} has a different label in every row and was left out.")
            else:
                raise KstatError(
                    f"{term.name!r} has a different label in every row "
                    f"({first_few(variable.levels)}), so no two rows are alike. Leave it out, or "
                    f"write text({quote(term.columns[0])}) if it holds documents."
                )
        if needed and not kept:
            cause = "is constant" if constant else "has a different label in every row"
            raise KstatError(
                f"{first_few(constant or [term.name for term in terms])} {cause} in the "
                f"{cases:,} complete rows, so there is nothing to test. "
                "Choose a variable that varies."
            )
        if constant:
            notes.append(f"Left out for being constant: {first_few(constant, 10)}.")
        return Block(tuple(kept)) if kept else None

    def _is_few_dates(self, term: Term) -> bool:
        """Whether it is text that names a few repeated days, as of batches or sessions."""
        text = self.frame[term.name].text if term.is_column else None
        return text is not None and are_few(text.levels or (), self.frame.cases())

    def _is_text(self, term: Term) -> bool:
        column = self.frame[term.columns[0]]
        return column.levels is not None and not column.declared and term.is_column

    def _groups(self, terms: Sequence[Term], rows: Integers) -> Variable:
        groups = as_groups(Block(tuple(self._variable(term, rows, "groups") for term in terms)))
        cases = self.frame.cases(rows)
        if len(groups.levels) < 2:
            raise KstatError(
                f"{groups.name!r} is constant: its only group in the {cases:,} complete rows "
                f"is {first_few(groups.levels)}. A comparison needs at least two groups."
            )
        if len(groups.levels) == cases:
            raise KstatError(
                f"{groups.name!r} puts every row in a group of its own. Write the measurement on "
                "the left and the groups on the right, or use a test of independence such as "
                "hsic_test."
            )
        return groups

    def _dropped(
        self, side: Sequence[Term], rows: Integers, is_group: bool
    ) -> dict[str | None, int]:
        """The cases that each level of a side has lost, or nothing if it has no levels."""
        frame = self.frame
        for column in (frame[term.columns[0]] for term in side):
            is_few = len(side) == 1 and are_levels(column.present(1000))
            if not (is_group or column.levels or is_few):
                return {}
        factors = [self._levels_by_row(term, True) for term in side]
        if not all(levels for _, levels in factors):
            return {}
        known = complete_rows(side, frame)
        codes, levels = cross([(codes[known], levels) for codes, levels in factors])
        is_lost = ~np.isin(known, rows, kind="table")
        lost = np.bincount(codes[is_lost], frame.sizes_of(known[is_lost]), len(levels))
        found: dict[str | None, int] = dict(zip(levels, map(int, lost), strict=True))
        unknown = frame.cases() - frame.cases(known)
        return found | {None: unknown} if unknown else found

    def _levels_by_row(self, term: Term, is_group: bool) -> tuple[Integers, tuple[str, ...]]:
        if (term.text, is_group) not in self._levels:
            self._levels[term.text, is_group] = levels_by_row(term, self.frame, is_group)
        return self._levels[term.text, is_group]


@lru_cache(maxsize=32)
def _laid_out(parsed: Formula, rest: Terms) -> tuple[list[Terms], tuple[Terms, ...], Terms, Terms]:
    """With ``rest`` for the dot: the right side's items, the blocks, their terms, and the given."""
    left, right, behind = (
        [each for item in side for each in ([item] if item else [(term,) for term in rest])]
        for side in (parsed.left, parsed.right, parsed.given)
    )
    sides = [left, right] if left else [[item] for item in right]
    blocks, given = tuple(_joined(side) for side in sides if side), _joined(behind)
    seen = set()
    for term in chain(*blocks, given):
        if term.text in seen:
            raise KstatError(
                f"{term.name!r} stands in two parts of the formula, and a variable cannot be "
                "tested against or given itself. Keep it in one."
            )
        seen.add(term.text)
    return right, blocks, tuple(chain(*blocks)), given


def _joined(items: Sequence[Terms]) -> Terms:
    return tuple({term.text: term for item in items for term in item}.values())
