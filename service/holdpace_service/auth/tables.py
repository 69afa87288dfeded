from sqlalchemy import Column, ForeignKey, LargeBinary, String, Table, Text

from holdpace_service.storage.columns import Id, UtcTime, metadata

tokens = Table(
    "tokens",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", Id, ForeignKey("projects.id"), nullable=False),
    Column("role", String(16), nullable=False),
    Column("label", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("revoked_at", UtcTime),
    Column("digest", LargeBinary, nullable=False, unique=True),
)
