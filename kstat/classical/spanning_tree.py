"""The Euclidean minimum spanning tree, by Prim's rule and without a matrix of distances.

Each point that waits has a gap, its distance to the tree. The points are held in boxes of near
ones. A point that joins can narrow no gap in a box that lies beyond the box's widest gap, so with
few columns most boxes are passed over.
"""

import math

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.runtime import checkpoint, compiled, spans

# The points in a box, and the most coordinates read between two checks for Ctrl-C.
BOX, PIECE_VALUES = 128, 2**28


def spanning_tree(points: Floats, slack: float) -> Integers:
    """Each point's parent, where the first is the root.

    Distances within ``slack`` are equal, and the order of the points decides between them.
    """
    n = len(points)
    order = _boxed(points, np.arange(n))
    points, starts = points[order], np.arange(0, n, BOX)
    lows, highs = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    gaps = np.full(n, np.inf)
    least, widest = np.full((2, len(starts)), np.inf)
    queue, places = np.argsort(order), order.copy()
    node = int(queue[0])
    parents = np.full(n, node)
    state: tuple[Floats, Floats, Floats, Integers, Integers, Integers]
    state = gaps, least, widest, queue, places, parents
    for piece in spans(n - 1, 1 + PIECE_VALUES // points.size):
        checkpoint()
        waiting, until = n - 1 - piece.start, n - 1 - piece.stop
        node = _grow(points, lows, highs, slack, node, waiting, until, *state)
    return np.asarray(order[parents][np.argsort(order)])


def _boxed(points: Floats, rows: Integers) -> Integers:
    """The rows, halved again and again along their widest column, at multiples of BOX."""
    if len(rows) <= BOX:
        return rows
    own, half = points[rows], BOX * math.ceil(len(rows) / (2 * BOX))
    rows = rows[np.argpartition(own[:, np.ptp(own, axis=0).argmax()], half)]
    return np.append(_boxed(points, rows[:half]), _boxed(points, rows[half:]))


@compiled
def _grow(
    points: Floats,
    lows: Floats,
    highs: Floats,
    slack: float,
    node: int,
    waiting: int,
    until: int,
    gaps: Floats,
    least: Floats,
    widest: Floats,
    queue: Integers,
    places: Integers,
    parents: Integers,
) -> int:
    """Join ``node`` and those that follow, as ``waiting`` falls to ``until``; return the next.

    Of equally near points the first in the ``queue`` joins, and the last takes its place there.
    A point in the tree has a gap of -1.
    """
    n, columns = points.shape
    for left in range(waiting, until, -1):
        queue[places[node]], places[queue[left]] = queue[left], places[node]
        point, gaps[node], shortest = points[node], -1.0, np.inf
        for box in range(len(least)):
            square = 0.0
            for c in range(columns):
                square += max(lows[box, c] - point[c], point[c] - highs[box, c], 0.0) ** 2
            if square < widest[box] ** 2 or box == node // BOX:
                low, high = np.inf, 0.0
                for i in range(box * BOX, min(box * BOX + BOX, n)):
                    if gaps[i] < 0:
                        continue
                    square = 0.0
                    for c in range(columns):
                        square += (points[i, c] - point[c]) ** 2
                    if square < gaps[i] ** 2 and math.sqrt(square) + slack < gaps[i]:
                        gaps[i], parents[i] = math.sqrt(square), node
                    low, high = min(low, gaps[i]), max(high, gaps[i])
                least[box], widest[box] = low, high
            shortest = min(shortest, least[box])
        first, reach = n, shortest + slack
        for box in range(len(least)):
            if least[box] <= reach:
                for i in range(box * BOX, min(box * BOX + BOX, n)):
                    if 0 <= gaps[i] <= reach:
                        first = min(first, places[i])
        node = int(queue[first])
    return node
