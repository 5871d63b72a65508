"""The variables of a screen, and the pairs of them to test."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.errors import KstatError
from kstat.formula import ModelFrame, Source
from kstat.formula.design import DesignColumns
from kstat.formula.misreads import require_no_bare_matrix
from kstat.formula.rows import MIN_ROWS
from kstat.formula.terms import Term, Terms
from kstat.formula.wide import WideFormula
from kstat.inference.call import Call
from kstat.inference.options import DESIGN
from kstat.runtime import parallel_map, require_memory

BYTES_A_PAIR, MOST_NOTES = 400, 10


class ScreenedVariables:
    """Each variable on its own complete rows, numbered as in ``names``.

    For ``y ~ .`` the first is the whole response. Plain numeric columns are typed only on demand;
    the others are in ``typed``. With ``splits``, every 2-D array stands for its columns.
    With ``ranked``, a variable may have infinities, which each pair's test takes or refuses.
    """

    def __init__(self, call: Call, *, splits: bool = False, ranked: bool = False) -> None:
        self.call, options = call, call.options
        design = DesignColumns.of(**{name: getattr(options, name) for name in DESIGN})
        gaps = options.na_action == "omit"
        self.wide = wide = WideFormula.of(call.formula, call.data, design, splits=splits, gaps=gaps)
        self.source = source = self.bound(ranked=ranked)
        self._subset = partial(source.subset, ranked=ranked)
        sides = source.blocks[::-1] if wide.side == "left" else source.blocks
        self.has_response = not source.one_sided
        self.left_out: dict[Term, str] = {}
        found: dict[str, tuple[Terms, ModelFrame]] = {}
        response = [(sides[0], self._subset(sides[0], given=source.given))] * self.has_response
        terms = list(chain.from_iterable(sides[self.has_response :]))
        others = [term for term in terms if term.name not in wide.names[:2]]
        models = parallel_map(self._model_of, others, "Variables", is_small=True)
        for term, model in zip(others, models, strict=True):
            if model is not None:
                found[term.name] = (term,), model
        self.names, self._places = self._merged(terms, found)
        if len(self.names) + self.has_response < 2:
            causes = "".join(f" {cause}" for cause in list(self.left_out.values())[:1])
            raise KstatError(f"screen needs two variables that vary, or more.{causes}")
        if self.has_response:
            self.names.insert(0, response[0][1].blocks[0].name)
            self._places = np.append(-1, self._places)
        typed = np.flatnonzero(self._places < 0).tolist()
        self.typed = dict(zip(typed, [*response, *found.values()], strict=True))
        self.total, self.cases = source.frame.n_rows, source.frame.cases()
        if self.has_response and len(self.names) - 1 == self.total:
            block = chain.from_iterable(map(self.terms, range(1, len(self.names))))
            require_no_bare_matrix(source.frame, tuple(block))
        self.pairs = self._pairs()

    def bound(self, **changes: Any) -> Source:
        """The formula on the data, under the call's options or some others."""
        options = {name: getattr(self.call.options, name) for name in (*DESIGN, "na_action")}
        return Source(self.wide.formula, self.wide.data, **options | changes)

    def _model_of(self, term: Term) -> ModelFrame | None:
        try:
            return self._subset([term], given=self.source.given)
        except KstatError as error:
            if not self._may_leave_out(term):
                raise
            self.left_out[term] = str(error)
            return None

    def _may_leave_out(self, term: Term) -> bool:
        """A column is left out whatever its fault, and an expression only if it says nothing."""
        source, is_column = self.source, term.columns == (term.name,)
        try:
            gaps = source.missing(term)
            if self.call.options.na_action == "raise" and gaps is not None:
                return False
            if gaps is None or source.frame.cases(np.flatnonzero(~gaps)) >= MIN_ROWS:
                # A variable that says nothing may stand behind the bar; one with bad values not.
                self._subset(given=(term, *source.given))
        except KstatError:
            return is_column
        return True

    def _merged(self, terms: list[Term], usable: dict[str, Any]) -> tuple[list[str], Integers]:
        """The names in the order of the formula and the frame, and each plain one's number."""
        wide, plain = self.wide, self.wide.names
        names = [*usable, *plain]
        places = np.append(np.full(len(usable), -1), np.arange(len(plain)))
        if not (usable and plain):
            return names, places
        written = set(wide.formula.columns)
        is_dotted = [term.is_column and term.name not in written for term in terms]
        # Terms that are written out come before the dot's columns, or after them.
        dot, end = is_dotted.index(True), len(wide.others) + len(plain)
        keys = {
            term.name: wide.others[term.name] if own else at - dot + end * (at > dot)
            for at, (term, own) in enumerate(zip(terms, is_dotted, strict=True))
        }
        order = np.argsort(np.append([keys[name] for name in usable], wide.places), kind="stable")
        return np.array(names, dtype=object)[order].tolist(), places[order]

    def _pairs(self) -> Integers:
        size = len(self.names)
        if self.has_response:
            return np.column_stack([np.zeros(size - 1, dtype=np.intp), np.arange(1, size)])
        require_memory(
            BYTES_A_PAIR * size**2 / 2, f"all pairs of {size:,} variables", "screen fewer at a time"
        )
        return np.column_stack(np.triu_indices(size, 1))

    def terms(self, variable: int) -> Terms:
        """A variable's terms, of which only the response may have several."""
        if variable in self.typed:
            return self.typed[variable][0]
        name = self.names[variable]
        self.source.frame.admit(name, self.wide.values[self._places[variable]])
        return (Term.of_column(name),)

    def model(self, variable: int) -> ModelFrame:
        """A variable alone, on its own complete rows."""
        if variable in self.typed:
            return self.typed[variable][1]
        return self._subset(self.terms(variable))

    @cached_property
    def are_numbers(self) -> Booleans:
        """Which variables are one column of numbers, as it stands in the data."""
        found = self._places >= 0
        for at, ([term, *more], model) in self.typed.items():
            is_column = term.is_column and not more and self.source.frame[term.name].is_measured
            first = model.blocks[0].variables[0]
            found[at] = is_column and first.kind == "numeric" and first.finite_range is None
        return np.asarray(found)

    def numbers(self, variables: Integers) -> Floats:
        """A row for each of these single columns: its numbers or codes, and NaN where missing."""
        places = self._places[variables]
        if places.min() >= 0:
            return self.wide.values[places]
        values = np.full((len(places), self.total), np.nan)
        if places.max() >= 0:
            values[places >= 0] = self.wide.values[places[places >= 0]]
        for at in np.flatnonzero(places < 0):
            model = self.model(int(variables[at]))
            values[at, model.rows] = model.blocks[0].columns[0]
        return values

    @property
    def notes(self) -> list[str]:
        """What the formula's evaluation had to say, once each and of the first few variables."""
        models = [self.model(0), *(model for _, model in self.typed.values())]
        notes = list(dict.fromkeys(note for model in models for note in model.notes))
        more = [f"There are {len(notes) - MOST_NOTES:,} more notes on single variables."]
        return notes if len(notes) <= MOST_NOTES + 1 else notes[:MOST_NOTES] + more

    def lost_levels(self, sizes: Integers) -> Iterator[str]:
        """Notes on the levels that a pair, of so many rows, loses to missing values."""
        spare = np.full(len(self.names), -1)
        for at, (_, model) in self.typed.items():
            spare[at] = model.cases - _smallest_level(model)
        for left, right in self.pairs[sizes <= spare[self.pairs].max(axis=1)].tolist():
            yield from self.source.lost_levels(self.terms(left) + self.terms(right))

    @cached_property
    def given(self) -> ModelFrame | None:
        """The model frame of what stands behind the bar, if that varies."""
        model = self._subset(given=self.source.given) if self.source.given else None
        return model if model and model.given else None

    def model_frame(self, pair: int) -> ModelFrame:
        """One pair on the rows that it has complete. It is refused if it has infinities."""
        left, right = map(self.terms, self.pairs[pair].tolist())
        return self.source.subset(left, right, given=self.source.given)

    def response_last(self, pair: int) -> ModelFrame:
        """The same with the left side on the right, where it makes the groups if both could."""
        model = self.model_frame(pair)
        return replace(model, blocks=model.blocks[::-1])


def _smallest_level(model: ModelFrame) -> int:
    factors = (each for each in model.blocks[0].variables if each.is_categorical)
    sizes = (int(np.bincount(each.codes, model.counts).min()) for each in factors)
    return min(sizes, default=model.cases + 1)
