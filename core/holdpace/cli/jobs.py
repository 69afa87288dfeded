"""`holdpace jobs`: the queue of work for agents."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holdpace.cli import options

if TYPE_CHECKING:
    from holdpace.api.jobs import Job

app = typer.Typer(name="jobs", help="List, add, cancel and retry the agents' jobs.", no_args_is_help=True)
Number = Annotated[int, typer.Argument(help="The job's number.")]


@app.command("list")
def list_all() -> None:
    """List the recent jobs: number, state, kind, commit, testbed, and progress or cause."""
    from holdpace.api.jobs import Jobs
    from holdpace.client import Client

    _print(Client.from_environment().get("jobs", Jobs).jobs)


@app.command()
def add(
    heads: Annotated[
        list[str], typer.Argument(help="Commits, or revisions of the repository in this folder.")
    ],
    base: Annotated[str | None, typer.Option(help="Measure in pairs against this commit.")] = None,
    testbed: options.Testbed = None,
) -> None:
    """Queue commits for agents to measure.

    Without --base they go into the history, as back-fill, and must be on the default branch.
    """
    from holdpace.api.jobs import Jobs, NewJob
    from holdpace.client import Client
    from holdpace.git import find_revision
    from holdpace.validation import validate

    def commit(name: str) -> str:
        revision = find_revision(Path.cwd(), name)
        return revision.commit if revision else name

    client = Client.from_environment()
    base_commit = commit(base) if base else base
    wanted = [
        validate(NewJob, {"head": commit(head), "base": base_commit, "testbed": testbed}) for head in heads
    ]
    for new in wanted:
        _print(client.send("POST", "jobs", new, Jobs).jobs)


@app.command()
def cancel(number: Number) -> None:
    """Cancel a queued or running job."""
    _post_action(number, "cancel")


@app.command()
def retry(number: Number) -> None:
    """Queue a failed or cancelled job again."""
    _post_action(number, "retry")


def _post_action(number: int, action: str) -> None:
    from holdpace.api.jobs import Job
    from holdpace.client import Client

    _print([Client.from_environment().send("POST", f"jobs/{number}/{action}", None, Job)])


def _print(jobs: "list[Job]") -> None:
    from holdpace.text import one_line

    for job in jobs:
        detail = job.progress if job.state == "running" else job.error or job.run or ""
        print(
            job.id,
            job.state,
            job.work.kind,
            job.work.head[:12],
            job.testbed or "any",
            one_line(detail),
            sep="\t",
        )
