"""`holdpace upload`."""

from pathlib import Path
from typing import Annotated

import typer

from holdpace.cli import options

app = typer.Typer()


@app.command()
def upload(
    files: Annotated[list[Path], typer.Argument(help="Run files; - reads standard input.")],
    run_id: options.RunId = None,
    commit: options.Commit = None,
    branch: options.Branch = None,
    testbed: options.Testbed = None,
    pull_request: options.PullRequest = None,
    base_commit: options.BaseCommit = None,
) -> None:
    """Send run files to the service.

    Needs HOLDPACE_URL, HOLDPACE_TOKEN and HOLDPACE_PROJECT. An option replaces what a file says.
    """
    from holdpace.client import Client
    from holdpace.errors import HoldpaceError
    from holdpace.files import naming
    from holdpace.importers import read_runs
    from holdpace.placing import for_upload, place

    client = Client.from_environment()
    fields = {
        "id": run_id,
        "commit": commit,
        "branch": branch,
        "testbed": testbed,
        "pull_request": pull_request,
        "base_commit": base_commit,
    }
    # Every file is read before any is sent, so that a bad one leaves nothing half uploaded.
    runs = []
    for file in files:
        found = read_runs(file)
        with naming(file):
            runs += [(file, for_upload(place(run, **fields))) for run in found]
    if run_id and len(runs) > 1:
        raise HoldpaceError(f"--id names one run, but the files hold {len(runs)}")
    for file, run in runs:
        with naming(file):
            print(f"{'stored' if client.upload(run) else 'already stored'}: {run.id}")
