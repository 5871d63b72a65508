"""What the conditional tests share: a design's two sides regressed on z, and their effect."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np
from scipy import special

from kstat.arrays import Floats, Integers
from kstat.codes import by_first_row, dense_codes, indicators, rank_quantiles
from kstat.conditional.arrangement import Arrangement, as_columns, table_of
from kstat.conditional.figures import AdjustedSide, conditional_figures
from kstat.conditional.residuals import Residuals, column_residuals, kernel_residuals
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.grams.centred import Strata
from kstat.grams.routes import BlockPair
from kstat.hsic.methods import HSIC
from kstat.inference.call import Call
from kstat.inference.encode import block_points, embed
from kstat.inference.problem import Problem, association_of, consistent_interval, lazy_interval
from kstat.inference.result import build_result
from kstat.inference.scheme import ResamplingScheme, is_categorical, masses_of
from kstat.inference.statistic import nothing_to_test
from kstat.kernels import Linear
from kstat.kernels.block import KernelBlock
from kstat.kernels.points import Points
from kstat.masses import Masses, mass_of
from kstat.regression.covariates import Covariates, Regressor
from kstat.regression.projection import cbind, standardised
from kstat.regression.selection import TrainingData
from kstat.results import About, Details, HTest, NullDistribution
from kstat.results.data_figures import data_figure
from kstat.results.plot_columns import drawable
from kstat.runtime import parallel_map

# These three groups are set by judgement; conditional-varied and conditional-rough check them.
# A matrix or a text in z enters through at most so many eigenfunctions.
MOST_GIVEN_COORDINATES = 128
# So many functions of a side are searched for signs that numbers in z are labels.
MOST_FUNCTIONS = 8
NEARLY_ALL = 0.95
# Beyond this the error function rounds to 1.
MOST_REACH = 5.0
THREADED_ROWS = FEW_ROWS = 1000
EFFECT_ABOUT = About(
    "The effect is the bias-corrected kernel correlation between the two sides' residuals, "
    "pooled over z."
)


def covariates_of(
    block: Block,
    regressor: Regressor = "auto",
    kernel: KernelBlock | None = None,
    cluster: Variable | None = None,
    time: Variable | None = None,
    weights: Floats | None = None,
    counts: Integers | None = None,
) -> Covariates:
    """A block prepared for regressions on it."""
    tables = max(sum(not variable.has_columns for variable in block.variables), 1)
    count = min(len(block.variables[0].values) // (4 * tables), MOST_GIVEN_COORDINATES)
    points = block_points(as_columns(block, max(count, 2)))
    clusters, times = (
        None if v is None else dense_codes(v.values.ravel()) for v in (cluster, time)
    )
    return Covariates(points, block.name, regressor, kernel, clusters, times, (), weights, counts)


def refined_for(z: Covariates, blocks: Sequence[Block]) -> Covariates:
    """z with such labels and crossed factors as a test of these two blocks calls for."""

    def bounded_functions(block: Block) -> Floats:
        side = TrainingData.of(z, table_of(block))[1]
        ranks = map(rank_quantiles, side.columns.T[:MOST_FUNCTIONS])
        levels = (indicators(codes % MOST_FUNCTIONS) for codes in side.factors[:MOST_FUNCTIONS])
        return standardised(cbind([*ranks, *levels]))

    return z.refined_for(cache(lambda: [bounded_functions(block) for block in blocks]))


def residuals_of(block: Block, z: Covariates, rank: int | None = None) -> Residuals:
    """What z leaves of a block, under the default features."""
    if any(variable.has_columns for variable in block.variables):
        return column_residuals(table_of(block), z, rank)
    return kernel_residuals(embed(block), z, rank)


def strata_by_first_row(model: ModelFrame) -> Strata | None:
    """The cells of a z of categories, numbered whatever their names; None for any other z."""
    if model.given is None or not is_categorical(model):
        return None
    return Strata(by_first_row(as_groups(model.given).values))


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A design's ``sides``, in canonical order, with z removed; and how their rows depend."""

    arrangement: Arrangement
    z: Covariates
    sides: tuple[Residuals, Residuals]
    scheme: ResamplingScheme

    @classmethod
    def of(
        cls,
        arrangement: Arrangement,
        regressor: Regressor,
        kernels: Sequence[KernelBlock] = (),
        rank: int | None = None,
        sides: tuple[Residuals, Residuals] | None = None,
    ) -> "Adjustment":
        """``kernels`` are the user's for y, x and perhaps z. The ``sides`` may be known already."""
        model, blocks = arrangement.model, arrangement.swapped(arrangement.blocks)

        def side(at: int) -> Residuals:
            if kernels:
                return kernel_residuals(arrangement.swapped(kernels)[at], z, rank)
            return residuals_of(blocks[at], z, rank)

        if sides is None:
            kernel = kernels[2] if len(kernels) > 2 else None
            design = model.cluster, model.time, model.mass, model.counts
            z = covariates_of(arrangement.blocks[2], regressor, kernel, *design)
            z = refined_for(z, blocks)
        y, x = sides or parallel_map(side, (0, 1), "Regressions", is_small=model.n < THREADED_ROWS)
        if y.is_determined or x.is_determined:
            return cls(arrangement, y.z, (y, x), ResamplingScheme(model.n))
        model, scheme = replace(model, blocks=arrangement.swapped(model.blocks)), None
        if y.z.repeats is None:
            scheme = ResamplingScheme.of(
                model, None, lambda: (y.location.values, x.location.values)
            )
        if scheme is None or model.has_independent_rows:
            # The limit law is that of the rows' own scores, so it holds for weighted rows too.
            scheme = ResamplingScheme(model.n)
        return cls(arrangement, y.z, (y, x), scheme)

    @property
    def model(self) -> ModelFrame:
        """The design as it was asked, with its rows in canonical order."""
        return self.arrangement.model

    @property
    def asked(self) -> tuple[Residuals, Residuals]:
        """The residuals of y and of x."""
        return self.arrangement.swapped(self.sides)

    @property
    def is_trivial(self) -> bool:
        """Whether z determines one of the sides."""
        return any(side.is_determined for side in self.sides)

    def trivial_null(self) -> NullDistribution:
        """The answer when z determines a side."""
        name, z = self.model.blocks[not self.asked[0].is_determined].name, self.z
        note = (
            f"On these rows {name} is a function of {z.name}, so nothing of it is left "
            f"to test: given {z.name} it is independent of everything."
        )
        if z.columns.size and not z.is_linear:
            note += f' If {z.name} may be taken to act linearly, pass regressor="linear".'
        return nothing_to_test(note)

    def result(
        self,
        call: Call,
        title: str,
        null: NullDistribution,
        details: Details,
        estimate: Mapping[str, float] = {},
    ) -> HTest:
        """A judged statistic with the effect, the shares that z explains and the figures."""
        model = self.model
        assert model.given is not None
        effect, interval = (0.0, None) if self.is_trivial else self._effect(call, null.pvalue)
        given, mass = as_columns(model.given), mass_of(masses_of(model))
        stored = replace(model, blocks=tuple(map(as_columns, model.blocks)), given=given)
        y, x = (
            AdjustedSide(block, side.explained, side.location.values.astype(np.float32), mass)
            for block, side in zip(stored.blocks, self.asked, strict=True)
        )
        shown = drawable(replace(model, given=given))
        before = Details(notes=tuple(self._notes()), figures=conditional_figures((y, x), given))
        after = Details(about=EFFECT_ABOUT, figures={"data": partial(data_figure, shown)})
        shares = {"explained_y": y.explained, "explained_x": x.explained}
        return build_result(
            call,
            model,
            title,
            null,
            before + details + after,
            hypothesis=f"{y.name} and {x.name} are dependent given {given.name}",
            estimate={**estimate, "effect": effect, **shares},
            interval=interval,
        )

    def _effect(self, call: Call, pvalue: float) -> tuple[float, Callable[[], tuple[float, float]]]:
        """The kernel correlation of the two sides' features, and its interval."""
        n, level = self.model.n, call.options.conf_level
        features, span = [side.summary() for side in self.sides], self.sides[0].span
        if n <= FEW_ROWS:
            # On few rows, functions that only one side has lost would blur the two's likeness.
            span = span.extended(self.sides[1].span.basis)
            features = [span.residuals(side) for side in features]
        model, scheme = self.model, self.scheme
        if model.has_independent_rows and (masses := Masses.of(None, self.z.weights)):
            model = replace(model, weights=masses.weights, counts=None)
            scheme = ResamplingScheme(n, clusters=np.arange(n), masses=masses)
        y, x = (KernelBlock(Linear(), Points.of(side, scheme.masses)) for side in features)
        pair = BlockPair(y, x)
        problem = Problem(HSIC, model, call.options, scheme, pair)
        association = association_of(problem, pair.low_rank(256))
        # The interval counts n rows, which may stand for more, and the regressions have spent some.
        spare = (n if self.z.repeats is None else self.z.cases) - span.df
        widened = special.erf(min(special.erfinv(level) * np.sqrt(n / spare), MOST_REACH))
        interval = lazy_interval(pair, scheme, association, max(widened, level * (spare < n)))
        return association.effect, consistent_interval(interval, pvalue, level)

    def _notes(self) -> Iterator[str]:
        yield from self.scheme.notes
        for block, side in zip(self.model.blocks, self.asked, strict=True):
            if side.explained > NEARLY_ALL and not self.is_trivial:
                yield (
                    f"{self.z.name} explains nearly all of {block.name}, so little of it is "
                    "left to test, and a large p-value says little."
                )
        given = self.model.given_variables
        for variable in (each for each in given if each.kind == "numeric"):
            pairs = product(self.z.labels, variable.values.T)
            if any(
                np.array_equal(by_first_row(labels), by_first_row(column))
                for labels, column in pairs
            ):
                yield (
                    f"The means jump from one value of {variable.name} to the next, as with the "
                    "codes of subjects, so its values were also taken as levels."
                )
