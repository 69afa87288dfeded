"""The tables of the housekeeping record and of tags.

The record only grows. What is in force is the last entry on each subject.
"""

from sqlalchemy import Boolean, Column, ForeignKey, Index, LargeBinary, String, Table, Text, UniqueConstraint

from holdpace_service.storage.columns import CommitText, Id, UtcTime, metadata

housekeeping = Table(
    "housekeeping",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", Id, ForeignKey("projects.id"), nullable=False),
    Column("topic", String(16), nullable=False),
    Column("subject_key", LargeBinary, nullable=False),
    Column("entry_key", LargeBinary, nullable=False),  # of the whole entry, so that a replay adds it once
    Column("entry", Text, nullable=False),  # JSON
    UniqueConstraint("project_id", "entry_key"),
    Index(None, "project_id", "topic", "subject_key"),
)

tags = Table(
    "tags",
    metadata,
    Column("project_id", Id, ForeignKey("projects.id"), primary_key=True),
    Column("name_key", LargeBinary, primary_key=True),
    Column("name", Text, nullable=False),
    Column("commit_id", CommitText),  # null once removed
    Column("pinned", Boolean, nullable=False),  # set or removed on the record, so no run moves it
    Column("set_at", UtcTime, nullable=False),
)
