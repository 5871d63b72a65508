import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kstat
from kstat import KstatError
from kstat.results import NullDistribution, Table


@pytest.fixture
def bare(make):
    return make(null=NullDistribution("gamma"))


def test_threads_give_the_same_bytes_and_change_no_setting(make):
    settings, filters = dict.copy(matplotlib.rcParams), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        pages = set(pool.map(lambda _: make().report().html, range(4)))
    assert len(pages) == 1
    assert dict.copy(matplotlib.rcParams) == settings
    assert warnings.filters == filters


def test_a_users_matplotlib_style_does_not_reach_the_page(make):
    import matplotlib.style
    from matplotlib import pyplot

    plain = make().report().html
    for style in ("ggplot", "dark_background", "classic", "seaborn-v0_8-poster"):
        with matplotlib.style.context(style):
            same = make().report().html == plain
        assert same, style
    with pyplot.xkcd():
        same = make().report().html == plain
    assert same


def test_the_inline_report_has_no_repeated_id_and_no_page_wide_rule(make):
    inline = kstat.report([make(), make()])._repr_html_()
    assert not re.search(r"<html|<script|prefers-color-scheme", inline)
    ids = re.findall(r' id="([^"]+)"', inline)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:url\(|href=")#([\w-]+)', inline)) <= set(ids)
    assert inline.count("<style") == 1
    sheet = re.search(r"<style>(.*)</style>", inline, re.S)[1]
    selectors = re.findall(r"([^{};]+)\{", re.sub(r":is\([^)]*\)", "", sheet))
    parts = [part.strip() for selector in selectors for part in selector.split(",")]
    assert len(parts) > 20
    assert all(part.startswith((".kstat", "@")) for part in parts)


def test_a_failed_write_leaves_the_old_file(bare, tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    target = tmp_path / "report.html"
    target.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(KstatError, match="No space left"):
        bare.report(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("report.html", "old")
    ]


def test_saving_follows_a_link_and_keeps_the_mode(bare, tmp_path):
    target, link = tmp_path / "target.html", tmp_path / "link.html"
    target.touch(0o600)
    link.symlink_to(target)
    assert bare.report(link).html == target.read_text(encoding="utf-8")
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["missing/report.html", "."])
def test_a_bad_path_is_named(bare, tmp_path, name):
    with pytest.raises(KstatError, match="Cannot write the report"):
        bare.report(tmp_path / name)


def test_a_users_template_overrides_a_block(bare, tmp_path):
    (tmp_path / "report.html").write_text(
        '{% extends "kstat/report.html" %}{% block notes %}On {{ section.title }}{% endblock %}'
    )
    html = bare.report(title="<T>", templates=tmp_path).html
    assert "On &lt;T&gt;" in html
    assert "moderate evidence" in html


@pytest.mark.parametrize(
    ("text", "words"),
    [("{% block %}", "line 1"), ("{{ typo }}", "typo"), ('{% extends "report.html" %}', "itself")],
)
def test_a_broken_template_is_explained(bare, tmp_path, text, words):
    with pytest.raises(KstatError, match="not a folder that holds"):
        bare.report(templates=tmp_path)
    (tmp_path / "report.html").write_text(text)
    with pytest.raises(KstatError, match=words):
        bare.report(templates=tmp_path)


def test_a_joined_report_links_every_section(bare):
    table = Table(title="A table", summary="One row. No more.", frame=pd.DataFrame({"a": [1]}))
    html = kstat.report({"First": bare, "Second": table}, title="Study").html
    links = re.findall(r'href="#([^"]+)">([^<]+)', html)
    assert [text for _, text in links] == ["First", "Second"]
    assert [target for target, _ in links] == re.findall(r'id="([^"]+)"', html)
    overview = html[html.index("<table") : html.index("</table>")]
    assert all(f">{cell}<" in overview for cell in ("0.024", "120", "One row. No more."))


@pytest.mark.parametrize("results", [[], "y ~ x", [0.05], pd.DataFrame({"a": [1]})])
def test_only_results_are_joined(results):
    with pytest.raises(KstatError, match="report takes"):
        kstat.report(results)


def test_plot_draws_on_the_given_axes(make):
    ax = Figure().add_subplot()
    assert make().plot("null", ax=ax) is ax
    assert [11.2, 11.2] in [list(line.get_xdata()) for line in ax.lines]
    assert make().plot("qq")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(KstatError, match="'null', 'spectrum', 'qq'"):
        make().plot("nul")
    with pytest.raises(KstatError, match="one matplotlib Axes"):
        make().plot(ax=[ax])
