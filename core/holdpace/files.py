"""Reading and writing users' files."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace.limits import Limits
from holdpace.text import decode

STANDARD_INPUT = Path("-")


@contextmanager
def naming(location: object) -> Iterator[None]:
    """Put a file's name, or a location in it, before the message of any error raised in the block."""
    try:
        yield
    except HoldpaceError as error:
        # The same error goes on, because a subclass may have fields and a constructor of its own.
        error.args = (f"{location}: {error}",)
        # Without its cause: an agent would retry a job for an OSError there, such as a missing suite.
        raise error from None
    except OSError as error:
        raise HoldpaceError(f"{location}: {error.strerror or error}") from error


def read_bytes(path: Path, limits: Limits) -> bytes:
    """The bytes of a file, or of standard input for `-`. A file past the size limit is refused."""
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        if file.seekable():
            limits.require("max_file_bytes", file.seek(0, os.SEEK_END), "too large", "bytes in a file")
            file.seek(0)
        data = file.read(limits.max_file_bytes + 1)
    limits.require("max_file_bytes", len(data), "too large", "bytes in a file")
    return data


def read_text(path: Path, limits: Limits) -> str:
    return decode(read_bytes(path, limits))


def write_text(path: Path, text: str) -> None:
    """Write a file as UTF-8, whole or not at all."""
    write_pieces(path, [text.encode()])


def write_pieces(path: Path, pieces: Iterable[bytes]) -> None:
    """Replace a file whole or not at all. A device or a pipe is simply written to."""
    with naming(path):
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                file.writelines(pieces)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
