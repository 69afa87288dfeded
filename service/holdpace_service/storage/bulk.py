"""Many rows in few statements."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Row,
    Select,
    Table,
    any_,
    bindparam,
    func,
    insert,
    select,
    text,
)

# SQLite takes at most 32,766 parameters in a statement.
_VALUES_PER_QUERY = 10_000
_NEXT_IDS = text("SELECT nextval(pg_get_serial_sequence(:table, 'id')) FROM generate_series(1, :count)")


class Lookup:
    """A query for the rows whose `column` has one of any number of values. Build it once: that takes time."""

    def __init__(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> None:
        self._queries = {
            "sqlite": query.where(column.in_(bindparam("among", expanding=True))),
            "postgresql": query.where(column == any_(bindparam("among", type_=ARRAY(column.type)))),
        }

    def rows(
        self, connection: Connection, values: Collection[Any], **params: Any
    ) -> list[Row[*tuple[Any, ...]]]:
        query, ordered = self._queries[connection.dialect.name], sorted(values)
        found: list[Row[*tuple[Any, ...]]] = []
        for start in range(0, len(ordered), _VALUES_PER_QUERY):
            params["among"] = ordered[start : start + _VALUES_PER_QUERY]
            found += connection.execute(query, params).all()
        return found


def new_ids(connection: Connection, table: Table, count: int) -> Sequence[int]:
    """Rising ids for rows that this writing transaction will insert."""
    if connection.dialect.name == "sqlite":
        last = connection.scalar(select(func.max(table.c.id))) or 0
        return range(last + 1, last + 1 + count)
    return sorted(connection.scalars(_NEXT_IDS, {"table": table.name, "count": count}))


def insert_rows(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Each row gives every column."""
    if rows:
        connection.execute(insert(table), rows)
