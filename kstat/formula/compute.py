"""The value of an expression on the columns of a frame.

Most are computed on the complete rows. One that has lag(), diff() or is.na() looks beyond those,
so it is computed on all rows, and missing values pass through it as they do in R.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Booleans, Integers
from kstat.errors import KstatError
from kstat.formula.frame import Frame
from kstat.formula.functions import (
    CHOOSES,
    FUNCTIONS,
    SUMMARIES,
    Value,
    is_labels,
    numbers,
    with_dates,
)
from kstat.formula.terms import SHIFTS, Constant, Expression, FunctionCall, Name, Term

Rows = Integers | slice
Learnt = dict[object, Any]


def compute(term: Term, learnt: Learnt, frame: Frame, rows: Rows) -> Value:
    """A term's value on complete rows. What it learns from them is kept in ``learnt``."""
    if isinstance(term.expression, Name):
        return frame[term.expression.name].values[rows]
    with _computing(term, frame) as expression:
        if term.needs_all_rows:
            value = _on_all_rows(expression, learnt, frame)[0][rows]
        else:
            value = _on_rows(expression, learnt, frame, rows)
    if np.shape(value)[:1] != (len(frame[term.columns[0]].values[rows]),):
        raise KstatError(f"{term.text} is a summary, not one value for each row.")
    return value


def gaps_of(term: Term, frame: Frame) -> Booleans:
    """Where a term that ``needs_all_rows`` is missing."""
    if term not in frame.gaps:
        with _computing(term, frame) as expression:
            frame.gaps[term] = _on_all_rows(expression, {}, frame)[1]
    return frame.gaps[term]


@contextmanager
def _computing(term: Term, frame: Frame) -> Iterator[Expression]:
    columns = {name: frame[name] for name in term.columns}
    try:
        with np.errstate(all="ignore"):
            yield with_dates(term.expression, columns)
    except ValueError as error:
        raise KstatError(f"Cannot compute {term.text}: {error}") from None


def _on_rows(expression: Expression, learnt: Learnt, frame: Frame, rows: Rows) -> Value:
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Name):
        column = frame[expression.name]
        if column.levels is None:
            return column.values[rows]
        return pd.Categorical.from_codes(
            column.values[rows], pd.Index(column.levels), column.ordered, validate=False
        )
    arguments = [_on_rows(argument, learnt, frame, rows) for argument in expression.arguments]
    return _applied(expression, arguments, learnt, slice(None), frame.sizes_of(rows))


def _applied(
    call: FunctionCall, arguments: list[Value], learnt: Learnt, sample: Rows, sizes: Integers | None
) -> Value:
    """A function that learns does so from the ``sample`` of its argument, with these ``sizes``."""
    function = FUNCTIONS[call.function]
    if function.learn is None:
        return function.apply(*_aligned(arguments))
    if np.ndim(arguments[0]) == 0:
        raise KstatError(f"{call.function}() needs a column.")
    if call not in learnt:
        learnt[call] = function.learn(arguments[0][sample], sizes)
    value = function.apply(arguments[0], learnt[call])
    return value[None] if np.ndim(value) == 1 < np.ndim(arguments[0]) else value


def _aligned(arguments: list[Value]) -> list[Value]:
    """Let a single column combine with each column of a wider variable, row by row."""
    if all(np.ndim(argument) < 2 for argument in arguments):
        return arguments
    return [
        each[:, None] if np.ndim(each) == 1 and not is_labels(each) else each for each in arguments
    ]


def _on_all_rows(expression: Expression, learnt: Learnt, frame: Frame) -> tuple[Value, Booleans]:
    """The value and where it is missing. There it holds another row's, which is harmless."""
    n = frame.n_rows
    if isinstance(expression, FunctionCall):
        value, gaps = _call_on_all_rows(expression, learnt, frame)
    else:
        value = _on_rows(expression, learnt, frame, slice(None))
        own = frame[expression.name].missing if isinstance(expression, Name) else None
        gaps = np.zeros(n, bool) if own is None else own
    if gaps.any() and np.shape(value)[:1] == (n,):
        value = value[np.where(gaps, gaps.argmin(), np.arange(n))]
    return value, gaps


def _call_on_all_rows(call: FunctionCall, learnt: Learnt, frame: Frame) -> tuple[Value, Booleans]:
    values, masks = zip(
        *(_on_all_rows(part, learnt, frame) for part in call.arguments), strict=True
    )
    name, last, gaps = call.function, values[-1], np.logical_or.reduce(masks)
    if name in (*SHIFTS, "is.na") and np.shape(last)[:1] != gaps.shape:
        raise KstatError(f"{name}() needs a column.")
    if name == "is.na":
        if last.dtype.kind == "f":
            gaps = gaps | np.isnan(last).any(axis=tuple(range(1, last.ndim)))
        return gaps, np.zeros_like(gaps)
    if name in SHIFTS:
        if frame.grid is None:
            raise KstatError(
                f"{name}() needs the order of the rows. Name the column or index that gives it, as "
                'in time="date"; or, if this function takes no time=, compute the column first.'
            )
        earlier = frame.grid.earlier(int(values[0]))
        lacks_past = (earlier < 0) | gaps[earlier]
        value = FUNCTIONS[name].apply(last, last[earlier])
        return value, lacks_past if name == "lag" else lacks_past | gaps
    if name in (*CHOOSES, "&", "|"):
        # These can do without an operand. One that has no value at all has no type either, so it
        # gets that of the other branch.
        filled = [np.zeros(len(m)) if m.all() else v for v, m in zip(values, masks, strict=True)]
        if name in CHOOSES:
            filled[1:] = filled[1 + int(masks[1].all())], filled[2 - int(masks[2].all())]
        values = tuple(filled)
    elif gaps.all():
        return np.zeros(len(gaps)), gaps
    sample = np.flatnonzero(~gaps if frame.sizes is None else ~gaps & (frame.sizes > 0))
    value = _applied(call, list(values), learnt, sample, frame.sizes_of(sample))
    if name in SUMMARIES:
        return value, np.zeros_like(gaps)
    if name in CHOOSES and np.ndim(values[0]) < 2:
        return value, masks[0] | np.where(numbers(values[0]) != 0, masks[1], masks[2])
    if name in ("&", "|") and np.ndim(value) < 2:
        # One known operand can settle it: NA | TRUE is TRUE, and NA & FALSE is FALSE.
        for operand, mask in zip(values, masks, strict=True):
            gaps = gaps & (mask | ((numbers(operand) != 0) != (name == "|")))
    return value, gaps
