"""The seeded calls that `frozen` replays, named family/test/design/route.

They use public names alone and make their own data, so that they run on any version of kstat.
The last part of a name is the route or the option that the call is there to pin.
"""

import inspect
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import kstat
from kstat import kernels

CALLS = {}
FEW = 199
DEFAULT = None  # As n_resamples: leave the null and the number of draws to kstat.


@cache
def table(n):
    """Columns for every design. Effects shrink as 1/√n, which keeps p-values off their floor."""
    rng = np.random.default_rng(n)
    x, x2, x3, z, z2, e, e2, e3 = rng.normal(size=(8, n))
    row, effect = np.arange(n), min(1, 2 / np.sqrt(n))
    arm, subject = row % 2, row // 6
    site = rng.integers(4, size=n)
    y = effect * (x + x**2 / 2 + arm) + e
    own_y, own_x = rng.normal(size=(2, subject[-1] + 1))[:, subject]
    slow_x = lfilter([1], [1, -0.5], x)
    words = np.array(["red", "green", "blue", "late", "early", "broken", "fine", "cheap"])
    return pd.DataFrame(
        {
            "y": y,
            "y2": effect * x2 + e2,
            "x": x,
            "x2": x2,
            "x3": x3,
            "z": z,
            "z2": z2,
            "yz": np.sin(z) + y / 2,
            "xz": z + z**2 / 3 + x / 2,
            "strong": np.sin(2 * x) + x2 + e3 / 3,
            "heavy": y / np.abs(e3),
            "far": np.where(row == 1, -700.5, y),
            "tied": np.round(y),
            "tied_x": np.round(x),
            "grade": pd.Categorical(np.digitize(y, [-1, 0, 1]), ordered=True),
            "arm": np.array(["control", "treated"])[arm],
            "three": np.array(["a", "b", "c"])[row % 3],
            "answer": np.where(y + z > 0.3, "yes", "no"),
            "tiny": np.where(row < 4, "few", "many"),
            "site": np.array(["north", "south", "east", "west"])[site],
            "y_site": y + site,
            "pair": row // 2,
            "subject": subject,
            "family": np.sort(rng.integers(max(n // 5, 1), size=n)),
            "y_subject": y + own_y,
            "x_subject": x + own_x,
            "subject_arm": np.array(["control", "treated"])[subject % 2],
            "t": row,
            "unit": np.array(["u", "v", "w"])[3 * row // n],
            "period": np.where(row < n // 2, "before", "after"),
            "slow_y": lfilter([1], [1, -0.5], e) + effect * slow_x,
            "slow_x": slow_x,
            "walk_y": np.cumsum(e),
            "walk_x": np.cumsum(x),
            "gappy": np.where(row % 11 == 3, np.nan, y),
            "note": np.resize([" ".join(five) for five in rng.choice(words, (200, 5))], n),
        }
    )


def matrices(n):
    data = table(n)
    points = data[["y", "y2"]].to_numpy()
    distances = cdist(points, points)
    return {"D": distances, "K": np.exp(-distances), "x": data.x, "arm": data.arm, "z": data.z}


def wide(n):
    rng = np.random.default_rng(n)
    y, x = rng.normal(size=(2, n, 8))
    return {"Y": y + x / np.sqrt(n), "X": x, "arm": np.arange(n) % 2 == 0}


def partitioned(n):
    import dask.dataframe as dd

    return dd.from_pandas(table(n)[["y", "y2", "x", "x2", "arm", "three", "gappy"]], npartitions=3)


def add(family, function, name, formula, n=120, data=table, n_resamples=FEW, **options):
    """Enter a call of kstat's ``function`` on ``data(n)``, seeded if it takes a seed."""
    accepted = inspect.signature(getattr(kstat, function)).parameters
    if "rng" in accepted:
        options["rng"] = 1
    if "n_resamples" in accepted and n_resamples is not DEFAULT:
        options["n_resamples"] = n_resamples
    call = partial(getattr(kstat, function), formula, progress=False, n_jobs=1, **options)
    key = f"{family}/{function}/{name}"
    assert key not in CALLS, key
    CALLS[key] = (call, partial(data, n))


def add_designs(test):
    """The designs that every test of independence takes."""
    test("strata/dense", "y_site ~ x | site")
    test("pairs/dense", "y ~ arm | C(pair)")
    test("cluster/signs", "y_subject ~ x_subject", 180, cluster="subject")
    test("cluster/permuted", "y_subject ~ subject_arm", 180, cluster="subject")
    test("time/shifts", "slow_y ~ slow_x", 200, time="t")
    test("time/break", "slow_y ~ period", 200, time="t")
    test("time/several", "slow_y ~ slow_x | unit", 300, time="t")
    test("joint/dense", "~ y + x + x2")
    test("dist/dense", "dist(D) ~ x", data=matrices)
    test("text/dense", "y ~ text(note)")
    test("ties/dense", "tied ~ tied_x")
    test("tiny/dense", "y ~ tiny")


def add_independence():
    hsic, dcov, hsnic = (partial(add, "hsic", f"{name}_test") for name in ("hsic", "dcov", "hsnic"))
    for test in (hsic, dcov, hsnic):
        test("plain/auto", "y ~ x", n_resamples=DEFAULT)
        test("plain/spectral", "y + y2 ~ x + x2", null="spectral", n_resamples=DEFAULT)
        test("plain/gamma", "y ~ x", null="gamma", n_resamples=DEFAULT)
        test("plain/bootstrap", "y ~ x", null="bootstrap")
        test("plain/unbiased", "y ~ x", estimator="unbiased")
        test("plain/auto-5000", "y ~ x", 5000, n_resamples=DEFAULT)
    add_designs(hsic)
    for name in ("laplace", "matern", "inverse_multiquadric", "sinc", "linear", "polynomial"):
        hsic(f"plain/{name}", "y ~ x + x2", 60, kernel=name)
    hsic("plain/kernel-sum", "y ~ x", 60, kernel=kernels.Gaussian(1.0) + 2 * kernels.Linear())
    hsic("plain/bandwidths", "y ~ x", bandwidth=(0.5, 2.0))
    hsic("plain/unscaled", "y ~ x + xz", scale=False)
    hsic("plain/unbiased-gamma", "y ~ x", estimator="unbiased", null="gamma", n_resamples=DEFAULT)
    hsic("plain/rank-20", "y + y2 ~ x + x2", 500, rank=20)
    tiled = partial(hsic, formula="Y ~ X", n=2100, data=wide, rank="full")
    tiled("plain/tiled", null="spectral", n_resamples=DEFAULT)
    tiled("plain/tiled-permutation", null="permutation", n_resamples=19)
    hsic("plain/low-rank", "y ~ x + x2", 25_000, n_resamples=DEFAULT)
    for n in (300, 500, 1000):
        hsic(f"plain/auto-{n}", "y + y2 ~ x + x2", n, n_resamples=DEFAULT)
    hsic("plain/auto-30000", "y ~ x", 30_000, n_resamples=DEFAULT)
    hsic("strata/auto-30000", "y_site ~ x | site", 30_000, n_resamples=DEFAULT)
    hsic("time/frequency", "slow_y ~ slow_x", 20_000, time="t", n_resamples=DEFAULT)
    hsic("plain/exact", "y ~ x", 6, n_resamples=DEFAULT)
    hsic("mixed/dense", "y + grade ~ x + site + three")
    hsic("labels/features", "answer ~ site", 3000, n_resamples=DEFAULT)
    hsic("far/dense", "far ~ x")
    hsic("missing/dense", "gappy ~ log(abs(x))")
    hsic("gram/dense", "gram(K) ~ x", data=matrices)
    hsic("strata/low-rank", "y_site ~ x | site", 3000)
    hsic("strata/bootstrap", "y_site ~ x | site", null="bootstrap")
    hsic("strata/refused", "y_site ~ x | site", null="gamma")
    hsic("cluster/unequal", "y ~ x", 200, cluster="family", n_resamples=DEFAULT)
    hsic("cluster/low-rank", "y_subject ~ x_subject", 3000, cluster="subject")
    hsic("cluster/strata", "y_subject ~ arm | C(subject)", 180, cluster="subject")
    hsic("time/auto", "slow_y ~ slow_x", 300, time="t", n_resamples=DEFAULT)
    hsic("time/low-rank", "slow_y ~ slow_x", 3000, time="t")
    hsic("time/bootstrap", "slow_y ~ slow_x", 200, time="t", null="bootstrap")
    hsic("time/walks", "walk_y ~ walk_x", 300, time="t")
    hsic("joint/gamma", "~ y + x + x2", null="gamma", n_resamples=DEFAULT)
    hsic("joint/bootstrap", "~ y + x + x2", null="bootstrap")
    hsic("joint/auto", "~ y + x + x2", 100, n_resamples=DEFAULT)
    hsic("joint/each-against-rest", "~ y + x + arm", 2500, n_resamples=DEFAULT)
    hsic("joint/cluster", "~ y + x + x2", 180, cluster="subject")
    dcov("plain/sorted", "y ~ x", 30_000, n_resamples=DEFAULT)
    dcov("plain/sorted-permutation", "y ~ x", 2500, null="permutation")
    dcov("plain/exponent", "y + y2 ~ x", exponent=0.5, scale=True)
    dcov("heavy/auto", "heavy ~ x", 2500, n_resamples=DEFAULT)
    dcov("strata/dense", "y_site ~ x | site")
    dcov("cluster/signs", "y_subject ~ x_subject", 180, cluster="subject")
    dcov("time/shifts", "slow_y ~ slow_x", 200, time="t")
    dcov("joint/dense", "~ y + x + x2")
    dcov("dist/dense", "dist(D) ~ x", data=matrices)
    hsnic("plain/epsilon", "y ~ x", epsilon=0.1)
    hsnic("strata/dense", "y_site ~ x | site")
    hsnic("labels/features", "answer ~ site")


def add_groups():
    for name in ("mmd_test", "energy_test"):
        test = partial(add, "hsic", name)
        test("plain/auto", "y ~ arm", n_resamples=DEFAULT)
        test("plain/exact", "y ~ arm", 12, n_resamples=DEFAULT)
        test("plain/unbiased", "y + y2 ~ arm", estimator="unbiased")
        test("plain/auto-30000", "y ~ three", 30_000, n_resamples=DEFAULT)
        test("pairs/exact", "y ~ arm | C(pair)", 16, n_resamples=DEFAULT)
        test("cluster/permuted", "y_subject ~ subject_arm", 180, cluster="subject")
        test("dist/dense", "dist(D) ~ arm", data=matrices)
    mmd = partial(add, "hsic", "mmd_test")
    for n in (1000, 2000, 4000):
        mmd(f"plain/auto-{n}", "y + y2 ~ arm", n, n_resamples=DEFAULT)
    mmd("plain/tiled", "Y ~ arm", 2500, wide, n_resamples=DEFAULT)
    mmd("plain/bootstrap", "y ~ three", null="bootstrap")
    mmd("crossed/gamma", "y ~ arm + three", null="gamma", n_resamples=DEFAULT)
    mmd("tiny/auto-3000", "y ~ tiny", 3000, n_resamples=DEFAULT)
    mmd("tiny/auto-60000", "y ~ tiny", 60_000, n_resamples=DEFAULT)
    mmd("strata/dense", "y_site ~ three | site")
    mmd("text/bag-of-words", "text(note) ~ arm", kernel="bag_of_words")
    mmd("time/break", "slow_y ~ period", 200, time="t")


def add_adaptive():
    test = partial(add, "adaptive", "kernel_test")
    add_designs(test)
    for n in (8, 100, 500, 3000, 25_000):
        test(f"plain/auto-{n}", "y ~ x", n, n_resamples=DEFAULT)
    for n in (12, 200, 3000):
        test(f"groups/auto-{n}", "y + y2 ~ arm", n, n_resamples=DEFAULT)
    test("strata/auto-3000", "y_site ~ x | site", 3000, n_resamples=DEFAULT)
    test("cluster/auto", "y_subject ~ x_subject", 600, cluster="subject", n_resamples=DEFAULT)
    test("time/auto", "slow_y ~ slow_x", 600, time="t", n_resamples=DEFAULT)
    test("groups/three", "y ~ three")
    test("plain/wide", "Y ~ X", 200, wide)
    test("plain/strong", "strong ~ x + x2 + x3", 200)
    test("plain/median", "y ~ x", bandwidth="median")
    test("plain/laplace", "y ~ x", kernel="laplace")
    test("plain/spectral", "y ~ x", 300, null="spectral", n_resamples=DEFAULT)
    test("plain/gamma", "y ~ x", 300, null="gamma", n_resamples=DEFAULT)
    test("plain/bootstrap", "y ~ x", null="bootstrap")
    test("plain/rank-20", "y ~ x + x2", 500, rank=20)
    test("heavy/dense", "heavy ~ x")
    test("mixed/dense", "y + grade ~ x + site")
    test("labels/features", "answer ~ site")
    test("tiny/auto-5000", "y ~ tiny", 5000, n_resamples=DEFAULT)
    test("strata/numbers", "y ~ x | tied_x", 300)
    test("strata/low-rank", "y_site ~ x | site", 3000)
    test("cluster/low-rank", "y_subject ~ x_subject", 3000, cluster="subject")
    for name, formula in (("hsic_test", "y ~ x"), ("mmd_test", "y ~ arm")):
        for bandwidth in ("adaptive", "sup"):
            add("adaptive", name, f"plain/{bandwidth}", formula, bandwidth=bandwidth)
    add("adaptive", "mmd_test", "plain/sup-3000", "y ~ arm", 3000, bandwidth="sup")
    add("adaptive", "hsic_test", "strata/sup", "y_site ~ x | site", bandwidth="sup")
    add("adaptive", "hsnic_test", "plain/adaptive", "y ~ x", bandwidth="adaptive")


def add_thresholds():
    """Sizes just below and just above those at which the automatic null or its draws change."""
    for family, function, design, formula, sizes in (
        ("hsic", "hsic_test", "plain", "y ~ x", (13_700, 15_320)),
        ("hsic", "hsic_test", "plain", "y + y2 ~ x + x2", (1990, 2280)),
        ("hsic", "dcov_test", "plain", "y ~ x", (2020,)),
        ("hsic", "dcov_test", "heavy", "heavy ~ x", (20_000,)),
        ("adaptive", "kernel_test", "plain", "y ~ x", (1090, 1220)),
        ("adaptive", "kernel_test", "groups", "y + y2 ~ arm", (990, 1080)),
        ("conditional", "hsconic_test", "plain", "yz ~ xz | z", (1480, 1640)),
    ):
        for n in sizes:
            add(family, function, f"{design}/threshold-{n}", formula, n, n_resamples=DEFAULT)


def add_conditional():
    kci, hsconic = (partial(add, "conditional", name) for name in ("kci_test", "hsconic_test"))
    for test in (kci, hsconic):
        test("plain/auto", "yz ~ xz | z", n_resamples=DEFAULT)
        test("plain/auto-3000", "yz ~ xz | z", 3000, n_resamples=DEFAULT)
        test("plain/permutation", "yz ~ xz | z", null="permutation")
        test("plain/two-given", "yz + y2 ~ xz | z + z2")
        test("plain/linear", "yz ~ xz | z", regressor="linear")
        test("plain/unconditional", "y ~ x")
        test("strata/dense", "y_site ~ x | site")
        test("mixed/dense", "answer ~ xz | z + site", 200)
        test("cluster/signs", "y_subject ~ x_subject | z", 180, cluster="subject")
        test("time/blocks", "slow_y ~ slow_x | z", 200, time="t")
    for null in ("spectral", "gamma"):
        kci(f"plain/{null}", "yz ~ xz | z", null=null, n_resamples=DEFAULT)
    kci("plain/bootstrap", "yz ~ xz | z", null="bootstrap")
    kci("plain/median", "yz ~ xz | z", bandwidth="median")
    kci("plain/auto-30", "yz ~ xz | z", 30, n_resamples=DEFAULT)
    kci("plain/auto-600", "yz ~ xz | z + z2", 600, n_resamples=DEFAULT)
    kci("plain/auto-25000", "yz ~ xz | z + z2", 25_000, n_resamples=DEFAULT)
    kci("cluster/auto", "y_subject ~ x_subject | z", 600, cluster="subject", n_resamples=DEFAULT)
    kci("groups/dense", "yz ~ arm | z")
    kci("ties/dense", "tied ~ tied_x | z")
    kci("heavy/dense", "heavy ~ x | z")
    kci("tiny/dense", "yz ~ tiny | z")
    kci("dist/dense", "dist(D) ~ x | z", data=matrices)
    kci("time/trend", "slow_y ~ slow_x | t", 200, time="t")
    hsconic("plain/epsilon", "yz ~ xz | z", epsilon=0.01)
    add("conditional", "hsnic_test", "plain/dense", "yz ~ xz | z")
    add("conditional", "kernel_test", "plain/auto", "yz ~ xz | z", 200, n_resamples=DEFAULT)


def add_classical():
    def both(function, name, formula, n=60, **options):
        """Under the default null and under permutations."""
        add("classical", function, f"{name}-auto", formula, n, n_resamples=DEFAULT, **options)
        options["null"] = "permutation"
        add("classical", function, f"{name}-permutation", formula, n, **options)

    def default(function, name, formula, n=60, **options):
        add("classical", function, name, formula, n, n_resamples=DEFAULT, **options)

    both("t_test", "plain/welch", "y ~ arm")
    both("t_test", "plain/hotelling", "y + y2 ~ arm")
    both("t_test", "pairs/paired", "y ~ arm | C(pair)")
    default("t_test", "plain/student", "y ~ arm", equal_var=True, alternative="less", mu=0.1)
    default("t_test", "plain/anova", "y ~ three")
    default("t_test", "plain/manova", "y + y2 ~ three")
    default("t_test", "strata/auto", "y_site ~ arm | site")
    default("t_test", "tiny/auto", "heavy ~ tiny")
    both("wilcox_test", "ties/ranks", "tied ~ arm")
    default("wilcox_test", "plain/exact", "y ~ arm", 20)
    default("wilcox_test", "plain/asymptotic", "y ~ arm", 500, null="asymptotic")
    default("wilcox_test", "pairs/auto", "y ~ arm | C(pair)")
    default("wilcox_test", "strata/auto", "y_site ~ arm | site")
    both("kruskal_test", "plain/ranks", "y ~ three")
    default("kruskal_test", "strata/auto", "y_site ~ three | site", 500)
    both("ks_test", "plain/two-sided", "y ~ arm")
    default("ks_test", "ties/greater", "tied ~ arm", alternative="greater")
    default("ks_test", "plain/auto-5000", "y ~ arm", 5000)
    both("runs_test", "plain/runs", "y ~ arm")
    default("runs_test", "ties/auto", "tied ~ arm")
    for method in ("runs", "ks"):
        both("friedman_rafsky_test", f"plain/{method}", "y + y2 ~ arm", method=method)
    for method in ("pearson", "spearman", "kendall", "xi"):
        both("cor_test", f"plain/{method}", "y ~ x", method=method)
        default("cor_test", f"ties/{method}-3000", "tied ~ tied_x", 3000, method=method)
    default("cor_test", "plain/exact", "y ~ x", 7, method="spearman")
    default("cor_test", "plain/partial", "yz ~ xz | z")
    default("cor_test", "strata/auto", "y_site ~ x | site")
    both("chisq_test", "plain/table", "answer ~ site", 200)
    default("chisq_test", "plain/yates", "answer ~ arm", 200, correct=True)
    default("chisq_test", "tiny/auto", "answer ~ tiny")
    for method in ("sum", "cmh"):
        default("chisq_test", f"strata/{method}", "answer ~ arm | site", 300, method=method)
    both("power_divergence_test", "plain/binned", "y ~ x", 200)
    default("power_divergence_test", "plain/g", "answer ~ site", 200, lambda_=0)
    for function in ("mi_test", "mic_test", "functional_cor_test"):
        both(function, "plain/numbers", "y ~ x", 40)
    add("classical", "mi_test", "groups/permutation", "y ~ arm")
    default("functional_cor_test", "plain/auto-3000", "y ~ x", 3000)


def only(*columns):
    return lambda n: table(n)[list(columns)]


def rotation(n, rng):
    x, e = rng.normal(size=(2, n))
    return "y ~ x", pd.DataFrame({"y": x**2 / 2 + e, "x": x})


def add_studies():
    study = partial(add, "studies")
    study("compare", "plain/all", "y ~ x", 60)
    study("compare", "groups/all", "y ~ arm", 60)
    study("compare", "given/all", "yz ~ xz | z", 60)
    study("compare", "cluster/all", "y_subject ~ x_subject", cluster="subject")
    study("pairwise", "plain/auto", "y ~ three", n_resamples=DEFAULT)
    study("pairwise", "strata/maxT", "y_site ~ three | site", test="energy", adjust="maxT")
    study("pairwise", "plain/mmd", "y ~ site", test="mmd", adjust="BH")
    study("pairwise", "cluster/signs", "y_subject ~ three", 180, cluster="subject")
    some = only("y", "x", "x2", "tied_x", "arm", "site", "gappy")
    study("screen", "plain/auto", "y ~ . - gappy", data=some, n_resamples=DEFAULT)
    study("screen", "plain/auto-3000", "y ~ . - gappy", 3000, some, n_resamples=DEFAULT)
    study("screen", "plain/maxT", "y ~ x + x2 + x3", test="hsic", adjust="maxT")
    study("screen", "plain/sorted", "y ~ x + x2 + x3", 3000, test="dcov", n_resamples=DEFAULT)
    study("screen", "missing/every-pair", "~ . - y", data=some, test="dcov")
    study("screen", "groups/auto", "y + y2 + heavy ~ arm", n_resamples=DEFAULT)
    study("screen", "strata/dense", "y_site ~ x + x2 + arm | site")
    study("screen", "given/kci", "yz ~ xz + x2 | z", n_resamples=DEFAULT)
    study("screen", "cluster/signs", "y_subject ~ x_subject + x2", 180, cluster="subject")
    study("screen", "time/shifts", "slow_y ~ slow_x + x2", 200, time="t")
    study("equivalence", "plain/dcov", "y ~ x", 60)
    study("equivalence", "groups/energy", "y ~ arm", 60, exponent=0.5)
    simulate = partial(kstat.power, rotation, runs=10, n_resamples=99, rng=1, n_jobs=1)
    CALLS["studies/power/plain/grid"] = (
        lambda grid: simulate(["hsic_test", "cor_test"], grid=grid, progress=False),
        lambda: {"n": [20, 50]},
    )


def add_learning():
    learn = partial(add, "learning")
    learn("kernel_mean", "plain/dense", "~ y + y2", 40)
    learn("kernel_mean", "groups/dense", "y ~ three")
    learn("kernel_mean", "groups/low-rank", "y ~ arm", 3000)
    learn("covariance_operator", "plain/dense", "strong ~ x")
    learn("covariance_operator", "plain/normalised", "strong ~ x + x2", normalised=True)
    learn("covariance_operator", "plain/low-rank", "strong ~ x", 3000, normalised=True)
    learn("covariance_operator", "given/dense", "yz ~ xz | z")
    learn("kdr", "plain/dim-1", "strong ~ x + x2 + x3", 100, dim=1)
    learn("kdr", "plain/auto", "strong ~ x + x2 + x3", 80)
    learn("select_variables", "plain/backward", "strong ~ x + x2 + x3")
    forward = {"direction": "forward", "criterion": "hsic"}
    learn("select_variables", "mixed/forward", "answer ~ z + x3 + site", **forward)
    learn("causal_graph", "plain/pc", "~ yz + xz + z + x3", 150)
    sort = partial(kstat.kernel_sort, rng=1, n_jobs=1, progress=False)
    points = partial(only("y", "x"), 25)
    for name, call in {
        "plain/plain": lambda x: sort(x, 3 * x.to_numpy()[::-1]),
        "plain/convex": lambda x: sort(x, 3 * x.to_numpy()[::-1], method="convex"),
        "grid/plain": partial(sort, grid=(5, 5)),
    }.items():
        CALLS[f"learning/kernel_sort/{name}"] = (call, points)


def add_dask():
    test = partial(add, "dask", n=510_000, data=partitioned, n_resamples=DEFAULT)
    test("hsic_test", "plain/spectral", "y ~ x")
    test("hsnic_test", "plain/spectral", "y ~ x")
    test("dcov_test", "missing/gamma", "gappy ~ x", null="gamma")
    test("mmd_test", "groups/unbiased", "y ~ arm", estimator="unbiased")
    test("energy_test", "groups/spectral", "y ~ three")
    test("kernel_test", "plain/table", "y ~ x")
    test("kernel_test", "plain/in-memory", "y ~ x", n=100)
    test("hsic_test", "strata/table", "y ~ x | arm")
    test("kci_test", "given/sums", "y ~ x | x2")


add_independence()
add_groups()
add_adaptive()
add_thresholds()
add_conditional()
add_classical()
add_studies()
add_learning()
add_dask()
