"""Cycles along a line that are too quick for a sequence of smooth functions to reach."""

import numpy as np
from scipy import fft

from kstat.arrays import Floats
from kstat.inference.conditional.bases import Basis
from kstat.inference.conditional.projection import standardised
from kstat.kernels.points import Rows

MOST_BINS = 2**16
# Fewer cycles than this are left to the smooth bases.
FEWEST_CYCLES = 4
# A peak must stand this far above what the highest of all reaches by chance, in log odds.
MARGIN = 3.0


def season(lines: Floats, residual: Floats) -> Basis | None:
    """The strongest cycle in a residual or its size along any line, if one stands out."""
    n = len(residual)
    bins = min(fft.next_fast_len(2 * n, real=True), MOST_BINS)
    signals = standardised(np.stack([residual, np.abs(residual)]))
    best, found = np.log(2 * bins * max(len(lines), 1)) + MARGIN, None
    # Padding puts a frequency at every half cycle.
    binned = np.zeros((len(lines), 2, 2 * bins), np.float32)
    for line, sums in zip(lines, binned, strict=True):
        cells = (_places(line) * (bins - 1) + 0.5001).astype(np.intp)
        sums[:, :bins] = [np.bincount(cells, signal) for signal in signals]
    for line, spectra in zip(lines, np.abs(fft.rfft(binned)), strict=True):
        for heights in spectra:
            peak = 2 * FEWEST_CYCLES + int(heights[2 * FEWEST_CYCLES : -1].argmax())
            before, top, after = heights[peak - 1 : peak + 2].tolist()
            if top**2 / n > best and top > before:
                vertex = peak + (after - before) / (2 * (2 * top - before - after))
                best, found = top**2 / n, _cycle(_places(line), np.pi * vertex * (1 - 1 / bins))
    return found


def _places(line: Floats) -> Floats:
    return np.asarray((line - line.min()) / np.ptp(line))


def _cycle(places: Floats, frequency: float) -> Basis:
    """A sine and a cosine, and each times the line, which absorbs an error in the frequency."""

    def first(_: int, rows: Rows) -> Floats:
        pair = np.stack([np.sin(frequency * places[rows]), np.cos(frequency * places[rows])])
        return np.concatenate([pair, pair * (places[rows] - 0.5)])

    return Basis(first, 4, 4, 4)
