"""A kernel test's figures, against their definitions and against planted effects."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kstat
from kstat.hsic.figures.shares import row_shares
from kstat.hsic.figures.witness import contrasts, dependence_witness, group_witness, witness_grid
from kstat.render import figures as f


def run(test, formula, data, **options):
    return getattr(kstat, test)(formula, data, rng=0, n_resamples=99, **options)


def sample_of(result):
    return result.figures["witness"].args[0]


def gaussian(a, b):
    return np.exp(-(np.subtract.outer(a, b) ** 2) / 2)


def centred(gram):
    return gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()


@pytest.fixture(scope="module")
def curved():
    x, noise = np.random.default_rng(1).normal(size=(2, 150))
    return {"x": x, "y": x**2 + 0.3 * noise, "g": np.arange(150) % 3 == 0}


def test_the_witness_is_a_difference_of_means_with_welchs_error(curved):
    data = sample_of(run("mmd_test", "y ~ g", curved, bandwidth=1.0))
    along = witness_grid(data.sides[0], data.sides[0].columns[0])
    witness, error = group_witness(data, along, contrasts(data)[0][:, 0])
    a, b = (gaussian(curved["y"][curved["g"] == level], along.places) for level in (False, True))
    np.testing.assert_allclose(witness, a.mean(0) - b.mean(0), atol=1e-12)
    np.testing.assert_allclose(witness / error, stats.ttest_ind(a, b, equal_var=False).statistic)


def test_the_dependence_witness_is_the_joint_mean_less_the_product(curved):
    data = sample_of(run("hsic_test", "y ~ x", curved, bandwidth=1.0))
    up, across = (witness_grid(side, side.columns[0]) for side in data.sides)
    k, m = gaussian(up.places, curved["y"]), gaussian(across.places, curved["x"])
    expected = k @ m.T / 150 - np.outer(k.mean(1), m.mean(1))
    np.testing.assert_allclose(dependence_witness(data, up, across), expected, atol=1e-12)


def test_row_shares_are_row_sums_of_the_centred_product(curved):
    product = np.multiply(*(centred(gaussian(curved[v], curved[v])) for v in "xy"))
    shares = row_shares(sample_of(run("hsic_test", "y ~ x", curved, bandwidth=1.0)))
    np.testing.assert_allclose(shares, product.sum(1) / product.sum(), atol=1e-5)


def test_an_outlier_is_named_by_its_position_before_rows_were_dropped():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    data.iloc[:5], data.iloc[41] = np.nan, 50
    assert "rows 41," in run("dcov_test", "y ~ x", data)._figure("rows").caption


def test_variables_that_matter_only_together_are_found():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 800))
    data = {"a": a, "b": b, "c": c, "d": d, "y": np.sign(b * d)}
    [panel] = run("hsic_test", "y ~ a + b + c + d", data, bandwidth=1.5)._figure("variables").panels
    assert set(panel.y.categories[:2]) == {"b", "d"}
    np.testing.assert_allclose(panel.layers[0].length, [1, 1, 0, 0], atol=0.3)


def held_out_correlation(result):
    text = re.search(r"correlation is (\S+)\.", result._figure("canonical").caption)[1]
    return float(text.replace("−", "-"))


def test_canonical_functions_find_a_curve_and_do_not_overfit_noise(curved):
    assert held_out_correlation(run("hsic_test", "y ~ x", curved)) > 0.85
    x, y = np.random.default_rng(0).normal(size=(2, 300, 10))
    assert abs(held_out_correlation(run("hsic_test", "y ~ x", {"x": x, "y": y}))) < 0.2


def test_the_bandwidth_curve_passes_through_the_spectral_pvalue(curved):
    result = kstat.mmd_test("y ~ g", curved, null="spectral")
    figure = result._figure("bandwidths")
    assert "exploratory" in figure.title
    assert figure.panels[0].layers[-1].y == pytest.approx(result.pvalue)


def test_a_search_shows_the_spectrum_of_its_most_telling_kernel(curved):
    result = run("kernel_test", "y ~ g", curved)
    data = sample_of(result)
    weights = np.linalg.eigvalsh(centred(data.sides[0].block.matrix()))[::-1]
    bars = result._figure("spectrum").panels[0].layers[0]
    np.testing.assert_allclose(bars.length[:3], weights[:3] / weights.sum(), rtol=0.01)


def test_the_stratum_with_the_effect_is_found():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    site = np.repeat(["north", "south", "west"], 100)
    result = run(
        "hsic_test", "y ~ x | site", {"x": x, "y": noise + 2 * x * (site == "south"), "site": site}
    )
    bars = result._figure("strata").panels[0].layers[0]
    assert bars.length[1] > 0.3 > 0.05 > max(bars.length[[0, 2]])
    assert "bandwidths" not in result.plots


def test_dependent_rows_get_no_band_that_assumes_independence(curved):
    result = run("mmd_test", "y ~ g", curved | {"id": np.arange(150) // 5}, cluster="id")
    assert not any(
        isinstance(layer, f.Band) for layer in result._figure("witness").panels[0].layers
    )


@pytest.fixture(scope="module")
def mixed(curved):
    rows = np.arange(150)
    wide = np.random.default_rng(0).normal(size=(150, 12))
    gaps = abs(np.subtract.outer(curved["x"], curved["x"]))
    more = {
        "alone": rows == 0,
        "many": pd.Categorical(rows % 30),
        "pair": pd.Categorical(rows // 2),
    }
    return curved | more | {"wide": wide, "gaps": gaps, "arm": rows % 2}


@pytest.mark.parametrize(
    ("test", "formula"),
    [
        ("mmd_test", "x + y ~ g"),
        ("mmd_test", "y ~ alone"),
        ("mmd_test", "y ~ arm | pair"),
        ("energy_test", "wide ~ many"),
        ("hsnic_test", "y + g ~ wide"),
        ("hsic_test", "g ~ many"),
        ("dcov_test", "y ~ dist(gaps)"),
        ("hsic_test", "~ x + y + g"),
    ],
)
def test_a_report_is_full_and_small(mixed, test, formula):
    result = run(test, formula, mixed)
    html = result.report().html
    assert html.count("<figure") >= 4
    assert len(html.encode()) < 400_000
    assert not re.search(r"\b(nan|inf)\b", re.sub('href="[^"]*"', "", html))


def test_a_seed_gives_the_same_bytes_also_after_pickling(mixed):
    first, second = (run("hsic_test", "y ~ x + g", mixed) for _ in range(2))
    same = first.report().html == pickle.loads(pickle.dumps(second)).report().html
    assert same


def test_a_dissimilarity_shows_its_principal_coordinates_with_their_shares():
    corners = np.tile([[2.0, 1.0], [2.0, -1.0], [-2.0, 1.0], [-2.0, -1.0]], (5, 1))
    data = {"D": np.linalg.norm(corners[:, None] - corners, axis=2), "g": corners[:, 0] > 0}
    axes = kstat.energy_test("dist(D) ~ g", data, n_resamples=99).plot("coordinates").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("coordinate 1 (80%)", "coordinate 2 (20%)")
