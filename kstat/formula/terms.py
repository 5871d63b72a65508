"""The parsed form of a formula, and how it is spelt."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

# Anything but white space and ASCII punctuation, so that every script's marks are letters.
NAME_CHARACTER = r"[^\s!-\-/:-@\[-^`{-~]"
RESERVED = frozenset({".", "TRUE", "FALSE", "True", "False", "and", "or", "not", "in"})
SHIFTS = ("lag", "diff")
_INVISIBLE = {0x00: None, 0xA0: " ", 0xAD: None, 0x200B: None, 0x2060: None, 0xFEFF: None}
_BARE_NAME = re.compile(rf"(?!\.?\d){NAME_CHARACTER}+")


@dataclass(frozen=True)
class Name:
    """A column."""

    name: str


@dataclass(frozen=True)
class Constant:
    """A number, a label or a date written in the formula."""

    value: float | str | np.datetime64


@dataclass(frozen=True)
class FunctionCall:
    """A listed function or operator, applied."""

    function: str
    arguments: tuple["Expression", ...]


Expression = Name | Constant | FunctionCall


def columns_read(*expressions: Expression) -> tuple[str, ...]:
    """The columns that they read, once each."""
    names: list[str] = []
    for each in expressions:
        if isinstance(each, FunctionCall):
            names += columns_read(*each.arguments)
        elif isinstance(each, Name):
            names.append(each.name)
    return tuple(dict.fromkeys(names))


def _functions_of(expression: Expression) -> frozenset[str]:
    if not isinstance(expression, FunctionCall):
        return frozenset()
    return frozenset({expression.function}).union(*map(_functions_of, expression.arguments))


@dataclass(frozen=True)
class Term:
    """One variable of a formula, before it meets the data.

    ``text`` spells it in a formula, ``columns`` are those it reads, and ``marker`` is one of
    "", "C", "text", "gram" and "dist". A distance that is still to be computed has a ``metric``,
    and the ``parts`` between whose rows it is measured.
    """

    expression: Expression
    text: str
    columns: tuple[str, ...]
    marker: str = ""
    metric: str = ""
    parts: tuple["Term", ...] = ()

    def __hash__(self) -> int:
        return hash(self.text)

    @staticmethod
    @lru_cache(maxsize=1024, typed=True)
    def of_column(name: str) -> "Term":
        """The term that is the column itself."""
        return Term(Name(name), quote(name), (name,))

    @property
    def is_matrix(self) -> bool:
        """Whether its column is a matrix between rows."""
        return self.marker in ("gram", "dist") and not self.metric

    @cached_property
    def functions(self) -> frozenset[str]:
        """The functions and operators that it calls."""
        return _functions_of(self.expression)

    @property
    def is_shifted(self) -> bool:
        """Whether it reads earlier rows."""
        return not (self.is_column or self.functions.isdisjoint(SHIFTS))

    @property
    def needs_all_rows(self) -> bool:
        """Whether it reads rows that may be incomplete."""
        return not self.is_column and (self.is_shifted or "is.na" in self.functions)

    @property
    def is_column(self) -> bool:
        """Whether it is a column as it stands, with no call or marker."""
        return isinstance(self.expression, Name) and not self.marker

    @property
    def name(self) -> str:
        """The name to show: a plain column goes without backticks."""
        return self.columns[0] if self.is_column else self.text


Terms = tuple[Term, ...]


def quote(name: object) -> str:
    """Spell any column's name so that a formula reads it as that column.

    Parameters
    ----------
    name : object
        The column's name, which need not be a string.

    Returns
    -------
    str
        The name, in backticks unless it is a plain word.

    Examples
    --------
    >>> quote("Sepal.Length"), quote("dose (mg)"), quote(1)
    ('Sepal.Length', '`dose (mg)`', '`1`')
    """
    text = str(name)
    if _BARE_NAME.fullmatch(text) and text not in RESERVED:
        return text
    return "`" + text.replace("\\", "\\\\").replace("`", "\\`") + "`"


def spell(blocks: Sequence[Sequence[Term]], given: Sequence[Term], one_sided: bool) -> str:
    """Write out the formula that has these blocks."""
    if one_sided:
        items = (f"cbind({_joined(b, ', ')})" if len(b) > 1 else _joined(b) for b in blocks)
        text = "~ " + " + ".join(items)
    else:
        text = " ~ ".join(map(_joined, blocks))
    return f"{text} | {_joined(given)}" if given else text


def _joined(terms: Sequence[Term], separator: str = " + ") -> str:
    return separator.join(term.text for term in terms)


def tidy_text(value: object) -> str:
    """A name or label without the differences that nobody can see."""
    text = str(value).strip()
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
