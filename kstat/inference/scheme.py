"""How the rows belong together, which decides how they may be resampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import centred, dense_codes, one_row_each, summing_matrix
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, Variable, as_groups
from kstat.grams.centred import Strata
from kstat.inference.autocorrelation import Memory, memory_of
from kstat.inference.series import Series
from kstat.kernels.scaling import normal_scores
from kstat.masses import Masses, mass_of, weighed
from kstat.nulls import bootstrap, series
from kstat.nulls.bootstrap import Multipliers
from kstat.nulls.permutations import (
    Permutations,
    WholeClusters,
    cluster_values,
    exchangeable_classes,
    permutations,
)
from kstat.nulls.series import END_EFFECT, FEWEST_BLOCKS, LEAKAGE
from kstat.nulls.weights import PairedWeights
from kstat.results import About

# Derived: five clusters have 2⁴ patterns of signs, too few for a p-value below 0.05.
FEWEST_CLUSTERS = 6
# Permuting clusters among those of their size must keep this share of a side's variation in play.
# Set by judgement, and checked on the panel dependence-power.
LEAST_PERMUTED = 0.9
# Permutations cost time in proportion to the rows, and the bootstrap to the clusters.
MOST_PERMUTED_ROWS = 20_000

# A table is written out up to so many cases, or so many to a row. Set by judgement, for time.
FEW_CASES, FEW_REPEATS = 2000, 4
# The features a side on which the weights are regressed. Chosen on the panel weights-level.
WEIGHT_RANKS = (2, 8)
DEALT = "random part of the cases"

NO_MEMORY = Memory(0.0)

# Gives both blocks' centred features, from which the rows' dependence is measured.
FeatureSource = Callable[[], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class ResamplingScheme:
    """Strata, clusters and the order in time. With none of them the rows are exchangeable.

    ``sequence`` lists the rows by series and then by time. Series that cannot be shifted also have
    ``clusters``, which are blocks of time. ``fixed`` is the side that is the more like a design.
    If the scheme ``is_matched``, its strata are pairs of rows that are near in z.

    With counts alone in ``masses`` the cases are exchangeable, and are permuted as tables. Weighted
    rows are not, so each is a cluster unless it belongs to one.
    """

    n: int
    strata: Strata | None = None
    clusters: Integers | None = None
    whole: WholeClusters | None = None
    sequence: Integers | None = None
    memory: Memory = NO_MEMORY
    fixed: int = 1
    by_frequency: bool = False
    is_matched: bool = False
    notes: tuple[str, ...] = ()
    masses: Masses | None = None
    paired: PairedWeights | None = None

    @classmethod
    def of(
        cls, model: ModelFrame, strata: Strata | None, features: FeatureSource
    ) -> "ResamplingScheme":
        """The scheme that the frame's strata, clusters, times, weights and counts allow."""
        codes, masses = None if strata is None else strata.codes, masses_of(model)
        is_weighted = masses is not None and masses.weights is not None
        if is_weighted and model.time is not None:
            raise KstatError(
                "pass weights or time, not both: a weighted series cannot be shifted. If the rows "
                "fall into independent stretches of time, name those as cluster="
            )
        if model.cluster is not None or is_weighted:
            mass = mass_of(masses)
            clusters = _units(model, codes, masses)
            sides = features()
            clusters = by_values(clusters, sides, mass)
            notes = [
                f"The rows of each {cluster.name} are taken as dependent: "
                f"{clusters.max() + 1:,} independent clusters."
                for cluster in [model.cluster]
                if cluster is not None and cluster.name != DEALT
            ]
            whole = None if masses else whole_clusters(model, clusters, codes, sides)
            fixed = fixed_side(clusters, sides, mass)
            scheme = cls(
                model.n, strata, clusters, whole, fixed=fixed, notes=tuple(notes), masses=masses
            )
            if masses is None or not is_weighted:
                return scheme
            return replace(scheme, paired=_paired_weights(model, sides, masses))
        if model.time is None:
            return cls(model.n, strata, masses=masses)
        found, name, sides = Series.of(model, model.time), model.time.name, features()
        memory = memory_of(model, found, codes, sides)
        taken = (f"The rows are taken as {found.count:,} series in {name}.",) * (found.count > 1)
        scheme = cls(model.n, strata, sequence=found.sequence, memory=memory, notes=taken)
        # Shifts would carry rows across the ends of a series.
        if found.count > 1 or not (strata is None or memory.suits_strata):
            scheme = replace(scheme, clusters=_blocks_of_time(found, memory.lag, name, codes))
        return replace(scheme, fixed=fixed_side(scheme.independent_units(), sides))

    @property
    def codes(self) -> Integers | None:
        """Each row's stratum, if there are strata."""
        return None if self.strata is None else self.strata.codes

    @property
    def counts(self) -> Integers | None:
        """The cases that each row stands for, if there are counts."""
        return None if self.masses is None else self.masses.counts

    @property
    def is_weighted(self) -> bool:
        """Whether the cases have unequal weights."""
        return self.masses is not None and self.masses.weights is not None

    @property
    def is_plain(self) -> bool:
        """Whether all rows are exchangeable, as the limit laws assume."""
        return self.strata is None and self.are_rows_independent

    @property
    def are_rows_independent(self) -> bool:
        """Whether there is none of ``cluster``, ``time`` and ``weights``."""
        return self.clusters is None and self.sequence is None

    @property
    def restriction(self) -> str:
        """What keeps the rows from being exchangeable, as the user wrote it."""
        if self.sequence is not None:
            return "time="
        if self.is_weighted:
            return "weights="
        return "strata" if self.clusters is None else "cluster="

    @property
    def can_permute(self) -> bool:
        """Whether some pairings of the rows are as likely under the null as the observed."""
        return not self.by_frequency and (self.clusters is None or self.whole is not None)

    def permutations(
        self,
        count: int,
        rng: np.random.Generator,
        classes: tuple[Integers | None, Integers | None] = (None, None),
        balance: float = 1.0,
    ) -> Permutations:
        """Such pairings, where the layout `can_permute` and there are no counts."""
        assert self.counts is None
        if self.sequence is not None:
            return series.shifts(self.sequence, self.codes, self.memory.lag, count, rng, balance)
        if self.whole is not None:
            return self.whole.permutations(count, rng, balance)
        return permutations(self.n, count, rng, strata=self.codes, classes=classes, balance=balance)

    def independent_units(self) -> Integers:
        """Each row's cluster or block of time, or else itself."""
        if self.clusters is not None:
            return self.clusters
        if self.sequence is not None:
            return series.blocks(self.sequence, self.memory.lag, self.memory.fewest_blocks)
        rows = np.arange(self.n)
        return rows if self.strata is None else bootstrap.bound_by_strata(rows, self.strata.codes)

    def multipliers(self, count: int, rng: np.random.Generator) -> Multipliers:
        """The wild bootstrap's units, and their signs in ``count`` draws."""
        bands = self.memory.bands if self.by_frequency else None
        clusters = self.independent_units() if bands is None else bands.units()
        most = bootstrap.MOST_WEIGHTED_UNITS if self.is_weighted else bootstrap.MOST_UNITS
        codes = bootstrap.bundled(clusters, rng, most)
        signs = bootstrap.signs(count, int(codes.max()) + 1, rng)
        if bands is None:
            return Multipliers(
                codes, signs, clusters, self.fixed, masses=self.masses, paired=self.paired
            )
        signs[1:] *= END_EFFECT
        signs[1:, np.unique(codes[bands.tied[bands.cosines.frequency]])] *= LEAKAGE
        return Multipliers(codes, signs, clusters, transform=bands.transform)

    def describe_bootstrap(self, count: int) -> str:
        """The wild bootstrap, for a test's title."""
        return f"{count} draws of the wild bootstrap" + " by frequency" * self.by_frequency

    def describe(self, pairings: Permutations) -> str:
        """The permutations, for a test's title."""
        count = f"all {len(pairings)}" if pairings.exhaustive else len(pairings) - 1
        kind = "permutations" if self.whole is None else "permutations of whole clusters"
        return self._within(f"{count} {kind if self.sequence is None else 'shifts in time'}")

    def describe_tables(self, count: int) -> str:
        """Random tables with the observed margins, which are permutations of the cases."""
        return self._within(f"{count} permutations")

    def describe_blocks(self, count: int) -> str:
        """Permutations within random blocks of the rows, for a test's title."""
        return self._within(f"{count} permutations in blocks")

    def about(self, kind: str, may_shift: bool = True) -> About:
        """How permutations or the bootstrap gave the p-value, for a paper."""
        if self.memory.bands is not None:
            in_time = "shifts" if may_shift and self.clusters is None else "random signs for blocks"
            return About(
                f"The p-value is the larger of two: one from {in_time} in time, and one from a "
                "wild bootstrap by frequency, which gives random signs to the series' slow cosines "
                "and to blocks of the rest, and one sign to any trend or season that both sides "
                "share."
            )
        if kind == "bootstrap":
            units = "the rows" if self.clusters is None else "clusters"
            units = units if self.sequence is None else "blocks of time"
            units = "the weighted scores of independent units" if self.is_weighted else units
            return About(
                f"The p-value is from a wild bootstrap, which gives random signs to {units}.",
                ("chwialkowski2014",),
            )
        if self.sequence is not None:
            return About(
                "The p-value is from shifting one series against the other, in stretches long "
                "enough to keep its own dependence."
            )
        text = "The p-value is the share of permutations that give as large a statistic."
        if self.is_matched:
            return About(text + " Rows were permuted within pairs of near neighbours.")
        if self.whole is not None:
            text += " Clusters were permuted whole, among those of the same size."
        return About(text + " Rows were permuted within their strata." * (self.strata is not None))

    def _within(self, draws: str) -> str:
        where = "among neighbours" if self.is_matched else "within strata"
        return draws if self.strata is None else f"{draws} {where}"


