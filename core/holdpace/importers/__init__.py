"""Reading runs from files of any known format, which is recognised by its content."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from holdpace.column_options import ColumnOptions, option_of
from holdpace.errors import HoldpaceError, suggest
from holdpace.files import naming, read_bytes
from holdpace.importers import coverage, histories, run_files, tables, tools
from holdpace.importers.coverage.diffs import changed_lines
from holdpace.importers.gating import doubt_early_ends, fail_unmeasured, gate_only
from holdpace.importers.histories import asv
from holdpace.importers.logged_crashes import fail_logged_crashes
from holdpace.importers.notices import warn
from holdpace.importers.plugin import plugin_format
from holdpace.importers.source import Format, Source
from holdpace.importers.tables.delimited import holds_export
from holdpace.importers.tables.exports import StoredRuns
from holdpace.importers.tools import crash_logs
from holdpace.limits import Limits
from holdpace.plugins import Registry
from holdpace.schema import Better, Run
from holdpace.text import one_line

Diff = str | Callable[[], str | None] | None
# The first to recognise a file reads it, so specific formats come before general ones.
FORMATS = Registry(
    "importer",
    plugin_format,
    {
        form.name: form
        for form in (
            *histories.FORMATS,
            *coverage.FORMATS,
            *tools.FORMATS,
            crash_logs.FORMAT,
            run_files.FORMAT,
            *tables.FORMATS,
        )
    },
)


def read_runs(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    name: str | None = None,
    better: Better | None = None,
    diff: Diff = None,
    columns: ColumnOptions | None = None,
    gate: Sequence[str] = (),
) -> list[Run]:
    """The runs in a file, a pipe or asv's folder of results. `-` is standard input.

    `name` names the benchmark, and `better` says which way is better, where the file does not. With `diff`,
    a unified diff's file or a revision, a coverage report also tells of the changed lines. A function that
    gives one is called only for a coverage report. `columns` says what a table's columns hold, and `gate`
    which metrics are gated.
    """
    limits = Limits.load()
    form = format_named(format) if format else None
    with naming(path):
        read = asv.folder_content if asv.is_results_folder(Path(path)) else read_bytes
        data = read(Path(path), limits)
        source = Source(data, name, better, limits, columns=columns or ColumnOptions())
        return read_source(source, form, diff, gate)


def read_source(
    source: Source,
    form: Format | None = None,
    diff: Diff = None,
    gate: Sequence[str] = (),
    *,
    is_whole: bool = False,
) -> list[Run]:
    """The runs in a file's bytes. Without `form`, the format is recognised.

    `is_whole` says that they are all that the program wrote, so an early end is its own failure.
    """
    if not source.data.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff"):
        raise HoldpaceError("the file is empty")
    form = form or recognise(source)
    if source.columns and not form.has_columns:
        option = option_of(source.columns.entries()[0][0])
        raise HoldpaceError(
            f"{option} goes only with a table, and this is {form.name}; for a table, give --from csv"
        )
    if form not in coverage.FORMATS:
        if isinstance(diff, str):
            raise HoldpaceError("--diff needs an LCOV or Cobertura report")
    else:
        change = diff() if callable(diff) else diff
        if change:
            source = replace(source, changed=changed_lines(change, source.limits))
    found = form.read(source)
    runs = found if isinstance(found, StoredRuns) else list(found)
    if not runs:
        raise HoldpaceError(f"no {form.name} results found")
    # A run that was stored opens unchanged, and the comparison does not pass its zeros.
    was_stored = form is run_files.FORMAT or isinstance(found, StoredRuns)
    if len(runs) == 1 and form in (*tools.FORMATS, *tables.FORMATS) and not was_stored:
        fail_logged_crashes(runs[0], source, form)
    if form in tools.FORMATS and not is_whole:
        doubt_early_ends(runs)
    if gate:
        gate_only(runs, gate)
    if not was_stored:
        fail_unmeasured(runs, each_sample=form in tables.FORMATS)
    return runs


def format_named(name: str) -> Format:
    """The format that `--from` names."""
    if not FORMATS.has(name.lower()):
        raise HoldpaceError(f"unknown format {one_line(name, 60)!r}; {suggest(name, FORMATS.names())}")
    FORMATS.require_one(name.lower())
    return FORMATS[name.lower()]


def recognise(source: Source) -> Format:
    """The first format that recognises the file."""
    if holds_export(source):
        return FORMATS["csv"]
    first_error = None
    for form in FORMATS.values():
        try:
            recognised = form.recognise(source)
        except HoldpaceError as error:
            first_error = first_error or error
            # Damaged JSON has commas enough to pass for a table.
            if form is run_files.FORMAT and source.text.lstrip().startswith(("{", "[")):
                break
            if form is run_files.FORMAT:
                raise HoldpaceError(
                    f"not a known format, or a log with damaged JSON: {first_error}"
                ) from None
            continue
        if recognised:
            return _require_one_tool(form, source) if form in tools.FORMATS else form
    raise first_error or HoldpaceError(
        f"not a known format; to force one, name it with --from: {', '.join(sorted(FORMATS.names()))}"
    )


def _require_one_tool(first: Format, source: Source) -> Format:
    """Return `first`, unless the log also holds another tool's results, which would silently be lost."""
    for form in tools.FORMATS[tools.FORMATS.index(first) + 1 :]:
        try:
            also = form.recognise(source)
        except HoldpaceError:
            continue
        if also and form in tools.SINCE_0_2 and first not in tools.SINCE_0_2:
            warn(f"read as {first.name}; for the other results in it, give --from {form.name}")
        elif also:
            raise HoldpaceError(f"holds both {first.name} and {form.name} output; choose one with --from")
    return first
