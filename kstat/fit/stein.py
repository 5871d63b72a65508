"""The kernel Stein discrepancy, which needs only the score s = ∇ log p of a density.

Under p, s(x)f(x) + ∇f(x) has mean 0 for any smooth f that is small enough where p ends. With the
Fourier features of a kernel for f, the squared length of that vector's mean is the discrepancy of
Liu, Lee and Jordan (2016) and Chwialkowski, Strathmann and Gretton (2016), in time linear in the
rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from kstat.adaptive.drawn import DrawnScores
from kstat.arrays import Floats, Integers
from kstat.codes import summing_matrix
from kstat.fit.figures import views_figure
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Draws, Statistic
from kstat.nulls.bootstrap import Multipliers, quadratic_forms
from kstat.nulls.skewness import missed_variance
from kstat.render.figures import Figure
from kstat.results import About, Details, Figures
from kstat.results.null_figures import drawn_spectrum
from kstat.runtime import parallel_map, spans

# The Gaussian kernels' bandwidths, in units of the rows' typical distance from their centre, with
# their prior weights. Set by judgement, and checked by the panel fit-untuned-laws.
BANDWIDTHS = ((2.0, 0.2), (1.0, 0.2), (0.5, 0.15), (0.25, 0.1), (0.12, 0.05))
LOCATION, SPREAD, EACH = 0.2, 0.1, 0.3
# The frequencies of each kernel, for one column and for more.
FREQUENCIES = (8, 48)
# Those along each of several columns.
ALONG = np.array([0.7, 1.4, 2.1], np.float32)
CHUNK_VALUES = 2**20

ABOUT = About(
    "The sample was compared with the density by the kernel Stein discrepancy, under a constant "
    "kernel, a linear one and the Fourier features of Gaussian kernels of five bandwidths, each "
    "corrected for skewness.",
    ("liu2016", "chwialkowski2016", "johnson1978"),
)


@dataclass(frozen=True, eq=False)
class SteinFit(Statistic):
    """``rows`` are in standard units, as is the ``score`` at each. ``values`` are the user's."""

    nulls = ("auto", "bootstrap")

    rows: Floats
    score: Floats
    counts: Floats
    values: Floats
    names: Sequence[str]

    @cached_property
    def _frequencies(self) -> Floats:
        """Of bandwidth 1: their lengths are even quantiles of the kernel's spectrum."""
        d = self.rows.shape[1]
        count = FREQUENCIES[d > 1]
        ways = np.random.default_rng(0).normal(size=(d, count))
        lengths = np.sqrt(special.chdtri(d, (np.arange(count) + 0.5) / count) / d)
        return np.asarray(ways * lengths / np.linalg.norm(ways, axis=0))

    def _features(self, rows: slice) -> list[Floats]:
        x, score = self.rows[rows].astype(np.float32), self.score[rows].astype(np.float32)
        features = [score, score * x + 1]
        for bandwidth, _ in BANDWIDTHS:
            frequencies = (self._frequencies / bandwidth).astype(np.float32)
            cos, sin = (wave(x @ frequencies)[:, None] for wave in (np.cos, np.sin))
            both = (
                score[..., None] * cos - frequencies * sin,
                score[..., None] * sin + frequencies * cos,
            )
            features.append(np.hstack(both).reshape(len(x), -1))
        if x.shape[1] > 1:
            x, score = x[..., None], score[..., None]
            cos, sin = np.cos(x * ALONG), np.sin(x * ALONG)
            both = score * cos - ALONG * sin, score * sin + ALONG * cos
            features.append(np.hstack(both).reshape(len(x), -1))
        return features

    def _observed(self, sums: Floats, units: Integers) -> float:
        """From the features' sum, and then each unit's. Signs would overlook their skewness."""
        square, variance = sums[0] @ sums[0], np.square(sums[1:]).sum()
        roots = np.bincount(units, np.sqrt(self.counts))
        scores = sums[1:] @ sums[0] - roots * square / self.counts.sum()
        missed = missed_variance(scores**2, scores**3 * np.bincount(units) / roots)
        return float(square / (1 + missed / (variance or 1)))

    def bootstrapped(
        self, scheme: ResamplingScheme, multipliers: Multipliers, rng: np.random.Generator
    ) -> Draws:
        signs = multipliers.signs
        if self.counts.max() > 1:
            # The signs of a row's c cases sum to about √c times a normal variable.
            signs = rng.standard_normal(signs.shape, np.float32)
        summing = summing_matrix(multipliers.units).tocsc()

        def summed(rows: slice) -> list[Floats]:
            features, counts = self._features(rows), self.counts[rows]
            units = summing[:, rows] * np.sqrt(counts).astype(np.float32)
            return [np.vstack([counts @ own, units @ own]) for own in features]

        size = CHUNK_VALUES // (self._frequencies.size * len(BANDWIDTHS)) + signs.shape[1]
        parts = parallel_map(summed, spans(len(self.rows), size), "Features")
        totals = next(parts)
        for part in parts:
            totals = [total + more for total, more in zip(totals, part, strict=True)]
        kinds = [("location", LOCATION), ("spread", SPREAD)]
        kinds += [(f"shape at scale {width:g}", prior) for width, prior in BANDWIDTHS]
        labels, priors = zip(*[*kinds, ("each column", EACH)][: len(totals)], strict=True)
        # The spectra stay plain: regularised by the sample's own, they would lose the level.
        scores = [
            np.append(
                self._observed(own, multipliers.units),
                quadratic_forms(signs[1:], own[1:] @ own[1:].T),
            )
            for own in totals
        ]
        spectrum = partial(drawn_spectrum, totals[2][1:], f"the score for {labels[2]}")
        figures: Figures = {"witness": partial(_figure, self), "spectrum": spectrum}
        details = Details(about=ABOUT, figures=figures)
        return DrawnScores(np.column_stack(scores), labels, np.array(priors)).draws(details=details)


def _figure(fit: SteinFit) -> Figure:
    """Along each column, the mean of s·k + k' for a Gaussian kernel k of bandwidth 1/2."""
    views = []
    for name, x, score, values in zip(
        fit.names, fit.rows.T, fit.score.T, fit.values.T, strict=True
    ):
        shares = np.linspace(0.01, 0.99, 40)
        places, heights = np.quantile(values, shares), []
        for centre in np.quantile(x, shares):
            terms = (score - 4 * (x - centre)) * np.exp(-2 * np.square(x - centre))
            heights.append(-(fit.counts @ terms) / (np.sqrt(fit.counts @ terms**2) or 1))
        views.append((name, places, np.array(heights)))
    meaning = (
        "Where the witness is above 0, the sample's density rises more steeply than the law's, or "
        "falls less. "
    )
    return views_figure(views, meaning)
