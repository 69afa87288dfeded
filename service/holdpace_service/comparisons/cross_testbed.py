"""The two sides of a comparison of testbeds or of environments."""

from typing import NamedTuple

from sqlalchemy import Connection

from holdpace.comparison.cross_testbed import MeasuredSide
from holdpace.errors import HoldpaceError
from holdpace_service.housekeeping.suggestions import did_you_mean, quoted_name
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, longest_spellings, resolve_commit
from holdpace_service.runs.environments import comparable_testbeds, environment_id, measured_commits
from holdpace_service.runs.store import runs_of_commit


class Location(NamedTuple):
    """A testbed, and optionally the id of one environment on it."""

    testbed: str
    environment: str | None


def locate(
    connection: Connection, project: Project, side: str, testbed: str | None, environment: str | None
) -> Location:
    """Find the location that a request gives for one side. The testbed may be left out if only one fits."""
    known = comparable_testbeds(connection, project)
    if testbed is not None and testbed not in known:
        hint = did_you_mean(testbed, known)
        raise HoldpaceError(
            f"{side}_testbed: no unpaired run is from the testbed {quoted_name(testbed)}{hint}"
        )
    fitting = comparable_testbeds(connection, project, environment) if environment else known
    fitting = [name for name in fitting if testbed in (None, name)]
    if environment and not fitting:
        raise HoldpaceError(
            f"{side}_environment: no run there has {environment}; `environments` lists the ids"
        )
    if len(fitting) != 1:
        raise HoldpaceError(f"{side}_testbed: is required, or testbed")
    return Location(fitting[0], environment)


def newest_commits(
    connection: Connection, project: Project, base: Location, head: Location
) -> tuple[Commit, Commit]:
    """Find the newest commit that was measured in both locations, or else each one's newest."""
    found = [measured_commits(connection, project, *location) for location in (base, head)]
    full = longest_spellings([*found[0], *found[1]])
    bases, heads = ([full[each] or each for each in commits] for commits in found)
    of_the_base = set(bases)
    shared = next((each for each in heads if each in of_the_base), None)
    return (
        resolve_commit(connection, project, shared or bases[0], "base"),
        resolve_commit(connection, project, shared or heads[0], "head"),
    )


def load_side(connection: Connection, project: Project, location: Location, commit: Commit) -> MeasuredSide:
    """Load a commit's unpaired runs in one location."""
    found = [
        run
        for run in runs_of_commit(connection, project, commit, location.testbed)
        if not run.paired and location.environment in (None, environment_id(run))
    ]
    return MeasuredSide(location.testbed, location.environment, commit.id, found)
