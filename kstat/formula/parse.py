"""Formula text becomes terms. Every assumption about formulaic is here.

formulaic reads the structure (``~``, ``|``, ``+``, ``-``, ``.``). It sees no word of the user's:
each name and each call is hidden behind a placeholder.
"""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, islice
from typing import Any

from kstat.errors import KstatError, shorten
from kstat.formula.calls import SYMBOLS, CallReader, Token
from kstat.formula.crossing import CROSSINGS, Crossing, operator_of, read_crossing
from kstat.formula.terms import (
    NAME_CHARACTER,
    Term,
    Terms,
    tidy_text,
)

MAX_CHARACTERS = 500_000
MAX_TOKENS = 20_000
MAX_DEPTH = 30

_TOKEN = re.compile(
    rf"""\s*(?:
      `(?P<quoted>(?:[^`\\]|\\.)*+)`
    | (?P<label>"[^"]*"|'[^']*')
    | (?P<number>(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+)(?!{NAME_CHARACTER})
    | (?P<name>{NAME_CHARACTER}++)(?P<opens>\s*+\()?
    | (?P<symbol>%in%|%/%|%%|\*\*|//|&&|\|\||[<>=!]=|\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_TRUTHS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
# These are numbers in a call, unless a column has the name.
CONSTANTS = {"pi": math.pi, "Inf": math.inf}
_SHAPE = "Write y ~ x, y ~ x | z or ~ a + b"


@dataclass(frozen=True)
class Formula:
    """``left ~ right | given - removed``, where all but the right side may be empty.

    Each item of a side is a term, the terms of one cbind(), or () for the dot. For a linear
    model, ``crossing`` says how the items on the right make terms.
    """

    left: tuple[Terms, ...]
    right: tuple[Terms, ...]
    given: tuple[Terms, ...]
    removed: tuple[str, ...]
    crossing: Crossing | None = None

    def __hash__(self) -> int:
        return hash(self.text)

    @cached_property
    def items(self) -> tuple[Terms, ...]:
        return self.left + self.right + self.given

    @cached_property
    def text(self) -> str:
        """The formula spelt out, but for what it removes and crosses."""

        def spelt(item: Terms) -> str:
            inside = ", ".join(term.text for term in item)
            return f"cbind({inside})" if len(item) > 1 else inside or "."

        left, right, given = (
            " + ".join(map(spelt, s)) for s in (self.left, self.right, self.given)
        )
        return f"{left} ~ {right}".lstrip() + (f" | {given}" if given else "")

    @cached_property
    def has_dot(self) -> bool:
        return () in self.items

    @cached_property
    def is_against_one(self) -> bool:
        """Whether its right side is the 1 of ``y ~ 1``."""
        return self.right == ((Term.of_column("1"),),)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the formula names, also those that it takes out of the dot."""
        used = (name for item in self.items for term in item for name in term.columns)
        return tuple(dict.fromkeys((*used, *self.removed)))

    def constants(self, names: Container[Any]) -> tuple[str, ...]:
        """Those of CONSTANTS that it uses, and that are not among the data's ``names``."""
        return tuple(name for name in CONSTANTS if name in self.columns and name not in names)

    @cached_property
    def matrices(self) -> dict[str, str]:
        """The marker of each column that is a matrix between rows, or "gower" for a mixed table."""
        written = [term for item in self.items for term in item]
        mixed = {part.name for term in written if term.metric == "gower" for part in term.parts}
        mixed -= {name for term in written if term.metric != "gower" for name in term.columns}
        marked = {term.columns[0]: term.marker for term in written if term.is_matrix}
        return dict.fromkeys(mixed, "gower") | marked

    @property
    def tables(self) -> set[str]:
        """The names that stand alone in dist() or gram(), and so for several columns."""
        marked = (term for item in self.items for term in item if term.is_matrix or term.metric)
        return {term.columns[0] for term in marked if len(term.columns) == 1}


def parse(text: str, constants: tuple[str, ...] = (), *, crossed: bool = False) -> Formula:
    """Parse a formula without running any of it. ``constants`` are those of CONSTANTS in force.

    Only a ``crossed`` formula may have a * b and its kin.
    """
    if not isinstance(text, str):
        raise KstatError(
            f"The formula must be a string such as 'y ~ x', and comes before the data; "
            f"got {type(text).__name__}."
        )
    if len(text) > MAX_CHARACTERS:
        raise KstatError(
            f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Use . for all other columns, or pass a 2-D array as one variable."
        )
    return _parse(text, constants, crossed)


@lru_cache(maxsize=256)
def _parse(text: str, constants: tuple[str, ...], crossed: bool) -> Formula:
    from formulaic.errors import FormulaParsingError
    from formulaic.parser import DefaultFormulaParser

    try:
        hidden, items = _hide(text.strip(), constants, crossed)
        try:
            root = DefaultFormulaParser(include_intercept=False).get_ast(hidden)
        except FormulaParsingError:
            if re.search(r"\+ \([^()]*\|", hidden):
                raise KstatError(
                    "a test has no random effects. For several rows from each subject, pass "
                    "cluster='subject'; to compare within subjects, write y ~ x | C(subject)."
                ) from None
            raise KstatError(
                f"an operator or a term is missing or misplaced. {_SHAPE}, "
                "and put a name with spaces in backticks, as in `body mass`."
            ) from None
        return _read_formula(root, items, crossed)
    except KstatError as error:
        raise KstatError(f"Cannot read the formula {shorten(text, 100)!r}: {error}") from None


def _hide(text: str, constants: tuple[str, ...], crossed: bool) -> tuple[str, dict[str, Terms]]:
    """Read each name and each whole call, and leave a placeholder in its place."""
    tokens = list(islice(_TOKEN.finditer(text), MAX_TOKENS + 1))
    if len(tokens) > MAX_TOKENS:
        raise KstatError(
            f"it has more than {MAX_TOKENS:,} words and symbols. Use . for all other columns."
        )
    depths = list(accumulate(map(_nesting, tokens), initial=0))
    if max(depths) > MAX_DEPTH:
        raise KstatError(f"its brackets are nested more than {MAX_DEPTH} deep.")
    if depths[-1] or min(depths) < 0:
        raise KstatError("its brackets do not match.")
    pieces: list[str] = []
    items: dict[str, Terms] = {}
    stream = iter(tokens)
    for token in stream:
        if crossed and token["symbol"] in CROSSINGS and "~" in pieces and "|" not in pieces:
            pieces.append(token["symbol"])
            continue
        if token["symbol"] or token[0].strip() == ".":
            pieces.append(_structural(token[0].strip()))
            continue
        pieces.append(f"t{len(items)}")
        if token["opens"]:
            items[pieces[-1]] = CallReader(list(_call_tokens(token, stream, constants))).terms()
        else:
            items[pieces[-1]] = (Term.of_column(_name(token)),)
    return " ".join(pieces), items


def _call_tokens(
    first: re.Match[str], stream: Iterator[re.Match[str]], constants: tuple[str, ...]
) -> Iterator[Token]:
    """Take a call's tokens from the stream."""
    depth = 0
    for match in chain([first], stream):
        word = match["symbol"] or match["name"]
        if match["number"]:
            yield Token("constant", match["number"], _number(match["number"]))
        elif match["label"]:
            label = tidy_text(match["label"][1:-1])
            yield Token("constant", f"'{label}'" if '"' in label else f'"{label}"', label)
        elif word in SYMBOLS:
            yield Token("symbol", word)
            if match["opens"]:
                yield Token("symbol", "(")
        elif match["opens"]:
            yield Token("function", word.removeprefix("np.").removeprefix("numpy."))
        elif word in _TRUTHS:
            yield Token("constant", word.upper(), _TRUTHS[word])
        elif word in constants:
            yield Token("constant", word, CONSTANTS[word])
        elif match["symbol"] or word == ".":
            raise _not_allowed(word)
        else:
            yield Token("name", _name(match))
        if not (depth := depth + _nesting(match)):
            return


def _number(text: str) -> float:
    """A long identifier keeps every digit."""
    is_long = text.isdigit() and len(text) < 20 and 2**53 < int(text) < 2**63
    return int(text) if is_long else float(text)


def _nesting(token: re.Match[str]) -> int:
    return 1 if token["opens"] else {"(": 1, ")": -1}.get(token["symbol"], 0)


def _name(match: re.Match[str]) -> str:
    if match["label"]:
        name = shorten(match["label"][1:-1])
        raise KstatError(f"a column's name goes in backticks, not in quotes: `{name}`.")
    if match["quoted"] is not None:
        return tidy_text(re.sub(r"\\([`\\])", r"\1", match["quoted"]))
    return tidy_text(match["number"] or match["name"])


def _structural(symbol: str) -> str:
    if symbol in ("~", "|", "+", "-", ".", "(", ")"):
        return symbol
    if symbol in (":", "*"):
        raise KstatError(
            f"a{symbol}b has no meaning here. Write a + b, which tests a and b jointly, "
            "interactions included, or I(a * b) for their product. For a table by term, "
            "use kstat.anova, which takes these right of the ~."
        )
    if symbol in ("^", "**", "/", "<", ">", "<=", ">=", "==", "!=", "%%"):
        raise KstatError(f"arithmetic and comparisons go inside I(), as in I(x{symbol}2).")
    raise _not_allowed(symbol)


def _not_allowed(symbol: str) -> KstatError:
    if symbol in ("`", "'", '"'):
        return KstatError(f"a {symbol} is not closed.")
    return KstatError(
        f"{symbol!r} is not allowed there. Join variables with +, "
        "and put a name that holds symbols in backticks, as in `dose (mg)`."
    )


def _read_formula(root: Any, items: dict[str, Terms], crossed: bool) -> Formula:
    if operator_of(root) != "~":
        raise KstatError(f"it has no ~. {_SHAPE}.")
    *left, right = root.args
    right, *given = right.args if operator_of(right) == "|" else [right]
    mentioned: list[Terms] = []
    crossing = read_crossing(right, items, mentioned) if crossed else None
    nodes = (left, [] if crossed else [right], given)
    sides, removed = zip(*(_read_side(side, items) for side in nodes), strict=True)
    right = sides[1] or tuple(dict.fromkeys(mentioned))
    if crossed:
        used = {*sides[0], *right, *sides[2]}
        unused = (item for item in items.values() if item not in used)
        removed += ([t.name for item in unused for t in item],)
    formula = Formula(sides[0], right, sides[2], tuple(chain(*removed)), crossing)
    if formula.items.count(()) > 1:
        raise KstatError("the dot, which means all other columns, can stand only once.")
    return formula


def _read_side(nodes: list[Any], items: dict[str, Terms]) -> tuple[tuple[Terms, ...], list[str]]:
    """A sum's items and removed columns. It may have thousands, so there is no recursion."""
    added: list[Terms] = []
    removed: list[Terms] = []
    stack = [(node, False) for node in nodes]
    while stack:
        node, negated = stack.pop()
        operator = operator_of(node)
        if operator in ("+", "-"):
            *first, last = node.args
            stack.append((last, negated != (operator == "-")))
            stack.extend((argument, negated) for argument in first)
        elif operator in ("", "."):
            (removed if negated else added).append(() if operator else items[node.token])
        else:
            raise KstatError(
                f"{operator} can stand only once, and | only on the right. {_SHAPE}; "
                "to condition on several variables, write y ~ x | z + w."
            )
    return tuple(added), _removed_columns(added, removed) if removed else []


def _removed_columns(added: list[Terms], removed: list[Terms]) -> list[str]:
    terms = [term for item in removed for term in item]
    if () not in added or () in removed:
        first = added[0][0].text if added and added[0] else "a"
        second = terms[0].text if terms else "b"
        if second in ("`0`", "`1`"):
            raise KstatError("a test has no intercept to remove; leave out the - 1.")
        raise KstatError(
            f"a minus only takes a column out of the dot, as in . - {second}. "
            f"For a difference, write I({first} - {second})."
        )
    kept = {term for item in added for term in item}
    for term in terms:
        if not term.is_column or term in kept:
            raise KstatError(f"{term.text} is not one of the columns that the dot stands for.")
    return [term.name for term in terms]
