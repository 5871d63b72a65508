"""What the commands share: names to choose from, Markdown tables, and the exit status."""

import argparse
import sys
from collections.abc import Callable, Collection


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """An argument's type. Before Python 3.12, ``choices`` refuses an empty list of arguments."""

    def checked(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"no {name!r}; choose from {', '.join(names)}")
        return name

    return checked


def starting_with(prefixes: list[str], names: Collection[str]) -> list[str]:
    """The names that start with one of the prefixes, or all if none is given."""
    chosen = [name for name in names if name.startswith(tuple(prefixes) or "")]
    if not chosen:
        raise SystemExit(f"no name starts so; choose from {'; '.join(names)}")
    return chosen


def header(*names: object, labels: int = 1) -> None:
    """Start a table. The columns after the first ``labels`` hold numbers."""
    print()
    row(*map(str, names))
    print("|---" * labels + "|---:" * (len(names) - labels) + "|")


def row(*cells: object, digits: int = 2) -> None:
    shown = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)


def exit_status(missed: list[str]) -> int:
    verdict = f"missed: {', '.join(missed)}" if missed else "every bound holds"
    print(f"\n{verdict}", file=sys.stderr)
    return int(bool(missed))
