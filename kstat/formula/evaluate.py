"""A term and the chosen rows of its columns become a typed variable, also on new data."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import FEW_LEVELS, are_levels, extremes
from kstat.errors import KstatError, first_few
from kstat.formula.columns import RawColumn
from kstat.formula.compute import Rows, compute
from kstat.formula.frame import Frame
from kstat.formula.functions import difference, numbers
from kstat.formula.metrics import dissimilarities
from kstat.formula.misreads import label_fault
from kstat.formula.model_frame import (
    Block,
    Recipe,
    Variable,
    as_groups,
    drop_unused,
    factorize,
    ordinal_scores,
)
from kstat.formula.rows import complete_rows
from kstat.formula.terms import Name, Term, quote

# How a term is used: by its own type, only for its ranks, as groups, or as labels of any spelling.
Role = Literal["typed", "ranks", "groups", "labels"]


def evaluate(recipe: Recipe, frame: Frame, rows: Rows, role: Role = "typed") -> Variable:
    """Evaluate a term on rows that are complete. What it learns there is kept in the recipe."""
    term = recipe.term
    if term.metric:
        return _distances(recipe, frame, rows)
    if term.is_matrix:
        return _matrix(recipe, frame, rows)
    if term.marker == "text":
        return _documents(recipe, frame, rows)
    column, as_labels = frame[term.columns[0]], bool(term.marker) or role in ("groups", "labels")
    column = column.text if as_labels and column.text else column
    sizes = frame.sizes_of(rows)
    # Frames are combined, with each other or as new data, column by column.
    for name in term.columns:
        headings = frame[name].headings
        if (known := recipe.headings.setdefault(frozenset(headings), headings)) != headings:
            raise KstatError(f"The columns of {name!r} must come in the order {first_few(known)}.")
    if isinstance(term.expression, Name) and column.levels is not None:
        codes, levels = drop_unused(column.values[rows], column.levels)
        if not (column.declared or term.marker or role == "labels"):
            _check_text(column, frame, rows, role)
        return _categories(recipe, codes, levels, role, sizes, ordered=column.ordered)
    value = compute(term, recipe.learnt, frame, rows)
    if isinstance(value, pd.Categorical):
        codes, levels = drop_unused(value.codes, tuple(value.categories))
        return _categories(recipe, codes, levels, role, sizes, ordered=bool(value.ordered))
    # A column has no NaN in its complete rows, but a function of it may.
    if value.dtype.kind == "f" and not term.is_column:
        _refuse(term, "undefined", np.isnan(value))
    if as_labels or (value.dtype.kind == "b" and value.ndim == 1):
        codes, levels = factorize(value)
        if column.zone and value.dtype.kind == "M":
            levels = tuple(str(pd.Timestamp(at, tz="UTC").tz_convert(column.zone)) for at in levels)
        return _categories(recipe, codes, levels, role, sizes, ordered=False)
    floats = _floats(recipe, value)
    if np.count_nonzero(is_infinite := np.isinf(floats)):
        if role == "ranks":
            return _with_stand_ins(recipe, floats)
        _refuse(term, "infinite", is_infinite)
    return Variable(term.name, "numeric", floats, recipe=recipe)


def levels_by_row(term: Term, frame: Frame, is_group: bool) -> tuple[Integers, tuple[str, ...]]:
    """A term's levels in all rows that have it. Numbers count if a few values fill many rows."""
    codes, own = np.zeros(frame.n_rows, np.intp), complete_rows([term], frame)
    column = frame[term.columns[0]]
    if term.marker not in ("", "C") or column.values.ndim > 1 or not len(own):
        return codes, ()
    are_labels = is_group or term.marker or (column.levels and term.is_column)
    if not are_labels and not are_levels(column.values[own[:1000]]):
        return codes, ()
    try:
        variable = evaluate(Recipe(term), frame, own, "labels")
    except KstatError:
        return codes, ()  # It is undefined in some of the rows that are dropped.
    codes[own], cases = variable.values, frame.cases(own)
    most = cases - 1 if are_labels else min(FEW_LEVELS / 2, cases / 5)
    return codes, variable.levels if len(variable.levels) <= most else ()


