"""Tests of Pearson's, Spearman's and Kendall's correlation, and the interval for Pearson's."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from kstat.arrays import Floats
from kstat.checks import require_choice
from kstat.classical.chatterjee import xi_statistic
from kstat.classical.kendall import KendallScore
from kstat.classical.laws import (
    LEAST_EVIDENCE,
    LEAST_INFLATION,
    TAILS,
    Alternative,
    LimitLaw,
    Nonnormality,
    Normal,
    StudentT,
    is_pooling_safe,
    studentised,
)
from kstat.classical.orders import Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample, columns_of, level_order
from kstat.classical.scores import mass_at, orthonormal, rank_shares, total, unit_range
from kstat.classical.survey import survey_correlation
from kstat.codes import are_levels, midranks
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame
from kstat.inference.call import Call, light_entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, Cluster, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrX
from kstat.masses import median, spelt_out, weighed
from kstat.results import About, HTest
from kstat.runtime import cost

Method = Literal["pearson", "spearman", "kendall", "xi"]

PEARSON = About(
    "Linear association was measured by Pearson's correlation, between the residuals of a linear "
    "regression on the conditioning variables where there were any.",
    ("fisher1915",),
)
WIDER_THAN_FISHER = About(
    "The rows being far from normal, Fisher's interval was widened by the delta method, with half "
    "a row added in each corner of a 2 by 2 table or of rows that mostly lie on one line.",
    ("steiger1982",),
)
SPEARMAN = About(
    "Monotonic association was measured by the correlation of mid-ranks, between the residuals of "
    "a linear regression on the conditioning variables' ranks where there were any.",
    ("spearman1904",),
)
KENDALL = About(
    "Monotonic association was measured by Kendall's tau-b, over the pairs of rows that share a "
    "stratum where there were strata.",
    ("kendall1938",),
)
# The null of these tests is independence, which a spread that changes with x breaks too.
OR_SPREADS = ", or one variable's spread follows the other"

METHODS: tuple[Method, ...] = get_args(Method)
PERFECT = 1 - 1e-12
# Cited: as in R's cor.test, Kendall's p-value is exact below this many untied rows.
EXACT_KENDALL_ROWS = 50
# The limit laws need 30 rows, at which Kendall's S has this standard deviation without ties.
# Set by judgement, and checked by the panels classical-spearman and classical-kendall.
FEWEST_SPEARMAN_ROWS, KENDALL_SD = 30, 56
# Derived: the variance of a squared product of two independent normals, 3² - 1.
SQUARED_PRODUCT_VARIANCE = 8
# The least degrees of freedom of z's standard error. Tuned on the benchmark classical-intervals.
FEWEST_DF = 5


@light_entry_point
@documented(
    cite=("fisher1915", "steiger1982", "spearman1904", "kendall1938", "chatterjee2021", "bell2002")
)
def cor_test(
    formula: FormulaOrX,
    data: Any = None,
    *,
    method: Method = "pearson",
    alternative: Alternative = "two.sided",
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    cluster: Cluster = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether two variables are correlated.

    As in R the null is independence, so a spread of y that changes with x can be rejected too.

    Parameters
    ----------
    formula : str
        ``"y ~ x"``, or ``"y ~ x | z"`` for the partial correlation. Categories behind the bar make
        strata; numbers there are regressed out linearly, by "pearson" and "spearman" only.
    method : {"pearson", "spearman", "kendall", "xi"}, default "pearson"
        The coefficient. Chatterjee's "xi" asks how far y is a function of x, of any shape.
    alternative : {"two.sided", "less", "greater"}, default "two.sided"
        The sign of the correlation. Any dependence raises ξ, so its test is always of "greater".
    {shared}

    Returns
    -------
    HTest
        The estimate is ``cor``, with an interval, or ``rho``, ``tau`` or ``xi``.

    Notes
    -----
    Pearson's r = Σ(xᵢ - x̄)(yᵢ - ȳ)/√(Σ(xᵢ - x̄)² Σ(yᵢ - ȳ)²), and t = r√(ν/(1 - r²)) on ν = n - 2
    degrees of freedom for n rows, less those of z. Its interval is from atanh r, of variance
    1/(ν - 1), or more if the rows show it. Spearman's ρ is r of the mid-ranks. With weights or
    clusters the sums and ranks are weighted, and t is atanh r over its linearised standard error.

    Kendall's τ-b = (C - D)/√(P·Q), for C concordant and D discordant pairs of rows, P pairs untied
    in x, and Q untied in y. Without ties Chatterjee's ξ = 1 - 3Σ|Rᵢ₊₁ - Rᵢ|/(n² - 1), for the ranks
    Rᵢ of y in the order of x.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> round(kstat.cor_test("bill_length_mm ~ bill_depth_mm", penguins).effect, 3)
    -0.235
    >>> round(kstat.cor_test("bill_length_mm ~ bill_depth_mm | species", penguins).effect, 3)
    0.528
    """
    call = Call.of(cor_test, locals())
    require_choice("method", method, METHODS)
    return correlate(call, call.model_frame(ranked=method != "pearson"), method, alternative)


