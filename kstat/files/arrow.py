"""Parquet and Feather, in one frame or, beyond memory, in Dask's partitions."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from kstat.files.cells import read_cells
from kstat.files.options import FileOptions, Wanted
from kstat.runtime.memory import ALWAYS_FITS, usable_memory

# A test in memory holds Arrow's copy of each value, pandas' and its own, and some vectors besides.
VALUE_BYTES, ROW_BYTES = 32, 100
# A partition gathers row groups until it has so many values. Each thread holds one.
PARTITION_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class _ColumnReader:
    """Reads these ``columns``. ``keys`` has the values of folders such as dose=0.5, by text."""

    columns: list[str]
    keys: dict[str, "pd.Series[Any]"]

    def __call__(self, files: Any) -> pd.DataFrame:
        import pyarrow as pa

        # With a null among them, whole numbers would become floats and lose digits.
        exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        table = files.to_table(self.columns)
        frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, types_mapper=exact.get)
        for key, values in self.keys.items():
            frame[key] = values.reindex(frame[key]).array
        return frame


def read_arrow(form: str, path: Path, wanted: Wanted) -> Any:
    """The wanted columns of a file or a folder of this ``form``."""
    import pyarrow as pa
    from pyarrow.dataset import dataset, get_partition_keys

    files = dataset(path, format=form, partitioning="hive")
    names = [name for name in files.schema.names if not name.startswith("__index_level_")]
    columns = wanted.among(names, n := files.count_rows())
    folders = [get_partition_keys(part.partition_expression) for part in files.get_fragments()]
    keys = {}
    for key in set().union(*folders) & set(columns):
        if pa.types.is_string(files.schema.field(key).type):
            texts = sorted({folder.get(key) or "" for folder in folders})
            cells = pd.Series(texts, dtype="string", name=key)
            values = read_cells(cells, FileOptions(sep=","), {"."}, as_labels=True)
            keys[key] = pd.Series(values, texts)
    reader, size = _ColumnReader(columns, keys), n * (VALUE_BYTES * len(columns) + ROW_BYTES)
    if not (form == "parquet" and wanted.partition and size > ALWAYS_FITS):
        return reader(files)
    if size <= usable_memory():
        return reader(files)
    if find_spec("dask") is None:
        wanted.partition(f"{path} may not fit in memory. If it does not: pip install kstat[dask]")
        return reader(files)
    wanted.partition(f"{path} is too large for memory, so it is read as a Dask DataFrame.")
    return _partitioned(files, reader)


def _partitioned(files: Any, reader: _ColumnReader) -> Any:
    import dask
    import dask.dataframe as dd
    from dask.delayed import delayed
    from pyarrow.dataset import FileSystemDataset

    def piece(groups: list[Any]) -> Any:
        return FileSystemDataset(groups, files.schema, files.format, files.filesystem)

    runs: list[list[Any]] = []
    room = 0
    for group in (group for part in files.get_fragments() for group in part.split_by_row_group()):
        if room <= 0:
            runs.append([])
            room = PARTITION_VALUES
        runs[-1].append(group)
        room -= group.row_groups[0].num_rows * len(reader.columns)
    pieces = [delayed(reader.__call__)(piece(run)) for run in runs]
    # Dask would make text of all objects, such as decimals and lists.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(pieces, meta=reader(piece([])), verify_meta=False)
