"""Panels as matplotlib draws them."""

import base64
import io
import itertools
import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread

import kstat
from kstat.formula import build_model_frame
from kstat.render import figures as f
from kstat.render.labels import FONT_SIZE, text_width
from kstat.render.plot import Plot, inline_svgs, plot_figure
from kstat.results.data_figures import data_figure, data_figures


def panel_svg(panel):
    return inline_svgs([f.Figure("", "", [panel])])[0][0]


def parsed(svg):
    return ElementTree.fromstring(svg.replace("xlink:href", "href"))


def test_a_heat_map_is_the_right_way_up():
    heat = f.Heat([[1.0, 0.0], [0.0, 0.0]])
    for axis, on_top in ((f.Axis(), False), (f.Axis(categories=["first", "second"]), True)):
        image = parsed(panel_svg(f.Panel([heat], y=axis))).find(".//image")
        pixels = imread(io.BytesIO(base64.b64decode(image.get("href").partition(",")[2])))
        row, column = np.unravel_index(pixels[..., 3].argmax(), (2, 2))
        matrix = [float(value) for value in image.get("transform")[7:-1].split()]
        assert (column == 0) == (matrix[0] > 0)
        assert ((row == 0) == (matrix[3] > 0)) == on_top


def test_texts_too_wide_for_their_cells_are_left_out():
    def drawn(text):
        return panel_svg(f.Panel([f.Heat(np.eye(8), texts=[[text] * 8] * 8)])).count(text)

    assert (drawn("abc"), drawn("a much longer text")) == (64, 0)


