"""The options of every command that reads files of results."""

from typing import Annotated, Literal

import typer

From = Annotated[
    str | None,
    typer.Option("--from", metavar="FORMAT", help="The file's format, if its content does not show it."),
]
Name = Annotated[str | None, typer.Option("--name", help="The benchmark's name, where the file has none.")]
Better = Annotated[
    Literal["higher", "lower"] | None,
    typer.Option("--better", case_sensitive=False, help="Which way is better, where the file does not say."),
]
