"""Copying a whole database into an empty one, of either kind.

The tables are read from the databases and not from the code. So none can be forgotten, and a database of an
earlier release is copied as it is.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Integer, MetaData, Row, Table, func, insert, literal, select

from holdpace.errors import HoldpaceError
from holdpace_service.auth.sliding_window import COUNTS_TABLE
from holdpace_service.storage.migrate import VERSION_TABLE, revision_of, upgrade

_ROWS_AT_ONCE = 200
# A service that is started before the restore already counts requests, and that must not block it.
_NOT_COPIED = (VERSION_TABLE, COUNTS_TABLE)
_Rows = Sequence[Row[*tuple[Any, ...]]]


def copy_database(source: Connection, target: Connection) -> dict[str, int]:
    """Copy every table, verify the copy, and return each table's row count.

    `source` must be in a snapshot, and `target` in a writing transaction.
    """
    revision = revision_of(source)
    if revision is None:
        raise HoldpaceError("it is not a holdpace database")
    if any(target.scalar(select(literal(1)).select_from(table).limit(1)) for table in _tables(target)):
        raise HoldpaceError("the destination holds data, and is never overwritten: give a new database")
    upgrade(target, revision)
    if revision_of(target) != revision:
        raise HoldpaceError("the destination has a later release's tables: give one with no tables")
    originals = {table.name: table for table in _tables(source)}
    counts = {}
    for table in _tables(target):
        if table.name not in originals:
            raise HoldpaceError(f"it lacks the table {table.name}")
        counts[table.name] = _copy_table(source, originals[table.name], target, table)
    return counts


def _tables(connection: Connection) -> list[Table]:
    """List the tables to copy, each after those that its foreign keys refer to."""
    found = MetaData()
    found.reflect(connection)
    return [table for table in found.sorted_tables if table.name not in _NOT_COPIED]


def _copy_table(source: Connection, original: Table, target: Connection, copy: Table) -> int:
    names = sorted(copy.c.keys())
    if sorted(original.c.keys()) != names:
        raise HoldpaceError(f"its table {copy.name} has other columns than holdpace gave it")
    count = checksum = 0
    for rows in _read(source, original, names):
        target.execute(insert(copy), [dict(zip(names, row, strict=True)) for row in rows])
        count, checksum = count + len(rows), checksum + _checksum(rows)
    if sum(map(_checksum, _read(target, copy, names))) != checksum:
        raise HoldpaceError(f"the copy of the table {copy.name} differs from the original")
    if target.dialect.name == "postgresql":
        _continue_sequences(target, copy)
        target.exec_driver_sql(f"ANALYZE {target.dialect.identifier_preparer.format_table(copy)}")
    return count


def _read(connection: Connection, table: Table, names: list[str]) -> Iterator[_Rows]:
    query = select(*(table.c[name] for name in names)).order_by(*table.primary_key)
    with connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)) as result:
        yield from result.partitions()


def _checksum(rows: _Rows) -> int:
    """Hash rows regardless of their order, because SQLite and PostgreSQL sort text differently."""
    return sum(int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest()) for row in rows)


def _continue_sequences(connection: Connection, table: Table) -> None:
    """Make PostgreSQL number new rows after the copied ones."""
    for column in table.c:
        if not isinstance(column.type, Integer):
            continue
        if sequence := connection.scalar(select(func.pg_get_serial_sequence(table.name, column.name))):
            next_value = (connection.scalar(select(func.max(column))) or 0) + 1
            connection.execute(select(func.setval(sequence, next_value, False)))
