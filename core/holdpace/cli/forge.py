"""`holdpace forge`."""

import typer

app = typer.Typer()
