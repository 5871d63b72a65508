"""The options that the tests share, each checked in one place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kstat.arrays import Floats
from kstat.checks import (
    is_among,
    is_whole,
    require_choice,
    require_flag,
    require_positive,
    require_share,
    require_whole,
)
from kstat.errors import KstatError
from kstat.grams.routes import Rank
from kstat.kernels.base import Kernel
from kstat.regression.covariates import Regressor
from kstat.render.numbers import count

OneKernel = str | Kernel | Callable[[Floats, Floats], ArrayLike] | None
KernelChoice = OneKernel | tuple[OneKernel, ...]
OneBandwidth = float | Literal["median"]
Bandwidth = OneBandwidth | Literal["adaptive", "sup"] | tuple[OneBandwidth, ...]
NullChoice = Literal["auto", "permutation", "spectral", "gamma", "bootstrap", "asymptotic"]
Estimator = Literal["biased", "unbiased"]
Cluster = str | Sequence[str] | None
NaAction = Literal["omit", "raise"]
Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None

# As in SciPy; the Monte Carlo error of a p-value of 0.05 is then 0.002.
RESAMPLES = 9999
# HSNIC's regularisation. Set by judgement; the published experiments check it.
EPSILON = 1e-3
MOST_RESAMPLES = 10_000_000
MOST_RANK = 10_000
# The options that name columns which say how the rows were collected.
DESIGN = ("cluster", "time", "weights", "counts")
SEARCHES = ("adaptive", "sup")
LIMIT_NULLS = ("spectral", "gamma", "asymptotic")


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The values of the shared options. Those that a test does not take keep these defaults."""

    kernel: KernelChoice = None
    bandwidth: Bandwidth = "median"
    scale: bool = True
    null: NullChoice = "auto"
    n_resamples: int = RESAMPLES
    is_count_passed: bool = False
    rank: Rank = "auto"
    regressor: Regressor = "auto"
    estimator: Estimator = "biased"
    exponent: float = 1.0
    epsilon: float | None = None
    cluster: Cluster = None
    time: str | None = None
    weights: str | None = None
    counts: str | None = None
    na_action: NaAction = "omit"
    conf_level: float = 0.95
    n_jobs: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        require_flag("scale", self.scale)
        require_running_options(self.n_jobs, self.progress)
        require_choice("estimator", self.estimator, ("biased", "unbiased"))
        require_choice("na_action", self.na_action, ("omit", "raise"))
        require_whole("n_resamples", self.n_resamples, 1, MOST_RESAMPLES)
        require_positive("exponent", self.exponent, at_most=2)
        require_share("conf_level", self.conf_level)
        if not is_among(self.rank, ("auto", "full")):
            require_whole('rank, unless it is "auto" or "full",', self.rank, 1, MOST_RANK)
            object.__setattr__(self, "rank", int(self.rank))
        if self.epsilon is not None:
            require_positive("epsilon", self.epsilon, at_most=1e6)
        if self.counts is not None and self.time is not None:
            raise KstatError("pass counts or time, not both: a series has one row for each time")
        self._check_bandwidth()
        self._check_regressor()

    @property
    def searches(self) -> bool:
        """Whether the test tries several bandwidths."""
        return is_among(self.bandwidth, SEARCHES)

    @property
    def may_cut_draws(self) -> bool:
        """Whether both the null and the number of draws were left to kstat."""
        return self.null == "auto" and self.n_resamples == RESAMPLES and not self.is_count_passed

    def _check_regressor(self) -> None:
        regressor = self.regressor
        if isinstance(regressor, type):
            name = regressor.__name__
            raise KstatError(f"regressor is a class; write {name}() to make a regressor of it")
        is_estimator = hasattr(regressor, "fit") and hasattr(regressor, "predict")
        if not (is_estimator or is_among(regressor, ("auto", "linear"))):
            raise KstatError(
                'regressor must be "auto", "linear" or a scikit-learn regressor; found '
                f"{regressor!r}"
            )

    def _check_bandwidth(self) -> None:
        if self.searches:
            return
        several = isinstance(self.bandwidth, tuple | list)
        rules = '"median"' if several else '"median", "adaptive" or "sup"'
        for one in per_block("bandwidth", self.bandwidth):
            if not is_among(one, ("median",)):
                require_positive(f"bandwidth, unless it is {rules},", one)


def require_running_options(n_jobs: object, progress: object) -> None:
    """Check the two options that every function has."""
    require_flag("progress", progress)
    if n_jobs is not None and (not is_whole(n_jobs) or n_jobs == 0):
        raise KstatError(f"n_jobs must be a whole number other than 0; found {n_jobs!r}")


def per_block(name: str, value: Any, blocks: int | None = None) -> tuple[Any, ...]:
    """An option as a tuple with one value for each block."""
    if not isinstance(value, tuple | list):
        return (value,) * (blocks or 1)
    if blocks is not None and len(value) != blocks:
        raise KstatError(
            f"{name} has {len(value)} values, but the formula has {count(blocks, 'block')} "
            "to take one; give one value, or one for each block"
        )
    return tuple(value)
