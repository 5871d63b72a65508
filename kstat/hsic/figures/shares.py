"""Which variables and which rows carry a kernel statistic."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.formula import Block
from kstat.hsic.figures.sample import Subsample
from kstat.kernels.features import densify
from kstat.kernels.points import Points
from kstat.render.figures import Axis, Dots, Figure, Intervals, Layer, Panel, Rule, row_bars
from kstat.render.numbers import capitalised, listing, percent
from kstat.results.plot_columns import Column, some_rows
from kstat.results.wording import plain

_MOST_COLUMNS = 300
_MOST_BARS = 12
# Rows times columns squared, since each column's shuffle evaluates the kernel on all columns.
_SHUFFLE_WORK = 4e6


def row_shares(data: Subsample) -> Floats | None:
    """Σⱼ KᵢⱼLᵢⱼ / Σᵢⱼ KᵢⱼLᵢⱼ for each row i, where K and L are the centred Gram matrices."""
    y, x = (side.features for side in data.sides)
    terms = np.vecdot(y @ (y.T @ x), x)
    return terms / terms.sum() if terms.sum() > 1e-9 * np.abs(terms).sum() else None


def rows_figure(data: Subsample) -> Figure | None:
    """The rows' shares of the statistic, in the data's order."""
    shares = row_shares(data)
    if shares is None:
        return None
    # A row of the data with a count or a weight has been repeated.
    positions, repeats = np.unique(data.model.rows[data.rows], return_inverse=True)
    n, shares = len(positions), np.bincount(repeats, shares).astype(float)
    # Terms of both signs all but cancel in a weak effect, so shares of their sum would pass 100%.
    shares /= shares[shares > 0].sum()
    order = np.argsort(-shares, kind="stable")
    top = order[: min(3, n // 4 or 1)]
    shown = np.setdiff1d(np.concatenate([some_rows(n, 600), order[:40], order[-20:]]), top)
    layers: list[Layer] = [
        Dots(positions[shown], shares[shown]),
        Rule(y=0),
        Dots(positions[top], shares[top], color="accent", size=6.5, label="largest"),
    ]
    names = listing([str(position) for position in positions[top]])
    against = int(np.count_nonzero(shares < -1e-9 / n))
    adding = (
        f"Of {n:,} rows, {against:,} {'runs' if against == 1 else 'run'} against the pattern."
        if against
        else "No row runs against the pattern."
    )
    caption = (
        f"If a few rows stood far above the others, the result would rest on them. {adding} The "
        f"most comes from {'rows' if len(top) > 1 else 'row'} {names} of the data, counted from "
        f"0, with {percent(float(shares[top].sum()))} of all that the rows add to the statistic."
    )
    axes = (
        Axis("position in the data", unit="integer"),
        Axis("share of what is added", unit="percent"),
    )
    return Figure(
        "Each row's share of the statistic", caption + data.remark(), [Panel(layers, *axes)]
    )


def _shuffled(points: Points, block: Block, order: Integers) -> Iterator[tuple[str, Points]]:
    """The points with each column in turn in another order."""
    names = [n for v in block.variables if v.kind in ("numeric", "ordinal") for n in v.column_names]
    nominal = [v for v in block.variables if v.kind == "nominal"]
    if (len(names), len(nominal)) != (points.width, len(points.nominal)):
        return
    for column, name in enumerate(names):
        mixed = np.hstack(points.numeric)
        mixed[:, column] = mixed[order, column]
        yield plain(name), replace(points, numeric=(mixed,))
    for at, (variable, codes) in enumerate(zip(nominal, points.nominal, strict=True)):
        others = (*points.nominal[:at], codes[order], *points.nominal[at + 1 :])
        yield plain(variable.name), replace(points, nominal=others)


def variable_losses(data: Subsample, at: int) -> list[tuple[str, float, float]]:
    """For each column of a side, the share of the statistic that its shuffle loses, and the error.

    This is permutation importance. With φ and ψ the features of this side and the other, C their
    cross-covariance and φ* the features after the shuffle, row i loses ψᵢ'C(φᵢ − φᵢ*)/‖C‖². Its C
    comes from the other half of the rows, so that noise averages 0.
    """
    own, other = data.sides[at], data.sides[1 - at]
    width = len(own.columns)
    if not 1 < width <= _MOST_COLUMNS or min(data.half.sum(), (~data.half).sum()) < 4:
        return []
    rows = some_rows(
        len(data.rows), int(np.clip(_SHUFFLE_WORK / (width * (width + 40)), 200, 20_000))
    )
    fits = [
        other.features[half].T @ own.features[half] / half.sum() for half in (data.half, ~data.half)
    ]
    partner = other.features[rows]
    slopes = np.where(data.half[rows, None], partner @ fits[1], partner @ fits[0])
    total = np.sum(((fits[0] + fits[1]) / 2) ** 2)
    if not total > 0:
        return []
    points = own.block.points.take(rows)
    before = densify(own.feature_map(points))
    order = np.random.default_rng(0).permutation(len(rows))
    losses = []
    for name, mixed in _shuffled(points, data.model.blocks[at], order):
        lost = np.vecdot(before - densify(own.feature_map(mixed)), slopes) / total
        losses.append((name, float(lost.mean()), float(lost.std() / np.sqrt(len(lost)))))
    return sorted(losses, key=lambda loss: -loss[1])


def _losses(data: Subsample, at: int) -> list[tuple[str, float, float]]:
    if at not in data.losses:
        data.losses[at] = variable_losses(data, at)
    return data.losses[at]


def important_columns(data: Subsample, at: int) -> list[Column]:
    """The columns of a side whose shuffle clearly lowers the statistic, the largest loss first."""
    named = {column.name: column for column in data.sides[at].columns}
    clear = (name for name, lost, error in _losses(data, at) if lost > 2.5 * error)
    return [named[name] for name in clear if name in named]


def variables_figure(data: Subsample) -> Figure | None:
    """How much of the statistic goes when each column is shuffled."""
    panels, sentences = [], []
    for at in (0,) if data.groups else (0, 1):
        if not (losses := _losses(data, at)):
            continue
        names, lost, errors = map(np.array, zip(*losses[:_MOST_BARS], strict=True))
        layers: list[Layer] = [row_bars(lost, at), Rule(x=0)]
        if data.has_independent_rows:
            low, high = lost - 2 * errors, lost + 2 * errors
            layers.append(Intervals(np.arange(len(lost)), low, high, color="ink", horizontal=True))
        across = Axis("share of the statistic lost", unit="percent")
        cut = f"The first {len(names)} of {len(losses)} columns" if len(losses) > len(names) else ""
        panels.append(Panel(layers, across, Axis(categories=names.tolist()), cut))
        side = "" if data.groups else ("On the left, ", "On the right, ")[at]
        if data.is_clear and lost[0] > 2 * errors[0]:
            finding = f"shuffling {names[0]} loses the most, about {percent(lost[0])}."
        else:
            finding = "no single variable stands out from the noise."
        sentences.append(side + finding if side else capitalised(finding))
    if not panels:
        return None
    sentences.insert(
        0, "Each bar is the part of the statistic that goes if one column is shuffled."
    )
    sentences.append(
        "Variables that act together each lose the same part, so shares need not add up."
    )
    if data.has_independent_rows:
        sentences.append("Lines span two standard errors each way.")
    return Figure(
        "Each variable's share of the statistic", " ".join(sentences) + data.remark(), panels
    )
