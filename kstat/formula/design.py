"""The columns that say how rows were sampled: ``cluster``, ``time``, ``weights`` and ``counts``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.errors import KstatError, first_few
from kstat.formula.counts import COUNT_NAME
from kstat.formula.evaluate import evaluate
from kstat.formula.frame import Frame
from kstat.formula.grid import Grid, series_of
from kstat.formula.model_frame import Block, Recipe, Variable, as_groups
from kstat.formula.rows import complete_rows
from kstat.formula.terms import Name, Term, Terms, tidy_text

# Up to here a float holds every whole number, and every mid-rank.
MOST_CASES = 2**52


@dataclass
class DesignColumns:
    """Each option as the terms that it names, which are none if it was not passed."""

    cluster: Terms = ()
    time: Terms = ()
    weights: Terms = ()
    counts: Terms = ()

    @classmethod
    def of(cls, **options: str | Sequence[str] | None) -> "DesignColumns":
        """From the options' values."""
        return cls(**{key: _terms(key, each) for key, each in options.items() if each is not None})

    @property
    def terms(self) -> Terms:
        """All of them."""
        return (*self.cluster, *self.time, *self.weights, *self.counts)

    def sizes(self, frame: Frame) -> Integers | None:
        """The cases that each row stands for, unless all stand for one. No weight, no case."""
        if self.counts and self.counts == self.weights:
            raise KstatError("counts= and weights= name the same column; keep one of them.")
        sizes = _counts(self.counts[0], frame) if self.counts else None
        if self.weights and (is_void := _amounts("weights", self.weights[0], frame) == 0).any():
            return np.where(is_void, 0, 1 if sizes is None else sizes)
        return sizes

    def require_some_case(self, cases: int) -> None:
        """Refuse counts or weights that leave no case in all the data."""
        given = {"counts": self.counts, "weights": self.weights}
        named = " or ".join(f"{key}={terms[0].name!r}" for key, terms in given.items() if terms)
        if named and not cases:
            raise KstatError(f"{named} is 0 in every row, so there is nothing to test.")

    def weights_of(self, frame: Frame, rows: Integers) -> Floats | None:
        """The weights of these complete rows."""
        return frame[self.weights[0].name].values[rows].astype(float) if self.weights else None

    def grid(self, frame: Frame, given: Terms, tested: Terms) -> tuple[Grid, str]:
        """The rows in time, and a note on it.

        Series are told apart by the clusters and, where times still repeat, by categories: first
        those behind the bar, and then those tested.
        """
        [time] = self.time
        factors = [[t for t in side if _is_factor(t, frame)] for side in (given, tested)]
        rows = complete_rows([time, *self.cluster], frame, void=True)
        if len(rows) < 2:
            raise KstatError(f"time={time.name!r} has fewer than two values, so no row has a past.")
        as_time(evaluate(Recipe(time), frame, rows))

        def codes(terms: Sequence[Term]) -> list[Integers]:
            return [frame[term.columns[0]].codes()[rows] for term in terms]

        members = series_of(dense_codes(*codes([time])), codes(self.cluster), *map(codes, factors))
        if members is None:
            raise KstatError(
                f"{time.name} has repeated values, so it does not say which row came before. Name "
                "the column that tells the series apart as cluster=, or write C(id) behind the bar."
            )
        if any("lag" in term.functions for term in (*given, *tested)):
            for term, levels in zip(factors[0], codes(factors[0]), strict=True):
                _require_long_series(term.name, dense_codes(levels), members)
        grid = Grid.of(frame[time.name], rows, members)
        note = f"One step back in {time.name} is {grid.step}"
        note += f", within each of {members.max() + 1:,} series." if members.any() else "."
        if grid.gaps:
            note += (
                f" {time.name} has {grid.gaps:,} gap(s) or uneven step(s); a row that has no "
                "earlier value because of one is left out."
            )
        return grid, note

    def notes(self, frame: Frame) -> list[str]:
        """On rows of no weight or of unknown count, and on weights that look like counts."""
        notes = []
        for term in self.weights:
            column = frame[term.name]
            if void := np.count_nonzero(column.present() == 0):
                notes.append(f"Left out for a weight of 0: {void:,} of the rows.")
            if COUNT_NAME.fullmatch(column.name) and not self.counts:
                notes.append(
                    f"{column.name} was read as sampling weights, so each row is one observation. "
                    f"If a row stands for that many, pass counts={column.name!r} instead."
                )
        for term in self.counts:
            if (column := frame[term.name]).missing is not None:
                notes.append(f"Each row that lacks {column.name} is counted as one row left out.")
        return notes


