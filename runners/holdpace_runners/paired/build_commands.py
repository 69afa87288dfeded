"""The commands that a build's rules spell out, in a Makefile, a shell script or CMake."""

import os
import re
from collections import Counter
from collections.abc import Iterator

_ASSIGNMENT = re.compile(
    r"^[ \t]*(?:export |override )?(\w+)[ \t]*[:?+]*=(.*)|\bset[ \t]*\([ \t]*(\w+)([^()]*)\)", re.MULTILINE
)
# As in `make ARCH=gfx942`.
_ARGUMENT = re.compile(r" (?:-D)?(\w++)=(\S++)")
_VARIABLE = re.compile(r"\$(?:ENV)?(?:\((\w+)\)|\{(\w+)\}|(\w+))")
# Also within `$(SOURCES:.c=.d)`.
_NAME = re.compile(r"\$(?:ENV\{|[({])?(\w+)")
_COMPUTED = re.compile(r"[(`]")
# Enough for a path or a tool. Variables that name each other would grow without end.
_DEEPEST_VARIABLE, _LONGEST_VALUE = 3, 200
_CMAKE_TEST = re.compile(r"\badd_test\s*\([^()]*\)")
_CMAKE_COMMAND = re.compile(r"\bCOMMAND\s([^()]*?)(?=\s[A-Z_]{6,}\s|[()])")
_TARGET_FILE = re.compile(r"\$<TARGET_FILE:([^<>]*)>")
_SUBSTITUTION = re.compile(r"\$\((?:shell )?((?>[^()\n]|\([^()\n]*\))*+)\)|`([^`\n]*)`|!=(.*)")
_SEPARATOR = re.compile(r"&&|[;|\n]")
_PREFIX = re.compile(r"\w+=.*|then|do|else|if|!|exec|env|time|[({]?")


def with_variables_filled(rules: str) -> str:
    """The rules on whole lines, with the value in place of each variable that has just one short value."""
    text = rules.replace("\\\n", " ")
    found = _assignments(text)
    times = Counter(name for name, _ in found)
    values = {name: value.strip("\"'") for name, value in (*os.environ.items(), *found) if times[name] < 2}

    def filled(use: re.Match[str]) -> str:
        value = values.get(use[1] or use[2] or use[3], use[0])
        is_plain = len(value) <= _LONGEST_VALUE and not _COMPUTED.search(_VARIABLE.sub("", value))
        return value if is_plain else use[0]

    for _ in range(_DEEPEST_VARIABLE):
        text = _VARIABLE.sub(filled, text, count=len(rules))
    return text


def with_possible_values(uses: str, rules: str) -> str:
    """Some lines of the rules, and below them every value that their variables are given anywhere."""
    given = [*_assignments(rules), *_ARGUMENT.findall(rules), *os.environ.items()]
    lines = uses
    for _ in range(_DEEPEST_VARIABLE):
        names = set(_NAME.findall(lines))
        lines = "\n".join([uses, *(value for name, value in given if name in names)])
    return lines


def _assignments(text: str) -> list[tuple[str, str]]:
    return [(each[0] or each[2], (each[1] or each[3]).strip()) for each in _ASSIGNMENT.findall(text)]


def commands_in(filled_rules: str) -> Iterator[list[str]]:
    """The words of each thing that may be a command, starting with its program."""
    text = _TARGET_FILE.sub(r"\1", _CMAKE_TEST.sub("", filled_rules))
    inner = [*map("".join, _SUBSTITUTION.findall(text)), *_CMAKE_COMMAND.findall(text)]
    for part in _SEPARATOR.split("\n".join([text, *(each.replace("\n", " ") for each in inner)])):
        words = [word.strip("\"'") for word in part.lstrip(" \t@+-(").split()]
        while words and _PREFIX.fullmatch(words[0]):
            del words[0]
        if words:
            yield words
