"""The documentation of the shared options, written once and put into each docstring."""

import inspect
import re
from collections.abc import Callable, Iterator
from textwrap import fill
from typing import Any, TypeVar

from kstat.bibliography import cites
from kstat.inference.samples import reading_of

Function = TypeVar("Function", bound=Callable[..., Any])

SHARED = {
    "data": (
        "DataFrame or dict",
        "A pandas, polars or pyarrow frame, or a dict of arrays in which a 2-D array is one "
        "variable of several columns. It is never modified.",
    ),
    "samples": ("arrays, Series or frames", "The third and further groups."),
    "z": ("array, Series or frame", "What is given, if x and y are passed without a formula."),
    "paired": (
        "bool",
        "Whether row i of every sample is of one subject. Incomplete pairs are left out. In a "
        "formula, the pairs stand behind the bar instead.",
    ),
    "kernel": (
        "str, Kernel, callable or tuple",
        "A name from `kstat.kernels.NAMES`, a `kstat.kernels` object, a function of two matrices, "
        "or a tuple with one for each side. By default numbers take the Gaussian kernel and "
        "categories the delta kernel.",
    ),
    "bandwidth": (
        '"median", "adaptive", "sup", float or tuple',
        'The median distance; several scales combined in one p-value ("adaptive"); the scale with '
        'the largest statistic ("sup"); a number in the data\'s own units; or one for each side.',
    ),
    "scale": (
        "bool",
        "Whether to standardise each numeric column first. A numeric bandwidth or a kernel "
        "function turns this off.",
    ),
    "exponent": ("float", "The power of the distance, above 0 and at most 2."),
    "epsilon": ("float", "The regulariser ε in G(G + nεI)⁻¹; None leaves it to the test."),
    "estimator": ('"biased" or "unbiased"', "The V-statistic, or the U-statistic."),
    "null": (
        "str",
        'How the p-value is found: "permutation", "spectral", "gamma" or "bootstrap" for a kernel '
        'test, "permutation" or "asymptotic" for a classical one. "auto" takes a valid, quick one.',
    ),
    "n_resamples": (
        "int",
        "How many draws to make, if the null is found by resampling. If it is left out, drawing "
        "stops after 499 where their p-value exceeds 0.15. Fewer arrangements than the draws are "
        "all listed.",
    ),
    "rng": (
        "int or numpy.random.Generator",
        "The source of randomness. The result's ``seed`` replays it, also when this is None.",
    ),
    "rank": (
        '"auto", "full" or int',
        '"full" gives the exact statistic and a number the rank of an approximation. "auto" is '
        "exact up to 2,000 rows, and above that says in the result what it did.",
    ),
    "regressor": (
        '"auto", "linear" or scikit-learn regressor',
        'How the effect of z is removed. "auto" learns it, and "linear" fits intercepts and slopes '
        "alone. A regressor is cloned and cross-fitted, and whatever it misses is learnt.",
    ),
    "cluster": (
        "str or list of str",
        "A column that says which rows belong together, or several that say so jointly.",
    ),
    "time": ("str", "A column, or the index, that orders the rows as a series."),
    "weights": (
        "str",
        "A column of sampling or inverse-probability weights. The hypothesis is then about the "
        "weighted population. Their scale does not matter.",
    ),
    "counts": (
        "str",
        "A column that says how many equal rows each row stands for, as in a table of "
        "frequencies. The result is that of the expanded table.",
    ),
    "na_action": (
        '"omit" or "raise"',
        "Whether incomplete rows are left out and counted, or refused.",
    ),
    "conf_level": ("float", "The confidence level of the effect's interval."),
    "n_jobs": ("int", "How many cores to use; None takes all. It does not change the result."),
    "progress": ("bool", "Whether a call that takes over a second or two shows a bar."),
}

# How each kind of test is called without a formula.
WAYS = {
    "groups": "``{0}(x, y, ...)`` takes a sample for each group: arrays, lists, Series, or frames "
    "whose columns are matched by name.",
    "variables": '``{0}(x, y)`` is ``"y ~ x"`` on arrays, lists, Series or frames of one length.',
    "given": '``{0}(x, y, z)`` is ``"y ~ x | z"`` on arrays, lists, Series or frames of one '
    "length.",
    "table": '``{0}(x, y)`` is ``"y ~ x"`` on arrays, lists or Series of one length, and '
    "``{0}(table)`` takes a table of counts.",
    "one": "``{0}(x)`` takes one array, list, Series or frame.",
}


def documented(cite: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Complete a docstring with the shared options, and with the works of these keys.

    The options that it does not describe itself take the place of its ``{shared}``. All are then
    put in the order of the signature.
    """

    def complete(function: Function) -> Function:
        text = inspect.getdoc(function) or ""
        if reading := reading_of(function):
            way = WAYS["given" if "z" in function.__annotations__ else reading]
            ways = fill(f"In place of a formula and data, {way.format(function.__name__)}", 96)
            text = text.replace("\nParameters\n", f"\n{ways}\n\nParameters\n", 1)
        text = text.replace("{shared}", "\n".join(_entries(function, text)))
        function.__doc__ = _in_order(function, text)
        return cites(*cite)(function)

    return complete


def _entries(function: Callable[..., object], text: str) -> Iterator[str]:
    for name, parameter in inspect.signature(function).parameters.items():
        if name in SHARED and not re.search(rf"^{name} :", text, re.MULTILINE):
            kind, meaning = SHARED[name]
            is_required = parameter.default is parameter.empty
            yield f"{name} : {kind}" + ("" if is_required else f", default {parameter.default!r}")
            yield fill(meaning, 92, initial_indent="    ", subsequent_indent="    ")


def _in_order(function: Callable[..., object], text: str) -> str:
    """The docstring, with its parameters in the order of the signature."""
    if not (
        found := re.search(r"\nParameters\n-+\n(.*?)(?:\n\n\w[\w ]*\n---|\Z)", text, re.DOTALL)
    ):
        return text
    places = {name: at for at, name in enumerate(inspect.signature(function).parameters)}
    entries = re.split(r"\n+(?=\S)", found[1].strip())
    entries.sort(
        key=lambda entry: places.get(re.split(r"[ ,\n]", entry.lstrip("*"))[0], len(places))
    )
    return text[: found.start(1)] + "\n".join(entries) + text[found.end(1) :]
