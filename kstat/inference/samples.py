"""Samples passed in place of a formula and data become a parsed formula and its columns.

A test says how it reads them by the annotation of its first parameter. They then go the way of any
formula, with the same checks, but nothing is parsed and no frame is built.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Annotated, Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kstat.checks import require_flag
from kstat.errors import KstatError
from kstat.formula.columns import RawColumn, as_table, name_level, read_column
from kstat.formula.frame import require_same_order
from kstat.formula.parse import Formula
from kstat.formula.stacking import has_names, joined, labels_column, own_name, stacked
from kstat.formula.terms import Term, tidy_text
from kstat.inference.options import DESIGN


class AnyFrame(Protocol):
    """A frame of any library."""

    @property
    def columns(self) -> Any: ...


Values = ArrayLike | AnyFrame | Mapping[str, Any] | Sequence[Any]
# Each argument is a group; they are x, y and perhaps z; they may be a table of counts instead;
# or there is only one.
FormulaOrGroup = Annotated[str | Values, "groups"]
FormulaOrX = Annotated[str | Values, "variables"]
FormulaOrTable = Annotated[str | Values, "table"]
FormulaOrSample = Annotated[str | Values, "one"]
# Pairs with counts are repeated, since each needs a stratum of its own. This bounds the memory.
MOST_PAIRS = 2_000_000
Names = tuple[str, ...]


@dataclass(eq=False)
class Samples:
    """``inputs`` spells the arguments, and ``table`` the data on which ``formula`` would do.

    ``named`` has the column that stands for each option that was given as values.
    """

    formula: Formula
    columns: dict[str, Any]
    inputs: str
    table: str
    named: dict[str, str] = field(default_factory=dict)
    is_single: bool = False


@cache
def reading_of(function: Callable[..., Any]) -> str:
    """How a public function reads samples; "" if it takes none."""
    return str(getattr(function.__annotations__.get("formula"), "__metadata__", [""])[0])


def read_samples(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Samples | None:
    """The samples among a function's arguments, or None if it was given a formula."""
    name, reading = function.__name__, reading_of(function)
    rest = [arguments.get("data")]
    if reading:
        rest += [*arguments.get("samples", ()), arguments.get("z")]
    given = [arguments.get("formula", ""), *[each for each in rest if each is not None]]
    paired = arguments.get("paired", False) if reading else False
    require_flag("paired", paired)
    if given[0] is None or [each for each in given if isinstance(each, str)]:
        if len(given) > 2:
            raise KstatError(f"{name} takes a formula and data, or samples; options go by name")
        if paired:
            raise KstatError(
                f'paired=True is for samples: {name}(data["pre"], data["post"], paired=True). '
                'In a formula, name the pairs behind the bar: "y ~ group | C(subject)"'
            )
        return None
    design = {key: value for key in DESIGN if (value := arguments.get(key)) is not None}
    if reading == "groups":
        # A spread cannot be measured within a pair, so there the pairs are clusters.
        return _groups(given, design, paired, has_strata=name != "dispersion_test")
    if reading == "table" and len(given) == 1 and "counts" in arguments and not design:
        return _table(name, given[0])
    if not reading:
        raise KstatError(
            f"{name} needs a formula, since arrays do not say which question is asked. To compare "
            f'samples, write {name}(". ~ sample", kstat.stack(a=a, b=b)), or mmd_test(a, b). For '
            f'dependence between paired rows, write {name}("y ~ x", {{"x": x, "y": y}}), or '
            "hsic_test(x, y)."
        )
    wanted = "x" if reading == "one" else "xyz" if "z" in arguments else "xy"
    if len(given) != len(wanted):
        raise KstatError(
            f"{name} takes a formula and data, or {name}({', '.join(wanted)}); found "
            f"{len(given)} sample(s)"
        )
    return _variables(dict(zip(wanted, given, strict=True)), design)


