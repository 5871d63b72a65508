"""The command line: ``kstat FORMULA DATA``."""

import argparse
import inspect
import io
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from typing import Any

import kstat
from kstat.errors import KstatError
from kstat.files import FileOptions, read_data
from kstat.formula.counts import TableOfCountsError
from kstat.formula.misreads import MissingCodeError, TotalRowError
from kstat.inference.options import DESIGN
from kstat.registry import find
from kstat.runtime.partitions import ON_PARTITIONS

_EXAMPLES = """examples:
  kstat "bill_length_mm + bill_depth_mm ~ sex" penguins --report bills.html
  kstat "y ~ x | site" trial.csv --seed 1 --json
  kstat "y ~ x" trial.xlsx --test cor_test --option method=spearman

Put a formula that has backticks in single quotes, or the shell will run them."""
_FLAGS = {"rng": "--seed", "cluster": "--cluster", "time": "--time"}
_FLAGS |= {"weights": "--weights", "counts": "--counts"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one test and return the exit status: 0, or 2 for an error that the user can mend."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(arguments)
    except KstatError as error:
        _tell(str(error))
        if isinstance(error, MissingCodeError):
            _tell(f"To read it as missing, give --na={error.code:.0f}.")
        elif isinstance(error, TableOfCountsError):
            _tell(f"To count the cases, give --counts={shlex.quote(error.column)}.")
        elif isinstance(error, TotalRowError):
            _tell("In a text file or a workbook, --ignore-lines leaves it out.")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as after `| head`; Python must not flush to it on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _tell(message: str) -> None:
    print(f"kstat: {message}", file=sys.stderr)


def _run(arguments: argparse.Namespace) -> None:
    name = "compare" if arguments.compare else arguments.test
    registered = find(name)
    test = registered.function if registered else _functions().get(re.sub("[.-]", "_", name))
    if test is None:
        raise KstatError(f"There is no test {name!r}. Choose from: {', '.join(_functions())}.")
    options = _options(arguments, test, name)
    with suppress(OSError):
        if arguments.report and os.path.samefile(arguments.report, arguments.data):
            raise KstatError(f"The report would overwrite the data, {arguments.data}.")
    file_options = FileOptions(*(getattr(arguments, field.name) for field in fields(FileOptions)))
    also = {key: options[key] for key in DESIGN if key in options}
    # A screen goes on without a column that it cannot use.
    pass_over = _tell if test is kstat.screen else None
    takes_dask = any(test is getattr(kstat, name) for name in ON_PARTITIONS)
    may_partition = takes_dask and not {"cluster", "time"} & also.keys()
    partition = _tell if may_partition else None
    data = read_data(
        arguments.data,
        arguments.formula,
        file_options,
        pass_over=pass_over,
        partition=partition,
        **also,
    )
    result = test(arguments.formula, data, **options)
    print(result.to_json() if arguments.json else result, flush=True)
    if arguments.report is not None:
        result.report(arguments.report)
        print(f"Report written to {arguments.report}", file=sys.stderr)


def _functions() -> dict[str, Callable[..., Any]]:
    """The public functions that take a formula and data."""
    return {
        name: function
        for name in kstat.__all__
        if inspect.isfunction(function := getattr(kstat, name))
        and [*inspect.signature(function).parameters][:2] == ["formula", "data"]
    }


def _options(arguments: argparse.Namespace, test: Callable[..., Any], label: str) -> dict[str, Any]:
    flags = {name: value for name in _FLAGS if (value := getattr(arguments, name)) is not None}
    if len(flags.get("cluster", ())) == 1:
        flags["cluster"] = flags["cluster"][0]
    options = dict(arguments.option) | flags
    known = [
        p.name for p in inspect.signature(test).parameters.values() if p.kind is p.KEYWORD_ONLY
    ]
    for name in options:
        if name not in known:
            raise KstatError(
                f"{_FLAGS.get(name, name)} has no meaning for {label}. "
                f"Its options are: {', '.join(known)}."
            )
    return options


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in n_resamples=999, not {text!r}")
    values = tuple(map(_literal, value.split(",")))
    return name.strip().replace("-", "_"), values if len(values) > 1 else values[0]


def _literal(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.strip().lower(), text.strip())


def _lines(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write line numbers, as in 2,347, not {text!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kstat",
        usage="kstat FORMULA DATA [options]",
        description="Kernel tests of homogeneity, independence and conditional independence.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("formula", metavar="FORMULA", help="such as 'y ~ group', 'y ~ x' or 'y ~ x | z'")
    add("data", metavar="DATA", help="a data file, - for standard input, or 'penguins'")
    add("--version", action="version", version=f"kstat {version('kstat')}")

    group = parser.add_argument_group("the test")
    which = group.add_mutually_exclusive_group().add_argument
    which(
        "--test",
        default="kernel_test",
        metavar="NAME",
        help=f"kernel_test chooses for you and is the default; all: {', '.join(_functions())}",
    )
    which("--compare", action="store_true", help="run every test that fits, side by side")
    add = group.add_argument
    add("--report", metavar="FILE", help="also write an HTML report")
    add("--json", action="store_true", help="print the result as JSON")
    add("--seed", dest="rng", type=int, metavar="N", help="make the result repeatable")
    add(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="the column that says which rows belong together; repeat it if several do so jointly",
    )
    add("--time", metavar="COLUMN", help="the column that orders a series")
    add("--weights", metavar="COLUMN", help="the column of sampling weights")
    add("--counts", metavar="COLUMN", help="the column that says how many cases a row stands for")
    add(
        "--option",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other option of the test; may be repeated",
    )

    add = parser.add_argument_group("the file, where it leaves a doubt").add_argument
    add("--encoding", metavar="NAME", help="of a text file, such as cp1252 (default: UTF-8)")
    add("--sep", metavar="CHARACTER", help="between cells; or 'tab' or 'space'")
    add("--sheet", metavar="NAME", help="the worksheet")
    add("--header", type=int, metavar="LINE", help="the line that names the columns")
    add(
        "--row-names",
        action="store_const",
        const=True,
        help="each row starts with a name that has no heading, as R's write.table() saves it",
    )
    add_lines = partial(add, type=_lines, action="extend", default=[], metavar="LINE,...")
    add_lines("--ignore-lines", help="lines that are no data, such as units or totals")
    add_lines("--keep-lines", help="lines that are data, though they look like units or totals")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="how to read 01/02/2024")
    add(
        "--na",
        action="append",
        default=[],
        metavar="TEXT",
        help="one more spelling of a missing value, as in --na=-999; may be repeated",
    )
    return parser
