"""The dictionary of a block of several columns.

Each kind of kernel is one method of `WideBlock` that yields feature groups, and is listed in its
``groups``. A kind reads this block alone, never its pairing with the other.

No kind is given up as the columns grow many. Where each cannot have features of its own, a few
columns share one, which is their sum, so that power fades gradually with their number.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kstat.adaptive.columns import MISMATCH, Columns, standard_functions
from kstat.adaptive.features import (
    FAINTEST_AXIS,
    LINEAR,
    SPREAD,
    Budget,
    FeatureGroup,
    KernelSearch,
    Member,
    ReferenceSample,
    ScalePrior,
    joined,
    level_indicators,
    stored,
)
from kstat.arrays import Floats, Integers
from kstat.codes import summing_matrix
from kstat.kernels.pca import principal_axes, unit_axes
from kstat.kernels.points import Points
from kstat.kernels.scaling import standardised
from kstat.masses import mean, weighed

ALONE = "alone"
# The bandwidths, and the prior weights here and below, are tuned as `dictionary` says.
COLUMN_BANDWIDTHS = (
    ScalePrior(0.8, 4, 0.0, 0.08),
    ScalePrior(0.3, 10, 0.0, 0.06),
    ScalePrior(0.07, 36, 0.02, 0.01),
)
# On all columns together. After the first, the scale is the share of rows within reach.
JOINT_BANDWIDTHS = (
    ScalePrior(0.8, 70, 0.0, 0.17),
    ScalePrior(0.12, 60, 0.03, 0.06),
    ScalePrior(0.035, 100, 0.02, 0.06),
    ScalePrior(0.012, 160, 0.01, 0.015),
)
# From this one of them on, the regularised kernel tests only interactions, under this ridge. What
# one column sees alone is spanned by its cosines: at most so many, with so many rows for each.
INTERACTING, INTERACTION_RIDGE, MOST_WAVES, ROWS_A_MARGIN = 2, 0.2, 16, 8
# Narrow kernels see the most in few columns, so their priors are multiplied by this over the
# columns' number squared, if that is more than 1.
NARROW_WEIGHT = 40
# The rest are set by judgement, and checked by the panel `untuned`.
# In more dimensions than these, a narrow kernel's features would see little but their landmarks.
JOINT_DIMENSIONS = (np.inf, 16, 8, 4)
FEWEST_JOINT_FEATURES = 12
# The half-periods of the cosines that stand in for a column's Gaussian kernels. Lines and squares
# cover 1 and 2.
WAVES = range(3, 9)
# A column that correlates so well with its normal scores loses less by keeping its values.
NEAR_NORMAL = 0.96
# A combination of standardised columns is a near relation if its variance is below this.
MINOR_AXIS = 0.02
# Shares of the largest eigenvalue below which an axis has no weight, and is rounding error.
NEGLIGIBLE_AXIS, ROUNDED_AXIS = 1e-7, 1e-12
# However many factors there are, each may tell so many levels apart.
FEWEST_LEVELS = 8
# The most kernels on features that several columns share. The scan tries each column alone.
MOST_SHARED = 128


@dataclass(frozen=True, eq=False)
class WideBlock:
    """The kernels on several columns."""

    columns: Columns
    search: KernelSearch
    budget: Budget

    def groups(self) -> list[FeatureGroup]:
        """The polynomial kernels, then as many smooth ones as the budget has room for."""
        groups = [*self._linear(), *self._quadratic(), *self._decorrelated()]
        places = range(len(JOINT_BANDWIDTHS))
        # Many columns that vary in few dimensions get their narrow kernels from what is left over.
        late = [at for at in places if len(self.columns.names) > JOINT_DIMENSIONS[at]]
        smooth = [(kind, at) for at in places for kind in (self._joint, self._columnwise)]
        for kind, at in sorted(smooth, key=lambda s: s[0] == self._joint and s[1] in late):
            groups += kind(at, self.budget.features - sum(group.rank for group in groups))
        return [*groups, *self._near_relations()]

    def _linear(self) -> Iterator[FeatureGroup]:
        """Normal scores and contrasts, together and singly; if too many, their principal axes."""
        budget, width = self.budget, self.columns.points.width
        factors, linear = self._factors, self._terms
        # A factor's contrasts weigh as much in all, under the null, as one number.
        evened = (np.full(group.rank, max(group.rank - 1, 1) ** -0.5) for group in factors)
        weights = np.concatenate([self.columns.lengths**2, *evened])
        if linear.rank <= budget.linear:
            sizes = [1] * width + [group.rank for group in factors]
            owners = np.repeat(np.arange(len(sizes)), sizes)
            each = self._each(f"{LINEAR}, {ALONE}", 0.12, np.ones(linear.rank), owners)
            yield linear.with_members(Member(LINEAR, 0.1, weights, LINEAR), *each)
            return
        roots = np.sqrt(weights)
        scaled = linear.dense(self.columns.sample.rows) * roots
        squares, axes = unit_axes(scaled, budget.linear, NEGLIGIBLE_AXIS)
        axes *= roots[:, None]
        yield linear.times(axes).with_members(Member(LINEAR, 0.2, squares / squares[:1], LINEAR))
        if width:
            scores, most = self.columns.scores, min(budget.linear, 2 * budget.features)
            yield self._shared(LINEAR, 0.1, lambda some: [scores[:, some]], most)

    def _quadratic(self) -> Iterator[FeatureGroup]:
        """The squared distance from the centre, and each column's square."""
        squares = self._standard(np.square(self.columns.tamed))
        if self.columns.points.width > 1:
            tamed = squares @ self.columns.lengths**2
            radii = stored(self._standard(np.column_stack([self._radius, tamed])))
            yield radii.with_members(*(Member(SPREAD, 0.04, own, SPREAD) for own in np.eye(2)))
        if self.columns.points.width:
            room = max(self.budget.features - self._terms.rank, self._spare)
            group = self._shared("square", 0.08, lambda some: [squares[:, some]], room)
            whole = Member("squares", 0.07, np.ones(group.rank), "squares")
            yield group.with_members(whole, *group.members)

    def _decorrelated(self) -> Iterator[FeatureGroup]:
        """The linear kernel after whitening, for effects across correlated columns."""
        linear, points = self._terms, self.columns.points
        if linear.rank <= min(
            (self.budget.features - linear.rank - points.width) / 3, points.cases / 2
        ):
            squares, axes = unit_axes(linear.dense(self.columns.sample.rows), linear.rank, 1e-4)
            spectrum = squares / squares[:1]
            member = Member("linear, decorrelated", 0.08, spectrum / (spectrum + 0.005))
            yield linear.times(axes).with_members(member)

    def _near_relations(self) -> Iterator[FeatureGroup]:
        """The combinations in which the columns nearly cancel, as a total and its parts do.

        They are taken of the values as they are, since any transformation would drown them.
        """
        scaled, rows = self.columns.scaled, self.columns.sample.rows
        numbers = FeatureGroup(lambda some: scaled.take(some).coordinates.T, scaled.width)
        linear = joined([numbers, *self._factors])
        if scaled.width and linear.rank <= min(self.budget.linear, len(rows) - 2):
            _, axes = unit_axes(linear.dense(rows), linear.rank, ROUNDED_AXIS)
            # An axis that gives variance 1 is as long as its combination's spread is small.
            minor = axes[:, np.square(axes).sum(axis=0) > 1 / MINOR_AXIS][:, -self._spare :]
            member = Member("linear, near relations", 0.03, np.ones(minor.shape[1]))
            yield linear.times(minor).with_members(member)

    def _joint(self, at: int, left: int) -> Iterator[FeatureGroup]:
        """A smooth kernel on all columns, within ``left`` features unless it is the widest."""
        bandwidth, sample, kernel = JOINT_BANDWIDTHS[at], self._joint_sample, self.search.kernel
        search = replace(self.search, kernel=replace(kernel, mismatch=kernel.mismatch or MISMATCH))
        if not at:
            left = max(left, self._spare // 4, min(FEWEST_JOINT_FEATURES, self.budget.features))
        rank = min(bandwidth.rank, left, max(self.budget.features // 3, FEWEST_JOINT_FEATURES))
        if at:
            most = JOINT_DIMENSIONS[at]
            is_starved = rank < bandwidth.rank / 6
            if is_starved or (len(self.columns.names) > most and sample.dimension(MISMATCH) > most):
                return
        scale = sample.scale_reaching(search.kernel, bandwidth.scale) if at else bandwidth.scale
        weight = max(NARROW_WEIGHT / len(self.columns.names) ** 2, 1) if at else 1
        bandwidth = ScalePrior(
            scale, rank, weight * bandwidth.plain, weight * bandwidth.regularised
        )
        group = sample.smooth(search, sample.median(search.kernel), bandwidth)
        is_split = at >= INTERACTING and len(group.members) == 2
        yield self._with_interactions(group, scale) if is_split else group

    def _with_interactions(self, group: FeatureGroup, scale: float) -> FeatureGroup:
        """The plain kernel, and in place of the regularised one its part that no column sees alone.

        A score pays for each of its degrees of freedom, and other kernels test the functions of
        single columns. So these are projected out, as in a functional analysis of variance. With
        the plain kernel GG' the other is GTG', and both are diagonal in the eigenvectors of T.
        """
        (plain, other), rows = group.members, self.columns.sample.rows
        room, width = len(rows) / ROWS_A_MARGIN, self.columns.points.width
        count = int(min(2 / scale + 3, room / len(self.columns.names), MOST_WAVES)) * bool(width)
        margins = [wave[rows] for wave in self.columns.waves(range(1, count + 1))]
        margins += [factor.dense(rows) for factor in self._factors if factor.rank <= room]
        if not margins:
            return group
        features, single = group.dense(rows), np.hstack(margins, dtype=float)
        overlap = features.T @ (single @ unit_axes(single, int(room), 1e-4)[1]) / len(rows)
        roots = np.sqrt(plain.weights)
        left = (np.eye(group.rank) - overlap @ overlap.T) * roots
        spectrum, axes = principal_axes(left @ left.T)
        if spectrum[0] < FAINTEST_AXIS:
            return group
        regularised = (axes * spectrum / (spectrum + INTERACTION_RIDGE * spectrum[0])) @ axes.T
        values, turn = principal_axes(regularised / np.outer(roots, roots))
        turn *= roots[:, None]
        variances = np.square(turn).sum(axis=0)
        return group.times(turn / np.sqrt(variances)).with_members(
            replace(plain, weights=variances),
            replace(other, label=f"{other.label}, interactions", weights=variances * values),
        )

    def _columnwise(self, at: int, left: int) -> Iterator[FeatureGroup]:
        """A smooth kernel on each column; where there is no room, cosines of the columns' ranks."""
        width = self.columns.points.width
        if at >= len(COLUMN_BANDWIDTHS) or not width:
            return
        bandwidth = COLUMN_BANDWIDTHS[at]
        prior = bandwidth.plain + bandwidth.regularised
        if 0.7 * width * bandwidth.rank <= left:
            bandwidth = replace(bandwidth, rank=min(bandwidth.rank, left // width))
            parts = [line.smooth(self.search, median, bandwidth) for line, median in self._lines]
            # Each column keeps one kernel: the regularised, but for the finest bandwidth.
            weights = np.hstack([p.members[0].weights if p.rank else np.empty(0) for p in parts])
            owners = np.repeat(np.arange(width), [part.rank for part in parts])
            each = self._each(f"{bandwidth.scale:.2g} × median, {ALONE}", prior, weights, owners)
            group = joined(parts).with_members(*each)
        elif at == 1:
            waves = partial(self.columns.waves, WAVES)
            group = self._shared("waves", prior, waves, max(left, self._spare), len(WAVES))
        else:
            return
        yield group.with_members(*(replace(m, scale=bandwidth.scale) for m in group.members))

    @property
    def _spare(self) -> int:
        """The features that a kind of kernel may take even when the budget is spent."""
        return min(self.budget.features, self.budget.members)

    def _standard(self, values: Floats) -> Floats:
        return standardised(values, mass=self.columns.mass) if values.size else values

    @cached_property
    def _joint_sample(self) -> ReferenceSample:
        sample = self.columns.sample
        return sample.turned() if self.search.kernel.power == 2 else sample

    @cached_property
    def _lines(self) -> list[tuple[ReferenceSample, float]]:
        masses = self.columns.points.masses
        samples = (ReferenceSample(Points.of(column, masses)) for column in self.columns.tamed.T)
        return [(sample, sample.median(self.search.kernel)) for sample in samples]

    @cached_property
    def _radius(self) -> Floats:
        """Each row's squared distance from the centre."""
        return np.asarray(self._standard(np.square(self.columns.scores)) @ self.columns.lengths**2)

    @cached_property
    def _order(self) -> Integers:
        """All columns in an order that follows from their values, not their places or signs."""
        mass = self.columns.mass
        marks = [*(weighed(self._radius, mass) @ np.square(self.columns.scores))]
        marks += [
            np.square(np.bincount(codes, mass)).sum() for codes in self.columns.points.nominal
        ]
        is_nominal = np.arange(len(marks)) >= self.columns.points.width
        return np.lexsort((marks, is_nominal))

    @cached_property
    def _factors(self) -> list[FeatureGroup]:
        """Each factor's indicators. The rarest levels are merged if all would be too many."""
        sizes = np.array([codes.max() + 1 for codes in self.columns.points.nominal])
        room = self.budget.linear - self.columns.points.width
        caps = np.arange(FEWEST_LEVELS, max(room, FEWEST_LEVELS) + 1)
        fits = np.minimum.outer(caps, sizes).sum(axis=1) <= room
        most = int(caps[fits].max(initial=FEWEST_LEVELS))
        points = self.columns.sample.points
        merged = (_merged(codes, most, points) for codes in points.nominal)
        return [level_indicators(codes, False, points.mass) for codes in merged]

    @cached_property
    def _terms(self) -> FeatureGroup:
        """The linear terms: normal scores, or tamed values that are near them; then indicators."""
        scores, tamed = self.columns.scores, self.columns.tamed
        is_normal = np.abs(mean(scores * tamed, self.columns.mass)) > NEAR_NORMAL
        return joined([stored(np.where(is_normal, tamed, scores)), *self._factors])

    def _shared(
        self,
        label: str,
        prior: float,
        functions: Callable[[Integers], Iterable[Floats]],
        most: int,
        each: int = 1,
    ) -> FeatureGroup:
        """``each`` functions of each numeric column, summed over a few if they are too many."""
        points = self.columns.points
        order, count = self._order[: points.width], min(points.width, max(most // each, 1))
        edges = np.arange(count + 1) * len(order) // count

        def sums(some: slice) -> Iterator[Floats]:
            ends = edges[some.start : some.stop + 1]
            sets = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
            summing = summing_matrix(sets) if count < len(order) else None
            for values in functions(order[ends[0] : ends[-1]]):
                yield values if summing is None else (summing @ values.T).T

        shape, breadth = (each, count, points.n), len(order) // count
        values, _ = standard_functions(sums, shape, points.mass, breadth=breadth)
        owners, ones = np.tile(order[edges[:-1]], each), np.ones(count * each)
        members = self._each(f"{label}, {ALONE}", prior, ones, owners, np.split(order, edges[1:-1]))
        return stored(values).with_members(*members)

    def _each(
        self,
        label: str,
        prior: float,
        weights: Floats,
        owners: Integers,
        sets: Sequence[Integers] = (),
    ) -> Iterator[Member]:
        """A member for each column, or set of columns; for each few if they would be too many.

        ``owners`` gives a column that each feature reads.
        """
        sets = sets or list(self._order[np.isin(self._order, owners), None])
        count = min(len(sets), max(self.budget.members // 3, 1))
        if sets and len(sets[-1]) > 1:
            count = min(count, MOST_SHARED)
        for few in np.array_split(np.arange(len(sets)), count) if count else ():
            columns = np.sort(np.concatenate([sets[at] for at in few]))
            names = tuple(map(self.columns.names.__getitem__, columns.tolist()))
            is_read = np.isin(owners, columns, kind="table")
            yield Member(label, prior / count, weights * is_read, label, names)


def _merged(codes: Integers, most: int, points: Points) -> Integers:
    """At most so many levels: the commonest, of equal ones the first in order, and the rest."""
    counts = np.bincount(codes, points.mass)
    if len(counts) <= most:
        return codes
    first = np.unique(codes[points.order], return_index=True)[1]
    return np.asarray(np.minimum(np.argsort(np.lexsort((first, -counts))), most - 1)[codes])