def masses_of(model: ModelFrame) -> Masses | None:
    """The frame's counts and weights, unless every row counts the same."""
    return Masses.of(model.counts, model.weights)


def with_cases_as_needed(model: ModelFrame) -> ModelFrame:
    """The frame, with its rows split where their counts cannot be resampled as they stand.

    A table with few cases is written out, which is as quick and allows every null. Weighted cases
    that are in no cluster are dealt at random into some, since each needs a sign of its own.
    """
    counts = model.counts
    if counts is None:
        return model
    has_matrix = any(v.is_matrix for block in model.blocks for v in block.variables)
    if model.cases <= max(FEW_CASES, FEW_REPEATS * model.n * (not has_matrix)):
        return model.recounted(np.repeat(np.arange(model.n), counts), None)
    if model.cluster is not None or model.weights is None or not np.ptp(model.weights):
        return model
    rows, clusters, counts = bootstrap.dealt(counts)
    if model.given is not None and is_categorical(model):
        # A stratum that one part dominates would tie all its parts, so it goes whole into one.
        strata = as_groups(model.given).values[rows]
        is_whole = bootstrap.dominated_strata(clusters, strata, counts * model.weights[rows])[0]
        clusters = dense_codes(np.where(is_whole[strata], strata % (clusters.max() + 1), clusters))
    parts = Variable(DEALT, "nominal", clusters, tuple(map(str, range(clusters.max() + 1))))
    return replace(model.recounted(rows, counts), cluster=parts)


