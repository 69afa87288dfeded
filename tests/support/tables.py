"""Reading a file's content as the commands do, in this process."""

import io

from typer.testing import CliRunner

from holdpace.cli.compare import app
from holdpace.importers import format_named, read_source
from holdpace.importers.source import Source


def read(content, form=None, **hints):
    data = content.encode() if isinstance(content, str) else content
    return read_source(Source(data, **hints), form and format_named(form))


def values(run):
    """By case: the status, or each metric's samples."""
    return {
        each.label: {metric.name: metric.samples for metric in each.metrics} or each.status
        for each in run.results
    }


def workbook(formats=(), **sheets):
    from openpyxl import Workbook

    book, data = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for place, number_format in dict(formats).items():
            sheet[place].number_format = number_format
    book.save(data)
    return data.getvalue()


def compare(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
