"""Averages over the rows whose z is like a row's own, as one side's regressions see z."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.inference.conditional.covariates import Covariates
from kstat.inference.conditional.neighbourhoods import near_rows
from kstat.inference.conditional.projection import Projection, squares, standardised

NEIGHBOURS = 8
# A row with the very same z counts as this many neighbours.
TIE_WEIGHT = 10
PROBE_VALUES = 10_000
# What share of a sum of many slopes the average over a wide z shows; about that of neighbours.
WIDE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Nearness is measured in the ``inputs``, each weighted by its ``importance`` to the side."""

    covariates: Covariates
    span: Projection
    inputs: Floats
    importance: Floats

    def averaged(self, functions: Floats) -> Floats:
        """Each function's mean over each row's neighbours, outside its own cluster or stretch."""
        cells, matrix, own, totals = self._graph
        out = np.empty(functions.shape)
        for function, means in zip(functions, out, strict=True):
            sums = np.bincount(cells, function)
            means[:] = ((matrix @ sums + own * sums)[cells] - own * function) / totals
        return out

    def from_others(self, functions: Floats) -> Floats:
        """What other rows say of the functions at each row's z.

        In a wide z no rows are near, and what is missed is many small slopes. So there the rows are
        weighted by their inner products, as in the regression of Haseman and Elston (1972).
        """
        if not self.covariates.given.is_wide:
            return self.averaged(functions)
        columns, own = self._columns
        others = np.inner(functions, columns) @ columns - functions * own
        return np.asarray(WIDE_SHARE * others)

    @cached_property
    def offset(self) -> float:
        """How the regression correlates pure noise with `from_others` of it: negatively."""
        order = self.covariates.order
        noise = np.empty((PROBE_VALUES // len(order) + 1, len(order)))
        noise[:, order] = np.random.default_rng(0).standard_normal(noise.shape)
        left = self.span.residuals(noise)
        change = np.vdot(left, self.from_others(left)) / squares(left).sum()
        return float(min(change, 0))

    @cached_property
    def _columns(self) -> tuple[Floats, Floats]:
        """z, scaled so that the weights of the other rows have a sum of squares of 1 in all."""
        columns = self.span.residuals(standardised(self.covariates.with_indicators()))
        gram = np.inner(columns, columns) if len(columns) < self.span.n else columns.T @ columns
        own = squares(columns.T)
        scale = self.span.n / (np.square(gram).sum() - own @ own + 1e-300)
        scale *= own.mean()
        return columns * np.sqrt(scale), own * scale

    @cached_property
    def _graph(self) -> tuple[Integers, sparse.csr_array, int, Floats]:
        """Cells of equal rows, the weights of their sums, of a row's own cell, and of them all."""
        given, order = self.covariates.given, self.covariates.order
        groups = given.groups
        cells = given.cells if groups is None else dense_codes(given.cells, groups)
        firsts = order
        if cells.max() + 1 < given.n:
            firsts = order[np.sort(np.unique(cells[order], return_index=True)[1])]
        numbers = np.empty_like(firsts)
        numbers[cells[firsts]] = np.arange(len(firsts))
        cells = numbers[cells]
        sizes = np.bincount(cells)
        # Rounded, so that no rounding error decides between neighbours at one distance.
        places = np.round(self.inputs[:, firsts].T * np.sqrt(self.importance + 0.01) * 2**20)
        near = near_rows(places, NEIGHBOURS)
        weights = (near != np.arange(len(near))[:, None]) * 1.0
        own = TIE_WEIGHT if groups is None else 0
        totals = weights.sum(axis=1) + own * (sizes - 1)
        if groups is not None:
            weights *= groups[firsts][near] != groups[firsts, None]
        entries = (weights / sizes[near]).ravel(), near.ravel()
        starts = np.arange(len(near) + 1) * near.shape[1]
        matrix = sparse.csr_array((*entries, starts), shape=(len(near), len(near)))
        return cells, matrix, own, np.maximum(totals, 1)[cells]