def is_categorical(model: ModelFrame) -> bool:
    """Whether what stands behind the bar makes strata."""
    return model.given is not None and model.given.is_categorical


def strata_of(model: ModelFrame, test: str) -> tuple[ModelFrame, Strata | None]:
    """The strata behind the bar, and the model frame with a note on those that tell nothing."""
    if model.given is None:
        return model, None
    for variable in model.given.variables:
        if not variable.is_categorical:
            raise KstatError(
                f"{test} conditions on categories only, and {variable.name} is {variable.kind}; "
                f"use kci_test, or write C({variable.name}) if its values are levels"
            )
    strata = Strata(as_groups(model.given).values, model.counts)
    informative = informative_strata(model, strata)
    if not informative.any():
        names = " and ".join(block.name for block in model.blocks)
        raise KstatError(
            f"no stratum of {model.given.name} has variation in both {names}, so there is "
            "nothing to compare within strata; if its levels are subjects or other clusters, "
            "pass cluster= instead"
        )
    idle = int((~informative).sum())
    if not idle:
        return model, strata
    note = (
        f"{idle:,} of {len(informative):,} strata of {model.given.name}, with "
        f"{strata.sizes[~informative].sum():,} rows, carr{'y' if idle > 1 else 'ies'} no "
        "information: there, one side of the formula is constant."
    )
    return model.noted(note), strata


