"""Refusing an edit that names what the project does not have, since it would quietly do nothing."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection

from holdpace.api.housekeeping import Archive, Edit, Exclude, Include, Mute, Rename, Unarchive, Unmute, Untag
from holdpace.errors import HoldpaceError
from holdpace.params import Params
from holdpace.patterns import matches, pattern_of
from holdpace_service.history.catalogue import find_series
from holdpace_service.housekeeping.mutes import archived_benchmarks, mutes_in_force
from holdpace_service.housekeeping.suggestions import nearest, shown
from holdpace_service.housekeeping.tags import find_tag, list_tags
from holdpace_service.projects.store import Project
from holdpace_service.runs.listing import RunFilter, find_summary, list_runs, testbeds_with_runs
from holdpace_service.runs.renames import read_renames
from holdpace_service.runs.store import find_run_to_compare

_RUNS_OPENED = 30
_NAMES_SEARCHED = 2000


def check_edit(connection: Connection, project: Project, edit: Edit, now: datetime) -> None:
    match edit:
        case Mute():
            _check_mute(connection, project, edit, now)
        case Unmute():
            _check_unmute(connection, project, edit, now)
        case Exclude() | Include():
            _require_run(connection, project, edit.run)
        case Rename():
            _check_rename(connection, project, edit)
        case Archive():
            _require_benchmark(connection, project, edit.benchmark)
        case Unarchive() if edit.benchmark not in (archived := archived_benchmarks(connection, project)):
            raise HoldpaceError(
                f"benchmark: {shown(edit.benchmark)} is not archived{nearest(edit.benchmark, archived)}"
            )
        case Untag() if find_tag(connection, project, edit.name) is None:
            known = (tag.name for tag in list_tags(connection, project, _NAMES_SEARCHED))
            raise HoldpaceError(f"name: there is no tag {shown(edit.name)}{nearest(edit.name, known)}")


def _require_run(connection: Connection, project: Project, name: str) -> None:
    if find_summary(connection, project, name) is None:
        known = (run.name for run in list_runs(connection, project, RunFilter(), limit=_NAMES_SEARCHED))
        raise HoldpaceError(f"run: there is no run with the id {shown(name)}{nearest(name, known)}")


def _check_mute(connection: Connection, project: Project, mute: Mute, now: datetime) -> None:
    if mute.until <= now:
        raise HoldpaceError("until: must be in the future")
    testbeds = testbeds_with_runs(connection, project)
    if mute.testbed not in (None, *testbeds):
        name = str(mute.testbed)
        raise HoldpaceError(f"testbed: no run is from {shown(name)}{nearest(name, testbeds)}")
    known: set[str] = set()
    for benchmark, params in _known_cases(connection, project, mute.testbed):
        if matches(mute.match, benchmark, params):
            return
        known.add(pattern_of(benchmark, params) if "=" in mute.match else benchmark)
    _refuse_former_name(connection, project, "match", mute.match)
    where = " on that testbed" if mute.testbed else ""
    raise HoldpaceError(f"match: no case{where} matches {shown(mute.match)}{nearest(mute.match, known)}")


def _check_unmute(connection: Connection, project: Project, unmute: Unmute, now: datetime) -> None:
    mutes = [each.edit for each in mutes_in_force(connection, project, now) if isinstance(each.edit, Mute)]
    testbeds = [mute.testbed for mute in mutes if mute.match == unmute.match]
    if not testbeds:
        hint = nearest(unmute.match, (mute.match for mute in mutes), "; give the pattern that was muted")
        raise HoldpaceError(f"match: no mute of {shown(unmute.match)} is in force{hint}")
    if unmute.testbed not in testbeds:
        fix = f"give the testbed {shown(testbeds[0])}" if testbeds[0] else "give no testbed"
        raise HoldpaceError(f"testbed: {shown(unmute.match)} was not muted that way; {fix}")


def _check_rename(connection: Connection, project: Project, rename: Rename) -> None:
    _require_benchmark(connection, project, rename.benchmark)
    if read_renames(connection, project).get(rename.to) != rename.benchmark:
        _refuse_former_name(connection, project, "to", rename.to)
    known = {each.key.benchmark for each in find_series(connection, project)}
    if rename.to in known and not rename.merge:
        raise HoldpaceError(
            f"to: {shown(rename.to)} has a history of its own; to join the two, ask for a merge"
        )
    if rename.to not in known and rename.merge:
        hint = nearest(rename.to, known, "; rename without a merge")
        raise HoldpaceError(f"to: the default branch has no benchmark {shown(rename.to)} to merge with{hint}")


def _require_benchmark(connection: Connection, project: Project, name: str) -> None:
    _refuse_former_name(connection, project, "benchmark", name)
    if not find_series(connection, project, name):
        hint = nearest(name, (each.key.benchmark for each in find_series(connection, project)))
        raise HoldpaceError(f"benchmark: the default branch has no benchmark {shown(name)}{hint}")


def _refuse_former_name(connection: Connection, project: Project, field: str, name: str) -> None:
    if present := read_renames(connection, project).get(name):
        raise HoldpaceError(f"{field}: {shown(name)} is now called {shown(present)}")


def _known_cases(
    connection: Connection, project: Project, testbed: str | None
) -> Iterator[tuple[str, Params]]:
    """Those with history, then those of the last runs: a case that is not merged yet has no series."""
    for each in find_series(connection, project, testbed=testbed):
        yield each.key.benchmark, each.params
    for recent in list_runs(connection, project, RunFilter(testbed=testbed), limit=_RUNS_OPENED):
        if run := find_run_to_compare(connection, project, recent.name):
            yield from ((case.benchmark, case.params) for case in (*run.results, *(run.cases or ())))
