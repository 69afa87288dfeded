"""`holdpace run`."""

from pathlib import Path
from typing import Annotated

import typer

from holdpace.cli import options
from holdpace_runners.commands.options import DeviceName, Only, Samples, Seed, SuiteFile

app = typer.Typer()


@app.command()
def run(
    suite: SuiteFile = None,
    device: DeviceName = "auto",
    output: Annotated[Path | None, typer.Option(help="Write the run to this file.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Write a timeline of each stream, for Perfetto.")] = None,
    only: Only = None,
    samples: Samples = None,
    seed: Seed = 0,
    run_id: options.RunId = None,
    commit: options.Commit = None,
    branch: options.Branch = None,
    testbed: options.Testbed = None,
    pull_request: options.PullRequest = None,
    base_commit: options.BaseCommit = None,
) -> None:
    """Measure a suite and record the run.

    Without --output the run goes to standard output, or, if that is a terminal, to a file in your data
    folder. With HOLDPACE_URL set it is also uploaded, and the cases that the service suspects are measured
    again. A case that fails is a result, not an error.
    """
    from holdpace.cli.output import EXIT_STATUS
    from holdpace.git import find_revision
    from holdpace.placing import place
    from holdpace_runners.commands.choosing import choose_cases, choose_device
    from holdpace_runners.commands.looking import run_of_working_tree, take_looks
    from holdpace_runners.commands.progress import stopping_cleanly

    info = choose_device(device)
    loaded, cases = choose_cases(suite, info, only, samples, seed)
    started = place(
        run_of_working_tree(loaded, info, base_commit, named_commit=commit is not None),
        id=run_id,
        commit=commit,
        branch=branch,
        testbed=testbed,
        pull_request=pull_request,
        # A base that git does not know here, as in a shallow clone, is taken as it is.
        base_commit=None if base_commit and find_revision(loaded.root, base_commit) else base_commit,
    )
    with stopping_cleanly():
        if not take_looks(started, loaded, cases, output, trace):
            raise typer.Exit(EXIT_STATUS["incomplete"])
