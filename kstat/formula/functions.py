"""The functions and operators that a formula may use, and their rules for dates and durations.

R counts some times in days and others in seconds, so ``end - start > 30`` has no one meaning. Here
nothing may hang on a unit or a zone that was not stated.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError, first_few
from kstat.formula.columns import ISO_DATE, RawColumn
from kstat.formula.terms import Constant, Expression, FunctionCall, Name
from kstat.masses import median

# An array, a pandas Categorical of labels, or a constant.
Value = Any


class Builtin(NamedTuple):
    """A function of ``arity`` values (0 for any number) and perhaps one named ``option``.

    One that depends on the whole sample has ``learn``, whose result ``apply`` gets as a last
    argument; on new data it gets the same one again. ``learn`` also gets the rows' counts, or None.
    """

    apply: Callable[..., Value]
    arity: int = 1
    option: str = ""
    learn: Callable[[Value, Integers | None], Any] | None = None


def is_labels(value: Value) -> bool:
    return isinstance(value, str | pd.Categorical)


def numbers(value: Value) -> Floats:
    """Cast to float64, so that small integers cannot wrap round. Times count in seconds."""
    if is_labels(value):
        found = [value] if isinstance(value, str) else value.categories
        raise KstatError(f"it needs numbers, but found the text {first_few(found)}.")
    array = np.asarray(value)
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "s")
    return np.asarray(array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array, float)


def _defined(value: Value) -> Floats:
    """Numbers for a function that would hide a NaN."""
    array = numbers(value)
    if count := np.isnan(array).sum():
        raise KstatError(f"a part of it is undefined in {count:,} row(s).")
    return array


def _orderable(value: Value) -> Floats:
    if isinstance(value, pd.Categorical) and value.ordered:
        return value.codes.astype(np.float64)
    return _defined(value)


def _on_numbers(function: Callable[..., Value], arity: int = 1, option: str = "") -> Builtin:
    return Builtin(lambda *values: function(*map(numbers, values)), arity, option)


def _summary(function: Callable[[Floats, Integers | None], Value]) -> Builtin:
    return Builtin(lambda _, learnt: learnt, learn=lambda x, counts: function(numbers(x), counts))


def _mean(array: Floats, counts: Integers | None) -> Value:
    return np.average(array, axis=0, weights=counts)


def _sd(array: Floats, counts: Integers | None) -> Value:
    if counts is None:
        return array.std(axis=0, ddof=1)
    return np.sqrt(counts @ np.square(array - _mean(array, counts)) / (counts.sum() - 1))


def _median(array: Floats, counts: Integers | None) -> Value:
    if counts is None or np.isnan(array).any():
        return np.median(array, axis=0)
    return np.apply_along_axis(median, 0, array, counts)[()]


def _are_exact(left: Value, right: Value) -> bool:
    """Whether both are dates or both integers, which floating point might round."""
    kinds = {"" if is_labels(value) else np.asarray(value).dtype.kind for value in (left, right)}
    return kinds in ({"M"}, {"i"}, {"u"})


def difference(left: Value, right: Value) -> Floats:
    """With every digit of dates and long integers, unless that would wrap round."""
    rounded = numbers(left) - numbers(right)
    are_dates = np.asarray(left).dtype.kind == "M"
    if not _are_exact(left, right) or np.abs(rounded).max() > 2.0**62 / (1e9 if are_dates else 1):
        return rounded
    if are_dates:
        return numbers(left - right)
    return numbers(np.asarray(left).astype(np.int64) - np.asarray(right).astype(np.int64))


def _compare(relation: Callable[[Value, Value], Value], left: Value, right: Value) -> Value:
    if _are_exact(left, right):
        return relation(left, right)
    if not (is_labels(left) or is_labels(right)):
        return relation(_defined(left), _defined(right))
    if not (is_labels(left) and is_labels(right)):
        raise KstatError('it compares text with a number. Put a label in quotes: g == "1".')
    if relation in (operator.eq, operator.ne) and type(left) is type(right):
        return relation(np.asarray(left, dtype=object), np.asarray(right, dtype=object))
    try:
        return relation(left, right)
    except TypeError:
        raise KstatError("only an ordered category can be above or below its levels.") from None


def _logical(function: np.ufunc, *values: Value) -> Value:
    return reduce(function, (_defined(value) != 0 for value in values))


def _is_in(value: Value, *choices: Value) -> Value:
    return reduce(np.logical_or, (_compare(operator.eq, value, choice) for choice in choices))


def _ifelse(condition: Value, yes: Value, no: Value) -> Value:
    chosen = _defined(condition) != 0
    if not (is_labels(yes) and is_labels(no)):
        return np.where(chosen, numbers(yes), numbers(no))
    return pd.Categorical(np.ravel(np.where(chosen, np.asarray(yes), np.asarray(no))))


def _as_numeric(value: Value) -> Floats:
    if not isinstance(value, pd.Categorical):
        return numbers(value)
    # An ordered category is read by all its levels, so that the rows at hand do not matter.
    levels = value if value.ordered else value.remove_unused_categories()
    parsed = numbers(pd.to_numeric(levels.categories.to_numpy(), errors="coerce"))
    if not np.isnan(parsed).any():
        return parsed.take(levels.codes)
    if value.ordered:
        return value.codes + 1.0
    raise KstatError(f"{first_few(levels.categories[np.isnan(parsed)])} cannot be read as numbers.")


def _sorted(value: Value, counts: Integers | None) -> tuple[Floats, Integers]:
    """Each column in order, and the cases before each place in it, and before its end."""
    array = _orderable(value)
    order = np.argsort(array, axis=0)
    sizes = np.ones_like(order) if counts is None else counts[order]
    return np.take_along_axis(array, order, axis=0), np.insert(sizes.cumsum(axis=0), 0, 0, axis=0)


def _rank(value: Value, learnt: tuple[Floats, Integers]) -> Floats:
    """Mid-ranks in the sample; a value that it lacks falls between its neighbours."""
    array, (sample, cases) = _orderable(value), learnt
    if array.ndim == 2:
        columns = zip(array.T, zip(sample.T, cases.T, strict=True), strict=True)
        return np.column_stack([_rank(*column) for column in columns])
    distinct, codes = np.unique(array, return_inverse=True)
    below, up_to = np.searchsorted(sample, distinct), np.searchsorted(sample, distinct, "right")
    return ((cases[below] + cases[up_to] + 1) / 2)[codes]


def _centre_and_spread(value: Value, counts: Integers | None) -> tuple[Floats, Floats]:
    array = numbers(value)
    spread = _sd(array, counts)
    return _mean(array, counts), np.where(spread > 0, spread, 1.0)


def _log(value: Floats, base: Floats | None = None) -> Floats:
    """As in R, the powers of 2 and of 10 have whole logarithms in their own base."""
    if base is None:
        return np.log(value)
    exact = [np.log2(value), np.log10(value)]
    return np.select([base == 2, base == 10], exact, np.log(value) / np.log(base))


def _round(value: Floats, digits: Floats | float = 0.0) -> Floats:
    """The nearer candidate as floating point has them, or else the even one (R's ?Round)."""
    scale = 10.0 ** np.floor(digits + 0.5)
    size = np.abs(value)
    below = np.floor(size * scale)
    down, up = below / scale, np.ceil(size * scale) / scale
    goes_up = (up - size < size - down) | ((up - size == size - down) & (below % 2 == 1))
    return np.where(size * scale < 1e15, np.copysign(np.where(goes_up, up, down), value), value)


def _folded(function: np.ufunc) -> Builtin:
    return Builtin(lambda *values: reduce(function, map(numbers, values)), 0)


_ELEMENTWISE = (
    "abs sqrt cbrt square exp expm1 log2 log10 log1p sign floor ceil trunc "
    "sin cos tan asin acos atan arcsin arccos arctan sinh cosh tanh asinh arcsinh atanh arctanh"
)
RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

FUNCTIONS: dict[str, Builtin] = {
    **{name: _on_numbers(getattr(np, name)) for name in _ELEMENTWISE.split()},
    "I": Builtin(lambda value: value),
    "ceiling": _on_numbers(np.ceil),
    "log": _on_numbers(_log, option="base"),
    "logit": _on_numbers(lambda p: np.log(p / (1 - p))),
    "round": _on_numbers(_round, option="digits"),
    "days": _on_numbers(lambda seconds: seconds / 86_400),
    "seconds": Builtin(numbers),
    "as.numeric": Builtin(_as_numeric),
    **dict.fromkeys(("pmin", "minimum"), _folded(np.minimum)),
    **dict.fromkeys(("pmax", "maximum"), _folded(np.maximum)),
    **dict.fromkeys(("ifelse", "where"), Builtin(_ifelse, 3)),
    "mean": _summary(_mean),
    "median": _summary(_median),
    "sd": _summary(_sd),
    "min": _summary(lambda array, _: array.min(axis=0)),
    "max": _summary(lambda array, _: array.max(axis=0)),
    "rank": Builtin(_rank, learn=_sorted),
    "center": Builtin(lambda x, fit: numbers(x) - fit[0], learn=_centre_and_spread),
    "scale": Builtin(lambda x, fit: (numbers(x) - fit[0]) / fit[1], learn=_centre_and_spread),
    # These get a column and its earlier values.
    "lag": Builtin(lambda _, earlier: earlier, option="k"),
    "diff": Builtin(difference, option="k"),
    "is.na": Builtin(pd.isna),
    "+": _folded(np.add),
    "%in%": Builtin(_is_in),
    "-": Builtin(difference),
    "*": _on_numbers(np.multiply),
    "/": _on_numbers(np.divide),
    **dict.fromkeys(("^", "power"), _on_numbers(np.power, 2)),
    "%%": _on_numbers(np.mod),
    "%/%": _on_numbers(np.floor_divide),
    "&": Builtin(partial(_logical, np.logical_and)),
    "|": Builtin(partial(_logical, np.logical_or)),
    "!": Builtin(lambda value: _defined(value) == 0),
    **{symbol: Builtin(partial(_compare, relation)) for symbol, relation in RELATIONS.items()},
}


SUMMARIES = ("mean", "median", "min", "max", "sd")
_COMPARES = {*RELATIONS, "%in%"}
CHOOSES = {"ifelse", "where"}
_NEEDS_ONE_UNIT = (
    _COMPARES | CHOOSES | {"+", "-", "%%", "%/%", "pmin", "pmax", "minimum", "maximum"}
)
_DROPS_UNIT = _COMPARES | {"%/%", "days", "seconds", "rank", "scale", "sign", "is.na"}
_KEEPS_UNIT = {"+", "-", "I", "abs", "lag", "diff", *SUMMARIES}
# Another unit would only rescale or shift what these give.
_ANY_UNIT = _KEEPS_UNIT | {"*", "/", "^", "power", "as.numeric", "sqrt", "cbrt", "square", "center"}
_ANY_UNIT |= {"log", "log2", "log10"}


def with_dates(expression: Expression, columns: Mapping[str, RawColumn]) -> Expression:
    """The expression with its quoted dates read, in the columns' time zone."""
    if not any(column.values.dtype.kind in "mM" for column in columns.values()):
        return expression
    dates = [column for column in columns.values() if column.values.dtype.kind == "M"]
    if len({column.zone is None for column in dates}) > 1:
        raise KstatError("only some of its dates have a time zone. Give one to all, or to none.")
    return _resolved(expression, columns, dates)[0]


def _resolved(
    expression: Expression, columns: Mapping[str, RawColumn], dates: list[RawColumn]
) -> tuple[Expression, bool]:
    """Also whether its value is in a unit of time."""
    if not isinstance(expression, FunctionCall):
        timed = isinstance(expression, Name) and columns[expression.name].values.dtype.kind in "mM"
        return expression, timed
    function = expression.function
    parts = [_resolved(argument, columns, dates) for argument in expression.arguments]
    arguments, units = [part for part, _ in parts], [timed for _, timed in parts]
    if any(units) and function in _NEEDS_ONE_UNIT:
        for at in range(function in CHOOSES, len(parts)):
            part = arguments[at]
            if dates and isinstance(part, Constant) and isinstance(part.value, str):
                arguments[at] = Constant(_moment(part.value, dates))
            elif not units[at] and part != Constant(0.0):
                raise _no_unit()
    elif any(units) and function not in _DROPS_UNIT | _ANY_UNIT:
        raise _no_unit()
    is_ratio = function == "/" and all(_is_time(part, columns) for part in arguments)
    is_timed = any(units) and not (function in _DROPS_UNIT or is_ratio)
    return FunctionCall(function, tuple(arguments)), is_timed


def _is_time(expression: Expression, columns: Mapping[str, RawColumn]) -> bool:
    """Whether it is a time, or a sum, difference or summary of times."""
    if isinstance(expression, FunctionCall):
        return expression.function in _KEEPS_UNIT and _is_time(expression.arguments[-1], columns)
    return _resolved(expression, columns, [])[1]


def _no_unit() -> KstatError:
    return KstatError(
        "a time meets a number that has no unit. State it, as in days(end - start) > 30 or "
        'seconds(wait) > 90; a date goes in quotes, as in day > "2024-01-31".'
    )


def _moment(text: str, dates: list[RawColumn]) -> np.datetime64:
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
