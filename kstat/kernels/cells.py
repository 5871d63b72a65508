"""Cells that are learnt on a sample, and into which any row can then be sorted.

They are the leaves of a k-d tree. Each node is cut along the column whose normal scores vary
most within it, at their mean. That makes the tails finer than equal shares would, and
soon gives a rare value or a heap of ties a cell of its own. Every cell holds a row of the sample.
"""

from dataclasses import dataclass

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes
from kstat.kernels.scaling import normal_scores
from kstat.masses import spelt_out
from kstat.runtime import checkpoint, compiled


@dataclass(frozen=True, eq=False)
class CellTree:
    """A row at node k goes on to 2k + 1 if its value in ``columns[k]`` exceeds ``cuts[k]``, and
    else to 2k. The root is node 1.

    ``numbers`` counts the leaves that are in use from 0, and ``kept`` is the share of the normal
    scores' variance that lies between them.
    """

    columns: Integers
    cuts: Floats
    numbers: Integers
    kept: float

    @classmethod
    def of(cls, values: Floats, depth: int, mass: Floats | None = None) -> "CellTree":
        """At most 2^depth cells for the rows of ``values``."""
        mass = spelt_out(mass, len(values))
        left = np.array([normal_scores(column, mass) for column in values.T])
        rows, nodes = np.arange(len(values)), np.zeros(len(values), np.intp)
        columns, cuts, total = np.zeros(2**depth, np.intp), np.full(2**depth, -np.inf), 0.0
        for level in range(depth + 1):
            checkpoint()
            size = 2**level
            sizes = np.bincount(nodes, mass, size) + 1e-300
            for scores in left:
                scores -= (np.bincount(nodes, mass * scores, size) / sizes)[nodes]
            squares = np.array([np.bincount(nodes, mass * scores**2, size) for scores in left])
            total = total or float(squares.sum()) + 1e-300
            if level == depth:
                break
            columns[size : 2 * size] = along = squares.argmax(axis=0)
            own, is_low = values[rows, along[nodes]], left[along[nodes], rows] <= 1e-9
            lows, highs = np.full((2, size), [[-np.inf], [np.inf]])
            np.maximum.at(lows, nodes[is_low], own[is_low])
            np.minimum.at(highs, nodes[~is_low], own[~is_low])
            # A node that cannot be cut sends every row to one child.
            middles = np.where(np.isfinite(lows), lows, 0) / 2 + highs / 2
            cuts[size : 2 * size] = np.where((middles < highs) | np.isinf(highs), middles, lows)
            nodes = 2 * nodes + (own > cuts[size + nodes])
        numbers = np.zeros(2**depth, np.intp)
        numbers[nodes] = dense_codes(nodes)
        return cls(columns, cuts, numbers, 1 - float(squares.sum()) / total)

    @property
    def count(self) -> int:
        """The number of cells."""
        return int(self.numbers.max()) + 1

    @property
    def depth(self) -> int:
        """The cuts from the root to a leaf."""
        return len(self.cuts).bit_length() - 1

    def leaves(self, values: Floats) -> Integers:
        """Each row's leaf, below 2^depth. Leaves that differ only in their last bits are near."""
        nodes = np.ones(len(values), np.intp)
        _descend(np.asfortranarray(values).T, self.columns, self.cuts, nodes)
        return nodes - len(self.cuts)

    def __call__(self, values: Floats) -> Integers:
        return self.numbers[self.leaves(values)]


@compiled
def _descend(values: Floats, columns: Integers, cuts: Floats, nodes: Integers) -> None:
    # A few rows go down side by side, so that none waits for its own last step.
    for start in range(0, len(nodes), 256):
        while nodes[start] < len(cuts):
            for i in range(start, min(start + 256, len(nodes))):
                node = nodes[i]
                nodes[i] = 2 * node + (values[columns[node], i] > cuts[node])
