"""What `holdpace run` does: a first look at every case, and more at those that the service suspects."""

import sys
from collections.abc import Sequence
from pathlib import Path

from holdpace.client import ClientSettings
from holdpace.comparison import Comparison
from holdpace.errors import HoldpaceError
from holdpace.files import write_text
from holdpace.git import ancestors, find_revision, is_dirty, merge_base
from holdpace.reports.terminal import plain_console
from holdpace.schema import Run
from holdpace.text import count
from holdpace_runners.commands.progress import measure_with_progress, say
from holdpace_runners.commands.recording import Recorder, require_writable
from holdpace_runners.commands.summary import print_summary
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.measuring.sweep import build
from holdpace_runners.measuring.tracing import Trace
from holdpace_runners.paired.experiment import undecided_cases
from holdpace_runners.runs import new_run
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loading import LoadedSuite

# Enough for the service to find a measured ancestor of a commit that it has never seen.
_ANCESTORS_SENT = 50


def run_of_working_tree(suite: LoadedSuite, device: DeviceInfo, base: str | None, named_commit: bool) -> Run:
    """The base is where this commit left `base`, or the default branch.

    If git cannot say, the service looks for it among the ancestors. It is never simply the parent, which
    in a pull request may already hold the slowdown.
    """
    revision = find_revision(suite.root)
    run = new_run(suite, device, revision)
    if revision is None:
        return run
    if is_dirty(suite.root) and not named_commit:
        if ClientSettings.load().url:
            raise HoldpaceError(
                f"uncommitted changes would become the numbers of {revision.commit[:12]} for good: "
                "commit them, unset HOLDPACE_URL, or insist with --commit"
            )
        say(f"warning: uncommitted changes are measured, and recorded as {revision.commit[:12]}")
    run.ancestors = ancestors(suite.root, revision.commit, _ANCESTORS_SENT)
    run.base_commit = merge_base(suite.root, revision.commit, base)
    run.base_ancestors = ancestors(suite.root, run.base_commit, _ANCESTORS_SENT) if run.base_commit else []
    return run


def take_looks(
    run: Run, suite: LoadedSuite, cases: Sequence[SuiteCase], output: Path | None, trace_file: Path | None
) -> bool:
    """False if it was stopped before the end."""
    recorder, trace = Recorder(run, output), Trace()
    if trace_file:
        require_writable(trace_file)
    if recorder.client and run.branch == "HEAD" and not run.pull_request:
        say("warning: no branch is checked out, so this run joins no history unless you give --branch")
    run.max_looks = suite.max_looks if recorder.client else 1
    to_standard_output = output is None and not sys.stdout.isatty()
    unbuilt = build(suite.build, suite.root)
    for look in range(1, run.max_looks + 1):
        results = measure_with_progress(cases, unbuilt, trace if trace_file and look == 1 else None)
        this = run.model_copy(
            update={"id": run.id if look == 1 else f"{run.id}-look-{look}", "results": results}
        )
        # On disk, or on standard output, before anything else can go wrong.
        if to_standard_output:
            print(this.to_json(), flush=True)
        else:
            recorder.save(this)
        if trace_file and look == 1:
            write_text(trace_file, trace.to_json())
        print_summary(results, plain_console(stderr=to_standard_output))
        recorder.upload(this)
        if len(results) < len(cases):
            return False
        if recorder.client is None or look == run.max_looks:
            break
        comparison = recorder.client.get(
            "compare", Comparison, head=run.commit, base=run.base_commit, testbed=run.testbed
        )
        suspects = undecided_cases(comparison)
        cases = [case for case in cases if case.key in suspects]
        if not cases:
            break
        say(f"The service asks for another look at {count(len(cases), 'case')}.")
    return True
