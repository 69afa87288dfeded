"""Users' text: decoding it, bounding it and making it safe to show on one line."""

import codecs
import io
import json
import re
from collections.abc import Sequence
from typing import BinaryIO

CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# These would reverse the text that stands beside a name.
_DIRECTION_MARK = re.compile("[\u202a-\u202e\u2066-\u2069]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Read bytes that are not Unicode as Windows saves µ, ± and accents: one byte each."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("holdpace.cp1252", _as_windows_1252)


def open_text(file: BinaryIO, newline: str | None = None) -> io.TextIOWrapper:
    """A seekable file as text, from UTF-8, UTF-16, UTF-32 or Windows-1252. `newline` is as for `open`.

    The first four bytes alone give the encoding. A statistical detector would let one stray byte at the end
    of a log change every name above it.
    """
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, "holdpace.cp1252", newline)


def decode(data: bytes) -> str:
    """Any bytes as text, with `\\n` line endings and no byte-order mark."""
    return open_text(io.BytesIO(data)).read().lstrip("\ufeff")


def cut_middle(text: str, max_bytes: int) -> str:
    """Shorten text to `max_bytes` by cutting its middle: a log's ends say what ran and what went wrong."""
    data = text.encode(errors="replace")
    if len(data) <= max_bytes:
        return data.decode()
    marker = "\n[... cut ...]\n"[:max_bytes]
    kept = (max_bytes - len(marker)) // 2
    return data[:kept].decode(errors="ignore") + marker + data[len(data) - kept :].decode(errors="ignore")


def strip_colours(text: str) -> str:
    """The text without ANSI escape codes."""
    return _COLOUR_CODE.sub("", text)


def one_line(text: str, max_length: int = 200) -> str:
    """The text on one line, shortened in the middle. It cannot move a cursor or break a table."""
    line = _DIRECTION_MARK.sub("\ufffd", CONTROL_CHARACTER.sub(" ", strip_colours(text)))
    if len(line) <= max_length:
        return line
    tail = max_length // 3
    return f"{line[: max_length - tail - 1]}…{line[-tail:]}"


def first_few(items: Sequence[str], most: int) -> str:
    """The first `most` items, and how many were left out: `3, 7, 9 and 12 more`."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def count(number: int, noun: str) -> str:
    """A number with its noun: `1 run`, `1,200 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
