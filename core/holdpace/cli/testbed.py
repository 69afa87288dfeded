"""`holdpace testbed`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from holdpace.api.jobs import Testbed

app = typer.Typer(name="testbed", help="Say where pull requests are measured.", no_args_is_help=True)
TestbedName = Annotated[str, typer.Argument(help="The name that its agents or uploads give.")]


@app.command("list")
def list_all() -> None:
    """List the project's testbeds."""
    _print(list(_read().values()))


@app.command("set")
def set_one(
    name: TestbedName,
    advisory: Annotated[
        bool, typer.Option("--advisory", help="Show its results; let them decide no check.")
    ] = False,
    uploaded: Annotated[
        bool, typer.Option("--uploaded", help="Your own CI measures it: queue no jobs.")
    ] = False,
) -> None:
    """Add a testbed, or change one."""
    from holdpace.api.jobs import Testbed
    from holdpace.validation import validate

    _replace(
        _read() | {name: validate(Testbed, {"name": name, "required": not advisory, "uploaded": uploaded})}
    )


@app.command()
def remove(name: TestbedName) -> None:
    """Stop measuring on a testbed. Its history stays."""
    from holdpace.errors import HoldpaceError, suggest

    testbeds = _read()
    if testbeds.pop(name, None) is None:
        raise HoldpaceError(
            f"the project lists no testbed {name!r}" + (f": {suggest(name, testbeds)}" if testbeds else "")
        )
    _replace(testbeds)


def _read() -> "dict[str, Testbed]":
    from holdpace.api.jobs import Testbeds
    from holdpace.client import Client

    return {each.name: each for each in Client.from_environment().get("testbeds", Testbeds).testbeds}


def _replace(testbeds: "dict[str, Testbed]") -> None:
    from holdpace.api.jobs import Testbeds
    from holdpace.client import Client
    from holdpace.validation import validate

    new = validate(Testbeds, {"testbeds": list(testbeds.values())})
    _print(Client.from_environment().send("PUT", "testbeds", new, Testbeds).testbeds)


def _print(testbeds: "list[Testbed]") -> None:
    for each in testbeds:
        print(
            each.name,
            "required" if each.required else "advisory",
            "uploaded" if each.uploaded else "agents",
            sep="\t",
        )
