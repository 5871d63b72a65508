"""A test's question and answer in plain words."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kstat.formula import ModelFrame
from kstat.render.numbers import (
    capitalised,
    confidence,
    count,
    listing,
    number,
    p_bounded,
    p_clause,
)
from kstat.results.records import About, Question

if TYPE_CHECKING:
    from kstat.results.htest import HTest

_GRADES = ((0.001, "very strong"), (0.01, "strong"), (0.05, "moderate"), (0.1, "only weak"))
_LONGEST_LIST = 70
# A call that only says how to read its one argument, which may hold calls of its own.
_MARKER = re.compile(r"(?<![\w.`])(?:C|I|text|factor|as\.factor)\(((?:[^(),]|\([^()]*\))+)\)")
_COMPARISON = re.compile(r"([^<>=!&|]+) (<=|>=|==|!=|<|>) ([^<>=!&|]+)")
_SIGNS = {"<": "<≥", ">": ">≤", "<=": "≤>", ">=": "≥<", "==": "=≠", "!=": "≠="}
_BARE_VALUE = re.compile(r"-?[\d.]+|True|False")
_DEGREES_OF_FREEDOM = ("df", "denom df")
# The questions about one block: the heading, the claim, and what may have gone unseen.
_OF_ONE_BLOCK = {
    "fit": ("Does {} follow {}", "that {} departs from {}", "A departure"),
    "mean": ("Does the mean of {} differ from {}", "that the mean of {} is not {}", "A difference"),
    "centre": ("Is {} centred away from {}", "that {} is not symmetric about {}", "A shift"),
    "serial": ("Does {} depend on its past", "that {} depends on its past", "A dependence"),
    "change": ("Did {} change", "that the distribution of {} changed", "A change"),
}
# What the conditional test's components see, but for a plain relation of the means.
_COMPONENTS = {
    "spread": "a relation that involves the spread of one side or both",
    "varying with z": "a relation that changes with what is given",
    "detail": "a curved or fine-grained relation",
}
_NULL_NAMES = {
    "permutation": "permutation null",
    "bootstrap": "bootstrap null",
    "spectral": "limit law",
    "gamma": "gamma approximation",
    "asymptotic": "reference distribution",
}


def plain(name: str) -> str:
    """A name for prose, in which C(arm) is just arm."""
    return _MARKER.sub(lambda call: f"({call[1]})" if " + " in call[1] else call[1], name)


def condition(name: str, level: str) -> str:
    """That a variable takes a value: arm = drug or, for a comparison that fails, age ≤ 65."""
    name = plain(name)
    if level in ("True", "False") and (parts := _COMPARISON.fullmatch(name)):
        return f"{parts[1]} {_SIGNS[parts[2]][level == 'False']} {parts[3]}"
    return f"{name} = {level}"


def level_label(name: str, level: str) -> str:
    """A group in a sentence, where a bare 0 or True would say nothing."""
    return condition(name, level) if _BARE_VALUE.fullmatch(level) else level


def noun(model: ModelFrame) -> str:
    """What its size counts: under counts= cases, even once a row has been repeated for each."""
    is_counted = model.counts is not None or (model.rows[1:] == model.rows[:-1]).any()
    return "case" if is_counted else "row"


def terms_listed(block: str) -> str:
    """A block's terms in a sentence."""
    return listing(_terms(block))


def _terms(block: str) -> list[str]:
    """A block's terms: in a sentence, a plus sign would read as a sum."""
    terms: list[str] = []
    for piece in plain(block).split(" + "):
        if terms and terms[-1].count("(") > terms[-1].count(")"):
            terms[-1] += f" + {piece}"
        else:
            terms.append(piece)
    return _few(terms)


def _few(names: list[str]) -> list[str]:
    if len(names) > 3 and sum(map(len, names)) + 2 * len(names) > _LONGEST_LIST:
        return [*names[:2], f"{len(names) - 2:,} other variables"]
    return names


