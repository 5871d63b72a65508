"""A block of variables becomes points under a kernel, chosen by the variables' types."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kstat.arrays import Floats
from kstat.checks import require_choice
from kstat.codes import dense_codes, midranks
from kstat.errors import KstatError
from kstat.formula import Block, Variable
from kstat.inference.options import OneBandwidth, OneKernel, Options, per_block
from kstat.kernels import (
    NAMES,
    Delta,
    Distance,
    Function,
    Gaussian,
    Hamming,
    Kernel,
    Spectrum,
)
from kstat.kernels.base import AnovaFactor, Product
from kstat.kernels.block import KernelBlock
from kstat.kernels.delta import Groups
from kstat.kernels.inner import Inner
from kstat.kernels.points import Points
from kstat.kernels.radial import Smooth
from kstat.kernels.scaling import NARROW_GAP, WIDE_GAP
from kstat.kernels.supplied import Precomputed
from kstat.kernels.text import fingerprints, reading
from kstat.masses import Masses

# Derived: a Gaussian kernel at the median bandwidth is about 0.6 + 0.4·k, for a centred k with
# diagonal 1.
LIFT = 2 / 3


def embed_blocks(
    blocks: tuple[Block, ...], options: Options, *, fit: bool = True, masses: Masses | None = None
) -> list[KernelBlock]:
    """Each block under its share of the options. A search starts from the median bandwidth."""
    embeddings, unused = _embedded(blocks, options, fit, masses)
    if unused:
        raise KstatError(next(iter(unused.values())))
    return embeddings


def without_unused(blocks: tuple[Block, ...], options: Options) -> Options:
    """The options, less a kernel, a bandwidth or an exponent that serves none of these blocks."""
    usual: dict[str, Any] = {"kernel": None, "bandwidth": "median", "exponent": 1.0}
    if all(getattr(options, name) == value for name, value in usual.items()):
        return options
    return replace(options, **{name: usual[name] for name in _embedded(blocks, options, False)[1]})


def _embedded(
    blocks: tuple[Block, ...], options: Options, fit: bool, masses: Masses | None = None
) -> tuple[list[KernelBlock], dict[str, str]]:
    """The embeddings, and why each option that they do not use has no meaning."""
    kernels = per_block("kernel", options.kernel, len(blocks))
    bandwidths = per_block(
        "bandwidth", "median" if options.searches else options.bandwidth, len(blocks)
    )
    embeddings = [
        embed(*task, scale=options.scale, exponent=options.exponent, fit=fit, masses=masses)
        for task in zip(blocks, kernels, bandwidths, strict=True)
    ]
    return embeddings, dict(_unused(blocks, embeddings, kernels, bandwidths, options))


def embed(
    block: Block,
    kernel: OneKernel = None,
    bandwidth: OneBandwidth = "median",
    *,
    scale: bool = True,
    exponent: float = 1.0,
    fit: bool = True,
    masses: Masses | None = None,
) -> KernelBlock:
    """The block under ``kernel``, times the usual kernel of each type that it does not read."""
    chosen = as_kernel(kernel, exponent)
    if chosen is not None and bandwidth != "median":
        chosen = chosen.with_bandwidth(float(bandwidth))
    points = block_points(block, masses)
    texts = [v.values for v in block.variables if v.kind == "text"]
    if isinstance(chosen, Delta):
        points = _as_levels(points)
    parts = _typed_parts(points, chosen, bandwidth, bool(texts))
    tables = [_table_kernel(v, chosen, exponent) for v in block.variables if v.is_matrix]
    if tables or texts:
        points = replace(points, positions=np.arange(points.n), signature=_signature(tables, texts))
    if parts == [Hamming()] and chosen != Hamming() and len(block.variables) == 1:
        parts = [Delta()]
    if len(parts) + len(tables) > 1:
        # A matrix or a text may leave most rows unrelated, and would erase the other terms.
        parts = [AnovaFactor((part,), LIFT) if part.reads == {"table"} else part for part in parts]
        parts += [AnovaFactor((table.normalised(),), LIFT) for table in tables]
    else:
        parts += tables
    whole = reading(_product(parts), texts)
    points = scaled_for(whole, points, scale)
    return KernelBlock(whole.fit(points) if fit else whole, points, block.name)


def scaled_for(kernel: Kernel, points: Points, scale: bool) -> Points:
    """The points in the units in which a kernel, not yet fitted, is to read them."""
    if any(map(_needs_own_units, kernel.leaves)):
        return points
    is_among_others = scale and points.width + len(points.nominal) > 1
    gap = NARROW_GAP if is_among_others else WIDE_GAP
    if not any(map(_sees_moments, kernel.leaves)):
        return points.standardised(scale, gap)
    return points.standardised(scale) if scale or kernel.ignores_origin else points


def embed_groups(groups: Variable, masses: Masses | None = None) -> KernelBlock:
    """Group labels under the kernel against which HSIC is MMD."""
    points = Points(len(groups.values), nominal=(groups.values,), masses=masses)
    return KernelBlock(Groups().fit(points), points, groups.name)


def block_points(block: Block, masses: Masses | None = None) -> Points:
    """The block's numeric, ordinal and nominal columns, in their own units."""
    variables = block.variables

    def numbers(variable: Variable) -> Floats:
        if variable.kind == "numeric" or masses is None:
            return variable.values
        return midranks(variable.codes, mass=masses.values)[:, None]

    n = len(variables[0].values)
    parts = tuple(numbers(v) for v in variables if v.kind in ("numeric", "ordinal"))
    return Points(
        n,
        # Short columns cost less to copy than to visit one by one.
        (np.hstack(parts),) if len(parts) > n else parts,
        tuple(v.values for v in variables if v.kind == "nominal"),
        masses=masses,
    )


