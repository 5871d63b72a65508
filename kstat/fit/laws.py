"""A law of one variable, given or fitted, and the sample counted in narrow cells of that law.

Counting makes one problem of continuous laws, discrete laws and rounded values, and its size does
not grow with the rows. A cell's edges are held as normal scores z = Φ⁻¹(F(x)).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import ndimage, special

from kstat.arrays import Booleans, Floats
from kstat.checks import require_number
from kstat.errors import KstatError
from kstat.kernels.points import even_ranks

# The edges are even in z. Set by judgement: the finest kernel is two cells wide, and the outermost
# cells expect RAREST rows, so that a single far value can tell.
EDGES, RAREST, FARTHEST = 127, 1e-3, 7.0
# Where an end of the support is fitted, the cell at that end expects END_ROWS rows, within these
# shares of all. That makes the estimate of the end a regular one. The panel fit-level checks them.
END_ROWS, END_SHARES = 4, (0.002, 0.15)
# A value may lie beyond a fitted end by so many times the range of the middle nine tenths.
BEYOND_END = 1.5
# The relative step of numerical derivatives, and the points that give the fit its start.
STEP, START_POINTS = 1e-6, 32
# The step of rounded values is the least of so many gaps between neighbouring values.
NEAR_GAPS = 5
SYNONYMS = {
    "normal": "norm",
    "lognormal": "lognorm",
    "exponential": "expon",
    "weibull": "weibull_min",
    "binomial": "binom",
    "negative binomial": "nbinom",
}


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's distinct values in rising order, and how often each occurs."""

    name: str
    values: Floats
    counts: Floats

    @cached_property
    def running(self) -> Floats:
        """The number of rows before each value, and then of all."""
        return np.append(0, np.cumsum(self.counts))

    @property
    def n(self) -> float:
        return float(self.running[-1])

    def quantiles(self, shares: Floats) -> Floats:
        return self.values[np.searchsorted(self.running[1:], shares * self.n)]

    def up_to(self, edges: Floats) -> Floats:
        """The number of rows at or below each edge."""
        return self.running[np.searchsorted(self.values, edges, side="right")]

    @cached_property
    def steps(self) -> Floats:
        """The step of rounding in each gap between values, and beyond both ends; 0 without ties."""
        gaps = np.diff(self.values)
        if self.counts.max() == 1:
            return np.zeros(len(gaps) + 2)
        left, right = (
            ndimage.minimum_filter1d(gaps, NEAR_GAPS, mode="nearest", origin=way * (NEAR_GAPS // 2))
            for way in (1, -1)
        )
        # Among tied values the step may change, as it does with significant digits or logarithms.
        is_tied = np.minimum(self.counts[1:], self.counts[:-1]) > 1
        steps = np.where(is_tied, np.maximum(left, right), np.minimum(left, right))
        return np.pad(gaps / np.floor(gaps / steps + 0.01), 1, mode="edge")

    def between(self, edges: Floats) -> Floats:
        """The edges, each moved to the nearest point at which rounding goes either way."""
        if not self.steps.any():
            return edges
        gap = np.searchsorted(self.values, edges, side="right")
        start, step = self.values[np.maximum(gap - 1, 0)], self.steps[gap]
        return np.unique(start + (np.floor((edges - start) / step) + 0.5) * step)


@dataclass(frozen=True, eq=False)
class LawFamily:
    """A SciPy law with the ``fixed`` parameters set, and the ``free`` ones to be fitted."""

    law: Any
    name: str
    is_discrete: bool
    free: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, distribution: Any, fixed: Mapping[str, float] | None) -> "LawFamily":
        """From the user's options."""
        from scipy import stats

        kinds = (stats.rv_continuous, stats.rv_discrete)
        law = distribution
        if isinstance(law, type) and getattr(stats, name := law.__name__, None) is law:
            # SciPy's newer families, such as stats.Normal, each have an older twin.
            law = name
        if hasattr(law, "icdf") and not isinstance(law, type):
            return cls._of_random_variable(law, fixed)
        if isinstance(law, str):
            known = [name for name in dir(stats) if isinstance(getattr(stats, name), kinds)]
            if (name := SYNONYMS.get(law.lower(), law.lower())) not in known:
                near = get_close_matches(name, [*SYNONYMS, *known], 1)
                advice = f'did you mean "{near[0]}"?' if near else 'write one such as "gamma"'
                raise KstatError(f"distribution={law!r} names no law of scipy.stats; {advice}")
            law = getattr(stats, name)
        parent = law.dist if hasattr(law, "kwds") else law
        if not isinstance(parent, kinds):
            kind = law if isinstance(law, type) else type(law)
            raise KstatError(
                'distribution must be "normal", a family such as scipy.stats.gamma, or a frozen '
                f"law such as scipy.stats.gamma(2); found a {kind.__name__}. For another law, "
                "pass its score=, or compare the data with a sample of it by kernel_test"
            )
        spelt = {short: name for name, short in SYNONYMS.items()}
        spelt |= {"poisson": "Poisson", "weibull_min": "Weibull"}
        name = spelt.get(parent.name, parent.name)
        is_discrete = isinstance(parent, stats.rv_discrete)
        names = [*(parent.shapes or "").replace(",", " ").split(), "loc", "scale"]
        names = [] if law is not parent else names[: len(names) - is_discrete]
        if not isinstance(fixed, Mapping | None) or (fixed and not fixed.keys() <= {*names}):
            own = f"any of {', '.join(names)}" if names else "none, as the law is frozen"
            raise KstatError(f"fixed must be a dict of parameters, here {own}; found {fixed!r}")
        for key, value in (fixed or {}).items():
            require_number(f"the fixed {key}", value)
        known_values = {**({"loc": 0} if is_discrete and names else {}), **(fixed or {})}
        free = tuple(key for key in names if key not in known_values)
        return cls(law, name, is_discrete, free, known_values)

    @classmethod
    def _of_random_variable(cls, law: Any, fixed: Mapping[str, float] | None) -> "LawFamily":
        """From one of SciPy's newer laws, such as ``stats.Normal()`` or a ``stats.Mixture``."""
        if fixed:
            raise KstatError("fixed has no meaning for a law whose parameters are given")
        is_discrete = any("Discrete" in kind.__name__ for kind in type(law).__mro__)
        methods = SimpleNamespace(cdf=law.cdf, sf=law.ccdf, ppf=law.icdf, support=law.support)
        methods.pmf = law.pmf if is_discrete else None
        return cls(methods, "", is_discrete)

    @property
    def phrase(self) -> str:
        """The law in a sentence."""
        if not self.free:
            return " ".join(f"the given {self.name} law".replace(" Distribution", "").split())
        return f"{'an' if self.name[0] in 'aeio' else 'a'} {self.name} law"

    def call(self, method: str, theta: Floats, *points: Floats) -> Floats:
        """A method of the law. If ``theta`` has several rows, the result has a row for each."""
        values = theta.T[..., None] if theta.ndim == 2 else theta
        parameters = {**self.fixed, **dict(zip(self.free, values, strict=True))}
        return np.asarray(getattr(self.law, method)(*points, **parameters), dtype=float)

    def scores(self, theta: Floats, edges: Floats) -> Floats:
        """Φ⁻¹(F(x)), with each half from its own tail."""
        half = len(edges) // 2
        tails = self.call("cdf", theta, edges[:half]), self.call("sf", theta, edges[half:])
        low, high = (special.ndtri(np.clip(tail, 1e-300, 1 - 1e-16)) for tail in tails)
        return np.concatenate([low, -high], axis=-1)


@dataclass(frozen=True, eq=False)
class LawCells:
    """The sample between the ``edges``, whose normal scores are ``z`` under the fitted law.

    ``slopes`` has dz/dθ in a column for each fitted parameter. ``impossible`` is a value that the
    law cannot give, if the sample has one.
    """

    edges: Floats
    counts: Floats
    z: Floats
    slopes: Floats
    parameters: Mapping[str, float]
    impossible: float | None


def reach(n: float) -> float:
    """The normal score of the outermost edges."""
    return min(-float(special.ndtri(RAREST / n)), FARTHEST - 1)


def cell_shares(z: Floats) -> Floats:
    """The chance of each cell, along the last axis."""
    return np.diff(special.ndtr(z), prepend=0, append=1)


def fitted_cells(family: LawFamily, tally: Tally) -> LawCells:
    """Fit the free parameters by maximum likelihood of the counts in the law's own cells."""
    if not family.free and family.call("ppf", np.empty(0), np.array(0.5)).size > 1:
        raise KstatError(f"{family.phrase} has arrays of parameters; give it one value of each")
    # In standard units one step of the derivatives suits all data.
    low, middle, high = tally.quantiles(np.array([0.25, 0.5, 0.75]))
    is_scaled = bool(family.free) and not family.is_discrete
    origin = family.fixed.get("loc", middle) if is_scaled else 0.0
    unit = family.fixed.get("scale", high - low or np.ptp(tally.values)) if is_scaled else 1.0
    if is_scaled:
        standard = {key: float(key == "scale") for key in {"loc", "scale"} & family.fixed.keys()}
        family = replace(family, fixed={**family.fixed, **standard})
    scaled = replace(tally, values=(tally.values - origin) / unit)
    theta = _start(family, scaled) if family.free else np.empty(0)
    for _ in range(2 if family.free else 1):
        edges = _edges(family, theta, scaled)
        theta = _most_likely(family, theta, edges, _counts(scaled, edges))
    z = family.scores(theta, edges)
    is_kept = (np.abs(z) < FARTHEST) & (np.diff(z, prepend=-np.inf) > 1e-9)
    edges, z = edges[is_kept], z[is_kept]
    slopes = _jacobian(lambda at: family.scores(at, edges), theta) if family.free else z[:, None]
    found = dict(zip(family.free, theta.tolist(), strict=True))
    found |= {
        key: found[key] * unit + origin * (key == "loc") for key in found.keys() & {"loc", "scale"}
    }
    outside = tally.values[_are_impossible(family, theta, scaled)]
    return LawCells(
        edges * unit + origin + 0.5 * family.is_discrete,
        _counts(scaled, edges),
        z,
        slopes[:, : len(theta)],
        found,
        float(outside[0]) if len(outside) else None,
    )


def _counts(tally: Tally, edges: Floats) -> Floats:
    return np.diff(tally.up_to(edges), prepend=0, append=tally.n)


def _edges(family: LawFamily, theta: Floats, tally: Tally) -> Floats:
    end = -special.ndtri(np.clip(END_ROWS / tally.n, *END_SHARES))
    z = np.linspace(-1, 1, EDGES) * reach(tally.n)
    low, high = np.where(_fitted_ends(family, theta), end, np.inf)
    edges = family.call("ppf", theta, special.ndtr(z[(-low <= z) & (z <= high)]))
    edges = np.unique(edges[np.isfinite(edges)])
    if not len(edges):
        raise KstatError(f"{family.phrase} has parameters that SciPy does not allow")
    return np.union1d(edges - 1, edges) if family.is_discrete else tally.between(edges)


def _fitted_ends(family: LawFamily, theta: Floats) -> Booleans:
    """Whether each end of the support is finite, and moves with the fitted parameters."""
    ends = family.call("support", theta)
    moved = family.call("support", theta + STEP * (np.abs(theta) + 0.01))
    return np.asarray(np.isfinite(ends) & np.isfinite(moved) & (ends != moved))


def _are_impossible(family: LawFamily, theta: Floats, tally: Tally) -> Booleans:
    # The fit sees only how many rows its end cells hold, and would overlook a far value in them.
    slack = BEYOND_END * np.ptp(tally.quantiles(np.array([0.05, 0.95])))
    low, high = family.call("support", theta) + _fitted_ends(family, theta) * [-slack, slack]
    if family.is_discrete:
        # Far in a tail a chance may underflow, so only the points between are asked about.
        is_off = tally.values % 1 != 0
        is_off[is_off] = family.call("pmf", theta, tally.values[is_off]) == 0
        return np.asarray(is_off | (tally.values < low) | (tally.values > high))
    return np.asarray(
        (tally.values < low - tally.steps[0] / 2) | (tally.values > high + tally.steps[-1] / 2)
    )


def _start(family: LawFamily, tally: Tally) -> Floats:
    """The parameters that bring F nearest to the sample's, which no far value can mislead."""
    sample = tally.quantiles((np.arange(START_POINTS) + 0.5) / START_POINTS)
    points = np.union1d(sample, tally.values[even_ranks(len(tally.values), 4)])
    below = (
        tally.up_to(points) if family.is_discrete else tally.up_to(np.nextafter(points, -np.inf))
    )
    shares = (tally.up_to(points) + below) / (2 * tally.n)

    def gaps(theta: Floats) -> Floats:
        return family.call("cdf", theta, points) - shares

    starts = _guesses(family, tally)
    misfits = np.nan_to_num(np.square(gaps(starts)).sum(axis=1), nan=np.inf)
    if np.isinf(misfits.min()):
        raise KstatError(
            f"the {family.name} law cannot be fitted to {tally.name}; of its parameters "
            f"{', '.join(family.free)}, give those that must be whole numbers, as in "
            f"fixed={{{family.free[0]!r}: 10}}, and check any that are fixed"
        )
    return _least_squares(gaps, starts[misfits.argmin()], 1e-2)


def _guesses(family: LawFamily, tally: Tally) -> Floats:
    """A row for each of a grid of shapes, with the loc and scale that match three quantiles."""
    placing = [key for key in family.free if key in ("loc", "scale")]
    shapes = len(family.free) - len(placing)
    values = [0.45, 1.6, 5.5] + [-1.5, -0.3, 0.15, 0.85, 30.5] * (shapes < 3)
    if family.is_discrete:
        mean = abs(float(tally.values @ tally.counts)) / tally.n + 1e-9
        values += [mean * 1.01, 1 / (1.5 + mean), 5.5 / (5.5 + mean)]
    grid = np.array(list(product(values, repeat=shapes)))
    if not placing:
        return grid
    shares = np.array([0.15, 0.5, 0.85])
    standard = np.column_stack([grid, np.tile([key == "scale" for key in placing], (len(grid), 1))])
    theirs, own = family.call("ppf", standard, shares), tally.quantiles(shares)
    centred = theirs - theirs.mean(axis=1, keepdims=True) * ("loc" in placing)
    scale = np.abs(centred @ own) / np.vecdot(centred, centred)
    scale = np.where((scale > 0) & ("scale" in placing), scale, 1)
    found = {"loc": own.mean() - scale * theirs.mean(axis=1), "scale": scale}
    return np.column_stack([grid, *(found[key] for key in placing)])


def _most_likely(family: LawFamily, theta: Floats, edges: Floats, counts: Floats) -> Floats:
    def deviances(at: Floats) -> Floats:
        z = family.scores(at, edges)
        # The upper cells' chances are taken from the upper tail, where they keep their digits.
        upper = np.arange(len(counts)) > len(counts) // 2
        shares = np.where(upper, cell_shares(-z[..., ::-1])[..., ::-1], cell_shares(z))
        expected = counts.sum() * np.maximum(shares, 1e-100)
        sizes = np.sqrt(2 * np.abs(special.kl_div(counts, expected)))
        return np.asarray(np.copysign(sizes, counts - expected))

    return _least_squares(deviances, theta, 1e-5) if family.free else theta


def _least_squares(residuals: Callable[[Floats], Floats], start: Floats, gain: float) -> Floats:
    """Parameters that SciPy does not allow give NaN, at which the search takes a shorter step."""
    from scipy.optimize import least_squares

    found = least_squares(
        residuals, start, partial(_jacobian, residuals), x_scale="jac", ftol=gain, max_nfev=60
    )
    return np.asarray(found.x)


def _jacobian(function: Callable[[Floats], Floats], theta: Floats) -> Floats:
    """By central differences, or from one side at the edge of what SciPy allows."""
    steps = STEP * (np.abs(theta) + 0.01)
    values = function(np.vstack([theta, theta + np.diag(steps), theta - np.diag(steps)]))
    up, down = np.split(values[1:] - values[0], 2)
    slopes = np.where(np.isnan(up), -down, np.where(np.isnan(down), up, (up - down) / 2))
    return np.nan_to_num(slopes.T / steps)
