"""The table, the words and the figures of a family of tests."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from kstat.arrays import Booleans, Floats, Integers
from kstat.render.figures import Axis, Bars, Color, Dots, Figure, Heat, Layer, Line, Panel
from kstat.render.numbers import count, listing, number, p_clause, percent
from kstat.results import About, Figures, Table
from kstat.results.null import is_bound_of, is_floor
from kstat.results.wording import level_label, plain
from kstat.studies.directions import SignedEffect, SignedEffects
from kstat.studies.multiplicity import ADJUSTMENTS, STEP_UP, HypothesisFamily

MOST_NAMED = 3
MOST_BARS = 25
MOST_IN_MAP = 40
MOST_WRITTEN = 8
MOST_POINTS = 1000
_DRAWN = ("permutation", "bootstrap")
_SIGNED = ("measure", "estimate", "conf_low", "conf_high")


def family_table(
    family: HypothesisFamily,
    columns: tuple[str, str],
    verb: str,
    title: str,
    about: About,
    notes: Sequence[str],
    signed: Callable[[Integers], SignedEffects],
    signed_pairs: tuple[int, int] | None = None,
    factor: str = "",
) -> Table:
    """The tests that were run, the strongest first.

    A pair's two names stand under ``columns``, and a finding is that they ``verb``. Effects
    that are ``signed`` are found for all pairs or, given the least and the most ``signed_pairs``,
    for the significant ones. If the names are groups, they are those of the ``factor``.
    """
    plan, adjusted = family.options, family.adjusted()
    sizes = np.abs(family.effect)
    order = family.ranking(adjusted)
    pairs, names, is_found = family.pairs[order], pd.Index(family.names), adjusted <= plan.alpha
    found = int(is_found.sum())
    effects = signed(order if signed_pairs is None else order[: np.clip(found, *signed_pairs)])
    places = np.minimum(np.arange(len(order)), len(effects))
    cells = zip(SignedEffect._fields, zip(*effects, SignedEffect(), strict=True), strict=True)
    frame = pd.DataFrame(
        {
            **{column: names.take(pairs[:, k]) for k, column in enumerate(columns)},
            **{name: getattr(family, name)[order] for name in ("n", "statistic", "effect")},
            "p_value": family.pvalue[order],
            "p_adjusted": adjusted[order],
            "significant": is_found[order],
            "null": family.null[order],
            **{name: pd.Index(values).take(places) for name, values in cells},
        },
        copy=False,
    )
    # A correlation has a sign, and a test of the user's may have no effect.
    has_effects, drawn = bool(np.isfinite(sizes[order]).all()), frame.assign(effect=sizes[order])
    method, *references = ADJUSTMENTS[plan.adjust]
    rate = (
        "expected share of false findings"
        if plan.adjust in STEP_UP
        else "chance of any false finding"
    )
    figures: Figures = {
        "map": partial(_heat_map, drawn, pairs, list(family.names)),
        "effects": partial(_effects, drawn, columns),
        "pvalues": partial(_quantile_plot, frame["p_value"].to_numpy(), found),
    }
    figures = figures if has_effects else {"pvalues": figures["pvalues"]}
    adjustment = (
        f"The p-values were adjusted for their number, {len(frame):,}, by {method}, which holds "
        f"the {rate} to {percent(plan.alpha)}."
    )
    adjustment += " Draws were added where a p-value was too coarse for that." * bool(
        family.draws.any()
    )
    intervals = (
        f"Each estimate has a {percent(1 - plan.alpha)} interval, which is not adjusted for the "
        "number of pairs."
    )
    has_signs = bool(frame["estimate"].notna().any())
    how, kind, best = f"adjusted by {method}", "adjusted", order[0]
    effect = f"effect {number(family.effect[best], 2)}, " if has_effects else ""
    if plan.adjust == "none":
        how = kind = "unadjusted"
        adjustment = "The p-values were not adjusted for their number."
    how_many = {0: "none", len(order): "all"}.get(found, f"{found:,}")
    tally = f"Of {len(order):,} pairs, {how_many} can"
    if len(order) == 1:
        tally = f"The one pair {'can' if found else 'cannot'}"
    strongest = listing([level_label(factor, n) if factor else n for n in names[pairs[0]]])
    bounded = tuple(
        int(row)
        for row in np.flatnonzero(family.draws[order])
        if family.null[test := order[row]] in _DRAWN
        and is_bound_of(family.pvalue[test], family.draws[test])
    )
    lead = "The evidence is strongest for" if found else "The smallest p-value is that of"
    return Table(
        title=title,
        frame=frame,
        summary=(
            f"{tally} be said to {verb} at the {percent(plan.alpha)} level, {how}. {lead} "
            f"{strongest} ({effect}{kind} {p_clause(adjusted[best], 0 in bounded)})."
        ),
        shown=(
            *columns,
            "n",
            *["effect"] * has_effects,
            "p_value",
            "p_adjusted",
            *_SIGNED * has_signs,
        ),
        bounded=bounded,
        facts=(
            ("Pairs tested", f"{len(frame):,}"),
            ("Significant", f"{found:,}", f"at {percent(plan.alpha)}, {kind}"),
            *([("Largest effect", number(sizes[order].max(), 2))] if has_effects else []),
        ),
        notes=(*notes, *_refusal_notes(family), *_coarseness_notes(family, adjusted)),
        figures=figures,
        about=about + About(adjustment, tuple(references)) + About(intervals * has_signs),
        call=family.call.text(),
        seed=family.call.seed,
    )


def _refusal_notes(family: HypothesisFamily) -> list[str]:
    refused = sorted(family.refusals)
    notes = [
        f"{family.label(test)} could not be tested: {family.refusals[test].rstrip('.')}."
        for test in refused[:MOST_NAMED]
    ]
    if len(refused) > MOST_NAMED:
        notes.append(f"In all, {len(refused):,} pairs could not be tested and are left out.")
    return notes


def _coarseness_notes(family: HypothesisFamily, adjusted: Floats) -> list[str]:
    drawn = np.flatnonzero((family.draws > 0) & (adjusted > family.options.alpha))
    lost = sum(
        family.null[test] != "spectral" and is_floor(family.pvalue[test], family.draws[test])
        for test in drawn
    )
    if not lost or family.options.adjust == "maxT":
        return []
    return [
        f"For {count(lost, 'pair')} no draw reached the statistic, yet the draws were too few for "
        'the p-value to survive the adjustment; raise n_resamples, or use adjust="maxT".'
    ]


def _heat_map(frame: pd.DataFrame, pairs: Integers, names: list[str]) -> Figure | None:
    """The effects of the significant pairs, among the names that have the strongest."""
    if (pairs[:, 0] == pairs[0, 0]).all() and len(pairs) > 1:
        return None
    shown = np.sort(pd.unique(pairs.ravel())[:MOST_IN_MAP])
    places = np.full(len(names), -1)
    places[shown] = np.arange(len(shown))
    inside = (places[pairs] >= 0).all(axis=1)
    (i, j), part = places[pairs[inside]].T, frame[inside]
    values = np.full((len(shown), len(shown)), np.nan)
    found = part["significant"].to_numpy()
    values[i, j] = values[j, i] = np.where(found, part["effect"], np.nan)
    texts = np.full(values.shape, "", dtype=object)
    texts[i, j] = texts[j, i] = np.where(
        found, part["effect"].map(lambda size: number(size, 2)), ""
    )
    is_written = len(shown) <= MOST_WRITTEN
    top = float(np.nanmax(values, initial=0)) or 1.0
    layers: list[Layer] = [
        Heat(
            values,
            label="effect size" * bool(found.any()),
            limits=(0, top),
            texts=texts.tolist() if is_written else None,
        )
    ]
    # A faint shade is hard to tell from none, so each kind of cell also has a mark.
    kinds: list[tuple[Booleans, str, Color]] = [(~found, "not significant", "muted")]
    for own, label, color in kinds if is_written else [(found, "significant", 1), *kinds]:
        across, down = np.append(i[own], j[own]), np.append(j[own], i[own])
        layers += [Dots(across, down, label=label, color=color, hollow=color != 1)] * bool(
            own.any()
        )
    axis = Axis(categories=[plain(names[k]) for k in shown])
    caption = (
        f"Significant pairs, {found.sum():,} of {len(part):,}, are shaded by their effect size."
        if found.any()
        else "No pair is significant, so none is shaded."
    )
    if not inside.all():
        caption += f" Of {len(names):,} names, the {len(shown)} with the strongest pairs are drawn."
    return Figure("Map of the pairs", caption, [Panel(layers, axis, axis)])


def _effects(frame: pd.DataFrame, columns: tuple[str, str]) -> Figure:
    top = frame.head(MOST_BARS).sort_values("effect", ascending=False, kind="stable")
    first, second = (top[column] for column in columns)
    shares_first = frame[columns[0]].nunique() == 1 and len(frame) > 1
    labels = (second if shares_first else first + " and " + second).tolist()
    effects, found = top["effect"].to_numpy(), top["significant"].to_numpy()
    kinds: list[tuple[Booleans, str, Color]] = [
        (found, "significant", 0),
        (~found, "not significant", "muted"),
    ]
    layers = [
        Bars(np.flatnonzero(own), effects[own], label=label, color=color, horizontal=True)
        for own, label, color in kinds
        if own.any()
    ]
    among = f" among the {len(top)} pairs with the smallest p-values" * (len(top) < len(frame))
    caption = (
        f"The largest effect{among} is {number(effects[0], 2)}, for "
        f"{plain(listing([first.iloc[0], second.iloc[0]]))}."
    )
    if not found[0]:
        caption += " It is not significant, and chance could explain it."
    names = Axis(categories=[*map(plain, labels)])
    return Figure("Effect sizes", caption, [Panel(layers, Axis("effect size"), names)])


def _quantile_plot(pvalues: Floats, found: int) -> Figure | None:
    if len(pvalues) < 10:
        return None
    ranks = np.unique(np.geomspace(1, len(pvalues), MOST_POINTS).round().astype(np.intp))
    expected = -np.log10(ranks / (len(pvalues) + 1))
    observed = -np.log10(np.maximum(np.sort(pvalues)[ranks - 1], np.finfo(float).eps))
    layers: list[Line | Dots] = [
        Line([0, expected[0]], [0, expected[0]], label="chance", color="muted", dashed=True),
        Dots(expected, observed),
    ]
    caption = (
        "Dots above the line are p-values smaller than chance gives. Of the "
        f"{len(pvalues):,} unadjusted p-values, chance would put {number(len(pvalues) / 20, 2)} at "
        f"0.05 or less, and the data put {np.count_nonzero(pvalues <= 0.05):,} there. In the end "
        f"{f'{found:,}' if found else 'none'} {'are' if found > 1 else 'is'} significant."
    )
    panel = Panel(layers, Axis("−log₁₀ p by chance"), Axis("−log₁₀ p observed"))
    return Figure("The p-values against chance", caption, [panel])
