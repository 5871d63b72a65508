"""Figures of a conditional test: what z explains, what it leaves, and where the evidence lies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from kstat.arrays import Floats
from kstat.codes import rank_quantiles
from kstat.formula import Block
from kstat.regression.projection import cbind, standardised
from kstat.render.figures import Axis, Figure, Panel, Rule, row_bars
from kstat.render.numbers import listing, p_clause, percent
from kstat.results import Figures, Law
from kstat.results.data_panels import pair_panel, trend
from kstat.results.null_figures import spectra_figure
from kstat.results.plot_columns import Column, columns, strongest
from kstat.results.wording import terms_listed

MOST_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class AdjustedSide:
    """A block, the share of it that z explains, its residuals and the rows' masses."""

    block: Block
    explained: float
    residuals: Floats
    mass: Floats | None

    @property
    def name(self) -> str:
        """The block's name."""
        return terms_listed(self.block.name)

    @property
    def is_measurement(self) -> bool:
        """Whether it is one column that can be said to rise or fall."""
        [first, *others] = self.block.variables
        is_own = first.kind in ("numeric", "ordinal") and first.recipe is not None
        return is_own and not others and len(first.column_names) == 1

    def columns(self) -> list[Column]:
        """The residuals, to draw. Each is made to rise with the column that it follows best."""
        ranks = standardised(cbind(map(rank_quantiles, self.block.columns[:MOST_COLUMNS])))
        residuals = [
            each if max(each @ ranks, key=abs) >= 0 else -each
            for each in self.residuals.T[:MOST_COLUMNS]
        ]
        if len(residuals) == 1:
            return [Column(f"residual of {self.name}", residuals[0], mass=self.mass)]
        return [
            Column(f"residual {at + 1} of {self.name}", values, mass=self.mass)
            for at, values in enumerate(residuals)
        ]


def conditional_figures(blocks: tuple[AdjustedSide, AdjustedSide], given: Block) -> Figures:
    """The views of the two regressions on z."""
    return {
        "residuals": partial(_residuals, blocks, terms_listed(given.name)),
        "explained": partial(_explained, blocks, terms_listed(given.name)),
        "given": partial(_against_given, blocks, given),
    }


def components_figure(pvalues: Mapping[str, float]) -> Figure:
    """Each component's p-value, adjusted for its share of the level."""
    evidence = -np.log10(list(pvalues.values()))
    bars = row_bars(evidence)
    panel = Panel(
        [bars, Rule(x=-np.log10(0.05), label="p = 0.05")],
        Axis("−log₁₀ p"),
        Axis(categories=list(pvalues)),
    )
    found = listing([f"{name} ({p_clause(p)})" for name, p in pvalues.items()])
    caption = (
        "The test looks for several kinds of dependence, its components. Their p-values, adjusted "
        f"for there being several, are: {found}. Longer bars are stronger evidence. Location is a "
        "relation of the means, spread one that involves variances, and detail any finer pattern."
    )
    return Figure("Kinds of dependence", caption, [panel])


def component_spectra(laws: Mapping[str, Law], are_rows_independent: bool) -> Figure | None:
    """The spectrum of each component's own limit law."""
    return spectra_figure({name: law.spectrum for name, law in laws.items()}, are_rows_independent)


def _explained(blocks: tuple[AdjustedSide, AdjustedSide], given: str) -> Figure:
    bars = row_bars([block.explained for block in blocks])
    across = Axis("variance explained", unit="percent", limits=(0, 1))
    panel = Panel([bars], across, Axis(categories=[block.name for block in blocks]))
    shares = listing([f"{percent(block.explained)} of {block.name}" for block in blocks])
    return Figure("What is adjusted away", f"The regressions on {given} explain {shares}.", [panel])


def _residuals(blocks: tuple[AdjustedSide, AdjustedSide], given: str) -> Figure | None:
    pairs = [(y, x) for y in blocks[0].columns() for x in blocks[1].columns()]
    if not pairs:
        return None
    panels = [pair_panel(*pair)[0] for pair in strongest(pairs, 2)]
    caption = (
        f"A residual is what a regression on {given} leaves of a variable, in standard deviations "
        "and with outliers drawn in. A pattern here is a relation that adjusting does not remove."
    )
    finding = ""
    if all(side.is_measurement for side in blocks) and len(pairs) == 1:
        clause = trend(*pairs[0], (blocks[0].name, blocks[1].name))
        finding = f"At equal {given}, {clause.removesuffix(')')}, of the residuals)."
    return Figure(f"The data given {given}", f"{caption} {finding}".strip(), panels, finding)


def _against_given(blocks: tuple[AdjustedSide, AdjustedSide], given: Block) -> Figure | None:
    lines = columns(given, mass=blocks[0].mass)[:MOST_COLUMNS]
    each = ([(left, z) for left in block.columns() for z in lines] for block in blocks)
    drawn = [pair_panel(*strongest(pairs, 1)[0]) for pairs in each if pairs]
    if not drawn:
        return None
    caption = (
        "Each side's residuals against the adjusting variable that shows the most in them. They "
        "should be flat: a trend that both share would mean that its effect was not fully removed."
    )
    return Figure("A check of the adjustment", caption, [panel for panel, _ in drawn])
