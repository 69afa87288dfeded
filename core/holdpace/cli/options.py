"""The options that several commands share."""

from typing import Annotated

import typer

from holdpace.cli.output import ComparisonFormat, PlainFormat, RuleName

RunId = Annotated[str | None, typer.Option("--id", help="The run's id, unique within the project.")]
Commit = Annotated[str | None, typer.Option(help="The commit that was measured.")]
Branch = Annotated[str | None, typer.Option(help="The branch of that commit.")]
Testbed = Annotated[str | None, typer.Option(envvar="HOLDPACE_TESTBED", help="The class of machine.")]
PullRequest = Annotated[int | None, typer.Option(help="The pull request's number.")]
BaseCommit = Annotated[
    str | None, typer.Option(help="The commit to compare with. `run` records its merge base with the head.")
]
ReportFormat = Annotated[ComparisonFormat, typer.Option("--format", help="How to show the comparison.")]
AnswerFormat = Annotated[PlainFormat, typer.Option("--format", help="How to show the answer.")]
Rule = Annotated[
    RuleName, typer.Option(help="auto allows for measured noise; threshold judges by a fixed 3%.")
]
Unfold = Annotated[
    bool, typer.Option("--all", help="Show every row in the terminal, also the unchanged ones.")
]
Wait = Annotated[
    bool, typer.Option("--wait", help="Wait for the service's verdict, show it, and exit with it.")
]
WaitTimeout = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="How long --wait waits for other shards and the base.")
]
WAIT_SECONDS = 600
