"""Sequences of functions of z that run from smooth to rough, for the regressions to draw on."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Floats, Integers
from kstat.inference.conditional.projection import standardised
from kstat.kernels.points import Points, Rows, separations

QUANTILES = (np.arange(64) + 0.5) / 64
# The standard deviations over which the waves keep their pace; beyond, they level off.
REACH = 2.6


@dataclass(frozen=True, eq=False)
class Basis:
    """``first(k, rows)`` makes a new array of the first k functions on some rows, up to ``limit``.

    The first ``size`` are tried, in multiples of ``stride``. ``companions`` join any that are used.
    ``pair`` names the two lines whose interaction it is, and ``line`` one that only it follows.
    ``luck`` is what fitting that line has gained by chance.
    """

    first: Callable[[int, Rows], Floats]
    size: int
    limit: int
    stride: int = 1
    companions: Callable[[Rows], Floats] | None = None
    pair: tuple[Floats, Floats] | None = None
    line: Floats | None = None
    luck: float = 0.0

    @property
    def tried(self) -> int:
        """The number of functions that are tried."""
        return max(min(self.size, self.limit) // self.stride, 1) * self.stride


def waves(line: Floats, count: int) -> Floats:
    """A standardised line, its square, and cosines of rising frequency along it.

    Cosines are the eigenfunctions of stationary kernels on an interval, so that keeping more of
    them does what a narrower bandwidth would, without a factorisation.
    """
    out = np.empty((max(count, 2), len(line)))
    out[0], out[1] = line, line * line - 1
    if count > 2:
        # All but sin(πt/2), at a tenth of the cost.
        t = np.tanh(line / REACH)
        before = t * (1.5 - t * t / 2)
        twice = 2 * before
        last = twice * before - 1
        for wave in out[2:]:
            np.multiply(twice, last, out=wave)
            wave -= before
            before, last = last, wave
    return out[:count]


def products(left: Floats, right: Floats) -> Floats:
    """Each function on the left times each on the right."""
    return np.asarray((left[:, None] * right).reshape(-1, left.shape[1]))


def along(line: Floats, count: int, rows: Rows) -> Floats:
    """Functions of one line."""
    return waves(line[rows], count)


def additive(lines: Floats, count: int, rows: Rows) -> Floats:
    """Functions of each line, all of one frequency before any of the next."""
    each = [waves(line[rows], count // len(lines)) for line in lines]
    return np.stack(each, axis=1).reshape(count, -1)


def crossed(first: Floats, second: Floats, count: int, rows: Rows) -> Floats:
    """Products of functions of two lines, by the sum of their frequencies."""
    total, i = (part[:count] for part in np.tril_indices(isqrt(2 * count) + 1))
    size = int(total[-1]) + 1
    return np.asarray(waves(first[rows], size)[i] * waves(second[rows], size)[total - i])


def by_level(line: Floats, codes: Integers, levels: int, count: int, rows: Rows) -> Floats:
    """Functions of one line, separately within each level."""
    return products(waves(line[rows], count // levels), indicators(codes[rows], levels))


def bumps(points: Points, centres: Points, count: int, rows: Rows) -> Floats:
    """Gaussian kernels round the centres, which narrow as the centres crowd."""
    dimension = points.width + len(points.nominal)
    widths = 2 * dimension * (1 + np.arange(count) / 8) ** (-2 / dimension)
    out = separations(centres.take(slice(count)), points.take(rows), mismatch=4.0)
    out /= -2 * widths[:, None]
    return np.exp(np.maximum(out, -50, out=out), out=out)


def indicators(codes: Integers, levels: int) -> Floats:
    """One function for each level: 1 on its rows and 0 elsewhere."""
    return np.asarray(codes == np.arange(levels)[:, None], dtype=float)


def unskewed(line: Floats) -> Floats | None:
    """A skewed or long-tailed line made nearly normal by an asinh; None if it needs none.

    Normal scores would do as much, but their jitter is a function of z that no basis can follow.
    """
    ordered = np.sort(line)
    marks = ordered[(QUANTILES * len(line)).astype(np.intp)]
    normal = standardised(ndtri(QUANTILES)) / len(marks)
    as_it_is = standardised(marks) @ normal
    # The quantiles do not see a few far outliers, which would squeeze all else into one point.
    if marks[-1] == marks[0] or (as_it_is > 0.97 and marks.std() > 0.7):
        return None
    centres = np.repeat([np.median(marks), ordered[0], ordered[-1]], 7)
    scales = np.tile((marks[-1] - marks[0]) / 4.0 ** np.arange(7), 3)
    fits = standardised(np.arcsinh((marks - centres[:, None]) / scales[:, None])) @ normal
    # A column of two values fits every curve alike.
    best = np.round(fits, 9).argmax()
    if fits[best] < as_it_is + 0.01 and marks.std() > 0.7:
        return None
    return standardised(np.arcsinh((line - centres[best]) / scales[best]))
