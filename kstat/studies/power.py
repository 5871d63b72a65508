"""How often tests reject, over a grid of simulated settings."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats
from kstat.checks import require_share, require_whole
from kstat.errors import KstatError
from kstat.inference.call import entry_point, seed_of
from kstat.inference.documented import documented
from kstat.inference.options import MOST_RESAMPLES, Seed
from kstat.registry import RegisteredTest, Tests, labelled, lookup
from kstat.render.figures import Axis, Band, Dots, Figure, Intervals, Layer, Line, Panel, Rule
from kstat.render.numbers import count, listing, number, percent
from kstat.results import About, Table
from kstat.runtime import joblib_map, parallel_map, require_memory, spans, working
from kstat.studies.named import pvalue_of

Cell = dict[str, Any]
Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]] | pd.DataFrame | None

SEQUENCES = (list, tuple, range, np.ndarray, pd.Series, pd.Index)
COLUMNS = ("test", "power", "conf_low", "conf_high", "rejected", "refused", "runs")
MOST_RUNS = 10_000_000
# Enough tasks to keep a cluster busy and the bar moving, and few enough to be cheap to send.
TASKS = 500
# What a figure has room for. The bands of more tests would hide each other.
MOST_PANELS, MOST_INTERVALS, MOST_BANDS = 9, 60, 4
# A caption says where this conventional power is first reached.
WANTED_POWER = 0.8
RATE = Axis("rejection rate", limits=(0, 1.02), unit="percent")


@entry_point
@documented(cite=("clopper1934", "morris2019"))
def power(
    generate: Callable[..., Any],
    tests: Tests = "kernel_test",
    grid: Grid = None,
    *,
    runs: int = 200,
    alpha: float = 0.05,
    formula: str | None = None,
    n_resamples: int | None = None,
    rng: Seed = None,
    weights: str | None = None,
    counts: str | None = None,
    conf_level: float = 0.95,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Estimate by simulation how often each test rejects, over a grid of settings.

    Parameters
    ----------
    generate : callable
        Makes one data set and returns ``(formula, data)``. It takes a NumPy generator, first or
        under the name ``rng``, and the grid's parameters by name. See `kstat.datasets.rotated`.
    tests : str, callable, list or dict, default "kernel_test"
        Names of tests, or functions of ``(formula, data)`` that return a result or a p-value. A
        dict labels them, and ``functools.partial`` sets their options. A function that has a
        parameter ``rng`` gets a seed.
    grid : dict, list of dicts or DataFrame, optional
        Each parameter's values, which are crossed; or the settings, one by one.
    runs : int, default 200
        The number of data sets in each setting. All tests see the same ones.
    alpha : float, default 0.05
        A test rejects when its p-value is at most this.
    formula : str, optional
        The formula to test, if ``generate`` returns the data alone.
    n_resamples : int, optional
        Passed to each test that takes it. 199 draws cost little power and save much time.
    weights, counts : str, optional
        A column of each simulated data set, passed to every test. With ``counts``, ``generate``
        returns a table of frequencies, so that a study of any size is quick to simulate.
    conf_level : float, default 0.95
        The level of the rates' Clopper-Pearson intervals.
    n_jobs : int, optional
        The number of joblib workers; None takes all. It does not change the result. Inside
        ``joblib.parallel_config(backend="dask")`` the workers are those of the Dask cluster.
    {shared}

    Returns
    -------
    Table
        A row for each setting and test. ``plot()`` draws the power curves.

    Notes
    -----
    Of R = ``runs`` data sets, let k give a p-value of at most ``alpha``. The power is estimated by

        k/R, with standard error √(k/R·(1 − k/R)/R).

    Its interval is Clopper and Pearson's: with γ = 1 − ``conf_level``, it runs from the γ/2
    quantile of Beta(k, R − k + 1) to the 1 − γ/2 quantile of Beta(k + 1, R − k). A data set that
    a test refuses counts as not rejected. Run r has the same seed in every setting (common random
    numbers). Morris, White and Crowther (2019) advise on the design of such studies.

    Examples
    --------
    >>> import kstat
    >>> study = kstat.power(
    ...     kstat.datasets.rotated, "hsic_test", {"n": 100, "degrees": [0, 45]},
    ...     runs=20, n_resamples=99, rng=1, n_jobs=1,
    ... )
    >>> study.tidy()["power"].round().tolist()
    [0.0, 1.0]
    """
    require_whole("runs", runs, 1, MOST_RUNS)
    require_share("alpha", alpha)
    require_share("conf_level", conf_level)
    if n_resamples is not None:
        require_whole("n_resamples", n_resamples, int(np.ceil(1 / alpha)) - 1, MOST_RESAMPLES)
    cells = _cells(grid)
    _with_generator(generate, cells[0], np.random.default_rng(0))
    if taken := sorted(cells[0].keys() & set(COLUMNS)):
        raise KstatError(f"the result has a column {taken[0]} of its own; rename that parameter")
    design = {k: v for k, v in {"weights": weights, "counts": counts}.items() if v is not None}
    simulation = Simulation(generate, labelled(tests), formula, n_resamples, seed_of(rng), design)
    for label, test in simulation.tests.items():
        if lacking := sorted(design.keys() - test.accepted(**design).keys()):
            raise KstatError(f"{label} has no option {lacking[0]}; leave out that test or option")
    pvalues, refusals = _simulate(simulation, cells, runs, n_jobs or -1)
    frame = _rates(pvalues, cells, list(simulation.tests), alpha, conf_level)
    options = {"runs": runs, "alpha": alpha, "formula": formula, "n_resamples": n_resamples}
    options |= design
    options["conf_level"] = None if conf_level == 0.95 else conf_level
    spelt = "".join(f"{name}={value!r}, " for name, value in options.items() if value is not None)
    varied = [name for name in cells[0] if len({repr(cell[name]) for cell in cells}) > 1]
    return Table(
        title="How often does each test reject?",
        frame=frame,
        summary=_summary(frame, varied, runs, alpha),
        shown=(*cells[0], *COLUMNS[:4], *(["refused"] if refusals else [])),
        facts=(
            ("Settings", f"{len(cells):,}"),
            ("Runs", f"{runs:,}", "in each setting"),
            ("Level", percent(alpha)),
        ),
        notes=tuple(
            f"{label} refused some data sets, which count as not rejected. One refusal: {message}"
            for label, message in refusals.items()
        ),
        figures={
            "curves": partial(_curves_figure, frame, varied, alpha),
            "rates": partial(_rates_figure, frame, varied, alpha),
        },
        about=About(
            f"In each setting {runs:,} data sets were simulated, and every test was run on each. "
            f"Power is the share of p-values at or below {alpha:g}, with a {percent(conf_level)} "
            "Clopper–Pearson interval. The settings use the same random numbers."
        ),
        call=f"kstat.power({lookup(generate).name}, tests, grid, {spelt}rng={simulation.seed})",
        seed=simulation.seed,
    )


