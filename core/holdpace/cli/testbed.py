"""`holdpace testbed`: the testbeds on which pull requests are measured."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from holdpace.api.jobs import Testbed

app = typer.Typer(
    name="testbed", help="Choose the testbeds on which pull requests are measured.", no_args_is_help=True
)
TestbedName = Annotated[str, typer.Argument(help="The name that its agents or uploads give.")]


@app.command("list")
def list_all() -> None:
    """List the project's testbeds."""
    _print(list(_fetch_testbeds().values()))


@app.command("set")
def set_one(
    name: TestbedName,
    advisory: Annotated[
        bool, typer.Option("--advisory", help="Show its results, but never fail a check for them.")
    ] = False,
    uploaded: Annotated[
        bool, typer.Option("--uploaded", help="Your own CI uploads its results, so queue no jobs for it.")
    ] = False,
) -> None:
    """Add a testbed, or change one."""
    from holdpace.api.jobs import Testbed
    from holdpace.validation import validate

    testbeds = _fetch_testbeds()
    testbeds[name] = validate(Testbed, {"name": name, "required": not advisory, "uploaded": uploaded})
    _save_testbeds(testbeds)


@app.command()
def remove(name: TestbedName) -> None:
    """Stop measuring on a testbed. Its history stays."""
    from holdpace.errors import HoldpaceError, suggest

    testbeds = _fetch_testbeds()
    if testbeds.pop(name, None) is None:
        hint = suggest(name, testbeds) if testbeds else "it has none to remove"
        raise HoldpaceError(f"the project lists no testbed {name!r}: {hint}")
    _save_testbeds(testbeds)


def _fetch_testbeds() -> "dict[str, Testbed]":
    from holdpace.api.jobs import Testbeds
    from holdpace.client import Client

    return {each.name: each for each in Client.from_environment().get("testbeds", Testbeds).testbeds}


def _save_testbeds(testbeds: "dict[str, Testbed]") -> None:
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
