"""Coverage reports."""

from holdpace.importers.coverage import cobertura, lcov
from holdpace.importers.coverage.diffs import with_changed_lines

__all__ = ["FORMATS", "with_changed_lines"]

FORMATS = [lcov.FORMAT, cobertura.FORMAT]
