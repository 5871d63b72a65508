"""A parsed formula meets the columns' names: the dot is written out and the blocks are checked."""

import re
from typing import NamedTuple

from kstat.errors import KstatError
from kstat.formula.frame import Frame
from kstat.formula.messages import first_few
from kstat.formula.parse import Formula, Side
from kstat.formula.terms import Term, Terms

_ROW_NUMBERS = re.compile(r"Unnamed: 0(\.\d+)*")


class Expansion(NamedTuple):
    """The terms of each block, and the spellings of those that came from the dot."""

    blocks: tuple[Terms, ...]
    given: Terms
    dotted: frozenset[str]
    notes: tuple[str, ...]


def expand(formula: Formula, frame: Frame, reserved: Terms) -> Expansion:
    """Write out the dot as every column that neither the formula nor ``reserved`` names."""
    named = dict.fromkeys([*formula.columns, *(term.name for term in reserved)])
    for name in named:
        frame.require(name)
    others = frame.names if formula.has_dot else []
    others = [name for name in others if name not in named]
    empty = dict.fromkeys(name for name in others if frame[name].is_empty)
    # pandas calls a file's row numbers so, when they have no heading; saved twice, it adds .1.
    unnamed = [name for name in others if _ROW_NUMBERS.fullmatch(name) and name not in empty]
    rest = [Term.of_column(name) for name in others if name not in empty and name not in unnamed]
    left, right, given = (
        _items(side, rest) for side in (formula.left, formula.right, formula.given)
    )
    blocks = (_joined(left), _joined(right)) if left else tuple(_joined((item,)) for item in right)
    reasons = {"no values": list(empty), "no heading": unnamed}
    notes = tuple(
        f"Left out for having {lack}: {first_few(names, 10)}."
        for lack, names in reasons.items()
        if names
    )
    expansion = Expansion(blocks, _joined(given), frozenset(term.text for term in rest), notes)
    _require_disjoint((*blocks, expansion.given))
    return expansion


def _items(side: Side, rest: list[Term]) -> tuple[Terms, ...]:
    """The side's items, with one for each term of ``rest`` in place of the dot."""
    items: list[Terms] = []
    for item in side.items:
        items += [item] if item else [(term,) for term in rest]
    if side.items and not items:
        raise KstatError("The dot stands for no column: all are named, removed or empty.")
    return tuple(items)


def _joined(items: tuple[Terms, ...]) -> Terms:
    return tuple({term.text: term for item in items for term in item}.values())


def _require_disjoint(blocks: tuple[Terms, ...]) -> None:
    seen = set()
    for term in (term for block in blocks for term in block):
        if term.text in seen:
            raise KstatError(
                f"{term.name!r} stands in two parts of the formula, and a variable cannot be "
                "tested against or given itself. Keep it in one."
            )
        seen.add(term.text)
