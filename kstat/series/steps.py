"""The evidence for a step in a series' features, against the memory that could pass for one.

The series is cut into blocks, whose means have nearly independent cosine coefficients y_k, with
variances in proportion to the spectrum S_k (Müller and Watson 2008). A step adds δ·d_k(τ). For each
feature the score is the Bayes factor of a step, over a grid of spectra:

    Σ_S π₁(S) (Σ y²/S)^(-K/2) (1 + g)^(-1/2) (1 - r²g/(1 + g))^(-K/2) / Σ_S π₀(S) (Σ y²/S)^(-K/2),

where r is the cosine between y and d(τ) under the weights 1/S, g = v·Σ d²/S, and v is the prior
variance of δ. Its law depends little on the true spectrum, so a bootstrap from the fitted spectra
holds the level even where those are poorly known.

The features' Bayes factors are averaged, and not their p-values: a feature that plainly has neither
a step nor a memory then takes no share of the level from the others.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from kstat.arrays import Booleans, Floats
from kstat.codes import centred, stratum_means
from kstat.inference.statistic import Draws, Statistic
from kstat.nulls.bootstrap import signs
from kstat.nulls.permutations import shuffles
from kstat.nulls.resampled import SINGLE
from kstat.nulls.series import LONGEST_SAMPLE, autocorrelation
from kstat.results import About, Details
from kstat.runtime import cost, seeded_map, spans
from kstat.series.features import LOCATION, SHAPE, SPREAD

# All these are tuned on the panels change-development and change-power; change-untuned checks them.
MOST_BLOCKS = 64
# The spectra, with their prior weights. First the autoregressions of order 1, by their coefficient.
# None is negative: a peak at a high frequency would then pass for calm at the low ones.
AUTOREGRESSIONS = {0: 0.3, 0.2: 0.1, 0.4: 0.08, 0.55: 0.06}
AUTOREGRESSIONS |= {0.7: 0.05, 0.82: 0.04, 0.9: 0.03, 0.96: 0.02, 1: 0.02}
# Long memory, by its fractional difference.
FRACTIONS = {0.2: 0.04, 0.35: 0.06, 0.48: 0.04}
# White noise over a hidden autoregression, as volatility has: these shares of the longest memory,
# and these ratios of the two spectra at frequency 0. The memory is at most so many rows, or this
# share of the series if that is more. A fainter and longer one cannot be told from a step.
# These spectra have no weight beside a step, which leaves the test more power under the others.
HIDDEN_MEMORIES, HIDDEN_RATIOS = {1: 0.16, 0.4: 0.08}, (4, 12, 40, 150)
# A season that recalls the last is a memory too. If the series' differences have an autocorrelation
# of so many standard errors at some lag, autoregressions at that lag and at lag 1 join the spectra.
SEASON_ERRORS, SEASONS, SEASON_WEIGHT = 4, tuple(product((0.3, 0.55, 0.8), (0, 0.5))), 0.1
MEAN = "mean"
# Volatility lasts longest: that of daily returns fades in about 1/(1 - α - β) = 50 rows of a GARCH.
MEMORIES, LONGEST_SHARE = {MEAN: 20, LOCATION: 20, SPREAD: 60, SHAPE: 40}, 0.08
# The prior variance of a step in white noise, in units of the innovations'. It falls to 1 as the
# memory grows, since there a large step and a large innovation look alike.
STEP_VARIANCE = 8
# The prior weights of a step in each role's features. Half goes to them together, half to each.
ROLES = {MEAN: 0.22, LOCATION: 0.26, SPREAD: 0.3, SHAPE: 0.1}
# The log Bayes factor above which a member may place the change. It bears on no p-value.
PLAIN_STEP = 3
# The fewest rows, and blocks, on either side of a step.
FEWEST_ROWS, FEWEST_BLOCKS, BATCH = 4, 2, 100

ABOUT = About(
    "The mean of each of the series' features (its values, its normal scores, their sizes, and "
    "kernel principal components) was searched for a step. The statistic is log₁₀ of the mean of "
    "their Bayes factors.",
    ("harchaoui2008",),
)
WITH_MEMORY = About(
    "Those weigh a step against a range of memories, from white noise to a random walk. The draws "
    "give random signs to the innovations of blocks of time, and then the memory that the series "
    "has if nothing changed.",
    ("muller2008",),
)
WITHOUT_MEMORY = About("The rows were taken as independent, and blocks of them were permuted.")


@dataclass(frozen=True, eq=False)
class StepModel:
    """The spectra and steps of ``rows`` in ``blocks``.

    The longest hidden ``memory`` and the season's ``period``, 0 if there is none, count rows. With
    a memory of 0 the rows are independent.
    """

    rows: int
    blocks: int
    memory: int
    period: int

    @property
    def _stepping(self) -> int:
        """How many of the spectra, the first, may have a step."""
        return len(self._spectra[1]) - bool(self.memory) * len(HIDDEN_MEMORIES) * len(HIDDEN_RATIOS)

    def _seasonal(self, recall: float, rho: float) -> Floats:
        """The spectrum of the blocks' means, on which the rows' higher frequencies fold."""
        length, own = self.rows / self.blocks, np.pi * np.arange(1, self.blocks) / self.blocks
        folds = min(round(length), 16)
        angles = (own + 2 * np.pi * (np.arange(folds)[:, None] - folds // 2)) / length
        filters = (1 - recall * np.exp(1j * self.period * angles)) * (1 - rho * np.exp(1j * angles))
        return np.asarray((np.abs(np.sin(own / 2) / np.sin(angles / 2) / filters) ** 2).sum(axis=0))

    @cached_property
    def _spectra(self) -> tuple[Floats, Floats]:
        """A row for each spectrum, of geometric mean 1; and the logs of their prior weights."""
        m = self.blocks
        if not self.memory:
            return np.ones((1, m - 1)), np.zeros(1)
        steps = 2 - 2 * np.cos(np.pi * np.arange(1, m) / m)
        found = [(1 / ((1 - rho) ** 2 + rho * steps), p) for rho, p in AUTOREGRESSIONS.items()]
        found += [(steps**-d, prior) for d, prior in FRACTIONS.items()]
        found += [(self._seasonal(*own), SEASON_WEIGHT) for own in SEASONS if self.period]
        longest = m * max(self.memory / self.rows, LONGEST_SHARE)
        for share, weight in HIDDEN_MEMORIES.items():
            rho, each = np.exp(-1 / (longest * share)), weight / len(HIDDEN_RATIOS)
            found += [(1 + r / (1 + rho * steps / (1 - rho) ** 2), each) for r in HIDDEN_RATIOS]
        spectra, prior = map(np.array, zip(*found, strict=True))
        return spectra / np.exp(np.log(spectra).mean(axis=1, keepdims=True)), np.log(prior)

    @cached_property
    def _steps(self) -> Floats:
        """The coefficients of a unit step at each time that is tried."""
        m = self.blocks
        margin = max(FEWEST_BLOCKS, FEWEST_ROWS * m // self.rows)
        return _cosines(1.0 * (np.arange(m) >= np.arange(margin, m - margin + 1)[:, None]))

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        """√v·d/S·(1 + g)^(-1/2), in a column for each spectrum and time; and -log(1 + g)/2."""
        spectra = self._spectra[0][: self._stepping, None]
        variance = np.maximum(STEP_VARIANCE * np.minimum(spectra[..., -1:], 1) ** 2, 1)
        weighted = self._steps / spectra * np.sqrt(variance)
        factor = 1 / np.sqrt(1 + np.vecdot(weighted, self._steps * np.sqrt(variance)))
        filters = (weighted * factor[..., None]).reshape(-1, self.blocks - 1).T
        return filters.astype(np.float32), np.log(factor, dtype=np.float32)

    def _weighed(self, y: Floats) -> tuple[Floats, Floats]:
        """For each row: the spectra's log posterior if nothing changed, and the Bayes factor's log
        terms by spectrum and time."""
        (spectra, prior), (filters, factor), half = self._spectra, self._filters, y.shape[1] / 2
        squares = np.square(y) @ (1 / spectra.T) + 1e-20
        posterior = special.log_softmax(prior - half * np.log(squares), axis=1)
        terms = np.square(y.astype(np.float32) @ filters).reshape(len(y), *factor.shape)
        terms /= -squares[:, : self._stepping, None].astype(np.float32)
        terms = np.log(np.maximum(terms + 1, 1e-6), out=terms)
        terms *= -half
        terms += factor
        weights = posterior[:, : self._stepping] - np.log(np.exp(prior[: self._stepping]).sum())
        terms += weights[..., None].astype(np.float32)
        return posterior, terms

    def curves(self, y: Floats) -> Floats:
        """The log Bayes factor of a step at each time, for each row."""
        return np.asarray(_log_mean(self._weighed(y)[1], 1) + np.log(self._stepping))

    def wanders(self, y: Floats) -> bool:
        """Whether the likeliest spectrum is nearly a random walk's."""
        best = self._weighed(y[None])[1][0].max(axis=1).argmax()
        return bool(best < len(AUTOREGRESSIONS) and list(AUTOREGRESSIONS)[best] >= 0.9)

    def null(self, y: Floats) -> Callable[[Floats, Floats], Floats]:
        """Draws like y without a step, from the blocks' signs and a uniform number for each."""
        [posterior], [terms] = self._weighed(y[None])
        innovations, shares = self._innovations(y, terms), np.exp(posterior).cumsum()[:-1]
        roots = np.sqrt(self._spectra[0])
        return lambda flips, at: _cosines(flips * innovations) * roots[np.searchsorted(shares, at)]

    def _innovations(self, y: Floats, terms: Floats) -> Floats:
        """What the likeliest step and spectrum leave. The step may fall inside a block."""
        best, time = np.unravel_index(terms.argmax(), terms.shape)
        root = np.sqrt(self._spectra[0][best])
        near = [t for t in (time - 1, time + 1) if 0 <= t < len(self._steps)]
        second = max(near, key=lambda t: terms[best, t]) if self.blocks < self.rows else time
        steps = (self._steps[[time, second]] / root).T
        left = y / root - steps @ np.linalg.lstsq(steps, y / root)[0]
        return np.asarray(fft.idct(np.append(0, left), norm="ortho"))


