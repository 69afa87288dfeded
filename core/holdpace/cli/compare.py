"""`holdpace compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holdpace.cli import importing, options
from holdpace.cli.output import EXIT_STATUS, Format, RuleName, show
from holdpace.errors import HoldpaceError

if TYPE_CHECKING:
    from holdpace.schema import Run

app = typer.Typer()

Diff = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|REVISION",
        help="Also give the coverage of changed lines: those of a unified diff, or those since a revision.",
    ),
]


@app.command("compare")
def compare_files(
    base_file: Annotated[
        Path,
        typer.Argument(help="The base's results, or a file that holds both sides; - reads standard input."),
    ],
    head_file: Annotated[Path | None, typer.Argument(help="The head's results.")] = None,
    form: options.ReportFormat = Format.terminal,
    rule: options.Rule = RuleName.auto,
    unfold: options.Unfold = False,
    file_format: importing.From = None,
    name: importing.Name = None,
    better: importing.Better = None,
    diff: Diff = None,
) -> None:
    """Compare two files of results, in any known format, and exit with the verdict."""
    from holdpace import coverage
    from holdpace.comparison import compare
    from holdpace.files import naming, read_bytes
    from holdpace.importers import format_named, read_source
    from holdpace.importers.coverage import FORMATS as COVERAGE_FORMATS
    from holdpace.importers.coverage import with_changed_lines
    from holdpace.importers.source import Source
    from holdpace.limits import Limits

    if [str(base_file), str(head_file), diff].count("-") > 1:
        raise HoldpaceError("standard input can be read only once: give - for one file at most")
    limits, named = Limits.load(), format_named(file_format) if file_format else None

    def read(path: Path, diff: str | None) -> list["Run"]:
        with naming(path):
            source = Source(read_bytes(path, limits), name, better, limits)
            if diff is not None and not any(each.recognise(source) for each in COVERAGE_FORMATS):
                raise HoldpaceError("--diff needs the head to be an LCOV or Cobertura report")
            return read_source(source if diff is None else with_changed_lines(source, diff), named)

    if head_file:
        base, head = read(base_file, None), read(head_file, diff)
    else:
        base, head = _both_sides(base_file, read(base_file, diff))
    if testbeds := {run.testbed for run in base + head if run.testbed}:
        # Benchmarks that name no testbed belong to the other benchmarks' one, and never to coverage's.
        others = testbeds - {coverage.TESTBED} or {"default"}
        for run in base + head if len(others) == 1 else ():
            run.testbed = run.testbed or next(iter(others))
    comparison = compare(base, head, rule=rule.value)
    show(comparison, form, unfold)
    raise typer.Exit(EXIT_STATUS[comparison.verdict])


def _both_sides(file: Path, runs: list["Run"]) -> tuple[list["Run"], list["Run"]]:
    """Paired runs bring their base. Of two commits, the first is the base unless it says otherwise."""
    from holdpace.schema import same_commit

    if any(run.paired for run in runs):
        return [], runs
    commits = dict.fromkeys(run.commit for run in runs)
    if len(commits) == 2 and None not in commits:
        first, second = ([run for run in runs if run.commit == commit] for commit in commits)
        turned = any(run.base_commit and same_commit(run.base_commit, str(second[0].commit)) for run in first)
        return (second, first) if turned else (first, second)
    if len(runs) == 2 and len(commits) == 1 and runs[0].testbed == runs[1].testbed:
        return runs[:1], runs[1:]
    held = f"{len(commits):,} commits" if len(commits) > 2 else "one side only"
    raise HoldpaceError(f"{file}: holds {held}; give a base file and a head file")
