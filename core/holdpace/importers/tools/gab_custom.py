"""github-action-benchmark's custom JSON, whose direction is a setting of the action and not in the file."""

from collections.abc import Iterator

from pydantic import BaseModel

from holdpace.importers.directions import direction
from holdpace.importers.source import Source
from holdpace.importers.tables.headings import known_unit
from holdpace.importers.tools.documents import Number, Objects
from holdpace.importers.tools.findings import Finding, Value, ask_direction, tool_format
from holdpace.units import base_unit


class _Entry(BaseModel):
    name: str
    unit: str
    value: Number | None


_ENTRIES = Objects(_Entry, lambda item: {"name", "unit", "value"} <= item.keys())


def _find(source: Source) -> Iterator[Finding]:
    for entry in _ENTRIES.read(source):
        # The action has one direction for the whole file, so the user's word goes before the unit's.
        written = entry.unit if "/" in entry.unit else known_unit(entry.unit)
        unit = base_unit(written)[0]
        # A size may be what is used or what is free.
        better = source.better or (None if unit == "B" else direction("", unit))
        if better is None:
            raise ask_direction(f"{entry.name} ({entry.unit})")
        values = [Value("value", entry.value, written, better)]
        finding = Finding(entry.name, {}, values, context={"unit": unit})
        yield finding.ended("crash", "the value is null") if entry.value is None else finding


FORMAT = tool_format("gab-custom-json", _ENTRIES.are_in, _find, zero_is_real=True)
