"""The tables of tokens, sessions and request counts."""

from sqlalchemy import Column, ForeignKey, Index, LargeBinary, String, Table, Text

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

# A row for each project that a browser is signed in to.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of the browser's cookie
    Column("project_id", Id, ForeignKey("projects.id"), primary_key=True),
    Column("token_id", Id, ForeignKey("tokens.id"), nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    Index(None, "expires_at"),
)

# What each service process has counted in the last minute. Losing it does no harm.
request_counts = Table(
    "request_counts",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("process", String(16), primary_key=True),
    Column("counts", Text, nullable=False),  # JSON: pairs of a second since 1970 and a count
    Column("shared_at", UtcTime, nullable=False),
)
