"""The documentation site: sphinx-build -W -c docs . build/site

Its source is the repository's root, so that a link between two files works both there and here.
"""

import re
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref

import kstat

project, release = "kstat", kstat.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = [
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "README.md",
    "benchmarks/README.md",
    "docs/*.md",
    "docs/reference/*.rst",
    "vignettes/*.ipynb",
    "vignettes/README.md",
]
html_theme = "furo"
html_title = f"kstat {release}"
html_show_copyright = html_copy_source = False
templates_path = ["site"]
html_additional_pages = {"index": "redirect.html"}
html_static_path, html_css_files = ["site/static"], ["outputs.css"]
smartquotes = False
myst_heading_anchors = 4
# The tests run the vignettes, and the site shows the outputs that they store.
nb_execution_mode = "off"
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = napoleon_use_param = napoleon_use_rtype = False

DOCS = Path(__file__).parent
PUBLIC = [*kstat.__all__, "sklearn", "causallearn"]


def add_contents(app, name, source):
    if name == root_doc:
        source[0] += "\n" + (DOCS / "site" / "contents.md").read_text(encoding="utf-8")


def write_reference(app):
    """A page for each public name."""
    folder = DOCS / "reference"
    folder.mkdir(exist_ok=True)
    for name in PUBLIC:
        thing = getattr(kstat, name)
        kind = "class" if isinstance(thing, type) else "function" if callable(thing) else "module"
        members = "" if kind == "function" else "   :members:\n"
        page = f"{name}\n{'=' * len(name)}\n\n.. auto{kind}:: kstat.{name}\n{members}"
        (folder / f"{name}.rst").write_text(page, encoding="utf-8")


def mark_up(app, what, name, thing, options, lines):
    """Docstrings are plain text for help(). Here their formulas and references become markup."""
    text = "\n".join(lines)
    # An indented paragraph is a formula, which keeps its layout.
    text = re.sub(r"(?m)^(\S.*)\n\n(?=    \S)", r"\1\n\n.. code-block:: text\n\n", text)
    text = re.sub(
        r"(?ms)(?<=^References\n----------\n).*?(?=\n\n|\Z)",
        lambda works: re.sub(r"(?m)^(?=\S)", "- ", works[0].replace("\n    ", " ")),
        text,
    )
    # In the prose of the notes, |d| is an absolute value and T* a draw.
    text = re.sub(
        r"(?ms)^Notes\n-----\n.*?(?=^\w+\n---|\Z)",
        lambda notes: re.sub(
            r"(?m)^    .*|(`+).*?\1|([|*])", lambda m: f"\\{m[2]}" if m[2] else m[0], notes[0]
        ),
        text,
    )
    lines[:] = text.split("\n")


def link_names(app, tree):
    """Wherever a public name stands as code, it links to its page."""
    for code in list(tree.findall(nodes.literal)):
        name = code.astext().removeprefix("kstat.")
        is_linked = isinstance(code.parent, nodes.reference | nodes.title | pending_xref)
        if name in PUBLIC and not is_linked and app.env.docname != f"docs/reference/{name}":
            target = {"refdomain": "py", "reftype": "obj", "reftarget": f"kstat.{name}"}
            code.replace_self(pending_xref("", code.deepcopy(), **target))


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", mark_up, priority=100)
    app.connect("doctree-read", link_names)
