"""`holdpace export`: downloading a whole project."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


class ExportFormat(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


@app.command()
def export(
    output: Annotated[
        Path | None, typer.Option(help="The file to write. A failed export leaves it as it was.")
    ] = None,
    form: Annotated[
        ExportFormat | None,
        typer.Option("--format", help="Default: csv if --output ends in .csv, else jsonl."),
    ] = None,
) -> None:
    """Write the project as JSON Lines, which `holdpace upload` imports back whole, or as CSV."""
    from holdpace.client import Client
    from holdpace.files import STANDARD_INPUT, write_pieces

    named_csv = output and output.suffix.lower() == ".csv"
    form = form or (ExportFormat.csv if named_csv else ExportFormat.jsonl)
    pieces = Client.from_environment().download("export", format=form.value)
    if output and output != STANDARD_INPUT:
        write_pieces(output, pieces)
    else:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
