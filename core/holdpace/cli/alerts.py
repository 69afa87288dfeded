"""`holdpace alerts`."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from holdpace.cli import options
from holdpace.cli.output import PlainFormat

if TYPE_CHECKING:
    from pydantic import BaseModel

app = typer.Typer(name="alerts", help="See and close the default branch's regressions.", no_args_is_help=True)
channels = typer.Typer(name="channels", help="Say where notifications go. For admins.", no_args_is_help=True)
app.add_typer(channels)
Number = Annotated[int, typer.Argument(help="The alert's number.")]
ChannelName = Annotated[str, typer.Argument(help="The channel's name: letters, digits, '.', '_' and '-'.")]
_ROWS_SHOWN = 20


class State(StrEnum):
    new = "new"
    confirmed = "confirmed"
    accepted = "accepted"
    noise = "noise"
    fixed = "fixed"


@app.command("list")
def list_all(
    state: Annotated[str, typer.Option(help="open, all, or one state.")] = "open",
    limit: Annotated[int, typer.Option(help="At most so many.")] = 100,
    form: options.AnswerFormat = PlainFormat.terminal,
) -> None:
    """List alerts, the last to be found first."""
    from holdpace.api.alerts import Alerts
    from holdpace.client import Client
    from holdpace.reports.alerts import summary_text

    found = Client.from_environment().get("alerts", Alerts, state=state, limit=limit)
    if form is PlainFormat.json:
        print(found.model_dump_json(indent=2))
        return
    for alert in found.alerts:
        print(summary_text(alert))
    if not found.total:
        print("No alerts." if state == "all" else f"No {state} alerts.", file=sys.stderr)
    elif left := found.total - len(found.alerts):
        print(f"{left:,} more; --limit shows them.", file=sys.stderr)


@app.command()
def show(
    number: Number, unfold: options.Unfold = False, form: options.AnswerFormat = PlainFormat.terminal
) -> None:
    """Show an alert with its rows and its events."""
    from holdpace.api.alerts import AlertDetail
    from holdpace.client import Client
    from holdpace.reports.alerts import detail_text

    alert = Client.from_environment().get(f"alerts/{number}", AlertDetail)
    if form is PlainFormat.json:
        print(alert.model_dump_json(indent=2))
    else:
        print(detail_text(alert, None if unfold else _ROWS_SHOWN))


@app.command("set")
def set_state(
    number: Number,
    state: Annotated[State, typer.Argument(help="new reopens it.")],
    reason: Annotated[str, typer.Option(help="Why. It goes on the record.")],
) -> None:
    """Close, confirm or reopen an alert. It needs an admin's token."""
    from holdpace.api.alerts import AlertDetail, Decision
    from holdpace.client import Client
    from holdpace.reports.alerts import summary_text
    from holdpace.validation import validate

    decision = validate(Decision, {"state": state.value, "reason": reason})
    print(
        summary_text(Client.from_environment().send("PUT", f"alerts/{number}/state", decision, AlertDetail))
    )


@channels.command("list")
def list_channels() -> None:
    """List the channels, and what keeps one from working."""
    _channels("GET")


@channels.command("set")
def set_channel(
    name: ChannelName,
    email: Annotated[str | None, typer.Option(help="An address, in place of a webhook.")] = None,
) -> None:
    """Add a channel, or change it.

    A webhook's URL is a secret, so it comes from HOLDPACE_WEBHOOK_URL, or is asked for.
    """
    import os

    from holdpace.api.alerts import NewChannel
    from holdpace.errors import HoldpaceError

    url = None if email else os.environ.get("HOLDPACE_WEBHOOK_URL", "").strip()
    if url == "":
        if not sys.stdin.isatty():
            raise HoldpaceError("set HOLDPACE_WEBHOOK_URL to the webhook's URL, or give --email")
        url = str(typer.prompt("The webhook's URL", hide_input=True, err=True)).strip()
    if not (url or email or "").isascii():
        raise HoldpaceError("the address must be ASCII")
    _channels("PUT", name, body=NewChannel(webhook=url, email=email or None))


@channels.command()
def test(name: ChannelName) -> None:
    """Send a test notification at once."""
    _channels("POST", name, "test")
    print("Sent.", file=sys.stderr)


@channels.command()
def remove(name: ChannelName) -> None:
    """Remove a channel, with what waits for it."""
    _channels("DELETE", name)


def _channels(method: str, *path: str, body: "BaseModel | None" = None) -> None:
    from urllib.parse import quote

    from holdpace.api.alerts import Channels
    from holdpace.client import Client

    address = "/".join(quote(part, safe="", errors="replace") for part in ("channels", *path))
    for each in Client.from_environment().send(method, address, body, Channels).channels:
        print(each.name, each.kind, each.target, f"{each.waiting} waiting", each.error or "", sep="\t")
