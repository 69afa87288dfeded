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

    With HOLDPACE_URL set, the run is also uploaded. Without --output it goes to standard output, or,
    if that is a terminal, to a file in your data folder. A case that fails is a result, not an error.
    """
    from holdpace.cli.compare import EXIT_STATUS
    from holdpace.files import write_text
    from holdpace.placing import place
    from holdpace_runners.commands.choosing import choose_cases, choose_device
    from holdpace_runners.commands.progress import measure_with_progress
    from holdpace_runners.commands.recording import Recorder, new_run, require_writable
    from holdpace_runners.measuring.tracing import Trace

    info = choose_device(device)
    loaded, cases = choose_cases(suite, info, only, samples, seed)
    recorded = place(
        new_run(loaded, info),
        id=run_id,
        commit=commit,
        branch=branch,
        testbed=testbed,
        pull_request=pull_request,
        base_commit=base_commit,
    )
    recorder = Recorder(recorded, output)
    timelines = Trace()
    if trace:
        require_writable(trace)
    recorded.results = measure_with_progress(loaded, cases, timelines if trace else None)
    try:
        recorder.record(recorded)
    finally:
        if trace:
            write_text(trace, timelines.to_json())
    if len(recorded.results) < len(cases):
        raise typer.Exit(EXIT_STATUS["incomplete"])
