"""Following stacked pull requests down, from each run to those of the base that it names."""

from collections.abc import Sequence

from sqlalchemy import Connection

from holdpace.schema import CaseKey, Run, UploadedRun
from holdpace_service.comparisons.baselines import baseline_runs
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, stored_commits
from holdpace_service.runs.store import runs_of_commit

_DEEPEST_STACK = 10


def untouched_by(
    connection: Connection, project: Project, runs: Sequence[UploadedRun], heads: Sequence[Run]
) -> set[CaseKey]:
    """The cases that runs left out for their paths, as did those below them, down to one that ran them.

    Where that one failed, it may have a gain that the heads undo, unless they fail too.
    """
    found, keys = set[CaseKey](), {case.key for run in runs for case in run.left_out or ()}
    for _ in range(_DEEPEST_STACK):
        last = next((run for run in reversed(runs) if run.left_out), None)
        shards = (run for run in runs if last and run.base_commit == last.base_commit)
        keys &= {case.key for run in shards for case in run.left_out or () if case.reason.endswith("paths")}
        if not (last and keys):
            break
        runs = runs_of_own_base(connection, project, last)
        below = baseline_runs(runs)
        ran = {each.key for run in below for each in run.results if each.status != "skipped"}
        failing = _never_working(heads)
        may_work = {key for key, _ in _never_working(below) - failing if (key, None) not in failing}
        found, keys = found | ((keys & ran) - may_work), keys - ran
    return found


def _never_working(runs: Sequence[Run]) -> set[tuple[CaseKey, str | None]]:
    """The cases that worked in none of these runs, with no name, and such benchmarks of commands."""
    results = [each for run in runs for each in run.results]
    printed: dict[CaseKey, set[str]] = {}
    for each in (each for each in results if each.status == "ok"):
        names = {failure.name for failure in each.failures or () if failure.always}
        printed[each.key] = names & printed.get(each.key, names)
    whole = {(each.key, None) for each in results if each.failed and each.key not in printed}
    return {*whole, *((key, name) for key, names in printed.items() for name in names)}


def runs_of_own_base(connection: Connection, project: Project, run: UploadedRun) -> list[UploadedRun]:
    """The runs of the commit that a run names as its base."""
    names = stored_commits(connection, project, [run.base_commit])[run.base_commit] if run.base_commit else ()
    commits = (Commit(name, frozenset([name])) for name in names)
    found = (runs_of_commit(connection, project, commit, run.testbed) for commit in commits)
    return [each for runs in found for each in runs]
