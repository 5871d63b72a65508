"""The exact route at any size: Gram tiles that stay in cache, in memory n."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.grams.centred import SAMPLE_ROWS, CentredGrams
from kstat.grams.dense import DenseGrams, centred_gram, dense_seconds
from kstat.grams.low_rank import feature_spectrum, second_moments
from kstat.grams.sums import GramSums, Margins, Sums
from kstat.kernels.block import TILE, KernelBlock
from kstat.kernels.features import exact_features
from kstat.kernels.points import Points
from kstat.nulls.permutations import Permutations
from kstat.nulls.spectral import Eigenvalues
from kstat.runtime import checkpoint, compiled, cost, parallel_map, spans

STACK_ENTRIES = 2**22


class MatrixFreeGrams(CentredGrams):
    """An exact route that holds no Gram matrix, and takes eigenvalues from a sample of the rows.

    The sample gives the shape of the spectrum; its sum and sum of squares stay exact. If the rows
    are so few that it ``may_hold`` the matrices, it permutes those where that is quicker.
    """

    def __init__(self, y: KernelBlock, x: KernelBlock, *, may_hold: bool = False) -> None:
        self.n, self.blocks, self.may_hold = y.n, (y, x), may_hold

    @abstractmethod
    def _permuted(self, permutations: Permutations) -> Floats: ...

    @abstractmethod
    def _seconds(self, count: int) -> float: ...

    @cached_property
    def _held(self) -> DenseGrams:
        return DenseGrams(*self.blocks, None, None)

    def permuted(self, permutations: Permutations) -> Floats:
        count = len(permutations)
        is_held = self.seconds(count) < self._seconds(count)
        return self._held.permuted(permutations) if is_held else self._permuted(permutations)

    def seconds(self, count: int) -> float:
        held = dense_seconds(self.n**2 / 2, count) if self.may_hold else np.inf
        return min(held, self._seconds(count))

    @cached_property
    def _samples(self) -> tuple[Floats, Floats]:
        def sample(block: KernelBlock) -> Floats:
            rows = block.points.representatives(SAMPLE_ROWS)
            return centred_gram(block.take(rows))

        a, b = parallel_map(sample, self.blocks, "Sampling")
        return a, b

    def samples(self) -> tuple[Floats, Floats]:
        return self._samples

    def spectra(self) -> tuple[Eigenvalues, Eigenvalues]:
        sides = list(zip(self.blocks, self._samples, (self.sums.y, self.sums.x), strict=True))
        a, b = parallel_map(lambda side: _spectrum(*side), sides, "Eigenvalues")
        return a, b


def _spectrum(block: KernelBlock, sample: Floats, sums: Sums) -> Eigenvalues:
    exact = exact_features(block)
    if exact and (exact.is_sparse or exact.rank <= SAMPLE_ROWS):
        return feature_spectrum(second_moments(exact, block.points))
    found = Eigenvalues.of(sample * (sums.n / len(sample)))
    shrinkage = np.sqrt(sums.square / max(found.square, sums.square))
    return Eigenvalues(found.leading * shrinkage, sums.trace, sums.square)


class TiledGrams(MatrixFreeGrams):
    """Exact, in time n²."""

    route = "exact, in tiles"

    @cached_property
    def _points(self) -> tuple[Points, Points]:
        y, x = self.blocks
        return y.points.compact(), x.points.compact()

    @cached_property
    def _uncentred(self) -> tuple[Margins, Margins, float, Floats]:
        """Both sides' margins and ⟨K, L⟩, for each kernel less a constant; and those constants."""
        (y, x), n = self.blocks, self.n
        rows = spans(n, TILE)
        ys, xs = ([points.take(span) for span in rows] for points in self._points)
        # Kernels that are nearly constant would otherwise lose their digits to centring.
        levels = np.array([b.kernel.gram(p[0], p[-1]).mean() for b, p in ((y, ys), (x, xs))])

        def add_tile_row(i: int) -> tuple[Floats, Floats]:
            products, row_sums = np.zeros(3), np.zeros((2, n))
            for j in range(i + 1):
                checkpoint()
                k, m = y.kernel.gram(ys[i], ys[j]), x.kernel.gram(xs[i], xs[j])
                _add_tile(k, m, levels, rows[i].start, rows[j].start, products, row_sums)
            return products, row_sums

        products, row_sums = np.zeros(3), np.zeros((2, n))
        for more, more_rows in parallel_map(add_tile_row, range(len(rows))[::-1], "Gram tiles"):
            products += more
            row_sums += more_rows
        margins = []
        for side, (block, points) in enumerate(zip((y, x), self._points, strict=True)):
            block.require_finite(products[side])
            diagonal = block.kernel.diagonal(points) - levels[side]
            margins.append(Margins(row_sums[side], diagonal, products[side]))
        return margins[0], margins[1], products[2], levels

    def _sums(self) -> GramSums:
        y, x, cross, _ = self._uncentred
        return y.paired(x, cross)

    def diagonals(self) -> tuple[Floats, Floats]:
        y, x, *_ = self._uncentred
        return y.centred_diagonal(), x.centred_diagonal()

    def _permuted(self, permutations: Permutations) -> Floats:
        y, x, _, levels = self._uncentred
        offsets = (y.offsets + levels[0] / 2, x.offsets + levels[1] / 2)
        left, right = permutations.left, permutations.right
        tiles = spans(self.n, int(np.clip(np.sqrt(STACK_ENTRIES / len(left) / 2), 16, TILE)))

        def stack(side: int, orders: Integers, rows: slice, columns: slice) -> Floats:
            kernel, points = self.blocks[side].kernel, self._points[side]
            out = np.empty((len(orders), rows.stop - rows.start, columns.stop - columns.start))
            for tile, i, j in zip(out, orders[:, rows], orders[:, columns], strict=True):
                np.subtract(kernel.gram(points.take(i), points.take(j)), offsets[side][j], out=tile)
                tile -= offsets[side][i, None]
            return out.reshape(len(orders), -1)

        def add_tile_row(i: int) -> Floats:
            grid = np.zeros((len(left), len(right)))
            for j in range(i + 1):
                a = stack(0, left, tiles[i], tiles[j])
                for batch in spans(len(right), 128):
                    checkpoint()
                    b = stack(1, right[batch], tiles[i], tiles[j])
                    grid[:, batch] += (1 if i == j else 2) * (a @ b.T)
            return grid

        grid = sum(parallel_map(add_tile_row, range(len(tiles))[::-1], "Permutations"))
        return permutations.select(np.asarray(grid))

    def _seconds(self, count: int) -> float:
        width = sum(block.points.width for block in self.blocks)
        pairs = self.n**2 / 2
        entries = pairs * np.sqrt(count)
        return cost.seconds(
            multiply_adds=pairs * count, kernel_values=entries, values=entries * width / 10
        )


@compiled
def _add_tile(
    k: Floats, m: Floats, levels: Floats, top: int, left: int, products: Floats, row_sums: Floats
) -> None:
    """Add a tile on or below the diagonal, and its mirror image, to the sums."""
    rows, columns = k.shape
    mirrored = 1.0 if top != left else 0.0
    k_level, m_level = levels[0], levels[1]
    k_columns, m_columns = row_sums[0][left:], row_sums[1][left:]
    kk = mm = km = 0.0
    for i in range(rows):
        k_row = m_row = 0.0
        for j in range(columns):
            a, b = k[i, j] - k_level, m[i, j] - m_level
            kk += a * a
            mm += b * b
            km += a * b
            k_row += a
            m_row += b
            k_columns[j] += a
            m_columns[j] += b
        row_sums[0, top + i] += mirrored * k_row
        row_sums[1, top + i] += mirrored * m_row
    products[0] += (1 + mirrored) * kk
    products[1] += (1 + mirrored) * mm
    products[2] += (1 + mirrored) * km
