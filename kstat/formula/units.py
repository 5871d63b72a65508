"""Dates and durations in a call: nothing may hang on a unit or a zone that was not stated.

R counts some times in days and others in seconds, so ``end - start > 30`` has no one meaning.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.formula.columns import ISO_DATE, Column
from kstat.formula.functions import RELATIONS
from kstat.formula.terms import Call, Constant, Expression, Name

_COMPARES = {*RELATIONS, "%in%"}
_CHOOSES = {"ifelse", "where"}
_NEEDS_ONE_UNIT = (
    _COMPARES | _CHOOSES | {"+", "-", "%%", "%/%", "pmin", "pmax", "minimum", "maximum"}
)
_DROPS_UNIT = _COMPARES | {"%/%", "days", "seconds", "rank", "scale", "sign"}
_KEEPS_UNIT = {"+", "-", "I", "abs", "mean", "median", "min", "max", "sd"}
# Another unit would only rescale or shift what these give.
_ANY_UNIT = _KEEPS_UNIT | {"*", "/", "^", "power", "as.numeric", "sqrt", "cbrt", "square", "center"}
_ANY_UNIT |= {"log", "log2", "log10"}


def with_dates(expression: Expression, columns: Mapping[str, Column]) -> Expression:
    """The expression with its quoted dates read, in the columns' time zone."""
    if not any(column.values.dtype.kind in "mM" for column in columns.values()):
        return expression
    dates = [column for column in columns.values() if column.values.dtype.kind == "M"]
    if len({column.zone is None for column in dates}) > 1:
        raise KstatError("only some of its dates have a time zone. Give one to all, or to none.")
    return _resolved(expression, columns, dates)[0]


def _resolved(
    expression: Expression, columns: Mapping[str, Column], dates: list[Column]
) -> tuple[Expression, bool]:
    """Also whether its value is in a unit of time."""
    if not isinstance(expression, Call):
        timed = isinstance(expression, Name) and columns[expression.name].values.dtype.kind in "mM"
        return expression, timed
    function = expression.function
    parts = [_resolved(argument, columns, dates) for argument in expression.arguments]
    arguments, units = [part for part, _ in parts], [timed for _, timed in parts]
    if any(units) and function in _NEEDS_ONE_UNIT:
        for at in range(function in _CHOOSES, len(parts)):
            part = arguments[at]
            if dates and isinstance(part, Constant) and isinstance(part.value, str):
                arguments[at] = Constant(_moment(part.value, dates))
            elif not units[at] and part != Constant(0.0):
                raise _no_unit()
    elif any(units) and function not in _DROPS_UNIT | _ANY_UNIT:
        raise _no_unit()
    is_ratio = function == "/" and all(_is_time(part, columns) for part in arguments)
    is_timed = any(units) and not (function in _DROPS_UNIT or is_ratio)
    return Call(function, tuple(arguments)), is_timed


def _is_time(expression: Expression, columns: Mapping[str, Column]) -> bool:
    """Whether it is a time, or a sum, difference or summary of times."""
    if isinstance(expression, Call):
        return expression.function in _KEEPS_UNIT and _is_time(expression.arguments[-1], columns)
    return _resolved(expression, columns, [])[1]


def _no_unit() -> KstatError:
    return KstatError(
        "a time meets a number that has no unit. State it, as in days(end - start) > 30 or "
        'seconds(wait) > 90; a date goes in quotes, as in day > "2024-01-31".'
    )


def _moment(text: str, dates: list[Column]) -> np.datetime64:
    is_iso = ISO_DATE.fullmatch(text) or (len(text) == 4 and text.isdigit())
    moment: Any = pd.to_datetime(text if is_iso else "", format="ISO8601", errors="coerce")
    if pd.isna(moment):
        raise KstatError('a date can be compared only with a date, such as "2024-01-31".')
    zone = dates[0].zone
    if moment.tz is None and zone not in (None, "") and len({str(d.zone) for d in dates}) == 1:
        moment = moment.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if (moment.tz is None) != (zone is None):
        raise KstatError(
            f"{text!r} names no single moment among these dates. Write its offset, as in "
            '"2024-01-31 09:00+01:00", if and only if they have time zones.'
        )
    return np.datetime64(moment.to_datetime64())
