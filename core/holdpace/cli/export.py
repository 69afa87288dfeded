"""`holdpace export`."""

import typer

app = typer.Typer()
