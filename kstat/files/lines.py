"""The lines of a text file, which become Python objects only when they are asked for."""

import bz2
import gzip
import io
import lzma
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kstat.errors import KstatError

MAX_CHARACTERS = 2**31 - 1
# So much stays in the cache.
_PIECE = 2**17
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class TextLines:
    """The ``text`` in UTF-8, whose line i, counted from 0, begins at ``starts[i]``."""

    def __init__(self, text: bytes) -> None:
        codes = np.frombuffer(text, np.uint8)[:-1]
        starts = (
            np.flatnonzero(codes[at : at + _PIECE] == ord("\n")) + (at + 1)
            for at in range(0, len(codes), _PIECE)
        )
        self.text, self.starts = text, np.concatenate([[0], *starts, [len(text)]])

    @classmethod
    def read(cls, source: str, encoding: str | None) -> "TextLines":
        """Those of a file, which may be compressed, or of standard input if it is "-"."""
        opener = _OPENERS.get(Path(source).suffix.lower(), open)
        try:
            file = sys.stdin.fileno() if source == "-" else source
            with opener(file, "rt", encoding=encoding or "utf-8-sig") as stream:
                text = io.BytesIO()
                while text.tell() <= MAX_CHARACTERS and (piece := stream.read(_PIECE)):
                    text.write(piece.encode())
        except UnicodeError:
            raise KstatError(
                f"{source} is not {encoding or 'UTF-8'} text. Name its encoding: Excel on Windows "
                "writes --encoding cp1252, and its Unicode Text --encoding utf-16."
            ) from None
        except LookupError:
            raise KstatError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
        if text.tell() > MAX_CHARACTERS:
            raise KstatError(f"{source} has over 2 GiB of text. Save it as Parquet.")
        return cls(text.getvalue())

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, at: int) -> str:
        return self.text[self.starts[at] : self.starts[at + 1]].decode()

    def onwards(self, at: int) -> Iterator[str]:
        """This line and all later ones."""
        stream = io.BytesIO(self.text)
        stream.seek(int(self.starts[at]))
        return map(bytes.decode, stream)
