from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from holdpace_service.storage.columns import Id, metadata

series = Table(
    "series",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", Id, ForeignKey("projects.id"), nullable=False),
    Column("key", LargeBinary, nullable=False),  # of the six names below
    Column("benchmark_key", LargeBinary, nullable=False),
    Column("testbed", Text, nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("params", Text, nullable=False),
    Column("metric", Text, nullable=False),
    Column("unit", Text, nullable=False),
    Column("better", String(8), nullable=False),
    UniqueConstraint("project_id", "key"),
    Index(None, "project_id", "benchmark_key"),
)

points = Table(
    "points",
    metadata,
    Column("series_id", Id, ForeignKey("series.id"), primary_key=True),
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("value", Double, nullable=False),  # the median of the run's samples
    Column("gated", Boolean, nullable=False),
    sqlite_with_rowid=False,
)
