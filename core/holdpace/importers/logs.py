"""A tool's own lines, out of a terminal's or a CI system's log."""

import re
from typing import NamedTuple

from holdpace.text import strip_colours

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z ")


class Line(NamedTuple):
    number: int
    text: str


def log_lines(text: str) -> list[Line]:
    lines = []
    for number, line in enumerate(strip_colours(text).split("\n"), 1):
        stamp = _TIMESTAMP.match(line)
        if line := line[stamp.end() if stamp else 0 :].strip():
            lines.append(Line(number, line))
    return lines
