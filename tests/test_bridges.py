"""kstat inside scikit-learn and causal-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import kstat
from kstat.sklearn import KDR, KernelSelector


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([KDR(1, n_jobs=1), KernelSelector(n_jobs=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(300, 4))
    return pd.DataFrame(values, columns=["y", "a b", "c", "`d`"]).assign(constant=1.0)


def test_kdr_lets_a_parabola_fit_a_ridge_function(frame):
    response = (frame.y - 2 * frame["a b"]) ** 2
    model = make_pipeline(KDR(1, random_state=0), PolynomialFeatures(2), LinearRegression())
    assert model.fit(frame[:200], response[:200]).score(frame[200:], response[200:]) > 0.99
    assert model[0].components_[0, -1] == 0


def test_the_selector_keeps_an_interaction_under_its_names(frame):
    classes = np.where(frame.y * frame["`d`"] > 0, "same", "opposite")
    kept = KernelSelector().set_output(transform="pandas").fit_transform(frame, classes)
    assert list(kept) == ["y", "`d`"]


def test_causal_learn_finds_a_nonlinear_collider():
    from causallearn.search.ConstraintBased.PC import pc

    a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    data = np.column_stack([a, b, a**2 + np.abs(2 * b) + noise / 2])
    graph = pc(data, 0.01, kstat.causallearn.register(), show_progress=False).G
    assert sorted(map(str, graph.get_graph_edges())) == ["X1 --> X3", "X2 --> X3"]
