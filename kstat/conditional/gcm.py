"""The kernel generalised covariance measure (GCM): its components, judged as one statistic.

A component with p-value p and share w of the level scores 1 - (1 - p)^(1/w), and the least score is
the p-value of them all. This weighted form of Šidák's (1967) rule is exact for independent
components. For quadratic forms in normal variables it is valid under any dependence, by the
Gaussian correlation inequality (Royen 2014).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kstat.arrays import Floats
from kstat.checks import is_among
from kstat.conditional.adjustment import Adjustment, strata_by_first_row
from kstat.conditional.arrangement import Arrangement
from kstat.conditional.bias import bias_corrected
from kstat.conditional.cases import are_exchangeable
from kstat.conditional.figures import component_spectra, components_figure
from kstat.conditional.partitioned import partitioned_sums
from kstat.conditional.scores import ScoreSums, components
from kstat.conditional.signs import Sides
from kstat.errors import KstatError
from kstat.formula import ModelFrame
from kstat.grams.bootstrap import implied_variance, transformed, unit_products
from kstat.grams.centred import Strata
from kstat.grams.family import Family
from kstat.hsic.partitions import SAMPLE_SHARE
from kstat.inference.calibrate import calibrate, require_fitting_null
from kstat.inference.call import Call
from kstat.inference.options import Options
from kstat.inference.problem import KERNEL_NULLS
from kstat.inference.scheme import ResamplingScheme, strata_of
from kstat.inference.statistic import Draws, Statistic, against_law
from kstat.kernels.block import KernelBlock
from kstat.nulls.bootstrap import Multipliers, few_units_factor, quadratic_forms, variance_ratio
from kstat.nulls.permutations import Permutations
from kstat.nulls.resampled import DOUBLE, SINGLE
from kstat.nulls.spectral import SMALLEST_P, WeightedChiSquare
from kstat.results import About, Details, HTest, NullDistribution
from kstat.results.null import NullKind
from kstat.runtime import cost, parallel_map, seeded_map, spans

MOST_RANK = 64
BATCH_ROWS, DRAWS_AT_ONCE = 2**16, 1024
# Set by judgement: the correction only raises a p-value, so one above this needs none.
WORTH_CORRECTING = 0.25
# Set by judgement: the rows that cells need on average to be permuted by default, and the most of a
# sum's variance that cutting a series into blocks is taken to lose.
ROWS_A_PERMUTED_CELL, MOST_LOST = 4, 0.5

TITLE = "Conditional independence test (kernel GCM)"
GCM_ABOUT = About(
    "Conditional independence was tested by a generalised covariance measure (GCM) on kernel "
    "features. Functions of each side were regressed on the conditioning variables, z. The "
    "statistic T is n times the sum of the squared covariances between the two sides' residuals, "
    "some of them weighted by functions of z, less a correction for the regressions' bias. "
    "With one feature a side it is the GCM of Shah and Peters, with weights the weighted GCM of "
    "Scheidegger, Hörrmann and Bühlmann, and with many features it is akin to RCoT of Strobl, "
    "Zhang and Visweswaran. It was computed for several sets of features (location, spread, "
    "effects that vary with z, and fine detail), and the p-value is that of the strongest, "
    "adjusted for their number.",
    ("shah2020", "scheidegger2022", "strobl2019"),
)
WEIGHTED_ABOUT = About("The regressions and each row's products were weighted.")
LIMIT_ABOUT = {
    "spectral": About("Each component's null law is a weighted sum of chi-square variables."),
    "gamma": About("Each component's null law is a gamma law with its mean and variance."),
}
NO_PERMUTATIONS = (
    'null="permutation" needs independent rows and a z of categories; leave null="auto", '
    "or use hsconic_test, which permutes among rows with near values of z"
)


def gcm_result(call: Call, model: ModelFrame, sides: Sides | None = None) -> HTest:
    """Test a design with two blocks and a z that varies, whose residuals may be known already."""
    options = call.options
    arrangement = Arrangement.as_given(model) if sides else Arrangement.of(model)
    model, kernels = arrangement.model, _chosen_kernels(arrangement, options)
    rank = 0 if options.rank == "auto" else MOST_RANK if options.rank == "full" else options.rank
    adjustment = Adjustment.of(arrangement, options.regressor, kernels, min(rank, MOST_RANK), sides)
    strata = strata_by_first_row(model) if are_exchangeable(model) else None
    statistic = KernelGCM(adjustment.sides, options.null == "gamma", strata, arrangement.is_flipped)
    # The bootstrap gives its signs to single rows, whatever their strata.
    scheme = replace(adjustment.scheme, strata=None if options.null == "bootstrap" else strata)
    require_fitting_null(statistic, scheme, options.null)
    if adjustment.is_trivial:
        return adjustment.result(call, TITLE, adjustment.trivial_null(), Details(about=GCM_ABOUT))
    if model.partitions:
        statistic = replace(statistic, summed=partitioned_sums(adjustment))
    if not statistic.sums:
        raise KstatError(
            f"{model.blocks[0].name} and {model.blocks[1].name} never both vary at one value of "
            f"{adjustment.z.name}, so there is nothing to compare"
        )
    null = calibrate(statistic, scheme, options, call.generator())
    notes = arrangement.kernel_notes(kernels, options, 2)
    # Rows that are drawn from a table of counts are no sample of its cases.
    if model.partitions and model.counts is None:
        # The sample's own regressions can be the better ones, where z's effect is intricate.
        alone, null = replace(statistic, summed=None), null.bonferroni(1 / (1 - SAMPLE_SHARE))
        own = calibrate(alone, scheme, options, call.generator()).bonferroni(1 / SAMPLE_SHARE)
        if own.pvalue < null.pvalue:
            statistic, null = alone, own
            notes.append("The clearest evidence is in the sample, so the statistic is its own.")
    figures: dict[str, Any] = {}
    if null.kind == "permutation":
        notes += strata_of(replace(model, notes=()), call.name)[0].notes
    if rank > MOST_RANK:
        notes.append(f"rank={rank} was lowered to {MOST_RANK}, the most features of a side.")
    names = [each.component.name for each in statistic.sums]
    laws = dict(zip(names, statistic.laws, strict=True))
    figures["spectrum"] = partial(component_spectra, laws, scheme.are_rows_independent)
    if scheme.are_rows_independent:
        pvalues = dict(zip(names, statistic.pvalues, strict=True))
        figures["components"] = partial(components_figure, pvalues)
    about = GCM_ABOUT if model.weights is None else GCM_ABOUT + WEIGHTED_ABOUT
    details = Details(notes=tuple(notes), about=about, figures=figures)
    return adjustment.result(call, TITLE, null, details)


def _chosen_kernels(arrangement: Arrangement, options: Options) -> list[KernelBlock]:
    """The blocks under the user's kernels; none if the features are left to the test."""
    if is_among(options.bandwidth, ("sup",)):
        raise KstatError('bandwidth="sup" has no meaning for residuals on z; leave it out')
    if options.searches and options.kernel is None and options.scale:
        return []
    values = (options.kernel, options.bandwidth)
    without_z = any(isinstance(value, tuple | list) and len(value) == 2 for value in values)
    return arrangement.kernels(options, 2 if without_z else 3)


