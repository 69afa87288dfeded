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
from holdpace.text import first_few, one_line

# A share of the total: 0.4 points at 80%. Merely deleting tested code can cause a smaller drop.
_THRESHOLD = 0.005
_RANGES_SHOWN = 20


@dataclass
class FileCoverage:
    """The coverage of one file: whether each line ran, and (taken, total) for each group of branches."""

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
    """The run for a coverage report. `found` has each file under the path that the report gives it."""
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
    if source.name:
        for result in results:
            result["params"]["report"] = source.name
    rules = [{"match": coverage.WHOLE, "threshold": _THRESHOLD}]
    return source.run({"testbed": coverage.TESTBED, "rules": rules, "results": results})


def _result(
    benchmark: str, params: dict[str, str], files: Collection[FileCoverage], *, gated: bool = False
) -> dict[str, Any]:
    lines = [ran for file in files for ran in file.lines.values()]
    branches = [each for file in files for each in file.branches.values()]
    shares = {
        coverage.LINES: (lines.count(True), len(lines)),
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
    """The coverage of all changed lines, and a result for each file with changed lines that did not run."""
    touched = {
        path: FileCoverage(lines)
        for path, file in _changed_files(files, changed)
        if (lines := {number: ran for number, ran in file.lines.items() if number in changed[path]})
    }
    if not touched:
        warn("the diff changes no line that the coverage report has")
        return
    yield _result(coverage.CHANGED, {}, touched.values())
    for path, file in touched.items():
        if not all(file.lines.values()):
            yield _result(
                coverage.CHANGED, {coverage.FILE: path, coverage.NOT_RUN: _uncovered_ranges(file)}, [file]
            )


def _changed_files(
    files: dict[str, FileCoverage], changed: Collection[str]
) -> Iterator[tuple[str, FileCoverage]]:
    """Each changed file that the report has, with its coverage.

    Outside the repository, a report's paths may lack the first folders of the diff's, or have more.
    """
    by_name: dict[str, list[str]] = {}
    for path in files.keys() - set(changed):
        by_name.setdefault(PurePosixPath(path).name, []).append(path)
    for path in sorted(changed):
        if path in files:
            yield path, files[path]
            continue
        same_name = by_name.get(PurePosixPath(path).name, [])
        matching = [each for each in same_name if path.endswith(f"/{each}") or each.endswith(f"/{path}")]
        if len(matching) == 1:
            yield path, files[matching[0]]
        elif matching:
            warn(
                f"left out {one_line(path)!r}: several files of the report fit it; run this in the repository"
            )


def _uncovered_ranges(file: FileCoverage) -> str:
    """The lines that did not run, as `3-5, 9`. A range continues over lines that cannot run."""
    spans = []
    for ran, group in groupby(sorted(file.lines), file.lines.__getitem__):
        if not ran:
            first, *rest = group
            spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return first_few(spans, _RANGES_SHOWN)
