"""`holdpace compare`."""

from pathlib import Path
from typing import Annotated

import typer

from holdpace.cli import options
from holdpace.cli.output import EXIT_STATUS, Format, RuleName, show

app = typer.Typer()


@app.command("compare")
def compare_files(
    base_file: Annotated[Path, typer.Argument(help="The base's run or runs; - reads standard input.")],
    head_file: Annotated[Path, typer.Argument(help="The head's run or runs.")],
    form: options.ReportFormat = Format.terminal,
    rule: options.Rule = RuleName.auto,
    unfold: options.Unfold = False,
) -> None:
    """Compare two run files and exit with the verdict."""
    from holdpace.comparison import compare
    from holdpace.importers import read_runs

    comparison = compare(read_runs(base_file), read_runs(head_file), rule=rule.value)
    show(comparison, form, unfold)
    raise typer.Exit(EXIT_STATUS[comparison.verdict])
