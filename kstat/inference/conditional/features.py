"""Functions of one block from which z has been removed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kstat.arrays import Floats
from kstat.inference.conditional.eigenfunctions import principal_axes
from kstat.inference.conditional.projection import Projection


@dataclass(frozen=True, eq=False)
class Features:
    """Residual functions, one *row* each. ``predict`` gives their ``variances`` if need be."""

    values: Floats
    predict: Callable[[], Floats]

    @classmethod
    def of(cls, residuals: Floats, span: Projection) -> "Features":
        """From what the span left of some functions."""
        return cls(residuals, lambda: span.fitted(residuals**2))

    @classmethod
    def none(cls, n: int) -> "Features":
        """No function at all."""
        nothing = np.empty((0, n))
        return cls(nothing, nothing.copy)

    @classmethod
    def joined(cls, parts: list["Features"]) -> "Features":
        """All the parts' functions together."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        return cls(values, lambda: np.concatenate([part.variances for part in parts]))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def variances(self) -> Floats:
        """Each function's variance at each observation's z."""
        return self.predict()

    def at_most(self, count: int) -> "Features":
        """The functions, or their leading principal components if they are more than this."""
        if len(self) <= count:
            return self
        axes = principal_axes(self.values, count)
        return Features(axes @ self.values, lambda: axes**2 @ self.variances)
