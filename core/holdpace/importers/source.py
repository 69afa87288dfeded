"""What a format is, and what it is given to read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from holdpace.importers.logs import Line, log_lines
from holdpace.limits import Limits
from holdpace.parsing import json_documents, parse_run
from holdpace.schema import Better, Run
from holdpace.text import decode


@dataclass(frozen=True)
class Source:
    """One file, with what the user said about it. Each view of it is made once, when first asked for."""

    data: bytes
    name: str | None = None
    better: Better | None = None
    limits: Limits = field(default_factory=Limits.load)

    @cached_property
    def text(self) -> str:
        """With `\\n` endings and no byte-order mark. Raises if the file is not Unicode text."""
        return decode(self.data)

    @cached_property
    def lines(self) -> list[Line]:
        """The lines that are not blank, without colour codes, CI timestamps and spaces at the ends."""
        return log_lines(decode(self.data, errors="replace"))

    @cached_property
    def documents(self) -> list[tuple[int, Any]]:
        """Each JSON document, with the line on which it starts. Raises if one is damaged."""
        return list(json_documents(self.text, self.limits))

    def run(self, document: Any) -> Run:
        """A run from plain dicts and lists, checked against the limits and the schema."""
        return parse_run(document, Run, self.limits)


@dataclass(frozen=True)
class Format:
    """`recognise` looks at content alone. If it raises `HoldpaceError`, the next format is tried."""

    name: str
    recognise: Callable[[Source], bool]
    read: Callable[[Source], Iterable[Run]]
