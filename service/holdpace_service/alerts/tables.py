"""The tables of alerts. Each is one JSON document, which the other columns and `alert_series` only index."""

from sqlalchemy import Column, ForeignKey, Index, Integer, LargeBinary, String, Table, Text, UniqueConstraint

from holdpace_service.storage.columns import Id, UtcTime, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", Id, ForeignKey("projects.id"), nullable=False),
    Column("number", Id, nullable=False),  # within the project
    Column("state", String(16), nullable=False),
    Column("bad_at", UtcTime, nullable=False),
    Column("revision", Integer, nullable=False),  # counts its writes
    Column("summary", Text, nullable=False),  # JSON: what a list shows
    Column("document", Text, nullable=False),  # JSON
    UniqueConstraint("project_id", "number"),
    Index(None, "project_id", "state"),
)

alert_series = Table(
    "alert_series",
    metadata,
    Column("case_key", LargeBinary, primary_key=True),  # of the project, the benchmark then, and the params
    Column("testbed_key", LargeBinary, primary_key=True),
    Column("metric_key", LargeBinary, primary_key=True),
    Column("alert_id", Id, ForeignKey("alerts.id"), primary_key=True),
)
