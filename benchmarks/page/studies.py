"""The page's sections on many tests at once, and on the methods beyond testing."""

from benchmarks.page import Section

SECTIONS = [
    Section(
        "multiplicity",
        "Level and power",
        "Many tests at once",
        """
        The error rate of `screen` and `pairwise` is the share of false findings under
        Benjamini-Hochberg (BH), and otherwise the chance of any. It should be at most 5%. The
        columns are in turn normal, lognormal, rounded, rare binary, zero-inflated and binary, and
        half of them have a tenth missing. The "groups" are six of 6 to 40 rows, of which one
        differs in location and spread. The designs with pairs of columns had a part in setting the
        guard on the limit law.

        The last table sets `pairwise`, which first gives each pair a quick test, beside the full
        test of every pair. Of the sixteen skewed groups, one each is shifted, narrow, wide and
        bimodal. It has too few runs to tell the error rate.
        """,
        (
            "multiplicity 'pairs of 12' response strata groups --runs 100",
            "multiplicity 'pairs of 60' numeric two --runs 40",
            "multiplicity sixteen --runs 8",
        ),
        rank=56,
    ),
    Section(
        "kdr-selection",
        "Level and power",
        "Dimension reduction and selection",
        """
        Each problem has 10 normal predictors, 300 rows and 10 data sets. These problems had a part
        in the design. The first table gives the sine of the largest angle between the true subspace
        and that of `kdr`, which is 0 for an exact answer and 1 for a missed direction. SIR is
        sliced inverse regression with ten slices. The second counts the data sets in which
        `select_variables` chooses exactly the right variables. The third gives the mean numbers
        that it finds in 5 wide data sets, where four variables matter, or two.
        """,
        ("learning kdr selection",),
        rank=58,
    ),
    Section(
        "causal-graphs",
        "Level and power",
        "Causal graphs",
        """
        These are 12 random graphs with as many edges as variables, nonlinear effects and 1,000
        rows. They had a part in the design. An edge is wrong if it is missing, extra, or directed
        otherwise than the true independences imply. The peer is the PC search with KCI of
        causal-learn 0.1.4.8. Its answers and processor times are stored with the benchmark, and
        `--peer` measures them again.
        """,
        ("learning graphs",),
        rank=60,
    ),
    Section(
        "sorting-text",
        "Level and power",
        "Sorting, and text",
        """
        The first table gives the share of 100 normal points that `kernel_sort` matches with their
        shuffled and rotated copies, in 10 data sets. The last gives the rejections of `hsic_test`
        on 50 English messages of GNU coreutils: in 20 samples beside their translations, and in
        200 beside shuffled ones. Placeholders, options and numbers were removed.
        """,
        ("learning sorting text",),
        rank=62,
    ),
    Section(
        "speed-studies",
        "Speed",
        "Many columns, groups or variables",
        """
        SciPy gives only each column's statistic and p-value. `screen` also checks each column,
        decides whether the t distribution is safe for it, adjusts the p-values and makes a table.
        The data are noise, except for the graphs and where the title says otherwise.
        """,
        ("speed study",),
        rank=40,
    ),
]
