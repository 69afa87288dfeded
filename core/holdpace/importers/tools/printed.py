"""The things that tools print: numbers, command lines and errors."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from holdpace.errors import HoldpaceError
from holdpace.failures import LOOKS_LIKE_AN_ERROR, recognise
from holdpace.importers.logs import Line, occurs, pattern
from holdpace.importers.source import Source
from holdpace.params import Params
from holdpace.schema import Status
from holdpace.text import one_line
from holdpace.units import base_unit

_GROUPING = "'\u2019\u00a0\u202f"
NUMBER = rf"[-+]?(?:\d++(?:[.,{_GROUPING}]\d++)*+(?:e[-+]?\d++)?|nan|inf)"
_WITH_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})++(?:\.\d++)?")
_WITH_DOTS = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:\.\d{3})++,\d++|(?:\.\d{3}){2,}+)")
_TIME = pattern(rf"\s*+({NUMBER})\s*+([a-z\u00b5\u03bc]++)")
_OPTION = re.compile(r"--?([a-zA-Z][^=]*+)(?:=(.*))?")
_SIGNAL = pattern(r"\babort|core dumped|\bfault\b|^Killed")


def to_number(text: str, *, commas_group: bool = False) -> float:
    """`1,234` is refused unless the tool is known to group digits: elsewhere a locale may have written it."""
    plain = re.sub(f"[{_GROUPING}]", "", text.strip())
    if _WITH_COMMAS.fullmatch(plain):
        if not commas_group and plain.count(",") == 1 and "." not in plain:
            raise ValueError(f"{plain} may be {plain.replace(',', '')} or {plain.replace(',', '.')}")
        plain = plain.replace(",", "")
    elif _WITH_DOTS.fullmatch(plain):
        plain = plain.replace(".", "")
    try:
        return float(plain.replace(",", "."))
    except ValueError:
        raise ValueError(f"{one_line(text, 40)!r} is not a number") from None


def number(text: str, line: Line, *, commas_group: bool = False) -> float:
    try:
        return to_number(text, commas_group=commas_group)
    except ValueError as error:
        raise HoldpaceError(f"line {line.number}: {error}") from None


def seconds(text: str, line: Line) -> float:
    """The time with which `text` starts, such as `1.5 ms`."""
    found = _TIME.match(text)
    unit, factor = base_unit(found[2].lower()) if found else ("", 1)
    if not found or unit != "s":
        raise line.error("expected a time with its unit")
    return number(found[1], line) * factor.numerator / factor.denominator


def file_name(path: str) -> str:
    """Without its folder, which differs from one checkout to the next."""
    return re.split(r"[/\\]", path.strip("\"'").rstrip("/\\"))[-1]


def options_of(words: Sequence[str], ignored: Collection[str]) -> Params:
    """A command line's options as params. A word that is no option belongs to the option before it."""
    given: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        if option := _OPTION.fullmatch(word):
            values = [] if option[1].lower().startswith(tuple(ignored)) else given.setdefault(option[1], [])
        if value := option[2] if option else word:
            values.append(file_name(value) if re.match(r"[\"']?(?:[.~]*[/\\]|\w:\\)", value) else value)
    return {name: " ".join(values) or True for name, values in given.items()}


def shows(source: Source, *marks: re.Pattern[str]) -> bool:
    """JSON that quotes a tool's log, as a failed result does, is not that log."""
    return not source.is_json and any(occurs(mark, source.log) for mark in marks)


def sections(lines: Iterable[Line], *marks: re.Pattern[str]) -> Iterator[list[Line]]:
    """Split a log of several launches. `marks` come once a launch, in this order, and any may be absent."""
    section: list[Line] = []
    reached = -1
    for line in lines:
        mark = next((index for index, each in enumerate(marks) if each.match(line.text)), None)
        if mark is not None:
            if mark <= reached:
                yield section
                section = []
            reached = mark
        section.append(line)
    if reached >= 0:
        yield section


def first(lines: Iterable[Line], wanted: re.Pattern[str]) -> tuple[re.Match[str], Line] | None:
    return next(((found, line) for line in lines if (found := wanted.match(line.text))), None)


def error_in(lines: Iterable[Line]) -> tuple[Status, str] | None:
    texts = [line.text for line in lines]
    telling = chain(filter(LOOKS_LIKE_AN_ERROR.search, texts), filter(_SIGNAL.search, texts))
    return recognise("\n".join(texts)) or next((("crash", text) for text in telling), None)


def failure_in(lines: Iterable[Line], otherwise: str) -> tuple[Status, str]:
    """The status and the message of a launch that is known to have failed."""
    return error_in(lines) or ("crash", otherwise)
