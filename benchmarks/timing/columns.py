"""The jobs of `speed` on single columns, which can be sorted."""

from functools import partial

from benchmarks.timing.jobs import Job, kstat_call, normal


def hyppo_chi_square(n):
    from hyppo.independence import Dcorr

    Dcorr().test(*normal(30, 1), auto=True)
    return partial(Dcorr().test, *normal(n, 1), auto=True)


COLUMN_JOBS = [
    Job(
        "column-laplace",
        "`mmd_test`, Laplace kernel, n = 2,000, 999 permutations",
        partial(kstat_call, "mmd_test", 2000, 1, kernel="laplace", n_resamples=999),
    ),
    Job(
        "column-dcov",
        "`dcov_test`, n = 2,000, default options",
        partial(kstat_call, "dcov_test", 2000, 1),
        {"hyppo's chi-square test": partial(hyppo_chi_square, 2000)},
    ),
    *(
        Job(
            f"column-gamma-{n}",
            f"`dcov_test`, n = {n:,}, gamma null",
            partial(kstat_call, "dcov_test", n, 1, null="gamma"),
            {"hyppo's chi-square test": partial(hyppo_chi_square, n)},
        )
        for n in (2000, 20_000)
    ),
]