def _is_factor(term: Term, frame: Frame) -> bool:
    """Whether it is one column, read as labels."""
    column = frame[term.columns[0]]
    is_labels = term.marker == "C" or column.levels is not None or column.values.dtype.kind == "b"
    return isinstance(term.expression, Name) and is_labels and column.values.ndim == 1


def _terms(option: str, value: object) -> Terms:
    names = value if option == "cluster" and isinstance(value, list | tuple) and value else [value]
    if any(not isinstance(name, str | int) or isinstance(name, bool) for name in names):
        wanted = ", or a list of names" if option == "cluster" else ""
        raise KstatError(
            f"{option}= must be the name of a column{wanted}; got {type(value).__name__}. Put the "
            "values in the data, and name them there."
        )
    return tuple(dict.fromkeys(Term.of_column(tidy_text(name)) for name in names))


def _amounts(option: str, term: Term, frame: Frame) -> Floats:
    """A column of numbers from 0, with 1 where it is missing."""
    column = frame[term.name]
    if column.levels is not None or column.values.ndim > 1 or column.values.dtype.kind in "mM":
        raise KstatError(f"{option}={term.name!r} must be one column of numbers.")
    values = column.values.astype(float)
    if column.missing is not None:
        values[column.missing] = 1
    if len(wrong := values[(values < 0) | np.isinf(values)]):
        raise KstatError(
            f"{option}={term.name!r} must be finite and not negative; found "
            f"{first_few(wrong[:3].tolist())}. Mend those rows, or leave them out."
        )
    return values


def _counts(term: Term, frame: Frame) -> Integers:
    values = _amounts("counts", term, frame)
    whole = np.rint(values)
    # A share times a total misses its whole number by a rounding error.
    if len(wrong := values[np.abs(values - whole) > 1e-12 * values]):
        raise KstatError(
            f"counts={term.name!r} must hold whole numbers; found {first_few(wrong[:3].tolist())}. "
            "For sampling weights, pass weights= instead."
        )
    if whole.sum() > MOST_CASES:
        raise KstatError(
            f"counts={term.name!r} adds up to {whole.sum():.3g}; the limit is {MOST_CASES:.3g}."
        )
    return whole.astype(np.int64)


def as_clusters(variables: Sequence[Variable]) -> Variable:
    """A level for each combination of these labels."""
    name = ":".join(variable.name for variable in variables)
    cluster = as_groups(Block(tuple(variables)))
    if cluster.is_constant:
        raise KstatError(f"cluster={name!r} is constant: a test needs several clusters.")
    return cluster if len(variables) == 1 else replace(cluster, name=name)


def as_time(time: Variable) -> Variable:
    """Numbers that order the rows."""
    if time.kind == "nominal" or time.values.shape[1] != 1 or time.is_constant:
        raise KstatError(
            f"time={time.name!r} must be one column of numbers or dates that orders the rows."
        )
    return replace(time, kind="numeric", levels=())


def _require_long_series(name: str, levels: Integers, members: Integers) -> None:
    """Refuse a factor behind the bar that would take their own means off many short series.

    A series' mean holds its future, which biases a lag's effect by the order of 1/T in series of T
    rows. Over N series that is √(N/T) standard errors, so N may be no more than T.
    """
    count = int(levels.max()) + 1
    if count**2 > len(levels) and dense_codes(members, levels).max() == members.max():
        raise KstatError(
            f"{name} has {count:,} levels of about {len(levels) / count:.0f} rows each. Taking "
            "their own means off so many short series makes a lag seem to matter when it does "
            f"not. Take {name} from behind the bar and name the series as cluster=, which tests "
            "across the series as well as within them."
        )
