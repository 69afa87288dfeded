"""`holdpace alerts`."""

import typer

app = typer.Typer()
