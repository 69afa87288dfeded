"""Reading a command's numbers from its output or its `file`, by the suite's `from` and `metrics`."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from holdpace.column_options import DoubtfulColumnsError
from holdpace.errors import HoldpaceError
from holdpace.failures import recognise
from holdpace.files import naming, read_bytes
from holdpace.importers import format_named, read_source, tables
from holdpace.importers.source import Source
from holdpace.limits import Limits
from holdpace.metric_kinds import is_numerical_error
from holdpace.schema import COMPLETED, EXIT_STATUS, OF_EACH_BENCHMARK, SCRIPT, Metric, Result, Status
from holdpace.statistics.robust import median
from holdpace.text import count, one_line
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.samplers.command_metrics import blocks_of, read_metrics
from holdpace_runners.measuring.samplers.cut_output import complete_parts
from holdpace_runners.measuring.samples import Reading, Sample
from holdpace_runners.process.supervisor import Finished
from holdpace_runners.suite.cases import SuiteCase

_LONGEST_NAME = 1000
# A table's headings, with the comments above them and the rule below.
_HEADER = re.compile(rb"(?>(?:# .*|sep=.*|\r?)\n)*+(.*\n)(?:[-|:+= ]+\r?\n)?")
# Of a tool's CSV: it has commas, and no word is a number.
_HEADINGS = re.compile(rb"(?!.*\b\d).*,")


class CommandOutput:
    """The output of one run of a command.

    Make it before the command starts: it backdates a file that an earlier run left, which is then not read.
    """

    def __init__(self, case: SuiteCase) -> None:
        self._case, self._limits = case, Limits.load()
        self._file = case.filled(case.definition.file or "")
        self._path = case.root / self._file
        self._left = b""
        if self._file:
            with suppress(OSError, HoldpaceError):
                os.utime(self._path, (0, 0))
                self._left = read_bytes(self._path, self._limits) if self._path.is_file() else b""
        self._is_read = bool(case.definition.format or case.definition.metrics)
        # One byte past the limit shows that the output is too large.
        self.wanted_bytes = self._limits.max_file_bytes + 1 if self._is_read and not self._file else 0
        # What `metrics` has read.
        self.measured_text = ""

    def read(self, process: Finished) -> Sample:
        """The sample of a server's load, in which one benchmark that fails makes the whole case fail.

        A crash that it only logs does not, or one that the base logs too would hide every figure.
        """
        sample = self.sample(process)
        for name, error in (sample.failures or {}).items():
            if not _is_logged(name):
                raise CaseError(error.status, f"{one_line(name)}: {error.message}", process.log())
        return replace(sample, failures=sample.failures or None)

    def sample(self, process: Finished) -> Sample:
        """The sample of a command that succeeded. Of several benchmarks, those that failed hide no other."""
        if not self._is_read:
            return Sample({})
        with self._reading(process):
            source, definition = self._source(process), self._case.definition
            sample = self._sample_of(self._results(source), process) if definition.format else Sample({})
            if definition.metrics:
                sample.readings.update(read_metrics(definition, source.log))
                self.measured_text = source.log
        return sample

    def sample_after(self, ending: CaseError, process: Finished) -> Sample:
        """The sample of the benchmarks that a command printed before it failed, or else raise `ending`.

        Unless it printed several, its numbers may be of the very work that failed.
        """
        if not self._case.definition.format:
            raise ending
        with suppress(HoldpaceError, CaseError):
            source = self._source(process)
            for text in complete_parts(source.log):
                with suppress(HoldpaceError):
                    if len(results := self._results(replace(source, data=text.encode()))) > 1:
                        sample = self._sample_of(results, process)
                        return replace(sample, failures={EXIT_STATUS: ending, **(sample.failures or {})})
        raise ending

    @contextmanager
    def _reading(self, process: Finished) -> Iterator[None]:
        try:
            with naming(self._file or "the command's output"):
                yield
        except HoldpaceError as error:
            # A program may say what went wrong and still exit with 0.
            status, message = recognise(process.log()) or ("setup_error", str(error))
            raise CaseError(status, message, process.log()) from error

    def _source(self, process: Finished) -> Source:
        definition = self._case.definition
        if not self._file:
            self._limits.require("max_file_bytes", len(process.output), "too large", "bytes")
            data = bytes(process.output)
        elif not self._path.exists() or self._path.stat().st_mtime == 0:
            raise HoldpaceError("the command did not write this file")
        else:
            data = _without_old_reports(read_bytes(self._path, self._limits), self._left, definition.format)
        return Source(data, definition.name, definition.better, self._limits, columns=definition.columns)

    def _results(self, source: Source) -> list[Result]:
        try:
            runs = read_source(source, format_named(str(self._case.definition.format)), is_whole=True)
        except DoubtfulColumnsError as error:
            raise error.for_suite() from None
        if len(runs) > 1:
            raise HoldpaceError(f"holds {len(runs)} runs, but the command must give exactly one")
        return runs[0].results

    def _sample_of(self, results: list[Result], process: Finished) -> Sample:
        """All metrics of a single result, or of each of several those that are gated or asked for."""
        working = [result for result in results if result.status == "ok"]
        if results and not working:
            raise _first_failure(results, process.log())
        skipped = [result.status for result in results].count("skipped")
        remarks = [f"{count(skipped, 'benchmark')} skipped"] if skipped else []
        failures = {
            result.label: CaseError(_status_of(result), result.message or result.status)
            for result in results
            if result.failed
        }
        unread = {
            f"{one_line(self._case.label, 700)}: {name}": value
            for result in results
            for name, value in (result.unread or {}).items()
        }
        is_the_case = self._case.definition.server or all(
            each.benchmark == self._case.benchmark for each in working
        )
        if len(working) == 1 and all(map(_is_logged, failures)) and is_the_case:
            readings = {metric.name: _reading(metric) for metric in working[0].metrics}
            return Sample(readings, remarks=remarks, failures=failures or None, unread=unread)
        readings = {
            name: _reading(metric)
            for result in working
            for metric in result.metrics
            if self._case.asks_for(name := f"{result.label}: {metric.name}")
            or metric.gated
            or metric.name == COMPLETED
            or is_numerical_error(metric.name, metric.unit)
        }
        if not readings:
            raise HoldpaceError("holds no gated metric")
        longest = max(map(len, [*readings, *failures]))
        self._limits.require("max_name_length", longest, "a benchmark", "characters in a name")
        return Sample(
            readings, remarks=remarks, failures=failures, omitted=_omitted(working, readings), unread=unread
        )


def _without_old_reports(data: bytes, left: bytes, form: str | None) -> bytes:
    """What a command added to the file that was `left`, or the whole file if it wrote that anew.

    vLLM and SGLang can append JSON. PyTorch's benchmarks append rows to a table, whose header is kept.
    """
    added = data.removeprefix(left)
    if added == data or not added.strip():
        return data
    if left.lstrip().startswith(b"{"):
        return added
    # A file that is written anew may start as the last did: `size 1000` after `size 100`.
    if not (left.endswith(b"\n") or added.startswith((b"\n", b"\r"))):
        return data
    header = _HEADER.match(left + b"\n")
    if not (form and header) or added.startswith(header[0]):
        return added
    # The first line of a log may be an old result.
    has_header = format_named(form) in tables.FORMATS or _HEADINGS.match(header[1])
    return header[0] + added if has_header else added


def _omitted(results: list[Result], kept: Collection[str]) -> list[str]:
    """The names of the metrics that are not kept. A kind that every benchmark has is named once."""
    by_kind: dict[str, list[str]] = defaultdict(list)
    for result in results:
        for metric in result.metrics:
            if (name := f"{result.label}: {metric.name}") not in kept:
                by_kind[metric.name].append(name)
    return [
        name[:_LONGEST_NAME]
        for kind, names in by_kind.items()
        for name in ([OF_EACH_BENCHMARK + kind] if len(names) == len(results) else names)
    ]


def _is_logged(failure: str) -> bool:
    """Whether a failure's name is that of a crash in the log, and not of a benchmark."""
    return failure.partition(" ")[0] == SCRIPT


def _status_of(result: Result) -> Status:
    """What the reader could not measure is a `setup_error`, which never passes as the base's failure too."""
    return "setup_error" if result.unmeasured else result.status


def _first_failure(results: list[Result], log: str) -> CaseError:
    """The failure of a command in which no benchmark worked."""
    failures = [result for result in results if result.failed]
    first = (failures or results)[0]
    which = f"{one_line(first.label)}: " if len(results) > 1 else ""
    more = f" (and {len(failures) - 1:,} more failed)" if len(failures) > 1 else ""
    return CaseError(_status_of(first), f"{which}{first.message or first.status}{more}", log)


def _reading(metric: Metric) -> Reading:
    """A metric as one reading. Whatever the tool repeats within one run of the command is one sample."""
    repeats = metric.samples
    if len(repeats) == 1 and metric.iterations:
        repeats = metric.iterations[0] or repeats
    value = median(metric.samples)
    return Reading(value, metric.unit, metric.better, blocks_of(repeats), metric.gated, metric.rounding)
