"""The table of an analysis of variance, with a row for each term."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.checks import require_choice
from kstat.codes import are_levels
from kstat.errors import KstatError, first_few
from kstat.formula import Block, ModelFrame
from kstat.grams.routes import Rank
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import (
    RESAMPLES,
    Cluster,
    KernelChoice,
    NaAction,
    NullChoice,
    OneBandwidth,
    Seed,
)
from kstat.nulls.spectral import SMALLEST_P
from kstat.render.figures import Axis, Figure, Panel, row_bars
from kstat.render.numbers import count, listing, number, p_clause, percent
from kstat.render.text import omission_notes
from kstat.results import About, Description, Details, NullDistribution, Table
from kstat.results.data_figures import data_figure
from kstat.results.null_figures import NullFigures
from kstat.results.ordination import ordination_figures, shown_rows
from kstat.results.wording import noun, plain, rows_fact
from kstat.variance.design import EXACT_FIT, term_columns
from kstat.variance.model import LinearModel, read_left
from kstat.variance.nulls import against_f, judge
from kstat.variance.statistic import TermStatistic

# A sum of squares below this share of the total is rounding error.
ROUNDING = 1e-13
MOST_BARS, MOST_NULLS = 25, 4
# The route through matrices finds only by how much a draw passes the statistic, on its own scale.
EXCESS = "excess over the data"
ORDERS = {
    "margin": "Each term was added after all the others that do not contain it.",
    "terms": "The terms were added in the table's order.",
}
ABOUT = About(
    "The response's sum of squares was split among the terms of a linear model, as in PERMANOVA.",
    ("anderson2001", "mcardle2001"),
)
STUDENTISED = About(
    "A term was tested by its sum of squares over an estimate of that sum's null mean that does "
    "not assume equal spreads. In a balanced design this ratio is F.",
    ("brunner1997",),
)
COLUMNS = ("term", "df", "sum_sq", "r2", "statistic", "p_value", "null")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AnovaTable(Table):
    """The table of `anova`. `tidy` has a row for each term.

    Attributes
    ----------
    rest : DataFrame
        The rows "Residual" and "Total", with their ``df``, ``sum_sq`` and ``r2``.
    n, n_dropped : int
        The cases used, and the rows left out for missing values.
    """

    rest: pd.DataFrame
    n: int
    n_dropped: int

    def _describe(self) -> Description:
        table = pd.concat([self.frame, self.rest], ignore_index=True)[list(COLUMNS[:-1])]
        return replace(super()._describe(), table=table.rename(columns={"statistic": "F"}))

    def _stored(self) -> dict[str, object]:
        return super()._stored() | {"printed": self._table().to_dict("records")}


@entry_point
@documented(
    cite=(*ABOUT.references, "brunner1997", "freedman1983", "johnson1978", "rao1970", "wu1986")
)
def anova(
    formula: str,
    data: Any,
    *,
    by: Literal["margin", "terms"] = "margin",
    kernel: KernelChoice = None,
    bandwidth: OneBandwidth | None = None,
    scale: bool | None = None,
    exponent: float | None = None,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    rank: Rank = "auto",
    cluster: Cluster = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> AnovaTable:
    """Test each term of a linear model for columns, a kernel or any dissimilarity (PERMANOVA).

    Parameters
    ----------
    formula : str
        ``"y ~ a * b + x"``, with ``y1 + y2``, ``dist(Y, "bray")``, ``dist(D)`` or ``gram(K)`` for
        y. Terms are written as in R. What stands behind a bar is fitted first, and its categories
        are strata.
    by : "margin" or "terms", default "margin"
        Each term is added after all the others that do not contain it, or after those before it.
    kernel : str, Kernel or callable, optional
        Compares kernel means, and so whole distributions. By default means are compared.
    bandwidth : "median" or float, optional
        That of the kernel, which is Gaussian unless it is named.
    scale : bool, optional
        Whether to standardise the response's columns first. By default only a kernel does.
    exponent : float, optional
        The power of the distances that is summed: by default 2, or 1 under a kernel.
    null : "auto", "permutation", "bootstrap" or "spectral", default "auto"
        "auto" holds its level under unequal spreads. "permutation" permutes F, as PERMANOVA does,
        and assumes equal spreads. "bootstrap" gives the residuals random signs, and "spectral"
        takes the limit law.
    {shared}

    Returns
    -------
    AnovaTable
        ``tidy()`` has ``term``, ``df``, ``sum_sq``, ``r2``, ``statistic`` (F), ``p_value`` and the
        ``null`` that gave it. ``rest`` has the residual and the total.

    Notes
    -----
    Let G be the centred Gram matrix, or the centred matrix of −d²/2. Let H project on the q
    dimensions that a term adds, and M on the ν that the whole model leaves. Then

        R² = tr(HG)/tr(G),   F = (tr(HG)/q)/(tr(MG)/ν).

    The p-value is that of T = tr(HG)/Σᵢ dᵢ(MGM)ᵢᵢ, whose weights d make the two sums equal in
    expectation whatever the rows' spreads. In a balanced design T is F. The residuals of the rest
    of the model are permuted; if that gives 0.2 or less they also get random signs, T is set
    against an F law after a correction for skewness, and the largest p-value stands. With many rows
    the p-value is from T's limit law. With ``cluster`` the denominator sums the clusters' squared
    scores, and the clusters are resampled whole.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> table = kstat.anova("body_mass_g ~ species * sex", penguins, rng=1).tidy()
    >>> table[["term", "df", "r2", "statistic"]].round(3)
              term  df     r2  statistic
    0      species   2  0.666    749.016
    1          sex   1  0.172    387.460
    2  species:sex   2  0.008      8.757
    """
    call = Call.of(anova, locals())
    require_choice("by", by, ORDERS)
    source = call.source(crossed=True)
    model, response, unit, details = read_left(source.model_frame(), call)
    # A constant variable has been left out, with a note, and its terms go with it.
    variables = {variable.name: variable for variable in model.blocks[1].variables}
    blocks = {
        item: Block(kept)
        for product in source.products
        for item in product
        if (kept := tuple(variables[term.name] for term in item if term.name in variables))
    }
    terms = [[blocks[item] for item in p] for p in source.products if blocks.keys() >= set(p)]
    if not terms:
        raise KstatError(f"{formula!r} leaves no term to test; name one that varies")
    after = [
        range(at) if by == "terms" else [k for k, t in enumerate(terms) if not set(own) <= set(t)]
        for at, own in enumerate(terms)
    ]
    fitted = LinearModel.of(model, response, [term_columns(term, terms) for term in terms], after)
    total, df = fitted.total, fitted.design.residual_df
    residual = fitted.residual if abs(fitted.residual) > ROUNDING * total else 0.0
    if residual < 0:
        raise KstatError(
            f"{model.blocks[0].name} is so far from Euclidean that the residual sum of squares is "
            "negative; pass exponent=1, or fit fewer terms"
        )
    rows, generator = [], call.generator()
    for at, term in enumerate(terms):
        row, more = _tested(":".join(map(_name, term)), fitted, at, call, generator)
        rows.append(row)
        details += more
    squares, error = total * unit * unit, residual / total
    frame = pd.DataFrame(
        [(t, q, r2 * squares, r2, _f(r2, q, error, df), p, kind) for t, q, r2, p, kind, _ in rows],
        columns=COLUMNS,
    )
    bounded = tuple(at for at, (*_, own) in enumerate(rows) if own and own.is_bound)
    if frame["p_value"].isna().all():
        raise KstatError(details.notes[-1])
    rest = pd.DataFrame(
        [("Residual", df, error * squares, error), ("Total", model.cases - 1, squares, 1.0)],
        columns=COLUMNS[:4],
    )
    overlap = _overlap(frame, fitted, residual) if by == "margin" and not model.given else ()
    left = model.blocks[0]
    inner = response.take(shown_rows(model)).matrix() * unit * unit
    given = f", given {model.given.name}" if model.given else ""
    parts = (ABOUT, About(ORDERS[by]), *[STUDENTISED] * (null != "permutation"))
    return AnovaTable(
        title=f"Analysis of variance of {left.name}{given}",
        frame=frame,
        rest=rest,
        n=model.cases,
        n_dropped=model.n_dropped,
        bounded=bounded,
        summary=_finding(frame, {rows[at][0] for at in bounded})
        + f" {ORDERS[by]}" * (len(terms) > 1),
        facts=(
            ("Explained", percent(1 - residual / total), "by the whole model"),
            *((name.capitalize(), number(float(v))) for name, v in details.parameters.items()),
            rows_fact(model.cases, model.n_dropped, noun=noun(model)),
        ),
        notes=(*_model_notes(model, fitted), *overlap, *dict.fromkeys(details.notes)),
        figures={
            **ordination_figures(model, inner, groups=False),
            "shares": partial(_shares_figure, frame),
            **({"data": partial(data_figure, model)} if left.has_columns else {}),
            "null": partial(_null_figure, {row[0]: row[-1] for row in rows if row[-1]}),
        },
        about=sum(parts, About()) + _each_once(details.about),
        call=call.text(),
        seed=call.seed,
    )


def _f(share: float, df: int, residual_share: float, residual_df: int) -> float:
    """Infinite for a perfect fit, and NaN where there is nothing to divide."""
    with np.errstate(divide="ignore"):
        return float(np.divide(share * residual_df, residual_share * df))


def _name(block: Block) -> str:
    names = [variable.name for variable in block.variables]
    return names[0] if len(names) == 1 else f"cbind({', '.join(names)})"


def _each_once(about: About) -> About:
    sentences = dict.fromkeys(about.text.removesuffix(".").split(". "))
    return replace(about, text=". ".join(sentences) + ".")


def _tested(
    name: str, fitted: LinearModel, at: int, call: Call, rng: np.random.Generator
) -> tuple[tuple[Any, ...], Details]:
    """A term's name, degrees of freedom, R², p-value, kind of null and null; and more."""
    df, statistic = fitted.bases[at].shape[1], fitted.statistic(at, call.options.null)
    if not df:
        note = f"{name} has no test, as it is aliased: other terms already span all that it does."
        if fitted.scheme.strata is not None:
            note += " If it is constant within strata that are subjects, pass those as cluster=."
        return (name, 0, 0.0, np.nan, "", None), Details(notes=(note,))
    share = statistic.observed[0] / fitted.total
    if not statistic.weights.any():
        note = f"{name} has no test: the model leaves no replicates by which to judge it."
        return (name, df, share, np.nan, "", None), Details(notes=(note,))
    if abs(share) <= ROUNDING**2 or not statistic.reduced.squares.max() > ROUNDING**2:
        return (name, df, 0.0, 1.0, "", None), Details()
    null = judge(statistic, fitted.scheme, call.options, rng)
    details = null.details + Details(notes=tuple(_why_cautious(name, statistic, null)))
    # The figure shows only what gave the p-value, and a law yet to be computed would keep the data.
    kept = replace(null, limit=null.law if null.draws is None else None)
    if null.draws is not None and not np.isclose(null.observed, statistic.ratio, rtol=1e-3):
        kept = replace(kept, statistic_name=EXCESS)
    return (name, df, share, max(null.pvalue, SMALLEST_P), null.kind, kept), details


