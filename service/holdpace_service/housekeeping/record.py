"""The record of a project's housekeeping: who changed what, when and why."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from holdpace.housekeeping import (
    Archive,
    Edit,
    Entry,
    Exclude,
    Include,
    Mute,
    Rename,
    SetRules,
    SetTag,
    Unarchive,
    Unmute,
    Untag,
)
from holdpace.schema import Rule
from holdpace_service.housekeeping.tables import housekeeping
from holdpace_service.projects.store import Project
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import insert_new

Topic = Literal["mute", "run", "name", "archive", "tag", "rules"]


def _last_of(which: ColumnElement[bool]) -> ColumnElement[bool]:
    newest = select(func.max(housekeeping.c.id)).where(which)
    return housekeeping.c.id.in_(newest.group_by(*housekeeping.c["topic", "subject_key"]))


# Built once: every comparison asks them, and building takes longer than asking.
_ENTRIES = select(housekeeping.c.entry).order_by(housekeeping.c.id.desc())
_OF_PROJECT = housekeeping.c.project_id == bindparam("project")
_ON_TOPICS = _OF_PROJECT & housekeeping.c.topic.in_(bindparam("topics", expanding=True))
_ON_SUBJECTS = _ON_TOPICS & housekeeping.c.subject_key.in_(bindparam("keys", expanding=True))
_ALL_ON_TOPICS = _ENTRIES.where(_ON_TOPICS)
_LAST_ON_TOPICS = _ENTRIES.where(_last_of(_ON_TOPICS))
_LAST_ON_SUBJECTS = _ENTRIES.where(_last_of(_ON_SUBJECTS))


def add_entry(connection: Connection, project: Project, entry: Entry) -> bool:
    """False if this very entry is on the record."""
    topic, subject_key = _subject(entry.edit)
    # Defaults are left out, so that a field added later changes no key.
    content = [entry.edit.action, entry.model_dump(mode="json", exclude_defaults=True)]
    row = {
        "project_id": project.id,
        "topic": topic,
        "subject_key": subject_key,
        "entry_key": lookup_key(json.dumps(content, sort_keys=True)),
        "entry": entry.model_dump_json(),
    }
    return (
        connection.scalar(insert_new(connection, housekeeping).returning(housekeeping.c.id), row) is not None
    )


def list_entries(connection: Connection, project: Project, last: int | None = None) -> list[Entry]:
    """Oldest first, which is the order to replay them in."""
    return _read(connection, project, _ENTRIES.where(_OF_PROJECT).limit(last))


def entries_on(connection: Connection, project: Project, *topics: Topic) -> list[Entry]:
    return _read(connection, project, _ALL_ON_TOPICS, topics=topics)


def last_entries(connection: Connection, project: Project, *topics: Topic) -> list[Entry]:
    """The last entry on each subject."""
    return _read(connection, project, _LAST_ON_TOPICS, topics=topics)


def last_entries_on_runs(connection: Connection, project: Project, names: Iterable[str]) -> list[Entry]:
    return _read(connection, project, _LAST_ON_SUBJECTS, topics=["run"], keys=list(map(lookup_key, names)))


def last_entry_about(connection: Connection, project: Project, edit: Edit) -> Entry | None:
    """The entry that `edit` would replace."""
    topic, subject_key = _subject(edit)
    return next(iter(_read(connection, project, _LAST_ON_SUBJECTS, topics=[topic], keys=[subject_key])), None)


def project_rules(connection: Connection, project: Project) -> list[Rule]:
    edits = (entry.edit for entry in last_entries(connection, project, "rules"))
    return next((edit.rules for edit in edits if isinstance(edit, SetRules)), [])


def _read(connection: Connection, project: Project, query: Select[Any], **given: object) -> list[Entry]:
    rows = connection.execute(query, {"project": project.id, **given}).all()
    return [Entry.model_validate_json(text) for (text,) in reversed(rows)]


def _subject(edit: Edit) -> tuple[Topic, bytes]:
    match edit:
        case Mute() | Unmute():
            return "mute", lookup_key(edit.match, edit.testbed or "")
        case Exclude() | Include():
            return "run", lookup_key(edit.run)
        case Rename():
            return "name", lookup_key(edit.benchmark)
        case Archive() | Unarchive():
            return "archive", lookup_key(edit.benchmark)
        case SetTag() | Untag():
            return "tag", lookup_key(edit.name)
        case SetRules():
            return "rules", b""
