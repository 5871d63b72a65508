"""The page's sections on Dask and on large files."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "speed-dask",
        "Speed",
        "On a Dask cluster",
        """
        `kernel_test` reads Parquet files of a million rows each, on a `LocalCluster` of two workers
        that have one thread and 2 GB each. `site` has 8 categories, and `z` is numeric. The growth
        is the time relative to that for the fewest rows. The memory is the most that a process has
        held up to that row of the table.
        """,
        ("cluster --rows 10 100",),
        rank=80,
    ),
    Section(
        "speed-csv",
        "Speed",
        "Reading a CSV file",
        """
        These are the processor seconds that the command line takes to read two columns of a
        million rows, with all its checks. Beside them stand those of `pandas.read_csv`.
        """,
        ("csv",),
        rank=81,
    ),
]
