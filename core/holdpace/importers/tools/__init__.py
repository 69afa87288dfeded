"""The output of benchmark tools, a file for each format."""

from holdpace.importers.source import Format

FORMATS: list[Format] = []
