"""`holdpace export`."""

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
    output: Annotated[Path | None, typer.Option(help="Write to this file, whole or not at all.")] = None,
    form: Annotated[
        ExportFormat | None, typer.Option("--format", help="Default: jsonl, or csv for a file named so.")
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
