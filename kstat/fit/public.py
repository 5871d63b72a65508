"""`gof_test`: which statistic suits the law, and the result."""

import warnings
from collections import UserString
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kstat.arrays import Floats
from kstat.checks import require_choice
from kstat.errors import KstatError
from kstat.fit import textbook
from kstat.fit.laws import LawFamily, Tally, cell_shares, fitted_cells
from kstat.fit.line import LineFit
from kstat.fit.normal import NormalFit
from kstat.fit.stein import SteinFit
from kstat.formula import ModelFrame
from kstat.inference.calibrate import calibrate
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, Seed
from kstat.inference.result import build_result
from kstat.inference.samples import FormulaOrSample
from kstat.inference.scheme import ResamplingScheme
from kstat.inference.statistic import Statistic
from kstat.kernels.pca import principal_axes
from kstat.masses import spelt_out
from kstat.render.numbers import count, listing, number
from kstat.results import About, Details, HTest, NullDistribution, Question

TITLE = "Kernel goodness-of-fit test"
# The rows that a test needs beyond its fitted parameters. Set by judgement.
SPARE_ROWS = 4
# Columns whose correlation matrix has an eigenvalue below this share of the largest are collinear.
COLLINEAR = 1e-12
BOOTSTRAP = "The p-value is from a parametric bootstrap"