def informative_strata(model: ModelFrame, strata: Strata) -> Booleans:
    """The strata in which at least two blocks vary."""
    first = one_row_each(strata.codes)
    varying = np.zeros(len(first), dtype=np.intp)
    for block in model.blocks:
        differs = np.zeros(model.n, dtype=bool)
        for variable in block.variables:
            values = variable.values.reshape(model.n, -1)
            differs |= (values != values[first[strata.codes]]).any(axis=1)
        varying += np.bincount(strata.codes, differs) > 0
    return varying >= 2


def _blocks_of_time(found: Series, lag: float, name: str, strata: Integers | None) -> Integers:
    if found.group_side is not None and strata is not None and strata.max() + 1 >= FEWEST_BLOCKS:
        return strata  # Each holds whole series, so no memory is cut.
    codes = found.units(lag)
    codes = codes if strata is None else bootstrap.bound_by_strata(codes, strata)
    sizes = np.bincount(codes)
    if len(sizes) < FEWEST_CLUSTERS or sizes.max() >= bootstrap.DOMINANT_SHARE * len(codes):
        raise KstatError(
            f"the series in {name} are too short for their memory to be compared within these "
            "strata; use fewer strata, or take their means off the data first"
        )
    return codes


def _paired_weights(
    model: ModelFrame, features: tuple[Floats, Floats], masses: Masses
) -> PairedWeights:
    """The weights fitted on each side's leading features, and on its columns if they are few."""

    def lines(block: Block, leading: Floats) -> Floats:
        is_numeric = all(v.kind in ("numeric", "ordinal") for v in block.variables)
        if not is_numeric or len(block.columns) > WEIGHT_RANKS[-1]:
            return leading[:, : WEIGHT_RANKS[-1]]
        return np.column_stack([normal_scores(c, masses.values) for c in block.columns])

    y, x = features
    bases = [(y[:, :rank], x[:, :rank]) for rank in WEIGHT_RANKS]
    # Given z by regression, the features are residuals, which are linear already.
    if model.given is None or is_categorical(model):
        bases.append((lines(model.blocks[0], y), lines(model.blocks[1], x)))
    order = np.argsort(by_values(np.arange(model.n), features, masses.values))
    return PairedWeights.of(bases, masses, order)


def _units(model: ModelFrame, strata: Integers | None, masses: Masses | None) -> Integers:
    """Each row's independent cluster, which under weights alone is as a rule itself."""
    mass = mass_of(masses)
    if model.cluster is not None:
        return independent_clusters(model.cluster, strata, masses)
    if model.counts is not None:
        raise KstatError("this test takes counts or weights, but not both without cluster=")
    rows = np.arange(model.n)
    units = rows if strata is None else bootstrap.bound_by_strata(rows, strata, mass)
    shares = np.bincount(units, mass) / model.n
    if len(shares) < FEWEST_CLUSTERS:
        tied = " once the strata have tied some together" * (len(shares) < model.n)
        raise KstatError(
            f"with weights= at least {FEWEST_CLUSTERS} independent rows are needed; "
            f"found {len(shares)}{tied}"
        )
    if shares.max() >= bootstrap.DOMINANT_SHARE:
        tied = ", with the stratum that it rules," * (len(shares) < model.n)
        raise KstatError(
            f"one row{tied} holds {shares.max():.0%} of the weight, too much for the others to "
            "balance; trim the weights"
        )
    return units


