"""Reading the output of `cargo bench`, with libtest's harness or Criterion's. One log may hold both."""

import re
from collections.abc import Iterator

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools import criterion, libtest
from holdpace.importers.tools.printed import failure_in, file_name, log_matches
from holdpace.importers.tools.results import ToolResult, tool_format

_TARGET = pattern(r"^Running (?:unittests )?(\S++\.rs|\(?\S{0,300}target[/\\]\S++)")
_CARGO_ERROR = pattern(r"^error: (?:bench failed|could not compile|process didn't exit successfully)")


def _find(source: Source) -> Iterator[ToolResult]:
    """The results of every target. Beside Criterion's, the tests that libtest ignores are only unit tests."""
    with_ignored = not _is_criterion(source)
    failed = False
    for target, lines in _targets(source.lines):
        tests = libtest.find(lines, target, source.better)
        for result in (
            *(each for each in tests if with_ignored or each.status != "skipped"),
            *criterion.find(lines),
        ):
            result.context = {"target": target}
            failed |= result.status not in ("ok", "skipped")
            yield result
    if not failed and (error := _CARGO_ERROR.search(source.log)):
        status, message = failure_in(source.lines, "cargo failed")
        yield ToolResult("cargo bench").with_status(
            "compile_error" if "compile" in error[0] else status, message
        )


def _targets(lines: list[LogLine]) -> list[tuple[str | None, list[LogLine]]]:
    """The log split by the target that cargo was running, each part with that target's name."""
    targets: list[tuple[str | None, list[LogLine]]] = [(None, [])]
    for line in lines:
        if found := _TARGET.match(line.text):
            program = file_name(line.text.split()[-1].strip("()"))
            targets.append((re.sub(r"-[0-9a-f]{16}(\.exe)?$", "", program) or found[1], []))
        else:
            targets[-1][1].append(line)
    return targets


def _is_criterion(source: Source) -> bool:
    return log_matches(source, *criterion.MARKS)


def _is_libtest(source: Source) -> bool:
    return log_matches(source, *libtest.MARKS, _CARGO_ERROR) and not _is_criterion(source)


FORMATS = [
    tool_format("cargo-bench", _is_libtest, _find, zero_is_real=True),
    tool_format("criterion-text", _is_criterion, _find, zero_is_real=True),
]
