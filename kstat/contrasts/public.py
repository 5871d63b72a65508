"""By how much groups differ, in the response's own units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats
from kstat.conditional import require_use_of_regressor
from kstat.conditional.arrangement import as_columns
from kstat.contrasts.figures import differences_figure, distributions_figure, overlap_figure
from kstat.errors import KstatError
from kstat.estimation.comparison import NOTED_SHARE, Comparison, ResponseColumn
from kstat.estimation.differences import QUANTILES, Estimates
from kstat.formula import Block, ModelFrame, Variable
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, Cluster, NaAction, Seed
from kstat.regression.covariates import Regressor
from kstat.render.figures import Figure
from kstat.render.numbers import capitalised, confidence, count, listing, number
from kstat.render.text import LONGEST_NOTE, abridged, omission_notes
from kstat.results import About, Description, Table
from kstat.results.groups import (
    BY_CHANCE,
    MOST_DESCRIBED,
    MOST_GROUPS,
    MOST_LEVELS,
    group_label,
    group_values,
    mean_clause,
    measures,
    rows_caption,
    rows_table,
    where_sentence,
)
from kstat.results.wording import noun, plain, rows_fact, terms_listed
from kstat.runtime import checkpoint, parallel_map

MEASURES = ("mean", *(f"q{100 * share:.0f}" for share in QUANTILES))
BAND_COLUMNS = ("response", "group", "reference", "value", "estimate", "conf_low", "conf_high")
MOST_DRAWN = 6
# With fewer independent units in a group, by Satterthwaite's count, an interval gets a note.
FEW_UNITS = 5

ADJUSTED = About(
    "Each group was standardised to the covariates of all the rows, by augmented inverse-"
    "probability weighting. The propensity and the response were regressed on functions of the "
    "covariates. Standard errors come from the influence function, corrected for leverage, and "
    "the intervals allow for what a search for those functions may have missed.",
    ("robins1994", "kang2007", "belloni2014"),
)
IN_STRATA = About(
    "The groups were compared within strata of them, each of which counts by its size."
)
CAUTION = About("The differences are effects only if nothing else sways both group and response.")
INTERVALS = About(
    "Means have Student's intervals with Satterthwaite's degrees of freedom, and shares Jeffreys'. "
    "Two groups' limits were joined by the method of variance estimates recovery.",
    ("welch1947", "brown2001", "zou2008"),
)
OF_QUANTILES = About(
    "Quantiles have Woodruff's intervals. Each interval holds alone, but what is said of where the "
    "groups differ allows for the five quantiles by Bonferroni's rule. The bands on the "
    "distribution functions hold at all their points at once.",
    ("woodruff1952", "montielolea2019"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Contrast(Table):
    """The differences between groups that `contrast` estimates.

    Attributes
    ----------
    group_table : DataFrame
        The rows used and left out in each group, with its own mean and quartiles.
    distributions : DataFrame
        The share at or below each ``value``, with its band: of each group where ``reference`` is
        missing, and otherwise of the group less the reference.
    propensity : DataFrame or None
        Given z, the chance of each group for each row used, indexed by its position in the data.
    """

    group_table: pd.DataFrame
    group_caption: str
    distributions: pd.DataFrame
    propensity: pd.DataFrame | None

    def _describe(self) -> Description:
        return replace(super()._describe(), groups=self._groups)

    def _groups(self) -> tuple[pd.DataFrame, str]:
        return self.group_table, self.group_caption


@entry_point
@documented(cite=(*(ADJUSTED + INTERVALS + OF_QUANTILES).references, "korn1998"))
def contrast(
    formula: str,
    data: Any,
    *,
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    regressor: Regressor = "auto",
    cluster: Cluster = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Contrast:
    """Estimate by how much each group differs from the first: in the mean, and at five quantiles.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, ``"y1 + y2 ~ group"``, or ``"y ~ group | z1 + z2"`` to adjust for z. A
        response with two values has only a mean. A factor has the share of each level, and an
        ordered one the share at each level or above.
    n_resamples : int, default 9999
        The draws that set the width of the bands. Nothing else is random.
    {shared}

    Returns
    -------
    Contrast
        ``tidy()`` has ``response``, ``group``, ``reference``, ``measure`` ("mean", "q10", "q25",
        "q50", "q75" or "q90"), ``estimate``, ``conf_low`` and ``conf_high``. An end is infinite
        if a group has too few rows to bound it. ``distributions`` has the distribution functions
        with their simultaneous bands.

    Notes
    -----
    Given z, the mean of group g is the one that all the rows would have in that group:

        (1/n) Σᵢ [μ̂(zᵢ) + 1{gᵢ = g}·(yᵢ − μ̂(zᵢ))/π̂(zᵢ)],

    where μ̂ is the regression of y on z in the group and π̂ the group's propensity. Its bias is of
    the order of the product of their errors. Both use functions of z that the regressions of
    `kci_test` learn, and μ̂ is fitted with the weights 1/π̂. The estimate is then Σ aᵢyᵢ for weights
    a that balance those functions, and the same weights give the distribution function and its
    quantiles. The intervals allow for a bias in proportion to how much the learners had to search.
    Groups that hardly overlap in z are refused.

    With no z the means have Welch's interval. A quantile is the inverse of the distribution
    function, averaged where that is flat (type 2 in R). Under ``cluster`` and ``weights`` the
    variance is that of the clusters' weighted scores, with Satterthwaite's degrees of freedom.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> table = kstat.contrast("body_mass_g ~ sex | species", penguins).tidy()
    >>> table.loc[0, ["group", "measure"]].tolist(), round(table.loc[0, "estimate"])
    (['male', 'mean'], 668)
    """
    call = Call.of(contrast, locals())
    model = _model_frame(call)
    comparison = Comparison.of(model, regressor)
    estimate = partial(_estimate, call, comparison)
    variables = measures(comparison.model.blocks[0])
    parts = parallel_map(estimate, variables, "Responses", is_small=len(variables) < 8)
    return _result(call, model, comparison, [each for part in parts for each in part])


def _model_frame(call: Call) -> ModelFrame:
    require_use_of_regressor(call)
    model = call.model_frame(groups=True)
    [groups] = model.blocks[1].variables
    if len(groups.levels) > MOST_GROUPS:
        raise KstatError(
            f"{groups.name} makes {len(groups.levels):,} groups, and contrast takes at most "
            f"{MOST_GROUPS}; merge some or, if its values are measurements, cut them into a few"
        )
    if len(groups.levels) > max(model.cases / 2, 2):
        raise KstatError(
            f"{groups.name} makes {len(groups.levels):,} groups of {model.cases:,} rows. Groups "
            'go on the right, as in "y ~ group"; cut measurements into a few'
        )
    for variable in model.blocks[0].variables:
        if not measures(Block((variable,))):
            raise KstatError(
                f"{variable.name} has no mean: contrast takes numbers, and factors of at most "
                f"{MOST_LEVELS} levels. kernel_test can tell whether the groups differ in it"
            )
    return replace(model, given=model.given and as_columns(model.given))


@dataclass(frozen=True, eq=False)
class _Estimated:
    """What is kept of one response.

    Each group but the first has a clause on its mean, a sentence on where it differs, and whether
    the mean differs clearly.
    """

    name: str
    is_share: bool
    rows: pd.DataFrame
    bands: pd.DataFrame | None
    sentences: list[tuple[str, str, bool]]
    values: dict[str, Any]
    least_df: float


def _estimate(call: Call, comparison: Comparison, variable: Variable) -> list[_Estimated]:
    return [_estimated(call, comparison, each) for each in comparison.responses(variable)]


def _estimated(call: Call, comparison: Comparison, response: ResponseColumn) -> _Estimated:
    alpha, levels = 1 - call.options.conf_level, comparison.groups.levels
    rows, sentences = [], []
    for group in range(1, len(levels)):
        checkpoint()
        labels = group_label(comparison.groups, group), group_label(comparison.groups, 0)
        gaps, where = [response.mean_difference(group, 0, alpha)], ""
        if not response.is_binary:
            gaps.append(response.quantile_differences(group, 0, alpha))
            at_once = response.quantile_differences(group, 0, alpha / len(QUANTILES))
            where = where_sentence(response.name, at_once, labels)
        cells = {name: np.concatenate([_cells(g)[name] for g in gaps]) for name in _cells(gaps[0])}
        names = {"response": response.name, "group": levels[group], "reference": levels[0]}
        rows.append(pd.DataFrame(names | {"measure": MEASURES[: len(cells["estimate"])]} | cells))
        clause = mean_clause(response, gaps[0], labels, f"{confidence(1 - alpha)} CI")
        is_doubtful = bool(gaps[0].value[0] and not gaps[0].sign[0])
        sentences.append((clause + BY_CHANCE * is_doubtful, where, bool(gaps[0].sign[0])))
    return _Estimated(
        response.name,
        response.is_share,
        pd.concat(rows),
        None if response.is_binary else _bands(call, levels, response),
        sentences,
        group_values(comparison.model, response),
        min(mean.df for mean in response.groups),
    )


def _cells(estimates: Estimates) -> dict[str, Floats]:
    return {"estimate": estimates.value, "conf_low": estimates.low, "conf_high": estimates.high}


def _bands(call: Call, levels: Sequence[str], response: ResponseColumn) -> pd.DataFrame:
    options = call.options
    bands = response.bands(1 - options.conf_level, options.n_resamples, call.generator())
    names = [*((level, None) for level in levels), *((level, levels[0]) for level in levels[1:])]
    return pd.concat(
        pd.DataFrame(
            {"response": response.name, "group": group, "reference": reference}
            | {"value": bands.places}
            | _cells(curve)
        )
        for (group, reference), curve in zip(names, bands.curves + bands.differences, strict=True)
    )


def _result(
    call: Call, model: ModelFrame, comparison: Comparison, parts: list[_Estimated]
) -> Contrast:
    groups, adjustment, level = comparison.groups, comparison.adjustment, call.options.conf_level
    frame = pd.concat([part.rows for part in parts], ignore_index=True)
    bands = [part.bands for part in parts if part.bands is not None]
    distributions = pd.concat(bands or [pd.DataFrame(columns=BAND_COLUMNS)], ignore_index=True)
    labels = {name: group_label(groups, code) for code, name in enumerate(groups.levels)}
    figures: dict[str, Callable[[], Figure | None]] = {
        "differences": partial(differences_figure, frame, labels, level),
        "distributions": partial(distributions_figure, distributions, labels, level),
    }
    about, propensity, given = About("Each group was compared with the first."), None, ""
    if adjustment is not None:
        given = terms_listed(adjustment.given.name)
        names = listing([plain(variable.name) for variable in adjustment.given.variables])
        about += About(f"The covariates were {abridged(names, LONGEST_NOTE)}.")
        about += (IN_STRATA if adjustment.is_saturated else ADJUSTED) + CAUTION
        propensity = pd.DataFrame(adjustment.propensities, comparison.model.rows, groups.levels)
        if not (adjustment.sets and adjustment.is_saturated):
            figures["overlap"] = partial(_drawn, overlap_figure(comparison, [*labels.values()]))
    used = comparison.model
    values = [part.values for part in parts[:MOST_DRAWN]]
    title = f"How much does {terms_listed(model.blocks[0].name)} differ by {plain(groups.name)}"
    if len(model.blocks[0].variables) > 1:
        title = title.replace("does", "do", 1)
    return Contrast(
        title=f"{title}{f', given {given}' if given else ''}?",
        frame=frame,
        summary=_summary(parts, given, model.weights is not None),
        facts=(
            *_facts(parts, labels, level),
            rows_fact(used.cases, model.n_dropped, used.effective_size, noun(model)),
        ),
        notes=(
            *model.notes,
            *omission_notes(model.n_dropped, noun(model)),
            *_notes(comparison, parts),
        ),
        figures=figures,
        about=about + _design(comparison) + INTERVALS + (OF_QUANTILES if bands else About()),
        call=call.text(seeded=bool(bands)),
        seed=call.seed,
        group_table=rows_table(model, values, comparison.unmatched),
        group_caption=rows_caption(model, adjusted=True),
        distributions=distributions,
        propensity=propensity,
    )


def _drawn(figure: Figure) -> Figure:
    """A figure made at once, so that the result need not hold the regressions."""
    return figure


def _summary(parts: list[_Estimated], given: str, is_weighted: bool) -> str:
    found = [pair for part in parts for pair in part.sentences]
    if len(found) > MOST_DESCRIBED:
        found.sort(key=lambda each: not each[2])
    lead = "with the weights, " * is_weighted + (f"adjusted for {given}, " if given else "")
    sentences = []
    for at, (clause, where, _) in enumerate(found[:MOST_DESCRIBED]):
        sentences += [f"{capitalised(('' if at else lead) + clause)}.", where * (len(found) < 3)]
    if len(found) > MOST_DESCRIBED:
        sentences.append(f"The table has all {len(found):,} comparisons.")
    if len(found) > 1:
        sentences.append("No interval is widened for there being several.")
    return " ".join(filter(None, sentences))


def _facts(
    parts: list[_Estimated], labels: dict[str, str], level: float
) -> Iterator[tuple[str, str, str]]:
    rows = pd.concat([part.rows for part in parts[:MOST_DESCRIBED]])
    is_single = len(parts) == 1 and len(labels) == 2
    chosen = rows[rows["measure"].isin(["mean", "q50"][: 1 + is_single])]
    for row in chosen.head(MOST_DESCRIBED).to_dict("records"):
        name = "Mean" if row["measure"] == "mean" else "Median"
        name = plain(row["response"]) if len(parts) > 1 else "Share" if parts[0].is_share else name
        ends = f"{confidence(level)} CI {number(row['conf_low'])} to {number(row['conf_high'])}"
        pair = f"{labels[row['group']]} less {labels[row['reference']]}"
        yield f"{name}: {pair}", number(row["estimate"]), ends


def _notes(comparison: Comparison, parts: list[_Estimated]) -> Iterator[str]:
    adjustment, unmatched = comparison.adjustment, comparison.unmatched
    if adjustment and adjustment.sets and unmatched is not None and unmatched.any():
        lost = count(int(unmatched.sum()), noun(comparison.model))
        yield (
            f"Left out for lack of overlap: {lost} in levels of "
            f"{plain(adjustment.sets.name)} that do not hold every group. The differences are "
            "those of the other levels."
        )
    if comparison.scarcity.max() > NOTED_SHARE:
        yield (
            f"The overlap is poor: {comparison.scarcity_clause()}. For them the differences are "
            "extrapolated, and the intervals may be too narrow. See the figure of the overlap, and "
            "consider leaving those rows out."
        )
    if min(part.least_df for part in parts) + 1 < FEW_UNITS:
        units = "rows" if comparison.population.clusters is None else "clusters"
        yield (
            f"A group's standard error rests in effect on fewer than {FEW_UNITS} {units}, so "
            "intervals are rough."
        )
    if any(np.isinf(part.rows[["conf_low", "conf_high"]]).any(axis=None) for part in parts):
        yield "An infinite end means that a group has too few rows to bound the difference there."


def _design(comparison: Comparison) -> About:
    model, sets = comparison.model, comparison.adjustment and comparison.adjustment.sets
    units = sets if sets and comparison.population.clusters is sets.values else model.cluster
    text = "Rows were weighted. " * (model.weights is not None)
    if units:
        text += f"The levels of {plain(units.name)} were taken as the independent units."
    return About(text.strip())
