"""The page's section on the time of every public function."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "functions",
        "Speed",
        "Every function",
        """
        Each function is run with its defaults on three numbers of rows, and on one to four columns.
        The figures are CPU seconds of one run, summed over the threads, after a small warm-up.
        *Call* is the function on a DataFrame, and *Report* is the HTML report of its result. *CSV*
        is the command line, which reads a file, calls the function and prints the result.
        """,
        ("functions",),
        rank=85,
    ),
]
