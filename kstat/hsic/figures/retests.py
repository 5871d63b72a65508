"""The test run again: with other bandwidths, and in each stratum alone."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kstat.arrays import Integers
from kstat.formula import as_groups
from kstat.grams.effect import UnitEffect
from kstat.grams.routes import BlockPair
from kstat.hsic.figures.sample import RANK, Subsample, on_rows
from kstat.kernels.block import KernelBlock
from kstat.kernels.radial import Distance, Smooth
from kstat.masses import Masses, by_mass
from kstat.render.figures import Axis, Dots, Figure, Labels, Layer, Line, Panel, Rule, row_bars
from kstat.render.numbers import listing, number, p_clause
from kstat.results.plot_columns import commonest, some_rows
from kstat.results.wording import terms_listed

BANDWIDTH_MULTIPLES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0)
EXPONENTS = (0.25, 0.5, 1.0, 1.5, 2.0)
_EXACT_ROWS = 250
_MOST_ROWS = 5000
_MOST_STRATA = 12
_FEWEST_ROWS = 8


def retest(pair: BlockPair) -> tuple[float, float] | None:
    """The effect, and a quick p-value from the limit law; None if a side is constant."""
    grams = replace(pair, rank="auto" if pair.n <= _EXACT_ROWS else RANK).grams()
    sums = grams.sums
    if not sums.u_variance:
        return None
    if pair.masses is not None and pair.masses.weights is not None:
        # Weighted rows have no quick p-value.
        return UnitEffect.of_rows(*pair.low_rank(RANK).features, pair.masses).corrected, np.nan
    y, x = grams.spectra()
    return sums.u_correlation, float((x * y).law(sums.mean, sums.variance).sf(sums.cross))


def _with_exponent(block: KernelBlock, exponent: float, /) -> KernelBlock:
    is_distance = isinstance(block.kernel, Distance)
    return replace(block, kernel=Distance(exponent)) if is_distance else block


def bandwidths_figure(data: Subsample) -> Figure | None:
    """The p-value across bandwidths or, for a distance kernel, across exponents."""
    whole = data.pair
    is_exchangeable = whole.strata is None and data.has_independent_rows
    if data.scales or not is_exchangeable or whole.cases < _FEWEST_ROWS:
        return None
    vary: Callable[[KernelBlock, float], KernelBlock]
    kernels = [e.kernel for e in (whole.y, whole.x) if e.points.numeric]
    if any(isinstance(leaf, Smooth) for kernel in kernels for leaf in kernel.leaves):
        vary, grid, own, noun = KernelBlock.rescaled, list(BANDWIDTH_MULTIPLES), 1.0, "bandwidth"
        across = Axis("bandwidth, as a multiple of the test's", log=True)
    elif used := [kernel.exponent for kernel in kernels if isinstance(kernel, Distance)]:
        vary, grid, own, noun = _with_exponent, sorted({*EXPONENTS, used[0]}), used[0], "exponent"
        across = Axis("exponent of the distance")
    else:
        return None
    few = whole if whole.n <= _MOST_ROWS else on_rows(whole, data.at_most(_MOST_ROWS))
    runs = {
        value: retest(replace(few, y=vary(few.y, value), x=vary(few.x, value))) for value in grid
    }
    pvalues = {value: run[1] for value, run in runs.items() if run is not None}
    if len(pvalues) < 2:
        return None
    x, y = list(pvalues), list(pvalues.values())
    layers: list[Layer] = [Rule(y=0.05, label="p = 0.05"), Line(x, y), Dots(x, y, size=6)]
    if own in pvalues:
        layers.append(Dots(own, pvalues[own], color="accent", size=9, label=f"the test's {noun}"))
    caption = (
        f"The test run again with other {noun}s. At {sum(p <= 0.05 for p in y)} of {len(y)}, "
        "p ≤ 0.05. The evidence is strongest "
        f"at {x[int(np.argmin(y))]:.3g}, where {p_clause(min(y))}. These p-values are approximate "
        "and not adjusted for the search, so do not report the best of them."
    )
    up = Axis("p-value", log=True, limits=(max(min(*y, 0.01) ** 1.08, 1e-320), 1.5))
    title = f"Other {noun}s (exploratory)"
    return Figure(title, caption + data.remark(few.cases), [Panel(layers, across, up)])


def _alone(pair: BlockPair, rows: Integers) -> BlockPair:
    """The pair on one stratum's rows, or on a sample of their cases if they are many."""
    masses = pair.masses
    if masses is not None and masses.weights is None and len(rows) > _MOST_ROWS:
        return on_rows(pair, by_mass(rows, masses, _MOST_ROWS))
    rows = rows[some_rows(len(rows), _MOST_ROWS)]
    masses = masses and masses.take(rows)
    masses = masses and Masses.of(masses.counts, masses.weights)
    y, x = (
        replace(s, points=replace(s.points.take(rows), masses=masses)) for s in (pair.y, pair.x)
    )
    return replace(pair, y=y, x=x)


def strata_figure(data: Subsample) -> Figure | None:
    """The effect and the p-value in each of the largest strata."""
    given = data.model.given
    if given is None or data.pair.strata is None:
        return None
    strata = as_groups(given)
    sizes = np.bincount(strata.values, data.model.counts)
    y_scale, x_scale = data.scales or (1, 1)
    found = {}
    for code in commonest(sizes, _MOST_STRATA):
        rows = np.flatnonzero(strata.values == code)
        alone = _alone(replace(data.pair, strata=None), rows)
        y, x = alone.y.rescaled(y_scale), alone.x.rescaled(x_scale)
        x = replace(x, kernel=x.kernel.fit(x.points))
        if alone.cases >= _FEWEST_ROWS and (run := retest(replace(alone, y=y, x=x))):
            found[strata.levels[code]] = run
    if len(found) < 2:
        return None
    names, (effects, pvalues) = list(found), np.transpose(list(found.values()))
    effects = effects.clip(0)
    places, reach = np.arange(len(names)), max(float(effects.max()), 0.02)
    layers: list[Layer] = [row_bars(effects), Rule(x=0)]
    caption = (
        f"Within each stratum alone, the effect size (0 to 1) runs from {number(effects.min(), 2)} "
        f"({names[effects.argmin()]}) to {number(effects.max(), 2)} ({names[effects.argmax()]})."
    )
    if data.has_independent_rows:
        layers.append(Labels(1.32 * reach, places, [p_clause(p) for p in pvalues]))
        caption += " The p-values are approximate, and not adjusted for their number."
    limits = [f"{len(names)} of the {len(sizes):,} strata are shown"] * (len(names) < len(sizes))
    if np.bincount(strata.values).max() > _MOST_ROWS:
        limits.append(f"at most {_MOST_ROWS:,} rows of each are used")
    caption += f" Here {listing(limits)}." if limits else ""
    across = Axis("effect", limits=(-0.03 * reach, 1.62 * reach))
    panel = Panel(layers, across, Axis(terms_listed(given.name), categories=names))
    return Figure("The evidence by stratum", caption, [panel])
