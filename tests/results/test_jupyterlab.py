"""Reports, errors and the progress bar in a real JupyterLab, served on the loopback address."""

import json
import os
import secrets
import subprocess
import sys
import time

import pytest

import kstat

nbformat = pytest.importorskip("nbformat")
sign = pytest.importorskip("nbformat.sign")
pytest.importorskip("jupyterlab")

TEAL = "rgb(0, 128, 128)"
ERROR = "import kstat\nkstat.t_test('y ~ nothing', {'y': [1, 2, 3]})"
# The loop goes on until the test has seen its bar.
WAIT = """
import os, time
from kstat.runtime import parallel_map, progress, working
progress.SECONDS_BEFORE_BAR = 0

def wait(_):
    while not os.path.exists("seen"):
        time.sleep(0.05)

with working(1):
    list(parallel_map(wait, [0, 1], "<Waiting>"))
print("done")
"""


def write_notebooks(folder, result):
    """Two inline reports, in a notebook that is signed and in one that is not."""
    (folder / "report.html").write_text(
        '{% extends "kstat/report.html" %}{% block style %}.kstat { --brand: teal; }{% endblock %}'
    )
    new = nbformat.v4

    def showing(report):
        output = new.new_output("display_data", {"text/html": report._repr_html_()})
        return new.new_code_cell("", outputs=[output])

    reports = [showing(result.report(templates=folder)), showing(result.report())]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    live = [new.new_code_cell(ERROR), new.new_code_cell(WAIT)]
    trusted = new.new_notebook(cells=[*live, *reports], metadata=kernel)
    sign.NotebookNotary(data_dir=str(folder)).sign(trusted)
    nbformat.write(trusted, folder / "trusted.ipynb")
    nbformat.write(new.new_notebook(cells=reports[1:], metadata=kernel), folder / "untrusted.ipynb")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make):
    folder = tmp_path_factory.mktemp("lab")
    write_notebooks(folder, make())
    # Otherwise the cells that are out of sight would not be drawn.
    settings = folder / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')
    return folder


@pytest.fixture(scope="module")
def address(folder):
    """A server of its own, which keeps every file in the folder and asks nothing of the network."""
    homes = "JUPYTER_CONFIG JUPYTER_DATA JUPYTER_RUNTIME JUPYTERLAB_SETTINGS JUPYTERLAB_WORKSPACES"
    own = {f"{home}_DIR": str(folder) for home in homes.split()} | {"IPYTHONDIR": str(folder)}
    own |= {"JUPYTER_TOKEN": secrets.token_hex()}
    own |= {"PYTHONPATH": os.path.dirname(kstat.__path__[0])}
    options = (
        "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser "
        "--LabApp.news_url=None --LabApp.extension_manager=readonly "
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate "
        "--LanguageServerManager.autodetect=False"
    )
    command = [sys.executable, "-m", "jupyterlab", *options.split()]
    with subprocess.Popen(command, cwd=folder, env=os.environ | own) as server:
        try:
            record = folder / f"jpserver-{server.pid}.json"
            while not (record.exists() and record.read_text().endswith("}")):
                assert server.poll() is None
                time.sleep(0.05)
            yield f"{json.loads(record.read_text())['url']}lab?token={own['JUPYTER_TOKEN']}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def page(browser, address):
    """Both notebooks, side by side in one window."""
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    page.set_default_timeout(25_000)
    page.goto(address)
    page.wait_for_function("window.jupyterapp")
    page.evaluate("""async () => {
      await jupyterapp.restored;
      for (const name of ["untrusted", "trusted"]) {
        const panel = window[name] = await jupyterapp.commands.execute("docmanager:open", {
          path: `${name}.ipynb`, options: {mode: "split-right"},
          kernelPreference: name == "trusted" ? undefined : {shouldStart: false, canStart: false},
        });
        panel.node.dataset.name = name;
        await panel.context.ready;
      }
      await trusted.sessionContext.ready;
    }""")
    return page


def run_cell(page, index):
    """Start a cell of the trusted notebook, and return where its output goes."""
    page.evaluate(
        """index => {
          trusted.content.activeCellIndex = index;
          jupyterapp.shell.activateById(trusted.id);
          jupyterapp.commands.execute("notebook:run-cell");
        }""",
        index,
    )
    return page.locator("[data-name=trusted] .jp-Cell").nth(index).locator(".jp-OutputArea")


def test_an_untrusted_copy_falls_back_to_text_beside_a_trusted_one(page):
    trusted, untrusted = (
        page.locator(f"[data-name={name}] .kstat").last for name in ("trusted", "untrusted")
    )
    trusted.locator("svg").first.wait_for()
    assert "Trust this notebook" not in trusted.inner_text()
    assert "density" in trusted.inner_text()
    shown = untrusted.inner_text()
    assert all(words in shown for words in ("Trust this notebook", "p = 0.024", "critical value"))
    assert "density" not in shown


def test_each_report_keeps_the_colours_of_its_own_template(page):
    kickers = page.locator("[data-name=trusted] .kstat-kicker")
    own, plain = (kickers.nth(at).evaluate("e => getComputedStyle(e).color") for at in (0, 1))
    assert own == TEAL != plain


def test_an_error_is_its_advice_alone(page):
    shown = run_cell(page, 0).locator(".jp-RenderedText pre").first.inner_text().strip()
    assert shown.startswith("KstatError: ")
    assert "nothing" in shown
    assert len(shown.splitlines()) <= 2


def test_the_bar_is_the_browsers_own_and_leaves_nothing(page, folder):
    output = run_cell(page, 1)
    try:
        output.get_by_text("<Waiting>").wait_for()
        assert output.locator("progress").is_visible()
    finally:
        (folder / "seen").touch()
    done = output.locator(".jp-OutputArea-child", has_text="done")
    done.wait_for()
    assert output.inner_text().strip() == "done"
    assert output.bounding_box()["height"] < 1.5 * done.bounding_box()["height"]
