"""The figures of the null and of the data, against known truths."""

import numpy as np
import pytest
from scipy import stats

from kstat.formula import build_model_frame
from kstat.render import figures as f
from kstat.render.plot import inline_svgs
from kstat.results import NullDistribution
from kstat.results.data_figures import cells_figure, data_figure, margins_figure
from kstat.results.null_figures import law_quantiles, tabulated


def layers(figure, kind):
    return [layer for panel in figure.panels for layer in panel.layers if isinstance(layer, kind)]


class Frozen:
    spectrum = None

    def __init__(self, law):
        self.sf, self.mean, self.sd = law.sf, law.median(), np.ptp(law.ppf([0.25, 0.75]))


@pytest.mark.parametrize("law", [stats.chi2(1), stats.t(3), stats.norm(1e6, 1e-3), stats.f(2, 9)])
def test_quantiles_from_the_tail_match_scipy(law):
    shares = np.array([0.025, 0.5, 0.95, 0.999])
    np.testing.assert_allclose(
        law.cdf(law_quantiles(tabulated(Frozen(law)), shares)), shares, atol=2e-3
    )


def test_the_null_figure_shows_the_density_and_critical_values(make):
    null = NullDistribution("asymptotic", tail="both", limit=lambda: Frozen(stats.t(10)))
    figure = make(null=null, statistic=1.0)._figure("null")
    [curve] = layers(figure, f.Line)
    np.testing.assert_allclose(curve.y, stats.t(10).pdf(curve.x), atol=1e-3)
    rules = [rule.x for rule in layers(figure, f.Rule)]
    np.testing.assert_allclose(rules, [-2.228, 2.228, 1], atol=0.005)


def test_the_density_of_a_spectral_law_is_read_from_its_table(make):
    [curve] = layers(make()._figure("null"), f.Line)
    inside = curve.x > 0.2
    np.testing.assert_allclose(curve.y[inside], stats.chi2(4).pdf(curve.x[inside]), atol=2e-3)


def test_a_distant_statistic_does_not_squeeze_the_null(make):
    figure = make(statistic=1e6)._figure("null")
    assert figure.panels[0].x.limits[1] < 40


@pytest.mark.parametrize(("reached", "words"), [(0, "none"), (3, "3")])
def test_the_caption_counts_the_ties_that_the_pvalue_counted(make, reached, words):
    # In single precision these draws tie with the statistic, and in double they do not.
    draws = np.array([0.1, 0.2, 0.3, 0.4, *[1 - 1e-7] * 3])
    null = NullDistribution("permutation", draws, n_extreme=reached)
    caption = make(null=null, statistic=1.0)._figure("null").caption
    assert f"7 permutations, {words} went as far" in caption


def test_equal_weights_count_as_so_many_degrees_of_freedom(make):
    assert make()._figure("spectrum").caption.endswith("are 4.")


def test_qq_reports_a_law_that_does_not_fit(make):
    law = Frozen(stats.norm())
    draws = stats.norm(0, 2).ppf(np.linspace(0, 1, 4001)[1:-1])
    caption = (
        make(null=NullDistribution("permutation", draws, limit=lambda: law))._figure("qq").caption
    )
    assert f"holds {stats.norm(0, 2).sf(1.645):.0%} of the draws" in caption


@pytest.mark.parametrize("draws", [[3.0] * 50, [0.0, 1.0], [1, 2, np.inf] * 9, np.arange(99) % 4])
def test_degenerate_draws_are_drawn(make, draws):
    result = make(null=NullDistribution("permutation", np.array(draws, float)), statistic=3.0)
    bars = layers(result._figure("null"), f.Bars)
    assert sum(np.sum(bar.length * bar.width / 0.9) for bar in bars) == pytest.approx(1)
    assert "nan" not in result.report().html


def test_the_associated_columns_are_found_among_many():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 20))
    y[:, 7] += 2 * x[:, 13] ** 2
    figure = data_figure(build_model_frame("y ~ x", {"x": x, "y": y}))
    assert (figure.panels[0].y.label, figure.panels[0].x.label) == ("y[7]", "x[13]")
    assert "Chosen from 400 pairs" in figure.caption


def test_captions_hold_the_datas_own_numbers():
    data = {"y": [1.0, 2, 3, 4, 5, 4, 6, 8, 9, 10], "g": ["a"] * 5 + ["b"] * 5}
    design = build_model_frame("y ~ g", data, groups=True)
    assert "from 3 (a) to 8 (b)" in data_figure(design, groups=True).caption
    assert (
        "y = 5: 100% of a lie at or below it, against 20% of b"
        in margins_figure(design, groups=True).caption
    )
    [heat] = layers(cells_figure(design, groups=True), f.Heat)
    assert heat.texts == [["4", "1"], ["1", "4"]]


def test_many_rows_are_all_counted_in_a_small_picture():
    x, noise = np.random.default_rng(0).uniform(size=(2, 200_000))
    figure = data_figure(build_model_frame("y ~ x", {"x": x, "y": x + noise}))
    [heat] = layers(figure, f.Heat)
    assert np.nansum(heat.values**2) == pytest.approx(200_000)
    assert len(inline_svgs([figure])[0][0]) < 30_000
