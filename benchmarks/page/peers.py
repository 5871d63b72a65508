"""The page's comparison of speed with other packages."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "speed-peers",
        "Speed",
        "Beside other packages",
        """
        Each contender runs in a process of its own. A cell gives the median time after a warm-up,
        and the peak memory of the whole process. The last column compares kstat with the fastest
        peer.
        """,
        ("speed mmd hsic dcov energy mic",),
        rank=10,
    )
]
