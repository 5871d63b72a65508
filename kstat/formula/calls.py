"""A call in a formula, such as ``log(x + 1)``, is read by precedence climbing, as in R's ?Syntax.

Only listed functions and operators get through.
"""

import re
from difflib import get_close_matches
from typing import Literal, NamedTuple

from kstat.errors import KstatError, shorten
from kstat.formula.functions import FUNCTIONS
from kstat.formula.grid import BREAK
from kstat.formula.metrics import METRICS
from kstat.formula.terms import (
    SHIFTS,
    Constant,
    Expression,
    FunctionCall,
    Name,
    Term,
    Terms,
    columns_read,
    quote,
)

MAX_STEPS = 100

MARKERS = {
    **dict.fromkeys(("C", "factor", "as.factor"), "C"),
    **{name: name for name in ("text", "gram", "dist")},
}
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _SIGN, _POWER, _TIGHTEST = range(10)
_BINDING = {
    **{"|": _OR, "&": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER},
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("%%", "%/%", "%in%"), _SPECIAL),
}
# Each spelling's operator and binding. Python's spellings bind as they do in Python.
_INFIX = {
    **{symbol: (symbol, binding) for symbol, binding in _BINDING.items()},
    **{"||": ("|", _OR), "or": ("|", _OR), "&&": ("&", _AND), "and": ("&", _AND)},
    **{"%": ("%%", _PRODUCT), "//": ("%/%", _PRODUCT), "**": ("^", _POWER)},
    "in": ("%in%", _COMPARISON),
}
_PREFIX = {"-": ("-", _SIGN), "+": ("+", _SIGN), "!": ("!", _NOT), "not": ("!", _NOT)}
SYMBOLS = frozenset({*_INFIX, *_PREFIX, "(", ")", ",", "=", ":"})


class Token(NamedTuple):
    """A piece of a call. A ``function`` includes its opening bracket."""

    kind: Literal["name", "constant", "function", "symbol"]
    text: str
    value: float | str = ""