@dataclass(frozen=True, eq=False)
class KernelGCM(Statistic):
    """The strongest of the components, for two sides that z does not determine.

    With ``gamma`` the components have gamma laws. Rows may be permuted within ``strata``. If the
    sides are ``flipped``, the first is the formula's x. If they hold only a sample, the components
    are ``summed`` over all rows, without and with the correction for bias.
    """

    nulls = KERNEL_NULLS
    has_stratified_limit = True

    sides: Sides
    gamma: bool = False
    strata: Strata | None = None
    flipped: bool = False
    summed: tuple[list[ScoreSums], list[ScoreSums]] | None = None

    @cached_property
    def _uncorrected(self) -> list[ScoreSums]:
        if self.summed:
            return self.summed[0]
        every = map(ScoreSums.of, components(*self.sides))
        return [sums for sums in every if sums.covariance.trace() > 0]

    @cached_property
    def laws(self) -> list["SidakLaw"]:
        """The law of the strongest component, on the scale of each."""
        total = sum(sums.component.share for sums in self._uncorrected)
        return [SidakLaw(s.law(self.gamma), s.component.share / total) for s in self._uncorrected]

    @cached_property
    def _uncorrected_pvalues(self) -> Floats:
        return self._pvalues(self._uncorrected)

    @cached_property
    def sums(self) -> list[ScoreSums]:
        """The components, after the correction for bias."""
        if self.summed:
            return self.summed[1]
        if self.sides[0].z.is_saturated:
            return self._uncorrected
        wanted = list(self._uncorrected_pvalues < WORTH_CORRECTING)
        return bias_corrected(self._uncorrected, wanted, self.sides)

    @cached_property
    def pvalues(self) -> Floats:
        """Each component's adjusted p-value for independent rows. The least is the test's."""
        return self._pvalues(self.sums)

    @property
    def lacks(self) -> Mapping[str, str]:
        z = self.sides[0].z
        if z.repeats is not None:
            refusal = 'so many cases are not resampled, and need not be; leave null="auto"'
            return dict.fromkeys(["permutation", "bootstrap"], refusal)
        if z.weights is not None:
            return {"permutation": 'weighted rows cannot be permuted; leave null="auto"'}
        return {"permutation": NO_PERMUTATIONS} if self.strata is None else {}

    def is_limit_safe(self) -> bool:
        return True

    def asymptotic(self, kind: NullKind) -> NullDistribution:
        best = int(self.pvalues.argmin())
        null = against_law(kind, self.sums[best].statistic, self.laws[best])
        return self._naming(best, replace(null, details=Details(about=LIMIT_ABOUT[kind])))

    def seconds(self, count: int) -> float:
        scores = self.sides[0].z.n * sum(sums.component.width for sums in self.sums)
        return cost.seconds(multiply_adds=12 * count * scores)

    def permutes_quickly(self, options: Options) -> bool:
        """Not in tiny cells of crossed factors, where few rows can move and power is lost."""
        z, cells = self.sides[0].z, len(self.strata.sizes) if self.strata else 1
        return super().permutes_quickly(options) and cells <= max(
            z.span.df, z.n / ROWS_A_PERMUTED_CELL
        )

    def permuted(self, pairings: Permutations) -> Draws:
        def draws(batch: slice) -> Floats:
            orders = pairings.orders(batch)
            return np.column_stack([sums.component.permuted(orders) for sums in self.sums])

        batches = spans(len(pairings), max(1, BATCH_ROWS // self.sides[0].z.n))
        return self._strongest(np.concatenate(list(parallel_map(draws, batches, "Permutations"))))

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        inflation = _unit_inflation(self.sides, scheme, multipliers)
        # The components have their own masses.
        multipliers = replace(multipliers, masses=None)
        values = [_wild_bootstrap(sums, multipliers, inflation, rng) for sums in self.sums]
        draws = self._strongest(np.column_stack(values), SINGLE)
        return draws if scheme.are_rows_independent else replace(draws, limit=None)

    def _pvalues(self, sums: list[ScoreSums]) -> Floats:
        return np.array([law.sf(each.statistic) for law, each in zip(self.laws, sums, strict=True)])

    def _strongest(self, values: Floats, precision: float = DOUBLE) -> Draws:
        best, values = on_one_scale(values, np.array([law.share for law in self.laws]))
        naming = partial(self._naming, best)
        return Draws(values, precision=precision, limit=self.laws[best], interpret=naming)

    def _naming(self, best: int, null: NullDistribution) -> NullDistribution:
        """The null with its component's name, and a note if bias took much of the evidence."""
        (y, x), before = self.sides[:: -1 if self.flipped else 1], self._uncorrected_pvalues.min()
        note = (
            f"{y.z.name} seems still to predict both sides' residuals, which would pass for "
            "dependence. The p-value allows for that, so a large one says little here."
        )
        is_lost = null.kind != "permutation" and before <= min(0.05, self.pvalues.min() ** 2)
        name = self.sums[best].component.name
        parameters: dict[str, float | str] = {
            "component": name,
            "df_y": y.span.df,
            "df_x": x.span.df,
        }
        return null.introduced(Details(parameters=parameters, notes=(note,) * bool(is_lost)))


@dataclass(frozen=True, eq=False)
class SidakLaw:
    """The law of the strongest component, put on the scale of the one with this law and share."""

    own: WeightedChiSquare
    share: float

    @property
    def spectrum(self) -> Floats | None:
        """The weights of that component's own law."""
        return self.own.spectrum

    def sf(self, x: ArrayLike) -> Floats:
        """The chance that some component is as strong as x is for this one."""
        return np.asarray(-np.expm1(-_hazard(self.own.sf(x), self.share)))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        edges = self.own.mean + self.own.sd * np.linspace(-4, 12, 65)
        masses, middles = -np.diff(self.sf(edges)), (edges[1:] + edges[:-1]) / 2
        mean = np.average(middles, weights=masses)
        return float(mean), float(np.sqrt(np.average((middles - mean) ** 2, weights=masses)))

    @property
    def mean(self) -> float:
        """The expected value."""
        return self._moments[0]

    @property
    def sd(self) -> float:
        """The standard deviation."""
        return self._moments[1]


def _hazard(pvalues: ArrayLike, shares: ArrayLike) -> Floats:
    """-log(1 - p)/w, which is least for the strongest component."""
    return np.asarray(-np.log1p(-np.minimum(pvalues, 1 - 1e-16)) / shares)


def on_one_scale(values: Floats, shares: Floats) -> tuple[int, Floats]:
    """The component that is strongest in the first row, and each row's strongest on its scale.

    ``values`` has a column for each component: the observed value, then the draws. Gamma laws
    only rank the components. They treat all rows alike, so their errors cannot harm the level.
    """
    # The largest value is drawn in, or a strong effect would swamp its own component's law.
    tame = np.minimum(values, np.sort(values, axis=0)[-min(2, len(values))])
    means, variances = tame.mean(axis=0) + 1e-12 * values.max() + 1e-300, tame.var(axis=0)
    scales = np.maximum(variances / means, 1e-9 * means)
    tails = np.maximum(special.gammaincc(means / scales, values / scales), SMALLEST_P)
    hazards = _hazard(tails, shares)
    best = int(hazards[0].argmin())
    equivalent = -np.expm1(-hazards.min(axis=1) * shares[best])
    moved = scales[best] * special.gammainccinv(means[best] / scales[best], equivalent)
    return best, np.where(hazards.argmin(axis=1) == best, values[:, best], moved)


def _unit_inflation(sides: Sides, scheme: ResamplingScheme, multipliers: Multipliers) -> Floats:
    """The factor by which each unit's sum must grow, for what fitting and cutting have lost."""
    (y, x), units = sides, multipliers.units
    if scheme.by_frequency:
        return np.full(1, np.sqrt(np.mean(np.square(y.inflation() * x.inflation()))))
    inflation = y.inflation(units) * x.inflation(units)
    if scheme.sequence is None:
        return np.asarray(inflation * np.sqrt(few_units_factor(multipliers.sizes)))
    # Cutting a series into blocks loses this share of a sum's variance.
    lost = min(scheme.memory.lag * len(inflation) / scheme.n, MOST_LOST)
    return np.asarray(inflation / np.sqrt(1 - lost))


def _wild_bootstrap(
    scores: ScoreSums, multipliers: Multipliers, inflation: Floats, rng: np.random.Generator
) -> Floats:
    """A component's statistic, then ‖Σ_u ±S_u‖²/n for the sums S_u of each unit's scores."""
    n, parts, implied = len(multipliers.units), [], 0.0
    for term in scores.component.terms:
        sides = [term.y.values, term.weighted_x()]
        if (mass := scores.component.mass) is not None:
            sides[multipliers.fixed] = sides[multipliers.fixed] * mass[:, None]
        y, x = map(Family.single, sides)
        if multipliers.transform is None:
            implied += implied_variance(y, x, multipliers).item() / n
        else:
            y, x = transformed(y, multipliers.transform), transformed(x, multipliers.transform)
        by_unit = unit_products(y.features, x.features, multipliers.units, np.arange(n))[1]
        parts.append(by_unit.reshape(len(by_unit), -1))
    sums = (np.hstack(parts) * inflation[:, None] * scores.scales / np.sqrt(n)).astype(np.float32)
    # What the units fail to show comes as normal noise, since signs on a few have too short a tail.
    missing = np.sqrt(variance_ratio(implied, float(np.square(sums).sum())) - 1, dtype=np.float32)

    def draws(batch: slice, stream: np.random.Generator) -> Floats:
        signs = multipliers.signs[1:][batch]
        noise = missing * stream.standard_normal(signs.shape, np.float32) if missing else 0
        return quadratic_forms(signs + noise, sums, is_factor=True)

    batches = spans(len(multipliers.signs) - 1, DRAWS_AT_ONCE)
    return np.concatenate([[scores.statistic], *seeded_map(draws, batches, rng, "Bootstrap")])
