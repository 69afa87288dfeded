"""Refusing an edit that names what the project does not have, since it would quietly do nothing."""

import json
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection, select

from holdpace.errors import HoldpaceError
from holdpace.housekeeping import Archive, Edit, Exclude, Include, Mute, Rename, Unarchive, Unmute, Untag
from holdpace.params import Params
from holdpace.patterns import matches, pattern_of
from holdpace_service.history.tables import series
from holdpace_service.housekeeping.muting import archived_benchmarks, mutes_in_force
from holdpace_service.housekeeping.renames import present_names
from holdpace_service.housekeeping.suggesting import nearest, shown
from holdpace_service.housekeeping.tags import find_tag, list_tags
from holdpace_service.projects.store import Project
from holdpace_service.runs.store import find_run
from holdpace_service.runs.tables import runs
from holdpace_service.storage.columns import lookup_key

_RUNS_OPENED = 30
_NAMES_SEARCHED = 2000


def check_edit(connection: Connection, project: Project, edit: Edit, now: datetime) -> None:
    match edit:
        case Mute():
            _check_mute(connection, project, edit, now)
        case Unmute():
            _check_unmute(connection, project, edit, now)
        case Exclude() | Include():
            require_run(connection, project, edit.run)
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


def require_run(connection: Connection, project: Project, name: str) -> None:
    query = select(runs.c.name).where(runs.c.project_id == project.id)
    if connection.scalar(query.where(runs.c.name_key == lookup_key(name))) is None:
        known = connection.scalars(query.order_by(runs.c.id.desc()).limit(_NAMES_SEARCHED))
        raise HoldpaceError(f"run: there is no run with the id {shown(name)}{nearest(name, known)}")


def _check_mute(connection: Connection, project: Project, mute: Mute, now: datetime) -> None:
    if mute.until <= now:
        raise HoldpaceError("until: must be in the future")
    testbeds = list(
        connection.scalars(select(runs.c.testbed).where(runs.c.project_id == project.id).distinct())
    )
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
    if present_names(connection, project).get(rename.to) != rename.benchmark:
        _refuse_former_name(connection, project, "to", rename.to)
    if rename.merge:
        _require_benchmark(connection, project, rename.to, "to")
    elif any(benchmark == rename.to for benchmark, _ in _known_cases(connection, project)):
        raise HoldpaceError(
            f"to: {shown(rename.to)} has results of its own; to join the two, ask for a merge"
        )


def _require_benchmark(connection: Connection, project: Project, name: str, field: str = "benchmark") -> None:
    _refuse_former_name(connection, project, field, name)
    known = set()
    for benchmark, _ in _known_cases(connection, project):
        if benchmark == name:
            return
        known.add(benchmark)
    raise HoldpaceError(f"{field}: there is no benchmark {shown(name)}{nearest(name, known)}")


def _refuse_former_name(connection: Connection, project: Project, field: str, name: str) -> None:
    if present := present_names(connection, project).get(name):
        raise HoldpaceError(f"{field}: {shown(name)} is now called {shown(present)}")


def _known_cases(
    connection: Connection, project: Project, testbed: str | None = None
) -> Iterator[tuple[str, Params]]:
    """Those with history, then those of the last runs: a case that is new or always fails has no series."""
    names = present_names(connection, project)
    with_history = select(series.c.benchmark, series.c.params).where(series.c.project_id == project.id)
    recent = select(runs.c.name).where(runs.c.project_id == project.id)
    if testbed is not None:
        with_history = with_history.where(series.c.testbed == testbed)
        recent = recent.where(runs.c.testbed == testbed)
    for benchmark, params in connection.execute(with_history.distinct()).all():
        yield names.get(benchmark, benchmark), json.loads(params)
    for name in connection.scalars(recent.order_by(runs.c.id.desc()).limit(_RUNS_OPENED)).all():
        if run := find_run(connection, project, name):
            for case in (*run.results, *(run.cases or ())):
                yield names.get(case.benchmark, case.benchmark), case.params
