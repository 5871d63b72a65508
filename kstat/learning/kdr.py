"""Kernel dimension reduction: the function and its result. `conditional_trace` fits it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.arrays import Floats
from kstat.checks import is_among, require_whole
from kstat.errors import KstatError
from kstat.formula import Block, Variable
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import KernelChoice, NaAction, OneBandwidth, Seed
from kstat.inference.scheme import masses_of
from kstat.kernels.pca import whitening
from kstat.kernels.points import Points
from kstat.kernels.scaling import NARROW_GAP
from kstat.learning.conditional_trace import (
    FOLDS,
    LEAST_GAIN,
    DimensionChoice,
    RegressionData,
    minimise,
    principal_basis,
)
from kstat.learning.inputs import (
    NewRows,
    design_matrix,
    dropped_notes,
    fixed_kernels,
    regression_frame,
    representative_rows,
    response_features,
    shown_rows,
)
from kstat.render.figures import Axis, Dots, Figure, Intervals, Line, Panel, Rule, row_bars
from kstat.render.numbers import count, listing, percent
from kstat.results import About, Description, Result
from kstat.results.data_panels import MOST_DOTS, pair_panel
from kstat.results.plot_columns import Column, columns, cut, strongest
from kstat.runtime import require_memory

MOST_COLUMNS, MOST_DIRECTIONS, MOST_AUTOMATIC = 1000, 20, 5
MOST_ROWS, VALIDATED_ROWS = 100_000, 3000
# With fewer rows than this for each loading, a note warns of overfitting.
ROWS_PER_LOADING = 8
SHOWN_VARIABLES, SHOWN_DIRECTIONS = 15, 2

ABOUT = About(
    "Kernel dimension reduction seeks the directions B for which the response is independent of "
    "the predictors given their projection XB. It minimises the trace of the conditional "
    "covariance operator, ε·tr(G_Y(G_XB + nεI)⁻¹), over orthonormal B on whitened predictors, by "
    "its analytic gradient, from the gradient-based estimate and other starts. The bandwidth and ε "
    f"follow generalised cross-validation. Dimensions are compared by {FOLDS}-fold "
    "cross-validation of the whole search. Only the span of the directions is identified.",
    ("fukumizu2009", "fukumizu2014", "kim2004"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reduction(Result):
    """The directions that carry what the predictors say of the response.

    Attributes
    ----------
    explained : float
        The share of the response's kernel variance that the directions explain in these rows.
    n, n_dropped : int
        The numbers of complete and incomplete rows.
    notes : tuple of str
        What a reader should know before trusting it.
    seed : int
        The ``rng`` that replays it.
    """

    explained: float
    n: int
    n_dropped: int
    notes: tuple[str, ...]
    seed: int
    _basis: pd.DataFrame
    _spreads: Floats
    _predictors: Block
    _response: str
    _dimensions: DimensionChoice
    _shown: tuple[list[Column], Floats]
    _call: str

    @property
    def basis(self) -> pd.DataFrame:
        """Variables by directions, in the data's units; each projection has variance 1."""
        return self._basis.copy()

    @property
    def dim(self) -> int:
        """The number of directions."""
        return self._basis.shape[1]

    @property
    def dimensions(self) -> pd.DataFrame:
        """The held-out share explained at each dimension, computed on first use."""
        return self._dimensions.table.copy()

    def transform(self, new_data: Any) -> pd.DataFrame:
        """The rows' predictors times `basis`, with NaN for an incomplete row."""
        new = NewRows.of(self._predictors, new_data)
        for old, variable in zip(self._predictors.variables, new.block.variables, strict=True):
            if unseen := variable.levels[len(old.levels) :]:
                raise KstatError(
                    f"{old.name} has no loading for the new level {unseen[0]!r}; leave its rows out"
                )
        scores = new.spread_out(design_matrix(new.block) @ self._basis.to_numpy())
        return pd.DataFrame(scores, index=new.index, columns=self._basis.columns)

    def tidy(self) -> pd.DataFrame:
        """A row for each variable and direction: its loading, also per standard deviation."""
        basis = self._basis
        return pd.DataFrame(
            {
                "direction": np.repeat(np.arange(self.dim) + 1, len(basis)),
                "variable": np.tile(basis.index, self.dim),
                "loading": basis.to_numpy().T.ravel(),
                "standardised": self._standardised.T.ravel(),
            }
        )

    @property
    def _standardised(self) -> Floats:
        return np.asarray(self._basis.to_numpy() * self._spreads[:, None])

    @property
    def _by_weight(self) -> list[int]:
        return list(np.argsort(-np.linalg.norm(self._standardised, axis=1), kind="stable"))

    def _describe(self) -> Description:
        weights = np.linalg.norm(self._standardised, axis=1)
        heavy = [self._basis.index[at] for at in self._by_weight if weights[at] > weights.max() / 3]
        names = heavy if len(heavy) <= 5 else [*heavy[:4], f"{len(heavy) - 4} more"]
        return Description(
            title=f"Kernel dimension reduction for {self._response}",
            summary=(
                f"In {self.n:,} rows, {count(self.dim, 'direction')} among "
                f"{count(len(self._basis), 'column')} {'explains' if self.dim == 1 else 'explain'} "
                f"{percent(self.explained)} of the kernel variance of {self._response}. "
                f"The weight lies on {listing(names)}."
            ),
            table=self._basis.iloc[self._by_weight].reset_index(),
            facts=(("Directions", str(self.dim)), ("Explained", percent(self.explained))),
            notes=self.notes,
            figures={
                "projection": self._projection_figure,
                "loadings": self._loadings_figure,
                "dimensions": self._dimensions_figure,
            },
            about=ABOUT,
            call=self._call,
        )

    def _projection_figure(self) -> Figure:
        responses, scores = self._shown
        directions = [Column(f"direction {k + 1}", line) for k, line in enumerate(scores.T)]
        response = strongest([(column, directions[0]) for column in responses], 1)[0][0]
        panels = [pair_panel(response, line)[0] for line in directions[:SHOWN_DIRECTIONS]]
        caption = f"{response.name} along the leading {count(len(panels), 'direction')}."
        if self.dim > 1:
            panels.append(pair_panel(directions[1], directions[0], cut(response, 3))[0])
            caption += f" The last panel shows their plane, coloured by {response.name}."
        return Figure("The response along the directions", caption, panels)

    def _loadings_figure(self) -> Figure:
        shown = self._by_weight[:SHOWN_VARIABLES]
        names = Axis(categories=list(self._basis.index[shown]))
        panels = [
            Panel(
                [row_bars(loadings), Rule(x=0.0, dashed=False)],
                Axis("loading per standard deviation"),
                names,
                f"direction {k + 1}",
            )
            for k, loadings in enumerate(self._standardised[shown].T[:4])
        ]
        return Figure("Loadings", f"{self._basis.index[shown[0]]} weighs most.", panels)

    def _dimensions_figure(self) -> Figure:
        table, best = self._dimensions.table, self._dimensions.best
        at, share, reach = table.dim - 1, table.explained, LEAST_GAIN * table.std_error
        errors = Intervals(at, share - reach, share + reach)
        layers = (Line(at, share), errors, Dots(at, share))
        across = Axis("directions", categories=list(map(str, table.dim)))
        finding = (
            f"favours {count(best, 'direction')}, with {percent(share[best - 1])} explained"
            if best
            else "finds no direction that predicts the response"
        )
        caption = (
            f"Cross-validation {finding}. Strokes are two standard errors of each step's gain."
        )
        panel = Panel(layers, across, Axis("explained in held-out rows", unit="percent"))
        return Figure("How many directions?", caption, [panel])


