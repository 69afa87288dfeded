"""Importers for tables: CSV, TSV, Markdown and Excel.

Each turns its file into rows of cells. `grid` finds the table in them, and `reader` turns it into runs.
"""

from holdpace.importers.tables import delimited, markdown, xlsx

FORMATS = [xlsx.FORMAT, markdown.FORMAT, *delimited.FORMATS]