def correlate(
    call: Call, model: ModelFrame, method: str = "pearson", alternative: str = "two.sided"
) -> HTest:
    """`cor_test` on a model frame."""
    given = model.given_variables
    numbers, within = Block(tuple([v for v in given if not v.is_categorical])), model
    if numbers.variables:
        if method in ("kendall", "xi"):
            raise KstatError(
                f'method="{method}" conditions on categories only, and {numbers.name} is not one; '
                'use method="spearman" or kci_test'
            )
        levels = tuple(variable for variable in given if variable.is_categorical)
        within = replace(model, given=Block(levels) if levels else None)
    sample = Sample.of(call, model=within, ordered=True, alternative=alternative).given(model.given)
    y, x = sample.column(0), sample.column(1)
    if method in ("kendall", "xi"):
        call.refuse(["weights", "cluster"], f'for method="{method}", unlike "spearman"')
        build = _kendall if method == "kendall" else xi_statistic
        return run(sample, build(sample, y, x))
    z: Floats = np.empty((sample.n, 0))
    if numbers.variables:
        z = columns_of(numbers, call.name, sample.mass)
        sample = replace(sample, y=np.column_stack([y, z])).noted(
            f"Only a straight-line effect of {numbers.name} was removed; a curved one can leave a "
            "spurious correlation. kci_test removes both."
        )
    if method == "spearman":
        y, x = midranks(y, mass=sample.mass), midranks(x, mass=sample.mass)
        z = np.column_stack([midranks(each, mass=sample.mass) for each in z.T]) if z.size else z
    return run(sample, _product_moment(sample, y, x, z, method == "spearman"))


def _residual(sample: Sample, which: int, values: Floats, basis: Floats) -> Floats:
    """What the conditioning variables leave of a side, at unit length."""
    mass, rest = sample.mass, sample.centred(values)
    if not 1e-100 < (whole := float(rest.dot(weighed(rest, mass)))) < 1e100:
        rest = unit_range(rest)
        whole = float(rest.dot(weighed(rest, mass)))
    square = whole
    if basis.size:
        rest -= basis @ (weighed(rest, mass) @ basis)
        square = float(rest.dot(weighed(rest, mass)))
    if square <= 1e-20 * whole:
        raise KstatError(
            f"{sample.name(which)} is a linear function of what stands behind the bar, so nothing "
            "of it is left to correlate; condition on fewer variables"
        )
    return rest / math.sqrt(square)


def _product_moment(sample: Sample, y: Floats, x: Floats, z: Floats, ranked: bool) -> ClassicalTest:
    basis = orthonormal(z, sample.strata, sample.mass)
    n, sizes = sample.cases, np.bincount(sample.strata, sample.mass)
    df = n - len(sizes) - basis.shape[1] - 1
    if df < 1:
        raise KstatError(
            f"{n:,} rows are too few for what stands behind the bar; condition on less"
        )
    columns, y, x = (y, x), _residual(sample, 0, y, basis), _residual(sample, 1, x, basis)

    def correlation(orders: Orders) -> Floats:
        # z is regressed out of x anew in each order.
        moved, at = orders.weighted(x[orders.right]), orders.left
        left = np.maximum(1 - ((moved @ basis[at]) ** 2).sum(axis=1), np.finfo(float).eps)
        return np.asarray(np.clip(moved @ y[at] / np.sqrt(left), -1, 1))

    r = min(max(float(y.dot(weighed(x, sample.mass))), -1.0), 1.0)
    is_partial = sample.model.given is not None

    def described() -> dict[str, Any]:
        name, subject = ("rho", "rho") if ranked else ("cor", "correlation")
        claim = sample.direction.claim(f"partial {subject}" if is_partial else subject)
        fields = {"estimate": {name: r}, "hypothesis": claim, **_signed(sample, r)}
        if sample.is_survey:
            return fields
        is_table = all(are_levels(column, 2) for column in columns)
        fields["hypothesis"] = claim + ("" if is_table else OR_SPREADS)
        return fields if ranked or df < 2 else fields | _interval(sample, r, df, (y, x), is_table)

    is_safe = _shape(sample, y, x).is_near_normal(sample.direction, ranked)
    if is_safe and sample.is_stratified:
        variance = (_sizes(sample, y, x) / np.maximum(sizes - 1, 1)).sum()
        is_safe = is_pooling_safe(variance, np.array(1 / (n - len(sizes))))
    test = ClassicalTest(
        title=f"Spearman's {'partial ' * is_partial}rank correlation rho"
        if ranked
        else f"Pearson's {'partial' if is_partial else 'product-moment'} correlation",
        name="t",
        permuted=lambda orders: studentised(correlation(orders), df),
        about=SPEARMAN if ranked else PEARSON,
        alternative=sample.direction.name,
        tail=sample.direction.tail,
        law=StudentT(df),
        is_law_safe=is_safe and (not ranked or df + 2 >= FEWEST_SPEARMAN_ROWS),
        seconds=cost.VALUE * basis.size,
        parameters={"df": df},
        later=described,
    )
    if sample.is_survey:
        return survey_correlation(test, sample, basis, y, x)
    if is_partial or not ranked:
        test.value = studentised(r, df)
        return test
    # R's S falls as rho rises.
    half = (float(n) ** 3 - n) / 6
    test.name, test.law, test.parameters = "S", SpearmanLaw(df, half), {}
    test.value, test.tail = round(half * (1 - r), 8), TAILS[-sample.direction.sign]
    test.permuted = lambda orders: np.round(half * (1 - correlation(orders)), 8)
    return test