def _check_text(column: RawColumn, frame: Frame, rows: Rows, role: Role) -> None:
    """Labels that are honest in the whole column stay so when other columns cost it rows."""

    def fault_in(rows: Rows) -> str:
        codes, levels = drop_unused(column.values[rows], column.levels or ())
        sizes = frame.sizes_of(rows)
        return label_fault(column.name, codes, levels, sizes, as_groups=role == "groups")

    if (fault := fault_in(rows)) and fault_in(complete_rows([Term.of_column(column.name)], frame)):
        keep = f"To keep the labels as they are, write C({quote(column.name)})."
        raise KstatError(f"{column.name!r} {fault} {keep}")


def _floats(recipe: Recipe, value: NDArray[Any]) -> Floats:
    """Copy to float64. Dates and huge integers count from their least value, to keep all digits."""
    if not recipe.learnt.get("counted") and _needs_origin(value):
        recipe.learnt["origin"] = value.min(axis=0)
    recipe.learnt["counted"] = True
    recipe.learnt["is_duration"] = value.dtype.kind == "m"
    origin = recipe.learnt.get("origin")
    if origin is None:
        floats = value.astype(float, "C") if value.dtype.kind in "biuf" else numbers(value)
    elif (value.dtype.kind == "M") != (origin.dtype.kind == "M"):
        raise KstatError(f"{recipe.term.name} must have the type that it had in the first data.")
    else:
        floats = difference(value, origin)
    return floats.reshape(len(value), -1)


def _needs_origin(value: NDArray[Any]) -> bool:
    if value.dtype.kind in "iu" and value.dtype.itemsize == 8:
        return bool(max(map(abs, extremes(value))) > 2**53)
    return value.dtype.kind == "M"


def _refuse(term: Term, fault: Literal["undefined", "infinite"], cells: Booleans) -> None:
    if cells.any():
        count = np.count_nonzero(cells.reshape(len(cells), -1).any(axis=1))
        has_ranks = fault == "infinite" and not term.is_matrix
        other = (
            f"use ranks: rank({term.text}), or a test such as wilcox_test"
            if has_ranks
            else "compute it in another way"
        )
        raise KstatError(
            f"{term.name} is {fault} in {count:,} of {len(cells):,} rows. "
            f"Remove those rows, make them missing, or {other}."
        )


def _with_stand_ins(recipe: Recipe, floats: Floats) -> Variable:
    """Each infinity becomes a number beyond its column's others, so it keeps its rank."""
    finite = np.ma.masked_invalid(floats)
    low, high = finite.min(axis=0).filled(0.0), finite.max(axis=0).filled(0.0)
    gap = np.where(high > low, high - low, 1 + np.abs(high))
    values = np.nan_to_num(np.clip(floats, low - gap, high + gap))
    return Variable(recipe.term.name, "numeric", values, recipe=recipe, finite_range=(low, high))


def _categories(
    recipe: Recipe,
    codes: Integers,
    levels: tuple[str, ...],
    role: Role,
    sizes: Integers | None,
    *,
    ordered: bool,
) -> Variable:
    term = recipe.term
    if ordered and role in ("typed", "ranks") and not term.marker:
        return Variable(term.name, "ordinal", ordinal_scores(codes, sizes), levels, recipe)
    return Variable(term.name, "nominal", codes, levels, recipe)


def _documents(recipe: Recipe, frame: Frame, rows: Rows) -> Variable:
    column = frame[recipe.term.columns[0]]
    column = column.text or column
    if column.levels is None:
        raise KstatError(
            f"{recipe.term.text} needs strings, but found {first_few(column.values[:2])}."
        )
    documents = np.array(column.levels, dtype=object)[column.values[rows]]
    return Variable(recipe.term.name, "text", documents, recipe=recipe)


def _distances(recipe: Recipe, frame: Frame, rows: Rows) -> Variable:
    term, variables = recipe.term, []
    for part in term.parts:
        inner = frame.mixed.get(part.name) if part.is_column else None
        terms = [part] if inner is None else map(Term.of_column, inner.names)
        variables += [_coded(each, inner or frame, rows) for each in terms]
    labels = [v for v in variables if v.kind == "nominal"]
    if labels and term.metric != "gower":
        raise KstatError(
            f'{term.text} needs numbers, and {labels[0].name} holds labels. Use "gower", which '
            "takes both."
        )
    columns = [v.values for v in variables if v.kind != "nominal"]
    points = np.hstack([np.empty((len(variables[0].values), 0)), *columns])
    codes, sizes = [v.values for v in labels], frame.sizes_of(rows)
    matrix = dissimilarities(term.text, term.metric, points, codes, sizes)
    return Variable(term.name, "dist", matrix, recipe=recipe)