@dataclass(frozen=True, eq=False)
class Simulation:
    """All that a worker needs. Run k has the same seeds in every cell and on every worker."""

    generate: Callable[..., Any]
    tests: dict[str, RegisteredTest]
    formula: str | None
    n_resamples: int | None
    seed: int
    design: dict[str, str]

    def pvalues(self, cell: Cell, runs: slice) -> tuple[Floats, dict[str, str]]:
        """A row of p-values for each run, NaN where a test refused; and a refusal of each such."""
        out = np.full((runs.stop - runs.start, len(self.tests)), np.nan)
        refusals: dict[str, str] = {}
        with working(1, progress=False):
            for row, run in zip(out, range(runs.start, runs.stop), strict=True):
                stream = np.random.default_rng([self.seed, run])
                seed = int(stream.integers(2**48))
                formula, data = self._data_set(cell, stream)
                for column, (label, test) in enumerate(self.tests.items()):
                    options = test.accepted(rng=seed, n_resamples=self.n_resamples)
                    try:
                        result = test.function(formula, data, **options, **self.design)
                    except KstatError as error:
                        refusals.setdefault(label, str(error))
                    else:
                        row[column] = pvalue_of(result, label)
        return out, refusals

    def _data_set(self, cell: Cell, rng: np.random.Generator) -> tuple[str, Any]:
        made = _with_generator(self.generate, cell, rng)(**cell)
        has_formula = isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], str)
        if has_formula:
            return self.formula or made[0], made[1]
        if self.formula is None:
            raise KstatError(
                f"generate returned a {type(made).__name__}; return (formula, data), or return "
                "the data alone and pass formula= to power"
            )
        return self.formula, made


