"""The work behind `holdpace upload`: completing each run's metadata, and sending runs or an export."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from holdpace import coverage
from holdpace.api.transfer import Imported, ImportTerms
from holdpace.ci.commit_lookup import warn
from holdpace.ci.job_files import JobFiles
from holdpace.client import Client
from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.importers.coverage.diffs import fork_point
from holdpace.importers.tables.exports import StoredRuns
from holdpace.run_metadata import MetadataOverride, for_upload, require_metadata
from holdpace.schema import Run
from holdpace.text import count, one_line
from holdpace.transfer.batches import send_in_batches
from holdpace.transfer.exports import open_export
from holdpace.transfer.saved_profiles import saved_profiles

_RUNS_LISTED = 20


class Uploader:
    """Sends runs to the service. `job` is the CI job, if this is one, and `report` prints what was stored."""

    def __init__(
        self, client: Client, flags: dict[str, Any], job: JobFiles | None, report: Callable[[str], None]
    ) -> None:
        self._client, self._job, self._report = client, job, report
        self._flags = MetadataOverride(**flags)
        # On the benchmarks' testbed, coverage would lose its rule, or displace their environment.
        self._flags_of_coverage = MetadataOverride(**flags | {"testbed": None})

    def _flags_for(self, run: Run) -> MetadataOverride:
        return self._flags_of_coverage if run.testbed == coverage.TESTBED else self._flags

    @cached_property
    def _terms(self) -> ImportTerms:
        return self._client.get("import", ImportTerms)

    def job_base(self) -> str | None:
        """The commit where the CI job's change starts, for the coverage of changed lines."""
        base = self._job.base_of_checkout if self._job else None
        if not base:
            return None
        try:
            return fork_point(base)
        except HoldpaceError as error:
            warn(f"no coverage of the changed lines: {one_line(base)}: {error}")
            return None

    def add_metadata(self, runs: Sequence[Run]) -> list[Run]:
        """The runs of one file, with the command's options and the CI job's metadata applied.

        A history is about other commits than the job that uploads it, so it gets nothing from the job.
        """
        bases = {run.base_commit for run in runs}
        is_history = len({run.commit for run in runs} - bases - {None}) > 1
        if self._job and not self._job.trusted and is_history:
            raise HoldpaceError("it holds a history, which an untrusted job may not upload")
        if self._job and not is_history:
            described = [self._job.add_metadata(run, self._flags_for(run)) for run in runs]
        else:
            described = [self._flags_for(run)(run) for run in runs]
        if len({run.testbed for run in described}) < len({run.testbed for run in runs} - {None}):
            merging = "--testbed or HOLDPACE_TESTBED puts the runs of several testbeds on one"
            if isinstance(runs, StoredRuns):
                raise HoldpaceError(f"{merging}: upload an export without them")
            warn(merging)
        for run in described:
            if is_history and not run.branch:
                run.branch = self._terms.default_branch
            require_metadata(run)
        return described

    def send(self, runs: Sequence[Run]) -> None:
        """Upload a few runs one by one, or many in batches."""
        if len(runs) > _RUNS_LISTED:
            lines = (for_upload(run).model_dump_json(exclude_defaults=True).encode() for run in runs)
            answers = send_in_batches(self._client, self._terms, lines, len(runs))
            self._report_totals(answers, len(runs), "run")
            return
        for run in map(for_upload, runs):
            with naming(f"run {one_line(run.id)}"):
                is_new = self._client.upload(run)
                self._report(f"stored: {run.id}" if is_new else f"already stored: {run.id}")

    def send_profiles(self, run: Run, file: Path) -> None:
        """Upload the traces that were saved beside a run's file. A failure costs only a warning."""
        try:
            for profile in saved_profiles(file):
                self._client.upload_profile(for_upload(run).id, profile)
        except HoldpaceError as error:
            warn(f"the traces were not uploaded: {error}")

    def send_export(self, file: Path) -> None:
        """Check a whole export, and then upload it."""
        with open_export(file, self._terms) as export:
            if self._job and not self._job.trusted:
                raise HoldpaceError("it is an export, which an untrusted job may not upload")
            total = export.check()
            # Near the limit, a line's defaults can make it hold more items than a request may.
            long_bytes = self._terms.max_body_bytes // 2 if self._terms.max_long_bytes else None
            # The closing line is sent too.
            answers = send_in_batches(self._client, self._terms, export.lines(), total + 1, long_bytes)
            self._report_totals(answers, total, "line")

    def _report_totals(self, answers: Imported, total: int, noun: str) -> None:
        for reason in dict.fromkeys(answers.left_out):
            warn(one_line(reason, 500))
        new, left_out = answers.stored.count(True), len(answers.left_out)
        totals = f"stored: {count(new, noun)}; already stored: {total - new - left_out:,}"
        self._report(f"{totals}; left out: {left_out:,}" if left_out else totals)
