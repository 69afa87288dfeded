"""`holdpace jobs`."""

import typer

app = typer.Typer()
