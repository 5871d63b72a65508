"""Kernel Bayes' rule: a posterior from simulations, with no likelihood."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.grams.routes import Rank
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import KernelChoice, NaAction, OneBandwidth
from kstat.learning.inputs import NewRows, dropped_notes, fixed_kernels
from kstat.learning.kernel_mean import ABOUT, FEW_ROWS, ConditionalMean, Coordinates
from kstat.learning.means import KernelMean
from kstat.learning.rkhs import RKHS, EmpiricalMeans
from kstat.learning.smoother import prior_shares
from kstat.render.numbers import number, percent
from kstat.results import About, Description

# So many draws stand for a prior that is given as a law.
LAW_DRAWS = 2**14

BAYES = About(
    "The posterior is from kernel Bayes' rule. The simulations were weighted so that the kernel "
    "mean of their parameters is the prior's, and then regressed on their data.",
    ("fukumizu2013", "xu2022", "tsuboi2009"),
)


@dataclass(frozen=True, eq=False, repr=False)
class KernelBayes(ConditionalMean):
    """The `ConditionalMean` of the parameters given the data, under a prior."""

    def posterior(self, observed: Any) -> KernelMean:
        """The posterior's kernel mean, given one row of what the simulations produce."""
        if (rows := len(self._given.rows_of(observed).index)) > 1:
            raise KstatError(
                f"posterior takes one observed row of {self._given.block.name}, and found "
                f"{rows:,}. If they are one data set, simulate data sets of that size, and "
                "pass summaries"
            )
        mean = self.given(observed)
        return replace(mean, name=f"the posterior {mean.name}")

    def _describe(self) -> Description:
        described = super()._describe()
        title = described.title.replace("Kernel mean of", "Kernel Bayes' rule for", 1)
        return replace(described, title=title, about=BAYES + ABOUT)


@entry_point
@documented(cite=(*BAYES.references, *ABOUT.references))
def kernel_bayes(
    formula: str,
    data: Any,
    prior: Any = None,
    *,
    kernel: KernelChoice = None,
    bandwidth: OneBandwidth = "median",
    scale: bool = True,
    rank: Rank = "auto",
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> KernelBayes:
    """Learn a posterior from simulations of parameters and data, where there is no likelihood.

    Parameters
    ----------
    formula : str
        ``"theta ~ x"``: the parameters, and the data or their summaries. Either may be several
        numbers or categories.
    data : DataFrame or dict
        The simulations, one in each row. Their parameters must cover the prior.
    prior : DataFrame, dict, array, KernelMean or frozen SciPy law, optional
        Draws of the parameters, a kernel mean of them (an earlier posterior too), or their law.
        By default the prior is the law from which the simulations' parameters were drawn.
    kernel, bandwidth, scale, rank : optional
        The parameters' kernel, as in `kernel_mean`. That of the data is tuned.
    {shared}

    Returns
    -------
    KernelBayes
        ``posterior(observed)`` is a kernel mean, so it has ``expectation(f)`` and ``weights``.

    Notes
    -----
    The simulations (θᵢ, xᵢ) first get shares sᵢ ∝ exp g(θᵢ), where g, a quadratic plus a function
    in a Matérn kernel's space, brings their kernel mean to the prior's. The posterior's mean of f
    is then the value at x of the ridge regression of f(θᵢ) on features φ(xᵢ), under those shares:

        E[f(θ) | x] = Σᵢ wᵢ f(θᵢ),   wᵢ = sᵢ(1 + φ(xᵢ)′(C + εI)⁻¹φ(x)),

    where φ is centred and has the covariance C. This is the importance-weighted form (Xu et al.
    2022) of the rule. The weights sum to 1 but some are negative, so an estimated probability can
    fall a little outside 0 to 1.

    Examples
    --------
    >>> import numpy as np, kstat
    >>> from scipy import stats
    >>> rng = np.random.default_rng(1)
    >>> theta = rng.uniform(-6, 6, 4000)
    >>> simulations = {"theta": theta, "x": theta + rng.normal(size=4000)}
    >>> rule = kstat.kernel_bayes("theta ~ x", simulations, prior=stats.norm(0, 1))
    >>> round(rule.posterior(1.0).expectation(lambda rows: rows["theta"]), 1)
    0.5
    """
    call = Call.of(kernel_bayes, locals())
    model = call.model_frame()
    call.require_two_sides(model, "theta ~ x", bar=False)
    parameters, notes, shares = model.blocks[0], dropped_notes(model), None
    space = RKHS.of(parameters, *fixed_kernels((parameters,), call.options))
    if prior is not None:
        coordinates = Coordinates.of(parameters)
        own, (draws, weights) = coordinates(parameters), _draws(prior, coordinates)
        inside = ((own.min(axis=0) <= draws) & (draws <= own.max(axis=0))).all(axis=1)
        if (covered := weights[inside].sum()) < 0.5:
            raise KstatError(
                f"only {percent(max(covered, 0))} of the prior lies within the range of the "
                f"simulations' {parameters.name}; simulate where the prior is"
            )
        if covered < 0.99:
            notes += (f"{percent(1 - covered)} of the prior lies beyond the simulations: cut off.",)
        shares = prior_shares(own, draws[inside], weights[inside] / covered)
        if (worth := 1 / float(shares @ shares)) < FEW_ROWS:
            raise KstatError(
                f"under this prior the simulations are worth only {number(worth, 2)} rows; "
                "simulate more where the prior is"
            )
    text = call.text(seeded=False).removesuffix(")") + (")" if prior is None else ", prior=prior)")
    sample = EmpiricalMeans(space, np.zeros(model.n, dtype=np.intp), call.options.rank, notes, text)
    return KernelBayes.fit(sample, model.blocks[1], shares)


def _draws(prior: Any, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """The prior as rows in the parameters' coordinates, and weights that sum to 1."""
    weights = None
    if isinstance(prior, KernelMean):
        prior = prior.weights
        weights = prior.pop(prior.columns[-1]).to_numpy()
        if abs(weights.sum() - 1) > 1e-6:
            raise KstatError("the prior must be the kernel mean of a law, not a difference of two")
    elif callable(quantile := getattr(prior, "icdf", getattr(prior, "ppf", None))):
        prior = quantile((np.arange(LAW_DRAWS) + 0.5) / LAW_DRAWS)
    elif hasattr(prior, "rvs"):
        prior = prior.rvs(size=LAW_DRAWS, random_state=0)
    elif callable(prior):
        raise KstatError("prior must be draws, a kernel mean or a frozen SciPy law, not a function")
    new = NewRows.of(coordinates.block, prior)
    weights = np.ones(len(new.rows)) if weights is None else weights[new.rows]
    return coordinates(new.block), weights / weights.sum()
