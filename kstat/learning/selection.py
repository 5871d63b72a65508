"""Variable selection: a greedy ranking, and a stopping rule of conditional tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice, require_share
from kstat.conditional import SharedRegressions
from kstat.errors import KstatError, first_few
from kstat.formula import Block, Variable
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.encode import block_points, embed
from kstat.inference.options import NaAction
from kstat.inference.scheme import masses_of
from kstat.kernels.points import Points
from kstat.kernels.scaling import normal_scores
from kstat.learning.inputs import (
    dropped_notes,
    equal_rows,
    regression_frame,
    representative_rows,
    response_features,
)
from kstat.learning.shortlist import is_rankable, promise
from kstat.learning.subsets import Criterion, Subsets
from kstat.regression.covariates import Regressor
from kstat.regression.residualiser import RegressorError
from kstat.render.figures import Axis, Bars, Color, Dots, Figure, Layer, Line, Panel, Rule
from kstat.render.numbers import count, listing, number
from kstat.results import About, Description, Result
from kstat.runtime import checkpoint, parallel_map

MOST_VARIABLES = 2000
# The path costs rows² for each variable; the tests along it use all rows.
PATH_EFFORT, PATH_ROWS = 3e7, (400, 1200)
# The path needs so many rows that lack the commonest response. Set by judgement.
FEWEST_RARE = 20
# The most variables that may enter together. Set by judgement; the benchmark `learning` checks it.
LARGEST_SET = 3
# Of more candidates than the first number, only so many at the path's start and so many promising
# others are tested. Set by judgement; the benchmark `learning` checks what is found among 1,000.
MOST_TESTED, FIRST_TESTED, SHORTLIST = 200, 25, 50
SHOWN_VARIABLES, LEAST_SHOWN_P = 25, 1e-16
SCORES = {"hsic": "kernel correlation (HSIC)", "trace": "1 − conditional trace"}

ABOUT = About(
    "Variables were ranked by a greedy path through sets of their normal scores, each set scored "
    "by bias-corrected HSIC or by the trace of the response's conditional covariance operator. "
    "Along the path a variable was kept, alone or with the one or two before it, if the kernel "
    "conditional independence test found it to matter given those kept, at a level divided by the "
    "number of such sets. Variables were then dropped or added, one at a time, until those kept "
    "were just those with an adjusted p-value of at most α. Each p-value is given the other "
    "selected variables, and is adjusted for the number of candidates but not for the search.",
    ("song2012", "chen2017"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Selection(Result):
    """The variables that a response depends on, and the path that led to them.

    Attributes
    ----------
    selected : tuple of str
        The variables kept, the most telling first.
    formula : str or None
        The formula of those alone; None if none was kept.
    direction, criterion, alpha
        The settings of the search.
    n, n_dropped : int
        The numbers of complete and incomplete rows.
    notes : tuple of str
        What a reader should know before trusting it.
    """

    selected: tuple[str, ...]
    formula: str | None
    direction: str
    criterion: str
    alpha: float
    n: int
    n_dropped: int
    notes: tuple[str, ...]
    _response: str
    _path: pd.DataFrame
    _call: str

    @property
    def path(self) -> pd.DataFrame:
        """The variables by rank: the score of each with all before it, and its p-value."""
        return self._path.copy()

    def tidy(self) -> pd.DataFrame:
        """The path."""
        return self.path

    def _describe(self) -> Description:
        candidates = count(len(self._path), "candidate")
        finding = (
            f"{self._response} depends on {listing(self.selected)}, of {candidates}. Given "
            f"{'those' if len(self.selected) > 1 else 'that'}, no other was found to matter at α = "
            f"{self.alpha:g}."
            if self.selected
            else f"{self._response} was found to depend on none of {candidates}."
        )
        return Description(
            title=f"Variables for {self._response}, by {self.direction} selection",
            summary=f"In {self.n:,} rows, {finding}",
            facts=(("Selected", str(len(self.selected))), ("Candidates", f"{len(self._path):,}")),
            notes=self.notes,
            figures={"path": self._path_figure, "evidence": self._evidence_figure},
            about=ABOUT,
            call=self._call,
        )

    def _shown(self) -> tuple[pd.DataFrame, Axis, list[tuple[str, pd.DataFrame, Color]]]:
        path = self._path
        shown = path[path.selected | (path.index < SHOWN_VARIABLES)].reset_index(drop=True)
        parts: list[tuple[str, pd.DataFrame, Color]] = [
            ("selected", shown[shown.selected], 0),
            ("left out", shown[~shown.selected], "muted"),
        ]
        return shown, Axis(categories=list(shown.variable)), [p for p in parts if len(p[1])]

    def _path_figure(self) -> Figure:
        shown, names, parts = self._shown()
        layers: list[Layer] = [Line(shown.score, shown.index, color="muted")]
        layers += [Dots(p.score, p.index, label=label, color=c, size=6) for label, p, c in parts]
        best = int(self._path.score.argmax())
        caption = (
            "The score of each variable together with all above it. It is highest, at "
            f"{number(self._path.score[best])}, with {count(best + 1, 'variable')}."
        )
        return Figure("The path", caption, [Panel(layers, Axis(SCORES[self.criterion]), names)])

    def _evidence_figure(self) -> Figure:
        _, names, parts = self._shown()
        layers: list[Layer] = []
        for label, part, color in parts:
            digits = -np.log10(part.p_adjusted.clip(lower=LEAST_SHOWN_P))
            layers.append(Bars(part.index, digits, label=label, color=color, horizontal=True))
        layers.append(Rule(x=-np.log10(self.alpha), label=f"α = {self.alpha:g}"))
        caption = "Each variable's evidence given the other selected ones, cut off at p = 10⁻¹⁶."
        return Figure("The evidence", caption, [Panel(layers, Axis("−log₁₀ adjusted p"), names)])


@entry_point
@documented(cite=ABOUT.references)
def select_variables(
    formula: str,
    data: Any,
    *,
    direction: Literal["backward", "forward"] = "backward",
    criterion: Criterion = "trace",
    alpha: float = 0.05,
    regressor: Regressor = "auto",
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Select the variables on which a response depends, alone or only together.

    A greedy path ranks the variables. Along it, a variable is kept if `kci_test` finds that it
    matters given those kept, alone or together with the one or two just before it. Then all
    are tried again, until each one kept matters given the others and none left out does. Of over
    200 candidates, only the most promising are tested.

    Parameters
    ----------
    formula : str
        ``"y ~ ."`` or ``"y ~ x1 + x2 + x3"``. The response may be of any type and width.
    direction : "backward" or "forward", default "backward"
        Whether the path drops variables from the full set, or adds them, looking two steps ahead.
    criterion : "trace" or "hsic", default "trace"
        The score of a set: the trace of the conditional covariance operator, or HSIC.
    alpha : float, default 0.05
        The level of the stopping rule, corrected for the number of sets that could have been tried.
    {shared}

    Returns
    -------
    Selection
        It has ``selected``, ``path`` and ``formula``.

    Notes
    -----
    A set S of d variables has the kernel exp(−Σⱼ Dⱼ/d), where Dⱼ is the squared distance in the
    normal scores or levels of variable j, scaled to a mean of 2. With G_S its centred Gram matrix
    and G_Y the response's, scaled so that tr(G_Y) = n, the set's score is

        "trace"   1 − ε·tr(G_Y (G_S + nεI)⁻¹),   with nε = 1
        "hsic"    HSIC(Y, S)/√(HSIC(Y, Y)·HSIC(S, S)),   from unbiased estimates.

    With "hsic" the backward path is BAHSIC, and the forward one FOHSIC with a look ahead. The
    p-value of a variable is multiplied by the number of candidates outside the set that it is
    tested against (Bonferroni). That does not allow for the search, so it is no formal test.

    Examples
    --------
    >>> import numpy as np, pandas as pd, kstat
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)), columns=list("abcdef"))
    >>> data["y"] = (data.b > 0) ^ (data.e > 0)
    >>> sorted(kstat.select_variables("y ~ .", data).selected)
    ['b', 'e']
    """
    call = Call.of(select_variables, locals())
    require_choice("direction", direction, ("backward", "forward"))
    require_choice("criterion", criterion, ("trace", "hsic"))
    require_share("alpha", alpha)
    model = regression_frame(call)
    response, predictors = model.blocks
    variables = sorted(predictors.variables, key=lambda variable: variable.name)
    if len(variables) > MOST_VARIABLES:
        raise KstatError(
            f"there are {len(variables):,} candidates, and the limit is {MOST_VARIABLES:,}; "
            "narrow them down with screen first"
        )
    masses = masses_of(model)
    embedding = embed(response, masses=masses)
    scores = [_normal_scores(variable, model.mass) for variable in variables]
    size = int(np.clip(math.sqrt(PATH_EFFORT / len(variables)), *PATH_ROWS))
    rows = _path_rows(embedding.points, block_points(Block(tuple(scores)), masses), size)
    candidates = [block_points(Block((v,))).take(rows).compact() for v in scores]
    subsets = Subsets(candidates, response_features(embedding, rows), criterion)
    order = subsets.backward() if direction == "backward" else subsets.forward()
    ranked = [variables[at] for at in order]
    rule = StoppingRule(response, ranked, model.counts, alpha, regressor)
    kept, evidence = rule.apply()
    path = {
        "rank": np.arange(len(order)) + 1,
        "variable": [variable.name for variable in ranked],
        "score": subsets.scores_along(order),
        **evidence,
        "selected": np.isin(np.arange(len(order)), kept),
    }
    notes = list(dropped_notes(model))
    if len(rows) < model.cases:
        notes.append(
            f"The path was scored on {len(rows):,} representative rows, and tested on all."
        )
    if untested := int(evidence["p_value"].isna().sum()):
        notes.append(f"{untested:,} candidates showed too little promise to be tested.")
    return Selection(
        selected=tuple(ranked[at].name for at in kept),
        formula=_formula(response, [ranked[at] for at in kept]),
        direction=direction,
        criterion=criterion,
        alpha=alpha,
        n=model.cases,
        n_dropped=model.n_dropped,
        notes=(*notes, *rule.notes),
        _response=response.name,
        _path=pd.DataFrame(path),
        _call=call.text(seeded=False),
    )


