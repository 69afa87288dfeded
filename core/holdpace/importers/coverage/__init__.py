"""Importers for coverage reports: LCOV and Cobertura."""

from holdpace.importers.coverage import cobertura, lcov

FORMATS = [lcov.FORMAT, cobertura.FORMAT]
