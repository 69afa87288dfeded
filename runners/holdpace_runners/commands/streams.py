"""`holdpace streams`."""

from typing import Annotated

import typer

from holdpace_runners.commands.options import DeviceName

app = typer.Typer(name="streams", help="Check a device's stream ordering.", no_args_is_help=True)


@app.command()
def check(
    device: DeviceName = "auto",
    fault_tries: Annotated[int, typer.Option(min=1, help="Tries of each planted fault.")] = 100,
    clean_tries: Annotated[int, typer.Option(min=1, help="Tries of correct code, in all.")] = 1000,
) -> None:
    """Run GELU and LayerNorm under stalls, and confirm that planted races are found.

    Exits with 1 if correct code gives a wrong answer, or if a planted fault is missed.
    """
    from rich.text import Text

    from holdpace.cli.output import EXIT_STATUS
    from holdpace.reports.terminal import plain_console, plain_table, print_table
    from holdpace_runners.checking.self_check import score, share_tries, subjects
    from holdpace_runners.commands.selection import choose_device
    from holdpace_runners.devices import open_device
    from holdpace_runners.terminal.progress import progress_bar

    opened, scores = open_device(choose_device(device).kind), []
    work = list(share_tries(subjects(), fault_tries, clean_tries))
    with progress_bar() as progress:
        bar = progress.add_task("", total=sum(tries for _, tries in work))
        for subject, tries in work:
            progress.update(bar, description=subject.name)
            scores.append(score(opened, subject, tries, lambda: progress.advance(bar)))

    table = plain_table("Code", "Is", "Checker", "Alarms", "Tries", "", numeric=(3, 4))
    for each in scores:
        outcome = Text("ok", "green")
        if not each.as_it_should_be:
            wrong = f"WRONG: {each.example.tally.worst}" if each.example else "WRONG"
            outcome = Text("MISSED" if each.subject.faulty else wrong, "red")
        kind = "faulty" if each.subject.faulty else "correct"
        proof = "race" if each.checker_objects else "no race"
        table.add_row(each.subject.name, kind, proof, str(each.alarms), str(each.tries), outcome)
    print_table(table, plain_console())
    raise typer.Exit(EXIT_STATUS["pass" if all(each.as_it_should_be for each in scores) else "fail"])
