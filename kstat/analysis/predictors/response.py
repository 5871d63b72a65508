"""A response and its predictors, as `kdr` and `select_variables` read them."""

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.errors import KstatError
from kstat.formula import Design
from kstat.inference.call import Call
from kstat.inference.conditional.eigenfunctions import eigenfunctions
from kstat.kernels.embedding import Embedding

LEAST_ROWS = 20
FEATURES = 16


def regression_design(call: Call) -> Design:
    """The design of ``y ~ x1 + x2``, whose predictors are numbers or levels."""
    design = call.design()
    if design.one_sided or design.given:
        raise KstatError(f'{call.name} needs a formula with two sides and no bar, as in "y ~ ."')
    for variable in design.blocks[1].variables:
        if not variable.has_columns:
            raise KstatError(
                f"{call.name} takes numbers and categories as predictors; {variable.name} can only "
                "be the response"
            )
    if design.n < LEAST_ROWS:
        raise KstatError(f"{call.name} needs {LEAST_ROWS} complete rows or more; found {design.n}")
    return design


def response_features(embedding: Embedding, rows: Integers) -> Floats:
    """The response's leading centred features on these rows, with variances that sum to 1."""
    values = eigenfunctions(embedding.take(rows), FEATURES).T
    return np.ascontiguousarray(values / np.sqrt(values.var(axis=0).sum()))
