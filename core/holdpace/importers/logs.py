"""Cleaning a terminal's or a CI system's log, so that only the tool's own lines are left."""

import re
from typing import NamedTuple

from holdpace.errors import HoldpaceError
from holdpace.text import one_line, strip_colours

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_MOMENT = rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}"
_PREFIXES = (
    # `gh run view --log` puts the job and the step first.
    rf"[^\t\n]{{1,200}}+\t[^\t\n]{{1,200}}+\t\d{{4}}-\d\d-\d\dT{_TIME}(?: |$)",
    # GitHub Actions, Azure and Jenkins. GitLab adds the stream's number and kind.
    rf"{_MOMENT}(?: [0-9a-f]{{2}}[OE](?:[ +]|$)| |$)",
    rf"\[{_MOMENT}\](?: |$)",
    # docker build
    r"#\d{1,4} \d{1,6}\.\d{1,3}(?: |$)",
)
_PREFIX = re.compile(f"^(?:{'|'.join(_PREFIXES)}){{1,3}}", re.MULTILINE)
# GitLab splits a line that was written in parts.
_CONTINUATION = re.compile(rf"\n{_MOMENT} [0-9a-f]{{2}}[OE]\+")
_LINE = re.compile(r"\S[^\n]*+")
# A web page puts these for spaces. Between digits they group them.
_HARD_SPACE = re.compile(r"\u00a0(?:(?<!\d\u00a0)|(?!\d{3}))")


class LogLine(NamedTuple):
    """A line of a log, with its number for error messages."""

    number: int
    text: str

    def error(self, cause: str) -> HoldpaceError:
        return HoldpaceError(f"line {self.number}: {cause}: {one_line(self.text, 100)!r}")


def clean_log(text: str) -> str:
    """The text without colour codes and CI timestamps."""
    text = strip_colours(text).replace("\ufeff", "")
    return _PREFIX.sub("", _CONTINUATION.sub("", _HARD_SPACE.sub(" ", text)))


def log_lines(log: str) -> list[LogLine]:
    """The lines that are not blank, without spaces at their ends."""
    lines, number, start = [], 1, 0
    for found in _LINE.finditer(log):
        number, start = number + log.count("\n", start, found.start()), found.end()
        lines.append(LogLine(number, found[0].rstrip()))
    return lines


def pattern(expression: str) -> re.Pattern[str]:
    """Compile a pattern for a tool's output. It ignores letter case, and a leading `^` skips any indent."""
    if expression.startswith("^"):
        expression = rf"^[ \t]*+(?:{expression[1:]})"
    return re.compile(expression, re.IGNORECASE | re.MULTILINE)


def occurs(mark: re.Pattern[str], log: str) -> bool:
    """Whether a pattern matches anywhere in a log.

    It looks for a newline, which is far quicker than for `^`.
    """
    if not mark.pattern.startswith("^"):
        return bool(mark.search(log))
    return bool(mark.match(log) or re.search(f"\n{mark.pattern[1:]}", log, mark.flags))
