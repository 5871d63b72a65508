"""Which further looks the adaptive test takes, and their shares of the level."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kstat.adaptive.columns import Columns
from kstat.adaptive.findings import Pairing
from kstat.adaptive.functions import Repertoire
from kstat.adaptive.looks import BEYOND_DRAWS, Look, Plan
from kstat.adaptive.neighbours import neighbour_plans
from kstat.adaptive.scan import Scan, sweeps
from kstat.adaptive.witness import FEWEST_ROWS, learnt_witness
from kstat.arrays import Integers
from kstat.inference.calibrate import calibrate
from kstat.inference.problem import Problem
from kstat.results import About, NullDistribution

# The shares of the scan, usually and for groups in more than a few columns, and of the witness. A
# scan's threshold moves little with its share, so the kernels keep most. Tuned on the panels
# `linear` and `relations`.
SCAN, WIDE_SCAN, WITNESS, FEW_COLUMNS = 0.08, 0.17, 0.03, 4
# These bear on time and on the least p-value, and are set by judgement: the fewest rows for a scan;
# the fewest and the most draws of a look, and the seconds for more than the fewest; and the p-value
# that no witness is learnt to improve.
SCANNED_ROWS, FEWEST_DRAWS, MOST_DRAWS, SECONDS, ENOUGH = 20, 1999, 19_999, 0.1, 0.01
# A score's normal law is trusted up to this `Peak.stretch`, for which the rough p-value allows.
SAFE_STRETCH = 1.5
# On more rows, evidence far beyond all draws is checked by the draws of its own sweep alone. Set by
# judgement, for time.
LAW_ROWS = 10_000

SCANNED = About(
    "It also scans functions of single columns, their residuals on the others, and products of two "
    "and three, for the largest correlation with a function of the other side."
)
LEARNT = About(
    "And it tests on half of the rows a witness that regression trees have learnt from the rest.",
    ("friedman2008", "lopezpaz2017"),
)
ABOUT_SCAN = About(
    "The scan gave the smallest p-value. Its statistic S is −log₁₀ of the least normal p-value of "
    "any pair of functions, after a weighted Bonferroni correction, and was resampled."
)
ABOUT_WITNESS = About(
    "The learnt witness gave the smallest p-value. Its statistic S is −log₁₀ of the normal p-value "
    "of its correlation on the held-out rows, and is calibrated by resampling those."
)


@dataclass(frozen=True, eq=False)
class Planner:
    """The looks at a problem, whose blocks have these ``columns``.

    If the problem's rows are a summary of others, ``whole`` plans the scan of those.
    """

    problem: Problem
    columns: tuple[Columns | None, ...]
    rng: np.random.Generator
    whole: Plan | None = None

    def plans(self) -> list[Plan]:
        """Adjacent rows for one column a side; otherwise the scan, and then the witness."""
        if self._width == 1:
            return neighbour_plans(self.problem, self.rng)
        share = self.whole.share if self.whole and self._share else self._share
        plans = [Plan(share, SCANNED, lambda: self.scan)] if share else []
        if plans and self.problem.pair.cases >= FEWEST_ROWS:
            plans.append(Plan(WITNESS, LEARNT, self._witness, ENOUGH))
        return plans

    @cached_property
    def scan(self) -> Look | None:
        """The scan, if there is one."""
        if self.whole and self._share:
            return self.whole.prepare()
        scheme = self.problem.scheme
        if not (found := self._share and sweeps(*self._sides, scheme)):
            return None
        return self._look("scan of columns", ABOUT_SCAN, Scan(found, scheme), self._share)

    @property
    def _width(self) -> int:
        """The columns of the wider side; 0 if the data or the options allow no look."""
        options = self.problem.options
        widths = [len(side.names) for side in self.columns if side is not None]
        is_allowed = options.kernel is None and options.null != "spectral" and len(widths) == 2
        return max(widths) if is_allowed else 0

    @property
    def _share(self) -> float:
        if self._width < 2 or self.problem.pair.cases < SCANNED_ROWS:
            return 0.0
        return WIDE_SCAN if self.problem.test.groups and self._width > FEW_COLUMNS else SCAN

    @cached_property
    def _sides(self) -> tuple[Repertoire, Repertoire]:
        y, x = (Repertoire(side, self.problem.scheme.codes) for side in self.columns if side)
        return y, x

    def _witness(self) -> Look | None:
        if not all(len(side.terms) for side in self._sides):
            return None
        # A stream of its own makes the split the same whether or not the scan was resampled.
        learnt = learnt_witness(self.problem, self._sides, self.rng.spawn(1)[0])
        if learnt is None:
            return None
        return self._look("learnt witness", ABOUT_WITNESS, learnt.scan, WITNESS, learnt.rows)

    def _look(
        self, title: str, about: About, scan: Scan, share: float, rows: Integers | None = None
    ) -> Look:
        peak = scan.peak
        is_normal = peak.stretch <= SAFE_STRETCH and not peak.sweep.functions.is_summed
        is_safe = is_normal and scan.scheme.is_plain and self.problem.options.null == "auto"
        finding = partial(Pairing.of_peak, peak, scan.scheme, rows)
        rough = 10 ** -min(peak.evidence, 300)

        def judge() -> NullDistribution:
            if is_safe and rough / share < BEYOND_DRAWS and scan.scheme.n > LAW_ROWS:
                # The law will give the p-value, and draws only guard its leading sweep.
                guard = self._judged(replace(scan, sweeps=[peak.sweep]), FEWEST_DRAWS)
                if not guard.n_extreme:
                    return guard
            return self._judged(scan, self._count(scan, share))

        return Look(title, about, rough, is_safe, judge, finding)

    def _count(self, scan: Scan, share: float) -> int:
        """Draws enough to match the kernels' least p-value, as far as there is time."""
        options = self.problem.options
        wanted = math.ceil((options.n_resamples + 1) / share)
        affordable = min(wanted, SECONDS / scan.seconds(1), max(MOST_DRAWS, options.n_resamples))
        return max(int(affordable // 1000) * 1000 - 1, FEWEST_DRAWS)

    def _judged(self, scan: Scan, count: int) -> NullDistribution:
        options = self.problem.options
        null = options.null if options.null == "bootstrap" else "auto"
        options = replace(options, null=null, n_resamples=count, is_count_passed=True)
        return replace(calibrate(scan, scan.scheme, options, self.rng), statistic_name="S")
