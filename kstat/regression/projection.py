"""Least squares on a basis that grows. Each column holds a function's values on the rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kstat.arrays import Floats, Integers
from kstat.codes import stratum_means, summing_matrix
from kstat.kernels import scaling
from kstat.masses import mean, weighed
from kstat.runtime import checkpoint, compiled, require_memory, spans

# A function of unit length adds nothing if less than this much of its square is new.
DEPENDENT = 1e-9
MOST_ERROR = 1e-9
MERGED_VALUES, CACHED_VALUES = 2**19, 2**17
CHUNK_ROWS = 4096

# Makes a new array of some functions on these rows.
OnRows = Callable[[slice], Floats]

# A residual may be far smaller than its column, so only an exact constant counts as flat.
standardised = partial(scaling.standardised, flat=0.0)


def crossprod(a: Floats, b: Floats | None = None) -> Floats:
    """AᵀB, or AᵀA. With so small a result ``@`` would keep the GIL, and threads would wait."""
    return np.asarray(np.inner(a.T, (a if b is None else b).T))


def combine(functions: Floats, weights: Floats) -> Floats:
    """``functions @ weights``, in Fortran order."""
    return (weights.T @ functions.T).T


def cbind(parts: Iterable[Floats]) -> Floats:
    """Vectors and matrices side by side, in Fortran order."""
    return np.vstack([part.T for part in parts]).T


def squares(functions: Floats) -> Floats:
    """Each column's sum of squares."""
    return np.asarray(np.vecdot(functions.T, functions.T))


def row_squares(functions: Floats) -> Floats:
    """Each row's sum of squares."""
    return np.asarray(np.einsum("ik,ik->i", functions, functions))


def unit_length(functions: Floats, out: Floats | None = None) -> Floats:
    """Each column over its length; one that is 0 everywhere stays so."""
    return np.asarray(np.multiply(functions, (squares(functions) + 1e-300) ** -0.5, out))


def chunks(n: int) -> Iterator[slice]:
    """As many rows at a time as keep a few hundred functions in the cache."""
    for rows in spans(n, CHUNK_ROWS):
        checkpoint()
        yield rows


def on_all(functions: OnRows, n: int) -> Floats:
    """The functions on all n rows."""
    width = functions(slice(1)).shape[1]
    require_memory(16 * width * n, "the regression on z", "test fewer rows")
    out = np.empty((n, width), order="F")
    for rows in chunks(n):
        out[rows] = functions(rows)
    return out


@compiled
def add_by_cell(columns: Floats, cells: Integers, mass: Floats, totals: Floats) -> None:
    """Add each function's sum in each cell to ``totals``. Both have a row for each function."""
    for j in range(len(columns)):
        for i in range(len(cells)):
            totals[j, cells[i]] += mass[i] * columns[j, i]


