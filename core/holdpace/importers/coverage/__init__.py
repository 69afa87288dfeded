"""Coverage reports."""

from holdpace.importers.coverage import cobertura, lcov

FORMATS = [lcov.FORMAT, cobertura.FORMAT]
