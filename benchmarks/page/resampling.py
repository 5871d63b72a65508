"""The page's sections on the tests of fixed kernels, on designs, and on their speed."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "limit-law",
        "Level and power",
        "The limit law",
        """
        Above about 500 rows the tests of fixed kernels take their p-value from a limit law, if
        that is safe and quicker than permuting. Each problem here draws one to four columns a side,
        and 550 to 1,200 rows, from a real table, and shuffles one side. The level is the share of
        9,999 permutations that the law would reject. Its standard errors are 0.22, 0.10 and 0.03.
        The remaining problems were permuted by default, which is exact, or refused.

        The second table follows the law into its far tail, in its worst case: two binary variables
        whose values are just common enough for the law to be judged safe. There the true level is
        a hypergeometric sum.
        """,
        ("limit-law --problems 30",),
        rank=36,
    ),
    Section(
        "designs",
        "Level and power",
        "Designs",
        """
        These are hard cases of clusters and series, on which no constant of the methods was
        chosen. Each test is told the design by `cluster=` or `time=`, and makes 199 draws. Under a
        true null a refusal counts as no rejection. "AR 0.9" is an autoregression with that
        correlation at lag 1. Where a scenario is "given z", both columns are `kci_test`.
        """,
        (
            "simulate untuned-dependence-level --runs 100",
            "simulate untuned-dependence-power --runs 50",
        ),
        rank=38,
    ),
    Section(
        "weights",
        "Level and power",
        "Weights",
        """
        In most scenarios the weights have a standard deviation of twice their mean. In a *tilted*
        sample one group is shifted by so many standard deviations, and the weights undo that. The
        test makes 199 draws. Its constants were chosen on the first table's scenarios, with other
        random numbers.
        """,
        ("simulate weights-level --runs 100 --seed 7", "simulate weights-power --runs 50 --seed 7"),
        rank=40,
    ),
    Section(
        "kernel-intervals",
        "Intervals",
        "The effect of a kernel test",
        """
        A cell gives the share of 95% intervals that cover the true effect, for dependence of three
        strengths. In brackets are the true effect, taken as the mean estimate on twelve samples of
        8,000 rows, and the mean estimate.
        """,
        ("intervals --runs 100 --only '^(HSIC, [l2A]|dCov, [s1]|MMD, [21]|Binary, r)'",),
        rank=10,
    ),
    Section(
        "scaling",
        "Speed",
        "By the number of rows",
        """
        The tests of fixed kernels run with their defaults on normal data, with so many columns on
        each side that is not a group. Where they permute, a true null is quicker, since drawing
        then usually stops early. The time can fall with more rows, where the limit law becomes safe
        and takes the place of permutations. The last table has one column on each side.
        """,
        ("scaling", "scaling --dependent --rows 100 500 1000 2000 3000", "speed column"),
        rank=20,
    ),
    Section(
        "interrupts",
        "Speed",
        "Stopping at Ctrl-C",
        """
        Each call is interrupted after two seconds. `X` and `Y` have the number of columns shown,
        and `a` and `b` have 5,000 categories.
        """,
        ("interrupts",),
        rank=90,
    ),
]
