"""`holdpace agent`."""

import typer

app = typer.Typer()
