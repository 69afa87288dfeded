"""`holdpace doctor`."""

import typer

from holdpace_runners.commands.agent import PassEnv, Repository, Wrapper
from holdpace_runners.commands.options import DeviceName

app = typer.Typer()
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@app.command()
def doctor(
    device: DeviceName = "auto",
    repository: Repository = None,
    wrapper: Wrapper = None,
    pass_env: PassEnv = None,
) -> None:
    """Check a set-up, and say what to fix.

    It checks the settings, the service, the token, the forge, the repository, the device and the suite.
    Give it the options that you give the agent. Exits with 1 if there is a problem.
    """
    from holdpace.cli.output import EXIT_STATUS
    from holdpace.reports.terminal import plain_console
    from holdpace.text import count, one_line
    from holdpace_runners.agent.doctor import diagnose
    from holdpace_runners.agent.job_protocol import AgentSetup, wrapper_words

    setup = AgentSetup(
        device=device, repository=repository, wrapper=wrapper_words(wrapper), passed=pass_env or []
    )
    console, states = plain_console(), list[str]()
    for each in diagnose(setup):
        symbol, style = _MARKS[each.state]
        console.print(f"{symbol} {each.state:<8}", style=style, end="")
        console.print(one_line(f"{each.subject}: {each.found}", 1000), soft_wrap=True)
        if each.fix and each.state != "ok":
            console.print(f"{'':10}fix: {one_line(each.fix, 1000)}", soft_wrap=True)
        states.append(each.state)
    console.print(
        f"{count(states.count('problem'), 'problem')}, {count(states.count('warning'), 'warning')}."
    )
    raise typer.Exit(EXIT_STATUS["fail" if "problem" in states else "pass"])
