"""Which groups differ."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from kstat.arrays import Integers
from kstat.auto import makes_strata, with_possible_bandwidth
from kstat.codes import rows_by_code
from kstat.conditional import run_kci
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame, as_groups
from kstat.grams.routes import Rank
from kstat.hsic.methods import MMD
from kstat.hsic.pipeline import kernel_problem, run
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import Bandwidth, Cluster, KernelChoice, NaAction, NullChoice, Seed
from kstat.inference.problem import Problem
from kstat.inference.result import NO_DRAWS_NOTE
from kstat.inference.scheme import ResamplingScheme, strata_of
from kstat.registry import lookup
from kstat.render.text import omission_notes
from kstat.results import About, Table
from kstat.results.groups import GroupSummary
from kstat.results.wording import noun
from kstat.studies.directions import SignedEffects, group_differences, signed_effects
from kstat.studies.family_table import family_table
from kstat.studies.multiplicity import FamilyOptions, HypothesisFamily, PairResult, with_distances
from kstat.studies.sifting import SIFTED_DRAWS, can_sift, sifted, sifting_notes

MOST_GROUPS = 1000


@entry_point
@documented(cite=("benjamini1995", "besag1991", "gretton2012", "holm1979", "westfall1993"))
def pairwise(
    formula: str,
    data: Any,
    *,
    test: str = "kernel",
    adjust: str = "holm",
    alpha: float = 0.05,
    kernel: KernelChoice = None,
    bandwidth: Bandwidth | None = None,
    scale: bool | None = None,
    exponent: float = 1.0,
    null: NullChoice = "auto",
    n_resamples: int | None = None,
    rng: Seed = None,
    rank: Rank = "auto",
    cluster: Cluster = None,
    time: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Test each pair of groups for equal distributions, and adjust for the number of pairs.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ group"``, or ``"y ~ group | z"`` to compare at equal z.
    test : "kernel", "mmd" or "energy", default "kernel"
        Each pair gets `kernel_test`, `mmd_test` or `energy_test` on its own rows. Under max-T the
        first is the second. Among over 50 pairs of small groups, a quick permutation test spares
        `kernel_test` those that are far from significance; their ``null`` is "quick permutation".
    adjust : "holm", "BH", "maxT", "bonferroni", "BY" or "none", default "holm"
        Holm and max-T hold the chance of any false finding to ``alpha``; BH holds their
        expected share.
    alpha : float, default 0.05
        The level at which an adjusted p-value is significant.
    bandwidth, scale : optional
        As in the chosen test, whose defaults they have; but a named ``kernel`` takes the median
        bandwidth unless "adaptive" is asked for.
    n_resamples : int, optional
        The most draws of any one test. By default, as many as the adjustment needs.
    {shared}

    Returns
    -------
    Table
        A row a pair, the strongest first: ``group1``, ``group2``, ``n``, ``statistic``, ``effect``,
        ``p_value``, ``p_adjusted``, ``significant`` and ``null``. Then the second group's mean less
        the first's: its ``measure``, ``estimate``, ``conf_low``, ``conf_high`` and ``direction``.

    Notes
    -----
    k groups make m = k(k − 1)/2 pairs, each tested by the maximum mean discrepancy (Gretton et al.
    2012) or the energy distance. With the p-values in order, p₍₁₎ ≤ … ≤ p₍ₘ₎, the adjusted ones
    are the lesser of 1 and

        Holm:   max_{j≤i} (m − j + 1)·p₍ⱼ₎
        BH:     min_{j≥i} m·p₍ⱼ₎/j
        max-T:  max_{j≤i} P*(max_{l≥j} T*₍ₗ₎ ≥ T₍ⱼ₎).

    Here T₍₁₎ ≥ … ≥ T₍ₘ₎ are the statistics, each standardised over the permutations, and P* is the
    share of the permutations, which all pairs have in common. Under the other adjustments a pair
    gets more draws while few have reached its statistic, after Besag and Clifford (1991).

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> table = kstat.pairwise("body_mass_g ~ species", penguins, rng=1).tidy()
    >>> table.loc[~table["significant"], ["group1", "group2"]].values.tolist()
    [['Adelie', 'Chinstrap']]
    """
    plan = FamilyOptions.of(pairwise, locals())
    found = lookup(test, among=("kernel", "mmd", "energy"))
    name, chosen = found.short_name, found.measure or MMD
    call = _fitted(plan, name)
    model = call.model_frame(groups=True)
    levels = model.blocks[1].variables[0].levels
    if len(levels) > MOST_GROUPS:
        raise KstatError(
            f"{model.blocks[1].name} makes {len(levels):,} groups, and pairwise takes at most "
            f"{MOST_GROUPS:,}; merge some, or use kernel_test if its values are measurements"
        )
    if model.given is not None and makes_strata(model):
        model = replace(model, given=Block((as_groups(model.given),)))
        by_regression = False
    else:
        by_regression = model.given is not None and name == "kernel" and plan.adjust != "maxT"
    call = call if by_regression else with_possible_bandwidth(call)
    strata = None if by_regression else strata_of(model, call.name)[1]
    abouts: dict[int, About] = {}
    pairs = np.column_stack(np.triu_indices(len(levels), 1))
    members = rows_by_code(model.blocks[1].variables[0].values)

    def rows_of(pair: int) -> Integers:
        return np.sort(np.concatenate([members[group] for group in pairs[pair]]))

    def attempt(pair: int, call: Call) -> PairResult:
        part = _two_groups(model, rows_of(pair))
        result = run_kci(call, part) if by_regression else run(chosen, call, part)
        abouts[pair] = result.about
        return PairResult.of(result)

    def member(pair: int, call: Call) -> tuple[Problem, Integers]:
        rows = rows_of(pair)
        return kernel_problem(chosen, call, _two_groups(model, rows)), rows

    def signed(tests: Integers) -> SignedEffects:
        known = dict(enumerate(group_differences(model, pairs, plan.alpha)))
        return signed_effects(
            lambda pair: model.take(rows_of(pair)), tests, call, plan.alpha, known
        )

    family = HypothesisFamily(plan, call, levels, pairs)
    if plan.adjust == "maxT":
        family.permute_jointly(ResamplingScheme(model.n, strata), member)
    elif name == "kernel" and can_sift(plan, model):
        family.resample(attempt, sifted(family, model, members), start=SIFTED_DRAWS)
        model = reduce(ModelFrame.noted, sifting_notes(family), model)
    else:
        family.resample(attempt)
    if by_regression and n_resamples is not None and not family.draws.any():
        model = model.noted(NO_DRAWS_NOTE)
    given = f", given {model.given.name}" if model.given else ""
    # The pairs' tests may differ in details, such as the null. The strongest speaks for all.
    about = abouts[min(sorted(abouts), key=family.pvalue.__getitem__)] if abouts else chosen.about
    table = family_table(
        family,
        ("group1", "group2"),
        "differ",
        f"Which groups of {model.blocks[1].name} differ in {model.blocks[0].name}{given}?",
        About("Each pair of groups was tested on its own rows.") + about,
        (*model.notes, *omission_notes(model.n_dropped, noun(model))),
        signed,
        factor=model.blocks[1].name,
    )
    differ = bool(table.frame["significant"].any())
    summary = GroupSummary.of(model, differ, plan.alpha, groups=True)
    if summary and differ:  # The widest gap may be that of a pair which is not significant.
        first, second = (levels.index(table.frame[key].iloc[0]) for key in ("group1", "group2"))
        summary = replace(summary, pair=(first, second))
    return replace(table, groups=summary)


def _fitted(plan: FamilyOptions, name: str) -> Call:
    """The call with the defaults of the named test."""
    call = plan.call
    if name == "energy":
        return with_distances(call, name)
    if plan.adjust == "maxT":
        if call.options.searches:
            raise KstatError(
                'adjust="maxT" needs one bandwidth; leave bandwidth out, or use "holm"'
            )
        return call
    is_open = name == "kernel" and not {"kernel", "bandwidth"} & call.changed.keys()
    return call.with_options(bandwidth="adaptive") if is_open else call


def _two_groups(model: ModelFrame, rows: Integers) -> ModelFrame:
    part = model.take(rows)
    if part.cases < 3:
        raise KstatError("each has a single row")
    if all(variable.is_constant for variable in part.blocks[0].variables):
        raise KstatError(f"{part.blocks[0].name} has one and the same value in both groups")
    return part
