"""The figures of a contrast. ``labels`` map each group's name to its name in a sentence."""

import numpy as np
import pandas as pd

from kstat.arrays import Floats
from kstat.estimation.comparison import SCARCE, Comparison
from kstat.render.figures import Axis, Band, Bars, Dots, Figure, Intervals, Layer, Line, Panel, Rule
from kstat.render.numbers import confidence, listing, number, percent
from kstat.results.wording import plain

MOST_PANELS, MOST_CURVES, MOST_STEPS, BINS = 3, 7, 20, 25
NAMES = {"mean": "mean", "q50": "median"}


def differences_figure(frame: pd.DataFrame, labels: dict[str, str], level: float) -> Figure:
    """Each difference with its interval: a panel for each response, or one for all the shares."""
    reference, *others = labels
    each = [rows for _, rows in frame.groupby("response", sort=False)]
    is_shares = (frame["measure"] == "mean").all() and frame["conf_high"].abs().max() <= 1
    shown = [frame.head(20 * len(others))] if is_shares else each[:MOST_PANELS]
    panels = []
    for rows in shown:
        key = "response" if is_shares else "measure"
        names = list(rows[key].unique())
        ends = np.append(rows[["estimate", "conf_low", "conf_high"]], 0)
        low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
        limits = low - 0.06 * (high - low), high + 0.06 * (high - low)
        layers: list[Layer] = [Rule(x=0)]
        for at, group in enumerate(others[:MOST_CURVES]):
            own = rows[rows["group"] == group]
            places = np.arange(len(own)) + 0.6 * ((at + 0.5) / len(others[:MOST_CURVES]) - 0.5)
            drawn = (own[end].clip(*limits) for end in ("conf_low", "conf_high"))
            layers += [
                Intervals(places, *drawn, horizontal=True, color=at + 1),
                Dots(own["estimate"], places, color=at + 1, size=7, label=labels[group]),
            ]
        if not is_shares:
            names = [NAMES.get(name, f"{name[1:]}th percentile") for name in names]
        what = "mean" if is_shares else plain(rows["response"].iloc[0])
        across = Axis(f"{what}, less that of {labels[reference]}", limits=limits)
        panels.append(Panel(layers, across, Axis(categories=list(map(plain, names)))))
    caption = (
        f"Each group less {labels[reference]}, with {confidence(level)} intervals. To the right of "
        "the dashed line the group is higher."
    )
    if not is_shares and len(frame) > len(each) * len(others):
        caption += " If it were only shifted, the percentiles would differ by as much as the mean."
    if (not is_shares and len(each) > MOST_PANELS) or len(others) > MOST_CURVES:
        caption += " The table has those that are not drawn."
    return Figure("The differences", caption, panels)


def distributions_figure(
    distributions: pd.DataFrame, labels: dict[str, str], level: float
) -> Figure | None:
    """The first response's distribution functions and their differences, in their bands."""
    if distributions.empty:
        return None
    name = distributions["response"].iloc[0]
    rows, (reference, *_) = distributions[distributions["response"] == name], labels
    curves: list[Layer] = []
    gaps: list[Layer] = [Rule(y=0)]
    found = []
    for code, group in enumerate(list(labels)[: MOST_CURVES + 1]):
        own = rows[rows["group"] == group]
        curves += _banded(own[own["reference"].isna()], code, labels[group])
        if code:
            own = own[own["reference"].notna()]
            gaps += _banded(own, code, labels[group])
            for sign, is_clear in (("−", own["conf_high"] < 0), ("+", own["conf_low"] > 0)):
                if is_clear.any():
                    most = own.iloc[int((own["estimate"].abs() * is_clear).argmax())]
                    size = number(100 * abs(most["estimate"]), 2)
                    found.append(f"{number(most['value'])} ({labels[group]}: {sign}{size} points)")
    caption = (
        f"A curve that lies lower has higher values. Each panel's {confidence(level)} bands hold "
        f"at all of its {rows['value'].nunique()} points at once. "
    )
    if found:
        caption += (
            f"Of the differences whose band excludes 0, the widest are at {listing(found[:4])}."
        )
    else:
        caption += "Every difference's band includes 0."
    across = Axis(plain(name))
    panels = [
        Panel(curves, across, Axis("share at or below", unit="percent")),
        Panel(gaps, across, Axis(f"less that of {labels[reference]}", unit="percent")),
    ]
    return Figure("Distribution functions", caption, panels)


def _banded(rows: pd.DataFrame, color: int, label: str) -> list[Layer]:
    x, low, high = (rows[name].to_numpy() for name in ("value", "conf_low", "conf_high"))
    line = Line(x, rows["estimate"], color=color, label=label, steps=len(x) <= MOST_STEPS)
    if line.steps:
        x, low, high = x.repeat(2)[1:], low.repeat(2)[:-1], high.repeat(2)[:-1]
    return [Band(x, low, high, color=color), line]


def overlap_figure(comparison: Comparison, labels: list[str]) -> Figure:
    """The propensities of the scarcest groups: among their own rows, and among the others."""
    assert comparison.adjustment is not None
    population, codes = comparison.population, comparison.groups.values
    mass, is_pair = population.row_shares, len(labels) == 2
    chosen = (
        [1] if is_pair else np.sort(np.argsort(-comparison.scarcity, stable=True)[:MOST_PANELS])
    )
    panels, ranges = [], []
    for group in chosen:
        chance, is_own = comparison.adjustment.propensities[:, group], codes == group
        usual = float(mass @ is_own)
        top = 1.0 if is_pair and usual > 0.1 else min(1.0, 1.1 * float(chance.max()))

        def bars(rows: Floats, chance: Floats = chance, top: float = top) -> Floats:
            shares = np.histogram(chance, BINS, (0, top), weights=mass * rows)[0]
            return np.asarray(shares / shares.sum())

        at, width = (np.arange(BINS) + 0.5) * top / BINS, 0.9 * top / BINS
        rest = labels[0] if is_pair else "the others"
        layers: list[Layer] = [
            Bars(at, bars(is_own), width=width, color=int(group), label=labels[group]),
            Bars(at, -bars(~is_own), width=width, color=0 if is_pair else "muted", label=rest),
            Rule(x=SCARCE * usual),
            *[Rule(x=1 - SCARCE * (1 - usual))] * is_pair,
        ]
        across = Axis(f"chance of {labels[group]}", unit="percent", limits=(0, top))
        panels.append(Panel(layers, across, Axis("share of the group", unit="hidden")))
        ranges.append(f"{labels[group]} from {percent(chance.min())} to {percent(chance.max())}")
    caption = (
        f"The covariates put the chance of {', and of '.join(ranges)}. Beyond a dashed line a "
        "group is ten times rarer than overall, and its values there are mostly extrapolated. "
    )
    worst = float(comparison.scarcity.max())
    caption += (
        f"For one group that is {percent(worst)} of the rows." if worst else "No row is there."
    )
    return Figure("Overlap", caption, panels)
