"""Where a run goes: a file, standard output, the service."""

import os
import secrets
import sys
from datetime import UTC, datetime
from pathlib import Path

from holdpace.client import Client, ClientSettings
from holdpace.errors import HoldpaceError
from holdpace.files import naming, write_text
from holdpace.git import current_revision
from holdpace.placing import for_upload
from holdpace.reports.terminal import plain_console
from holdpace.schema import Case, Run
from holdpace.settings import data_folder
from holdpace_runners.commands.summary import print_summary
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.environment import default_testbed, describe_environment
from holdpace_runners.suite.loading import LoadedSuite


def new_run(suite: LoadedSuite, device: DeviceInfo) -> Run:
    """All of a run but its results."""
    now = datetime.now(UTC).replace(microsecond=0)
    run = Run(
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}",
        testbed=default_testbed(device),
        measured_at=now,
        environment=describe_environment(device),
        cases=[Case(benchmark=case.benchmark, params=case.params) for case in suite.cases],
        results=[],
    )
    if revision := current_revision(suite.root):
        run.commit, run.branch = revision.commit, revision.branch
        run.parents, run.committed_at = revision.parents, revision.committed_at
        if revision.dirty:
            warning = f"warning: uncommitted changes are measured, and recorded as {revision.commit[:12]}"
            print(warning, file=sys.stderr)
    return run


class Recorder:
    """Made before measuring, so that a run which could not be recorded is not measured first."""

    def __init__(self, run: Run, output: Path | None) -> None:
        self._output = output
        self._client = Client.from_environment() if ClientSettings.load().url else None
        if self._client:
            for_upload(run)
        if output:
            require_writable(output)

    def record(self, run: Run) -> None:
        """The run is on disk, or on standard output, before anything else can go wrong."""
        to_standard_output = self._output is None and not sys.stdout.isatty()
        saved = None
        if to_standard_output:
            print(run.to_json(), flush=True)
        else:
            saved = _save(run, self._output)
        print_summary(run.results, plain_console(stderr=to_standard_output))
        if saved:
            print(f"Saved as {saved}", file=sys.stderr)
        if self._client:
            try:
                self._client.upload(for_upload(run))
            except HoldpaceError as error:
                raise HoldpaceError(
                    f"{error}\nThe run is kept. Send it with: holdpace upload {saved or _save(run, None)}"
                ) from error
            print(f"Uploaded to {self._client.project_page}", file=sys.stderr)


def require_writable(file: Path) -> None:
    with naming(file):
        if file.is_dir():
            raise HoldpaceError("is a folder")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(file if file.exists() else file.parent, os.W_OK):
            raise HoldpaceError("cannot be written")


def _save(run: Run, file: Path | None) -> Path:
    file = file or data_folder() / "runs" / f"{run.measured_at:%Y%m%d-%H%M%S}-{run.digest().hex()[:8]}.json"
    write_text(file, run.to_json() + "\n")
    return file
