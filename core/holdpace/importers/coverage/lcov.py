"""Reading LCOV tracefiles. Totals are counted from the lines, as one file may have several records."""

import re
from collections import defaultdict
from collections.abc import Iterator

from holdpace.errors import HoldpaceError
from holdpace.importers.coverage.report import FileCoverage, coverage_run
from holdpace.importers.source import Format, Source
from holdpace.schema import Run

_COUNT = r"-?[0-9.]{1,30}(?:[eE]\+?[0-9]{1,2})?"
_LINE = re.compile(rf"([0-9]{{1,9}}),({_COUNT})(?:,.*)?")
# JavaScript's tools write what they do not know into branches.
_BRANCH = re.compile(rf"([0-9]{{1,9}}|undefined|null),(.*),(-|undefined|NaN|{_COUNT})")


def _recognise(source: Source) -> bool:
    if b"F" not in source.data:
        return False
    starts = {line.text[:3] for line in source.lines[:1000]}
    return "SF:" in starts and not starts.isdisjoint(("DA:", "FN:", "FNL", "LF:", "end"))


def _ran(count: str) -> bool:
    return bool(re.match("[0.]*[1-9]", count))


def _read(source: Source) -> Iterator[Run]:
    files: dict[str, FileCoverage] = defaultdict(FileCoverage)
    file = None
    for number, text in source.lines:
        kind, _, rest = text.partition(":")
        if kind == "SF":
            file = files[rest]
        elif kind == "end_of_record":
            file = None
        elif kind in ("DA", "BRDA"):
            found = (_LINE if kind == "DA" else _BRANCH).fullmatch(rest)
            if file is None or found is None:
                raise HoldpaceError(f"line {number}: a {kind} line that is damaged, or follows no SF line")
            if kind == "DA":
                file.add_line(int(found[1]), _ran(found[2]))
            else:
                file.add_branches(f"{found[1]},{found[2]}", 1 if _ran(found[3]) else 0, 1)
    if file is not None:
        raise HoldpaceError("the last record has no end_of_record: the file is cut short")
    yield coverage_run(source, files)


FORMAT = Format("lcov", _recognise, _read)
