"""A comparison's notes on excluded runs. Such a run may have been the only one that failed it."""

from sqlalchemy import Connection

from holdpace.api.housekeeping import Entry, Exclude
from holdpace.comparison.table import quoted
from holdpace.text import count
from holdpace_service.housekeeping.record import last_entries_on_runs
from holdpace_service.projects.store import Project


def notes_on_commit(connection: Connection, project: Project, side: str, names: list[str]) -> list[str]:
    """Say who excluded these runs of a side's commit, and why."""
    if not names:
        return []
    by_cause: dict[str, list[str]] = {}
    for entry in last_entries_on_runs(connection, project, names):
        if isinstance(entry.edit, Exclude):
            by_cause.setdefault(_cause(entry), []).append(entry.edit.run)
    return [f"Left out {_runs(excluded)} of the {side}, {cause}." for cause, excluded in by_cause.items()]


def notes_on_run(connection: Connection, project: Project, side: str, name: str) -> list[str]:
    """Say that a run which was chosen by its id is excluded, if it is."""
    entries = last_entries_on_runs(connection, project, [name])
    return [f"The {side} is a run {_cause(entry)}." for entry in entries if isinstance(entry.edit, Exclude)]


def _cause(entry: Entry) -> str:
    return f"excluded by {quoted(entry.by)}: {quoted(entry.edit.reason)}"


def _runs(names: list[str]) -> str:
    return f"the run {quoted(names[0])}" if len(names) == 1 else count(len(names), "run")
