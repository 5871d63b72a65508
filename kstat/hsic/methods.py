"""What each kernel test is called, what it estimates, and how a paper would describe it."""

from dataclasses import replace
from functools import partial

from kstat.grams.effect import Association, two_sample_factor
from kstat.inference.problem import KernelTest, Problem
from kstat.kernels.block import KernelBlock
from kstat.kernels.supplied import Precomputed
from kstat.render.numbers import listing, number
from kstat.results import About, NullDistribution
from kstat.results.wording import terms_listed


def _discrepancy(association: Association, name: str, factor: float = 1) -> dict[str, float]:
    """For two groups, the squared distance between them; for more, from the pooled mean."""
    sizes, unbiased = association.sizes, association.unbiased
    biased_factor = unbiased_factor = factor
    is_weighted = sizes is not None and sizes.dtype.kind == "f"
    if sizes is not None and not is_weighted and sizes.min() < 2:
        unbiased = None
    if sizes is not None and len(sizes) == 2:
        biased_factor *= association.n**2 / sizes.prod(dtype=float)
        if is_weighted:
            unbiased_factor = biased_factor
        elif unbiased is not None:
            unbiased_factor *= two_sample_factor(sizes)
    estimates = {name: biased_factor * association.biased}
    if unbiased is not None:
        estimates[f"{name}_unbiased"] = unbiased_factor * unbiased
    return estimates


def _dcov(association: Association) -> dict[str, float]:
    return {
        "dCov": (4 * association.biased) ** 0.5,
        "dCor": association.correlation**0.5,
        "dCor2_unbiased": association.corrected,
    }


EFFECT = (
    " The effect size is the bias-corrected correlation between the two sides' centred matrices of "
    "similarities between rows. It is 0 when there is no effect, and at most 1."
)

MMD = KernelTest(
    "Kernel test of equal distributions (MMD)",
    "MMD",
    groups=True,
    factor=1,
    estimates=partial(_discrepancy, name="MMD2"),
    about=About(
        "The groups were compared by their maximum mean discrepancy: the statistic sums each "
        "group's size times the squared distance from its kernel mean to the pooled one." + EFFECT,
        ("gretton2012",),
    ),
)
ENERGY = KernelTest(
    "Energy test of equal distributions",
    "energy distance",
    groups=True,
    factor=2,
    estimates=partial(_discrepancy, name="energy", factor=2),
    about=About(
        "The groups were compared by their energy distance, which sets the distances between "
        "groups against those within them." + EFFECT,
        ("szekely2013",),
    ),
)
HSIC = KernelTest(
    "Kernel independence test (HSIC)",
    "HSIC",
    groups=False,
    factor=1,
    estimates=partial(_discrepancy, name="HSIC"),
    about=About(
        "Independence was tested with n times the Hilbert–Schmidt independence criterion, the "
        "squared norm of the covariance between the two sides' kernel features." + EFFECT,
        ("gretton2008",),
    ),
)
DCOV = KernelTest(
    "Distance covariance test of independence",
    "distance covariance",
    groups=False,
    factor=4,
    estimates=_dcov,
    about=About(
        "Independence was tested with n times the squared distance covariance, the mean product of "
        "the two sides' doubly centred distances." + EFFECT,
        ("szekely2007",),
    ),
)

IN_STRATA = About(
    "Rows were compared only within strata, after any numbers had been shifted to a common centre. "
    "The statistic weighs the effect that the strata share together with each stratum's own. The "
    "effect size is of the variation within strata, so it cannot be set beside that of a test "
    "without them."
)
# After a search the statistic is not the measure itself, so these only say what each kernel gives.
_SEARCHED = {
    "MMD": "The groups were compared under many kernels, each of which gives a maximum mean "
    "discrepancy (MMD): a distance between the groups' means of that kernel's features.",
    "HSIC": "Independence was tested under many pairs of kernels, each of which gives a "
    "Hilbert–Schmidt independence criterion (HSIC): the size of the covariance between the two "
    "sides' features.",
}


def with_methods(
    null: NullDistribution, problem: Problem, sides: tuple[KernelBlock, ...]
) -> NullDistribution:
    """The null, with the whole paragraph of Methods: the statistic, its kernels and its judging."""
    test, own = problem.test, null.details.about
    strata = About() if problem.scheme.strata is None else IN_STRATA
    if null.scales and test.measure in _SEARCHED:
        about = About(_SEARCHED[test.measure], test.about.references) + strata + own
        about += About(EFFECT.strip())
    else:
        kernels = listing([_kernel_phrase(side) for side in sides])
        is_scaled = bool(problem.options.scale) and any(
            side.bandwidth and side.points.numeric for side in sides
        )
        taken = f"The test took {kernels}." + " Numbers were standardised first." * is_scaled
        about = test.about + About(taken * (not null.scales)) + strata + own
    return replace(null, details=replace(null.details, about=about))


def _kernel_phrase(side: KernelBlock) -> str:
    if isinstance(side.kernel, Precomputed):
        return f"the kernel that {terms_listed(side.name)} defines"
    width = f" of bandwidth {number(side.bandwidth)}" if side.bandwidth else ""
    return f"the {side.kernel.title} kernel{width} on {terms_listed(side.name)}"
