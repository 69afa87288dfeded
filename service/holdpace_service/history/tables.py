"""The tables of series and their points, of awaited commits and of archived benchmarks."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, LargeBinary, String, Table, Text

from holdpace_service.storage.columns import Id, metadata

series = Table(
    "series",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", Id, ForeignKey("projects.id"), nullable=False),
    Column("key", LargeBinary, nullable=False, unique=True),  # of the project and the six names below
    Column("benchmark_key", LargeBinary, nullable=False),
    Column("testbed", Text, nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("params", Text, nullable=False),
    Column("metric", Text, nullable=False),  # empty in the series of a case's failures
    Column("unit", Text, nullable=False),
    Column("better", String(8), nullable=False),
    Column("gated", Boolean, nullable=False),  # as the last upload said
    Index(None, "project_id", "benchmark_key"),
)

points = Table(
    "points",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("block", Id, primary_key=True),
    Column("packed", LargeBinary, nullable=False),  # see packed_values.py
)

# Ancestors that a run names and that are not in the history yet: when one arrives, it finds its children.
awaited_commits = Table(
    "awaited_commits",
    metadata,
    Column("project_id", Id, ForeignKey("projects.id"), primary_key=True),
    Column("start", Integer, primary_key=True),  # the first six digits, which every spelling has
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    sqlite_with_rowid=False,
)


archived_benchmarks = Table(
    "archived_benchmarks",
    metadata,
    Column("project_id", Id, ForeignKey("projects.id"), primary_key=True),
    Column("benchmark_key", LargeBinary, primary_key=True),
    Column("benchmark", Text, nullable=False),
)
