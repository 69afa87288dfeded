"""What `holdpace upload` does with files."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from holdpace import coverage
from holdpace.api.transfer import ImportTerms
from holdpace.ci.commit_lookup import warn
from holdpace.ci.files import JobFiles
from holdpace.client import Client
from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.importers.coverage.diffs import fork_point
from holdpace.run_metadata import MetadataOverride, for_upload, require_metadata
from holdpace.schema import Run
from holdpace.text import count, one_line
from holdpace.transfer.batches import send_in_batches
from holdpace.transfer.exports import open_export

_RUNS_LISTED = 20


class Uploader:
    """`job` is the CI job, if this is one. `report` is told what was stored."""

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
        """Where the CI job's change starts, for the coverage of its lines."""
        base = self._job.base_of_checkout if self._job else None
        try:
            return base and fork_point(base)
        except HoldpaceError as error:
            warn(f"no coverage of the changed lines: {one_line(base or '')}: {error}")
            return None

    def place(self, runs: Sequence[Run]) -> list[Run]:
        """The runs of one file. A history is about other commits than the CI job that imports it."""
        bases = {run.base_commit for run in runs}
        is_history = len({run.commit for run in runs} - bases - {None}) > 1
        if self._job and not self._job.trusted and is_history:
            raise HoldpaceError("it holds a history, which an untrusted job may not bring")
        if self._job and not is_history:
            placed = [self._job.place(run, self._flags_for(run)) for run in runs]
        else:
            placed = [self._flags_for(run)(run) for run in runs]
        for run in placed if is_history else ():
            run.branch = run.branch or self._terms.default_branch
        for run in placed:
            require_metadata(run)
        return placed

    def send(self, runs: Sequence[Run]) -> None:
        if len(runs) > _RUNS_LISTED:
            lines = (for_upload(run).model_dump_json(exclude_defaults=True).encode() for run in runs)
            self._report_totals(
                send_in_batches(self._client, self._terms, lines, len(runs)), len(runs), "run"
            )
            return
        for run in map(for_upload, runs):
            with naming(f"run {one_line(run.id)}"):
                self._report(f"{'stored' if self._client.upload(run) else 'already stored'}: {run.id}")

    def send_export(self, file: Path) -> None:
        with open_export(file) as export:
            if self._job and not self._job.trusted:
                raise HoldpaceError("it is an export, which an untrusted job may not bring")
            total = export.check(self._terms)
            self._report_totals(
                send_in_batches(self._client, self._terms, export.lines(), total + 1), total, "line"
            )

    def _report_totals(self, new: int, total: int, noun: str) -> None:
        self._report(f"stored: {count(new, noun)}; already stored: {total - new:,}")
