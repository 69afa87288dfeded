"""`holdpace backtest`: how the verdicts would have done on the project's own history."""

from typing import Annotated

import typer

from holdpace.cli import options
from holdpace.cli.output import EXIT_STATUS, PlainFormat

app = typer.Typer()


@app.command()
def backtest(
    testbed: options.Testbed = None,
    max_looks: Annotated[
        int, typer.Option(min=1, max=10, help="How many times a suspect case may be measured.")
    ] = 3,
    form: options.AnswerFormat = PlainFormat.terminal,
) -> None:
    """Replay the project's history to see its false alarms, and which regressions would be caught.

    Exits with 3 if the history is too short to say.
    """
    from holdpace.api.trends import Backtests
    from holdpace.client import Client
    from holdpace.reports.terminal import plain_console
    from holdpace.reports.trends import print_backtests

    found = Client.from_environment().get("backtest", Backtests, testbed=testbed, max_looks=max_looks)
    if form is PlainFormat.json:
        print(found.model_dump_json(indent=2))
    else:
        print_backtests(found, plain_console())
    if not any(each.rows for each in found.testbeds):
        raise typer.Exit(EXIT_STATUS["incomplete"])