class _Phrase(NamedTuple):
    expression: Expression
    text: str
    binding: int = _TIGHTEST
    steps: int = 0

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class CallReader:
    """Reads one call, from a stack of its tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.function, self.rest = tokens[0].text, [Token("symbol", ""), *reversed(tokens)]

    def takes(self, text: str, kind: str = "symbol") -> bool:
        return self.rest[-1][:2] == (kind, text) and bool(self.rest.pop())

    def closes(self) -> bool:
        """After an argument: whether it was the last."""
        if self.takes(","):
            return False
        if self.takes(")"):
            return True
        raise self.misplaced()

    def misplaced(self) -> KstatError:
        return KstatError(
            f"an operator or a value is missing or misplaced in {shorten(self.function)}()."
        )

    def terms(self) -> Terms:
        """The term that the call spells, or the several of a cbind()."""
        if self.takes("cbind", "function"):
            terms = list(self.terms())
            while not self.closes():
                terms += self.terms()
            return tuple(terms)
        function = self.rest[-1].text
        is_marked = function in MARKERS and self.takes(function, "function")
        marker = MARKERS[function] if is_marked else ""
        if marker == "dist":
            return (self.distance(),)
        expression, text, binding, _ = self.phrase(_OR, 0)
        if marker and not self.closes():
            raise KstatError(f"{function}() takes one variable and no options.")
        if marker or binding < _TIGHTEST:
            text = f"{function if marker else 'I'}({text})"
        if not (columns := columns_read(expression)):
            raise KstatError(f"{shorten(text)} names no column.")
        if marker in ("text", "gram") and not isinstance(expression, Name):
            raise KstatError(f"{marker}() takes a column's name, not {shorten(text)}.")
        return (Term(expression, text, columns, marker),)

    def distance(self) -> Term:
        """The rest of dist(D), or of dist(Y, "bray")."""
        parts = self.terms()
        inside = ", ".join(part.text for part in parts)
        inside = f"cbind({inside})" if len(parts) > 1 else inside
        columns = columns_read(*(part.expression for part in parts))
        if self.closes():
            if len(parts) > 1 or not parts[0].is_column:
                raise KstatError(
                    "dist() takes a column's name, or variables and a metric, as in "
                    f'dist({shorten(inside)}, "euclidean").'
                )
            return Term(parts[0].expression, f"dist({inside})", columns, "dist")
        (keyword, metric), *others = self.arguments(0)
        name = metric.text.strip('"').lower()
        is_quoted = isinstance(metric.expression, Constant)
        if (
            others
            or keyword not in ("", "method", "metric")
            or not is_quoted
            or name not in METRICS
        ):
            raise KstatError(
                'dist() takes one variable or cbind(), and a metric in quotes: dist(Y, "bray"). '
                f'For presence and absence, write dist(Y > 0, "jaccard"). The metrics are '
                f"{', '.join(METRICS)}."
            )
        if any(part.marker not in ("", "C") for part in parts):
            raise KstatError(f"a metric needs numbers or labels, not {shorten(inside)}.")
        expression = FunctionCall("cbind", tuple(part.expression for part in parts))
        return Term(expression, f'dist({inside}, "{name}")', columns, "dist", name, parts)

    def phrase(self, least: int, depth: int) -> _Phrase:
        """Read on while the operators bind at least so tightly."""
        _require_few(depth)
        left, compared = self.operand(depth + 1), False
        while self.rest[-1].kind == "symbol" and self.rest[-1].text in _INFIX:
            symbol, binding = _INFIX[self.rest[-1].text]
            if binding < least:
                break
            self.rest.pop()
            if compared and binding == _COMPARISON:
                raise KstatError("comparisons cannot be chained; write a < x & x < b.")
            compared = binding == _COMPARISON
            if symbol == "%in%":
                left = self.membership(left, depth + 1)
            else:
                left = _joined(symbol, left, self.phrase(binding + (symbol != "^"), depth + 1))
        return left

    def membership(self, member: _Phrase, depth: int) -> _Phrase:
        is_list = self.takes("c", "function")
        items = [self.choices(_OR if is_list else _SIGN, depth)]
        while is_list and not self.closes():
            items.append(self.choices(_OR, depth))
        values = [value for _, choices in items for value in choices]
        if columns_read(*(value.expression for value in values)) or self.takes("^"):
            raise KstatError('%in% needs a list of values, as in g %in% c("a", "b").')
        text = f"{member.within(_SPECIAL)} %in% c({', '.join(text for text, _ in items)})"
        return _applied("%in%", [member, *values], text, _SPECIAL)

    def choices(self, least: int, depth: int) -> tuple[str, list[_Phrase]]:
        """The text and the values of one item after %in%, which may be a range such as 1:3."""
        first = self.phrase(least, depth)
        if not self.takes(":"):
            return first.text, [first]
        text = f"{first.text}:{self.phrase(_SIGN, depth).text}"
        if not re.fullmatch(r"-?[0-9]{1,4}:-?[0-9]{1,4}", text):
            raise KstatError("a range needs whole numbers of up to four digits, as in 1:3.")
        low, high = sorted(map(int, text.split(":")))
        return text, [_Phrase(Constant(float(k)), str(k)) for k in range(low, high + 1)]

    def operand(self, depth: int) -> _Phrase:
        kind, text, value = self.rest.pop()
        if kind == "name":
            return _Phrase(Name(text), quote(text))
        if kind == "constant":
            return _Phrase(Constant(value), text)
        if kind == "function":
            return self.call(text, depth)
        if text in _PREFIX:
            symbol, binding = _PREFIX[text]
            inner = self.phrase(binding, depth)
            zero = [] if symbol == "!" else [_Phrase(Constant(0.0), "0")]
            return _applied(symbol, [*zero, inner], symbol + inner.within(binding), binding)
        if text == "(":
            inner = self.phrase(_OR, depth)
            if self.takes(")"):
                return inner
        raise self.misplaced()

    def arguments(self, depth: int) -> list[tuple[str, _Phrase]]:
        """Each with its keyword, if it has one."""
        found: list[tuple[str, _Phrase]] = []
        while not (found and self.closes()):
            keyword = self.rest.pop().text if self.rest[-2][:2] == ("symbol", "=") else ""
            if keyword:
                self.rest.pop()
            found.append((keyword, self.phrase(_OR, depth)))
        return found

    def call(self, name: str, depth: int) -> _Phrase:
        if name not in FUNCTIONS:
            raise KstatError(_why_unknown(name))
        _, arity, option, _ = FUNCTIONS[name]
        keywords, parts = zip(*sorted(self.arguments(depth), key=lambda a: a[0]), strict=True)
        plain = ("",) * (arity or len(parts))
        if keywords not in (plain, *([(*plain, ""), (*plain, option)] if option else [])):
            options = f", and optionally {option}=" if option else " and no options"
            raise KstatError(f"{name}() takes {arity or 'its'} argument(s){options}.")
        if name in SHIFTS:
            return _shifted(name, *parts)
        return _applied(name, list(parts), f"{name}({', '.join(part.text for part in parts)})")


def _shifted(name: str, series: _Phrase, steps: _Phrase | None = None) -> _Phrase:
    """The number of steps comes first among the arguments, and is spelt unless it is 1."""
    k = 1.0 if steps is None else getattr(steps.expression, "value", None)
    if not (isinstance(k, float) and k.is_integer() and 1 <= k < BREAK):
        raise KstatError(
            f"{name}() looks back by a whole number of steps from 1, as in {name}(x, 2)."
        )
    text = f"{name}({series.text})" if k == 1 else f"{name}({series.text}, {k:.0f})"
    return _applied(name, [_Phrase(Constant(k), ""), series], text)


def _joined(symbol: str, left: _Phrase, right: _Phrase) -> _Phrase:
    binding = _BINDING[symbol]
    first = left.within(binding + (binding in (_COMPARISON, _POWER)))
    text = (symbol if symbol == "^" else f" {symbol} ").join((first, right.within(binding + 1)))
    chain = left.expression
    if symbol in "+&|" and isinstance(chain, FunctionCall) and chain.function == symbol:
        # A long sum, such as a total score, counts as one step.
        call = FunctionCall(symbol, (*chain.arguments, right.expression))
        return _Phrase(call, text, binding, max(left.steps, right.steps + 1))
    return _applied(symbol, [left, right], text, binding)


def _applied(function: str, parts: list[_Phrase], text: str, binding: int = _TIGHTEST) -> _Phrase:
    steps = 1 + max(part.steps for part in parts)
    _require_few(steps)
    return _Phrase(
        FunctionCall(function, tuple(part.expression for part in parts)), text, binding, steps
    )


def _require_few(steps: int) -> None:
    if steps > MAX_STEPS:
        raise KstatError("one of its calls has too many steps; compute that column first.")


def _why_unknown(name: str) -> str:
    if name in MARKERS or name == "cbind":
        return f"{name}() must be a whole term, not part of another call."
    if name == "Surv":
        return (
            "censoring is not supported, and cbind(time, status) would test the censoring too. "
            "Use a log-rank test, such as scipy.stats.logrank."
        )
    known = sorted(word for word in [*FUNCTIONS, *MARKERS, "cbind"] if word[0].isalpha())
    near = get_close_matches(name[:60], known, 1)
    return (
        f"{shorten(name)}() is not a function that formulas know"
        f"{f' (the nearest is {near[0]})' if near else ''}; compute the column first. "
        "A column's name that holds brackets goes in backticks."
    )
