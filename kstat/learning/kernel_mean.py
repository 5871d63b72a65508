"""`kernel_mean`, and the conditional mean: for each z, a kernel mean whose rows have weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError, first_few
from kstat.formula import Block, Variable
from kstat.grams.routes import Rank
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import KernelChoice, NaAction, OneBandwidth
from kstat.inference.scheme import masses_of
from kstat.kernels.points import Points
from kstat.learning.edge_tests import LEAST_ROWS
from kstat.learning.inputs import (
    NewRows,
    design_matrix,
    dropped_notes,
    fixed_kernels,
    representative_rows,
    response_features,
    with_levels_of,
)
from kstat.learning.means import ABOUT as MEANS_ABOUT
from kstat.learning.means import KernelMean, KernelMeans, function_values
from kstat.learning.rkhs import RKHS, EmpiricalMeans
from kstat.learning.smoother import TUNING_ROWS, Smoother, tuning_rows
from kstat.masses import quantiles
from kstat.render.figures import Figure
from kstat.render.numbers import count, number, percent
from kstat.results import About, Description, Result
from kstat.results.data_panels import pair_panel
from kstat.results.plot_columns import Column, columns, some_rows
from kstat.runtime import working

MOST_GROUPS, MOST_COLUMNS = 2000, 500
# The smoother is also tuned for so many points of the distribution functions of the first columns.
CUTS, CUT_COLUMNS = 32, 8
# A weighted mean that is worth fewer rows than this gets a warning.
FEW_ROWS = 10

ABOUT = About(
    "The conditional kernel mean is a weighted mean of the rows' kernel features, with the weights "
    "of a kernel ridge regression on what is given. The regression's bandwidth, metric and ridge "
    "were chosen by leave-one-out error.",
    ("song2009", "fukumizu2014"),
)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Turns a block into columns: numbers about their median, and an indicator for each level."""

    block: Block
    centre: Floats | float = 0.0
    spread: Floats | float = 1.0

    @classmethod
    def of(cls, block: Block, mass: Floats | None = None) -> "Coordinates":
        """In units of a spread that neither far values nor ties can spoil."""
        if not block.has_columns:
            raise KstatError(f"{block.name} must be numbers or categories, not text or a matrix")
        widths = [
            len(v.levels) if v.kind == "nominal" else v.values.shape[1] for v in block.variables
        ]
        if sum(widths) > MOST_COLUMNS:
            raise KstatError(
                f"{block.name} has {sum(widths):,} columns or levels, and the limit is "
                f"{MOST_COLUMNS}; summarise them first"
            )
        values = cls(block)(block)
        centre = np.array([quantiles(column, 0.5, mass) for column in values.T])
        spread = np.ones(len(centre))
        for at, gaps in enumerate(np.abs(values - centre).T):
            if (off := gaps > 0).any():
                # 1.48 times the median gap is the standard deviation of a normal column.
                spread[at] = 1.48 * quantiles(gaps[off], 0.5, None if mass is None else mass[off])
        return cls(block, centre, spread)

    def __call__(self, block: Block) -> Floats:
        aligned = tuple(map(with_levels_of, self.block.variables, block.variables))
        for old, new in zip(self.block.variables, aligned, strict=True):
            if old.kind == "nominal" and len(new.levels) > len(old.levels):
                raise KstatError(
                    f"{old.name} was never {new.levels[len(old.levels)]!r} in the sample; its "
                    f"levels are {first_few(old.levels)}"
                )
        values = design_matrix(Block(aligned))
        if values.shape[1] != np.size(self.centre) and np.ndim(self.centre):
            raise KstatError(f"the new {block.name} must have the columns of the sample's")
        return np.asarray((values - self.centre) / self.spread)

    def rows_of(self, data: Any) -> NewRows:
        """New rows, of which a single one may come as bare values, or as a dict of them."""
        wide = {v.name for v in self.block.variables if len(v.column_names) > 1}
        if len(self.block.variables) == 1 and wide and isinstance(data, np.ndarray | list | tuple):
            data = np.atleast_2d(data)
        elif isinstance(data, Mapping):
            data = {k: [v] if np.ndim(v) == (k in wide) else v for k, v in data.items()}
        return NewRows.of(self.block, data)


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalMean(Result):
    """The kernel mean of y at any z: `given` returns it.

    Attributes
    ----------
    explained : float
        The leave-one-out share of the variance of y's features that z explains.
    effective_rows : float
        The number of equally weighted rows that the sample is worth.
    """

    _sample: EmpiricalMeans
    _given: Coordinates
    _smoother: Smoother

    @classmethod
    def fit(cls, sample: EmpiricalMeans, given: Block, shares: Floats | None = None) -> Self:
        """Tune the regression on a block, in which the rows have equal shares or these."""
        points, counts = sample.space.embedding.points, sample.counts
        coordinates = Coordinates.of(given, points.mass)
        if points.cases < LEAST_ROWS:
            raise KstatError(f"a regression needs {LEAST_ROWS} complete rows; found {points.cases}")
        shares, u = sample.shares if shares is None else shares, coordinates(given)
        rows = _tuning_cases(points, u, shares)
        targets = _targets(sample.space, rows, (shares / counts)[rows])
        return cls(sample, coordinates, Smoother.tuned(u, shares, rows, targets, counts))

    @property
    def explained(self) -> float:
        return float(self._smoother.explained)

    @property
    def effective_rows(self) -> float:
        return float(1 / (self._smoother.shares**2 / self._sample.counts).sum())

    def given(self, new_data: Any) -> KernelMean:
        """The kernel mean of y at one row of new data; for several rows, the mean of theirs."""
        new = self._given.rows_of(new_data)
        if len(new.rows) < len(new.index):
            raise KstatError(f"{self._given.block.name} is missing in the new data; fill it in")
        v, own = self._given(new.block), self._smoother.u
        with working():
            weights = self._smoother.weights(v)
        notes, name = list(self._sample.frame_notes), self._given.block.name
        if (v < own.min(axis=0)).any() or (v > own.max(axis=0)).any():
            notes.append(f"This {name} is outside the sample's range, so the mean is extrapolated.")
        if (worth := 1 / float(weights @ (weights / self._sample.counts))) < FEW_ROWS:
            notes.append(
                f"Few rows are near this {name}: the weights are worth {number(worth, 2)}."
            )
        where = f"{len(v):,} rows of {name}" if len(v) > 1 else name
        if len(v) == 1 and len(shown := new.block.columns) == 1:
            [variable] = new.block.variables
            level = variable.levels[variable.values[0]] if variable.kind == "nominal" else None
            where += "" if variable.kind == "ordinal" else f" = {level or number(shown[0][0])}"
        sample = replace(self._sample, weights=weights, frame_notes=tuple(notes))
        return KernelMean(f"given {where}", {sample: np.ones(1)})

    def expectation(self, function: Callable[[pd.DataFrame], ArrayLike], new_data: Any) -> Floats:
        """E[f(y) | z] at each row of new data; NaN at an incomplete row."""
        new, values = (
            self._given.rows_of(new_data),
            function_values(function, self._sample.space.block),
        )
        with working():
            return new.spread_out(self._smoother.predict(values, self._given(new.block)))

    def tidy(self) -> pd.DataFrame:
        """One row: the variables, the rows, and the share explained."""
        row = {
            "response": self._sample.space.block.name,
            "given": self._given.block.name,
            "n": int(self._sample.sizes.sum()),
            "effective_rows": self.effective_rows,
            "explained": self.explained,
        }
        return pd.DataFrame([row])

    def _describe(self) -> Description:
        y, z = self._sample.space.block.name, self._given.block.name
        explained = percent(max(self.explained, 0))
        return Description(
            title=f"Kernel mean of {y} given {z}",
            summary=(
                f"On {count(int(self._sample.sizes.sum()), 'row')}, each left out in turn, {z} "
                f"explains {explained} of the variation in the features of {y}."
            ),
            facts=(("Explained", explained), ("Effective rows", f"{self.effective_rows:,.0f}")),
            notes=self._sample.notes,
            figures={"fit": self._fit_figure},
            about=ABOUT,
            call=self._sample.call,
        )

    def _fit_figure(self) -> Figure:
        """The response's first columns against their conditional means."""
        smoother, drawn = self._smoother, []
        rows = _tuning_cases(self._sample.space.embedding.points, smoother.u, smoother.shares)
        rows = rows[some_rows(len(rows), 1000)]
        for column in columns(self._sample.space.block)[:3]:
            values = column.values == 0 if column.levels else column.values
            name = f"chance of {column.label(0)}" if column.levels else f"mean of {column.name}"
            fit = Column(f"conditional {name}", smoother.predict(values, smoother.u[rows]))
            drawn.append(pair_panel(column.take(rows), fit))
        caption = " ".join(sentence for _, sentence in drawn)
        return Figure("The rows against their fits", caption, [panel for panel, _ in drawn])


