"""The page's sections on the classical tests."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "classical-level",
        "Level and power",
        "The classical tests",
        """
        Each test has its default null, and makes 199 draws where it permutes. Ties make a test
        conservative. `python -m benchmarks simulate` lists a panel for each of the other tests.
        """,
        ("simulate classical-groups classical-association --runs 400 --seed 3",),
        rank=50,
    ),
    Section(
        "unequal-variances",
        "Level and power",
        "`t_test` with unequal variances",
        """
        There are 23 designs, with groups of as few as three rows, strata, matched sets or several
        responses. For the level, the groups' standard deviations differ 4 to 10 times. For the
        power they are equal, which suits the pooled test best. One constant was chosen on three of
        the designs.
        """,
        (
            "simulate classical-unequal --runs 400 --seed 3 --summary",
            "simulate classical-unequal-power --runs 100 --seed 3 --summary",
        ),
        rank=52,
    ),
    Section(
        "classical-survey",
        "Level and power",
        "Classical tests with weights, clusters or covariates",
        """
        Each cell is the level in 400 data sets. CV is the weights' standard deviation over their
        mean. The columns are `t_test` of a normal, a skewed and a binary response, `cor_test`, and
        `chisq_test` of two tables. The plain sandwich is the usual survey t-test, of the normal
        response. The rules were developed on these designs, with other random numbers, except for
        the one with a cell seldom sampled. There the sample often holds none of that cell's heavy
        rows, and the tests of events and tables reject too often.

        The second table is for `t_test` with a covariate, in trials with arms of the sizes shown,
        beside the classical analysis of covariance.
        """,
        ("classical-survey --runs 400 --seed 3",),
        rank=54,
    ),
    Section(
        "classical-intervals",
        "Intervals",
        "The effect of a classical test",
        """
        A cell gives the percentage of 95% intervals that cover the true effect, in 300 data sets.
        Phi is the correlation of two binary variables, t a difference in means, and the shift is
        Hodges and Lehmann's. The textbook's interval is that of `null="asymptotic"`. The default's
        rules were developed on these cases.
        """,
        ("classical-intervals --runs 300",),
        rank=20,
    ),
    Section(
        "classical-speed",
        "Speed",
        "The classical tests beside SciPy",
        """
        These are processor times for one call. kstat is given arrays, or a formula and a DataFrame,
        and SciPy arrays. The rows are those of all the groups together.
        """,
        ("classical-speed small", "classical-speed large"),
        rank=30,
    ),
]
