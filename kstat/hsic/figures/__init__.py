"""The figures of a kernel test of two sides, each computed on first use."""

from collections.abc import Callable
from functools import partial

from kstat.hsic.figures.retests import bandwidths_figure, strata_figure
from kstat.hsic.figures.sample import Subsample
from kstat.hsic.figures.shares import rows_figure, variables_figure
from kstat.hsic.figures.spectrum import kernel_spectrum
from kstat.hsic.figures.witness import canonical_figure, witness_figure
from kstat.inference.problem import Problem
from kstat.render.figures import Figure
from kstat.results import Figures, NullDistribution
from kstat.results.data_figures import data_figure
from kstat.results.null import rejects
from kstat.results.ordination import dissimilarity_figures, ordination_figures
from kstat.results.plot_columns import LANDMARKS, drawable, some_rows

_VIEWS = {
    "witness": witness_figure,
    "strata": strata_figure,
    "canonical": canonical_figure,
    "variables": variables_figure,
    "rows": rows_figure,
    "bandwidths": bandwidths_figure,
}


def kernel_figures(problem: Problem, null: NullDistribution) -> Figures:
    """Each figure, to be computed on first use.

    After a search, each side's bandwidth is moved to where the evidence was strongest.
    """
    groups, observed = problem.test.groups, problem.observed or problem.model
    kept = drawable(problem.model)
    is_clear = rejects(null.pvalue, problem.options.conf_level)
    data = Subsample(kept, problem.stored, groups, null.scales, is_clear)
    shown = kept if observed is problem.model else drawable(observed)
    views: dict[str, Callable[[], Figure | None]] = {
        "coordinates": partial(_documents_figure, data),
        **dissimilarity_figures(observed, groups=groups),
        "data": partial(data_figure, shown, groups=groups),
        **{name: partial(view, data) for name, view in _VIEWS.items()},
    }
    if null.limit is None or null.scales:
        views["spectrum"] = partial(kernel_spectrum, data)
    return views


def _documents_figure(data: Subsample) -> Figure | None:
    """The principal coordinates of the first side that holds text, under the test's kernel."""
    for side, block in enumerate(data.model.blocks):
        if any(variable.kind == "text" for variable in block.variables):
            some = some_rows(len(data.rows), LANDMARKS)
            points = data.sides[side].block.points.take(some)
            inner = data.sides[side].block.kernel.gram(points, points)
            views = ordination_figures(
                data.model, inner, groups=data.groups, side=side, rows=data.rows[some]
            )
            return views["coordinates"]()
    return None
