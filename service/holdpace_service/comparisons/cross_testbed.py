"""The two sides of a comparison of testbeds or of environments."""

from typing import NamedTuple

from sqlalchemy import Connection

from holdpace.comparison.cross_testbed import MeasuredSide
from holdpace.errors import HoldpaceError
from holdpace_service.housekeeping.suggestions import nearest, shown
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, longest_spellings, resolve_commit
from holdpace_service.runs.environments import comparable_testbeds, environment_id, measured_commits
from holdpace_service.runs.store import runs_of_commit


class Where(NamedTuple):
    testbed: str
    environment: str | None


def locate(
    connection: Connection, project: Project, side: str, testbed: str | None, environment: str | None
) -> Where:
    """The testbed may be left out where only one fits."""
    known = comparable_testbeds(connection, project)
    if testbed is not None and testbed not in known:
        hint = nearest(testbed, known)
        raise HoldpaceError(f"{side}_testbed: no unpaired run is from the testbed {shown(testbed)}{hint}")
    fitting = comparable_testbeds(connection, project, environment) if environment else known
    fitting = [name for name in fitting if testbed in (None, name)]
    if environment and not fitting:
        raise HoldpaceError(
            f"{side}_environment: no run there has {environment}; `environments` lists the ids"
        )
    if len(fitting) != 1:
        raise HoldpaceError(f"{side}_testbed: is required, or testbed")
    return Where(fitting[0], environment)


def newest_commits(
    connection: Connection, project: Project, base: Where, head: Where
) -> tuple[Commit, Commit]:
    """The newest commit that was measured in both places, or else each one's newest."""
    found = [measured_commits(connection, project, *where) for where in (base, head)]
    full = longest_spellings([*found[0], *found[1]])
    bases, heads = ([full[each] or each for each in commits] for commits in found)
    of_the_base = set(bases)
    shared = next((each for each in heads if each in of_the_base), None)
    return (
        resolve_commit(connection, project, shared or bases[0], "base"),
        resolve_commit(connection, project, shared or heads[0], "head"),
    )


def load_place(connection: Connection, project: Project, where: Where, commit: Commit) -> MeasuredSide:
    found = [
        run
        for run in runs_of_commit(connection, project, commit, where.testbed)
        if not run.paired and where.environment in (None, environment_id(run))
    ]
    return MeasuredSide(where.testbed, where.environment, commit.id, found)
