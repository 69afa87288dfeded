"""Runs from files of any known format, which is recognised by content."""

import os
from pathlib import Path

from holdpace.errors import HoldpaceError, suggest
from holdpace.files import naming, read_bytes
from holdpace.importers import coverage, histories, own, tables, tools
from holdpace.importers.source import Format, Source
from holdpace.limits import Limits
from holdpace.schema import Better, Run
from holdpace.text import one_line

# The first to recognise a file reads it, so the particular come before the general.
FORMATS = {
    form.name: form
    for form in (*histories.FORMATS, *coverage.FORMATS, *tools.FORMATS, own.FORMAT, *tables.FORMATS)
}


def read_runs(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    name: str | None = None,
    better: Better | None = None,
) -> list[Run]:
    """The runs in a file or a pipe. `-` is standard input.

    `name` names the benchmark, and `better` says which way is better, where the file does not.
    """
    limits = Limits.load()
    form = format_named(format) if format else None
    with naming(path):
        return read_source(Source(read_bytes(Path(path), limits), name, better, limits), form)


def read_source(source: Source, form: Format | None = None) -> list[Run]:
    if not source.data.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff"):
        raise HoldpaceError("the file is empty")
    form = form or recognise(source)
    runs = list(form.read(source))
    if not runs:
        raise HoldpaceError(f"no {form.name} results found")
    return runs


def format_named(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise HoldpaceError(f"unknown format {one_line(name, 60)!r}; {suggest(name, FORMATS)}")
    return FORMATS[name.lower()]


def recognise(source: Source) -> Format:
    obstacle = None
    for form in FORMATS.values():
        try:
            recognised = form.recognise(source)
        except HoldpaceError as error:
            obstacle = obstacle or error
            # Damaged JSON has commas enough to pass for a table.
            if form is own.FORMAT:
                break
            continue
        if recognised:
            return _sole_tool(form, source) if form in tools.FORMATS else form
    raise obstacle or HoldpaceError(f"not a known format; name it with --from: {', '.join(sorted(FORMATS))}")


def _sole_tool(first: Format, source: Source) -> Format:
    """To read one tool's part of a log would lose the other's without a word."""
    for form in tools.FORMATS[tools.FORMATS.index(first) + 1 :]:
        try:
            also = form.recognise(source)
        except HoldpaceError:
            continue
        if also:
            raise HoldpaceError(f"holds both {first.name} and {form.name} output; choose one with --from")
    return first