@dataclass(frozen=True, eq=False)
class Projection:
    """The span of the strata's indicators and of orthonormal ``blocks`` centred within strata.

    ``error`` is about how far the blocks may be from orthonormal. With ``weights``, of mean 1, all
    means and inner products are weighted, and the fit is that of weighted least squares.
    """

    n: int
    strata: Integers | None = None
    blocks: tuple[Floats, ...] = ()
    error: float = 0.0
    weights: Floats | None = None

    @cached_property
    def basis(self) -> Floats:
        """The blocks in one array."""
        return cbind([np.empty((self.n, 0)), *self._all_blocks()])

    @cached_property
    def width(self) -> int:
        """The number of functions in the blocks."""
        return sum(block.shape[1] for block in self.blocks)

    @cached_property
    def df(self) -> int:
        """The dimension of the span."""
        return self.width + (1 if self.strata is None else int(self.strata.max()) + 1)

    @cached_property
    def leverage(self) -> Floats:
        """The weight of each observation in its own fitted value."""
        shares = np.full(self.n, 1 / self.n) if self.strata is None else 1 / self._totals
        return self.weigh(sum(map(row_squares, self.blocks), shares))

    @cached_property
    def _totals(self) -> Floats:
        """The weight of each row's stratum."""
        strata = np.zeros(self.n, dtype=np.intp) if self.strata is None else self.strata
        return np.asarray(np.bincount(strata, self.weights)[strata], dtype=float)

    def weighted(self, weights: Floats | None) -> "Projection":
        """The same span under these positive weights, of any scale; as it is, without any."""
        if weights is None:
            return self
        return Projection(self.n, self.strata, weights=weights / weights.mean()).extended(
            self.basis
        )

    def weigh(self, functions: Floats) -> Floats:
        """The functions times the weights."""
        return np.asarray(weighed(functions, self.weights))

    def mean_squares(self, functions: Floats) -> Floats:
        """Each function's weighted mean square."""
        return np.asarray(np.vecdot(self.weigh(functions).T, functions.T) / self.n)

    def unit_leverage(self, residual: Floats, units: Integers) -> Floats:
        """rᵀHr/rᵀr for the hat matrix H, and the residual r set to 0 outside each unit in turn."""
        pieces = summing_matrix(units, self.weigh(residual))
        strata = np.zeros(self.n, dtype=np.intp) if self.strata is None else self.strata
        means = pieces @ summing_matrix(strata, self._totals**-0.5).T
        overlap = cbind([np.empty((means.shape[0], 0)), *(pieces @ b for b in self._all_blocks())])
        taken = np.vecdot(overlap, self._coefficients(overlap.T).T) + (means**2).sum(axis=1)
        return np.asarray(taken / (np.bincount(units, self.weigh(residual**2)) + 1e-300))

    def centred(self, functions: Floats, out: Floats | None = None) -> Floats:
        """The functions less their means within strata. ``out`` may be the functions."""
        if self.strata is None:
            means = mean(functions, self.weights)
        else:
            means = stratum_means(functions, self.strata, self.weights)
            means = np.take(means.T, self.strata, axis=-1).T
        return np.asarray(np.subtract(functions, means, out=out))

    def residuals(self, functions: Floats, out: Floats | None = None) -> Floats:
        """What the span leaves of the functions. ``out`` may be the functions."""
        out = self.centred(functions, out)
        ends = np.cumsum([block.shape[1] for block in self.blocks], dtype=np.intp)
        by_block = np.split(self._overlap(out), ends)
        for rows in spans(self.n, max(4096, CACHED_VALUES * self.n // max(out.size, 1))):
            for coefficients, block in zip(by_block, self.blocks, strict=False):
                out[rows] -= combine(block[rows], coefficients)
        return out

    def fitted(self, functions: Floats) -> Floats:
        """The part of the functions that lies in the span."""
        left = self.residuals(functions)
        return np.subtract(functions, left, out=left)

    def extended(self, functions: Floats) -> "Projection":
        """The projection on this span and these functions."""
        require_memory(3 * functions.nbytes, "the regression on z", "test a sample of the rows")
        scaled = unit_length(functions)
        new, least = self._orthonormal(self.residuals(scaled, out=scaled))
        if not new.size:
            return self
        # Nearly dependent functions magnify the basis's own error, until a second pass is due.
        error = self.error / np.sqrt(least) + 1e-15 / least
        if error > MOST_ERROR:
            new, error = self._orthonormal(self.residuals(new, out=new))[0], self.error
        blocks = (*self.blocks, new)
        # One block is quicker to apply, while copying it is cheap.
        small = sum(block.size for block in blocks) <= MERGED_VALUES
        return replace(self, blocks=(cbind(blocks),) if small else blocks, error=error)

    def _orthonormal(self, functions: Floats) -> tuple[Floats, float]:
        """An orthonormal basis of the functions, and the least squared length that it scaled up."""
        gram = crossprod(functions, self.weigh(functions))
        if not len(gram) or gram.diagonal().max() <= DEPENDENT:
            return functions[:, :0], 1.0
        factor, pivots, rank, _ = lapack.dpstrf(gram, tol=DEPENDENT, lower=1)
        whitening = np.zeros((len(gram), rank), order="F")
        whitening[pivots[:rank] - 1] = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=1)[0].T
        return combine(functions, whitening), float(factor[rank - 1, rank - 1] ** 2)

    def _all_blocks(self) -> Iterable[Floats]:
        return self.blocks

    def _overlap(self, functions: Floats) -> Floats:
        nothing, functions = np.empty((0, *functions.shape[1:])), self.weigh(functions)
        return np.concatenate([nothing, *(crossprod(functions, b).T for b in self.blocks)])

    def _coefficients(self, overlap: Floats) -> Floats:
        return overlap


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalEquations(Projection):
    """A span grown on many rows, from the blocks of an orthonormal ``base`` and further ``parts``.

    To make the parts orthonormal would take most of the time, and to hold them most of the memory.
    So each pass over the rows evaluates them anew. ``gram`` holds the inner products of all the
    functions once they are centred, and ``means`` their means in each stratum. The ``ridge`` leaves
    out what ``Projection`` would find dependent.
    """

    base: Projection
    parts: tuple[OnRows, ...] = ()
    gram: Floats
    means: Floats
    ridge: Floats

    @classmethod
    def of(cls, base: Projection) -> "NormalEquations":
        """Start from an orthonormal span."""
        k = base.width
        gram, means, ridge = np.eye(k), np.zeros((k, base.df - k)), np.zeros(k)
        return cls(base.n, base.strata, base.blocks, base=base, gram=gram, means=means, ridge=ridge)

    def absorbing(self, functions: OnRows) -> "NormalEquations":
        """The span with these functions too."""
        k, strata = functions(slice(1)).shape[1], self.strata
        sums, totals = np.zeros((self.width + k, k)), np.zeros((k, self.means.shape[1]))
        for rows in chunks(self.n):
            new = functions(rows)
            sums += np.concatenate([crossprod(each, new) for each in (*self._on(rows), new)])
            if strata is None:
                totals[:, 0] += new.sum(axis=0)
            else:
                add_by_cell(np.ascontiguousarray(new.T), strata[rows], np.ones(len(new)), totals)
        ridge = np.concatenate([self.ridge, DEPENDENT * sums[self.width :].diagonal() + 1e-300])
        means = np.vstack(
            [self.means, totals / (self.n if strata is None else np.bincount(strata))]
        )
        across, own = np.split(sums - means @ totals.T, [self.width])
        gram = np.block([[self.gram, across], [across.T, own]])
        return replace(self, parts=(*self.parts, functions), gram=gram, means=means, ridge=ridge)

    def residuals(self, functions: Floats, out: Floats | None = None) -> Floats:
        """What the span leaves of the functions. ``out`` may be the functions."""
        out = self.centred(functions, out)
        overlap = np.zeros((self.width, *out.shape[1:]))
        for rows in chunks(self.n):
            overlap += np.concatenate([crossprod(out[rows], each).T for each in self._on(rows)])
        coefficients = self._coefficients(overlap)
        for rows in chunks(self.n):
            start = 0
            for each in self._on(rows):
                out[rows] -= combine(each, coefficients[start : (start := start + each.shape[1])])
        return self.centred(out, out)

    @cached_property
    def width(self) -> int:
        """The number of functions in the blocks and the parts."""
        return len(self.gram)

    @cached_property
    def df(self) -> int:
        """The dimension of the span."""
        added = np.flatnonzero(self.ridge)
        lost = self._coefficients(np.diag(self.ridge)[:, added])[added].trace()
        return self.base.df + round(len(added) - float(lost))

    @cached_property
    def leverage(self) -> Floats:
        """That of the base, and an even share of the little that the other functions add."""
        return self.base.leverage + (self.df - self.base.df) / self.n

    @cached_property
    def _factor(self) -> Floats:
        return np.asarray(linalg.cholesky(self.gram + np.diag(self.ridge), lower=True))

    def _on(self, rows: slice) -> Iterator[Floats]:
        yield from (block[rows] for block in self.blocks)
        yield from (part(rows) for part in self.parts)

    def _all_blocks(self) -> Iterable[Floats]:
        return (*self.blocks, *(self.centred(on_all(part, self.n)) for part in self.parts))

    def _coefficients(self, overlap: Floats) -> Floats:
        return np.asarray(linalg.cho_solve((self._factor, True), overlap, check_finite=False))
