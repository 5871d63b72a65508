"""Coverage of contrast's 95% intervals and bands.

    python -m benchmarks contrast plain fresh --runs 100

Each row has two potential responses, and the truth is taken from 100,000 such rows. Under `tuning`
and `fresh`, one nonlinear function of z, drawn anew in each run, drives both the group and the
response, and the effect varies with it. No constant was chosen on `fresh`.
"""

from functools import partial

import numpy as np
from scipy import special, stats
from statsmodels.regression.linear_model import WLS

import kstat
from benchmarks.conditional import learned
from benchmarks.console import exit_status, header, row, starting_with
from kstat.estimation.differences import QUANTILES

POPULATION, BOUND = 100_000, 93


def confounded(effect, width, n=800, noise=learned.noisy, pull=1.0):
    """The log odds of treatment rise with the effect of z, up to ±2·pull."""

    def draw(rng):
        z = rng.normal(size=(POPULATION // 5, width))
        mean = stats.zscore(effect(rng, z))
        treated = rng.random(n) < special.expit(2 * pull * np.tanh(mean[:n] / 2) - 0.3)
        means = np.tile(mean, 5)
        outcomes = noise(rng, means), noise(rng, 0.5 + means + 0.5 * np.tanh(means))
        return "y ~ g | z", {"g": treated, "z": z[:n]}, {}, outcomes

    return draw


def two_samples(sizes, first, second):
    def draw(rng):
        outcomes = first(rng, POPULATION), second(rng, POPULATION)
        return "y ~ g", {"g": np.repeat([False, True], sizes)}, {}, outcomes

    return draw


def normal(mean, sd):
    return lambda rng, n: rng.normal(mean, sd, n)


def coin(chance):
    return lambda rng, n: 1.0 * (rng.random(n) < chance)


def clustered(clusters, size, within=False, bar=""):
    """Clusters of unequal sizes hold a third of the variance."""

    def draw(rng):
        site = np.repeat(np.arange(clusters), rng.integers(size // 2, 2 * size, clusters))
        n = len(site)
        shared, z = rng.normal(size=(2, POPULATION))
        shared[:n], z[:n] = shared[site], (z[:n] + z[site + n]) / np.sqrt(2)
        outcomes = [shift + shared + z + rng.normal(size=POPULATION) for shift in (0, 1)]
        treated = rng.random(n) < special.expit(z[:n] * bool(bar)) if within else site % 2 == 1
        return (
            "y ~ g" + bar,
            {"g": treated, "site": site, "z": z[:n]},
            {"cluster": "site"},
            outcomes,
        )

    return draw


def weighted(n, spread, bar=""):
    """Rows are sampled by a variable that the response follows, with lognormal weights."""

    def draw(rng):
        size, z = rng.normal(size=(2, POPULATION + n))
        size[:n] -= spread
        outcomes = [shift + 0.5 * size + z + rng.normal(size=len(z)) for shift in (0, 1)]
        treated = rng.random(n) < special.expit(z[:n] * bool(bar))
        data = {"g": treated, "w": np.exp(spread * size[:n]), "z": z[:n]}
        return "y ~ g" + bar, data, {"weights": "w"}, outcomes

    return draw


def trial(n, width):
    def draw(rng):
        data = {"g": rng.random(n) < 0.4, "z": rng.normal(size=(n, width))}
        return "y ~ g | z", data, {}, rng.normal([[0], [1]], 1, (2, POPULATION))

    return draw


def binary(rng, mean):
    return 1.0 * (rng.random(len(mean)) < special.expit(mean - 1.5))


def pairs(count):
    def draw(rng):
        subject = 2 * rng.normal(size=POPULATION // 2).repeat(2)
        outcomes = [shift + subject + rng.normal(size=POPULATION) for shift in (0, 1)]
        pair, treated = np.divmod(np.arange(2 * count), 2)
        return "y ~ g | C(pair)", {"g": treated == 1, "pair": pair}, {}, outcomes

    return draw


SCENARIOS = {
    "plain: 12 and 40 rows, unequal spreads": two_samples((12, 40), normal(0, 3), normal(1, 1)),
    "plain: 60 and 60, lognormal": two_samples(
        (60, 60), lambda rng, n: rng.lognormal(0, 1, n), lambda rng, n: rng.lognormal(0.5, 1, n)
    ),
    "plain: 100 and 100, Poisson": two_samples(
        (100, 100), lambda rng, n: rng.poisson(2, n), lambda rng, n: rng.poisson(2.7, n)
    ),
    "plain: 40 and 60, shares of 3% and 12%": two_samples((40, 60), coin(0.03), coin(0.12)),
    "plain: 30 pairs": pairs(30),
    "plain: 12 clusters, assigned whole": clustered(12, 20),
    "plain: 12 clusters, assigned within": clustered(12, 20, within=True),
    "plain: weights with a CV of 2": weighted(600, 1.27),
    "design: 20 clusters, given z": clustered(20, 20, within=True, bar=" | z"),
    "design: weights with a CV of 1, given z": weighted(600, 0.83, " | z"),
    "design: a trial of 60, given 8 idle columns": trial(60, 8),
    "design: a binary response, given z": confounded(learned.ridges, 2, 400, binary),
    "tuning: ridges, 4 columns": confounded(learned.ridges, 4),
    "tuning: tree, 5 columns": confounded(learned.tree, 5),
    "tuning: field, 3 columns, 200 rows": confounded(learned.gaussian_field, 3, 200),
    "tuning: kinks, 3 columns, 500 rows": confounded(learned.kinks, 3, 500),
    "tuning: Voronoi cells, 4 columns, 1,000 rows": confounded(learned.cells, 4, 1000),
    "tuning: half spaces, 5 columns, 600 rows": confounded(learned.half_spaces, 5, 600),
    "fresh: a neural network of two layers, 6 columns": confounded(learned.two_layers, 6),
    "fresh: products of hinges, 5 columns": confounded(learned.hinge_products, 5),
    "fresh: ripples, 2 columns": confounded(learned.ripples, 2),
    "fresh: ratios, 4 columns, uneven noise": confounded(learned.ratios, 4, noise=learned.uneven),
    "fresh: staircases, 3 columns, counts": confounded(learned.staircases, 3, noise=learned.counts),
    "fresh: ellipsoids, 3 columns, 300 rows, t noise": confounded(
        learned.ellipsoids, 3, 300, learned.heavy
    ),
    "overlap: ridges, 2 columns, log odds to ±6": confounded(learned.ridges, 2, pull=3),
}


def least_squares(formula, data, options):
    """The interval of the group's coefficient in statsmodels, with robust standard errors."""
    if "pair" in data:
        return stats.ttest_rel(data["y"][1::2], data["y"][::2]).confidence_interval()
    given = [data["z"]] if "|" in formula else []
    columns = np.column_stack([data["g"], np.ones(len(data["g"])), *given])
    errors = {"cov_type": "HC3"}
    if "cluster" in options:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}}
    return WLS(data["y"], columns, data.get("w", 1.0)).fit(use_t=True, **errors).conf_int()[0]


def one_run(draw, rng):
    """Whether the mean's interval, the quantiles', the two bands and the peer's interval cover.

    Last comes the width of the mean's interval over the peer's.
    """
    formula, data, options, outcomes = draw(rng)
    n = len(data["g"])
    data["y"] = np.where(data["g"], outcomes[1][:n], outcomes[0][:n])
    try:
        result = kstat.contrast(formula, data, n_resamples=499, rng=rng, **options)
    except kstat.KstatError:
        return np.full(6, np.nan)
    first, second = (np.sort(each[n:]) for each in outcomes)
    quantiles = partial(np.quantile, q=QUANTILES, method="inverted_cdf")
    table, bands = result.tidy(), result.distributions
    truth = np.r_[second.mean() - first.mean(), quantiles(second) - quantiles(first)][: len(table)]
    covers = ((table.conf_low <= truth) & (truth <= table.conf_high)).to_numpy()
    low, high = least_squares(formula, data, options)
    peer = [low <= truth[0] <= high, (table.conf_high[0] - table.conf_low[0]) / (high - low)]
    if bands.empty:
        return np.array([covers[0], np.nan, np.nan, np.nan, *peer])
    below = [np.searchsorted(each, bands.value, "right") / len(each) for each in (first, second)]
    is_gap = bands.reference.notna()
    truth = np.where(bands.group == "True", below[1], below[0]) - is_gap * below[0]
    holds = (bands.conf_low <= truth) & (truth <= bands.conf_high)
    return np.array(
        [covers[0], covers[1:].mean(), holds[~is_gap].all(), holds[is_gap].all(), *peer]
    )


def add_arguments(parser):
    parser.add_argument("only", nargs="*", help="the starts of the scenarios' names")
    parser.add_argument("--runs", type=int, default=200)


def run(args):
    own = "Mean", "Quantiles", "Curves' band", "Difference's band"
    header("Scenario", *own, "Mean, by least squares", "Ratio of widths", "Refused")
    by_panel = {}
    for name in starting_with(args.only, SCENARIOS):
        rng = np.random.default_rng(list(name.encode()))
        runs = np.array([one_run(SCENARIOS[name], rng) for _ in range(args.runs)])
        by_panel.setdefault(name.partition(":")[0], []).append(runs)
        row(name.partition(": ")[2], *summary(runs), digits=1)
    pooled = {panel: summary(np.concatenate(runs)) for panel, runs in by_panel.items()}
    for panel, cells in pooled.items():
        row("**All**" if len(pooled) == 1 else f"**All of {panel}**", *cells, digits=1)
    return exit_status([p for p, cells in pooled.items() if p != "overlap" and cells[0] < BOUND])


def summary(runs):
    means = np.ma.masked_invalid(runs).mean(axis=0).filled(np.nan)
    shares = [100 * float(share) if np.isfinite(share) else "–" for share in means[:5]]
    return [*shares, f"{np.nanmedian(runs[:, 5]):.2f}", int(np.isnan(runs[:, 0]).sum())]
