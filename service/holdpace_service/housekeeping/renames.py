"""What benchmarks are called now. A stored run keeps the names that it came with."""

from sqlalchemy import Connection

from holdpace.housekeeping import Entry, Rename
from holdpace_service.housekeeping.record import entries_on
from holdpace_service.projects.store import Project


def present_names(connection: Connection, project: Project) -> dict[str, str]:
    """For each former name."""
    return {former: name for former, (name, _) in renames_in_force(connection, project).items()}


def renames_in_force(connection: Connection, project: Project) -> dict[str, tuple[str, Entry]]:
    """For each former name, the present one and the entry that ended the former."""
    found: dict[str, tuple[str, Entry]] = {}
    for entry in entries_on(connection, project, "name"):
        if isinstance(edit := entry.edit, Rename):
            found.pop(edit.to, None)
            found |= {
                former: (edit.to, first) for former, (name, first) in found.items() if name == edit.benchmark
            }
            found[edit.benchmark] = edit.to, entry
    return found