def test_no_two_nodes_of_a_graph_overlap():
    nodes = [f"variable_{at}" for at in range(9)]
    edges = [f.Edge(nodes[at // 2], nodes[at], directed=True) for at in range(1, 8)]
    svg = parsed(panel_svg(f.Panel([f.Graph(nodes, edges)])))
    places = [(float(text.get("x")), float(text.get("y"))) for text in svg.iter("text")]
    assert len(places) == 9
    assert all(
        abs(a - c) > 90 or abs(b - d) > 24 for (a, b), (c, d) in itertools.combinations(places, 2)
    )


def test_a_panel_leaves_no_trace_on_the_next():
    names = [f"a rather long name {at}" for at in range(9)]
    x = np.linspace(1, 900, 300)
    panels = [
        f.Panel([f.Line([0, 1], [5, 7])]),
        f.Panel([f.Heat(np.eye(9), label="r")], *[f.Axis("v", categories=names)] * 2),
        f.Panel([f.row_bars([1, 2]), f.Rule(x=0)], f.Axis(unit="percent"), f.Axis(categories="ab")),
        f.Panel([f.Dots(x, x**-9, label="p")], f.Axis(log=True), f.Axis("p", log=True)),
        f.Panel([f.Graph("ab", [f.Edge("a", "b")])]),
        f.Panel([f.Bars([0, 1], [3e-9, 1e-9])], f.Axis(categories="ab")),
        f.Panel([f.Band(1e12 + x, 0, x), f.Labels(1e12, 3, ["t"])], y=f.Axis(unit="hidden")),
        f.Panel([f.Rule(y=0), f.Heat(np.eye(4), smooth=True)]),
    ]

    def drawn(some):
        svgs = inline_svgs([f.Figure("", "", [panel]) for panel in some])
        return [re.sub(r'(id="|#)\w{11,}', "", svg) for [svg] in svgs]

    alone = [drawn([panel])[0] for panel in panels]
    assert drawn(panels) == alone
    assert drawn(panels[::-1]) == alone[::-1]


def test_names_that_look_like_markup_are_written_as_they_are():
    names = ["#1d232b", "$a_1$", "1.23456 m", "_x", "'DejaVu Sans'", "<g> </text>"]
    lines = [f.Line([0, 1], [0, 1], label=name) for name in names]
    texts = [text.text for text in parsed(panel_svg(f.Panel(lines))).iter("text")]
    assert texts[-len(names) :] == names


def test_a_crowd_of_dots_is_drawn_whole_in_little_room():
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    svg = panel_svg(f.Panel([f.Dots(x, y)]))
    dots = np.array(re.findall(r"M (\S+) (\S+) L \1 \2 ", svg), float)
    across, down = dots[np.argsort(dots[:, 0])].T
    assert np.corrcoef(across, np.sort(x))[0, 1] > 0.99999
    assert np.corrcoef(down, y[np.argsort(x)])[0, 1] < -0.9
    assert "stroke-linecap: round" in svg
    assert len(svg) < 80_000


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "offset": lambda rng, n: 1.7e12 + rng.normal(size=n),
    "tiny": lambda rng, n: 1e-30 * rng.normal(size=n),
    "huge": lambda rng, n: 1e100 * rng.normal(size=n),
    "spike": lambda rng, n: np.arange(n) == 0,
    "mostly zero": lambda rng, n: (np.arange(n) % 50 == 0) * rng.uniform(1, 2, n),
    "levels": lambda rng, n: pd.Categorical(np.arange(n) // 2 % 30),
    "ordered": lambda rng, n: pd.Categorical(np.arange(n) % 3, ordered=True),
    "dates": lambda rng, n: pd.date_range("2020-01-01", periods=n),
}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from(list(SHAPES)), st.sampled_from(list(SHAPES)), st.sampled_from([4, 70, 3000]))
def test_any_two_columns_make_well_formed_pictures(left, right, n):
    rng = np.random.default_rng(0)
    design = build_model_frame("y ~ x", {"y": SHAPES[left](rng, n), "x": SHAPES[right](rng, n)})
    for build in data_figures(design).values():
        for svg in inline_svgs([build()])[0]:
            assert len(parsed(svg).findall(".//path")) > 3
            assert not re.search(r"\b(nan|inf)\b", re.sub('href="[^"]*"', "", svg))


def three_panels():
    y, *x = np.random.default_rng(0).normal(size=(4, 30))
    return data_figure(build_model_frame("y ~ x", {"y": y, "x": np.transpose(x)}))


def test_three_panels_stand_abreast():
    drawn = plot_figure(three_panels(), None)
    drawn.draw_without_rendering()
    boxes = [each.get_window_extent() for each in drawn.axes]
    assert [box.y0 for box in boxes] == pytest.approx([boxes[0].y0] * 3)
    assert boxes[0].x1 < boxes[1].x0 < boxes[1].x1 < boxes[2].x0


@pytest.mark.parametrize("size", [(6.4, 4.8), (14, 4), (4, 9)])
def test_panels_within_given_axes_keep_their_labels_apart(size):
    penguins = kstat.datasets.load("penguins")
    result = kstat.mmd_test("bill_length_mm + bill_depth_mm ~ species", penguins, n_resamples=9)
    ax = result.plot("data", ax=Plot(size).add_subplot())
    ax.figure.draw_without_rendering()
    boxes = [each.get_tightbbox() for each in ax.child_axes]
    assert len(boxes) == 3
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert min(each.bbox.size.min() for each in ax.child_axes) > 60


def test_the_legend_of_compare_stands_clear_of_its_rows():
    data = {"x": np.arange(30.0), "y": np.cos(np.arange(30))}
    drawn = kstat.compare("y ~ x", data, tests=["pearson", "hsic_test"], n_resamples=9).plot()
    drawn.draw_without_rendering()
    [ax] = drawn.axes
    assert ax.get_legend().get_window_extent().y0 >= ax.bbox.y1


@pytest.mark.parametrize("middles", [["low", "high", "lower"], ["1", "2"], ["W" * 60, "W" * 61]])
def test_long_names_that_differ_in_the_middle_get_labels_that_differ(middles):
    names = [f"systolic_pressure_of_the_{middle}_dose_at_the_last_visit" for middle in middles]
    axis = f.Axis(categories=names)
    for panel, times in [
        (f.Panel([f.Graph(names, [])]), 1),
        (f.Panel([f.Heat(np.eye(len(names)))], axis, axis), 2),
        (
            f.Panel([f.Line([0], [0], label=name) for name in names], *[f.Axis(unit="hidden")] * 2),
            1,
        ),
    ]:
        texts = [text.text for text in parsed(panel_svg(panel)).iter("text")]
        assert len(texts) == times * len(names)
        assert len(set(texts[-len(names) :])) == len(names)


def test_a_plot_takes_missing_glyphs_from_another_font():
    # The default font lacks this letter, and one of those that come with matplotlib has it.
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"
    figure = f.Figure(
        name, "", [f.Panel([f.row_bars([1])], f.Axis(name), f.Axis(categories=[name]))]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        plot_figure(figure, None)._repr_png_()


def test_wide_characters_are_given_their_room():
    assert text_width("体重体重") == 4 * FONT_SIZE
