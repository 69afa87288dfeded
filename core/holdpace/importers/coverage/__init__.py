"""Coverage reports."""

from holdpace.importers.source import Format

FORMATS: list[Format] = []
