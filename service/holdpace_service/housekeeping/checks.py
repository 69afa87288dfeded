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
from holdpace_service.housekeeping.suggestions import did_you_mean, quoted_name
from holdpace_service.housekeeping.tags import find_tag, list_tags
from holdpace_service.projects.store import Project
from holdpace_service.runs.listing import RunFilter, find_summary, list_runs, testbeds_with_runs
from holdpace_service.runs.renames import read_renames
from holdpace_service.runs.store import find_run_to_compare

_RUNS_OPENED = 30
_NAMES_SEARCHED = 2000


def check_edit(connection: Connection, project: Project, edit: Edit, now: datetime) -> None:
    """Raise an error, with a suggestion, if the edit could not take effect."""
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
            hint = did_you_mean(edit.benchmark, archived)
            raise HoldpaceError(f"benchmark: {quoted_name(edit.benchmark)} is not archived{hint}")
        case Untag() if find_tag(connection, project, edit.name) is None:
            known = (tag.name for tag in list_tags(connection, project, _NAMES_SEARCHED))
            raise HoldpaceError(
                f"name: there is no tag {quoted_name(edit.name)}{did_you_mean(edit.name, known)}"
            )


def _require_run(connection: Connection, project: Project, name: str) -> None:
    if find_summary(connection, project, name) is None:
        known = (run.name for run in list_runs(connection, project, RunFilter(), limit=_NAMES_SEARCHED))
        raise HoldpaceError(
            f"run: there is no run with the id {quoted_name(name)}{did_you_mean(name, known)}"
        )


def _check_mute(connection: Connection, project: Project, mute: Mute, now: datetime) -> None:
    if mute.until <= now:
        raise HoldpaceError("until: must be in the future")
    testbeds = testbeds_with_runs(connection, project)
    if mute.testbed not in (None, *testbeds):
        name = str(mute.testbed)
        raise HoldpaceError(f"testbed: no run is from {quoted_name(name)}{did_you_mean(name, testbeds)}")
    known: set[str] = set()
    for benchmark, params in _known_cases(connection, project, mute.testbed):
        if matches(mute.match, benchmark, params):
            return
        known.add(pattern_of(benchmark, params) if "=" in mute.match else benchmark)
    _refuse_former_name(connection, project, "match", mute.match)
    where = " on that testbed" if mute.testbed else ""
    raise HoldpaceError(
        f"match: no case{where} matches {quoted_name(mute.match)}{did_you_mean(mute.match, known)}"
    )


def _check_unmute(connection: Connection, project: Project, unmute: Unmute, now: datetime) -> None:
    mutes = [each.edit for each in mutes_in_force(connection, project, now) if isinstance(each.edit, Mute)]
    testbeds = [mute.testbed for mute in mutes if mute.match == unmute.match]
    if not testbeds:
        hint = did_you_mean(unmute.match, (mute.match for mute in mutes), "; give the pattern that was muted")
        raise HoldpaceError(f"match: no mute of {quoted_name(unmute.match)} is in force{hint}")
    if unmute.testbed not in testbeds:
        fix = f"give the testbed {quoted_name(testbeds[0])}" if testbeds[0] else "give no testbed"
        raise HoldpaceError(f"testbed: {quoted_name(unmute.match)} was not muted that way; {fix}")


def _check_rename(connection: Connection, project: Project, rename: Rename) -> None:
    _require_benchmark(connection, project, rename.benchmark)
    if read_renames(connection, project).get(rename.to) != rename.benchmark:
        _refuse_former_name(connection, project, "to", rename.to)
    known = {each.key.benchmark for each in find_series(connection, project)}
    if rename.to in known and not rename.merge:
        raise HoldpaceError(
            f"to: {quoted_name(rename.to)} has a history of its own; to join the two, ask for a merge"
        )
    if rename.to not in known and rename.merge:
        hint = did_you_mean(rename.to, known, "; rename without a merge")
        raise HoldpaceError(
            f"to: the default branch has no benchmark {quoted_name(rename.to)} to merge with{hint}"
        )


def _require_benchmark(connection: Connection, project: Project, name: str) -> None:
    _refuse_former_name(connection, project, "benchmark", name)
    if not find_series(connection, project, name):
        hint = did_you_mean(name, (each.key.benchmark for each in find_series(connection, project)))
        raise HoldpaceError(f"benchmark: the default branch has no benchmark {quoted_name(name)}{hint}")


def _refuse_former_name(connection: Connection, project: Project, field: str, name: str) -> None:
    if current := read_renames(connection, project).get(name):
        raise HoldpaceError(f"{field}: {quoted_name(name)} is now called {quoted_name(current)}")


def _known_cases(
    connection: Connection, project: Project, testbed: str | None
) -> Iterator[tuple[str, Params]]:
    """Yield the cases with history, and then those of the last runs, which may not be merged yet."""
    for each in find_series(connection, project, testbed=testbed):
        yield each.key.benchmark, each.params
    for recent in list_runs(connection, project, RunFilter(testbed=testbed), limit=_RUNS_OPENED):
        if run := find_run_to_compare(connection, project, recent.name):
            yield from ((case.benchmark, case.params) for case in (*run.results, *(run.cases or ())))
