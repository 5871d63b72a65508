"""The page's sections on the conditional tests."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "conditional-level",
        "Level and power",
        "The conditional test, where z has an intricate effect",
        """
        Both sides follow one effect of z, which is drawn afresh for each data set, and they are
        independent given z. Nothing was tuned on these six families. RCIT is causal-learn's. The
        boosted GCM uses scikit-learn's gradient boosting at its defaults, cross-fitted in five
        folds. The peers ran on few data sets, which is enough to show rates far above 5%.
        `kci_test` misses its level on the second family with 300 rows, which are too few to place
        so many jumps.
        """,
        (
            "simulate conditional-fresh-300 --runs 150 --peer-runs 8 --seed 11",
            "simulate conditional-fresh-2000 --runs 100 --peer-runs 3 --seed 11",
        ),
        rank=22,
    ),
    Section(
        "conditional-large",
        "Level and power",
        "The conditional test: the same effects on many rows",
        """
        Whatever a regression misses counts for more as the rows grow. So few data sets can show
        only a gross failure; read the mean.
        """,
        tuple(
            f"simulate conditional-fresh-20000 --runs 20 --peer-runs 2 --seed 11 --only {names}"
            for names in (
                "tiles_3 largest_column_5 bands_4_heavy",
                "beats_5 attention_6_binary capped_product_6_counts",
            )
        ),
        rank=24,
    ),
    Section(
        "conditional-quiet",
        "Level and power",
        "The conditional test: the same effects with little noise",
        """
        Here both outcomes are normal, and z explains 99% of their variance. What a regression
        leaves is then mostly its own error.
        """,
        (
            "simulate conditional-fresh-quiet-300 --runs 60 --peer-runs 4 --seed 11",
            "simulate conditional-fresh-quiet-2000 --runs 30 --peer-runs 2 --seed 11",
        ),
        rank=25,
    ),
    Section(
        "conditional-real",
        "Level and power",
        "The conditional test on real tables",
        """
        Each data set takes real values of z. Each gets a y from a row with a like z, and an x from
        another such row, so that the two are independent given z. No table was tuned on.
        """,
        ("simulate conditional-real --runs 80 --peer-runs 8 --seed 11",),
        rank=26,
    ),
    Section(
        "conditional-power",
        "Level and power",
        "The power of the conditional test",
        """
        In the first two tables z has three columns and a mild, smooth effect, so that the peers
        have a chance of holding their level. The last table adds a linear relation to the six
        intricate effects above. It leaves out the peers, which reject there without one. Nothing
        was tuned on these problems. RCIT draws its features without a seed, so its figures vary.
        """,
        (
            "simulate conditional-mild conditional-relations --runs 100 --peer-runs 15 --seed 11",
            "simulate conditional-fresh-power --runs 30 --seed 11",
        ),
        rank=28,
    ),
    Section(
        "conditional-few",
        "Level and power",
        "The conditional test on few rows",
        """
        Sixty rows are too few to learn the six intricate effects, and the first table shows how
        often what is missed passes for dependence. The second shows what the guards against that
        cost where all effects are linear, beside the analysis of covariance (ANCOVA). Its problems
        had a part in the design.
        """,
        (
            "simulate conditional-fresh-60 --runs 300 --peer-runs 8 --seed 11",
            "simulate conditional-few-power --runs 300 --seed 11",
        ),
        rank=30,
    ),
    Section(
        "conditional-designs",
        "Level and power",
        "Conditional tests with clusters, series, weights and permutations",
        """
        These problems had a part in the design. Under informative weights about 600 rows are drawn
        with chances that depend on y, x and z, so that the sample is dependent and the population
        is not. `hsconic_test` and `hsnic_test` make 39 draws.
        """,
        (
            "simulate conditional-clusters conditional-series --runs 100 --seed 11",
            "simulate conditional-weights --runs 30 --no-peers --summary --seed 11",
            "simulate norms --runs 40 --only linear_1 wave_2 shared_scale strong --seed 11",
        ),
        rank=32,
    ),
    Section(
        "conditional-invariance",
        "Level and power",
        "One answer to one conditional question",
        """
        Random questions are asked of 12 real tables, under seven sets of options in turn, and then
        asked again in ways that mean the same. A figure is the largest change of a p-value, as a
        share of itself. Given categories alone the test permutes, so there the seed matters as
        much as the Monte Carlo error of its draws.
        """,
        ("invariance --questions 200 --seed 11", "invariance --questions 0 --studies 8 --seed 11"),
        rank=34,
    ),
    Section(
        "speed-conditional",
        "Speed",
        "The conditional tests",
        """
        KCI and RCIT are causal-learn's, and the boosted GCM is cross-fitted in five folds. RCIT is
        the peer where the effect of z is absent or linear, since it holds its level only there.
        Where the effect is intricate, `kci_test` fits up to some 400 functions of z to each side on
        all the rows. `hsconic_test` has no peer in Python.
        """,
        ("speed kci hsconic",),
        rank=40,
    ),
]
