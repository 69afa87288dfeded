"""Tables of results."""

from holdpace.importers.tables import delimited, markdown, xlsx

FORMATS = [xlsx.FORMAT, markdown.FORMAT, *delimited.FORMATS]
