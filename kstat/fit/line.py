"""The MMD between one column and a law, under several kernels on the law's normal scores.

A member's score is n·‖mean φ(z) - E φ(z)‖². A row counts as spread evenly over its cell, which
makes the expectation exact for discrete laws and rounded values (Czado, Gneiting and Held 2009).

Each draw is a multinomial table, to which the law is fitted again by maximum likelihood. There the
edges' scores are taken as linear in the parameters, z + δ'dz/dθ. That is exact for the normal and
lognormal families, and right to first order for all, and it spares the draws any call of SciPy.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from kstat.adaptive.drawn import DrawnScores
from kstat.arrays import Floats
from kstat.fit.figures import witness_figure
from kstat.fit.laws import LawCells, cell_shares, reach
from kstat.inference.statistic import Draws, Statistic
from kstat.kernels.pca import principal_axes, whitening
from kstat.results import About, Details
from kstat.results.null_figures import drawn_spectrum
from kstat.runtime import cost, seeded_map, spans

# Gaussian kernels: the bandwidth in normal scores, and the prior weights of the plain and of the
# regularised spectrum. Then the Hermite polynomials, each looked at from both sides. All are tuned
# on the panel fit-development; the level does not depend on them.
BANDWIDTHS = ((1.5, 0.12, 0.18), (0.7, 0.08, 0.08), (0.3, 0.03, 0.04), (0.13, 0.0, 0.03))
POLYNOMIALS = (("location", 0.3), ("spread", 0.2), ("skewness", 0.24), ("tails", 0.2))
RIDGE = 0.1
# The kernels are evaluated on bins that are finer than the cells and do not line up with them, so
# that the data and the draws lose the same detail.
BINS = 200
# A feature of which the fit leaves less than this share of the variance has nothing to tell.
LEAST_LEFT = 0.1
# A fit whose score is more than so many standard errors from 0 has met a bound of its parameters.
AT_BOUND = 0.1
SCORING_STEPS, BATCH = 4, 250

ABOUT = About(
    "The sample was compared with the law by their maximum mean discrepancy, under Gaussian "
    "kernels of four bandwidths and polynomial kernels on the law's normal scores.",
    ("gretton2012", "hagrass2024", "czado2009"),
)


@dataclass(frozen=True, eq=False)
class LineFit(Statistic):
    """The aggregate of the members' scores, against a parametric bootstrap."""

    cells: LawCells
    name: str

    @property
    def n(self) -> int:
        return int(self.cells.counts.sum())

    def seconds(self, count: int) -> float:
        return cost.seconds(values=400 * count * len(self.cells.counts))

    @cached_property
    def _shares(self) -> Floats:
        return np.maximum(cell_shares(self.cells.z), 1e-16)

    @cached_property
    def _slopes(self) -> Floats:
        """dz/dδ, for the parameters δ that the draws fit again, each of information 1.

        Where the fit has met a bound, as a t law does on light tails, the draws too are held there.
        """
        slopes, root = self.cells.slopes, np.sqrt(self._shares)[:, None]
        slopes = slopes / (np.linalg.norm(_changes(self.cells.z, slopes) / root, axis=0) + 1e-300)
        scaled = _changes(self.cells.z, slopes) / root
        slopes = slopes @ whitening(scaled.T @ scaled, floor=1e-12)
        score = self.cells.counts / self._shares @ _changes(self.cells.z, slopes) / self.n**0.5
        if np.linalg.norm(score) <= AT_BOUND:
            return np.asarray(slopes)
        return np.asarray(slopes @ principal_axes(np.outer(score, score))[1][:, 1:])

    @cached_property
    def _bins(self) -> tuple[Floats, Floats]:
        """The bins' middles as normal scores, and their edges as shares from 0 to 1."""
        edges = np.linspace(-1, 1, BINS + 1) * (reach(self.n) + 0.2)
        return (edges[1:] + edges[:-1]) / 2, np.concatenate([[0], special.ndtr(edges[1:-1]), [1]])

    def _excess(self, counts: Floats, z: Floats) -> Floats:
        """For each table, √n times the share of the rows in each bin less the law's."""
        bounds = self._bins[1]
        zeros = np.zeros((len(z), 1))
        expected = np.hstack([zeros, special.ndtr(z), zeros + 1])
        gaps = np.hstack([zeros, np.cumsum(counts, axis=1) / self.n]) - expected
        at_bounds = np.array([np.interp(bounds, *own) for own in zip(expected, gaps, strict=True)])
        at_bounds[:, [0, -1]] = 0
        return np.asarray(np.diff(at_bounds) * self.n**0.5)

    def _refitted(self, counts: Floats) -> Floats:
        """Each table's z after Fisher scoring, with a shorter step where the likelihood falls."""
        slopes, z = self._slopes, np.tile(self.cells.z, (len(counts), 1))
        shares, rates = np.tile(self._shares, (len(z), 1)), np.ones((len(z), 1))
        likelihood = counts @ np.log(self._shares)
        ridge = 1e-6 * np.eye(slopes.shape[1])
        for _ in range(SCORING_STEPS if slopes.size else 0):
            changes = _changes(z, slopes)
            scores = (changes / shares[..., None]).swapaxes(1, 2)
            # A cell that the step has all but closed would rule the information.
            weights = np.minimum(counts / self.n / shares, 1) + (shares > 1e-3 / self.n)
            information = (scores * np.minimum(weights, 1)[:, None]) @ changes + ridge
            step = np.linalg.solve(information, scores @ counts[..., None] / self.n)[..., 0]
            tried = z + rates * step @ slopes.T
            chances = np.maximum(cell_shares(tried), 1e-16)
            reached = np.vecdot(counts, np.log(chances)) - self.n * np.log(chances.sum(axis=1))
            gains = reached >= likelihood
            z[gains], shares[gains], likelihood[gains] = (
                tried[gains],
                chances[gains],
                reached[gains],
            )
            rates = np.where(gains[:, None], 1, rates / 3)
        return np.sort(z, axis=1)

    def _kernel(self, bandwidth: float) -> Floats:
        middles = self._bins[0]
        return np.asarray(np.exp(-np.square(np.subtract.outer(middles, middles) / bandwidth) / 2))

    @cached_property
    def _members(self) -> list[tuple[str, float, Floats]]:
        """Each member's label, prior weight, and features on the bins. A vector has a sign."""
        middles, bounds = self._bins
        ends = np.concatenate([[0], special.ndtr(self.cells.z), [1]])
        overlap = np.diff(np.clip(bounds, ends[:-1, None], ends[1:, None]))
        root = np.sqrt(self._shares)[:, None]
        # To first order the draws vary as ``noise`` times white noise, less what is ``fitted``.
        noise = (overlap / root).T
        fitted = np.hstack([root, _changes(self.cells.z, self._slopes) / root])
        in_bins = noise @ fitted / np.diff(bounds)[:, None]
        left = noise - noise @ fitted @ fitted.T

        def unfitted(features: Floats) -> Floats:
            return np.asarray(features - in_bins @ (fitted.T @ (noise.T @ features)))

        members = []
        for degree, (label, prior) in enumerate(POLYNOMIALS, 1):
            feature = special.eval_hermitenorm(degree, middles)
            if np.square(feature @ left).sum() > LEAST_LEFT * np.square(feature @ noise).sum():
                members += [(label, prior / 2, sign * unfitted(feature)) for sign in (1, -1)]
        for bandwidth, plain, regularised in BANDWIDTHS:
            mapped = self._kernel(bandwidth) @ left
            values, axes = principal_axes(left.T @ mapped, 1e-3)
            features, label = unfitted(mapped @ axes / values), f"shape at scale {bandwidth:g}"
            spectrum = values / values[0]
            members.append((label, plain, features * np.sqrt(spectrum)))
            members.append((label, regularised, features * np.sqrt(spectrum / (spectrum + RIDGE))))
        return members

    @property
    def degrees(self) -> int:
        """The degrees of freedom that the fit leaves."""
        return len(self.cells.z) - int(self._slopes.shape[1])

    def simulated(self, count: int, rng: np.random.Generator) -> Draws:
        labels, prior, features = zip(*self._members, strict=True)

        def scored(excess: Floats) -> Floats:
            means = (excess @ own for own in features)
            return np.column_stack([m if m.ndim == 1 else np.vecdot(m, m) for m in means])

        def batch(draws: slice, stream: np.random.Generator) -> tuple[Floats, Floats | None]:
            chances = self._shares / self._shares.sum()
            counts = stream.multinomial(self.n, chances, draws.stop - draws.start).astype(float)
            excess = self._excess(counts, self._refitted(counts))
            return scored(excess), None if draws.start else excess

        seen = self._excess(self.cells.counts[None], self.cells.z[None])
        scores, examples = zip(*seeded_map(batch, spans(count, BATCH), rng, "Drawing"), strict=True)
        found = DrawnScores(np.vstack([scored(seen), *scores]), labels, np.array(prior))
        lead = found.leading(np.array([f.ndim == 2 for f in features]))
        best = labels[lead]
        spectrum = partial(drawn_spectrum, examples[0] @ features[lead], f"the score for {best}")
        kernel = self._kernel(min(float(best.split()[-1]), 0.7))
        witness = (seen @ kernel)[0] / (np.sqrt(np.square(examples[0] @ kernel).mean(0)) + 1e-12)
        figure = partial(witness_figure, self.name, self.cells, self._bins[0], witness)
        details = Details(about=ABOUT, figures={"witness": figure, "spectrum": spectrum})
        return found.draws(f"{count} draws of the parametric bootstrap", details)


def _changes(z: Floats, slopes: Floats) -> Floats:
    """The derivatives of the cells' chances, with a last axis for the parameters."""
    density = np.exp(-np.square(z) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(np.diff(density[..., None] * slopes, axis=-2, prepend=0, append=0))
