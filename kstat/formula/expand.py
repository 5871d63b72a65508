"""A parsed formula meets the columns' names: the dot is written out and the blocks are checked."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kstat.errors import KstatError
from kstat.formula.frame import Frame
from kstat.formula.messages import first_few
from kstat.formula.parse import Formula, Side
from kstat.formula.terms import Term, Terms

# What pandas and R call a file's row names. Saved twice, pandas adds .1.
ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)*|rownames")
_MOST_NOTES = 5


class Expansion(NamedTuple):
    """The terms of each block, and the spellings of those that came from the dot."""

    blocks: tuple[Terms, ...]
    given: Terms
    dotted: frozenset[str]
    notes: tuple[str, ...]


def expand(
    formula: Formula, frame: Frame, reserved: Terms, why_unusable: Callable[[Term], str]
) -> Expansion:
    """Write out the dot as every usable column that neither the formula nor ``reserved`` names."""
    named = dict.fromkeys([*formula.columns, *(term.name for term in reserved)])
    for name in named:
        frame.require(name)
    rest: list[Term] = []
    left_out: dict[str, list[str]] = {}
    for name in frame.names if formula.has_dot else []:
        if name not in named:
            term = Term.of_column(name)
            if why := "the names of rows." if ROW_NAMES.fullmatch(name) else why_unusable(term):
                left_out.setdefault(why, []).append(name)
            else:
                rest.append(term)
    notes = [f"Left out {first_few(names, 10)}: {why}" for why, names in left_out.items()]
    if len(notes) > _MOST_NOTES:
        more = [name for names in list(left_out.values())[_MOST_NOTES:] for name in names]
        notes[_MOST_NOTES:] = [f"Also left out as unusable: {first_few(more, 50)}."]
    if formula.has_dot and not rest:
        raise KstatError(" ".join(["The dot stands for no column that can be used.", *notes[-1:]]))
    left, right, given = (
        _items(side, rest) for side in (formula.left, formula.right, formula.given)
    )
    blocks = (_joined(left), _joined(right)) if left else tuple(_joined((item,)) for item in right)
    expansion = Expansion(blocks, _joined(given), frozenset(t.text for t in rest), tuple(notes))
    _require_disjoint((*blocks, expansion.given))
    return expansion


def _items(side: Side, rest: list[Term]) -> tuple[Terms, ...]:
    """The side's items, with one for each term of ``rest`` in place of the dot."""
    items: list[Terms] = []
    for item in side.items:
        items += [item] if item else [(term,) for term in rest]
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