def _among(question: Question) -> str:
    """All the blocks, with brackets round those of several terms."""
    blocks = [_terms(block) for block in question.blocks]
    return listing(_few([t[0] if len(t) == 1 else f"({', '.join(t)})" for t in blocks]))


def _given(question: Question) -> str:
    return f", given {terms_listed(question.given)}" if question.given else ""


def _relation(aspect: str) -> str:
    return f"{'an' if aspect[0] in 'aeiou' else 'a'} {aspect} association"


def _of_one_block(question: Question, part: int) -> str:
    terms = _few([term for block in question.blocks for term in _terms(block)])
    subject = terms[0] if len(terms) == 1 else f"({', '.join(terms)})"
    return _OF_ONE_BLOCK[question.kind][part].format(subject, question.aspect)


def ask(question: Question) -> str:
    """The question, as a heading."""
    given, aspect = _given(question), question.aspect
    if question.kind in _OF_ONE_BLOCK:
        return f"{_of_one_block(question, 0)}{given}?"
    if question.kind == "joint":
        return f"Is there any dependence among {_among(question)}{given}?"
    left, right = map(_terms, question.blocks)
    if question.kind == "groups":
        subject = f"Does the {aspect} of" if aspect else "Does" if len(left) == 1 else "Do"
        return f"{subject} {listing(left)} differ by {listing(right)}{given}?"
    if aspect:
        return f"Is there {_relation(aspect)} between {_among(question)}{given}?"
    return (
        f"{'Is' if len(left) == 1 else 'Are'} {listing(left)} related to {listing(right)}{given}?"
    )


def _claim(question: Question) -> str:
    given, aspect = _given(question), question.aspect
    if question.claim:
        return f"that {question.claim}{given}"
    if question.kind in _OF_ONE_BLOCK:
        return _of_one_block(question, 1) + given
    if question.kind == "groups":
        left, right = map(_terms, question.blocks)
        aspect = aspect or ("distribution" if len(left) == 1 else "joint distribution")
        return f"that the {aspect} of {listing(left)} differs by {listing(right)}{given}"
    if question.kind == "joint":
        return f"of dependence among {_among(question)}{given}"
    return f"of {_relation(aspect) if aspect else 'dependence'} between {_among(question)}{given}"


def evidence(pvalue: float) -> str:
    """How much a p-value says against the null."""
    return next((word for level, word in _GRADES if pvalue <= level), "no clear") + " evidence"


def _interval(test: "HTest") -> str:
    if test.conf_int is None:
        return ""
    low, high = map(test.spell_effect, test.conf_int)
    return f"{confidence(test.conf_level)} CI {low} to {high}"


def effect_phrase(test: "HTest") -> str | None:
    """The effect with its interval, if the test has one."""
    if test.effect is None:
        return None
    value = f"{test.effect_name} = {test.spell_effect(test.effect)}"
    return ", ".join(filter(None, [value, _interval(test)]))


def _degrees(test: "HTest") -> list[str]:
    chosen = ((name, v) for name, v in test.parameters.items() if name in _DEGREES_OF_FREEDOM)
    return [f"{name} = {v if isinstance(v, str) else number(v)}" for name, v in chosen]


