"""The balance of covariates between groups, before and after weighting or matching.

A standardised difference is a difference in means over √(Σ_g s_g²/G), where the s_g² are the G
groups' variances before any weighting or matching. One denominator serves both columns, so that
they differ only where the means do (Stuart 2010; Austin and Stuart 2015).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from kstat.errors import KstatError, first_few
from kstat.estimation.comparison import Comparison, ResponseColumn
from kstat.formula import ModelFrame
from kstat.formula.terms import Terms
from kstat.masses import mean
from kstat.render.figures import Axis, Dots, Figure, Layer, Panel, Rule
from kstat.render.numbers import count, number
from kstat.results import About, Description, Table
from kstat.results.groups import measures
from kstat.results.wording import plain
from kstat.runtime import parallel_map

# Cited: the usual bound on a negligible standardised difference (Austin and Stuart 2015).
NEGLIGIBLE = 0.1
MOST_DRAWN, MOST_NOTES = 40, 3
COLUMNS = ("variable", "difference_before", "difference_after", "smd_before", "smd_after")

ABOUT = About(
    "Balance was measured by each covariate's difference in means over its pooled standard "
    "deviation before any weighting or matching.",
    ("stuart2010", "austin2015"),
)


ModelOf = Callable[[Terms], ModelFrame]


def balance_frame(
    before: ModelOf, after: ModelOf, covariates: Sequence[Terms], how: str
) -> tuple[pd.DataFrame, list[str]]:
    """From each covariate against the groups, the worst before coming first; and notes.

    A covariate that cannot be compared afterwards keeps its rows, which have NaN there.
    """
    causes: dict[str, str] = {}

    def rows_of(covariate: Terms) -> list[tuple[object, ...]]:
        earlier, later = [], None
        try:
            first = before(covariate)
            if not (earlier := _responses(first)):
                raise KstatError("it has no mean, or too many categories")
            later = _gaps_after(first, after(covariate))
        except KstatError as error:
            causes[covariate[0].name] = str(error).split(". ")[0].rstrip(".")
        return [_row(response, later) for response in earlier]

    found = parallel_map(rows_of, covariates, "Balance", is_small=True)
    frame = pd.DataFrame(chain.from_iterable(found), columns=list(COLUMNS))
    worst_first = frame.sort_values("smd_before", key=abs, ascending=False, kind="stable")
    notes = [
        f"The balance of {first_few([name for name in causes if causes[name] == cause], 10)} "
        f"after {how} is not known: {cause}."
        for cause in dict.fromkeys(causes.values())
    ]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"In all, that of {count(len(causes), 'covariate')} is not known."]
    return worst_first.reset_index(drop=True), notes


def _gaps_after(before: ModelFrame, after: ModelFrame) -> dict[str, float]:
    [groups], [left] = before.blocks[1].variables, after.blocks[1].variables
    if lost := [level for level in groups.levels if level not in left.levels]:
        raise KstatError(f"no row of the group {first_few(lost)} is left that has it")
    return {response.name: _gap(response) for response in _responses(after)}


def _row(response: ResponseColumn, later: dict[str, float] | None) -> tuple[object, ...]:
    spread = _pooled_deviation(response)
    # A level that matching has left out altogether has a share of 0 in every group.
    gaps = _gap(response), np.nan if later is None else later.get(response.name, 0.0)
    return plain(response.name), *gaps, *(gap / spread if spread else np.nan for gap in gaps)


def _responses(model: ModelFrame) -> list[ResponseColumn]:
    comparison = Comparison.of(model)
    return [each for v in measures(comparison.model.blocks[0]) for each in comparison.responses(v)]


def _gap(response: ResponseColumn) -> float:
    """The second group's mean less the first's or, of more groups, the range of their means."""
    means = response.means
    return float(means[1] - means[0] if len(means) == 2 else np.ptp(means))


def _pooled_deviation(response: ResponseColumn) -> float:
    """A share p has the variance p(1 - p), and a number the unbiased one."""
    variances = []
    for group, centre in zip(response.groups, response.means, strict=True):
        cases = group.counts.sum()
        bessel = 1 if response.is_binary or cases < 2 else cases / (cases - 1)
        variances.append(bessel * mean((response.values[group.rows] - centre) ** 2, group.counts))
    return float(np.sqrt(np.mean(variances)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BalancedScreen(Table):
    """A screen of covariates against groups that are weighted or matched.

    Attributes
    ----------
    balance : DataFrame
        A row for each column or level: the groups' ``difference_before`` and ``difference_after``,
        and the standardised differences ``smd_before`` and ``smd_after``. Those after are NaN
        where the groups can no longer be compared, and a note says why.
    """

    balance: pd.DataFrame
    _how: str
    _sign: str

    @classmethod
    def of(cls, table: Table, balance: pd.DataFrame, how: str, sign: str) -> "BalancedScreen":
        """``how`` is "weighting" or the like, and ``sign`` says what a difference is."""
        own = {name: getattr(table, name) for name in table.__dataclass_fields__}
        own["figures"] = {"balance": partial(_figure, balance, how, sign), **table.figures}
        own["about"] = table.about + ABOUT
        own["summary"] = f"{table.summary} {_finding(balance, how)}"
        return cls(**own, balance=balance, _how=how, _sign=sign)

    def _describe(self) -> Description:
        return replace(super()._describe(), groups=self._captioned, groups_title="Balance")

    def _captioned(self) -> tuple[pd.DataFrame, str]:
        return self.balance, (
            f"Balance before and after {self._how}. A difference is {self._sign}, and smd is that "
            "over the pooled standard deviation before."
        )

    def _stored(self) -> dict[str, object]:
        return super()._stored() | {"balance": self.balance.to_dict("records")}


def _finding(balance: pd.DataFrame, how: str) -> str:
    before, after = balance["smd_before"].abs(), balance["smd_after"].abs()
    worst, unknown = balance["variable"].iloc[int(after.fillna(0).argmax())], after.isna().sum()
    start = (
        f"Of {count(len(balance), 'standardised difference')} between the groups, "
        f"{(before > NEGLIGIBLE).sum():,} exceeded {NEGLIGIBLE} before {how}"
    )
    if unknown == len(after):
        return f"{start}; none is known after it."
    rest = f" For {unknown:,} it is not known." if unknown else ""
    return (
        f"{start} and {(after > NEGLIGIBLE).sum():,} after it, when the largest was "
        f"{number(after.max(), 2)} ({worst}).{rest}"
    )


def _figure(balance: pd.DataFrame, how: str, sign: str) -> Figure:
    sizes = balance[["smd_before", "smd_after"]].abs().max(axis=1)
    shown = balance.loc[sizes.nlargest(MOST_DRAWN).index].sort_index()
    at = np.arange(len(shown))
    layers: list[Layer] = [
        Rule(x=0.0, dashed=False),
        Rule(x=-NEGLIGIBLE),
        Rule(x=NEGLIGIBLE, label=f"±{NEGLIGIBLE}"),
        Dots(shown["smd_before"], at, label="before", color="muted", size=7, hollow=True),
        Dots(shown["smd_after"], at, label=f"after {how}", size=7),
    ]
    caption = f"{_finding(balance, how)} A difference is {sign}."
    if len(shown) < len(balance):
        caption += f" The {len(shown)} largest are drawn."
    names = Axis(categories=shown["variable"].tolist())
    return Figure("Balance", caption, [Panel(layers, Axis("standardised difference"), names)])
