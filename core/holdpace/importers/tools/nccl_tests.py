"""Reading nccl-tests and rccl-tests. A row is printed in parts, between which a log or a crash may come."""

import re
from collections.abc import Iterator

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tools.crashes import crash_in
from holdpace.importers.tools.printed import NUMBER, failure_in, first_match, log_matches, number, sections
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.params import Params
from holdpace.schema import Status

# Of `srun --label` and `mpirun --tag-output`.
_RANK_PREFIX = re.compile(r"\d{1,6}:(?: ++|$)|\[\d++,\d++\]<std(?:out|err)>: *+")
_STARTING = pattern(r"^# Collective test starting: *+(\S++)")
_SETTINGS = pattern(r"^(?:# *+)?nThread \d++ nGpus \d++")
_DEVICES = pattern(r"^# Using devices")
_HEADER = pattern(r"^#? *+(?:size|bytes)\s++(?:count|N)\s++type\s[^\n]{0,99}?algbw\s++busbw")
_BOUNDS = pattern(r"^#? *+Out of bounds values *+: *+(\d++)")
_ANYWHERE = pattern(
    r"\bnThread \d++ nGpus \d++ minBytes|#wrong\s++\w*time\s++algbw|algbw\s++busbw\s++(?:#wrong|error)"
)
_RANK = pattern(r"^# *+Rank ++(\d++) .{0,60}?on ++(\S++) device ++\d++ \[[^\]]*+\] ++(.++)")
_FAILURE = pattern(r"Test (?:NCCL|CUDA|HIP) failure|: Test (?:timeout|failure)|exited on signal \d")
_ROW = pattern(r"^\d++\s++\d++\s++[a-z]")
_CELLS = pattern(rf"(?>(?:{NUMBER}\*?|N/A)(?:\s++|$))++")
_LOGGED = r":\d++:\d++ \[\d++\] .*"
# These end a row. rccl-tests can show what the library chose.
_REMARKS = ("timestamp", "algo", "proto", "nchannels")
_SECONDARY = {"algbw": "algorithm_bandwidth", "busbw": "bus_bandwidth"}


def _find(source: Source) -> Iterator[ToolResult]:
    bare = (LogLine(line.number, _without_rank(line.text)) for line in source.lines)
    for lines in sections(bare, _STARTING, _SETTINGS, _DEVICES, _HEADER):
        ranks = {found[1]: found for line in lines if (found := _RANK.match(line.text))}
        cards = ", ".join(sorted({rank[3] for rank in ranks.values()}))
        starting = first_match(lines, _STARTING)
        for result in _launch(lines, {rank[2] for rank in ranks.values()}):
            # Without the collective's name, a later table may be of another one.
            if starting:
                result.name, result.launch = starting[0][1], lines[0].number
            result.params |= {"ranks": len(ranks)} if ranks else {}
            result.environment = {"gpu": cards} if cards else {}
            yield result


def _without_rank(text: str) -> str:
    found = _RANK_PREFIX.match(text)
    return text[found.end() :] if found else text


def _launch(lines: list[LogLine], hosts: set[str]) -> list[ToolResult]:
    """The results of one launch, with a failed one if it ended badly."""
    header, bounds = first_match(lines, _HEADER), first_match(lines, _BOUNDS)
    failure = _failure(lines)
    results = []
    if header:
        below = [line for line in lines if line.number > header[1].number]
        headings = header[1].text.lower().removeprefix("#").split()
        for line, cells in _rows(below, hosts, bounds[1].number if bounds else None):
            results.append(_result(headings, cells, line, failure))
    # A size of 0 moves nothing, and its time is noise.
    results = [each for each in results if each.params["size"] or each.status != "ok"]
    if bounds and int(bounds[0][1][:9]) and all(each.status != "wrong_output" for each in results):
        # Old versions do not say which sizes were wrong.
        return [each.with_status("wrong_output", bounds[1].text) for each in results or [ToolResult(None)]]
    if (failure or not results) and all(each.status in ("ok", "wrong_output") for each in results):
        ending = failure or failure_in(lines, "the output ends before its first result")
        results.append(ToolResult(None).with_status(*ending))
    elif not (bounds or failure):
        has_start = first_match(lines, _SETTINGS)
        results[-1].cut_short = "likely" if has_start else "possibly"
        if has_start:
            warn("the output of nccl-tests ends without 'Out of bounds values', and may not be whole")
    return results


def _failure(lines: list[LogLine]) -> tuple[Status, str] | None:
    line = next((line for line in lines if _FAILURE.search(line.text)), None)
    if line and "timeout" in line.text:
        return "timeout", line.text
    return failure_in([line], line.text) if line else crash_in(lines)


def _rows(lines: list[LogLine], hosts: set[str], end: int | None) -> list[tuple[LogLine, list[str]]]:
    """Each row's first line and its cells, without what NCCL_DEBUG put between them."""
    # The log's text touches the cell before it, so only the host's name shows where that ends.
    known = "".join(f"{re.escape(host)}|" for host in sorted(hosts, key=len, reverse=True)[:1000])
    logged = re.compile(rf"(?:{known}(?<![a-z])[a-z][\w.-]{{0,99}}){_LOGGED}")
    rows: list[tuple[LogLine, list[str]]] = []
    for line in lines:
        if end and line.number > end:
            break
        is_torn = " [" in line.text and line.text[0].isdigit()
        text = logged.sub("", line.text).strip() if is_torn else line.text
        if _ROW.match(text):
            rows.append((line, text.split()))
        elif rows and _CELLS.fullmatch(text):
            rows[-1][1].extend(text.split())
    return rows


def _result(
    headings: list[str], cells: list[str], line: LogLine, failure: tuple[Status, str] | None
) -> ToolResult:
    """A row's result. Both the time out of place and that in place are gated."""
    params: Params = {"size": int(number(cells[0][:30], line)), "type": cells[2]}
    rest = cells[3:]
    # Versions differ in whether a collective that has neither shows them.
    if rest and rest[0].isalpha() and (operation := rest.pop(0)) != "none":
        params["redop"] = operation
    if rest and "root" in headings and (root := re.match(r"\d++", rest.pop(0))):
        params["root"] = root[0]
    result = ToolResult(None, params)
    measures = [each for each in headings[headings.index("algbw") - 1 :] if each not in _REMARKS]
    if len(rest) < len(measures) or not _CELLS.fullmatch(" ".join(rest[: len(measures)])):
        return result.with_status(*failure or ("crash", "the row is cut off"))
    # The first versions headed the size `bytes`, and gave milliseconds.
    unit, prefix = "ms" if headings[0] == "bytes" else "us", ""
    for heading, cell in zip(measures, rest, strict=False):
        if heading.endswith("time"):
            prefix = "in_place_" if result.values else ""
            result.values.append(MetricValue(prefix + heading, number(cell, line), unit, gated=True))
        elif heading in _SECONDARY:
            result.values.append(
                MetricValue(prefix + _SECONDARY[heading], number(cell, line), "GB/s", "higher")
            )
        # rccl-tests marks an error that is too large with a star.
        elif cell.endswith("*") or (heading == "#wrong" and cell.upper() not in ("0", "N/A")):
            return result.with_status("wrong_output", f"{heading} is {cell}")
    return result


FORMAT = tool_format(
    "nccl-tests", lambda source: log_matches(source, _ANYWHERE, _HEADER, _STARTING), _find, one_model=True
)
