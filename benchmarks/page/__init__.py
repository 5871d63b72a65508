"""Write the manual's page of measurements, docs/measured.md.

    python -m benchmarks page                    list the sections
    python -m benchmarks page all                measure them all, which takes about 90 minutes
    python -m benchmarks page speed-peers ...    measure these again, and keep the others

Each module of this folder has a list SECTIONS. A section's text may use any Markdown but headings.
"""

import argparse
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from textwrap import dedent
from typing import Literal

from benchmarks.console import one_of

PAGE = Path(__file__).parents[2] / "docs" / "measured.md"
PARTS = ("Level and power", "Intervals", "Speed")
PREAMBLE = """\
# Level, power and speed

`python -m benchmarks page` writes this page, and each table stands under the command that made it.
The machine has two cores of an AMD EPYC, and runs Python 3.11 with OpenBLAS.

The *level* of a test is the share of true null hypotheses that it rejects, and its *power* the
share of false ones. Both are given in percent, for tests at 5%. They are estimated from simulated
data sets, so they have an error of their own:

| Data sets | Standard error of a level of 5% | Standard error of a power of 50% |
|---:|---:|---:|
| 20 | 4.9 | 11 |
| 50 | 3.1 | 7 |
| 100 | 2.2 | 5 |
| 200 | 1.5 | 3.5 |

Times vary by up to a half between runs, so compare them only within a row.
"""


@dataclass(frozen=True)
class Section:
    """A heading, a text on the method, and commands whose printed tables follow it.

    A command is what follows ``python -m benchmarks``, such as "simulate level --runs 100".
    Within a part, the sections of lower ``rank`` come first.
    """

    name: str
    part: Literal["Level and power", "Intervals", "Speed"]
    title: str
    text: str
    commands: tuple[str, ...]
    rank: int = 50

    def measured(self) -> str:
        tables = (f"`python -m benchmarks {line}`\n\n{_printed(line)}" for line in self.commands)
        return "\n\n".join(tables)


def _printed(command: str) -> str:
    """A command's standard output. Status 1 is a missed bound, which the page shows too."""
    words = [sys.executable, "-m", "benchmarks", *shlex.split(command)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    print(done.stdout, done.stderr, flush=True)
    return done.stdout.strip()


def sections() -> dict[str, Section]:
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    found = (section for module in modules for section in module.SECTIONS)
    ordered = sorted(found, key=lambda s: (PARTS.index(s.part), s.rank, s.name))
    return {section.name: section for section in ordered}


def tables_in(page: str) -> dict[str, str]:
    """The tables of each section, as an earlier run wrote them."""
    return dict(re.findall(r"<!-- ([\w-]+) -->\n\n(.*?)\n\n<!-- end -->", page, re.DOTALL))


def written(tables: dict[str, str], known: dict[str, Section]) -> str:
    pieces, part = [PREAMBLE.strip()], None
    for section in (section for name, section in known.items() if name in tables):
        if section.part != part:
            part = section.part
            pieces.append(f"## {part}")
        pieces += [f"### {section.title}", dedent(section.text).strip()]
        pieces += [f"<!-- {section.name} -->", tables[section.name], "<!-- end -->"]
    return "\n\n".join(pieces) + "\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = one_of([*sections(), "all", "none"])
    parser.add_argument(
        "names", nargs="*", metavar="SECTION", type=names, help='"none" renews the texts alone'
    )
    parser.add_argument("--file", type=Path, default=PAGE, help="another page to write")


def run(args: argparse.Namespace) -> int:
    known = sections()
    if not args.names:
        print("\n".join(f"{name:28s}{section.title}" for name, section in known.items()))
    for name in known if "all" in args.names else args.names:
        new = {name: known[name].measured()} if name in known else {}
        old = tables_in(args.file.read_text("utf-8")) if args.file.exists() else {}
        args.file.write_text(written(old | new, known), "utf-8")
    return 0
