"""The page's sections on several terms, fit, series and Bayes' rule."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "anova",
        "Level and power",
        "Several terms, and spread",
        """
        `anova` stands beside the permuted F of PERMANOVA, both with 199 draws. In the random
        designs, two factors make cells of 3 to 30 rows, the smaller cells have the larger spread,
        and the other terms are active. No constant was tuned on them, nor on the small, wide groups
        other than the first. The tables of effects and of `dispersion_test`, which stands beside
        the F test of the plain distances, had a part in the design.
        """,
        (
            "simulate anova-untuned --runs 300 --peer-runs 50 --seed 11",
            "simulate anova-skewed --runs 1000 --peer-runs 100 --seed 11",
            "simulate anova-power --runs 100 --seed 11",
            "simulate dispersion-level dispersion-power --runs 150 --seed 11",
        ),
        rank=42,
    ),
    Section(
        "fit",
        "Level and power",
        "Goodness of fit",
        """
        All tests have 199 draws. The laws' parameters are fitted, except in the Stein test. In one
        column the peer is the Shapiro-Wilk test, and in five it is `mvnorm.etest` of R's energy.
        "Mixed" columns have been multiplied by a fixed matrix. No constant was tuned on these
        departures.
        """,
        (
            "simulate fit-level --runs 150 --seed 11",
            "simulate fit-untuned --runs 100 --seed 11",
            "simulate fit-untuned-5 --runs 60 --seed 11",
        ),
        rank=44,
    ),
    Section(
        "series",
        "Level and power",
        "Serial dependence, and a change",
        """
        All tests have 199 draws. `serial_test` stands beside the Ljung-Box test on 12 lags. The
        series that do not change have 50 to 800 rows. No constant was tuned on them, though one
        like the quarterly series had a part in the design. The last two tables
        show what `changepoint_test` pays for allowing autocorrelation where there is none, and the
        most power that a test can have while it holds its level on one kind of memory.
        """,
        (
            "simulate serial-level --runs 200 --seed 11",
            "simulate serial-power --runs 50 --seed 11",
            "simulate change-untuned --runs 300 --seed 11",
            "simulate change-independent --runs 200 --seed 11",
            "change-envelope",
        ),
        rank=46,
    ),
    Section(
        "granger",
        "Level and power",
        "The nonlinear Granger test",
        """
        The test is `kernel_test("y ~ lag(x) | lag(y)", time="t")`, on autocorrelated series of 200
        rows, or on several shorter ones.
        """,
        ("simulate granger-level --runs 100 --seed 11", "simulate granger-power --runs 20"),
        rank=48,
    ),
    Section(
        "change-intervals",
        "Intervals",
        "The time of a change",
        """
        `changepoint_test` looks for one change at the 5% level. Where it finds one, its 95%
        interval should hold the true time. A step is given in standard deviations (sd) of the
        series. The test's constants were tuned on these kinds of change.
        """,
        ("change-intervals --runs 80 --seed 11",),
        rank=60,
    ),
    Section(
        "bayes",
        "Intervals",
        "Kernel Bayes' rule",
        """
        The table gives the root mean square errors of the posterior's mean, standard deviation and
        distribution function, from 3,000 simulations whose parameters do not follow the prior.
        Beside each is that of rejection ABC on the same simulations, which is given the true ratio
        of the two laws and its best tolerance. These problems had a part in the design.
        """,
        ("bayes --runs 5",),
        rank=70,
    ),
    Section(
        "speed-anova",
        "Speed",
        "`anova` beside vegan",
        """
        These are processor seconds on one thread, given a matrix of Bray-Curtis dissimilarities in
        which every term is active. `anova` makes its default 9,999 draws, and `adonis2` its default
        999. On 2,000 rows `adonis2` is given 49, and the ratio scales its time to 999.
        """,
        ("vegan speed",),
        rank=60,
    ),
]
