"""What each classical test does, for a paper's methods section, and whose work it is."""

from kstat.results import About

WELCH = About(
    "The groups' means were compared by Welch's test, which allows each group its own variance.",
    (
        "Welch, B. L. (1947). The generalization of 'Student's' problem when several different "
        "population variances are involved. Biometrika 34, 28–35.",
        "Welch, B. L. (1951). On the comparison of several mean values: an alternative approach. "
        "Biometrika 38, 330–336.",
    ),
)
SANDWICH = About(
    "The groups' means were compared in an additive model, with a mean for each stratum where "
    "there were any. As in Welch's test, each group had its own variance or covariance, in each "
    "stratum; for rows alone in their group and stratum it came from the variation between strata.",
    (
        WELCH.references[0],
        "Pashley, N. E. and Miratrix, L. W. (2021). Insights on variance estimation for blocked "
        "and matched pairs designs. Journal of Educational and Behavioral Statistics 46, 271–296.",
    ),
)
WALD_TYPE = About(
    "The differences were weighted by the inverse of their covariance, and referred to Hotelling's "
    "law on estimated degrees of freedom.",
    (
        "Krishnamoorthy, K. and Yu, J. (2004). Modified Nel and Van der Merwe test for the "
        "multivariate Behrens-Fisher problem. Statistics & Probability Letters 66, 161–169.",
    ),
)
ANOVA_TYPE = About(
    "The rows being few for the number of differences, the groups' sum of squares was divided by "
    "its estimated mean under the null, on Box's degrees of freedom. Several responses were first "
    "whitened by their total covariance.",
    (
        "Brunner, E., Dette, H. and Munk, A. (1997). Box-type approximations in nonparametric "
        "factorial designs. Journal of the American Statistical Association 92, 1494–1502.",
    ),
)
LINEAR_MODEL = About(
    "The groups' means were compared in a linear model with one error variance, and with a mean "
    "for each stratum or pair where there were any.",
    ("Student (1908). The probable error of a mean. Biometrika 6, 1–25.",),
)
MANOVA = About(
    "The groups' mean vectors were compared by Pillai's trace, which for two groups is equivalent "
    "to Hotelling's T². The groups were taken to share one covariance matrix.",
    (
        "Hotelling, H. (1931). The generalization of Student's ratio. Annals of Mathematical "
        "Statistics 2, 360–378.",
        "Pillai, K. C. S. (1955). Some new test criteria in multivariate analysis. Annals of "
        "Mathematical Statistics 26, 117–121.",
    ),
)
WILCOXON = About(
    "The two groups were compared by Wilcoxon's test on mid-ranks: the rank sum, or for pairs the "
    "signed ranks. Strata, if any, were ranked apart and weighted as by van Elteren.",
    (
        "Wilcoxon, F. (1945). Individual comparisons by ranking methods. Biometrics Bulletin 1, "
        "80–83.",
        "Hodges, J. L. and Lehmann, E. L. (1963). Estimates of location based on rank tests. "
        "Annals of Mathematical Statistics 34, 598–611.",
    ),
)
KRUSKAL = About(
    "The groups' mean ranks were compared by the Kruskal-Wallis test, corrected for ties. Strata, "
    "if any, were ranked apart, which for complete blocks is Friedman's test.",
    (
        "Kruskal, W. H. and Wallis, W. A. (1952). Use of ranks in one-criterion variance "
        "analysis. Journal of the American Statistical Association 47, 583–621.",
    ),
)
SMIRNOV = About(
    "The two groups were compared by the largest gap between their distribution functions.",
    (
        "Smirnov, N. (1948). Table for estimating the goodness of fit of empirical distributions."
        " Annals of Mathematical Statistics 19, 279–281.",
    ),
)
RUNS = About(
    "The groups were compared by the number of runs of one group in the pooled order, averaged "
    "over the orders of tied values. Few runs speak against the null.",
    (
        "Wald, A. and Wolfowitz, J. (1940). On a test whether two samples are from the same "
        "population. Annals of Mathematical Statistics 11, 147–162.",
    ),
)
FRIEDMAN_RAFSKY = About(
    "The groups were compared along the minimum spanning tree of the pooled rows: by the edges "
    "that join different groups, or by Smirnov's statistic in the order of a walk through it.",
    (
        "Friedman, J. H. and Rafsky, L. C. (1979). Multivariate generalizations of the "
        "Wald-Wolfowitz and Smirnov two-sample tests. Annals of Statistics 7, 697–717.",
    ),
)
PEARSON = About(
    "Linear association was measured by Pearson's correlation, between the residuals of a linear "
    "regression on the conditioning variables where there were any.",
    (
        "Fisher, R. A. (1915). Frequency distribution of the values of the correlation "
        "coefficient in samples from an indefinitely large population. Biometrika 10, 507–521.",
    ),
)
WIDER_THAN_FISHER = About(
    "The rows being far from normal, Fisher's interval was widened by the delta method, with half "
    "a row added in each corner of a 2 by 2 table or of rows that mostly lie on one line.",
    (
        "Steiger, J. H. and Hakstian, A. R. (1982). The asymptotic distribution of elements of a "
        "correlation matrix: theory and application. British Journal of Mathematical and "
        "Statistical Psychology 35, 208–215.",
    ),
)
SPEARMAN = About(
    "Monotonic association was measured by the correlation of mid-ranks, between the residuals of "
    "a linear regression on the conditioning variables' ranks where there were any.",
    (
        "Spearman, C. (1904). The proof and measurement of association between two things. "
        "American Journal of Psychology 15, 72–101.",
    ),
)
KENDALL = About(
    "Monotonic association was measured by Kendall's tau-b, over the pairs of rows that share a "
    "stratum where there were strata.",
    ("Kendall, M. G. (1938). A new measure of rank correlation. Biometrika 30, 81–93.",),
)
CHATTERJEE = About(
    "How far the left variable is a function of the right was measured by Chatterjee's xi, "
    "averaged over the orders of tied values of the right.",
    (
        "Chatterjee, S. (2021). A new coefficient of correlation. Journal of the American "
        "Statistical Association 116, 2009–2022.",
    ),
)
PEARSON_TABLE = About(
    "The contingency table was compared with the product of its margins by Pearson's statistic, "
    "added over the strata where there were any.",
    ("Agresti, A. (2013). Categorical Data Analysis, 3rd edition. Wiley.",),
)
MANTEL_HAENSZEL = About(
    "The tables' departures from independence were added over the strata and judged by the "
    "Cochran-Mantel-Haenszel statistic, without continuity correction.",
    (
        "Mantel, N. and Haenszel, W. (1959). Statistical aspects of the analysis of data from "
        "retrospective studies of disease. Journal of the National Cancer Institute 22, 719–748.",
    ),
)
POWER_DIVERGENCE = About(
    "The contingency table was compared with the product of its margins by a power divergence, "
    "added over the strata where there were any.",
    (
        "Cressie, N. and Read, T. R. C. (1984). Multinomial goodness-of-fit tests. Journal of the"
        " Royal Statistical Society B 46, 440–464.",
    ),
)
KRASKOV = About(
    "Mutual information, in nats, was estimated from nearest neighbours in the maximum norm, "
    "within strata where there were any. Rows tied with the last neighbour counted as neighbours.",
    (
        "Kraskov, A., Stögbauer, H. and Grassberger, P. (2004). Estimating mutual information. "
        "Physical Review E 69, 066138.",
    ),
)
RESHEF = About(
    "Dependence was measured by the maximal information coefficient: the largest normalised "
    "mutual information that a search finds among grids of bounded size.",
    (
        "Reshef, D. N. et al. (2011). Detecting novel associations in large data sets. Science "
        "334, 1518–1524.",
    ),
)
FUNCTIONAL = About(
    "Dependence was measured by the canonical correlations between B-spline bases on the ranks of "
    "the two sides, after Dauxois and Nkiet; the statistic is n times the sum of their squares."
)
