"""Column types that behave the same on SQLite and on PostgreSQL."""

import hashlib
import json
from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, MetaData, String, TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only for a key of type INTEGER, which has 64 bits there.
Id = BigInteger().with_variant(Integer(), "sqlite")
# Byte order, so that the ids with one prefix are one range of the index in every locale.
CommitText = String(64).with_variant(String(64, collation="C"), "postgresql")


class UtcTime(TypeDecorator[datetime]):
    """A time in UTC. It is stored without a zone, so that the database's own zone does not matter."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        # `combine` takes a third of the time of `replace`, which matters in a long history.
        return None if value is None else datetime.combine(value, value.time(), UTC)


def lookup_key(*names: str) -> bytes:
    """Hash names into a short key for an index, since PostgreSQL refuses an entry over 2,704 bytes."""
    return hashlib.sha256(json.dumps(names).encode()).digest()[:16]
