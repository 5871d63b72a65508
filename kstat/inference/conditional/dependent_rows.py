"""The conditional test's null for rows in clusters or in series."""

import numpy as np

from kstat.arrays import Floats
from kstat.formula import Design
from kstat.inference.call import Call
from kstat.inference.conditional.residuals import Residuals
from kstat.inference.conditional.scores import ScoreSums
from kstat.inference.layout import Layout
from kstat.nulls.units import signs
from kstat.runtime import parallel_map, spans

DRAWS_AT_ONCE = 1024


def residual_layout(design: Design, sides: tuple[Residuals, Residuals]) -> Layout:
    """How the rows depend on one another, judged by what z leaves of the two sides."""
    y, x = sides
    if y.is_determined or x.is_determined:
        return Layout(design.n)
    return Layout.of(design, None, lambda: (y.location.values.T, x.location.values.T))


def bootstrap(
    components: list[ScoreSums], sides: tuple[Residuals, Residuals], layout: Layout, call: Call
) -> Floats:
    """A column for each component: its statistic, then its draws under random signs."""
    rng = call.generator()
    units = layout.units(rng)
    y, x = sides
    inflation = (y.inflation(units) * x.inflation(units))[:, None]
    if layout.sequence is not None:
        # Cutting a series into blocks loses this share of a sum's variance.
        inflation /= np.sqrt(1 - min(layout.lag * len(inflation) / layout.n, 0.5))
    sums = [(inflation * each.unit_sums(units)).astype(np.float32) for each in components]

    def draws(task: tuple[slice, np.random.Generator]) -> Floats:
        batch, stream = task
        multipliers = signs(batch.stop - batch.start, len(inflation), stream)[1:]
        return np.stack([np.square(multipliers @ each).sum(axis=1) for each in sums], axis=1)

    batches = spans(call.options.n_resamples, DRAWS_AT_ONCE)
    tasks = list(zip(batches, rng.spawn(len(batches)), strict=True))
    observed = np.array([[each.statistic for each in components]])
    return np.concatenate([observed, *parallel_map(draws, tasks, "Bootstrap")])
