"""The Cochran-Mantel-Haenszel test, and the odds ratio that the strata share."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from kstat.arrays import Booleans, Floats, Integers
from kstat.classical.laws import ChiSquare, FisherF, least_expected
from kstat.classical.orders import Mass, Orders
from kstat.classical.runner import ClassicalTest
from kstat.classical.sample import Sample
from kstat.classical.scores import RANK_FLOOR
from kstat.classical.survey import rao_scott
from kstat.codes import cross_table
from kstat.errors import KstatError
from kstat.kernels.pca import whitening
from kstat.render.numbers import number
from kstat.results import About
from kstat.runtime import cost, require_memory

MANTEL_HAENSZEL = About(
    "The tables' departures from independence were added over the strata and judged by the "
    "Cochran-Mantel-Haenszel statistic, without continuity correction.",
    ("mantel1959",),
)
MOST_POOLED_CELLS = 1000
# Set by judgement: the Cochran-Mantel-Haenszel law needs this variance in each cell, over its df.
LEAST_POOLED_VARIANCE = 15


def require_df(sample: Sample, df: int) -> None:
    if df == 0:
        raise KstatError(
            f"once cut into cells, {sample.name(0)} and {sample.name(1)} both vary in no stratum; "
            "use kernel_test, or power_divergence_test with more bins"
        )


def mantel_haenszel(sample: Sample, y: Integers, x: Integers, cells: int) -> ClassicalTest:
    if cells > MOST_POOLED_CELLS:
        raise KstatError(
            f'method="cmh" takes tables of up to {MOST_POOLED_CELLS:,} cells, and this one has '
            f'{cells:,}; merge some levels, or use method="sum"'
        )
    size = 24.0 * float(sample.strata.max()) * float(max(y.max(), x.max()) + 1) ** 2
    require_memory(size, "the tables of these strata", 'use method="sum"')
    table = MantelHaenszel(y, x, sample.strata, sample.mass)
    require_df(sample, table.df)
    level = sample.call.options.conf_level
    odds = table.odds_ratio(ndtri((1 + level) / 2)) if table.shape == (2, 2) else None
    test = ClassicalTest(
        title="Cochran-Mantel-Haenszel test",
        name="M-squared",
        permuted=table.statistic,
        about=MANTEL_HAENSZEL,
        hypothesis="the strata share an association",
        alternative="two.sided" if odds else "greater",
        law=ChiSquare(table.df),
        is_law_safe=table.least_variance >= least_expected(table.df, LEAST_POOLED_VARIANCE),
        seconds=cost.seconds(multiply_adds=6 * cells**2),
        parameters={"df": table.df},
        estimate={"common odds ratio": odds[0]} if odds else {},
        interval=odds and odds[1],
        direction=_odds_direction(sample, y, x, odds[0]) if odds else "",
    )
    if not sample.is_survey:
        return test
    test = rao_scott(test, sample, y, x, is_pooled=True)
    if not odds:
        return test
    assert isinstance(test.law, FisherF)
    z = math.sqrt(test.law.mean) * stdtrit(test.law.df_error, (1 + level) / 2)
    return replace(test, interval=table.odds_ratio(float(z))[1])


def _odds_direction(sample: Sample, y: Integers, x: Integers, ratio: float) -> str:
    """What the odds ratio of the first cell of a 2 by 2 table means, in a sentence."""
    first, second = _cell(sample, 1, x == 0), _cell(sample, 1, x > 0)
    odds = f"the odds of {_cell(sample, 0, y == 0)} where {first}, over those where {second}"
    higher = f"; in these rows they are higher where {first if ratio > 1 else second}"
    return f"The ratio is {odds}{'' if ratio == 1 else higher}."


def _cell(sample: Sample, side: int, rows: Booleans) -> str:
    """The levels, or the span of numbers, that a side takes in these rows."""
    parts = []
    for variable in sample.model.blocks[side].variables:
        if variable.levels:
            value = variable.levels[variable.codes[rows][0]]
        else:
            values = variable.with_infinities[rows]
            value = " to ".join(map(number, np.unique([values.min(), values.max()])))
        parts.append(f"{variable.name} = {value}")
    return " and ".join(parts)


class MantelHaenszel:
    """The Cochran-Mantel-Haenszel statistic: the strata's departures, added before squaring."""

    def __init__(self, y: Integers, x: Integers, strata: Integers, mass: Mass) -> None:
        self.y, self.x, self.strata, self.mass = y, x, strata, mass
        rows, columns = cross_table(strata, y, mass), cross_table(strata, x, mass)
        sizes = rows.sum(axis=1)
        self.shape = height, width = rows.shape[1], columns.shape[1]
        self.expected = (rows.T @ (columns / sizes[:, None])).ravel()
        products = _scatters(rows).T @ (_scatters(columns) / np.maximum(sizes - 1, 1)[:, None])
        covariance = products.reshape(height, height, width, width).transpose(0, 2, 1, 3)
        covariance = covariance.reshape(height * width, -1)
        self.whitener = whitening(covariance, floor=RANK_FLOOR)
        self.df = self.whitener.shape[1]
        self.least_variance = float(covariance.diagonal().min())

    def statistic(self, orders: Orders) -> Floats:
        cells = self.y[orders.left] * self.shape[1] + self.x[orders.right]
        counts = orders.sums(cells, len(self.expected))
        return np.asarray((((counts - self.expected) @ self.whitener) ** 2).sum(axis=1))

    def odds_ratio(self, z: float) -> tuple[float, tuple[float, float]]:
        """The common odds ratio of 2 by 2 tables, with Robins, Breslow and Greenland's interval.

        That has no ends if the ratio is 0 or infinite, and then it is Sato's (1990) score interval.
        Its ends are ``z`` standard errors away.
        """
        cells = 4 * self.strata + 2 * self.y + self.x
        a, b, c, d = (
            np.bincount(cells, self.mass, 4 * int(self.strata.max() + 1))
            .astype(float)
            .reshape(-1, 4)
            .T
        )
        n = a + b + c + d
        agree, differ, share = a * d / n, b * c / n, (a + d) / n
        up, down = agree.sum(), differ.sum()
        if not (up and down):
            spread = (share + 1 / n) @ differ + (1 - share + 1 / n) @ agree
            bound = (up + down) ** 2 / (z**2 * spread)
            return (np.inf, (bound, np.inf)) if up else (0.0, (0.0, 1 / bound))
        variance = (share / up + (1 - share) / down) @ (agree / up + differ / down) / 2
        factor = np.exp(z * np.sqrt(variance))
        return up / down, (up / down / factor, up / down * factor)


def _scatters(counts: Floats) -> Floats:
    """Each stratum's scatter matrix of level indicators, flattened."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    scatters = counts[:, :, None] * (np.eye(counts.shape[1]) - shares[:, None, :])
    return np.asarray(scatters.reshape(len(counts), -1))