@dataclass(frozen=True)
class SpearmanLaw(LimitLaw):
    """The law of S = ``mean``·(1 - ρ), where ρ√(df/(1 - ρ²)) is Student's t."""

    df: float
    mean: float

    @property
    def sd(self) -> float:
        return self.mean / math.sqrt(self.df + 1)

    def sf(self, x: Floats, /) -> Floats:
        return np.asarray(stdtr(self.df, -studentised((x - self.mean) / self.mean, self.df)))


def _sizes(sample: Sample, y: Floats, x: Floats) -> Floats:
    """The product of two sides' sums of squares in each stratum."""
    return sample.sums(sample.strata, y**2) * sample.sums(sample.strata, x**2)


def _shape(sample: Sample, y: Floats, x: Floats) -> Nonnormality:
    """Of the sum of two centred sides' products, over the strata in which both vary."""
    strata, mass = sample.strata, sample.mass
    if sample.is_stratified:
        sizes = _sizes(sample, y, x)
        rows = (sizes >= 1e-20 * sizes.max())[strata]
        y, x, strata, mass = y[rows], x[rows], strata[rows], mass_at(mass, rows)
    return Nonnormality.of(y, strata, mass) * Nonnormality.of(x, strata, mass)


def _signed(sample: Sample, coefficient: float) -> dict[str, Any]:
    """The fields of a statistic that say what the sign found means."""
    y, x = (block.variables[0] for block in sample.model.blocks)
    trend = f"tends to {'rise' if coefficient > 0 else 'fall'} as {x.name} rises{level_order(x)}"
    return {
        "direction": f"In these rows {y.name}{level_order(y)} {trend}." if coefficient else "",
        "is_direction_plain": not (y.levels or x.levels),
    }


def _interval(
    sample: Sample, r: float, df: int, residuals: tuple[Floats, Floats], is_table: bool
) -> dict[str, Any]:
    """Fisher's interval, widened where the rows show that r varies more than for normal ones."""
    options = sample.call.options
    share = sample.direction.tail_share(options.conf_level)
    z, margin = math.atanh(r) if abs(r) < 1 else r * math.inf, -ndtri(share) * (df - 1) ** -0.5
    ends = [z - margin, z + margin]
    mass, is_textbook = spelt_out(sample.mass, sample.n), options.null == "asymptotic"
    robust = None if is_textbook else _robust_z(*residuals, mass, df, is_table, share)
    if robust:
        # Added rows move the centre, so the wider margin is taken round the observed z as well.
        ends += [centre + side * robust[1] for centre in (z, robust[0]) for side in (-1, 1)]
        ends = [min(ends), max(ends)]
    low, high = sample.direction.interval(math.tanh(ends[0]), math.tanh(ends[1]), bound=1)
    about = PEARSON + WIDER_THAN_FISHER if robust else PEARSON
    aspect = None if robust and low <= 0 <= high else "linear"
    return {"aspect": aspect, "interval": (low, high), "about": about}