def _tuning_cases(y: Points, u: Floats, shares: Floats) -> Integers:
    """The `tuning_rows`; under counts those of the expanded table, so a row may repeat."""
    if y.masses is None:
        return tuning_rows(u, shares)
    return representative_rows(Points.of(u, y.masses), y, TUNING_ROWS)


def _targets(space: RKHS, rows: Integers, shares: Floats) -> Floats:
    """What the smoother should predict: the kernel's features, and whether y is below some cuts.

    Smooth features alone would blur a conditional law that is narrow beside the whole.
    """
    parts = [response_features(space.embedding, rows)]
    numbers = [c.values[rows] for c in columns(space.block)[:CUT_COLUMNS] if not c.levels]
    for column in numbers:
        places = np.linspace(0, 1, CUTS // len(numbers) + 2)[1:-1]
        cuts = np.quantile(column, places, method="inverted_cdf", weights=shares)
        # Such an indicator has the variance 1/6 on average, so together they weigh as the features.
        parts.append((column[:, None] <= cuts) * np.sqrt(6 / CUTS))
    return np.hstack(parts)


@entry_point
@documented(cite=(*MEANS_ABOUT.references, *ABOUT.references))
def kernel_mean(
    formula: str,
    data: Any,
    *,
    kernel: KernelChoice = None,
    bandwidth: OneBandwidth = "median",
    scale: bool = True,
    rank: Rank = "auto",
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> KernelMean | KernelMeans | ConditionalMean:
    """Estimate the kernel mean of a sample, of each of its groups, or given other variables.

    Parameters
    ----------
    formula : str
        ``"~ y1 + y2"``, or ``"y1 + y2 ~ group"`` for one mean for each group.
    bandwidth : "median" or float, default "median"
        The median distance over all rows, or a number in the data's own units.
    rank : "auto", "full" or int, default "auto"
        Values are always exact. Inner products are exact with "full", and with "auto" up to
        20,000 rows; otherwise they are projected on this many landmarks.
    {shared}

    Returns
    -------
    KernelMean, KernelMeans or ConditionalMean
        A mean can be called on new data, added, subtracted and scaled, and has ``inner``,
        ``expectation``, ``norm`` and ``standard_error``. Index the groups' means by label. A
        conditional mean's ``given(new_data)`` is a mean like any other.

    Notes
    -----
    For rows X₁, …, Xₙ and a kernel k, the kernel mean is the function

        m(x) = Σᵢ k(x, Xᵢ)/n,   with   ⟨f, m⟩ = Σᵢ f(Xᵢ)/n

    for every f in the kernel's space. For two groups, m₁ − m₂ is the witness function, and its
    norm is the biased estimate of the MMD. The squared ``standard_error`` is
    (Σᵢ k(Xᵢ, Xᵢ)/n − ‖m‖²)/(n − 1), which is unbiased for E‖m − μ‖², where μ is the population's
    kernel mean, if the rows are independent and the kernel is fixed.

    Given z, the weights 1/n become those of a kernel ridge regression, (K + nεI)⁻¹k(z), with an
    intercept and a trend. It has a low rank, and is tuned by leave-one-out error.

    Examples
    --------
    >>> import kstat
    >>> means = kstat.kernel_mean("body_mass_g ~ sex", kstat.datasets.load("penguins"))
    >>> witness = means["male"] - means["female"]
    >>> witness([3000, 6000]).round(2)
    array([-0.28,  0.22])
    >>> round(witness.norm, 2), round(witness.standard_error, 2)
    (0.38, 0.07)
    """
    call = Call.of(kernel_mean, locals())
    source = call.source()
    if source.given and not source.one_sided:
        raise KstatError('kernel_mean takes groups or a bar, not both; write "~ y | group + z"')
    if source.one_sided:
        model = source.subset(source.terms, given=source.given)
    else:
        model = source.model_frame(groups=True)
    if source.given and model.given is None:
        raise KstatError("what stands behind the bar is constant; leave it out")
    block = model.blocks[0]
    space = RKHS.of(block, *fixed_kernels((block,), call.options, masses_of(model)))
    groups = None if source.one_sided else _checked_groups(model.blocks[1].variables[0], model.mass)
    codes = np.zeros(model.n, dtype=np.intp) if groups is None else groups.values
    notes, text = dropped_notes(model), call.text(seeded=False)
    sample = EmpiricalMeans(space, codes, call.options.rank, notes, text)
    if model.given is not None:
        return ConditionalMean.fit(sample, model.given)
    if groups is None:
        return KernelMean(block.name, {sample: np.ones(1)})
    return KernelMeans(groups.name, groups.levels, sample)


def _checked_groups(groups: Variable, mass: Floats | None) -> Variable:
    if len(groups.levels) > MOST_GROUPS:
        raise KstatError(
            f"{groups.name} has {len(groups.levels):,} groups, and the limit is {MOST_GROUPS:,}; "
            "merge some, or take fewer at a time"
        )
    sizes = np.bincount(groups.values, mass)
    if sizes.min() < 2:
        raise KstatError(
            f"the group {groups.levels[sizes.argmin()]!r} of {groups.name} has one row, which "
            "gives no standard error; leave it out or merge it with another"
        )
    return groups
