"""The level and power of serial_test, of changepoint_test, and of y ~ lag(x) | lag(y)."""

import numpy as np
from scipy import signal, stats

from benchmarks.panels import Panel, kstat_method, one_by_one

OPTIONS = {"time": "t", "n_resamples": 199}
BURN = 300


def white(rng, n):
    return rng.normal(size=n)


def arma(ar=(), ma=(), noise=white):
    return lambda rng, n: signal.lfilter(
        [1, *ma], [1, *np.negative(ar)], noise(rng, n + BURN), axis=0
    )[BURN:]


def recursive(step):
    """The series whose next value is a function of the last two and of normal noise."""

    def draw(rng, n):
        x = [0.0, 0.0]
        for noise in rng.normal(size=n + BURN):
            x.append(step(x[-1], x[-2], noise))
        return np.array(x[-n:])

    return draw


def garch(alpha, beta, noise=white, leverage=0.0):
    def draw(rng, n):
        x, variance = noise(rng, n + BURN), 1.0
        for t in range(len(x)):
            x[t] *= variance**0.5
            variance = 0.05 + (alpha + leverage * (x[t] < 0)) * x[t] ** 2 + beta * variance
        return x[BURN:]

    return draw


def volatile(rho, size):
    return lambda rng, n: white(rng, n) * np.exp(size * arma([rho])(rng, n))


def fractional(d, noise=white):
    lags = np.arange(1, BURN)
    return arma(ma=np.cumprod((lags - 1 + d) / lags), noise=noise)


def regimes(stay, shift=0.0, scale=1.0):
    def draw(rng, n):
        state = (rng.integers(2) + np.cumsum(rng.random(n) > stay)) % 2
        return shift * state + scale**state * white(rng, n)

    return draw


def student(df):
    return lambda rng, n: rng.standard_t(df, n) * np.sqrt(1 - 2 / df if df > 2 else 1)


def columns(d):
    return lambda rng, n: rng.normal(size=(n, d))


def series(draw, n, formula="~ y", **more):
    return lambda rng: (formula, {"y": draw(rng, n), "t": np.arange(n), **more})


def changed(draw, share=0.5, shift=0.0, scale=1.0, after=None):
    """The series, moved and scaled or else replaced after a share of its rows."""

    def new(rng, n):
        x, at = draw(rng, n), round(share * n)
        x[at:] = after(rng, n - at) if after else x[at:] * scale + shift
        return x

    return new


def ljung_box(formula, data, seed):
    x = data["y"] - data["y"].mean()
    n, lags = len(x), np.arange(1, 13)
    rho = np.array([x[k:] @ x[:-k] for k in lags]) / (x @ x)
    return stats.chi2.sf(n * (n + 2) * (rho**2 / (n - lags)).sum(), len(lags))


def driven(effect, n, count=1, rho=0.6, noise=white, feedback=0.0):
    """y follows its own past and an ``effect`` of x's; x is autocorrelated, and may follow y."""

    def scenario(rng):
        x, y = (np.column_stack([own(rng, n + 50) for _ in range(count)]) for own in (white, noise))
        for t in range(1, n + 50):
            x[t] += rho * x[t - 1] + feedback * y[t - 1]
            y[t] = effect(y[t - 1], x[t - 1], y[t])
        levels = rng.normal(size=(2, count))
        data = {"x": (x[50:] + levels[0]).ravel(), "y": (y[50:] + levels[1]).ravel()}
        data |= {
            "t": np.repeat(np.arange(n), count),
            "id": np.tile(np.arange(count), n).astype(str),
        }
        order = rng.permutation(n * count)
        formula = "y ~ lag(x) | lag(y)" + " + id" * (count > 1)
        return formula, {name: values[order] for name, values in data.items()}

    return scenario


