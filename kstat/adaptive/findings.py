"""What the adaptive test found: which columns, in which region, and how large an effect.

The effect of a finding is the bias-corrected correlation of its two kernels; for two functions, the
square of their correlation. A search inflates it, so the part that the best of so many candidates
has by chance is taken off. The learnt witness is measured on rows that it has not seen.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from kstat.adaptive.columns import Columns, spread_of
from kstat.adaptive.dictionary import KernelDictionary
from kstat.adaptive.regions import binned, described
from kstat.adaptive.scan import Peak
from kstat.arrays import Floats, Integers
from kstat.codes import centred, dense_codes
from kstat.inference.problem import Effect, Problem, unit_effect
from kstat.inference.scheme import ResamplingScheme
from kstat.kernels.features import Features, densify
from kstat.kernels.scaling import standardised
from kstat.masses import mass_of, weighed
from kstat.render.figures import Axis, Figure, Panel, row_bars
from kstat.render.numbers import listing
from kstat.results import Details
from kstat.results.wording import noun, plain

# These are set by judgement, and bear on no p-value.
# The most columns that are named, that may have a region in two of them, and that get a bar.
MOST_NAMED, MOST_MAPPED, MOST_BARS = 3, 6, 12
# A kernel of more features is a linear one, which sees what the median bandwidth does.
MOST_FEATURES = 256
# The overall effect gives way to the finding's if it is less than this share of it.
SEEN = 0.25


class Finding(ABC):
    """The part of a search that gave the strongest evidence."""

    #: What its effect measures.
    measure: str

    @abstractmethod
    def told(self, problem: Problem, columns: Sequence[Columns | None]) -> Details:
        """What it is, in the user's terms."""

    @abstractmethod
    def measured(self, level: float) -> Effect | None:
        """Its effect, free of the search."""

    def reported(
        self, problem: Problem, columns: Sequence[Columns | None], overall: float
    ) -> tuple[Details, Effect | None]:
        """What the result says of it, and its effect if the ``overall`` one misses that."""
        details, effect = self.told(problem, columns), self.measured(problem.options.conf_level)
        if effect is None or overall >= SEEN * effect.estimate:
            return details, None
        note = (
            f"The effect and its interval are those of the strongest finding: {self.measure}, less "
            "what the search adds by chance. The median bandwidth on all columns gives "
            "overall_effect."
        )
        return details + Details(notes=(note,)), effect


@dataclass(frozen=True)
class Stated(Finding):
    """A finding that comes with its own words and effect."""

    text: str
    measure: str
    effect: Effect

    def told(self, problem: Problem, columns: Sequence[Columns | None]) -> Details:
        return Details(notes=(plain(self.text),), finding=plain(self.text))

    def measured(self, level: float) -> Effect:
        return self.effect


@dataclass(frozen=True, eq=False)
class Side:
    """One side's ``features``, and the ``columns`` that they read, if not all.

    ``label`` says what they are, with a place for the columns' names.
    """

    features: Features
    columns: Sequence[int]
    label: str = "{}"

    @classmethod
    def of(cls, kernels: KernelDictionary, at: int, columns: Columns | None) -> "Side":
        """The features of a dictionary's member."""
        used, names = np.flatnonzero(kernels.weights[at]), kernels.members[at].columns
        roots = sparse.diags_array(np.sqrt(kernels.weights[at, used]))
        parts = [kernels.take(rows).features[:, used] @ roots for rows in kernels.chunks]
        features = sparse.vstack(parts, format="csr") if kernels.is_sparse else np.vstack(parts)
        # The members of a single factor name its levels.
        read = [*map(columns.names.index, names)] if columns and kernels.width > 1 else []
        return cls(features, read, "the spread of {}" if kernels.members[at].is_even else "{}")


