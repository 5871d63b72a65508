"""Rules from regression trees, which follow thresholds and their interactions.

As in RuleFit (Friedman and Popescu 2008), every node of a tree is a rule: a box in z. Each tree is
grown on what the rules so far leave. A tree places its first cuts before it knows which rows they
concern, so each rule that is kept then has its faces moved to where they fit best.

A box has three rows: its lower bounds, its upper bounds and, if it is to have a slope along one
column as in a model tree, the point on that column where it is 0. All else is infinite.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.regression.bases import Places
from kstat.regression.projection import crossprod
from kstat.regression.selection import Proposal, Task, forward_selection, highest
from kstat.runtime import checkpoint, compiled

# All tuned on the panel conditional-learned.
MOST_ROUNDS, LEAVES, LEAST_LEAF, SLOPED = 6, 12, 4, 4
# The gain that a face must bring for a rule to be kept, and what it brings on pure noise.
FACE_COST, FACE_CHANCE = 4.0, 7.0
# On more rows than this, trees see each standard deviation in so many steps, shared among the
# columns. They are irrational, so that no value of a regular design lies between two.
FINE_ROWS, STEPS, LEAST_STEPS = 1000, 10 * np.pi, np.pi


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Proposal):
    """``importance`` is each column's share of what the rules explain."""

    importance: Floats


def rules(task: Task) -> Iterator[Rules]:
    """Rules for the one residual, as they stand after each round."""
    # Trees work in single precision, and so must their thresholds.
    table = np.asfortranarray(task.inputs, dtype=np.float32)
    orders, steps = np.argsort(table.T), np.float32(max(LEAST_STEPS, STEPS / table.shape[1]))
    # A tree spends its time in sorting, which ties make quick. Its cuts are refined later.
    coarse = np.round(table * steps) / steps if len(table) > FINE_ROWS else table
    boxes: Floats = np.empty((0, 3, table.shape[1]))
    # A tree finds an interaction by its main effects, which the residuals have lost.
    left, whole = task.residuals[:, 0], task.targets[:, 0]
    for seed in range(MOST_ROUNDS):
        checkpoint()
        grown = [_nodes(coarse, left, LEAVES, seed), _nodes(coarse, whole, 2 * LEAVES, seed)]
        pool = np.concatenate([boxes, *grown])
        sloped = _sloped(task, np.concatenate([pool, _widened(boxes)]), left)
        boxes, slopes, left = _selected(task, np.concatenate([pool, sloped]))
        new_face = (FACE_COST + 2 * np.log(table.shape[1])) * (left @ left) / task.df_residual
        _move_faces(table.T, orders, boxes, slopes, left, new_face)
        boxes, slopes, left = _selected(task, np.concatenate([boxes, _widened(boxes)]))
        search_penalty = FACE_CHANCE * (np.isfinite(boxes).sum() + len(boxes) / 2)
        gain = float(task.gain(1 - left @ left, len(boxes))) - search_penalty
        values = _inside(boxes, task.places)
        importance = (values.var(axis=0) * slopes**2) @ np.isfinite(boxes).any(axis=1)
        functions = partial(_inside, boxes)
        yield Rules(functions, len(boxes), gain, search_penalty, importance=importance)
        if left @ left < 1e-12:
            return
        whole = task.targets[:, 0] - values @ slopes


def _nodes(table: Floats, target: Floats, leaves: int, seed: int) -> Floats:
    """The lower and upper bounds of every node but the root, in a tree grown on the target."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(
        max_leaf_nodes=leaves, min_samples_leaf=LEAST_LEAF, random_state=seed
    )
    # On a grid the tree's sums are exact, so that the rows' order cannot break a tie.
    grid = np.round((target - target.mean()) * (1024 / (target.std() + 1e-150)))
    with config_context(skip_parameter_validation=True):
        nodes, width = tree.fit(table, grid, check_input=False).tree_, table.shape[1]
    boxes = np.tile([[-np.inf], [np.inf], [np.inf]], (nodes.node_count, 1, width))
    cuts = zip(
        nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, strict=True
    )
    for parent, (below, above, column, threshold) in enumerate(cuts):
        if below >= 0:
            boxes[below] = boxes[above] = boxes[parent]
            boxes[below, 1, column] = boxes[above, 0, column] = threshold
    return boxes[1:]


def _widened(boxes: Floats) -> Floats:
    """Each box without each of its faces."""
    which, sides, columns = np.nonzero(np.isfinite(boxes))
    wider = boxes[which]
    wider[np.arange(len(which)), sides, columns] = np.where(sides, np.inf, -np.inf)
    return wider


def _sloped(task: Task, boxes: Floats, left: Floats) -> Floats:
    """The boxes in which a slope would explain most, of the task's residual or of what is left."""
    boxes = boxes[np.isinf(boxes[:, 2]).all(axis=1)]
    inside, columns = _inside(boxes, task.places), task.inputs
    sizes = inside.sum(axis=0)[:, None] + 1e-9
    centres = crossprod(inside, columns) / sizes
    lengths = crossprod(inside, columns**2) - sizes * centres**2 + 1
    best = []
    for residual in (task.residuals[:, 0], left):
        weighted = crossprod(inside, columns * residual[:, None])
        overlaps = weighted - centres * (residual @ inside)[:, None]
        best.append(highest(overlaps**2 / lengths, SLOPED))
    which, along = np.divmod(np.unique(best), columns.shape[1])
    boxes = boxes[which]
    boxes[np.arange(len(which)), 2, along] = centres[which, along]
    return boxes


