"""Normality of several columns, from features of the whitened rows.

The whitened rows of a normal sample are independent of its mean and covariance. So a draw is a
standard normal sample, whitened in turn, and directions that follow from the covariance may be
held fixed. The Gaussian kernels are those of Henze and Zirkler (1990), by their Fourier features;
the polynomial ones give the skewness and kurtosis of Mardia (1970).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from kstat.adaptive.drawn import DrawnScores
from kstat.arrays import Booleans, Floats
from kstat.fit.figures import views_figure
from kstat.inference.statistic import Draws, Statistic
from kstat.nulls.spectral import chi_square_score
from kstat.results import About, Details, Figures
from kstat.results.null_figures import drawn_spectrum
from kstat.runtime import cost, parallel_map, seeded_map, spans

# The joint kernels' frequencies have these lengths, each in DIRECTIONS directions, and these prior
# weights. They, and the weights below, are tuned on the panel fit-development-5.
LENGTHS, DIRECTIONS = ((1.0, 0.2), (1.6, 0.14), (2.4, 0.04)), 96
# Along each column, each principal axis and the radius: the frequencies, and two bandwidths.
FREQUENCIES, BANDWIDTHS = np.arange(0.5, 5.5, 0.6), (1.0, 0.35)
# Derived: rounding to a step h copies the frequency 2π/h - ω onto ω, with height exp(-ω²/2).
ALIASED = 5.5
MOST_SKEWED_COLUMNS, CHUNK_VALUES = 16, 2**19

ABOUT = About(
    "The whitened sample was compared with the standard normal law under Gaussian kernels on all "
    "columns, on each column, on each principal axis and on the distance from the centre, and by "
    "its skewness, its kurtosis and its largest mean product of three columns.",
    ("henze1990", "mardia1970"),
)


@dataclass(frozen=True, eq=False)
class NormalFit(Statistic):
    """``rows`` are whitened, and ``rows @ loadings`` are the standardised columns.

    ``steps`` are the columns' steps of rounding, in standard deviations.
    """

    rows: Floats
    counts: Floats
    loadings: Floats
    steps: Floats
    names: Sequence[str]
    is_fitted: bool

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    @property
    def size(self) -> int:
        """The rows of a draw. Beyond it the scores' law hardly changes, as they are scaled by n.

        Derived: the bias of the kurtosis is then under a quarter of its standard error.
        """
        return int(min(self.counts.sum(), max(400, 10 * self.width * (self.width + 2))))

    def seconds(self, count: int) -> float:
        return cost.seconds(values=5 * count * self.size * self._features)

    @property
    def _features(self) -> int:
        return len(LENGTHS) * DIRECTIONS + (2 * self.width + 1) * len(FREQUENCIES) + self.width**2

    @cached_property
    def _joint(self) -> Floats:
        """A fixed spread of frequencies, a column each."""
        ways = np.random.default_rng(0).normal(size=(self.width, len(LENGTHS), DIRECTIONS))
        ways *= np.array(LENGTHS)[:, :1] / np.linalg.norm(ways, axis=0)
        return ways.reshape(self.width, -1).astype(np.float32)

    def _sums(self, rows: Floats, counts: Floats, signs: Floats) -> list[Floats]:
        """Of each kind of feature less its expectation, for a stack of samples."""
        d, weights = self.width, counts.astype(np.float32)
        squares = np.vecdot(rows, rows)
        radius = chi_square_score(squares, d)
        lines = np.concatenate([rows @ self.loadings, rows, radius[..., None]], axis=-1)
        lines = lines.astype(np.float32)
        along = (lines[..., None] * FREQUENCIES.astype(np.float32)).reshape(*rows.shape[:2], -1)
        joint = (rows * signs).astype(np.float32) @ self._joint
        waves = [
            weights @ (np.cos(angles) - expected.astype(np.float32))
            + 1j * (weights @ np.sin(angles))
            for angles, expected in (
                (joint, np.exp(-np.square(self._joint).sum(axis=0) / 2)),
                (along, np.tile(np.exp(-(FREQUENCIES**2) / 2), 2 * d + 1)),
            )
        ]
        waves[1] = waves[1].reshape(len(rows), 2 * d + 1, -1)
        waves[1][:, -1] -= counts.sum() * self._radius_bias
        waves = [own * is_kept for own, is_kept in zip(waves, self._unaliased, strict=True)]
        few = rows[..., :MOST_SKEWED_COLUMNS]
        pairs = (few[..., None] * few[..., None, :]).reshape(*rows.shape[:2], -1)
        weighted = (few * counts[:, None]).swapaxes(1, 2)
        lines, powers = lines[..., :-1], np.square(lines[..., :-1])
        return [
            *waves,
            weighted @ pairs,
            counts @ (rows * (squares - d - 2)[..., None]),
            (np.square(squares - d - 2) - 2 * d - 4) @ counts,
            counts @ (lines * (powers - 3)),
            counts @ (np.square(powers - 3) - 6),
            counts @ rows,
            weighted @ few - counts.sum() * np.eye(few.shape[-1]),
        ]

    @cached_property
    def _unaliased(self) -> tuple[Booleans, Booleans]:
        """The joint waves, and those along each line, that rounding leaves as they were."""
        # Across correlated columns a step counts against what the others leave of its column.
        coarsest = (self.steps * np.linalg.norm(np.linalg.inv(self.loadings), axis=1)).max()
        steps = np.append(self.steps, np.full(self.width + 1, coarsest))
        along = steps[:, None] * (FREQUENCIES + ALIASED) < 2 * np.pi
        # The radius has a cusp at the centre, where even a fine step shows in many rows.
        along[-1] = self.counts.sum() * coarsest**2 < 1
        return coarsest * (np.linalg.norm(self._joint, axis=0) + ALIASED) < 2 * np.pi, along

    @cached_property
    def _radius_bias(self) -> Floats:
        """What the radius's waves have in expectation beyond a normal variable's."""
        d, z = self.width, np.linspace(-7, 7, 1401)
        squares = special.chdtri(d, special.ndtr(-z))
        radius = chi_square_score(squares, d)
        density = special.softmax(-(z**2) / 2)
        waves = density @ np.exp(1j * np.outer(radius, FREQUENCIES))
        return np.asarray(waves - np.exp(-(FREQUENCIES**2) / 2))

    def _members(self, means: list[Floats]) -> Iterator[tuple[str, float, Floats]]:
        """Each member's label, prior weight and scores, from √n times the features' means."""
        joint, along, cubes, lean, kurtosis, skews, tails, centre, spread = means
        d, energy = self.width, np.square(np.abs(along))
        parts = np.split(np.square(np.abs(joint)), len(LENGTHS), axis=1)
        for (length, prior), part in zip(LENGTHS, parts, strict=True):
            yield f"joint shape at scale {1 / length:.1g}", prior, part.sum(axis=1)
        yield "skewness", 0.16, np.square(cubes).sum(axis=(1, 2))
        # The largest eigenvalue sees one skewed direction, whichever columns it mixes.
        yield "skewness", 0.14, np.linalg.eigvalsh(cubes @ cubes.swapaxes(1, 2))[:, -1]
        if d <= MOST_SKEWED_COLUMNS:
            yield "a product of three columns", 0.12, self._largest_product(cubes)
        yield "skewness", 0.04, np.square(lean).sum(axis=1)
        yield from (("tails", 0.06, sign * kurtosis) for sign in (1, -1))
        for bandwidth in BANDWIDTHS:
            scores = energy @ np.exp(-np.square(FREQUENCIES * bandwidth) / 2)
            yield "distance from the centre", 0.03, scores[:, -1]
            yield "all columns", 0.06, scores[:, :d].sum(axis=1)
            yield "principal axes", 0.02, scores[:, d:-1].sum(axis=1)
            for j, name in enumerate(self.names):
                yield name if d <= 12 else "one column", 0.08 / d, scores[:, j]
                yield "principal axes", 0.03 / d, scores[:, d + j]
        yield "all columns", 0.04, np.square(skews[:, :d]).sum(axis=1)
        yield from (("all columns", 0.03, sign * tails[:, :d].sum(axis=1)) for sign in (1, -1))
        if not self.is_fitted:
            yield "location", 0.3, np.square(centre).sum(axis=1)
            yield "spread", 0.2, np.square(spread).sum(axis=(1, 2))

    def _largest_product(self, cubes: Floats) -> Floats:
        """The largest squared third moment, among the whitened axes nearest to the columns.

        A sum over all of them would drown a relation among a few columns.
        """
        d, turn = self.width, self.loadings / np.linalg.norm(self.loadings, axis=1, keepdims=True)
        moments = cubes.reshape(-1, d, d, d)
        for _ in range(3):
            moments = np.tensordot(moments, turn, (1, 0))
        # A product of one, two or three different columns has the variance 6, 2 or 1.
        same = np.eye(d)
        variances = 1 + same + same[:, None] + same[..., None] + 2 * same * same[:, None]
        return np.asarray((np.square(moments) / variances).max(axis=(1, 2, 3)))

    def _means(self, rows: Floats, counts: Floats) -> list[Floats]:
        # An axis points the way of its skewness, so that no column's sign or place matters.
        signs = np.where(counts @ (rows * np.square(rows)) < 0, -1, 1)[:, None]
        chunks = spans(len(counts), max(1, CHUNK_VALUES // self._features))
        sums = parallel_map(lambda s: self._sums(rows[:, s], counts[s], signs), chunks, "Features")
        return [np.sum(kind, axis=0) / counts.sum() ** 0.5 for kind in zip(*sums, strict=True)]

    def simulated(self, count: int, rng: np.random.Generator) -> Draws:
        def batch(draws: slice, stream: np.random.Generator) -> list[Floats]:
            rows = stream.normal(size=(draws.stop - draws.start, self.size, self.width))
            if self.is_fitted:
                rows -= rows.mean(axis=1, keepdims=True)
                values, axes = np.linalg.eigh(rows.swapaxes(1, 2) @ rows / self.size)
                rows = rows @ (axes / np.sqrt(values)[:, None] @ axes.swapaxes(1, 2))
            means = self._means(rows, np.ones(self.size))
            joint = np.split(means[0][: max(500 - draws.start, 0)], len(LENGTHS), axis=1)[0]
            return [np.column_stack([m[2] for m in self._members(means)]), means[1][:10], joint]

        seen = self._means(self.rows[None], self.counts)
        labels, prior, observed = zip(*self._members(seen), strict=True)
        batches = spans(count, max(1, CHUNK_VALUES // (self.size * self._features)))
        scores, waves, joints = zip(*seeded_map(batch, batches, rng, "Drawing"), strict=True)
        found = DrawnScores(np.vstack([np.transpose(observed), *scores]), labels, np.array(prior))
        views = self._views(np.concatenate([seen[1], *waves[:400]]))
        vectors = np.hstack([part(np.vstack(joints)) for part in (np.real, np.imag)])
        spectrum = partial(drawn_spectrum, vectors, f"the score for {labels[0]}")
        figures: Figures = {"witness": partial(views_figure, views), "spectrum": spectrum}
        details = Details(about=ABOUT, figures=figures)
        return found.draws(f"{count} draws of the parametric bootstrap", details)

    def _views(self, waves: Floats) -> list[tuple[str, Floats, Floats]]:
        """Each line's witness under a Gaussian kernel of bandwidth 1/2, in standard errors."""
        at = np.linspace(-3, 3, 61)
        kernel = np.exp(-1j * np.outer(FREQUENCIES, at) - FREQUENCIES[:, None] ** 2 / 8)
        witness = (waves @ kernel).real
        heights = witness[0] / np.sqrt(np.square(witness[1:]).mean(axis=0) + 1e-20)
        axes = [f"principal axis {j + 1}" for j in range(self.width)]
        names = [f"standardised {name}" for name in (*self.names, *axes, "radius")]
        return [(name, at, height) for name, height in zip(names, heights, strict=True)]
