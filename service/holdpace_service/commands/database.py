"""`holdpace database`."""

import typer

app = typer.Typer()
