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
PairedSuiteFile = Annotated[
    Path | None,
    typer.Option(help="One suite file for all revisions. Default: each revision's holdpace.toml."),
]
MaxPairs = Annotated[int, typer.Option(min=3, max=1000, help="The most pairs of launches for one case.")]
Budget = Annotated[
    float,
    typer.Option(min=0, metavar="SECONDS", help="After this long, a comparison starts no further pair."),
]
