"""Tables of results."""

from holdpace.importers.source import Format

FORMATS: list[Format] = []