def _coded(term: Term, frame: Frame, rows: Rows) -> Variable:
    """As R's daisy() has them, ordered levels count by their place, and truths as 0 and 1."""
    variable = evaluate(Recipe(term), frame, rows)
    if variable.kind == "ordinal":
        places = frame[term.name].values[rows] if term.is_column else variable.codes
    elif variable.levels and set(variable.levels) <= {"False", "True"}:
        places = np.array(variable.levels)[variable.values] == "True"
    else:
        return variable
    return Variable(term.name, "numeric", places[:, None].astype(float))


def _matrix(recipe: Recipe, frame: Frame, rows: Rows) -> Variable:
    term = recipe.term
    matrix = numbers(frame.matrix(term)[rows][:, rows])
    _refuse(term, "undefined", np.isnan(matrix))
    _refuse(term, "infinite", np.isinf(matrix))
    tolerance = 1e-6 * max(matrix.max(), -matrix.min())
    symmetric = matrix / 2
    symmetric += symmetric.T
    if (gap := np.abs(matrix - symmetric).max()) > tolerance:
        raise KstatError(
            f"{term.text} must be symmetric, but differs from its transpose by {2 * gap:.3g}."
        )
    if term.marker == "gram":
        return Variable(term.name, "gram", symmetric, recipe=recipe)
    if symmetric.min() < -tolerance or symmetric.diagonal().max() > tolerance:
        raise KstatError(
            f"{term.text} must hold distances: none negative, and 0 on the diagonal. "
            "For similarities, use gram()."
        )
    np.fill_diagonal(symmetric, 0.0)
    return Variable(term.name, "dist", np.maximum(symmetric, 0, out=symmetric), recipe=recipe)


def evaluate_like(block: Block, data: Any) -> tuple[Block, Integers]:
    """The block on the complete rows of new data, and the positions of those rows.

    ``scale()``, ``rank()``, dates and ordered categories keep the first sample's units. Nominal
    variables keep its codes; a new label gets a new code, and old levels may go unused.

    >>> from kstat.formula import build_model_frame
    >>> block = build_model_frame("~ scale(x)", {"x": [1, 2, 3]}).blocks[0]
    >>> new, rows = evaluate_like(block, {"x": [None, 5]})
    >>> new.variables[0].values, rows
    (array([[3.]]), array([1]))
    """
    frame = Frame(data)
    rows = complete_rows(_terms(block.variables), frame)
    if not len(rows):
        raise KstatError(f"The new data has no complete row of {block.name}.")
    return block_like(block, frame, rows), rows


def block_like(block: Block, frame: Frame, rows: Integers) -> Block:
    """The block on these complete rows of a new frame."""
    return Block(tuple(_like(variable, frame, rows) for variable in block.variables))


def _terms(variables: tuple[Variable, ...]) -> list[Term]:
    return [term for v in variables for term in _terms(v.parts) or [_recipe(v).term]]


def _recipe(variable: Variable) -> Recipe:
    if variable.recipe is None or variable.is_matrix:
        raise KstatError(f"{variable.name} exists only for the rows that it was given for.")
    return variable.recipe


def _like(old: Variable, frame: Frame, rows: Integers) -> Variable:
    if old.parts:
        # As labels, ordered levels keep their names where the new rows lack some of them.
        parts = (replace(part, kind="nominal") if part.levels else part for part in old.parts)
        new = as_groups(block_like(Block(tuple(parts)), frame, rows))
    else:
        new = evaluate(_recipe(old), frame, rows, "labels" if old.levels else "typed")
    if not old.levels:
        if (new.kind, new.values.shape[1:]) != (old.kind, old.values.shape[1:]):
            raise KstatError(f"{old.name} must have the type and width that it had at first.")
        return new
    levels = tuple(dict.fromkeys(old.levels + new.levels))
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([position[level] for level in new.levels])[new.values]
    if old.kind == "nominal":
        return replace(old, values=codes, levels=levels)
    if unseen := levels[len(old.levels) :]:
        raise KstatError(f"{old.name} has no rank for the new level {first_few(unseen)}.")
    return replace(old, values=np.unique(old.values)[codes, None])