def _inside(boxes: Floats, places: Places) -> Floats:
    """Each box's indicator, times its slope's column if it has one."""
    inputs, used = places.inputs, np.flatnonzero(np.isfinite(boxes).any(axis=(0, 1)))
    values = {column: inputs[:, column].astype(np.float32).astype(float) for column in used}
    inside = np.ones((len(inputs), len(boxes)), dtype=bool, order="F")
    for box, side, column in zip(*np.nonzero(np.isfinite(boxes[:, :2])), strict=True):
        inside[:, box] &= (values[column] > boxes[box, side, column]) != side
    out = inside.astype(float)
    for box, column in zip(*np.nonzero(np.isfinite(boxes[:, 2])), strict=True):
        out[:, box] *= inputs[:, column] - boxes[box, 2, column]
    return out


def _selected(task: Task, boxes: Floats) -> tuple[Floats, Floats, Floats]:
    """The boxes that are worth their faces, their coefficients, and the residual."""
    values = _inside(boxes, task.places)
    costs = FACE_COST * (1 + np.isfinite(boxes).sum(axis=(1, 2)))
    # Moving faces can enclose any one odd row, until a binary response seems fitted exactly.
    costs[np.count_nonzero(values, axis=0) < LEAST_LEAF] = np.inf
    taken = forward_selection(task, values, costs)[0]
    values, target = task.span.residuals(values[:, taken]), task.residuals[:, 0]
    slopes = np.linalg.solve(crossprod(values), target @ values)
    return boxes[taken], slopes, target - values @ slopes


@compiled
def _move_faces(
    columns: Floats, orders: Integers, boxes: Floats, slopes: Floats, left: Floats, cost: float
) -> None:
    """Give each box in turn its best interval on each column, and keep ``left`` up to date.

    A row's being inside lowers the sum of squares by 2he - h², with h the box's height there and e
    the row's residual without the box. So the best interval is a maximum-sum run along the column,
    which Kadane's scan finds. ``columns[j]`` is the jth column, and ``orders[j]`` sorts it.
    """
    width, n = columns.shape
    broken, height = np.empty(n, np.int64), np.empty(n)
    for b in range(len(boxes)):
        low, high = boxes[b, 0], boxes[b, 1]
        for i in range(n):
            broken[i], height[i] = 0, slopes[b]
        for j in range(width):
            if low[j] > -np.inf or high[j] < np.inf:
                for i in range(n):
                    broken[i] += not low[j] < columns[j, i] <= high[j]
            if boxes[b, 2, j] < np.inf:
                for i in range(n):
                    height[i] *= columns[j, i] - boxes[b, 2, j]
        for i in range(n):
            left[i] += height[i] * (broken[i] == 0)
        # The faces that it has come first, and then every column.
        for turn in range(2 * width):
            j = turn % width
            if turn < width and low[j] == -np.inf and high[j] == np.inf:
                continue
            for i in range(n):
                broken[i] -= not low[j] < columns[j, i] <= high[j]
            run, start, last = 0.0, -np.inf, -np.inf
            best, margin = -np.inf, 1e-6 * cost
            for i in orders[j]:
                if broken[i]:
                    continue
                value = np.float64(columns[j, i])
                if value > last > -np.inf:
                    if run - cost > best + margin:
                        best, low[j], high[j] = run - cost, start, (last + value) / 2
                    if run < -cost - margin:
                        run, start = -cost, (last + value) / 2
                run, last = run + height[i] * (2 * left[i] - height[i]), value
            if run > best - margin:
                low[j], high[j] = start, np.inf
            for i in range(n):
                broken[i] += not low[j] < columns[j, i] <= high[j]
        for i in range(n):
            left[i] -= height[i] * (broken[i] == 0)
