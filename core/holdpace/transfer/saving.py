"""Writing a download as it comes."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from holdpace.files import STANDARD_INPUT, naming


def save(pieces: Iterable[bytes], file: Path | None) -> None:
    """A file is replaced whole or not at all. A device or a pipe is simply written to."""
    if file is None or file == STANDARD_INPUT:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    with naming(file):
        if file.exists() and not file.is_file():
            with file.open("wb") as opened:
                opened.writelines(pieces)
            return
        target = file.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with partial.open("wb") as opened:
                opened.writelines(pieces)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
