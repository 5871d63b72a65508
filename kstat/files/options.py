"""The options that settle how a file is read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from kstat.errors import KstatError


@dataclass(frozen=True)
class FileOptions:
    """What the user says about a file. Whatever is left unsaid is read from the file itself."""

    encoding: str | None = None
    sep: str | None = None
    sheet: str | None = None
    header: int | None = None
    row_names: bool | None = None
    ignore_lines: Sequence[int] = ()
    keep_lines: Sequence[int] = ()
    decimal: str | None = None
    date_order: str | None = None
    na: Sequence[str] = ()

    def refuse(self, source: str, *names: str) -> None:
        """Refuse the named options, or any, as having no meaning for this kind of source."""
        for name in names or (field.name for field in fields(self)):
            if getattr(self, name) not in (None, (), []):
                raise KstatError(f"--{name.replace('_', '-')} has no meaning for {source}.")
