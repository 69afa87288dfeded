"""Whole histories, with their commits and dates. A table with a commit column is one too: see `tables`."""

from holdpace.importers.histories import gab_data_js

FORMATS = [gab_data_js.FORMAT]