def answer(test: "HTest", shown: Sequence[str] = ()) -> str:
    """The finding, what its figures have ``shown``, and its numbers, fit to paste into a paper."""
    p = p_clause(test.pvalue, test.null.is_bound)
    if test.null.is_at_design_floor:
        p += ", the least that this design allows"
    values = [f"{test.statistic_name} = {number(test.statistic)}", *_degrees(test), p]
    figures = f"{test.method.partition(', ')[0]}: {', '.join(values)}"
    effect = effect_phrase(test) if test.effect_name != test.statistic_name else _interval(test)
    effective = "" if test.n_effective is None else f", effective n = {test.n_effective:,.0f}"
    details = "; ".join(filter(None, [figures, effect, f"n = {test.n:,}{effective}"]))
    sentences = [f"The data give {evidence(test.pvalue)} {_claim(test.question)}."]
    sentences += [plain(test.direction), *shown]
    is_placed = False
    if groups := test.groups:
        # A signed estimate with an interval says by how much, unless it is a ratio of odds.
        is_sized = bool(test.direction and test.conf_int)
        is_odds = groups.is_binary and test.question.aspect is None
        told, is_placed = groups.told(means=not is_sized or is_odds)
        sentences += told
    if test.pvalue <= 0.05 and (kind := _COMPONENTS.get(str(test.parameters.get("component")))):
        sentences.append(f"The evidence is strongest for {kind}.")
    if not (is_placed and "finding" in test.figures):
        sentences.append(test.finding)
    sentences.append(f"{details}.")
    if (test.direction or test.question.claim) and test.alternative != "two.sided":
        stated = "" if test.question.claim else f": {test.hypothesis or test.alternative}"
        sentences.append(f"The alternative was one-sided{stated}.")
    if test.pvalue > 0.05:
        thing = "A difference" if test.question.kind == "groups" else "A relation"
        thing = _OF_ONE_BLOCK.get(test.question.kind, (thing,))[-1]
        sentences.append(f"{thing} may still exist that this test and sample cannot detect.")
    return " ".join(filter(None, sentences))


def _is_drawn(test: "HTest") -> bool:
    return test.null.draws is not None and test.null.kind in ("permutation", "bootstrap")


def _source(test: "HTest") -> str:
    null = test.null
    if not _is_drawn(test):
        return "exact" if null.kind == "permutation" else f"from the {_NULL_NAMES[null.kind]}"
    if null.is_beyond_draws:
        return f"from a limit law, beyond all {null.counted}"
    if null.is_joined:
        return f"from {null.counted}, allowing for the whole search"
    if null.is_bound:
        return f"the floor for {null.counted}"
    if null.is_at_design_floor:
        return f"the floor of this design, from {null.counted}"
    error = f"± {number(null.mc_error, 1)}" if null.mc_error else "exact"
    return f"{error}, from {null.counted}" if null.mc_error or null.is_exhaustive else null.counted


def account(test: "HTest") -> About:
    """The last sentences of the Methods: how much data and how many draws there were."""
    text = f"The test used {count(test.n, test.noun)}"
    if test.n_dropped:
        text += f" (another {test.n_dropped:,} had missing values)"
    if not _is_drawn(test) or (draws := test.null.draws) is None:
        return About(f"{text}.")
    null = test.null
    text += f" and {'all ' * null.is_exhaustive}{null.counted}."
    if null.is_beyond_draws:
        return About(f"{text} None went as far as the data, so a limit law gave the p-value.")
    if null.n_planned > len(draws) and not null.is_exhaustive and not null.is_joined:
        text += (
            f" Drawing stopped short of the {null.n_planned:,} planned, as more could not have "
            "changed the conclusion."
        )
        return About(text, ("besag1991",))
    return About(text)


def facts(test: "HTest") -> tuple[tuple[str, ...], ...]:
    """The headline figures, each a label, a value and a gloss."""
    found = [("p-value", p_bounded(test.pvalue, test.null.is_bound), _source(test))]
    if test.effect is not None and test.effect_name != test.statistic_name:
        label = test.effect_name
        if label == "effect":
            label = f"{'Adjusted effect' if test.question.given else 'Effect size'}, from 0 to 1"
        label = capitalised(label) if " " in label or test.is_effect_time else label
        found.append((label, test.spell_effect(test.effect), _interval(test)))
    found.append(rows_fact(test.n, test.n_dropped, test.n_effective, test.noun))
    degrees = ", ".join(_degrees(test))
    return (*found, (f"Statistic {test.statistic_name}", number(test.statistic, 4), degrees))


def rows_fact(
    n: int, n_dropped: int, n_effective: float | None = None, noun: str = "row"
) -> tuple[str, str, str]:
    """The headline figure on the rows, or the cases, that were used."""
    gloss = f"{n_dropped:,} left out for missing values" if n_dropped else "no missing values"
    if n_effective is not None:
        gloss = f"weighted, worth {n_effective:,.0f}; {gloss}"
    return f"{capitalised(noun)}s", f"{n:,}", gloss
