"""A self-contained HTML page, made from the descriptions of results."""

import os
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from kstat.errors import KstatError
from kstat.render.figures import Figure
from kstat.render.tables import TableText, cells
from kstat.results.records import Description

FilePath = str | os.PathLike[str]
_MOST_REPORTED_ROWS, _MOST_REPORTED_GROUPS = 100, 25


@dataclass(frozen=True)
class Report:
    """A self-contained HTML page, which also shows itself in a notebook.

    Attributes
    ----------
    title : str
        The page's title.
    html : str
        The whole page: no script, no font and no request.
    """

    title: str
    html: str = field(repr=False)
    _inline: str = field(repr=False)

    def save(self, path: FilePath) -> Path:
        """Write the page and return its path. A failed write leaves an older file as it was."""
        if not isinstance(path, str | os.PathLike):
            raise KstatError(f'The report needs a file name such as "report.html", not {path!r}.')
        try:
            _replace(Path(os.path.realpath(os.path.expanduser(path))), self.html)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise KstatError(
                f"Cannot write the report to {os.fspath(path)!r}: {cause}. "
                "Name a file in a folder that exists and that you may write to."
            ) from error
        return Path(path)

    def _repr_html_(self) -> str:
        return self._inline


def _replace(target: Path, text: str) -> None:
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError("it is not a file that can be replaced")
    draft = target.with_name(f".kstat-{secrets.token_hex(8)}")
    try:
        draft.write_bytes(text.encode(errors="replace"))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def compose(
    title: str,
    parts: Sequence[tuple[Description, Sequence[Figure]]],
    overview: TableText | None,
    path: FilePath | None,
    templates: FilePath | None,
) -> Report:
    """Render a section for each result; an overview makes it a document with contents."""
    from kstat.render.html import fill, plates

    sections = []
    for at, (described, figures) in enumerate(parts):
        table = None if described.table is None else cells(described.table, _MOST_REPORTED_ROWS)
        groups = None
        if described.groups:
            frame, caption = described.groups()
            groups = {"table": cells(frame, _MOST_REPORTED_GROUPS, "groups"), "caption": caption}
        drawn = {"table": table, "groups": groups, "figures": plates(figures, str(at))}
        sections.append(vars(described) | drawn)
    shared = {"title": title, "sections": sections, "overview": overview}
    shared["version"] = version("kstat")
    page, inline = (fill("report.html", shared | {"page": p}, templates) for p in (True, False))
    report = Report(title, page, inline)
    if path is not None:
        report.save(path)
    return report