def _robust_z(
    y: Floats, x: Floats, mass: Floats, df: int, is_table: bool, share: float
) -> tuple[float, float] | None:
    """Fisher's z of two unit residuals and its margin by the delta method, if his is too small.

    A row's influence on r is xy - r(x² + y²)/2, in standard units (Steiger and Hakstian 1982).
    Rows that mostly agree exactly, or a 2 by 2 table, show little of the rare rows that move r
    most. For them half a row is put in each corner, as Haldane does for an odds ratio.
    """
    n, weights = mass.sum(), mass
    is_perfect = abs(mass * y @ x) > PERFECT
    is_discrete = is_table or is_perfect or _is_mostly_on_a_line(y, x, mass)
    if is_discrete:
        y = np.append(y, np.repeat([y.min(), y.max()], 2))
        x = np.append(x, np.tile([x.min(), x.max()], 2))
        weights = np.append(weights, np.full(4, 0.5))
    weights = weights / weights.sum()
    y, x = y - weights @ y, x - weights @ x
    y, x = y / math.sqrt(weights @ y**2), x / math.sqrt(weights @ x**2)
    r = float(weights @ (y * x))
    squares = (y * x - r * (x**2 + y**2) / 2) ** 2 / (1 - r**2) ** 2
    if not is_discrete:
        # A row pulls the fit towards itself; its leverage undoes that, as in HC3.
        squares /= (1 - np.maximum(x**2, y**2) / n) ** 2
    inflation = float(weights @ squares)
    chance = 0 if is_discrete else LEAST_EVIDENCE * math.sqrt(SQUARED_PRODUCT_VARIANCE / n)
    if not is_perfect and inflation < max(LEAST_INFLATION, 1 + chance):
        return None
    error = math.sqrt(inflation / (df - 1))
    if is_discrete:
        return math.atanh(r), -error * float(ndtri(share))
    # Satterthwaite's, taking each row's square for a chi-square on one degree of freedom.
    df = 3 * (mass @ squares) ** 2 / (mass @ squares**2) - 2
    return math.atanh(r), -error * float(stdtrit(max(df, FEWEST_DF), share))


def _is_mostly_on_a_line(y: Floats, x: Floats, mass: Floats) -> bool:
    """Whether over half the rows lie exactly on the line of Theil's (1950) median of n/2 slopes."""
    order, n = np.argsort(x + np.sign(mass * y @ x) * y), mass.sum()
    # Case i meets case i + lag. A new pair of rows begins wherever either of them changes row.
    ends, lag = mass[order].cumsum(), n - n // 2
    starts = np.unique(np.clip(np.r_[0, ends, ends - lag], 0, n // 2))
    low, high = (order[np.searchsorted(ends, starts[:-1] + by, side="right")] for by in (0, lag))
    rise, run = y[high] - y[low], x[high] - x[low]
    is_sloped = (rise != 0) & (run != 0)
    if not is_sloped.any():
        return False
    rest = y - median(rise[is_sloped] / run[is_sloped], np.diff(starts)[is_sloped]) * x
    return total(np.abs(rest - median(rest, mass)) < 1e-9 * np.ptp(y), mass) > max(n / 2, 3)


def _kendall(sample: Sample, y: Floats, x: Floats) -> ClassicalTest:
    pairs, n = KendallScore(y, x, sample.strata, sample.mass), sample.n
    score, sd = sample.observed(pairs.score), math.sqrt(pairs.variance)
    shape = _shape(
        sample, *(rank_shares(side, sample.strata, sample.mass) - 0.5 for side in (y, x))
    )
    test = ClassicalTest(
        title=sample.titled("Kendall's rank correlation tau"),
        name="z",
        permuted=lambda orders: pairs.score(orders) / sd,
        about=KENDALL,
        hypothesis=sample.direction.claim("tau") + OR_SPREADS,
        alternative=sample.direction.name,
        tail=sample.direction.tail,
        **_signed(sample, score),
        value=score / sd,
        law=Normal(),
        is_law_safe=sd >= KENDALL_SD and shape.is_near_normal(sample.direction, ranked=True),
        seconds=cost.seconds(values=5 * n * math.log2(n)),
        estimate={"tau": score / pairs.most},
    )
    is_untied = n == sample.cases and pairs.most == n * (n - 1) / 2
    if not (is_untied and n < EXACT_KENDALL_ROWS and sample.call.options.null == "auto"):
        return test
    from scipy.stats import kendalltau

    alternative: Any = sample.direction.name.replace(".", "-")
    return replace(
        test,
        name="T",
        value=(score + pairs.most) / 2,
        permuted=lambda orders: (pairs.score(orders) + pairs.most) / 2,
        law=Normal(pairs.most / 2, sd / 2),
        is_law_safe=False,
        exact=lambda _: float(kendalltau(y, x, method="exact", alternative=alternative).pvalue),
    )
