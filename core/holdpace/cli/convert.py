"""`holdpace convert`."""

import typer

app = typer.Typer()
