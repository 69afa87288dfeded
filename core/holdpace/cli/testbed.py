"""`holdpace testbed`."""

import typer

app = typer.Typer()
