"""A block's points under its kernel."""

from dataclasses import dataclass, replace

import numpy as np

from kstat.arrays import Floats
from kstat.errors import KstatError
from kstat.kernels.base import Kernel
from kstat.kernels.delta import Delta
from kstat.kernels.points import Points, Rows
from kstat.kernels.radial import Distance, Smooth
from kstat.runtime import checkpoint, parallel_map, spans

TILE = 256


@dataclass(frozen=True, eq=False)
class KernelBlock:
    """Points and a fitted kernel: the uncentred Gram matrix, not yet computed."""

    kernel: Kernel
    points: Points
    name: str = "x"

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.points.n

    @property
    def bandwidth(self) -> float | None:
        """The kernel's bandwidth, if it has exactly one."""
        found = {leaf.bandwidth for leaf in self.kernel.leaves if isinstance(leaf, Smooth)}
        return float(found.pop()) if len(found) == 1 else None

    def take(self, rows: Rows) -> "KernelBlock":
        """The same kernel on some of the rows."""
        return replace(self, points=self.points.take(rows))

    def rescaled(self, factor: float) -> "KernelBlock":
        """The same points, with every bandwidth multiplied."""

        def widened(k: Kernel) -> Kernel:
            return replace(k, bandwidth=factor * float(k.bandwidth)) if isinstance(k, Smooth) else k

        return replace(self, kernel=self.kernel.mapped(widened))

    def level_weights(self) -> Floats | None:
        """The w for which the centred kernel is that of w[level]·δ, if there is one."""
        points = self.points
        if len(points.nominal) != 1 or points.numeric:
            return None
        levels = np.arange(points.nominal[0].max() + 1)
        if isinstance(self.kernel, Delta):
            return self.kernel.diagonal(Points(len(levels), nominal=(levels,)))
        return np.full(len(levels), 0.5) if isinstance(self.kernel, Distance) else None

    def matrix(self) -> Floats:
        """The n by n Gram matrix."""
        out = np.empty((self.n, self.n))
        points = self.points.compact()
        tiles = [(rows, points.take(rows)) for rows in spans(self.n, TILE)]

        def fill(i: int) -> None:
            rows, left = tiles[i]
            for columns, right in tiles[: i + 1]:
                checkpoint()
                tile = self.kernel.gram(left, right)
                out[rows, columns] = tile
                out[columns, rows] = tile.T

        list(parallel_map(fill, range(len(tiles))[::-1], "Gram matrix"))
        return out

    def require_finite(self, value: float) -> None:
        """Raise if a sum of the kernel's values has overflowed."""
        if not np.isfinite(value):
            raise KstatError(
                f"the {self.kernel.title} kernel overflows on {self.name}; "
                "rescale the variables or choose another kernel or bandwidth"
            )

    def require_varying(self, varies: bool) -> None:
        """Raise unless the kernel was found to vary between the rows."""
        if not varies:
            raise KstatError(
                f"the {self.kernel.title} kernel tells no rows of {self.name} apart; "
                "choose a smaller bandwidth, or rescale the variables"
            )
