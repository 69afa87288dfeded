"""The options that the measuring commands share."""

from pathlib import Path
from typing import Annotated

import typer

SuiteFile = Annotated[
    Path | None, typer.Option(help="The suite file. Default: ./holdpace.toml, or else the built-in suite.")
]
DeviceName = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda|hip", help="Only auto ever settles for another device.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Only matching cases, as in 'bert* batch=1'. May be repeated."),
]
Samples = Annotated[
    int | None, typer.Option(min=1, max=1000, help="Launches a case, whatever the suite says.")
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the inputs.")]
