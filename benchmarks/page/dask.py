"""The page's sections on Dask and on large files."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "dask",
        "Level and power",
        "On Dask",
        """
        `kernel_test` sees the same rows as a [Dask DataFrame](dask.md) and in memory. For Dask they
        are sorted by the last variable of the formula and cut into uneven partitions. One of these
        is empty, and each of a few groups has a partition to itself.

        So few rows would be fetched and tested in memory. That is switched off here, and the sample
        has 2,000 rows. The table is therefore coarser than on real sizes. A test of single columns
        makes 199 draws. The problems of many columns had a part in the design. The
        last table sums up 28 families of effects, such as trees, fields and ripples.
        """,
        (
            "simulate dask-power --runs 10 --seed 11",
            "simulate dask-level --runs 30 --seed 11 --no-peers",
            "simulate dask-intricate --runs 3 --seed 11 --summary",
        ),
        rank=64,
    ),
    Section(
        "speed-dask",
        "Speed",
        "On a Dask cluster",
        """
        `kernel_test` reads Parquet files of a million rows each, on a `LocalCluster` of two workers
        that have one thread and 2 GB each. `site` has 8 categories, and `z` is numeric. The growth
        is the time relative to that for the fewest rows. The memory is the most that a process has
        held up to that row of the table. The workers do not trim their memory, as the page on
        [Dask](dask.md) advises.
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
