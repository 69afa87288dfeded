"""The options that say where a run belongs, shared by `run` and `upload`."""

from typing import Annotated

import typer

RunId = Annotated[str | None, typer.Option("--id", help="The run's id, unique within the project.")]
Commit = Annotated[str | None, typer.Option(help="The commit that was measured.")]
Branch = Annotated[str | None, typer.Option(help="Its branch.")]
Testbed = Annotated[str | None, typer.Option(envvar="HOLDPACE_TESTBED", help="The class of machine.")]
PullRequest = Annotated[int | None, typer.Option(help="The pull request's number.")]
BaseCommit = Annotated[str | None, typer.Option(help="The commit to compare with.")]
