"""The one builder of an `HTest`, and what a result says and keeps of its data and its kernels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from kstat.checks import is_among
from kstat.formula import ModelFrame
from kstat.grams.routes import BlockPair
from kstat.inference.call import Call
from kstat.inference.options import Options
from kstat.kernels.block import KernelBlock
from kstat.kernels.features import nystrom
from kstat.kernels.inner import Linear
from kstat.kernels.points import Points
from kstat.kernels.supplied import Function, PositivePart, Precomputed
from kstat.nulls.spectral import SMALLEST_P
from kstat.results import Details, HTest, NullDistribution, Question
from kstat.results.groups import GroupSummary
from kstat.results.null import rejects
from kstat.results.wording import noun

# The features that a result keeps in place of a matrix or a function of the user's.
STORED_RANK = 100

NO_DRAWS_NOTE = "n_resamples was not used: this p-value takes no draws."
FLOOR_NOTE = (
    "The p-value is at the floor of this design: no rearrangement of these data gives a larger "
    "statistic, and more draws would not lower it. Only more independent observations could."
)


def build_result(
    call: Call,
    model: ModelFrame,
    title: str,
    null: NullDistribution,
    details: Details,
    *,
    groups: bool = False,
    aspect: str | None = None,
    asks: Question | None = None,
    claim: str = "",
    is_seeded: bool = True,
    observed: ModelFrame | None = None,
    **fields: Any,
) -> HTest:
    """A judged statistic as a result.

    ``groups``, ``aspect`` and ``claim`` shape its `Question`, unless it ``asks`` its own. Unless
    it ``is_seeded`` the seed is left out of the call's text. The ``fields`` are further ones of
    `HTest`, such as ``hypothesis``, ``estimate`` and ``interval``. If the test has shifted the
    model's numbers or weights, ``observed`` has them as they were.
    """
    details += null.details
    if null.draws is None and not null.is_joined and "n_resamples" in call.changed:
        details += Details(notes=(NO_DRAWS_NOTE,))
    if asks is None and (groups or aspect is None):
        level, is_linear = call.options.conf_level, is_among(call.options.regressor, ("linear",))
        differ, alpha = rejects(null.pvalue, level), 1 - level
        summary = GroupSummary.of(
            observed or model, differ, alpha, groups=groups, is_linear=is_linear
        )
        fields["groups"] = summary
    return HTest(
        statistic=null.observed,
        statistic_name=null.statistic_name,
        pvalue=reported_pvalue(null),
        method=", ".join(filter(None, [title, null.title])),
        data_name=data_name(model, groups),
        n=model.cases if model.partitions is None else model.partitions.n,
        n_dropped=model.n_dropped,
        noun=noun(model),
        n_effective=(observed or model).effective_size,
        null=null,
        question=replace(asks or question(model, groups, aspect), claim=claim),
        notes=(*model.notes, *details.notes, *[FLOOR_NOTE] * null.is_at_design_floor),
        seed=call.seed,
        parameters=details.parameters,
        conf_level=call.options.conf_level,
        call=call.text(is_seeded),
        about=details.about,
        figures=details.figures,
        **fields,
    )


def reported_pvalue(null: NullDistribution) -> float:
    """Never 0, and never above 1."""
    return min(max(null.pvalue, SMALLEST_P), 1.0)


def data_name(model: ModelFrame, groups: bool = False) -> str:
    """The variables as R would print them."""
    *first, last = (block.name for block in model.blocks)
    names = f"{', '.join(first)} {'by' if groups else 'and'} {last}" if first else last
    return names if model.given is None else f"{names} given {model.given.name}"


def question(model: ModelFrame, groups: bool = False, aspect: str | None = None) -> Question:
    """What a test on this model frame asks."""
    names = tuple(block.name for block in model.blocks)
    given = None if model.given is None else model.given.name
    if groups:
        return Question("groups", names, given, aspect)
    return Question("joint" if len(names) > 2 else "independence", names, given, aspect)


def kernel_parameters(
    embeddings: tuple[KernelBlock, ...], options: Options
) -> dict[str, float | str]:
    """The bandwidths, and the exponent and ε where they are set."""
    widths = {e.name: e.bandwidth for e in embeddings if e.bandwidth and not options.searches}
    if len(embeddings) == 1:
        labels = ["bandwidth"]
    elif len(embeddings) == 2:
        labels = ["bandwidth_y", "bandwidth_x"]
    else:
        labels = [f"bandwidth_{i + 1}" for i in range(len(embeddings))]
    named = zip(labels, embeddings, strict=True)
    found: dict[str, float | str] = {key: widths[e.name] for key, e in named if e.name in widths}
    if options.exponent != 1:
        found["exponent"] = options.exponent
    return found if options.epsilon is None else {**found, "epsilon": options.epsilon}


def kernel_notes(embeddings: tuple[KernelBlock, ...]) -> Iterator[str]:
    """A note on far values, and a warning for each kernel that is blind to some alternatives."""
    for embedding in embeddings:
        if (far := embedding.points.farthest()) is not None:
            yield (
                f"{embedding.name} has values far from all the others, such as {far:g}, which were "
                "drawn in, keeping their order. If they stand for missing values, make them NaN."
            )
        if any(isinstance(leaf, PositivePart) for leaf in embedding.kernel.leaves):
            yield (
                f"The dissimilarity in {embedding.name} is not of negative type, so the nearest "
                "kernel stands for it: its matrix without the negative eigenvalues."
            )
        if embedding.kernel.characteristic is False:
            yield (
                f"The {embedding.kernel.title} kernel on {embedding.name} is not characteristic: "
                "some departures from the null are invisible to it, however many rows there are."
            )


def route_parameters(approximation: tuple[int, float] | None) -> Mapping[str, float | str]:
    """The rank and the share of the trace kept, where the statistic is approximate."""
    return dict(zip(("rank", "trace_kept"), approximation, strict=True)) if approximation else {}


def stored_block(embedding: KernelBlock) -> KernelBlock:
    """The embedding, with features in place of a matrix or a function of the user's."""
    if not any(isinstance(leaf, Precomputed | Function) for leaf in embedding.kernel.leaves):
        return embedding
    features = nystrom(embedding, min(STORED_RANK, embedding.points.cases - 1)).dense(
        embedding.points
    )
    return KernelBlock(Linear(), Points.of(features, embedding.points.masses), embedding.name)


def stored_pair(pair: BlockPair) -> BlockPair:
    """The comparison of the two stored embeddings."""
    return replace(pair, y=stored_block(pair.y), x=stored_block(pair.x))
