"""`holdpace compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
EXIT_STATUS = {"pass": 0, "fail": 1, "incomplete": 3}


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    json = "json"


@app.command("compare")
def compare_files(
    base_file: Annotated[Path, typer.Argument(help="The base's run or runs; - reads standard input.")],
    head_file: Annotated[Path, typer.Argument(help="The head's run or runs.")],
    form: Annotated[Format, typer.Option("--format", help="How to show the comparison.")] = Format.terminal,
    unfold: Annotated[bool, typer.Option("--all", help="In the terminal, fold no rows.")] = False,
) -> None:
    """Compare two run files and exit with the verdict."""
    from holdpace.comparison import compare
    from holdpace.files import read_runs
    from holdpace.reports.markdown import render_markdown
    from holdpace.reports.terminal import plain_console, print_comparison

    comparison = compare(read_runs(base_file), read_runs(head_file))
    if form is Format.json:
        print(comparison.model_dump_json(indent=2))
    elif form is Format.markdown:
        print(render_markdown(comparison), end="")
    else:
        print_comparison(comparison, plain_console(), unfold=unfold)
    raise typer.Exit(EXIT_STATUS[comparison.verdict])
