"""`holdpace convert`: from a tool's output or a table to holdpace's own JSON."""

from pathlib import Path
from typing import Annotated

import typer

from holdpace.cli import import_options

app = typer.Typer()


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(help="A tool's output or a table; - reads standard input.")],
    form: import_options.From = None,
    name: import_options.Name = None,
    better: import_options.Better = None,
    diff: import_options.Diff = None,
) -> None:
    """Turn a file of results into runs: JSON, one run a line."""
    from holdpace.importers import read_runs

    import_options.require_one_standard_input(file, diff)
    for run in read_runs(file, format=form, name=name, better=better, diff=diff):
        print(run.to_json())