def _why_cautious(name: str, statistic: TermStatistic, null: NullDistribution) -> Iterator[str]:
    """A large F beside a large p-value would otherwise look like a mistake."""
    if null.pvalue <= 0.05 or statistic.design.clusters is not None:
        return
    pooled = replace(statistic, is_pooled=True)
    if pooled.ratio <= 1 or against_f(pooled).pvalue >= 0.01:
        return
    if null.draws is not None and not null.mc_error:
        yield f"The rows have only {len(null.draws):,} arrangements, which limits each p-value."
    elif not statistic.is_pooled:
        yield (
            f"The F of {name} rests on a few rows, or on widely spread ones, which its p-value "
            'allows for. If all spreads are known to be equal, pass null="permutation".'
        )


def _model_notes(model: ModelFrame, fitted: LinearModel) -> Iterator[str]:
    yield from (*model.notes, *omission_notes(model.n_dropped, noun(model)))
    design = fitted.design
    if model.cluster is not None and design.clusters is not None:
        yield (
            f"The p-values take the rows of each {model.cluster.name} as dependent: "
            f"{design.clusters.max() + 1:,} independent clusters. F does not."
        )
    alone = (design.leverages > 1 - EXACT_FIT) & (design.sizes[design.strata] > 1)
    if alone.any():
        yield (
            f"The model fits {count(int(alone.sum()), 'row')} exactly, as in a cell of one. The "
            "spread there is taken to be like that of the others."
        )
    right = (v for v in model.blocks[1].variables if v.kind == "numeric")
    if few := [v.name for v in right if are_levels(v.values, 5) and not are_levels(v.values, 2)]:
        yield f"Fitted as a slope: {first_few(few)}. For categories, write C({few[0]})."


