"""What `holdpace upload` does with files."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from holdpace.ci.files import JobFiles
from holdpace.client import Client
from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.placing import Placer, for_upload
from holdpace.schema import Run, UploadedRun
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

    def place(self, runs: Sequence[Run]) -> list[UploadedRun]:
        """The runs of one file. A history is about other commits than the CI job that imports it."""
        bases = {run.base_commit for run in runs}
        is_history = len({run.commit for run in runs} - bases - {None}) > 1
        if self._job and not self._job.trusted and is_history:
            raise HoldpaceError("it holds a history, which an untrusted job may not bring")
        if self._job and not is_history:
            return [for_upload(self._job.place(run, self._flags)) for run in runs]
        placed = [self._flags(run) for run in runs]
        for run in placed if is_history else ():
            run.branch = run.branch or self._terms.default_branch
        return [for_upload(run) for run in placed]

    def send(self, runs: Sequence[UploadedRun]) -> None:
        if len(runs) > _RUNS_LISTED:
            lines = (run.model_dump_json(exclude_defaults=True).encode() for run in runs)
            self._report_totals(
                send_in_batches(self._client, self._terms, lines, len(runs)), len(runs), "run"
            )
            return
        for run in runs:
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


@contextmanager
def without_collecting() -> Iterator[None]:
    """A history is a million objects that all stay. Searching them for garbage takes most of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
