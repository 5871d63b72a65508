"""`serial_test`: HSIC between a series and its own past, over kernels and lags.

At lag k the features' cross-covariance is C_k = Σ_t f(x_t) f(x_{t-k})'/√n_k, over the n_k pairs of
rows that lie k steps apart. Each kernel's HSIC is a weighted sum of its squared entries.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kstat.adaptive.drawn import DrawnScores
from kstat.arrays import Floats, Integers
from kstat.checks import is_whole, require_whole
from kstat.codes import rows_by_code
from kstat.errors import KstatError
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, Seed
from kstat.inference.result import build_result
from kstat.inference.samples import FormulaOrSample
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Draws, Statistic
from kstat.kernels.pca import principal_axes
from kstat.nulls.permutations import shuffles
from kstat.nulls.resampled import SINGLE, resampled_pvalue
from kstat.render.figures import Axis, Bars, Dots, Figure, Layer, Panel, Rule
from kstat.render.numbers import correlation, count, listing
from kstat.results import About, Details, Figures, HTest
from kstat.results.data_figures import series_figure
from kstat.results.null_figures import spectrum_figure
from kstat.results.plot_columns import drawable
from kstat.runtime import cost, require_memory, seeded_map, spans
from kstat.series.features import LOCATION, SPREAD, SeriesData

# By default a year of months, but no more than a fifth of a series.
USUAL_LAGS, MOST_LAGS, SHAPES = 12, 500, 6
# The prior weights of the kernels: the present's features against the past's. The lags share each
# in proportion to 1/k, and POOLED of it goes to sums over the lags. Set by judgement, and checked
# by the panel serial-power; the level is exact for any.
KERNELS = {
    "location on past location": 0.3,
    "spread on past spread": 0.22,
    "location on past spread": 0.09,
    "spread on past location": 0.09,
    "smooth dependence": 0.2,
    "fine dependence": 0.1,
}
POOLED = 0.4
# The normal limit of C is used if, for the most heavy-tailed feature, the pairs at each lag are so
# many times the kurtosis of a product, and the series average so many rows. The panel serial-level
# checks both.
SAFE_PAIRS, SAFE_LENGTH = 20, 100
BATCH_VALUES = 2**20

ABOUT = About(
    "The series was compared with its own past at each lag by HSIC, under linear kernels on its "
    "normal scores and on their sizes, and under a Gaussian kernel.",
    ("gretton2008", "hong1999"),
)


@dataclass(frozen=True, eq=False)
class LaggedHsic(Statistic):
    """The rows of ``features`` lie at these rising ``places``, which keep series apart."""

    features: Floats
    roles: NDArray[np.str_]
    places: Integers
    strata: Integers | None
    lags: Integers
    evidence: dict[str, Any]

    @property
    def _codes(self) -> Integers:
        return np.zeros(len(self.places), np.intp) if self.strata is None else self.strata

    @cached_property
    def _paired(self) -> Floats:
        """For each lag and stratum, the number of pairs."""
        strata = self._codes
        grid = np.full(self.places[-1] + 1 + self.lags[-1], -1)
        grid[self.places] = strata
        return np.array([np.bincount(strata, grid[self.places + k] == strata) for k in self.lags])

    @cached_property
    def pairs(self) -> Floats:
        """The number of pairs at each lag."""
        is_row = np.zeros(self.places[-1] + 1 + self.lags[-1], dtype=bool)
        is_row[self.places] = True
        return np.array([np.count_nonzero(is_row[self.places + k]) for k in self.lags], float)

    @cached_property
    def _bias(self) -> Floats:
        """The mean of the sums over the permutations, which centring makes negative."""
        strata = self._codes
        sizes = np.bincount(strata)
        weights = (self._paired / np.maximum(sizes * (sizes - 1.0), 1)).astype(np.float32)
        return np.array([-(self.features.T * own[strata]) @ self.features for own in weights])

    def _crosses(self, orders: Integers) -> Floats:
        grid = np.zeros((len(orders), self.places[-1] + 1, len(self.roles)), np.float32)
        grid[:, self.places] = self.features[orders]
        sums = np.stack([grid[:, k:].swapaxes(1, 2) @ grid[:, :-k] for k in self.lags], axis=1)
        return np.asarray(
            (sums - self._bias) / np.sqrt(self.pairs, dtype=np.float32)[:, None, None]
        )

    @cached_property
    def _smooth(self) -> Floats:
        """The weight of each feature in the smooth kernel."""
        return 1 / (1 + np.arange(len(self.roles)) / max(int((self.roles == LOCATION).sum()), 1))

    def spectrum(self) -> Floats:
        """The weights of the smooth kernel's limit law at any one lag."""
        root = np.sqrt(self._smooth)
        values = principal_axes(self.features.T @ self.features * np.outer(root, root))[0]
        return np.outer(values, values).ravel()

    def _members(self, crosses: Floats) -> Iterator[tuple[str, int, float, Floats]]:
        """Each member's label, lag (0 for a sum over the lags), prior weight and scores."""
        location, spread = (1.0 * (self.roles == role) for role in (LOCATION, SPREAD))
        smooth = self._smooth
        sides = [(location, location), (spread, spread), (location, spread), (spread, location)]
        sides += [(smooth, smooth), (smooth**0, smooth**0)]
        decay = 1 / self.lags / (1 / self.lags).sum()
        squares = np.square(crosses).reshape(*crosses.shape[:2], -1)
        for (label, prior), (now, past) in zip(KERNELS.items(), sides, strict=True):
            if not (now.any() and past.any()):
                continue
            scores = squares @ np.outer(now, past).ravel().astype(np.float32)
            for at, lag in enumerate(self.lags.tolist()):
                yield label, lag, prior * (1 - POOLED) * decay[at], scores[:, at]
            yield label, 0, prior * POOLED / 2, scores @ np.sqrt(decay)
            # A memory that fades slowly has one sign at all lags.
            if now is past:
                yield label, 0, prior * POOLED / 2, crosses.diagonal(0, 2, 3) @ now @ np.sqrt(decay)

    def _seconds(self, draws: int) -> float:
        size = draws * self.places[-1] * len(self.roles)
        products = size * len(self.roles) * len(self.lags)
        return cost.seconds(
            multiply_adds=2 * products, values=size, shuffled_rows=draws * len(self.places)
        )

    @cached_property
    def _suits_limit(self) -> bool:
        n, strata = len(self.places), self._codes.max() + 1
        kurtosis = np.square(np.square(self.features)).mean(axis=0, dtype=float).max()
        is_safe = self.pairs.min() >= SAFE_PAIRS * kurtosis**2 and n >= SAFE_LENGTH * strata
        # Where the strata are seasons, a pair's two rows lie in different ones.
        is_within = np.array_equal(self._paired.sum(axis=1), self.pairs)
        return bool(
            is_safe and is_within and self._limit_seconds(RESAMPLES) < self._seconds(RESAMPLES)
        )

    def seconds(self, count: int) -> float:
        return self._limit_seconds(count) if self._suits_limit else self._seconds(count)

    def _limit_seconds(self, count: int) -> float:
        return cost.seconds(values=30 * count * len(self.lags) * len(self.roles) ** 2)

    def simulated(self, count: int, rng: np.random.Generator) -> Draws | None:
        """In the limit the C_k are independent and normal, with covariance Σ ⊗ Σ in each series."""
        if not self._suits_limit:
            return None
        n, rank = self.features.shape
        parts = (self.features[rows] for rows in rows_by_code(self._codes))
        scatters = np.array(
            [(own.T @ own.astype(float)).ravel() / len(own) ** 0.5 for own in parts]
        )
        covariance = (scatters.T @ scatters / n).reshape((rank,) * 4).swapaxes(1, 2)
        values, axes = principal_axes(covariance.reshape(rank**2, -1))
        root = (axes * np.sqrt(values) @ axes.T).astype(np.float32)

        def draw(size: int, stream: np.random.Generator) -> Floats:
            noise = stream.standard_normal((size * len(self.lags), rank**2), np.float32)
            return np.asarray(noise @ root).reshape(size, -1, rank, rank)

        title = f"{count} draws from the normal limit"
        about = About("The p-value is from draws of the covariances from their normal limit.")
        return self._draws(draw, len(self.lags) * rank**2, count, rng, title, about)

    def shortcut(self, count: int, rng: np.random.Generator) -> Draws:
        def draw(size: int, stream: np.random.Generator) -> Floats:
            return self._crosses(shuffles(len(self.places), self.strata, size, stream))

        title = f"{count} permutations" + " within strata" * (self.strata is not None)
        size = len(self.roles) * (self.places[-1] + len(self.lags) * len(self.roles))
        return self._draws(draw, size, count, rng, title, About())

    def _draws(
        self, draw: Any, size: int, count: int, rng: np.random.Generator, title: str, about: About
    ) -> Draws:
        def batch(draws: slice, stream: np.random.Generator) -> Floats:
            members = self._members(draw(draws.stop - draws.start, stream))
            return np.column_stack([member[-1] for member in members]).astype(np.float32)

        seen = self._crosses(np.arange(len(self.places))[None])
        labels, lags, prior, observed = zip(*self._members(seen), strict=True)
        require_memory(40 * count * len(lags), f"{count:,} draws", "lower lags or n_resamples")
        scores = seeded_map(batch, spans(count, max(1, BATCH_VALUES // size)), rng, "Drawing")
        found = DrawnScores(np.vstack([np.transpose(observed), *scores]), labels, np.array(prior))
        at_lags = [np.equal(lags, lag) for lag in self.lags]
        self.evidence.update(lag=self.lags, pairs=self.pairs.astype(int))
        for name, role in (("correlation", LOCATION), ("spread_correlation", SPREAD)):
            if (own := self.roles == role).any():
                self.evidence[name] = seen[0].diagonal(0, 1, 2)[:, own].mean(1) / self.pairs**0.5
        self.evidence["p_value"] = [resampled_pvalue(found.combined(at), SINGLE) for at in at_lags]
        self.evidence["strongest"] = [labels[found.leading(at)] for at in at_lags]
        return found.draws(title, Details(about=ABOUT + about))


@entry_point
@documented(cite=("gretton2008", "hong1999", "wilson2019"))
def serial_test(
    formula: FormulaOrSample,
    data: Any = None,
    *,
    lags: int | Sequence[int] | None = None,
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    time: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether a series is independent of its own past, with the evidence at each lag.

    Parameters
    ----------
    formula : str
        ``"~ x"``; ``"~ x + y"`` for a series of several columns; ``"~ x | id"`` for several series,
        or ``"~ x | C(month)"`` to allow for a season.
    lags : int or list of int, optional
        All lags up to this one, or just those listed. By default up to 12, or a fifth of a series.
    time : str, optional
        The column or index that orders the rows. By default it is an index of dates, if the data
        have one; otherwise the rows are taken in their order.
    {shared}

    Returns
    -------
    HTest
        Its ``evidence`` has a row for each lag, with a p-value that is not adjusted for the others.

    Notes
    -----
    The null is that the values are independent draws of one law. At lag k, and for features f and
    g of the present and the past, the score is n·HSIC,

        ‖Σ f(xₜ) g(xₜ₋ₖ)'‖² / nₖ,

    over the nₖ pairs that lie k steps apart in time. The scores of all kernels and lags are
    combined as in `kernel_test`, and judged by permuting the rows.

    Examples
    --------
    >>> import kstat
    >>> data = {"t": range(60), "x": [(t / 7) % 1 for t in range(60)]}
    >>> result = kstat.serial_test("~ x", data, lags=[1, 7], n_resamples=999, rng=1, time="t")
    >>> result.evidence[["lag", "pairs", "p_value"]]
       lag  pairs  p_value
    0    1     59    0.001
    1    7     53    0.001
    """
    call = Call.of(serial_test, locals())
    sample = SeriesData.of(call)
    rows, steps, n_series, notes = sample.grid()
    wanted = _lags(lags, sample.model.n // n_series)
    places = np.append(0, np.cumsum(np.minimum(steps, wanted[-1] + 1)))
    features, roles = sample.features(SHAPES)
    strata = None if sample.strata is None else sample.strata[rows]
    statistic = LaggedHsic(features[rows].astype(np.float32), roles, places, strata, wanted, {})
    if not (is_paired := statistic.pairs > 1).any():
        raise KstatError(f"hardly any rows lie at these lags from each other in {sample.time.name}")
    if not is_paired.all():
        statistic = replace(statistic, lags=wanted[is_paired])
        notes.append(
            f"Left out for want of pairs: lag {listing(wanted[~is_paired].astype(str).tolist())}."
        )
    null = calibrate(statistic, ResamplingScheme(sample.model.n), call.options, call.generator())
    evidence = pd.DataFrame(statistic.evidence)
    figures: Figures = {
        "data": partial(series_figure, drawable(sample.model)),
        "lags": partial(_lags_figure, evidence),
        "spectrum": partial(spectrum_figure, statistic.spectrum(), "the smooth score at one lag"),
    }
    return build_result(
        call,
        sample.model,
        "Kernel test of serial independence",
        null,
        Details(parameters={"lags": len(evidence)}, notes=tuple(notes), figures=figures),
        asks=sample.question("serial"),
        hypothesis=f"{sample.block.name} depends on its past",
        evidence=evidence,
    )


def _lags(lags: Any, length: int) -> Integers:
    if lags is None:
        return np.arange(1, np.clip(length // 5, 1, USUAL_LAGS) + 1)
    listed = list(lags) if np.ndim(lags) == 1 and len(lags) else [lags]
    for lag in listed:
        require_whole("lags", lag, 1, MOST_LAGS)
    return np.arange(1, lags + 1) if is_whole(lags) else np.unique(listed)


def _lags_figure(evidence: pd.DataFrame) -> Figure:
    lags, across = evidence["lag"].to_numpy(), Axis("lag", unit="integer")
    bars = Bars(lags, -np.log10(evidence["p_value"].to_numpy()))
    panels = [
        Panel([bars, Rule(y=-np.log10(0.05), label="5% level")], across, Axis("evidence, −log₁₀ p"))
    ]
    names = {"correlation": "of the normal scores", "spread_correlation": "of their sizes"}
    dots: list[Layer] = [
        Dots(lags, evidence[name].to_numpy(), label=label, color=color)
        for color, (name, label) in enumerate(names.items())
        if name in evidence
    ]
    if dots:
        panels.append(Panel([Rule(y=0), *dots], across, Axis("autocorrelation")))
    caption = (
        f"At {np.count_nonzero(evidence['p_value'] <= 0.05)} of {count(len(lags), 'lag')} the "
        "p-value is 5% or less. Each stands alone; only the test's own allows for their number."
        + " Normal scores are ranks put on a normal scale, and their sizes show volatility."
        * ("correlation" in evidence)
    )
    clear = evidence[evidence["p_value"] <= 0.05]
    finding = ""
    if len(clear) and "correlation" in clear:
        best = clear.iloc[int(clear["correlation"].abs().argmax())]
        finding = (
            "Of the lags that show it, the autocorrelation of the normal scores is strongest at "
            f"lag {best['lag']}, where it is {correlation(best['correlation'])}."
        )
    return Figure("Evidence at each lag", caption, panels, finding)