def _groups(given: list[Any], design: Mapping[str, Any], paired: bool, has_strata: bool) -> Samples:
    count = len(given)
    spelt = list("xy"[:count]) if count < 3 else [f"x{at + 1}" for at in range(count)]
    labels = [own_name(sample) for sample in given]
    labels = labels if all(labels) and len(set(labels)) == count else spelt
    columns, sizes = stacked(dict(zip(labels, given, strict=True)))
    left = () if any(map(has_names, given)) else tuple(columns)
    if paired and (count < 2 or len(set(sizes)) > 1):
        raise KstatError(
            "paired=True needs two samples or more, of one length; found "
            f"{' and '.join(f'{size:,}' for size in sizes[:5])} rows"
        )
    named = {key: _free(key, columns) for key in design if not _are_names(design[key], columns)}
    for key, name in named.items():
        parts = [design[key]] * count if paired or count == 1 else design[key]
        if not np.iterable(parts) or [np.shape(part) for part in parts] != [(n,) for n in sizes]:
            raise KstatError(
                f"{key}= must name a column of the samples, or hold a value for each row: one "
                "array for paired samples, and else a list with an array for each sample"
            )
        for label, sample, part in zip(labels, given, parts, strict=True):
            _require_aligned({label: sample, key: part})
        by_label = zip(labels, parts, strict=True)
        columns[name] = joined(name, {label: read_column(key, part) for label, part in by_label})
    if count == 1:
        table = f'{{"{left[0]}": x}}' if left else "x"
        return Samples(_formula(left, ("1",)), columns, "x", table, named, True)
    group, pair = _free("sample", columns), _free("pair", columns)
    if paired:
        _require_aligned(dict(zip(labels, given, strict=True)))
        counts = named.get("counts", design.get("counts"))
        if isinstance(counts, str) and counts in columns and columns[counts].is_measured:
            columns = _pairs_repeated(columns, counts, count)
            sizes = [len(columns[counts].values) // count] * count
        # As in R, a pair that lacks a value is left out whole.
        pairs = np.arange(sizes[0])
        for column in columns.values():
            if column.missing is not None and not column.is_empty:
                pairs[column.missing.reshape(count, -1).any(axis=0)] = -1
        numbers = list(map(str, range(1, sizes[0] + 1)))
        if has_strata or "cluster" not in design:
            columns[pair] = labels_column(pair, numbers, np.tile(pairs, count))
            named |= {} if has_strata else {"cluster": pair}
    columns[group] = labels_column(group, labels, np.arange(count).repeat(sizes))
    formula = _formula(left, (group,), (pair,) if paired and has_strata else ())
    table = f"kstat.stack({', '.join(f'{each}={each}' for each in spelt)})"
    return Samples(
        formula, columns, ", ".join(spelt), table + " with a column of pairs" * paired, named
    )


def _require_aligned(by_name: Mapping[str, Any]) -> None:
    """Refuse Series and frames whose rows go together, but whose labels say otherwise."""
    indexes: dict[str, pd.Index] = {}
    for name, values in by_name.items():
        if isinstance(values, pd.Series | pd.DataFrame):
            require_same_order(name, values.index, indexes)


def _pairs_repeated(columns: dict[str, RawColumn], name: str, samples: int) -> dict[str, RawColumn]:
    """A count stands for so many pairs, not for one subject measured so many times.

    A count that is 0, missing or no whole number stays, to be dealt with as in any table.
    """
    counts = columns[name].values.reshape(samples, -1)
    if not all(np.array_equal(own, counts[0], equal_nan=True) for own in counts):
        raise KstatError(f"counts={name!r} counts pairs, so it must be the same in all samples")
    is_whole = (counts[0] >= 1) & (counts[0] % 1 == 0)
    repeats = np.where(is_whole, counts[0], 1.0)
    if repeats.sum() > MOST_PAIRS:
        raise KstatError(
            f"paired=True takes counts of up to {MOST_PAIRS:,} pairs in all. Test the differences, "
            "as in t_test(x - y, counts=counts) or wilcox_test, which take any number"
        )
    ones = np.where(is_whole, 1, counts).ravel()
    rows = np.arange(counts.size).repeat(np.tile(repeats.astype(np.intp), samples))
    return {
        key: replace(
            column,
            values=(ones if key == name else column.values)[rows],
            missing=None if column.missing is None else column.missing[rows],
        )
        for key, column in columns.items()
    }


def _variables(given: Mapping[str, Any], design: Mapping[str, Any]) -> Samples:
    """x, y and z are ``y ~ x | z``. Columns keep their own names unless some are alike."""
    parts = [(role, *part) for role, sample in given.items() for part in _named(sample)]
    columns = {name or role: values for role, name, values in parts}
    if len(columns) < len(parts):
        columns = {f"{r}.{name}" if has_names(given[r]) else r: values for r, name, values in parts}
    if len(columns) < len(parts):
        raise KstatError("Some columns share a name; give each its own.")
    named, options = {}, set()
    for key, value in design.items():
        if _are_names(value, columns):
            options |= {tidy_text(name) for name in np.atleast_1d(value)}
        else:
            named[key] = _free(key, columns)
    sides: dict[str, list[str]] = {role: [] for role in given}
    for name, part in zip(columns, parts, strict=True):
        if name not in options:
            sides[part[0]].append(name)
    for role, side in sides.items():
        if not side:
            raise KstatError(f"{role} has no column to test.")
    for key, name in named.items():
        columns[name] = design[key]
    left = tuple(sides["y"]) if "y" in sides else None
    formula = _formula(left, tuple(sides["x"]), tuple(sides.get("z", ())))
    return Samples(formula, columns, ", ".join(given), "a dict of these columns", named)


def _named(sample: Any) -> list[tuple[str, Any]]:
    if has_names(sample):
        return [(tidy_text(key), values) for key, values in as_table(sample).items()]
    return [(own_name(sample), sample)]


def _table(test: str, table: Any) -> Samples:
    """A contingency table has a row for each cell, with its count."""
    column = read_column("table", table)
    if getattr(table, "ndim", 2) > 2:
        raise KstatError(
            f"{test} takes a table of two dimensions. For strata, give each cell a row, and write "
            f'{test}("a ~ b | stratum", data, counts="Freq")'
        )
    if column.values.ndim != 2 or len(column.values) < 2 or column.missing is not None:
        raise KstatError(
            f"{test} takes a formula and data, x and y, or a table of counts with two rows and two "
            "columns or more, and none missing"
        )
    height, width = column.values.shape
    is_labelled = isinstance(table, pd.DataFrame)
    axes = table.axes if is_labelled else [pd.RangeIndex(1, size + 1) for size in (height, width)]
    sides = column.values, column.values.T
    if all(len(side) > 2 and np.array_equal(side[:-1].sum(axis=0), side[-1]) for side in sides):
        raise KstatError("The table has its totals in the margins; leave them out.")
    names = [own_name(axis) for axis in axes]
    names = names if all(names) and names[0] != names[1] else ["row", "column"]
    columns: dict[str, Any] = {
        name: labels_column(name, list(map(name_level, axis)), codes.ravel())
        for name, axis, codes in zip(names, axes, np.indices((height, width)), strict=True)
    }
    columns[count := _free("count", columns)] = column.values.ravel()
    formula = _formula((names[0],), (names[1],))
    return Samples(formula, columns, "table", "a row for each cell", {"counts": count})


@lru_cache(maxsize=256)
def _formula(left: Names | None, right: Names, given: Names = ()) -> Formula:
    """Of plain columns. An empty ``left`` is the dot; with None, the right side is one cbind()."""
    y, x, z = (tuple((Term.of_column(n),) for n in side) for side in (left or (), right, given))
    if left is None:
        return Formula((), (tuple(term for (term,) in x),), z, ())
    return Formula(y or ((),), x, z, ())


def _free(name: str, taken: Mapping[str, Any]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _are_names(value: Any, columns: Mapping[str, Any]) -> bool:
    is_list = isinstance(value, list | tuple)
    return isinstance(value, str) or (
        is_list and all(isinstance(v, str) and v in columns for v in value)
    )
