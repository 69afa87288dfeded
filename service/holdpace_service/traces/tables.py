"""The table of traces: at most one for each run."""

from sqlalchemy import Column, ForeignKey, LargeBinary, Table

from holdpace_service.storage.columns import Id, metadata

traces = Table(
    "traces",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False),  # of the JSON: two versions of gzip may differ
    Column("document", LargeBinary, nullable=False),  # the JSON as it came, compressed with gzip
)
