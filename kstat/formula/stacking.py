"""Samples of any library are put one below another, their columns matched by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError, first_few
from kstat.formula.columns import RawColumn, as_table, from_labels, read_column
from kstat.formula.frame import Frame
from kstat.formula.model_frame import factorize
from kstat.formula.terms import tidy_text


def stack(*unlabelled: Any, **samples: Any) -> pd.DataFrame:
    """Put samples in one table, with a column ``sample`` that says where each row came from.

    Parameters
    ----------
    *unlabelled
        Refused, since each sample needs a label.
    **samples : frames, Series, arrays or lists
        Each under its label, in the order of the groups. Frames may be of any library, and must
        have the same columns, in any order. Other samples make a column ``value``, unless they
        are Series of one name; 2-D arrays make ``value_0``, ``value_1`` and so on.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> import kstat
    >>> both = kstat.stack(old=[1, 2, 3, 4], new=[11, 12, 13, 14])
    >>> both.columns.tolist(), kstat.energy_test(". ~ sample", both).pvalue == 2 / 70
    (['value', 'sample'], True)
    """
    if unlabelled or not samples:
        raise KstatError("stack needs samples under their labels, as in stack(old=a, new=b)")
    columns, sizes = stacked(samples)
    if "sample" in columns:
        raise KstatError("stack adds a column 'sample', and the data has one already; rename it")
    columns["sample"] = labels_column("sample", list(samples), np.arange(len(sizes)).repeat(sizes))
    found = {}
    for name, column in columns.items():
        if column.values.ndim == 1:
            found[name] = _to_pandas(column)
        else:
            found |= {f"{name}_{at}": values for at, values in enumerate(column.values.T)}
    return pd.DataFrame(found)


def has_names(sample: Any) -> bool:
    """Whether it is a table of named columns, and not one variable."""
    if isinstance(sample, np.ndarray):
        return bool(sample.dtype.names)
    return isinstance(sample, Mapping) or hasattr(type(sample), "columns")


def own_name(sample: Any) -> str:
    """The name of a Series, or ""."""
    name = getattr(sample, "name", None)
    return tidy_text(name) if isinstance(name, str) and not has_names(sample) else ""


def labels_column(name: str, labels: Sequence[str], codes: Any) -> RawColumn:
    """Labels in this order; a negative code is missing."""
    missing = codes < 0
    return RawColumn(
        name, codes, missing if np.count_nonzero(missing) else None, tuple(labels), declared=True
    )


def stacked(samples: Mapping[str, Any]) -> tuple[dict[str, RawColumn], list[int]]:
    """The joined columns, and the number of rows of each sample."""
    tables = {label: _columns(label, sample) for label, sample in samples.items()}
    (first_label, first), *others = tables.items()
    if all(len(table) == 1 for table in tables.values()) and not all(
        map(has_names, samples.values())
    ):
        names = {name for table in tables.values() for name in table} - {""}
        name = names.pop() if len(names) == 1 else "value"
        tables = {label: dict(zip([name], t.values(), strict=True)) for label, t in tables.items()}
        first, others = tables[first_label], []
    for label, table in others:
        if "" in table or "" in first:
            raise KstatError(
                f"Of the samples {first_label} and {label}, only one has names for its columns. "
                "Pass frames, to match columns by name, or arrays, to match them by position."
            )
        for a, b in ((first_label, label), (label, first_label)):
            if extra := [name for name in tables[a] if name not in tables[b]]:
                raise KstatError(
                    f"Sample {a} has the column(s) {first_few(extra)}, which {b} lacks. Columns "
                    "are matched by name: keep those that all samples have, or rename them."
                )
    sizes = [len(next(iter(table.values())).values) for table in tables.values()]
    return {n: joined(n, {label: t[n] for label, t in tables.items()}) for n in first}, sizes


def _columns(label: str, sample: Any) -> dict[str, RawColumn]:
    if has_names(sample):
        frame = Frame(as_table(sample))
        columns = {name: frame[name] for name in frame.names}
    else:
        columns = {own_name(sample): read_column(label, sample)}
    if not [column for column in columns.values() if len(column.values)]:
        raise KstatError(f"Sample {label} is empty.")
    return columns


def joined(name: str, by_label: Mapping[str, RawColumn]) -> RawColumn:
    """One column from its part in each sample."""
    parts = list(by_label.values())
    if [part for part in parts if part.levels is not None]:
        if any(part.levels is not None and not part.is_empty for part in parts):
            parts = [part.text or part for part in parts]
        if any(part.declared for part in parts):
            parts = [_as_labels(part) for part in parts]
    # A part with no values has no type of its own.
    filled = {label: p for label, p in zip(by_label, parts, strict=True) if not p.is_empty}
    if len(kinds := {_kind(part): label for label, part in filled.items()}) > 1:
        found = ", but ".join(f"{kind} in sample {label}" for kind, label in kinds.items())
        raise KstatError(f"{name!r} holds {found}. Give it one type in all.")
    flags = [label for label, part in by_label.items() if part.values.dtype.kind == "b"]
    if flags and not all(np.isin(part.present(), (0, 1)).all() for part in parts):
        raise KstatError(
            f"{name!r} holds True and False in sample {flags[0]}, but other numbers elsewhere. "
            'Each argument is a sample; if one says the groups, write a formula, as in "y ~ group".'
        )
    model = next(iter(filled.values()), parts[0])
    if len(filled) < len(parts):
        parts = [_blank(model, len(part.values)) if part.is_empty else part for part in parts]
    notes = tuple({note: None for part in parts for note in part.notes})
    if model.levels is not None:
        return replace(_joined_labels(name, parts), notes=notes)
    missing, zone = None, model.zone
    if [part for part in parts if part.missing is not None]:
        masks = [np.zeros(len(p.values), bool) if p.missing is None else p.missing for p in parts]
        missing = np.concatenate(masks)
    if zone is not None and len({str(part.zone) for part in parts}) > 1:
        zone = ""
    values = np.concatenate([part.values for part in parts])
    return RawColumn(name, values, missing, notes=notes, zone=zone)


def _kind(column: RawColumn) -> str:
    if column.levels is not None:
        return "labels"
    if column.values.ndim > 1:
        return f"{column.values.shape[1]:,} columns"
    dates = "dates" if column.zone is None else "dates with a time zone"
    return {"M": dates, "m": "durations"}.get(column.values.dtype.kind, "numbers")


def _blank(model: RawColumn, n: int) -> RawColumn:
    kind, shape = model.values.dtype.kind, (n, *model.values.shape[1:])
    filler = -1 if model.levels is not None else {"f": np.nan, "m": "NaT", "M": "NaT"}.get(kind, 0)
    return replace(
        model, values=np.full(shape, filler, model.values.dtype), missing=np.ones(n, bool)
    )


def _as_labels(column: RawColumn) -> RawColumn:
    if column.levels is not None or column.values.ndim > 1:
        return column
    codes, levels = factorize(column.values)
    codes = codes if column.missing is None else np.where(column.missing, -1, codes)
    return labels_column(column.name, levels, codes)


def _joined_labels(name: str, parts: list[RawColumn]) -> RawColumn:
    orders = [part.levels or () for part in parts if part.ordered]
    # The fullest order must hold every label, and the other orders.
    fullest = max(orders, key=len, default=())
    labels = list(dict.fromkeys([*fullest, *(level for p in parts for level in p.levels or ())]))
    position = {label: code for code, label in enumerate(labels)}
    is_kept = all(list(order) == sorted(order, key=position.__getitem__) for order in orders)
    if orders and not (is_kept and len(labels) == len(fullest)):
        raise KstatError(
            f"The ordered levels of {name!r} differ between the samples. Give all the same ones."
        )
    codes = [
        np.array([*(position[level] for level in part.levels or ()), -1])[part.values]
        for part in parts
    ]
    declared = any(part.declared for part in parts)
    return from_labels(
        name,
        np.concatenate(codes),
        labels,
        ordered=bool(orders),
        declared=declared,
        keeps_order=declared,
    )


def _to_pandas(column: RawColumn) -> Any:
    if column.levels is not None:
        labels = pd.Categorical.from_codes(column.values, pd.Index(column.levels), column.ordered)
        return labels if column.declared else np.asarray(labels)
    if column.zone is not None:
        return pd.DatetimeIndex(column.values, tz="UTC").tz_convert(column.zone or "UTC")
    if column.missing is None:
        return column.values
    values = pd.Series(column.values)
    return (values.convert_dtypes() if values.dtype.kind in "biu" else values).mask(column.missing)