def _with_generator(
    generate: Callable[..., Any], cell: Cell, rng: np.random.Generator
) -> Callable[..., Any]:
    """``generate`` given its generator: as ``rng`` if it has that name, and otherwise first."""
    if not callable(generate):
        raise KstatError(f"generate must be a function; found a {type(generate).__name__}")
    signature = inspect.signature(generate)
    args, kwargs = ((), {"rng": rng}) if "rng" in signature.parameters else ((rng,), {})
    try:
        signature.bind(*args, **kwargs, **cell)
    except TypeError as error:
        raise KstatError(
            f"generate must take a random generator, first or as rng, and the grid's parameters "
            f"({', '.join(cell) or 'none'}) by name: {error}"
        ) from error
    return partial(generate, *args, **kwargs)


def _cells(grid: Grid) -> list[Cell]:
    """The settings to simulate: a mapping is crossed, and rows are taken as they stand."""
    cells: list[Any]
    if grid is None:
        return [{}]
    if isinstance(grid, pd.DataFrame):
        cells = grid.to_dict("records")
    elif isinstance(grid, Mapping):
        values = [v if isinstance(v, SEQUENCES) else [v] for v in grid.values()]
        cells = [dict(zip(grid, chosen, strict=True)) for chosen in product(*values)]
    else:
        cells = list(grid) if isinstance(grid, Iterable) else []
    is_table = all(isinstance(c, Mapping) and c.keys() == cells[0].keys() for c in cells)
    if not (cells and is_table and all(isinstance(name, str) for name in cells[0])):
        raise KstatError(
            'grid must give each parameter one value or more, as in {"n": [50, 100]}, '
            "or list settings that all name the same parameters"
        )
    return [
        {str(name): v.item() if isinstance(v, np.generic) else v for name, v in cell.items()}
        for cell in cells
    ]