def _overlap(frame: pd.DataFrame, fitted: LinearModel, residual: float) -> Iterator[str]:
    """Correlated terms may each look idle, though together they explain much."""
    whole, alone = 1 - residual / fitted.total, frame["r2"].sum()
    if whole - alone > max(whole / 2, 0.05):
        yield (
            f"The terms overlap. Together they explain {percent(whole)}, but what each adds to the "
            f"others sums to {percent(alone)}."
        )


def _finding(frame: pd.DataFrame, bounded: set[str]) -> str:
    rows = list(zip(frame["term"], frame["r2"], frame["p_value"], strict=True))
    found = sorted((row for row in rows if row[2] <= 0.05), key=lambda row: -row[1])
    untested = [term for term, _, p in rows if np.isnan(p)]
    caveat = f" There is no test of {first_few(untested)}." if untested else ""
    if not found:
        return f"No {'tested ' * bool(caveat)}term shows an effect at the 5% level.{caveat}"
    terms = [f"{t} (R² = {number(r2, 2)}, {p_clause(p, t in bounded)})" for t, r2, p in found[:3]]
    more = [count(len(found) - 3, "more term")] if len(found) > 3 else []
    return f"At the 5% level there is an effect of {listing(terms + more)}.{caveat}"


def _shares_figure(frame: pd.DataFrame) -> Figure:
    top = frame.nlargest(MOST_BARS, "r2")
    axes = (
        Axis("share of the sum of squares", unit="percent"),
        Axis(categories=[*map(plain, top["term"])]),
    )
    caption = (
        f"{plain(top['term'].iloc[0])} explains the most: R² = {number(top['r2'].iloc[0], 2)}."
    )
    return Figure("What each term explains", caption, [Panel([row_bars(top["r2"])], *axes)])


def _null_figure(nulls: dict[str, NullDistribution]) -> Figure | None:
    """A panel for each term, or for those with the smallest p-values."""
    shown = sorted(nulls, key=lambda term: nulls[term].pvalue)[:MOST_NULLS]
    panels = []
    for term, null in nulls.items():
        figures = NullFigures(null, null.observed, null.statistic_name, 0.05)
        if term in shown and (figure := figures.distribution()):
            title = f"{plain(term)} ({null.kind}, {p_clause(null.pvalue, null.is_bound)})"
            panels.append(replace(figure.panels[0], title=title))
    caption = (
        "What each term's statistic T would be by chance alone, under the null distribution that "
        "gave its p-value. T may differ from the table's F, which assumes independent rows of "
        "equal spread."
    )
    if any(nulls[term].statistic_name == EXCESS for term in shown):
        caption += " A draw's excess is above 0 just when its T exceeds the observed one."
    if len(shown) < len(nulls):
        caption += f" Of {len(nulls):,} terms, the {len(shown)} of smallest p-value are drawn."
    return Figure("The null distributions", caption, panels) if panels else None
