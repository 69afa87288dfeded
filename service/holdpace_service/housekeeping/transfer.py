"""Exporting and importing the housekeeping record."""

from typing import Literal

from holdpace.api.housekeeping import Entry
from holdpace.limits import Limits
from holdpace.schema import Strict
from holdpace_service.housekeeping.edits import replay
from holdpace_service.housekeeping.record import list_entries
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Database


class HousekeepingRecord(Strict):
    """An entry of the housekeeping record, as one line of an export."""

    record: Literal["housekeeping"] = "housekeeping"
    entry: Entry


def export_entries(database: Database, project: Project) -> list[HousekeepingRecord]:
    with database.reading() as connection:
        return [HousekeepingRecord(entry=entry) for entry in list_entries(connection, project)]


def import_entry(database: Database, project: Project, record: HousekeepingRecord, _: Limits) -> bool:
    """Apply an exported entry, and return whether it was new."""
    with database.writing() as connection:
        return replay(connection, project, [record.entry]) > 0
