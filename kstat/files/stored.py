"""Formats that store each column's type: Parquet, Feather, and those of Stata, SPSS, SAS and R."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kstat.errors import KstatError
from kstat.files.arrow import read_arrow
from kstat.files.options import Wanted


def _read_labelled(reader: str, path: Path, wanted: Wanted) -> pd.DataFrame:
    """A column whose values all have labels becomes a factor; any other keeps its numbers."""
    import pyreadstat

    read = partial(getattr(pyreadstat, reader), str(path))
    about = read(metadataonly=True)[1]
    used = wanted.among(about.column_names, about.number_rows or 0)
    values, about = read(usecols=used)
    frame = pd.DataFrame(values)
    # pyreadstat gives a duration as a time of day, which starts again after 24 hours.
    if clocks := [name for name in used if pd.api.types.infer_dtype(frame[name]) == "time"]:
        raw = read(usecols=clocks, disable_datetime_conversion=True)[0]
        frame[clocks] = raw[clocks].apply(pd.to_timedelta, unit="ms" if "dta" in reader else "s")
    for name, labels in about.variable_value_labels.items():
        if name in frame and frame[name].dropna().isin(list(labels)).all():
            codes = sorted(frame[name].dropna().unique())
            levels = list(dict.fromkeys(labels[code] for code in codes))
            is_ordinal = about.variable_measure.get(name) == "ordinal"
            frame[name] = pd.Categorical(frame[name].map(labels), levels, ordered=is_ordinal)
    return frame


def _read_rds(path: Path, wanted: Wanted) -> pd.DataFrame:
    import rdata

    classes = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    whole_frame = classes["data.frame"]

    def used_columns(columns: Any, attributes: Any) -> Any:
        flat = {str(name): _flat(values) for name, values in columns.items()}
        flat = {name: values for name, values in flat.items() if values is not None}
        names = wanted.among(list(flat), max(map(len, flat.values()), default=0))
        return whole_frame({name: flat[name] for name in names}, attributes)

    frame = rdata.read_rds(
        path, constructor_dict={**classes, **_R_TYPES, "data.frame": used_columns}
    )
    if not isinstance(frame, pd.DataFrame):
        raise KstatError(f"{path} holds no data frame. Save as.data.frame() of it.")
    return frame.reset_index(drop=True)


def _flat(values: Any) -> Any:
    """The column, or None for a list or a matrix. scale() leaves a matrix of one column."""
    shape = getattr(values, "shape", ())
    return values if len(shape) == 1 else np.ravel(values) if shape[1:] == (1,) else None


def _span(values: Any, unit: str) -> pd.TimedeltaIndex:
    numbers: Any = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    return pd.TimedeltaIndex(pd.to_timedelta(numbers * _SECONDS[unit], unit="s"))


_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
# The classes that rdata would leave as bare numbers. The lowest integer64 means NA.
_R_TYPES: dict[str | bytes, Callable[[Any, Any], Any]] = {
    "Date": lambda days, _: (pd.Timestamp(0, unit="s") + _span(days, "days")).array,
    "POSIXct": lambda seconds, _: (pd.Timestamp(0, unit="s") + _span(seconds, "secs")).array,
    "difftime": lambda values, attributes: _span(values, attributes["units"][0]).array,
    "integer64": lambda bits, _: pd.arrays.IntegerArray(
        bits.view("i8"), bits.view("i8") == -(2**63)
    ),
}
# For each suffix, the library that it needs and its reader.
READERS: dict[str, tuple[str, Callable[[Path, Wanted], Any]]] = {
    **dict.fromkeys([".parquet", ".pq"], ("pyarrow", partial(read_arrow, "parquet"))),
    **dict.fromkeys([".feather", ".arrow"], ("pyarrow", partial(read_arrow, "feather"))),
    **dict.fromkeys([".sav", ".zsav"], ("pyreadstat", partial(_read_labelled, "read_sav"))),
    ".dta": ("pyreadstat", partial(_read_labelled, "read_dta")),
    ".sas7bdat": ("pyreadstat", partial(_read_labelled, "read_sas7bdat")),
    ".xpt": ("pyreadstat", partial(_read_labelled, "read_xport")),
    ".rds": ("rdata", _read_rds),
}