def independent_clusters(
    cluster: Variable, strata: Integers | None, masses: Masses | None = None
) -> Integers:
    """Each row's cluster, after joining those that a stratum's mean ties together."""
    codes, name, mass = cluster.values, cluster.name, mass_of(masses)
    clusters = codes if strata is None else bootstrap.bound_by_strata(codes, strata, mass)
    sizes = np.bincount(clusters, mass)
    if len(sizes) < FEWEST_CLUSTERS:
        bound = " once the strata have tied some together" if len(sizes) <= codes.max() else ""
        raise KstatError(
            f"cluster={name!r} gives {len(sizes)} independent clusters{bound}, and at least "
            f"{FEWEST_CLUSTERS} are needed; to compare within its levels, write | {name}"
        )
    if sizes.max() >= bootstrap.DOMINANT_SHARE * sizes.sum():
        held = f"{sizes.max():,.0f} of the {sizes.sum():,.0f} rows, too many"
        if masses is not None and masses.weights is not None:
            held = f"{sizes.max() / sizes.sum():.0%} of the weight, too much"
        raise KstatError(
            f"one cluster of {name} holds {held} for the others to balance; "
            "split it or leave it out"
        )
    return clusters


def by_values(
    clusters: Integers, features: tuple[Floats, Floats], mass: Floats | None = None
) -> Integers:
    """The clusters numbered anew, whatever their names, the rows' order and the features' signs."""
    y, x = (side / (np.linalg.norm(side) or 1) for side in features)
    own = np.square(y).sum(axis=1) + np.square(x).sum(axis=1)
    marks = np.bincount(clusters, weighed(own + np.vecdot(y @ (y.T @ x), x), mass))
    first_rows = np.unique(clusters, return_index=True)[1]
    return np.argsort(np.lexsort((first_rows, marks)))[clusters]


def whole_clusters(
    model: ModelFrame, clusters: Integers, strata: Integers | None, features: tuple[Floats, Floats]
) -> WholeClusters | None:
    """Their permutations, if a side is constant within clusters and their sizes are alike."""
    classes = exchangeable_classes(clusters, strata)
    if classes is None or model.n > MOST_PERMUTED_ROWS:
        return None
    for side in (1, 0):
        block = model.blocks[side]
        values = (
            cluster_values(clusters, dense_codes(*block.columns)) if block.has_columns else None
        )
        if (
            values is not None
            and _explained(features[side], classes[clusters]) <= 1 - LEAST_PERMUTED
        ):
            return WholeClusters(clusters, classes, values, side)
    return None


def fixed_side(
    clusters: Integers, features: tuple[Floats, Floats], mass: Floats | None = None
) -> int:
    """The side that follows the clusters, and their sizes, more closely."""
    sizes = np.log(np.bincount(clusters, mass))[clusters]
    sizes -= sizes.mean()
    sizes /= np.linalg.norm(sizes) if np.ptp(sizes) else np.inf
    y, x = (
        _explained(side, clusters) + np.square(sizes @ side).sum() / (np.square(side).sum() or 1)
        for side in (features if mass is None else map(centred, features))
    )
    return int(x >= y)


def _explained(features: Floats, codes: Integers) -> float:
    """The share of centred features' variance that lies between the codes."""
    between = np.square(summing_matrix(codes) @ features).sum(axis=1) / np.bincount(codes)
    return float(between.sum() / (np.square(features).sum() or 1))