@dataclass(frozen=True, eq=False)
class Pairing(Finding):
    """The features of y and of x that go together, on the ``rows`` if not on all.

    ``weight`` is their share of the search, and their score is about chi-square on ``df`` degrees.
    """

    sides: Sequence[Side]
    scheme: ResamplingScheme
    weight: float
    df: float = 1.0
    rows: Integers | None = None

    #: Whether the rows can show in which region the effect lies.
    has_regions = True

    @classmethod
    def of_peak(cls, peak: Peak, scheme: ResamplingScheme, rows: Integers | None) -> "Pairing":
        """A scan's strongest pair of functions."""
        sweep, functions, targets = peak.sweep, peak.sweep.functions, peak.sweep.targets
        target = targets.left[:, [peak.target]]
        if functions.is_summed:
            values, count = functions.left_out_fit(target[:, 0]), len(targets)
        else:
            values, count = functions.values(slice(peak.function, peak.function + 1)), len(sweep)
        sides = [
            Side(
                centred(values, scheme.codes, mass_of(scheme.masses)),
                [*functions.owners[peak.function]],
                functions.label,
            ),
            Side(target, [*targets.owners[peak.target]], targets.label),
        ]
        return cls(sides[::-1] if sweep.side else sides, scheme, sweep.weight / count, rows=rows)

    @property
    def measure(self) -> str:  # type: ignore[override]
        is_single = all(side.features.shape[1] == 1 for side in self.sides)
        return "a squared correlation" if is_single else "the correlation of its two kernels"

    def measured(self, level: float) -> Effect | None:
        """The estimate and the lower bound lose the null's upper ``weight`` quantile."""
        y, x = (side.features for side in self.sides)
        if max(y.shape[1], x.shape[1]) > MOST_FEATURES:
            return None
        found = unit_effect((y, x), self.scheme)
        excess = max(chdtri(self.df, self.weight) / self.df - 1, 0)
        shrunk = found.corrected - excess * np.sqrt(found.null_variance * self.df / 2)
        low, high = found.interval(shrunk, level)[0], found.interval(found.corrected, level)[1]
        return Effect(float(np.clip(shrunk, 0, 1)), (low, high))

    def told(self, problem: Problem, columns: Sequence[Columns | None]) -> Details:
        """The columns as a parameter; a note on them and on the region; and a figure."""
        blocks, (y, x) = (problem.observed or problem.model).blocks, self.sides
        mass = mass_of(self.scheme.masses)
        cross = densify(y.features.T @ weighed(x.features, mass))
        left, _, right = np.linalg.svd(cross, full_matrices=False)
        functions = [
            (f @ v).astype(float) for f, v in ((y.features, left[:, 0]), (x.features, right[0]))
        ]
        rows = slice(None) if self.rows is None else self.rows
        reads = [
            _Read.of(side, own, function, rows, mass) if own else _Read(block.name)
            for side, own, function, block in zip(
                self.sides, columns, functions, blocks, strict=True
            )
        ]
        chosen = [name for read in reads if read.is_choice for name in read.names]
        lead = f"The strongest evidence links {reads[0].phrase} with {reads[1].phrase}."
        if problem.test.groups:
            lead = f"The groups differ most clearly in {reads[0].phrase}."
        sentences, figure = [lead] * bool(chosen), None
        if wide := [read for read in reads if read.count > MOST_MAPPED]:
            caption = "Each bar is the share of the most telling function that one column follows."
            figure = Figure("Where the evidence lies", caption, [read.bars() for read in wide])
        elif self.has_regions and all(read.names for read in reads):
            bins = [
                binned(b, r.names, rows, self.scheme) for b, r in zip(blocks, reads, strict=True)
            ]
            place = int(not problem.test.groups and len(bins[1]) >= len(bins[0]))
            if found := described(
                bins[place], bins[1 - place], functions[1 - place], self.scheme, noun(problem.model)
            ):
                sentences, figure = [*sentences, found[0]], found[1]
        figures, finding = {}, plain(" ".join(sentences))
        if figure is not None:
            caption = f"{plain(lead)} {figure.caption}" if chosen else figure.caption
            figures["finding"] = partial(replace, figure, caption=caption)
        return Details(
            parameters={"columns": listing(chosen)} if chosen else {},
            notes=(finding,) if finding else (),
            finding=finding,
            figures=figures,
        )


@dataclass(frozen=True, eq=False)
class _Read:
    """The ``count`` columns that a side reads: in a ``phrase``, and the leading ones' ``names``.

    Of many, ``shares`` holds the share of the side's function that each follows, largest first.
    """

    phrase: str
    names: Sequence[str] = ()
    count: int = 0
    is_choice: bool = False
    shares: Sequence[tuple[str, float]] = ()

    @classmethod
    def of(
        cls,
        side: Side,
        columns: Columns,
        function: Floats,
        rows: Integers | slice,
        mass: Floats | None,
    ) -> "_Read":
        read = np.unique(side.columns if len(side.columns) else np.arange(len(columns.names)))
        if len(read) <= MOST_NAMED:
            names = [columns.names[at] for at in read]
            return cls(side.label.format(listing(names)), names, len(read), len(columns.names) > 1)
        n, width = len(function) if mass is None else mass.sum(), columns.points.width
        function = weighed(standardised(function, mass=mass), mass) / n
        scores = columns.scores[:, read[read < width]][rows]
        sizes = spread_of(scores, mass) if scores.size else scores
        fits = [*np.square(function @ scores) + np.square(function @ sizes)]
        for at in read[read >= width]:
            codes = dense_codes(columns.points.nominal[at - width][rows])
            between = np.square(np.bincount(codes, function)) @ (n / np.bincount(codes, mass))
            fits.append(max(between - codes.max() / n, 0))
        shares = [(columns.names[read[at]], fits[at]) for at in np.argsort(fits)[::-1][:MOST_BARS]]
        names = [name for name, _ in shares[:2]]
        phrase = side.label.format(f"{len(read):,} columns together")
        return cls(f"{phrase}, led by {listing(names)}", names, len(read), True, shares)

    def bars(self) -> Panel:
        names, shares = zip(*self.shares, strict=True)
        return Panel(
            [row_bars(shares)],
            Axis("share followed", unit="percent"),
            Axis(categories=[*map(plain, names)]),
        )