SERIAL_LEVEL = {
    "normal, 30 rows": series(white, 30),
    "Cauchy": series(student(1), 200),
    "rare events": series(lambda rng, n: rng.poisson(0.05, n), 400),
    "20 short series": series(
        lambda rng, n: white(rng, n) + np.arange(n) // 8,
        160,
        "~ y | g",
        g=(np.arange(160) // 8).astype(str),
    ),
    "1,600 rows, by the limit": series(student(3), 1600),
}
SERIAL_POWER = {
    "GARCH(0.1, 0.85)": series(garch(0.1, 0.85), 500),
    "ARCH(0.4)": series(garch(0.4, 0), 200),
    "stochastic volatility": series(volatile(0.9, 0.25), 300),
    "AR(0.2)": series(arma([0.2]), 200),
    "MA at lag 12": series(arma(ma=[0] * 11 + [0.3]), 200),
    "absolute value": series(recursive(lambda a, b, e: 0.5 * abs(a) + e), 200),
    "cosine": series(recursive(lambda a, b, e: 0.7 * np.cos(3 * a) + e), 200),
}
CHANGE_DEVELOPMENT = {
    "independent": series(white, 100),
    "AR(0.5)": series(arma([0.5]), 100),
    "AR(0.9)": series(arma([0.9]), 60),
    "random walk": series(arma([1]), 300),
    "ARMA(0.95, -0.8)": series(arma([0.95], [-0.8]), 150),
    "GARCH(0.1, 0.85)": series(garch(0.1, 0.85), 300),
    "GARCH(0.08, 0.9), 300 rows": series(garch(0.08, 0.9), 300),
    "stochastic volatility": series(volatile(0.95, 0.2), 150),
    "AR(0.7), t(2)": series(arma([0.7], noise=student(2)), 100),
    "AR(0.8), 30 rows": series(arma([0.8]), 30),
    "AR(0.97), 1,000 rows": series(arma([0.97]), 1000),
    "AR(-0.7)": series(arma([-0.7]), 60),
    "AR(2) with cycles": series(arma([1.4, -0.7]), 200),
    "MA(5)": series(arma(ma=[1] * 5), 120),
    "long memory, d = 0.3": series(fractional(0.3), 400),
    "seasonal AR": series(arma([0.4] + [0] * 10 + [0.5, -0.2]), 240),
    "threshold AR": series(recursive(lambda a, b, e: (0.9 if a > 0 else 0.2) * a + e), 200),
    "bilinear": series(recursive(lambda a, b, e: (0.4 + 0.5 * e) * a + e), 200),
    "skewed AR": series(arma([0.7], noise=lambda rng, n: rng.lognormal(size=n)), 150),
    "counts": series(lambda rng, n: rng.poisson(np.exp(0.4 * arma([0.8])(rng, n))), 200),
    "GJR-GARCH, t(5)": series(garch(0.03, 0.88, student(5), 0.12), 500),
    "AR over GARCH": series(arma([0.6], noise=garch(0.2, 0.75)), 250),
    "switching variance": series(regimes(0.95, scale=3), 400),
    "switching mean": series(regimes(0.93, shift=2), 300),
    "3 columns": series(arma([0.6], noise=columns(3)), 150),
}
CHANGE_UNTUNED = {
    "AR(0.7), 50 rows": series(arma([0.7]), 50),
    "AR(0.93), 400 rows": series(arma([0.93]), 400),
    "ARMA(2, 1)": series(arma([0.5, 0.35], [-0.4]), 200),
    "long memory, d = 0.4": series(fractional(0.4), 250),
    "quarterly AR": series(arma([0, 0, 0, 0.7]), 160),
    "exponential AR": series(recursive(lambda a, b, e: (0.5 + 0.6 * np.exp(-a * a)) * a + e), 200),
    "binary, from an AR": series(lambda rng, n: 1.0 * (arma([0.85])(rng, n) > 0.5), 250),
    "GARCH(0.08, 0.9)": series(garch(0.08, 0.9), 600),
    "AR over stochastic volatility": series(arma([0.5], noise=volatile(0.9, 0.3)), 200),
    "ARCH(0.7), t(6)": series(garch(0.7, 0, student(6)), 150),
    "long memory, d = 0.25, t(4)": series(fractional(0.25, student(4)), 800),
    "ARMA(0.92, -0.6)": series(arma([0.92], [-0.6]), 120),
    "counts with a weekly AR": series(
        lambda rng, n: rng.poisson(np.exp(2 + 0.2 * arma([0] * 6 + [0.75])(rng, n))), 365
    ),
}
CHANGES = {
    "1 sd, 100 rows": (white, 100, 0.5, {"shift": 1}),
    "1 sd, 200 rows": (white, 200, 0.3, {"shift": 1}),
    "0.5 sd, 1,000 rows": (white, 1000, 0.6, {"shift": 0.5}),
    "2 sd, near the end": (white, 200, 0.92, {"shift": 2}),
    "2 sd in AR(0.5)": (arma([0.5]), 200, 0.4, {"shift": 2.3}),
    "3 sd in AR(0.8)": (arma([0.8]), 300, 0.5, {"shift": 5}),
    "1.5 in t(2)": (student(2), 200, 0.7, {"shift": 1.5}),
    "sd doubles": (white, 300, 0.5, {"scale": 2}),
    "sd triples": (white, 150, 0.35, {"scale": 3}),
    "shape alone": (white, 600, 0.5, {"after": lambda rng, n: rng.exponential(size=n) - 1}),
    "5 columns": (columns(5), 200, 0.5, {"shift": 0.5}),
}
CHANGE_POWER = {
    name: series(changed(draw, share, **how), n) for name, (draw, n, share, how) in CHANGES.items()
}
CHANGE_INDEPENDENT = {
    "no change, 101 lognormal rows": series(lambda rng, n: rng.lognormal(size=n), 101),
    "a step of 1 sd in 100 rows": series(changed(white, shift=1), 100),
    "the sd doubles in 100 rows": series(changed(white, scale=2), 100),
}
GRANGER_LEVEL = {
    "two autoregressions": driven(lambda y, x, e: 0.6 * y + e, 200),
    "persistent": driven(lambda y, x, e: 0.9 * y + e, 200, rho=0.9),
    "y drives x": driven(lambda y, x, e: 2 * np.tanh(y) - y + e, 200, feedback=0.7),
    "GARCH noise": driven(lambda y, x, e: 0.4 * y + e, 200, noise=garch(0.15, 0.8)),
    "10 series": driven(lambda y, x, e: 0.5 * y + e, 30, 10, feedback=0.4),
    "16 series of 16 rows": driven(lambda y, x, e: 0.5 * y + e, 16, 16, feedback=0.4),
}
GRANGER_POWER = {
    "linear": driven(lambda y, x, e: 0.5 * y + 0.2 * x + e, 200),
    "square": driven(lambda y, x, e: 0.5 * y + 0.2 * x**2 + e, 200),
    "spread": driven(lambda y, x, e: 0.5 * y + (0.5 + 0.5 * np.abs(x)) * e, 200),
    "10 series": driven(lambda y, x, e: 0.5 * y + 0.3 * x**2 + e, 30, 10),
}

SERIAL, CHANGE, GRANGER = (
    {name: kstat_method(name, **OPTIONS)}
    for name in ("serial_test", "changepoint_test", "kernel_test")
)
PANELS = [
    Panel("serial-level", "independent values", SERIAL_LEVEL, SERIAL, level=0.07),
    Panel(
        "serial-power",
        "series with a memory",
        SERIAL_POWER,
        SERIAL,
        {"Ljung-Box": one_by_one(ljung_box)},
        power=0.6,
    ),
    Panel(
        "change-development", "series that do not change", CHANGE_DEVELOPMENT, CHANGE, level=0.07
    ),
    Panel(
        "change-untuned",
        "autocorrelated series that do not change",
        CHANGE_UNTUNED,
        CHANGE,
        level=0.07,
    ),
    Panel("change-power", "series that change", CHANGE_POWER, CHANGE, power=0.6),
    Panel(
        "change-independent",
        "independent rows",
        CHANGE_INDEPENDENT,
        CHANGE
        | {'null="permutation"': kstat_method("changepoint_test", null="permutation", **OPTIONS)},
    ),
    Panel("granger-level", "x's past adds nothing", GRANGER_LEVEL, GRANGER, level=0.07),
    Panel("granger-power", "x's past drives y", GRANGER_POWER, GRANGER, power=0.6),
]
