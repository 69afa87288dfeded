"""Reading the statistics of rocprof and Nsight Systems as results, one for each kernel or kind of copy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from holdpace.errors import HoldpaceError
from holdpace.importers.logs import pattern
from holdpace.importers.notices import warn
from holdpace.importers.profiles.kernel_tables import read_kernel_tables
from holdpace.importers.profiles.listing import Origin, profile_of
from holdpace.importers.source import Source
from holdpace.importers.tools.printed import log_matches
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.profiles import Entry
from holdpace.schema import DISPATCHES

_ROCPROF = pattern(
    r"\bCalls\W{1,9}TotalDurationNs|\bCalls\W{1,99}Duration \(nsec\)"
    r"|Kernel_?Name\b(?![^\n]{0,999}?Counter_Name)[^\n]{0,999}?(?:Start_Timestamp|BeginNs)"
)
_NSYS = pattern(
    r"Time ?\(%\)\W{1,99}(?:Total Time|Time)(?: ?\(\w{1,9}\))?\W{1,99}(?:Instances|Count|Operations)\b"
    r"[^\n]{0,999}?\b(?:Name|Operation)\b"
)
_NSYS_HOST_CALLS = pattern(r"^Time ?\(%\) {2,}+Total Time(?: ?\(\w{1,9}\))? {2,}+Num Calls\b")
# Without a table of kernels, either line shows that there were none.
_NO_KERNELS = pattern(
    r"^SKIPPED: [^\n]{1,999}? does not contain CUDA kernel data"
    r"|\[\d++/\d++\] Executing '(?:cuda_gpu_kern_sum|gpukernsum)' stats report"
)
_ANNOUNCED = pattern(
    r"Executing '(?:cuda_gpu_kern_sum|gpukernsum)' stats report"
    r"|\b(?:cuda_gpu_kern_sum|gpukernsum)\.py\]\.\.\. *$"
)


def _find(source: Source) -> Iterator[ToolResult]:
    """Both times are gated: a mean misses more launches, and a total misses fewer and slower ones."""
    # To the reader of profiles, `name` is the file's.
    listings = list(read_kernel_tables(replace(source, name=None)))
    profile = profile_of(listings)
    summed = {entry.name for each in listings if each.origin != Origin.dispatches for entry in each.entries}
    for entry in profile.entries if profile else ():
        values = [
            MetricValue("time_mean", entry.seconds / entry.calls if entry.calls else 0.0, "s"),
            MetricValue("time_total", entry.seconds, "s", gated=True),
            MetricValue("calls", entry.calls, ""),
        ]
        # A list of dispatches has no last line, so only the base's counts show that it was cut.
        definition = None if entry.name in summed else f"{DISPATCHES}{entry.calls:.0f}"
        yield ToolResult(entry.name, values=values, definition=definition)
    if profile and profile.entries and profile.lost:
        warn(profile.lost)
        # It has no sum, and what it lacks may have regressed even if the other side lacks as much.
        yield ToolResult(source.name or "profile", unmeasured=True).with_status("crash", profile.lost)
    elif profile and profile.entries:
        yield _total(profile.entries, source.name)
    if not profile.entries if profile else log_matches(source, _NO_KERNELS):
        yield ToolResult(source.name or "profile").with_status("crash", "the profiler recorded no kernel")
    elif profile and _lacks_last_table(source):
        yield ToolResult(source.name or "profile").with_status("crash", "the output ends before its table")
    elif not profile and log_matches(source, _NSYS_HOST_CALLS):
        raise HoldpaceError(
            "this lists only host calls: add the report cuda_gpu_kern_sum, or read them with --from text"
        )


def _lacks_last_table(source: Source) -> bool:
    """Whether the last of several launches announces its kernels and no more, so that the sums are short."""
    *before, rest = _ANNOUNCED.split(source.log)
    return len(before) > 1 and not _NSYS.search(rest) and "SKIPPED" not in rest


def _total(entries: Sequence[Entry], name: str | None) -> ToolResult:
    """The sum of all rows. A kernel that a change adds has no base, so its cost shows only here."""
    has_kernels = any(entry.kind == "kernel" for entry in entries)
    return ToolResult(
        "All kernels and copies" if has_kernels else "All copies",
        {"program": name} if name else {},
        [MetricValue("time_total", math.fsum(entry.seconds for entry in entries), "s")],
    )


FORMATS = [
    tool_format("rocprof-stats", lambda source: log_matches(source, _ROCPROF), _find),
    tool_format(
        "nsys-stats", lambda source: log_matches(source, _NSYS, _NSYS_HOST_CALLS, _NO_KERNELS), _find
    ),
]
