"""Regression on z by least squares, on bases that are added while they explain something.

What is left of z in both residuals is what makes a conditional test reject true nulls, whereas a
needless function costs only a degree of freedom. So the fit errs on the rough side.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kstat.arrays import Floats
from kstat.inference.conditional import bases
from kstat.inference.conditional.bases import Basis
from kstat.inference.conditional.given import Given
from kstat.inference.conditional.indices import index_bases
from kstat.inference.conditional.projection import Projection, Refit, squares, standardised
from kstat.inference.conditional.search import (
    Candidate,
    Offer,
    Steps,
    is_credible,
    sharp_offers,
)
from kstat.inference.conditional.seasons import season
from kstat.kernels.points import Rows
from kstat.runtime import checkpoint, require_memory

MOST_ROUNDS = 24
MOST_SEASONAL = 16
MOST_SHARE, MOST_LINK_LEVERAGE = 0.45, 0.2
# The functions on all rows are held in memory: about 2 GB of them at most.
MOST_VALUES = 2.5e8
CLEAR_GAIN, LARGE_GAIN = 30, 150
EXACT_FIT, FLAT_FIT = 1e-13, 1e-6


class Regression:
    """A span of functions of z that grows with each call of ``learn``.

    The indices and the fitted values of the ``guide`` also serve as lines, which catches a link
    around a sum.
    """

    def __init__(self, given: Given, sample: Rows, guide: Floats) -> None:
        self.given, self.sample = given, sample
        self._refit, self._sample_span = Refit.of(given.span), given.sample_span
        self._sources: list[Candidate | Steps] = [*given.candidates, *given.steps]
        self._link: list[Candidate | Steps] = []
        self._is_linked = False
        for basis in index_bases(given.lines, sample, guide[sample], self.left(guide)):
            self._sources += self._sources_of(basis)

    @property
    def span(self) -> Projection:
        """The span on all rows."""
        return self._sample_span if self.given.m == self.given.n else self._refit

    def left(self, targets: Floats) -> Floats:
        """The residuals of a fit to the sample alone."""
        return self._sample_span.residuals(targets[..., self.sample])

    def learn(self, targets: Floats, guide: Floats | None = None) -> None:
        """Extend the span until nothing more is found in any target.

        Without a ``guide``, the fitted values of the last one stay in use.
        """
        targets = standardised(targets[:, self.sample])
        given = self.given
        fixed = given.sample_span.df
        most = fixed + min(MOST_SHARE * (given.m - fixed), max(MOST_VALUES / given.n, 30))
        for _ in range(MOST_ROUNDS):
            checkpoint()
            residuals = self._sample_span.residuals(targets)
            sizes = squares(residuals)
            unfitted = sizes > EXACT_FIT * given.m
            spent = self._sample_span.df
            room = int(most) - spent
            if room < 1 or not unfitted.any():
                return
            if guide is not None:
                left = self.span.residuals(guide)
                if not (self._is_linked and self._would_separate(guide)):
                    self._link = self._along_fit(guide - left)
            offer = self._best(residuals[unfitted] / np.sqrt(sizes[unfitted, None]), room)
            if offer is None and guide is not None and room >= 4:
                # This reads all rows, as an even sample of a series would alias its cycles.
                cycle = season(given.lines[:MOST_SEASONAL], left)
                offer = Offer(0.0, cycle, cycle.size) if cycle else None
            if offer is None:
                return
            self._accept(offer, room)
            if self._sample_span.df == spent:
                return  # A cycle in the residuals' size is found again and again.

    def _would_separate(self, guide: Floats) -> bool:
        """Whether links on links would explain a guide of two values by its own weight in them."""
        return self.span.df > MOST_LINK_LEVERAGE * self.given.n and len(np.unique(guide)) == 2

    def _sources_of(self, basis: Basis) -> list[Candidate | Steps]:
        where = (self.sample, self._sample_span)
        if basis.line is None:
            return [Candidate.of(basis, *where)]
        return [Candidate.of(basis, *where), replace(Steps.of(basis.line, *where), luck=basis.luck)]

    def _along_fit(self, fitted: Floats) -> list[Candidate | Steps]:
        # In a balanced design the fit is flat but for rounding errors, which betray the guide.
        if fitted.std() < FLAT_FIT:
            return []
        line, size = standardised(fitted), min(12, self.given.m // 8)
        return self._sources_of(Basis(partial(bases.along, line), size, 2 * size, line=line))

    def _best(self, residuals: Floats, room: int) -> Offer | None:
        span = self._sample_span
        offers = [source.offer(span, residuals, room) for source in self._sources + self._link]
        links = offers[len(self._sources) :]
        # The more there is to choose from, the more the best gains by chance.
        least = 2 + 1.5 * np.log(len(residuals) * (len(self.given.candidates) + 2))
        crossed = max(offers, key=lambda offer: offer.gain if offer.basis.pair else 0, default=None)
        if crossed and crossed.basis.pair and _may_be_sharp(crossed, offers, least):
            offers += sharp_offers(crossed.basis.pair, self.sample, span, residuals, room)
        worthy = [offer for offer in offers if offer.gain > least]
        # While much is left, taking the thrifty offers first often makes the lavish ones needless.
        # A weak effect must be taken whole, or its pieces become too faint to find.
        thrift = 0.5 * any(offer.gain > LARGE_GAIN for offer in worthy)
        worthy.sort(key=lambda o: -round(o.gain / (o.count + o.luck + 3) ** thrift, 5))
        best = next((o for o in worthy if is_credible(o, self.sample, span, residuals)), None)
        self._is_linked |= best in links
        return best

    def _accept(self, offer: Offer, room: int) -> None:
        basis, given, before = offer.basis, self.given, self._sample_span
        # Go beyond what the sample can tell from noise, and further if there are more rows.
        growth = (given.n / given.m) ** 0.1 if offer.gain > CLEAR_GAIN else 1
        wanted = int(min(1.3 * offer.count * growth + 2, basis.limit, room))
        count = max(offer.count, wanted // basis.stride * basis.stride)
        require_memory(16 * count * given.n, "the regression on z", "test a sample of the rows")
        functions = basis.first(count, slice(None))
        if basis.companions:
            functions = np.concatenate([functions, basis.companions(slice(None))[: room - count]])
        self._sample_span = before.extended(functions[:, self.sample])
        if given.m < given.n:
            self._refit = self._refit.absorbing(functions)
        added = self._sample_span.basis[len(before.basis) :]

        def renewed(source: Candidate | Steps) -> Candidate | Steps:
            """A basis that has proved useful is tried at twice the length."""
            if isinstance(source, Candidate) and source.basis is basis:
                longer = replace(basis, size=max(2 * count, 10))
                if longer.tried > basis.tried:
                    return Candidate.of(longer, self.sample, self._sample_span)
            return source.less(added)

        self._sources, self._link = ([*map(renewed, each)] for each in (self._sources, self._link))


def _may_be_sharp(crossed: Offer, offers: list[Offer], least: float) -> bool:
    """Whether an interaction is among the best offers, and is not plainly a mere product."""
    is_product = crossed.count == 1 and crossed.gain > LARGE_GAIN
    return not is_product and crossed.gain > max(least, *(offer.gain / 2 for offer in offers))
