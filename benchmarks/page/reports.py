"""The page's sections on `contrast` and on reports."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "contrast",
        "Intervals",
        "Differences between groups",
        """
        The tables give the percentage of `contrast`'s 95% intervals and bands that cover the truth.
        Beside them stands the interval for the mean from least squares on the group and z, with
        statsmodels' robust standard errors; for pairs it is the paired t interval. The ratio is the
        median width of `contrast`'s interval for the mean over that of this one.

        The first table has no covariates. Those of the second act linearly, except on the binary
        response. In the third, a nonlinear function of z is drawn anew for each data set, and
        drives both the group and the response. It has 800 rows unless stated, and no constant was
        tuned on it. Least squares is bound to fail there: it shows how strong the confounding is.
        """,
        ("contrast plain --runs 200", "contrast design --runs 100", "contrast fresh --runs 40"),
        rank=60,
    ),
    Section(
        "reports",
        "Speed",
        "Reports",
        """
        Each is the first report in a fresh process. Its time includes matplotlib's import and the
        effect's interval, but not the test.
        """,
        ("reports --rows 1000 100000",),
        rank=90,
    ),
]
