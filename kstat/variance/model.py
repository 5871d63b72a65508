"""From a call to the response, the design and the way to resample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, as_groups
from kstat.grams.centred import Strata
from kstat.inference.call import Call
from kstat.inference.scheme import (
    ResamplingScheme,
    by_values,
    independent_clusters,
    masses_of,
    with_cases_as_needed,
)
from kstat.masses import spelt_out
from kstat.results import Details
from kstat.variance.design import Design, as_columns, fit
from kstat.variance.response import Response, read_response
from kstat.variance.statistic import TermStatistic


def read_left(model: ModelFrame, call: Call) -> tuple[ModelFrame, Response, float, Details]:
    """The model frame, its response centred and scaled, and the unit of that scale."""
    call.require_two_sides(model, "y ~ group")
    for variable in (*model.blocks[1].variables, *model.given_variables):
        if not variable.has_columns:
            raise KstatError(
                f"{call.name} takes numbers and categories right of the ~, and {variable.name} can "
                "only be the response; to relate two matrices, use dcov_test"
            )
    model = with_cases_as_needed(model)
    left = model.blocks[0]
    response, details = read_response(left, call, masses_of(model))
    peak = float(np.abs(response.values).max())
    if not np.isfinite(peak):
        raise KstatError(f"the squares of {left.name} overflow; rescale it")
    rows = replace(bare_design(model), strata=np.zeros(model.n, dtype=np.intp))
    response = replace(response, values=response.values / (peak or 1)).mapped(rows.centred)
    if not rows.counts @ response.squares > 1e-13 * rows.counts.sum():
        raise KstatError(f"all rows of {left.name} are alike under this kernel or dissimilarity")
    unit = float(np.sqrt(peak)) if response.signs is None else peak
    if rows.is_counted:
        response = Response(*response.factored())
    return model, response, unit, details


def bare_design(model: ModelFrame) -> Design:
    """The rows' counts, and the strata that the categories behind the bar make."""
    levels = tuple(v for v in model.given_variables if v.is_categorical)
    strata = as_groups(Block(levels)).values if levels else np.zeros(model.n, dtype=np.intp)
    counts = spelt_out(model.counts, model.n)
    return Design(counts, strata, None, np.empty((model.n, 0)))


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A response on its design, with a basis for each term."""

    response: Response
    design: Design
    bases: list[Floats]
    cells: Integers
    scheme: ResamplingScheme

    @classmethod
    def of(
        cls,
        model: ModelFrame,
        response: Response,
        terms: Sequence[Floats],
        after: Sequence[Sequence[int]],
    ) -> "LinearModel":
        """Fit each of the terms ``after`` some others, and after all that is behind the bar."""
        given = [as_columns(v) for v in model.given_variables if not v.is_categorical]
        design, bases = fit(bare_design(model), given, terms, after)
        if design.residual_df < 1:
            raise KstatError(
                f"the model has as many parameters as there are rows, {model.cases:,}, so nothing "
                "is left to judge it by; leave out its highest interaction or another term"
            )
        strata = Strata(design.strata) if len(design.sizes) > 1 else None
        scheme = ResamplingScheme(model.n, strata, masses=masses_of(model))
        if model.cluster is not None:
            clusters = independent_clusters(model.cluster, scheme.codes, scheme.masses)
            clusters = by_values(clusters, (response.squares[:, None], design.leverages[:, None]))
            design, scheme = (
                replace(design, clusters=clusters),
                ResamplingScheme(model.n, strata, clusters),
            )
        columns = [*model.blocks[1].columns, *(model.given.columns if model.given else ())]
        return cls(response, design, bases, dense_codes(*columns), scheme)

    @property
    def total(self) -> float:
        """The sum of squares about the mean."""
        return float(self.design.counts @ self.response.squares)

    @property
    def residual(self) -> float:
        """The sum of squares about the fit."""
        return float(self.design.counts @ self.response.mapped(self.design.residuals).squares)

    def statistic(self, term: int, null: str, keeps_draws: bool = False) -> TermStatistic:
        """The test of one term. Permutations alone assume equal spreads, and so take F."""
        basis, is_pooled = self.bases[term], null == "permutation"
        return TermStatistic(self.response, self.design, basis, self.cells, is_pooled, keeps_draws)
