"""A column of any library becomes numbers, times or labels, with a mask of what is missing."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kstat.arrays import Booleans, Integers
from kstat.codes import dense_codes
from kstat.errors import KstatError, first_few
from kstat.formula.terms import tidy_text
from kstat.runtime.partitions import ON_PARTITIONS, is_dask

# Without a day, only recent years count: 1001-01 is a site and a subject.
ISO_DATE = re.compile(
    r"(?:1[89]|20)\d\d-\d\d|\d{4}-\d\d-\d\d"
    r"(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<offset>Z|[-+]\d\d(?::?\d\d)?)?)?"
)
# A time of day, or a duration as pandas writes it.
_ISO_TIME = re.compile(r"(?:-?\d{1,4} days \+?)?\d\d:[0-5]\d:[0-5]\d(?:\.\d+)?")
_TABLES, _LABELLED = (dict, pd.DataFrame, Mapping), (pd.Series, pd.Index)


@dataclass(eq=False)
class RawColumn:
    """A column on all rows, which may share memory with the caller's.

    ``values`` holds numbers, booleans, dates or durations, or else codes into ``levels``.
    ``declared`` says that the caller made it a category, so its labels are meant as labels.
    Dates with a ``zone`` are held in UTC; it is "" if they came with several. ``index`` and
    ``headings`` label the rows and columns of an entry of a dict.
    Dates that were read from text keep it as ``text``.
    """

    name: str
    values: NDArray[Any]
    missing: Booleans | None
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    declared: bool = False
    notes: tuple[str, ...] = ()
    zone: Any = None
    index: pd.Index | None = None
    headings: tuple[str, ...] = ()
    text: "RawColumn | None" = None

    @property
    def is_measured(self) -> bool:
        """Whether it is one column of plain numbers."""
        return self.levels is None and self.values.ndim == 1 and self.values.dtype.kind in "iuf"

    @property
    def is_empty(self) -> bool:
        return self.missing is not None and bool(self.missing.all())

    def codes(self) -> Integers:
        """A number from 0 for each distinct value of a single column, missing ones being alike."""
        codes = pd.factorize(self.values)[0]
        return codes if self.missing is None else dense_codes(np.where(self.missing, -1, codes))

    def present(self, end: int | None = None) -> NDArray[Any]:
        """The values that are not missing, in the rows before ``end``."""
        return self.values[:end] if self.missing is None else self.values[:end][~self.missing[:end]]


def read_column(name: str, values: Any) -> RawColumn:
    """Type a column of any library, or a frame as one variable of several columns."""
    if isinstance(values, RawColumn):
        return values
    if isinstance(values, _LABELLED) and isinstance(values.dtype, np.dtype):
        values = values.to_numpy()
    if type(values) is np.ndarray:
        return _from_array(name, values)
    if is_table(values):
        return _from_table(name, values)
    if _library(values) == "polars" and hasattr(values, "dtype"):
        return _from_polars(name, values)
    if _library(values) == "pyarrow" and hasattr(values, "null_count"):
        return _from_arrow(name, values)
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        return _from_arrow(name, getattr(values, "array", values).__arrow_array__())
    if isinstance(values, _LABELLED):
        values = values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension(name, values)
    mask = np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else None
    return _from_array(name, values, mask)


def _from_array(name: str, values: Any, mask: Booleans | None = None) -> RawColumn:
    array = _as_array(name, values)
    if array.dtype.kind in "OUST":
        objects = array.astype(object, copy=False)
        return _from_objects(name, objects if mask is None else np.where(mask, np.nan, objects))
    return _from_numbers(name, array, mask)


def as_table(data: Any, wanted: Collection[str] | None = None, short: int = 0) -> Any:
    """A pandas frame or a mapping of columns. Past ``short`` lazy rows, only those ``wanted``."""
    if isinstance(data, _TABLES):
        return data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if is_dask(data):
        raise KstatError(
            "This function cannot take a Dask DataFrame; pass data.compute(). These run on "
            f"partitions, given a formula: {', '.join(ON_PARTITIONS)}."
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
        "Load it into a frame first."
        if isinstance(data, str)
        else "Name arrays in a dict, as in {'x': x, 'y': y}."
    )
    raise KstatError(
        f"data must be a frame or a dict of arrays; got {type(data).__name__}. {advice}"
    )


def _as_array(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "Uf" and isinstance(values, list | tuple):
            # NumPy would spell a NaN as "nan", and round long integers to hold one.
            is_exact = array.dtype.kind == "f" and not (np.abs(array) >= 2**53).any()
            array = array if is_exact else np.asarray(values, dtype=object)
    except ValueError:
        raise KstatError(f"The rows of {name!r} differ in length.") from None
    if array.ndim == 0 or 0 in array.shape[1:]:
        raise KstatError(
            f"{name!r} must be a dense array with one entry a row; got {type(values).__name__} "
            f"of shape {array.shape}."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _from_numbers(name: str, array: NDArray[Any], mask: Booleans | None = None) -> RawColumn:
    if array.dtype.kind not in "biufmM":
        raise KstatError(
            f"{name!r} has the type {array.dtype}, which cannot be tested. "
            "Convert it to real numbers, dates or labels."
        )
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] in "YM":
        array = array.astype(f"{array.dtype.kind}8[s]")
    if mask is not None and array.ndim > 1:
        array, mask = np.where(mask, np.nan, array), None
    missing = np.isnan(array) if array.dtype.kind in "fmM" else None
    if mask is not None:
        missing = mask if missing is None else missing | mask
    if array.ndim > 1:
        width = int(np.prod(array.shape[1:]))
        array = array.reshape((len(array), width) if width > 1 else len(array))
        missing = None if missing is None else missing.reshape(-1, width).any(axis=1)
    has_gaps = missing is not None and np.count_nonzero(missing)
    return RawColumn(name, array, missing if has_gaps else None)


def _from_extension(name: str, values: Any) -> RawColumn:
    dtype = values.dtype
    if isinstance(values, pd.Categorical):
        labels = [name_level(level) for level in values.categories]
        return from_labels(
            name, values.codes, labels, ordered=bool(dtype.ordered), declared=True, keeps_order=True
        )
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(name, values.to_timestamp())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return replace(_from_numbers(name, values.tz_convert(None).to_numpy()), zone=dtype.tz)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = values.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_numbers(name, filled, np.asarray(values.isna()))
    if dtype.type is str:
        codes, labels = values.factorize()
        return from_labels(name, codes, labels.tolist())
    return read_column(name, np.asarray(values))


def _from_objects(name: str, objects: NDArray[Any]) -> RawColumn:
    absent = pd.isna(objects)
    present = objects[~absent]
    kind = pd.api.types.infer_dtype(present, skipna=False)
    if objects.ndim > 1 and objects.size == len(objects):
        return _from_objects(name, objects.ravel())
    if kind == "boolean" or (kind == "integer" and np.abs(present).max() < 2**63):
        filled = np.where(absent, 0, objects).astype(bool if kind == "boolean" else np.int64)
        return _from_numbers(name, filled, absent)
    try:
        if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            floats = np.where(absent, np.nan, objects).astype(np.float64)
            if kind == "integer" and len(set(present)) > len(np.unique(floats[~absent])):
                raise OverflowError("they need more than 64 bits")
            return _from_numbers(name, floats)
        if objects.ndim > 1:
            raise TypeError("a variable of several columns must hold numbers")
        return _from_other_objects(name, objects, absent, kind)
    except KstatError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise KstatError(
            f"{name!r} holds values such as {first_few(present[:2])} that cannot be tested "
            f"({error}). Convert it to numbers, dates or labels."
        ) from None


def _from_other_objects(name: str, objects: NDArray[Any], absent: Booleans, kind: str) -> RawColumn:
    first = objects[absent.argmin()]
    if kind in ("date", "datetime", "datetime64"):
        zones = {str(z): z for z in {getattr(day, "tzinfo", None) for day in objects[~absent]}}
        if len(zones) > 1 and "None" in zones:
            raise TypeError("only some have a time zone")
        zone = zones.popitem()[1] if len(zones) == 1 else ""
        return replace(read_column(name, pd.to_datetime(objects, utc=True)), zone=zone)
    if kind in ("timedelta", "timedelta64"):
        return read_column(name, pd.to_timedelta(objects))
    if kind == "time":
        clock = ["NaT" if gap else str(time) for time, gap in zip(objects, absent, strict=True)]
        return read_column(name, pd.to_timedelta(clock))
    if kind == "period":
        return read_column(name, pd.PeriodIndex(objects))
    if kind == "complex":
        raise TypeError("they are complex")
    if isinstance(first, list | np.ndarray):
        vectors = np.full((len(objects), *np.shape(first)), np.nan)
        vectors[~absent] = np.stack(list(objects[~absent]))
        return read_column(name, vectors)
    codes, labels = pd.factorize(objects)
    return from_labels(name, codes, [name_level(label) for label in labels])


def from_labels(
    name: str,
    codes: Integers,
    labels: list[str],
    *,
    ordered: bool = False,
    declared: bool = False,
    keeps_order: bool = False,
) -> RawColumn:
    """Merge labels that differ only by padding, and count a blank one as missing."""
    tidy = [tidy_text(label) for label in labels]
    distinct = [label for label in dict.fromkeys(tidy) if label]
    notes: tuple[str, ...] = ()
    if len(distinct) < len(tidy) - tidy.count(""):
        padded = [label for label, clean in zip(labels, tidy, strict=True) if clean != label]
        notes = (f"Labels of {name} that look alike were merged: {first_few(padded or distinct)}.",)
    # By code point but for case, so that "b" comes between "A" and "C".
    levels = (
        distinct
        if ordered or keeps_order
        else sorted(distinct, key=lambda s: (s.casefold(), s.swapcase()))
    )
    if levels != tidy:
        position = {level: code for code, level in enumerate(levels)}
        codes = np.array([*(position.get(label, -1) for label in tidy), -1])[codes]
    missing = codes < 0
    column = RawColumn(
        name, codes, missing if missing.any() else None, tuple(levels), ordered, declared, notes
    )
    return column if declared or not levels else _as_times(column, levels)


def _as_times(text: RawColumn, levels: list[str]) -> RawColumn:
    """Text that is all in ISO 8601 is the dates or the times that it spells."""
    times: Any
    if all(map(_ISO_TIME.fullmatch, levels)):
        times, zone = pd.to_timedelta(levels), None
    elif all(map(ISO_DATE.fullmatch, levels)):
        offsets = {match["offset"] for match in map(ISO_DATE.fullmatch, levels) if match}
        times = pd.to_datetime(levels, format="ISO8601", errors="coerce", utc=True).tz_convert(None)
        if times.hasnans or (len(offsets) > 1 and None in offsets):
            return text
        zone = pd.Timestamp(levels[0]).tz if len(offsets) == 1 else ""
    else:
        return text
    values = times.take(text.values, fill_value=pd.NaT).to_numpy()
    return RawColumn(text.name, values, text.missing, zone=zone, text=text)


def name_level(value: object) -> str:
    """The label of a value that is used as a level: 2.0 is "2"."""
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def is_table(value: object) -> bool:
    return hasattr(type(value), "columns") and hasattr(type(value), "shape")


def _from_table(name: str, table: Any) -> RawColumn:
    table = as_table(table)
    headings = tuple(map(name_level, table))
    if isinstance(table, pd.DataFrame) and set(table.dtypes) <= {np.dtype(float)}:
        return replace(read_column(name, table.to_numpy()), headings=headings)
    parts = [read_column(name, values) for _, values in table.items()]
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


def _from_polars(name: str, series: Any) -> RawColumn:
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


def _from_arrow(name: str, array: Any) -> RawColumn:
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
        return _from_extension(name, pd.arrays.ArrowExtensionArray(array))
    if not pa.types.is_dictionary(kind):
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return read_column(name, array.to_numpy())
        return read_column(name, np.fromiter(array.to_pylist(), object))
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
