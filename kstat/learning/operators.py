"""Cross-covariance operators, plain, normalised and conditional, by their singular values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice, require_flag, require_whole
from kstat.errors import KstatError
from kstat.grams.low_rank import FeatureSums, feature_mean, regularised, second_moments
from kstat.grams.routes import FULL_TOLERANCE, Rank, automatic_rank, automatic_tolerance
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import EPSILON, Bandwidth, KernelChoice, NaAction
from kstat.inference.result import kernel_notes
from kstat.inference.scheme import masses_of
from kstat.kernels.features import FeatureMap, nystrom
from kstat.kernels.points import Points
from kstat.learning.inputs import NewRows, dropped_notes, fixed_kernels, shown_rows
from kstat.learning.rkhs import RKHS, curve_panel, line_grid, row_panels
from kstat.render.figures import Axis, Bars, Figure, Panel
from kstat.render.numbers import number, percent
from kstat.results import About, Description, Result
from kstat.results.data_panels import MOST_DOTS, pair_panel
from kstat.results.plot_columns import Column

# A block's feature map, and the points that it reads.
Featured = tuple[FeatureMap, Points]

SIDES = ("left", "right")
SHOWN_VALUES, SHOWN_FUNCTIONS = 10, 3
# Singular values below this share of the first are rounding error.
NEGLIGIBLE = 1e-12

ABOUT = About(
    "The cross-covariance operator Σ_YX is defined by ⟨g, Σ_YX f⟩ = Cov(g(Y), f(X)) for all f and "
    "g in the kernels' spaces; its squared Hilbert-Schmidt norm is HSIC. Given Z it becomes "
    "Σ_YX − Σ_YZ(Σ_ZZ + ε)⁻¹Σ_ZX. The normalised operator stands between (Σ_YY + ε)^−½ and "
    "(Σ_XX + ε)^−½; its squared norm is HSNIC, and its singular values are the kernel canonical "
    "correlations. Singular values of a sample are above 0 even under independence.",
    ("gretton2008", "fukumizu2007", "fukumizu2008"),
)


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceOperator(Result):
    """An operator between two blocks' spaces, held as its singular values and functions.

    Attributes
    ----------
    name : str
        Which operator it is.
    n : int
        The number of rows.
    notes : tuple of str
        What a reader should know before trusting it.
    """

    name: str
    n: int
    notes: tuple[str, ...]
    _spaces: tuple[RKHS, RKHS]
    _singular_values: Floats
    _functions: tuple[FeatureMap, FeatureMap]
    _call: str

    @property
    def singular_values(self) -> Floats:
        """The singular values, largest first."""
        return self._singular_values.copy()

    @property
    def norm(self) -> float:
        """The Hilbert-Schmidt norm. The operator norm is the first singular value."""
        return float(np.linalg.norm(self._singular_values))

    @property
    def trace(self) -> float:
        """The sum of the singular values: the trace, or between two blocks the trace norm."""
        return float(self._singular_values.sum())

    def singular_functions(
        self,
        new_data: Any = None,
        *,
        side: Literal["left", "right"] = "left",
        count: int | None = None,
    ) -> pd.DataFrame:
        """The first singular functions of the formula's left or right block, centred.

        Parameters
        ----------
        new_data : DataFrame, dict or array, optional
            Where to evaluate them; the complete rows of the data by default.
        side : "left" or "right"
            The block.
        count : int, optional
            How many; at most 3 by default.

        Returns
        -------
        DataFrame
            A column for each function, with NaN at incomplete rows.
        """
        require_choice("side", side, SIDES)
        available = len(self._singular_values)
        count = min(SHOWN_FUNCTIONS, available) if count is None else count
        require_whole("count", count, 1, available)
        at, names = SIDES.index(side), [f"function_{k + 1}" for k in range(count)]
        space = self._spaces[at]
        if new_data is None:
            return pd.DataFrame(self._values(at, space.embedding.points, count), columns=names)
        if space.embedding.points.positions is not None:
            raise KstatError(
                f"the singular functions of {space.block.name} exist only at the rows of the "
                "data; leave new_data out"
            )
        new = NewRows.of(space.block, new_data)
        values = self._values(at, space.place(new.block)[1], count)
        return pd.DataFrame(new.spread_out(values), index=new.index, columns=names)

    def tidy(self) -> pd.DataFrame:
        """A row for each singular value, with its share of the squared norm."""
        values = self.singular_values
        shares = values**2 / (self.norm**2 or 1)
        return pd.DataFrame(
            {"component": np.arange(len(values)) + 1, "singular_value": values, "share": shares}
        )

    def _values(self, side: int, points: Points, count: int) -> Floats:
        functions = self._functions[side]
        first = functions.then(np.eye(functions.rank, count), np.zeros(functions.rank))
        return first.dense(points)

    def _first_at_rows(self, side: int, rows: Integers) -> Floats:
        return self._values(side, self._spaces[side].embedding.points.take(rows), 1)[:, 0]

    def _describe(self) -> Description:
        first = self.tidy().iloc[0]
        return Description(
            title=self.name,
            summary=(
                f"On {self.n:,} rows its Hilbert-Schmidt norm is {number(self.norm)}, and its "
                f"singular values sum to {number(self.trace)}. The first, "
                f"{number(first.singular_value)}, holds {percent(first.share)} of the squared norm."
            ),
            table=self.tidy().head(SHOWN_VALUES),
            facts=(("Hilbert-Schmidt norm", number(self.norm)), ("Trace", number(self.trace))),
            notes=self.notes,
            figures={
                "spectrum": self._spectrum_figure,
                "functions": self._functions_figure,
                "pair": self._pair_figure,
            },
            about=ABOUT,
            call=self._call,
        )

    def _spectrum_figure(self) -> Figure:
        shown = self.tidy().head(SHOWN_VALUES)
        bars = Bars(shown.component, shown.singular_value)
        panel = Panel([bars], Axis("component", unit="integer"), Axis("singular value"))
        caption = f"Those shown hold {percent(min(shown.share.sum(), 1))} of the squared norm."
        return Figure("Singular values", caption, [panel])

    def _functions_figure(self) -> Figure:
        sides = range(len(set(self._spaces)))
        panels = [panel for side in sides for panel in self._function_panels(side)]
        caption = (
            "The leading functions along a block of one column; for any other block, the first "
            "function at the rows, against the column that it follows most."
        )
        return Figure("Singular functions", caption, panels)

    def _function_panels(self, side: int) -> list[Panel]:
        space = self._spaces[side]
        if not space.is_line:
            return row_panels(space, partial(self._first_at_rows, side), "function 1", most=1)[0]
        grid, block = line_grid(space, trimmed=0.02)
        shown = min(SHOWN_FUNCTIONS, len(self._singular_values))
        values = self._values(side, space.place(block)[1], shown)
        curves = {f"function {k + 1}": (curve, None) for k, curve in enumerate(values.T)}
        return [curve_panel(grid, curves, space.block.name, "value")]

    def _pair_figure(self) -> Figure | None:
        if self._spaces[0] is self._spaces[1]:
            return None
        rows = shown_rows(self._spaces[0].embedding.points, MOST_DOTS)
        y, x = (
            Column(f"function of {space.block.name}", self._first_at_rows(side, rows))
            for side, space in enumerate(self._spaces)
        )
        panel, finding = pair_panel(y, x)
        return Figure("The first pair of functions", finding, [panel])


@entry_point
@documented(cite=ABOUT.references)
def covariance_operator(
    formula: str,
    data: Any,
    *,
    normalised: bool = False,
    kernel: KernelChoice = None,
    bandwidth: Bandwidth = "median",
    scale: bool = True,
    epsilon: float | None = None,
    rank: Rank = "auto",
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> CovarianceOperator:
    """Estimate a covariance operator: cross, normalised or conditional.

    Parameters
    ----------
    formula : str
        ``"y ~ x"`` for Σ_YX and ``"~ y"`` for Σ_YY; add ``"| z"`` to condition either.
    normalised : bool, default False
        Whether to whiten both sides, which turns covariances into correlations.
    epsilon : float, default None
        The regulariser of a normalised or conditional operator; None is 0.001.
    bandwidth : "median", float or tuple, default "median"
        The median distance, a number in the data's own units, or one for each block.
    rank : "auto", "full" or int, default "auto"
        The most features of each block. "auto" takes up to 512, and notes any visible loss.
    {shared}

    Returns
    -------
    CovarianceOperator
        It has ``norm``, ``trace``, ``singular_values`` and ``singular_functions``.

    Notes
    -----
    The cross-covariance operator Σ_YX satisfies ⟨g, Σ_YX f⟩ = Cov(g(Y), f(X)) for all f and g in
    the kernels' spaces. It is estimated by the covariance matrix of the two blocks' Nyström
    features, with divisor n. The variants are

        conditional   Σ_YX − Σ_YZ (Σ_ZZ + εI)⁻¹ Σ_ZX
        normalised    (Σ_YY + εI)^−½ Σ_YX (Σ_XX + εI)^−½.

    The squared Hilbert-Schmidt norm of Σ_YX is HSIC, and that of the normalised operator is HSNIC.
    The singular values of the latter are the regularised kernel canonical correlations.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> operator = kstat.covariance_operator("body_mass_g ~ bill_length_mm", penguins)
    >>> test = kstat.hsic_test("body_mass_g ~ bill_length_mm", penguins)
    >>> round(operator.norm**2, 5) == round(test.estimate["HSIC"], 5)
    True
    """
    call = Call.of(covariance_operator, locals())
    require_flag("normalised", normalised)
    source = call.source()
    model = (
        source.subset(source.terms, given=source.given)
        if source.one_sided
        else source.model_frame()
    )
    is_regularised = normalised or bool(source.given)
    if epsilon is not None and not is_regularised:
        raise KstatError("epsilon has meaning only with normalised=True or a bar; leave it out")
    epsilon = (epsilon or EPSILON) if is_regularised else None
    blocks = (*model.blocks, *filter(None, [model.given]))
    spaces = list(map(RKHS.of, blocks, fixed_kernels(blocks, call.options, masses_of(model))))
    sides = [(_features(s, call.options.rank, epsilon), s.embedding.points) for s in spaces]
    tested = len(model.blocks)
    parts = _decompose(sides[:tested], sides[-1] if model.given else None, epsilon or 0, normalised)
    kind = "cross-covariance" if tested == 2 else "covariance"
    kind = f"Normalised {kind}" if normalised else kind.capitalize()
    names = " and ".join(block.name for block in model.blocks)
    given = f" given {model.given.name}" if model.given else ""
    notes = [*dropped_notes(model), *kernel_notes(tuple(space.embedding for space in spaces))]
    for space, (features, _) in zip(spaces, sides, strict=True):
        if (features.kept or 0) < 0.9999:
            notes.append(
                f"The kernel on {space.block.name} is cut to rank {features.rank}, which keeps "
                f"{percent(features.kept or 0)} of its trace."
            )
    return CovarianceOperator(
        f"{kind} operator of {names}{given}",
        model.cases,
        tuple(notes),
        (spaces[0], spaces[tested - 1]),
        *parts,
        call.text(seeded=False),
    )


def _features(space: RKHS, rank: Rank, epsilon: float | None) -> FeatureMap:
    """Nyström's features even where exact ones exist, since they also read unseen levels."""
    embedding = space.embedding
    if rank == "auto":
        most = automatic_rank(embedding.n, embedding.points.width)
        features = nystrom(embedding, most, automatic_tolerance(epsilon))
    else:
        features = nystrom(embedding, embedding.n if rank == "full" else rank, FULL_TOLERANCE)
    embedding.require_varying(bool(features.kept))
    return features