class StoppingRule:
    """Stepwise selection by `kci_test`, among variables in their order along the path."""

    def __init__(
        self,
        response: Block,
        ranked: list[Variable],
        counts: Integers | None,
        alpha: float,
        regressor: Regressor,
    ) -> None:
        self._regressor = regressor
        self._response, self._ranked, self._counts, self._alpha = response, ranked, counts, alpha
        self._pvalues: dict[tuple[int, tuple[int, ...]], float] = {}
        self._given = lru_cache(maxsize=LARGEST_SET)(self._conditioned)
        self._determined: set[tuple[int, tuple[int, ...]]] = set()
        self.notes: tuple[str, ...] = ()

    def apply(self) -> tuple[list[int], pd.DataFrame]:
        """The places kept, and each variable's p-values given the others that are kept."""
        kept: list[int] = []
        places = self._worth_testing(kept)
        # On one thread, each step is taken only once the one before has been kept.
        for more in parallel_map(
            partial(self._entering, kept=kept), places, "Tests", is_small=True
        ):
            kept += more
        seen = set()
        while True:
            table = self._evidence(kept)
            inside = table.index.isin(kept)
            passes = table.p_adjusted <= self._alpha
            needless, missed = table.p_value[inside & ~passes], table.p_value[~inside & passes]
            if (needless.empty and missed.empty) or tuple(kept) in seen:
                self.notes += self._determined_notes(kept)
                return kept, table
            seen.add(tuple(kept))
            change = missed.idxmin() if needless.empty else needless[::-1].idxmax()
            kept = [at for at in table.index if (at in kept) != (at == change)]

    def _determined_notes(self, kept: list[int]) -> tuple[str, ...]:
        """A p-value of 1 would otherwise pass for evidence that a variable is idle."""
        key = tuple(sorted(kept))
        names = [v.name for at, v in enumerate(self._ranked) if (at, key) in self._determined]
        note = (
            f"Nothing was left to test for {first_few(names)}, so p = 1: on these rows either "
            f"that variable or {self._response.name} is a function of those selected."
        )
        return (note,) if names else ()

    def _evidence(self, kept: list[int]) -> pd.DataFrame:
        def row(place: int) -> tuple[float, float]:
            others = [at for at in kept if at != place]
            pvalue = self._pvalue(place, others)
            return pvalue, min(pvalue * self._bonferroni(others, 1), 1.0)

        # Those outside come together, since they share one regression of the response.
        places = sorted(self._worth_testing(kept), key=kept.__contains__)
        rows = list(parallel_map(row, places, "Tests", is_small=True))
        table = pd.DataFrame(rows, places, ["p_value", "p_adjusted"])
        return table.reindex(range(len(self._ranked)))

    def _worth_testing(self, kept: list[int]) -> list[int]:
        """All places; or, of very many, the path's first, those kept and the most promising."""
        ranked, every = self._ranked, range(len(self._ranked))
        if len(ranked) <= MOST_TESTED or self._counts is not None:
            return list(every)
        others = [at for at in every[FIRST_TESTED:] if at not in kept and is_rankable(ranked[at])]
        if len(others) <= SHORTLIST:
            return list(every)
        scores = promise(self._response, *([ranked[at] for at in own] for own in (others, kept)))
        spared = {others[at] for at in np.argsort(-scores, kind="stable")[SHORTLIST:]}
        return [at for at in every if at not in spared]

    def _entering(self, place: int, kept: list[int]) -> list[int]:
        """The variable, with as few of those just before it as make it significant; or none."""
        waiting = place - (kept[-1] + 1 if kept else 0)
        for size in range(1, 2 + (waiting if waiting < LARGEST_SET else 0)):
            partners = list(range(place - size + 1, place))
            if self._pvalue(place, kept + partners) * self._bonferroni(kept, size) <= self._alpha:
                return [*partners, place]
        return []

    def _bonferroni(self, kept: list[int], size: int) -> int:
        return math.comb(len(self._ranked) - len(kept), size)

    def _pvalue(self, place: int, given: list[int]) -> float:
        checkpoint()
        key = tuple(sorted(given))
        if (place, key) not in self._pvalues:
            try:
                pvalue = self._given(key)(self._response, Block((self._ranked[place],)))
                if pvalue is None:
                    self._determined.add((place, key))
            except RegressorError:
                raise
            except KstatError:
                self.notes = ("The rows are too few to test further variables given these.",)
                pvalue = None
            self._pvalues[place, key] = 1.0 if pvalue is None else pvalue
        return self._pvalues[place, key]

    def _conditioned(self, given: tuple[int, ...]) -> Callable[[Block, Block], float | None]:
        block = Block(tuple(self._ranked[at] for at in given))
        shared = SharedRegressions(self._regressor)
        return partial(shared.pvalue, z=block if given else None, counts=self._counts)


def _path_rows(y: Points, x: Points, size: int) -> Integers:
    """Representative rows; or, if nearly all have one response, half with it and half without.

    Sampling by the response alone does not change which variables it depends on.
    """
    rows, codes = representative_rows(y, x, size), equal_rows(y)
    is_common = codes == np.bincount(codes[rows]).argmax()
    if y.cases <= size or np.count_nonzero(~is_common[rows]) >= FEWEST_RARE:
        return rows
    parts = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    return np.concatenate([p[representative_rows(y.take(p), x.take(p), size // 2)] for p in parts])


def _normal_scores(variable: Variable, mass: Floats | None) -> Variable:
    """The variable with numbers that neither outliers nor a monotone change of scale affect."""
    if variable.kind == "nominal":
        return variable
    scores = normal_scores(variable.values.T, mass).T
    return replace(variable, kind="numeric", levels=(), values=scores)


def _formula(response: Block, kept: list[Variable]) -> str | None:
    sides = ([v.recipe.term.text for v in side if v.recipe] for side in (response.variables, kept))
    return " ~ ".join(map(" + ".join, sides)) if kept else None
