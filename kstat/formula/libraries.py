"""Other libraries' frames and columns are read as those of NumPy and pandas are."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.formula.columns import Column, from_labels, name_level, read_column
from kstat.formula.terms import tidy_text
from kstat.runtime.partitions import is_dask


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def is_table(value: object) -> bool:
    return hasattr(type(value), "columns") and hasattr(type(value), "shape")


def as_table(data: Any, wanted: Collection[str] | None = None, short: int = 0) -> Any:
    """A pandas frame or a mapping of columns. Past ``short`` lazy rows, only those ``wanted``."""
    if isinstance(data, pd.DataFrame | Mapping):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if is_dask(data):
        raise KstatError(
            "This function cannot take a Dask DataFrame; pass data.compute(). Only kernel_test, "
            "mmd_test, energy_test, hsic_test, dcov_test and hsnic_test run on partitions."
        )
    if _library(data) == "pyarrow" and is_table(data):
        if len(set(data.column_names)) < data.num_columns:
            raise KstatError("Some columns share a name; give each its own.")
        return dict(zip(data.column_names, data.columns, strict=True))
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        # All columns come from one query, as two queries need not order their rows alike.
        rows = frame.head(short + 1).collect()
        if len(rows) > short:
            used = [key for key in rows.columns if wanted and tidy_text(key) in wanted]
            rows = (frame.select(*used) if wanted and len(used) >= len(wanted) else frame).collect()
        return as_table(rows.to_native())
    if isinstance(frame, nw.DataFrame):
        return {series.name: series.to_native() for series in frame.iter_columns()}
    advice = (
        "Read the file first, as with pandas.read_csv()."
        if isinstance(data, str)
        else "Name arrays in a dict, as in {'x': x, 'y': y}."
    )
    raise KstatError(
        f"data must be a frame or a dict of arrays; got {type(data).__name__}. {advice}"
    )


def read_any(name: str, values: Any) -> Column:
    """Type a column of any library, or a frame as one variable of several columns."""
    if is_table(values):
        return _from_table(name, values)
    if _library(values) == "polars" and hasattr(values, "dtype"):
        return _from_polars(name, values)
    if _library(values) == "pyarrow" and hasattr(values, "null_count"):
        return _from_arrow(name, values)
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        return _from_arrow(name, getattr(values, "array", values).__arrow_array__())
    return read_column(name, values)


def _from_table(name: str, table: Any) -> Column:
    table = as_table(table)
    headings = tuple(map(name_level, table))
    if isinstance(table, pd.DataFrame) and set(table.dtypes) <= {np.dtype(float)}:
        return replace(read_column(name, table.to_numpy()), headings=headings)
    parts = [read_any(name, values) for _, values in table.items()]
    if len(parts) == 1:
        return parts[0]
    for heading, part in zip(headings, parts, strict=True):
        if part.levels is not None or part.values.dtype.kind in "mM":
            raise KstatError(
                f"{name!r} is one variable of several columns, so it must hold only numbers, and "
                f"{heading!r} does not. Give that column its own entry, or make it the index."
            )
    floats = [
        p.values if p.missing is None else np.where(p.missing, np.nan, p.values.T).T for p in parts
    ]
    matrix = np.column_stack(floats).astype(float) if parts else np.empty((0, 0))
    return replace(read_column(name, matrix), headings=headings)


def _from_polars(name: str, series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum) and series.null_count() < len(series):
        text, ordered = series.cast(pl.String), dtype == pl.Enum
        labels = (dtype.categories if ordered else text.drop_nulls().unique()).to_list()
        codes = text.replace_strict(labels, [*range(len(labels))], return_dtype=pl.Int32)
        return from_labels(
            name,
            codes.fill_null(-1).to_numpy(),
            labels,
            ordered=ordered,
            declared=dtype != pl.String,
        )
    if str(dtype).endswith("Int128"):
        return read_column(name, np.array(series.to_list(), dtype=object))
    if dtype.is_integer() and series.null_count():
        filled = series.fill_null(0).to_numpy()
        return read_column(name, np.ma.masked_array(filled, series.is_null().to_numpy()))
    return replace(read_column(name, series.to_numpy()), zone=getattr(dtype, "time_zone", None))


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    kind = array.type
    if pa.types.is_run_end_encoded(kind):
        return _from_arrow(name, pc.run_end_decode(array))
    if pa.types.is_interval(kind):
        spans = array.to_pylist()
        if any(span and span.months for span in spans):
            raise KstatError(
                f"{name!r} counts months, which have no one length. Convert it to days."
            )
        return read_column(
            name, [s and pd.Timedelta(days=s.days, nanoseconds=s.nanoseconds) for s in spans]
        )
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return read_column(name, array.to_pandas())
    if pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()):
        return read_column(name, pd.arrays.ArrowExtensionArray(array))
    if not pa.types.is_dictionary(kind):
        is_list = (
            pa.types.is_list(kind)
            or pa.types.is_large_list(kind)
            or pa.types.is_fixed_size_list(kind)
        )
        return read_column(
            name, array.to_numpy() if is_list else np.fromiter(array.to_pylist(), object)
        )
    # Each chunk has its own dictionary, which may hold a null. Unless it is ordered, its order is
    # that in which the labels first came, and means nothing.
    labels: list[Any] = []
    codes = [np.empty(0, np.int64)]
    for chunk in array.chunks:
        own = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        codes.append(np.where(own < 0, -1, own + len(labels)))
        labels += chunk.dictionary.to_pylist()
    is_text = any(isinstance(label, str) for label in labels)
    merged, distinct = pd.factorize(
        pd.Series(labels, dtype=object), sort=not (kind.ordered or is_text)
    )
    return from_labels(
        name,
        np.append(merged, -1)[np.concatenate(codes)],
        [name_level(label) for label in distinct],
        ordered=kind.ordered,
        declared=True,
        keeps_order=not is_text,
    )
