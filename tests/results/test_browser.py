"""Reports as Chromium lays them out."""

import numpy as np
import pandas as pd
import pytest

import kstat
from kstat.formula import build_model_frame, quote
from kstat.results import Question, Table
from kstat.results.data_figures import data_figures

MARKUP = "<img src=x onerror=alert(1)> $5 & $x^2$ {{ up }}"
LONG = "W" * 40 + "_a_name_of_eighty_characters_in_all_told"
NAMES = [MARKUP, LONG, "température à l'été", "体重と身長の比率（キログラム毎メートル）" * 2]

# The contrast of each piece of text against the page, as WCAG defines it.
CONTRASTS = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const ground = getComputedStyle(document.documentElement).backgroundColor;
  const light = (color, opacity) => {
    for (const [fill, alpha] of [["#fff", 1], [ground, 1], [color, opacity]]) {
      pen.fillStyle = fill; pen.globalAlpha = alpha; pen.fillRect(0, 0, 1, 1);
    }
    const pixel = [...pen.getImageData(0, 0, 1, 1).data];
    const [r, g, b] = pixel.map(v => ((v / 255 + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const texts = [...document.querySelectorAll("body *")].filter(
    e => [...e.childNodes].some(node => node.nodeType == 3 && node.data.trim()));
  const back = light(ground, 1);
  return [back, texts.map(e => {
    const style = getComputedStyle(e);
    const ink = e.closest("svg") ? light(style.fill, +style.fillOpacity) : light(style.color, 1);
    return Math.max(ink / back, back / ink);
  })];
}"""

ESCAPED_LABELS = """() => [...document.querySelectorAll("svg text")].filter(text => {
  const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
  return box.left < frame.left - 4 || box.right > frame.right + 4
    || box.top < frame.top - 4 || box.bottom > frame.bottom + 4;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def report(make):
    rng = np.random.default_rng(0)
    data = dict(zip(NAMES[:3], rng.normal(size=(3, 80)), strict=True))
    data[NAMES[3]] = NAMES * 20
    results = []
    for left, right, groups in [
        (MARKUP, LONG, False),
        (NAMES[2], NAMES[3], True),
        (NAMES[3], LONG, False),
    ]:
        design = build_model_frame(f"{quote(left)} ~ {quote(right)}", data, groups=groups)
        question = Question("groups" if groups else "independence", (left, right))
        figures = data_figures(design, groups=groups)
        results.append(
            make(
                question=question,
                data_name=left,
                notes=(right,),
                call=design.formula,
                figures=figures,
            )
        )
    frame = pd.DataFrame({"name": NAMES, **dict.fromkeys(NAMES, 0.5), "p_value": 1e-9})
    return kstat.report([*results, Table(title=LONG, summary=MARKUP, frame=frame)], title=MARKUP)


@pytest.fixture(scope="module")
def opened(browser, report, tmp_path_factory):
    address = report.save(tmp_path_factory.mktemp("report") / "report.html").as_uri()
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    return page, [url for url in requests if url != address and not url.startswith("data:")]


def test_the_page_asks_for_nothing_and_runs_nothing(opened):
    page, requests = opened
    assert requests == []
    assert page.locator("script, img, iframe").count() == 0


def test_names_stay_text(opened):
    page, _ = opened
    assert page.title() == MARKUP
    headings = " ".join(page.locator("h2").all_inner_texts())
    assert all(name in headings for name in NAMES)
    assert NAMES[2] in page.locator("svg text").all_text_contents()


@pytest.mark.parametrize("width", [380, 1280])
def test_nothing_sticks_out(opened, width):
    page, _ = opened
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(ESCAPED_LABELS) == []


@pytest.mark.parametrize(
    ("media", "scheme", "dark"),
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_all_text_is_readable(opened, media, scheme, dark):
    page, _ = opened
    page.emulate_media(media=media, color_scheme=scheme)
    background, contrasts = page.evaluate(CONTRASTS)
    assert (background < 0.2) == dark
    assert len(contrasts) > 200
    assert min(contrasts) >= 4.5


def test_every_figure_has_a_text_alternative(opened):
    page, _ = opened
    labels = page.locator("svg").evaluate_all("all => all.map(svg => svg.ariaLabel)")
    assert len(labels) == page.get_by_role("img").count() >= 18
    assert min(map(len, labels)) > 40


def test_inline_reports_inherit_the_theme_and_leave_the_page_alone(browser, report, make):
    host = '<body style="background:#111;color:#eee">'
    host += '<div id="host"><h1>A</h1><p>B</p><table><tr><td>C</table><pre>D</pre></div>'
    styles = """() => [document.body, ...document.querySelectorAll("#host *")].map(e => {
      const style = getComputedStyle(e);
      const fixed = [...style].filter(p => !/size|height|origin/.test(p));
      return fixed.map(p => style.getPropertyValue(p));
    })"""
    page = browser.new_page()
    page.set_content(host)
    before = page.evaluate(styles)
    page.set_content(host + report._repr_html_() * 2 + make()._repr_html_())
    assert page.evaluate(styles) == before
    ink = page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill")
    assert ink == "rgb(238, 238, 238)"


def test_a_table_of_pairs_keeps_its_labels_and_its_type_on_a_phone(browser):
    penguins = kstat.datasets.load("penguins")
    result = kstat.pairwise("body_mass_g ~ species", penguins, test="energy", n_resamples=99, rng=1)
    page = browser.new_page(viewport={"width": 380, "height": 800})
    page.set_content(result.report().html)
    cells = page.locator("table").first.locator("td")
    label = cells.first.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert "first group" in label
    sizes = "all => all.map(cell => parseFloat(getComputedStyle(cell).fontSize))"
    assert min(cells.evaluate_all(sizes)) > 13
    heights = "all => all.map(text => text.getBoundingClientRect().height)"
    # The browser measures in single precision.
    assert round(min(page.locator("svg text").evaluate_all(heights)), 2) >= 11


def test_the_contents_of_an_inline_report_lead_to_its_sections(browser, report):
    page = browser.new_page()
    page.set_content(report._repr_html_())
    links = page.locator("nav a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert [page.locator(f"article{link}").count() for link in links] == [1] * 4
