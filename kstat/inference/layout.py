"""How the rows belong together, which decides how they may be resampled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kstat.arrays import Booleans, Floats, Integers
from kstat.errors import KstatError
from kstat.formula import Design, as_groups
from kstat.inference.times import Series
from kstat.measures.strata import Strata
from kstat.nulls import series, units
from kstat.nulls.permutations import Permutations, grid_of, permutations

FEWEST_CLUSTERS = 6

# Gives both blocks' centred features, from which a series' memory is measured.
FeatureSource = Callable[[], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Layout:
    """Strata, clusters and the order in time. With none of them the rows are exchangeable.

    ``sequence`` lists the rows by series and then by time; ``lag`` is their ``series.mean_lag``.
    Series that cannot be shifted also have ``clusters``, which are blocks of time.
    """

    n: int
    strata: Strata | None = None
    clusters: Integers | None = None
    sequence: Integers | None = None
    lag: float = 0.0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, design: Design, strata: Strata | None, features: FeatureSource) -> "Layout":
        """The design's layout."""
        if design.cluster is not None:
            clusters = _clusters(design.cluster.values, design.cluster.name, strata)
            note = (
                f"The rows of each {design.cluster.name} are taken as dependent: "
                f"{clusters.max() + 1:,} independent clusters."
            )
            return cls(design.n, strata, clusters=clusters, notes=(note,))
        if design.time is None:
            return cls(design.n, strata)
        found, name = Series.of(design, design.time), design.time.name
        (x, y), sequence = features(), found.sequence
        lag = series.mean_lag(x[sequence], y[sequence])
        number = "a" if found.count == 1 else f"{found.count:,}"
        note = f"The rows are taken as {number} stationary series in {name}."
        # Shifts would carry rows across the ends of a series, or out of their stratum.
        can_shift = found.count == 1 and strata is None
        blocks = None if can_shift else _blocks_of_time(found, lag, name, strata)
        return cls(design.n, strata, blocks, sequence, lag, (note,))

    @property
    def codes(self) -> Integers | None:
        """Each row's stratum, if there are strata."""
        return None if self.strata is None else self.strata.codes

    @property
    def is_plain(self) -> bool:
        """Whether all rows are exchangeable, as the limit laws assume."""
        return self.strata is None and self.are_rows_independent

    @property
    def are_rows_independent(self) -> bool:
        """Whether there is neither ``cluster`` nor ``time``."""
        return self.clusters is None and self.sequence is None

    def permutations(
        self,
        count: int,
        rng: np.random.Generator,
        classes: tuple[Integers | None, Integers | None] = (None, None),
        balance: float = 1.0,
    ) -> Permutations:
        """Pairings of the rows that the null makes as likely as the observed. Not for clusters."""
        if self.sequence is not None:
            # Both sides are cut, so each gets half the cuts.
            shift = partial(series.shifted, self.sequence, 2 * series.stretch_length(self.lag))
            return grid_of(shift, self.n, count, rng, balance)
        return permutations(self.n, count, rng, strata=self.codes, classes=classes, balance=balance)

    def units(self, rng: np.random.Generator) -> Integers:
        """Each row's unit in the wild bootstrap: its cluster, its block in time, or itself."""
        if self.clusters is not None:
            clusters = self.clusters
        elif self.sequence is not None:
            clusters = series.blocks(self.sequence, self.lag)
        else:
            rows = np.arange(self.n)
            clusters = (
                rows if self.strata is None else units.bound_by_strata(rows, self.strata.codes)
            )
        return units.bundled(clusters, rng)

    def flips(self, count: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """Each row's unit, and the units' signs: as observed, and then in ``count`` draws."""
        codes = self.units(rng)
        return codes, units.signs(count, int(codes.max()) + 1, rng)

    def describe_flips(self, count: int) -> str:
        """The wild bootstrap, for a test's title."""
        return f"{count} draws of the wild bootstrap"

    def describe(self, pairings: Permutations) -> str:
        """The permutations, for a test's title."""
        count = f"all {len(pairings)}" if pairings.exhaustive else len(pairings) - 1
        kind = "permutations" if self.sequence is None else "shifts in time"
        return self._within(f"{count} {kind}")

    def describe_blocks(self, count: int) -> str:
        """Permutations within random blocks of the rows, for a test's title."""
        return self._within(f"{count} permutations in blocks")

    def _within(self, draws: str) -> str:
        return draws if self.strata is None else f"{draws} within strata"


def is_categorical(design: Design) -> bool:
    """Whether what stands behind the bar makes strata."""
    given = design.given
    return given is not None and all(v.is_categorical for v in given.variables)


def strata_of(design: Design, test: str) -> tuple[Design, Strata | None]:
    """The strata behind the bar, and the design with a note on those that tell nothing."""
    if design.given is None:
        return design, None
    for variable in design.given.variables:
        if not variable.is_categorical:
            raise KstatError(
                f"{test} conditions on categories only, and {variable.name} is {variable.kind}; "
                f"use kci_test, or write C({variable.name}) if its values are levels"
            )
    strata = Strata(as_groups(design.given).values)
    informative = informative_strata(design, strata)
    if not informative.any():
        names = " and ".join(block.name for block in design.blocks)
        raise KstatError(
            f"no stratum of {design.given.name} has variation in both {names}, so there is "
            "nothing to compare within strata; if its levels are subjects or other clusters, "
            "pass cluster= instead"
        )
    idle = int((~informative).sum())
    if not idle:
        return design, strata
    note = (
        f"{idle:,} of {len(informative):,} strata of {design.given.name}, with "
        f"{strata.sizes[~informative].sum():,} rows, carry no information: "
        "in each, one side of the formula is constant."
    )
    return design.noted(note), strata


def informative_strata(design: Design, strata: Strata) -> Booleans:
    """The strata in which at least two blocks vary."""
    first = np.empty(len(strata.sizes), dtype=np.intp)
    first[strata.codes] = np.arange(design.n)
    varying = np.zeros(len(first), dtype=np.intp)
    for block in design.blocks:
        differs = np.zeros(design.n, dtype=bool)
        for variable in block.variables:
            values = variable.values.reshape(design.n, -1)
            differs |= (values != values[first[strata.codes]]).any(axis=1)
        varying += np.bincount(strata.codes, differs) > 0
    return varying >= 2


def _clusters(codes: Integers, name: str, strata: Strata | None) -> Integers:
    clusters = codes if strata is None else units.bound_by_strata(codes, strata.codes)
    sizes = np.bincount(clusters)
    if len(sizes) < FEWEST_CLUSTERS:
        bound = " once the strata have tied some together" if len(sizes) <= codes.max() else ""
        raise KstatError(
            f"cluster={name!r} gives {len(sizes)} independent clusters{bound}, and at least "
            f"{FEWEST_CLUSTERS} are needed; to compare within its levels, write | {name}"
        )
    if sizes.max() >= units.DOMINANT_SHARE * len(codes):
        raise KstatError(
            f"one cluster of {name} holds {sizes.max():,} of the {len(codes):,} rows, too many for "
            "the others to balance; split it or leave it out"
        )
    return clusters


def _blocks_of_time(found: Series, lag: float, name: str, strata: Strata | None) -> Integers:
    codes = found.units(lag)
    codes = codes if strata is None else units.bound_by_strata(codes, strata.codes)
    sizes = np.bincount(codes)
    if len(sizes) < FEWEST_CLUSTERS or sizes.max() >= units.DOMINANT_SHARE * len(codes):
        raise KstatError(
            f"the series in {name} are too short for their memory to be compared within these "
            "strata; use fewer strata, or take their means off the data first"
        )
    return codes
