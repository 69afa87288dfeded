"""Whole histories, with commits and dates."""

from holdpace.importers.source import Format

FORMATS: list[Format] = []
