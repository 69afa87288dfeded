"""`holdpace tidy`."""

import typer

app = typer.Typer()