@dataclass(frozen=True, eq=False)
class StepSearch(Statistic):
    """``series`` has a row for each time, in order, and a column for each feature."""

    series: Floats
    roles: NDArray[np.str_]
    is_independent: bool = False

    @cached_property
    def _blocks(self) -> int:
        return len(self.series) // -(-len(self.series) // MOST_BLOCKS)

    @cached_property
    def _means(self) -> Floats:
        """A row for each feature, and a column for each block."""
        n = len(self.series)
        return stratum_means(self.series, np.arange(n) * self._blocks // n).T

    @cached_property
    def _coefficients(self) -> Floats:
        return _cosines(self._means)

    @cached_property
    def _models(self) -> list[StepModel]:
        """One for each feature."""
        n, period = (
            len(self.series),
            _period(self.series[:LONGEST_SAMPLE, self.roles == self.roles[0]]),
        )
        models = {
            own: StepModel(n, self._blocks, 0 if self.is_independent else own, period)
            for own in MEMORIES.values()
        }
        return [models[MEMORIES[role]] for role in self.roles]

    @cached_property
    def _members(self) -> list[tuple[str, float, Booleans]]:
        def of_role(role: str, prior: float) -> Iterator[tuple[str, float, Booleans]]:
            own = np.flatnonzero(self.roles == role)
            sets = [own] * (len(own) > 1) + list(own[:, None])
            for some in sets:
                share = 1 if len(own) == 1 else len(some) / len(own) / 2
                yield role, prior * share, np.isin(np.arange(len(self.roles)), some)

        return [member for role in ROLES.items() for member in of_role(*role)]

    def _scores(self, coefficients: list[Floats]) -> Floats:
        """From each feature's draws. A member's features step at the same time."""
        curves = [model.curves(y) for model, y in zip(self._models, coefficients, strict=True)]
        return _log_mean(np.array([own for *_, own in self._members]) @ np.stack(curves, 1), 2)

    def seconds(self, count: int) -> float:
        return cost.seconds(values=140 * count * len(self.roles) * self._blocks)

    def simulated(self, count: int, rng: np.random.Generator) -> Draws | None:
        if self.is_independent:
            return None
        nulls = [model.null(y) for model, y in zip(self._models, self._coefficients, strict=True)]

        def draw(size: int, stream: np.random.Generator) -> list[Floats]:
            # The features share their signs, and so keep their dependence.
            flips, chances = signs(size, self._blocks, stream)[1:], stream.random(size)
            return [null(flips, chances) for null in nulls]

        return self._draws(draw, count, rng, f"{count} draws of the wild bootstrap", WITH_MEMORY)

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws:
        """Permutations of the blocks, whose lengths differ by a row at most."""

        def draw(size: int, stream: np.random.Generator) -> list[Floats]:
            orders = shuffles(self._blocks, None, size, stream)
            return [_cosines(means[orders]) for means in self._means]

        return self._draws(draw, count, rng, f"{count} permutations", WITHOUT_MEMORY)

    def _draws(
        self,
        draw: Callable[[int, np.random.Generator], list[Floats]],
        count: int,
        rng: np.random.Generator,
        title: str,
        about: About,
    ) -> Draws:
        def batch(draws: slice, stream: np.random.Generator) -> Floats:
            return self._scores(draw(draws.stop - draws.start, stream))

        scores = seeded_map(batch, spans(count, BATCH), rng, "Drawing")
        odds = np.vstack([self._observed, *scores]) + self._log_prior
        strongest = self._members[odds[0].argmax()][0]
        details = Details(parameters={"strongest": strongest}, about=ABOUT + about)
        values = special.logsumexp(odds, axis=1) / np.log(10)
        return Draws(
            values, precision=SINGLE, title=title, interpret=lambda null: null.introduced(details)
        )

    @cached_property
    def _log_prior(self) -> Floats:
        return np.asarray(special.log_softmax(np.log([member[1] for member in self._members])))

    @cached_property
    def _observed(self) -> Floats:
        return np.asarray(self._scores(list(self._coefficients[:, None]))[0])

    @property
    def changed(self) -> list[Booleans]:
        """The features of the member with the best odds, and of any others that plainly step."""
        best = np.argmax(self._observed + self._log_prior)
        plain = np.flatnonzero(self._observed > PLAIN_STEP)
        return [self._members[at][2] for at in np.union1d(plain, best)]

    @property
    def drifts(self) -> bool:
        """Whether the first feature wanders about as a random walk does, a step or none."""
        return self._models[0].wanders(self._coefficients[0])


def _period(series: Floats) -> int:
    """The lag of a season, or 0. Differences leave it, and take off a step or a long memory."""
    rho = autocorrelation(centred(np.diff(series, axis=0)))[2 : len(series) // 3]
    return int(rho.argmax()) + 2 if rho.max() > SEASON_ERRORS / np.sqrt(len(series)) else 0


def _cosines(blocks: Floats) -> Floats:
    """Each row's coefficients, but for its mean."""
    return np.asarray(fft.dct(blocks, norm="ortho")[:, 1:])


def _log_mean(logs: Floats, axis: int) -> Floats:
    """log mean exp. Far below the top, exp would slow down on numbers that no longer count."""
    top = logs.max(axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(np.maximum(logs - top, -40)).mean(axis)) + top.squeeze(axis))