@entry_point
@documented(cite=ABOUT.references)
def kdr(
    formula: str,
    data: Any,
    *,
    dim: int | Literal["auto"] = "auto",
    kernel: KernelChoice = None,
    bandwidth: OneBandwidth = "median",
    scale: bool = True,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Reduction:
    """Find the few linear combinations of the predictors on which a response depends.

    No form is assumed for the link, and the response may depend on them in mean, in spread or in
    any other way.

    Parameters
    ----------
    formula : str
        ``"y ~ x1 + x2 + x3"`` or ``"y ~ ."``. The response may be numeric, categorical, text or
        several variables. A nominal predictor gets a loading for each level.
    dim : int or "auto", default "auto"
        The number of directions. "auto" adds them while they improve prediction of held-out rows.
    kernel : str, Kernel or callable, default None
        The response's kernel; by default chosen by its type.
    bandwidth : "median" or float, default "median"
        The response's bandwidth. That of the projection is chosen by cross-validation.
    scale : bool, default True
        Whether to standardise the responses. The predictors' units never matter.
    {shared}

    Returns
    -------
    Reduction
        It has ``basis``, ``transform(new_data)``, ``dim`` and ``dimensions``.

    Notes
    -----
    The directions B are those for which Y is independent of X given XB. On whitened predictors
    they minimise the trace of the conditional covariance operator,

        ε·tr(G_Y (G_XB + nεI)⁻¹)   subject to   B′B = I,

    where G_Y is the response's centred Gram matrix, and G_XB that of a Gaussian kernel on the
    projected rows, held to the span of at most 150 landmarks. The minimum is sought by L-BFGS, from
    gradient-based KDR and other starts. The bandwidth and ε minimise the generalised
    cross-validation error. ``explained`` is 1 less the trace, with tr(G_Y)/n scaled to 1.

    Examples
    --------
    >>> import numpy as np, pandas as pd, kstat
    >>> data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    >>> data["y"] = (2 * data.a - data.b) ** 2
    >>> found = kstat.kdr("y ~ .", data, dim=1, rng=0)
    >>> round(float(found.basis.loc["a"].item() / found.basis.loc["b"].item()), 1)
    -2.0
    """
    call = Call.of(kdr, locals())
    model = regression_frame(call)
    response, predictors = model.blocks
    n, masses = model.cases, masses_of(model)
    names = _checked_names(predictors, max(model.n, min(n, MOST_ROWS)))
    points = Points.of(design_matrix(predictors), masses).standardised(gap=NARROW_GAP)
    [embedding] = fixed_kernels((response,), call.options, masses)
    order = representative_rows(points, embedding.points, MOST_ROWS)
    x = points.take(order).coordinates.T
    whitener = _whitening(x)
    rows = RegressionData(x @ whitener, response_features(embedding, order))
    room = min(whitener.shape[1], MOST_DIRECTIONS)
    is_automatic = is_among(dim, ("auto",))
    if not is_automatic:
        require_whole('dim, unless it is "auto",', dim, 1, room)
    least, most = (1, MOST_AUTOMATIC) if is_automatic else (int(dim), max(int(dim) + 1, 3))
    dimensions = DimensionChoice(rows.at_most(VALIDATED_ROWS), call.seed, least, min(most, room))
    fit = minimise(rows, max(dimensions.best, 1) if is_automatic else least, call.generator())
    loadings = _normalised(whitener @ principal_basis(fit), x)
    assert points.spread is not None
    basis = loadings / points.spread[:, None]
    shown = shown_rows(points, MOST_DOTS)
    notes = [*dropped_notes(model), *_size_notes(n, whitener.shape[1], fit.dim)]
    if is_automatic:
        notes.append(
            f"Cross-validation chose dim = {fit.dim}; see dimensions."
            if dimensions.best
            else "No direction predicts held-out rows, so the one shown may be noise."
        )
    labels = [f"direction_{k + 1}" for k in range(fit.dim)]
    return Reduction(
        explained=float(np.clip(1 - fit.trace, 0, 1)),
        n=n,
        n_dropped=model.n_dropped,
        notes=tuple(notes),
        seed=call.seed,
        _basis=pd.DataFrame(basis, index=pd.Index(names, name="variable"), columns=labels),
        _spreads=points.spread,
        _predictors=Block(tuple(variable.without_rows() for variable in predictors.variables)),
        _response=response.name,
        _dimensions=dimensions,
        _shown=([c.take(shown) for c in columns(response)], points.numeric[0][shown] @ basis),
        _call=call.text(),
    )


def _predictor_names(variable: Variable) -> list[str]:
    """A name for each of the variable's columns or levels."""
    if variable.kind == "nominal":
        return [f"{variable.name}[{level}]" for level in variable.levels]
    return variable.column_names


def _checked_names(predictors: Block, n: int) -> list[str]:
    each = {variable.name: _predictor_names(variable) for variable in predictors.variables}
    names = [name for own in each.values() for name in own]
    if len(names) > MOST_COLUMNS:
        widest = max(each, key=lambda name: len(each[name]))
        raise KstatError(
            f"the predictors have {len(names):,} columns and levels ({len(each[widest]):,} in "
            f"{widest}), and the limit is {MOST_COLUMNS:,}; screen them or merge levels first"
        )
    require_memory(8 * 4 * n * len(names), f"{len(names):,} columns of {n:,} rows", "use fewer")
    return names


def _whitening(x: Floats) -> Floats:
    """Whiten by (Σ + (p/n)²I)^-½ in the principal axes. The ridge damps axes of mere noise."""
    n, width = x.shape
    axes = whitening(np.atleast_2d(np.cov(x.T)), (width / n) ** 2, floor=1e-10)[:, ::-1]
    # The axes' signs are arbitrary, and the random starts must not depend on them.
    return np.asarray(axes * np.where(np.cos(np.arange(width)) @ axes < 0, -1, 1))


def _normalised(loadings: Floats, x: Floats) -> Floats:
    """Each direction with projections of variance 1, and its largest loading positive."""
    sizes = np.abs(loadings)
    largest = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    signs = np.sign(loadings[largest, np.arange(loadings.shape[1])])
    return np.asarray(loadings * signs / (x @ loadings).std(axis=0, ddof=1))


def _size_notes(n: int, width: int, dim: int) -> list[str]:
    if n > MOST_ROWS:
        return [f"The directions were fitted to {MOST_ROWS:,} representative rows."]
    if n < ROWS_PER_LOADING * width * dim:
        return [
            f"{n:,} rows are few for {width * dim:,} loadings, so the directions also fit noise; "
            "judge them by the held-out shares in dimensions."
        ]
    return []
