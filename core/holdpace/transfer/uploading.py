"""What `holdpace upload` does with files."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from holdpace.ci.files import JobFiles
from holdpace.ci.locating import warn
from holdpace.client import Client
from holdpace.errors import HoldpaceError
from holdpace.files import naming, read_bytes
from holdpace.importers import coverage, read_source, recognise
from holdpace.importers.source import Format, Source
from holdpace.limits import Limits
from holdpace.placing import Placer, for_upload, require_placed
from holdpace.schema import Better, Run
from holdpace.text import count, one_line
from holdpace.transfer.batches import send_in_batches
from holdpace.transfer.exports import open_export
from holdpace.transfer.records import ImportTerms

_RUNS_LISTED = 20


class Uploader:
    """`job` is the CI job, if this is one. `report` is told what was stored."""

    def __init__(
        self, client: Client, flags: Placer, job: JobFiles | None, report: Callable[[str], None]
    ) -> None:
        self._client, self._flags, self._job, self._report = client, flags, job, report

    @cached_property
    def _terms(self) -> ImportTerms:
        return self._client.get("import", ImportTerms)

    def read(
        self, file: Path, form: Format | None, name: str | None, better: Better | None, diff: str | None
    ) -> list[Run]:
        """A coverage report also tells of the lines that `diff`, or else the CI job's change, touched."""
        limits = Limits.load()
        source = Source(read_bytes(file, limits), name, better, limits)
        form = form or (recognise(source) if source.data.strip() else None)
        if form in coverage.FORMATS and diff:
            source = coverage.with_changed_lines(source, diff)
        elif form in coverage.FORMATS and self._job and (base := self._job.base_of_checkout):
            try:
                source = coverage.with_changed_lines(source, base)
            except HoldpaceError as error:
                warn(f"no coverage of the changed lines: {error}")
        return read_source(source, form)

    def place(self, runs: Sequence[Run]) -> list[Run]:
        """The runs of one file. A history is about other commits than the CI job that imports it."""
        bases = {run.base_commit for run in runs}
        is_history = len({run.commit for run in runs} - bases - {None}) > 1
        if self._job and not self._job.trusted and is_history:
            raise HoldpaceError("it holds a history, which an untrusted job may not bring")
        if self._job and not is_history:
            placed = [self._job.place(run, self._flags) for run in runs]
        else:
            placed = [self._flags(run) for run in runs]
        for run in placed if is_history else ():
            run.branch = run.branch or self._terms.default_branch
        for run in placed:
            require_placed(run)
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