def _decompose(
    sides: Sequence[Featured], given: Featured | None, epsilon: float, normalised: bool
) -> tuple[Floats, tuple[FeatureMap, FeatureMap]]:
    """The singular values, and the maps to the centred singular functions of y and of x.

    One side stands for both.
    """
    if normalised:
        sides = [_whitened(side, epsilon) for side in sides]
    y, x = sides[0], sides[-1]
    n, sums = y[1].cases, FeatureSums.of(*y, *x)
    matrix = sums.cross_scatter()
    if given is not None:
        z = _whitened(given, epsilon)
        through = [FeatureSums.of(*side, *z).cross_scatter() for side in sides]
        matrix -= through[0] @ through[-1].T
    left, values, right = np.linalg.svd(matrix if normalised else matrix / n, full_matrices=False)
    kept = max(np.count_nonzero(values > NEGLIGIBLE * values[0]), 1)
    # Whitened features have unit sums of squares; the functions are to have unit variance.
    size = np.sqrt(n) if normalised else 1.0
    y_axes, x_axes = size * left[:, :kept], size * right[:kept].T
    y_mean, x_mean = feature_mean(sums.y), feature_mean(sums.x)
    # Each function of y is made positive at the last row in the points' own order.
    last = y[0].then(y_axes, y_mean).dense(y[1].take(y[1].order[-1:]))[0]
    sign = np.where(last < 0, -1.0, 1.0)
    return values[:kept], (y[0].then(sign * y_axes, y_mean), x[0].then(sign * x_axes, x_mean))


def _whitened(side: Featured, epsilon: float) -> Featured:
    features, points = side
    return regularised(features, second_moments(features, points), epsilon), points