def _simulate(
    simulation: Simulation, cells: list[Cell], runs: int, n_jobs: int
) -> tuple[Floats, dict[str, str]]:
    """The p-values by cell, run and test, and a refusal of each test that made any."""
    shape = (len(cells), runs, len(simulation.tests))
    require_memory(10 * np.prod(shape, dtype=float), "the p-values of this study", "lower runs")
    tasks = list(product(range(len(cells)), spans(runs, -(-runs * len(cells) // TASKS))))
    finished = joblib_map(simulation.pvalues, [(cells[cell], span) for cell, span in tasks], n_jobs)
    pvalues, refusals = np.empty(shape), dict[str, str]()

    def collect(task: tuple[int, slice]) -> None:
        pvalues[task], refused = next(finished)
        refusals.update(refused | refusals)

    with working(1):
        list(parallel_map(collect, tasks, "Simulating"))
    next(finished, None)  # Lets joblib see that its work is over.
    for column, label in enumerate(simulation.tests):
        if np.isnan(pvalues[..., column]).all():
            raise KstatError(f"{label} refused every data set: {refusals[label]}")
    return pvalues, refusals


def _rates(
    pvalues: Floats, cells: list[Cell], labels: list[str], alpha: float, level: float
) -> pd.DataFrame:
    from scipy.stats import binomtest

    runs, rows = pvalues.shape[1], []
    for cell, by_test in zip(cells, pvalues.transpose(0, 2, 1), strict=True):
        for label, values in zip(labels, by_test, strict=True):
            rejected, refused = int((values <= alpha).sum()), int(np.isnan(values).sum())
            ends = binomtest(rejected, runs).proportion_ci(level)
            row = (label, rejected / runs, ends.low, ends.high, rejected, refused, runs)
            rows.append(cell | dict(zip(COLUMNS, row, strict=True)))
    return pd.DataFrame(rows)


def _summary(frame: pd.DataFrame, varied: list[str], runs: int, alpha: float) -> str:
    means = frame.groupby("test", sort=False)["power"].mean()
    means = means.sort_values(ascending=False, kind="stable")
    rates = listing([f"{label} {percent(rate)}" for label, rate in means.items()])
    if not varied:
        return f"Of {count(runs, 'data set')}, at the {percent(alpha)} level: {rates} rejected."
    averages = listing([f"{percent(rate)} for {label}" for label, rate in means.items()])
    best = frame.iloc[int(frame["power"].to_numpy().argmax())]
    return (
        f"Averaged over {count(len(frame) // len(means), 'setting')}, the share of data sets "
        f"rejected at the {percent(alpha)} level is {averages}. At best, {best['test']} "
        f"reaches {percent(best['power'])}, at {_setting(best, varied)}."
    )


def _setting(row: "pd.Series[Any]", names: list[str]) -> str:
    """Some parameters of a row, in words."""
    return ", ".join(f"{name} = {getattr(row[name], '__name__', row[name])}" for name in names)


def _curves_figure(frame: pd.DataFrame, varied: list[str], alpha: float) -> Figure | None:
    """Power against the numeric parameter with the most values; a panel for each other setting."""
    numeric = [n for n in varied if frame[n].dtype.kind in "iuf" and np.isfinite(frame[n]).all()]
    if not numeric:
        return None
    along = max(numeric, key=lambda name: frame[name].nunique())
    others = [name for name in varied if name != along]
    titles = np.array([_setting(row, others) for _, row in frame.iterrows()])
    parts = list(frame.groupby(titles, sort=False))
    low, high = frame[along].min(), frame[along].max()
    axis = Axis(along, log=bool(low > 0 and high >= 20 * low))
    panels = [
        Panel(_curves(part.sort_values(along, kind="stable"), along, alpha), axis, RATE, str(title))
        for title, part in parts[:MOST_PANELS]
    ]
    first_title, first = parts[0]
    caption = _reach(first, along)
    if others:
        caption += f" That is with {first_title}."
    if len(parts) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} of {len(parts)} panels are drawn."
    return Figure("Power curves", caption, panels)


def _rates_figure(frame: pd.DataFrame, varied: list[str], alpha: float) -> Figure | None:
    """Each rate with its interval, if there are few enough to list."""
    if len(frame) > MOST_INTERVALS:
        return None
    names = [", ".join(filter(None, [_setting(r, varied), r["test"]])) for _, r in frame.iterrows()]
    layers: list[Layer] = [Rule(x=alpha, label="level")]
    for color, (_, own) in enumerate(frame.groupby("test", sort=False)):
        layers += [
            Intervals(own.index, own["conf_low"], own["conf_high"], color=color, horizontal=True),
            Dots(own["power"], own.index, color=color),
        ]
    caption = (
        f"The rates run from {percent(frame['power'].min())} to {percent(frame['power'].max())}; "
        f"{(frame['conf_low'] > alpha).sum()} of {len(frame)} intervals lie above the level."
    )
    return Figure("Rejection rates", caption, [Panel(layers, RATE, Axis(categories=names))])


def _curves(part: pd.DataFrame, along: str, alpha: float) -> list[Layer]:
    layers: list[Layer] = [Rule(y=alpha, label="level")]
    by_test = part.groupby("test", sort=False)
    for color, (label, own) in enumerate(by_test):
        if len(by_test) <= MOST_BANDS:
            layers.append(Band(own[along], own["conf_low"], own["conf_high"], color=color))
        layers += [
            Line(own[along], own["power"], label=str(label), color=color),
            Dots(own[along], own["power"], color=color),
        ]
    return layers


def _reach(part: pd.DataFrame, along: str) -> str:
    enough = part[part["power"] >= WANTED_POWER].groupby("test", sort=False)[along].min()
    if enough.empty:
        return f"No test reaches {percent(WANTED_POWER)} power."
    places = listing([f"{number(value)} for {label}" for label, value in enough.items()])
    return f"Power first reaches {percent(WANTED_POWER)} where {along} is {places}."