@entry_point
@documented(cite=("gretton2012", "stute1993", "henze1990", "liu2016", "chwialkowski2016"))
def gof_test(
    formula: FormulaOrSample,
    data: Any = None,
    *,
    distribution: Any = "normal",
    fixed: Mapping[str, float] | None = None,
    score: Callable[[Floats], ArrayLike] | None = None,
    method: Literal["kernel"] | textbook.Textbook = "kernel",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether a sample follows a law, or some law of a family.

    Parameters
    ----------
    formula : str
        ``"~ x"``, or ``"~ x + y + z"`` for the joint law of several columns.
    distribution : str, SciPy family or SciPy law, default "normal"
        ``"normal"`` is any normal law, in any dimension. A family, such as ``scipy.stats.gamma``
        or ``"poisson"``, has its parameters fitted. A law with its parameters, such as
        ``scipy.stats.t(5)``, ``scipy.stats.Normal()`` or a ``multivariate_normal``, is tested as it
        stands.
    fixed : dict, optional
        Parameters of a family that are not to be fitted, such as ``{"loc": 0}``. A discrete
        family has ``loc`` fixed at 0.
    score : callable, optional
        In place of ``distribution``, the gradient of a log density that is smooth and fades to 0
        at the ends of its support. It takes and returns an array with a row for each observation
        and a column for each variable. It must not have been fitted to these data.
    method : {"kernel", "shapiro", "anderson", "ks"}, default "kernel"
        The others are the textbook tests of normality in one column: Shapiro-Wilk,
        Anderson-Darling, and Kolmogorov-Smirnov with Lilliefors' null.
    {shared}

    Returns
    -------
    HTest
        ``estimate`` has the fitted parameters. ``plot("witness")`` shows where the fit fails.

    Notes
    -----
    For each of several kernels k, with features φ, the score is

        n·MMD² = n·‖mean of φ(xᵢ) - E φ(X)‖²,

    where X follows the fitted law. The scores are combined as in `kernel_test`, and judged against
    samples of the fitted law, to each of which the law is fitted again. Tied values of a continuous
    law are taken as rounded to the nearest step. With ``score`` s, φ becomes sφ + ∇φ, whose
    expectation is 0, and the null is the wild bootstrap.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> kstat.gof_test("~ flipper_length_mm", penguins, n_resamples=999, rng=1).pvalue
    0.001
    >>> gentoo = penguins[penguins["species"] == "Gentoo"]
    >>> result = kstat.gof_test("~ body_mass_g", gentoo, distribution="gamma", fixed={"loc": 0})
    >>> list(result.estimate)
    ['largest gap', 'a', 'scale']
    """
    call = Call.of(gof_test, locals())
    require_choice("method", method, ("kernel", *textbook.TITLES))
    if not isinstance(distribution, str):
        call = replace(call, changed={**call.changed, "distribution": _spelt(distribution)})
    sample = _TestedColumns(call, call.model_frame())
    if score is not None:
        call.refuse(("distribution", "fixed", "method"), "with score")
        return sample.against_score(score)
    if method != "kernel":
        call.refuse(("distribution", "fixed", "counts"), f'with method="{method}"')
        return sample.by_textbook(method)
    from scipy import stats

    if isinstance(distribution, type(stats.multivariate_normal())):
        call.refuse(("fixed",), "for a frozen law")
        return sample.against_normal(distribution)
    if distribution is stats.multivariate_normal:
        distribution = "normal"
    family = LawFamily.of(distribution, fixed)
    if len(sample.names) == 1:
        return sample.against_family(family)
    if family.name != "normal" or len(family.free) != 2:
        raise KstatError(
            f"{family.phrase} is of one column, and the formula has {len(sample.names)}; "
            "test each alone, or pass the score= of their joint law"
        )
    return sample.against_normal(None)


class _Code(UserString):
    """Python that a call's text shows as it stands."""

    def __repr__(self) -> str:
        return self.data


def _spelt(distribution: Any) -> _Code:
    """SciPy itself would spell a law by its address in memory."""
    parent = distribution.dist if hasattr(distribution, "kwds") else distribution
    text = f"scipy.stats.{parent.name}" if getattr(parent, "name", None) else "law"
    if parent is not distribution:
        values = [f"{np.asarray(value).tolist()!r}" for value in distribution.args]
        values += [f"{key}={np.asarray(v).tolist()!r}" for key, v in distribution.kwds.items()]
        text += f"({', '.join(values)})"
    return _Code(text)


class _TestedColumns:
    """The numeric columns of a call, and the tests of them."""

    def __init__(self, call: Call, model: ModelFrame) -> None:
        if not model.one_sided or model.given is not None:
            raise KstatError(
                'gof_test needs a formula with one side and no bar, as in "~ x" or "~ x + y"; '
                "to test within groups, pass each group's rows, or the residuals"
            )
        variables = [variable for block in model.blocks for variable in block.variables]
        if other := next((v for v in variables if v.kind != "numeric"), None):
            raise KstatError(f"gof_test needs numbers, and {other.name} is {other.kind}")
        self.call, self.model = call, model
        self.names = [name for variable in variables for name in variable.column_names]
        self.values = np.hstack([variable.values for variable in variables])
        self.counts = spelt_out(model.counts, model.n)

    def against_family(self, family: LawFamily) -> HTest:
        self._require_rows(len(family.free))
        tally = self._tally(0)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            cells = fitted_cells(family, tally)
        law = family.phrase
        if cells.impossible is not None:
            note = f"{tally.name} has the value {cells.impossible:g}, which this law cannot give."
            null = NullDistribution("asymptotic", observed=np.inf, pvalue=0.0)
            return self._result(TITLE, null, law, Details(notes=(note,)))
        fit = LineFit(cells, tally.name)
        is_rounded = not family.is_discrete and tally.steps.any()
        if fit.degrees < 1 or (is_rounded and len(tally.values) <= len(family.free)):
            raise KstatError(
                f"{tally.name} takes only {count(len(tally.values), 'value')}, which leaves "
                f"nothing to test once {law} is fitted; give its parameters"
            )
        step = number(float(np.median(tally.steps)))
        note = f"{tally.name} has ties, and was taken as rounded, in steps of about {step}."
        refitted = ", in each draw of which the law was fitted again"
        gap = "The largest gap is that between the sample's distribution function and the law's."
        about = About(f"{BOOTSTRAP}{refitted * bool(family.free)}. {gap}", ("stute1993",))
        estimate = dict(cells.parameters)
        if family.name == "normal" and len(family.free) == 2:
            mean, covariance = self._moments()
            estimate = {"mean": mean[0], "sd": np.sqrt(covariance[0, 0] * tally.n / (tally.n - 1))}
        gaps = np.cumsum(cells.counts / tally.n - cell_shares(cells.z))
        return self._result(
            TITLE,
            self._judged(fit),
            law,
            Details(notes=(note,) * int(is_rounded), about=about),
            estimate={"largest gap": np.abs(gaps).max(), **estimate},
            effect_name="largest gap",
        )

    def against_normal(self, law: Any) -> HTest:
        """Any normal law, or else this frozen one."""
        d = len(self.names)
        self._require_rows(d * (law is None))
        mean, covariance = self._moments() if law is None else (law.mean, law.cov)
        if len(mean) != d:
            raise KstatError(f"the law has {count(len(mean), 'column')}, and the formula has {d}")
        spread = np.sqrt(np.diag(covariance))
        values, axes = principal_axes(covariance / np.outer(spread, spread).clip(1e-300), COLLINEAR)
        if len(values) < d:
            raise KstatError(
                f"one of {listing(self.names)} is constant or a linear function of the others, so "
                "they have no joint density; leave it out"
            )
        rows = (self.values - mean) / spread @ (axes / np.sqrt(values))
        steps = np.array([np.median(self._tally(j).steps) for j in range(d)]) / spread
        fit = NormalFit(
            rows, self.counts, (axes * np.sqrt(values)).T, steps, self.names, law is None
        )
        refitted = ", in each draw of which the mean and the covariance were fitted again"
        about = About(f"{BOOTSTRAP}{refitted * (law is None)}.", ("stute1993",))
        name = f"{'a' if law is None else 'the given'} multivariate normal law"
        return self._result(TITLE, self._judged(fit), name, Details(about=about))

    def against_score(self, score: Callable[[Floats], ArrayLike]) -> HTest:
        if not callable(score):
            raise KstatError(f"score must be a function; found a {type(score).__name__}")
        self._require_rows(0)
        # The signs go to the rows in an order of their own.
        order = np.lexsort(self.values.T)
        values, (mean, covariance) = self.values[order], self._moments()
        slopes = np.asarray(score(values.copy()), dtype=float)
        slopes = slopes[:, None] if slopes.ndim == 1 else slopes
        if slopes.shape != values.shape or not np.isfinite(slopes).all():
            found = "values that are not finite" if slopes.shape == values.shape else slopes.shape
            raise KstatError(
                f"score must return a finite gradient for each row, of shape {values.shape}; "
                f"it gave {found}"
            )
        spread = np.sqrt(np.diag(covariance))
        spread[spread == 0] = 1
        fit = SteinFit(
            (values - mean) / spread, slopes * spread, self.counts[order], values, self.names
        )
        null = self._judged(fit, null="bootstrap")
        return self._result("Kernel Stein test", null, "the given density", Details())

    def by_textbook(self, method: str) -> HTest:
        if len(self.names) > 1:
            raise KstatError(f'method="{method}" tests one column; found {len(self.names)}')
        self._require_rows(2)
        column = self.values[:, 0]
        if method == "shapiro":
            null = self._judged(textbook.ShapiroWilk(column), null="asymptotic")
        else:
            null = self._judged(textbook.EdfDistance(column, method))
        details = textbook.details(method, column)
        return self._result(textbook.TITLES[method], null, "a normal law", details)

    def _tally(self, column: int) -> Tally:
        values, codes = np.unique(self.values[:, column], return_inverse=True)
        return Tally(self.names[column], values, np.bincount(codes, self.counts).astype(float))

    def _moments(self) -> tuple[Floats, Floats]:
        shares = self.counts / self.counts.sum()
        centred = self.values - shares @ self.values
        return shares @ self.values, centred.T * shares @ centred

    def _require_rows(self, parameters: int) -> None:
        if (n := int(self.counts.sum())) < parameters + SPARE_ROWS:
            raise KstatError(
                f"gof_test needs {parameters + SPARE_ROWS} rows or more here; found {n}"
            )

    def _judged(self, statistic: Statistic, **changes: Any) -> NullDistribution:
        options = replace(self.call.options, **changes)
        return calibrate(statistic, ResamplingScheme(self.model.n), options, self.call.generator())

    def _result(
        self, title: str, null: NullDistribution, law: str, details: Details, **fields: Any
    ) -> HTest:
        names = tuple(block.name for block in self.model.blocks)
        return build_result(
            self.call,
            self.model,
            title,
            replace(null, details=null.details + details),
            Details(),
            asks=Question("fit", names, aspect=law),
            hypothesis=f"the sample is not from {law}",
            **fields,
        )
