"""A coverage report as a run: the total, each file, and the lines that a change touched."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from holdpace import coverage
from holdpace.errors import HoldpaceError
from holdpace.importers.coverage.paths import repository_paths
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.schema import Run
from holdpace.text import one_line

# Of the total: 0.4 points at 80%. Less than that comes of merely deleting code that was tested.
_THRESHOLD = 0.005
_RANGES_SHOWN = 20


@dataclass
class FileCoverage:
    """Whether each line ran, and how many of each group of branches were taken, of how many."""

    lines: dict[int, bool] = field(default_factory=dict)
    branches: dict[str, tuple[int, int]] = field(default_factory=dict)

    def add_line(self, number: int, ran: bool) -> None:
        self.lines[number] = ran or self.lines.get(number, False)

    def add_branches(self, group: str, taken: int, total: int) -> None:
        self.branches[group] = max((taken, total), self.branches.get(group, (0, 0)))

    def merge(self, other: "FileCoverage") -> None:
        for number, ran in other.lines.items():
            self.add_line(number, ran)
        for group, (taken, total) in other.branches.items():
            self.add_branches(group, taken, total)


def coverage_run(source: Source, found: Mapping[str, FileCoverage], folders: Sequence[str] = ()) -> Run:
    source.limits.require("max_results", len(found), "the report", "files")
    files: dict[str, FileCoverage] = {}
    for written, path in sorted(repository_paths(found, folders).items(), key=lambda pair: pair[1]):
        if found[written].lines:
            files.setdefault(path, FileCoverage()).merge(found[written])
    if not files:
        raise HoldpaceError("the report has no line that could run")
    results = [_result(coverage.WHOLE, {}, files.values(), gated=True)]
    results += [_result(coverage.WHOLE, {coverage.FILE: path}, [file]) for path, file in files.items()]
    if source.changed is not None:
        results += _changed_results(files, source.changed)
    for result in results if source.name else ():
        result["params"]["report"] = source.name
    rules = [{"match": coverage.WHOLE, "threshold": _THRESHOLD}]
    return source.run({"testbed": coverage.TESTBED, "rules": rules, "results": results})


def _result(
    benchmark: str, params: dict[str, str], files: Collection[FileCoverage], *, gated: bool = False
) -> dict[str, Any]:
    branches = [each for file in files for each in file.branches.values()]
    shares = {
        coverage.LINES: (
            sum(sum(file.lines.values()) for file in files),
            sum(len(file.lines) for file in files),
        ),
        coverage.BRANCHES: (sum(taken for taken, _ in branches), sum(total for _, total in branches)),
    }
    metrics = [
        {"name": name, "unit": "%", "better": "higher", "samples": [100 * part / whole]}
        | {"gated": gated and name == coverage.LINES}
        for name, (part, whole) in shares.items()
        if whole
    ]
    return {"benchmark": benchmark, "params": params, "metrics": metrics}


def _changed_results(
    files: dict[str, FileCoverage], changed: dict[str, set[int]]
) -> Iterator[dict[str, Any]]:
    touched = {
        path: FileCoverage(lines)
        for path, file in _files_of(files, changed)
        if (lines := {number: ran for number, ran in file.lines.items() if number in changed[path]})
    }
    if not touched:
        warn("the diff changes no line that the coverage report has")
        return
    yield _result(coverage.CHANGED, {}, touched.values())
    for path, file in touched.items():
        if not all(file.lines.values()):
            yield _result(coverage.CHANGED, {coverage.FILE: path, coverage.NOT_RUN: _ranges(file)}, [file])


def _files_of(files: dict[str, FileCoverage], changed: Collection[str]) -> Iterator[tuple[str, FileCoverage]]:
    """Outside the repository, a report's paths may lack the first folders of the diff's, or have more."""
    by_name: dict[str, list[str]] = {}
    for path in files.keys() - set(changed):
        by_name.setdefault(PurePosixPath(path).name, []).append(path)
    for path in sorted(changed):
        if path in files:
            yield path, files[path]
            continue
        namesakes = by_name.get(PurePosixPath(path).name, [])
        fitting = [each for each in namesakes if path.endswith(f"/{each}") or each.endswith(f"/{path}")]
        if len(fitting) == 1:
            yield path, files[fitting[0]]
        elif fitting:
            warn(
                f"left out {one_line(path)!r}: several files of the report fit it; run this in the repository"
            )


def _ranges(file: FileCoverage) -> str:
    """`3-5, 9`. A range goes on over lines that cannot run."""
    spans = []
    for ran, group in groupby(sorted(file.lines), file.lines.__getitem__):
        if not ran:
            first, *rest = group
            spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    more = f" and {len(spans) - _RANGES_SHOWN:,} more" * (len(spans) > _RANGES_SHOWN)
    return ", ".join(spans[:_RANGES_SHOWN]) + more