def as_kernel(kernel: OneKernel, exponent: float = 1.0) -> Kernel | None:
    """The kernel that a name or a function stands for."""
    if kernel is None or isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type):
        raise KstatError(f"kernel is a class; write {kernel.__name__}() to make a kernel of it")
    if callable(kernel):
        return Function(kernel)
    if not isinstance(kernel, str):
        raise KstatError(
            f"kernel must be a name, a kstat.kernels object or a function; found a "
            f"{type(kernel).__name__}. A precomputed matrix goes in the data, as gram(K) or dist(D)"
        )
    name = kernel.lower().replace("é", "e").replace(" ", "_").replace("-", "_")
    require_choice("kernel", name, NAMES)
    return Distance(exponent) if name == "distance" else NAMES[name]


def _typed_parts(
    points: Points, chosen: Kernel | None, bandwidth: OneBandwidth, has_text: bool
) -> list[Kernel]:
    present = {"numeric"} if points.numeric else set()
    present |= {"nominal"} if points.nominal else set()
    present |= {"table"} if has_text else set()
    parts = [chosen] if chosen is not None and chosen.reads & present else []
    unread = present - (parts[0].reads if parts else set())
    if "numeric" in unread:
        parts.append(Gaussian(bandwidth))
    if "table" in unread:
        parts.append(Spectrum())
    if "nominal" in unread:
        # Beside a kernel in the user's own units, this one too takes nothing from the sample.
        is_fixed = any(_needs_own_units(leaf) for part in parts for leaf in part.leaves)
        parts.append(Hamming((1.0,) * len(points.nominal) if is_fixed else ()))
    return parts


def _as_levels(points: Points) -> Points:
    """All columns crossed into one of levels, whose delta kernel has an exact factor."""
    columns = [*points.nominal, *(column for part in points.numeric for column in part.T)]
    if not columns or (len(columns) == 1 and points.nominal):
        return points
    return Points(points.n, nominal=(dense_codes(*columns),), masses=points.masses)


def _table_kernel(variable: Variable, chosen: Kernel | None, exponent: float) -> Precomputed:
    if variable.kind == "gram":
        return Precomputed.from_gram(variable.values, variable.name)
    power = chosen.exponent if isinstance(chosen, Distance) else exponent
    return Precomputed.from_distances(variable.values, power)


def _signature(tables: list[Precomputed], texts: Sequence[Iterable[str]]) -> Floats:
    norms = (np.linalg.norm(table.matrix, axis=1) for table in tables)
    return np.asarray(sum([*norms, *map(fingerprints, texts)]))


def _product(parts: list[Kernel]) -> Kernel:
    return parts[0] if len(parts) == 1 else Product(tuple(parts))


def _sees_moments(kernel: Kernel) -> bool:
    """Whether it compares means or higher moments, which bending far values would change."""
    return isinstance(kernel, Inner) or kernel == Distance(2)


def _needs_own_units(kernel: Kernel) -> bool:
    return isinstance(kernel, Function) or (
        isinstance(kernel, Smooth) and kernel.bandwidth != "median"
    )


def _unused(
    blocks: tuple[Block, ...],
    embeddings: list[KernelBlock],
    kernels: tuple[OneKernel, ...],
    bandwidths: tuple[OneBandwidth, ...],
    options: Options,
) -> Iterator[tuple[str, str]]:
    """An option given once must serve some block; one given for each block must serve its own."""
    chosen = [as_kernel(kernel, options.exponent) for kernel in kernels]
    # A matrix or a text brings its own distances.
    has_distances = [not block.has_columns for block in blocks]
    kernel_served = [
        kernel is None
        or (distances and isinstance(kernel, Distance))
        or bool({type(leaf) for leaf in kernel.leaves} & {type(leaf) for leaf in e.kernel.leaves})
        for kernel, e, distances in zip(chosen, embeddings, has_distances, strict=True)
    ]
    bandwidth_served = [
        width == "median"
        or any(getattr(leaf, "bandwidth", None) == width for leaf in e.kernel.leaves)
        for width, e in zip(bandwidths, embeddings, strict=True)
    ]
    for name, served in (("kernel", kernel_served), ("bandwidth", bandwidth_served)):
        value = getattr(options, name)
        if not (all if isinstance(value, tuple | list) else any)(served):
            idle = embeddings[served.index(False)]
            yield (
                name,
                (
                    f"{name}={value!r} has no meaning for {idle.name}, which takes the "
                    f"{idle.kernel.title} kernel as it stands; leave it out"
                ),
            )
    leaves = [leaf for embedding in embeddings for leaf in embedding.kernel.leaves]
    has_dist = any(v.kind == "dist" for block in blocks for v in block.variables)
    if options.exponent != 1 and not (has_dist or Distance(options.exponent) in leaves):
        yield (
            "exponent",
            (
                'exponent has meaning only for dist(), or for columns under kernel="distance"; '
                "leave it out"
            ),
        )
