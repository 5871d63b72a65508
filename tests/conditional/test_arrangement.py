"""One question has one answer, however it is asked."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import kstat
from kstat.conditional import SharedRegressions
from kstat.conditional.arrangement import Arrangement
from kstat.formula import build_model_frame

OPTIONS = [
    {},
    {"kernel": "laplace"},
    {"bandwidth": "median"},
    {"bandwidth": 1.5},
    {"regressor": "linear"},
    {"cluster": "unit"},
    {"time": "t"},
]


def ratings(seed, n=90):
    """Few values and balanced factors, so that much ties."""
    rng, t = np.random.default_rng(seed), np.arange(n)
    a, b, c, d = rng.integers(4, size=(4, n))
    columns = {"y": a + rng.integers(3, size=n), "v": d, "x": b + c, "a": a, "b": b}
    return pd.DataFrame(columns | {"g": np.array(list("pqr"))[t % 3], "t": t, "unit": t // 5})


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_p_value_is_the_same_to_the_last_digit(options):
    data = ratings(len(str(options)))
    other = data.sample(frac=1, random_state=0).replace({"g": {"p": "z"}}).assign(a=lambda d: -d.a)
    first, second = (
        kstat.kci_test(formula, frame, rng=1, n_resamples=99, **options)
        for formula, frame in [("y + v ~ x | a + b + g", data), ("x ~ v + y | g + b + a", other)]
    )
    assert first.pvalue == second.pvalue
    assert first.estimate["explained_y"] == second.estimate["explained_x"]
    assert first.parameters["df_y"] == second.parameters["df_x"]


def test_a_table_with_symmetries_has_one_canonical_form():
    a, b, c, d = np.array(list(product([-1.0, 1.0], repeat=4))).T
    data = pd.DataFrame({"y": a * b + d, "x": a + b + c, "a": a, "b": b, "c": c})
    forms = set()
    for seed, formula in enumerate(["y ~ x | a + b + c", "x ~ y | c + b + a"] * 3):
        found = Arrangement.of(build_model_frame(formula, data.sample(frac=1, random_state=seed)))
        blocks = (*found.swapped(found.blocks), found.blocks[2])
        values = np.array([column for block in blocks for column in block.columns])
        forms.add(tuple((values + 0.0).ravel()))
    assert len(forms) == 1


def test_a_kernel_that_reads_columns_by_place_gets_them_as_given():
    data, seen = ratings(0).assign(v=lambda d: d.v + 100), []

    def kernel(a, b):
        seen.append(np.min(a, axis=0))
        return np.exp(-np.abs(a[:, None] - b).sum(axis=2))

    kstat.kci_test("y + v ~ x | a", data, kernel=(kernel, None))
    assert all(0 <= low < 100 <= high for low, high in seen)


@pytest.mark.parametrize("seed", range(4))
def test_the_figure_of_residuals_has_the_sign_of_the_relation(seed):
    z, x, noise = np.random.default_rng(seed).normal(size=(3, 100))
    result = kstat.kci_test("y ~ x | z", {"y": z + x + noise / 3, "x": x, "z": z})
    y, x = (side.columns()[0].values for side in result.figures["residuals"].args[0])
    assert np.corrcoef(y, x)[0, 1] > 0.8


def test_shared_regressions_give_one_answer_on_a_symmetric_design():
    z = np.array(list(product(range(3), range(3), range(2))) * 2, dtype=float)
    mean, rng = 6 * (z[:, 0] - 1) * (z[:, 1] - 1), np.random.default_rng(0)
    # y and z are the same with a and b swapped. Only x tells the two apart.
    data = pd.DataFrame(z, columns=list("abc")).assign(y=mean + np.repeat([-1, 1], 18))
    data["x"] = mean + z[:, 0] + rng.normal(size=36)
    expected = kstat.kci_test("y ~ x | a + b + c", data).pvalue
    for formula in ("y ~ x | a + b + c", "x ~ y | c + b + a"):
        model = build_model_frame(formula, data.sample(frac=1, random_state=rng))
        assert SharedRegressions().pvalue(*model.blocks, model.given) == expected
