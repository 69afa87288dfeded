"""A suite that is being drafted, and its text."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from holdpace.text import one_line

_HEADER = """\
# What holdpace measures. `holdpace ab` compares your working tree with the default branch.
# For completion in an editor: holdpace schema > holdpace.schema.json, and start this file with
# the line "#:schema holdpace.schema.json".
"""
_NO_PASS = """\
# Its time says too little of your code to earn a pass. Remove this rule if it is what you want to gate.
[[rule]]
match = {name}
gated = false
"""
_HELPER_HEADER = '''\
"""The benchmarks that holdpace.toml names. Edit them freely.

Each function prepares its work, and returns what is to be timed.
"""
'''
_REPEATER = '''\
def _repeated(work, times):
    """Do quick work many times in one call, or the cost of timing a call would hide a change in it."""

    def repeat():
        for _ in range(times):
            work()

    return repeat
'''


class Rank(IntEnum):
    """How much a benchmark says about a project. A suite gets the best rank of which any works."""

    BENCHMARK = 0
    EXAMPLE = 1
    TESTS = 2
    IMPORT = 3
    DEVICE = 4


@dataclass
class Entry:
    """One `[[benchmark]]`. `code` are the functions that it needs in the helper module, its own last."""

    name: str
    about: str
    keys: dict[str, object] = field(default_factory=dict)
    rank: Rank = Rank.BENCHMARK
    code: list[str] = field(default_factory=list)
    # Whether its function returns a plain function, and how often that is called in one timed call.
    can_repeat: bool = False
    repeats: int = 1
    # Whether it is a guess that goes in only once it has been seen to work.
    needs_trial: bool = False
    # How long it took in the trial.
    seconds: float = 0
    # What of it is not run, as a sentence.
    omission: str | None = None
    # Why it is written as a comment.
    problem: str | None = None


@dataclass
class Draft:
    """The suite so far. `commands` has `build` and `install`, each as its command and a comment on it."""

    helper: str
    commands: dict[str, tuple[str, str]] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    # Scripts that look like benchmarks, and were not run.
    untried: list[str] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        """Add a benchmark, under a name that no other has."""
        name = one_line(entry.name, 100)
        taken = {each.name for each in self.entries}
        entry.name = next(
            each for each in (name, *(f"{name}-{n}" for n in range(2, 999))) if each not in taken
        )
        self.entries.append(entry)

    def add_function(self, entry: Entry, body: str, parameters: str = "") -> None:
        """Add a benchmark whose function, with this body, goes into the helper module."""
        self.add(entry)
        function = re.sub(r"\W+|^(?=\d)", "_", f"time_{entry.name}", flags=re.ASCII).rstrip("_")
        while any(f"def {function}(" in code for each in self.entries for code in each.code):
            function += "_"
        entry.keys = {"python": f"{self.helper}:{function}", **entry.keys}
        entry.code.append(f"def {function}({parameters}):\n{textwrap.indent(body.strip(), '    ')}\n")

    def suite_text(self) -> str:
        parts = [_HEADER]
        for key, (command, about) in self.commands.items():
            parts.append(f"{_comment(about)}{key} = {_value(command)}\n")
        for entry in self.entries:
            table = "".join(_lines(entry))
            if entry.problem:
                table = _comment(f"Left out: {entry.problem}") + textwrap.indent(table, "# ")
            parts.append(_comment(entry.about) + table)
            if entry.rank in (Rank.TESTS, Rank.IMPORT) and not entry.problem:
                parts.append(_NO_PASS.format(name=_value(entry.name)))
        return "\n".join(parts)

    def helper_text(self) -> str | None:
        """The helper module, if any benchmark needs one."""
        functions = dict.fromkeys(code for entry in self.entries for code in _code(entry))
        return "\n\n".join([_HELPER_HEADER, *functions]) if functions else None


def _code(entry: Entry) -> list[str]:
    if entry.repeats == 1:
        return entry.code
    *others, own = entry.code
    start, _, work = own.rstrip().rpartition("\n    return ")
    return [_REPEATER, *others, f"{start}\n    return _repeated({work}, {entry.repeats})\n"]


def _lines(entry: Entry) -> Iterator[str]:
    yield "[[benchmark]]\n"
    for key, value in {"name": entry.name, **entry.keys}.items():
        yield f"{key} = {_value(value)}\n"


def _comment(text: str) -> str:
    lines = textwrap.wrap(one_line(text, 600), 108, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _value(value: object) -> str:
    """A value in TOML, whose strings, numbers and lists are JSON's."""
    if isinstance(value, Mapping):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key) for key in value)
        pairs = (f"{key} = {_value(each)}" for key, each in zip(keys, value.values(), strict=True))
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)
